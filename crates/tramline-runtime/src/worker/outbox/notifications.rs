//! Notifications for the hand-off webhook.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value as Json, json};
use tramline_ports::{Backoff, Clock, HandoffNotifier};
use tramline_store::{ConversationId, Store};
use tramline_types::trace::{self, StaffCommand, TraceEvent, TranscriptMessage, TurnTrace};

use super::MAX_RETRY_DELAY;
use crate::{
    RuntimeError,
    conversation::{HandoffNotification, OutboxCursor, StoredConversation, list_turns},
    worker::lease::LeaseRenewer,
};

/// The number of transcript turns in a hand-off notification.
const TRANSCRIPT_TURNS: usize = 50;
/// Retries for about one day.
const RETRY_BACKOFF: Backoff =
    Backoff::new_exponential(Duration::from_millis(500), 2.0, MAX_RETRY_DELAY).with_max_retries(300);
/// Bounds the state if a customer keeps writing while the hand-off webhook is down. The transcript still has every
/// message.
const MAX_QUEUED_NOTIFICATIONS: usize = 20;

pub(in crate::worker) struct NotificationOutbox<'s> {
    id: &'s ConversationId,
    store: &'s Store,
    clock: &'s Clock,
    notifier: Option<&'s dyn HandoffNotifier>,
    cursor: OutboxCursor,
}

impl<'s> NotificationOutbox<'s> {
    pub fn new(
        id: &'s ConversationId,
        store: &'s Store,
        clock: &'s Clock,
        notifier: Option<&'s dyn HandoffNotifier>,
        cursor: OutboxCursor,
    ) -> Self {
        Self { id, store, clock, notifier, cursor }
    }

    pub fn cursor(&self) -> OutboxCursor {
        self.cursor
    }

    pub fn get_next_send_time(&self, stored: &StoredConversation) -> Option<Timestamp> {
        stored.notifications.get_next_send_time(&self.cursor)
    }

    pub fn is_due(&self, stored: &StoredConversation) -> bool {
        stored.notifications.is_due(&self.cursor, self.clock)
    }

    /// Queues the notifications for `events`. `is_handed_off` is the conversation's status as of the last commit.
    pub fn queue_for_events(&self, stored: &mut StoredConversation, events: &[TraceEvent], mut is_handed_off: bool) {
        if self.notifier.is_none() {
            return;
        }
        for event in events {
            match event {
                TraceEvent::Staff { command: StaffCommand::Release, .. } | TraceEvent::HandoffExpired => {
                    is_handed_off = false
                }
                TraceEvent::HandedOff { .. } => {
                    if let Some(handoff) = stored.conversation.handoff() {
                        stored.notifications.push(HandoffNotification::Handoff(handoff.clone()));
                    }
                }
                TraceEvent::MessageReceived(content)
                    if is_handed_off && stored.notifications.items.len() < MAX_QUEUED_NOTIFICATIONS =>
                {
                    stored.notifications.push(HandoffNotification::Message(trace::describe_content(content)));
                }
                _ => {}
            }
        }
    }

    /// Makes one attempt to send the first queued notification.
    pub async fn send_next(
        &mut self,
        stored: &mut StoredConversation,
        mut renewer: LeaseRenewer<'_, '_>,
    ) -> Result<(), RuntimeError> {
        let Some(notification) = stored.notifications.items.front() else { return Ok(()) };
        let body = self.build_body(stored, notification).await?;
        if let Some(notifier) = self.notifier
            && let Err(error) = renewer.await_with_renewal(notifier.notify(&body)).await?
        {
            tracing::warn!(conversation = %self.id, reason = error.to_string(), "the hand-off webhook was not reached");
            if let Some(retry_delay) = RETRY_BACKOFF.get_delay(self.cursor.get_failure_count() + 1) {
                self.cursor.schedule_retry((self.clock)(), retry_delay);
                return Ok(());
            }
        }
        stored.notifications.items.pop_front();
        self.cursor.advance(1);
        Ok(())
    }

    async fn build_body(
        &self,
        stored: &StoredConversation,
        notification: &HandoffNotification,
    ) -> Result<Json, RuntimeError> {
        let mut body = json!({
            "id": format!("{}:{}", self.id, self.cursor.sent_count + 1),
            "conversation": self.id,
            "channel": stored.channel,
            "customer": stored.conversation.customer(),
        });
        match notification {
            HandoffNotification::Handoff(handoff) => {
                let turns = list_turns(self.store, self.id, TRANSCRIPT_TURNS).await?;
                let transcript: Vec<TranscriptMessage> = turns.iter().flat_map(TurnTrace::iter_transcript).collect();
                body["event"] = json!("handoff");
                body["reason"] = json!(handoff.reason);
                body["procedure"] = json!(handoff.procedure);
                body["values"] = json!(handoff.values);
                body["transcript"] = json!(transcript);
            }
            HandoffNotification::Message(text) => {
                body["event"] = json!("message");
                body["text"] = json!(text);
            }
        }
        Ok(body)
    }
}
