//! The `[channels.whatsapp]` settings.

use secrecy::SecretString;
use serde::Deserialize;

#[derive(Clone, Debug, Deserialize)]
// The `expecting` text appears in settings diagnostics.
#[serde(deny_unknown_fields, expecting = "struct Config")]
pub struct WhatsAppConfig {
    pub phone_number_id: String,
    #[serde(default = "get_default_api_url")]
    pub api_url: String,
    pub access_token: SecretString,
    pub app_secret: SecretString,
    pub verify_token: SecretString,
    #[serde(default = "get_default_messages_per_second")]
    pub messages_per_second: u32,
    /// The size limit for a customer's file that is forwarded or shown to staff.
    #[serde(rename = "largest_file_bytes", default = "get_default_max_file_bytes")]
    pub max_file_bytes: usize,
}

impl WhatsAppConfig {
    pub const DEFAULT_API_URL: &str = "https://graph.facebook.com/v26.0";
}

fn get_default_api_url() -> String {
    WhatsAppConfig::DEFAULT_API_URL.into()
}

fn get_default_max_file_bytes() -> usize {
    16 << 20
}

fn get_default_messages_per_second() -> u32 {
    80
}
