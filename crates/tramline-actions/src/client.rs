//! Selects each action's back end, retries failed attempts, and decides whether a call has failed or is unknown.

use std::{collections::BTreeSet, path::Path, sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use tokio::time::{Instant, sleep};
use tramline_ports::{ActionExecutor, Backoff};
use tramline_types::{
    graph::{Action, ActionCall, ActionOutcome, ActionProtocol},
    value::Value,
};

use crate::{
    ActionConfig, ActionError,
    backend::{ActionBackend, ActionHealth, Attempt, InvalidAction, WriteCertainty},
    error::{AttemptError, AttemptStatus},
    files::{self, FetchFileFn, FetchedFiles, FileFetcher},
    http::HttpBackend,
    sql::SqliteBackend,
};

const READ_BACKOFF: Backoff = Backoff::from_delays(&[Duration::from_millis(100), Duration::from_millis(300)]);
const WRITE_BACKOFF: Backoff = Backoff::from_delays(&[
    Duration::from_millis(100),
    Duration::from_millis(250),
    Duration::from_millis(500),
    Duration::from_millis(900),
]);
/// No retry starts later than this, because a customer is waiting.
const RETRY_WINDOW: Duration = Duration::from_secs(2);

pub struct ActionClient {
    config: Arc<ActionConfig>,
    http_backend: HttpBackend,
    sqlite_backend: SqliteBackend,
    file_fetcher: Option<FileFetcher>,
}

/// Checks `actions` without executing them. A relative path in an action is resolved against `directory`.
pub fn validate_actions<'a>(
    actions: impl IntoIterator<Item = &'a Action>,
    directory: &Path,
) -> Result<Vec<InvalidAction>, ActionError> {
    let actions: Vec<&Action> = actions.into_iter().collect();
    let mut invalid_actions = HttpBackend::validate(&actions, directory)?;
    invalid_actions.extend(SqliteBackend::validate(&actions, directory)?);
    Ok(invalid_actions)
}

impl ActionClient {
    pub fn new(config: ActionConfig) -> Result<Self, ActionError> {
        let config = Arc::new(config);
        Ok(Self {
            http_backend: HttpBackend::new(config.clone())?,
            sqlite_backend: SqliteBackend::new(config.clone()),
            config,
            file_fetcher: None,
        })
    }

    /// Without this, a call that sends a file's contents fails.
    pub fn with_files(self, fetch: FetchFileFn) -> Self {
        Self { file_fetcher: Some(FileFetcher::new(fetch)), ..self }
    }

    /// Checks the credentials of `action` without executing it.
    pub async fn check_health(&self, action: &Arc<Action>) -> Result<ActionHealth, ActionError> {
        match &action.transport.protocol {
            ActionProtocol::Http(spec) => self.http_backend.check_health(spec, action).await,
            ActionProtocol::Sql(spec) => self.sqlite_backend.check_health(spec, action).await,
        }
    }

