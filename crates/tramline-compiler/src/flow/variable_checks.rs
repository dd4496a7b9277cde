//! Checks that at every use a variable is assigned, has one type, and is not the result of a failed operation.

use std::collections::BTreeMap;

use fixedbitset::FixedBitSet;
use tramline_types::{graph::ITEM_VARIABLE, value::AbsenceReason};

use super::{
    ControlFlowGraph, DefinitionId, FlowEdge, FlowEvent, Reachability, TestedOutcomes, UseKind, VariableId,
    VariableUse, covers_outcome,
    dataflow::{DataflowPoint, DataflowStates, PossibleOutcome},
    is_question_exit,
};
use crate::{
    diagnostic_sink::{DiagnosticSink, Span},
    type_rules::{describe_type, find_common_type},
};

#[derive(Default)]
pub struct VariableCheckResult {
    pub tested_outcomes: BTreeMap<DefinitionId, TestedOutcomes>,
    pub optional_returns: Vec<VariableId>,
    /// An optional value that a condition in this procedure uses unchecked. A caller must not write after the call.
    pub unchecked_optional: Option<String>,
}

pub fn check_variables(
    cfg: &ControlFlowGraph,
    reachability: &Reachability,
    diagnostics: &mut DiagnosticSink,
) -> VariableCheckResult {
    let states = DataflowStates::solve(cfg, reachability);
    let mut checker = VariableChecker {
        cfg,
        states: &states,
        diagnostics,
        result: VariableCheckResult::default(),
        reported_unset: Vec::new(),
    };
    // An outcome can occur only if some branch tests for it, so all tests are collected before any use is checked.
    for &node in &reachability.order {
        states.visit_node(node, |point, bits| {
            if let DataflowPoint::BeforeEvent(FlowEvent::Use(
                variable_use @ VariableUse { use_kind: UseKind::Outcome(tested), .. },
            )) = point
            {
                checker.check_outcome_test(variable_use, tested, bits);
            }
        });
    }
    for &node in &reachability.order {
        states.visit_node(node, |point, bits| match point {
            DataflowPoint::BeforeEvent(FlowEvent::Use(variable_use)) => {
                checker.check_use(variable_use, bits, reachability.reaches_write[node])
            }
            DataflowPoint::BeforeEvent(FlowEvent::UncheckedCall { span, value }) => {
                checker.check_call_with_optional(span, value, reachability.reaches_write[node]);
            }
            DataflowPoint::OnEdge(edge) if edge.target == Some(cfg.end) => checker.check_exit_edge(edge, bits),
            _ => {}
        });
    }
    checker.result
}

struct VariableChecker<'c, 's> {
    cfg: &'c ControlFlowGraph,
    states: &'c DataflowStates<'c>,
    diagnostics: &'c mut DiagnosticSink<'s>,
    result: VariableCheckResult,
    /// Variables already reported as possibly unassigned.
    reported_unset: Vec<VariableId>,
}

/// Formats the condition that an author writes to test for `outcome`.
fn format_outcome_test(name: &str, outcome: &AbsenceReason) -> String {
    match outcome {
        AbsenceReason::Failed(None) => format!("@{name} failed"),
        AbsenceReason::Failed(Some(error)) => format!("@{name} failed with {error}"),
        AbsenceReason::Declined => format!("@{name} was declined"),
        AbsenceReason::TimedOut => format!("@{name} timed out"),
        AbsenceReason::NoneOfThese => format!("@{name} is none of these"),
        AbsenceReason::NotKnown | AbsenceReason::Missing | AbsenceReason::Erased => format!("@{name} is not known"),
    }
}

