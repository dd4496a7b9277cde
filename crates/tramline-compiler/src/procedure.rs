//! A compiled procedure, with the source map from its graph to its lines.

use std::{collections::BTreeMap, fmt, ops::Range, sync::Arc};

use serde::Serialize;
use tramline_types::graph::{ArmCondition, Graph, Node, NodeId, Predicate, Version};
use utoipa::ToSchema;

#[derive(Clone, Debug)]
pub struct CompiledProcedure {
    pub graph: Arc<Graph>,
    pub version: Version,
    pub source_map: SourceMap,
}

/// Line numbers are 1-based.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct SourceMap {
    pub file: String,
    /// The line range of each step, keyed by step number.
    pub steps: BTreeMap<u32, Range<usize>>,
    /// For each node, the line of each operation, or of each arm and then of its `otherwise`.
    pub nodes: Vec<Vec<usize>>,
}

/// How a condition is evaluated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ConditionKind {
    Rule,
    Code,
    Judged,
}

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct ExplainedCondition {
    pub line: usize,
    pub step: u32,
    pub label: String,
    pub kind: ConditionKind,
}

impl CompiledProcedure {
    /// Returns the line of the operation or arm at `index` in `node`.
    pub fn get_line(&self, node: NodeId, index: usize) -> usize {
        self.source_map.nodes.get(node).and_then(|lines| lines.get(index).or(lines.first())).map_or(1, |line| *line)
    }

    pub fn get_step_line(&self, step: u32) -> usize {
        self.source_map.steps.get(&step).map_or(1, |lines| lines.start)
    }

    /// Lists every condition that the author wrote, in line order.
    pub fn list_conditions(&self) -> Vec<ExplainedCondition> {
        let mut conditions = Vec::new();
        for (node, lines) in self.graph.nodes.iter().zip(&self.source_map.nodes) {
            let Node::Condition { step, arms, .. } = node else { continue };
            for (arm, &line) in arms.iter().zip(lines) {
                let kind = match &arm.condition {
                    ArmCondition::Sentence(_) => ConditionKind::Judged,
                    ArmCondition::Rule(Predicate::Code(_)) => ConditionKind::Code,
                    ArmCondition::Rule(_) => ConditionKind::Rule,
                };
                if let Some(label) = &arm.exit.label
                    && !label.starts_with("for each @")
                {
                    conditions.push(ExplainedCondition { line, step: step.number, label: label.clone(), kind });
                }
            }
        }
        conditions.sort_by_key(|condition| condition.line);
        conditions
    }
}

impl fmt::Display for ConditionKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Rule => "rule",
            Self::Code => "code",
            Self::Judged => "judged",
        })
    }
}
