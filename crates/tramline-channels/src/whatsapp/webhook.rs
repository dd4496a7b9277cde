//! Authenticates Meta's webhook requests.

use std::collections::HashMap;

use hmac::Mac;
use reqwest::header::HeaderMap;
use secrecy::ExposeSecret;
use subtle::ConstantTimeEq;
use tramline_ports::{ChannelEvent, WebhookError, WebhookParser};

use super::{WhatsAppClient, inbound};

const SIGNATURE_HEADER: &str = "x-hub-signature-256";

impl WebhookParser for WhatsAppClient {
    fn verify_subscription(&self, query: &HashMap<String, String>) -> Result<String, WebhookError> {
        let get_parameter = |name: &str| query.get(name).map_or("", String::as_str);
        let expected_token = self.verify_token.expose_secret().as_bytes();
        let is_token_valid = bool::from(get_parameter("hub.verify_token").as_bytes().ct_eq(expected_token));
        if get_parameter("hub.mode") != "subscribe" || !is_token_valid {
            return Err(WebhookError::InvalidVerifyToken);
        }
        Ok(get_parameter("hub.challenge").to_owned())
    }

    fn verify_signature(&self, headers: &HeaderMap, body: &[u8]) -> Result<(), WebhookError> {
        let signature = parse_signature(headers).ok_or(WebhookError::InvalidSignature)?;
        self.signer.clone().chain_update(body).verify_slice(&signature).map_err(|_| WebhookError::InvalidSignature)
    }

    fn parse_events(&self, body: &[u8]) -> Result<Vec<ChannelEvent>, WebhookError> {
        inbound::parse_envelope(&String::from_utf8_lossy(body), &self.phone_number_id)
    }
}

fn parse_signature(headers: &HeaderMap) -> Option<[u8; 32]> {
    let hex_digest = headers.get(SIGNATURE_HEADER)?.to_str().ok()?.strip_prefix("sha256=")?;
    let mut signature = [0; 32];
    hex::decode_to_slice(hex_digest, &mut signature).ok()?;
    Some(signature)
}
