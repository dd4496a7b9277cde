//! The path of a turn through the procedures: the steps visited and the arms taken in each.

use serde::Serialize;
use tramline_compiler::{CompileOutput, CompiledProcedure};
use tramline_types::{
    graph::{Node, NodeId, SkillOp},
    trace::TraceEvent,
};

use super::literal::normalize_text;

/// Identifies a step of a procedure.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct StepRef {
    pub procedure: String,
    pub step: u32,
}

impl StepRef {
    pub(crate) fn new(procedure: &str, step: u32) -> Self {
        Self { procedure: procedure.to_owned(), step }
    }
}

/// A step that was entered, or that was resumed and then took an arm.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StepVisit {
    pub procedure: String,
    pub step: u32,
    /// Indexes into the result of `list_arms` for the step.
    pub arm_indexes: Vec<usize>,
}

/// An arm that has a line in the source document.
#[derive(Clone, Debug)]
pub(crate) struct SourceArm {
    pub node: NodeId,
    /// The arm index as recorded in a trace.
    pub arm: Option<usize>,
    pub line: usize,
    /// `if`, `otherwise if`, `otherwise` or `for each`.
    pub keyword: &'static str,
    pub condition: String,
}

/// A step or an arm, with its source location.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct PathPoint {
    pub file: String,
    pub line: usize,
    pub text: String,
    pub is_arm: bool,
}

impl SourceArm {
    pub(crate) fn format_text(&self) -> String {
        format!("{} {}", self.keyword, self.condition).trim_end().to_owned()
    }
}

/// Returns the arms of step `step_number` in source order.
pub(crate) fn list_arms(procedure: &CompiledProcedure, step_number: u32) -> Vec<SourceArm> {
    let mut source_arms = Vec::new();
    for (node, (graph_node, lines)) in procedure.graph.nodes.iter().zip(&procedure.source_map.nodes).enumerate() {
        let Node::Condition { step, arms, otherwise } = graph_node else { continue };
        if step.number != step_number {
            continue;
        }
        let exits = arms.iter().enumerate().map(|(index, arm)| (Some(index), &arm.exit)).chain([(None, otherwise)]);
        for ((arm, exit), &line) in exits.zip(lines) {
            let Some(label) = &exit.label else { continue };
            let (keyword, condition) = match (arm, label.strip_prefix("for each ")) {
                (None, _) => ("otherwise", ""),
                (_, Some(item)) => ("for each", item),
                (Some(0), _) => ("if", label.as_str()),
                _ => ("otherwise if", label.as_str()),
            };
            source_arms.push(SourceArm { node, arm, line, keyword, condition: condition.to_owned() });
        }
    }
    source_arms.sort_by_key(|arm| arm.line);
    source_arms
}

fn list_arms_by_name(compiled: &CompileOutput, procedure: &str, step: u32) -> Vec<SourceArm> {
    compiled.procedures.get(procedure).map(|procedure| list_arms(procedure, step)).unwrap_or_default()
}

/// Returns the indexes of the arms that match `query`: a keyword, the start of a line, part of a condition, or `arm 2`.
pub(crate) fn find_matching_arms(query: &str, arms: &[SourceArm]) -> Vec<usize> {
    let query = normalize_text(query.trim_end_matches(':'));
    if let Some(number) = query.strip_prefix("arm ").and_then(|number| number.parse::<usize>().ok()) {
        return number.checked_sub(1).filter(|index| *index < arms.len()).into_iter().collect();
    }
    let is_keyword = ["if", "otherwise if", "otherwise", "for each", ""].contains(&&*query);
    let find_indexes = |predicate: &dyn Fn(&SourceArm) -> bool| {
        (0..arms.len()).filter(|index| predicate(&arms[*index])).collect::<Vec<_>>()
    };
    let exact_matches = find_indexes(&|arm| arm.keyword == query || normalize_text(&arm.format_text()) == query);
    if is_keyword || !exact_matches.is_empty() {
        exact_matches
    } else {
        find_indexes(&|arm| normalize_text(&arm.format_text()).contains(&query))
    }
}

pub(crate) fn collect_visits(events: &[TraceEvent], compiled: &CompileOutput) -> Vec<StepVisit> {
    let mut visits: Vec<StepVisit> = Vec::new();
    for event in events {
        match event {
            TraceEvent::Step { procedure, .. } | TraceEvent::Arm { procedure, .. }
                if procedure.ends_with(SkillOp::SUFFIX) => {}
            TraceEvent::Step { procedure, step } => {
                visits.push(StepVisit { procedure: procedure.clone(), step: *step, arm_indexes: Vec::new() });
            }
            TraceEvent::Arm { procedure, step, node, arm, label: Some(_) } => {
                let source_arms = list_arms_by_name(compiled, procedure, *step);
                let index =
                    source_arms.iter().position(|source_arm| source_arm.node == *node && source_arm.arm == *arm);
                match visits.last_mut().filter(|last| last.procedure == *procedure && last.step == *step) {
                    Some(last) => last.arm_indexes.extend(index),
                    None => visits.push(StepVisit {
                        procedure: procedure.clone(),
                        step: *step,
                        arm_indexes: Vec::from_iter(index),
                    }),
                }
            }
            _ => {}
        }
    }
    visits
}

/// Formats `visits` in the syntax of a `path:` line.
pub(crate) fn format_path(visits: &[StepVisit], compiled: &CompileOutput) -> String {
    let mut parts = Vec::new();
    let mut current_procedure = "";
    for StepVisit { procedure, step, arm_indexes } in visits {
        let mut text = if procedure == current_procedure { step.to_string() } else { format!("{procedure} {step}") };
        current_procedure = procedure;
        let source_arms = list_arms_by_name(compiled, procedure, *step);
        for &index in arm_indexes {
            let keyword = source_arms
                .get(index)
                .map(|arm| arm.keyword)
                .filter(|keyword| find_matching_arms(keyword, &source_arms) == [index]);
            text += &match keyword {
                Some(keyword) => format!(" ({keyword})"),
                None => format!(" (arm {})", index + 1),
            };
        }
        parts.push(text);
    }
    if parts.is_empty() { "none".into() } else { parts.join(", ") }
}

pub(crate) fn list_path_points(visits: &[StepVisit], compiled: &CompileOutput) -> Vec<PathPoint> {
    let mut points = Vec::new();
    for visit in visits {
        let Some(procedure) = compiled.procedures.get(&visit.procedure) else { continue };
        let build_point =
            |line, text, is_arm| PathPoint { file: procedure.source_map.file.clone(), line, text, is_arm };
        let line = procedure.source_map.steps.get(&visit.step).map_or(0, |lines| lines.start);
        points.push(build_point(line, format!("{} {}", visit.procedure, visit.step), false));
        let source_arms = list_arms(procedure, visit.step);
        points.extend(
            visit
                .arm_indexes
                .iter()
                .filter_map(|index| source_arms.get(*index))
                .map(|arm| build_point(arm.line, arm.format_text(), true)),
        );
    }
    points
}
