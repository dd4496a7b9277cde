//! Errors from parsing a literal or converting it to a declared type.

use tramline_compiler::Help;
use tramline_types::value::json::DecodeError;

use super::parse::MAX_DEPTH;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum LiteralError {
    #[error("a comma is missing before `{remainder}`")]
    MissingComma { remainder: String },
    #[error("a quote is not closed, or holds a stray `\\`")]
    InvalidString,
    #[error("lists and records are nested more than {MAX_DEPTH} deep")]
    TooDeep,
    #[error("a `{delimiter}` is missing")]
    MissingDelimiter { delimiter: char },
    #[error("`{text}` is not `name: value`")]
    InvalidField { text: String },
    #[error("there is no type {name}")]
    UnknownType { name: String },
    /// An undeclared field or enum member. The parts are separate because a diagnostic shows them separately.
    #[error("{name}. {help}")]
    Undeclared { name: UndeclaredName, help: Help },
    #[error(transparent)]
    Decode(#[from] DecodeError),
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum UndeclaredName {
    #[error("{record} has no field `{field}`")]
    Field { record: String, field: String },
    #[error("the catalog does not declare `{word}`")]
    EnumMember { word: String },
}
