//! Replies to the customer. A turn's lines are merged into as few messages as the channel's limits allow.

mod undelivered;

use jiff::Timestamp;
use tramline_engine::{
    dialogue::InboundEvent,
    interpreter::{TurnOutput, fill_message_template},
};
use tramline_ports::{Channel, Clock};
use tramline_store::ConversationId;
use tramline_types::{
    business::BusinessProfile,
    message::{Message, MessageContent, Reply},
    trace::{StaffCommand, TraceEvent},
};

use super::MAX_RETRY_DELAY;
use crate::{
    RuntimeError,
    conversation::{DeliveryProgress, OutboxCursor, StoredConversation, build_delivery_tag},
    metrics::{Metrics, SendOutcome},
    worker::{inbox::Inbox, lease::LeaseRenewer},
};

pub(in crate::worker) struct ReplyOutbox<'s> {
    id: &'s ConversationId,
    channel: &'s Channel,
    business: &'s BusinessProfile,
    clock: &'s Clock,
    metrics: &'s Metrics,
    cursor: OutboxCursor,
    /// When the send of the last accepted reply started.
    send_started_at: Timestamp,
    /// The sequence number of the last reply that was resent after a failed status, and its resend count.
    last_resend: Option<(u64, u32)>,
    /// The last accepted reply, while the stored state still contains it.
    last_sent_reply: Option<Reply>,
    /// The last queued reply belongs to this turn and has had no send attempt, so more text can be appended to it.
    is_last_reply_open: bool,
}

impl<'s> ReplyOutbox<'s> {
    pub fn new(
        id: &'s ConversationId,
        channel: &'s Channel,
        business: &'s BusinessProfile,
        clock: &'s Clock,
        metrics: &'s Metrics,
        progress: &DeliveryProgress,
        last_sent_reply: Option<Reply>,
    ) -> Self {
        Self {
            id,
            channel,
            business,
            clock,
            metrics,
            cursor: progress.replies,
            send_started_at: progress.send_started_at,
            last_resend: progress.last_resend,
            last_sent_reply,
            is_last_reply_open: false,
        }
    }

    /// Returns the progress record, which also holds the cursor of the `notifications`.
    pub fn build_progress(&self, notifications: OutboxCursor) -> DeliveryProgress {
        DeliveryProgress {
            replies: self.cursor,
            notifications,
            send_started_at: self.send_started_at,
            last_resend: self.last_resend,
        }
    }

    /// Returns `None` on a pull channel, whose replies wait for the customer's next request.
    pub fn get_next_send_time(&self, stored: &StoredConversation) -> Option<Timestamp> {
        if self.channel.profile.is_push() { stored.replies.get_next_send_time(&self.cursor) } else { None }
    }

    pub fn is_due(&self, stored: &StoredConversation) -> bool {
        self.channel.profile.is_push() && stored.replies.is_due(&self.cursor, self.clock)
    }

    /// Returns whether the sends of all replies so far had started by `time`.
    pub fn has_sent_all_by(&self, stored: &StoredConversation, time: Timestamp) -> bool {
        stored.replies.items.is_empty() && self.send_started_at <= time
    }

    /// Queues the staff replies in `output`, then drains and queues its lines. Returns the lines as merged replies.
    pub fn queue_output(
        &mut self,
        stored: &mut StoredConversation,
        inbox: &mut Inbox,
        output: &mut TurnOutput,
    ) -> Vec<Reply> {
        let replies = self.drain_lines(output);
        for event in &output.events {
            if let TraceEvent::Staff { command: StaffCommand::Reply(text), .. } = event {
                let reply = self.build_staff_reply(stored, text);
                self.queue_reply(stored, inbox, reply);
            }
        }
        for reply in &replies {
            let should_merge = self.is_last_reply_open
                && stored.replies.items.back().is_some_and(|last_reply| can_merge(last_reply, reply));
            let previous_reply = if should_merge { stored.replies.pop_last() } else { None };
            self.queue_reply(stored, inbox, merge_replies(previous_reply, reply.clone()));
            self.is_last_reply_open = true;
        }
        replies
    }

    /// Prevents later text from being appended to the last queued reply.
    pub fn close_last_reply(&mut self) {
        self.is_last_reply_open = false;
    }

    fn drain_lines(&self, output: &mut TurnOutput) -> Vec<Reply> {
        let mut replies: Vec<Reply> = Vec::new();
        for line in output.lines.drain(..) {
            if line.text.trim().is_empty() && line.control.is_none() {
                continue;
            }
            let mut reply = Reply { text: line.text, control: line.control };
            if !self.channel.profile.supports_templates && reply.get_template().is_some() {
                reply.control = None;
            }
            let previous_reply = replies.pop_if(|last_reply| can_merge(last_reply, &reply));
            replies.push(merge_replies(previous_reply, reply));
        }
        replies
    }

