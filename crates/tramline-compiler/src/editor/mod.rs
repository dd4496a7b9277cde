//! Editor support beyond diagnostics.

mod cursor;
mod outline;
mod palette;
mod quick_fix;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use tramline_types::graph::Policy;

use super::{
    SourceFile,
    catalog::Catalog,
    link::{self, LinkEntry},
};
pub use cursor::{CursorQuery, VariableInScope};
pub use outline::ProcedureOutline;
pub use palette::{PaletteEntry, build_palette};
pub use quick_fix::QuickFix;

/// The facts about a document that are available without compiling it or reading any other.
#[derive(Clone, Debug)]
pub struct DocumentSummary {
    pub title: Option<String>,
    pub when: Option<String>,
    /// Whether a customer can request the procedure.
    pub is_offered: bool,
    pub parameters: Vec<ParameterSummary>,
    pub returns: Vec<String>,
    pub is_rule: bool,
    /// The called procedures, the required rules and the policies of the actions used, whether or not they exist.
    pub dependencies: BTreeSet<String>,
}

#[derive(Clone, Debug)]
pub struct ParameterSummary {
    pub name: String,
    /// `None` if no type is declared.
    pub type_name: Option<String>,
}

impl DocumentSummary {
    pub fn new(catalog: &Catalog, source: &SourceFile) -> Self {
        let (LinkEntry { document, header, .. }, _) = LinkEntry::parse(source, catalog);
        Self {
            is_offered: header.when.is_some() || !header.phrases.is_empty(),
            title: header.title.filter(|title| !title.is_empty()),
            when: header.when,
            parameters: header
                .parameters
                .into_iter()
                .map(|(parameter, value_type)| ParameterSummary {
                    name: parameter.name,
                    type_name: value_type.map(|value_type| value_type.to_string()),
                })
                .collect(),
            returns: header.returns.into_iter().map(|(result, _)| result.name).collect(),
            is_rule: header.rule_description.is_some(),
            dependencies: link::list_callees(&document).chain(link::list_required_rules(&document)).collect(),
        }
    }

    /// Whether a parameter has no declared type, so that compilation needs a caller to infer it from.
    pub fn requires_caller(&self) -> bool {
        self.parameters.iter().any(|parameter| parameter.type_name.is_none())
    }
}

impl Catalog {
    /// Lists the rules that each action's policy requires, keyed by policy name.
    pub fn list_policy_dependencies(&self) -> BTreeMap<String, BTreeSet<String>> {
        let dependencies = self.policies.iter().map(|policy| {
            (Policy::build_graph_name(&policy.action.name), link::list_required_rules(&policy.build_document().0))
        });
        dependencies.map(|(name, rules)| (name, rules.into_iter().collect())).collect()
    }
}
