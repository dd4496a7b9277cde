//! The registered channels, by id.

use std::sync::Arc;

use super::{ChannelId, ChannelProfile, MessageSender, WebhookParser};

const PRIMARY_PUSH_INDEX: usize = 0;
const REQUEST_RESPONSE_INDEX: usize = 1;

/// A registered channel. It has a sender and a webhook parser only if it needs them and is configured.
#[derive(Clone)]
pub struct Channel {
    pub profile: &'static ChannelProfile,
    pub sender: Option<Arc<dyn MessageSender>>,
    pub webhook_parser: Option<Arc<dyn WebhookParser>>,
}

impl Channel {
    pub fn id(&self) -> ChannelId {
        self.profile.id
    }

    /// Returns the id of the business's number on this channel, or an empty string if there is no sender.
    pub fn get_number_id(&self) -> &str {
        self.sender.as_ref().map_or("", |sender| sender.get_number_id())
    }
}

/// An immutable set of channels. Clones share it.
#[derive(Clone)]
pub struct ChannelRegistry {
    channels: Arc<[Channel]>,
}

impl ChannelRegistry {
    /// Registers the profiles, with no senders or webhook parsers.
    pub fn new(
        primary_push: &'static ChannelProfile,
        request_response: &'static ChannelProfile,
        others: &[&'static ChannelProfile],
    ) -> Self {
        let profiles = [primary_push, request_response].into_iter().chain(others.iter().copied());
        Self { channels: profiles.map(|profile| Channel { profile, sender: None, webhook_parser: None }).collect() }
    }

    pub fn get(&self, id: ChannelId) -> Option<&Channel> {
        self.iter().find(|channel| channel.id() == id)
    }

    /// Returns the default channel for outbound messages, which trials and regression cases simulate.
    pub fn get_primary_push(&self) -> &Channel {
        &self.channels[PRIMARY_PUSH_INDEX]
    }

    /// Returns the channel of conversations whose replies are returned in the response to a request.
    pub fn get_request_response(&self) -> &Channel {
        &self.channels[REQUEST_RESPONSE_INDEX]
    }

    /// Yields the channels in the order of the parameters of `new`.
    pub fn iter(&self) -> impl Iterator<Item = &Channel> {
        self.channels.iter()
    }

    /// Returns a copy through which no message can be sent.
    pub fn without_senders(&self) -> Self {
        Self { channels: self.iter().map(|channel| Channel { sender: None, ..channel.clone() }).collect() }
    }

    /// Returns a copy in which channel `id`, if it is registered, has `sender`.
    pub fn with_sender(&self, id: ChannelId, sender: Arc<dyn MessageSender>) -> Self {
        self.with_updated_channel(id, |channel| channel.sender = Some(sender))
    }

    /// Returns a copy in which channel `id`, if it is registered, has `webhook_parser`.
    pub fn with_webhook_parser(&self, id: ChannelId, webhook_parser: Arc<dyn WebhookParser>) -> Self {
        self.with_updated_channel(id, |channel| channel.webhook_parser = Some(webhook_parser))
    }

    fn with_updated_channel(&self, id: ChannelId, update: impl FnOnce(&mut Channel)) -> Self {
        let mut channels = self.channels.to_vec();
        if let Some(channel) = channels.iter_mut().find(|channel| channel.id() == id) {
            update(channel);
        }
        Self { channels: channels.into() }
    }
}
