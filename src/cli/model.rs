//! `tramline model`.

use std::io::{self, Write};

use clap::{Args, Subcommand};
use indicatif::ProgressBar;
use tramline_workspace::Workspace;

use super::{CliError, StoreArgs, fail_on_errors};
use crate::{capability::CapabilityReport, wiring};

#[derive(Args)]
pub struct ModelArgs {
    #[command(subcommand)]
    command: ModelCommand,
}

#[derive(Subcommand)]
enum ModelCommand {
    /// Probe the model on the four calls and on keeping to a frame, and store the result
    Check {
        /// Print the result as JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        store: StoreArgs,
    },
}

impl ModelArgs {
    pub async fn run(&self, workspace: &Workspace) -> Result<(), CliError> {
        let ModelCommand::Check { json: is_json, store } = &self.command;
        fail_on_errors(workspace, workspace.settings.iter_deferred_diagnostics(&["model"]).collect())?;
        let store = store.open_store(workspace).await?;
        let config = workspace.settings.build_model_config().ok_or(CliError::NoModel)?;
        let model = wiring::build_model_client(config)?;
        let progress = ProgressBar::new_spinner();
        let on_probe = |group: &str| progress.set_message(format!("Probing {group}"));
        let probe_result = CapabilityReport::run_probes(&model, &workspace.settings.business, &on_probe).await;
        progress.finish_and_clear();
        let report = probe_result?;
        report.save(&store).await?;
        if *is_json {
            writeln!(io::stdout(), "{:#}", serde_json::json!(report))?;
        } else {
            print_report(&mut io::stdout(), &report)?;
        }
        if report.has_passed { Ok(()) } else { Err(CliError::AlreadyReported) }
    }
}

fn print_report(output: &mut impl Write, report: &CapabilityReport) -> io::Result<()> {
    for group in &report.groups {
        let correct_count = group.probe_count - group.failures.len();
        let required_count = group.probe_count - group.max_failures;
        let verdict = if group.has_passed() { "passed" } else { "FAILED" };
        writeln!(
            output,
            "{:<9}{verdict}  {correct_count} of {} right, {required_count} needed",
            group.name, group.probe_count
        )?;
        for failure in &group.failures {
            writeln!(
                output,
                "  {:?}: wanted {}, got {}",
                failure.probe,
                failure.expected,
                failure.actual.replace(char::is_control, " ")
            )?;
        }
    }
    let outcome = if report.has_passed {
        "passed. An agent on it is shown one frame at a time."
    } else {
        "did not pass. An agent on it is given the whole program."
    };
    writeln!(output, "\n{} {outcome}", report.model)
}
