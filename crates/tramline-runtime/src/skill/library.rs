//! The skills of one workspace: whether each may run, and its run records. It executes nothing, so conversation workers
//! use it for the skills that procedures start.

use std::sync::Arc;

use jiff::Timestamp;
use tramline_compiler::CompileOutput;
use tramline_engine::interpreter::SkillDenial;
use tramline_ports::{Clock, HandoffNotifier};
use tramline_skills::{SkillGates, TrustStage, ValidatedSkill};
use tramline_store::{ConversationId, Store};
use tramline_types::{
    business::BusinessProfile,
    graph::Graph,
    review::SkillGrant,
    trace::skill::{SkillDiagnostic, SkillEndReason, SkillRunReport, SkillRunState},
};

use super::{
    SkillRepository, SkillRunRepository, SkillRunView, SkillTrigger,
    catalog::SkillCatalog,
    generate_id,
    repository::{StoredSkill, require_valid},
    runs::LoadedSkillRun,
};
use crate::RuntimeError;

pub(crate) struct SkillLibrary {
    store: Store,
    business: Arc<BusinessProfile>,
    catalog: SkillCatalog,
    handoff_notifier: Option<Arc<dyn HandoffNotifier>>,
    clock: Clock,
}

impl SkillLibrary {
    pub fn new(
        compiled: &CompileOutput,
        store: Store,
        business: Arc<BusinessProfile>,
        handoff_notifier: Option<Arc<dyn HandoffNotifier>>,
        clock: Clock,
    ) -> Self {
        Self { catalog: SkillCatalog::new(compiled, &store), store, business, handoff_notifier, clock }
    }

    pub fn catalog(&self) -> &SkillCatalog {
        &self.catalog
    }

    pub(super) fn store(&self) -> &Store {
        &self.store
    }

    pub(super) fn business(&self) -> &BusinessProfile {
        &self.business
    }

    pub(super) fn now(&self) -> Timestamp {
        (self.clock)()
    }

