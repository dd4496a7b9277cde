//! Stores the record of each run. Every update is a compare-and-swap, so if two processes have the same run only one
//! continues.

mod finalize;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tramline_engine::interpreter::{Ledger, Run};
use tramline_store::{ConversationId, Store};
use tramline_types::trace::skill::SkillRunReport;

use super::{FORMAT_VERSION, SkillRunView};
use crate::{
    NotFoundError, RejectionError, RuntimeError,
    codec::{decode_versioned, to_json},
};
pub(super) use finalize::PersistedSkillRun;
#[cfg(test)]
pub(crate) use finalize::StoredSkillHistory;

const RUNS_COLLECTION: &str = "skill_run";
/// The runs that have not ended, each with its skill's name.
const OPEN_RUNS_COLLECTION: &str = "skill_open";
/// The `once_per` writes of runs that have no customer, each with its idempotency key.
pub(super) const ONCE_WRITES_COLLECTION: &str = "skill_once";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[schema(as = SkillStart)]
pub enum SkillTrigger {
    Person {
        #[serde(rename = "by")]
        started_by: String,
    },
    /// The interpreter state is in the conversation, and the run record only mirrors it.
    Procedure,
    Event,
    Schedule,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SkillRunRecord {
    format: u32,
    pub report: SkillRunReport,
    #[serde(rename = "start")]
    pub trigger: SkillTrigger,
    pub conversation: Option<ConversationId>,
    pub started_at: Timestamp,
    pub ended_at: Option<Timestamp>,
    /// The state that another process needs to resume the run.
    #[serde(rename = "engine")]
    pub interpreter_state: Option<(Run, Ledger)>,
    /// When the executing process's lease expires. `None` while the run is parked.
    #[serde(rename = "lease")]
    pub lease_expires_at: Option<Timestamp>,
    /// The `once_per` dedupe key of a write whose outcome is unknown.
    #[serde(rename = "doubt")]
    pub unsettled_key: Option<String>,
}

/// A record, and the JSON that the store must still hold for an update to succeed.
pub(super) struct LoadedSkillRun {
    pub record: SkillRunRecord,
    stored_json: Option<String>,
}

#[derive(Clone, Copy)]
pub struct SkillRunRepository<'r> {
    store: &'r Store,
}

/// Returns the name of the collection that lists the runs with one customer's data.
fn get_customer_runs_collection(conversation: &ConversationId) -> String {
    format!("skill_for:{conversation}")
}

impl LoadedSkillRun {
    pub fn new(
        report: SkillRunReport,
        trigger: SkillTrigger,
        conversation: Option<ConversationId>,
        started_at: Timestamp,
    ) -> Self {
        let record = SkillRunRecord {
            format: FORMAT_VERSION,
            report,
            trigger,
            conversation,
            started_at,
            ended_at: None,
            interpreter_state: None,
            lease_expires_at: None,
            unsettled_key: None,
        };
        Self { record, stored_json: None }
    }

    pub fn id(&self) -> &str {
        &self.record.report.state.id
    }
}

impl<'r> SkillRunRepository<'r> {
    pub fn new(store: &'r Store) -> Self {
        Self { store }
    }

    pub(super) async fn find(&self, id: &str) -> Result<Option<LoadedSkillRun>, RuntimeError> {
        let Some(text) = self.store.get(RUNS_COLLECTION, id).await? else { return Ok(None) };
        Ok(Some(LoadedSkillRun {
            record: decode_versioned("skill run", &text, FORMAT_VERSION)?,
            stored_json: Some(text),
        }))
    }

    pub(super) async fn load(&self, id: &str) -> Result<LoadedSkillRun, RuntimeError> {
        self.find(id).await?.ok_or_else(|| NotFoundError::SkillRun.into())
    }

