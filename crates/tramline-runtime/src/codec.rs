//! Encodes and decodes stored records.

use serde::{Serialize, de::DeserializeOwned};

use crate::RuntimeError;

pub(crate) fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default()
}

pub(crate) fn from_json<T: DeserializeOwned>(record_kind: &'static str, text: &str) -> Result<T, RuntimeError> {
    serde_json::from_str(text).map_err(|error| RuntimeError::Decode {
        record_kind,
        category: error.classify(),
        column: error.column(),
    })
}

/// Decodes a record that has a `format` field. A format above `max_format_version` is rejected instead of being
/// misread.
pub(crate) fn decode_versioned<T: DeserializeOwned>(
    record_kind: &'static str,
    text: &str,
    max_format_version: u32,
) -> Result<T, RuntimeError> {
    // Every versioned record serializes `format` first, so the check needs no second parse.
    let format = text.strip_prefix("{\"format\":").and_then(|remainder| remainder.split(',').next()?.parse().ok());
    match format {
        Some(format) if format > max_format_version => Err(RuntimeError::NewerFormat { record_kind, format }),
        _ => from_json(record_kind, text),
    }
}
