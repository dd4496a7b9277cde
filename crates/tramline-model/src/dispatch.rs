//! The `dispatch` call: classifies a message as commands from a closed set.

use serde_json::{Value as Json, json};
use tramline_ports::ModelResponse;
use tramline_types::model_call::{DispatchCommand, DispatchRequest};

use super::{
    AnswerError, FlatCompletionRequest, ModelClient,
    prompt::{LabelSet, quote_text, sanitize_line},
};

/// The size limit of the whole prompt, including the built-in instructions.
const MAX_PROMPT_BYTES: usize = 2480;
/// A workspace's own instructions count only up to this size, so that longer ones do not displace the rest of the
/// prompt.
const MAX_COUNTED_INSTRUCTION_BYTES: usize = 1000;
const MAX_MESSAGE_BYTES: usize = 500;
const MAX_QUESTION_BYTES: usize = 200;
const MAX_NAME_BYTES: usize = 28;
const MAX_PROCEDURES: usize = 10;
const MAX_ANSWERS: usize = 8;
const MAX_OTHER_INTENTS: usize = 3;
const UNCLEAR_LABEL: &str = "unclear";
const OPEN_QUESTION_COMMANDS: [(&str, DispatchCommand); 3] =
    [("answer", DispatchCommand::Answer), ("back", DispatchCommand::Back), ("refuse", DispatchCommand::Refuse)];
const GLOBAL_COMMANDS: [(&str, DispatchCommand); 7] = [
    ("stop", DispatchCommand::Stop),
    ("repeat", DispatchCommand::Repeat),
    ("wait", DispatchCommand::Wait),
    ("options", DispatchCommand::Options),
    ("person", DispatchCommand::Handoff),
    ("small_talk", DispatchCommand::Chitchat),
    ("out_of_scope", DispatchCommand::OutOfScope),
];

impl ModelClient {
    /// Classifies the message. The answer is empty if the meaning is unknown.
    pub async fn dispatch(&self, request: &DispatchRequest) -> ModelResponse<Vec<DispatchCommand>> {
        let procedures = build_entries(&request.procedures[..request.procedures.len().min(MAX_PROCEDURES)]);
        let answers = build_entries(&request.answers[request.answers.len().saturating_sub(MAX_ANSWERS)..]);
        let label_set = build_label_set(request.question.is_some(), &procedures, &answers);
        let max_bytes = MAX_PROMPT_BYTES - self.prompts.dispatch.len().min(MAX_COUNTED_INSTRUCTION_BYTES);
        let flat_request = FlatCompletionRequest {
            name: "dispatch",
            system_prompt: &self.prompts.dispatch,
            user_prompt: build_user_prompt(request, &procedures, &answers, max_bytes),
            // Given only a list field, a small model fills it with the whole shortlist. So the schema asks for one
            // intent, then for a count.
            fields: json!({
                "intent": label_set.build_schema(),
                "count": { "type": "string", "enum": ["one", "several", "either"] },
                "others": { "type": "array", "items": label_set.build_schema(), "maxItems": MAX_OTHER_INTENTS },
            }),
            min_confidence: self.parameters.min_confidence,
        };
        self.complete_and_validate(flat_request, |answer| parse_commands(&label_set, answer).map(Some))
            .await
            .map(Option::unwrap_or_default)
    }
}

/// A procedure and the description of when it applies, or an earlier answer and its value.
struct DispatchPromptEntry<'a> {
    label: String,
    name: &'a str,
    text: &'a str,
}

fn build_entries(pairs: &[(String, String)]) -> Vec<DispatchPromptEntry<'_>> {
    let is_reserved = |name: &str| {
        name == UNCLEAR_LABEL || OPEN_QUESTION_COMMANDS.iter().chain(&GLOBAL_COMMANDS).any(|(label, _)| *label == name)
    };
    let build_label = |index: usize, name: &str| match sanitize_line(name, MAX_NAME_BYTES) {
        label if label == name && !is_reserved(name) => label,
        _ => format!("{}#{index}", sanitize_line(name, MAX_NAME_BYTES - 2)),
    };
    pairs
        .iter()
        .enumerate()
        .map(|(index, (name, text))| DispatchPromptEntry { label: build_label(index, name), name, text })
        .collect()
}

