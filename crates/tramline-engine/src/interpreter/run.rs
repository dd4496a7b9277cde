//! A run's state: its call stack, its pause state and its journal.
//!
//! The run's id, pause state, question count and write count decide what a yes confirms and which idempotency key is
//! sent. They are private to this module, and change only through the transitions in `pause` and `confirmation`.

mod confirmation;
mod pause;

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use tramline_types::{
    graph::{Graph, Node, NodeId, Op, Version},
    trace::{AwaitedInput, skill::SkillRunState},
    value::{Fields, Value, json},
};

use super::{
    RunContext, RunError, compute_fingerprint,
    journal::Journal,
    policy::{FramePolicyState, PolicyEvidence},
};
pub use confirmation::ConfirmationResult;
pub(super) use confirmation::{PendingWrite, hash_payloads, render_confirmations};
pub(crate) use pause::PauseState;
pub(super) use pause::SavedPause;

/// Maximum number of typed messages that a run retains for sentence conditions.
const MAX_RECENT_MESSAGES: usize = 4;
const MAX_RECENT_MESSAGE_CHARS: usize = 600;
/// A handoff shows only the item count of a longer list.
const MAX_COLLECTED_LIST_ITEMS: usize = 50;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    /// Random. Option ids and idempotency keys derive from it.
    id: String,
    pub procedure: String,
    pub version: Version,
    /// The frame of the procedure that is executing.
    pub(super) frame: StackFrame,
    /// The calling frames, outermost first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) callers: Vec<StackFrame>,
    pause: PauseState,
    /// Number of questions and confirmations reached, which gives each a unique number.
    #[serde(rename = "asked")]
    question_count: u32,
    /// Fuel consumed since the run last paused for the customer.
    #[serde(rename = "effort", default, skip_serializing_if = "is_zero")]
    pub(super) fuel_used: u32,
    #[serde(rename = "writes", default, skip_serializing_if = "is_zero")]
    write_count: u32,
    #[serde(rename = "heard", default, skip_serializing_if = "Vec::is_empty")]
    pub(super) recent_messages: Vec<String>,
    pub(super) journal: Journal,
    #[serde(default, skip_serializing_if = "PolicyEvidence::is_empty")]
    pub(super) evidence: PolicyEvidence,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct StackFrame {
    #[serde(rename = "place")]
    pub location: OpLocation,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub variables: Fields,
    /// For each variable, a fingerprint of the answers that it depends on.
    #[serde(rename = "origins", default, skip_serializing_if = "BTreeMap::is_empty")]
    pub dependency_hashes: BTreeMap<String, u64>,
    /// The step last recorded in the trace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step: Option<u32>,
    /// Failures that the run continued past and that no branch has tested yet.
    #[serde(rename = "untested", default, skip_serializing_if = "BTreeMap::is_empty")]
    pub unhandled_failures: BTreeMap<String, String>,
    /// Set in a sub-procedure that cannot be replayed from cached answers: the journal's answer and read counts on
    /// entry.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sealed_from: Option<(usize, usize)>,
    #[serde(rename = "guard", default, skip_serializing_if = "FramePolicyState::is_idle")]
    pub policy_state: FramePolicyState,
    /// Set if the frame is a skill.
    #[serde(rename = "watch", default, skip_serializing_if = "Option::is_none")]
    pub skill_state: Option<Box<SkillRunState>>,
}

#[derive(Clone, Debug, Default, PartialEq, Hash, Serialize, Deserialize)]
pub(super) struct OpLocation {
    /// `None` for the run's own procedure.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<Version>,
    pub node: NodeId,
    #[serde(rename = "op")]
    pub op_index: usize,
}

/// The operation that a run is executing or is paused at.
#[derive(Clone, Debug)]
pub struct RunLocation {
    pub graph: Arc<Graph>,
    pub node: NodeId,
    pub op_index: usize,
}

/// The step that a run is paused at, and the input that it is waiting for.
pub(crate) struct PausePoint {
    pub procedure: String,
    pub step: u32,
    pub awaited: AwaitedInput,
}

fn is_zero(count: &u32) -> bool {
    *count == 0
}

impl Run {
    pub fn new(id: String, graph: &Graph, version: Version, inputs: Fields) -> Self {
        let frame = StackFrame { variables: inputs, ..StackFrame::default() };
        Self {
            id,
            procedure: graph.name.clone(),
            version,
            journal: Journal::from_stack(&[], &frame),
            frame,
            callers: Vec::new(),
            pause: PauseState::Ready,
            question_count: 0,
            fuel_used: 0,
            write_count: 0,
            recent_messages: Vec::new(),
            evidence: PolicyEvidence::default(),
        }
    }

    /// Creates a run of one action. For a write, `key` is the idempotency key, which ends in a dash and a count.
    pub fn from_action(key: &str, graph: &Graph, version: Version, inputs: Fields) -> Self {
        let (id, count) = key.rsplit_once('-').unwrap_or((key, "1"));
        Self {
            write_count: count.parse::<u32>().unwrap_or(1).saturating_sub(1),
            ..Self::new(id.to_owned(), graph, version, inputs)
        }
    }

    pub(crate) fn id(&self) -> &str {
        &self.id
    }

    pub(crate) fn pause(&self) -> &PauseState {
        &self.pause
    }

    pub fn get_location(&self, context: &RunContext) -> Option<RunLocation> {
        let graph = self.get_current_graph(context).ok()?;
        Some(RunLocation { graph, node: self.frame.location.node, op_index: self.frame.location.op_index })
    }

    /// Returns the step last entered in the run's root procedure.
    pub fn get_root_step(&self) -> Option<u32> {
        self.callers.first().unwrap_or(&self.frame).step
    }

