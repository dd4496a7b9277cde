//! Converts a machine-readable description of tools and dependency trees to a catalog, rules and procedures.

mod actions;
mod format;
mod parse;
mod raw;
mod rules;
#[cfg(test)]
mod tests;
mod tree;

use std::collections::BTreeMap;

use serde_json::Value as Json;

use crate::SourceFile;
pub use raw::{RawSupplement, RawToolKind};
pub use tree::{DependencyLeaf, DependencyTree};

pub type Thresholds = BTreeMap<String, Json>;

/// One business's tools, rules and policies.
pub struct ImportedDomain {
    pub tools: BTreeMap<String, ImportedTool>,
    rules: BTreeMap<String, ImportedRule>,
    /// Input types keyed by input name, because an input has one type throughout a domain.
    types: BTreeMap<String, String>,
    pub thresholds: Thresholds,
    supplement: RawSupplement,
}

pub struct ImportedTool {
    pub kind: RawToolKind,
    pub is_offered: bool,
    pub inputs: Vec<ToolInput>,
    pub policy: DependencyTree,
    /// The constraints that the tool enforces itself.
    pub innate_policy: DependencyTree,
    description: String,
}

pub struct ToolInput {
    pub name: String,
    pub is_required: bool,
}

/// A constraint that a tree references, or that a tool evaluates.
struct ImportedRule {
    description: String,
    opposite: Option<String>,
    inputs: Vec<String>,
    implementation: RuleImplementation,
    /// The preconditions for evaluating the rule.
    dependencies: DependencyTree,
}

enum RuleImplementation {
    /// A session tool, called with values that the customer is asked for. A positive result is remembered.
    Session(DependencyLeaf),
    /// A tool with the same name as the rule.
    Answer(DependencyLeaf),
    /// Reads whose results a condition evaluates. Incomplete if a required tool is not offered.
    Reads { calls: Vec<DependencyLeaf>, is_complete: bool },
}

impl ImportedDomain {
    /// The environment variable that the catalog's URLs start with.
    pub const URL_VARIABLE: &'static str = "TOOLS_URL";

    /// Generates the catalog, the rules and the procedures.
    pub fn generate_files(&self) -> Vec<SourceFile> {
        [vec![self.generate_catalog()], self.generate_rules(), self.generate_procedures()].concat()
    }

    pub fn get_input_type(&self, input: &str) -> &str {
        self.types.get(input).map_or("text", String::as_str)
    }
}