fn build_label_set(
    has_open_question: bool,
    procedures: &[DispatchPromptEntry],
    answers: &[DispatchPromptEntry],
) -> LabelSet<Option<DispatchCommand>> {
    let question_commands: &[_] = if has_open_question { &OPEN_QUESTION_COMMANDS } else { &[] };
    let builtin_commands =
        question_commands.iter().cloned().chain(GLOBAL_COMMANDS).map(|(label, command)| (label.into(), command));
    let starts = procedures.iter().map(|entry| (entry.label.clone(), DispatchCommand::Start(entry.name.into())));
    let changes =
        answers.iter().map(|entry| (format!("change:{}", entry.label), DispatchCommand::Change(entry.name.into())));
    let commands = builtin_commands.chain(starts).chain(changes).map(|(label, command)| (label, Some(command)));
    LabelSet(commands.chain([(UNCLEAR_LABEL.into(), None)]).collect())
}

/// Truncates the descriptions to share the part of `max_bytes` that the names, the question and the message leave.
fn build_user_prompt(
    request: &DispatchRequest,
    procedures: &[DispatchPromptEntry],
    answers: &[DispatchPromptEntry],
    max_bytes: usize,
) -> String {
    let question =
        request.question.as_deref().map_or("none".into(), |question| quote_text(question, MAX_QUESTION_BYTES));
    let footer = format!("Open question: {question}\nMessage: {}", quote_text(&request.message, MAX_MESSAGE_BYTES));
    let format_section =
        |title: &str, lines: String| if lines.is_empty() { lines } else { format!("{title}:\n{lines}") };
    let format_prompt = |max_entry_bytes: usize| {
        let starts = procedures
            .iter()
            .map(|entry| format!("- {}: {}\n", entry.label, sanitize_line(entry.text, max_entry_bytes)));
        let changes = answers
            .iter()
            .map(|entry| format!("- {}: {}\n", entry.label, quote_text(entry.text, max_entry_bytes.min(60))));
        [
            format_section("Procedures", starts.collect()),
            format_section("Earlier answers", changes.collect()),
            footer.clone(),
        ]
        .concat()
    };
    let entry_byte_limits = [240, 160, 120, 100, 85, 70, 60, 50, 40, 30, 20, 10];
    entry_byte_limits
        .into_iter()
        .map(format_prompt)
        .find(|user_prompt| user_prompt.len() <= max_bytes)
        .unwrap_or_else(|| format_prompt(0))
}

fn parse_commands(
    label_set: &LabelSet<Option<DispatchCommand>>,
    answer: &Json,
) -> Result<Vec<DispatchCommand>, AnswerError> {
    let first = label_set.resolve_label(&answer["intent"])?;
    let others = label_set.resolve_labels(&answer["others"])?;
    if others.len() > MAX_OTHER_INTENTS {
        return Err(AnswerError::TooManyCommands);
    }
    let mut commands: Vec<DispatchCommand> = Vec::new();
    for command in [first].into_iter().chain(others).flatten() {
        if !commands.contains(command) {
            commands.push(command.clone());
        }
    }
    let get_procedure_name = |command: &DispatchCommand| match command {
        DispatchCommand::Start(name) => Some(name.clone()),
        _ => None,
    };
    Ok(match answer["count"].as_str() {
        Some("one") => first.iter().cloned().collect(),
        Some("several") => commands,
        Some("either") if commands.len() < 2 => commands,
        // Only procedures can be offered to the customer as a choice.
        Some("either") => match commands.iter().map(get_procedure_name).collect() {
            Some(names) => vec![DispatchCommand::Ambiguous(names)],
            None => Vec::new(),
        },
        _ => return Err(AnswerError::UnknownCount),
    })
}
