//! The port for a channel's inbound webhook.

use std::collections::HashMap;

use http::HeaderMap;
use tramline_types::message::{Customer, Message};

use super::RetryPolicy;

pub trait WebhookParser: Send + Sync {
    /// Checks the `query` parameters of a subscription handshake, and returns the response body.
    fn verify_subscription(&self, query: &HashMap<String, String>) -> Result<String, WebhookError>;

    /// Checks that the provider signed the raw `body`.
    fn verify_signature(&self, headers: &HeaderMap, body: &[u8]) -> Result<(), WebhookError>;

    /// Returns the events for the business's number, oldest first. `body` must have passed `verify_signature`.
    fn parse_events(&self, body: &[u8]) -> Result<Vec<ChannelEvent>, WebhookError>;
}

#[derive(Debug, thiserror::Error)]
pub enum WebhookError {
    #[error("the verify token is wrong")]
    InvalidVerifyToken,
    #[error("the signature is wrong")]
    InvalidSignature,
    #[error("the body is not a JSON object")]
    NotJsonObject,
    #[error("the body is not JSON: {0}")]
    InvalidJson(serde_json::Error),
}

/// An event in one customer's chat.
#[derive(Clone, Debug, PartialEq)]
pub struct ChannelEvent {
    /// Stable across redeliveries of the event. It can encode a phone number, so it is never logged.
    pub id: String,
    pub customer: Customer,
    /// The phone number or user id that the customer had before this event.
    pub previous_identity: Option<Customer>,
    pub kind: ChannelEventKind,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ChannelEventKind {
    Message(Message),
    /// A message that the provider accepted and then failed to deliver. `tag` is the tag that was passed to `send`.
    Undelivered {
        tag: Option<String>,
        reason: String,
        retry_policy: RetryPolicy,
    },
    /// Staff wrote to the customer from the channel's own app. `author` names that app in the trace.
    StaffEcho {
        author: &'static str,
        text: String,
    },
    /// The customer stopped or resumed the business's messages in the channel's own settings.
    Preference {
        is_opted_out: bool,
    },
}
