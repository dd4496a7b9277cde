//! A compiled procedure as an editor displays it: its conditions, each step's possible model calls, and its graph with
//! source lines.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use tramline_types::{
    graph::{AnswerSpec, ArmCondition, Graph, Node, Op, Policy, SayOp, SkillOp, Version},
    model_call::ModelCallKind,
    value::ValueType,
};
use utoipa::ToSchema;

use crate::{CompiledProcedure, ExplainedCondition};

#[derive(Debug, Serialize, ToSchema)]
pub struct ProcedureOutline {
    pub title: String,
    pub version: Version,
    #[serde(rename = "tests")]
    pub conditions: Vec<ExplainedCondition>,
    pub steps: Vec<OutlineStep>,
    /// A run starts at the node whose id is 0.
    pub nodes: Vec<OutlineNode>,
    pub edges: Vec<OutlineEdge>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct OutlineStep {
    pub number: u32,
    pub name: Option<String>,
    pub first_line: usize,
    pub last_line: usize,
    /// The model calls that the step can make, including those in its callees. `say` is made only once per text, and
    /// `dispatch` and `intake` only for a typed reply that code cannot parse.
    pub model_calls: Vec<ModelCallKind>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct OutlineNode {
    pub id: usize,
    pub kind: NodeKind,
    pub step: Option<u32>,
    pub line: Option<usize>,
    pub operations: Vec<OutlineOperation>,
}

#[derive(Debug, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum NodeKind {
    Instruction,
    Condition,
    End,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct OutlineOperation {
    pub kind: OperationKind,
    /// The text, variable, action or procedure that the operation applies to.
    pub label: String,
    pub line: usize,
}

#[derive(Debug, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum OperationKind {
    Say,
    Attach,
    Ask,
    Read,
    Write,
    Set,
    Call,
    Require,
    Skill,
    /// A wait, a schedule or an unschedule.
    Time,
    Conclude,
    Handoff,
    Stop,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct OutlineEdge {
    pub from: usize,
    pub to: usize,
    /// As in a trace's `arm` event: null for an instruction's outgoing edge and for `otherwise`.
    pub arm: Option<usize>,
    pub label: Option<String>,
    pub line: Option<usize>,
}

impl ProcedureOutline {
    /// `procedures` must contain the callees of `procedure`.
    pub fn new(procedure: &CompiledProcedure, procedures: &BTreeMap<String, CompiledProcedure>) -> Self {
        let graph = &*procedure.graph;
        let source_map = &procedure.source_map;
        let mut nodes = Vec::new();
        let mut edges = Vec::new();
        let mut steps: BTreeMap<u32, (Option<String>, BTreeSet<ModelCallKind>)> = BTreeMap::new();
        let mut analysis = ModelCallAnalysis { procedures, calls_by_callee: BTreeMap::new() };
        for (id, (node, lines)) in graph.nodes.iter().zip(&source_map.nodes).enumerate() {
            let (kind, step, operations) = match node {
                Node::Instruction { step, ops, next } => {
                    if !matches!(ops.last(), Some(Op::Handoff { .. } | Op::Stop | Op::Conclude(_))) {
                        edges.push(OutlineEdge { from: id, to: *next, arm: None, label: None, line: None });
                    }
                    (
                        NodeKind::Instruction,
                        Some(step),
                        ops.iter().zip(lines).map(|(op, &line)| build_operation(op, line)).collect(),
                    )
                }
                Node::Condition { step, arms, otherwise } => {
                    let exits = arms.iter().map(|arm| &arm.exit).chain([otherwise]).enumerate();
                    edges.extend(exits.map(|(index, exit)| OutlineEdge {
                        from: id,
                        to: exit.goto,
                        arm: (index < arms.len()).then_some(index),
                        label: exit.label.clone(),
                        line: lines.get(index).copied(),
                    }));
                    (NodeKind::Condition, Some(step), Vec::new())
                }
                Node::End => (NodeKind::End, None, Vec::new()),
            };
            if let Some(step) = step {
                let (_, calls) = steps.entry(step.number).or_insert_with(|| (step.name.clone(), BTreeSet::new()));
                calls.extend(analysis.collect_node_calls(node, graph));
            }
            let step = step.map(|step| step.number);
            let line = lines.first().copied();
            nodes.push(OutlineNode { id, kind, step, line, operations });
        }
        let edge_targets: BTreeSet<usize> = edges.iter().map(|edge| edge.to).collect();
        nodes.retain(|node| node.step.is_some() || edge_targets.contains(&node.id));
        let build_step = |(number, lines): (&u32, &std::ops::Range<usize>)| {
            let (name, calls) = steps.remove(number).unwrap_or_default();
            let first_line = lines.start;
            let last_line = lines.end.saturating_sub(1);
            OutlineStep { number: *number, name, first_line, last_line, model_calls: calls.into_iter().collect() }
        };
        let steps = source_map.steps.iter().map(build_step).collect();
        Self {
            title: graph.title.clone(),
            version: procedure.version.clone(),
            conditions: procedure.list_conditions(),
            steps,
            nodes,
            edges,
        }
    }
}

fn build_operation(op: &Op, line: usize) -> OutlineOperation {
    let (kind, label) = match op {
        Op::Say(text) => (OperationKind::Say, text.template.to_string()),
        Op::Attach(attach) => (OperationKind::Attach, attach.url.to_string()),
        Op::Ask(ask) => (OperationKind::Ask, format!("@{}", ask.target)),
        Op::Read(read) => (OperationKind::Read, read.action.clone()),
        Op::Write(writes) => {
            (OperationKind::Write, writes.iter().map(|write| &*write.action).collect::<Vec<_>>().join(", "))
        }
        Op::Set { target, .. } if target.starts_with('#') => (OperationKind::Set, "the list to go through".into()),
        Op::Set { target, .. } | Op::Take { target, .. } => (OperationKind::Set, format!("@{target}")),
        Op::Call { procedure, .. } => (OperationKind::Call, procedure.clone()),
        Op::Require(require) => {
            let mut rules = Vec::new();
            require.requirement.visit_rules(&mut |invocation| rules.push(&*invocation.rule));
            (OperationKind::Require, rules.join(", "))
        }
        Op::Skill(op) => {
            (OperationKind::Skill, if let SkillOp::Start(call) = &**op { call.skill.clone() } else { String::new() })
        }
        Op::Timed(timer_op) => (OperationKind::Time, timer_op.format_listing()),
        Op::Conclude(verdict) => {
            (OperationKind::Conclude, serde_json::json!(verdict).as_str().unwrap_or_default().into())
        }
        Op::Handoff { reason } => (OperationKind::Handoff, reason.to_string()),
        Op::Stop => (OperationKind::Stop, String::new()),
    };
    OutlineOperation { kind, label, line }
}

struct ModelCallAnalysis<'p> {
    procedures: &'p BTreeMap<String, CompiledProcedure>,
    calls_by_callee: BTreeMap<String, BTreeSet<ModelCallKind>>,
}

impl ModelCallAnalysis<'_> {
    fn collect_node_calls(&mut self, node: &Node, graph: &Graph) -> BTreeSet<ModelCallKind> {
        match node {
            _ if graph.is_model_free => BTreeSet::new(),
            Node::Instruction { ops, .. } => ops.iter().flat_map(|op| self.collect_op_calls(op, graph)).collect(),
            Node::Condition { arms, .. }
                if arms.iter().any(|arm| matches!(arm.condition, ArmCondition::Sentence(_))) =>
            {
                [ModelCallKind::Judge].into()
            }
            _ => BTreeSet::new(),
        }
    }

