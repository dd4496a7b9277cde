//! Assembles a `Runtime` from its ports.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
use tramline_compiler::CompiledProcedure;
use tramline_ports::{ActionExecutor, ChannelRegistry, Clock, HandoffNotifier, LanguageModel, SpeechToText};
use tramline_store::{RetentionOptions, Store, StoreError};
use tramline_types::business::{BusinessProfile, Limits};

use super::Runtime;
use crate::{
    PhrasingService, RuntimeError, StatsRecorder, conversation::ConversationResolver, metrics::Metrics,
    release::GraphCache, services::SharedServices, skill_support::SkillSupport, worker::InFlightWrites,
};

/// Tests and the regression runner supply their own implementations of the ports.
pub struct RuntimeBuilder {
    business: Arc<BusinessProfile>,
    action_executor: Arc<dyn ActionExecutor>,
    channels: ChannelRegistry,
    model: Option<Arc<dyn LanguageModel>>,
    speech_to_text: Option<Arc<dyn SpeechToText>>,
    handoff_notifier: Option<Arc<dyn HandoffNotifier>>,
    clock: Clock,
    retention: RetentionOptions,
    phrasings: Option<PhrasingService>,
}

impl RuntimeBuilder {
    /// By default the runtime uses the system clock, and has none of the optional ports.
    pub fn new(
        business: Arc<BusinessProfile>,
        action_executor: Arc<dyn ActionExecutor>,
        channels: ChannelRegistry,
    ) -> Self {
        Self {
            retention: build_retention_options(&business.limits),
            business,
            action_executor,
            channels,
            model: None,
            speech_to_text: None,
            handoff_notifier: None,
            clock: Arc::new(Timestamp::now),
            phrasings: None,
        }
    }

    pub fn with_channels(self, channels: ChannelRegistry) -> Self {
        Self { channels, ..self }
    }

    pub fn with_model(self, model: Option<Arc<dyn LanguageModel>>) -> Self {
        Self { model, ..self }
    }

    pub fn with_speech_to_text(self, speech_to_text: Option<Arc<dyn SpeechToText>>) -> Self {
        Self { speech_to_text, ..self }
    }

    pub fn with_handoff_notifier(self, handoff_notifier: Option<Arc<dyn HandoffNotifier>>) -> Self {
        Self { handoff_notifier, ..self }
    }

    pub fn with_clock(self, clock: Clock) -> Self {
        Self { clock, ..self }
    }

    /// Sets the retention of the store that `build_in_memory` opens. By default it follows the business's limits.
    pub fn with_retention(self, retention: RetentionOptions) -> Self {
        Self { retention, ..self }
    }

    pub(crate) fn with_phrasings(self, phrasings: PhrasingService) -> Self {
        Self { phrasings: Some(phrasings), ..self }
    }

    pub fn build(self, store: Store) -> Arc<Runtime> {
        let Self { business, clock, channels, model, .. } = self;
        let metrics = Arc::new(Metrics::default());
        Arc::new(Runtime::new(SharedServices {
            graph_cache: Arc::new(GraphCache::new(store.clone())),
            resolver: ConversationResolver::new(store.clone(), channels.clone(), clock.clone(), metrics.clone()),
            phrasings: self
                .phrasings
                .unwrap_or_else(|| PhrasingService::new(store.clone(), business.clone(), model.clone())),
            skills: SkillSupport::default(),
            in_flight_writes: InFlightWrites::new(business.limits.max_concurrent_turns.clamp(100, 10_000)),
            stats: StatsRecorder::new(store.clone(), business.clone(), clock.clone()),
            action_executor: self.action_executor,
            speech_to_text: self.speech_to_text,
            handoff_notifier: self.handoff_notifier,
            business,
            store,
            clock,
            channels,
            model,
            metrics,
        }))
    }

    /// Builds a runtime on a private in-memory store, with `procedures` live.
    pub async fn build_in_memory(
        self,
        procedures: &BTreeMap<String, CompiledProcedure>,
    ) -> Result<Arc<Runtime>, RuntimeError> {
        let runtime = self.build_empty_in_memory().await?;
        runtime.publish_compiled(procedures).await?;
        Ok(runtime)
    }

    /// Builds a runtime on a private in-memory store that has no release.
    pub(crate) async fn build_empty_in_memory(self) -> Result<Arc<Runtime>, RuntimeError> {
        let store = Store::open(":memory:", self.retention).await?;
        Ok(self.build(store))
    }
}

pub async fn open_store(url: &str, limits: &Limits) -> Result<Store, StoreError> {
    Store::open(url, build_retention_options(limits)).await
}

fn build_retention_options(limits: &Limits) -> RetentionOptions {
    RetentionOptions {
        max_log_entries: limits.max_history_turns,
        log_ttl: limits.history_ttl.to_duration().unsigned_abs(),
        ..RetentionOptions::default()
    }
}
