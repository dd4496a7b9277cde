//! The identifier of a channel.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use utoipa::{
    PartialSchema, ToSchema,
    openapi::{RefOr, schema::Schema},
};

const MAX_ID_BYTES: usize = 23;

/// A channel's name in stored state, conversation id hashes and the API. It is stored inline, so that it is `Copy` and
/// deserializes without a registry. A deserialized id is therefore not necessarily registered.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct ChannelId {
    bytes: [u8; MAX_ID_BYTES],
    length: u8,
}

impl ChannelId {
    /// Panics if `id` is longer than 23 bytes, which in a constant is a compile error.
    pub const fn new(id: &str) -> Self {
        assert!(id.len() <= MAX_ID_BYTES, "the channel id is longer than MAX_ID_BYTES");
        let mut bytes = [0; MAX_ID_BYTES];
        bytes.split_at_mut(id.len()).0.copy_from_slice(id.as_bytes());
        Self { bytes, length: id.len() as u8 }
    }

    pub fn as_str(&self) -> &str {
        // The bytes were copied from a `str`, so the conversion cannot fail.
        str::from_utf8(&self.bytes[..self.length.into()]).unwrap_or_default()
    }
}

impl fmt::Display for ChannelId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.as_str())
    }
}

impl fmt::Debug for ChannelId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self.as_str(), formatter)
    }
}

impl Serialize for ChannelId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

impl<'de> Deserialize<'de> for ChannelId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_str(ChannelIdVisitor)
    }
}

struct ChannelIdVisitor;

impl de::Visitor<'_> for ChannelIdVisitor {
    type Value = ChannelId;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "a channel id of at most {MAX_ID_BYTES} bytes")
    }

    fn visit_str<E: de::Error>(self, id: &str) -> Result<ChannelId, E> {
        if id.len() > MAX_ID_BYTES {
            return Err(E::invalid_length(id.len(), &self));
        }
        Ok(ChannelId::new(id))
    }
}

impl PartialSchema for ChannelId {
    fn schema() -> RefOr<Schema> {
        String::schema()
    }
}

impl ToSchema for ChannelId {}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn id_round_trips_as_json_string() {
        for text in ["sms", &"x".repeat(MAX_ID_BYTES)] {
            assert_eq!(json!(ChannelId::new(text)), json!(text));
            assert_eq!(serde_json::from_value::<ChannelId>(json!(text)).unwrap(), ChannelId::new(text));
        }
    }

    #[test]
    fn overlong_id_is_deserialization_error() {
        assert!(serde_json::from_value::<ChannelId>(json!("x".repeat(MAX_ID_BYTES + 1))).is_err());
    }
}
