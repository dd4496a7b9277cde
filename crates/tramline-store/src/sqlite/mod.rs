//! The embedded back end. Submits each call to the writer as a job that owns its arguments.

mod conversation;
mod open;
mod sql;
mod writer;

use std::path::PathBuf;

use jiff::Timestamp;
use parking_lot::Mutex;
use rusqlite::Connection;

use self::sql::{execute_statement, query_column, query_pairs, query_value};
use self::writer::SqliteWriter;
use self::writer::TransactionMode::{NoTransaction, Read, Write};
use super::{
    AcceptResult, CommitRequest, CommitResult, ConversationId, ConversationSnapshot, DedupeKey, Lease, PruneProgress,
    RawInboxEntry, RetentionOptions, StoreError, clamp_to_i64,
};

pub(super) struct SqliteBackend {
    writer: Box<SqliteWriter>,
    options: RetentionOptions,
}

impl SqliteBackend {
    pub async fn open(path: &str, options: RetentionOptions) -> Result<Self, StoreError> {
        let writer = match path {
            "" => return Err(StoreError::Misconfigured("its address is empty; give a file or a redis:// URL".into())),
            ":memory:" => SqliteWriter::Inline(Mutex::new(open::open_in_memory()?)),
            _ => {
                let path = PathBuf::from(path);
                let open_result = tokio::task::spawn_blocking(move || open::open(&path)).await;
                SqliteWriter::spawn(open_result.map_err(|error| StoreError::Unavailable(error.to_string()))??)?
            }
        };
        Ok(Self { writer: Box::new(writer), options })
    }

    pub async fn accept(
        &self,
        id: &ConversationId,
        entries: &[RawInboxEntry],
        lease: Option<Lease>,
        now: Timestamp,
    ) -> Result<AcceptResult, StoreError> {
        let entries: Vec<_> = entries.iter().map(|entry| (DedupeKey::new(id, &entry.id), entry.body.clone())).collect();
        let id = id.0.clone();
        let options = self.options;
        let now = now.as_millisecond();
        let job = move |db: &Connection| conversation::accept(db, &options, &id, &entries, lease, now);
        self.writer.submit(Write, job).await?.ok_or(StoreError::InboxFull)
    }

    pub async fn acquire(&self, id: &ConversationId, lease: Lease) -> Result<Option<ConversationSnapshot>, StoreError> {
        let id = id.0.clone();
        self.writer.submit(Write, move |db| conversation::acquire(db, &id, lease)).await
    }

    pub async fn commit(&self, id: &ConversationId, commit: CommitRequest<'_>) -> Result<CommitResult, StoreError> {
        let CommitRequest { token, now, consumed_count, known_count, abort_on_new_events, lease_action, .. } = commit;
        let state = commit.state.map(str::to_owned);
        let progress = commit.progress.map(str::to_owned);
        let log = commit.log.to_vec();
        let responses = commit.responses.to_vec();
        let add_indexes = commit.add_indexes.to_vec();
        let remove_indexes = commit.remove_indexes.to_vec();
        let id = id.clone();
        let options = self.options;
        let job = move |db: &Connection| {
            let commit = CommitRequest {
                token,
                now,
                state: state.as_deref(),
                progress: progress.as_deref(),
                consumed_count,
                known_count,
                log: &log,
                responses: &responses,
                add_indexes: &add_indexes,
                remove_indexes: &remove_indexes,
                abort_on_new_events,
                lease_action,
            };
            conversation::commit(db, &options, &id, commit)
        };
        self.writer.submit(Write, job).await
    }

    pub async fn list_due(&self, now: Timestamp, limit: usize) -> Result<Vec<ConversationId>, StoreError> {
        let sql = "SELECT id FROM conversations WHERE due <= ? ORDER BY due LIMIT ?";
        let ids = self
            .writer
            .submit(Read, move |db| query_column(db, sql, (now.as_millisecond(), clamp_to_i64(limit))))
            .await?;
        Ok(ids.into_iter().map(ConversationId).collect())
    }

    pub async fn prune(&self, now: Timestamp) -> Result<PruneProgress, StoreError> {
        let options = self.options;
        self.writer.submit(Write, move |db| conversation::prune(db, &options, now.as_millisecond())).await
    }

    pub async fn get_response(&self, id: &ConversationId, dedupe_key: DedupeKey) -> Result<Option<String>, StoreError> {
        let id = id.0.clone();
        let sql = "SELECT answer FROM conversations JOIN answers USING (n) WHERE id = ? AND mark = ?";
        self.writer.submit(Read, move |db| query_value(db, sql, (&id, dedupe_key.0))).await
    }

    pub async fn load_snapshot(&self, id: &ConversationId) -> Result<Option<ConversationSnapshot>, StoreError> {
        let id = id.0.clone();
        self.writer.submit(Read, move |db| conversation::load_snapshot(db, &id)).await
    }

