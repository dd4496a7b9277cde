//! Per-customer state that persists across runs: completed writes, unsettled writes, remembered results and attempts.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use sha2::{Digest, Sha256};
use tramline_types::value::Value;
use utoipa::ToSchema;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Ledger {
    /// Dedupe keys of writes that must not be repeated, each with an expiry time, or with none for `once_per`.
    #[serde(rename = "made", skip_serializing_if = "BTreeMap::is_empty")]
    completed_writes: BTreeMap<String, Option<Timestamp>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    unsettled: Vec<UnsettledWrite>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    remembered: BTreeMap<String, (Value, Timestamp)>,
    /// The expiry time of each attempt, by procedure.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    attempts: BTreeMap<String, Vec<Timestamp>>,
}

/// A write whose outcome is unknown. It blocks its action until staff settle it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct UnsettledWrite {
    pub action: String,
    pub key: String,
    pub payload: serde_json::Map<String, Json>,
    #[serde(rename = "why")]
    pub reason: String,
    pub at: Timestamp,
    #[schema(ignore)]
    #[serde(rename = "mark")]
    pub(super) dedupe_entry: Option<DedupeEntry>,
}

/// A dedupe key and its expiry time, which is `None` for `once_per`. It is stored as a JSON array.
pub(super) type DedupeEntry = (String, Option<Timestamp>);

/// Hashes `content` into a key that does not reveal it. Unlike a fingerprint, the key is collision-resistant.
pub(super) fn compute_dedupe_key(namespace: &str, content: &str) -> String {
    hex::encode(&Sha256::new().chain_update(namespace).chain_update([0]).chain_update(content).finalize()[..16])
}

impl Ledger {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub(crate) fn remove_expired(&mut self, now: Timestamp) {
        self.completed_writes.retain(|_, expires_at| expires_at.is_none_or(|expires_at| expires_at > now));
        self.remembered.retain(|_, (_, expires_at)| *expires_at > now);
        self.attempts.retain(|_, attempts| {
            attempts.retain(|expires_at| *expires_at > now);
            !attempts.is_empty()
        });
    }

    pub fn unsettled(&self) -> &[UnsettledWrite] {
        &self.unsettled
    }

    /// Returns false if no unsettled write has this key.
    pub fn settle_write(&mut self, key: &str, was_applied: bool) -> bool {
        let Some(index) = self.unsettled.iter().position(|write| write.key == key) else { return false };
        let write = self.unsettled.remove(index);
        if was_applied {
            self.record_write(write.dedupe_entry);
        }
        true
    }

    /// Called when the channel reports that the customer's identity has changed.
    pub(crate) fn clear_remembered(&mut self) {
        self.remembered.clear();
    }

    pub(super) fn has_completed_write(&self, dedupe_key: &str, now: Timestamp) -> bool {
        self.completed_writes
            .get(dedupe_key)
            .is_some_and(|expires_at| expires_at.is_none_or(|expires_at| expires_at > now))
    }

    pub(super) fn record_write(&mut self, dedupe_entry: Option<DedupeEntry>) {
        if let Some((dedupe_key, expires_at)) = dedupe_entry {
            self.completed_writes.insert(dedupe_key, expires_at);
        }
    }

    pub(super) fn record_unsettled(&mut self, write: UnsettledWrite) {
        self.unsettled.push(write);
    }

    pub(super) fn get_remembered(&self, key: &str, now: Timestamp) -> Option<Value> {
        self.remembered.get(key).filter(|(_, expires_at)| *expires_at > now).map(|(value, _)| value.clone())
    }

    pub(super) fn remember_result(&mut self, key: String, mut value: Value, expires_at: Timestamp) {
        if !key.is_empty() {
            value.erase_secrets();
            self.remembered.insert(key, (value, expires_at));
        }
    }

    pub(super) fn count_attempts(&self, procedure: &str, now: Timestamp) -> usize {
        self.attempts.get(procedure).into_iter().flatten().filter(|expires_at| **expires_at > now).count()
    }

    pub(super) fn record_attempt(&mut self, procedure: &str, expires_at: Timestamp) {
        self.attempts.entry(procedure.to_owned()).or_default().push(expires_at);
    }

    /// Removes only the successful attempt, so that success with one account grants no extra guesses at another.
    pub(super) fn remove_attempt(&mut self, procedure: &str) {
        if let Some(attempts) = self.attempts.get_mut(procedure) {
            attempts.pop();
        }
    }
}
