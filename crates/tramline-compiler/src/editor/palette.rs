//! Completions after a `/`: the commands, the catalog's actions and the other procedures.

use serde::Serialize;
use tramline_types::{graph::Action, value::ValueType};
use utoipa::ToSchema;

use super::{DocumentSummary, ParameterSummary};
use crate::catalog::Catalog;

/// Each command's label, description and snippet.
const COMMANDS: &[(&str, &str, &str)] = &[
    ("/ask text", "Ask for an answer in the customer's words", "/ask text @${answer}"),
    ("/ask yes/no", "Ask for a yes or a no", "/ask yes/no @${answer}"),
    ("/ask number", "Ask for a whole number", "/ask whole number @${number} from ${least} to ${most}"),
    ("/ask date", "Ask for a date", "/ask date @${day}"),
    ("/ask email", "Ask for an email address", "/ask email @${email}"),
    ("/ask file", "Ask for a photo or a document", "/ask file @${file}"),
    ("/ask location", "Ask where the customer is", "/ask location @${place}"),
    ("/ask pick", "Offer the items of a list", "/ask pick @${item} from @${list}"),
    ("/ask pick words", "Offer your own options", "/ask pick @${choice} from \"${One}\", \"${Another}\""),
    ("/attach image", "Send a picture, under the text before it", "/attach image \"${https://}\""),
    ("/attach document", "Send a file", "/attach document \"${https://}\" as \"${Name.pdf}\""),
    ("/attach link", "Send a button that opens a web page", "/attach link \"${https://}\" as \"${Open}\""),
    ("/set", "Set a variable", "/set @${variable} to ${value}"),
    ("/add", "Add an item to a list", "/add @${item} to @${list}"),
    ("/remove", "Take an item out of a list", "/remove @${item} from @${list}"),
    ("/run", "Set a variable by code", "/run `${code}` -> @${result} as ${number}"),
    ("/wait", "Pause for a while", "/wait ${2 hours}"),
    ("/wait until", "Pause until a time", "/wait until @${when}"),
    ("/schedule", "Start a procedure later", "/schedule ${procedure} at @${when} as \"${key}\""),
    ("/unschedule", "Cancel what was scheduled", "/unschedule \"${key}\""),
    ("/verify", "In a rule: it holds if this test is true", "/verify ${test}"),
    ("/holds", "In a rule: it holds", "/holds"),
    ("/fails", "In a rule: it does not hold", "/fails"),
    ("/goto", "Jump to another step", "/goto step ${number}"),
    ("/handoff", "Pass the conversation to a person", "/handoff ${reason}"),
    ("/stop", "Finish, with any procedure that called this one", "/stop"),
    ("/end", "Finish", "/end"),
];

#[derive(Debug, Serialize, ToSchema)]
pub struct PaletteEntry {
    pub kind: PaletteKind,
    /// Starts with the `/`.
    pub label: String,
    pub detail: String,
    /// The text to insert, with `${name}` for each placeholder.
    pub snippet: String,
    pub inputs: Vec<PaletteInput>,
    pub returns: Option<String>,
}

#[derive(Debug, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum PaletteKind {
    Command,
    Read,
    Write,
    Call,
    Require,
    Skill,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct PaletteInput {
    pub name: String,
    /// Null if the type is inferred from the first call.
    #[serde(rename = "type")]
    pub type_name: Option<String>,
}

