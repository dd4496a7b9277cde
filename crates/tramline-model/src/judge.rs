//! The `judge` call: decides which of a branch's sentences holds.

use serde_json::json;
use tramline_ports::ModelResponse;
use tramline_types::model_call::{JudgeRequest, JudgeResult};

use super::{
    FlatCompletionRequest, ModelClient, build_skipped_response,
    prompt::{LabelSet, quote_text, sanitize_line},
};

const MAX_SENTENCE_BYTES: usize = 1000;
const MAX_LABEL_BYTES: usize = 60;
const MAX_FACT_BYTES: usize = 2000;
const MAX_MESSAGE_BYTES: usize = 1000;
const MAX_MESSAGES: usize = 6;

impl ModelClient {
    pub async fn judge(&self, request: &JudgeRequest) -> ModelResponse<JudgeResult> {
        let response = match request.sentences.as_slice() {
            [] => build_skipped_response("there is no sentence"),
            sentences => {
                let label_set = build_label_set(sentences);
                let flat_request = FlatCompletionRequest {
                    name: "judge",
                    system_prompt: &self.prompts.judge,
                    user_prompt: build_user_prompt(request),
                    fields: json!({ "verdict": label_set.build_schema() }),
                    min_confidence: self.parameters.min_confidence,
                };
                self.complete_and_validate(flat_request, |answer| {
                    label_set.resolve_label(&answer["verdict"]).copied().map(Some)
                })
                .await
            }
        };
        response.map(|verdict| verdict.unwrap_or(JudgeResult::Unknown))
    }
}

fn format_numbered_sentence(index: usize, sentence: &str, max_bytes: usize) -> String {
    format!("{}. {}", index + 1, sanitize_line(&sentence.replace('<', " less than ").replace('"', "'"), max_bytes))
}

fn build_label_set(sentences: &[String]) -> LabelSet<JudgeResult> {
    let sentence_labels = sentences
        .iter()
        .enumerate()
        .map(|(index, text)| (format_numbered_sentence(index, text, MAX_LABEL_BYTES), JudgeResult::Holds(index)));
    LabelSet(
        sentence_labels
            .chain([("none".into(), JudgeResult::NoneHolds), ("unknown".into(), JudgeResult::Unknown)])
            .collect(),
    )
}

fn build_user_prompt(request: &JudgeRequest) -> String {
    let sentences = request
        .sentences
        .iter()
        .enumerate()
        .map(|(index, text)| format_numbered_sentence(index, text, MAX_SENTENCE_BYTES));
    let facts = request
        .facts
        .iter()
        .map(|(name, value)| format!("Fact @{}: {}", name.trim_start_matches('@'), quote_text(value, MAX_FACT_BYTES)));
    let recent_messages = &request.messages[request.messages.len().saturating_sub(MAX_MESSAGES)..];
    let messages = recent_messages.iter().map(|text| format!("Customer: {}", quote_text(text, MAX_MESSAGE_BYTES)));
    ["Statements:".to_owned()].into_iter().chain(sentences).chain(facts).chain(messages).collect::<Vec<_>>().join("\n")
}
