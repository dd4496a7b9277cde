//! Transcribes voice notes through an OpenAI-compatible host.

use std::time::Duration;

use reqwest::multipart::{Form, Part};
use secrecy::{ExposeSecret, SecretString};
use tramline_ports::{TranscriptionConfig, TranscriptionError, net};
use tramline_types::value::FileRef;
use url::Url;

use super::ModelConfigError;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_RESPONSE_BYTES: usize = 1 << 20;
/// The same as the length limit of a typed message.
const MAX_TEXT_CHARS: usize = 4096;

pub struct TranscriptionClient {
    name: String,
    endpoint: Url,
    api_key: Option<SecretString>,
    client: reqwest::Client,
}

impl TranscriptionClient {
    /// About 15 minutes of speech at WhatsApp's bit rate.
    pub const MAX_RECORDING_BYTES: usize = 2 << 20;

    pub fn new(config: TranscriptionConfig) -> Result<Self, ModelConfigError> {
        let endpoint = Url::parse(&format!("{}/audio/transcriptions", config.base_url.trim().trim_end_matches('/')))
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or(ModelConfigError::InvalidTranscriptionBaseUrl)?;
        Ok(Self {
            name: config.name,
            endpoint,
            api_key: config.api_key,
            client: net::build_http_client().map_err(ModelConfigError::HttpClient)?,
        })
    }

    /// Transcribes `contents`, the downloaded bytes of `recording`.
    pub async fn transcribe(&self, recording: &FileRef, contents: Vec<u8>) -> Result<String, TranscriptionError> {
        // Hosts detect the audio format from the file extension.
        let part = Part::bytes(contents).file_name(recording.to_safe_name());
        let part = part.mime_str(&recording.mime_type).map_err(|_| TranscriptionError::InvalidMediaType)?;
        let form = Form::new().text("model", self.name.clone()).part("file", part);
        let mut request = self.client.post(self.endpoint.clone()).timeout(REQUEST_TIMEOUT).multipart(form);
        if let Some(api_key) = &self.api_key {
            request = request.bearer_auth(api_key.expose_secret().trim());
        }
        let response = request.send().await.map_err(|error| TranscriptionError::Transport(error.without_url()))?;
        if !response.status().is_success() {
            return Err(TranscriptionError::Status(response.status()));
        }
        let body = net::read_bounded_body(response, MAX_RESPONSE_BYTES).await?;
        let json: serde_json::Value = serde_json::from_slice(&body).unwrap_or_default();
        match json["text"].as_str().map(str::trim) {
            None => Err(TranscriptionError::MissingText),
            Some("") => Err(TranscriptionError::EmptyText),
            Some(text) if text.chars().count() > MAX_TEXT_CHARS => {
                Err(TranscriptionError::TooLong { max_chars: MAX_TEXT_CHARS })
            }
            Some(text) => Ok(text.to_owned()),
        }
    }
}
