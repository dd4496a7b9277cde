//! Lowers a validated skill, or a single action, to a graph that the interpreter executes.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::{Map, Value as Json};
use tramline_compiler::catalog::Catalog;
use tramline_types::{
    graph::{
        self, Action, ActionInvocation, Arm, ArmCondition, ArmExit, Expr, Graph, Node, Op, Predicate, SkillOp,
        StepLabel,
    },
    value::{Fields, Value, ValuePath, ValueType, json},
};

use super::{
    InputError, SkillError, ValidatedSkill,
    definition::{SkillNode, SkillNodeKind},
    reference::TypeEnvironment,
    type_check::parse_declared_type,
};

/// Decodes staff-supplied JSON `arguments` against the types in `parameters`. The error lists every invalid argument.
pub fn decode_inputs(
    parameters: &[(String, ValueType)],
    arguments: &Map<String, Json>,
    context: &json::DecodeContext,
) -> Result<Fields, SkillError> {
    let unknown_names =
        arguments.keys().filter(|name| parameters.iter().all(|(parameter_name, _)| parameter_name != *name));
    let mut errors: Vec<InputError> =
        unknown_names.map(|name| InputError::UnknownName { name: name.clone() }).collect();
    let mut fields = Fields::new();
    for (name, value_type) in parameters {
        match json::decode_value(arguments.get(name).unwrap_or(&Json::Null), value_type, context) {
            Ok(value) => {
                fields.insert(name.clone(), value);
            }
            Err(cause) => errors.push(InputError::InvalidValue { name: name.clone(), cause }),
        }
    }
    if errors.is_empty() { Ok(fields) } else { Err(SkillError::InvalidInputs(errors)) }
}

/// Renames the keys of `values` to the interpreter's variable names.
pub fn to_variables(values: Fields) -> Fields {
    values.into_iter().map(|(name, value)| (SkillOp::get_variable_name(&name), value)).collect()
}

/// Builds the graph of one action, which takes the action's inputs as named by `to_variables`.
pub fn build_single_action_graph(action: &Arc<Action>, catalog: &Catalog) -> Graph {
    let step = StepLabel { number: 1, name: None };
    let nodes = vec![
        Node::Instruction { step, ops: vec![build_action_op(action, SkillOp::get_variable_name, None)], next: 1 },
        Node::End,
    ];
    assemble_graph(&action.name, nodes, [action.name.clone()], catalog)
}

fn build_action_op(action: &Action, to_variable_name: fn(&str) -> String, binding: Option<String>) -> Op {
    let inputs = action
        .inputs
        .iter()
        .map(|(name, _)| (name.clone(), Expr::Path(ValuePath::from_variable(to_variable_name(name)))));
    let call = ActionInvocation {
        action: action.name.clone(),
        inputs: inputs.collect(),
        target: binding,
        handled_outcomes: Default::default(),
    };
    if action.as_write().is_some() { Op::Write(vec![call]) } else { Op::Read(call) }
}

fn assemble_graph(name: &str, nodes: Vec<Node>, tools: impl IntoIterator<Item = String>, catalog: &Catalog) -> Graph {
    Graph {
        format: graph::FORMAT_VERSION,
        compiler: graph::COMPILER_VERSION,
        name: name.to_owned(),
        title: name.to_owned(),
        when: None,
        phrases: Vec::new(),
        parameters: Vec::new(),
        returns: Vec::new(),
        is_model_free: true,
        result_ttl: None,
        attempt_limit: None,
        rule: None,
        nodes,
        calls: BTreeMap::new(),
        actions: tools
            .into_iter()
            .filter_map(|tool| catalog.actions.get(&tool).map(|action| (tool, action.clone())))
            .collect(),
        types: Arc::new(catalog.types.clone()),
    }
}

struct SkillLowerer<'l> {
    skill: &'l ValidatedSkill,
    catalog: &'l Catalog,
    /// Index of the first graph node for each skill node. Order is preserved, so a jump backward is detectable.
    node_indexes: BTreeMap<&'l str, usize>,
    end_index: usize,
}

impl ValidatedSkill {
    /// Returns the inputs in declaration order.
    pub fn list_inputs(&self, catalog: &Catalog) -> Vec<(String, ValueType)> {
        let inputs = self.definition.inputs.iter();
        inputs
            .filter_map(|(name, value_type)| Some((name.clone(), parse_declared_type(value_type, catalog).ok()?)))
            .collect()
    }

