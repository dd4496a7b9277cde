//! Hoists the policies of a rule's reads to the point where the rule is required, and assigns frames to large groups.
//!
//! Rules are compiled before their dependents, and a policy already includes its own gates, so one pass in that order
//! reaches the fixed point. A policy that cannot be hoisted is still enforced: the interpreter checks it at each
//! action.

use std::collections::{BTreeMap, BTreeSet};

use tramline_types::{
    graph::{ActionInvocation, Expr, Graph, GroupOperator, Node, Op, Requirement, RequirementGroup, RuleInvocation},
    value::ValuePath,
};

/// A group with more lines than this becomes a frame.
const MAX_INLINE_GROUP_LINES: usize = 6;

type InputExprs = BTreeMap<String, Expr>;

/// Returns the reads that every run of a rule makes before its first decision.
pub fn find_unconditional_reads(nodes: &[Node]) -> Vec<&ActionInvocation> {
    let mut reads = Vec::new();
    let mut seen = BTreeSet::new();
    let mut node = 0;
    while let Some(Node::Instruction { ops, next, .. }) = nodes.get(node)
        && seen.insert(node)
    {
        for op in ops {
            match op {
                Op::Read(read) => reads.push(read),
                Op::Say(_) | Op::Ask(_) | Op::Set { .. } => {}
                _ => return reads,
            }
        }
        node = *next;
    }
    reads
}

/// Returns the requirement that the `policy` of `read` imposes on the enclosing rule, if it depends only on the rule's
/// `parameters` and built-in variables.
pub fn derive_gate(policy: &Graph, read: &ActionInvocation, parameters: &[&str]) -> Option<Requirement> {
    let Node::Instruction { ops, .. } = policy.nodes.first()? else { return None };
    let Op::Require(require) = ops.first()? else { return None };
    let gate = substitute_requirement(&require.requirement, &read.inputs)?;
    let mut is_closed = true;
    gate.visit_used_variables(&mut |name| is_closed &= parameters.contains(&name) || is_builtin_variable(name));
    is_closed.then_some(gate)
}

/// Substitutes the arguments of `invocation` into a rule's `gates`.
pub fn instantiate_gates(gates: &[Requirement], invocation: &RuleInvocation) -> Vec<Requirement> {
    gates.iter().filter_map(|gate| substitute_requirement(gate, &invocation.inputs)).collect()
}

fn is_builtin_variable(name: &str) -> bool {
    matches!(name, "customer" | "today" | "now")
}

fn substitute_requirement(requirement: &Requirement, arguments: &InputExprs) -> Option<Requirement> {
    Some(match requirement {
        Requirement::Rule(invocation) => {
            let inputs =
                invocation.inputs.iter().map(|(name, value)| Some((name.clone(), substitute_expr(value, arguments)?)));
            Requirement::Rule(RuleInvocation {
                rule: invocation.rule.clone(),
                inputs: inputs.collect::<Option<_>>()?,
                is_negated: invocation.is_negated,
            })
        }
        Requirement::Group(RequirementGroup { operator, parts, .. }) => Requirement::new_group(
            *operator,
            parts.iter().map(|part| substitute_requirement(part, arguments)).collect::<Option<_>>()?,
        ),
    })
}

fn substitute_expr(value: &Expr, arguments: &InputExprs) -> Option<Expr> {
    match value {
        Expr::Literal(_) => Some(value.clone()),
        Expr::Path(path) if is_builtin_variable(&path.root) => Some(value.clone()),
        Expr::Path(path) => match arguments.get(&path.root)? {
            Expr::Path(ValuePath { root, segments }) => {
                Some(Expr::Path(ValuePath { root: root.clone(), segments: [&segments[..], &path.segments].concat() }))
            }
            literal @ Expr::Literal(_) if path.segments.is_empty() => Some(literal.clone()),
            _ => None,
        },
        _ => None,
    }
}

/// Removes each gate, or part of a gate, that an earlier part has already had to pass.
pub fn remove_repeated_gates(requirement: Requirement) -> Requirement {
    prune_passed_gates(requirement, false, &mut Vec::new())
        .unwrap_or(Requirement::new_group(GroupOperator::All, Vec::new()))
}

/// Returns `None` if nothing remains to check, which is possible only if `is_removable`.
fn prune_passed_gates(
    requirement: Requirement,
    is_removable: bool,
    passed: &mut Vec<RuleInvocation>,
) -> Option<Requirement> {
    let RequirementGroup { operator, parts, .. } = match requirement {
        Requirement::Rule(invocation) if passed.contains(&invocation) => {
            return (!is_removable).then_some(Requirement::Rule(invocation));
        }
        Requirement::Rule(invocation) => {
            passed.push(invocation.clone());
            return Some(Requirement::Rule(invocation));
        }
        Requirement::Group(group) => group,
    };
    let passed_count = passed.len();
    let part_count = parts.len();
    let mut retained = Vec::with_capacity(part_count);
    for (index, part) in parts.into_iter().enumerate() {
        let is_gate = operator == GroupOperator::Gated && index + 1 < part_count;
        match prune_passed_gates(part, !operator.is_any() && (is_removable || is_gate), passed) {
            None if operator == GroupOperator::Gated && !is_gate => return None,
            part => retained.extend(part),
        }
        if operator.is_any() {
            passed.truncate(passed_count);
        }
    }
    if retained.len() > 1 { Some(Requirement::new_group(operator, retained)) } else { retained.pop() }
}

/// Assigns frame numbers to the large groups in `requirement`, and returns its line count in its own frame.
pub fn assign_group_frames(requirement: &mut Requirement, frame_count: &mut u32) -> usize {
    let Requirement::Group(group) = requirement else { return 1 };
    let mut line_count = 0;
    for part in &mut group.parts {
        let part_line_count = assign_group_frames(part, frame_count);
        if let Requirement::Group(inner) = part
            && part_line_count > MAX_INLINE_GROUP_LINES
        {
            *frame_count += 1;
            inner.frame_number = Some(*frame_count);
            line_count += 1;
        } else {
            line_count += part_line_count;
        }
    }
    line_count
}