impl VariableChecker<'_, '_> {
    fn check_outcome_test(&mut self, variable_use: &VariableUse, tested: &AbsenceReason, bits: &FixedBitSet) {
        let variable = &self.cfg.variables[variable_use.variable];
        let mut is_possible = false;
        let mut named_errors = Vec::new();
        for PossibleOutcome { definition, index: outcome_index, reason: outcome } in
            self.states.iter_possible_outcomes(bits, variable_use.variable)
        {
            if covers_outcome(tested, outcome)
                && !variable_use.known_facts.iter().any(|fact| fact.rules_out(variable_use.variable, outcome))
            {
                is_possible = true;
                self.result.tested_outcomes.entry(definition).or_default().insert(outcome_index);
                if tested != outcome {
                    named_errors.push(outcome);
                }
            }
        }
        let test = format_outcome_test(&variable.name, tested);
        let mut definitions = self
            .states
            .iter_reaching_definitions(bits, variable_use.variable)
            .map(|definition_index| &variable.definitions[definition_index])
            .peekable();
        if let Some(error) = named_errors.first() {
            let named_test = format_outcome_test(&variable.name, error);
            let message = "cannot tell an expected error from an outage";
            let help = format!("Put `If {named_test}:` first, and keep `Otherwise if {test}:` for everything else.");
            self.diagnostics.report_warning(&variable_use.span, "vague-failure", format!("`{test}` {message}"), help);
        } else if !is_possible
            && definitions.peek().is_some()
            && definitions.all(|definition| definition.value_type.is_some())
        {
            let mut outcomes = variable.definitions.iter().flat_map(|definition| &definition.outcomes);
            let help = match tested {
                _ if outcomes.any(|outcome| covers_outcome(tested, outcome)) => {
                    "An earlier branch deals with it. Remove this one."
                }
                AbsenceReason::Failed(_) => "Only the result of a `/read` or a `/write` can fail.",
                AbsenceReason::Declined => "Only a `/write` that asks for confirmation can be declined.",
                AbsenceReason::TimedOut => "Add `, give up after 1 hour` to the end of its `/ask`.",
                AbsenceReason::NoneOfThese => "Add `or none of these` to the end of its `/ask`.",
                AbsenceReason::NotKnown | AbsenceReason::Missing | AbsenceReason::Erased => {
                    "Add `or I don't know` to the end of its `/ask`."
                }
            };
            self.diagnostics.report_error(
                &variable_use.span,
                "impossible-test",
                format!("`{test}` can never be true here"),
                help,
            );
        }
    }

    fn check_use(&mut self, variable_use: &VariableUse, bits: &FixedBitSet, reaches_write: bool) {
        let variable = &self.cfg.variables[variable_use.variable];
        let name = &variable.name;
        if name == ITEM_VARIABLE {
            return self.check_optional(variable_use, |_| true, reaches_write);
        }
        if self.states.may_be_unset(bits, variable_use.variable) {
            if variable_use.use_kind != UseKind::Returned && !self.reported_unset.contains(&variable_use.variable) {
                self.reported_unset.push(variable_use.variable);
                let step =
                    variable.definitions.first().and_then(|first| self.diagnostics.get_step_number(first.span.start));
                let message = format!("`@{name}` is not set on every path to here");
                let step = step.unwrap_or_default();
                let help =
                    format!("It is set in step {step}. Set it on the other paths too, as under an `Otherwise:`.");
                self.diagnostics.report_error(&variable_use.span, "unset-variable", message, help);
            }
            return;
        }
        if let UseKind::Outcome(_) = variable_use.use_kind {
            return;
        }
        let iter_definitions = || {
            self.states
                .iter_reaching_definitions(bits, variable_use.variable)
                .map(|definition_index| &variable.definitions[definition_index])
        };
        let mut value_types = iter_definitions().filter_map(|definition| definition.value_type.as_ref());
        if let Some(other_type) = value_types
            .find(|value_type| find_common_type(value_type.strip_optional(), &variable_use.value_type).is_none())
        {
            let assumed_type = describe_type(&variable_use.value_type);
            let other_type = describe_type(other_type);
            let message = format!("`@{name}` is {assumed_type} on one path to here and {other_type} on another");
            return self.diagnostics.report_error(
                &variable_use.span,
                "wrong-type",
                message,
                "Give the two different names.",
            );
        }
        let own_test = self.find_unhandled_outcome(variable_use, bits, variable_use.variable, None);
        let mut siblings = iter_definitions().flat_map(|definition| &definition.siblings);
        let unhandled_test = own_test.or_else(|| {
            siblings.find_map(|sibling| {
                self.find_unhandled_outcome(variable_use, bits, sibling.variable, Some(sibling.index))
            })
        });
        if let Some(test) = unhandled_test {
            let message = format!("`@{name}` has no value when `{test}`, and a run can get here when that is so");
            let help = format!("Use it under the `Otherwise:` of `If {test}:`, or finish that branch with `/end`.");
            return self.diagnostics.report_error(&variable_use.span, "maybe-absent", message, help);
        }
        let states = self.states;
        self.check_optional(
            variable_use,
            |path_index| states.may_be_missing(bits, variable_use.variable, path_index),
            reaches_write,
        );
    }

