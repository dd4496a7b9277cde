//! Enforces the policy of an action before a run calls it.

use std::ops::ControlFlow;

use serde::{Deserialize, Serialize};
use tramline_types::{
    graph::{ActionCall, Graph, Op},
    value::{Fields, Value},
};

use super::RuleResult;
use crate::interpreter::{Run, RunContextMut, RunEffect, RunError, run::SavedPause};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct PolicyGate {
    action: String,
    /// The inputs that are sent, regardless of how long the check takes.
    inputs: Fields,
    /// The run's pause state when the check started.
    #[serde(rename = "resume")]
    saved_pause: SavedPause,
    #[serde(rename = "finding")]
    result: Option<RuleResult>,
}

impl PolicyGate {
    pub fn is_pending(&self) -> bool {
        self.result.is_none()
    }

    fn is_for(&self, call: &ActionCall) -> bool {
        self.action == call.action.name && self.inputs == call.inputs
    }
}

impl Run {
    /// Returns `Continue` only if `call` may be made now. Otherwise the run's state has changed, and it will call this
    /// again or end.
    pub(in crate::interpreter) fn enforce_policy(
        &mut self,
        call: &ActionCall,
        graph: &Graph,
        context: &mut RunContextMut,
    ) -> Result<ControlFlow<Option<RunEffect>>, RunError> {
        let Some(policy) = &call.action.policy else { return Ok(ControlFlow::Continue(())) };
        match self
            .frame
            .policy_state
            .policy_check
            .as_ref()
            .filter(|gate| gate.is_for(call))
            .and_then(|gate| gate.result.as_ref())
        {
            Some(RuleResult::Holds { .. }) => return Ok(ControlFlow::Continue(())),
            Some(rule_result) => return self.deny_action(rule_result.clone(), graph, context).map(ControlFlow::Break),
            None => {}
        }
        let version = policy.version.as_ref().ok_or_else(|| build_unchecked_policy_error(call))?;
        let rule = context.base.get_graph(version)?;
        let get_input = |name: &String| (name.clone(), call.inputs.get(name).cloned().unwrap_or(Value::MISSING));
        let inputs = rule.parameters.iter().map(|(name, _)| get_input(name)).collect();
        let saved_pause = self.save_pause();
        let gate =
            PolicyGate { action: call.action.name.clone(), inputs: call.inputs.clone(), saved_pause, result: None };
        self.frame.policy_state.policy_check = Some(Box::new(gate));
        self.call_rule(version, &rule, inputs, context).map(|()| ControlFlow::Break(None))
    }

    fn deny_action(
        &mut self,
        mut rule_result: RuleResult,
        graph: &Graph,
        context: &mut RunContextMut,
    ) -> Result<Option<RunEffect>, RunError> {
        let invocation = match self.frame.location.get_op(graph)? {
            Op::Read(read) => Some(read),
            Op::Write(writes) => writes.first(),
            _ => None,
        };
        if let Some((refusal, invocation)) = rule_result.get_refusal_mut().zip(invocation) {
            refusal.map_to_caller_variables(&invocation.inputs);
        }
        self.handle_unmet_requirement(rule_result.into_gate_result(), graph, context)
    }

    /// Restores the pause state that the run had when the policy check started.
    pub(super) fn complete_policy_check(
        &mut self,
        rule_result: RuleResult,
        context: &mut RunContextMut,
    ) -> Result<(), RunError> {
        let is_met = matches!(rule_result, RuleResult::Holds { .. });
        let Some(gate) = &mut self.frame.policy_state.policy_check else {
            return Err(RunError::Internal("no one waits for a rule".into()));
        };
        gate.result = Some(rule_result);
        let saved_pause = gate.saved_pause.take();
        self.finalize_evidence(is_met);
        self.restore_pause(saved_pause, is_met, context)
    }

    /// Final safeguard: no call leaves the interpreter unless its policy has just passed for the same inputs.
    pub(in crate::interpreter) fn require_policy_passed(&self, call: ActionCall) -> Result<ActionCall, RunError> {
        let is_passed = |gate: &PolicyGate| gate.is_for(&call) && matches!(gate.result, Some(RuleResult::Holds { .. }));
        if call.action.policy.is_none() || self.frame.policy_state.policy_check.as_deref().is_some_and(is_passed) {
            return Ok(call);
        }
        Err(build_unchecked_policy_error(&call))
    }

    /// Returns the inputs that the policy of `action` was checked for.
    pub(in crate::interpreter) fn get_checked_inputs(&self, action: &str) -> Option<&Fields> {
        self.frame.policy_state.policy_check.as_ref().filter(|gate| gate.action == action).map(|gate| &gate.inputs)
    }
}

fn build_unchecked_policy_error(call: &ActionCall) -> RunError {
    RunError::Internal(format!("the policy of {} has not been checked", call.action.name))
}
