//! Reachability analysis: loops with no exit or no wait, and the nodes from which a write is reachable.

use tramline_types::graph::NodeId;

use super::{ControlFlowGraph, FlowEdge, FlowEdgeKind};
use crate::diagnostic_sink::DiagnosticSink;

pub struct Reachability {
    /// The reachable nodes in reverse postorder: each precedes its successors, except along back edges.
    pub order: Vec<NodeId>,
    /// For each node, whether a write can be made in it or after it.
    pub reaches_write: Vec<bool>,
    /// Whether the procedure cannot return without waiting for the customer.
    pub always_waits: bool,
}

impl Reachability {
    pub fn analyze(cfg: &ControlFlowGraph, diagnostics: &mut DiagnosticSink) -> Self {
        let mut order = traverse_postorder(cfg, [0], |_| true, |_| {});
        order.reverse();
        let mut predecessors = vec![Vec::new(); cfg.nodes.len()];
        for &node in &order {
            for target in cfg.nodes[node].iter().filter_map(|edge| edge.target) {
                predecessors[target].push(node);
            }
        }
        let find_nodes_reaching = |is_goal: fn(&FlowEdge) -> bool| {
            let mut pending: Vec<NodeId> =
                order.iter().copied().filter(|&node| cfg.nodes[node].iter().any(is_goal)).collect();
            let mut reaches_goal = vec![false; cfg.nodes.len()];
            while let Some(node) = pending.pop() {
                if !std::mem::replace(&mut reaches_goal[node], true) {
                    pending.extend(&predecessors[node]);
                }
            }
            reaches_goal
        };
        let reaches_end = find_nodes_reaching(|edge| edge.target.is_none());
        let reaches_write = find_nodes_reaching(|edge| edge.can_write);

        let non_terminating = order.iter().copied().filter(|&node| !reaches_end[node]);
        traverse_postorder(
            cfg,
            non_terminating,
            |edge| edge.kind != FlowEdgeKind::NextItem,
            |goto| {
                let help = "Add a branch that leaves the loop, with `/end`, `/handoff` or a `/goto` to a later step.";
                diagnostics.report_error(
                    &goto.span,
                    "no-way-out",
                    "a run that gets here goes round for ever and can never end",
                    help,
                );
            },
        );
        let is_non_waiting = |edge: &FlowEdge| {
            !edge.always_waits
                && edge.kind != FlowEdgeKind::NextItem
                && edge.target.is_some_and(|target| reaches_end[target])
        };
        traverse_postorder(cfg, order.iter().copied(), is_non_waiting, |goto| {
            let message = "this can go round and round without ever waiting for the customer";
            let help = "Go back to a step that has an `/ask`. To go through a list, use `For each @item in @items:`.";
            diagnostics.report_error(&goto.span, "loop-without-wait", message, help);
        });
        let always_waits = !traverse_postorder(cfg, [0], |edge| !edge.always_waits, |_| {}).contains(&cfg.end);
        Self { order, reaches_write, always_waits }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum VisitState {
    Unvisited,
    InProgress,
    Finished,
}

struct StackFrame<'f> {
    node: NodeId,
    /// The next outgoing edge to examine.
    edge_index: usize,
    /// The last `/goto` on the path to `node`.
    last_goto: Option<&'f FlowEdge>,
}

/// Traverses depth first along the edges that `should_follow` accepts, and returns the nodes in postorder. Calls
/// `on_loop` with the last `/goto` of each loop.
fn traverse_postorder(
    cfg: &ControlFlowGraph,
    starts: impl IntoIterator<Item = NodeId>,
    should_follow: impl Fn(&FlowEdge) -> bool,
    mut on_loop: impl FnMut(&FlowEdge),
) -> Vec<NodeId> {
    let mut visit_states = vec![VisitState::Unvisited; cfg.nodes.len()];
    let mut postorder = Vec::new();
    let mut stack: Vec<StackFrame> = Vec::new();
    for start in starts {
        if visit_states[start] == VisitState::Unvisited {
            visit_states[start] = VisitState::InProgress;
            stack.push(StackFrame { node: start, edge_index: 0, last_goto: None });
        }
        while let Some(StackFrame { node, edge_index, last_goto }) = stack.last_mut() {
            let Some(edge) = cfg.nodes[*node].get(*edge_index) else {
                visit_states[*node] = VisitState::Finished;
                postorder.push(*node);
                stack.pop();
                continue;
            };
            *edge_index += 1;
            let last_goto = if edge.kind == FlowEdgeKind::Goto { Some(edge) } else { *last_goto };
            if let Some(target) = edge.target
                && should_follow(edge)
            {
                match visit_states[target] {
                    VisitState::Unvisited => {
                        visit_states[target] = VisitState::InProgress;
                        stack.push(StackFrame { node: target, edge_index: 0, last_goto });
                    }
                    VisitState::InProgress => on_loop(last_goto.unwrap_or(edge)),
                    VisitState::Finished => {}
                }
            }
        }
    }
    postorder
}
