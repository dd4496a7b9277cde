//! The diagnostics with which a skill is rejected, by a gate or at run time.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[schema(as = SkillProblem)]
pub struct SkillDiagnostic {
    pub code: SkillDiagnosticCode,
    pub node: Option<String>,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "kebab-case")]
#[schema(as = SkillProblemCode)]
pub enum SkillDiagnosticCode {
    Malformed,
    TooLarge,
    Generation,
    Budget,
    UnknownNode,
    MissingEntry,
    MissingTarget,
    Cycle,
    UngrantedTool,
    UnwiredTool,
    BadArgument,
    MissingArgument,
    WrongType,
    Secret,
    WriteAfterNo,
    NotReproduced,
    EpisodeData,
    WrongHash,

    TaintedArgument,
    ReferenceOnRight,
    UnguardedWrite,

    /// Allowed, but probably unintended.
    Warning,

    RevisitedNode,
    NoArm,
    ActionFailed,
    OutcomeUnknown,
    /// The interpreter could not continue.
    Stuck,
}

impl SkillDiagnosticCode {
    pub fn is_blast_radius(self) -> bool {
        matches!(self, Self::TaintedArgument | Self::ReferenceOnRight | Self::UnguardedWrite)
    }
}

impl SkillDiagnostic {
    pub fn new(code: SkillDiagnosticCode, node: Option<&str>, message: impl Into<String>) -> Self {
        Self { code, node: node.map(String::from), message: message.into() }
    }

    pub fn is_error(&self) -> bool {
        self.code != SkillDiagnosticCode::Warning
    }
}

impl fmt::Display for SkillDiagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: ", serde_json::json!(self.code).as_str().unwrap_or_default())?;
        if let Some(node) = &self.node {
            write!(f, "node `{node}`: ")?;
        }
        f.write_str(&self.message)
    }
}
