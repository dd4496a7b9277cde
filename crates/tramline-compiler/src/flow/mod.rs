//! The control-flow graph of a procedure, and the path-sensitive checks that run on it.

mod dataflow;
mod reachability;
mod stale_reads;
mod state_bits;
mod variable_checks;

use std::collections::BTreeSet;

use tramline_types::{
    graph::NodeId,
    value::{AbsenceReason, ValuePath, ValueType},
};

use super::diagnostic_sink::Span;
pub use dataflow::DataflowStates;
pub use reachability::Reachability;
pub use stale_reads::find_stale_inputs;
pub use variable_checks::{VariableCheckResult, check_variables};

const MAX_NODES: usize = 20_000;
const MAX_DEFINITIONS: usize = 10_000;

pub type VariableId = usize;

#[derive(Debug, Default)]
pub struct ControlFlowGraph {
    /// For each node of the graph, its outgoing edges in evaluation order. The end node has no successor.
    pub nodes: Vec<Vec<FlowEdge>>,
    pub variables: Vec<FlowVariable>,
    /// The definitions that precede the first step.
    pub initial_events: Vec<FlowEvent>,
    /// The node that returns to the caller. It has one edge with no target, which uses the returned variables.
    pub end: NodeId,
}

#[derive(Debug, Default)]
pub struct FlowEdge {
    /// The events that occur when the edge is evaluated, whether or not it is taken.
    pub events: Vec<FlowEvent>,
    pub if_taken: Vec<FlowFact>,
    pub if_not_taken: Vec<FlowFact>,
    /// `None` if the run terminates.
    pub target: Option<NodeId>,
    /// The source span that the edge originates from.
    pub span: Span,
    pub kind: FlowEdgeKind,
    /// Whether the edge always waits for the customer.
    pub always_waits: bool,
    pub can_write: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum FlowEdgeKind {
    #[default]
    Fallthrough,
    Goto,
    /// The back edge of a `For each`, which always terminates.
    NextItem,
}

#[derive(Debug)]
pub enum FlowEvent {
    Use(VariableUse),
    /// The variable is missing if any of `optional_dependencies` is missing.
    Define {
        variable: VariableId,
        definition: usize,
        optional_dependencies: Vec<OptionalPathId>,
    },
    /// A call of a procedure whose conditions use the optional `value` unchecked.
    UncheckedCall {
        span: Span,
        value: String,
    },
}

#[derive(Debug)]
pub struct FlowVariable {
    pub name: String,
    /// The type as of the definitions seen so far. `None` after a definition whose error is already reported.
    pub value_type: Option<ValueType>,
    pub definitions: Vec<VariableDefinition>,
    /// The optional paths of the variable that are used. The first is the variable itself.
    pub optional_paths: Vec<ValuePath>,
}

#[derive(Debug)]
pub struct VariableDefinition {
    pub span: Span,
    pub value_type: Option<ValueType>,
    /// The ways in which the definition can leave the variable without a value. `Failed(None)` is any unnamed failure.
    pub outcomes: Vec<AbsenceReason>,
    /// The other results of the same confirmation.
    pub siblings: Vec<DefinitionId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct DefinitionId {
    pub variable: VariableId,
    /// An index into the variable's `definitions`.
    pub index: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct OptionalPathId {
    pub variable: VariableId,
    /// An index into the variable's `optional_paths`.
    pub index: usize,
}

#[derive(Debug)]
pub struct VariableUse {
    pub span: Span,
    pub variable: VariableId,
    /// The type that was assumed at this use.
    pub value_type: ValueType,
    pub optional_path_indexes: Vec<usize>,
    pub use_kind: UseKind,
    /// The facts established by earlier operands of the same condition.
    pub known_facts: Vec<FlowFact>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum UseKind {
    Value,
    /// A branch or filter depends on the value.
    Decision,
    /// The value is used where a missing value is allowed.
    MayBeMissing,
    /// `is known`, `is missing` or `is empty`.
    Presence,
    /// `failed`, `was declined` and the exits of a question.
    Outcome(AbsenceReason),
    Returned,
}

#[derive(Clone, Debug, PartialEq)]
pub enum FlowFact {
    /// The path has a value, as does each of its prefixes.
    Present(VariableId, ValuePath),
    /// `Failed(None)` rules out every failure.
    RuledOut(VariableId, AbsenceReason),
    /// A branch has been taken because the variable has no value.
    AbsenceHandled(VariableId),
    /// A condition on the variable has an error. Every fact about the variable is assumed, to prevent cascading errors.
    ErrorSuppressed(VariableId),
}

/// The indexes of one definition's outcomes that some branch tests for.
pub type TestedOutcomes = BTreeSet<usize>;

/// Whether a test for `tested` holds when the outcome is `actual`.
fn covers_outcome(tested: &AbsenceReason, actual: &AbsenceReason) -> bool {
    tested == actual || matches!((tested, actual), (AbsenceReason::Failed(None), AbsenceReason::Failed(_)))
}

impl ControlFlowGraph {
    /// The analysis needs memory proportional to the number of values times the number of nodes.
    pub fn is_too_large(&self) -> bool {
        self.nodes.len() > MAX_NODES
            || self.variables.iter().map(|variable| variable.definitions.len()).sum::<usize>() > MAX_DEFINITIONS
    }
}

impl FlowFact {
    fn proves_present(&self, variable: VariableId, optional_path: &ValuePath) -> bool {
        match self {
            Self::Present(subject, path) => *subject == variable && path.segments.starts_with(&optional_path.segments),
            Self::RuledOut(..) | Self::AbsenceHandled(_) => false,
            Self::ErrorSuppressed(subject) => *subject == variable,
        }
    }

    /// `Present` rules out the exit of a question, but not a failure, which is never treated as a missing value.
    fn rules_out(&self, variable: VariableId, outcome: &AbsenceReason) -> bool {
        match self {
            Self::Present(subject, _) => *subject == variable && is_question_exit(outcome),
            Self::RuledOut(subject, tested) => *subject == variable && covers_outcome(tested, outcome),
            Self::AbsenceHandled(_) => false,
            Self::ErrorSuppressed(subject) => *subject == variable,
        }
    }
}

fn is_question_exit(outcome: &AbsenceReason) -> bool {
    matches!(outcome, AbsenceReason::NoneOfThese | AbsenceReason::NotKnown)
}
