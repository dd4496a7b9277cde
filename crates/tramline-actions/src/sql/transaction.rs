//! Runs a SQL action's statements in one transaction, with a ledger of keys that makes writes idempotent.

use std::time::Instant;

use rusqlite::{
    Connection, ErrorCode, OptionalExtension, TransactionBehavior, ffi, params_from_iter, types::Value as Parameter,
};
use serde_json::Value as Json;
use tramline_types::{
    graph::{ActionCall, NoRowBehavior, SqlErrorMatcher, SqlSpec, SqlStatement},
    value::{Value, ValueType, json},
};

use super::{
    pool::SqlitePool,
    rows::{self, JsonRow},
};
use crate::{
    ActionConfig,
    error::{self, AttemptError, AttemptStatus},
};

const CREATE_LEDGER_SQL: &str = "create table if not exists tramline_writes (
    key text not null, action text not null, result text not null, made_at text not null default current_timestamp,
    primary key (key, action)) without rowid;
    create index if not exists tramline_writes_by_age on tramline_writes (made_at)";

/// A key is needed only while its write can be resent. Each write deletes a bounded batch, so that no write waits on a
/// backlog.
const PRUNE_LEDGER_SQL: &str = "delete from tramline_writes where (key, action) in
    (select key, action from tramline_writes where made_at < datetime('now', '-90 days') limit 100)";

/// Stored in the ledger instead of a result that contains a secret.
const WITHHELD_RESULT: &str = "withheld";

/// The number of SQLite VM steps between deadline checks.
const STEPS_PER_DEADLINE_CHECK: i32 = 1000;

pub struct SqlJob<'j> {
    pub call: &'j ActionCall,
    pub sql: &'j SqlSpec,
    pub config: &'j ActionConfig,
    /// The bound parameters of each statement.
    pub parameters: Vec<Vec<Parameter>>,
    pub deadline: Instant,
}

