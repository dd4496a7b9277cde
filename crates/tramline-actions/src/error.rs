//! The crate's errors, and what a failed attempt implies about the action's effect.

use std::{io, time::Duration};

use tramline_types::{
    graph::{ActionCall, ActionOutcome},
    value::Value,
};

use crate::ActionConfig;

/// An error in setting up or checking actions. The failure of a call is an `ActionOutcome` instead.
#[derive(Debug, thiserror::Error)]
pub enum ActionError {
    #[error("cannot set up HTTP for actions: {0}")]
    HttpClient(reqwest::Error),
    /// `reason` is the text with which a call to the action would fail.
    #[error("{reason}")]
    Authentication { reason: String },
    #[error("the database cannot be read: {0}")]
    UnreadableDatabase(rusqlite::Error),
    #[error("the database is not here, and has no seed")]
    MissingDatabase,
    #[error("the database cannot be made from {seed}: {cause}")]
    InvalidSeed { seed: String, cause: SeedError },
}

/// An error in creating a database from its seed file.
#[derive(Debug, thiserror::Error)]
pub enum SeedError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    #[error("line {line}: {message}")]
    InvalidStatement { line: usize, message: String },
}

/// The failure of one attempt at a call.
pub struct AttemptError {
    pub status: AttemptStatus,
    /// The catalog's name for the error.
    pub error_name: Option<String>,
    /// Contains no secret, URL or response body.
    pub reason: String,
    /// The minimum delay before a retry, or `None` if a retry would not help.
    pub retry_after: Option<Duration>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum AttemptStatus {
    /// No request left this process.
    NotSent,
    /// The external system rejected this attempt.
    Rejected,
    /// Neither this attempt nor any earlier one had an effect.
    NeverApplied,
    Unknown,
}

impl AttemptError {
    pub fn new(status: AttemptStatus, reason: impl Into<String>) -> Self {
        Self { status, error_name: None, reason: reason.into(), retry_after: None }
    }

    pub fn new_not_sent(reason: impl Into<String>) -> Self {
        Self::new(AttemptStatus::NotSent, reason)
    }

    pub fn new_rejected(reason: impl Into<String>) -> Self {
        Self::new(AttemptStatus::Rejected, reason)
    }

    pub fn new_unknown(reason: impl Into<String>) -> Self {
        Self::new(AttemptStatus::Unknown, reason)
    }

    pub fn with_retry(self) -> Self {
        Self { retry_after: Some(Duration::ZERO), ..self }
    }

    pub fn with_error_name(self, error_name: Option<&str>) -> Self {
        Self { error_name: error_name.map(String::from), ..self }
    }
}

/// Decodes `json` as the call's result. If it does not match the declared type, the error has `error_status`.
pub fn decode_result(
    call: &ActionCall,
    json: &serde_json::Value,
    config: &ActionConfig,
    error_status: AttemptStatus,
) -> Result<Value, AttemptError> {
    match call.decode_outcome(json, &config.currency, &config.zone) {
        ActionOutcome::Done(value) => Ok(value),
        ActionOutcome::Failed { reason, .. } | ActionOutcome::Unknown { reason } => {
            Err(AttemptError::new(error_status, reason))
        }
    }
}
