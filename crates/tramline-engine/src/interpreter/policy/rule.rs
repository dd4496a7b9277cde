//! Calls a rule and returns its result to the caller.

use tramline_types::{
    graph::{Graph, RuleVerdict, Version},
    trace::{RunEndReason, VerdictSource},
    value::{Fields, Value, json},
};

use super::{FramePolicyState, MaskedValues, RuleRefusal, RuleResult, evidence::EvidenceDependency};
use crate::interpreter::{
    Run, RunContextMut, RunEffect, RunError, add_period,
    call::{compute_remember_key, is_sealed},
    compute_fingerprint,
    run::{OpLocation, StackFrame, mask_variables},
};

impl Run {
    pub(super) fn call_rule(
        &mut self,
        version: &Version,
        rule: &Graph,
        inputs: Fields,
        context: &mut RunContextMut,
    ) -> Result<(), RunError> {
        let description = rule.rule.as_ref().map(|rule| rule.description.clone());
        let masked_inputs = inputs.iter().map(|(name, value)| (name.clone(), json::encode_masked(value))).collect();
        self.record_audit_call(rule.name.clone(), description, masked_inputs, context.output);
        let cached = match self.get_established_result(version, rule, &inputs, context) {
            Some(rule_result) => Some((rule_result, VerdictSource::Established)),
            None => self
                .reuse_rule_result(version, &inputs, context)
                .map(|rule_result| (rule_result, VerdictSource::Reused)),
        };
        if let Some((rule_result, source)) = cached {
            self.record_audit_return(&rule_result, source, MaskedValues::new(), context.output);
            return self.deliver_rule_result(rule_result, context);
        }
        // Every question in the frame depends on this hash, so a cached answer is never reused for another rule or
        // other inputs.
        let rule_hash = compute_fingerprint((
            version,
            inputs.values().filter(|input| !input.contains_secret()).collect::<Vec<_>>(),
        ));
        let frame = StackFrame {
            location: OpLocation { version: Some(version.clone()), ..OpLocation::default() },
            dependency_hashes: [("#rule".to_owned(), rule_hash)].into(),
            variables: inputs,
            sealed_from: is_sealed(rule).then_some((self.journal.answers.len(), self.journal.reads.len())),
            policy_state: FramePolicyState {
                rule_checkpoint: Some(self.create_evidence_checkpoint()),
                ..FramePolicyState::default()
            },
            ..StackFrame::default()
        };
        self.callers.push(std::mem::replace(&mut self.frame, frame));
        Ok(())
    }

    /// Returns the result of a rule with `Remember:` that this customer has already met for `inputs`.
    fn get_established_result(
        &mut self,
        version: &Version,
        rule: &Graph,
        inputs: &Fields,
        context: &RunContextMut,
    ) -> Option<RuleResult> {
        rule.result_ttl?;
        let key = compute_remember_key(version, inputs);
        let Value::List(mut results) = context.ledger.get_remembered(&key, context.base.now)? else { return None };
        self.evidence.add_dependency(EvidenceDependency::Established(key));
        Some(RuleResult::Holds {
            result: results.pop(),
            refusal: RuleRefusal::new(RuleVerdict::Holds, rule, inputs, &context.base),
        })
    }

    /// Executes `/holds`, `/fails` or `/unknown`.
    pub(in crate::interpreter) fn execute_verdict(
        &mut self,
        verdict: RuleVerdict,
        graph: &Graph,
        context: &mut RunContextMut,
    ) -> Result<Option<RunEffect>, RunError> {
        let refusal = RuleRefusal::new(verdict, graph, &self.frame.variables, &context.base);
        let rule_result = match (self.frame.unhandled_failures.values().next(), verdict) {
            (Some(failure), _) => RuleResult::Unknown(failure.clone()),
            (None, RuleVerdict::Unknown) => RuleResult::Unknown(format!("{} could not tell", graph.name)),
            (None, RuleVerdict::Fails) => RuleResult::Fails(refusal),
            (None, RuleVerdict::Holds) if !self.is_in_rule() => {
                return Ok(Some(RunEffect::Ended(RunEndReason::Completed)));
            }
            (None, RuleVerdict::Holds) => {
                let result = graph.returns.first().and_then(|(name, _)| self.frame.variables.get(name)).cloned();
                return self.return_from_rule(RuleResult::Holds { result, refusal }, graph, context).map(|()| None);
            }
        };
        self.handle_unmet_requirement(rule_result, graph, context)
    }

    /// Returns an unknown result from the current rule, so that other rules can still decide the requirement.
    pub(in crate::interpreter) fn return_unknown(
        &mut self,
        reason: String,
        graph: &Graph,
        context: &mut RunContextMut,
    ) -> Result<(), RunError> {
        self.return_from_rule(RuleResult::Unknown(reason), graph, context)
    }

    pub(super) fn return_from_rule(
        &mut self,
        mut rule_result: RuleResult,
        graph: &Graph,
        context: &mut RunContextMut,
    ) -> Result<(), RunError> {
        let (Some(checkpoint), Some(version), Some(caller)) =
            (self.frame.policy_state.rule_checkpoint, self.frame.location.version.clone(), self.callers.pop())
        else {
            return Err(self.frame.location.build_location_error(graph));
        };
        let mut frame = std::mem::replace(&mut self.frame, caller);
        self.clear_pause();
        let inputs: Fields =
            graph.parameters.iter().filter_map(|(name, _)| frame.variables.remove_entry(name)).collect();
        if let Some(refusal) = rule_result.get_refusal_mut() {
            refusal.redact_rule_evidence(graph);
        }
        if let RuleResult::Fails(refusal) = &mut rule_result {
            refusal.attribute_to_rule(graph, &inputs, &context.base);
        }
        self.record_audit_return(
            &rule_result,
            VerdictSource::Checked,
            mask_variables(&frame.variables),
            context.output,
        );
        if let Some((answer_count, _)) = frame.sealed_from {
            self.journal.answers.truncate(answer_count);
        }
        if matches!(rule_result, RuleResult::Holds { .. })
            && graph.attempt_limit.is_some()
            && checkpoint.has_asked_since(self)
        {
            context.ledger.remove_attempt(&graph.name);
        }
        let key = graph
            .result_ttl
            .map(|period| (compute_remember_key(&version, &inputs), period))
            .filter(|(key, _)| !key.is_empty());
        if let RuleResult::Holds { result, .. } = &rule_result
            && let Some((key, period)) = key
            && let Some((_, read_count)) = frame.sealed_from
        {
            let results = Value::List(Vec::from_iter(result.clone()));
            context.ledger.remember_result(key.clone(), results, add_period(context.base.now, period));
            self.journal.reads.truncate(read_count);
            self.evidence.establish_rule(checkpoint, key);
        } else {
            self.cache_rule_result(version, graph, inputs, rule_result.clone(), checkpoint, &context.base);
        }
        self.deliver_rule_result(rule_result, context)
    }

    fn deliver_rule_result(&mut self, rule_result: RuleResult, context: &mut RunContextMut) -> Result<(), RunError> {
        let Some(check) = &mut self.frame.policy_state.requirement_check else {
            return self.complete_policy_check(rule_result, context);
        };
        check.rule_result = Some(rule_result);
        Ok(())
    }
}
