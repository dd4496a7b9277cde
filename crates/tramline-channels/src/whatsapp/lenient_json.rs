//! Lenient JSON deserialization, in which a malformed value does not invalidate its siblings.

use std::borrow::Cow;

use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

/// A value that is `None` if the JSON does not deserialize as `T`.
pub struct Lenient<T>(pub Option<T>);

impl<T> Default for Lenient<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Lenient<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(serde_json::from_str(<&RawValue>::deserialize(deserializer)?.get()).ok()))
    }
}

pub type LenientList<T> = Lenient<Vec<Lenient<T>>>;

impl<T> LenientList<T> {
    /// Returns the items that deserialized successfully.
    pub fn into_valid_items(self) -> impl Iterator<Item = T> {
        self.0.into_iter().flatten().filter_map(|item| item.0)
    }
}

/// A string, or the source text of a number, because ids, timestamps and coordinates arrive as either. Any other JSON
/// is empty.
#[derive(Default)]
pub struct LenientString<'a>(Cow<'a, str>);

impl<'de: 'a, 'a> Deserialize<'de> for LenientString<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw = <&RawValue>::deserialize(deserializer)?.get();
        Ok(Self(match raw.as_bytes().first() {
            Some(b'"') if raw.contains('\\') => Cow::Owned(serde_json::from_str(raw).unwrap_or_default()),
            Some(b'"') => raw.trim_matches('"').into(),
            Some(b'-' | b'0'..=b'9') => raw.into(),
            _ => "".into(),
        }))
    }
}

impl LenientString<'_> {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn as_non_empty(&self) -> Option<&str> {
        Some(self.as_str()).filter(|text| !text.is_empty())
    }

    pub fn to_non_empty(&self) -> Option<String> {
        self.as_non_empty().map(str::to_owned)
    }
}
