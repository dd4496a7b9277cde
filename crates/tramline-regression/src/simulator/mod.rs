//! Simulates conversations with no store, clock, action or model. The caller supplies the result of every effect.
//! Exploration, replay and the property tests all drive the engine through this module.

mod constants;
mod generator;
mod invariants;
mod rng;
mod sample;

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
use tramline_compiler::CompiledProcedure;
use tramline_engine::{
    dialogue::{
        ChannelCapabilities, Conversation, DialogueContext, DialogueInput, Effect, InboundEnvelope, InboundEvent,
        LiveProcedures,
    },
    interpreter::{GraphProvider, OpenQuestion, RunContext, RunLocation, TurnOutput},
};
use tramline_types::{
    business::BusinessProfile,
    graph::{Graph, Node, Op, Version},
    message::{Customer, Message, MessageContent, ReplyControl, ReplyOption},
    trace::TurnEndState,
};

pub use constants::ConstantPool;
pub use generator::{INJECTED_FAILURE_REASON, InputGenerator, build_tap};
pub use invariants::{InvariantChecker, InvariantViolation};
pub use rng::{ChoiceLog, RecordingRng};
pub use sample::{ValueSampler, sample_default_value};

/// Exceeds the number of runs that one step can start, so that run IDs never collide.
const SEEDS_PER_STEP: u128 = 1 << 16;

/// The graphs on which simulations run.
pub struct SimulatorGraphs<'a> {
    pub business: &'a BusinessProfile,
    graphs: Arc<BTreeMap<Version, Arc<Graph>>>,
    /// Graphs built for one simulation: an entry graph and skill stubs.
    stub_graphs: BTreeMap<Version, Arc<Graph>>,
    live_procedures: LiveProcedures,
}

#[derive(Clone)]
pub struct Simulator<'a> {
    pub graphs: &'a SimulatorGraphs<'a>,
    pub conversation: Conversation,
    pub customer: Customer,
    pub channel: ChannelCapabilities,
    pub has_model: bool,
    pub now: Timestamp,
    /// The options attached to the latest reply.
    pub options: Vec<ReplyOption>,
    seed: u128,
}

pub(super) fn iter_ops(graph: &Graph) -> impl Iterator<Item = &Op> {
    graph.nodes.iter().flat_map(|node| if let Node::Instruction { ops, .. } = node { &ops[..] } else { &[] })
}

impl<'a> SimulatorGraphs<'a> {
    pub fn new<'p>(business: &'a BusinessProfile, procedures: impl IntoIterator<Item = &'p CompiledProcedure>) -> Self {
        let graphs: BTreeMap<_, _> =
            procedures.into_iter().map(|procedure| (procedure.version.clone(), procedure.graph.clone())).collect();
        Self {
            business,
            live_procedures: LiveProcedures::new(graphs.clone()),
            graphs: Arc::new(graphs),
            stub_graphs: BTreeMap::new(),
        }
    }

    /// Returns a copy that offers only `entry_graph`. Each of `skill_stubs` uses the skill's name as its version.
    pub(crate) fn with_entry_graph(
        &self,
        entry_version: Version,
        entry_graph: Arc<Graph>,
        skill_stubs: BTreeMap<Version, Arc<Graph>>,
    ) -> Self {
        let live_procedures = LiveProcedures::new([(entry_version.clone(), entry_graph.clone())]);
        let mut stub_graphs = skill_stubs;
        stub_graphs.insert(entry_version, entry_graph);
        Self { business: self.business, graphs: self.graphs.clone(), stub_graphs, live_procedures }
    }
}

impl GraphProvider for SimulatorGraphs<'_> {
    fn get_graph(&self, version: &Version) -> Option<Arc<Graph>> {
        self.graphs.get(version).or_else(|| self.stub_graphs.get(version)).cloned()
    }
}

impl<'a> Simulator<'a> {
    /// Creates a simulator that has a model, on a channel with no limit on options.
    pub fn new(graphs: &'a SimulatorGraphs<'a>, customer: Customer, now: Timestamp) -> Self {
        let channel =
            ChannelCapabilities { max_options: usize::MAX, can_share_phone: false, has_service_window: false };
        Self {
            graphs,
            conversation: Conversation::default(),
            customer,
            channel,
            has_model: true,
            now,
            options: Vec::new(),
            seed: 0,
        }
    }

    /// Builds a customer message that is sent and received at `now`.
    pub fn build_envelope(&self, content: MessageContent) -> InboundEnvelope {
        let message = Message { from: self.customer.clone(), sent_at: None, content };
        InboundEnvelope { received_at: self.now, is_after_replies: true, event: InboundEvent::Message(message) }
    }

    /// Runs a complete turn, stopping early if `respond` returns an error for an effect.
    pub fn run_turn<E>(
        &mut self,
        envelopes: Vec<InboundEnvelope>,
        mut respond: impl FnMut(&mut Self, Effect, &TurnOutput) -> Result<DialogueInput, E>,
    ) -> (TurnOutput, Result<(), E>) {
        let mut input = DialogueInput::Events(envelopes);
        let mut output = TurnOutput::default();
        loop {
            self.seed += SEEDS_PER_STEP;
            let context = self.build_dialogue_context();
            let Some(effect) = self.conversation.advance(input, &context, &mut output) else { break };
            match respond(self, effect, &output) {
                Ok(response) => input = response,
                Err(error) => return (output, Err(error)),
            }
        }
        if let Some(line) = output.lines.last() {
            self.options = match &line.control {
                Some(ReplyControl::Options { options, .. }) => options.clone(),
                _ => Vec::new(),
            };
        }
        (output, Ok(()))
    }

    pub fn get_end_state(&self) -> TurnEndState {
        self.conversation.get_end_state(&self.build_dialogue_context())
    }

    pub fn get_open_question(&self) -> Option<OpenQuestion> {
        self.conversation.get_open_question(&self.build_dialogue_context())
    }

    pub fn get_current_location(&self) -> Option<RunLocation> {
        self.conversation.get_location(&self.build_dialogue_context())
    }

    pub fn build_context(&self) -> RunContext<'_> {
        let business = self.graphs.business;
        let customer = self.conversation.customer();
        RunContext {
            business,
            language: self.conversation.get_language(business),
            graphs: self.graphs,
            customer,
            now: self.now,
        }
    }

    fn build_dialogue_context(&self) -> DialogueContext<'a> {
        DialogueContext {
            business: self.graphs.business,
            graphs: self.graphs,
            live_procedures: &self.graphs.live_procedures,
            channel: self.channel,
            has_model: self.has_model,
            now: self.now,
            seed: self.seed,
        }
    }
}
