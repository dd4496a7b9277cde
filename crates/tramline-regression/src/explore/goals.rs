//! Exploration goals: every step, arm, refusal and action outcome.

use std::collections::BTreeMap;

use tramline_compiler::CompiledProcedure;
use tramline_types::{
    graph::{ActionInvocation, ActionOutcome, Node, NodeId, Op},
    value::AbsenceReason,
};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ExplorationGoal {
    pub procedure: String,
    pub kind: GoalKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct OpIndex {
    pub node: NodeId,
    /// The operation's index within `node`.
    pub op: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct OpLocation {
    pub procedure: String,
    pub index: OpIndex,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum GoalKind {
    Step(u32),
    Arm(NodeId, Option<usize>),
    NoneOfThese(OpIndex),
    NotKnown(OpIndex),
    Declined(OpIndex),
    Outcome(OpIndex, String, OutcomeKind),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum OutcomeKind {
    Done,
    Error(String),
    Outage,
    Unknown,
}

pub(super) struct GoalLocation {
    pub step: u32,
    pub line: usize,
    /// `None` for the fallthrough of conditions that have no `Otherwise`, which may be unreachable if they are
    /// exhaustive.
    pub description: Option<String>,
}

impl OutcomeKind {
    pub fn from_outcome(outcome: &ActionOutcome) -> Self {
        match outcome {
            ActionOutcome::Done(_) => Self::Done,
            ActionOutcome::Failed { error, .. } => error.clone().map_or(Self::Outage, Self::Error),
            ActionOutcome::Unknown { .. } => Self::Unknown,
        }
    }
}

pub(super) fn collect_goals(procedure: &CompiledProcedure) -> BTreeMap<ExplorationGoal, GoalLocation> {
    let mut goals = BTreeMap::new();
    let mut add_goal = |kind, step, line, description| {
        goals.insert(
            ExplorationGoal { procedure: procedure.graph.name.clone(), kind },
            GoalLocation { step, line, description },
        );
    };
    for (id, node) in procedure.graph.nodes.iter().enumerate() {
        let (Node::Instruction { step, .. } | Node::Condition { step, .. }) = node else { continue };
        let step = step.number;
        let get_line = |index| procedure.get_line(id, index);
        add_goal(GoalKind::Step(step), step, procedure.get_step_line(step), Some(format!("step {step}")));
        match node {
            Node::Condition { arms, otherwise, .. } => {
                let exits = arms.iter().map(|arm| &arm.exit).chain([otherwise]);
                for (index, exit) in exits.enumerate() {
                    let description = exit.label.as_ref().map(|label| format!("the branch \"{label}\""));
                    add_goal(
                        GoalKind::Arm(id, (index < arms.len()).then_some(index)),
                        step,
                        get_line(index),
                        description,
                    );
                }
            }
            Node::Instruction { ops, .. } => {
                for (index, op) in ops.iter().enumerate() {
                    for (kind, description) in list_op_goals(op, OpIndex { node: id, op: index }, procedure) {
                        add_goal(kind, step, get_line(index), Some(description));
                    }
                }
            }
            Node::End => {}
        }
    }
    goals
}

fn list_op_goals(op: &Op, op_index: OpIndex, procedure: &CompiledProcedure) -> Vec<(GoalKind, String)> {
    let invocations: &[ActionInvocation] = match op {
        Op::Ask(ask) => {
            let build_absence_goal = |reason: &AbsenceReason| match reason {
                AbsenceReason::NoneOfThese => {
                    (GoalKind::NoneOfThese(op_index), format!("\"none of these\" for @{}", ask.target))
                }
                _ => (GoalKind::NotKnown(op_index), format!("\"I don't know\" for @{}", ask.target)),
            };
            return ask.allowed_absences.iter().map(build_absence_goal).collect();
        }
        // Rules share cached reads, so a given rule's read may never be sent.
        Op::Read(_) if procedure.graph.rule.is_some() => return Vec::new(),
        Op::Read(read) => std::slice::from_ref(read),
        Op::Write(writes) => writes,
        _ => return Vec::new(),
    };
    let mut goals = Vec::new();
    for action in invocations.iter().filter_map(|invocation| procedure.graph.actions.get(&invocation.action)) {
        let name = &action.name;
        let mut add_outcome_goal = |outcome, description: &str| {
            goals.push((GoalKind::Outcome(op_index, name.clone(), outcome), format!("{name} {description}")));
        };
        add_outcome_goal(OutcomeKind::Done, "succeeding");
        add_outcome_goal(OutcomeKind::Outage, "being unavailable");
        for error in &action.errors {
            add_outcome_goal(OutcomeKind::Error(error.clone()), &format!("failing with {error}"));
        }
        if let Some(write) = action.as_write() {
            add_outcome_goal(OutcomeKind::Unknown, "with an unknown outcome");
            if write.confirm.is_some() {
                goals.push((GoalKind::Declined(op_index), format!("a no to {name}")));
            }
        }
    }
    goals
}
