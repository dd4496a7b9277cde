//! Derives aliases, which have the form of conversation ids, from a customer's identifiers on a channel.

use sha2::{Digest, Sha256};
use tramline_ports::{ChannelId, ChannelProfile};
use tramline_store::ConversationId;
use tramline_types::message::Customer;

use crate::codec::to_json;

/// Identifies a conversation's customer. Ids from different channels or business numbers never collide.
#[derive(Clone, Debug)]
pub struct CustomerAddress {
    pub channel: ChannelId,
    /// The business's number on the channel.
    pub number: String,
    pub customer: Customer,
}

impl CustomerAddress {
    /// Yields the alias of each field that identifies the customer in `profile`, the most stable first. `profile` must
    /// be that of `self.channel`.
    pub(crate) fn iter_aliases(&self, profile: &ChannelProfile) -> impl Iterator<Item = ConversationId> {
        let phone = if profile.has_aliases() { self.customer.phone.as_ref() } else { None };
        let identifiers = [("id", self.customer.id.as_ref()), ("phone", phone)].into_iter();
        identifiers.filter_map(|(kind, identifier)| {
            Some(hash_to_id(&to_json(&(self.channel, &self.number, kind, identifier?))))
        })
    }
}

pub(super) fn hash_to_id(text: &str) -> ConversationId {
    ConversationId(hex::encode(&Sha256::digest(text)[..16]))
}
