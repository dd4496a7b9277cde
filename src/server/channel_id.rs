//! Deserializes a request's channel id like an enum whose variants are the registered channels.

use std::{fmt, sync::LazyLock};

use serde::{
    Deserialize, Deserializer,
    de::{self, Visitor},
};
use tramline_ports::ChannelId;

static REGISTERED_IDS: LazyLock<Vec<&str>> =
    LazyLock::new(|| tramline_channels::list_profiles().iter().map(|profile| profile.id.as_str()).collect());

pub struct RegisteredChannelId(pub ChannelId);

impl<'de> Deserialize<'de> for RegisteredChannelId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_str(RegisteredChannelIdVisitor)
    }
}

struct RegisteredChannelIdVisitor;

impl Visitor<'_> for RegisteredChannelIdVisitor {
    type Value = RegisteredChannelId;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a channel id")
    }

    fn visit_str<E: de::Error>(self, id: &str) -> Result<Self::Value, E> {
        if !REGISTERED_IDS.contains(&id) {
            return Err(E::unknown_variant(id, &REGISTERED_IDS));
        }
        Ok(RegisteredChannelId(ChannelId::new(id)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unregistered_id_is_rejected_with_the_registered_ids() {
        assert_eq!(serde_json::from_str::<RegisteredChannelId>(r#""chat""#).unwrap().0.as_str(), "chat");
        let error = serde_json::from_str::<RegisteredChannelId>(r#""sms""#).err().unwrap();
        assert_eq!(error.to_string(), "unknown variant `sms`, expected `whatsapp` or `chat` at line 1 column 5");
    }
}
