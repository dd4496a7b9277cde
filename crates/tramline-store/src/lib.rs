//! Durable, atomic primitives for conversations and records, on Redis or embedded SQLite.
//!
//! Payloads are opaque. The caller supplies every timestamp, which is stored with millisecond precision. A call that
//! returns an error may still have taken effect, so a caller abandons its lease after a failed commit instead of
//! retrying.

mod error;
mod redis;
mod sqlite;
mod types;

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use jiff::Timestamp;
use sha2::{Digest, Sha256};

pub use error::StoreError;
pub use types::{
    AcceptResult, CommitRequest, CommitResult, ConversationId, ConversationSnapshot, Lease, LeaseAction, RawInboxEntry,
    RetentionOptions,
};

/// The version of the stored layout, in both back ends.
pub const FORMAT_VERSION: u32 = 1;
/// A conversation whose inbox has this many entries accepts no more.
pub const MAX_INBOX_ENTRIES: usize = 2_000;
/// The most inbox entries that one call returns.
pub const INBOX_PAGE_SIZE: usize = 100;
/// The only collection that is large enough to be sharded.
pub const ALIASES_COLLECTION: &str = "alias";

const PRUNE_INTERVAL_MS: u64 = 60_000;

/// A handle on the store; clones share its connection.
#[derive(Clone)]
pub struct Store(Arc<StoreInner>);

struct StoreInner {
    backend: StoreBackend,
    /// When pruning last completed, in Unix milliseconds.
    last_pruned_at_ms: AtomicI64,
}

enum StoreBackend {
    Redis(redis::RedisBackend),
    Sqlite(sqlite::SqliteBackend),
}

macro_rules! call_backend {
    ($store:ident.$method:ident($($argument:expr),*)) => {
        match &$store.0.backend {
            StoreBackend::Redis(backend) => backend.$method($($argument),*).await,
            StoreBackend::Sqlite(backend) => backend.$method($($argument),*).await,
        }
    };
}

impl Store {
    /// Opens a Redis URL, a SQLite file or `:memory:`.
    pub async fn open(url: &str, options: RetentionOptions) -> Result<Self, StoreError> {
        let url = url.trim();
        // A mistyped URL must not become a file named after its password.
        let is_url =
            url.contains("://") || url.split_once(':').is_some_and(|(scheme, _)| redis::is_redis_scheme(scheme));
        let backend = if is_url {
            StoreBackend::Redis(Box::pin(redis::RedisBackend::open(url, options)).await?)
        } else {
            StoreBackend::Sqlite(sqlite::SqliteBackend::open(url, options).await?)
        };
        Ok(Self(Arc::new(StoreInner { backend, last_pruned_at_ms: AtomicI64::new(i64::MIN) })))
    }

    /// Appends the `entries` that are not duplicates. If there are any and no lease is live, acquires `lease` and loads
    /// the conversation or, if `lease` is `None`, makes the conversation due.
    pub async fn accept(
        &self,
        id: &ConversationId,
        entries: &[RawInboxEntry],
        lease: Option<Lease>,
        now: Timestamp,
    ) -> Result<AcceptResult, StoreError> {
        call_backend!(self.accept(id, entries, lease, now))
    }

    /// Acquires `lease` and loads the conversation, unless a lease is live or the conversation does not exist.
    pub async fn acquire(&self, id: &ConversationId, lease: Lease) -> Result<Option<ConversationSnapshot>, StoreError> {
        call_backend!(self.acquire(id, lease))
    }

    /// Applies `commit` atomically, and renews or releases the lease.
    pub async fn commit(&self, id: &ConversationId, commit: CommitRequest<'_>) -> Result<CommitResult, StoreError> {
        call_backend!(self.commit(id, commit))
    }

    /// Returns the conversations whose wake time has passed or whose lease has expired, most overdue first. A renewed
    /// lease may be listed up to half a second early, and `acquire` then rejects it. Polling this also enforces
    /// retention.
    pub async fn list_due(&self, now: Timestamp, limit: usize) -> Result<Vec<ConversationId>, StoreError> {
        let due_ids = call_backend!(self.list_due(now, limit))?;
        if self.0.last_pruned_at_ms.load(Ordering::Relaxed).abs_diff(now.as_millisecond()) >= PRUNE_INTERVAL_MS {
            let progress = call_backend!(self.prune(now)).unwrap_or_else(|error| {
                tracing::warn!(%error, "expired log entries could not be removed");
                PruneProgress::Complete
            });
            if progress == PruneProgress::Complete {
                self.0.last_pruned_at_ms.store(now.as_millisecond(), Ordering::Relaxed);
            }
        }
        Ok(due_ids)
    }

    /// Returns the response committed for the inbox entry `entry_id`.
    pub async fn get_response(&self, id: &ConversationId, entry_id: &str) -> Result<Option<String>, StoreError> {
        call_backend!(self.get_response(id, DedupeKey::new(id, entry_id)))
    }

    /// Loads a conversation without acquiring its lease.
    pub async fn load_snapshot(&self, id: &ConversationId) -> Result<Option<ConversationSnapshot>, StoreError> {
        call_backend!(self.load_snapshot(id))
    }

