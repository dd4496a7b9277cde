//! Operations on one conversation: builds each script's arguments and parses its reply.

use std::sync::atomic::{AtomicI64, Ordering};

use jiff::Timestamp;
use redis::{Value, cmd};

use super::{
    RedisBackend,
    connection_manager::parse_reply,
    keys::{self, Shard},
    script::{ACCEPT, COMMIT, ERASE, LOAD},
};
use crate::{
    AcceptResult, CommitRequest, CommitResult, ConversationId, ConversationSnapshot, DedupeKey, INBOX_PAGE_SIZE, Lease,
    LeaseAction, RawInboxEntry, StoreError, clamp_to_i64,
};

/// Numbers commits, so that the script can distinguish a resent command from the next one.
static NEXT_COMMIT_SERIAL: AtomicI64 = AtomicI64::new(1);

impl RedisBackend {
    pub(crate) async fn accept(
        &self,
        id: &ConversationId,
        entries: &[RawInboxEntry],
        lease: Option<Lease>,
        now: Timestamp,
    ) -> Result<AcceptResult, StoreError> {
        let shard = Shard::from_id(&id.0);
        let dedupe_keys = entries.iter().map(|entry| shard.build_dedupe_key(DedupeKey::new(id, &entry.id)));
        let keys: Vec<_> =
            [keys::build_conversation_key(id), shard.build_due_key()].into_iter().chain(dedupe_keys).collect();
        let mut command = ACCEPT.build_evalsha(&keys, entries.iter().map(|entry| entry.body.len()).sum());
        command.arg(now.as_millisecond()).arg(clamp_to_i64(self.options.dedupe_ttl.as_millis()).max(1));
        match lease {
            Some(lease) => command.arg(&lease.token.to_be_bytes()).arg(lease.expires_at.as_millisecond()),
            None => command.arg("").arg(""),
        };
        for entry in entries {
            command.arg(&entry.body);
        }
        let mut reply =
            into_array_items(self.manager.run_script(&ACCEPT, &command).await?).ok_or(StoreError::InboxFull)?;
        let new_count = parse_reply(reply.next().unwrap_or_default())?;
        if reply.len() == 0 {
            return Ok(AcceptResult { new_count, snapshot: None });
        }
        let mut snapshot = parse_snapshot(reply)?;
        // The script omits an inbox that holds exactly `entries`.
        if snapshot.inbox.is_empty() {
            snapshot.inbox = entries.iter().take(INBOX_PAGE_SIZE).map(|entry| entry.body.clone()).collect();
        }
        Ok(AcceptResult { new_count, snapshot: Some(snapshot) })
    }

    pub(crate) async fn acquire(
        &self,
        id: &ConversationId,
        lease: Lease,
    ) -> Result<Option<ConversationSnapshot>, StoreError> {
        self.load_conversation(id, Some(lease)).await
    }

    pub(crate) async fn load_snapshot(&self, id: &ConversationId) -> Result<Option<ConversationSnapshot>, StoreError> {
        self.load_conversation(id, None).await
    }

    async fn load_conversation(
        &self,
        id: &ConversationId,
        lease: Option<Lease>,
    ) -> Result<Option<ConversationSnapshot>, StoreError> {
        let mut command =
            LOAD.build_evalsha(&[keys::build_conversation_key(id), Shard::from_id(&id.0).build_due_key()], 0);
        if let Some(lease) = lease {
            command
                .arg(lease.now.as_millisecond())
                .arg(&lease.token.to_be_bytes())
                .arg(lease.expires_at.as_millisecond());
        }
        into_array_items(self.manager.run_script(&LOAD, &command).await?).map(parse_snapshot).transpose()
    }

    pub(crate) async fn commit(
        &self,
        id: &ConversationId,
        commit: CommitRequest<'_>,
    ) -> Result<CommitResult, StoreError> {
        let payload_bytes = commit.state.map_or(0, str::len) + commit.log.iter().map(String::len).sum::<usize>();
        let mut command = COMMIT.build_evalsha(&build_commit_keys(id, &commit), payload_bytes);
        command.arg(self.encode_commit_header(&commit));
        match commit.lease_action {
            LeaseAction::Release { wake_at: Some(wake_at), .. } | LeaseAction::Yield { wake_at } => {
                command.arg(wake_at.as_millisecond())
            }
            _ => command.arg("inf"),
        };
        command.arg(commit.state).arg(commit.progress);
        for entry in commit.log {
            command.arg([&encode_double(commit.now.as_millisecond()), entry.as_bytes()].concat());
        }
        for (entry_id, response) in commit.responses {
            command.arg(&DedupeKey::new(id, entry_id).0).arg(response);
        }
        let (outcome, new_entries) = match self.manager.run_script(&COMMIT, &command).await? {
            Value::Array(reply) => {
                let mut reply = reply.into_iter();
                (reply.next().unwrap_or_default(), reply.map(parse_reply).collect::<Result<_, _>>()?)
            }
            outcome => (outcome, Vec::new()),
        };
        match outcome {
            Value::Int(0) => Ok(CommitResult::LeaseLost),
            Value::Int(1) => Ok(CommitResult::Released),
            Value::Int(2) => Ok(CommitResult::Renewed { new_entries }),
            Value::Int(3) => Ok(CommitResult::Preempted { new_entries }),
            _ => Err(StoreError::Corrupt),
        }
    }

