//! Compares a report with the previous run and posts the verdict to Slack.

use std::{collections::BTreeMap, time::Duration};

use reqwest::StatusCode;
use serde::Deserialize;
use serde_json::json;
use tramline_ports::{Backoff, net};

use super::{
    RegressionError, SuiteReport,
    coverage::CoverageRatios,
    report::{CaseReport, CaseReportStatus, format_variant},
};

/// Together with `MAX_LINE_CHARS`, keeps a message under Slack's display limit of 40,000 characters.
const MAX_ITEMS_PER_SECTION: usize = 10;
const MAX_LINE_CHARS: usize = 300;
const RETRY_BACKOFF: Backoff = Backoff::from_delays(&[Duration::from_secs(1), Duration::from_secs(2)]);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(120);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);

/// The subset of an earlier `--json` report that the comparison needs.
#[derive(Default, Deserialize)]
pub struct BaselineReport {
    cases: Vec<BaselineCase>,
}

#[derive(Deserialize)]
struct BaselineCase {
    file: String,
    name: String,
    status: CaseReportStatus,
}

/// Posts to a Slack incoming webhook. The URL is a secret, so errors never include it.
pub struct SlackNotifier {
    client: reqwest::Client,
    url: reqwest::Url,
}

/// Lists the cases that do not pass or whose status differs from `baseline`, grouped under headings.
pub fn describe_changes(report: &SuiteReport, baseline: Option<&BaselineReport>) -> Vec<String> {
    let baseline_cases = baseline.into_iter().flat_map(|baseline| &baseline.cases);
    let mut baseline_statuses: BTreeMap<_, _> =
        baseline_cases.map(|case| ((&case.file, &case.name), case.status)).collect();
    let mut newly_failing = Vec::new();
    let mut newly_passing = Vec::new();
    let mut still_failing = Vec::new();
    for case in &report.cases {
        let had_passed =
            baseline_statuses.remove(&(&case.file, &case.name)).map(|status| status == CaseReportStatus::Passed);
        match (had_passed, case.status == CaseReportStatus::Passed) {
            (Some(true) | None, true) => {}
            (Some(true) | None, false) => newly_failing.push(describe_case(case, report)),
            (Some(false), true) => newly_passing.push(describe_case(case, report)),
            (Some(false), false) => still_failing.push(describe_case(case, report)),
        }
    }
    let diagnostics = report
        .diagnostics
        .iter()
        .map(|diagnostic| format!("{}:{}: {}", diagnostic.file, diagnostic.line, diagnostic.message));
    let sections = [
        ("Wrong outside any case", diagnostics.collect()),
        (if baseline.is_some() { "Newly failing" } else { "Failing" }, newly_failing),
        ("Newly passing", newly_passing),
        ("Still failing", still_failing),
        ("No longer run", baseline_statuses.keys().map(|(file, name)| format!("{name} ({file})")).collect()),
    ];
    let mut lines = Vec::new();
    for (heading, items) in sections.iter().filter(|(_, items)| !items.is_empty()) {
        lines.push(format!("{heading} ({}):", items.len()));
        lines.extend(items.iter().take(MAX_ITEMS_PER_SECTION).map(|item| format!("• {}", to_single_line(item))));
        if items.len() > MAX_ITEMS_PER_SECTION {
            lines.push(format!("• and {} more", items.len() - MAX_ITEMS_PER_SECTION));
        }
    }
    match baseline {
        None => lines.push("There is no earlier run to compare with.".into()),
        Some(_) if lines.is_empty() => lines.push("Nothing has changed since the previous run.".into()),
        Some(_) => {}
    }
    lines
}

fn describe_case(case: &CaseReport, report: &SuiteReport) -> String {
    let mut description = format!("{} ({}", case.name, case.file);
    if case.status == CaseReportStatus::Flaky {
        description += &format!(", passed {} of {}", case.pass_count, report.repeat_count);
    }
    description.push(')');
    if let Some(reason) = case.describe_failure() {
        description += &format!(": {reason}");
    }
    description
}

fn to_single_line(text: &str) -> String {
    let ellipsis = text.chars().nth(MAX_LINE_CHARS).map(|_| '…');
    text.replace(char::is_control, " ").chars().take(MAX_LINE_CHARS).chain(ellipsis).collect()
}

pub fn format_verdict(business: &str, report: &SuiteReport, has_passed: bool, changes: &[String]) -> String {
    let CoverageRatios { steps, arms } = report.coverage.get_ratios();
    let status_label = if has_passed { "PASSED" } else { "FAILED" };
    let header = [
        format!(
            "{status_label}: {} {} tests. {}.",
            to_single_line(business),
            format_variant(&report.tier),
            report.format_summary()
        ),
        format!("Covered {steps} steps and {arms} arms, with {}.", report.usage.format_per_turn()),
    ];
    [&header, changes].concat().join("\n")
}

/// Formats the message for a run that produced no report.
pub fn format_run_error(business: &str, reason: &str) -> String {
    format!("BROKEN: {} tests did not run.\n{}", to_single_line(business), to_single_line(reason))
}

impl SlackNotifier {
    pub const URL_VARIABLE: &str = "SLACK_WEBHOOK_URL";

    pub fn from_environment() -> Result<Self, RegressionError> {
        let url = std::env::var(Self::URL_VARIABLE).ok().and_then(|url| url.trim().parse().ok());
        let url = url.ok_or(RegressionError::MissingSlackUrl)?;
        Ok(Self { client: net::build_http_client().map_err(RegressionError::HttpClient)?, url })
    }

    /// Posts `text` escaped, so that it cannot contain mentions, disguised links or formatting.
    pub async fn post_message(&self, text: &str) -> Result<(), RegressionError> {
        let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        let body = json!({ "text": text, "mrkdwn": false, "unfurl_links": false, "unfurl_media": false });
        let mut delays = RETRY_BACKOFF.iter_delays();
        loop {
            let result = self.client.post(self.url.clone()).timeout(REQUEST_TIMEOUT).json(&body).send().await;
            let (error, retry_after) = match result {
                Ok(response) => {
                    let status = response.status();
                    if status.is_success() {
                        return Ok(());
                    }
                    if !status.is_server_error() && status != StatusCode::TOO_MANY_REQUESTS {
                        return Err(RegressionError::SlackRejected { status });
                    }
                    (RegressionError::SlackUnavailable { status }, net::parse_retry_after(&response))
                }
                Err(error) => (RegressionError::SlackUnreachable(error.without_url()), None),
            };
            let Some(delay) = delays.next() else { return Err(error) };
            tokio::time::sleep(retry_after.unwrap_or(delay).min(MAX_RETRY_DELAY)).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use axum::Router;
    use tokio::{net::TcpListener, time::Instant};

    use super::*;

    #[tokio::test]
    async fn rate_limit_retry_honors_retry_after() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap()).parse().unwrap();
        let slack = SlackNotifier { client: net::build_http_client().unwrap(), url };
        let limit_expires_at = Instant::now() + Duration::from_secs(4);
        let handler = move || async move {
            let status = if Instant::now() < limit_expires_at { StatusCode::TOO_MANY_REQUESTS } else { StatusCode::OK };
            (status, [("retry-after", "4")])
        };
        tokio::spawn(axum::serve(listener, Router::new().fallback(handler)).into_future());
        slack.post_message("PASSED").await.unwrap();
    }
}
