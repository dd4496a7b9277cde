//! Executes a learned skill, including its guards and proposals, which wait for staff.

mod budget;

use std::collections::BTreeMap;

use jiff::Timestamp;
use tramline_types::{
    graph::{ArmCondition, Expr, Graph, Node, Op, SkillCall, SkillOp, Version},
    model_call::JudgeResult,
    review::{Review, ReviewDecision, SkillGrant},
    trace::{
        AnswerMethod, RunEndReason,
        skill::{
            PendingReview, ReviewSubject, SkillDiagnosticCode, SkillEndReason, SkillRunEvent, SkillRunReport,
            SkillRunState,
        },
    },
    value::{Fields, TextTemplate, Value, ValuePath, ValueType, json},
};

use super::{
    ConfirmationResult, PauseState, Run, RunContextMut, RunEffect, RunError, SkillDenial, TurnOutput,
    evaluate::Evaluator,
    ledger::compute_dedupe_key,
    run::{OpLocation, StackFrame},
};

const CUSTOMER_INPUT_REQUIRED_MESSAGE: &str = "its policy needs an answer that only the customer can give";

impl TurnOutput {
    /// Formats for staff the message that the customer would have received when a policy refused the run.
    pub fn format_policy_refusal(&self) -> String {
        format!("its policy does not allow it: {}", self.lines.last().map_or("", |line| &line.text))
    }
}

impl Run {
    /// Creates a standalone run of a skill, outside any procedure.
    pub fn from_skill(id: String, graph: &Graph, version: Version, inputs: Fields, skill_state: SkillRunState) -> Self {
        let mut run = Self::new(id, graph, version, inputs);
        run.frame.skill_state = Some(Box::new(skill_state));
        run.checkpoint_journal();
        run
    }

    /// Returns the state of the skill that the run is executing.
    pub fn get_skill_state(&self) -> Option<&SkillRunState> {
        self.iter_frames().find_map(|frame| frame.skill_state.as_deref())
    }

    pub fn get_skill_state_mut(&mut self) -> Option<&mut SkillRunState> {
        self.callers.iter_mut().chain([&mut self.frame]).find_map(|frame| frame.skill_state.as_deref_mut())
    }

    pub fn build_skill_report(&self) -> Option<SkillRunReport> {
        Some(SkillRunReport {
            state: self.get_skill_state()?.clone(),
            values: self.collect_variables(),
            end_reason: None,
        })
    }

    /// Returns the graph version of the skill that the procedure has started, which no published version references.
    pub(crate) fn get_skill_version(&self) -> Option<&Version> {
        self.iter_frames().find(|frame| frame.skill_state.is_some())?.location.version.as_ref()
    }

    /// Advances a run that has no customer to ask: staff approval, or the skill's trust stage, replaces the
    /// confirmation. Returns `RunEffect::AwaitCustomer` only at a guard or a proposal.
    pub fn advance_for_staff(&mut self, context: &mut RunContextMut) -> Result<RunEffect, RunError> {
        loop {
            match (self.advance(context)?, self.pause()) {
                (RunEffect::AwaitCustomer, PauseState::Confirmation { .. }) => {
                    if let ConfirmationResult::End(end_reason) =
                        self.confirm_writes(AnswerMethod::Code, Timestamp::MIN, context)?
                    {
                        return Ok(RunEffect::Ended(end_reason));
                    }
                }
                (RunEffect::AwaitCustomer, pause) if *pause != PauseState::Staff => {
                    return Err(RunError::with_generic_message(CUSTOMER_INPUT_REQUIRED_MESSAGE, &context.base));
                }
                // A rule writes only in order to ask the customer something, for example by sending a code.
                (RunEffect::Write(_), _) if self.is_checking() => {
                    return Err(RunError::with_generic_message(CUSTOMER_INPUT_REQUIRED_MESSAGE, &context.base));
                }
                (RunEffect::Judge(_), _) => self.apply_judge_result(JudgeResult::Unknown, context)?,
                (effect, _) => return Ok(effect),
            }
        }
    }

    /// Applies the result of `RunEffect::Skill`: the grant, or the reason that it was denied.
    pub(crate) fn begin_skill(
        &mut self,
        grant_result: Result<SkillGrant, SkillDenial>,
        context: &mut RunContextMut,
    ) -> Result<(), RunError> {
        let graph = self.get_current_graph(&context.base)?;
        let call = self.get_skill_call(&graph)?;
        let build_error = |reason: &str| {
            RunError::with_generic_message(format!("the skill {} cannot be used: {reason}", call.skill), &context.base)
        };
        let grant = grant_result.map_err(|denial| build_error(&denial.reason))?;
        let skill_graph = context.base.get_graph(&grant.version)?;
        let is_same_binding = |declared: &(String, ValueType), (name, value_type): &(String, ValueType)| {
            declared.0 == *name && declared.1.strip_optional() == value_type.strip_optional()
        };
        let is_compatible = skill_graph.parameters.len() == call.parameters.len()
            && call.parameters.iter().all(|parameter| skill_graph.parameters.contains(parameter))
            && call
                .results
                .iter()
                .all(|result| skill_graph.returns.iter().any(|declared| is_same_binding(declared, &result.from)));
        if !is_compatible {
            return Err(build_error("its inputs or results differ from those in actions.toml"));
        }
        if self.get_skill_state().is_some() {
            return Err(build_error("another is running"));
        }
        let evaluator = Evaluator::new(&self.frame.variables, &graph, &context.base);
        let variables = evaluator
            .evaluate_inputs(call.parameters.iter().map(|(name, value_type)| (name, value_type)), &call.inputs)?;
        let question_number = self.allocate_question_number();
        let id = compute_dedupe_key(self.id(), &question_number.to_string())[..16].to_owned();
        let location = OpLocation { version: Some(grant.version.clone()), ..OpLocation::default() };
        let frame = StackFrame {
            location,
            variables,
            skill_state: Some(Box::new(SkillRunState::new(id, grant))),
            ..StackFrame::default()
        };
        self.callers.push(std::mem::replace(&mut self.frame, frame));
        Ok(())
    }

