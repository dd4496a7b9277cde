//! The transactions on one conversation: accept, acquire, commit, load, erase and prune.

use rusqlite::{Connection, OptionalExtension};

use super::sql::{execute_statement, query_column, query_value};
use crate::{
    AcceptResult, CommitRequest, CommitResult, ConversationId, ConversationSnapshot, DedupeKey, INBOX_PAGE_SIZE, Lease,
    LeaseAction, MAX_INBOX_ENTRIES, PruneProgress, RetentionOptions, StoreError, clamp_to_i64,
};

/// Conversations pruned in one batch, few enough not to delay turns.
const PRUNE_BATCH_SIZE: usize = 500;

/// A row of `conversations`, with its columns in order. `schema.sql` documents them.
#[derive(Default)]
struct ConversationRow {
    row_id: i64,
    is_live: bool,
    token: Option<i64>,
    due_at: Option<i64>,
    takeover_count: u32,
    inbox_head: i64,
    inbox_count: i64,
    log_count: i64,
    prune_at: Option<i64>,
    progress: Option<String>,
}

impl ConversationRow {
    fn find(db: &Connection, id: &str) -> Result<Option<Self>, StoreError> {
        let mut select = db.prepare_cached(
            "SELECT n, live, token, due, takeovers, head, waiting, logged, prune, progress
             FROM conversations WHERE id = ?",
        )?;
        let result = select.query_row([id], |row| {
            Ok(Self {
                row_id: row.get(0)?,
                is_live: row.get(1)?,
                token: row.get(2)?,
                due_at: row.get(3)?,
                takeover_count: row.get(4)?,
                inbox_head: row.get(5)?,
                inbox_count: row.get(6)?,
                log_count: row.get(7)?,
                prune_at: row.get(8)?,
                progress: row.get(9)?,
            })
        });
        Ok(result.optional()?)
    }

    fn create(db: &Connection, id: &str) -> Result<Self, StoreError> {
        execute_statement(db, "INSERT INTO conversations (id) VALUES (?)", [id])?;
        Ok(Self { row_id: db.last_insert_rowid(), ..Self::default() })
    }

    fn save(&self, db: &Connection) -> Result<(), StoreError> {
        let Self {
            row_id, is_live, token, due_at, takeover_count, inbox_head, inbox_count, log_count, progress, ..
        } = self;
        execute_statement(
            db,
            "UPDATE conversations
             SET live = ?, token = ?, due = ?, takeovers = ?, head = ?, waiting = ?, logged = ?, progress = ?
             WHERE n = ?",
            (is_live, token, due_at, takeover_count, inbox_head, inbox_count, log_count, progress, row_id),
        )
    }

    /// Separate from `save`, so that a typical turn does not update the index on the `prune` column.
    fn schedule_prune(&mut self, db: &Connection, prune_at: i64) -> Result<(), StoreError> {
        if self.prune_at.is_none_or(|scheduled_at| prune_at < scheduled_at) {
            self.prune_at = Some(prune_at);
            execute_statement(db, "UPDATE conversations SET prune = ? WHERE n = ?", (prune_at, self.row_id))?;
        }
        Ok(())
    }

    fn is_leased(&self, now: i64) -> bool {
        self.token.is_some() && self.due_at > Some(now)
    }

    fn acquire_lease(&mut self, lease: Lease) {
        self.takeover_count += u32::from(self.token.is_some());
        self.token = Some(lease.token.cast_signed());
        self.due_at = Some(lease.expires_at.as_millisecond());
    }

    fn release_lease(&mut self, wake_at: Option<i64>) {
        self.token = None;
        self.due_at = wake_at;
        self.takeover_count = 0;
    }

    /// Marks the conversation as deleted. The row remains until its log, responses and dedupe keys have expired.
    fn mark_deleted(&mut self, db: &Connection, prune_at: i64) -> Result<(), StoreError> {
        self.release_lease(None);
        self.is_live = false;
        self.inbox_count = 0;
        self.progress = None;
        self.schedule_prune(db, prune_at)?;
        execute_statement(db, "DELETE FROM states WHERE n = ?", [self.row_id])
    }

    fn read_inbox(&self, db: &Connection, skip_count: i64) -> Result<Vec<String>, StoreError> {
        if self.inbox_count <= skip_count {
            return Ok(Vec::new());
        }
        let start_seq = self.inbox_head + skip_count;
        let sql = "SELECT body FROM inbox WHERE n = ? AND seq >= ? AND seq < ? ORDER BY seq";
        query_column(db, sql, (self.row_id, start_seq, start_seq + clamp_to_i64(INBOX_PAGE_SIZE)))
    }

