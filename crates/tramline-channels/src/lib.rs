//! Adapters for the messaging services that customers use. Each channel is one module, registered in this file.

pub mod chat;
mod error;
#[cfg(test)]
mod tests;
pub mod whatsapp;

use std::sync::Arc;

use tramline_ports::{ChannelProfile, ChannelRegistry, WhatsAppConfig};

pub use error::ChannelError;

/// The primary push channel, the request/response channel, and then any others.
static PROFILES: [&ChannelProfile; 2] = [&whatsapp::PROFILE, &chat::PROFILE];

/// Returns the profile of every registered channel.
pub fn list_profiles() -> &'static [&'static ChannelProfile] {
    &PROFILES
}

/// Builds a registry of every channel, with no senders or webhook parsers.
pub fn build_unconfigured_registry() -> ChannelRegistry {
    let [primary_push, request_response, others @ ..] = PROFILES;
    ChannelRegistry::new(primary_push, request_response, &others)
}

/// Builds a registry of every channel, with a sender and a webhook parser for each that is configured.
pub fn build_registry(whatsapp_config: Option<WhatsAppConfig>) -> Result<ChannelRegistry, ChannelError> {
    let mut registry = build_unconfigured_registry();
    if let Some(config) = whatsapp_config {
        let client = Arc::new(whatsapp::WhatsAppClient::new(config)?);
        registry = registry
            .with_sender(whatsapp::PROFILE.id, client.clone())
            .with_webhook_parser(whatsapp::PROFILE.id, client);
    }
    Ok(registry)
}
