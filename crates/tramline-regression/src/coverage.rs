//! Step and arm coverage. Only turns that have a `path:` line, in passing cases, are counted.

use std::collections::BTreeMap;

use serde::Serialize;
use tramline_compiler::{CompileOutput, CompiledProcedure};
use tramline_types::{graph::NodeId, trace::TraceEvent};

use super::path;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Coverage {
    pub procedures: BTreeMap<String, ProcedureCoverage>,
}

#[derive(Clone, Debug, Serialize)]
pub struct ProcedureCoverage {
    pub file: String,
    /// Sorted by step.
    pub points: Vec<CoveragePoint>,
}

#[derive(Clone, Debug, Serialize)]
pub struct CoveragePoint {
    pub kind: CoveragePointKind,
    pub step: u32,
    pub line: usize,
    pub text: String,
    #[serde(rename = "hits")]
    pub hit_count: usize,
    #[serde(skip)]
    exit: Option<ConditionExit>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct ConditionExit {
    node: NodeId,
    /// `None` if no condition matched.
    arm: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum CoveragePointKind {
    Step,
    Arm,
    /// The fallthrough of an `If` that has no `Otherwise`. Counted as an arm.
    #[serde(rename = "past")]
    Fallthrough,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct CoverageRatio {
    pub covered: usize,
    pub total: usize,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct CoverageRatios {
    pub steps: CoverageRatio,
    pub arms: CoverageRatio,
}

impl Coverage {
    /// Creates the coverage points of `compiled`, each with zero hits.
    pub(crate) fn from_compiled(compiled: &CompileOutput) -> Self {
        let procedures = compiled.procedures.iter().filter(|(_, procedure)| !procedure.graph.is_knowledge());
        Self {
            procedures: procedures
                .map(|(name, procedure)| (name.clone(), ProcedureCoverage::from_procedure(procedure)))
                .collect(),
        }
    }

    pub(crate) fn add_events(&mut self, events: &[TraceEvent]) {
        for event in events {
            let (procedure, step, exit) = match event {
                TraceEvent::Step { procedure, step } => (procedure, *step, None),
                TraceEvent::Arm { procedure, step, node, arm, .. } => {
                    (procedure, *step, Some(ConditionExit { node: *node, arm: *arm }))
                }
                _ => continue,
            };
            let Some(coverage) = self.procedures.get_mut(procedure) else { continue };
            for point in &mut coverage.points {
                if point.step == step && point.exit == exit {
                    point.hit_count += 1;
                }
            }
        }
    }

    pub(crate) fn get_ratios(&self) -> CoverageRatios {
        compute_ratios(self.procedures.values().flat_map(|coverage| &coverage.points))
    }

    /// Iterates over the points with zero hits, each with its file path.
    pub fn iter_uncovered(&self) -> impl Iterator<Item = (&str, &CoveragePoint)> {
        let points =
            self.procedures.values().flat_map(|coverage| coverage.points.iter().map(|point| (&*coverage.file, point)));
        points.filter(|(_, point)| point.hit_count == 0)
    }
}

impl ProcedureCoverage {
    fn from_procedure(procedure: &CompiledProcedure) -> Self {
        let mut points = Vec::new();
        for (&step, lines) in &procedure.source_map.steps {
            let build_point = |kind, line, text, exit| CoveragePoint { kind, step, line, text, hit_count: 0, exit };
            points.push(build_point(CoveragePointKind::Step, lines.start, format!("step {step}"), None));
            let arms = path::list_arms(procedure, step);
            for arm in &arms {
                points.push(build_point(
                    CoveragePointKind::Arm,
                    arm.line,
                    format!("step {step} ({})", arm.format_text()),
                    Some(ConditionExit { node: arm.node, arm: arm.arm }),
                ));
                // Several conditions may be exhaustive, so a fallthrough is required only for a single `If`.
                if arm.keyword == "if" && arms.iter().filter(|other| other.node == arm.node).count() == 1 {
                    let text = format!("step {step} without ({})", arm.format_text());
                    let exit = ConditionExit { node: arm.node, arm: None };
                    points.push(build_point(CoveragePointKind::Fallthrough, arm.line, text, Some(exit)));
                }
            }
        }
        Self { file: procedure.source_map.file.clone(), points }
    }

    pub(crate) fn get_ratios(&self) -> CoverageRatios {
        compute_ratios(&self.points)
    }
}

fn compute_ratios<'p>(points: impl IntoIterator<Item = &'p CoveragePoint>) -> CoverageRatios {
    let mut ratios = CoverageRatios::default();
    for point in points {
        let ratio = if point.kind == CoveragePointKind::Step { &mut ratios.steps } else { &mut ratios.arms };
        ratio.total += 1;
        ratio.covered += usize::from(point.hit_count > 0);
    }
    ratios
}

impl std::fmt::Display for CoverageRatio {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(&format!("{} of {}", self.covered, self.total))
    }
}
