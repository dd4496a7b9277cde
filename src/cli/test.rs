//! `tramline test`: runs the cases in `regression/`.

use std::{
    fs,
    io::{self, Write},
    path::PathBuf,
};

use indicatif::{ProgressBar, ProgressStyle};
use tramline_regression::{
    CaseSuite, RunnerOptions, SuiteReport, TestTarget, mutate,
    nightly::{self, BaselineReport, SlackNotifier},
    render::{
        html::render_html,
        junit::render_junit,
        terminal::{MAX_UNCOVERED_POINTS, TerminalRenderer},
    },
    report::format_variant,
};
use tramline_workspace::Workspace;

use super::{
    CliError, StoreArgs, explore, export, format_count, require_valid_workspace, should_use_color, write_file,
};
use crate::wiring;

#[derive(clap::Args)]
pub struct TestArgs {
    /// Run only the cases with these words in their file's path or their name
    filter: Option<String>,
    /// Let the configured model answer, in place of the cases' own answers
    #[arg(long)]
    live: bool,
    /// Run each case this many times, and report those that pass only sometimes
    #[arg(long, value_name = "K", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=1000))]
    repeat: u32,
    /// Fail unless the cases cover every step and arm
    #[arg(long)]
    full_coverage: bool,
    /// Write the report as JSON
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Write the report as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Write the report as one web page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Say what has changed since the run that wrote this JSON report
    #[arg(long, value_name = "FILE")]
    compare: Option<PathBuf>,
    /// Post the verdict to the incoming webhook in SLACK_WEBHOOK_URL
    #[arg(long)]
    slack: bool,
    /// Make small mistakes in the procedures, and list those that no case catches
    #[arg(long, conflicts_with_all = ["live", "repeat", "full_coverage", "json", "junit", "html", "compare", "slack"])]
    mutate: bool,
    /// Walk every branch, refusal and failure with generated values, in place of the cases
    #[arg(long, conflicts_with_all = ["filter", "live", "repeat", "junit", "html", "compare", "slack", "mutate"])]
    explore: bool,
    /// Save a stored conversation as a case. WHO is its id, or a customer's phone number or id
    #[arg(long, value_name = "WHO", conflicts_with_all = [
        "filter", "live", "repeat", "full_coverage", "json", "junit", "html", "compare", "slack", "mutate", "explore"
    ])]
    export: Option<String>,
    #[command(flatten)]
    store: StoreArgs,
}

/// The result of running the cases.
struct TestSummary {
    has_passed: bool,
    verdict: String,
}

impl TestArgs {
    pub async fn run(&self, workspace: &Workspace) -> Result<(), CliError> {
        if let Some(identifier) = &self.export {
            return export::export_cases(workspace, identifier, &self.store).await;
        }
        if self.explore {
            return explore::run_exploration(workspace, self.json.as_deref(), self.full_coverage);
        }
        if self.mutate {
            return self.run_mutation_tests(workspace).await;
        }
        let slack = if self.slack { Some(SlackNotifier::from_environment()?) } else { None };
        let summary = self.run_cases(workspace).await;
        if let Some(slack) = slack {
            let verdict = match &summary {
                Ok(summary) => summary.verdict.clone(),
                Err(error) => {
                    nightly::format_run_error(&workspace.settings.business.name, &describe_cause(error, workspace))
                }
            };
            slack.post_message(&verdict).await?;
            // scripts/nightly looks for this line.
            writeln!(io::stdout(), "Posted to Slack.")?;
        }
        if summary?.has_passed { Ok(()) } else { Err(CliError::AlreadyReported) }
    }

    async fn run_cases(&self, workspace: &Workspace) -> Result<TestSummary, CliError> {
        let suite = self.load_suite(workspace)?;
        let baseline = self.load_baseline();
        let report = self.run_suite(&suite, workspace).await?;
        let mut output = io::stdout();
        let max_uncovered = if self.full_coverage { usize::MAX } else { MAX_UNCOVERED_POINTS };
        write!(output, "{}", create_renderer(&suite).render_report(&report, max_uncovered))?;
        let mut changes = nightly::describe_changes(&report, baseline.as_ref());
        if self.compare.is_some() {
            writeln!(output, "\n{}", changes.join("\n"))?;
        }
        let uncovered_count = if self.full_coverage { report.coverage.iter_uncovered().count() } else { 0 };
        if uncovered_count > 0 {
            let coverage_message = format!(
                "Full coverage is required, and there {}.",
                if uncovered_count == 1 { "is a gap" } else { "are gaps" }
            );
            writeln!(output, "{coverage_message}")?;
            changes.insert(0, coverage_message);
        }
        let name = &workspace.settings.business.name;
        let has_passed = report.has_passed() && uncovered_count == 0;
        if let Some(path) = &self.json {
            write_file(path, &serde_json::to_string_pretty(&report)?)?;
        }
        if let Some(path) = &self.junit {
            let renderer = TerminalRenderer { is_colored: false, ..create_renderer(&suite) };
            write_file(path, &render_junit(&report, &renderer)?)?;
        }
        if let Some(path) = &self.html {
            write_file(path, &render_html(&report, name, &workspace.documents))?;
        }
        Ok(TestSummary { has_passed, verdict: nightly::format_verdict(name, &report, has_passed, &changes) })
    }

