//! The response that an agent receives after each operation.

use serde::Serialize;
use serde_json::{Map, Value as Json};
use tramline_types::{
    graph::{RuleVerdict, disassemble_graph},
    trace::{ActionOutcomeTrace, RunEndReason},
};

use super::{AgentRun, AgentState, ExpectedOperation};
use crate::interpreter::{Run, RunContext, RunError};

#[derive(Debug, Default, Serialize)]
pub struct AgentResponse {
    pub status: AgentStatus,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deviation: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    results: Vec<AgentActionResult>,
    /// The verdict of the frame that was just returned from.
    #[serde(skip_serializing_if = "Option::is_none")]
    verdict: Option<RuleVerdict>,
    #[serde(skip_serializing_if = "Option::is_none")]
    unmet: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    ending: Option<RunEndReason>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub say: Vec<String>,
    /// The messages of the previous operation, for an agent that may have missed them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub said_before: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub goals: Vec<Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    program: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    frame: Option<AgentFrameView>,
    #[serde(skip_serializing_if = "Json::is_null")]
    next: Json,
    #[serde(skip)]
    pub customer_prompt: Option<CustomerPromptRef>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum AgentStatus {
    #[default]
    Idle,
    Running,
    Waiting,
    Ended,
    HandedOff,
}

/// A prompt that must be sent to the customer directly, bypassing the agent.
#[derive(Clone, Debug)]
pub struct CustomerPromptRef {
    /// Identifies the run and question, so that a late answer cannot apply to a different question.
    pub question_id: String,
    pub input_kind: PromptInputKind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PromptInputKind {
    Choice,
    Text,
    Secret,
}

#[derive(Debug, Serialize)]
struct AgentActionResult {
    action: String,
    outcome: Option<ActionOutcomeTrace>,
}

#[derive(Debug, Serialize)]
struct AgentFrameView {
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<usize>,
    values: Map<String, Json>,
}

impl AgentState {
    /// The response contains both the whole program and its top frame. The caller retains one of them.
    pub(crate) fn build_response(
        &self,
        expected: &ExpectedOperation,
        run: Option<&Run>,
        context: &RunContext,
    ) -> Result<AgentResponse, RunError> {
        let last_result = self.last_result.clone();
        let (status, ending) = match expected {
            ExpectedOperation::Start => (AgentStatus::Idle, None),
            ExpectedOperation::Close(end_reason) => (AgentStatus::Ended, Some(*end_reason)),
            ExpectedOperation::Wait => (AgentStatus::Waiting, None),
            _ => (AgentStatus::Running, None),
        };
        let mut response = AgentResponse {
            status,
            deviation: last_result.deviation,
            results: last_result
                .actions
                .into_iter()
                .map(|(action, outcome)| AgentActionResult { action, outcome })
                .collect(),
            verdict: last_result.verdict,
            unmet: last_result.unmet_rule,
            ending,
            said_before: last_result.messages,
            note: last_result
                .is_detached
                .then(|| "The goal now waits, and the engine will finish it by itself.".into()),
            next: expected.to_json(),
            ..AgentResponse::default()
        };
        if let Some((agent_run, run)) = self.run.as_ref().zip(run) {
            let frames = disassemble_graph(&context.get_graph(&agent_run.version)?, &|version| {
                context.graphs.get_graph(version)
            });
            let mut frame_view = agent_run.build_frame_view(run, context)?;
            frame_view.text = frames.iter().find(|frame| frame.name == frame_view.name).map(|frame| frame.text.clone());
            let listings: Vec<String> =
                frames.iter().map(|frame| format!("[{}]\n{}", frame.name, frame.text)).collect();
            response.frame = Some(frame_view);
            response.program = Some(listings.join("\n\n"));
        }
        Ok(response)
    }
}

impl AgentRun {
    fn build_frame_view(&self, run: &Run, context: &RunContext) -> Result<AgentFrameView, RunError> {
        let agent_frame = self.stack.last().cloned().unwrap_or_default();
        let stack = run.build_stack_view(context)?;
        let (line, values) = match self.get_top_frame(&stack) {
            Some(top_frame) if top_frame.is_private => (None, Map::new()),
            Some(top_frame) => (
                (top_frame.name == top_frame.graph.name).then_some(top_frame.node() + 1),
                run.get_frame_values(top_frame),
            ),
            None => (None, agent_frame.evidence),
        };
        Ok(AgentFrameView { name: agent_frame.name, text: None, line, values })
    }
}

impl AgentResponse {
    /// Removes the program listing, leaving only the top frame.
    pub fn retain_top_frame(&mut self) {
        self.program = None;
    }

    /// Removes the top frame's text, leaving the agent's position and, if `should_include_program` is set, the whole
    /// program.
    pub fn retain_program(&mut self, should_include_program: bool) {
        if !should_include_program {
            self.program = None;
        }
        if let Some(frame) = &mut self.frame {
            frame.text = None;
        }
    }

    /// Whether the operation was a deviation, or released an action that did not succeed.
    pub fn is_error(&self) -> bool {
        self.deviation.is_some()
            || self.results.iter().any(|result| !matches!(result.outcome, Some(ActionOutcomeTrace::Done(_))))
    }
}
