//! The prompt templates, and helpers that embed untrusted text in a prompt: bounded in size, and escaped so that it
//! cannot be read as instructions.

use std::collections::BTreeMap;

use serde_json::{Value as Json, json};

use super::{AnswerError, ModelConfigError};

pub struct PromptTemplates {
    pub dispatch: String,
    pub judge: String,
    pub intake: String,
    pub say: String,
}

impl PromptTemplates {
    pub fn new(texts: &BTreeMap<String, String>) -> Result<Self, ModelConfigError> {
        let load_prompt = |stem: &'static str| {
            let text = texts.get(stem).map_or("", String::as_str);
            match text.trim_start_matches('\u{feff}').trim() {
                "" => Err(ModelConfigError::EmptyPrompt { stem }),
                text => Ok(text.replace("\r\n", "\n")),
            }
        };
        Ok(Self {
            dispatch: load_prompt("dispatch")?,
            judge: load_prompt("judge")?,
            intake: load_prompt("intake")?,
            say: load_prompt("say")?,
        })
    }
}

const ELLIPSIS: &str = "…";

/// Returns `text` as a JSON string of at most `max_bytes`. Long text is truncated in the middle, because a correction
/// usually comes at the end.
pub fn quote_text(text: &str, max_bytes: usize) -> String {
    let mut available_bytes = max_bytes.saturating_sub(2);
    loop {
        let half_length = available_bytes.saturating_sub(ELLIPSIS.len()) / 2;
        let truncated = if text.len() <= available_bytes {
            text.into()
        } else if half_length == 0 {
            String::new()
        } else {
            let prefix = &text[..text.floor_char_boundary(half_length)];
            let suffix = &text[text.ceil_char_boundary(text.len() - half_length)..];
            [prefix, ELLIPSIS, suffix].concat()
        };
        // Local hosts interpret special tokens such as `<|im_end|>` as the end of the customer's turn.
        let quoted = Json::String(truncated).to_string().replace('<', "\\u003c");
        if quoted.len() <= max_bytes || available_bytes == 0 {
            return quoted;
        }
        available_bytes = available_bytes * max_bytes / quoted.len();
    }
}

/// Returns the start of `text` as one line of at most `max_bytes`, without the characters that strict schemas reject in
/// an enum.
pub fn sanitize_line(text: &str, max_bytes: usize) -> String {
    let is_separator =
        |character: char| character.is_whitespace() || character.is_control() || "\"\\<".contains(character);
    let prefix = &text[..text.floor_char_boundary(max_bytes * 2 + 16)];
    let line = prefix.split(is_separator).filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
    if line.len() <= max_bytes {
        return line;
    }
    match max_bytes.checked_sub(ELLIPSIS.len()) {
        Some(available_bytes) => [&line[..line.floor_char_boundary(available_bytes)], ELLIPSIS].concat(),
        None => String::new(),
    }
}

/// The labels that a model may answer with, each with the value that it maps to.
pub struct LabelSet<T>(pub Vec<(String, T)>);

impl<T> LabelSet<T> {
    pub fn build_schema(&self) -> Json {
        json!({ "type": "string", "enum": self.0.iter().map(|(label, _)| label).collect::<Vec<_>>() })
    }

    pub fn resolve_label(&self, answer: &Json) -> Result<&T, AnswerError> {
        // Some hosts enforce an enum's values but not their case.
        let is_case_insensitive_match =
            |label: &str| answer.as_str().is_some_and(|answer| answer.eq_ignore_ascii_case(label));
        let entry = self.0.iter().find(|(label, _)| answer == label);
        let entry = entry.or_else(|| self.0.iter().find(|(label, _)| is_case_insensitive_match(label)));
        entry.map(|(_, value)| value).ok_or(AnswerError::UnknownLabel)
    }

    pub fn resolve_labels(&self, answer: &Json) -> Result<Vec<&T>, AnswerError> {
        answer.as_array().ok_or(AnswerError::NotList)?.iter().map(|label| self.resolve_label(label)).collect()
    }
}
