//! Parses a domain, and reports each tree that is malformed or references an unknown name.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use serde_json::{Value as Json, value::RawValue};
use tramline_types::graph::GroupOperator;

use super::{
    DependencyLeaf, DependencyTree, ImportedDomain, ImportedRule, ImportedTool, RawSupplement, RuleImplementation,
    ToolInput,
    raw::{self, RawDomain, RawTool, UniqueKeyMap, find_name_span},
    tree::is_identifier,
};
use crate::{Diagnostic, SourceFile, suggest_name};

/// The limits on a policy after its dependencies are expanded.
const MAX_EXPANDED_CONSTRAINTS: usize = 400;
const MAX_EXPANDED_DEPTH: usize = 30;
const MAX_DIAGNOSTICS: usize = 50;

struct ImportDiagnostics<'s> {
    source: &'s SourceFile,
    diagnostics: Vec<Diagnostic>,
}

impl ImportDiagnostics<'_> {
    /// Runs `parse` and collects its error. Locating a diagnostic scans the file, so parsing stops at
    /// `MAX_DIAGNOSTICS`.
    fn try_parse<T>(&mut self, parse: impl FnOnce(&SourceFile) -> Result<T, Box<Diagnostic>>) -> Option<T> {
        if self.diagnostics.len() >= MAX_DIAGNOSTICS {
            return None;
        }
        parse(self.source).map_err(|diagnostic| self.diagnostics.push(*diagnostic)).ok()
    }

    fn report_error(&mut self, build_diagnostic: impl FnOnce(&SourceFile) -> Diagnostic) {
        if self.diagnostics.len() < MAX_DIAGNOSTICS {
            self.diagnostics.push(build_diagnostic(self.source));
        }
    }

    fn parse_trees(&mut self, raw_trees: UniqueKeyMap<&RawValue>) -> BTreeMap<String, DependencyTree> {
        let parse_tree =
            |(name, raw)| Some((name, self.try_parse(|source| DependencyTree::parse_raw(raw, source, 0))?));
        raw_trees.0.into_iter().filter_map(parse_tree).collect()
    }

    fn check_defined<T>(
        &mut self,
        name: &str,
        span: Option<&Range<usize>>,
        noun: &str,
        definitions: &BTreeMap<String, T>,
    ) {
        if definitions.contains_key(name) {
            return;
        }
        self.report_error(|source| {
            let span = span.cloned().unwrap_or_else(|| find_name_span(name, source));
            let help =
                suggest_name(name, "", definitions.keys().map(String::as_str), "Describe it in this file first.");
            Diagnostic::from_span(source, span, "bad-tree", format!("there is no {noun} called `{name}`"))
                .with_help(help)
        });
    }

    fn check_name(&mut self, name: &str) {
        if is_identifier(name) {
            return;
        }
        self.report_error(|source| {
            let message = format!("`{name}` cannot be a name");
            let diagnostic = Diagnostic::from_span(source, find_name_span(name, source), "bad-name", message);
            diagnostic.with_help("Use up to 100 lower-case letters, digits and _.")
        });
    }

    fn finish(&mut self) -> Result<(), Vec<Diagnostic>> {
        self.diagnostics.sort_by_key(|diagnostic| (diagnostic.line, diagnostic.column));
        self.diagnostics.dedup();
        if self.diagnostics.is_empty() { Ok(()) } else { Err(std::mem::take(&mut self.diagnostics)) }
    }
}

