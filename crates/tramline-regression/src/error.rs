//! The crate's error type.

use reqwest::StatusCode;
use tramline_runtime::RuntimeError;
use tramline_store::StoreError;
use tramline_types::model_call::ModelCallKind;

use crate::{
    CaseParseError, harness::MAX_TIMERS, literal::LiteralError, nightly::SlackNotifier, report::format_variant,
};

#[derive(Debug, thiserror::Error)]
pub enum RegressionError {
    #[error(transparent)]
    Parse(#[from] CaseParseError),
    #[error(transparent)]
    Literal(#[from] LiteralError),
    #[error("the chat has a phone number already; --phone sets it")]
    PhoneAsAttachment,

    #[error("there is no option \"{title}\" in {scope}, which has {}", format_titles(available_titles))]
    OptionNotFound { title: String, scope: &'static str, available_titles: Vec<String> },
    #[error("the engine did not finish this turn")]
    TurnNotFinished,
    #[error("that is longer than any calendar")]
    PeriodOutOfRange,
    #[error("more than {MAX_TIMERS} timers went off")]
    TooManyTimers,
    #[error("no skill is waiting for staff")]
    NoPendingReview,
    #[error("no write is in doubt")]
    NoUnsettledWrite,

    /// `inputs` is in case-file syntax.
    #[error("{action} was called ({inputs}), and no `Given: {action} returns ...` line fits")]
    MissingActionStub { action: String, inputs: String },
    #[error("{0} was asked about \"{subject}\", and this turn has no `{0}:` line for it", format_variant(call))]
    MissingModelStub { call: ModelCallKind, subject: String },
    #[error("intake's {0}")]
    InvalidIntakeValue(LiteralError),
    #[error("intake picks from {}", titles.join(", "))]
    InvalidIntakePick { titles: Vec<String> },
    #[error("give words that are in just one of the judged tests: {}", sentences.join("; "))]
    AmbiguousJudgeStub { sentences: Vec<String> },

    #[error("set {} to the address of a Slack incoming webhook", SlackNotifier::URL_VARIABLE)]
    MissingSlackUrl,
    #[error("Slack refused the verdict with {status}; check {}", SlackNotifier::URL_VARIABLE)]
    SlackRejected { status: StatusCode },
    /// The last attempt got a 429 or 5xx response.
    #[error("the verdict did not reach Slack: it answered {status}")]
    SlackUnavailable { status: StatusCode },
    /// The last attempt got no response. The URL has been removed from the error.
    #[error("the verdict did not reach Slack: {0}")]
    SlackUnreachable(reqwest::Error),

    #[error(transparent)]
    HttpClient(reqwest::Error),
    #[error(transparent)]
    Runtime(#[from] RuntimeError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Time(#[from] jiff::Error),
    #[error(transparent)]
    InvalidTrace(serde_json::Error),
}

fn format_titles(titles: &[String]) -> String {
    if titles.is_empty() { "none".into() } else { titles.join(", ") }
}
