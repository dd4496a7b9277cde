//! Parses a webhook envelope into ordered events, and identifies the customer of each.

use std::collections::HashMap;

use jiff::Timestamp;
use serde::Deserialize;
use tramline_ports::{ChannelEvent, ChannelEventKind, RetryPolicy, WebhookError};
use tramline_types::message::{Customer, Message};

use super::{
    content::WireMessage,
    errors,
    lenient_json::{Lenient, LenientList, LenientString},
};

const STAFF_ECHO_AUTHOR: &str = "the WhatsApp Business app";

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct WireEnvelope<'a> {
    entry: LenientList<WireEntry<'a>>,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
struct WireEntry<'a> {
    changes: Vec<Lenient<WireChange<'a>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct WireChange<'a> {
    field: LenientString<'a>,
    value: WireChangeValue<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct WireChangeValue<'a> {
    metadata: WireMetadata<'a>,
    contacts: LenientList<WireContact<'a>>,
    messages: LenientList<WireMessage<'a>>,
    message_echoes: LenientList<WireMessage<'a>>,
    statuses: LenientList<WireStatus<'a>>,
    errors: LenientList<errors::WireError>,
    user_preferences: LenientList<WirePreference<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct WirePreference<'a> {
    wa_id: LenientString<'a>,
    user_id: LenientString<'a>,
    value: LenientString<'a>,
    timestamp: LenientString<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct WireMetadata<'a> {
    phone_number_id: LenientString<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct WireContact<'a> {
    wa_id: LenientString<'a>,
    user_id: LenientString<'a>,
    profile: Lenient<WireProfile>,
}

#[derive(Deserialize)]
struct WireProfile {
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct WireStatus<'a> {
    id: LenientString<'a>,
    status: LenientString<'a>,
    timestamp: LenientString<'a>,
    recipient_id: LenientString<'a>,
    recipient_user_id: LenientString<'a>,
    recipient_type: LenientString<'a>,
    biz_opaque_callback_data: LenientString<'a>,
    errors: LenientList<errors::WireError>,
}

struct TimestampedEvent {
    timestamp: Option<Timestamp>,
    event: ChannelEvent,
}

pub fn parse_envelope(body: &str, phone_number_id: &str) -> Result<Vec<ChannelEvent>, WebhookError> {
    if !body.trim_start().starts_with('{') {
        return Err(WebhookError::NotJsonObject);
    }
    let envelope: WireEnvelope = serde_json::from_str(body).map_err(WebhookError::InvalidJson)?;
    let mut events: Vec<TimestampedEvent> = Vec::new();
    let mut foreign_number_id = None;
    let changes = envelope.entry.into_valid_items().flat_map(|entry| entry.changes).filter_map(|change| change.0);
    for WireChange { field, value } in changes {
        if !matches!(field.as_str(), "messages" | "smb_message_echoes" | "user_preferences") {
            continue;
        }
        if value.metadata.phone_number_id.as_str() != phone_number_id {
            foreign_number_id = Some(value.metadata.phone_number_id);
            continue;
        }
        for error in value.errors.into_valid_items() {
            tracing::warn!(reason = error.format_reason(), "a webhook reported an error");
        }
        let contacts: Vec<WireContact> = value.contacts.into_valid_items().collect();
        let contacts = ContactIndex::new(&contacts);
        events.extend(
            value.messages.into_valid_items().filter_map(|wire_message| convert_message(wire_message, &contacts)),
        );
        events.extend(
            value.message_echoes.into_valid_items().filter_map(|wire_message| convert_echo(wire_message, &contacts)),
        );
        events.extend(value.statuses.into_valid_items().filter_map(|status| convert_failed_status(status, &contacts)));
        events.extend(
            value
                .user_preferences
                .into_valid_items()
                .filter_map(|wire_preference| convert_preference(wire_preference, &contacts)),
        );
    }
    if let Some(other_number_id) = foreign_number_id {
        tracing::warn!(
            phone_number_id = other_number_id.as_str(),
            "skipped a webhook's updates for another business number"
        );
    }
    // An event without a timestamp inherits that of the preceding event, so that it stays after it.
    let mut last_timestamp = None;
    for TimestampedEvent { timestamp, .. } in &mut events {
        last_timestamp = timestamp.or(last_timestamp);
        *timestamp = last_timestamp;
    }
    events.sort_by_key(|entry| entry.timestamp);
    Ok(events.into_iter().map(|entry| entry.event).collect())
}

fn convert_message(wire_message: WireMessage, contacts: &ContactIndex) -> Option<TimestampedEvent> {
    if wire_message.group_id.as_non_empty().is_some() {
        return None;
    }
    let id = wire_message.id.to_non_empty()?;
    let sent_at = parse_timestamp(&wire_message.timestamp);
    let (mut customer, previous_identity) = match wire_message.as_id_change() {
        Some(change) => {
            let old_id = change.previous_user_id.as_non_empty().or(wire_message.from_user_id.as_non_empty());
            let old_identity = build_customer(wire_message.from.as_non_empty(), old_id);
            let new_identity = build_customer(
                change.wa_id.as_non_empty().or(change.new_wa_id.as_non_empty()),
                change.user_id.as_non_empty(),
            );
            match new_identity {
                Some(new_identity) => {
                    (new_identity.clone(), old_identity.filter(|old_identity| *old_identity != new_identity))
                }
                None => (old_identity?, None),
            }
        }
        None => {
            let customer = contacts.resolve_customer(&wire_message.from, &wire_message.from_user_id)?;
            // An identity change with unchanged ids keeps the conversation, but discards what the customer had
            // verified.
            let previous_identity = wire_message.is_identity_change().then(|| customer.clone());
            (customer, previous_identity)
        }
    };
    if customer.phone.is_none() {
        customer.phone = wire_message.get_shared_own_phone().and_then(parse_phone);
    }
    let kind =
        ChannelEventKind::Message(Message { from: customer.clone(), sent_at, content: wire_message.to_content() });
    Some(TimestampedEvent { timestamp: sent_at, event: ChannelEvent { id, customer, previous_identity, kind } })
}

