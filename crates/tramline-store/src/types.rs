//! The store's argument and result types.

use std::fmt;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Retention limits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RetentionOptions {
    pub max_log_entries: usize,
    pub log_ttl: Duration,
    pub dedupe_ttl: Duration,
}

impl Default for RetentionOptions {
    fn default() -> Self {
        // WhatsApp redelivers a webhook for up to seven days.
        Self {
            max_log_entries: 1_000,
            log_ttl: Duration::from_hours(90 * 24),
            dedupe_ttl: Duration::from_hours(8 * 24),
        }
    }
}

/// 32 lower-case hex digits of a hash. The first digit selects the shard.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
pub struct ConversationId(pub String);

impl fmt::Display for ConversationId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// The right to commit to one conversation. It can be taken over from `expires_at` on. `token` must be new for each
/// acquisition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lease {
    pub token: u64,
    pub now: Timestamp,
    pub expires_at: Timestamp,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RawInboxEntry {
    /// The dedupe key within the conversation. Only a hash of it is stored.
    pub id: String,
    pub body: String,
}

/// A loaded conversation.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ConversationSnapshot {
    pub state: Option<String>,
    pub progress: Option<String>,
    /// Oldest first, at most `INBOX_PAGE_SIZE` entries.
    pub inbox: Vec<String>,
    /// The number of takeovers of an expired lease since the last commit that wrote state or released the lease.
    pub takeover_count: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AcceptResult {
    /// The number of entries that were not duplicates.
    pub new_count: usize,
    /// Present if the lease was acquired.
    pub snapshot: Option<ConversationSnapshot>,
}

/// One atomic change by a lease holder. `None` leaves a blob unchanged.
#[derive(Clone, Copy, Debug, Default)]
pub struct CommitRequest<'a> {
    pub token: u64,
    pub now: Timestamp,
    pub state: Option<&'a str>,
    /// A small blob that is written more often than state.
    pub progress: Option<&'a str>,
    /// How many entries to drop from the front of the inbox.
    pub consumed_count: usize,
    /// How many entries after the consumed ones the caller has already loaded.
    pub known_count: usize,
    pub log: &'a [String],
    /// Inbox entry ids with their responses, retained for `dedupe_ttl`.
    pub responses: &'a [(String, String)],
    /// Indexes to add the conversation to. This takes precedence over `remove_indexes`.
    pub add_indexes: &'a [String],
    pub remove_indexes: &'a [String],
    /// Change nothing if the inbox has more than `consumed_count + known_count` entries.
    pub abort_on_new_events: bool,
    pub lease_action: LeaseAction,
}

/// What a commit does with the lease.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LeaseAction {
    Renew {
        expires_at: Timestamp,
    },
    /// Release the lease, or renew it if the inbox is not empty.
    Release {
        wake_at: Option<Timestamp>,
        or_renew_until: Timestamp,
    },
    /// Release the lease even if the inbox is not empty.
    Yield {
        wake_at: Timestamp,
    },
    /// Delete the conversation, or renew the lease if the inbox is not empty. The log, responses and dedupe keys remain
    /// until they expire, and the conversation is removed only from `remove_indexes`.
    Delete {
        or_renew_until: Timestamp,
    },
}

impl Default for LeaseAction {
    fn default() -> Self {
        Self::Release { wake_at: None, or_renew_until: Timestamp::UNIX_EPOCH }
    }
}

/// `new_entries` holds the inbox entries after the known ones, at most `INBOX_PAGE_SIZE`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CommitResult {
    Renewed {
        new_entries: Vec<String>,
    },
    Released,
    Preempted {
        new_entries: Vec<String>,
    },
    /// The token does not match the current lease.
    LeaseLost,
}
