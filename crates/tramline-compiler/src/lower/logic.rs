//! Predicate negation, and the facts that a predicate's result implies.

use tramline_types::graph::{
    ComparisonOp::{self, *},
    Expr, ITEM_VARIABLE, Predicate,
};

use super::scope::SymbolTable;
use crate::flow::FlowFact;

pub fn build_comparison(left: Expr, op: ComparisonOp, right: Expr) -> Predicate {
    Predicate::Compare { left, op, right }
}

/// Comparisons are inverted rather than wrapped in `Not`, so that they stay false on a missing value.
pub fn negate_predicate(predicate: Predicate) -> Predicate {
    match predicate {
        Predicate::All(predicates) => Predicate::Any(predicates.into_iter().map(negate_predicate).collect()),
        Predicate::Any(predicates) => Predicate::All(predicates.into_iter().map(negate_predicate).collect()),
        Predicate::Not(predicate) => *predicate,
        Predicate::Compare { left, op, right } => {
            let opposites = [(Is, IsNot), (Under, AtLeast), (Over, AtMost), (Contains, Lacks)];
            build_comparison(left, swap_operator(op, &opposites), right)
        }
        other => Predicate::Not(Box::new(other)),
    }
}

/// Returns the operator that is equivalent to `op` with its operands swapped.
pub fn mirror_comparison(op: ComparisonOp) -> ComparisonOp {
    swap_operator(op, &[(Under, Over), (AtMost, AtLeast)])
}

fn swap_operator(op: ComparisonOp, pairs: &[(ComparisonOp, ComparisonOp)]) -> ComparisonOp {
    let mut symmetric_pairs = pairs.iter().flat_map(|&(first, second)| [(first, second), (second, first)]);
    symmetric_pairs.find(|&(from, _)| from == op).map_or(op, |(_, to)| to)
}

impl SymbolTable<'_, '_> {
    /// Returns the facts that are known once `predicate` evaluates to `is_true`.
    pub fn derive_facts(&self, predicate: &Predicate, is_true: bool) -> Vec<FlowFact> {
        let to_present_fact = |expr: &Expr| match expr {
            Expr::Path(path) => {
                self.find_variable(&path.root).map(|variable| FlowFact::Present(variable, path.clone()))
            }
            _ => None,
        };
        match (predicate, is_true) {
            (Predicate::Not(predicate), _) => self.derive_facts(predicate, !is_true),
            (Predicate::All(predicates), true) | (Predicate::Any(predicates), false) => {
                predicates.iter().flat_map(|predicate| self.derive_facts(predicate, is_true)).collect()
            }
            (Predicate::All(predicates), false) | (Predicate::Any(predicates), true) => {
                let fact_sets = predicates.iter().map(|predicate| self.derive_facts(predicate, is_true));
                fact_sets
                    .reduce(|shared, facts| shared.into_iter().filter(|fact| facts.contains(fact)).collect())
                    .unwrap_or_default()
            }
            (Predicate::Compare { left, right, .. }, true) => {
                [left, right].into_iter().filter_map(to_present_fact).collect()
            }
            (Predicate::Exists(value), true) | (Predicate::Empty(value), false) => {
                to_present_fact(value).into_iter().collect()
            }
            (Predicate::Absent { variable, reason }, false) => self
                .find_variable(variable)
                .map(|variable| FlowFact::RuledOut(variable, reason.clone()))
                .into_iter()
                .collect(),
            _ => Vec::new(),
        }
    }

    /// Like `derive_facts`, for a branch's entire condition, which can also handle a failure.
    pub fn derive_branch_facts(&self, predicate: &Predicate, is_true: bool) -> Vec<FlowFact> {
        let mut facts = self.derive_facts(predicate, is_true);
        predicate.visit_handled_failures(is_true, &mut |name| {
            if let Some(variable) = self.find_variable(name) {
                facts.push(FlowFact::AbsenceHandled(variable));
            }
        });
        facts
    }

    pub fn is_item_fact(&self, fact: &FlowFact) -> bool {
        matches!(fact, FlowFact::Present(_, path) if path.root == ITEM_VARIABLE)
    }
}
