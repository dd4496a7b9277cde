//! The trace of a turn: the inbound messages, the path that the run took, model usage and the replies. It also serves
//! as the transcript. Secrets are masked before they are traced.

pub mod skill;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use utoipa::ToSchema;

use crate::{
    graph::{NodeId, RuleVerdict, Version},
    message::{MessageContent, Reply},
    model_call::{ModelCallKind, ModelUsage},
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct TurnTrace {
    pub at: Timestamp,
    pub events: Vec<TraceEvent>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub replies: Vec<Reply>,
    /// The sequence numbers of the WhatsApp messages that the turn queued, used to find the text for a failed delivery
    /// status.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub outbox: Vec<u64>,
    /// `None` for a partial entry, stored mid-turn before a write or a slow read. The next entry continues the same
    /// turn.
    #[serde(rename = "rest")]
    pub end_state: Option<TurnEndState>,
}

/// The state of the conversation at the end of a turn.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum TurnEndState {
    Idle,
    Waiting {
        procedure: String,
        step: u32,
        #[serde(rename = "on")]
        awaited: AwaitedInput,
    },
    HandedOff,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum AwaitedInput {
    /// The answer for this variable.
    Answer(String),
    Confirmation,
    /// More detail from the customer, after `judge` returned unknown.
    Detail,
    Phone,
    /// The answer to a skill's guard, which only staff can give.
    Staff,
    /// The end of a `/wait`.
    Time,
    /// The external event with this name.
    Event(String),
}

/// An event that occurs without a customer message, or a change to the customer's opt-out preference.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum SchedulerEvent {
    #[serde(rename = "waits")]
    WaitStarted {
        until: Timestamp,
        event: Option<String>,
    },
    Received {
        event: String,
        data: Json,
    },
    /// An external system requested this run.
    Requested {
        procedure: String,
        inputs: serde_json::Map<String, Json>,
        key: Option<String>,
        at: Timestamp,
    },
    Reminded,
    TimedOut {
        variable: String,
    },
    Scheduled {
        procedure: String,
        key: Option<String>,
        at: Timestamp,
    },
    Unscheduled {
        key: String,
    },
    OptedOut,
    OptedIn,
    /// Not sent, because the customer has opted out.
    Withheld {
        text: String,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum TraceEvent {
    /// A message from the customer. A tap includes the title of its option.
    #[serde(rename = "heard")]
    MessageReceived(MessageContent),
    Staff {
        #[serde(rename = "by")]
        performed_by: String,
        #[serde(rename = "did")]
        command: StaffCommand,
    },
    Undelivered {
        #[serde(rename = "why")]
        reason: String,
    },
    Started {
        procedure: String,
        version: Version,
    },
    /// The run was replayed from its last write, or from its start, to re-evaluate its branches.
    Replayed {
        procedure: String,
    },
    Step {
        procedure: String,
        step: u32,
    },
    /// `arm` is a 0-based index, or `None` if no test matched.
    Arm {
        procedure: String,
        step: u32,
        #[schema(value_type = usize)]
        node: NodeId,
        arm: Option<usize>,
        label: Option<String>,
    },
    Answered {
        variable: String,
        value: Json,
        #[serde(rename = "by")]
        method: AnswerMethod,
    },
    Read(ActionCallTrace),
    /// The customer was asked to confirm these actions.
    #[serde(rename = "froze")]
    ConfirmationRequested {
        actions: Vec<String>,
    },
    Confirmed {
        #[serde(rename = "by")]
        method: AnswerMethod,
    },
    Declined,
    Wrote(ActionCallTrace),
    Model {
        call: ModelCallKind,
        answer: Json,
        usage: ModelUsage,
    },
    Repair(RepairKind),
    #[serde(rename = "timing")]
    Scheduler(SchedulerEvent),
    Audit(RuleAudit),
    /// An operation by an external agent. `target` is the goal, frame, action or variable that the agent named, or its
    /// reason for failing.
    #[serde(rename = "moved")]
    AgentOperation {
        op: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        target: Option<String>,
        /// How the operation differs from the expected one.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        deviation: Option<String>,
    },
    #[schema(value_type = Object)]
    Skill(Box<skill::SkillTraceEvent>),
    Ended {
        procedure: String,
        #[serde(rename = "how")]
        end_reason: RunEndReason,
    },
    HandedOff {
        reason: String,
    },
    /// The engine resumed control of the conversation because staff were inactive.
    #[serde(rename = "took_back")]
    HandoffExpired,
}

/// One entry in the audit trail of rules. Within a run, every call is matched by a return, and the reads and answers
/// between the two are its evidence.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct RuleAudit {
    /// The run's top-level procedure.
    pub procedure: String,
    pub entry: RuleAuditEntry,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = RuleEntry)]
pub enum RuleAuditEntry {
    /// A call to a rule, an action's policy or a large group.
    Call {
        frame: String,
        #[serde(rename = "wording", default, skip_serializing_if = "Option::is_none")]
        description: Option<String>,
        #[schema(value_type = Object)]
        inputs: serde_json::Map<String, Json>,
    },
    /// `verdict` is the frame's own verdict, before any `not` is applied.
    Return {
        frame: String,
        verdict: RuleVerdict,
        #[serde(rename = "why", default, skip_serializing_if = "Option::is_none")]
        reason: Option<String>,
        source: VerdictSource,
        #[schema(value_type = Object)]
        evidence: serde_json::Map<String, Json>,
    },
    /// The customer was refused with this rule's refusal message.
    Refused { rule: String },
}

