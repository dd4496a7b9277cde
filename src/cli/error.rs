//! The errors that end a command with exit status 1.

use std::{io, path::PathBuf};

use tramline_regression::{CASES_DIRECTORY, RegressionError, mutate::MIN_KILL_PERCENT};
use tramline_runtime::RuntimeError;
use tramline_store::StoreError;
use tramline_types::trace::skill::SkillDiagnostic;
use tramline_workspace::WorkspaceError;

use super::{format_count, setup::ImportError};
use crate::{capability::CapabilityError, server::AccountError, wiring::WiringError};

const EXAMPLE_CASE: &str = "  Case: A greeting gets the menu\n  Customer: hello\n    repairs: small talk, menu";

#[derive(Debug, thiserror::Error)]
pub enum CliError {
    /// The command's own output explains the failure, so nothing more is printed.
    #[error("the command failed")]
    AlreadyReported,

    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error(transparent)]
    Junit(#[from] quick_junit::SerializeError),
    #[error(transparent)]
    ProgressTemplate(#[from] indicatif::style::TemplateError),
    #[error(transparent)]
    McpInitialization(#[from] Box<rmcp::service::ServerInitializeError>),
    #[error(transparent)]
    Task(#[from] tokio::task::JoinError),
    #[error(transparent)]
    Workspace(#[from] WorkspaceError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Runtime(#[from] RuntimeError),
    #[error(transparent)]
    Regression(#[from] RegressionError),
    #[error(transparent)]
    Wiring(#[from] WiringError),
    #[error(transparent)]
    Account(#[from] AccountError),
    #[error(transparent)]
    Capability(#[from] CapabilityError),
    #[error(transparent)]
    Import(#[from] ImportError),

    #[error("the workspace has {}, so nothing was started or published", format_count(*error_count, "error"))]
    InvalidWorkspace { error_count: usize },
    #[error("{file}: {reason}")]
    UnreadableSource { file: String, reason: String },
    #[error("{path} cannot be read: {source}")]
    ReadFile { path: String, source: io::Error },
    #[error("cannot write {}: {source}", path.display())]
    WriteFile { path: PathBuf, source: io::Error },

    // `init`, `doctor` and `model`
    #[error("{} exists already, so nothing was written. Name a new folder.", path.display())]
    WorkspaceExists { path: PathBuf },
    #[error("{} to mend", format_count(*failure_count, "problem"))]
    HealthChecksFailed { failure_count: usize },
    #[error("no model is named; set TRAMLINE_MODEL, or `name` under [model]")]
    NoModel,

    // `serve`
    #[error("tramline.toml: {0}")]
    InvalidChannelSettings(WiringError),
    #[error("cannot listen on {address}: {source}")]
    Listen { address: String, source: io::Error },
    #[error("stopped with turns unfinished; the next worker takes them up")]
    DrainTimeout,

    // `user`, `customer` and `act`
    #[error("name the user; `tramline user list` shows them")]
    UserNameRequired,
    #[error("nothing is stored under that number or id")]
    CustomerNotFound,
    #[error("{action} failed: {reason}")]
    ActionFailed { action: String, reason: String },
    #[error("{action} may or may not have been made, and must be settled: {reason}")]
    ActionOutcomeUnknown { action: String, reason: String },
    #[error("{action} has been made already for this customer")]
    ActionAlreadyDone { action: String },
    #[error("{action} was not run: {reason}")]
    ActionRefused { action: String, reason: String },

    // `policy`
    #[error("{file} has {}, so nothing was imported", format_count(*error_count, "error"))]
    InvalidPolicyFile { file: String, error_count: usize },
    #[error(
        "{} is already there, so nothing was imported. \
         Import into a new folder with --dir, and copy over what you want.",
        path.display()
    )]
    ImportWouldOverwrite { path: PathBuf },
    #[error("the workspace has errors to mend before it can run")]
    InvalidImportedWorkspace,
    #[error("there is no procedure, rule or policy called `{name}`. {help}")]
    ProgramNotFound { name: String, help: String },

    // `pull`
    #[error("the store names a file outside the workspace: {path}")]
    PathOutsideWorkspace { path: String },
    #[error("`tramline pull` would change {}", format_count(*file_count, "file"))]
    PullRequired { file_count: usize },
    #[error("{} must be merged by hand", format_count(*file_count, "file"))]
    MergeConflicts { file_count: usize },

    // `skill`
    #[error("{}", .0.message)]
    InvalidSkillFile(Box<SkillDiagnostic>),
    #[error("{}: {source}", path.display())]
    InvalidEpisodes { path: PathBuf, source: tramline_skills::SkillError },
    #[error("refused, for {}", format_count(*error_count, "reason"))]
    SkillRejected { error_count: usize },
    #[error("it is too faulty to be read as steps")]
    MalformedSkill,

    // `test`
    #[error("there are no cases. To start, save this as {CASES_DIRECTORY}/first.txt:\n\n{EXAMPLE_CASE}\n")]
    NoCases,
    #[error("no case has \"{filter}\" in its file's path or its name")]
    NoMatchingCases { filter: String },
    #[error("--live needs a model: name one under [model] in tramline.toml, or in TRAMLINE_MODEL")]
    NoLiveModel,
    #[error("the cases must pass before they can catch anything")]
    CasesFailBeforeMutation,
    #[error("the cases must catch {MIN_KILL_PERCENT}%")]
    KillRateTooLow,
    #[error("what is stored of that conversation does not include the start of a run")]
    NoRunToExport,
}

impl From<SkillDiagnostic> for CliError {
    fn from(diagnostic: SkillDiagnostic) -> Self {
        Self::InvalidSkillFile(Box::new(diagnostic))
    }
}

/// The errors of the clap value parsers. They are usage errors, with exit status 2.
#[derive(Debug, thiserror::Error)]
pub enum ArgumentError {
    #[error("write it with its country code, such as +351910000000")]
    InvalidPhone,
    #[error("write it as NAME=VALUE")]
    MissingEqualsSign,
    #[error("{}", .0.message)]
    InvalidJson(Box<SkillDiagnostic>),
}