    /// Returns the condition for an outcome of `variable` after which a run continues, and which is not ruled out for
    /// `variable_use`.
    fn find_unhandled_outcome(
        &self,
        variable_use: &VariableUse,
        bits: &FixedBitSet,
        variable: VariableId,
        only_definition: Option<usize>,
    ) -> Option<String> {
        let is_unhandled = |outcome: &PossibleOutcome| {
            let can_occur = if is_question_exit(outcome.reason) {
                variable_use.use_kind != UseKind::Presence
            } else {
                self.result
                    .tested_outcomes
                    .get(&outcome.definition)
                    .is_some_and(|tested| tested.contains(&outcome.index))
            };
            can_occur
                && only_definition.is_none_or(|index| index == outcome.definition.index)
                && !variable_use.known_facts.iter().any(|fact| fact.rules_out(variable, outcome.reason))
        };
        let outcome = self.states.iter_possible_outcomes(bits, variable).find(is_unhandled)?;
        Some(format_outcome_test(&self.cfg.variables[variable].name, outcome.reason))
    }

    fn check_optional(
        &mut self,
        variable_use: &VariableUse,
        may_be_missing: impl Fn(usize) -> bool,
        reaches_write: bool,
    ) {
        let paths = &self.cfg.variables[variable_use.variable].optional_paths;
        let unchecked = variable_use.optional_path_indexes.iter().find(|&&path_index| {
            may_be_missing(path_index)
                && !variable_use
                    .known_facts
                    .iter()
                    .any(|fact| fact.proves_present(variable_use.variable, &paths[path_index]))
        });
        let Some(path) = unchecked.map(|&path_index| paths[path_index].to_string()) else { return };
        let (value, help) = match path.strip_prefix(ITEM_VARIABLE).map(|field| field.trim_start_matches('.')) {
            Some(field) => (field.to_owned(), format!("Check it first: `where {field} is known and ...`.")),
            None => (format!("@{path}"), format!("Check it first, with `If @{path} is known:`.")),
        };
        match variable_use.use_kind {
            UseKind::Decision if reaches_write => {
                let message =
                    format!("`{value}` may be missing, and this test on the way to a write would then be false");
                self.diagnostics.report_error(&variable_use.span, "unchecked-optional", message, help);
            }
            UseKind::Decision => {
                let message = format!("`{value}` may be missing, and this test is then false");
                self.diagnostics.report_warning(&variable_use.span, "unchecked-optional", message, help);
                self.result.unchecked_optional.get_or_insert(value);
            }
            UseKind::Value => self.diagnostics.report_warning(
                &variable_use.span,
                "unchecked-optional",
                format!("`{value}` may be missing"),
                help,
            ),
            UseKind::Returned => self.result.optional_returns.push(variable_use.variable),
            _ => {}
        }
    }

    fn check_call_with_optional(&mut self, span: &Span, value: &str, reaches_write: bool) {
        if reaches_write {
            let message = format!("this procedure tests `{value}`, which may be missing, and a write comes after it");
            let help = format!("In that procedure, check first that `{value} is known`.");
            self.diagnostics.report_error(span, "unchecked-optional", message, help);
        }
        self.result.unchecked_optional.get_or_insert_with(|| value.to_owned());
    }

    /// Checks that on an `edge` to the end node every returned variable is assigned, and every handled failure has been
    /// tested.
    fn check_exit_edge(&mut self, edge: &FlowEdge, bits: &FixedBitSet) {
        for event in self.cfg.nodes[self.cfg.end].iter().flat_map(|end| &end.events) {
            if let FlowEvent::Use(variable_use) = event
                && self.states.may_be_unset(bits, variable_use.variable)
            {
                let name = &self.cfg.variables[variable_use.variable].name;
                let message = format!("the procedure can finish here without setting `@{name}`, which it returns");
                let help = format!("Set `@{name}` first, or finish with `/stop` or `/handoff`, which return nothing.");
                self.diagnostics.report_error(&edge.span, "missing-return", message, help);
            }
        }
        for (&DefinitionId { variable, index: definition_index }, tested) in &self.result.tested_outcomes {
            let untested = tested
                .iter()
                .filter(|&&outcome_index| self.states.may_be_untested(bits, variable, definition_index, outcome_index));
            let variable = &self.cfg.variables[variable];
            let definition = &variable.definitions[definition_index];
            if let Some(outcome) = untested
                .map(|&outcome_index| &definition.outcomes[outcome_index])
                .find(|outcome| !is_question_exit(outcome))
            {
                let test = format_outcome_test(&variable.name, outcome);
                let message = format!("one path tests whether `{test}`, but another finishes without noticing");
                let help = format!("Put `If {test}:` straight after this line.");
                // A run hands off on an untested failure. After a write, it may already have sent "Done", so that case
                // is an error.
                if definition.outcomes.contains(&AbsenceReason::Declined) {
                    self.diagnostics.report_error(&definition.span, "untested-failure", message, help);
                } else {
                    let message = format!("{message}, and would then hand off");
                    self.diagnostics.report_warning(&definition.span, "untested-failure", message, help);
                }
            }
        }
    }
}
