//! The public entry point. `Runtime` owns the services and delegates each operation to one of them.

mod background;
mod builder;

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
use serde_json::{Map, Value as Json};
use tramline_compiler::{CompileOutput, CompiledProcedure};
use tramline_engine::dialogue::InboundEvent;
use tramline_ports::{ChannelEvent, ChannelId, ChannelRegistry};
use tramline_store::{ConversationId, Store};
use tramline_types::{
    business::BusinessProfile,
    trace::{StaffCommand, skill::StaffActionOutcome},
};

use crate::{
    ConversationRepository, CustomerAddress, ExternalRequestReceipt, InboundSubmission, PhrasingService,
    RawExternalRequest, ReleaseChange, ReleaseRepository, RuntimeError, SkillLearner, StatsRecorder, TurnResponse,
    authoring::{DraftService, Publisher, SourceCache, SourceSet, TrialRuntimeFactory, TrialService},
    conversation::{get_channel, load_state},
    inbound::{self, ExternalRequestService, InboundService},
    release::GraphCache,
    scheduler::Scheduler,
    services::SharedServices,
    skill::{SkillLibrary, SkillService},
    skill_support::StaffActionService,
};
pub use builder::{RuntimeBuilder, open_store};

pub struct Runtime {
    services: Arc<SharedServices>,
    scheduler: Arc<Scheduler>,
    inbound: Arc<InboundService>,
    sources: SourceCache,
}

impl Runtime {
    fn new(services: SharedServices) -> Self {
        let services = Arc::new(services);
        let max_concurrent_turns = services.business.limits.max_concurrent_turns;
        let scheduler = Arc::new(Scheduler::new(services.clone(), max_concurrent_turns));
        let inbound = Arc::new(InboundService::new(
            services.store.clone(),
            services.clock.clone(),
            scheduler.clone(),
            services.channels.get_request_response().id(),
            max_concurrent_turns,
        ));
        let sources = SourceCache::new(services.store.clone(), services.graph_cache.clone());
        Self { services, scheduler, inbound, sources }
    }

    pub fn store(&self) -> &Store {
        &self.services.store
    }

    pub fn business(&self) -> &Arc<BusinessProfile> {
        &self.services.business
    }

    pub fn channels(&self) -> &ChannelRegistry {
        &self.services.channels
    }

    pub fn has_model(&self) -> bool {
        self.services.model.is_some()
    }

    pub fn now(&self) -> Timestamp {
        (self.services.clock)()
    }

    // Services

