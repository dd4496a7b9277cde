//! `tramline skill`.

mod create;
mod manage;
mod runs;

use std::{
    fmt::Display,
    io::{self, Write},
    sync::Arc,
};

use serde::Serialize;
use serde_json::Value as Json;
use tramline_runtime::Runtime;
use tramline_skills::SkillGates;
use tramline_store::Store;
use tramline_workspace::Workspace;

use super::{CliError, StoreArgs, error::ArgumentError, require_valid_workspace, sanitize_text};
use crate::wiring;

pub const MAX_LISTED_CONVERSATIONS: usize = 200;

#[derive(clap::Args)]
#[command(mut_arg("store", |store| store.global(true)))]
pub struct SkillArgs {
    #[command(subcommand)]
    command: SkillCommand,
    #[command(flatten)]
    staff: StaffArgs,
}

#[derive(clap::Subcommand)]
enum SkillCommand {
    #[command(flatten)]
    Create(create::SkillCreateCommand),
    #[command(flatten)]
    Manage(manage::SkillManageCommand),
    #[command(flatten)]
    Runs(runs::SkillRunCommand),
}

/// The options of the commands that staff run.
#[derive(clap::Args)]
pub struct StaffArgs {
    /// Who is doing this, for the record
    #[arg(
        long = "by",
        value_name = "BY",
        global = true,
        env = "USER",
        hide_env_values = true,
        default_value = "staff"
    )]
    pub performed_by: String,
    /// Print JSON, as the API answers
    #[arg(long, global = true)]
    json: bool,
    #[command(flatten)]
    pub(super) store: StoreArgs,
}

impl SkillArgs {
    pub async fn run(&self, workspace: &Workspace) -> Result<(), CliError> {
        let gates = SkillGates { catalog: &workspace.compiled.catalog, business: &workspace.settings.business };
        match &self.command {
            SkillCommand::Create(command) => command.run(&self.staff, workspace, gates).await,
            SkillCommand::Manage(command) => command.run(&self.staff, workspace, gates).await,
            SkillCommand::Runs(command) => command.run(&self.staff, workspace).await,
        }
    }
}

impl StaffArgs {
    /// A command with `is_for_customer` runs a turn of that conversation, so it requires the same settings as a server.
    pub fn build_runtime(workspace: &Workspace, store: Store, is_for_customer: bool) -> Result<Arc<Runtime>, CliError> {
        require_valid_workspace(
            workspace,
            if is_for_customer { &["business", "model", "channels", "handoff"] } else { &["business"] },
        )?;
        let channels = if is_for_customer {
            wiring::build_channel_registry(workspace)?
        } else {
            wiring::build_unconfigured_registry()
        };
        Ok(wiring::build_runtime(workspace, store, channels)?)
    }

    pub fn print_output(&self, view: &impl Serialize, text: impl Display) -> Result<(), CliError> {
        let text = if self.json { serde_json::to_string_pretty(view)? } else { text.to_string() };
        if !text.is_empty() {
            writeln!(io::stdout(), "{}", sanitize_text(&text))?;
        }
        Ok(())
    }

    pub fn print_lines(
        &self,
        view: &impl Serialize,
        lines: impl IntoIterator<Item = String>,
        empty_message: &str,
    ) -> Result<(), CliError> {
        let text = Vec::from_iter(lines).join("\n");
        self.print_output(view, if text.is_empty() { empty_message } else { &text })
    }
}

/// Only objects and arrays are parsed as JSON. Numbers, dates and yes/no values stay strings, and are decoded by their
/// declared types.
fn parse_value(text: &str) -> Result<Json, ArgumentError> {
    if text.starts_with(['{', '[']) {
        tramline_skills::parse_json(text).map_err(|diagnostic| ArgumentError::InvalidJson(Box::new(diagnostic)))
    } else {
        Ok(text.into())
    }
}

pub fn parse_named_value(text: &str) -> Result<(String, Json), ArgumentError> {
    let (name, raw_value) = text.split_once('=').ok_or(ArgumentError::MissingEqualsSign)?;
    Ok((name.to_owned(), parse_value(raw_value)?))
}
