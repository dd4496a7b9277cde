//! Compiles a domain and a request into a program.

use std::{
    collections::{BTreeSet, HashMap, hash_map::Entry},
    sync::Arc,
};

use serde_json::{Map, Value as Json, value::RawValue};
use tramline_compiler::{
    CompileOutput, CompiledProcedure, Diagnostic, SourceFile, compile, derive_procedure_name,
    import::{DependencyTree, ImportedDomain, RawSupplement, RawToolKind, Thresholds},
};
use tramline_engine::interpreter::GraphProvider;
use tramline_types::graph::{Graph, GroupOperator, Version};

use crate::{
    SopResult,
    data::{SopInput, SopRequest, SopSuite},
};

#[derive(Clone, Copy, PartialEq)]
pub enum RuleEvaluationMode {
    Expressions,
    /// Uses a model wherever the compiler allows a rule's description to be judged by one.
    Judge,
}

/// A domain's catalog and rules, which all its tasks share.
pub struct CompiledSopDomain {
    domain: ImportedDomain,
    compiled: CompileOutput,
    graphs: HashMap<Version, Arc<Graph>>,
    mode: RuleEvaluationMode,
}

pub struct SopProgram<'r> {
    pub process: Arc<CompiledProcedure>,
    pub domain: &'r CompiledSopDomain,
}

impl GraphProvider for SopProgram<'_> {
    fn get_graph(&self, version: &Version) -> Option<Arc<Graph>> {
        if *version == self.process.version {
            Some(self.process.graph.clone())
        } else {
            self.domain.graphs.get(version).cloned()
        }
    }
}

pub fn import_domain(suite: &SopSuite, mode: RuleEvaluationMode) -> SopResult<ImportedDomain> {
    let mut supplement = RawSupplement::parse(&suite.supplement)
        .map_err(|diagnostic| render_errors(&[*diagnostic], &[&suite.supplement]))?;
    let parse_domain = |supplement| {
        ImportedDomain::parse(&suite.domain, supplement)
            .map_err(|diagnostics| render_errors(&diagnostics, &[&suite.domain]))
    };
    if mode == RuleEvaluationMode::Judge {
        let mut judge_supplement = supplement.clone();
        for condition in judge_supplement.conditions.values_mut().filter(|condition| *condition != "unknown") {
            *condition = "judge".into();
        }
        let domain = parse_domain(judge_supplement.clone())?;
        let diagnostics = compile(Some(&domain.generate_catalog()), &domain.generate_rules()).diagnostics;
        let rejected_rules = diagnostics
            .iter()
            .filter(|diagnostic| diagnostic.is_error())
            .map(|diagnostic| derive_procedure_name(&diagnostic.file));
        judge_supplement.conditions.extend(rejected_rules.filter_map(|rule| supplement.conditions.remove_entry(&rule)));
        supplement = judge_supplement;
    }
    let mut domain = parse_domain(supplement)?;
    // Each task supplies its own policy for its goal. A write's innate checks stay on the action.
    for tool in domain.tools.values_mut().filter(|tool| tool.kind == RawToolKind::Write) {
        tool.policy = DependencyTree::ALWAYS;
    }
    Ok(domain)
}

impl CompiledSopDomain {
    pub fn compile(domain: ImportedDomain, mode: RuleEvaluationMode) -> SopResult<Self> {
        let catalog = domain.generate_catalog();
        let rules = domain.generate_rules();
        let compiled = compile(Some(&catalog), &rules);
        if compiled.has_errors() {
            return Err(
                render_errors(&compiled.diagnostics, &rules.iter().chain([&catalog]).collect::<Vec<_>>()).into()
            );
        }
        let graphs = compiled.procedures.values().map(|rule| (rule.version.clone(), rule.graph.clone())).collect();
        Ok(Self { domain, compiled, graphs, mode })
    }

