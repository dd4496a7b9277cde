//! Views of skills and their runs, for the API and the command line.

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Map, Value as Json};
use tramline_skills::{GateResult, SkillGates, TrustStage, TrustState, ValidatedSkill};
use tramline_types::{
    trace::skill::{PendingReview, SkillDiagnostic, SkillEndReason, SkillRunEvent, SkillRunReport},
    value::ValueType,
};
use utoipa::ToSchema;

use super::{SkillSchedule, SkillSource, SkillTrigger, repository::StoredSkill, runs::SkillRunRecord};

/// The result of running the gates on a graph.
#[derive(Debug, Serialize, ToSchema)]
#[schema(as = SkillJudgment)]
pub struct GateResultView {
    pub passes_every_gate: bool,
    /// Errors, then warnings.
    #[serde(rename = "problems")]
    pub diagnostics: Vec<SkillDiagnostic>,
    /// Present if the graph is valid, which means that at most the blast-radius gate rejected it.
    pub hash: Option<String>,
    pub steps: Vec<String>,
    /// Includes the stamps if the graph is valid.
    #[schema(value_type = Object)]
    pub graph: Json,
    /// The skill, if the graph was saved.
    #[serde(rename = "kept")]
    pub saved_skill: Option<SkillView>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct SkillView {
    pub name: String,
    pub hash: String,
    pub description: String,
    pub stage: TrustStage,
    /// Consecutive clean runs, counted up to 100.
    pub streak: u32,
    pub runs_to_next_stage: Option<u32>,
    pub inputs: Vec<SkillInput>,
    pub tools: Vec<String>,
    /// A description of each step, in order. Steps are numbered from 1.
    pub steps: Vec<String>,
    /// Whether the skill also passes the blast-radius gate, so that it can be exported and used by procedures.
    pub passes_every_gate: bool,
    /// The gates' diagnostics against the current catalog.
    #[serde(rename = "problems")]
    pub diagnostics: Vec<SkillDiagnostic>,
    pub schedule: Option<SkillSchedule>,
    pub source: SkillSource,
    #[serde(rename = "by")]
    pub created_by: String,
    pub at: Timestamp,
    #[schema(value_type = Object)]
    pub graph: Json,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct SkillInput {
    pub name: String,
    #[serde(rename = "type")]
    pub value_type: String,
}

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = SkillHistory)]
pub struct SkillHistory {
    pub stage: TrustStage,
    pub streak: u32,
    /// Ended runs, newest first.
    pub runs: Vec<SkillRunView>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = SkillRunStatus)]
pub enum SkillRunStatus {
    /// In a procedure, this includes waiting for the customer's confirmation.
    Running,
    /// Waiting for a staff review.
    Waiting,
    Ended,
}

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = SkillRun)]
pub struct SkillRunView {
    pub id: String,
    pub skill: String,
    pub status: SkillRunStatus,
    #[serde(rename = "waiting")]
    pub pending_review: Option<PendingReview>,
    #[serde(rename = "end")]
    pub end_reason: Option<SkillEndReason>,
    #[serde(rename = "start")]
    pub trigger: SkillTrigger,
    pub conversation: Option<String>,
    pub started_at: Timestamp,
    pub ended_at: Option<Timestamp>,
    /// The run's current or final node.
    pub node: Option<String>,
    pub steps: u32,
    pub running_millis: u64,
    pub model_calls: u32,
    pub edited: bool,
    #[serde(rename = "overturned")]
    pub is_guard_denied: bool,
    /// The run's `once_per` write has an unknown outcome, and is blocked until staff settle it.
    pub unsettled: bool,
    /// The run's questions, approvals and calls, in order.
    #[serde(rename = "notes")]
    pub events: Vec<SkillRunEvent>,
    #[schema(value_type = Object)]
    pub values: Map<String, Json>,
}

impl GateResultView {
    pub fn new(gate_result: GateResult, graph: Json) -> Self {
        Self {
            passes_every_gate: gate_result.has_passed_all_gates(),
            diagnostics: gate_result.diagnostics,
            hash: gate_result.validated.as_ref().map(|validated| validated.hash.0.clone()),
            steps: gate_result.validated.as_ref().map(ValidatedSkill::describe_steps).unwrap_or_default(),
            graph: gate_result.validated.map_or(graph, |validated| validated.graph),
            saved_skill: None,
        }
    }
}

impl SkillInput {
    pub fn from_parameters(inputs: &[(String, ValueType)]) -> Vec<Self> {
        inputs
            .iter()
            .map(|(name, value_type)| Self { name: name.clone(), value_type: format_input_type(value_type) })
            .collect()
    }
}

/// Formats `value_type` with its unit, because a user who enters an amount must know whether `34` means 34 cents.
fn format_input_type(value_type: &ValueType) -> String {
    match value_type {
        ValueType::MinorUnits => "money in cents".into(),
        ValueType::List(item) => format!("list of {}", format_input_type(item)),
        ValueType::Optional(inner) => format!("{}?", format_input_type(inner)),
        other => other.to_string(),
    }
}

impl SkillView {
    pub(super) fn new(
        gate_result: GateResult,
        trust_state: TrustState,
        schedule: Option<SkillSchedule>,
        stored_skill: StoredSkill,
        gates: SkillGates,
    ) -> Self {
        let validated = gate_result.validated.as_ref();
        Self {
            name: stored_skill.name,
            hash: stored_skill.hash,
            description: validated.map(ValidatedSkill::build_description).unwrap_or_default(),
            stage: trust_state.stage,
            streak: trust_state.streak,
            runs_to_next_stage: trust_state.count_runs_to_next_stage(),
            inputs: validated
                .map(|validated| SkillInput::from_parameters(&validated.list_inputs(gates.catalog)))
                .unwrap_or_default(),
            tools: stored_skill.tools.into_iter().collect(),
            steps: validated.map(ValidatedSkill::describe_steps).unwrap_or_default(),
            passes_every_gate: gate_result.has_passed_all_gates(),
            diagnostics: gate_result.diagnostics,
            schedule,
            source: stored_skill.source,
            created_by: stored_skill.created_by,
            at: stored_skill.at,
            graph: stored_skill.graph,
        }
    }
}

impl From<SkillRunRecord> for SkillRunView {
    fn from(record: SkillRunRecord) -> Self {
        let SkillRunReport { state, values, end_reason } = record.report;
        Self {
            status: match (&end_reason, &state.pending_review) {
                (Some(_), _) => SkillRunStatus::Ended,
                (None, Some(_)) => SkillRunStatus::Waiting,
                (None, None) => SkillRunStatus::Running,
            },
            id: state.id,
            skill: state.skill,
            pending_review: state.pending_review,
            end_reason,
            trigger: record.trigger,
            conversation: record.conversation.map(|id| id.0),
            started_at: record.started_at,
            ended_at: record.ended_at,
            node: state.node.map(|(name, _)| name),
            steps: state.usage.step_count,
            running_millis: state.usage.running_time_ms,
            model_calls: state.usage.model_call_count,
            edited: state.is_edited,
            is_guard_denied: state.is_guard_denied,
            unsettled: record.unsettled_key.is_some(),
            events: state.events,
            values,
        }
    }
}