    pub(super) async fn save(&self, loaded_run: &mut LoadedSkillRun) -> Result<(), RuntimeError> {
        // Indexes are written first: an index entry without a record is skipped, but a record without an entry would
        // never be found.
        if loaded_run.stored_json.is_none() {
            self.store.put(OPEN_RUNS_COLLECTION, loaded_run.id(), &loaded_run.record.report.state.skill).await?;
            if let Some(conversation) = &loaded_run.record.conversation {
                self.store.put(&get_customer_runs_collection(conversation), loaded_run.id(), "").await?;
            }
        }
        let text = to_json(&loaded_run.record);
        let expected_json = loaded_run.stored_json.as_deref();
        if !self.store.compare_and_swap(RUNS_COLLECTION, loaded_run.id(), expected_json, &text).await? {
            return Err(RuntimeError::LeaseLost);
        }
        loaded_run.stored_json = Some(text);
        Ok(())
    }

    pub async fn get_view(&self, id: &str) -> Result<SkillRunView, RuntimeError> {
        Ok(self.load(id).await?.record.into())
    }

    pub(super) async fn load_views(&self, ids: &[String]) -> Result<Vec<SkillRunView>, RuntimeError> {
        let texts = self.store.get_many(RUNS_COLLECTION, ids).await?;
        texts
            .iter()
            .flatten()
            .map(|text| decode_versioned::<SkillRunRecord>("skill run", text, FORMAT_VERSION).map(SkillRunView::from))
            .collect()
    }

    /// The runs that have not ended, of one skill or all, oldest first.
    pub async fn list_open(&self, skill: Option<&str>) -> Result<Vec<SkillRunView>, RuntimeError> {
        let skill = skill.map(tramline_compiler::normalize_name);
        let open_runs = self.store.list(OPEN_RUNS_COLLECTION).await?;
        let matching_runs = open_runs.into_iter().filter(|(_, name)| skill.as_ref().is_none_or(|skill| skill == name));
        let mut views = self.load_views(&matching_runs.map(|(id, _)| id).collect::<Vec<_>>()).await?;
        views.retain(|run| run.end_reason.is_none());
        views.sort_by_key(|run| run.started_at);
        Ok(views)
    }

    /// Records whether a `once_per` write of unknown outcome was applied. Until then, no run repeats that write.
    pub async fn settle_write(&self, id: &str, was_applied: bool) -> Result<SkillRunView, RuntimeError> {
        let mut loaded_run = self.load(id).await?;
        let dedupe_key = loaded_run.record.unsettled_key.take().ok_or(RejectionError::NoBlockedWrite)?;
        self.save(&mut loaded_run).await?;
        if !was_applied {
            self.store.delete(ONCE_WRITES_COLLECTION, &dedupe_key).await?;
        }
        Ok(loaded_run.record.into())
    }

    pub(crate) async fn list_for_conversation(
        &self,
        conversation: &ConversationId,
    ) -> Result<Vec<SkillRunView>, RuntimeError> {
        let ids = self.store.list(&get_customer_runs_collection(conversation)).await?.into_iter().map(|(id, _)| id);
        let mut views = self.load_views(&Vec::from_iter(ids)).await?;
        views.sort_by_key(|run| run.started_at);
        Ok(views)
    }

    /// Deletes a customer's runs. The skills' histories contain only each run's grade, and are retained.
    pub(crate) async fn erase_for_conversation(&self, conversation: &ConversationId) -> Result<(), RuntimeError> {
        for (id, _) in self.store.list(&get_customer_runs_collection(conversation)).await? {
            self.delete_run(&id, Some(conversation)).await?;
        }
        Ok(())
    }

    async fn delete_run(&self, id: &str, conversation: Option<&ConversationId>) -> Result<(), RuntimeError> {
        self.store.delete(RUNS_COLLECTION, id).await?;
        self.store.delete(OPEN_RUNS_COLLECTION, id).await?;
        if let Some(conversation) = conversation {
            self.store.delete(&get_customer_runs_collection(conversation), id).await?;
        }
        Ok(())
    }
}
