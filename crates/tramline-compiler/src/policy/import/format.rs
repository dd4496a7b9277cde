//! Formats names, values and prose for a document, escaping imported text so that it cannot become syntax.

use serde_json::Value as Json;

/// A list is formatted as its items, joined by commas.
pub fn format_literal(threshold: &Json, type_name: &str) -> String {
    let to_plain_text = |item: &Json| item.as_str().map_or_else(|| item.to_string(), str::to_owned);
    let text = match threshold {
        Json::Bool(is_yes) => return if *is_yes { "yes" } else { "no" }.into(),
        Json::Array(items) => items.iter().map(to_plain_text).collect::<Vec<_>>().join(", "),
        other => to_plain_text(other),
    };
    let is_number = type_name == "number" && text.parse::<serde_json::Number>().is_ok();
    if is_number { text } else { format!("\"{}\"", escape_text(&text)) }
}

/// Formats `description` as one line, converting `{input}` to a variable for each of `inputs`.
pub fn format_description(description: &str, inputs: &[&str]) -> String {
    let mut text = escape_text(&description.replace("**", ""));
    for input in inputs {
        let placeholder = format!("{{{input}}}");
        let variable = format!("@{input}");
        text = text.replace(&format!("'{placeholder}'"), &variable).replace(&placeholder, &variable);
    }
    text.replace(['{', '}'], "")
}

/// Escapes `text` so that it cannot end a quotation, or be parsed as a variable or code.
fn escape_text(text: &str) -> String {
    to_single_line(text).replace('\\', "").replace(['"', '“', '”', '„', '`'], "'").replace('@', "\\@")
}

pub fn to_single_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

pub fn humanize_name(name: &str) -> String {
    name.replace('_', " ")
}

pub fn format_title(name: &str) -> String {
    let (first, remainder) = name.split_at_checked(1).unwrap_or_default();
    first.to_uppercase() + humanize_name(remainder).as_str()
}

/// Returns `prefix` followed by the comma-separated `items`, or an empty string if there are none.
pub fn format_list(prefix: &str, items: impl Iterator<Item = String>) -> String {
    let mut text = String::new();
    for item in items {
        text.push_str(if text.is_empty() { prefix } else { ", " });
        text.push_str(&item);
    }
    text
}

pub fn format_numbered_steps(steps: Vec<String>) -> String {
    (1..).zip(steps).map(|(number, step): (u32, _)| format!("{number}. {}\n", step.replace('\n', "\n   "))).collect()
}
