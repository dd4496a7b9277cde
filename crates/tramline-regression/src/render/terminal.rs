//! Renders a report for a terminal or a log: failures, then coverage, then the summary.

use tramline_compiler::{Diagnostic, SourceFile};

use crate::{
    SuiteReport,
    coverage::CoverageRatios,
    path::PathPoint,
    report::{AssertionFailure, CaseReport, CaseReportStatus, CaseRunReport, TestTier, format_variant},
};

/// The number of uncovered steps and arms listed without `--full-coverage`.
pub const MAX_UNCOVERED_POINTS: usize = 10;
/// Truncates path points so that two paths fit side by side.
const MAX_PATH_POINT_CHARS: usize = 40;

pub struct TerminalRenderer<'a> {
    /// The case files.
    pub sources: &'a [SourceFile],
    pub is_colored: bool,
}

impl TerminalRenderer<'_> {
    pub fn render_report(&self, report: &SuiteReport, max_uncovered_points: usize) -> String {
        let mut lines: Vec<String> =
            report.diagnostics.iter().map(|diagnostic| self.render_diagnostic(diagnostic) + "\n").collect();
        lines.extend(
            report
                .cases
                .iter()
                .filter(|case| case.status != CaseReportStatus::Passed)
                .map(|case| self.render_case(case, report)),
        );
        let CoverageRatios { steps, arms } = report.coverage.get_ratios();
        lines.push(format!("Covered: {steps} steps, {arms} arms."));
        let uncovered_lines = report
            .coverage
            .iter_uncovered()
            .map(|(file, point)| format!("  not covered: {file}:{}  {}", point.line, point.text));
        lines.extend(uncovered_lines.take(max_uncovered_points));
        let omitted_count = report.coverage.iter_uncovered().count().saturating_sub(max_uncovered_points);
        if omitted_count > 0 {
            lines.push(format!("  and {omitted_count} more, which --full-coverage lists"));
        }
        lines.push(format!(
            "Played {} turns, {}: {}.",
            report.usage.turn_count,
            format_variant(&report.tier),
            report.usage.format_per_turn()
        ));
        let repeat_suffix =
            if report.repeat_count > 1 { format!(", each run {} times", report.repeat_count) } else { String::new() };
        lines.push(format!(
            "Cases: {}{repeat_suffix}.\n",
            self.colorize_text(&report.format_summary(), report.has_passed())
        ));
        lines.join("\n")
    }

    pub fn render_case(&self, case: &CaseReport, report: &SuiteReport) -> String {
        let status =
            self.colorize_text(&format_variant(&case.status).to_uppercase(), case.status == CaseReportStatus::Passed);
        let mut lines = vec![format!("{status}  {}  ({}:{})", sanitize_text(&case.name), case.file, case.line)];
        if case.status == CaseReportStatus::Flaky {
            lines.push(format!("  passed {} of {} runs", case.pass_count, report.repeat_count));
        }
        for diagnostic in &case.diagnostics {
            if report.diagnostics.contains(diagnostic) {
                lines.push(format!("  its set-up is wrong at {}:{}", diagnostic.file, diagnostic.line));
            } else {
                lines.push(self.render_diagnostic(diagnostic));
            }
        }
        let mut rendered_runs = Vec::new();
        for run in &case.runs {
            let run_lines = self.render_run(&case.file, run, report.tier);
            if !rendered_runs.contains(&run_lines) {
                lines.extend(run_lines.iter().cloned());
                rendered_runs.push(run_lines);
            }
        }
        lines.join("\n") + "\n"
    }

    fn render_run(&self, file: &str, run: &CaseRunReport, tier: TestTier) -> Vec<String> {
        let mut lines = Vec::new();
        if let Some(turn) = run.turns.last() {
            lines.push(format!("  turn {}, {}", run.turns.len(), sanitize_text(&turn.inputs.join(" / "))));
            lines.extend(turn.replies.iter().map(|reply| format!("    > {}", sanitize_text(&reply.to_plain_text()))));
        }
        for failure in &run.failures {
            lines.push(format!("  {file}:{}: {}", failure.line, sanitize_text(&failure.message)));
            if let Some(expected) = &failure.expected {
                lines.push(format!("    expected  {}", sanitize_text(expected)));
            }
            if let Some(actual) = &failure.actual {
                lines.push(format!("    actual    {}", sanitize_text(actual)));
            }
            lines.extend(self.render_paths(failure));
        }
        match &run.cause {
            Some(cause) => lines.push(format!("  cause: {}", sanitize_text(&cause.to_string()))),
            None if tier == TestTier::Live => {
                lines.push("  cause: no model call; each answered as the case has it".into())
            }
            None => {}
        }
        lines
    }

    fn render_paths(&self, failure: &AssertionFailure) -> Vec<String> {
        let format_cell = |point: &Option<PathPoint>| {
            let format_point = |point: &PathPoint| {
                let name = point.file.rsplit('/').next().unwrap_or_default();
                let indent = if point.is_arm { "  " } else { "" };
                let ellipsis = point.text.chars().nth(MAX_PATH_POINT_CHARS).map(|_| '…');
                let text: String = point.text.chars().take(MAX_PATH_POINT_CHARS).chain(ellipsis).collect();
                format!("{name}:{:<3} {indent}{text}", point.line)
            };
            sanitize_text(&point.as_ref().map(format_point).unwrap_or_default())
        };
        let max_width = failure.paths.iter().map(|[expected, _]| format_cell(expected).chars().count()).max();
        let Some(width) = max_width.map(|max_width| max_width.max("expected".len())) else { return Vec::new() };
        let rows = failure.paths.iter().map(|[expected, actual]| {
            let row = format!("{:width$} | {}", format_cell(expected), format_cell(actual));
            if expected == actual {
                format!("      {row}")
            } else {
                self.colorize_text(&format!("    ! {}", row.trim_end()), false)
            }
        });
        [format!("      {:width$} | actual", "expected")].into_iter().chain(rows).collect()
    }

    fn render_diagnostic(&self, diagnostic: &Diagnostic) -> String {
        let source = self.sources.iter().find(|source| source.path == diagnostic.file);
        diagnostic.render(source.map_or("", |source| &source.text), self.is_colored)
    }

    fn colorize_text(&self, text: &str, is_success: bool) -> String {
        if self.is_colored {
            format!("\x1b[1;{}m{text}\x1b[0m", if is_success { 32 } else { 31 })
        } else {
            text.to_owned()
        }
    }
}

/// Replaces control characters, so that `text` stays on one line and contains no terminal escape sequence.
fn sanitize_text(text: &str) -> String {
    text.replace(char::is_control, " ")
}
