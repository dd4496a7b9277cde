//! Ends or parks a run. The worker must return a `PersistedSkillRun`, which only this module can construct, after the
//! record is stored. So no code path can refuse or park a run without storing the reason.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tramline_skills::SkillHistoryEntry;
use tramline_store::ConversationId;
use tramline_types::trace::skill::SkillEndReason;

use super::{LoadedSkillRun, OPEN_RUNS_COLLECTION, SkillRunRecord, SkillRunRepository};
use crate::{
    RuntimeError,
    codec::{decode_versioned, to_json},
    skill::{FORMAT_VERSION, SkillRunView},
};

/// Keyed by a skill's incarnation id.
const HISTORIES_COLLECTION: &str = "skill_history";
/// The dates on which runs have ended. Each date has a collection of those runs, used for pruning.
const END_DATES_COLLECTION: &str = "skill_days";

/// Proof that a run is stored as parked, or as ended with its evidence and its history entry.
pub(in crate::skill) struct PersistedSkillRun(SkillRunRecord);

#[derive(Serialize, Deserialize)]
pub(crate) struct StoredSkillHistory {
    format: u32,
    entries: Vec<SkillHistoryEntry>,
}

impl PersistedSkillRun {
    pub fn into_view(self) -> SkillRunView {
        self.0.into()
    }
}

fn format_date(timestamp: Timestamp) -> String {
    timestamp.strftime("%Y-%m-%d").to_string()
}

fn get_ended_runs_collection(day: &str) -> String {
    format!("skill_ended:{day}")
}

impl SkillRunRepository<'_> {
    pub(in crate::skill) async fn park_run(
        &self,
        mut loaded_run: LoadedSkillRun,
    ) -> Result<PersistedSkillRun, RuntimeError> {
        loaded_run.record.lease_expires_at = None;
        self.save(&mut loaded_run).await?;
        Ok(PersistedSkillRun(loaded_run.record))
    }

    pub(in crate::skill) async fn end_run(
        &self,
        mut loaded_run: LoadedSkillRun,
        end_reason: SkillEndReason,
        now: Timestamp,
    ) -> Result<PersistedSkillRun, RuntimeError> {
        let record = &mut loaded_run.record;
        record.report.end_reason = Some(end_reason);
        record.report.state.pending_review = None;
        record.ended_at = Some(now);
        record.interpreter_state = None;
        record.lease_expires_at = None;
        self.save(&mut loaded_run).await?;
        self.append_to_history(loaded_run.record).await
    }

    /// Appends an ended run to its skill's history. Idempotent, because it is repeated after a crash.
    pub(in crate::skill) async fn append_to_history(
        &self,
        record: SkillRunRecord,
    ) -> Result<PersistedSkillRun, RuntimeError> {
        let Some(entry) = record.ended_at.and_then(|at| SkillHistoryEntry::from_report(&record.report, at)) else {
            return Ok(PersistedSkillRun(record));
        };
        let incarnation_id = &record.report.state.incarnation_id;
        loop {
            let (previous_json, mut entries) = self.load_history(incarnation_id).await?;
            if entries.iter().any(|existing_entry| existing_entry.run == entry.run) {
                break;
            }
            entries.push(entry.clone());
            tramline_skills::prune_history(&mut entries);
            let new_json = to_json(&StoredSkillHistory { format: FORMAT_VERSION, entries });
            if self
                .store
                .compare_and_swap(HISTORIES_COLLECTION, incarnation_id, previous_json.as_deref(), &new_json)
                .await?
            {
                break;
            }
        }
        let day = format_date(entry.at);
        let conversation = record.conversation.as_ref().map_or("", |id| &id.0);
        self.store.put(END_DATES_COLLECTION, &day, "").await?;
        self.store.put(&get_ended_runs_collection(&day), &entry.run, conversation).await?;
        self.store.delete(OPEN_RUNS_COLLECTION, &entry.run).await?;
        Ok(PersistedSkillRun(record))
    }

    pub(in crate::skill) async fn initialize_history(
        &self,
        incarnation_id: &str,
        entries: Vec<SkillHistoryEntry>,
    ) -> Result<(), RuntimeError> {
        let json = to_json(&StoredSkillHistory { format: FORMAT_VERSION, entries });
        Ok(self.store.put(HISTORIES_COLLECTION, incarnation_id, &json).await?)
    }

    /// Returns the stored JSON and its entries, oldest first.
    pub(in crate::skill) async fn load_history(
        &self,
        incarnation_id: &str,
    ) -> Result<(Option<String>, Vec<SkillHistoryEntry>), RuntimeError> {
        let text = self.store.get(HISTORIES_COLLECTION, incarnation_id).await?;
        let stored = text
            .as_deref()
            .map(|text| decode_versioned::<StoredSkillHistory>("skill history", text, FORMAT_VERSION))
            .transpose()?;
        Ok((text, stored.map(|stored| stored.entries).unwrap_or_default()))
    }

    /// Deletes the runs that ended on a date earlier than the date of `before`.
    pub(crate) async fn prune(&self, before: Timestamp) -> Result<(), RuntimeError> {
        let first_retained_day = format_date(before);
        for (day, _) in
            self.store.list(END_DATES_COLLECTION).await?.into_iter().filter(|(day, _)| *day < first_retained_day)
        {
            for (id, conversation) in self.store.list(&get_ended_runs_collection(&day)).await? {
                let conversation = if conversation.is_empty() { None } else { Some(ConversationId(conversation)) };
                self.delete_run(&id, conversation.as_ref()).await?;
                self.store.delete(&get_ended_runs_collection(&day), &id).await?;
            }
            self.store.delete(END_DATES_COLLECTION, &day).await?;
        }
        Ok(())
    }
}
