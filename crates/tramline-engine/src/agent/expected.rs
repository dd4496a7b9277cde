//! Determines the expected agent operation, and pauses the run until the agent performs it.

use serde_json::{Value as Json, json};
use tramline_types::{
    graph::{ActionCall, ArmCondition, Node, NodeId, Op},
    trace::RunEndReason,
    value::Value,
};

use super::{AgentRun, AgentState, CONTROL_TOOL_NAME, values};
use crate::interpreter::{FrameView, OpenQuestion, PauseState, Run, RunContext, RunContextMut, RunEffect, RunError};

pub(crate) enum ExpectedOperation {
    Start,
    Call(FrameView),
    Return,
    /// One read, or the writes that share one confirmation.
    Act {
        calls: Vec<ActionCall>,
        location: (NodeId, usize),
    },
    Answer(Box<OpenQuestion>),
    /// The sentences to choose among.
    Branch(Vec<String>),
    Close(RunEndReason),
    /// No operation is expected: the engine is executing, or is waiting for the customer, staff or a timer.
    Wait,
}

impl AgentState {
    /// Advances the goal's run until it needs an effect or an operation from the agent.
    pub(crate) fn advance_run(&mut self, run: &mut Run, context: &mut RunContextMut) -> Result<RunEffect, RunError> {
        run.advance_until(context, |run, context| {
            let Some(agent_run) = &mut self.run else { return Ok(false) };
            let stack = run.build_stack_view(context)?;
            if agent_run.get_top_frame(&stack).map(|top_frame| top_frame.location) != agent_run.released_location {
                agent_run.released_location = None;
            }
            Ok(!matches!(agent_run.get_expected_operation(run, stack, context)?, ExpectedOperation::Wait))
        })
    }

    /// `run` is the goal's run, or `None` once it has ended.
    pub(crate) fn get_expected_operation(
        &self,
        run: Option<&Run>,
        context: &RunContext,
    ) -> Result<ExpectedOperation, RunError> {
        match (&self.run, run) {
            (None, _) => Ok(ExpectedOperation::Start),
            (Some(agent_run), None) => {
                Ok(ExpectedOperation::Close(agent_run.end_reason.unwrap_or(RunEndReason::HandedOff)))
            }
            (Some(agent_run), Some(run)) => {
                agent_run.get_expected_operation(run, run.build_stack_view(context)?, context)
            }
        }
    }
}

impl AgentRun {
    /// Returns the agent's top frame, unless the run has already returned from it.
    pub(super) fn get_top_frame<'s>(&self, stack: &'s [FrameView]) -> Option<&'s FrameView> {
        let common_frames = stack.get(..self.stack.len())?;
        let is_prefix = common_frames.iter().zip(&self.stack).all(|(view, agent_frame)| view.name == agent_frame.name);
        if is_prefix { common_frames.last() } else { None }
    }

    fn get_expected_operation(
        &self,
        run: &Run,
        mut stack: Vec<FrameView>,
        context: &RunContext,
    ) -> Result<ExpectedOperation, RunError> {
        let Some(top_frame) = self.get_top_frame(&stack) else { return Ok(ExpectedOperation::Return) };
        let is_deeper = stack.len() > self.stack.len();
        if top_frame.is_private || self.released_location.is_some() {
            return Ok(ExpectedOperation::Wait);
        }
        if matches!(top_frame.get_op(), Some(Op::Read(_) | Op::Write(_))) {
            // Errors from evaluating the inputs are left for the interpreter to report.
            let calls = if is_deeper { Vec::new() } else { run.peek_action_calls(context).unwrap_or_default() };
            // A call with a secret is made immediately, so that the secret is not stored while waiting for the agent.
            let has_secret = calls.iter().flat_map(|call| call.inputs.values()).any(Value::contains_secret);
            return Ok(if calls.is_empty() || has_secret {
                ExpectedOperation::Wait
            } else {
                ExpectedOperation::Act { calls, location: top_frame.location }
            });
        }
        if is_deeper {
            return Ok(ExpectedOperation::Call(stack.swap_remove(self.stack.len())));
        }
        Ok(match (run.pause(), top_frame.graph.nodes.get(top_frame.node())) {
            (PauseState::Judging { .. }, Some(Node::Condition { arms, .. })) if !top_frame.is_checking => {
                let sentences = arms.iter().filter_map(|arm| match &arm.condition {
                    ArmCondition::Sentence(sentence) => Some(sentence.to_string()),
                    ArmCondition::Rule(_) => None,
                });
                ExpectedOperation::Branch(sentences.collect())
            }
            _ => match run.get_open_question(context)? {
                Some(question) if !question.is_secret() => ExpectedOperation::Answer(Box::new(question)),
                _ => ExpectedOperation::Wait,
            },
        })
    }
}

impl ExpectedOperation {
    /// Describes the expected operation in the JSON that the agent receives.
    pub(super) fn to_json(&self) -> Json {
        let describe_op = |op: &str| json!({ "tool": CONTROL_TOOL_NAME, "op": op });
        let (mut description, extra_fields) = match self {
            Self::Start => (describe_op("start"), json!({})),
            Self::Call(view) => (describe_op("call"), json!({ "frame": view.name })),
            Self::Return => (describe_op("return"), json!({})),
            Self::Act { calls, .. } => {
                let mut call_descriptions = calls
                    .iter()
                    .map(|call| json!({ "tool": call.action.name, "arguments": values::format_arguments(call) }));
                let first_call = call_descriptions.next().unwrap_or_default();
                let other_calls = call_descriptions.collect::<Vec<_>>();
                (first_call, if other_calls.is_empty() { json!({}) } else { json!({ "also_makes": other_calls }) })
            }
            Self::Answer(question) => (describe_op("emit_artifact"), values::describe_question(question)),
            Self::Branch(sentences) => {
                let branches =
                    (1..).zip(sentences).map(|(branch, sentence)| json!({ "branch": branch, "if": sentence }));
                let otherwise = json!({ "branch": 0, "if": "none of these is true" });
                (describe_op("select_branch"), json!({ "branches": branches.chain([otherwise]).collect::<Vec<_>>() }))
            }
            Self::Close(RunEndReason::Completed) => (describe_op("complete"), json!({})),
            Self::Close(_) => (describe_op("fail"), json!({})),
            Self::Wait => return Json::Null,
        };
        if let (Json::Object(fields), Json::Object(extra_fields)) = (&mut description, extra_fields) {
            fields.extend(extra_fields);
        }
        description
    }

    /// Describes the expected operation in a deviation message, for the trace and the agent.
    pub(super) fn describe_expectation(&self) -> String {
        let expected = match self {
            Self::Start => return "no goal has been started".into(),
            Self::Wait => return "no move is due from the agent".into(),
            Self::Call(view) => format!("call {}", view.name),
            Self::Return => "return".into(),
            Self::Act { calls, .. } => {
                calls.iter().take(1).map(|call| format!("the tool {}", call.action.name)).collect()
            }
            Self::Answer(question) => format!("emit_artifact for {}", question.variable),
            Self::Branch(_) => "select_branch".into(),
            Self::Close(RunEndReason::Completed) => "complete".into(),
            Self::Close(_) => "fail".into(),
        };
        format!("the move that is due is {expected}")
    }
}
