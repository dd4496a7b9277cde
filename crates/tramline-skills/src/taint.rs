//! The blast-radius gate and the other path-dependent checks, computed in one pass in topological order.

use std::collections::BTreeMap;

use fixedbitset::FixedBitSet;
use tramline_compiler::catalog::Catalog;
use tramline_types::{
    graph::{ComparisonOp, Expr, Predicate, SkillOp},
    trace::skill::SkillDiagnosticCode,
    value::{Value, ValuePath, ValueType},
};

use super::{
    condition::SkillCondition,
    definition::{SkillDefinition, SkillNode, SkillNodeKind},
    diagnostics::SkillDiagnosticSink,
    type_check::parse_declared_type,
};

/// Facts that may hold on entry to a node, merged over all paths to it.
#[derive(Clone)]
struct TaintState {
    /// The bindings that may be assigned.
    bound: FixedBitSet,
    /// The bindings that may hold a guard's answer, or a value derived from one.
    tainted: FixedBitSet,
    /// The bindings that may be unassigned, or hold anything other than a yes from a guard.
    maybe_not_yes: FixedBitSet,
    /// The bindings that may hold a value that does not come from a yes/no guard.
    maybe_not_from_guard: FixedBitSet,
    /// Whether a guard's answer has flowed into a write, from which any later call could return it.
    has_escaped: bool,
    /// Whether some path has passed no unconditional guard.
    is_unguarded: bool,
    /// Whether some path requires no guard to be answered with a no.
    is_reachable_on_all_yes: bool,
}

struct TaintAnalysis<'p> {
    catalog: &'p Catalog,
    /// The bit index of each binding, keyed by its interpreter variable name.
    bit_indexes: BTreeMap<String, usize>,
}

/// `predicates` contains each branch's conditions in the form in which they will be evaluated.
pub(super) fn check_blast_radius(
    skill: &SkillDefinition,
    order: &[String],
    predicates: &BTreeMap<String, Vec<Predicate>>,
    catalog: &Catalog,
    diagnostics: &mut SkillDiagnosticSink,
) {
    let names = skill.inputs.iter().map(|(name, _)| name).chain(skill.nodes.values().flat_map(|node| &node.bind));
    let analysis = TaintAnalysis {
        catalog,
        bit_indexes: names.clone().map(|name| SkillOp::get_variable_name(name)).zip(0..).collect(),
    };
    let empty_set = FixedBitSet::with_capacity(names.count());
    let mut entry_state = TaintState {
        bound: empty_set.clone(),
        tainted: empty_set.clone(),
        maybe_not_yes: empty_set.clone(),
        maybe_not_from_guard: empty_set,
        has_escaped: false,
        is_unguarded: true,
        is_reachable_on_all_yes: true,
    };
    entry_state.maybe_not_yes.insert_range(..);
    for (name, _) in &skill.inputs {
        analysis.set_bit(&mut entry_state.maybe_not_from_guard, Some(name), true);
    }
    entry_state.bound = entry_state.maybe_not_from_guard.clone();

    let Some(entry_id) = order.first() else { return };
    let mut entry_states = BTreeMap::from([(entry_id.as_str(), entry_state)]);
    for id in order {
        let Some(mut state) = entry_states.remove(id.as_str()) else { continue };
        let node = &skill.nodes[id];
        analysis.visit_node(node, &mut state, diagnostics.set_node(id));
        analysis.set_bit(&mut state.bound, node.bind.as_deref(), true);
        let arm_predicates = match (&node.kind, predicates.get(id)) {
            (SkillNodeKind::Branch(_), Some(arm_predicates)) => arm_predicates.as_slice(),
            _ => &[],
        };
        let mut is_arm_reachable = state.is_reachable_on_all_yes;
        for (index, exit) in node.exits.iter().enumerate() {
            let result = match arm_predicates.get(index) {
                Some(predicate) => analysis.evaluate_on_all_yes(predicate, &state),
                None => AllYesResult::Unknown,
            };
            state.is_reachable_on_all_yes = is_arm_reachable && result != AllYesResult::Known(false);
            is_arm_reachable &= result != AllYesResult::Known(true);
            if let Some(target) = exit {
                entry_states.entry(target).and_modify(|other| other.merge(&state)).or_insert_with(|| state.clone());
            }
        }
    }
}

/// The value of a predicate if every guard is answered with a yes.
#[derive(Clone, Copy, PartialEq)]
enum AllYesResult {
    Known(bool),
    Unknown,
}

impl TaintState {
    fn merge(&mut self, other: &Self) {
        self.bound.union_with(&other.bound);
        self.tainted.union_with(&other.tainted);
        self.maybe_not_yes.union_with(&other.maybe_not_yes);
        self.maybe_not_from_guard.union_with(&other.maybe_not_from_guard);
        self.has_escaped |= other.has_escaped;
        self.is_unguarded |= other.is_unguarded;
        self.is_reachable_on_all_yes |= other.is_reachable_on_all_yes;
    }
}