/// The source of a rule's verdict.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = VerdictSource)]
pub enum VerdictSource {
    Checked,
    /// Reused from earlier in this run, because its evidence is still fresh.
    Reused,
    /// Cached by `Remember:`.
    Established,
    /// The run ended or was replayed before the rule finished.
    Interrupted,
}

/// How a reply was converted to a value.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum AnswerMethod {
    Tap,
    Code,
    Model,
    /// Provided by the customer before the question was asked.
    Volunteered,
    /// Cached from before the run was replayed.
    #[serde(rename = "kept")]
    Cached,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ActionCallTrace {
    pub action: String,
    /// The values that the request was rendered from, keyed by placeholder name in the catalog, such as `order.id`.
    pub payload: serde_json::Map<String, Json>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    pub outcome: ActionOutcomeTrace,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ActionOutcomeTrace {
    Done(Json),
    Failed {
        error: Option<String>,
        #[serde(rename = "why")]
        reason: String,
    },
    Unknown {
        #[serde(rename = "why")]
        reason: String,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum RunEndReason {
    Completed,
    Declined,
    /// Stopped by the customer.
    Stopped,
    /// Ended by a `/stop`, or by a rule that was not met.
    #[serde(rename = "turned_away")]
    Refused,
    AlreadyDone,
    HandedOff,
    Abandoned,
    /// Its version's runs were stopped.
    Withdrawn,
    /// Replaced or unscheduled by its key.
    Cancelled,
    /// The run had a question for a customer who has opted out.
    OptedOut,
    /// The run failed before it sent the customer anything, so only staff were notified.
    Failed,
}

/// How the engine handled a message that was not a direct answer.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum RepairKind {
    Menu,
    /// A request that matched no procedure.
    Unmatched,
    WhichRequest,
    Resumed,
    Changed,
    WhichChange,
    TooLateToChange,
    NothingToChange,
    WhichCancel,
    #[serde(rename = "really_stop")]
    ConfirmStop,
    Repeated,
    Waited,
    Helped,
    Refused,
    #[serde(rename = "small_talk")]
    Chitchat,
    OutOfScope,
    NotUnderstood,
    Unreadable,
    OutOfBounds,
    #[serde(rename = "old_option")]
    StaleOption,
    /// A yes that arrived before its question, or that only a model classified as a yes.
    UncountedYes,
    /// A yes with another message queued after it.
    #[serde(rename = "overtaken")]
    Preempted,
    Expired,
    ReadsChanged,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum StaffCommand {
    Reply(String),
    /// A reply written in the WhatsApp Business app, and therefore already delivered.
    Echo(String),
    Claim,
    Release,
    /// Records whether the write with this idempotency key was applied.
    Settle {
        key: String,
        #[serde(rename = "made")]
        is_applied: bool,
    },
    /// Marks the undelivered messages as handled.
    Dismiss,
    StopRuns(Vec<Version>),
}

/// One message of a transcript.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct TranscriptMessage {
    pub at: Timestamp,
    pub from: MessageAuthor,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum MessageAuthor {
    Customer,
    Engine,
    Staff,
}

impl TurnTrace {
    /// Merges each partial entry with the following entries of the same turn.
    pub fn merge_partial(entries: impl IntoIterator<Item = TurnTrace>) -> Vec<TurnTrace> {
        let mut turns: Vec<TurnTrace> = Vec::new();
        for entry in entries {
            match turns.last_mut().filter(|turn| turn.end_state.is_none()) {
                Some(turn) => {
                    turn.events.extend(entry.events);
                    turn.replies.extend(entry.replies);
                    turn.outbox.extend(entry.outbox);
                    turn.end_state = entry.end_state;
                }
                None => turns.push(entry),
            }
        }
        turns
    }

    pub fn has_content(&self) -> bool {
        !self.events.is_empty() || !self.replies.is_empty()
    }

    pub fn iter_transcript(&self) -> impl Iterator<Item = TranscriptMessage> {
        let inbound_messages = self.events.iter().filter_map(|event| match event {
            TraceEvent::MessageReceived(content) => Some((MessageAuthor::Customer, describe_content(content))),
            TraceEvent::Staff { command: StaffCommand::Reply(text) | StaffCommand::Echo(text), .. } => {
                Some((MessageAuthor::Staff, text.clone()))
            }
            _ => None,
        });
        let replies = self.replies.iter().map(|reply| (MessageAuthor::Engine, reply.to_plain_text()));
        inbound_messages.chain(replies).map(|(from, text)| TranscriptMessage { at: self.at, from, text })
    }
}

/// Formats a customer's message as one line of a transcript.
pub fn describe_content(content: &MessageContent) -> String {
    match content {
        MessageContent::Text(text) | MessageContent::Tap { title: Some(text), .. } => text.clone(),
        MessageContent::Tap { title: None, .. } => "[tap]".into(),
        MessageContent::File { file, caption: None } => format!("[{}]", file.mime_type),
        MessageContent::File { file, caption: Some(caption) } => format!("[{}] {caption}", file.mime_type),
        MessageContent::Location(location) => format!("[location {}, {}]", location.latitude, location.longitude),
        MessageContent::VoiceTranscript(text) => format!("[voice] {text}"),
        MessageContent::Edit(text) => format!("[edited] {text}"),
        MessageContent::Other(kind) | MessageContent::Notice(kind) => format!("[{kind}]"),
        MessageContent::Opened => "[opened the chat]".into(),
        MessageContent::Revoked => "[deleted a message]".into(),
    }
}
