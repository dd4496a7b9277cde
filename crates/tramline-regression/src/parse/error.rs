//! The error for an invalid line of a case file.

use tramline_compiler::{Diagnostic, Help, Severity};

use crate::literal::LiteralError;

/// An error in one line, with a suggested fix.
#[derive(Debug, thiserror::Error)]
#[error("{message}. {help}")]
pub struct CaseParseError {
    pub(super) message: String,
    /// Empty if there is no suggestion.
    pub(super) help: Help,
}

pub type CaseParseResult<T> = Result<T, CaseParseError>;

impl CaseParseError {
    pub(super) fn new(message: impl Into<String>, help: impl Into<Help>) -> Self {
        Self { message: message.into(), help: help.into() }
    }

    /// `text` is the content of the line, all of which is underlined.
    pub(super) fn into_diagnostic(self, file: &str, line: usize, text: &str) -> Diagnostic {
        Diagnostic {
            severity: Severity::Error,
            code: "bad-case",
            message: self.message,
            file: file.to_owned(),
            line,
            column: text.chars().take_while(|character| character.is_whitespace()).count() + 1,
            step: None,
            branch: None,
            help: Some(self.help.text).filter(|text| !text.is_empty()),
            suggestion: self.help.suggestion,
            width: text.trim().chars().count(),
        }
    }
}

impl From<LiteralError> for CaseParseError {
    fn from(error: LiteralError) -> Self {
        match error {
            LiteralError::Undeclared { name, help } => Self::new(name.to_string(), help),
            error => Self::new(error.to_string(), ""),
        }
    }
}
