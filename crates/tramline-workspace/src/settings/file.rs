//! The tables of `tramline.toml`, as deserialized.
//!
//! Type errors quote the name of a struct. `expecting` keeps that text stable where the struct has been renamed.

use std::collections::BTreeMap;

use secrecy::SecretString;
use serde::{Deserialize, de::IgnoredAny};
use toml::Spanned;
use tramline_ports::{ModelParameters, WhatsAppConfig};
use tramline_types::{
    business::{Limits, OpeningHours},
    language::SystemMessage,
    value::Period,
};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SettingsFile {
    pub business: BusinessTable,
    pub model: ModelTable,
    pub transcription: Option<TranscriptionTable>,
    pub channels: ChannelsTable,
    pub api: Option<TokenTable>,
    pub handoff: Option<HandoffTable>,
    pub store: Option<StoreTable>,
    pub limits: Option<Spanned<Limits>>,
    pub hours: OpeningHours,
    #[serde(rename = "sentences")]
    pub system_messages: BTreeMap<String, BTreeMap<SystemMessage, Spanned<String>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct BusinessTable {
    pub name: String,
    pub voice: String,
    pub language: Option<Spanned<String>>,
    #[serde(rename = "also_speaks")]
    pub other_languages: Option<Vec<Spanned<String>>>,
    pub timezone: Option<Spanned<String>>,
    pub currency: Option<Spanned<String>>,
    pub staff_template: Option<Spanned<String>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ModelTable {
    pub name: Option<String>,
    pub base_url: Option<String>,
    pub api_key: Option<SecretString>,
    #[serde(rename = "deadline")]
    pub timeout: Option<Period>,
    #[serde(flatten)]
    pub parameters: ModelParameters,
    #[serde(flatten)]
    pub unknown_keys: BTreeMap<String, IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "struct Channels")]
pub struct ChannelsTable {
    pub whatsapp: Option<WhatsAppConfig>,
    pub http: Option<TokenTable>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TranscriptionTable {
    pub name: String,
    pub base_url: Option<String>,
    pub api_key: Option<SecretString>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "struct Token")]
pub struct TokenTable {
    pub token: Spanned<SecretString>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "struct Handoff")]
pub struct HandoffTable {
    pub webhook: Spanned<String>,
    pub token: Option<SecretString>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StoreTable {
    pub url: String,
}