    /// Returns the newest `max_entries` log entries, oldest first.
    pub async fn read_log(&self, id: &ConversationId, max_entries: usize) -> Result<Vec<String>, StoreError> {
        call_backend!(self.read_log(id, max_entries))
    }

    /// Returns a page of `index`, newest first, with the time at which each conversation was last added.
    pub async fn list_index(
        &self,
        index: &str,
        offset: usize,
        limit: usize,
    ) -> Result<Vec<(ConversationId, Timestamp)>, StoreError> {
        self.list_index_until(index, Timestamp::MAX, offset, limit).await
    }

    /// Like `list_index`, but only for conversations added no later than `until`. The cost does not depend on how old
    /// `until` is.
    pub async fn list_index_until(
        &self,
        index: &str,
        until: Timestamp,
        offset: usize,
        limit: usize,
    ) -> Result<Vec<(ConversationId, Timestamp)>, StoreError> {
        let members = call_backend!(self.list_index(index, until.as_millisecond(), offset, limit))?;
        let to_timestamp = |millis| Timestamp::from_millisecond(millis).map_err(|_| StoreError::Corrupt);
        members.into_iter().map(|(id, millis)| Ok((ConversationId(id), to_timestamp(millis)?))).collect()
    }

    pub async fn count_index(&self, index: &str) -> Result<usize, StoreError> {
        call_backend!(self.count_index(index))
    }

    /// Returns about `limit` conversations and the cursor for the next page, if any. A conversation that exists
    /// throughout a scan is listed at least once.
    pub async fn list_conversations(
        &self,
        cursor: Option<String>,
        limit: usize,
    ) -> Result<(Vec<ConversationId>, Option<String>), StoreError> {
        call_backend!(self.list_conversations(cursor, limit.max(1)))
    }

    /// Removes all data about a conversation except its dedupe keys, which are hashes and stop a redelivered message
    /// from recreating it. SQLite then rewrites its file, so delete the customer's records first.
    pub async fn erase(&self, id: &ConversationId, indexes: &[String]) -> Result<(), StoreError> {
        call_backend!(self.erase(id, indexes))
    }

    pub async fn get(&self, collection: &str, key: &str) -> Result<Option<String>, StoreError> {
        Ok(self.get_many(collection, &[key.to_owned()]).await?.pop().flatten())
    }

    pub async fn get_many(&self, collection: &str, keys: &[String]) -> Result<Vec<Option<String>>, StoreError> {
        call_backend!(self.get_many(collection, keys))
    }

    pub async fn put(&self, collection: &str, key: &str, value: &str) -> Result<(), StoreError> {
        self.put_many(collection, &[(key.to_owned(), value.to_owned())]).await
    }

    /// Atomic, except for `ALIASES_COLLECTION` on Redis.
    pub async fn put_many(&self, collection: &str, records: &[(String, String)]) -> Result<(), StoreError> {
        call_backend!(self.put_many(collection, records))
    }

    pub async fn delete(&self, collection: &str, key: &str) -> Result<(), StoreError> {
        call_backend!(self.delete(collection, key))
    }

    /// Puts `value` if `key` is absent, and returns the stored value.
    pub async fn put_if_absent(&self, collection: &str, key: &str, value: &str) -> Result<String, StoreError> {
        Ok(call_backend!(self.compare_and_exchange(collection, key, None, value))?.unwrap_or_else(|| value.to_owned()))
    }

    /// Puts `value` if `key` holds `expected`, and returns whether it did.
    pub async fn compare_and_swap(
        &self,
        collection: &str,
        key: &str,
        expected: Option<&str>,
        value: &str,
    ) -> Result<bool, StoreError> {
        Ok(call_backend!(self.compare_and_exchange(collection, key, expected, value))?.as_deref() == expected)
    }

    /// Every record of a collection, in key order.
    pub async fn list(&self, collection: &str) -> Result<Vec<(String, String)>, StoreError> {
        call_backend!(self.list(collection))
    }

    pub async fn ping(&self) -> Result<(), StoreError> {
        call_backend!(self.ping())
    }
}

impl std::fmt::Debug for Store {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(match self.0.backend {
            StoreBackend::Redis(_) => "Store(Redis)",
            StoreBackend::Sqlite(_) => "Store(SQLite)",
        })
    }
}

/// Whether one bounded batch of pruning removed everything that had expired.
#[derive(Clone, Copy, PartialEq)]
enum PruneProgress {
    Complete,
    Incomplete,
}

/// A hash that is stored instead of an inbox entry's id, which may be personal data.
#[derive(Clone, Copy)]
struct DedupeKey([u8; 16]);

impl DedupeKey {
    fn new(id: &ConversationId, entry_id: &str) -> Self {
        let digest = Sha256::new().chain_update(&id.0).chain_update([0]).chain_update(entry_id).finalize();
        Self(std::array::from_fn(|index| digest[index]))
    }
}

/// Converts a count or duration for either back end, clamped so that its sum with a timestamp is exact in a Lua double.
fn clamp_to_i64(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX).min(1 << 48)
}
