//! The chat completion response, parsed leniently because compatible hosts differ.

use serde::Deserialize;
use serde_json::Value as Json;

use super::ModelError;

#[derive(Deserialize)]
pub struct Completion {
    choices: Vec<CompletionChoice>,
    #[serde(default)]
    usage: Json,
}

#[derive(Deserialize)]
struct CompletionChoice {
    message: CompletionMessage,
    finish_reason: Option<String>,
    logprobs: Option<Logprobs>,
}

#[derive(Deserialize)]
struct CompletionMessage {
    content: Option<String>,
    refusal: Option<String>,
}

#[derive(Deserialize)]
struct Logprobs {
    content: Option<Vec<TokenLogprob>>,
}

#[derive(Deserialize)]
struct TokenLogprob {
    token: String,
    logprob: f64,
}

#[derive(Default)]
pub struct TokenCounts {
    pub prompt: u32,
    pub completion: u32,
}

impl Completion {
    pub fn get_token_counts(&self) -> TokenCounts {
        let get_count = |name: &str| self.usage[name].as_u64().and_then(|count| count.try_into().ok()).unwrap_or(0);
        TokenCounts { prompt: get_count("prompt_tokens"), completion: get_count("completion_tokens") }
    }

    pub fn into_answer(self, min_confidence: Option<f64>) -> Result<Json, ModelError> {
        let CompletionChoice { message, finish_reason, logprobs } =
            self.choices.into_iter().next().ok_or(ModelError::Malformed)?;
        if message.refusal.is_some_and(|refusal| !refusal.is_empty()) {
            return Err(ModelError::Refused);
        }
        match finish_reason.as_deref() {
            Some("content_filter") => return Err(ModelError::Refused),
            Some("length") => return Err(ModelError::Truncated),
            _ => {}
        }
        let answer = serde_json::from_str(&message.content.unwrap_or_default()).map_err(|_| ModelError::Malformed)?;
        if let Some(threshold) = min_confidence {
            let tokens = logprobs.and_then(|logprobs| logprobs.content).filter(|tokens| !tokens.is_empty());
            let confidence = compute_confidence(&tokens.ok_or(ModelError::NoLogprobs)?);
            if confidence < threshold {
                return Err(ModelError::LowConfidence(confidence));
            }
        }
        Ok(Json::Object(answer))
    }
}

/// Returns the probability of the least likely token in the field values. Keys and punctuation are excluded, because
/// the schema forces them.
fn compute_confidence(tokens: &[TokenLogprob]) -> f64 {
    let mut scanner = JsonScanner::default();
    let mut min_logprob = 0.0_f64;
    for token in tokens {
        for character in token.token.chars() {
            scanner.consume_character(character);
            if scanner.is_in_value && character.is_alphanumeric() {
                min_logprob = min_logprob.min(token.logprob);
            }
        }
    }
    min_logprob.exp()
}

/// Tracks the position in the text of a flat JSON object.
#[derive(Default)]
struct JsonScanner {
    is_in_value: bool,
    is_in_list: bool,
    is_in_string: bool,
    is_escaped: bool,
}

impl JsonScanner {
    fn consume_character(&mut self, character: char) {
        match character {
            _ if self.is_escaped => self.is_escaped = false,
            '\\' => self.is_escaped = true,
            '"' => self.is_in_string = !self.is_in_string,
            _ if self.is_in_string => {}
            '[' | ']' => self.is_in_list = character == '[',
            ':' => self.is_in_value = true,
            ',' => self.is_in_value = self.is_in_list,
            _ => {}
        }
    }
}
