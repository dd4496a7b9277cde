//! Validates a graph with the gates, which report every error and repair nothing, and adds the budget to a graph that
//! passes.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value as Json;
use tramline_compiler::catalog::Catalog;
use tramline_types::{
    business::BusinessProfile,
    graph::{Predicate, Version},
    trace::skill::{SkillBudget, SkillDiagnostic, SkillDiagnosticCode},
    value::{ValueType, json},
};

use super::{
    condition::SkillCondition,
    definition::{MAX_DURATION_SECONDS, MAX_NODES, SkillDefinition, SkillNodeKind},
    diagnostics::SkillDiagnosticSink,
    json::to_canonical_json,
    reference::TypeEnvironment,
    structure, taint,
    type_check::BindingTypes,
};

/// The running time allowed for each action on the longest path, plus once for the run itself.
const SECONDS_PER_ACTION: u32 = 30;
const MAX_INPUTS: usize = 200;

/// The context that a graph is validated against.
#[derive(Clone, Copy)]
pub struct SkillGates<'g> {
    pub catalog: &'g Catalog,
    pub business: &'g BusinessProfile,
}

#[derive(Debug)]
pub struct GateResult {
    /// Errors and warnings from every gate.
    pub diagnostics: Vec<SkillDiagnostic>,
    /// Present if the skill can be saved and run by staff: no gate other than the blast-radius gate reported an error.
    pub validated: Option<ValidatedSkill>,
}

/// A graph that has passed the gates. No other type can be lowered.
#[derive(Clone, Debug)]
pub struct ValidatedSkill {
    /// The graph as written, plus its budget keys.
    pub graph: Json,
    pub hash: Version,
    pub budget: SkillBudget,
    pub(super) definition: SkillDefinition,
    /// The reachable nodes, each before all of its successors.
    pub(super) topological_order: Vec<String>,
    pub(super) bindings: BTreeMap<String, ValueType>,
    /// By node id, the predicate of a guard or the predicates of a branch's arms.
    pub(super) predicates: BTreeMap<String, Vec<Predicate>>,
}

impl GateResult {
    pub fn from_error(diagnostic: SkillDiagnostic) -> Self {
        Self { diagnostics: vec![diagnostic], validated: None }
    }

    pub fn iter_errors(&self) -> impl Iterator<Item = &SkillDiagnostic> {
        self.diagnostics.iter().filter(|diagnostic| diagnostic.is_error())
    }

    pub fn has_passed_all_gates(&self) -> bool {
        self.iter_errors().next().is_none()
    }
}

