//! The state of one skill run: its events, its budget usage, its pending review and its end reason.

mod budget;
mod diagnostic;

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};

use super::TraceEvent;
use crate::review::SkillGrant;
pub use budget::{BudgetUsage, BudgetViolation, SkillBudget};
pub use diagnostic::{SkillDiagnostic, SkillDiagnosticCode};

/// Stored with the interpreter's state while a skill runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SkillRunState {
    pub id: String,
    pub skill: String,
    #[serde(rename = "life")]
    pub incarnation_id: String,
    pub budget: SkillBudget,
    #[serde(rename = "spent")]
    pub usage: BudgetUsage,
    /// Whether each action must first be proposed to a person.
    #[serde(rename = "supervised")]
    pub is_supervised: bool,
    #[serde(rename = "edited")]
    pub is_edited: bool,
    /// Whether a yes/no guard was answered no.
    #[serde(rename = "overturned")]
    pub is_guard_denied: bool,
    /// The id of the current skill node, and its index in the lowered graph.
    pub node: Option<(String, usize)>,
    #[serde(rename = "notes")]
    pub events: Vec<SkillRunEvent>,
    #[serde(rename = "waiting")]
    pub pending_review: Option<PendingReview>,
    /// When the current action started.
    #[serde(rename = "busy_since")]
    pub action_started_at: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[schema(as = SkillNote)]
pub enum SkillRunEvent {
    Answered {
        question: String,
        answer: Json,
        #[serde(rename = "by")]
        performed_by: String,
    },
    Approved {
        tool: String,
        #[serde(rename = "edited")]
        edited_arguments: Vec<String>,
        #[serde(rename = "by")]
        performed_by: String,
    },
    Called {
        tool: String,
        payload: Map<String, Json>,
        key: Option<String>,
        failure: Option<String>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[schema(as = SkillWaiting)]
pub struct PendingReview {
    /// A review must include this number, so that a duplicate submission cannot also answer the next question.
    pub number: u32,
    #[serde(flatten)]
    pub subject: ReviewSubject,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[schema(as = SkillAsks)]
pub enum ReviewSubject {
    Guard {
        question: String,
        #[serde(rename = "type")]
        answer_type: String,
    },
    /// `summary` is the catalog's confirmation text, if the tool is a write that has one.
    Proposal { tool: String, args: Map<String, Json>, summary: Option<String> },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[schema(as = SkillEnd)]
pub enum SkillEndReason {
    Completed,
    /// The run reached a write after a guard was answered no.
    Vetoed,
    Rejected {
        #[serde(rename = "by")]
        performed_by: String,
    },
    /// The run reached a write that had already been applied.
    AlreadyDone,
    /// Not a failure of the skill: the customer declined or left, or the skill was retired.
    Cancelled {
        #[serde(rename = "why")]
        reason: String,
    },
    #[serde(rename = "breach")]
    BudgetExceeded(BudgetViolation),
    Error(SkillDiagnostic),
}

/// A skill run as shown to staff. It is also the evidence kept for a failed run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SkillRunReport {
    #[serde(rename = "watch")]
    pub state: SkillRunState,
    pub values: Map<String, Json>,
    #[serde(rename = "end")]
    pub end_reason: Option<SkillEndReason>,
}

/// An action that staff ran for a customer, or that a skill ran with their authorization.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StaffActionCall {
    #[serde(rename = "request")]
    pub request_id: String,
    #[serde(rename = "by")]
    pub performed_by: String,
    /// The skill that requested the action. If `None`, the action is part of a demonstration.
    pub skill: Option<String>,
    pub tool: String,
    /// The arguments, with secrets masked.
    pub args: Map<String, Json>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(tag = "outcome", rename_all = "snake_case")]
#[schema(as = ActionResult)]
pub enum StaffActionOutcome {
    Done {
        result: Json,
    },
    Failed {
        #[serde(rename = "why")]
        reason: String,
    },
    Unknown {
        #[serde(rename = "why")]
        reason: String,
    },
    AlreadyDone,
    /// The action was never sent.
    Refused {
        #[serde(rename = "why")]
        reason: String,
    },
}

/// The events that skills and staff actions add to a conversation's trace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(clippy::large_enum_variant, reason = "`TraceEvent` boxes this enum")]
pub enum SkillTraceEvent {
    Run(Box<SkillRunReport>),
    #[serde(rename = "deed")]
    StaffAction(StaffActionCall, StaffActionOutcome),
}

impl TraceEvent {
    pub fn as_skill_report(&self) -> Option<&SkillRunReport> {
        let Self::Skill(skill_event) = self else { return None };
        if let SkillTraceEvent::Run(report) = &**skill_event { Some(report) } else { None }
    }
}

impl SkillEndReason {
    /// Returns whether this end reason demotes the skill by one trust stage.
    pub fn is_failure(&self) -> bool {
        matches!(self, Self::BudgetExceeded(_) | Self::Error(_))
    }
}

impl fmt::Display for SkillEndReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Completed => f.write_str("completed"),
            Self::Vetoed => f.write_str("stopped before a write, since a guard was answered no"),
            Self::Rejected { performed_by } => write!(f, "rejected by {performed_by}"),
            Self::AlreadyDone => f.write_str("stopped before a write that had been made already"),
            Self::Cancelled { reason } => write!(f, "cancelled: {reason}"),
            Self::BudgetExceeded(violation) => write!(f, "stopped by the watchdog: {violation}"),
            Self::Error(diagnostic) => write!(f, "refused: {diagnostic}"),
        }
    }
}

impl SkillRunState {
    pub fn new(id: String, grant: SkillGrant) -> Self {
        Self { id, skill: grant.skill, incarnation_id: grant.incarnation_id, budget: grant.budget, ..Self::default() }
    }
}
