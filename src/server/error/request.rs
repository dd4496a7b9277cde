//! The reasons for which a handler rejects a request with status 400.

use tramline_compiler::Diagnostic;
use tramline_regression::RegressionError;
use tramline_skills::MAX_EPISODES;
use tramline_types::{ConfigError, trace::skill::SkillDiagnostic};

#[derive(Debug, thiserror::Error)]
pub enum RequestError {
    #[error("the body is not as expected: {0}")]
    MalformedBody(serde_json::Error),
    #[error("{}", .0.body_text())]
    MalformedPath(axum::extract::rejection::PathRejection),
    #[error("{}", .0.body_text())]
    MalformedQuery(axum::extract::rejection::QueryRejection),
    #[error("`{field}` must be text of 1 to {max_bytes} bytes")]
    InvalidLength { field: &'static str, max_bytes: usize },
    #[error("`{field}` must be a number with its country code, such as +351910000000")]
    InvalidPhone { field: &'static str },

    #[error("`text` is empty")]
    EmptyText,
    #[error("`text` is longer than {max_chars} characters")]
    TextTooLong { max_chars: usize },
    #[error("`file` and `location` hold names and addresses, and no contents")]
    AttachmentTooLarge,
    #[error("give either `text` or the id of an `option`, or else a `file` or a `location` in degrees")]
    InvalidContent,
    #[error("`text` must be 1 to {max_chars} characters")]
    InvalidReplyLength { max_chars: usize },
    #[error("search for at most {max_chars} characters")]
    SearchQueryTooLong { max_chars: usize },

    #[error("tramline.toml has no [channels.{settings_table}]")]
    ChannelNotConfigured { settings_table: &'static str },
    #[error("on {channel_name}, give either `customer.phone` or {channel_name}'s own `customer.id`")]
    AmbiguousCustomer { channel_name: &'static str },
    #[error("on the {channel_name} channel, give `customer.id`")]
    MissingCustomerId { channel_name: &'static str },

    #[error("at most {max_count} other drafts can go with one")]
    TooManyDrafts { max_count: usize },
    #[error("mend this first: {}", format_diagnostic(.0))]
    InvalidDraft(Box<Diagnostic>),
    #[error("a message has from 1 to 4,096 characters")]
    InvalidTrialMessageLength,
    #[error(transparent)]
    InvalidPeriod(ConfigError),
    #[error(transparent)]
    InvalidTrialCommand(RegressionError),
    #[error("there is nothing to make a case of yet")]
    NoRunToExport,
    #[error("a case can be at most {} kB long", max_bytes >> 10)]
    CaseTooLarge { max_bytes: usize },
    #[error("the name of {path} is taken")]
    CaseNameTaken { path: String },
    #[error("{}", format_diagnostic(.0))]
    InvalidCase(Box<Diagnostic>),
    #[error("the text has no line that starts with `Case:`")]
    NoCaseHeader,

    #[error("{}", .0.message)]
    MalformedSkillGraph(Box<SkillDiagnostic>),
    #[error("give either `name`, for a model to propose a graph, or `graph`")]
    AmbiguousSkillOrigin,
    #[error("the limit is {MAX_EPISODES} conversations")]
    TooManyConversations,
}

pub fn format_diagnostic(diagnostic: &Diagnostic) -> String {
    format!("{}, line {}: {}", diagnostic.file, diagnostic.line, diagnostic.message)
}
