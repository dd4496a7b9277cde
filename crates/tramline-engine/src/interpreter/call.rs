//! Sub-procedure calls: the call stack and remembered results.

use std::collections::BTreeMap;

use tramline_types::{
    graph::{Expr, Graph, Op, Version},
    trace::RunEndReason,
    value::{Fields, Value, json},
};

use super::{
    Run, RunContextMut, RunEffect, RunError, add_period, ask, compute_fingerprint,
    evaluate::Evaluator,
    ledger::compute_dedupe_key,
    run::{OpLocation, StackFrame},
};

impl Run {
    pub(super) fn execute_call(
        &mut self,
        op: &Op,
        procedure: &str,
        inputs: &BTreeMap<String, Expr>,
        graph: &Graph,
        context: &mut RunContextMut,
    ) -> Result<(), RunError> {
        let version = graph.calls.get(procedure).ok_or_else(|| self.frame.location.build_location_error(graph))?;
        let callee = context.base.get_graph(version)?;
        let evaluator = Evaluator::new(&self.frame.variables, graph, &context.base);
        let variables =
            evaluator.evaluate_inputs(callee.parameters.iter().map(|(name, value_type)| (name, value_type)), inputs)?;
        let dependency_hash = self.hash_dependencies(op);
        let is_callee_sealed = is_sealed(&callee);
        if is_callee_sealed {
            let remembered_results = if callee.result_ttl.is_some() {
                context.ledger.get_remembered(&compute_remember_key(version, &variables), context.base.now)
            } else {
                None
            };
            if let Some(Value::List(results)) =
                self.journal.take_cached_answer(self.hash_location(), dependency_hash).or(remembered_results)
            {
                return self.bind_call_results(results, None, graph);
            }
        }
        let frame = StackFrame {
            location: OpLocation { version: Some(version.clone()), ..OpLocation::default() },
            dependency_hashes: variables.keys().map(|name| (name.clone(), dependency_hash)).collect(),
            variables,
            sealed_from: is_callee_sealed.then_some((self.journal.answers.len(), self.journal.reads.len())),
            ..StackFrame::default()
        };
        self.callers.push(std::mem::replace(&mut self.frame, frame));
        Ok(())
    }

    pub(super) fn finish_frame(
        &mut self,
        graph: &Graph,
        context: &mut RunContextMut,
    ) -> Result<Option<RunEffect>, RunError> {
        self.frame.check_unhandled_failures(None, &context.base)?;
        if graph.rule.is_some() {
            return Err(RunError::Internal(format!("{} ended without a verdict", graph.name)));
        }
        let Some(caller) = self.callers.pop() else { return Ok(Some(RunEffect::Ended(RunEndReason::Completed))) };
        let callee = std::mem::replace(&mut self.frame, caller);
        let build_unset_error = |name| RunError::Internal(format!("{} ended without @{name}", graph.name));
        let results = graph
            .returns
            .iter()
            .map(|(name, _)| callee.variables.get(name).cloned().ok_or_else(|| build_unset_error(name)));
        let results: Vec<Value> = results.collect::<Result<_, _>>()?;
        let caller_graph = self.get_current_graph(&context.base)?;

        let Some((answer_count, read_count)) = callee.sealed_from else {
            let dependency_hashes =
                graph.returns.iter().map(|(name, _)| callee.dependency_hashes.get(name).copied().unwrap_or_default());
            return self.bind_call_results(results, Some(dependency_hashes.collect()), &caller_graph).map(|()| None);
        };
        self.journal.answers.truncate(answer_count);
        self.journal.reads.truncate(read_count);
        // Returning "no" or an absent value is a failed attempt: the attempt still counts, and the result is not
        // remembered.
        if !results.iter().any(|result| result.is_absent() || *result == Value::YesNo(false)) {
            context.ledger.remove_attempt(&graph.name);
            if let (Some(period), Some(version), Op::Call { inputs, .. }) =
                (graph.result_ttl, &callee.location.version, self.frame.location.get_op(&caller_graph)?)
            {
                let evaluator = Evaluator::new(&self.frame.variables, &caller_graph, &context.base);
                let inputs = evaluator
                    .evaluate_inputs(graph.parameters.iter().map(|(name, value_type)| (name, value_type)), inputs)
                    .unwrap_or_default();
                let expires_at = add_period(context.base.now, period);
                context.ledger.remember_result(
                    compute_remember_key(version, &inputs),
                    Value::List(results.clone()),
                    expires_at,
                );
            }
        }
        self.bind_call_results(results, None, &caller_graph).map(|()| None)
    }

    /// Binds the results of a call. If `dependency_hashes` is `None`, the call is sealed and its results replace its
    /// answers in the journal.
    fn bind_call_results(
        &mut self,
        results: Vec<Value>,
        dependency_hashes: Option<Vec<u64>>,
        graph: &Graph,
    ) -> Result<(), RunError> {
        let op = self.frame.location.get_op(graph)?;
        let dependency_hashes = dependency_hashes.unwrap_or_else(|| {
            self.record_answer(self.hash_dependencies(op), Value::List(results.clone()), None);
            results.iter().map(|result| compute_fingerprint(result.get_identity())).collect()
        });
        for ((name, value), dependency_hash) in
            op.get_assigned_variables().into_iter().zip(results).zip(dependency_hashes)
        {
            self.frame.bind_variable(name, value, dependency_hash);
        }
        self.advance_op();
        Ok(())
    }
}

/// A replay never re-enters an identity check, because its secret has been erased and its attempts are counted.
pub(super) fn is_sealed(graph: &Graph) -> bool {
    graph.result_ttl.is_some() || graph.attempt_limit.is_some() || ask::iter_ask_ops(graph).any(ask::is_secret_question)
}

pub(super) fn compute_remember_key(version: &Version, inputs: &Fields) -> String {
    // All secrets mask to the same text, so a result that depends on a secret gets the empty key, which is never
    // stored.
    if inputs.values().any(Value::contains_secret) {
        return String::new();
    }
    let identities: Vec<_> = inputs.values().map(|input| json::encode_masked(input.get_identity())).collect();
    compute_dedupe_key(&version.0, &serde_json::Value::from(identities).to_string())
}