impl ImportedDomain {
    pub fn parse(source: &SourceFile, supplement: RawSupplement) -> Result<Self, Vec<Diagnostic>> {
        let file: RawDomain = raw::parse_json_file(source).map_err(|diagnostic| vec![*diagnostic])?;
        let mut diagnostics = ImportDiagnostics { source, diagnostics: Vec::new() };
        let mut descriptions = file.positive_constraint_descriptions.0;
        let mut opposites = file.negative_constraint_descriptions.0;
        let [mut required, mut optional, mut innate, mut dependencies, read_plans] = [
            file.action_required_dependencies,
            file.action_customizable_dependencies,
            file.action_innate_dependencies,
            file.constraint_dependencies,
            file.constraint_processes,
        ]
        .map(|trees| diagnostics.parse_trees(trees));
        let parse_link = |(rule, (tool, mapping))| {
            Some((rule, diagnostics.try_parse(|source| DependencyLeaf::parse_raw(tool, mapping, source))?))
        };
        let mut links: BTreeMap<String, DependencyLeaf> =
            file.constraint_links.0.into_iter().filter_map(parse_link).collect();

        for tool in required.keys().chain(optional.keys()).chain(innate.keys()) {
            diagnostics.check_defined(tool, None, "tool", &file.tools.0);
        }
        for call in read_plans.values().flat_map(DependencyTree::list_leaves).chain(links.values()) {
            diagnostics.check_defined(&call.name, Some(&call.span), "tool", &file.tools.0);
        }
        for rule in dependencies.keys().chain(links.keys()) {
            diagnostics.check_defined(rule, None, "constraint", &descriptions);
        }

        let thresholds = file.default_constraint_parameters.0;
        let mut types: BTreeMap<_, _> =
            thresholds.iter().map(|(name, threshold)| (name.clone(), infer_threshold_type(threshold))).collect();
        let mut tools = BTreeMap::new();
        for (name, raw) in file.tools.0 {
            let Some(tool) = diagnostics.try_parse(|source| raw::parse_json_fragment::<RawTool>(raw.get(), source))
            else {
                continue;
            };
            let mut parts: Vec<DependencyTree> =
                required.remove(&name).into_iter().chain(optional.remove(&name)).collect();
            if parts.is_empty()
                && let Some(raw) = tool.default_constraints
            {
                parts.extend(diagnostics.try_parse(|source| DependencyTree::parse_raw(raw, source, 0)));
            }
            let innate = innate.remove(&name).unwrap_or(DependencyTree::ALWAYS);
            tools.insert(
                name,
                ImportedTool::new(tool, DependencyTree::new_group(GroupOperator::All, parts), innate, &mut types),
            );
        }
        for name in tools.keys().chain(types.keys()) {
            diagnostics.check_name(name);
        }

        let tool_backed_names = descriptions.keys().filter(|name| tools.contains_key(*name));
        let mut inputs_by_rule: BTreeMap<String, BTreeSet<String>> =
            tool_backed_names.map(|name| (name.clone(), BTreeSet::new())).collect();
        let policies = tools.values().flat_map(|tool| [&tool.policy, &tool.innate_policy]);
        for leaf in policies.chain(dependencies.values()).flat_map(DependencyTree::list_leaves) {
            diagnostics.check_defined(&leaf.name, Some(&leaf.span), "constraint", &descriptions);
            inputs_by_rule.entry(leaf.name.clone()).or_default().extend(leaf.mapping.keys().cloned());
            for (input, value) in &leaf.mapping {
                if let Some(type_name) = types.get(value)
                    && !types.contains_key(input)
                {
                    types.insert(input.clone(), type_name.clone());
                }
            }
        }
        diagnostics.finish()?;

        let mut domain = Self { tools, rules: BTreeMap::new(), types, thresholds, supplement };
        for (name, mapped_inputs) in inputs_by_rule {
            let implementation = domain.choose_implementation(&name, links.remove(&name), read_plans.get(&name));
            let description = descriptions.remove(&name).unwrap_or_default();
            if let RuleImplementation::Session(call) = &implementation {
                let prompted_values: Vec<_> =
                    domain.iter_call_values(call).filter(|value| !mapped_inputs.contains(*value)).collect();
                let secrets: Vec<_> =
                    prompted_values.into_iter().map(|value| (value.to_owned(), "secret".into())).collect();
                domain.types.extend(secrets);
            }
            let inputs = domain.collect_rule_inputs(&name, &description, &implementation, mapped_inputs);
            let opposite = opposites.remove(&name);
            let dependencies = dependencies.remove(&name).unwrap_or(DependencyTree::ALWAYS);
            domain.rules.insert(name, ImportedRule { description, opposite, inputs, implementation, dependencies });
        }
        domain.types.extend(domain.supplement.inputs.clone());
        domain.expand_policies(&mut diagnostics);
        diagnostics.finish().map(|()| domain)
    }