impl SkillGates<'_> {
    /// Builds the context for decoding JSON into values for this business.
    pub fn build_decode_context(&self) -> json::DecodeContext<'_> {
        json::DecodeContext { types: &self.catalog.types, currency: &self.business.currency, zone: &self.business.zone }
    }

    /// Runs every gate except replay. If `granted_tools` is `None`, any tool in the catalog is allowed.
    pub fn validate_static(&self, graph: &Json, granted_tools: Option<&BTreeSet<String>>) -> GateResult {
        let Some(object) = graph.as_object() else {
            return GateResult::from_error(SkillDiagnostic::new(
                SkillDiagnosticCode::Malformed,
                None,
                "a skill is a JSON object",
            ));
        };
        let count_entries = |key| graph[key].as_object().map_or(0, serde_json::Map::len);
        if count_entries("nodes") > MAX_NODES as usize || count_entries("inputs") > MAX_INPUTS {
            let message = format!("it has more than the limit of {MAX_NODES} nodes or {MAX_INPUTS} inputs");
            return GateResult::from_error(SkillDiagnostic::new(SkillDiagnosticCode::TooLarge, None, message));
        }
        let mut sink = SkillDiagnosticSink::default();
        let skill = SkillDefinition::parse(object, &mut sink);
        let order = structure::sort_topologically(&skill, &mut sink);
        let bindings = BindingTypes::from_definition(&skill, self.catalog, &mut sink);
        let mut predicates = BTreeMap::new();
        for (id, node) in &skill.nodes {
            let conditions = match &node.kind {
                SkillNodeKind::Action { tool, args } => {
                    bindings.check_call(tool, args, self.catalog, granted_tools, sink.set_node(id));
                    continue;
                }
                SkillNodeKind::Guard { condition, .. } => std::slice::from_ref(condition),
                SkillNodeKind::Branch(arms) => {
                    if !arms.contains(&SkillCondition::Always) {
                        sink.set_node(id).report(
                            SkillDiagnosticCode::Warning,
                            "no arm is `always`, so a run that matches none is an error",
                        );
                    }
                    arms
                }
                SkillNodeKind::Terminal | SkillNodeKind::Unknown => continue,
            };
            let lowered =
                conditions.iter().map(|condition| self.lower_condition(condition, &bindings, sink.set_node(id)));
            predicates.insert(id.clone(), lowered.collect());
        }
        taint::check_blast_radius(&skill, &order, &predicates, self.catalog, &mut sink);

        let mut diagnostics = sink.diagnostics;
        diagnostics.sort_by_key(|diagnostic| (!diagnostic.is_error(), diagnostic.code.is_blast_radius()));
        diagnostics.dedup();
        let is_valid = diagnostics.iter().all(|diagnostic| !diagnostic.is_error() || diagnostic.code.is_blast_radius());
        if !is_valid {
            return GateResult { diagnostics, validated: None };
        }
        let budget = self.compute_budget(&skill, &order);
        let graph = stamp_budget(graph.clone(), &budget);
        let hash = hash_graph(&graph);
        let validated = ValidatedSkill {
            graph,
            hash,
            budget,
            definition: skill,
            topological_order: order,
            bindings: bindings.types,
            predicates,
        };
        GateResult { diagnostics, validated: Some(validated) }
    }

    fn lower_condition(
        &self,
        condition: &SkillCondition,
        bindings: &BindingTypes,
        sink: &mut SkillDiagnosticSink,
    ) -> Predicate {
        condition.visit_paths(&mut |path| bindings.report_type_conflict(path, sink));
        let type_environment = TypeEnvironment { bindings: &bindings.types, types: &self.catalog.types };
        condition.to_predicate(type_environment, &self.build_decode_context(), &mut |reason| {
            sink.report(SkillDiagnosticCode::Warning, format!("{reason}, so that is false"))
        })
    }

    fn compute_budget(&self, skill: &SkillDefinition, order: &[String]) -> SkillBudget {
        let action_count = structure::compute_max_path_weight(skill, order, |node| {
            matches!(node.kind, SkillNodeKind::Action { .. }).into()
        });
        let mut max_tool_calls = BTreeMap::new();
        for id in order {
            if let SkillNodeKind::Action { tool, .. } = &skill.nodes[id].kind {
                *max_tool_calls.entry(tool.clone()).or_default() += 1;
            }
        }
        SkillBudget {
            max_steps: skill.max_steps.unwrap_or_else(|| structure::compute_max_path_weight(skill, order, |_| 1)),
            max_duration_seconds: skill
                .max_duration_seconds
                .unwrap_or(MAX_DURATION_SECONDS.min(SECONDS_PER_ACTION * (action_count + 1))),
            max_model_calls: 0,
            max_tool_calls,
        }
    }
}

/// The SHA-256 of a graph's canonical JSON.
pub fn hash_graph(graph: &Json) -> Version {
    Version::from_canonical_json(&to_canonical_json(graph))
}

/// Adds the budget keys to `graph`. The author's `description` is free text that may contain anything, so it is neither
/// stored nor exported.
fn stamp_budget(mut graph: Json, budget: &SkillBudget) -> Json {
    if let Some(object) = graph.as_object_mut() {
        object.shift_remove("description");
    }
    graph["max_steps"] = budget.max_steps.into();
    graph["max_duration_seconds"] = budget.max_duration_seconds.into();
    graph["max_model_calls"] = budget.max_model_calls.into();
    graph
}

impl ValidatedSkill {
    /// Returns the name in the normalized form used for comparisons.
    pub fn get_normalized_name(&self) -> String {
        tramline_compiler::normalize_name(&self.definition.name)
    }

    /// Returns the tools that the skill references, which are the only tools that it is granted.
    pub(super) fn collect_tools(&self) -> BTreeSet<String> {
        let tools = self.definition.nodes.values().filter_map(|node| match &node.kind {
            SkillNodeKind::Action { tool, .. } => Some(tool.clone()),
            _ => None,
        });
        tools.collect()
    }
}
