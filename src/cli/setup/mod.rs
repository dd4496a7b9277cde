//! The commands that set a workspace up.

mod doctor;
mod import;
mod init;

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
};

use clap::{CommandFactory, Subcommand};
use tramline_workspace::Workspace;

use super::{Cli, CliError};
pub use import::ImportError;

#[derive(Subcommand)]
pub enum SetupCommand {
    /// Write a small workspace to start from
    Init {
        /// Where to write it [default: the workspace's folder]
        #[arg(id = "folder", value_name = "FOLDER")]
        target_directory: Option<PathBuf>,
    },
    /// Add to the catalog of actions
    #[command(subcommand)]
    Actions(ActionsCommand),
    /// Try the store, the databases, the model and WhatsApp, and say how to mend each
    Doctor(doctor::DoctorArgs),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

#[derive(Subcommand)]
pub enum ActionsCommand {
    /// Turn an OpenAPI description into catalog entries
    Import(import::ImportArgs),
}

impl SetupCommand {
    pub async fn run(&self, directory: &Path) -> Result<(), CliError> {
        match self {
            Self::Init { target_directory } => init::init_workspace(target_directory.as_deref().unwrap_or(directory)),
            Self::Actions(ActionsCommand::Import(args)) => args.run(&Workspace::load(directory)?),
            Self::Doctor(args) => args.run(&Workspace::load(directory)?).await,
            Self::Completions { shell } => {
                // Buffered, because `generate` panics when it writes to a closed pipe.
                let mut script = Vec::new();
                clap_complete::generate(*shell, &mut Cli::command(), "tramline", &mut script);
                Ok(io::stdout().write_all(&script)?)
            }
        }
    }
}
