//! Applies the results of flow analysis to a lowered procedure: handled outcomes, and warnings about stale reads.

use tramline_types::{
    graph::{Node, Op, TimerOp},
    value::AbsenceReason,
};

use super::ProcedureLowerer;
use crate::flow::{self, ControlFlowGraph, VariableCheckResult};

impl ProcedureLowerer<'_, '_, '_> {
    /// Records on each operation which of its outcomes a branch handles.
    pub fn mark_handled_outcomes(&mut self, cfg: &ControlFlowGraph, check_result: &VariableCheckResult) {
        for invocation in &self.invocations {
            let Some(tested) = check_result.tested_outcomes.get(&invocation.definition) else { continue };
            let Node::Instruction { ops, .. } = &mut self.nodes[invocation.node] else { continue };
            let outcomes =
                &cfg.variables[invocation.definition.variable].definitions[invocation.definition.index].outcomes;
            let handles_timeout =
                tested.iter().any(|&outcome_index| outcomes[outcome_index] == AbsenceReason::TimedOut);
            let mut group = match ops.get_mut(invocation.op_index) {
                Some(Op::Ask(ask)) => {
                    if let Some(timeouts) = &mut ask.timeouts {
                        timeouts.handles_timeout = handles_timeout;
                    }
                    continue;
                }
                Some(Op::Timed(timer_op)) => {
                    if let TimerOp::Await(event_wait) = &mut **timer_op {
                        event_wait.handles_timeout = handles_timeout;
                    }
                    continue;
                }
                Some(Op::Read(read)) => vec![&mut read.handled_outcomes],
                Some(Op::Write(writes)) => writes.iter_mut().map(|write| &mut write.handled_outcomes).collect(),
                Some(Op::Require(require)) => vec![&mut require.handled_outcomes],
                _ => continue,
            };
            for &outcome_index in tested {
                match &outcomes[outcome_index] {
                    AbsenceReason::Failed(Some(error)) => {
                        group[invocation.group_index].errors.insert(error.clone());
                    }
                    AbsenceReason::Failed(None) => group[invocation.group_index].any_failure = true,
                    _ => {
                        for handled_outcomes in &mut group {
                            handled_outcomes.declined = true;
                        }
                    }
                }
            }
        }
    }

    pub fn check_stale_reads(&mut self, cfg: &ControlFlowGraph) {
        if (self.confirmed_writes.is_empty() && !self.has_timer_op) || self.scope.diagnostics.error_count() > 0 {
            return;
        }
        let can_write = |procedure: &str| self.calls.get(procedure).is_some_and(|callee| callee.can_write);
        for ((node, index), name) in flow::find_stale_inputs(&self.nodes, &can_write) {
            if let (Node::Condition { .. }, Some(edge)) = (&self.nodes[node], cfg.nodes[node].get(index)) {
                let message = format!("`@{name}` was read before a wait, so it may be out of date by this test");
                self.scope.diagnostics.report_warning(
                    &edge.span,
                    "stale-read",
                    message,
                    "Read it again after the wait.",
                );
            }
            let Some(span) = self.confirmed_writes.get(&(node, index)) else { continue };
            let (earlier, help) = if self.has_timer_op {
                ("write, event or schedule", "Read it again after that.")
            } else {
                ("write", "Read it again after that write, or join the writes with `and` so that they share one yes.")
            };
            let message =
                format!("`@{name}` was read before an earlier {earlier}, so it may be out of date by this one");
            self.scope.diagnostics.report_warning(span, "stale-read", message, help);
        }
    }
}
