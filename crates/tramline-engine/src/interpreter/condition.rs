//! Branch selection: rule and code arms in order, then one `judge` call for the sentence arms, then `Otherwise`.

use tramline_types::{
    graph::{Arm, ArmCondition, Graph, Node},
    model_call::{JudgeRequest, JudgeResult},
    trace::TraceEvent,
    value::{TextTemplate, Value, ValuePath},
};

use super::{
    HandoffCause, PauseState, Run, RunContextMut, RunEffect, RunError, compute_fingerprint, evaluate::Evaluator,
};

impl Run {
    pub(super) fn select_arm(
        &mut self,
        arms: &[Arm],
        graph: &Graph,
        context: &mut RunContextMut,
    ) -> Result<(), RunError> {
        for (index, arm) in arms.iter().enumerate() {
            let ArmCondition::Rule(predicate) = &arm.condition else { continue };
            let is_match = Evaluator::new(&self.frame.variables, graph, &context.base).evaluate_predicate(predicate)?;
            if !self.frame.unhandled_failures.is_empty() {
                predicate.visit_handled_failures(is_match, &mut |name| {
                    self.frame.unhandled_failures.remove(name);
                });
            }
            if is_match {
                return self.enter_arm(Some(index), graph, context);
            }
        }
        if iter_sentence_arms(arms).next().is_none() {
            return self.enter_arm(None, graph, context);
        }
        self.begin_judging();
        Ok(())
    }

    /// Returns the `judge` request, unless the journal has a cached result for it.
    pub(super) fn build_judge_request(
        &mut self,
        graph: &Graph,
        context: &mut RunContextMut,
    ) -> Result<Option<RunEffect>, RunError> {
        let request = self.collect_judge_inputs(graph, context)?;
        match self.journal.take_cached_verdict(self.hash_judge_request(&request)) {
            Some(judge_result) => self.apply_judge_result(judge_result, context).map(|()| None),
            None => Ok(Some(RunEffect::Judge(request))),
        }
    }

    pub fn apply_judge_result(
        &mut self,
        judge_result: JudgeResult,
        context: &mut RunContextMut,
    ) -> Result<(), RunError> {
        let graph = self.get_current_graph(&context.base)?;
        let arm = match judge_result {
            JudgeResult::Holds(sentence_index) => {
                iter_sentence_arms(self.get_arms(&graph)?).nth(sentence_index).map(|(index, _)| Some(index))
            }
            JudgeResult::NoneHolds => Some(None),
            JudgeResult::Unknown => None,
        };
        match (arm, self.pause()) {
            (Some(arm), _) => {
                let request_hash = self.hash_judge_request(&self.collect_judge_inputs(&graph, context)?);
                self.journal.record_verdict(request_hash, judge_result);
                self.enter_arm(arm, &graph, context)
            }
            // The customer is never asked for detail inside a rule, since they could argue the rule into holding.
            (None, _) if self.is_in_rule() => {
                self.return_unknown(format!("the model could not judge {}", graph.name), &graph, context)
            }
            (None, PauseState::Judging { detail: None }) => self.pause_for_detail(&context.base),
            (None, _) => {
                let step = self.frame.step.unwrap_or_default();
                Err(RunError::with_generic_message(
                    format!("could not tell which branch of {} step {step} applies", graph.name),
                    &context.base,
                )
                .with_cause(HandoffCause::UndecidedBranch))
            }
        }
    }

    fn collect_judge_inputs(&self, graph: &Graph, context: &RunContextMut) -> Result<JudgeRequest, RunError> {
        let evaluator = Evaluator::new(&self.frame.variables, graph, &context.base);
        let mut request = JudgeRequest::default();
        for (_, sentence) in iter_sentence_arms(self.get_arms(graph)?) {
            request.sentences.push(sentence.to_string());
            for path in sentence.iter_placeholders() {
                let fact = (path.to_string(), evaluator.format_fact(path)?);
                if !request.facts.contains(&fact) {
                    request.facts.push(fact);
                }
            }
            // A sentence that references no variable can only be about the customer's messages.
            if sentence.iter_placeholders().next().is_none() && graph.rule.is_none() {
                request.messages.clone_from(&self.recent_messages);
            }
        }
        // A rule is judged only on the evidence in its own frame.
        if graph.rule.is_some() {
            let is_evidence = |(name, value): &(&String, &Value)| !name.starts_with('#') && !value.is_absent();
            for (name, value) in self.frame.variables.iter().filter(is_evidence) {
                if !matches!(value, Value::Secret(_)) && request.facts.iter().all(|(fact_name, _)| fact_name != name) {
                    request.facts.push((name.clone(), evaluator.format_fact(&ValuePath::from_variable(name))?));
                }
            }
        }
        if let PauseState::Judging { detail: Some(detail) } = self.pause()
            && request.messages.last() != Some(detail)
        {
            request.messages.push(detail.clone());
        }
        Ok(request)
    }

    fn hash_judge_request(&self, request: &JudgeRequest) -> u64 {
        compute_fingerprint((self.hash_location(), &request.sentences, &request.facts))
    }

    fn get_arms<'g>(&self, graph: &'g Graph) -> Result<&'g [Arm], RunError> {
        match graph.nodes.get(self.frame.location.node) {
            Some(Node::Condition { arms, .. }) => Ok(arms),
            _ => Err(self.frame.location.build_location_error(graph)),
        }
    }

    fn enter_arm(&mut self, arm: Option<usize>, graph: &Graph, context: &mut RunContextMut) -> Result<(), RunError> {
        let node = self.frame.location.node;
        let Some(Node::Condition { step, arms, otherwise }) = graph.nodes.get(node) else {
            return Err(self.frame.location.build_location_error(graph));
        };
        let exit = arm.and_then(|index| arms.get(index)).map_or(otherwise, |arm| &arm.exit);
        let procedure = graph.name.clone();
        let label = exit.label.clone();
        context.output.record_event(TraceEvent::Arm { procedure, step: step.number, node, arm, label });
        self.jump_to_node(exit.goto);
        Ok(())
    }
}

fn iter_sentence_arms(arms: &[Arm]) -> impl Iterator<Item = (usize, &TextTemplate)> {
    arms.iter().enumerate().filter_map(|(index, arm)| match &arm.condition {
        ArmCondition::Sentence(sentence) => Some((index, sentence)),
        ArmCondition::Rule(_) => None,
    })
}
