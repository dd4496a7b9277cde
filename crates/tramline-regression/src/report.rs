//! The result of running a suite. Plain data, which `--json` serializes directly.

use serde::{Deserialize, Serialize};
use similar::{Algorithm, DiffTag, capture_diff_slices};
use tramline_compiler::Diagnostic;
use tramline_types::{message::Reply, model_call::ModelCallKind};

use super::{coverage::Coverage, path::PathPoint};

#[derive(Clone, Debug, Serialize)]
pub struct SuiteReport {
    pub tier: TestTier,
    #[serde(rename = "repeat")]
    pub repeat_count: u32,
    pub cases: Vec<CaseReport>,
    /// Diagnostics that belong to no single case.
    #[serde(rename = "problems")]
    pub diagnostics: Vec<Diagnostic>,
    pub coverage: Coverage,
    /// Totals over all runs of all cases.
    #[serde(rename = "cost")]
    pub usage: UsageStats,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum TestTier {
    Offline,
    Live,
}

#[derive(Clone, Debug, Serialize)]
pub struct CaseReport {
    pub file: String,
    pub line: usize,
    pub name: String,
    pub status: CaseReportStatus,
    #[serde(rename = "passes")]
    pub pass_count: u32,
    #[serde(rename = "problems")]
    pub diagnostics: Vec<Diagnostic>,
    /// The last run if the case passed, otherwise each failed run.
    pub runs: Vec<CaseRunReport>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CaseReportStatus {
    /// Passed in every repetition.
    Passed,
    Flaky,
    Failed,
    Malformed,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct CaseRunReport {
    /// The turns up to and including the first that failed.
    pub turns: Vec<TurnReport>,
    pub failures: Vec<AssertionFailure>,
    pub cause: Option<FailureCause>,
}

#[derive(Clone, Debug, Serialize)]
pub struct TurnReport {
    pub line: usize,
    #[serde(rename = "moves")]
    pub inputs: Vec<String>,
    pub path: String,
    #[serde(skip)]
    pub path_points: Vec<PathPoint>,
    pub replies: Vec<Reply>,
    #[serde(rename = "cost")]
    pub usage: UsageStats,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct UsageStats {
    #[serde(rename = "turns")]
    pub turn_count: u64,
    #[serde(rename = "calls")]
    pub call_count: u64,
    pub tokens_in: u64,
    pub tokens_out: u64,
    #[serde(rename = "micros")]
    pub duration_micros: u64,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct AssertionFailure {
    pub line: usize,
    pub message: String,
    pub expected: Option<String>,
    pub actual: Option<String>,
    /// The expected and actual paths, aligned row by row.
    pub paths: Vec<[Option<PathPoint>; 2]>,
}

/// The live model call to which a failure is attributed.
#[derive(Clone, Debug, Serialize)]
pub struct FailureCause {
    pub call: ModelCallKind,
    pub line: usize,
    #[serde(rename = "about")]
    pub subject: String,
    /// `None` if the case has no stub for this call.
    pub expected: Option<String>,
    #[serde(rename = "answered")]
    pub actual: String,
    #[serde(rename = "trouble")]
    pub error: Option<String>,
}

/// Formats a variant's name in case-file syntax.
pub fn format_variant(variant: &impl Serialize) -> String {
    serde_json::to_string(variant).unwrap_or_default().replace('"', "").replace('_', " ")
}

impl SuiteReport {
    /// Returns false for a suite with no cases.
    pub fn has_passed(&self) -> bool {
        self.diagnostics.is_empty()
            && !self.cases.is_empty()
            && self.count_cases(CaseReportStatus::Passed) == self.cases.len()
    }

    pub fn count_cases(&self, status: CaseReportStatus) -> usize {
        self.cases.iter().filter(|case| case.status == status).count()
    }

    /// Formats the counts by status, such as `38 passed, 2 flaky`.
    pub fn format_summary(&self) -> String {
        let mut parts = Vec::new();
        for status in
            [CaseReportStatus::Passed, CaseReportStatus::Flaky, CaseReportStatus::Failed, CaseReportStatus::Malformed]
        {
            let case_count = self.count_cases(status);
            if case_count > 0 || status == CaseReportStatus::Passed {
                parts.push(format!("{case_count} {}", format_variant(&status)));
            }
        }
        if !self.diagnostics.is_empty() {
            parts.push(format!("{} wrong outside any case", self.diagnostics.len()));
        }
        parts.join(", ")
    }
}

impl CaseReport {
    /// Returns a one-line reason why the case did not pass.
    pub fn describe_failure(&self) -> Option<String> {
        if let Some(run) = self.runs.first() {
            if let Some(cause) = &run.cause {
                return Some(cause.to_string());
            }
            if let Some(AssertionFailure { line, message, expected, actual, .. }) = run.failures.first() {
                return Some(match (expected, actual) {
                    (Some(expected), Some(actual)) => {
                        format!("line {line}: {message}; expected {expected}; got {actual}")
                    }
                    _ => format!("line {line}: {message}"),
                });
            }
        }
        self.diagnostics.first().map(|diagnostic| format!("line {}: {}", diagnostic.line, diagnostic.message))
    }
}

impl AssertionFailure {
    pub(crate) fn new(line: usize, message: String) -> Self {
        Self { line, message, ..Self::default() }
    }

    pub(crate) fn set_paths(&mut self, expected: &[PathPoint], actual: &[PathPoint]) {
        for change in capture_diff_slices(Algorithm::Myers, expected, actual) {
            let (tag, left, right) = change.as_tag_tuple();
            let row_count = if tag == DiffTag::Equal { left.len() } else { left.len().max(right.len()) };
            let left = &expected[left];
            let right = &actual[right];
            self.paths.extend((0..row_count).map(|row| [left.get(row).cloned(), right.get(row).cloned()]));
        }
    }
}

impl std::ops::AddAssign for UsageStats {
    fn add_assign(&mut self, other: Self) {
        self.turn_count += other.turn_count;
        self.call_count += other.call_count;
        self.tokens_in += other.tokens_in;
        self.tokens_out += other.tokens_out;
        self.duration_micros += other.duration_micros;
    }
}

impl UsageStats {
    pub fn format_per_turn(&self) -> String {
        let mean = |total: u64| total as f64 / self.turn_count.max(1) as f64;
        let calls = mean(self.call_count);
        let tokens = mean(self.tokens_in + self.tokens_out);
        format!("{calls:.2} model calls, {tokens:.0} tokens and {:.1} ms a turn", mean(self.duration_micros) / 1000.0)
    }
}

impl std::fmt::Display for FailureCause {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} answered `{}` about \"{}\"", format_variant(&self.call), self.actual, self.subject)?;
        if let Some(error) = &self.error {
            write!(f, " ({error})")?;
        }
        match &self.expected {
            Some(expected) => write!(f, ", where line {} has `{expected}`", self.line),
            None => write!(f, ", a call that the turn at line {} does not foresee", self.line),
        }
    }
}