    /// Packs a commit's numbers into one argument, which costs Redis far less than parsing each from text.
    fn encode_commit_header(&self, commit: &CommitRequest<'_>) -> Vec<u8> {
        let (lease_action_code, renew_until) = match commit.lease_action {
            LeaseAction::Renew { expires_at } => (0, expires_at),
            LeaseAction::Release { or_renew_until, .. } => (1, or_renew_until),
            LeaseAction::Yield { wake_at } => (2, wake_at),
            LeaseAction::Delete { or_renew_until } => (3, or_renew_until),
        };
        let serial = NEXT_COMMIT_SERIAL.fetch_add(1, Ordering::Relaxed);
        let now = commit.now.as_millisecond();
        let renew_until = renew_until.as_millisecond();
        let counts = [commit.log.len(), commit.responses.len(), commit.remove_indexes.len(), commit.add_indexes.len()];
        let options = &self.options;
        let retention = [options.max_log_entries as u128, options.log_ttl.as_millis(), options.dedupe_ttl.as_millis()];

        let mut header = Vec::with_capacity(96);
        header.extend(commit.token.to_be_bytes());
        header.extend(
            [serial, now, renew_until, clamp_to_i64(commit.consumed_count), clamp_to_i64(commit.known_count)]
                .map(encode_double)
                .as_flattened(),
        );
        header.push(lease_action_code);
        header.extend([commit.abort_on_new_events, commit.state.is_some(), commit.progress.is_some()].map(u8::from));
        header.extend(counts.map(|count| (count as u32).to_be_bytes()).as_flattened());
        header.extend(retention.map(|limit| encode_double(clamp_to_i64(limit))).as_flattened());
        header
    }

    pub(crate) async fn get_response(
        &self,
        id: &ConversationId,
        dedupe_key: DedupeKey,
    ) -> Result<Option<String>, StoreError> {
        self.manager.query(cmd("HGET").arg(keys::build_responses_key(id)).arg(&dedupe_key.0)).await
    }

    pub(crate) async fn read_log(&self, id: &ConversationId, max_entries: usize) -> Result<Vec<String>, StoreError> {
        let max_entries = clamp_to_i64(max_entries.min(self.options.max_log_entries));
        if max_entries == 0 {
            return Ok(Vec::new());
        }
        let entries: Vec<Vec<u8>> =
            self.manager.query(cmd("LRANGE").arg(keys::build_log_key(id)).arg(-max_entries).arg(-1)).await?;
        let decode_entry = |entry: &Vec<u8>| String::from_utf8(entry.get(size_of::<f64>()..)?.to_vec()).ok();
        entries.iter().map(|entry| decode_entry(entry).ok_or(StoreError::Corrupt)).collect()
    }

    pub(crate) async fn erase(&self, id: &ConversationId, indexes: &[String]) -> Result<(), StoreError> {
        let shard = Shard::from_id(&id.0);
        let mut keys = vec![
            keys::build_conversation_key(id),
            keys::build_log_key(id),
            keys::build_responses_key(id),
            keys::build_response_order_key(id),
            shard.build_due_key(),
            shard.build_prune_key(),
        ];
        keys.extend(indexes.iter().map(|index| shard.build_index_key(index)));
        self.manager.run_script(&ERASE, ERASE.build_evalsha(&keys, 0).arg(&id.0)).await
    }
}

fn build_commit_keys(id: &ConversationId, commit: &CommitRequest<'_>) -> Vec<String> {
    let shard = Shard::from_id(&id.0);
    let mut keys = vec![keys::build_conversation_key(id), shard.build_due_key()];
    if !commit.log.is_empty() || !commit.responses.is_empty() {
        keys.push(shard.build_prune_key());
    }
    if !commit.log.is_empty() {
        keys.push(keys::build_log_key(id));
    }
    if !commit.responses.is_empty() {
        keys.extend([keys::build_responses_key(id), keys::build_response_order_key(id)]);
    }
    keys.extend(commit.remove_indexes.iter().chain(commit.add_indexes).map(|index| shard.build_index_key(index)));
    keys
}

/// Encodes `number` as the big-endian double that Lua's `struct` unpacks.
fn encode_double(number: i64) -> [u8; 8] {
    (number as f64).to_be_bytes()
}

fn into_array_items(reply: Value) -> Option<std::vec::IntoIter<Value>> {
    match reply {
        Value::Array(items) => Some(items.into_iter()),
        _ => None,
    }
}

fn parse_snapshot(mut reply: std::vec::IntoIter<Value>) -> Result<ConversationSnapshot, StoreError> {
    let [takeover_count, state, progress] = std::array::from_fn(|_| reply.next().unwrap_or_default());
    let inbox = reply.map(parse_reply).collect::<Result<_, _>>()?;
    Ok(ConversationSnapshot {
        takeover_count: parse_reply(takeover_count)?,
        state: parse_reply(state)?,
        progress: parse_reply(progress)?,
        inbox,
    })
}
