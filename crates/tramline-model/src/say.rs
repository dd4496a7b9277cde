//! The `say` call: phrases the author's text in the business's voice. A phrasing is accepted only if it preserves the
//! text's invariants.

use serde_json::json;
use tramline_nlu::check_phrasing;
use tramline_ports::ModelResponse;
use tramline_types::model_call::SayRequest;

use super::{AnswerError, FlatCompletionRequest, ModelClient, build_skipped_response, prompt::quote_text};

/// Longer text is sent as written.
const MAX_TEXT_BYTES: usize = 2000;
const MAX_VOICE_BYTES: usize = 1000;
const MAX_LANGUAGE_BYTES: usize = 40;

impl ModelClient {
    /// Returns a phrased template with the same `@names` as the request's text.
    pub async fn say(&self, request: &SayRequest) -> ModelResponse<Option<String>> {
        if request.text.len() > MAX_TEXT_BYTES || request.text.trim().is_empty() {
            return build_skipped_response("the text is empty or too long");
        }
        let variables: String =
            request.variables.iter().map(|(name, type_name)| format!("@{name} is {type_name}\n")).collect();
        let voice = quote_text(&request.voice, MAX_VOICE_BYTES);
        let language = quote_text(&request.language, MAX_LANGUAGE_BYTES);
        let flat_request = FlatCompletionRequest {
            name: "say",
            system_prompt: &self.prompts.say,
            user_prompt: format!(
                "Voice: {voice}\nLanguage (BCP 47): {language}\n{variables}Message: {}",
                json!(request.text)
            ),
            fields: json!({ "text": { "type": "string" } }),
            // Many phrasings are valid, so no single one has a high probability.
            min_confidence: None,
        };
        self.complete_and_validate(flat_request, |answer| {
            let phrased = answer["text"].as_str().ok_or(AnswerError::NotText)?.trim();
            check_phrasing(&request.text, phrased, &request.language)?;
            Ok(Some(phrased.to_owned()))
        })
        .await
    }
}
