//! The errors of JSON conversion. None contains the value, which may be a secret or another person's data.

use std::fmt;

use serde_json::Value as Json;

use crate::value::{PathSegment, ValuePath, ValueType};

/// JSON that does not match its declared type. `Display` names the root of the path `result`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", self.format_with_root("result"))]
pub struct DecodeError {
    /// The path from the root to the invalid JSON. Fields have their wire names.
    pub path: Vec<PathSegment>,
    pub kind: DecodeErrorKind,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DecodeErrorKind {
    TypeMismatch { expected: ValueType, actual: JsonType },
    InvalidCurrency,
    UnknownRecordType { name: String },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JsonType {
    Null,
    Bool,
    Number,
    String,
    Array,
    Object,
}

/// A value that cannot be encoded as its declared type. `Display` gives a clause that follows the value's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum EncodeError {
    #[error("holds a fraction of a cent")]
    FractionalMinorUnits,
    #[error("is a number where money is needed")]
    ExpectedMoney,
    #[error("is not a number")]
    ExpectedNumber,
    #[error("is of an unknown type")]
    UnknownRecordType,
}

impl DecodeError {
    /// Formats the error with its path starting at `root_name`: `orders[2].total should be money, but is a list`.
    pub fn format_with_root(&self, root_name: &str) -> String {
        let path = ValuePath { root: root_name.to_owned(), segments: self.path.clone() };
        format!("{path} {}", self.kind)
    }

    pub(super) fn new(kind: DecodeErrorKind) -> Self {
        Self { path: Vec::new(), kind }
    }

    pub(super) fn with_path_prefix(mut self, segment: PathSegment) -> Self {
        self.path.insert(0, segment);
        self
    }
}

impl fmt::Display for DecodeErrorKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TypeMismatch { expected, actual } => {
                let unit = if *expected == ValueType::MinorUnits { " in whole cents" } else { "" };
                let actual = match actual {
                    JsonType::Null => "missing",
                    JsonType::Bool => "true or false",
                    JsonType::Number => "a number that does not fit",
                    JsonType::String => "text that does not fit",
                    JsonType::Array => "a list",
                    JsonType::Object => "an object",
                };
                write!(f, "should be {expected}{unit}, but is {actual}")
            }
            Self::InvalidCurrency => f.write_str("has a currency that is not a three-letter code"),
            Self::UnknownRecordType { name } => write!(f, "is of the unknown type {name}"),
        }
    }
}

impl From<&Json> for JsonType {
    fn from(json: &Json) -> Self {
        match json {
            Json::Null => Self::Null,
            Json::Bool(_) => Self::Bool,
            Json::Number(_) => Self::Number,
            Json::String(_) => Self::String,
            Json::Array(_) => Self::Array,
            Json::Object(_) => Self::Object,
        }
    }
}
