//! Renders a report as JUnit XML, with one suite per file.

use std::time::Duration;

use quick_junit::{NonSuccessKind, SerializeError, TestCase, TestCaseStatus, TestSuite};

use super::terminal::TerminalRenderer;
use crate::{
    SuiteReport,
    report::{CaseReport, CaseReportStatus, format_variant},
};

pub fn render_junit(report: &SuiteReport, renderer: &TerminalRenderer) -> Result<String, SerializeError> {
    let mut xml = quick_junit::Report::new("tramline");
    for cases in report.cases.chunk_by(|previous, next| previous.file == next.file) {
        let mut suite = TestSuite::new(&cases[0].file);
        suite.add_test_cases(cases.iter().map(|case| build_test_case(case, report, renderer)));
        xml.add_test_suite(suite);
    }
    for diagnostic in &report.diagnostics {
        let mut status = TestCaseStatus::non_success(NonSuccessKind::Error);
        status.set_message(&diagnostic.message);
        let mut suite = TestSuite::new(&diagnostic.file);
        suite.add_test_case(TestCase::new(format!("line {}", diagnostic.line), status));
        xml.add_test_suite(suite);
    }
    xml.to_string()
}

fn build_test_case(case: &CaseReport, report: &SuiteReport, renderer: &TerminalRenderer) -> TestCase {
    let mut status = match case.status {
        CaseReportStatus::Passed => TestCaseStatus::success(),
        CaseReportStatus::Flaky | CaseReportStatus::Failed => TestCaseStatus::non_success(NonSuccessKind::Failure),
        CaseReportStatus::Malformed => TestCaseStatus::non_success(NonSuccessKind::Error),
    };
    if let Some(reason) = case.describe_failure() {
        status
            .set_type(format_variant(&case.status))
            .set_message(reason)
            .set_description(renderer.render_case(case, report));
    }
    let duration_micros =
        case.runs.iter().take(1).flat_map(|run| &run.turns).map(|turn| turn.usage.duration_micros).sum();
    let mut test = TestCase::new(&case.name, status);
    test.set_classname(&case.file).set_time(Duration::from_micros(duration_micros));
    test
}
