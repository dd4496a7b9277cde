//! Lowers one document to a graph, checking types during lowering and control flow afterwards.

mod ask;
mod assemble;
mod attach;
mod block;
mod code;
mod command;
mod comparison;
mod condition_kind;
mod expr;
mod flow_results;
mod header;
mod inputs;
mod invoke;
mod keyword_expr;
mod literal;
mod logic;
mod parser;
mod predicate;
mod require;
mod requirement;
mod rule_document;
mod rule_typos;
mod scope;
mod skill;
mod syntax_typos;
mod text;
mod time;

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
    sync::Arc,
};

use rustc_hash::FxHashMap;
use tramline_types::{
    graph::{Action, Graph, Node, NodeId, RuleSpec, StepLabel, Version},
    value::ValueType,
};

use super::{
    CompiledProcedure,
    catalog::Catalog,
    diagnostic_sink::{DiagnosticSink, Span},
    document::{Document, HeaderKey, normalize_name},
    editor::CursorQuery,
    flow::{self, ControlFlowGraph, DefinitionId, FlowEdge, FlowEdgeKind, Reachability, UseKind, VariableDefinition},
    type_rules,
};
use block::{JumpTarget, NodeBuilder};
pub use header::ProcedureHeader;
pub use inputs::{Parameter, find_target_name};
pub use parser::BindingTarget;
pub use requirement::find_rule_names;
pub use scope::{LowerError, LowerResult, SymbolTable, build_error};

/// The types of a call's arguments, keyed by parameter name.
pub type InputTypeHints = BTreeMap<String, ValueType>;

/// Resolves the actions, procedures and rules that a procedure references.
pub trait SymbolResolver {
    fn resolve_action(&self, name: &str, span: &Span, is_write: bool) -> LowerResult<Arc<Action>>;
    /// Returns the parameters of the procedure `name`, if `caller` may call it.
    fn resolve_parameters(&self, name: &str, span: &Span, caller: &str) -> LowerResult<Vec<Parameter>>;
    fn resolve_signature(&mut self, name: &str, hints: &InputTypeHints) -> Option<Rc<ProcedureSignature>>;
    /// Returns the rule or action policy `name`, if `caller` may require it.
    fn resolve_rule(&mut self, name: &str, span: &Span, caller: &str) -> LowerResult<LinkedRule>;
    /// Returns the editor's cursor query, if it targets the named procedure.
    fn find_cursor(&mut self, _name: &str) -> Option<&mut CursorQuery> {
        None
    }
}

/// A compiled rule or action policy that a procedure depends on.
pub struct LinkedRule {
    graph: Arc<Graph>,
    version: Version,
}

impl From<&CompiledProcedure> for LinkedRule {
    fn from(rule: &CompiledProcedure) -> Self {
        Self { graph: rule.graph.clone(), version: rule.version.clone() }
    }
}

/// The interface of a procedure as seen by callers. Available even if the procedure has errors.
pub struct ProcedureSignature {
    parameters: Vec<Parameter>,
    returns: Vec<Parameter>,
    can_write: bool,
    always_waits: bool,
    /// Whether the returned values may be cached from an earlier call, in which case its reads are not repeated.
    is_remembered: bool,
    requires_model: bool,
    unchecked_optional: Option<String>,
    pub procedure: Option<CompiledProcedure>,
}

/// A document that is ready to be lowered.
#[derive(Clone, Copy)]
pub struct CompilationUnit<'d> {
    pub name: &'d str,
    pub path: &'d str,
    pub document: &'d Document,
    pub header: &'d ProcedureHeader,
}

/// The location of an operation that defines a result.
struct InvocationLocation {
    node: NodeId,
    op_index: usize,
    /// The index within a group of writes.
    group_index: usize,
    definition: DefinitionId,
}

