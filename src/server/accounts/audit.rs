//! The audit log. Entries refer to conversations by id, and contain no customer text.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tramline_runtime::{RuntimeError, TypedCollection};
use utoipa::ToSchema;

use super::{AccountError, AccountRepository};

const MAX_AUDIT_ENTRIES: u64 = 100_000;
const AUDIT_COLLECTION: &str = "audit";
/// The key that stores the newest entry's number. Each entry is keyed by its own number.
const LAST_NUMBER_KEY: &str = "last";

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct AuditEntry {
    pub number: u64,
    pub at: Timestamp,
    #[serde(rename = "by")]
    pub performed_by: String,
    /// A verb phrase in the past tense, such as `published`.
    #[serde(rename = "did")]
    pub action: String,
    /// The procedure, conversation, user or token that the action was applied to.
    #[serde(rename = "to")]
    pub target: String,
}

#[derive(Serialize, ToSchema)]
pub struct AuditPage {
    entries: Vec<AuditEntry>,
    next: Option<u64>,
}

impl AccountRepository<'_> {
    /// The action has already been performed, so a failure to record it is logged and not returned.
    pub async fn record_audit_entry(&self, performed_by: &str, action: &str, target: &str) {
        let write_entry = async {
            let increment = |last_number: &mut u64| {
                *last_number += 1;
                Ok::<_, RuntimeError>(*last_number)
            };
            let number = TypedCollection::new(self.store, AUDIT_COLLECTION).update(LAST_NUMBER_KEY, increment).await?;
            let entries = TypedCollection::new(self.store, AUDIT_COLLECTION);
            let entry = AuditEntry {
                number,
                at: self.now,
                performed_by: performed_by.into(),
                action: action.into(),
                target: target.into(),
            };
            entries.put(&number.to_string(), &entry).await?;
            if number > MAX_AUDIT_ENTRIES {
                entries.delete(&(number - MAX_AUDIT_ENTRIES).to_string()).await?;
            }
            Ok::<_, RuntimeError>(())
        };
        if let Err(error) = write_entry.await {
            tracing::error!(%error, performed_by, action, target, "could not write to the audit log");
        }
    }

    /// Returns the entries numbered below `before`, newest first. `next` is the `before` value of the next page.
    pub async fn list_audit_entries(&self, before: Option<u64>, limit: usize) -> Result<AuditPage, AccountError> {
        let last_number =
            TypedCollection::<u64>::new(self.store, AUDIT_COLLECTION).get(LAST_NUMBER_KEY).await?.unwrap_or_default();
        let oldest = last_number.saturating_sub(MAX_AUDIT_ENTRIES) + 1;
        let end = before.unwrap_or(u64::MAX).min(last_number + 1);
        let start = end.saturating_sub(limit as u64).max(oldest);
        let keys = (start..end).rev().map(|number| number.to_string()).collect();
        let entries = TypedCollection::new(self.store, AUDIT_COLLECTION).get_many(keys).await?;
        Ok(AuditPage {
            entries: entries.into_iter().map(|(_, entry)| entry).collect(),
            next: (start > oldest).then_some(start),
        })
    }
}
