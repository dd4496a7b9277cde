//! Stores the live skills and their histories. It needs only the store and the catalog, so it works without a server.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use tramline_compiler::normalize_name;
use tramline_skills::{GateResult, SkillGates, SkillPackage, TrustStage, TrustState, ValidatedSkill};
use tramline_store::Store;
use tramline_types::trace::skill::{SkillDiagnostic, SkillDiagnosticCode};

use super::{
    FORMAT_VERSION, GateResultView, SkillHistory, SkillRunRepository, SkillView, generate_id,
    schedule::SCHEDULES_COLLECTION,
};
use crate::{
    NotFoundError, RejectionError, RuntimeError,
    codec::{decode_versioned, to_json},
};

const LIVE_SKILLS_COLLECTION: &str = "skill";
const RETIRED_SKILLS_COLLECTION: &str = "skill_retired";

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = SkillSource)]
pub enum SkillSource {
    /// Proposed by a language model.
    Learned,
    Supplied,
    Imported,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct StoredSkill {
    format: u32,
    pub name: String,
    #[serde(rename = "life")]
    pub incarnation_id: String,
    pub graph: Json,
    pub hash: String,
    pub tools: BTreeSet<String>,
    pub source: SkillSource,
    #[serde(rename = "by")]
    pub created_by: String,
    pub at: Timestamp,
}

#[derive(Clone, Copy)]
pub struct SkillRepository<'r> {
    store: &'r Store,
    gates: SkillGates<'r>,
}

impl<'r> SkillRepository<'r> {
    pub fn new(store: &'r Store, gates: SkillGates<'r>) -> Self {
        Self { store, gates }
    }

