//! The runtime's stored state for a conversation. These types are a stored format: see `docs/store.md`.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tramline_engine::dialogue::{Conversation, InboundEvent};
use tramline_ports::{ChannelId, ChannelProfile};
use tramline_types::message::{Message, Reply};
use utoipa::ToSchema;

use super::{DeliveryFailure, HandoffNotification, OutboxQueue};
use crate::{RuntimeError, codec::decode_versioned};

const FORMAT_VERSION: u32 = 1;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct StoredConversation {
    format: u32,
    pub channel: ChannelId,
    pub conversation: Conversation,
    /// The time of the last inbound event or queued reply.
    pub touched_at: Timestamp,
    pub replies: OutboxQueue<Reply>,
    #[serde(rename = "notices", default, skip_serializing_if = "OutboxQueue::is_unused")]
    pub notifications: OutboxQueue<HandoffNotification>,
    /// Every phone number and user id that has resolved to this conversation, so that their aliases are deleted with
    /// it.
    #[serde(rename = "names", default, skip_serializing_if = "BTreeSet::is_empty")]
    pub aliases: BTreeSet<String>,
    /// Set while a turn is partially committed: the ids of the requests that wait for its response.
    #[serde(rename = "unfinished", default, skip_serializing_if = "Option::is_none")]
    pub pending_request_ids: Option<Vec<String>>,
}

/// An entry in a conversation's inbox.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct InboxEntry {
    format: u32,
    pub channel: ChannelId,
    pub received_at: Timestamp,
    /// The id of the request that waits for a response, if any.
    #[serde(rename = "asker", default, skip_serializing_if = "Option::is_none")]
    pub request_id: Option<String>,
    /// `None` only collects the pending replies.
    #[serde(rename = "news")]
    pub event: Option<InboundEvent>,
    #[serde(rename = "bounce", default, skip_serializing_if = "Option::is_none")]
    pub delivery_failure: Option<DeliveryFailure>,
    /// The channel's id for a message that expects a reply. The typing indicator needs it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message_id: Option<String>,
}

/// The response to a request, produced when its turn ends.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TurnResponse {
    pub status: ConversationStatus,
    pub replies: Vec<Reply>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ConversationStatus {
    Waiting,
    Idle,
    HandedOff,
}

impl StoredConversation {
    pub fn new(channel: ChannelId) -> Self {
        Self {
            format: FORMAT_VERSION,
            channel,
            conversation: Conversation::default(),
            touched_at: Timestamp::default(),
            replies: OutboxQueue::default(),
            notifications: OutboxQueue::default(),
            aliases: BTreeSet::new(),
            pending_request_ids: None,
        }
    }

    pub fn decode(text: &str) -> Result<Self, RuntimeError> {
        decode_versioned("conversation", text, FORMAT_VERSION)
    }

    pub fn record_aliases(&mut self, profile: &ChannelProfile, event: &InboundEvent) {
        if !profile.has_aliases() {
            return;
        }
        let (InboundEvent::Message(Message { from: customer, .. })
        | InboundEvent::CustomerIdentified(customer)
        | InboundEvent::CustomerIdChanged(customer)
        | InboundEvent::ExternalRequest { recipient: customer, .. }) = event
        else {
            return;
        };
        for identifier in [&customer.id, &customer.phone].into_iter().flatten() {
            if !self.aliases.contains(identifier) {
                self.aliases.insert(identifier.clone());
            }
        }
    }

    pub fn get_status(&self) -> ConversationStatus {
        match (self.conversation.handoff(), self.conversation.iter_pinned_versions().next()) {
            (Some(_), _) => ConversationStatus::HandedOff,
            (None, Some(_)) => ConversationStatus::Waiting,
            (None, None) => ConversationStatus::Idle,
        }
    }
}

impl InboxEntry {
    pub fn new(
        channel: ChannelId,
        received_at: Timestamp,
        request_id: Option<String>,
        event: Option<InboundEvent>,
    ) -> Self {
        Self {
            format: FORMAT_VERSION,
            channel,
            received_at,
            request_id,
            event,
            delivery_failure: None,
            message_id: None,
        }
    }

    pub fn decode(text: &str) -> Result<Self, RuntimeError> {
        decode_versioned("message", text, FORMAT_VERSION)
    }
}
