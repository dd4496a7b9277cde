//! A conversation's outgoing queues and delivery progress. These types are a stored format: see `docs/store.md`.

use std::{collections::VecDeque, time::Duration};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tramline_engine::dialogue::Handoff;
use tramline_ports::{Clock, RetryPolicy};
use tramline_store::ConversationId;

/// A queue of items to send. Items are numbered from 1, and `DeliveryProgress` records how many have been sent.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct OutboxQueue<T> {
    /// The sequence number of the last item queued.
    #[serde(rename = "last")]
    pub last_sequence_number: u64,
    pub items: VecDeque<T>,
}

/// A notification for the hand-off webhook.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum HandoffNotification {
    Handoff(Handoff),
    /// A customer message received while the conversation was handed off.
    Message(String),
}

/// Stored separately from the state, so that recording a send does not rewrite the state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct DeliveryProgress {
    pub replies: OutboxCursor,
    #[serde(rename = "notices", skip_serializing_if = "OutboxCursor::is_unused")]
    pub notifications: OutboxCursor,
    /// When the send of the last accepted reply started.
    #[serde(rename = "began_at")]
    pub send_started_at: Timestamp,
    /// The sequence number of the last reply that was resent after a failed status, and its resend count.
    #[serde(rename = "bounced", skip_serializing_if = "Option::is_none")]
    pub last_resend: Option<(u64, u32)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct OutboxCursor {
    #[serde(rename = "sent")]
    pub sent_count: u64,
    /// The next item's failure count and retry time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry: Option<(u32, Timestamp)>,
}

/// Identifies the reply that a failed status refers to.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct DeliveryFailure {
    #[serde(rename = "number")]
    pub(crate) sequence_number: u64,
    /// The cause of the failure clears without intervention.
    #[serde(rename = "passes")]
    pub(crate) is_transient: bool,
}

/// Builds the tag that is sent with a reply and returned in its statuses.
pub(crate) fn build_delivery_tag(id: &ConversationId, sequence_number: u64) -> String {
    format!("{id}:{sequence_number}")
}

impl DeliveryFailure {
    /// Returns `None` if `tag` does not belong to conversation `id`.
    pub fn from_tag(id: &ConversationId, tag: &str, retry_policy: RetryPolicy) -> Option<Self> {
        let sequence_number = tag.strip_prefix(&id.0)?.strip_prefix(':')?.parse().ok()?;
        Some(Self {
            sequence_number,
            is_transient: matches!(
                retry_policy,
                RetryPolicy::Transient | RetryPolicy::RecipientRateLimit | RetryPolicy::Limited
            ),
        })
    }
}

impl<T> Default for OutboxQueue<T> {
    fn default() -> Self {
        Self { last_sequence_number: 0, items: VecDeque::new() }
    }
}

impl<T> OutboxQueue<T> {
    pub fn is_unused(&self) -> bool {
        self.last_sequence_number == 0
    }

    pub fn push(&mut self, item: T) {
        self.items.push_back(item);
        self.last_sequence_number += 1;
    }

    pub fn pop_last(&mut self) -> Option<T> {
        let item = self.items.pop_back()?;
        self.last_sequence_number -= 1;
        Some(item)
    }

    /// Removes the items that `cursor` counts as sent, and returns the last of them.
    pub fn drop_sent(&mut self, cursor: &OutboxCursor) -> Option<T> {
        let unsent_count =
            usize::try_from(self.last_sequence_number.saturating_sub(cursor.sent_count)).unwrap_or(usize::MAX);
        self.items.drain(..self.items.len().saturating_sub(unsent_count)).next_back()
    }

    /// Returns when the next item may be sent, or `None` if the outbox is empty.
    pub fn get_next_send_time(&self, cursor: &OutboxCursor) -> Option<Timestamp> {
        if self.items.is_empty() {
            return None;
        }
        Some(cursor.retry.map_or(Timestamp::MIN, |(_, retry_at)| retry_at))
    }

    /// Reads `clock` only if the next item has a retry time.
    pub fn is_due(&self, cursor: &OutboxCursor, clock: &Clock) -> bool {
        self.get_next_send_time(cursor).is_some_and(|send_at| send_at == Timestamp::MIN || send_at <= clock())
    }
}

impl OutboxCursor {
    fn is_unused(&self) -> bool {
        *self == Self::default()
    }

    pub fn advance(&mut self, count: usize) {
        self.sent_count += count as u64;
        self.retry = None;
    }

    pub fn schedule_retry(&mut self, now: Timestamp, retry_delay: Duration) {
        self.retry = Some((self.get_failure_count() + 1, now.checked_add(retry_delay).unwrap_or(now)));
    }

    pub fn get_failure_count(&self) -> u32 {
        self.retry.map_or(0, |(failure_count, _)| failure_count)
    }
}