    /// Returns the sorted names of the unset environment variables that `catalog_actions` require.
    pub fn list_unset_variables<'a>(&self, catalog_actions: impl Iterator<Item = &'a Action>) -> Vec<String> {
        let required_variables: BTreeSet<&str> =
            catalog_actions.flat_map(|action| action.transport.iter_env_variables()).collect();
        required_variables
            .into_iter()
            .filter(|name| self.config.get_env_variable(name).is_none())
            .map(String::from)
            .collect()
    }

    /// Executes a call that has not been attempted before.
    pub async fn execute(&self, call: &ActionCall) -> ActionOutcome {
        self.execute_with_retry(call, WriteCertainty::NotApplied).await
    }

    /// Completes a call that may have been sent before a crash. A write that is not idempotent is not resent.
    pub async fn resume(&self, call: &ActionCall) -> ActionOutcome {
        match call.action.as_write() {
            None => self.execute(call).await,
            Some(write) if write.is_idempotent => self.execute_with_retry(call, WriteCertainty::Unknown).await,
            Some(_) => ActionOutcome::Unknown { reason: "it was interrupted, and it is not safe to send twice".into() },
        }
    }

    async fn execute_with_retry(&self, call: &ActionCall, mut certainty: WriteCertainty) -> ActionOutcome {
        let write = call.action.as_write();
        let is_repeatable = write.is_none_or(|write| write.is_idempotent);
        let mut retry_delays = if write.is_some() { WRITE_BACKOFF } else { READ_BACKOFF }.iter_delays();
        let files = match files::fetch_files(self.file_fetcher.as_ref(), call, &self.config).await {
            Ok(files) => files,
            Err(error) => return to_outcome(certainty, error),
        };
        let started_at = Instant::now();
        loop {
            let error = match self.attempt_call(call, &files, certainty).await {
                Ok(value) => return ActionOutcome::Done(value),
                Err(error) => error,
            };
            let previous_certainty = certainty;
            certainty = match error.status {
                AttemptStatus::Unknown if write.is_some() => WriteCertainty::Unknown,
                AttemptStatus::NeverApplied => WriteCertainty::NotApplied,
                // A rejection applies only to this attempt: "already refunded" may be the result of an earlier one.
                AttemptStatus::NotSent | AttemptStatus::Rejected | AttemptStatus::Unknown => certainty,
            };
            // A write whose outcome has just become unknown gets one retry, however long the failed attempt took.
            let is_newly_unknown =
                previous_certainty == WriteCertainty::NotApplied && certainty == WriteCertainty::Unknown;
            let min_delay = error.retry_after.or(is_newly_unknown.then_some(Duration::ZERO));
            let (Some(min_delay), Some(backoff_delay)) = (min_delay, retry_delays.next()) else {
                return to_outcome(certainty, error);
            };
            let delay = min_delay.max(backoff_delay);
            let elapsed = if is_newly_unknown { Duration::ZERO } else { started_at.elapsed() };
            let can_retry = is_repeatable || error.status == AttemptStatus::NotSent;
            if !can_retry || elapsed.saturating_add(delay) > RETRY_WINDOW {
                return to_outcome(certainty, error);
            }
            sleep(delay).await;
        }
    }

    async fn attempt_call(
        &self,
        call: &ActionCall,
        files: &FetchedFiles<'_>,
        certainty: WriteCertainty,
    ) -> Result<Value, AttemptError> {
        if call.action.as_write().is_some() && call.key.is_none() {
            return Err(AttemptError::new_not_sent("the write has no idempotency key"));
        }
        let transport = &call.action.transport;
        let timeout = transport.timeout.map_or(self.config.timeout, |period| period.to_duration().unsigned_abs());
        let attempt = Attempt { call, files, timeout, certainty };
        match &transport.protocol {
            ActionProtocol::Http(spec) => self.http_backend.attempt(spec, attempt).await,
            ActionProtocol::Sql(spec) => self.sqlite_backend.attempt(spec, attempt).await,
        }
    }
}

fn to_outcome(certainty: WriteCertainty, error: AttemptError) -> ActionOutcome {
    let AttemptError { status, error_name, reason, .. } = error;
    match (certainty, status) {
        (WriteCertainty::NotApplied, _) => ActionOutcome::Failed { error: error_name, reason },
        (WriteCertainty::Unknown, AttemptStatus::Unknown) => ActionOutcome::Unknown { reason },
        (WriteCertainty::Unknown, _) => {
            ActionOutcome::Unknown { reason: format!("an earlier attempt may have gone through, and then {reason}") }
        }
    }
}

impl ActionExecutor for ActionClient {
    fn execute<'a>(&'a self, call: &'a ActionCall) -> BoxFuture<'a, ActionOutcome> {
        Box::pin(self.execute(call))
    }

    fn resume<'a>(&'a self, call: &'a ActionCall) -> BoxFuture<'a, ActionOutcome> {
        Box::pin(self.resume(call))
    }
}