    fn choose_implementation(
        &self,
        name: &str,
        link: Option<DependencyLeaf>,
        read_plan: Option<&DependencyTree>,
    ) -> RuleImplementation {
        match (link, self.tools.get(name)) {
            (Some(call), _) => RuleImplementation::Session(call),
            (None, Some(tool)) if tool.is_offered => RuleImplementation::Answer(DependencyLeaf {
                name: name.into(),
                is_negated: false,
                mapping: BTreeMap::new(),
                span: 0..0,
            }),
            (None, own_tool) => {
                let (calls, is_complete) =
                    read_plan.map_or((Vec::new(), own_tool.is_none()), |read_plan| self.plan_reads(read_plan));
                RuleImplementation::Reads { calls, is_complete }
            }
        }
    }

    /// Returns the calls of `read_plan`, choosing the first alternative whose tools are offered, and whether no call
    /// was omitted.
    fn plan_reads(&self, read_plan: &DependencyTree) -> (Vec<DependencyLeaf>, bool) {
        match read_plan {
            DependencyTree::Leaf(call) if self.tools.get(&call.name).is_some_and(|tool| tool.is_offered) => {
                (vec![call.clone()], true)
            }
            DependencyTree::Leaf(_) => (Vec::new(), false),
            DependencyTree::Group(operator, parts) if operator.is_any() => {
                let plans = parts.iter().map(|part| self.plan_reads(part));
                plans.min_by_key(|(_, is_complete)| !is_complete).unwrap_or_default()
            }
            DependencyTree::Group(_, parts) => {
                let (calls, completeness): (Vec<_>, Vec<bool>) = parts.iter().map(|part| self.plan_reads(part)).unzip();
                (calls.concat(), !completeness.contains(&false))
            }
        }
    }

    /// Returns the `inputs` that trees pass to a rule and those that its reads need, followed by the thresholds that it
    /// references.
    fn collect_rule_inputs(
        &self,
        name: &str,
        description: &str,
        implementation: &RuleImplementation,
        mut inputs: BTreeSet<String>,
    ) -> Vec<String> {
        let RawSupplement { evidence, conditions, .. } = &self.supplement;
        let calls = match implementation {
            RuleImplementation::Answer(call) if !evidence.contains_key(name) => std::slice::from_ref(call),
            RuleImplementation::Reads { calls, .. } if !evidence.contains_key(name) => calls,
            _ => &[],
        };
        inputs.extend(calls.iter().flat_map(|call| self.iter_call_values(call)).map(String::from));
        let texts = [evidence, conditions].into_iter().filter_map(|texts| texts.get(name)).map(String::as_str);
        let words = texts.chain([description]).flat_map(|text| text.split(|c: char| !c.is_alphanumeric() && c != '_'));
        let is_further_threshold = |word: &&str| self.thresholds.contains_key(*word) && !inputs.contains(*word);
        let thresholds: BTreeSet<String> = words.filter(is_further_threshold).map(String::from).collect();
        inputs.into_iter().chain(thresholds).collect()
    }