    /// Returns the number of the open question or confirmation.
    pub(crate) fn get_question_number(&self) -> u32 {
        self.question_count
    }

    /// Returns `None` unless the run is waiting for the customer, staff, a time or an event.
    pub(crate) fn get_pause_point(&self, context: &RunContext) -> Option<PausePoint> {
        let graph = self.get_current_graph(context).ok()?;
        let awaited = match (&self.pause, self.frame.location.get_op(&graph)) {
            (PauseState::Question { .. }, Ok(Op::Ask(ask))) => AwaitedInput::Answer(ask.target.clone()),
            (PauseState::Confirmation { .. }, _) => AwaitedInput::Confirmation,
            (PauseState::Detail, _) => AwaitedInput::Detail,
            (PauseState::Phone, _) => AwaitedInput::Phone,
            (PauseState::Waiting(wait), _) => {
                wait.event.clone().map_or(AwaitedInput::Time, |topic| AwaitedInput::Event(topic.name))
            }
            (PauseState::Staff, _) => AwaitedInput::Staff,
            _ => return None,
        };
        Some(PausePoint { procedure: graph.name.clone(), step: self.frame.step?, awaited })
    }

    /// Whether any procedure on the stack declares `Model: none`.
    pub fn is_model_free(&self, context: &RunContext) -> bool {
        self.iter_frames()
            .any(|frame| self.get_graph_at(&frame.location, context).is_ok_and(|graph| graph.is_model_free))
    }

    /// Retains a typed message for evaluating sentence conditions.
    pub(crate) fn record_message(&mut self, text: &str) {
        if self.recent_messages.len() >= MAX_RECENT_MESSAGES {
            self.recent_messages.remove(0);
        }
        self.recent_messages.push(text.chars().take(MAX_RECENT_MESSAGE_CHARS).collect());
    }

    /// Collects the variables, excluding secrets, for staff at a handoff.
    pub fn collect_variables(&self) -> serde_json::Map<String, Json> {
        mask_variables(self.iter_frames().flat_map(|frame| &frame.variables))
    }

    pub(super) fn iter_frames(&self) -> impl Iterator<Item = &StackFrame> {
        self.callers.iter().chain([&self.frame])
    }

    /// Returns the graph of the procedure that is executing.
    pub(super) fn get_current_graph(&self, context: &RunContext) -> Result<Arc<Graph>, RunError> {
        self.get_graph_at(&self.frame.location, context)
    }

    pub(super) fn get_graph_at(&self, location: &OpLocation, context: &RunContext) -> Result<Arc<Graph>, RunError> {
        context.get_graph(location.version.as_ref().unwrap_or(&self.version))
    }

    /// Hashes the location of the current operation together with the locations of its callers.
    pub(super) fn hash_location(&self) -> u64 {
        self.iter_frames()
            .fold(0, |hash, frame| compute_fingerprint((hash, frame.location.node, frame.location.op_index)))
    }

    /// Hashes the answers that `op` depends on, including the current items of enclosing loops.
    pub(super) fn hash_dependencies(&self, op: &Op) -> u64 {
        let mut hash = 0;
        op.visit_used_variables(&mut |name| hash = compute_fingerprint((hash, self.frame.dependency_hashes.get(name))));
        let loop_hashes = self
            .iter_frames()
            .flat_map(|frame| frame.dependency_hashes.iter().take_while(|(name, _)| name.starts_with('#')));
        loop_hashes.fold(hash, |hash, (_, item_hash)| compute_fingerprint((hash, item_hash)))
    }

    /// Moves to the next operation.
    pub(super) fn advance_op(&mut self) {
        self.frame.location.op_index += 1;
        self.frame.policy_state.clear_policy_check();
        self.clear_pause();
    }
}

/// Converts variables to the masked JSON that staff may see.
pub(super) fn mask_variables<'v>(
    variables: impl IntoIterator<Item = (&'v String, &'v Value)>,
) -> serde_json::Map<String, Json> {
    let is_visible = |(name, value): &(&String, &Value)| {
        !name.starts_with('#') && !matches!(value, Value::Absent(_) | Value::Secret(_))
    };
    let masked = variables.into_iter().filter(is_visible).map(|(name, value)| match value {
        Value::List(items) if items.len() > MAX_COLLECTED_LIST_ITEMS => {
            (name.clone(), format!("{} items", items.len()).into())
        }
        _ => (name.clone(), json::encode_masked(value)),
    });
    masked.collect()
}

impl StackFrame {
    pub fn bind_variable(&mut self, name: &str, value: Value, dependency_hash: u64) {
        self.variables.insert(name.to_owned(), value);
        self.dependency_hashes.insert(name.to_owned(), dependency_hash);
    }

    /// Fails if there is a failure that no branch has tested, which must not survive a write, an end or a reassignment.
    /// `variable` restricts the check to one variable.
    pub fn check_unhandled_failures(&self, variable: Option<&str>, context: &RunContext) -> Result<(), RunError> {
        let mut failures =
            self.unhandled_failures.iter().filter(|(name, _)| variable.is_none_or(|variable| variable == *name));
        match failures.next() {
            Some((_, reason)) => Err(RunError::with_generic_message(reason, context)),
            None => Ok(()),
        }
    }
}

impl OpLocation {
    pub fn get_op<'g>(&self, graph: &'g Graph) -> Result<&'g Op, RunError> {
        match graph.nodes.get(self.node) {
            Some(Node::Instruction { ops, .. }) => ops.get(self.op_index),
            _ => None,
        }
        .ok_or_else(|| self.build_location_error(graph))
    }

    pub fn build_location_error(&self, graph: &Graph) -> RunError {
        RunError::Internal(format!("the run's state does not fit node {} of {}", self.node, graph.name))
    }
}