fn convert_echo(wire_message: WireMessage, contacts: &ContactIndex) -> Option<TimestampedEvent> {
    if wire_message.group_id.as_non_empty().is_some() {
        return None;
    }
    let customer = contacts.resolve_customer(&wire_message.to, &wire_message.to_user_id)?;
    let kind = ChannelEventKind::StaffEcho {
        author: STAFF_ECHO_AUTHOR,
        text: wire_message.get_text().unwrap_or_else(|| format!("[{}]", wire_message.get_message_type())),
    };
    let event = ChannelEvent { id: wire_message.id.to_non_empty()?, customer, previous_identity: None, kind };
    Some(TimestampedEvent { timestamp: parse_timestamp(&wire_message.timestamp), event })
}

fn convert_failed_status(status: WireStatus, contacts: &ContactIndex) -> Option<TimestampedEvent> {
    if status.status.as_str() != "failed" || status.recipient_type.as_str() == "group" {
        return None;
    }
    let id = format!("{}:failed", status.id.as_non_empty()?);
    let customer = contacts.resolve_customer(&status.recipient_id, &status.recipient_user_id)?;
    let (reason, retry_policy) = match status.errors.into_valid_items().next() {
        Some(error) => (error.format_reason(), error.get_retry_policy()),
        None => ("WhatsApp gave no reason".into(), RetryPolicy::Never),
    };
    let kind =
        ChannelEventKind::Undelivered { tag: status.biz_opaque_callback_data.to_non_empty(), reason, retry_policy };
    let event = ChannelEvent { id, customer, previous_identity: None, kind };
    Some(TimestampedEvent { timestamp: parse_timestamp(&status.timestamp), event })
}

fn convert_preference(wire_preference: WirePreference, contacts: &ContactIndex) -> Option<TimestampedEvent> {
    let is_opted_out = match wire_preference.value.as_str() {
        "stop" => true,
        "resume" => false,
        _ => return None,
    };
    let id = format!("preference:{}:{is_opted_out}", wire_preference.timestamp.as_str());
    let customer = contacts.resolve_customer(&wire_preference.wa_id, &wire_preference.user_id)?;
    let event =
        ChannelEvent { id, customer, previous_identity: None, kind: ChannelEventKind::Preference { is_opted_out } };
    Some(TimestampedEvent { timestamp: parse_timestamp(&wire_preference.timestamp), event })
}

fn parse_timestamp(seconds: &LenientString) -> Option<Timestamp> {
    Timestamp::from_second(seconds.as_str().parse().ok()?).ok()
}

fn parse_phone(number: &str) -> Option<String> {
    let digits = number.strip_prefix('+').unwrap_or(number);
    (!digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit())).then(|| ["+", digits].concat())
}

/// An `address` that is not a phone number is used as the id, so that replies still work, but never as the phone.
fn build_customer(address: Option<&str>, user_id: Option<&str>) -> Option<Customer> {
    let phone = address.and_then(parse_phone);
    let id = if phone.is_some() { user_id } else { user_id.or(address) };
    (id.is_some() || phone.is_some()).then(|| Customer { id: id.map(str::to_owned), phone, name: None })
}

/// The contacts of one change, indexed by phone number and by user id.
struct ContactIndex<'a> {
    contacts: &'a [WireContact<'a>],
    by_id: HashMap<&'a str, &'a WireContact<'a>>,
}

impl<'a> ContactIndex<'a> {
    fn new(contacts: &'a [WireContact<'a>]) -> Self {
        let mut by_id = HashMap::new();
        for contact in contacts {
            for id in [&contact.wa_id, &contact.user_id].into_iter().filter_map(LenientString::as_non_empty) {
                by_id.insert(id, contact);
            }
        }
        Self { contacts, by_id }
    }

    fn resolve_customer(&self, number: &LenientString, user_id: &LenientString) -> Option<Customer> {
        let number = number.as_non_empty();
        let user_id = user_id.as_non_empty();
        let contact = match (number, user_id, self.contacts) {
            (None, None, [only_contact]) => Some(only_contact),
            _ => [user_id, number].into_iter().flatten().find_map(|id| self.by_id.get(id).copied()),
        };
        let Some(contact) = contact else { return build_customer(number, user_id) };
        let customer =
            build_customer(number.or(contact.wa_id.as_non_empty()), user_id.or(contact.user_id.as_non_empty()))?;
        let name = contact.profile.0.as_ref().map(|profile| profile.name.clone());
        Some(Customer { name: name.filter(|name| !name.trim().is_empty()), ..customer })
    }
}
