//! The runtime's errors, and their classification for callers that report them.

use std::error::Error;

use serde_json::error::Category;
use tramline_compiler::{MAX_DOCUMENT_BYTES, catalog::TypeNameError};
use tramline_engine::interpreter::RunError;
use tramline_nlu::PhrasingError;
use tramline_ports::ChannelId;
use tramline_skills::{SkillError, TrustStage};
use tramline_store::StoreError;
use tramline_types::{
    trace::skill::{SkillDiagnostic, SkillEndReason},
    value::json::DecodeError,
};

#[derive(Debug, thiserror::Error)]
pub enum RuntimeError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("another worker has taken the conversation")]
    LeaseLost,
    /// Has the position of the error but none of the record's text, which may contain customer data.
    #[error("a stored {record_kind} cannot be read: {category:?} error at column {column}")]
    Decode { record_kind: &'static str, category: Category, column: usize },
    /// Another stored record references a record that does not exist.
    #[error("a stored {record_kind} cannot be read: it is missing")]
    MissingRecord { record_kind: &'static str },
    /// A stored record or a caller names a channel that is not registered.
    #[error("there is no channel named {channel}")]
    UnknownChannel { channel: ChannelId },
    /// A stored run is inconsistent with its graph.
    #[error("a stored run cannot be read: {0}")]
    InvalidRun(Box<RunError>),
    #[error("a stored {record_kind} has format {format}, which is newer than this program; upgrade Tramline")]
    NewerFormat { record_kind: &'static str, format: u32 },
    #[error("the turn is taking too long; ask again with the same id")]
    Timeout,
    #[error("too many requests are waiting for their turns; try again in a moment")]
    Busy,
    #[error("the compiler failed on this text")]
    CompilerPanic,
    /// The model's client cannot be built from its settings.
    #[error(transparent)]
    ModelClient(Box<dyn Error + Send + Sync>),
    #[error("the model proposed no graph: {reason}")]
    NoModelAnswer { reason: String },
    #[error(transparent)]
    NotFound(#[from] NotFoundError),
    #[error(transparent)]
    Rejected(#[from] RejectionError),
}

/// The class of a `RuntimeError`, which determines its HTTP status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The request is invalid, or conflicts with the current state.
    Rejected,
    NotFound,
    /// A queue is full.
    Busy,
    Timeout,
    /// The store is unavailable, or another process took over the work. A retry may succeed.
    Unavailable,
    /// An upstream service, such as the model, failed.
    Upstream,
    /// A corrupt or newer-format record, a panic or a configuration error. A retry will not succeed.
    Internal,
}

impl RuntimeError {
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Rejected(_) | Self::Store(StoreError::BadCursor) => ErrorKind::Rejected,
            Self::NotFound(_) => ErrorKind::NotFound,
            Self::Busy | Self::Store(StoreError::InboxFull) => ErrorKind::Busy,
            Self::Timeout => ErrorKind::Timeout,
            Self::Store(error) if error.is_outage() => ErrorKind::Unavailable,
            Self::LeaseLost => ErrorKind::Unavailable,
            Self::NoModelAnswer { .. } => ErrorKind::Upstream,
            Self::Store(_)
            | Self::Decode { .. }
            | Self::MissingRecord { .. }
            | Self::UnknownChannel { .. }
            | Self::InvalidRun(_)
            | Self::NewerFormat { .. }
            | Self::CompilerPanic
            | Self::ModelClient(_) => ErrorKind::Internal,
        }
    }
}

/// The request names something that does not exist. Each `hint` is the result of `format_name_hint`.
#[derive(Debug, thiserror::Error)]
pub enum NotFoundError {
    #[error("there is no such conversation")]
    Conversation,
    #[error("no unsettled write has that key")]
    UnsettledWrite,
    #[error("the catalog has no such action{hint}")]
    Action { hint: String },
    #[error("there is no procedure named {name}{hint}")]
    Procedure { name: String, hint: String },
    #[error("no procedure named {name} is published{hint}")]
    PublishedProcedure { name: String, hint: String },
    #[error("there is no procedure named {name} that can be edited")]
    EditableProcedure { name: String },
    #[error("no published procedure waits for an event named {name}{hint}")]
    Event { name: String, hint: String },
    #[error("there is no procedure or action named {name}{hint}")]
    Goal { name: String, hint: String },
    #[error("no version starts with {prefix}; `tramline versions` lists them")]
    Version { prefix: String },
    #[error("no saved case is named {name}")]
    SavedCase { name: String },
    #[error("there is no such phrasing")]
    Phrasing,
    #[error("this trial is over; start another")]
    Trial,
    #[error("there is no skill called {name}")]
    Skill { name: String },
    #[error("there is no such run")]
    SkillRun,
}

/// The request is invalid, or conflicts with the current state.
#[derive(Debug, thiserror::Error)]
pub enum RejectionError {
    // Conversations and external requests
    #[error("the message has no sender")]
    NoSender,
    #[error("{}", StoreError::BadCursor)]
    InvalidCursor,
    #[error("the values come to more than {} KiB", .max_bytes >> 10)]
    RequestTooLarge { max_bytes: usize },
    #[error("{procedure} has no input {input}; it takes {}", format_parameters(.parameters))]
    UnknownInput { procedure: String, input: String, parameters: Vec<String> },
    #[error("{path} is a secret, which is never kept")]
    SecretValue { path: String },
    #[error("{}", .error.format_with_root(.path))]
    InvalidValue { path: String, error: Box<DecodeError> },
    #[error(transparent)]
    InvalidInputs(SkillError),
    #[error("that id was used for another action; nothing was run")]
    RequestIdReused,

    // Agents
    #[error("{name} is a rule, which cannot be a goal")]
    GoalIsRule { name: String },
    #[error("{name} takes a secret, which must not pass through an agent")]
    GoalTakesSecret { name: String },

    // Releases and authoring
    #[error("{name} has no earlier version")]
    NoEarlierVersion { name: String },
    #[error("several versions start with {prefix}; give more of it")]
    AmbiguousVersion { prefix: String },
    #[error("someone has just published {name}; look at the changes again")]
    PublishConflict { name: String },
    #[error("there is already a procedure named {name}")]
    ProcedureExists { name: String },
    #[error("there are already {max_count} drafts; publish or discard some")]
    TooManyDrafts { max_count: usize },
    #[error("a procedure can be at most {} MB long", MAX_DOCUMENT_BYTES >> 20)]
    DocumentTooLarge,
    #[error("a name starts with a letter, and has up to {max_chars} letters, digits, spaces, - and _")]
    InvalidName { max_chars: usize },
    #[error("Windows cannot have a file named {name}")]
    ReservedName { name: String },
    #[error("there is already a case named {name}")]
    CaseExists { name: String },
    #[error("{max_count} cases are saved here; `tramline pull` moves them to files")]
    TooManyCases { max_count: usize },
    #[error("this cannot stand for the author's text: {0}")]
    InvalidPhrasing(PhrasingError),

    // Trials
    #[error("mend this first: {file}, line {line}: {message}")]
    TrialCompileFailed { file: String, line: usize, message: String },
    #[error("this trial is too long to go on; start another")]
    TrialTooLong,
    #[error("nothing has begun yet; send a message first")]
    TrialNotStarted,
    #[error("another message got in first; send this one again")]
    TrialConflict,

    // Skills
    #[error("no skills are available here")]
    SkillsDisabled,
    #[error("no model is named; set TRAMLINE_MODEL, or supply the graph yourself")]
    NoModel,
    #[error(transparent)]
    CannotLearn(SkillError),
    #[error("there is a skill called {name} already; ask to replace it, or choose another name")]
    SkillExists { name: String },
    #[error("the gates refuse the skill")]
    ImportRefused,
    #[error("the gates do not let {name} be exported:{}", format_lines(.errors))]
    ExportRefused { name: String, errors: Vec<SkillDiagnostic> },
    #[error("{0}")]
    InvalidSkill(Box<SkillDiagnostic>),
    #[error("{name} is {stage}, and only second nature starts unattended")]
    NotSecondNature { name: String, stage: TrustStage },
    #[error("`every` must be at least a second")]
    IntervalTooShort,
    #[error("`first` is more than a year ago")]
    FirstRunTooEarly,

    // Skill runs
    #[error("the run has ended: {0}")]
    RunEnded(Box<SkillEndReason>),
    #[error("the run is not waiting at question {question_number}; look at it again")]
    StaleReview { question_number: u32 },
    #[error("the run waits at a guard, so answer it")]
    AnswerRequired,
    #[error("the run waits at a proposal, so approve it")]
    ApprovalRequired,
    /// The catalog no longer has the type of the guard's answer.
    #[error(transparent)]
    UnknownAnswerType(TypeNameError),
    #[error("this run blocks no write; one made for a customer is settled in their conversation")]
    NoBlockedWrite,
}

fn format_parameters(parameters: &[String]) -> String {
    if parameters.is_empty() { "none".into() } else { parameters.join(", ") }
}

fn format_lines(diagnostics: &[SkillDiagnostic]) -> String {
    diagnostics.iter().map(|diagnostic| format!("\n{diagnostic}")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::codec::decode_versioned;

    #[test]
    fn outages_corruption_and_bad_requests_have_distinct_kinds() {
        let decode = |text| decode_versioned::<u32>("record", text, 1).unwrap_err();
        let cases = [
            (RejectionError::NoSender.into(), ErrorKind::Rejected),
            (StoreError::BadCursor.into(), ErrorKind::Rejected),
            (NotFoundError::Conversation.into(), ErrorKind::NotFound),
            (StoreError::InboxFull.into(), ErrorKind::Busy),
            (StoreError::Full.into(), ErrorKind::Unavailable),
            (RuntimeError::LeaseLost, ErrorKind::Unavailable),
            (RuntimeError::NoModelAnswer { reason: String::new() }, ErrorKind::Upstream),
            (StoreError::Corrupt.into(), ErrorKind::Internal),
            (RuntimeError::CompilerPanic, ErrorKind::Internal),
            (decode("{"), ErrorKind::Internal),
            (decode(r#"{"format":2,"a":1}"#), ErrorKind::Internal),
        ];
        for (error, expected_kind) in cases {
            assert_eq!(error.kind(), expected_kind, "{error}");
        }
    }
}