    fn get_skill_call<'g>(&self, graph: &'g Graph) -> Result<&'g SkillCall, RunError> {
        match self.get_skill_op(graph)? {
            SkillOp::Start(call) => Ok(call),
            _ => Err(self.frame.location.build_location_error(graph)),
        }
    }

    fn get_skill_op<'g>(&self, graph: &'g Graph) -> Result<&'g SkillOp, RunError> {
        let Op::Skill(op) = self.frame.location.get_op(graph)? else {
            return Err(self.frame.location.build_location_error(graph));
        };
        Ok(op)
    }

    fn get_frame_skill_state(&mut self, graph: &Graph) -> Result<&mut SkillRunState, RunError> {
        self.frame.skill_state.as_deref_mut().ok_or_else(|| self.frame.location.build_location_error(graph))
    }

    pub(super) fn execute_skill_op(
        &mut self,
        op: &SkillOp,
        graph: &Graph,
        context: &mut RunContextMut,
    ) -> Result<Option<RunEffect>, RunError> {
        match op {
            SkillOp::Start(call) => return Ok(Some(RunEffect::Skill(call.skill.clone()))),
            SkillOp::Enter => self.enter_node(graph, context)?,
            SkillOp::Guard { condition, question, answer_type, .. } => {
                if Evaluator::new(&self.frame.variables, graph, &context.base).evaluate_predicate(condition)? {
                    let question = self.format_for_staff(question, &self.frame.variables, graph, context);
                    self.wait_for_staff(
                        ReviewSubject::Guard { question, answer_type: answer_type.to_string() },
                        graph,
                        context,
                    )?;
                } else {
                    self.advance_op();
                }
            }
            SkillOp::Prepare { tool, inputs } => return self.prepare_call(tool, inputs, graph, context),
            SkillOp::NoArm => return Err(self.fail_skill(SkillDiagnosticCode::NoArm, "no arm matched", context)),
            SkillOp::Finish => return self.finish_skill(SkillEndReason::Completed, context),
        }
        Ok(None)
    }

    fn prepare_call(
        &mut self,
        tool: &str,
        inputs: &BTreeMap<String, Expr>,
        graph: &Graph,
        context: &mut RunContextMut,
    ) -> Result<Option<RunEffect>, RunError> {
        let Some(action) = graph.actions.get(tool) else {
            return Err(self.fail_skill(
                SkillDiagnosticCode::UnwiredTool,
                format!("the catalog has no tool `{tool}`"),
                context,
            ));
        };
        if action.as_write().is_some() && self.get_frame_skill_state(graph)?.is_guard_denied {
            return self.finish_skill(SkillEndReason::Vetoed, context);
        }
        let parameters = action.inputs.iter().map(|(name, value_type)| (name, value_type));
        let values =
            match Evaluator::new(&self.frame.variables, graph, &context.base).evaluate_inputs(parameters, inputs) {
                Ok(values) => values,
                Err(error) => {
                    let skill_error = self.fail_skill(SkillDiagnosticCode::MissingArgument, error.to_string(), context);
                    return Err(skill_error.with_cause(error.get_cause()));
                }
            };
        if self.get_frame_skill_state(graph)?.is_supervised {
            let confirm = action.as_write().and_then(|write| write.confirm.as_ref());
            let summary = confirm.map(|confirm| self.format_for_staff(confirm, &values, graph, context));
            let args = action.encode_arguments(&values, &graph.types);
            self.wait_for_staff(ReviewSubject::Proposal { tool: tool.to_owned(), args, summary }, graph, context)?;
        } else {
            self.advance_op();
        }
        self.frame
            .variables
            .extend(values.into_iter().map(|(name, value)| (SkillOp::get_argument_variable(&name), value)));
        Ok(None)
    }

    /// Shows a missing value to staff as "(nothing)", whereas a customer would not be sent the text at all.
    fn format_for_staff(&self, text: &TextTemplate, values: &Fields, graph: &Graph, context: &RunContextMut) -> String {
        let formatter = context.base.build_formatter(&graph.types);
        let format_path = |path: &ValuePath| {
            Ok::<_, ()>(formatter.format_value(&path.get(values)).unwrap_or_else(|| "(nothing)".into()))
        };
        formatter.format_template(text, format_path).unwrap_or_default()
    }

    fn wait_for_staff(
        &mut self,
        subject: ReviewSubject,
        graph: &Graph,
        context: &RunContextMut,
    ) -> Result<(), RunError> {
        self.pause_for_staff(&context.base)?;
        self.get_frame_skill_state(graph)?.pending_review =
            Some(PendingReview { number: self.get_question_number(), subject });
        Ok(())
    }

    /// Whether `review` refers to the guard or proposal that the run is waiting at.
    pub(crate) fn is_awaiting_review(&self, review: &Review) -> bool {
        *self.pause() == PauseState::Staff
            && self.get_question_number() == review.question_number
            && self.get_skill_state().is_some_and(|skill_state| skill_state.id == review.run)
    }

    /// Applies a review for which `Run::is_awaiting_review` is true.
    pub fn apply_review(
        &mut self,
        Review { performed_by, decision, .. }: Review,
        context: &mut RunContextMut,
    ) -> Result<(), RunError> {
        let graph = self.get_current_graph(&context.base)?;
        let subject =
            self.get_frame_skill_state(&graph)?.pending_review.take().map(|pending_review| pending_review.subject);
        let event = match (self.get_skill_op(&graph)?, subject, decision) {
            (.., ReviewDecision::End(end_reason)) => return Err(self.end_skill(end_reason, context)),
            (
                SkillOp::Guard { target, .. },
                Some(ReviewSubject::Guard { question, .. }),
                ReviewDecision::Answer(value),
            ) => {
                self.get_frame_skill_state(&graph)?.is_guard_denied |= value == Value::YesNo(false);
                let answer = json::encode_masked(&value);
                if let Some(name) = target {
                    self.frame.variables.insert(name.clone(), value);
                }
                SkillRunEvent::Answered { question, answer, performed_by }
            }
            (SkillOp::Prepare { tool, .. }, _, ReviewDecision::Approve(mut edits)) => {
                edits.retain(|name, value| {
                    self.frame.variables.insert(SkillOp::get_argument_variable(name), value.clone()).as_ref()
                        != Some(value)
                });
                self.get_frame_skill_state(&graph)?.is_edited |= !edits.is_empty();
                SkillRunEvent::Approved {
                    tool: tool.clone(),
                    edited_arguments: edits.into_keys().collect(),
                    performed_by,
                }
            }
            _ => return Err(self.frame.location.build_location_error(&graph)),
        };
        self.get_frame_skill_state(&graph)?.events.push(event);
        self.advance_op();
        Ok(())
    }

    fn finish_skill(
        &mut self,
        end_reason: SkillEndReason,
        context: &mut RunContextMut,
    ) -> Result<Option<RunEffect>, RunError> {
        let skill_state = self.get_skill_state();
        let is_guard_denied = skill_state.is_some_and(|skill_state| skill_state.is_guard_denied);
        let has_written = skill_state
            .into_iter()
            .flat_map(|skill_state| &skill_state.events)
            .any(|event| matches!(event, SkillRunEvent::Called { key: Some(_), .. }));
        self.end_skill(end_reason, context);
        let Some(caller) = self.callers.pop() else { return Ok(Some(RunEffect::Ended(RunEndReason::Completed))) };
        let skill_frame = std::mem::replace(&mut self.frame, caller);
        let graph = self.get_current_graph(&context.base)?;
        let call = self.get_skill_call(&graph)?;
        for result in &call.results {
            let value = skill_frame.variables.get(&result.from.0).cloned().unwrap_or(Value::MISSING);
            self.frame.bind_variable(&result.target, value, self.get_question_number().into());
        }
        self.advance_op();
        // A procedure that does not test the result would tell the customer that the skill succeeded.
        if is_guard_denied && !self.is_result_tested_next(call, &graph) {
            return Err(RunError::without_message(format!("staff said no in the skill {}", call.skill)));
        }
        // The write checkpointed the journal inside the skill, and a replay cannot re-enter a skill run that has ended.
        if has_written {
            let reads = std::mem::take(&mut self.journal.reads);
            self.checkpoint_journal();
            self.journal.reads = reads;
        }
        Ok(None)
    }

    /// Whether the next node to execute is a branch on one of the skill's results.
    fn is_result_tested_next(&self, call: &SkillCall, graph: &Graph) -> bool {
        let mut node = self.frame.location.node;
        let mut op_index = self.frame.location.op_index;
        while let Some(Node::Instruction { ops, next, .. }) = graph.nodes.get(node)
            && ops.len() <= op_index
        {
            node = *next;
            op_index = 0;
        }
        let Some(Node::Condition { arms, .. }) = graph.nodes.get(node) else { return false };
        let mut is_tested = false;
        for arm in arms {
            if let ArmCondition::Rule(predicate) = &arm.condition {
                predicate.visit_used_variables(&mut |name| {
                    is_tested |= call.results.iter().any(|result| result.target == name)
                });
            }
        }
        is_tested
    }
}