impl TaintAnalysis<'_> {
    /// Returns `None` for a name that no input or node binds.
    fn get_bit_index(&self, binding: &str) -> Option<usize> {
        self.bit_indexes.get(&SkillOp::get_variable_name(binding)).copied()
    }

    /// Does nothing if `binding` is `None`.
    fn set_bit(&self, bits: &mut FixedBitSet, binding: Option<&str>, is_set: bool) {
        if let Some(bit) = binding.and_then(|binding| self.get_bit_index(binding)) {
            bits.set(bit, is_set);
        }
    }

    fn visit_node(&self, node: &SkillNode, state: &mut TaintState, diagnostics: &mut SkillDiagnosticSink) {
        let binding = node.bind.as_deref();
        match &node.kind {
            SkillNodeKind::Guard { condition, answer_type, .. } => {
                let is_yes_no = parse_declared_type(answer_type, self.catalog)
                    .is_ok_and(|value_type| *value_type.strip_optional() == ValueType::YesNo);
                self.set_bit(&mut state.tainted, binding, true);
                state.is_unguarded &= *condition != SkillCondition::Always;
                // A guard that may be skipped leaves the binding's previous value.
                if *condition == SkillCondition::Always || !is_yes_no {
                    self.set_bit(&mut state.maybe_not_yes, binding, !is_yes_no);
                    self.set_bit(&mut state.maybe_not_from_guard, binding, !is_yes_no);
                }
            }
            SkillNodeKind::Action { tool, args } => {
                let has_tainted_argument = self.visit_call(tool, args, state, diagnostics);
                self.set_bit(&mut state.tainted, binding, state.has_escaped || has_tainted_argument);
                self.set_bit(&mut state.maybe_not_yes, binding, true);
                self.set_bit(&mut state.maybe_not_from_guard, binding, true);
            }
            SkillNodeKind::Branch(_) | SkillNodeKind::Terminal | SkillNodeKind::Unknown => {}
        }
    }

    /// Reports the errors of one call and updates `state.has_escaped`. Returns whether any argument is tainted.
    fn visit_call(
        &self,
        tool: &str,
        args: &BTreeMap<String, Option<ValuePath>>,
        state: &mut TaintState,
        diagnostics: &mut SkillDiagnosticSink,
    ) -> bool {
        let mut tainted_args = Vec::new();
        for (name, path) in args {
            let Some(path) = path else { continue };
            let Some(bit) = self.get_bit_index(&path.root) else { continue };
            if !state.bound.contains(bit) {
                diagnostics.report(
                    SkillDiagnosticCode::BadArgument,
                    format!("the argument `{name}` is `{path}`, which nothing before it binds"),
                );
            }
            if state.tainted.contains(bit) {
                tainted_args.push((name, path));
            }
        }
        let has_tainted_argument = !tainted_args.is_empty();
        let Some(write) = self.catalog.actions.get(tool).and_then(|action| action.as_write()) else {
            return has_tainted_argument;
        };
        if !state.is_reachable_on_all_yes {
            diagnostics.report(
                SkillDiagnosticCode::WriteAfterNo,
                format!("only a guard's no leads to `{tool}`, and a no never writes"),
            );
        }
        if !write.is_non_destructive {
            for (name, path) in tainted_args {
                let flow = format!("a guard's answer can flow through `{path}` into the argument `{name}`");
                diagnostics
                    .report(SkillDiagnosticCode::TaintedArgument, format!("{flow} of the destructive call `{tool}`"));
            }
            if state.is_unguarded {
                diagnostics.report(
                    SkillDiagnosticCode::UnguardedWrite,
                    format!("the destructive call `{tool}` can be reached without an unconditional guard"),
                );
            }
        }
        state.has_escaped |= has_tainted_argument;
        has_tainted_argument
    }

    fn evaluate_on_all_yes(&self, predicate: &Predicate, state: &TaintState) -> AllYesResult {
        let evaluate_group = |predicates: &[Predicate], decisive_value: bool| {
            let results: Vec<AllYesResult> =
                predicates.iter().map(|predicate| self.evaluate_on_all_yes(predicate, state)).collect();
            if results.contains(&AllYesResult::Known(decisive_value)) {
                AllYesResult::Known(decisive_value)
            } else if results.is_empty() || results.contains(&AllYesResult::Unknown) {
                AllYesResult::Unknown
            } else {
                AllYesResult::Known(!decisive_value)
            }
        };
        match predicate {
            Predicate::All(predicates) => evaluate_group(predicates, false),
            Predicate::Any(predicates) => evaluate_group(predicates, true),
            Predicate::Not(predicate) => match self.evaluate_on_all_yes(predicate, state) {
                AllYesResult::Known(is_true) => AllYesResult::Known(!is_true),
                AllYesResult::Unknown => AllYesResult::Unknown,
            },
            Predicate::Compare { left: Expr::Path(path), op, right: Expr::Literal(Value::YesNo(literal)) } => {
                let expects_yes = *literal == (*op == ComparisonOp::Is);
                match self.bit_indexes.get(&path.root) {
                    Some(bit) if expects_yes && !state.maybe_not_yes.contains(*bit) => AllYesResult::Known(true),
                    Some(bit) if !expects_yes && !state.maybe_not_from_guard.contains(*bit) => {
                        AllYesResult::Known(false)
                    }
                    _ => AllYesResult::Unknown,
                }
            }
            _ => AllYesResult::Unknown,
        }
    }
}
