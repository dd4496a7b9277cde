//! Executes a graph, one operation at a time, until the run needs an effect.

use std::collections::BTreeSet;

use tramline_types::{
    graph::{ArmCondition, Graph, Node, Op, StepLabel},
    trace::{RunEndReason, TraceEvent},
    value::Value,
};

use super::{
    HandoffCause, PauseState, Run, RunContext, RunContextMut, RunEffect, RunError, compute_fingerprint,
    evaluate::Evaluator,
    run::{OpLocation, StackFrame},
};

/// Fuel available between two pauses for the customer. An operation costs 1 and an action costs `ACTION_FUEL_COST`.
pub(super) const MAX_FUEL: u32 = 100_000;
pub(super) const ACTION_FUEL_COST: u32 = 200;

impl Run {
    /// Executes until the run needs an effect. Calling it again while paused changes nothing and returns the same
    /// effect.
    pub fn advance(&mut self, context: &mut RunContextMut) -> Result<RunEffect, RunError> {
        self.advance_until(context, |_, _| Ok(false))
    }

    /// Like `advance`, but pauses as if for the customer before any step for which `should_stop` returns true.
    pub(crate) fn advance_until(
        &mut self,
        context: &mut RunContextMut,
        mut should_stop: impl FnMut(&Self, &RunContext) -> Result<bool, RunError>,
    ) -> Result<RunEffect, RunError> {
        loop {
            if should_stop(self, &context.base)? {
                return self.prepare_to_pause(&context.base).map(|()| RunEffect::AwaitCustomer);
            }
            let graph = self.get_current_graph(&context.base)?;
            let mut step_result = match self.pause() {
                PauseState::Phone if context.base.customer.phone.is_some() => {
                    self.clear_pause();
                    continue;
                }
                PauseState::Question { .. }
                | PauseState::Confirmation { .. }
                | PauseState::Detail
                | PauseState::Phone
                | PauseState::Staff => {
                    return Ok(RunEffect::AwaitCustomer);
                }
                PauseState::Waiting(_) => return Ok(RunEffect::Wait),
                PauseState::Ready => self.execute_step(&graph, context),
                PauseState::Reading => {
                    self.get_pending_read(&graph, &context.base).map(|call| Some(RunEffect::Read(call)))
                }
                PauseState::Judging { .. } => self.build_judge_request(&graph, context),
                PauseState::Rechecking { .. } => self.find_stale_read(&graph, context),
                PauseState::Writing { .. } => self.get_pending_write(&graph).map(|call| Some(RunEffect::Write(call))),
            };
            self.track_skill_effect(&mut step_result, context);
            match step_result {
                Ok(None) => {}
                Ok(Some(effect)) => return Ok(effect),
                Err(RunError::NoPhone) => self.pause_for_phone(&context.base)?,
                Err(error) => return Err(error),
            }
        }
    }

    /// Each operation evaluates all its inputs before it modifies any state, so it can be retried after an error.
    fn execute_step(&mut self, graph: &Graph, context: &mut RunContextMut) -> Result<Option<RunEffect>, RunError> {
        self.fuel_used += 1;
        if self.fuel_used > MAX_FUEL {
            return Err(RunError::with_generic_message(
                format!("{} took too many steps in one turn", graph.name),
                &context.base,
            )
            .with_cause(HandoffCause::FuelExhausted));
        }
        match graph
            .nodes
            .get(self.frame.location.node)
            .ok_or_else(|| self.frame.location.build_location_error(graph))?
        {
            Node::End => self.finish_frame(graph, context),
            Node::Condition { step, arms, .. } => {
                self.enter_step(step, graph, context);
                self.select_arm(arms, graph, context).map(|()| None)
            }
            Node::Instruction { step, ops, next } => {
                self.enter_step(step, graph, context);
                match ops.get(self.frame.location.op_index) {
                    Some(op) => self.execute_op(op, graph, context),
                    None => {
                        self.jump_to_node(*next);
                        Ok(None)
                    }
                }
            }
        }
    }

    fn enter_step(&mut self, step: &StepLabel, graph: &Graph, context: &mut RunContextMut) {
        if self.frame.step.replace(step.number) != Some(step.number) {
            context.output.record_event(TraceEvent::Step { procedure: graph.name.clone(), step: step.number });
        }
    }

    pub(super) fn jump_to_node(&mut self, node: usize) {
        self.frame.location.node = node;
        self.frame.location.op_index = 0;
        self.clear_pause();
    }

