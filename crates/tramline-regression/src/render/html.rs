//! Renders a report as a self-contained HTML page with no scripts.

use maud::{DOCTYPE, Html, html};
use tramline_compiler::{Diagnostic, SourceFile};

use crate::{
    SuiteReport,
    coverage::{CoveragePoint, CoveragePointKind, CoverageRatios, ProcedureCoverage},
    path::PathPoint,
    report::{AssertionFailure, CaseReport, CaseReportStatus, CaseRunReport, format_variant},
};

/// `documents` are the procedures' source files, which are annotated with coverage.
pub fn render_html(report: &SuiteReport, business: &str, documents: &[SourceFile]) -> String {
    let CoverageRatios { steps, arms } = report.coverage.get_ratios();
    let (passed, not_passed): (Vec<_>, Vec<_>) =
        report.cases.iter().partition(|case| case.status == CaseReportStatus::Passed);
    let verdict = if report.has_passed() { "passed" } else { "failed" };
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (business) " tests " (verdict) }
                style { (Html::from_already_escaped_const(include_str!("report.css"))) }
            }
            body {
                h1 { (business) " tests " span class=(verdict) { (verdict) } }
                dl {
                    div { dt { "Cases" } dd { (report.format_summary()) } }
                    div { dt { "Steps covered" } dd { (steps) } }
                    div { dt { "Arms covered" } dd { (arms) } }
                    div { dt { "Tier" } dd { (format_variant(&report.tier)) @if report.repeat_count > 1 { ", " (report.repeat_count) " runs each" } } }
                }
                p.quiet { (report.usage.turn_count) " turns: " (report.usage.format_per_turn()) "." }
                @if !report.has_passed() {
                    h2 { "What went wrong" }
                    @for diagnostic in &report.diagnostics { (render_diagnostic(diagnostic)) }
                    @for case in not_passed { (render_case(case, report)) }
                }
                h2 { "Coverage" }
                @for (name, coverage) in &report.coverage.procedures {
                    @let source = documents.iter().find(|source| source.path == coverage.file);
                    (render_procedure_coverage(name, coverage, source.map_or("", |source| &source.text)))
                }
                @if !passed.is_empty() { h2 { "Passed" } }
                @for case in passed { (render_case(case, report)) }
            }
        }
    };
    page.into_string()
}

/// Renders `text` with backtick-delimited spans as `code` elements.
fn render_inline_code(text: &str) -> Html {
    html! {
        @for (index, segment) in text.split('`').enumerate() { @if index % 2 == 1 { code { (segment) } } @else { (segment) } }
    }
}

fn render_diagnostic(diagnostic: &Diagnostic) -> Html {
    html! {
        p.failure {
            code { (diagnostic.file) ":" (diagnostic.line) } " " (render_inline_code(&diagnostic.message))
            @if let Some(help) = &diagnostic.help { br; span.quiet { (render_inline_code(help)) } }
        }
    }
}

fn render_case(case: &CaseReport, report: &SuiteReport) -> Html {
    let status = format_variant(&case.status);
    html! {
        details open[case.status != CaseReportStatus::Passed] {
            summary {
                span class={ "status " (status) } { (status) } " " (case.name)
                @if case.status == CaseReportStatus::Flaky { " (passed " (case.pass_count) " of " (report.repeat_count) ")" }
                " " code.quiet { (case.file) ":" (case.line) }
            }
            @for diagnostic in &case.diagnostics { (render_diagnostic(diagnostic)) }
            @for run in &case.runs { (render_run(run)) }
        }
    }
}

fn render_run(run: &CaseRunReport) -> Html {
    html! {
        div.scroll {
            table.turns {
                tr {
                    th.figure { "Line" } th { "Turn" } th { "Replies" } th { "Path" }
                    th.figure { "Calls" } th.figure { "Tokens" } th.figure { "ms" }
                }
                @for turn in &run.turns {
                    tr {
                        td.figure.quiet { (turn.line) }
                        td.text { (turn.inputs.join("\n")) }
                        td.text {
                            @for reply in &turn.replies {
                                div { (reply.to_plain_text()) }
                                @for option in reply.get_options() { span.option { (option.title) } }
                            }
                        }
                        td { code { (turn.path) } }
                        td.figure { (turn.usage.call_count) }
                        td.figure { (turn.usage.tokens_in + turn.usage.tokens_out) }
                        td.figure { (format!("{:.1}", turn.usage.duration_micros as f64 / 1000.0)) }
                    }
                }
            }
        }
        @for failure in &run.failures { (render_failure(failure)) }
        @if let Some(cause) = &run.cause { p.failure { b { "Cause: " } (render_inline_code(&cause.to_string())) } }
    }
}

fn render_failure(failure: &AssertionFailure) -> Html {
    let render_cell = |point: &Option<PathPoint>| {
        html! {
            td.arm[point.as_ref().is_some_and(|point| point.is_arm)] {
                @if let Some(point) = point {
                    (point.text) " " a.quiet href={ "#" (point.file) ":" (point.line) } { "line " (point.line) }
                }
            }
        }
    };
    html! {
        div.failure {
            b { "Line " (failure.line) ": " } (render_inline_code(&failure.message))
            @if let (Some(expected), Some(actual)) = (&failure.expected, &failure.actual) {
                table.sides {
                    tr { th { "Expected" } th { "Actual" } }
                    tr { td.text { code { (expected) } } td.text { code { (actual) } } }
                    @for [expected, actual] in &failure.paths { tr.missed[expected != actual] { (render_cell(expected)) (render_cell(actual)) } }
                }
            }
        }
    }
}

fn render_procedure_coverage(name: &str, coverage: &ProcedureCoverage, text: &str) -> Html {
    let CoverageRatios { steps, arms } = coverage.get_ratios();
    let has_gaps = coverage.points.iter().any(|point| point.hit_count == 0);
    let mut points = coverage.points.clone();
    points.sort_by_key(|point| point.line);
    let get_points_at = |line| {
        &points[points.partition_point(|point| point.line < line)..points.partition_point(|point| point.line <= line)]
    };
    html! {
        details open[has_gaps] {
            summary {
                span.status.failed[has_gaps].passed[!has_gaps] { @if has_gaps { "gaps" } @else { "covered" } }
                " " (name) " " span.quiet { (steps) " steps, " (arms) " arms" }
            }
            table.source {
                @for (number, line) in (1..).zip(text.lines()) {
                    @let line_points = get_points_at(number);
                    @let gap = line_points.iter().find(|point| point.hit_count == 0);
                    tr id={ (coverage.file) ":" (number) } .missed[gap.is_some()].hit[gap.is_none() && !line_points.is_empty()] {
                        td.figure.quiet { (number) }
                        td.text { code { (line) } }
                        td.note { (format_coverage_note(line_points, gap)) }
                    }
                }
            }
        }
    }
}

fn format_coverage_note(points: &[CoveragePoint], gap: Option<&CoveragePoint>) -> String {
    let format_hit_count = |point: &CoveragePoint| match point.kind {
        CoveragePointKind::Step => format!("{}×", point.hit_count),
        CoveragePointKind::Arm => format!("taken {}×", point.hit_count),
        CoveragePointKind::Fallthrough => format!("passed over {}×", point.hit_count),
    };
    match gap.map(|gap| gap.kind) {
        Some(CoveragePointKind::Step) => "never reached".into(),
        Some(CoveragePointKind::Arm) => "never taken".into(),
        Some(CoveragePointKind::Fallthrough) => "never passed over".into(),
        None => points.iter().map(format_hit_count).collect::<Vec<_>>().join(", "),
    }
}
