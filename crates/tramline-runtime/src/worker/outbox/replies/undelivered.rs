//! Handles undelivered replies: resends them where that can succeed, and otherwise reports them to staff with their
//! text.

use tramline_engine::dialogue::InboundEvent;
use tramline_ports::RetryPolicy;
use tramline_store::Store;
use tramline_types::trace::MessageAuthor;

use super::ReplyOutbox;
use crate::{
    DeliveryFailure, RuntimeError,
    conversation::{StoredConversation, list_turns},
    worker::{inbox::Inbox, lease::LeaseRenewer},
};

/// The most replies that a conversation queues while they cannot be sent or are not collected.
const MAX_QUEUED_REPLIES: usize = 50;
/// How many times one reply is resent after the channel accepted it and then reported a failure. Each resend may be
/// billed.
const MAX_RESENDS: u32 = 3;
/// How many turns of the trace are searched for an undelivered reply's text.
const MAX_SEARCHED_TURNS: usize = 50;
const MAX_QUOTED_CHARS: usize = 500;

impl ReplyOutbox<'_> {
    /// Applies the failed statuses in `inbox`, and enforces the queue's size limit. The text of a reply that is not
    /// resent is read from the trace in `store`.
    pub async fn reconcile_failures(
        &mut self,
        stored: &mut StoredConversation,
        inbox: &mut Inbox,
        store: &Store,
        mut renewer: LeaseRenewer<'_, '_>,
    ) -> Result<(), RuntimeError> {
        for index in 0..inbox.len() {
            let Some(failure) = inbox.get_entry_mut(index).delivery_failure.take() else { continue };
            if self.try_resend(stored, inbox, failure) {
                inbox.get_entry_mut(index).event = None;
                continue;
            }
            let turns = renewer.await_with_renewal(list_turns(store, self.id, MAX_SEARCHED_TURNS)).await??;
            if let Some(turn) = turns.iter().find(|turn| turn.outbox.contains(&failure.sequence_number))
                && let Some(InboundEvent::Undelivered { reason }) = &mut inbox.get_entry_mut(index).event
            {
                let messages = turn.iter_transcript().filter(|message| message.from != MessageAuthor::Customer);
                let texts: Vec<_> = messages.map(|message| message.text).collect();
                *reason = append_quoted_text(reason, &texts.join("\n"));
            }
        }
        self.drop_excess_replies(stored, inbox);
        if !stored.conversation.undelivered().is_empty() {
            stored.conversation.remove_expired_undelivered(self.business.limits.history_ttl, (self.clock)());
        }
        Ok(())
    }

    /// Resends only the latest reply, and only if nothing has happened since. Any other resend would be out of order.
    fn try_resend(&mut self, stored: &mut StoredConversation, inbox: &Inbox, failure: DeliveryFailure) -> bool {
        let has_new_activity = stored.pending_request_ids.is_some()
            || inbox.iter_events().any(|event| matches!(event, InboundEvent::Message(_) | InboundEvent::Staff { .. }));
        let is_latest = stored.replies.items.is_empty() && self.cursor.sent_count == failure.sequence_number;
        let resend_count = match self.last_resend {
            Some((sequence_number, count)) if sequence_number == failure.sequence_number => count + 1,
            _ => 1,
        };
        if !failure.is_transient || !is_latest || has_new_activity || resend_count > MAX_RESENDS {
            return false;
        }
        let Some(retry_delay) = RetryPolicy::RecipientRateLimit.get_retry_delay(resend_count) else { return false };
        let Some(reply) = self.last_sent_reply.take() else { return false };
        stored.replies.items.push_back(reply);
        self.cursor.sent_count -= 1;
        self.cursor.schedule_retry((self.clock)(), retry_delay);
        self.last_resend = Some((failure.sequence_number, resend_count));
        true
    }

    /// Drops the oldest replies first, because the latest contains the open question.
    fn drop_excess_replies(&mut self, stored: &mut StoredConversation, inbox: &mut Inbox) {
        let is_blocked = !self.channel.profile.is_push() || self.cursor.retry.is_some();
        if !is_blocked || stored.pending_request_ids.is_some() {
            return;
        }
        while stored.replies.items.len() > MAX_QUEUED_REPLIES
            && let Some(reply) = stored.replies.items.pop_front()
        {
            self.cursor.sent_count += 1;
            self.report_undelivered(inbox, "too many replies were waiting to go out", &reply.text);
        }
    }

    pub(super) fn report_undelivered(&self, inbox: &mut Inbox, reason: &str, text: &str) {
        let event = InboundEvent::Undelivered { reason: append_quoted_text(reason, text) };
        inbox.push_internal_event(event, (self.clock)());
    }
}

fn append_quoted_text(reason: &str, text: &str) -> String {
    let prefix: String = text.chars().take(MAX_QUOTED_CHARS).collect();
    format!("{reason}. It said: “{prefix}{}”", if prefix.len() < text.len() { "…" } else { "" })
}
