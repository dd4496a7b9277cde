//! Agent operations: parsed from tool calls, compared with the expected operation, and recorded in the trace.

use std::fmt::Display;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};
use tramline_types::{
    graph::{RuleVerdict, Version},
    message::{Customer, MessageContent},
    model_call::JudgeResult,
    trace::{RunEndReason, TraceEvent},
    value::{Fields, Value},
};

use super::{
    AgentFrame, AgentOperationResult, AgentRun, AgentState, CONTROL_TOOL_NAME, ExpectedOperation, InvalidGoal,
    OPERATIONS, error::Deviation, values,
};
use crate::interpreter::{OpenQuestion, Run, RunContext, TurnOutput};

/// Names and reasons are the only agent-supplied text that reaches the trace.
const MAX_NAME_CHARS: usize = 64;
const MAX_REASON_CHARS: usize = 500;
/// Fits four WhatsApp messages of maximum length, in any script.
const MAX_ARGUMENTS_BYTES: usize = 64 << 10;

/// An operation, and the customer identity asserted by whoever started the server.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AgentRequest {
    pub customer: Customer,
    #[serde(rename = "made")]
    pub operation: AgentOperation,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AgentOperation {
    /// A `start` with no goal, which changes nothing.
    Show,
    Start(AgentGoal),
    Call {
        frame: Option<String>,
    },
    /// `verdict` is only the agent's claim.
    Return {
        verdict: Option<RuleVerdict>,
    },
    SelectBranch {
        branch: Json,
    },
    EmitArtifact {
        name: Option<String>,
        value: Json,
    },
    Complete,
    Fail {
        reason: String,
        handoff: bool,
    },
    /// `standalone_goal` is set for an action that is a goal by itself.
    Act {
        action: String,
        arguments: Map<String, Json>,
        #[serde(rename = "alone")]
        standalone_goal: Option<Result<AgentGoal, InvalidGoal>>,
    },
    /// A tool call that is not a valid operation in any state.
    Malformed {
        op: String,
        #[serde(rename = "why")]
        reason: String,
    },
    /// The customer's own answer to a prompt, which no tool call can produce. A `content` of `None` declines the
    /// prompt.
    Reply {
        #[serde(rename = "prompt")]
        question_id: String,
        content: Option<MessageContent>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AgentGoal {
    pub name: String,
    pub version: Version,
    pub inputs: Fields,
}

/// The change that an operation requests from the conversation.
pub(crate) enum AgentDirective {
    Continue,
    /// `should_release_action` immediately releases the single action that the goal consists of.
    Start {
        goal: AgentGoal,
        should_release_action: bool,
    },
    Answer(Box<OpenQuestion>, Value),
    Branch(JudgeResult),
    /// Ends the goal's run, if it has not ended.
    Stop {
        run_id: Option<String>,
        handoff: Option<String>,
    },
}

fn sanitize_text(text: &str, max_chars: usize) -> String {
    text.chars().filter(|character| !character.is_control()).take(max_chars).collect()
}

impl AgentOperation {
    /// `resolve_goal` returns the goal with the given name and inputs, if the agent has one. `resolve_action_goal` does
    /// the same for a standalone action.
    pub fn from_tool_call<E: Display>(
        tool: &str,
        mut arguments: Map<String, Json>,
        resolve_goal: impl Fn(&str, &Map<String, Json>) -> Option<Result<AgentGoal, E>>,
        resolve_action_goal: impl Fn(&str, &Map<String, Json>) -> Option<Result<AgentGoal, E>>,
    ) -> Self {
        let get_text = |field: &str| arguments.get(field)?.as_str().map(str::trim).filter(|text| !text.is_empty());
        let get_name =
            |field: &str| get_text(field).map(|name| sanitize_text(name.trim_start_matches('@'), MAX_NAME_CHARS));
        let op = sanitize_text(
            if tool == CONTROL_TOOL_NAME { get_text("op").unwrap_or(tool) } else { tool },
            MAX_NAME_CHARS,
        );
        let to_malformed = |reason: String| Self::Malformed { op: op.clone(), reason };
        if serde_json::to_string(&arguments).unwrap_or_default().len() > MAX_ARGUMENTS_BYTES {
            return to_malformed(format!("the arguments are larger than {MAX_ARGUMENTS_BYTES} bytes"));
        }
        match (tool == CONTROL_TOOL_NAME, op.as_str()) {
            (false, _) => {
                let standalone_goal = resolve_action_goal(tool, &arguments)
                    .map(|goal| goal.map_err(|error| InvalidGoal { reason: error.to_string() }));
                Self::Act { action: op, arguments, standalone_goal }
            }
            (_, "start") => {
                let Some(name) = get_text("goal") else { return Self::Show };
                let inputs = arguments.get("inputs").and_then(Json::as_object).cloned().unwrap_or_default();
                match resolve_goal(name, &inputs) {
                    Some(Ok(goal)) => Self::Start(goal),
                    Some(Err(error)) => to_malformed(error.to_string()),
                    None => to_malformed("that is not one of the agent's goals".into()),
                }
            }
            (_, "call") => Self::Call { frame: get_name("frame") },
            (_, "return") => match Option::deserialize(arguments.get("verdict").unwrap_or(&Json::Null)) {
                Ok(verdict) => Self::Return { verdict },
                Err(_) => to_malformed("a verdict is holds, fails or unknown".into()),
            },
            (_, "select_branch") => Self::SelectBranch { branch: arguments.remove("branch").unwrap_or_default() },
            (_, "emit_artifact") => match (get_name("name"), arguments.remove("value")) {
                (name, Some(value)) => Self::EmitArtifact { name, value },
                (_, None) => to_malformed("emit_artifact needs a value".into()),
            },
            (_, "complete") => Self::Complete,
            (_, "fail") => Self::Fail {
                reason: sanitize_text(get_text("reason").unwrap_or_default(), MAX_REASON_CHARS),
                handoff: arguments.get("handoff").is_some_and(|handoff| *handoff == true || *handoff == "true"),
            },
            _ => to_malformed(format!("op must be one of {}", OPERATIONS.join(", "))),
        }
    }

    /// Returns the version of the graph that the operation may start a run of.
    pub fn get_goal_version(&self) -> Option<&Version> {
        match self {
            Self::Start(goal) | Self::Act { standalone_goal: Some(Ok(goal)), .. } => Some(&goal.version),
            _ => None,
        }
    }

    /// Returns the operation's name and target. The trace records no agent-supplied value, since an unexpected one may
    /// be a secret.
    fn describe_for_trace(&self) -> (String, Option<String>) {
        let (op, target) = match self {
            Self::Show | Self::Reply { .. } => ("start", None),
            Self::Start(goal) => ("start", Some(goal.name.clone())),
            Self::Call { frame } => ("call", frame.clone()),
            Self::Return { .. } => ("return", None),
            Self::SelectBranch { .. } => ("select_branch", None),
            Self::EmitArtifact { name, .. } => ("emit_artifact", name.clone()),
            Self::Complete => ("complete", None),
            Self::Fail { reason, .. } => ("fail", Some(reason.clone()).filter(|reason| !reason.is_empty())),
            Self::Act { action, .. } => ("action", Some(action.clone())),
            Self::Malformed { op, .. } => (op.as_str(), None),
        };
        (op.to_owned(), target)
    }
}

impl AgentState {
    /// Applies `operation` if it is the expected one, and otherwise only records a deviation.
    pub(crate) fn apply_operation(
        &mut self,
        operation: AgentOperation,
        expected: ExpectedOperation,
        context: &RunContext,
        output: &mut TurnOutput,
    ) -> Option<AgentDirective> {
        let (op, target) = operation.describe_for_trace();
        self.last_result = AgentOperationResult::default();
        let directive = match self.resolve_directive(operation, expected, context) {
            Ok(directive) => Some(directive),
            Err(deviation) => {
                self.last_result.deviation = Some(deviation.to_string());
                None
            }
        };
        output.record_event(TraceEvent::AgentOperation { op, target, deviation: self.last_result.deviation.clone() });
        directive
    }

    /// Whether `operation` only requests the current frame again.
    pub(crate) fn is_show_request(&self, operation: &AgentOperation, run: Option<&Run>) -> bool {
        match operation {
            AgentOperation::Start(goal) => goal.inputs.is_empty() && run.is_some_and(|run| run.procedure == goal.name),
            other => *other == AgentOperation::Show,
        }
    }

    /// Called when a frame is shown again: the last operation's results are repeated, but its deviation is not.
    pub(crate) fn clear_deviation(&mut self) {
        self.last_result.deviation = None;
    }

    /// Called when the customer has replied to the messages, so the agent no longer needs them.
    pub(crate) fn clear_messages(&mut self) {
        self.last_result.messages.clear();
    }

    pub(crate) fn begin_run(&mut self, run: &Run, should_release_action: bool) {
        self.run = Some(AgentRun {
            goal: run.procedure.clone(),
            run_id: run.id().to_owned(),
            version: run.version.clone(),
            stack: vec![AgentFrame { name: run.procedure.clone(), ..AgentFrame::default() }],
            released_location: should_release_action.then_some((0, 0)),
            end_reason: None,
        });
    }

    fn resolve_directive(
        &mut self,
        operation: AgentOperation,
        expected: ExpectedOperation,
        context: &RunContext,
    ) -> Result<AgentDirective, Deviation> {
        let expectation = expected.describe_expectation();
        match (operation, expected, &mut self.run) {
            (AgentOperation::Malformed { reason, .. }, ..) => return Err(Deviation::Malformed { reason }),
            (AgentOperation::Start(goal), ExpectedOperation::Start | ExpectedOperation::Close(_), _) => {
                return Ok(AgentDirective::Start { goal, should_release_action: false });
            }
            (AgentOperation::Start(_), _, Some(AgentRun { goal, .. })) => {
                return Err(Deviation::GoalInProgress { goal: goal.clone(), expectation });
            }
            (
                AgentOperation::Act { standalone_goal: Some(goal), action, .. },
                ExpectedOperation::Start | ExpectedOperation::Close(_),
                _,
            ) => {
                let goal = goal?;
                self.last_result.actions = vec![(action, None)];
                return Ok(AgentDirective::Start { goal, should_release_action: true });
            }
            (AgentOperation::Fail { reason, handoff }, _, agent_run) => {
                let description = if reason.is_empty() { "no reason given".into() } else { reason };
                let handoff = handoff.then(|| format!("the agent asked for a person: {description}"));
                return Ok(AgentDirective::Stop {
                    run_id: agent_run.take().map(|agent_run| agent_run.run_id),
                    handoff,
                });
            }
            (AgentOperation::Complete, ExpectedOperation::Close(RunEndReason::Completed), agent_run) => {
                *agent_run = None
            }
            (AgentOperation::Call { frame }, ExpectedOperation::Call(view), Some(agent_run))
                if frame.as_ref().is_none_or(|name| *name == view.name) =>
            {
                agent_run.stack.push(AgentFrame {
                    name: view.name,
                    is_private: view.is_private,
                    ..AgentFrame::default()
                });
            }
            (AgentOperation::Return { verdict: claimed }, ExpectedOperation::Return, Some(agent_run)) => {
                let returned_frame = agent_run.stack.pop().unwrap_or_default();
                self.last_result.verdict = returned_frame.verdict;
                if claimed.zip(returned_frame.verdict).is_some_and(|(claimed, actual)| claimed != actual) {
                    self.last_result.deviation =
                        Some(format!("the verdict claimed for {} is not the one found", returned_frame.name));
                }
            }
            (
                AgentOperation::Act { action, arguments, .. },
                ExpectedOperation::Act { calls, location },
                Some(agent_run),
            ) => {
                let call = calls
                    .first()
                    .filter(|call| call.action.name == action)
                    .ok_or(Deviation::UnexpectedOperation { expectation })?;
                values::check_arguments(call, &arguments)?;
                agent_run.released_location = Some(location);
                self.last_result.actions = calls.iter().map(|call| (call.action.name.clone(), None)).collect();
            }
            (AgentOperation::EmitArtifact { name, value }, ExpectedOperation::Answer(question), _)
                if name.as_ref().is_none_or(|name| *name == question.variable) =>
            {
                return values::decode_answer(&question, &value, context)
                    .map(|value| AgentDirective::Answer(question, value));
            }
            (AgentOperation::SelectBranch { branch }, ExpectedOperation::Branch(sentences), _) => {
                return match values::parse_number(&branch).filter(|branch| *branch <= sentences.len()) {
                    Some(branch) => Ok(AgentDirective::Branch(
                        branch.checked_sub(1).map_or(JudgeResult::NoneHolds, JudgeResult::Holds),
                    )),
                    None => Err(Deviation::InvalidBranch { branch_count: sentences.len() }),
                };
            }
            _ => return Err(Deviation::UnexpectedOperation { expectation }),
        }
        Ok(AgentDirective::Continue)
    }
}
