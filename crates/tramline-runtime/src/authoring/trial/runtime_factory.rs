//! Builds the private runtime that processes one input of a trial. It sends no message and executes no write.

use std::{collections::BTreeMap, sync::Arc};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tramline_ports::{ActionExecutor, ChannelRegistry, Clock, LanguageModel, MessageSender, SendError};
use tramline_types::{
    business::BusinessProfile,
    graph::{ActionCall, ActionOutcome, Version},
    message::{Customer, Reply},
};

use super::{ClockOffset, Trial};
use crate::{
    PhrasingService, Release, Runtime, RuntimeBuilder, RuntimeError, conversation::StoredConversation,
    release::GraphCache,
};

/// Returns the outcome of a write without executing it.
pub type WriteStub = Box<dyn Fn(&ActionCall) -> ActionOutcome + Send + Sync>;

/// What a trial's runtime shares with the real one.
pub(crate) struct TrialRuntimeFactory<'r> {
    pub business: &'r Arc<BusinessProfile>,
    pub clock: &'r Clock,
    pub channels: &'r ChannelRegistry,
    pub action_executor: &'r Arc<dyn ActionExecutor>,
    pub model: Option<&'r Arc<dyn LanguageModel>>,
    pub graph_cache: &'r GraphCache,
    /// Shared so that the author sees exactly the text that customers will.
    pub phrasings: &'r PhrasingService,
}

impl TrialRuntimeFactory<'_> {
    /// The runtime's live procedures are those of `release`, overridden by those that `trial` offers.
    pub(super) async fn build_runtime(
        &self,
        trial: &Trial,
        release: &Release,
        sender: Arc<RecordingSender>,
        clock_offset: &ClockOffset,
        write_stub: WriteStub,
    ) -> Result<Arc<Runtime>, RuntimeError> {
        let mut live_versions: BTreeMap<&String, Version> =
            release.procedures.iter().filter_map(|(name, entry)| Some((name, entry.live.clone()?))).collect();
        let mut required_versions: Vec<Version> = live_versions.values().cloned().collect();
        if let Some(state) = &trial.state {
            required_versions.extend(StoredConversation::decode(state)?.conversation.iter_pinned_versions().cloned());
        }
        self.graph_cache.load_graphs(&required_versions).await?;
        let offered_graphs = trial.graphs.iter().filter(|(_, graph)| trial.offered.contains(&graph.name));
        live_versions.extend(offered_graphs.map(|(version, graph)| (&graph.name, version.clone())));

        let executor = Arc::new(DryRunExecutor { real_executor: self.action_executor.clone(), write_stub });
        let channels = self.channels.without_senders().with_sender(self.channels.get_primary_push().id(), sender);
        let runtime = RuntimeBuilder::new(self.business.clone(), executor, channels)
            .with_model(self.model.cloned())
            .with_clock(clock_offset.wrap_clock(self.clock.clone()))
            .with_phrasings(self.phrasings.clone())
            .build_empty_in_memory()
            .await?;
        runtime.graph_cache().preload_graphs(self.graph_cache, &trial.graphs, live_versions.into_values());
        Ok(runtime)
    }
}

/// Forwards reads to `real_executor`, and stubs writes.
struct DryRunExecutor {
    real_executor: Arc<dyn ActionExecutor>,
    write_stub: WriteStub,
}

impl ActionExecutor for DryRunExecutor {
    fn execute<'a>(&'a self, call: &'a ActionCall) -> BoxFuture<'a, ActionOutcome> {
        match call.action.as_write() {
            Some(_) => Box::pin(async { (self.write_stub)(call) }),
            None => self.real_executor.execute(call),
        }
    }
}

#[derive(Default)]
pub(super) struct RecordingSender(Mutex<Vec<Reply>>);

impl RecordingSender {
    pub fn take_replies(&self) -> Vec<Reply> {
        std::mem::take(&mut *self.0.lock())
    }
}

impl MessageSender for RecordingSender {
    fn send<'a>(&'a self, _: &'a Customer, reply: &'a Reply, _: &'a str) -> BoxFuture<'a, Result<(), SendError>> {
        self.0.lock().push(reply.clone());
        Box::pin(async { Ok(()) })
    }
}