    fn execute_op(
        &mut self,
        op: &Op,
        graph: &Graph,
        context: &mut RunContextMut,
    ) -> Result<Option<RunEffect>, RunError> {
        for name in op.get_assigned_variables() {
            self.frame.check_unhandled_failures(Some(name), &context.base)?;
        }
        let evaluator = Evaluator::new(&self.frame.variables, graph, &context.base);
        match op {
            Op::Say(say) => {
                let line = evaluator.render_line(say)?;
                if self.journal.record_message_if_new(self.hash_location(), &line.text) {
                    context.output.lines.push(line);
                }
                self.advance_op();
            }
            Op::Set { target, value } => {
                let value = evaluator.evaluate_expr(value)?.into_owned();
                if target.starts_with('#') {
                    self.frame.dependency_hashes.remove(target);
                    self.frame.variables.insert(target.clone(), value);
                } else {
                    self.frame.bind_variable(target, value, self.hash_dependencies(op));
                }
                self.advance_op();
            }
            Op::Take { from: source, target } => {
                let item = match self.frame.variables.get_mut(source) {
                    Some(Value::List(items)) if !items.is_empty() => items.remove(0),
                    _ => return Err(self.frame.location.build_location_error(graph)),
                };
                let dependency_hash = compute_fingerprint(item.get_identity());
                self.frame.dependency_hashes.insert(source.clone(), dependency_hash);
                self.frame.bind_variable(target, item, dependency_hash);
                self.advance_op();
            }
            Op::Attach(attach) => self.execute_attach(attach, graph, context)?,
            Op::Ask(ask) => self.execute_ask(op, ask, graph, context)?,
            Op::Read(read) => return self.execute_read(read, graph, context),
            Op::Require(require) => return self.execute_require(require, graph, context),
            Op::Skill(op) => return self.execute_skill_op(op, graph, context),
            Op::Timed(timer_op) => return self.execute_timer_op(op, timer_op, graph, context),
            Op::Conclude(verdict) => return self.execute_verdict(*verdict, graph, context),
            Op::Write(writes) => return self.execute_write(writes, graph, context),
            Op::Call { procedure, inputs, .. } => self.execute_call(op, procedure, inputs, graph, context)?,
            Op::Handoff { reason } => {
                let reason = evaluator.render_template(reason).unwrap_or_else(|_| reason.to_string());
                let reason = if reason.is_empty() { format!("{} hands off here", graph.name) } else { reason };
                return Err(RunError::without_message(reason));
            }
            Op::Stop => {
                self.frame.check_unhandled_failures(None, &context.base)?;
                return Ok(Some(RunEffect::Ended(RunEndReason::Refused)));
            }
        }
        Ok(None)
    }

    /// Resets the fuel, discards any passed policy check, and erases the secrets that the rest of the run cannot use.
    pub(super) fn prepare_to_pause(&mut self, context: &RunContext) -> Result<(), RunError> {
        let has_pending_writes = self.is_confirming();
        self.fuel_used = 0;
        self.frame.policy_state.clear_policy_check();
        self.evidence.record_pause(context.now);
        let root_version = self.version.clone();
        let callers = self.callers.iter_mut().map(|frame| (!frame.policy_state.is_checking(), frame));
        for (is_op_done, frame) in callers.chain([(has_pending_writes, &mut self.frame)]) {
            if frame.variables.values().any(Value::contains_secret) {
                let graph = context.get_graph(frame.location.version.as_ref().unwrap_or(&root_version))?;
                frame.erase_unused_secrets(&graph, is_op_done);
            }
        }
        Ok(())
    }
}

impl StackFrame {
    fn erase_unused_secrets(&mut self, graph: &Graph, is_op_done: bool) {
        let start = OpLocation { op_index: self.location.op_index + usize::from(is_op_done), ..self.location.clone() };
        for (name, value) in &mut self.variables {
            if value.contains_secret() && !is_used_again(name, &start, graph) {
                value.erase_secrets();
            }
        }
    }
}

/// Whether some path from `start` reads `variable` before reassigning it.
fn is_used_again(variable: &str, start: &OpLocation, graph: &Graph) -> bool {
    let mut worklist = vec![(start.node, start.op_index)];
    let mut visited = BTreeSet::new();
    let mut is_used = false;
    while !is_used && let Some((node, first_op)) = worklist.pop() {
        if !visited.insert((node, first_op)) {
            continue;
        }
        let mut mark_used = |name: &str| is_used |= name == variable;
        match graph.nodes.get(node) {
            Some(Node::Instruction { ops, next, .. }) => {
                let is_reassigned = ops.iter().skip(first_op).any(|op| {
                    op.visit_used_variables(&mut mark_used);
                    op.get_assigned_variables().contains(&variable)
                });
                if !is_reassigned {
                    worklist.push((*next, 0));
                }
            }
            Some(Node::Condition { arms, otherwise, .. }) => {
                for arm in arms {
                    if let ArmCondition::Rule(predicate) = &arm.condition {
                        predicate.visit_used_variables(&mut mark_used);
                    }
                    worklist.push((arm.exit.goto, 0));
                }
                worklist.push((otherwise.goto, 0));
            }
            Some(Node::End) | None => {}
        }
    }
    is_used
}
