//! Conversion between values and the plain JSON that external systems use.

mod decode;
mod encode;
mod error;
#[cfg(test)]
mod tests;

use serde_json::Value as Json;

pub use decode::{DecodeContext, decode_value};
pub use encode::{encode_masked, encode_masked_typed, encode_typed, encode_value, to_plain_text};
pub use error::{DecodeError, DecodeErrorKind, EncodeError, JsonType};

/// The maximum number of significant digits that survive a round trip through a JSON parser's floating point.
const MAX_EXACT_DIGITS: u32 = 15;

/// Returns the JSON at `path`, such as `data.orders` or `lines.0.name`. A key that contains a dot also matches.
pub fn find_by_path<'j>(json: &'j Json, path: &str) -> Option<&'j Json> {
    let get_child = |json: &'j Json, key: &str| match json {
        Json::Object(fields) => fields
            .get(key)
            .or_else(|| fields.iter().find_map(|(name, field)| name.eq_ignore_ascii_case(key).then_some(field))),
        Json::Array(items) => Some(items.get(key.parse::<usize>().ok()?).unwrap_or(&Json::Null)),
        _ => None,
    };
    match get_child(json, path) {
        None if path.contains('.') => path.split('.').try_fold(json, get_child),
        child => child,
    }
}