    pub async fn read_log(&self, id: &ConversationId, max_entries: usize) -> Result<Vec<String>, StoreError> {
        let id = id.0.clone();
        let max_entries = clamp_to_i64(max_entries.min(self.options.max_log_entries));
        let sql = "SELECT entry FROM conversations JOIN log USING (n) WHERE id = ? AND seq > logged - ? ORDER BY seq";
        self.writer.submit(Read, move |db| query_column(db, sql, (&id, max_entries))).await
    }

    pub async fn list_index(
        &self,
        index: &str,
        until: i64,
        offset: usize,
        limit: usize,
    ) -> Result<Vec<(String, i64)>, StoreError> {
        let index = index.to_owned();
        let sql = "SELECT id, at FROM members WHERE name = ? AND at <= ? ORDER BY at DESC, id DESC LIMIT ? OFFSET ?";
        self.writer
            .submit(Read, move |db| query_pairs(db, sql, (&index, until, clamp_to_i64(limit), clamp_to_i64(offset))))
            .await
    }

    pub async fn count_index(&self, index: &str) -> Result<usize, StoreError> {
        let index = index.to_owned();
        let sql = "SELECT count(*) FROM members WHERE name = ?";
        let count: Option<u32> = self.writer.submit(Read, move |db| query_value(db, sql, [&index])).await?;
        Ok(count.unwrap_or(0) as usize)
    }

    pub async fn list_conversations(
        &self,
        cursor: Option<String>,
        limit: usize,
    ) -> Result<(Vec<ConversationId>, Option<String>), StoreError> {
        let after_row_id: i64 = match cursor {
            Some(cursor) => cursor.parse().map_err(|_| StoreError::BadCursor)?,
            None => 0,
        };
        let sql = "SELECT n, id FROM conversations WHERE n > ? AND live ORDER BY n LIMIT ?";
        let page: Vec<(i64, String)> =
            self.writer.submit(Read, move |db| query_pairs(db, sql, (after_row_id, clamp_to_i64(limit)))).await?;
        let next_cursor = page.get(limit - 1).map(|(row_id, _)| row_id.to_string());
        Ok((page.into_iter().map(|(_, id)| ConversationId(id)).collect(), next_cursor))
    }

    /// Index entries are keyed by conversation here, so their names are not needed.
    pub async fn erase(&self, id: &ConversationId, _indexes: &[String]) -> Result<(), StoreError> {
        let id = id.0.clone();
        self.writer.submit(Write, move |db| conversation::erase(db, &id)).await?;
        self.writer.submit(NoTransaction, open::purge_deleted_data).await
    }

    pub async fn get_many(&self, collection: &str, keys: &[String]) -> Result<Vec<Option<String>>, StoreError> {
        let collection = collection.to_owned();
        let keys = keys.to_vec();
        self.writer.submit(Read, move |db| keys.iter().map(|key| get_record(db, &collection, key)).collect()).await
    }

    pub async fn put_many(&self, collection: &str, records: &[(String, String)]) -> Result<(), StoreError> {
        let collection = collection.to_owned();
        let records = records.to_vec();
        let job =
            move |db: &Connection| records.iter().try_for_each(|(key, value)| put_record(db, &collection, key, value));
        self.writer.submit(Write, job).await
    }

    pub async fn delete(&self, collection: &str, key: &str) -> Result<(), StoreError> {
        let collection = collection.to_owned();
        let key = key.to_owned();
        let sql = "DELETE FROM records WHERE collection = ? AND key = ?";
        self.writer.submit(Write, move |db| execute_statement(db, sql, [&collection, &key])).await
    }

    /// Puts `value` if `key` holds `expected`, and returns the previous value.
    pub async fn compare_and_exchange(
        &self,
        collection: &str,
        key: &str,
        expected: Option<&str>,
        value: &str,
    ) -> Result<Option<String>, StoreError> {
        let collection = collection.to_owned();
        let key = key.to_owned();
        let value = value.to_owned();
        let expected = expected.map(str::to_owned);
        let job = move |db: &Connection| {
            let current_value = get_record(db, &collection, &key)?;
            if current_value == expected {
                put_record(db, &collection, &key, &value)?;
            }
            Ok(current_value)
        };
        self.writer.submit(Write, job).await
    }

    pub async fn list(&self, collection: &str) -> Result<Vec<(String, String)>, StoreError> {
        let collection = collection.to_owned();
        let sql = "SELECT key, value FROM records WHERE collection = ? ORDER BY key";
        self.writer.submit(Read, move |db| query_pairs(db, sql, [&collection])).await
    }

    pub async fn ping(&self) -> Result<(), StoreError> {
        self.writer.submit(Read, |db| query_value::<i64>(db, "SELECT n FROM conversations LIMIT 1", []).map(drop)).await
    }
}

fn get_record(db: &Connection, collection: &str, key: &str) -> Result<Option<String>, StoreError> {
    query_value(db, "SELECT value FROM records WHERE collection = ? AND key = ?", [collection, key])
}

fn put_record(db: &Connection, collection: &str, key: &str, value: &str) -> Result<(), StoreError> {
    execute_statement(
        db,
        "INSERT INTO records VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET value = ?3",
        [collection, key, value],
    )
}
