//! The package format in which a skill is transferred from one business to another.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use tramline_types::trace::skill::{SkillDiagnostic, SkillDiagnosticCode};

use super::{GateResult, SkillGates, ValidatedSkill, hash_graph};

/// An exported skill. Contains no episodes, owner or history.
#[derive(Clone, Debug, Serialize, Deserialize, utoipa::ToSchema)]
// `expecting` pins the type name that errors in package files show.
#[serde(deny_unknown_fields, expecting = "struct Package")]
#[schema(as = SkillPackage)]
pub struct SkillPackage {
    #[schema(value_type = Object)]
    pub graph: Json,
    /// The SHA-256 of the graph's canonical JSON.
    pub hash: String,
    pub tools: BTreeSet<String>,
    #[serde(default)]
    pub description: String,
}

impl SkillPackage {
    pub fn from_json(json: Json) -> Result<Self, SkillDiagnostic> {
        let format_error = |error| format!("this is not what `tramline skill export` writes: {error}");
        serde_json::from_value(json)
            .map_err(|error| SkillDiagnostic::new(SkillDiagnosticCode::Malformed, None, format_error(error)))
    }
}

impl ValidatedSkill {
    pub fn to_package(&self) -> SkillPackage {
        SkillPackage {
            graph: self.graph.clone(),
            hash: self.hash.0.clone(),
            tools: self.collect_tools(),
            description: self.build_description(),
        }
    }
}

impl SkillGates<'_> {
    /// Checks the hash and runs every gate except replay. An error from any of them, including the blast-radius gate,
    /// invalidates the skill.
    pub fn validate_package(&self, package: &SkillPackage) -> GateResult {
        let mut result = self.validate_static(&package.graph, Some(&package.tools));
        if !hash_graph(&package.graph).0.eq_ignore_ascii_case(&package.hash) {
            let message = "the graph does not match its hash, so one was changed after export";
            result.diagnostics.insert(0, SkillDiagnostic::new(SkillDiagnosticCode::WrongHash, None, message));
        }
        if !result.has_passed_all_gates() {
            result.validated = None;
        }
        result
    }
}