    fn expand_policies(&mut self, diagnostics: &mut ImportDiagnostics) {
        let mut tools = std::mem::take(&mut self.tools);
        for tree in tools.values_mut().flat_map(|tool| [&mut tool.policy, &mut tool.innate_policy]) {
            let expanded = diagnostics.try_parse(|source| {
                self.expand_dependencies(tree).map_err(|leaf| {
                    let message = format!("the dependencies of `{}` go round in a circle, or are too many", leaf.name);
                    let help = format!(
                        "With its dependencies, a policy can have {MAX_EXPANDED_CONSTRAINTS} constraints, \
                         {MAX_EXPANDED_DEPTH} deep."
                    );
                    Diagnostic::from_span(source, leaf.span.clone(), "circular-policy", message).with_help(help).into()
                })
            });
            if let Some(expanded) = expanded {
                *tree = expanded;
            }
        }
        self.tools = tools;
    }

    /// Returns `tree` with each leaf preceded by its preconditions, or the leaf at which expansion exceeds
    /// `MAX_EXPANDED_CONSTRAINTS` or `MAX_EXPANDED_DEPTH`.
    pub fn expand_dependencies<'t>(&'t self, tree: &'t DependencyTree) -> Result<DependencyTree, &'t DependencyLeaf> {
        let mut remaining_count = MAX_EXPANDED_CONSTRAINTS;
        self.expand_tree(tree, &mut remaining_count, MAX_EXPANDED_DEPTH)
    }

    fn expand_tree<'t>(
        &'t self,
        tree: &'t DependencyTree,
        remaining_count: &mut usize,
        remaining_depth: usize,
    ) -> Result<DependencyTree, &'t DependencyLeaf> {
        let child_depth = remaining_depth.saturating_sub(1);
        let leaf = match tree {
            DependencyTree::Leaf(leaf) => leaf,
            DependencyTree::Group(operator, parts) => {
                let parts = parts.iter().map(|part| self.expand_tree(part, remaining_count, child_depth));
                return Ok(DependencyTree::new_group(*operator, parts.collect::<Result<_, _>>()?));
            }
        };
        if *remaining_count == 0 || remaining_depth == 0 {
            return Err(leaf);
        }
        *remaining_count -= 1;
        let preconditions = self.rules.get(&leaf.name).map(|rule| &rule.dependencies);
        let Some(preconditions) = preconditions.filter(|preconditions| **preconditions != DependencyTree::ALWAYS)
        else {
            return Ok(tree.clone());
        };
        // A constraint whose preconditions fail does not hold, so its negation holds.
        let preconditions =
            self.expand_tree(preconditions, remaining_count, child_depth)?.rebind_inputs(leaf, leaf.is_negated);
        Ok(DependencyTree::new_group(
            if leaf.is_negated { GroupOperator::AnyInOrder } else { GroupOperator::AllInOrder },
            vec![preconditions, tree.clone()],
        ))
    }
}

impl ImportedTool {
    /// Also adds the types of the tool's inputs to `types`.
    fn new(
        raw_tool: RawTool,
        policy: DependencyTree,
        innate: DependencyTree,
        types: &mut BTreeMap<String, String>,
    ) -> Self {
        let schema = raw_tool.parameters.unwrap_or_default();
        let names = raw_tool.parameter_names.unwrap_or_else(|| schema.properties.0.keys().cloned().collect());
        let required: Option<BTreeSet<String>> = schema.required.map(BTreeSet::from_iter);
        let mut inputs = Vec::with_capacity(names.len());
        for name in names {
            let type_name = types.entry(name.clone()).or_insert_with(|| "text".into());
            if let Some(schema) = schema.properties.0.get(&name)
                && type_name == "text"
            {
                *type_name = schema.infer_type_name();
            }
            let is_required = required.as_ref().is_none_or(|required| required.contains(&name));
            inputs.push(ToolInput { name, is_required });
        }
        let is_offered = raw_tool.offered != Some(false);
        Self {
            kind: raw_tool.kind,
            is_offered,
            inputs,
            policy,
            innate_policy: innate,
            description: raw_tool.description,
        }
    }
}

fn infer_threshold_type(threshold: &Json) -> String {
    match threshold {
        Json::Number(_) => "number",
        Json::Bool(_) => "yes/no",
        _ => "text",
    }
    .into()
}
