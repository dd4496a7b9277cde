//! The properties of a channel that need no configuration and no I/O.

use tramline_types::message::Reply;

use super::{ChannelId, MessagePreview};

#[derive(Debug)]
pub struct ChannelProfile {
    pub id: ChannelId,
    /// The channel's name in text that users read.
    pub display_name: &'static str,
    /// The name of the channel's table under `[channels]` in tramline.toml.
    pub settings_table: &'static str,
    pub delivery_mode: DeliveryMode,
    /// Whether only templates are accepted once `SERVICE_WINDOW` has elapsed since the customer's last message.
    pub has_service_window: bool,
    /// The maximum number of options in one reply.
    pub max_options: usize,
    /// Whether the customer can be asked to share a verified phone number.
    pub can_share_phone: bool,
    /// If false, a template is delivered as its rendered text.
    pub supports_templates: bool,
    pub identity_keys: IdentityKeys,
    /// Splits a reply into messages within the channel's text limits. `None` if the channel has no limits.
    pub reply_splitter: Option<fn(Reply) -> Vec<Reply>>,
    /// `None` if trials do not simulate the channel.
    pub preview_builder: Option<fn(&Reply) -> Vec<MessagePreview>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeliveryMode {
    /// Replies are sent through the channel's `MessageSender`.
    Push,
    /// Replies are returned in the response to the customer's request.
    Pull,
}

/// The fields of `Customer` that identify a conversation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IdentityKeys {
    UserId,
    /// The user id and the phone number are aliases of one customer. Either may be absent or may change.
    UserIdAndPhone,
}

impl ChannelProfile {
    pub fn is_push(&self) -> bool {
        self.delivery_mode == DeliveryMode::Push
    }

    pub fn has_aliases(&self) -> bool {
        self.identity_keys == IdentityKeys::UserIdAndPhone
    }

    /// Yields the messages in which `reply` is delivered. A template is never split, because its text is fixed.
    pub fn split_reply(&self, reply: Reply) -> impl Iterator<Item = Reply> + use<> {
        // An unsplit reply is held in an `Option`, which avoids an allocation.
        let (unsplit_reply, parts) = match self.reply_splitter {
            Some(split) if reply.get_template().is_none() => (None, split(reply)),
            _ => (Some(reply), Vec::new()),
        };
        unsplit_reply.into_iter().chain(parts)
    }

    pub fn build_previews(&self, reply: &Reply) -> Vec<MessagePreview> {
        self.preview_builder.map(|build| build(reply)).unwrap_or_default()
    }
}
