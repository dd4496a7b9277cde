//! The configuration of the model client.

use std::{collections::BTreeMap, fmt, time::Duration};

use secrecy::SecretString;
use serde::Deserialize;

#[derive(Clone)]
pub struct ModelConfig {
    pub name: String,
    pub base_url: String,
    pub api_key: Option<SecretString>,
    /// The timeout for one call, including retries.
    pub timeout: Duration,
    pub parameters: ModelParameters,
    /// Prompt texts by file stem. The client needs `dispatch`, `judge`, `intake` and `say`.
    pub prompts: BTreeMap<String, String>,
}

/// Omits `base_url`, which can contain credentials.
impl fmt::Debug for ModelConfig {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("ModelConfig")
            .field("name", &self.name)
            .field("api_key", &self.api_key)
            .field("timeout", &self.timeout)
            .field("parameters", &self.parameters)
            .finish_non_exhaustive()
    }
}

#[derive(Clone)]
pub struct TranscriptionConfig {
    pub name: String,
    pub base_url: String,
    pub api_key: Option<SecretString>,
}

/// The defaults send no parameter that a reasoning model rejects.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default)]
pub struct ModelParameters {
    pub temperature: Option<f64>,
    pub reasoning_effort: Option<String>,
    /// Hidden reasoning tokens count towards this limit, so it is far above the length of any answer.
    #[serde(rename = "token_cap")]
    pub max_tokens: u32,
    #[serde(rename = "token_cap_field")]
    pub max_tokens_field: MaxTokensField,
    /// An answer that contains a token with a lower probability is treated as unknown. Requires a host that returns
    /// `logprobs`.
    #[serde(rename = "least_confidence")]
    pub min_confidence: Option<f64>,
    #[serde(rename = "most_in_flight")]
    pub max_concurrent_calls: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MaxTokensField {
    MaxCompletionTokens,
    MaxTokens,
}

impl MaxTokensField {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::MaxCompletionTokens => "max_completion_tokens",
            Self::MaxTokens => "max_tokens",
        }
    }
}

impl Default for ModelParameters {
    fn default() -> Self {
        Self {
            temperature: None,
            reasoning_effort: None,
            max_tokens: 4096,
            max_tokens_field: MaxTokensField::MaxCompletionTokens,
            min_confidence: None,
            max_concurrent_calls: 4096,
        }
    }
}