pub fn build_palette<'s>(
    catalog: &Catalog,
    procedures: impl Iterator<Item = (&'s str, &'s DocumentSummary)>,
) -> Vec<PaletteEntry> {
    let calls = procedures.map(|(name, summary)| {
        let (kind, keyword) =
            if summary.is_rule { (PaletteKind::Require, "require") } else { (PaletteKind::Call, "call") };
        let label = format!("/{keyword} {name}");
        let inputs: Vec<_> = summary
            .parameters
            .iter()
            .cloned()
            .map(|ParameterSummary { name, type_name }| PaletteInput { name, type_name })
            .collect();
        PaletteEntry {
            kind,
            detail: summary.title.clone().unwrap_or_default(),
            snippet: build_snippet(&label, &inputs, &summary.returns),
            returns: Some(summary.returns.join(", ")).filter(|names| !names.is_empty()),
            label,
            inputs,
        }
    });
    let skills = catalog.skills.iter().filter_map(|(name, skill)| {
        let skill = skill.as_ref()?;
        let label = format!("/skill {name}");
        let inputs = build_inputs(&skill.inputs);
        let results = Vec::from_iter(skill.returns.iter().map(|(name, _)| name.clone()));
        Some(PaletteEntry {
            kind: PaletteKind::Skill,
            detail: "Does what was learned from staff".into(),
            snippet: build_snippet(&label, &inputs, &results),
            returns: Some(results.join(", ")).filter(|names| !names.is_empty()),
            label,
            inputs,
        })
    });
    let build_command_entry = |label: String, detail: &str, snippet, inputs| PaletteEntry {
        kind: PaletteKind::Command,
        label,
        detail: detail.into(),
        snippet,
        inputs,
        returns: None,
    };
    let commands = COMMANDS
        .iter()
        .map(|&(label, detail, snippet)| build_command_entry(label.into(), detail, snippet.into(), Vec::new()));
    let templates = catalog.templates.iter().map(|(name, template)| {
        let label = format!("/send {name}");
        let inputs = build_inputs(&template.inputs);
        build_command_entry(label.clone(), "Send an approved template", build_snippet(&label, &inputs, &[]), inputs)
    });
    let events = catalog.events.iter().map(|(name, correlation_fields)| {
        let placeholders: Vec<String> = correlation_fields.iter().map(|field| format!("@${{{field}}}")).collect();
        let about_clause =
            if placeholders.is_empty() { String::new() } else { format!(" about {}", placeholders.join(", ")) };
        let snippet = format!("/wait for {name}{about_clause} -> @${{event}}, give up after ${{12 hours}}");
        build_command_entry(format!("/wait for {name}"), "Pause until another system posts this", snippet, Vec::new())
    });
    let commands = commands.chain(templates).chain(events);
    commands
        .chain(catalog.actions.values().map(|action| build_action_entry(action)))
        .chain(calls)
        .chain(skills)
        .collect()
}

fn build_inputs(inputs: &[(String, ValueType)]) -> Vec<PaletteInput> {
    inputs
        .iter()
        .map(|(name, value_type)| PaletteInput { name: name.clone(), type_name: Some(value_type.to_string()) })
        .collect()
}

fn build_action_entry(action: &Action) -> PaletteEntry {
    let (kind, keyword, detail) = match action.as_write() {
        Some(write) if write.confirm.is_some() => (PaletteKind::Write, "write", "Changes something, after a yes"),
        Some(_) => (PaletteKind::Write, "write", "Changes something, without asking"),
        None => (PaletteKind::Read, "read", "Looks something up"),
    };
    let label = format!("/{keyword} {}", action.name);
    let inputs = build_inputs(&action.inputs);
    let results: Vec<String> = action.returns.iter().map(|_| action.name.clone()).collect();
    let snippet = build_snippet(&label, &inputs, &results);
    let returns = action.returns.as_ref().map(ToString::to_string);
    PaletteEntry { kind, label, detail: detail.into(), snippet, inputs, returns }
}

fn build_snippet(label: &str, inputs: &[PaletteInput], results: &[String]) -> String {
    let format_placeholders = |prefix: &str, names: Vec<&String>| {
        let placeholders: Vec<String> = names.iter().map(|name| format!("@${{{name}}}")).collect();
        if placeholders.is_empty() { String::new() } else { format!(" {prefix} {}", placeholders.join(", ")) }
    };
    let inputs = format_placeholders("for", inputs.iter().map(|input| &input.name).collect());
    format!("{label}{inputs}{}", format_placeholders("->", results.iter().collect()))
}
