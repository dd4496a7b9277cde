//! Reads: executing them, binding their outcomes and recording them in the journal.

use std::ops::ControlFlow;

use jiff::Timestamp;
use tramline_types::{
    graph::{ActionAccess, ActionCall, ActionInvocation, ActionOutcome, Graph, Op},
    trace::{ActionCallTrace, ActionOutcomeTrace, TraceEvent},
    value::{AbsenceReason, Fields, Period, Value, json},
};

use super::{
    PauseState, Run, RunContext, RunContextMut, RunEffect, RunError, compute_fingerprint, evaluate::Evaluator,
    execute::ACTION_FUEL_COST, journal::JournalRead,
};

impl Run {
    pub(super) fn execute_read(
        &mut self,
        read: &ActionInvocation,
        graph: &Graph,
        context: &mut RunContextMut,
    ) -> Result<Option<RunEffect>, RunError> {
        if self.is_checking() || graph.actions.get(&read.action).is_some_and(|action| action.policy.is_some()) {
            let call = self.build_action_call(read, graph, &context.base)?;
            if let ControlFlow::Break(effect) = self.enforce_policy(&call, graph, context)? {
                return Ok(effect);
            }
            if let Some((outcome, at)) = self.evidence.get_cached_read(&call) {
                return self.bind_read_outcome(call, outcome, at, graph, context).map(|()| None);
            }
        }
        self.fuel_used += ACTION_FUEL_COST;
        self.begin_read();
        Ok(None)
    }

    pub(super) fn get_pending_read(&self, graph: &Graph, context: &RunContext) -> Result<ActionCall, RunError> {
        let Op::Read(read) = self.frame.location.get_op(graph)? else {
            return Err(self.frame.location.build_location_error(graph));
        };
        self.require_policy_passed(self.build_action_call(read, graph, context)?)
    }

    pub(super) fn build_action_call(
        &self,
        invocation: &ActionInvocation,
        graph: &Graph,
        context: &RunContext,
    ) -> Result<ActionCall, RunError> {
        let mut call = create_action_call(graph, &invocation.action, Fields::new(), None)?;
        let parameters = call.action.inputs.iter().map(|(name, value_type)| (name, value_type));
        call.inputs = match self.get_checked_inputs(&invocation.action) {
            Some(inputs) => inputs.clone(),
            None => {
                Evaluator::new(&self.frame.variables, graph, context).evaluate_inputs(parameters, &invocation.inputs)?
            }
        };
        Ok(call)
    }

    /// Applies the outcome of the read or write that `Run::advance` last returned.
    pub fn apply_outcome(&mut self, outcome: ActionOutcome, context: &mut RunContextMut) -> Result<(), RunError> {
        let graph = self.get_current_graph(&context.base)?;
        self.track_skill_outcome(&outcome, &graph, context)?;
        match *self.pause() {
            PauseState::Reading => self.apply_read_outcome(outcome, &graph, context),
            PauseState::Rechecking { next_index, .. } => self.apply_recheck_outcome(next_index, &outcome, context),
            PauseState::Writing { .. } => self.apply_write_outcome(outcome, &graph, context),
            _ => Err(self.frame.location.build_location_error(&graph)),
        }
    }

    fn apply_read_outcome(
        &mut self,
        outcome: ActionOutcome,
        graph: &Graph,
        context: &mut RunContextMut,
    ) -> Result<(), RunError> {
        let call = self.get_pending_read(graph, &context.base)?;
        context.output.record_event(TraceEvent::Read(build_call_trace(&call, &outcome)));
        self.bind_read_outcome(call, outcome, context.base.now, graph, context)
    }

