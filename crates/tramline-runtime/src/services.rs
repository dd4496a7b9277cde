//! The ports and services that turns use. A worker borrows them, so a turn clones no `Arc` to reach one.

use std::sync::Arc;

use tramline_ports::{ActionExecutor, ChannelRegistry, Clock, HandoffNotifier, LanguageModel, SpeechToText};
use tramline_store::Store;
use tramline_types::business::BusinessProfile;

use crate::{
    PhrasingService, StatsRecorder, conversation::ConversationResolver, metrics::Metrics, release::GraphCache,
    skill_support::SkillSupport, worker::InFlightWrites,
};

pub(crate) struct SharedServices {
    pub business: Arc<BusinessProfile>,
    pub store: Store,
    pub clock: Clock,
    pub channels: ChannelRegistry,
    pub action_executor: Arc<dyn ActionExecutor>,
    pub model: Option<Arc<dyn LanguageModel>>,
    pub speech_to_text: Option<Arc<dyn SpeechToText>>,
    pub handoff_notifier: Option<Arc<dyn HandoffNotifier>>,
    pub graph_cache: Arc<GraphCache>,
    pub resolver: ConversationResolver,
    pub phrasings: PhrasingService,
    pub skills: SkillSupport,
    pub in_flight_writes: InFlightWrites,
    pub metrics: Arc<Metrics>,
    pub stats: StatsRecorder,
}