    pub fn conversation_repository(&self) -> ConversationRepository<'_> {
        ConversationRepository::new(self.store(), self.channels())
    }

    pub fn phrasings(&self) -> &PhrasingService {
        &self.services.phrasings
    }

    pub fn stats(&self) -> &StatsRecorder {
        &self.services.stats
    }

    pub fn drafts(&self) -> DraftService<'_> {
        DraftService::new(self.store(), &self.services.clock, &self.sources)
    }

    pub fn publisher(&self) -> Publisher<'_> {
        Publisher::new(self.store(), &self.services.clock, &self.sources, self.graph_cache())
    }

    pub fn trials(&self) -> TrialService<'_> {
        let runtime_factory = TrialRuntimeFactory {
            business: self.business(),
            clock: &self.services.clock,
            channels: self.channels(),
            action_executor: &self.services.action_executor,
            model: self.services.model.as_ref(),
            graph_cache: self.graph_cache(),
            phrasings: self.phrasings(),
        };
        TrialService::new(self.store(), &self.services.clock, &self.sources, runtime_factory)
    }

    pub(crate) fn external_requests(&self) -> ExternalRequestService<'_> {
        ExternalRequestService::new(
            self.store(),
            self.business(),
            &self.services.clock,
            self.graph_cache(),
            &self.scheduler,
        )
    }

    pub(crate) fn graph_cache(&self) -> &GraphCache {
        &self.services.graph_cache
    }

    pub(crate) fn scheduler(&self) -> &Scheduler {
        &self.scheduler
    }

    // Conversations

    /// Returns the id of the customer's conversation, which may not exist yet. `previous_address` has the customer's
    /// identifiers from before a change.
    pub async fn resolve_conversation(
        &self,
        address: &CustomerAddress,
        previous_address: Option<&CustomerAddress>,
    ) -> Result<ConversationId, RuntimeError> {
        self.services.resolver.resolve(address, previous_address).await
    }

    /// Stores and deduplicates the events of a webhook. When this returns `Ok`, they are safe to acknowledge.
    pub async fn receive_channel_events(
        &self,
        channel: ChannelId,
        events: Vec<ChannelEvent>,
    ) -> Result<(), RuntimeError> {
        let channel = get_channel(self.channels(), channel)?;
        inbound::receive_channel_events(&self.services.resolver, &self.inbound, channel, events).await
    }

    /// Stores and deduplicates one conversation's events. When this returns `Ok`, they are safe to acknowledge.
    pub async fn receive_events(
        &self,
        id: &ConversationId,
        channel: ChannelId,
        submissions: Vec<InboundSubmission>,
    ) -> Result<(), RuntimeError> {
        self.inbound.receive_events(id, channel, submissions).await
    }

    /// Stores a customer's request and waits for its turn. A repeated `request_id` returns the same response. If
    /// `event` is `None`, the request only collects pending replies.
    pub async fn submit_and_wait(
        &self,
        id: &ConversationId,
        request_id: &str,
        event: Option<InboundEvent>,
    ) -> Result<TurnResponse, RuntimeError> {
        self.inbound.submit_customer_request(id, request_id, event).await
    }

    /// Appends `command` to the conversation's inbox and waits until it is processed. A repeated `request_id` has no
    /// further effect.
    pub async fn submit_staff_command(
        &self,
        id: &ConversationId,
        request_id: Option<&str>,
        performed_by: &str,
        command: StaffCommand,
    ) -> Result<TurnResponse, RuntimeError> {
        self.inbound.submit_staff_command(id, request_id, performed_by, command).await
    }

    /// Validates `request` against the published procedures and stores it, once for each `request_id`.
    pub async fn submit_external_request(
        &self,
        address: &CustomerAddress,
        request_id: &str,
        request: RawExternalRequest,
    ) -> Result<ExternalRequestReceipt, RuntimeError> {
        let id = self.resolve_conversation(address, None).await?;
        self.external_requests().submit(id, address, request_id, request).await
    }

    /// Returns the time of the conversation's next timer, if it has one.
    pub async fn get_next_timer(&self, id: &ConversationId) -> Option<Timestamp> {
        load_state(self.store(), id).await.ok()?.conversation.get_next_timer(&self.business().limits)
    }

    // Releases

    /// Makes `procedures` live without storing their source texts. For a store that does not outlive the runtime.
    pub async fn publish_compiled(
        &self,
        procedures: &BTreeMap<String, CompiledProcedure>,
    ) -> Result<Vec<ReleaseChange>, RuntimeError> {
        let changes = ReleaseRepository::new(self.store()).publish_compiled(procedures, &self.services.clock).await?;
        self.graph_cache().reload_release().await?;
        Ok(changes)
    }

    pub async fn load_sources(&self) -> Result<Arc<SourceSet>, RuntimeError> {
        self.sources.load().await
    }

    // Skills

    /// Enables skills and staff actions. Until this is called, a procedure that reaches `/skill` hands off.
    pub fn enable_skills_with(&self, compiled: &CompileOutput, learner: SkillLearner) {
        let services = &self.services;
        let library = SkillLibrary::new(
            compiled,
            services.store.clone(),
            services.business.clone(),
            services.handoff_notifier.clone(),
            services.clock.clone(),
        );
        services.skills.enable(library, learner);
    }

    pub fn get_skill_learner(&self) -> Result<&SkillLearner, RuntimeError> {
        self.services.skills.get_learner()
    }

    pub(crate) fn get_skill_library(&self) -> Result<&Arc<SkillLibrary>, RuntimeError> {
        self.services.skills.get_library()
    }

    pub fn build_skill_service(&self) -> Result<SkillService, RuntimeError> {
        let conversations = Arc::new(self.build_staff_action_service()?);
        Ok(SkillService::new(self.get_skill_library()?.clone(), self.services.action_executor.clone(), conversations))
    }

    /// Runs a catalog action for a handed-off customer, and records it as part of an episode. A repeated `request_id`
    /// has no further effect and returns the same outcome.
    pub async fn run_action(
        &self,
        id: &ConversationId,
        request_id: Option<&str>,
        performed_by: &str,
        tool: &str,
        args: &Map<String, Json>,
    ) -> Result<StaffActionOutcome, RuntimeError> {
        self.build_staff_action_service()?.run_action(id, request_id, performed_by, tool, args).await
    }

    fn build_staff_action_service(&self) -> Result<StaffActionService, RuntimeError> {
        Ok(StaffActionService::new(self.store().clone(), self.inbound.clone(), self.get_skill_library()?.clone()))
    }

    // Workers

    /// Starts workers for the conversations whose timer is due or whose lease has expired. Returns the number started.
    pub async fn sweep_due_conversations(&self) -> Result<usize, RuntimeError> {
        self.scheduler.sweep().await
    }

    /// Waits until no conversation worker is running.
    pub async fn wait_until_idle(&self) {
        self.scheduler.wait_until_idle().await;
    }

    /// Stops starting workers and waits for the running ones to finish. Messages that arrive meanwhile are stored for
    /// another replica.
    pub async fn drain(&self) {
        self.scheduler.drain().await;
    }

    /// Renders the metrics in the OpenMetrics text format.
    pub fn render_metrics(&self) -> String {
        self.services.metrics.render(self.scheduler.count_active_workers())
    }
}