struct ProcedureLowerer<'l, 'd, 's> {
    name: &'d str,
    document: &'d Document,
    resolver: &'l mut dyn SymbolResolver,
    scope: SymbolTable<'d, 's>,
    is_model_free: bool,
    /// The index of a step's first node equals the step's index in the document. The end node follows those nodes.
    nodes: Vec<Node>,
    edges: Vec<Vec<FlowEdge>>,
    lines: Vec<Vec<usize>>,
    end: NodeId,
    step: StepLabel,
    step_names: FxHashMap<String, NodeId>,
    /// The steps that the current step can jump to.
    reached_steps: Vec<NodeId>,
    invocations: Vec<InvocationLocation>,
    /// The source span of each write that the customer confirms, keyed by node and operation index.
    confirmed_writes: BTreeMap<(NodeId, usize), Span>,
    actions: BTreeMap<String, Arc<Action>>,
    calls: BTreeMap<String, Rc<ProcedureSignature>>,
    /// The required rules, and the policies of the actions used.
    rules: BTreeMap<String, LinkedRule>,
    /// `Some` if the procedure is itself a rule.
    rule: Option<RuleSpec>,
    group_frame_count: u32,
    requires_model: bool,
    has_question: bool,
    /// Whether the procedure waits or schedules.
    has_timer_op: bool,
    /// Whether some construct could not be lowered. The error may be in another file.
    has_errors: bool,
    /// Whether a jump could not be resolved, so that steps may falsely appear unreachable.
    has_unresolved_jump: bool,
}

pub fn lower_procedure<'d>(
    unit: CompilationUnit<'d>,
    catalog: &'d Catalog,
    hints: &InputTypeHints,
    resolver: &mut dyn SymbolResolver,
    diagnostics: &'d mut DiagnosticSink,
) -> ProcedureSignature {
    let CompilationUnit { name, document, header, .. } = unit;
    let end = document.steps.len();
    let mut lowerer = ProcedureLowerer {
        name,
        document,
        resolver,
        scope: SymbolTable::new(catalog, &document.text, diagnostics),
        is_model_free: header.is_model_free,
        nodes: vec![Node::End; end + 1],
        edges: (0..=end).map(|_| Vec::new()).collect(),
        lines: vec![Vec::new(); end + 1],
        end,
        step: StepLabel { number: 0, name: None },
        step_names: FxHashMap::default(),
        reached_steps: Vec::new(),
        invocations: Vec::new(),
        confirmed_writes: BTreeMap::new(),
        actions: BTreeMap::new(),
        calls: BTreeMap::new(),
        rules: BTreeMap::new(),
        rule: None,
        group_frame_count: 0,
        requires_model: false,
        has_question: false,
        has_timer_op: false,
        has_errors: false,
        has_unresolved_jump: false,
    };
    let parameters = lowerer.define_parameters(header, hints);
    let initial_events = std::mem::take(&mut lowerer.scope.events);
    lowerer.begin_rule(header);
    lowerer.lower_steps();
    lowerer.finish_rule(header);
    let mut returns = lowerer.resolve_returns(header);
    lowerer.scope.report_unresolved_names();

    let nodes = std::mem::take(&mut lowerer.edges);
    let variables = std::mem::take(&mut lowerer.scope.variables);
    let mut cfg = ControlFlowGraph { nodes, variables, initial_events, end };
    if cfg.is_too_large() {
        let message = "this procedure has more than the limit of 10,000 values or about 7,000 branches";
        lowerer.scope.diagnostics.report_error(
            &(0..0),
            "too-large",
            message,
            "Split it into procedures, and join them with `/call`.",
        );
        cfg = ControlFlowGraph { nodes: vec![vec![FlowEdge::default()]], ..ControlFlowGraph::default() };
    }
    let reachability = Reachability::analyze(&cfg, lowerer.scope.diagnostics);
    if let Some(cursor) = lowerer.resolver.find_cursor(name) {
        cursor.resolve_variables(&cfg, &reachability, &lowerer.lines, document, catalog, lowerer.scope.diagnostics);
    }
    let check_result = flow::check_variables(&cfg, &reachability, lowerer.scope.diagnostics);
    lowerer.mark_handled_outcomes(&cfg, &check_result);
    lowerer.check_stale_reads(&cfg);
    for (name, value_type) in &mut returns {
        if check_result.optional_returns.iter().any(|&variable| cfg.variables[variable].name == *name) {
            *value_type =
                value_type.take().map(|value_type| ValueType::Optional(Box::new(value_type.strip_optional().clone())));
        }
    }
    let mut signature = ProcedureSignature {
        parameters,
        returns,
        can_write: reachability.reaches_write[0],
        // A remembered result is returned without asking a question.
        always_waits: reachability.always_waits && header.remember.is_none(),
        is_remembered: header.remember.is_some(),
        requires_model: lowerer.requires_model && !header.is_model_free,
        unchecked_optional: check_result.unchecked_optional,
        procedure: None,
    };
    signature.procedure = lowerer.assemble_procedure(unit, &cfg, &signature);
    signature
}

