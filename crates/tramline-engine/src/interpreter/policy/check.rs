//! Evaluates a `/require`, one rule at a time, in three-valued logic.

use serde::{Deserialize, Serialize};
use tramline_types::{
    graph::{Graph, GroupOperator, RequireOp, Requirement, RequirementGroup, RuleInvocation, RuleVerdict},
    trace::VerdictSource,
    value::{AbsenceReason, Value},
};

use super::{MaskedValues, RuleRefusal, RuleResult, evidence::EvidenceCheckpoint};
use crate::interpreter::{Run, RunContextMut, RunEffect, RunError, compute_fingerprint, evaluate::Evaluator};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct RequirementCheck {
    #[serde(rename = "began")]
    checkpoint: EvidenceCheckpoint,
    /// The groups being evaluated, outermost first.
    #[serde(rename = "open")]
    open_groups: Vec<GroupProgress>,
    /// The result that the current rule returned.
    #[serde(rename = "returned")]
    pub rule_result: Option<RuleResult>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct GroupProgress {
    #[serde(rename = "part")]
    part_index: usize,
    #[serde(rename = "so_far")]
    partial_result: Option<RuleResult>,
}

impl GroupProgress {
    /// Adds the result of one part. Returns the group's result if that decides the group.
    fn add_result(&mut self, rule_result: RuleResult, group: &RequirementGroup) -> Option<RuleResult> {
        self.part_index += 1;
        let is_last = self.part_index >= group.parts.len();
        let rule_result = if group.operator == GroupOperator::Gated && !is_last {
            rule_result.into_gate_result()
        } else {
            rule_result
        };
        let is_decisive = match group.operator {
            GroupOperator::All => rule_result.to_verdict() == RuleVerdict::Fails,
            GroupOperator::AllInOrder | GroupOperator::Gated => rule_result.to_verdict() != RuleVerdict::Holds,
            GroupOperator::Any | GroupOperator::AnyInOrder => rule_result.to_verdict() == RuleVerdict::Holds,
            GroupOperator::AnyCheckingEach => false,
        };
        let get_priority = |rule_result: &RuleResult| match (rule_result, group.operator.is_any()) {
            (RuleResult::Holds { .. }, false) | (RuleResult::Fails(_), true) => 0,
            (RuleResult::GateFailed(_), _) => 1,
            (RuleResult::Unknown(_), _) => 2,
            (RuleResult::Holds { .. }, true) | (RuleResult::Fails(_), false) => 3,
        };
        // On equal priority the first result represents the group, except in an ordered group, where the last one does.
        let is_ordered =
            matches!(group.operator, GroupOperator::AllInOrder | GroupOperator::AnyInOrder | GroupOperator::Gated);
        if self.partial_result.as_ref().is_none_or(|partial_result| {
            get_priority(&rule_result) + u8::from(is_ordered) > get_priority(partial_result)
        }) {
            self.partial_result = Some(rule_result);
        }
        if is_decisive || is_last { self.partial_result.take() } else { None }
    }
}

impl RequirementCheck {
    /// Returns the part of `root` that is being evaluated.
    fn get_current_part<'r>(&self, root: &'r Requirement) -> Option<&'r Requirement> {
        self.open_groups.iter().try_fold(root, |requirement, progress| match requirement {
            Requirement::Group(group) => group.parts.get(progress.part_index),
            Requirement::Rule(_) => None,
        })
    }
}

impl Run {
    /// Advances the check by one step: enters a group, enters a rule, or processes a rule's result.
    pub(in crate::interpreter) fn execute_require(
        &mut self,
        require: &RequireOp,
        graph: &Graph,
        context: &mut RunContextMut,
    ) -> Result<Option<RunEffect>, RunError> {
        let checkpoint = self.create_evidence_checkpoint();
        let check = self.frame.policy_state.requirement_check.get_or_insert_with(|| {
            Box::new(RequirementCheck { checkpoint, open_groups: Vec::new(), rule_result: None })
        });
        match (check.get_current_part(&require.requirement), check.rule_result.take()) {
            (Some(Requirement::Group(group)), None) => {
                check.open_groups.push(GroupProgress::default());
                if let Some(frame) = group.get_frame_name(&graph.name) {
                    self.record_audit_call(frame, None, MaskedValues::new(), context.output);
                }
                Ok(None)
            }
            (Some(Requirement::Rule(invocation)), None) => self.invoke_rule(invocation, graph, context).map(|()| None),
            (Some(Requirement::Rule(invocation)), Some(mut rule_result)) => {
                if let Some(refusal) = rule_result.get_refusal_mut() {
                    refusal.map_to_caller_variables(&invocation.inputs);
                }
                let rule_result = if invocation.is_negated { rule_result.negate() } else { rule_result };
                match self.propagate_result(rule_result, &require.requirement, context) {
                    Some(rule_result) => self.finish_check(rule_result, require, graph, context),
                    None => Ok(None),
                }
            }
            _ => Err(self.frame.location.build_location_error(graph)),
        }
    }

