//! The errors of configuring a client and of a model call.

use std::time::Duration;

use tramline_nlu::PhrasingError;

/// An error in constructing a client. The message never quotes the API key.
#[derive(Debug, thiserror::Error)]
pub enum ModelConfigError {
    #[error("the model's `name` is empty")]
    EmptyName,
    #[error("the model's `{setting}` must be {expected}")]
    OutOfRange { setting: &'static str, expected: &'static str },
    #[error("prompts/{stem}.md is empty; delete it to use the built-in prompt")]
    EmptyPrompt { stem: &'static str },
    #[error("the model's base URL must be a web address such as https://api.openai.com/v1")]
    InvalidBaseUrl,
    #[error("the transcription model's base URL must be a web address such as https://api.openai.com/v1")]
    InvalidTranscriptionBaseUrl,
    #[error("the model's API key holds a line break or a control character")]
    InvalidApiKey,
    #[error("cannot make an HTTP client: {0}")]
    HttpClient(reqwest::Error),
}

/// A failed model call. The message appears in traces and logs, so it never quotes a prompt or an answer.
#[derive(Clone, Debug, thiserror::Error)]
pub enum ModelError {
    #[error("held off after repeated failures")]
    CircuitOpen,
    #[error("too many calls in flight")]
    Busy,
    #[error("not asked: {0}")]
    Skipped(&'static str),
    #[error("timed out")]
    TimedOut,
    #[error("unreachable")]
    Unreachable,
    #[error("HTTP {status}{}", hint.map(|hint| format!(" ({})", hint.as_str())).unwrap_or_default())]
    Status { status: u16, hint: Option<ErrorHint>, retry_after: Option<Duration> },
    #[error("too large")]
    TooLarge,
    #[error("malformed: not a chat completion")]
    NoCompletion,
    #[error("refused")]
    Refused,
    #[error("cut off")]
    Truncated,
    #[error("malformed: not a JSON object")]
    Malformed,
    #[error("unsure: confidence {0:.2}")]
    LowConfidence(f64),
    #[error("unsure: `least_confidence` is set, but the host gave no logprobs")]
    NoLogprobs,
    #[error("rejected: {0}")]
    Rejected(AnswerError),
    /// The answer to a health check is a JSON object without the requested field.
    #[error("its answer ignores the schema")]
    SchemaIgnored,
}

impl ModelError {
    /// Returns whether the next call is also likely to fail. Errors that one customer's text can cause are excluded.
    pub(crate) fn is_outage(&self) -> bool {
        match self {
            Self::Status { status, .. } => !matches!(status, 400 | 413 | 422),
            _ => matches!(self, Self::TimedOut | Self::Unreachable | Self::NoCompletion),
        }
    }
}

/// The rule that a well-formed answer violates.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum AnswerError {
    #[error("it lacks a field")]
    MissingField,
    #[error("it was not offered")]
    UnknownLabel,
    #[error("its count was not offered")]
    UnknownCount,
    #[error("it is not a list")]
    NotList,
    #[error("it is not text")]
    NotText,
    #[error("it has too many commands")]
    TooManyCommands,
    #[error("it takes most of a shortlist")]
    TooManySelections,
    #[error("it is not of the type wanted")]
    TypeMismatch,
    #[error("it is not in the reply")]
    TextNotInReply,
    #[error("the amount is not in the reply")]
    AmountNotInReply,
    #[error("it is in another currency")]
    CurrencyMismatch,
    #[error(transparent)]
    Phrasing(#[from] PhrasingError),
}

/// A name in the body of an error response that tells an operator which setting to change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorHint {
    InsufficientQuota,
    ModelNotFound,
    Temperature,
    ReasoningEffort,
    Logprobs,
    MaxTokens,
    MaxCompletionTokens,
    ResponseFormat,
}

impl ErrorHint {
    const ALL: [Self; 8] = [
        Self::InsufficientQuota,
        Self::ModelNotFound,
        Self::Temperature,
        Self::ReasoningEffort,
        Self::Logprobs,
        Self::MaxTokens,
        Self::MaxCompletionTokens,
        Self::ResponseFormat,
    ];

    /// Returns the hint that occurs first in `body`. Hosts share no error format, so the body is searched as text.
    pub(crate) fn find_in_body(body: &str) -> Option<Self> {
        let occurrences = Self::ALL.into_iter().filter_map(|hint| Some((body.find(hint.as_str())?, hint)));
        occurrences.min_by_key(|(offset, _)| *offset).map(|(_, hint)| hint)
    }

    fn as_str(self) -> &'static str {
        match self {
            Self::InsufficientQuota => "insufficient_quota",
            Self::ModelNotFound => "model_not_found",
            Self::Temperature => "temperature",
            Self::ReasoningEffort => "reasoning_effort",
            Self::Logprobs => "logprobs",
            Self::MaxTokens => "max_tokens",
            Self::MaxCompletionTokens => "max_completion_tokens",
            Self::ResponseFormat => "response_format",
        }
    }
}