impl ProcedureLowerer<'_, '_, '_> {
    fn require_model(&mut self, span: &Span, subject: &str, help: &str) {
        self.requires_model = true;
        if self.is_model_free {
            let message = format!("{subject} needs a model, but this procedure says `Model: none`");
            self.scope.diagnostics.report_error(span, "needs-model", message, help);
        }
    }

    fn define_parameters(&mut self, header: &ProcedureHeader, hints: &InputTypeHints) -> Vec<Parameter> {
        let mut parameters = Vec::new();
        for (parameter, declared_type) in &header.parameters {
            let value_type = declared_type.as_ref().or(hints.get(&parameter.name)).cloned();
            if value_type.is_none() && !header.has_errors {
                let message = format!("it is not clear what type `@{}` has", parameter.name);
                let help =
                    format!("Give it in brackets: `@{} (text)`, or `(number)`, `(money)`, `(date)`.", parameter.name);
                self.scope.diagnostics.report_error(&parameter.span, "unknown-type", message, help);
            }
            self.scope.define_variable(
                &parameter.name,
                VariableDefinition::new(&parameter.span, value_type.clone()),
                Vec::new(),
            );
            parameters.push((parameter.name.clone(), value_type));
        }
        parameters
    }

    /// Lowers each step after one of its predecessors, so that a variable's type is known wherever it is assigned.
    fn lower_steps(&mut self) {
        let steps = &self.document.steps;
        for (node, step) in steps.iter().enumerate() {
            if let Some(existing_node) =
                step.name.as_ref().and_then(|name| self.step_names.insert(normalize_name(name), node))
            {
                let message = format!("step {} has the same name as this one", steps[existing_node].number);
                self.scope.diagnostics.report_error(
                    &step.head,
                    "duplicate-name",
                    message,
                    "Give one of them another name.",
                );
            }
        }
        let mut pending: BTreeSet<NodeId> = (0..steps.len()).collect();
        let mut ready = BTreeSet::from([0]);
        while let Some(&first_pending) = pending.first() {
            let node = ready.pop_first().unwrap_or_else(|| {
                if !self.has_unresolved_jump {
                    let message = format!("no run can get to step {}", steps[first_pending].number);
                    let help =
                        "Every path before it finishes or jumps elsewhere. Lead to it with `/goto`, or remove it.";
                    self.scope.diagnostics.report_error(&steps[first_pending].head, "unreachable", message, help);
                }
                first_pending
            });
            pending.remove(&node);
            let step = &steps[node];
            if step.body.is_empty() {
                let help = "Write what happens in it, or take its number away.";
                self.scope.diagnostics.report_warning(&step.head, "empty-step", "this step does nothing", help);
            }
            self.step = StepLabel { number: step.number, name: step.name.clone() };
            if self.lower_block(
                &step.body,
                NodeBuilder::new(node),
                JumpTarget { node: node + 1, edge_kind: FlowEdgeKind::Fallthrough },
                &step.head,
            ) {
                self.reached_steps.push(node + 1);
            }
            ready.extend(self.reached_steps.drain(..).filter(|node| pending.contains(node)));
        }
        if let Some(attempts_line) = self.document.find_header(HeaderKey::Attempts)
            && !self.has_question
            && !self.has_errors
        {
            let message = "there is no question here whose attempts could be counted";
            let help = "Put it in the procedure that has the `/ask`.";
            self.scope.diagnostics.report_error(&attempts_line.head, "bad-header", message, help);
        }
    }

    fn resolve_returns(&mut self, header: &ProcedureHeader) -> Vec<Parameter> {
        let mut returns = Vec::new();
        for (result, declared_type) in &header.returns {
            let value_type = self.scope.parse_path(&result.name, &result.span).and_then(|resolved| {
                if type_rules::contains_secret(&resolved.value_type, &self.scope.catalog.types) {
                    return Err(text::build_exposed_secret_error(&result.span, "returning this"));
                }
                self.scope.record_use(&resolved, UseKind::Returned)?;
                let Some(declared_type) = declared_type else { return Ok(resolved.value_type) };
                let parser = parser::CommandParser::new(&mut self.scope, &[], &result.span);
                parser
                    .check_assignable(&resolved.value_type, declared_type, &result.span, "what is returned")
                    .map(|()| declared_type.clone())
            });
            returns.push((result.name.clone(), self.scope.report_if_error(value_type)));
        }
        self.edges[self.end] = vec![FlowEdge { events: std::mem::take(&mut self.scope.events), ..FlowEdge::default() }];
        returns
    }
}
