//! Runs cases and builds the report.

use std::{sync::Arc, time::Instant};

use tramline_ports::LanguageModel;
use tramline_types::{
    message::Reply,
    trace::{TraceEvent, TurnTrace},
};

use super::{
    CaseSuite, SuiteReport, TestTarget,
    assertions::TurnAsserter,
    case::{Case, Expectation},
    coverage::Coverage,
    harness::CaseHarness,
    path,
    report::{AssertionFailure, CaseReport, CaseReportStatus, CaseRunReport, TestTier, TurnReport, UsageStats},
    stubs::{CaseStubs, LiveModel, UNQUOTED_MARKER},
};

/// Options for running cases. The default runs each case once, offline.
#[derive(Clone)]
pub struct RunnerOptions {
    /// A model that answers instead of the cases' model stubs.
    pub live_model: Option<Arc<dyn LanguageModel>>,
    pub repeat_count: u32,
}

impl Default for RunnerOptions {
    fn default() -> Self {
        Self { live_model: None, repeat_count: 1 }
    }
}

impl CaseSuite {
    /// Runs every case, calling `on_case_finished` after each.
    pub async fn run(
        &self,
        target: TestTarget<'_>,
        options: &RunnerOptions,
        mut on_case_finished: impl FnMut(&CaseReport),
    ) -> SuiteReport {
        let live_model = options.live_model.clone().map(LiveModel::new);
        let mut report = SuiteReport {
            tier: if live_model.is_some() { TestTier::Live } else { TestTier::Offline },
            repeat_count: options.repeat_count,
            cases: Vec::new(),
            diagnostics: self.diagnostics.clone(),
            coverage: Coverage::from_compiled(target.compiled),
            usage: UsageStats::default(),
        };
        for case in &self.cases {
            let mut pass_count = 0;
            let mut last_passed_run = None;
            let mut runs = Vec::new();
            let repeat_count = if case.diagnostics.is_empty() { options.repeat_count } else { 0 };
            for _ in 0..repeat_count {
                let run = case.run_once(target, live_model.clone()).await;
                for turn in &run.report.turns {
                    report.usage += turn.usage;
                }
                if run.report.failures.is_empty() {
                    pass_count += 1;
                    last_passed_run = Some(run);
                } else {
                    runs.push(run.report);
                }
            }
            let status = match (last_passed_run, runs.is_empty()) {
                (None, true) => CaseReportStatus::Malformed,
                (None, false) => CaseReportStatus::Failed,
                (Some(_), false) => CaseReportStatus::Flaky,
                (Some(run), true) => {
                    report.coverage.add_events(&run.covered_events);
                    runs.push(run.report);
                    CaseReportStatus::Passed
                }
            };
            let case_report = CaseReport {
                file: case.file.clone(),
                line: case.line,
                name: case.name.clone(),
                status,
                pass_count,
                diagnostics: case.diagnostics.clone(),
                runs,
            };
            on_case_finished(&case_report);
            report.cases.push(case_report);
        }
        report
    }
}

pub(crate) struct CaseRun {
    pub report: CaseRunReport,
    /// The events of the turns that assert their path.
    pub covered_events: Vec<TraceEvent>,
}

impl Case {
    /// Runs the case once, stopping at the first failed turn.
    pub(crate) async fn run_once(&self, target: TestTarget<'_>, live_model: Option<Arc<LiveModel>>) -> CaseRun {
        let mut run = CaseRunReport::default();
        let mut covered_events = Vec::new();
        let stubs = CaseStubs::new(target.business, &self.setup, live_model);
        let model = self.setup.has_model.then(|| stubs.clone() as Arc<dyn LanguageModel>);
        let mut harness = match CaseHarness::open(target, &self.setup, stubs.clone(), model).await {
            Ok(harness) => harness,
            Err(error) => {
                run.failures.push(AssertionFailure::new(self.line, error.to_string()));
                return CaseRun { report: run, covered_events };
            }
        };
        for case_turn in &self.turns {
            stubs.begin_turn(case_turn);
            harness.set_drop_replies(case_turn.should_drop_replies);
            let started_at = Instant::now();
            let result = harness.run_turn(&case_turn.inputs).await;
            let duration_micros = u64::try_from(started_at.elapsed().as_micros()).unwrap_or(u64::MAX);
            let stub_failures = stubs.end_turn();
            run.failures = match &result {
                Err(error) => vec![AssertionFailure::new(case_turn.line, error.to_string())],
                // After a missing stub, the rest of the turn says nothing about the procedure, so assertions are
                // skipped.
                Ok(_) if !stub_failures.missing.is_empty() => stub_failures.missing,
                Ok(turn) => {
                    let asserter = TurnAsserter { turn, compiled: target.compiled, date_context: &stubs.date_context };
                    [asserter.check_turn(case_turn), stub_failures.unused].concat()
                }
            };
            let turn = result.unwrap_or_default();
            let strip_markers =
                |reply: &Reply| Reply { text: reply.text.replace(UNQUOTED_MARKER, ""), ..reply.clone() };
            let visits = path::collect_visits(&turn.events, target.compiled);
            run.turns.push(TurnReport {
                line: case_turn.line,
                inputs: case_turn.input_lines.clone(),
                path: path::format_path(&visits, target.compiled),
                path_points: path::list_path_points(&visits, target.compiled),
                replies: turn.replies.iter().map(strip_markers).collect(),
                usage: compute_usage(&turn, duration_micros),
            });
            if !run.failures.is_empty() {
                run.cause = stubs.get_failure_cause();
                break;
            }
            if case_turn.has_expectation(|expectation| matches!(expectation, Expectation::Path(_))) {
                covered_events.extend(turn.events);
            }
        }
        CaseRun { report: run, covered_events }
    }
}

fn compute_usage(turn: &TurnTrace, duration_micros: u64) -> UsageStats {
    let mut stats = UsageStats { turn_count: 1, duration_micros, ..UsageStats::default() };
    for event in &turn.events {
        if let TraceEvent::Model { usage, .. } = event {
            stats.call_count += u64::from(usage.is_sent);
            stats.tokens_in += u64::from(usage.tokens_in);
            stats.tokens_out += u64::from(usage.tokens_out);
        }
    }
    stats
}