    fn load_snapshot(self, db: &Connection) -> Result<ConversationSnapshot, StoreError> {
        let state = query_value(db, "SELECT state FROM states WHERE n = ?", [self.row_id])?;
        Ok(ConversationSnapshot {
            state,
            inbox: self.read_inbox(db, 0)?,
            progress: self.progress,
            takeover_count: self.takeover_count,
        })
    }
}

/// Returns `None` if the inbox is full. That is not an `Err`, because it must not roll back the batch.
pub fn accept(
    db: &Connection,
    options: &RetentionOptions,
    id: &str,
    entries: &[(DedupeKey, String)],
    lease: Option<Lease>,
    now: i64,
) -> Result<Option<AcceptResult>, StoreError> {
    let mut row = match ConversationRow::find(db, id)? {
        Some(row) if row.inbox_count >= clamp_to_i64(MAX_INBOX_ENTRIES) => return Ok(None),
        Some(row) => row,
        None if entries.is_empty() => return Ok(Some(AcceptResult::default())),
        None => ConversationRow::create(db, id)?,
    };
    let dedupe_ttl_ms = clamp_to_i64(options.dedupe_ttl.as_millis());
    let mut result = AcceptResult::default();
    for (dedupe_key, body) in entries {
        let sql = "INSERT INTO marks VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET at = ?3 WHERE at <= ?4";
        execute_statement(db, sql, (row.row_id, dedupe_key.0, now, now - dedupe_ttl_ms))?;
        if db.changes() > 0 {
            execute_statement(
                db,
                "INSERT INTO inbox VALUES (?, ?, ?)",
                (row.row_id, row.inbox_head + row.inbox_count, body),
            )?;
            row.inbox_count += 1;
            result.new_count += 1;
        }
    }
    if result.new_count == 0 {
        return Ok(Some(result));
    }
    row.is_live = true;
    row.schedule_prune(db, now + dedupe_ttl_ms)?;
    let is_available = !row.is_leased(now);
    match lease {
        Some(lease) if is_available => row.acquire_lease(lease),
        None if is_available => row.due_at = Some(row.due_at.map_or(now, |due_at| due_at.min(now))),
        _ => {}
    }
    row.save(db)?;
    if is_available && lease.is_some() {
        result.snapshot = Some(row.load_snapshot(db)?);
    }
    Ok(Some(result))
}

pub fn acquire(db: &Connection, id: &str, lease: Lease) -> Result<Option<ConversationSnapshot>, StoreError> {
    let is_available = |row: &ConversationRow| row.is_live && !row.is_leased(lease.now.as_millisecond());
    let Some(mut row) = ConversationRow::find(db, id)?.filter(is_available) else { return Ok(None) };
    row.acquire_lease(lease);
    row.save(db)?;
    row.load_snapshot(db).map(Some)
}

pub fn load_snapshot(db: &Connection, id: &str) -> Result<Option<ConversationSnapshot>, StoreError> {
    ConversationRow::find(db, id)?.filter(|row| row.is_live).map(|row| row.load_snapshot(db)).transpose()
}

pub fn commit(
    db: &Connection,
    options: &RetentionOptions,
    id: &ConversationId,
    commit: CommitRequest<'_>,
) -> Result<CommitResult, StoreError> {
    let holds_lease = |row: &ConversationRow| row.token == Some(commit.token.cast_signed());
    let Some(mut row) = ConversationRow::find(db, &id.0)?.filter(holds_lease) else {
        return Ok(CommitResult::LeaseLost);
    };
    let consumed_count = clamp_to_i64(commit.consumed_count).min(row.inbox_count);
    let new_entries = row.read_inbox(db, consumed_count + clamp_to_i64(commit.known_count))?;
    if commit.abort_on_new_events && !new_entries.is_empty() {
        return Ok(CommitResult::Preempted { new_entries });
    }
    if consumed_count > 0 {
        row.inbox_count -= consumed_count;
        for seq in row.inbox_head..row.inbox_head + consumed_count {
            execute_statement(db, "DELETE FROM inbox WHERE n = ? AND seq = ?", (row.row_id, seq))?;
        }
        row.inbox_head += consumed_count;
    }
    if let Some(state) = commit.state {
        execute_statement(
            db,
            "INSERT INTO states VALUES (?1, ?2) ON CONFLICT DO UPDATE SET state = ?2",
            (row.row_id, state),
        )?;
        row.takeover_count = 0;
    }
    if let Some(progress) = commit.progress {
        row.progress = Some(progress.to_owned());
    }
    write_log_and_indexes(db, options, id, &mut row, &commit)?;
    match commit.lease_action {
        LeaseAction::Yield { wake_at } => row.release_lease(Some(wake_at.as_millisecond())),
        LeaseAction::Release { wake_at, .. } if row.inbox_count == 0 => {
            row.release_lease(wake_at.map(|wake_at| wake_at.as_millisecond()))
        }
        LeaseAction::Delete { .. } if row.inbox_count == 0 => row.mark_deleted(db, commit.now.as_millisecond())?,
        LeaseAction::Renew { expires_at }
        | LeaseAction::Release { or_renew_until: expires_at, .. }
        | LeaseAction::Delete { or_renew_until: expires_at } => {
            row.due_at = Some(expires_at.as_millisecond());
        }
    }
    row.save(db)?;
    Ok(if row.token.is_some() { CommitResult::Renewed { new_entries } } else { CommitResult::Released })
}