impl SqlJob<'_> {
    /// Blocks the thread.
    pub fn run(&self, pool: &SqlitePool) -> Result<Value, AttemptError> {
        let mut connection = pool.acquire_connection(self.config, self.sql.database.seed.as_deref())?;
        let result = self.run_transaction(&mut connection);
        if connection.progress_handler(0, None::<fn() -> bool>).is_ok() {
            pool.release_connection(connection);
        }
        result
    }

    /// Every early return drops the transaction, which rolls it back.
    fn run_transaction(&self, connection: &mut Connection) -> Result<Value, AttemptError> {
        let to_attempt_error = |error| self.classify_error(&error);
        let deadline = self.deadline;
        connection.busy_timeout(deadline.saturating_duration_since(Instant::now())).map_err(to_attempt_error)?;
        connection
            .progress_handler(STEPS_PER_DEADLINE_CHECK, Some(move || Instant::now() > deadline))
            .map_err(to_attempt_error)?;
        let Some(write) = self.call.action.as_write() else {
            return self.execute_statements(&*connection.transaction().map_err(to_attempt_error)?);
        };
        let transaction =
            connection.transaction_with_behavior(TransactionBehavior::Immediate).map_err(to_attempt_error)?;
        let ledger_key = match self.call.key.as_deref() {
            Some(key) if write.is_idempotent => Some((key, &self.call.action.name)),
            _ => None,
        };
        if let Some(ledger_key) = ledger_key {
            transaction.execute_batch(CREATE_LEDGER_SQL).map_err(to_attempt_error)?;
            let lookup_sql = "select result from tramline_writes where key = ? and action = ?";
            let stored_result = transaction
                .query_row(lookup_sql, ledger_key, |row| row.get::<_, String>(0))
                .optional()
                .map_err(to_attempt_error)?;
            if stored_result.as_deref() == Some(WITHHELD_RESULT) {
                return Err(AttemptError::new_unknown("it was made, but its result held a secret and was not kept"));
            }
            if let Some(result) = stored_result {
                let json = serde_json::from_str(&result).unwrap_or_default();
                return error::decode_result(self.call, &json, self.config, AttemptStatus::Unknown);
            }
        }
        // The write lock is held and the key is not in the ledger, so no earlier attempt was applied.
        let mark_never_applied = |attempt_error| AttemptError { status: AttemptStatus::NeverApplied, ..attempt_error };
        let value = self.execute_statements(&transaction).map_err(mark_never_applied)?;
        if let Some((key, action)) = ledger_key {
            let insert_sql = "insert into tramline_writes (key, action, result) values (?, ?, ?)";
            transaction
                .execute(insert_sql, (key, action, self.encode_ledger_result(&value)))
                .and_then(|_| transaction.prepare_cached(PRUNE_LEDGER_SQL)?.execute([]))
                .map_err(|error| mark_never_applied(to_attempt_error(error)))?;
        }
        transaction.commit().map_err(|error| match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseBusy | ErrorCode::ConstraintViolation) => {
                mark_never_applied(to_attempt_error(error))
            }
            _ => AttemptError { status: AttemptStatus::Unknown, ..to_attempt_error(error) },
        })?;
        Ok(value)
    }

    /// Runs the statements and decodes their result, so that a write whose result has the wrong type is rolled back.
    fn execute_statements(&self, connection: &Connection) -> Result<Value, AttemptError> {
        let mut result_rows = Vec::new();
        for (statement, parameters) in self.sql.statements.iter().zip(&self.parameters) {
            if let Some(statement_rows) = self.execute_statement(connection, statement, parameters)? {
                result_rows = statement_rows;
            }
        }
        let json = match &self.call.action.returns {
            None => Json::Null,
            Some(return_type)
                if result_rows.is_empty() && !matches!(return_type, ValueType::List(_) | ValueType::Optional(_)) =>
            {
                return Err(AttemptError::new_rejected("it found no row")
                    .with_error_name(self.find_error_name(&SqlErrorMatcher::NoRow)));
            }
            Some(return_type) => rows::convert_rows(result_rows, return_type, &self.call.types)?,
        };
        error::decode_result(self.call, &json, self.config, AttemptStatus::Rejected)
    }

    /// Encodes a result for the ledger: its declared fields, or `WITHHELD_RESULT` if it contains a secret.
    fn encode_ledger_result(&self, value: &Value) -> String {
        let mut without_secrets = value.clone();
        without_secrets.erase_secrets();
        match &self.call.action.returns {
            _ if without_secrets != *value => WITHHELD_RESULT.into(),
            Some(return_type) => json::encode_masked_typed(value, return_type, &self.call.types).to_string(),
            None => Json::Null.to_string(),
        }
    }

    /// Executes `statement` and returns its rows, or `None` if it has no result columns.
    fn execute_statement(
        &self,
        connection: &Connection,
        statement: &SqlStatement,
        parameters: &[Parameter],
    ) -> Result<Option<Vec<JsonRow>>, AttemptError> {
        let to_attempt_error = |error| self.classify_error(&error);
        let mut prepared =
            connection.prepare_cached(&statement.text).map_err(|error| self.classify_prepare_error(error))?;
        let is_mutating = !prepared.readonly();
        let has_columns = prepared.column_count() > 0;
        if is_mutating && self.call.action.as_write().is_none() {
            return Err(AttemptError::new_rejected("a read cannot change the database"));
        }
        // Unlike `Connection::changes`, this includes the changes made by a view's trigger.
        let initial_change_count = connection.total_changes();
        let mut result_rows = Vec::new();
        let mut total_bytes = 0;
        for row in prepared.query_map(params_from_iter(parameters), rows::convert_row).map_err(to_attempt_error)? {
            let (row, row_bytes) = row.map_err(to_attempt_error)?;
            total_bytes += row_bytes;
            if total_bytes > self.config.max_response_bytes {
                return Err(AttemptError::new_rejected(format!(
                    "the result is larger than {} bytes",
                    self.config.max_response_bytes
                )));
            }
            result_rows.push(row);
        }
        let has_no_row =
            if is_mutating { connection.total_changes() == initial_change_count } else { result_rows.is_empty() };
        let no_row_error_name = self.find_error_name(&SqlErrorMatcher::NoRow);
        let reason = if is_mutating { "it changed no row" } else { "it found no row" };
        match &statement.if_no_row {
            NoRowBehavior::Fail(name) if has_no_row => {
                Err(AttemptError::new_rejected(reason).with_error_name(Some(name)))
            }
            NoRowBehavior::Default if has_no_row && is_mutating => Err(AttemptError::new_rejected(reason)
                .with_error_name(self.find_error_name(&SqlErrorMatcher::NoRowChanged).or(no_row_error_name))),
            NoRowBehavior::Default if has_no_row && no_row_error_name.is_some() => {
                Err(AttemptError::new_rejected(reason).with_error_name(no_row_error_name))
            }
            _ => Ok(has_columns.then_some(result_rows)),
        }
    }

    fn find_error_name(&self, matcher: &SqlErrorMatcher) -> Option<&str> {
        self.sql.errors.iter().find(|(_, candidate)| candidate == matcher).map(|(name, _)| name.as_str())
    }

    fn classify_prepare_error(&self, error: rusqlite::Error) -> AttemptError {
        match describe_prepare_error(&error) {
            Some(reason) => AttemptError::new_rejected(format!("the SQL is wrong: {reason}")),
            None => self.classify_error(&error),
        }
    }

    /// Converts a SQLite error. Its message can quote a value, so it is used only when it just names a constraint.
    fn classify_error(&self, error: &rusqlite::Error) -> AttemptError {
        let rusqlite::Error::SqliteFailure(cause, message) = error else {
            return AttemptError::new_rejected("the SQL could not be run");
        };
        let message = message.as_deref().unwrap_or_default();
        match cause.code {
            ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked => {
                AttemptError::new_not_sent("the database is busy").with_retry()
            }
            ErrorCode::OperationInterrupted => AttemptError::new_rejected("the SQL did not finish in time"),
            ErrorCode::ConstraintViolation => {
                let is_match = |matcher: &SqlErrorMatcher| match matcher {
                    SqlErrorMatcher::Constraint(text) => message.contains(text),
                    _ => false,
                };
                let name = self.sql.errors.iter().find(|(_, matcher)| is_match(matcher)).map(|(name, _)| name.as_str());
                let is_from_trigger = cause.extended_code.get() == ffi::SQLITE_CONSTRAINT_TRIGGER;
                AttemptError::new_rejected(if is_from_trigger { "a trigger refused it" } else { message })
                    .with_error_name(name)
            }
            _ => AttemptError::new_rejected(format!("the database failed: {cause}")),
        }
    }
}

/// Returns SQLite's message for a statement that failed to prepare. No value is bound yet, so the message cannot
/// contain one.
pub fn describe_prepare_error(error: &rusqlite::Error) -> Option<&str> {
    match error {
        rusqlite::Error::SqlInputError { msg: message, .. } => Some(message),
        rusqlite::Error::SqliteFailure(cause, Some(message)) if cause.extended_code.get() == ffi::SQLITE_ERROR => {
            Some(message)
        }
        _ => None,
    }
}
