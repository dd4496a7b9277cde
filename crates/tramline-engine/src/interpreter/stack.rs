//! An external view of a run's stack, for callers that step through the run one frame at a time.

use std::sync::Arc;

use serde_json::{Map, Value as Json};
use tramline_types::graph::{ActionCall, Graph, Node, NodeId, Op};

use super::{PauseState, Run, RunContext, RunError, ask::iter_ask_ops, run::mask_variables};

/// A procedure, a rule or a large requirement group that the run is executing.
pub(crate) struct FrameView {
    /// The name used in the audit trail and the graph listing.
    pub name: String,
    /// For a group, `graph` and `location` are those of the enclosing `/require`.
    pub graph: Arc<Graph>,
    pub location: (NodeId, usize),
    /// Whether the frame is a rule or was called by one.
    pub is_checking: bool,
    /// Whether only the customer or staff may provide the frame's input: an identity check, a rule that asks a
    /// question, or a skill.
    pub is_private: bool,
    depth: usize,
}

impl FrameView {
    pub fn node(&self) -> NodeId {
        self.location.0
    }

    pub fn get_op(&self) -> Option<&Op> {
        let (node, op_index) = self.location;
        match self.graph.nodes.get(node)? {
            Node::Instruction { ops, .. } => ops.get(op_index),
            Node::Condition { .. } | Node::End => None,
        }
    }
}

impl Run {
    /// Returns the frames, outermost first.
    pub(crate) fn build_stack_view(&self, context: &RunContext) -> Result<Vec<FrameView>, RunError> {
        let mut stack = Vec::new();
        let mut is_checking = false;
        for (depth, frame) in self.iter_frames().enumerate() {
            let graph = self.get_graph_at(&frame.location, context)?;
            is_checking |= graph.rule.is_some();
            let is_private = frame.sealed_from.is_some()
                || frame.skill_state.is_some()
                || graph.attempt_limit.is_some()
                || (is_checking && iter_ask_ops(&graph).next().is_some());
            let location = (frame.location.node, frame.location.op_index);
            let build_view = |name: &str| FrameView {
                name: name.to_owned(),
                graph: graph.clone(),
                location,
                is_checking,
                is_private,
                depth,
            };
            stack.push(build_view(&graph.name));
            stack.extend(self.evidence.iter_open_groups(&graph.name).map(build_view));
        }
        Ok(stack)
    }

    /// Returns a frame's variables, excluding secrets.
    pub(crate) fn get_frame_values(&self, view: &FrameView) -> Map<String, Json> {
        mask_variables(self.iter_frames().nth(view.depth).into_iter().flat_map(|frame| &frame.variables))
    }

    /// Returns the read or writes that the run is about to start, before any policy check or confirmation.
    pub(crate) fn peek_action_calls(&self, context: &RunContext) -> Result<Vec<ActionCall>, RunError> {
        let graph = self.get_current_graph(context)?;
        let invocations = match (self.pause(), self.frame.location.get_op(&graph)) {
            (PauseState::Ready, Ok(Op::Read(read))) => std::slice::from_ref(read),
            (PauseState::Ready, Ok(Op::Write(writes))) => writes,
            _ => &[],
        };
        invocations.iter().map(|invocation| self.build_action_call(invocation, &graph, context)).collect()
    }
}
