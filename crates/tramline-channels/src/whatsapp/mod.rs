//! The WhatsApp Cloud API channel: its profile, and a client for one business number.

mod attachment;
mod content;
mod errors;
mod inbound;
mod lenient_json;
mod media;
mod outbound;
mod preview;
mod probe;
mod rate_limiter;
mod sender;
#[cfg(test)]
mod tests;
mod text;
mod titles;
mod webhook;

use std::time::Duration;

use hmac::{Hmac, KeyInit};
use reqwest::header::HeaderValue;
use secrecy::{ExposeSecret, SecretString};
use sha2::Sha256;
use tramline_ports::{ChannelId, ChannelProfile, DeliveryMode, IdentityKeys, WhatsAppConfig, net};
use url::Url;

use crate::ChannelError;
use rate_limiter::RateLimiter;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_RESPONSE_BYTES: usize = 64 * 1024;

pub static PROFILE: ChannelProfile = ChannelProfile {
    id: ChannelId::new("whatsapp"),
    display_name: "WhatsApp",
    settings_table: "whatsapp",
    delivery_mode: DeliveryMode::Push,
    has_service_window: true,
    max_options: outbound::MAX_LIST_ROWS,
    can_share_phone: true,
    supports_templates: true,
    identity_keys: IdentityKeys::UserIdAndPhone,
    reply_splitter: Some(outbound::split_reply),
    preview_builder: Some(preview::build_previews),
};

/// The `MessageSender` and `WebhookParser` for one business number.
pub struct WhatsAppClient {
    phone_number_id: String,
    messages_url: Url,
    authorization: HeaderValue,
    /// Keyed with the app secret.
    signer: Hmac<Sha256>,
    verify_token: SecretString,
    http_client: reqwest::Client,
    rate_limiter: RateLimiter,
    max_file_bytes: usize,
}

impl WhatsAppClient {
    pub fn new(config: WhatsAppConfig) -> Result<Self, ChannelError> {
        let channel_name = PROFILE.display_name;
        let phone_number_id = require_non_empty("phone_number_id", &config.phone_number_id)?;
        if !phone_number_id.bytes().all(|byte| byte.is_ascii_digit()) {
            let expected = "digits: the id that Meta shows, not the number";
            return Err(ChannelError::InvalidSetting { channel_name, setting: "phone_number_id", expected });
        }
        if config.messages_per_second == 0 {
            let expected = "at least 1";
            return Err(ChannelError::InvalidSetting { channel_name, setting: "messages_per_second", expected });
        }
        let api_url = config.api_url.trim().trim_end_matches('/');
        let messages_url = Url::parse(&format!("{api_url}/{phone_number_id}/messages"))
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or(ChannelError::InvalidUrl {
                channel_name,
                setting: "api_url",
                example: WhatsAppConfig::DEFAULT_API_URL,
            })?;
        let access_token = require_non_empty("access_token", config.access_token.expose_secret())?;
        let mut authorization = HeaderValue::try_from(format!("Bearer {access_token}"))
            .map_err(|_| ChannelError::InvalidHeaderValue { channel_name, setting: "access_token" })?;
        authorization.set_sensitive(true);
        let app_secret = require_non_empty("app_secret", config.app_secret.expose_secret())?;
        Ok(Self {
            phone_number_id: phone_number_id.to_owned(),
            messages_url,
            authorization,
            signer: Hmac::new_from_slice(app_secret.as_bytes())?,
            verify_token: require_non_empty("verify_token", config.verify_token.expose_secret())?.into(),
            http_client: net::build_http_client().map_err(ChannelError::HttpClient)?,
            rate_limiter: RateLimiter::new(config.messages_per_second),
            max_file_bytes: config.max_file_bytes,
        })
    }
}

/// Returns `value` without surrounding whitespace, or an error if nothing remains.
fn require_non_empty<'a>(setting: &'static str, value: &'a str) -> Result<&'a str, ChannelError> {
    match value.trim() {
        "" => Err(ChannelError::EmptySetting { channel_name: PROFILE.display_name, setting }),
        value => Ok(value),
    }
}