    /// Returns `None` on a read error: a first run has no baseline, and a corrupt one must not prevent this run's
    /// verdict.
    fn load_baseline(&self) -> Option<BaselineReport> {
        let path = self.compare.as_ref()?;
        let read_baseline = || Ok::<_, CliError>(serde_json::from_slice(&fs::read(path)?)?);
        read_baseline().inspect_err(|error| eprintln!("note: cannot compare with {}: {error}", path.display())).ok()
    }

    async fn run_mutation_tests(&self, workspace: &Workspace) -> Result<(), CliError> {
        let suite = self.load_suite(workspace)?;
        let report = self.run_suite(&suite, workspace).await?;
        let mut output = io::stdout();
        if !report.has_passed() {
            write!(output, "{}", create_renderer(&suite).render_report(&report, 0))?;
            return Err(CliError::CasesFailBeforeMutation);
        }
        let mutants = mutate::generate_mutants(workspace);
        let progress_bar = create_progress_bar(mutants.len())?;
        let channels = wiring::build_unconfigured_registry();
        let mutants = progress_bar.wrap_iter(mutants.into_iter());
        let mutation_report = mutate::run_mutation_tests(workspace, &channels, &suite, &report, mutants).await;
        progress_bar.finish_and_clear();
        for mutant in &mutation_report.survivors {
            writeln!(output, "survived  {}:{}  {}", mutant.file, mutant.line, mutant.description)?;
        }
        let killed_count = mutation_report.killed_count;
        let formatted_total = format_count(mutation_report.count_tested(), "mutant");
        let kill_percent = (killed_count * 1000 / mutation_report.count_tested().max(1)) as f64 / 10.0;
        writeln!(
            output,
            "Caught {killed_count} of {formatted_total} ({kill_percent}%). {} more did not compile or were repeats.",
            mutation_report.skipped_count
        )?;
        if mutation_report.is_kill_rate_sufficient() { Ok(()) } else { Err(CliError::KillRateTooLow) }
    }

    fn load_suite(&self, workspace: &Workspace) -> Result<CaseSuite, CliError> {
        require_valid_workspace(workspace, if self.live { &["business", "model"] } else { &["business"] })?;
        let channels = wiring::build_unconfigured_registry();
        let mut suite = CaseSuite::load(&workspace.directory, TestTarget::from_workspace(workspace, &channels));
        if suite.cases.is_empty() && suite.diagnostics.is_empty() {
            return Err(CliError::NoCases);
        }
        if let Some(filter) = &self.filter {
            suite.retain_matching(filter);
            if suite.cases.is_empty() && suite.diagnostics.is_empty() {
                return Err(CliError::NoMatchingCases { filter: filter.clone() });
            }
        }
        Ok(suite)
    }

    async fn run_suite(&self, suite: &CaseSuite, workspace: &Workspace) -> Result<SuiteReport, CliError> {
        let live_model =
            if self.live { Some(wiring::build_model(workspace)?.ok_or(CliError::NoLiveModel)?) } else { None };
        let progress_bar = create_progress_bar(suite.cases.len())?;
        let options = RunnerOptions { live_model, repeat_count: self.repeat };
        let channels = wiring::build_unconfigured_registry();
        let report = suite.run(TestTarget::from_workspace(workspace, &channels), &options, |case| {
            progress_bar.set_message(case.file.clone());
            progress_bar.inc(1);
            // A live run is slow, so when the progress bar is hidden a line is logged for each case.
            if self.live && progress_bar.is_hidden() {
                eprintln!(
                    "{}/{} {} {}:{}",
                    progress_bar.position(),
                    suite.cases.len(),
                    format_variant(&case.status),
                    case.file,
                    case.line
                );
            }
        });
        let report = report.await;
        progress_bar.finish_and_clear();
        Ok(report)
    }
}

fn create_renderer(suite: &CaseSuite) -> TerminalRenderer<'_> {
    TerminalRenderer { sources: &suite.sources, is_colored: should_use_color(&io::stdout()) }
}

fn create_progress_bar(length: usize) -> Result<ProgressBar, CliError> {
    let style = ProgressStyle::with_template("{bar:30} {pos}/{len} {elapsed} {wide_msg}")?;
    Ok(ProgressBar::new(length as u64).with_style(style))
}

/// Prefers the workspace's first compile error, which is more informative than the error count in `error`.
fn describe_cause(error: &CliError, workspace: &Workspace) -> String {
    match workspace.diagnostics.iter().find(|diagnostic| diagnostic.is_error()) {
        Some(first) => format!("{}:{}: {}", first.file, first.line, first.message),
        None => error.to_string(),
    }
}