    fn bind_read_outcome(
        &mut self,
        call: ActionCall,
        outcome: ActionOutcome,
        at: Timestamp,
        graph: &Graph,
        context: &mut RunContextMut,
    ) -> Result<(), RunError> {
        let op = self.frame.location.get_op(graph)?;
        let Op::Read(read) = op else { return Err(self.frame.location.build_location_error(graph)) };
        // A read with a secret input is not journaled, since repeating it would require storing the secret.
        if !call.inputs.values().any(Value::contains_secret) {
            let version = self.frame.location.version.clone();
            let action = read.action.clone();
            let journal_read =
                JournalRead { version, action, inputs: call.inputs, result_hash: hash_outcome(&outcome), at };
            if self.is_checking() {
                self.evidence.record_read(&journal_read, &outcome, get_read_ttl(&read.action, graph, &context.base));
            }
            let is_same_read = |existing: &JournalRead| {
                existing.action == journal_read.action
                    && existing.result_hash == journal_read.result_hash
                    && existing.inputs == journal_read.inputs
            };
            match self.journal.reads.iter_mut().find(|existing| is_same_read(existing)) {
                Some(existing) => existing.at = journal_read.at,
                None => self.journal.reads.push(journal_read),
            }
        }
        match self.bind_outcome(read, outcome, self.hash_dependencies(op), &context.base) {
            Err(RunError::Handoff { reason, .. }) if self.is_in_rule() => {
                return self.return_unknown(reason, graph, context);
            }
            bind_result => bind_result?,
        }
        self.advance_op();
        Ok(())
    }

    /// Binds a result, or a failure that a later branch tests for. Any other failure hands off.
    pub(super) fn bind_outcome(
        &mut self,
        invocation: &ActionInvocation,
        outcome: ActionOutcome,
        dependency_hash: u64,
        context: &RunContext,
    ) -> Result<(), RunError> {
        let (error, cause) = match outcome {
            ActionOutcome::Done(value) => {
                if let Some(name) = &invocation.target {
                    self.frame.bind_variable(name, value, dependency_hash);
                }
                return Ok(());
            }
            ActionOutcome::Failed { error, reason } => (error, reason),
            ActionOutcome::Unknown { reason } => (None, reason),
        };
        let reason = format!("{} failed: {cause}", invocation.action);
        let handled_outcomes = &invocation.handled_outcomes;
        let is_handled =
            handled_outcomes.any_failure || error.as_ref().is_some_and(|error| handled_outcomes.errors.contains(error));
        let name = match &invocation.target {
            Some(name) if is_handled => name,
            _ => return Err(RunError::with_generic_message(reason, context)),
        };
        self.frame.bind_variable(name, Value::Absent(AbsenceReason::Failed(error)), dependency_hash);
        self.frame.unhandled_failures.insert(name.clone(), reason);
        Ok(())
    }
}

pub(super) fn get_read_ttl(action: &str, graph: &Graph, context: &RunContext) -> Period {
    let action_ttl = graph.actions.get(action).and_then(|action| match action.access {
        ActionAccess::Read { ttl } => ttl,
        ActionAccess::Write(_) => None,
    });
    action_ttl.unwrap_or(context.business.limits.read_ttl)
}

pub(super) fn create_action_call(
    graph: &Graph,
    action: &str,
    inputs: Fields,
    key: Option<String>,
) -> Result<ActionCall, RunError> {
    let action = graph
        .actions
        .get(action)
        .ok_or_else(|| RunError::Internal(format!("{} has no action {action}", graph.name)))?;
    Ok(ActionCall { action: action.clone(), types: graph.types.clone(), inputs, key })
}

pub(super) fn hash_outcome(outcome: &ActionOutcome) -> u64 {
    match outcome {
        ActionOutcome::Done(value) if value.contains_secret() => {
            compute_fingerprint(json::encode_masked(value).to_string())
        }
        ActionOutcome::Done(value) => compute_fingerprint(value),
        ActionOutcome::Failed { error, .. } => compute_fingerprint(error),
        ActionOutcome::Unknown { .. } => 0,
    }
}

pub(super) fn build_call_trace(call: &ActionCall, outcome: &ActionOutcome) -> ActionCallTrace {
    let outcome = match (outcome.clone(), &call.action.returns) {
        (ActionOutcome::Done(value), Some(value_type)) => {
            ActionOutcomeTrace::Done(json::encode_masked_typed(&value, value_type, &call.types))
        }
        (ActionOutcome::Done(_), None) => ActionOutcomeTrace::Done(serde_json::Value::Null),
        (ActionOutcome::Failed { error, reason }, _) => ActionOutcomeTrace::Failed { error, reason },
        (ActionOutcome::Unknown { reason }, _) => ActionOutcomeTrace::Unknown { reason },
    };
    ActionCallTrace { action: call.action.name.clone(), payload: call.build_payload(), key: call.key.clone(), outcome }
}
