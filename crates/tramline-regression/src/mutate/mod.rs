//! Mutation testing: introduces one error at a time into the procedures and checks that a case fails.
//!
//! The cases are parsed once, against the original procedures, so a mutant is killed only by its behavior and never
//! because a case quotes a condition that has changed.

mod mutators;

use std::collections::BTreeSet;

use tramline_compiler::{CompileOutput, CompiledProcedure, ConditionKind};
use tramline_ports::ChannelRegistry;
use tramline_workspace::Workspace;

use super::{CaseSuite, SuiteReport, TestTarget, report::CaseReport};
pub use mutators::Mutant;

/// The minimum percentage of mutants that the cases must kill.
pub const MIN_KILL_PERCENT: usize = 95;

#[derive(Debug, Default)]
pub struct MutationReport {
    pub killed_count: usize,
    pub survivors: Vec<Mutant>,
    /// Mutants that do not compile, or that compile to an already seen graph. They are excluded from the kill rate.
    pub skipped_count: usize,
}

impl MutationReport {
    pub fn count_tested(&self) -> usize {
        self.killed_count + self.survivors.len()
    }

    pub fn is_kill_rate_sufficient(&self) -> bool {
        self.killed_count > 0 && self.killed_count * 100 >= self.count_tested() * MIN_KILL_PERCENT
    }
}

pub fn generate_mutants(workspace: &Workspace) -> Vec<Mutant> {
    let mutate_procedure = |procedure: &CompiledProcedure| {
        let source = workspace.documents.iter().find(|source| source.path == procedure.source_map.file);
        source.map(|source| mutators::generate_mutants(procedure, &source.text)).unwrap_or_default()
    };
    workspace.compiled.procedures.values().flat_map(mutate_procedure).collect()
}

/// Runs `suite` against each mutant. `baseline` is the suite's report for the unmodified workspace, in which every case
/// passed.
pub async fn run_mutation_tests(
    workspace: &Workspace,
    channels: &ChannelRegistry,
    suite: &CaseSuite,
    baseline: &SuiteReport,
    mutants: impl IntoIterator<Item = Mutant>,
) -> MutationReport {
    let mut report = MutationReport::default();
    let mut seen_versions: BTreeSet<_> =
        workspace.compiled.procedures.values().map(|procedure| procedure.version.clone()).collect();
    for mutant in mutants {
        let is_new = |compiled: &CompileOutput| {
            compiled
                .procedures
                .get(&mutant.procedure)
                .is_some_and(|procedure| seen_versions.insert(procedure.version.clone()))
        };
        match compile_mutant(&mutant, workspace).filter(is_new) {
            None => report.skipped_count += 1,
            Some(compiled) => {
                let target = TestTarget { compiled: &compiled, ..TestTarget::from_workspace(workspace, channels) };
                if is_killed(&mutant, target, suite, baseline).await {
                    report.killed_count += 1;
                } else {
                    report.survivors.push(mutant);
                }
            }
        }
    }
    report
}

/// Returns `None` if the mutant does not compile, or if the edit unintentionally turned a rule into a sentence for
/// `judge`.
fn compile_mutant(mutant: &Mutant, workspace: &Workspace) -> Option<CompileOutput> {
    let mut documents = workspace.documents.clone();
    documents.iter_mut().find(|source| source.path == mutant.file)?.text = mutant.text.clone();
    let mut compiled = tramline_compiler::compile(workspace.catalog.as_ref(), &documents);
    compiled.procedures.extend(workspace.compiled.iter_knowledge());
    let count_judged = |compiled: &CompileOutput| {
        let conditions = compiled.procedures.get(&mutant.procedure)?.list_conditions();
        Some(conditions.iter().filter(|condition| condition.kind == ConditionKind::Judged).count())
    };
    (!compiled.has_errors() && count_judged(&compiled)? <= count_judged(&workspace.compiled)?).then_some(compiled)
}

/// Runs only the cases that enter the mutated procedure, starting with those whose path is closest to the mutated line.
async fn is_killed(mutant: &Mutant, target: TestTarget<'_>, suite: &CaseSuite, baseline: &SuiteReport) -> bool {
    let compute_distance = |case: &CaseReport| {
        let points = case.runs.iter().flat_map(|run| &run.turns).flat_map(|turn| &turn.path_points);
        points.filter(|point| point.file == mutant.file).map(|point| mutant.line.wrapping_sub(point.line)).min()
    };
    let mut cases: Vec<_> = suite
        .cases
        .iter()
        .zip(&baseline.cases)
        .filter_map(|(case, case_report)| Some((compute_distance(case_report)?, case)))
        .collect();
    cases.sort_by_key(|(distance, _)| *distance);
    for (_, case) in cases {
        if !case.run_once(target, None).await.report.failures.is_empty() {
            return true;
        }
    }
    false
}