    /// `catalog` must be the one that the skill was validated against.
    pub fn lower(&self, catalog: &Catalog) -> Graph {
        let mut lowerer = SkillLowerer { skill: self, catalog, node_indexes: BTreeMap::new(), end_index: 1 };
        for id in &self.topological_order {
            lowerer.node_indexes.insert(id, lowerer.end_index);
            // A branch lowers to three nodes: `Enter`, the condition and `NoArm`.
            lowerer.end_index += if matches!(self.definition.nodes[id].kind, SkillNodeKind::Branch(_)) { 3 } else { 1 };
        }
        let parameters: BTreeMap<String, ValueType> = self
            .list_inputs(catalog)
            .into_iter()
            .map(|(name, value_type)| (SkillOp::get_variable_name(&name), value_type))
            .collect();
        let returns: Vec<_> = self
            .bindings
            .iter()
            .map(|(name, value_type)| (SkillOp::get_variable_name(name), value_type.clone()))
            .collect();
        // An unset variable is an error in the interpreter but only a missing value in a skill, so every binding is
        // initialized.
        let unset_bindings = returns.iter().filter(|(name, _)| !parameters.contains_key(name));
        let ops = unset_bindings
            .map(|(name, _)| Op::Set { target: name.clone(), value: Expr::Literal(Value::MISSING) })
            .collect();
        let mut nodes = vec![Node::Instruction { step: StepLabel { number: 0, name: None }, ops, next: 1 }];
        for (id, number) in self.topological_order.iter().zip(1..) {
            lowerer.lower_node(id, StepLabel { number, name: Some(id.clone()) }, &mut nodes);
        }
        nodes.push(Node::End);
        Graph {
            parameters: parameters.into_iter().collect(),
            returns,
            ..assemble_graph(&(self.get_normalized_name() + SkillOp::SUFFIX), nodes, self.collect_tools(), catalog)
        }
    }
}

impl SkillLowerer<'_> {
    fn lower_node(&self, id: &str, step: StepLabel, nodes: &mut Vec<Node>) {
        let node: &SkillNode = &self.skill.definition.nodes[id];
        let type_environment = TypeEnvironment { bindings: &self.skill.bindings, types: &self.catalog.types };
        let mut exits =
            node.iter_targets().map(|target| self.node_indexes.get(target).copied().unwrap_or(self.end_index));
        let mut predicates = self.skill.predicates.get(id).into_iter().flatten().cloned();
        let binding = node.bind.as_deref().map(SkillOp::get_variable_name);
        let wrap_skill_op = |op| Op::Skill(Box::new(op));
        let mut ops = vec![wrap_skill_op(SkillOp::Enter)];
        match &node.kind {
            SkillNodeKind::Action { tool, args } => {
                let inputs = args.iter().filter_map(|(name, path)| {
                    Some((name.clone(), Expr::Path(type_environment.resolve_path(path.as_ref()?)?.path)))
                });
                ops.push(wrap_skill_op(SkillOp::Prepare { tool: tool.clone(), inputs: inputs.collect() }));
                if let Some(action) = self.catalog.actions.get(tool) {
                    ops.push(build_action_op(action, SkillOp::get_argument_variable, binding));
                }
            }
            SkillNodeKind::Guard { question, answer_type, .. } => ops.push(wrap_skill_op(SkillOp::Guard {
                condition: predicates.next().unwrap_or(Predicate::All(Vec::new())),
                question: type_environment.parse_template(question),
                answer_type: parse_declared_type(answer_type, self.catalog).unwrap_or(ValueType::YesNo),
                target: binding,
            })),
            SkillNodeKind::Branch(conditions) => {
                let arms = conditions.iter().zip(predicates).zip(exits).map(|((condition, predicate), goto)| Arm {
                    condition: ArmCondition::Rule(predicate),
                    exit: ArmExit { label: Some(condition.to_string()), goto },
                });
                let start_index = nodes.len();
                let otherwise = ArmExit { label: None, goto: start_index + 2 };
                nodes.extend([
                    Node::Instruction { step: step.clone(), ops, next: start_index + 1 },
                    Node::Condition { step: step.clone(), arms: arms.collect(), otherwise },
                    Node::Instruction { step, ops: vec![wrap_skill_op(SkillOp::NoArm)], next: self.end_index },
                ]);
                return;
            }
            SkillNodeKind::Terminal | SkillNodeKind::Unknown => ops.push(wrap_skill_op(SkillOp::Finish)),
        }
        nodes.push(Node::Instruction { step, ops, next: exits.next().unwrap_or(self.end_index) });
    }
}
