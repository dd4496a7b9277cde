//! Summarizes a turn as steps that are stable under rewording and renumbering, and locates where two summaries diverge.

use serde_json::Value as Json;
use tramline_compiler::{CompileOutput, CompiledProcedure};
use tramline_types::{
    graph::{Node, NodeId},
    trace::{AwaitedInput, TraceEvent, TurnEndState},
};

use crate::{case::LiteralFields, literal::format_fields, path::StepRef, report::format_variant};

#[derive(Debug)]
pub(super) struct ReplayStep {
    /// A verb phrase, such as "starts refund".
    pub description: String,
    /// The procedure and step last entered.
    step: Option<StepRef>,
    arm: Option<TakenArm>,
    /// The condition nodes since the previous step at which no arm matched.
    fallthroughs: Vec<Fallthrough>,
}

#[derive(Debug)]
struct Fallthrough {
    procedure: String,
    node: NodeId,
}

pub(super) struct SourceLine {
    pub file: String,
    pub line: usize,
}

#[derive(Debug)]
struct TakenArm {
    node: NodeId,
    index: Option<usize>,
    label: String,
}

/// `step` is the step at which the turn began. `end_state` is `None` for an unfinished turn.
pub(super) fn collect_steps(
    events: &[TraceEvent],
    mut step: Option<StepRef>,
    end_state: Option<&TurnEndState>,
) -> Vec<ReplayStep> {
    let mut steps = Vec::new();
    let mut fallthroughs = Vec::new();
    for event in events {
        let mut arm = None;
        let description = match event {
            TraceEvent::Step { procedure, step: number } => {
                step = Some(StepRef::new(procedure, *number));
                continue;
            }
            TraceEvent::Arm { procedure, step: number, node, arm: index, label } => {
                step = Some(StepRef::new(procedure, *number));
                let Some(label) = label else {
                    fallthroughs.push(Fallthrough { procedure: procedure.clone(), node: *node });
                    continue;
                };
                arm = Some(TakenArm { node: *node, index: *index, label: label.clone() });
                format!("takes the branch \"{label}\"")
            }
            TraceEvent::Started { procedure, .. } => {
                step = Some(StepRef::new(procedure, 0));
                format!("starts {procedure}")
            }
            TraceEvent::ConfirmationRequested { actions } => format!("asks to confirm {}", actions.join(" and ")),
            TraceEvent::Wrote(call) => format!("writes {}", describe_call(&call.action, &call.payload)),
            TraceEvent::Ended { procedure, end_reason } => {
                format!("ends {procedure} as {}", format_variant(end_reason))
            }
            _ => continue,
        };
        steps.push(ReplayStep {
            description,
            step: step.clone(),
            arm,
            fallthroughs: std::mem::take(&mut fallthroughs),
        });
    }
    let description = match end_state {
        None => return steps,
        Some(TurnEndState::Idle) => "waits for nothing".into(),
        Some(TurnEndState::HandedOff) => "is with a person".into(),
        Some(TurnEndState::Waiting { procedure, step: number, awaited }) => {
            step = Some(StepRef::new(procedure, *number));
            if let AwaitedInput::Answer(variable) = awaited {
                format!("asks for @{variable}")
            } else {
                format!("waits for {}", format_variant(awaited))
            }
        }
    };
    steps.push(ReplayStep { description, step, arm: None, fallthroughs });
    steps
}

pub(super) fn describe_call(action: &str, payload: &serde_json::Map<String, Json>) -> String {
    let mut fields: LiteralFields = payload.iter().map(|(name, value)| (name.clone(), value.into())).collect();
    fields.sort_by(|(left, _), (right, _)| left.cmp(right));
    if fields.is_empty() { action.to_owned() } else { format!("{action} with {}", format_fields(&fields)) }
}

fn iter_arm_labels(procedure: &CompiledProcedure, node: NodeId) -> impl Iterator<Item = Option<&String>> {
    let arms = match procedure.graph.nodes.get(node) {
        Some(Node::Condition { arms, .. }) => &arms[..],
        _ => &[],
    };
    arms.iter().map(|arm| arm.exit.label.as_ref())
}

impl ReplayStep {
    /// Whether this step matches `recorded`. An arm whose condition was edited is still the same arm.
    pub fn is_equivalent(&self, recorded: &Self, draft: &CompileOutput) -> bool {
        let is_edited = |(draft_arm, recorded_arm): (&TakenArm, &TakenArm)| {
            let Some(procedure) = self.get_procedure(draft) else { return false };
            let mut labels = (0..procedure.graph.nodes.len()).flat_map(|node| iter_arm_labels(procedure, node));
            draft_arm.index == recorded_arm.index && !labels.any(|label| label == Some(&recorded_arm.label))
        };
        self.description == recorded.description || self.arm.as_ref().zip(recorded.arm.as_ref()).is_some_and(is_edited)
    }

    fn get_procedure<'c>(&self, draft: &'c CompileOutput) -> Option<&'c CompiledProcedure> {
        draft.procedures.get(&self.step.as_ref()?.procedure)
    }

    /// Returns the file and line at which the draft took this step instead of `recorded`.
    pub fn find_source_line(&self, recorded: &Self, draft: &CompileOutput) -> Option<SourceLine> {
        let iter_fallthroughs = || {
            self.fallthroughs
                .iter()
                .filter_map(|Fallthrough { procedure, node }| Some((draft.procedures.get(procedure)?, *node)))
        };
        if let Some(recorded_arm) = &recorded.arm {
            let label_match = iter_fallthroughs().find_map(|(procedure, node)| {
                Some((
                    procedure,
                    node,
                    iter_arm_labels(procedure, node).position(|label| label == Some(&recorded_arm.label))?,
                ))
            });
            // The draft fell through the same conditions as the recording, and then through the one whose arm the
            // recording took.
            let position_match = iter_fallthroughs()
                .nth(recorded.fallthroughs.len())
                .map(|(procedure, node)| (procedure, node, recorded_arm.index.unwrap_or(0)));
            if let Some((procedure, node, index)) = label_match.or(position_match) {
                return Some(SourceLine {
                    file: procedure.source_map.file.clone(),
                    line: procedure.get_line(node, index),
                });
            }
        }
        let procedure = self.get_procedure(draft)?;
        let line = match &self.arm {
            Some(TakenArm { node, index, .. }) => {
                procedure.get_line(*node, index.unwrap_or(iter_arm_labels(procedure, *node).count()))
            }
            None => procedure.get_step_line(self.step.as_ref()?.step),
        };
        Some(SourceLine { file: procedure.source_map.file.clone(), line })
    }
}