    pub(crate) fn gates(&self) -> SkillGates<'r> {
        self.gates
    }

    pub(super) async fn find(&self, name: &str) -> Result<Option<StoredSkill>, RuntimeError> {
        self.store
            .get(LIVE_SKILLS_COLLECTION, &normalize_name(name))
            .await?
            .map(|text| decode_versioned("skill", &text, FORMAT_VERSION))
            .transpose()
    }

    pub(super) async fn get_live(&self, name: &str) -> Result<StoredSkill, RuntimeError> {
        self.find(name).await?.ok_or_else(|| NotFoundError::Skill { name: name.to_owned() }.into())
    }

    pub(crate) async fn require_unused_name(&self, name: &str) -> Result<(), RuntimeError> {
        match self.find(name).await? {
            Some(_) => Err(RejectionError::SkillExists { name: name.to_owned() }.into()),
            None => Ok(()),
        }
    }

    /// If the graph is valid, makes it live at the learning stage and retires any skill with the same name.
    pub(crate) async fn save_if_valid(
        &self,
        gate_result: GateResult,
        graph: Json,
        source: SkillSource,
        created_by: &str,
        at: Timestamp,
    ) -> Result<GateResultView, RuntimeError> {
        let Some(validated) = &gate_result.validated else { return Ok(GateResultView::new(gate_result, graph)) };
        let SkillPackage { graph, hash, tools, .. } = validated.to_package();
        let stored_skill = StoredSkill {
            format: FORMAT_VERSION,
            name: validated.get_normalized_name(),
            incarnation_id: generate_id(),
            graph,
            hash,
            tools,
            source,
            created_by: created_by.into(),
            at,
        };
        if let Some(old_skill) = self.find(&stored_skill.name).await? {
            self.archive(&old_skill).await?;
        }
        self.store.put(LIVE_SKILLS_COLLECTION, &stored_skill.name, &to_json(&stored_skill)).await?;
        Ok(GateResultView {
            saved_skill: Some(self.build_view(stored_skill.clone()).await?),
            ..GateResultView::new(gate_result, stored_skill.graph)
        })
    }

    pub async fn import(
        &self,
        package: SkillPackage,
        created_by: &str,
        at: Timestamp,
    ) -> Result<GateResultView, RuntimeError> {
        self.save_if_valid(self.gates.validate_package(&package), package.graph, SkillSource::Imported, created_by, at)
            .await
    }

    /// Imports a skill as trusted without running it. For a regression case, whose store is discarded.
    pub async fn import_as_trusted(&self, package: SkillPackage, at: Timestamp) -> Result<(), RuntimeError> {
        let view = self.import(package, "a case", at).await?.saved_skill.ok_or(RejectionError::ImportRefused)?;
        let stored_skill = self.get_live(&view.name).await?;
        SkillRunRepository::new(self.store)
            .initialize_history(&stored_skill.incarnation_id, tramline_skills::build_trusted_history(at))
            .await
    }

    pub async fn unschedule(&self, name: &str) -> Result<(), RuntimeError> {
        Ok(self.store.delete(SCHEDULES_COLLECTION, &self.get_live(name).await?.name).await?)
    }

    /// The skill's runs that wait for staff are cancelled at their next review.
    pub async fn retire(&self, name: &str) -> Result<(), RuntimeError> {
        let old_skill = self.get_live(name).await?;
        self.archive(&old_skill).await?;
        Ok(self.store.delete(LIVE_SKILLS_COLLECTION, &old_skill.name).await?)
    }

    async fn archive(&self, old_skill: &StoredSkill) -> Result<(), RuntimeError> {
        self.store.put(RETIRED_SKILLS_COLLECTION, &old_skill.incarnation_id, &to_json(old_skill)).await?;
        Ok(self.store.delete(SCHEDULES_COLLECTION, &old_skill.name).await?)
    }

    /// Runs the gates against the current catalog, and verifies the stored graph against its hash.
    pub(super) fn validate_stored(&self, stored_skill: &StoredSkill) -> GateResult {
        let mut gate_result = self.gates.validate_static(&stored_skill.graph, Some(&stored_skill.tools));
        if gate_result.validated.is_some() && tramline_skills::hash_graph(&stored_skill.graph).0 != stored_skill.hash {
            gate_result.validated = None;
            gate_result.diagnostics.insert(
                0,
                SkillDiagnostic::new(SkillDiagnosticCode::WrongHash, None, "the stored graph does not match its hash"),
            );
        }
        gate_result
    }

    pub(super) async fn get_trust_state(&self, stored_skill: &StoredSkill) -> Result<TrustState, RuntimeError> {
        let (_, entries) = SkillRunRepository::new(self.store).load_history(&stored_skill.incarnation_id).await?;
        Ok(TrustState::from_history(&entries))
    }

    pub(super) async fn require_second_nature(&self, stored_skill: &StoredSkill) -> Result<(), RuntimeError> {
        match self.get_trust_state(stored_skill).await?.stage {
            TrustStage::SecondNature => Ok(()),
            stage => Err(RejectionError::NotSecondNature { name: stored_skill.name.clone(), stage }.into()),
        }
    }

    pub async fn list(&self) -> Result<Vec<SkillView>, RuntimeError> {
        let mut views = Vec::new();
        for (_, text) in self.store.list(LIVE_SKILLS_COLLECTION).await? {
            views.push(self.build_view(decode_versioned("skill", &text, FORMAT_VERSION)?).await?);
        }
        Ok(views)
    }

    pub async fn get_view(&self, name: &str) -> Result<SkillView, RuntimeError> {
        self.build_view(self.get_live(name).await?).await
    }

    async fn build_view(&self, stored_skill: StoredSkill) -> Result<SkillView, RuntimeError> {
        let schedule = self.store.get(SCHEDULES_COLLECTION, &stored_skill.name).await?;
        let schedule = schedule.map(|text| decode_versioned("schedule", &text, FORMAT_VERSION)).transpose()?;
        Ok(SkillView::new(
            self.validate_stored(&stored_skill),
            self.get_trust_state(&stored_skill).await?,
            schedule,
            stored_skill,
            self.gates,
        ))
    }

    /// Returns the trust stage and the latest `limit` runs, newest first.
    pub async fn get_history(&self, name: &str, limit: usize) -> Result<SkillHistory, RuntimeError> {
        let stored_skill = self.get_live(name).await?;
        let run_repository = SkillRunRepository::new(self.store);
        let (_, entries) = run_repository.load_history(&stored_skill.incarnation_id).await?;
        let latest_run_ids: Vec<String> = entries.iter().rev().take(limit).map(|entry| entry.run.clone()).collect();
        let trust_state = TrustState::from_history(&entries);
        Ok(SkillHistory {
            stage: trust_state.stage,
            streak: trust_state.streak,
            runs: run_repository.load_views(&latest_run_ids).await?,
        })
    }

    /// Fails unless the skill passes every gate, including the blast-radius gate.
    pub async fn export(&self, name: &str) -> Result<SkillPackage, RuntimeError> {
        let gate_result = self.validate_stored(&self.get_live(name).await?);
        let errors: Vec<SkillDiagnostic> = gate_result.iter_errors().cloned().collect();
        match &gate_result.validated {
            Some(validated) if errors.is_empty() => Ok(validated.to_package()),
            _ => Err(RejectionError::ExportRefused { name: name.to_owned(), errors }.into()),
        }
    }
}

/// Returns the validated skill, or the first error with the other errors appended to its message.
pub(super) fn require_valid(gate_result: GateResult) -> Result<ValidatedSkill, SkillDiagnostic> {
    let mut errors = gate_result.iter_errors().filter(|diagnostic| !diagnostic.code.is_blast_radius()).cloned();
    let mut first_error = errors
        .next()
        .unwrap_or_else(|| SkillDiagnostic::new(SkillDiagnosticCode::Malformed, None, "the gates refuse it"));
    for next_error in errors {
        first_error.message.extend(["; ", &next_error.to_string()]);
    }
    gate_result.validated.ok_or(first_error)
}
