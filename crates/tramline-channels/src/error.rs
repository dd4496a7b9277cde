//! Errors in constructing a channel's client.

/// The message names the invalid setting, and never quotes its value.
#[derive(Debug, thiserror::Error)]
pub enum ChannelError {
    #[error("{channel_name}'s `{setting}` is empty")]
    EmptySetting { channel_name: &'static str, setting: &'static str },
    #[error("{channel_name}'s `{setting}` must be {expected}")]
    InvalidSetting { channel_name: &'static str, setting: &'static str, expected: &'static str },
    #[error("{channel_name}'s `{setting}` must be a web address such as {example}")]
    InvalidUrl { channel_name: &'static str, setting: &'static str, example: &'static str },
    #[error("{channel_name}'s `{setting}` holds a line break or a control character")]
    InvalidHeaderValue { channel_name: &'static str, setting: &'static str },
    #[error(transparent)]
    InvalidSigningKey(#[from] hmac::digest::InvalidLength),
    #[error("cannot make an HTTP client: {0}")]
    HttpClient(reqwest::Error),
}
