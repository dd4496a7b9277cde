//! Stores the events of a channel's webhook in their conversations.

use std::collections::HashMap;

use futures_util::future::{join_all, try_join_all};
use tramline_engine::dialogue::{ExternalRequest, InboundEvent};
use tramline_ports::{Channel, ChannelEvent, ChannelEventKind};
use tramline_store::ConversationId;
use tramline_types::{message::Customer, trace::StaffCommand};

use super::{InboundService, InboundSubmission};
use crate::{CustomerAddress, DeliveryFailure, RuntimeError, conversation::ConversationResolver};

pub(crate) async fn receive_channel_events(
    resolver: &ConversationResolver,
    inbound: &InboundService,
    channel: &Channel,
    events: Vec<ChannelEvent>,
) -> Result<(), RuntimeError> {
    // Number changes are resolved first, so that a message from the new number maps to the existing conversation.
    for event in &events {
        if event.previous_identity.is_some() {
            resolve_conversation(resolver, channel, event).await?;
        }
    }
    let ids = try_join_all(events.iter().map(|event| resolve_conversation(resolver, channel, event))).await?;
    let mut by_conversation: HashMap<ConversationId, Vec<InboundSubmission>> = HashMap::new();
    for (id, event) in ids.into_iter().zip(events) {
        let submissions = build_submissions(&id, event);
        by_conversation.entry(id).or_default().extend(submissions);
    }
    // Every conversation is attempted even if another fails. On failure the provider resends the whole body, and the
    // events already stored are deduplicated.
    let store_futures = by_conversation
        .into_iter()
        .map(|(id, submissions)| async move { inbound.receive_events(&id, channel.id(), submissions).await });
    join_all(store_futures).await.into_iter().collect()
}

async fn resolve_conversation(
    resolver: &ConversationResolver,
    channel: &Channel,
    event: &ChannelEvent,
) -> Result<ConversationId, RuntimeError> {
    let to_address = |customer: &Customer| CustomerAddress {
        channel: channel.id(),
        number: channel.get_number_id().to_owned(),
        customer: customer.clone(),
    };
    let previous_address = event.previous_identity.as_ref().map(to_address);
    resolver.resolve(&to_address(&event.customer), previous_address.as_ref()).await
}

/// Returns the submission for `event`, preceded by those that identify its customer.
fn build_submissions(id: &ConversationId, event: ChannelEvent) -> Vec<InboundSubmission> {
    let mut delivery_failure = None;
    let inbound_event = match event.kind {
        ChannelEventKind::Message(message) => InboundEvent::Message(message),
        ChannelEventKind::Undelivered { tag, reason, retry_policy } => {
            delivery_failure = tag.and_then(|tag| DeliveryFailure::from_tag(id, &tag, retry_policy));
            InboundEvent::Undelivered { reason }
        }
        ChannelEventKind::Preference { is_opted_out } => InboundEvent::ExternalRequest {
            recipient: event.customer.clone(),
            request: ExternalRequest::Preference { is_opted_out },
        },
        ChannelEventKind::StaffEcho { author, text } => {
            InboundEvent::Staff { performed_by: author.into(), command: StaffCommand::Echo(text) }
        }
    };
    let identity_events = match (event.previous_identity, &inbound_event) {
        (Some(previous_identity), _) => {
            vec![InboundEvent::CustomerIdentified(previous_identity), InboundEvent::CustomerIdChanged(event.customer)]
        }
        (None, InboundEvent::Message(_) | InboundEvent::ExternalRequest { .. }) => Vec::new(),
        (None, _) => vec![InboundEvent::CustomerIdentified(event.customer)],
    };
    let to_identity_submission = |(index, inbound_event)| InboundSubmission {
        id: format!("name:{index}:{}", event.id),
        event: inbound_event,
        delivery_failure: None,
    };
    let mut submissions: Vec<InboundSubmission> =
        identity_events.into_iter().enumerate().map(to_identity_submission).collect();
    submissions.push(InboundSubmission { id: event.id, event: inbound_event, delivery_failure });
    submissions
}
