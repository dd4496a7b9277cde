//! Publishing, and the commands that list, roll back and stop versions.

use std::io::{self, Write};

use jiff::Timestamp;
use tramline_runtime::{ReleaseChange, ReleaseRepository, authoring::SyncMode};
use tramline_workspace::Workspace;

use super::{CliError, StoreArgs, format_count, require_valid_workspace};
use crate::wiring;

#[derive(clap::Subcommand)]
pub enum VersionCommand {
    /// Make the files' procedures live: those named, or all
    Publish {
        procedures: Vec<String>,
        #[command(flatten)]
        store: StoreArgs,
    },
    /// Make a procedure a draft, leaving its runs to finish
    Unpublish {
        procedure: String,
        #[command(flatten)]
        store: StoreArgs,
    },
    /// List the published versions and how many runs are on each
    Versions {
        procedure: Option<String>,
        #[command(flatten)]
        store: StoreArgs,
    },
    /// Make an earlier version live again
    Rollback {
        procedure: String,
        /// The start of the version to go back to [default: the one before the live one]
        version: Option<String>,
        #[command(flatten)]
        store: StoreArgs,
    },
    /// End every run on a version, telling its customers
    StopRuns {
        procedure: String,
        /// The start of the version
        version: String,
        #[command(flatten)]
        store: StoreArgs,
    },
}

impl VersionCommand {
    pub async fn run(&self, workspace: &Workspace) -> Result<(), CliError> {
        let (Self::Publish { store, .. }
        | Self::Unpublish { store, .. }
        | Self::Versions { store, .. }
        | Self::Rollback { store, .. }
        | Self::StopRuns { store, .. }) = self;
        if matches!(self, Self::Publish { .. }) {
            require_valid_workspace(workspace, &[])?;
        }
        let store = store.open_store(workspace).await?;
        let releases = ReleaseRepository::new(&store);
        let now = Timestamp::now();
        let changes = match self {
            Self::Publish { procedures, .. } => {
                let (changes, warnings) = releases.sync_workspace(workspace, SyncMode::Named(procedures), now).await?;
                for warning in warnings {
                    eprintln!("warning: {warning}");
                }
                changes
            }
            Self::Unpublish { procedure, .. } => releases.unpublish(procedure).await?,
            Self::Rollback { procedure, version, .. } => releases.roll_back(procedure, version.as_deref()).await?,
            Self::Versions { procedure, .. } => return print_versions(&releases, procedure.as_deref()).await,
            Self::StopRuns { procedure, version, .. } => {
                let channels = wiring::build_unconfigured_registry();
                let conversation_count = releases.stop_runs(procedure, version, &channels, now).await?;
                writeln!(io::stdout(), "Stopping the runs in {}.", format_count(conversation_count, "conversation"))?;
                return Ok(());
            }
        };
        let mut output = io::stdout().lock();
        for ReleaseChange { procedure, live } in &changes {
            match live {
                Some(version) => writeln!(output, "{procedure}: {} is live", version.as_short())?,
                None => writeln!(output, "{procedure}: now a draft")?,
            }
        }
        if changes.is_empty() {
            writeln!(output, "Nothing changed.")?;
        }
        // Wait until every replica uses the new release, so that any message sent after this command returns does too.
        tokio::time::sleep(ReleaseRepository::PROPAGATION_DELAY).await;
        Ok(())
    }
}

async fn print_versions(releases: &ReleaseRepository<'_>, procedure_filter: Option<&str>) -> Result<(), CliError> {
    let (_, mut release) = releases.get_release().await?;
    if let Some(name) = procedure_filter {
        // Fails if there is no such procedure.
        release.get_entry_mut(name)?;
        release.procedures.retain(|other_name, _| other_name == name);
    }
    let mut output = io::stdout();
    if release.procedures.is_empty() {
        writeln!(output, "Nothing is published yet.")?;
    }
    for (name, release_entry) in &release.procedures {
        writeln!(output, "{name}{}", if release_entry.live.is_some() { "" } else { " (draft)" })?;
        for publication in release_entry.history.iter().rev() {
            let version = &publication.version;
            let published_at = publication.at.strftime("%Y-%m-%d %H:%M UTC");
            let runs = format_count(releases.count_runs(version).await?, "run");
            let live_marker = if release_entry.live.as_ref() == Some(version) { "  live" } else { "" };
            writeln!(output, "  {}  {published_at}  {runs}{live_marker}", version.as_short())?;
        }
    }
    Ok(())
}