    pub fn build_gates(&self) -> SkillGates<'_> {
        SkillGates { catalog: self.catalog.definitions(), business: &self.business }
    }

    pub fn skill_repository(&self) -> SkillRepository<'_> {
        SkillRepository::new(&self.store, self.build_gates())
    }

    pub fn run_repository(&self) -> SkillRunRepository<'_> {
        SkillRunRepository::new(&self.store)
    }

    /// Returns permission for a procedure to run skill `name`, or the reason for denying it.
    pub async fn request_grant(
        &self,
        name: &str,
        conversation: &ConversationId,
    ) -> Result<Result<SkillGrant, SkillDenial>, RuntimeError> {
        let deny = |reason: &str| Ok(Err(SkillDenial { reason: reason.to_owned() }));
        let skill_repository = self.skill_repository();
        let Some(stored_skill) = skill_repository.find(name).await? else {
            return deny("it has not been learned or imported");
        };
        if skill_repository.get_trust_state(&stored_skill).await?.stage < TrustStage::Trusted {
            return deny("it is still learning");
        }
        let gate_result = skill_repository.validate_stored(&stored_skill);
        let passes_every_gate = gate_result.has_passed_all_gates();
        match require_valid(gate_result) {
            Ok(validated) if passes_every_gate => Ok(Ok(self.lower_skill(&stored_skill, &validated).await?.1)),
            Ok(_) => deny("the blast-radius gate refuses it"),
            Err(diagnostic) => {
                let loaded_run = self.create_run_record(
                    generate_id(),
                    &stored_skill,
                    SkillTrigger::Procedure,
                    Some(conversation.clone()),
                );
                let reason = diagnostic.to_string();
                self.fail_to_start(loaded_run, diagnostic).await?;
                deny(&reason)
            }
        }
    }

    /// Stores `report` before its turn is committed. Idempotent, because the turn may be retried.
    pub async fn sync_run_report(
        &self,
        conversation: &ConversationId,
        mut report: SkillRunReport,
    ) -> Result<(), RuntimeError> {
        let run_repository = self.run_repository();
        let now = self.now();
        let existing_run = run_repository.find(&report.state.id).await?;
        let mut loaded_run = existing_run.unwrap_or_else(|| {
            LoadedSkillRun::new(SkillRunReport::default(), SkillTrigger::Procedure, Some(conversation.clone()), now)
        });
        if loaded_run.record.ended_at.is_some() {
            run_repository.append_to_history(loaded_run.record).await?;
            return Ok(());
        }
        let end_reason = report.end_reason.take();
        loaded_run.record.report = report;
        let persisted_run = match end_reason {
            Some(end_reason) => run_repository.end_run(loaded_run, end_reason, now).await?,
            None => run_repository.park_run(loaded_run).await?,
        };
        self.notify_staff(&persisted_run.into_view()).await;
        Ok(())
    }

    /// Lowers `validated` to a graph and stores it. Returns the graph, and a grant to run it.
    pub(super) async fn lower_skill(
        &self,
        stored_skill: &StoredSkill,
        validated: &ValidatedSkill,
    ) -> Result<(Graph, SkillGrant), RuntimeError> {
        let graph = validated.lower(self.catalog.definitions());
        let grant = SkillGrant {
            skill: stored_skill.name.clone(),
            incarnation_id: stored_skill.incarnation_id.clone(),
            version: self.catalog.store_graph(&graph).await?,
            budget: validated.budget.clone(),
        };
        Ok((graph, grant))
    }

    pub(super) fn create_run_record(
        &self,
        id: String,
        stored_skill: &StoredSkill,
        trigger: SkillTrigger,
        conversation: Option<ConversationId>,
    ) -> LoadedSkillRun {
        let skill_state = SkillRunState {
            id,
            skill: stored_skill.name.clone(),
            incarnation_id: stored_skill.incarnation_id.clone(),
            ..SkillRunState::default()
        };
        LoadedSkillRun::new(
            SkillRunReport { state: skill_state, ..SkillRunReport::default() },
            trigger,
            conversation,
            self.now(),
        )
    }

    pub(super) async fn fail_to_start(
        &self,
        loaded_run: LoadedSkillRun,
        diagnostic: SkillDiagnostic,
    ) -> Result<SkillRunView, RuntimeError> {
        let end_reason = SkillEndReason::Error(diagnostic);
        let view = self.run_repository().end_run(loaded_run, end_reason, self.now()).await?.into_view();
        self.notify_staff(&view).await;
        Ok(view)
    }

    /// Returns the current trust stage of the run's skill or, if the skill can no longer run, the reason to end the
    /// run.
    pub(super) async fn get_run_stage(
        &self,
        skill_state: &SkillRunState,
    ) -> Result<Result<TrustStage, SkillEndReason>, RuntimeError> {
        let skill_repository = self.skill_repository();
        let live_skill = skill_repository.find(&skill_state.skill).await?;
        let Some(stored_skill) = live_skill.filter(|skill| skill.incarnation_id == skill_state.incarnation_id) else {
            return Ok(Err(SkillEndReason::Cancelled { reason: "the skill was retired".into() }));
        };
        Ok(match require_valid(skill_repository.validate_stored(&stored_skill)) {
            Ok(_) => Ok(skill_repository.get_trust_state(&stored_skill).await?.stage),
            Err(diagnostic) => Err(SkillEndReason::Error(diagnostic)),
        })
    }

    /// Notifies staff of an unattended run that is waiting or has failed. The run is listed for staff even if the
    /// notification fails.
    pub(super) async fn notify_staff(&self, run: &SkillRunView) {
        let is_unattended = !matches!(run.trigger, SkillTrigger::Person { .. });
        let needs_staff = run.pending_review.is_some() || run.end_reason.as_ref().is_some_and(|end| end.is_failure());
        if let Some(notifier) = &self.handoff_notifier
            && is_unattended
            && needs_staff
        {
            let id = format!("{}:{}", run.id, run.pending_review.as_ref().map_or(0, |review| review.number));
            if let Err(error) = notifier.notify(&serde_json::json!({ "id": id, "event": "skill", "run": run })).await {
                tracing::warn!(run = run.id, reason = error.to_string(), "the hand-off webhook was not reached");
            }
        }
    }
}