    fn queue_reply(&self, stored: &mut StoredConversation, inbox: &mut Inbox, reply: Reply) {
        for part in self.channel.profile.split_reply(reply) {
            stored.replies.push(part);
        }
        stored.touched_at = (self.clock)();
        inbox.mark_before_replies();
    }

    /// Builds a reply from staff `text`, wrapped in the business's staff template if the service window is closed.
    fn build_staff_reply(&self, stored: &StoredConversation, text: &str) -> Reply {
        if let Some(template) = &self.business.staff_template
            && self.is_window_closed(stored)
            && let Ok(line) = fill_message_template(template, |_| Ok::<_, ()>(text.to_owned()))
        {
            return Reply { text: line.text, control: line.control };
        }
        Reply::from_text(text)
    }

    fn is_window_closed(&self, stored: &StoredConversation) -> bool {
        self.channel.profile.has_service_window && stored.conversation.get_window_close_time() <= (self.clock)()
    }

    /// Drains the queued replies, for delivery in the response to a request.
    pub fn collect_replies(&mut self, stored: &mut StoredConversation) -> Vec<Reply> {
        let replies: Vec<Reply> = stored.replies.items.drain(..).collect();
        if !replies.is_empty() {
            self.cursor.advance(replies.len());
            self.send_started_at = (self.clock)();
        }
        replies
    }

    /// Marks the first queued reply as sent if `inbox` has a tap on one of its options. The tap proves delivery, even
    /// though the worker died before recording the send.
    pub fn skip_tapped_reply(&mut self, stored: &mut StoredConversation, inbox: &Inbox) {
        let Some(reply) = stored.replies.items.front() else { return };
        let is_tap_on_reply = |event: &InboundEvent| match event {
            InboundEvent::Message(Message { content: MessageContent::Tap { id, .. }, .. }) => {
                reply.get_options().iter().any(|option| option.id == *id)
            }
            _ => false,
        };
        if self.channel.profile.is_push() && inbox.iter_events().any(is_tap_on_reply) {
            stored.replies.items.pop_front();
            self.cursor.advance(1);
        }
    }

    /// Makes one attempt to send the first queued reply. A reply that cannot be delivered is reported through `inbox`.
    pub async fn send_next(
        &mut self,
        stored: &mut StoredConversation,
        inbox: &mut Inbox,
        mut renewer: LeaseRenewer<'_, '_>,
    ) -> Result<(), RuntimeError> {
        renewer.await_typing_request().await?;
        let Some(sender) = &self.channel.sender else {
            self.cursor.schedule_retry((self.clock)(), MAX_RETRY_DELAY);
            return Ok(());
        };
        let Some(reply) = stored.replies.items.pop_front() else { return Ok(()) };
        if self.is_window_closed(stored) && reply.get_template().is_none() {
            let reason = "the customer has not written for 24 hours, so this needed a template";
            self.abandon_reply(inbox, reason, &reply.text);
            return Ok(());
        }
        let send_started_at = (self.clock)().checked_add(sender.get_send_delay()).unwrap_or(Timestamp::MAX);
        let tag = build_delivery_tag(self.id, self.cursor.sent_count + 1);
        let send_result = renewer.await_with_renewal(sender.send(stored.conversation.customer(), &reply, &tag)).await?;
        let Err(error) = send_result else {
            self.metrics.record_send(SendOutcome::Accepted);
            self.cursor.advance(1);
            self.send_started_at = send_started_at;
            self.last_sent_reply = Some(reply);
            return Ok(());
        };
        let retry_delay = error.retry_policy.get_retry_delay(self.cursor.get_failure_count() + 1);
        tracing::warn!(
            conversation = %self.id, reason = error.reason, retry_in = ?retry_delay,
            "a reply was not accepted"
        );
        match retry_delay {
            Some(retry_delay) => {
                self.metrics.record_send(SendOutcome::Retried);
                stored.replies.items.push_front(reply);
                self.cursor.schedule_retry((self.clock)(), retry_delay);
            }
            None => {
                self.metrics.record_send(SendOutcome::Refused);
                self.abandon_reply(inbox, &error.reason, &reply.to_plain_text());
            }
        }
        Ok(())
    }

    /// Advances past a reply that was removed from the queue unsent, and reports its `text`.
    fn abandon_reply(&mut self, inbox: &mut Inbox, reason: &str, text: &str) {
        self.cursor.advance(1);
        self.last_sent_reply = None;
        self.report_undelivered(inbox, reason, text);
    }
}

fn can_merge(previous_reply: &Reply, next_reply: &Reply) -> bool {
    previous_reply.control.is_none() && next_reply.get_template().is_none()
}

fn merge_replies(previous_reply: Option<Reply>, next_reply: Reply) -> Reply {
    let Some(Reply { mut text, .. }) = previous_reply else { return next_reply };
    if !next_reply.text.is_empty() {
        text.push('\n');
        text.push_str(&next_reply.text);
    }
    Reply { text, control: next_reply.control }
}
