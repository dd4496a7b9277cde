//! Runs an author's inline code, with no I/O, clock or randomness and with bounds on time and memory.

mod analyze;
mod convert;
mod engine;
#[cfg(test)]
mod tests;

use std::{
    borrow::Cow,
    sync::{Arc, LazyLock},
};

use jiff::tz::TimeZone;
use quick_cache::sync::Cache;
use rhai::{AST, Dynamic, EvalAltResult, Scope};

use super::InlineCode;
use crate::value::{Value, ValueType};
pub use analyze::{CodeAnalysis, CodeError, MAX_CODE_BYTES, analyze_code};
use engine::ENGINE;

static AST_CACHE: LazyLock<Cache<String, Arc<AST>>> = LazyLock::new(|| Cache::new(4096));

/// The reason that inline code failed at run time.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SandboxError {
    #[error("the code is wrong: {0}")]
    Parse(rhai::ParseError),
    #[error("the code ran for too long")]
    TooManyOperations,
    #[error("the code made a value that is too large")]
    DataTooLarge,
    /// `message` is Rhai's description of the error.
    #[error("the code failed: {message}")]
    Evaluation { message: String },
    /// Replaces `Evaluation` if an input contains a secret, because Rhai's messages quote the values involved.
    #[error("code that reads a secret failed")]
    RedactedEvaluation,
    #[error("the code works out money from more than one currency")]
    MixedCurrencies,
    #[error("the code's result is not of the type {expected}")]
    ResultTypeMismatch { expected: ValueType },
}

/// Runs `code` and returns its result as a value of its declared type. A money result has the currency of the money in
/// the inputs, or else `currency`. Datetimes are in local time for `zone`.
pub fn run_code<'v>(
    code: &InlineCode,
    get_variable: &dyn Fn(&str) -> Option<Cow<'v, Value>>,
    currency: &str,
    zone: &TimeZone,
) -> Result<Value, SandboxError> {
    let inputs: Vec<Cow<Value>> =
        code.used_variables.iter().map(|name| get_variable(name).unwrap_or(Cow::Owned(Value::MISSING))).collect();
    let mut scope = Scope::new();
    for (name, value) in code.used_variables.iter().zip(&inputs) {
        scope.push_dynamic(name.as_str(), convert::to_dynamic(value, zone));
    }
    let parse = || ENGINE.compile_with_scope(&scope, &code.source).map(Arc::new);
    let ast = AST_CACHE.get_or_insert_with(&code.source, parse).map_err(SandboxError::Parse)?;
    let result =
        ENGINE.eval_ast_with_scope::<Dynamic>(&mut scope, &ast).map_err(|error| match error.unwrap_inner() {
            EvalAltResult::ErrorTooManyOperations(_) => SandboxError::TooManyOperations,
            EvalAltResult::ErrorDataTooLarge(..) => SandboxError::DataTooLarge,
            _ if inputs.iter().any(|value| value.contains_secret()) => SandboxError::RedactedEvaluation,
            other => SandboxError::Evaluation { message: other.to_string() },
        })?;
    convert::ConversionContext::from_inputs(&inputs, &code.returns, currency, zone)
        .convert_result(result, &code.returns)
}
