//! Steps an external agent through a run.
//!
//! The interpreter executes the run like any other. This module only pauses it wherever an operation from the agent is
//! expected, and compares the actual operation with the expected one. An agent therefore controls when the run
//! continues, but never what it does. Once an action is released, its policy check, confirmation and call follow with
//! no operation in between.

mod error;
mod expected;
mod operations;
mod response;
mod tools;
mod values;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};
use tramline_types::{
    graph::{NodeId, RuleVerdict, Version},
    trace::{ActionOutcomeTrace, RuleAuditEntry, RunEndReason, TraceEvent},
};

use crate::interpreter::{OutputLine, Run};
pub use error::InvalidGoal;
pub(crate) use expected::ExpectedOperation;
pub(crate) use operations::AgentDirective;
pub use operations::{AgentGoal, AgentOperation, AgentRequest};
pub use response::{AgentResponse, AgentStatus, CustomerPromptRef, PromptInputKind};
pub use tools::{AgentTool, CONTROL_TOOL_NAME, INSTRUCTIONS, OPERATIONS, build_goal_input_schema};

const MAX_RESULT_MESSAGES: usize = 20;

/// An agent's state in a conversation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct AgentState {
    /// Set from `start` until `complete` or `fail`.
    #[serde(rename = "pursuit", skip_serializing_if = "Option::is_none")]
    run: Option<AgentRun>,
    #[serde(rename = "last")]
    last_result: AgentOperationResult,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct AgentRun {
    goal: String,
    #[serde(rename = "run")]
    run_id: String,
    version: Version,
    /// The frames that the agent has called and not returned from. The run may be one call or return ahead.
    stack: Vec<AgentFrame>,
    /// Location of the top frame when the agent called its action. Cleared when the frame advances.
    #[serde(rename = "released")]
    released_location: Option<(NodeId, usize)>,
    #[serde(rename = "ending")]
    end_reason: Option<RunEndReason>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct AgentFrame {
    name: String,
    is_private: bool,
    /// `verdict` and `evidence` are set once a rule has concluded.
    verdict: Option<RuleVerdict>,
    evidence: Map<String, Json>,
}

/// The result of the last operation. It is stored so that it can be resent to an agent that missed the response.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct AgentOperationResult {
    deviation: Option<String>,
    verdict: Option<RuleVerdict>,
    /// The actions that the operation released, each with its outcome once available.
    actions: Vec<(String, Option<ActionOutcomeTrace>)>,
    /// The rule that refused the customer.
    #[serde(rename = "unmet")]
    unmet_rule: Option<String>,
    #[serde(rename = "said")]
    messages: Vec<String>,
    #[serde(rename = "is_let_go")]
    is_detached: bool,
}

impl AgentState {
    pub(crate) fn owns_run(&self, run: &Run) -> bool {
        self.run.as_ref().is_some_and(|agent_run| agent_run.run_id == run.id())
    }

    pub(crate) fn has_run(&self) -> bool {
        self.run.is_some()
    }

    /// Detaches a run that has started a `/wait`. It continues without the agent, which may have disconnected by the
    /// time it resumes.
    pub(crate) fn detach_run(&mut self) {
        self.run = None;
        self.last_result.is_detached = true;
    }

    /// Records the conversation's new `events` and `lines`. `is_running` is whether the goal's run still exists.
    pub(crate) fn record_output(&mut self, events: &[TraceEvent], lines: &[OutputLine], is_running: bool) {
        let Some(agent_run) = self.run.as_mut().filter(|agent_run| agent_run.end_reason.is_none()) else { return };
        for line in lines {
            if self.last_result.messages.len() < MAX_RESULT_MESSAGES && !self.last_result.messages.contains(&line.text)
            {
                self.last_result.messages.push(line.text.clone());
            }
        }
        for event in events {
            match event {
                TraceEvent::Read(call) | TraceEvent::Wrote(call) => {
                    let mut pending_actions =
                        self.last_result.actions.iter_mut().filter(|(_, outcome)| outcome.is_none());
                    if let Some((_, outcome)) = pending_actions.find(|(action, _)| *action == call.action) {
                        *outcome = Some(call.outcome.clone());
                    }
                }
                TraceEvent::Audit(audit) if audit.procedure == agent_run.goal => match &audit.entry {
                    RuleAuditEntry::Return { frame, verdict, evidence, .. } => {
                        if let Some(agent_frame) =
                            agent_run.stack.iter_mut().find(|agent_frame| agent_frame.name == *frame)
                        {
                            agent_frame.verdict = Some(*verdict);
                            agent_frame.evidence = if agent_frame.is_private { Map::new() } else { evidence.clone() };
                        }
                    }
                    RuleAuditEntry::Refused { rule } => self.last_result.unmet_rule = Some(rule.clone()),
                    RuleAuditEntry::Call { .. } => {}
                },
                TraceEvent::Ended { procedure, end_reason } if *procedure == agent_run.goal && !is_running => {
                    agent_run.end_reason = Some(*end_reason);
                }
                _ => {}
            }
        }
    }
}