    fn invoke_rule(
        &mut self,
        invocation: &RuleInvocation,
        graph: &Graph,
        context: &mut RunContextMut,
    ) -> Result<(), RunError> {
        let version =
            graph.calls.get(&invocation.rule).ok_or_else(|| self.frame.location.build_location_error(graph))?;
        let rule = context.base.get_graph(version)?;
        let evaluator = Evaluator::new(&self.frame.variables, graph, &context.base);
        let inputs = evaluator
            .evaluate_inputs(rule.parameters.iter().map(|(name, value_type)| (name, value_type)), &invocation.inputs)?;
        self.call_rule(version, &rule, inputs, context)
    }

    /// Propagates `rule_result` up through the groups that it decides. Returns the overall result if it decides all of
    /// them.
    fn propagate_result(
        &mut self,
        mut rule_result: RuleResult,
        root: &Requirement,
        context: &mut RunContextMut,
    ) -> Option<RuleResult> {
        loop {
            let check = self.frame.policy_state.requirement_check.as_mut()?;
            let Some(mut progress) = check.open_groups.pop() else { return Some(rule_result) };
            let Requirement::Group(group) = check.get_current_part(root)? else { return None };
            let Some(group_result) = progress.add_result(rule_result, group) else {
                check.open_groups.push(progress);
                return None;
            };
            if group.frame_number.is_some() {
                self.record_audit_return(&group_result, VerdictSource::Checked, MaskedValues::new(), context.output);
            }
            rule_result = group_result;
        }
    }

    fn finish_check(
        &mut self,
        rule_result: RuleResult,
        require: &RequireOp,
        graph: &Graph,
        context: &mut RunContextMut,
    ) -> Result<Option<RunEffect>, RunError> {
        let checkpoint =
            self.frame.policy_state.requirement_check.take().map(|check| check.checkpoint).unwrap_or_default();
        let is_met = rule_result.to_verdict() == RuleVerdict::Holds;
        // Results from before a long wait for the customer are checked again. The customer's answers remain valid, so
        // this terminates.
        if is_met && self.is_stale_since(checkpoint, context) {
            self.frame.policy_state.requirement_check = Some(Box::new(RequirementCheck {
                checkpoint: self.create_evidence_checkpoint(),
                open_groups: Vec::new(),
                rule_result: None,
            }));
            return Ok(None);
        }
        self.finalize_evidence(is_met);
        let error = match &rule_result {
            RuleResult::Holds { result, .. } => {
                let result = result.clone().unwrap_or(Value::MISSING);
                let dependency_hash = compute_fingerprint(result.get_identity());
                if let Some(name) = &require.target {
                    self.frame.bind_variable(name, result, dependency_hash);
                }
                self.advance_op();
                return Ok(None);
            }
            RuleResult::Fails(RuleRefusal { rule, .. }) | RuleResult::GateFailed(RuleRefusal { rule, .. }) => {
                rule.as_str()
            }
            RuleResult::Unknown(_) => RequireOp::UNKNOWN_ERROR,
        };
        let is_handled = require.handled_outcomes.any_failure || require.handled_outcomes.errors.contains(error);
        // Inside a rule, a branch must not treat an unknown result as a failure unless it tests for unknown by name.
        let would_mask_unknown = self.is_in_rule()
            && rule_result.to_verdict() == RuleVerdict::Unknown
            && require.handled_outcomes.any_failure;
        let name = match &require.target {
            Some(name) if is_handled && !would_mask_unknown => name,
            _ => return self.handle_unmet_requirement(rule_result, graph, context),
        };
        self.frame.bind_variable(name, Value::Absent(AbsenceReason::Failed(Some(error.to_owned()))), 0);
        self.frame.unhandled_failures.insert(name.clone(), format!("a requirement was not met: {error}"));
        self.advance_op();
        Ok(None)
    }
}