/// Writes a commit's log entries, responses and index changes.
fn write_log_and_indexes(
    db: &Connection,
    options: &RetentionOptions,
    id: &ConversationId,
    row: &mut ConversationRow,
    commit: &CommitRequest<'_>,
) -> Result<(), StoreError> {
    let now = commit.now.as_millisecond();
    for entry in commit.log {
        row.log_count += 1;
        execute_statement(db, "INSERT INTO log VALUES (?, ?, ?, ?)", (row.row_id, row.log_count, now, entry))?;
        row.schedule_prune(db, now + clamp_to_i64(options.log_ttl.as_millis()))?;
    }
    let last_excess_seq = row.log_count - clamp_to_i64(options.max_log_entries);
    if !commit.log.is_empty() && last_excess_seq > 0 {
        execute_statement(db, "DELETE FROM log WHERE n = ? AND seq <= ?", (row.row_id, last_excess_seq))?;
    }
    for (entry_id, response) in commit.responses {
        execute_statement(
            db,
            "REPLACE INTO answers VALUES (?, ?, ?, ?)",
            (row.row_id, DedupeKey::new(id, entry_id).0, now, response),
        )?;
        row.schedule_prune(db, now + clamp_to_i64(options.dedupe_ttl.as_millis()))?;
    }
    for index in commit.remove_indexes {
        execute_statement(db, "DELETE FROM members WHERE id = ? AND name = ?", (&id.0, index))?;
    }
    for index in commit.add_indexes {
        execute_statement(db, "REPLACE INTO members VALUES (?, ?, ?)", (&id.0, index, now))?;
    }
    Ok(())
}

pub fn erase(db: &Connection, id: &str) -> Result<(), StoreError> {
    execute_statement(db, "DELETE FROM members WHERE id = ?", [id])?;
    let Some(mut row) = ConversationRow::find(db, id)? else { return Ok(()) };
    for table in ["inbox", "answers", "log"] {
        execute_statement(db, &format!("DELETE FROM {table} WHERE n = ?"), [row.row_id])?;
    }
    row.mark_deleted(db, i64::MIN)?;
    row.save(db)
}

pub fn prune(db: &Connection, options: &RetentionOptions, now: i64) -> Result<PruneProgress, StoreError> {
    let sql = "SELECT n FROM conversations WHERE prune <= ? ORDER BY prune LIMIT ?";
    let batch: Vec<i64> = query_column(db, sql, (now, clamp_to_i64(PRUNE_BATCH_SIZE)))?;
    let tables = [("log", options.log_ttl), ("answers", options.dedupe_ttl), ("marks", options.dedupe_ttl)];
    for row_id in &batch {
        let mut expiries = Vec::new();
        for (table, ttl) in tables {
            let ttl_ms = clamp_to_i64(ttl.as_millis());
            execute_statement(db, &format!("DELETE FROM {table} WHERE n = ? AND at <= ?"), (row_id, now - ttl_ms))?;
            let oldest: Option<Option<i64>> =
                query_value(db, &format!("SELECT min(at) FROM {table} WHERE n = ?"), [row_id])?;
            if let Some(oldest_at) = oldest.flatten() {
                expiries.push(oldest_at + ttl_ms);
            }
        }
        execute_statement(db, "UPDATE conversations SET prune = ? WHERE n = ?", (expiries.iter().min(), row_id))?;
        execute_statement(db, "DELETE FROM conversations WHERE n = ? AND prune IS NULL AND NOT live", [row_id])?;
    }
    Ok(if batch.len() == PRUNE_BATCH_SIZE { PruneProgress::Incomplete } else { PruneProgress::Complete })
}
