//! The interface between the retry loop and a protocol's implementation.

use std::{path::Path, sync::Arc, time::Duration};

use tramline_types::{
    graph::{Action, ActionCall},
    value::Value,
};

use crate::{ActionError, error::AttemptError, files::FetchedFiles};

/// Implements one variant of `ActionProtocol`. A back end reports what one attempt did. It never retries, and never
/// decides whether the call has failed or is unknown.
pub trait ActionBackend {
    /// The protocol's part of a catalog action.
    type Spec;

    async fn attempt(&self, spec: &Self::Spec, attempt: Attempt<'_>) -> Result<Value, AttemptError>;

    /// Checks those of `actions` that use this back end, without executing them or changing any file. There is no
    /// `self`, because `tramline check` runs without credentials or network clients.
    fn validate(actions: &[&Action], directory: &Path) -> Result<Vec<InvalidAction>, ActionError>;

    /// Checks the credentials of `action` without executing it.
    async fn check_health(&self, spec: &Self::Spec, action: &Arc<Action>) -> Result<ActionHealth, ActionError>;
}

/// The inputs of one attempt at a call.
pub struct Attempt<'a> {
    pub call: &'a ActionCall,
    pub files: &'a FetchedFiles<'a>,
    pub timeout: Duration,
    /// What is known about the earlier attempts at this call.
    pub certainty: WriteCertainty,
}

/// Whether a write may already have been applied.
#[derive(Clone, Copy, PartialEq)]
pub enum WriteCertainty {
    NotApplied,
    Unknown,
}

/// An action that its back end could not execute as written.
#[derive(Debug)]
pub struct InvalidAction {
    pub action_name: String,
    pub reason: String,
    pub help: String,
}

/// The result of a health check that found no error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ActionHealth {
    /// The external system accepted the action's credentials.
    Authenticated,
    /// The action has no credentials, and `validate_actions` checks it against the external system.
    Validated,
    /// The action cannot be checked without executing it.
    Unchecked,
}