    fn collect_op_calls(&mut self, op: &Op, graph: &Graph) -> BTreeSet<ModelCallKind> {
        let find_say_call = |texts: &[SayOp]| texts.iter().any(|text| !text.is_quoted).then_some(ModelCallKind::Say);
        let reply_calls = [ModelCallKind::Dispatch, ModelCallKind::Intake];
        match op {
            Op::Say(text) => find_say_call(std::slice::from_ref(text)).into_iter().collect(),
            Op::Ask(ask) => {
                let is_secret = matches!(ask.answer_spec, AnswerSpec::Value { value_type: ValueType::Secret, .. });
                let mut calls = BTreeSet::from_iter(find_say_call(&ask.question));
                if !is_secret {
                    calls.extend(reply_calls);
                }
                calls
            }
            Op::Read(read) => self.collect_callee_calls(&Policy::build_graph_name(&read.action)),
            Op::Write(writes) => {
                let mut write_options = writes.iter().filter_map(|write| graph.actions.get(&write.action)?.as_write());
                let mut calls: BTreeSet<_> = writes
                    .iter()
                    .flat_map(|write| self.collect_callee_calls(&Policy::build_graph_name(&write.action)))
                    .collect();
                if write_options.any(|write| write.confirm.is_some()) {
                    calls.extend(reply_calls);
                }
                calls
            }
            Op::Call { procedure, .. } => self.collect_callee_calls(procedure),
            Op::Require(require) => {
                let mut calls = BTreeSet::new();
                require
                    .requirement
                    .visit_rules(&mut |invocation| calls.extend(self.collect_callee_calls(&invocation.rule)));
                calls
            }
            _ => BTreeSet::new(),
        }
    }

    fn collect_callee_calls(&mut self, name: &str) -> BTreeSet<ModelCallKind> {
        if !self.calls_by_callee.contains_key(name)
            && let Some(callee) = self.procedures.get(name)
        {
            let calls =
                callee.graph.nodes.iter().flat_map(|node| self.collect_node_calls(node, &callee.graph)).collect();
            self.calls_by_callee.insert(name.to_owned(), calls);
        }
        self.calls_by_callee.get(name).cloned().unwrap_or_default()
    }
}
