//! External inputs of a skill run: the grant to start, and staff reviews.

use serde::{Deserialize, Serialize};

use crate::{
    graph::Version,
    trace::skill::{SkillBudget, SkillEndReason},
    value::{Fields, Value},
};

/// Permission to run a skill.
#[derive(Clone, Debug, PartialEq)]
pub struct SkillGrant {
    pub skill: String,
    /// Identifies one learning or import of the skill. The history belongs to this id, not to the skill's name.
    pub incarnation_id: String,
    /// Version of the lowered graph.
    pub version: Version,
    pub budget: SkillBudget,
}

/// A staff decision on the guard or proposal that a run is waiting at.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Review {
    pub run: String,
    #[serde(rename = "number")]
    pub question_number: u32,
    #[serde(rename = "by")]
    pub performed_by: String,
    pub decision: ReviewDecision,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReviewDecision {
    Answer(Value),
    /// Carries any arguments that replace the proposed ones.
    Approve(Fields),
    End(SkillEndReason),
}