    /// Compiles a process for each request. Thresholds are inputs, so requests that differ only in their values share a
    /// process.
    pub fn compile_processes<'q>(
        &self,
        requests: impl Iterator<Item = &'q SopRequest>,
    ) -> SopResult<Vec<Arc<CompiledProcedure>>> {
        let mut cache = HashMap::new();
        let get_or_compile = |request: &'q SopRequest| {
            let SopRequest { goal, input } = request;
            let key = (goal, input.constraints.get(), input.constraints_original.get(), self.list_goal_inputs(request));
            Ok(match cache.entry(key) {
                Entry::Occupied(entry) => Arc::clone(entry.get()),
                Entry::Vacant(entry) => Arc::clone(entry.insert(self.compile_request(request)?)),
            })
        };
        requests.map(get_or_compile).collect()
    }

    /// Compiles a process that requires the task's constraint tree, and then performs its goal.
    pub fn compile_request(&self, request: &SopRequest) -> SopResult<Arc<CompiledProcedure>> {
        let SopRequest { goal, input } = request;
        let mut parts = vec![parse_tree(&input.constraints)?];
        // The enforced tree skips a choice that does not apply, but the scorer expects evidence for every choice in the
        // original tree.
        if input.constraints_original.get().contains("\"or\"")
            && input.constraints_original.get() != input.constraints.get()
        {
            parts.extend(collect_required_choices(parse_tree(&input.constraints_original)?));
        }
        let tool = self.domain.tools.get(goal).ok_or_else(|| format!("there is no tool called {goal}"))?;
        // A write's policy already includes its innate policy.
        if tool.kind != RawToolKind::Write {
            parts.push(tool.innate_policy.clone());
        }
        let inputs = self.list_goal_inputs(request);
        let arguments: Vec<String> = inputs.iter().map(|name| format!("{name}: @{name}")).collect();
        let with_keyword = if arguments.is_empty() { "" } else { " with " };
        let last_step = match tool.kind {
            _ if !tool.is_offered => "/handoff".to_owned(),
            RawToolKind::Write => format!("/write {goal}{with_keyword}{}", arguments.join(", ")),
            _ => format!("/read {goal}{with_keyword}{}", arguments.join(", ")),
        };
        self.compile_process(goal, &DependencyTree::new_group(GroupOperator::AllInOrder, parts), &inputs, &last_step)
    }

    fn list_goal_inputs(&self, SopRequest { goal, input }: &SopRequest) -> Vec<&str> {
        let inputs = self.domain.tools.get(goal).into_iter().flat_map(|tool| &tool.inputs);
        let provided_inputs =
            inputs.filter(|tool_input| tool_input.is_required || input.user_known.contains_key(&tool_input.name));
        provided_inputs.map(|tool_input| tool_input.name.as_str()).collect()
    }

    /// Compiles a program that requires the single constraint `leaf`, after its prerequisites.
    pub fn compile_leaf_check(&self, leaf: &DependencyTree) -> SopResult<SopProgram<'_>> {
        let expanded =
            self.domain.expand_dependencies(leaf).map_err(|leaf| format!("{} depends on itself", leaf.name))?;
        Ok(SopProgram { process: self.compile_process("check", &expanded, &[], "/end")?, domain: self })
    }

    fn compile_process(
        &self,
        name: &str,
        tree: &DependencyTree,
        inputs: &[&str],
        last_step: &str,
    ) -> SopResult<Arc<CompiledProcedure>> {
        let parameters: BTreeSet<&str> = self.domain.iter_value_names(tree).chain(inputs.iter().copied()).collect();
        let mut text = self.domain.format_needs_line(parameters.into_iter());
        if self.mode == RuleEvaluationMode::Expressions {
            text += "Model: none\n";
        }
        if *tree != DependencyTree::ALWAYS {
            text += &format!("1. /require {}\n", self.domain.format_requirement(tree, &Thresholds::new()));
        }
        let source = SourceFile { path: format!("{name}.md"), text: format!("{text}1. {last_step}\n") };
        Ok(Arc::new(
            self.compiled.compile_standalone(&source).map_err(|diagnostics| render_errors(&diagnostics, &[&source]))?,
        ))
    }

    /// Returns the values that the customer knows, and the thresholds. A list threshold is formatted as the importer
    /// formats it.
    pub fn collect_known_values(&self, input: &SopInput) -> Map<String, Json> {
        let to_input_value = |(name, threshold): (&String, &Json)| match threshold.as_array() {
            Some(items) => (name.clone(), items.iter().filter_map(Json::as_str).collect::<Vec<_>>().join(", ").into()),
            None => (name.clone(), threshold.clone()),
        };
        let thresholds = self.domain.thresholds.iter().chain(&input.constraint_parameters).map(to_input_value);
        input.user_known.clone().into_iter().chain(thresholds).collect()
    }
}

fn parse_tree(json: &RawValue) -> SopResult<DependencyTree> {
    let source = SourceFile { path: "constraints".into(), text: json.get().into() };
    Ok(DependencyTree::parse(&source).map_err(|diagnostic| render_errors(&[*diagnostic], &[&source]))?)
}

/// Returns the unordered choices that must hold for `tree` to hold.
fn collect_required_choices(tree: DependencyTree) -> Vec<DependencyTree> {
    match tree {
        DependencyTree::Group(GroupOperator::AnyCheckingEach, _) => vec![tree],
        DependencyTree::Group(operator, parts) if !operator.is_any() => {
            parts.into_iter().flat_map(collect_required_choices).collect()
        }
        _ => Vec::new(),
    }
}

fn render_errors(diagnostics: &[Diagnostic], sources: &[&SourceFile]) -> String {
    let render = |diagnostic: &Diagnostic| {
        let source = sources.iter().find(|source| source.path == diagnostic.file);
        format!("\n{}\n", diagnostic.render(source.map_or("", |source| &source.text), false))
    };
    diagnostics.iter().filter(|diagnostic| diagnostic.is_error()).map(render).collect()
}
