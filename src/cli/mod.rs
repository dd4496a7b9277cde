//! The command-line interface. The exit status is 0 for success, 1 for errors and failed tests, and 2 for usage errors.

mod access;
mod act;
mod chat;
mod check;
mod customer;
mod error;
mod explore;
mod export;
mod log;
mod mcp;
mod model;
mod policy;
mod pull;
mod replay;
mod serve;
mod setup;
mod skill;
mod sql_diagnostics;
mod test;
mod versions;

use std::{
    fs,
    io::{self, IsTerminal},
    mem::ManuallyDrop,
    path::{Path, PathBuf},
    process::ExitCode,
};

use clap::{Args, Parser, Subcommand};
use tramline_compiler::Diagnostic;
use tramline_store::Store;
use tramline_workspace::Workspace;

use error::CliError;
pub use log::init_logging;

/// Runs a business's written procedures over WhatsApp and chat.
#[derive(Parser)]
#[command(version)]
struct Cli {
    /// The workspace's folder
    #[arg(long = "dir", value_name = "DIR", global = true, default_value = ".")]
    directory: PathBuf,
    #[command(subcommand)]
    command: CliCommand,
}

#[derive(Subcommand)]
enum CliCommand {
    /// Compile the workspace and report every problem
    Check(check::CheckArgs),
    /// Talk to the workspace, in the terminal or over piped lines
    Chat(chat::ChatArgs),
    /// Play the conversations in regression/ and check the paths that they take
    Test(test::TestArgs),
    /// Replay stored conversations against the files, and see which would go another way
    Replay(replay::ReplayArgs),
    /// Take webhooks and API requests
    Serve(serve::ServeArgs),
    #[command(flatten)]
    Versions(versions::VersionCommand),
    /// Write what was edited in the console back to the workspace's files
    Pull(pull::PullArgs),
    /// Run a catalog action for a customer who is with staff, and record it as an episode
    Act(act::ActArgs),
    /// Learn, check, run and teach skills
    Skill(skill::SkillArgs),
    /// Import and inspect policies
    Policy(policy::PolicyArgs),
    /// Guide an outside agent through the procedures, over MCP
    Mcp(mcp::McpArgs),
    /// Probe the configured model
    Model(model::ModelArgs),
    /// Export or erase what is stored about one customer
    #[command(subcommand)]
    Customer(customer::CustomerCommand),
    /// Manage who can sign in to the console
    User(access::UserArgs),
    /// Manage API tokens
    #[command(subcommand)]
    Token(access::TokenCommand),
    #[command(flatten)]
    Setup(setup::SetupCommand),
}

#[derive(Args)]
struct StoreArgs {
    /// A redis:// URL or a file's path [default: .tramline/store.db in the workspace]
    #[arg(id = "store", long = "store", value_name = "STORE", env = "TRAMLINE_STORE", hide_env_values = true)]
    url: Option<String>,
}

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    // A single-threaded runtime uses the least CPU per turn. To use more cores, run more replicas.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    match runtime.map_err(CliError::from).and_then(|runtime| runtime.block_on(run_command(cli))) {
        Ok(()) => ExitCode::SUCCESS,
        Err(CliError::AlreadyReported) => ExitCode::FAILURE,
        Err(CliError::Io(error)) if error.kind() == io::ErrorKind::BrokenPipe => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

async fn run_command(cli: Cli) -> Result<(), CliError> {
    let load_workspace = || Workspace::load(&cli.directory);
    match cli.command {
        // Skip the destructor: the process is about to exit, and deallocating a large workspace is slow.
        CliCommand::Check(args) => args.run(&ManuallyDrop::new(load_workspace()?)),
        CliCommand::Chat(args) => args.run(&load_workspace()?).await,
        CliCommand::Test(args) => args.run(&load_workspace()?).await,
        CliCommand::Replay(args) => args.run(&load_workspace()?).await,
        CliCommand::Serve(args) => args.run(load_workspace()?).await,
        CliCommand::Versions(command) => command.run(&load_workspace()?).await,
        CliCommand::Pull(args) => args.run(&load_workspace()?).await,
        CliCommand::Act(args) => args.run(&load_workspace()?).await,
        CliCommand::Skill(command) => command.run(&load_workspace()?).await,
        CliCommand::Policy(command) => command.run(&cli.directory),
        CliCommand::Mcp(args) => args.run(&load_workspace()?).await,
        CliCommand::Model(command) => command.run(&load_workspace()?).await,
        CliCommand::User(command) => command.run(&load_workspace()?).await,
        CliCommand::Token(command) => command.run(&load_workspace()?).await,
        CliCommand::Customer(command) => command.run(&load_workspace()?).await,
        CliCommand::Setup(command) => command.run(&cli.directory).await,
    }
}

/// Fails unless the workspace compiles and the settings `tables` have no deferred diagnostics.
fn require_valid_workspace(workspace: &Workspace, tables: &[&str]) -> Result<(), CliError> {
    let errors = workspace.diagnostics.iter().filter(|diagnostic| diagnostic.is_error());
    fail_on_errors(workspace, errors.chain(workspace.settings.iter_deferred_diagnostics(tables)).collect())
}

fn fail_on_errors(workspace: &Workspace, errors: Vec<&Diagnostic>) -> Result<(), CliError> {
    if errors.is_empty() {
        return Ok(());
    }
    eprint!("{}", workspace.render_diagnostics(errors.iter().copied(), should_use_color(&io::stderr())));
    Err(CliError::InvalidWorkspace { error_count: errors.len() })
}

fn iter_settings_errors(workspace: &Workspace) -> impl Iterator<Item = &Diagnostic> {
    workspace.diagnostics.iter().filter(|diagnostic| diagnostic.is_error() && diagnostic.file == "tramline.toml")
}

/// Writes `contents` to `path`, creating any missing parent directories.
fn write_file(path: &Path, contents: &str) -> Result<(), CliError> {
    let to_write_error = |source| CliError::WriteFile { path: path.to_owned(), source };
    if let Some(directory) = path.parent() {
        fs::create_dir_all(directory).map_err(to_write_error)?;
    }
    fs::write(path, contents).map_err(to_write_error)
}

/// Replaces control characters other than newlines, so that action results cannot inject terminal escape sequences.
fn sanitize_text(text: &str) -> String {
    text.replace(|character: char| character.is_control() && character != '\n', " ")
}

fn should_use_color(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && std::env::var_os("NO_COLOR").is_none()
}

fn format_count(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

impl StoreArgs {
    /// Ignores errors in procedure documents, so that a bad release can be rolled back while its file is being fixed.
    async fn open_store(&self, workspace: &Workspace) -> Result<Store, CliError> {
        if self.url.is_none() {
            let deferred_errors = workspace.settings.iter_deferred_diagnostics(&["store"]);
            fail_on_errors(workspace, iter_settings_errors(workspace).chain(deferred_errors).collect())?;
        }
        let url = self.url.clone().unwrap_or_else(|| workspace.get_store_url());
        if url.trim() == ":memory:" {
            eprintln!("warning: the store is in memory, so everything in it is lost when this process ends");
        }
        Ok(tramline_runtime::open_store(&url, &workspace.settings.business.limits).await?)
    }
}
