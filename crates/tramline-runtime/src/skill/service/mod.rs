//! Starts, resumes and reviews skill runs.

mod review;
mod scheduler;
mod worker;

use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde_json::{Map, Value as Json};
use tramline_engine::interpreter::{Ledger, Run};
use tramline_ports::ActionExecutor;
use tramline_skills::SkillGates;
use tramline_store::ConversationId;
use tramline_types::{
    graph::Version,
    message::Customer,
    review::Review,
    trace::skill::{SkillRunState, StaffActionCall, StaffActionOutcome},
    value::Fields,
};

use super::{
    SkillLibrary, SkillRepository, SkillRunRepository, SkillRunView, SkillTrigger, generate_id,
    repository::require_valid, runs::LoadedSkillRun,
};
use crate::{RejectionError, RuntimeError, codec::to_json, generate_seed, lease::compute_lease_expiry};
pub use review::ReviewInput;
use worker::SkillWorker;

/// A marker for each run that a process is executing, so that the run can be found if the process dies.
const RUN_MARKERS_COLLECTION: &str = "skill_busy";

/// The conversation operations that `SkillService` needs.
pub(crate) trait ConversationPort: Send + Sync {
    fn load_customer<'a>(&'a self, id: &'a ConversationId) -> BoxFuture<'a, Result<(Customer, Ledger), RuntimeError>>;

    /// Runs an action against the customer's ledger, once for each request id in `call`.
    fn run_staff_action<'a>(
        &'a self,
        id: &'a ConversationId,
        call: StaffActionCall,
        inputs: Fields,
    ) -> BoxFuture<'a, Result<StaffActionOutcome, RuntimeError>>;

    /// Returns when the conversation has processed `review`.
    fn forward_review<'a>(&'a self, id: &'a ConversationId, review: Review) -> BoxFuture<'a, Result<(), RuntimeError>>;
}

#[derive(Clone)]
pub struct SkillService {
    library: Arc<SkillLibrary>,
    action_executor: Arc<dyn ActionExecutor>,
    conversations: Arc<dyn ConversationPort>,
}

impl SkillService {
    pub(crate) fn new(
        library: Arc<SkillLibrary>,
        action_executor: Arc<dyn ActionExecutor>,
        conversations: Arc<dyn ConversationPort>,
    ) -> Self {
        Self { library, action_executor, conversations }
    }

    pub fn build_gates(&self) -> SkillGates<'_> {
        self.library.build_gates()
    }

    pub fn skill_repository(&self) -> SkillRepository<'_> {
        self.library.skill_repository()
    }

    pub fn run_repository(&self) -> SkillRunRepository<'_> {
        self.library.run_repository()
    }

    /// Starts a run and executes it until it parks or ends. A repeated `request_id` returns the same run. With a
    /// `conversation`, the run's writes go through that customer's ledger and trace.
    pub async fn start_run(
        &self,
        name: &str,
        inputs: &Map<String, Json>,
        trigger: SkillTrigger,
        conversation: Option<ConversationId>,
        request_id: Option<&str>,
    ) -> Result<SkillRunView, RuntimeError> {
        let skill_repository = self.skill_repository();
        let run_repository = self.run_repository();
        let stored_skill = skill_repository.get_live(name).await?;
        let id = match request_id {
            Some(request_id) => derive_run_id(&stored_skill.name, request_id),
            None => generate_id(),
        };
        if let Some(existing_run) = run_repository.find(&id).await? {
            return Ok(existing_run.record.into());
        }
        if !matches!(trigger, SkillTrigger::Person { .. }) {
            skill_repository.require_second_nature(&stored_skill).await?;
        }
        if let Some(conversation) = &conversation {
            self.conversations.load_customer(conversation).await?;
        }
        let mut loaded_run = self.library.create_run_record(id.clone(), &stored_skill, trigger, conversation);
        let start_result = match require_valid(skill_repository.validate_stored(&stored_skill)) {
            Err(diagnostic) => self.library.fail_to_start(loaded_run, diagnostic).await,
            Ok(validated) => {
                let inputs = tramline_skills::decode_inputs(
                    &validated.list_inputs(self.library.catalog().definitions()),
                    inputs,
                    &self.build_gates().build_decode_context(),
                );
                let inputs = tramline_skills::to_variables(inputs.map_err(RejectionError::InvalidInputs)?);
                let (graph, grant) = self.library.lower_skill(&stored_skill, &validated).await?;
                let version = grant.version.clone();
                let skill_state = SkillRunState::new(id.clone(), grant);
                let run = Run::from_skill(format!("{:032x}", generate_seed()), &graph, version, inputs, skill_state);
                loaded_run.record.interpreter_state = Some((run, Ledger::default()));
                self.resume_run(loaded_run, None).await
            }
        };
        match start_result {
            Err(RuntimeError::LeaseLost) => run_repository.get_view(&id).await,
            result => result,
        }
    }

    /// Resumes a run from its stored record alone.
    async fn resume_run(
        &self,
        loaded_run: LoadedSkillRun,
        review: Option<Review>,
    ) -> Result<SkillRunView, RuntimeError> {
        let (run, ledger) = loaded_run.record.interpreter_state.clone().ok_or(RuntimeError::LeaseLost)?;
        self.library.catalog().graph_cache().load_graphs(std::slice::from_ref(&run.version)).await?;
        let marker_key = format!("{} {}", loaded_run.id(), generate_id());
        let marker_expires_at = compute_lease_expiry(self.library.now());
        self.library.store().put(RUN_MARKERS_COLLECTION, &marker_key, &marker_expires_at.to_string()).await?;
        let worker =
            SkillWorker::new(&self.library, &*self.action_executor, &*self.conversations, loaded_run, run, ledger);
        let view = worker.run_until_stopped(review).await?.into_view();
        self.library.store().delete(RUN_MARKERS_COLLECTION, &marker_key).await?;
        self.library.notify_staff(&view).await;
        Ok(view)
    }
}

pub(crate) fn derive_run_id(skill_name: &str, request_id: &str) -> String {
    Version::from_canonical_json(&to_json(&(skill_name, request_id))).0[..16].to_owned()
}
