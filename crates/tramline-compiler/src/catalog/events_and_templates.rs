//! The `[event.name]` and `[template.name]` sections.

use std::sync::Arc;

use tramline_types::{graph::MessageTemplate, value::ValueType};

use super::{
    Catalog,
    parser::{CatalogParser, suggest_choice},
    placeholders::{PlaceholderScope, TemplateUsage},
    toml_tree::TomlEntry,
    types::TypeDeclarations,
};

/// WhatsApp's limit on a template's quick replies.
const MAX_BUTTONS: usize = 10;

pub fn parse_events_and_templates(
    parser: &mut CatalogParser,
    declarations: &TypeDeclarations,
    root: &TomlEntry,
    catalog: &mut Catalog,
) {
    // Event names were already validated with their record types, so a separate parser discards the duplicate
    // diagnostics.
    let events = CatalogParser::new(parser.source).list_named_entries(root.get("event"));
    for (name, entry) in events {
        match parse_correlation_fields(parser, declarations, &name, entry) {
            Some(fields) => {
                catalog.events.insert(name, fields);
            }
            None => {
                catalog.invalid.insert(name);
            }
        }
    }
    for (name, entry) in parser.list_named_entries(root.get("template")) {
        match parse_message_template(parser, declarations, &name, entry) {
            Some(template) => {
                catalog.templates.insert(name, Arc::new(template));
            }
            None => {
                catalog.invalid.insert(name);
            }
        }
    }
}

/// Parses an event's `about`: the fields that identify its subject.
fn parse_correlation_fields(
    parser: &mut CatalogParser,
    declarations: &TypeDeclarations,
    name: &str,
    entry: &TomlEntry,
) -> Option<Vec<String>> {
    let value_type = ValueType::Record(name.to_owned());
    if declarations.is_invalid(&value_type) {
        return None;
    }
    let record = declarations.types.get(name)?;
    if declarations.contains_matching(&value_type, |value_type| *value_type == ValueType::Secret) {
        let help = "Leave it out, and look it up with a read after the wait.";
        parser.report_error(
            &entry.key_span,
            "secret-shown",
            "an event is stored and traced, so it cannot hold a secret",
            help,
        );
        return None;
    }
    let Some(about_entry) = entry.get("about") else {
        let message = format!("`{name}` does not say what it is about, so one for any order would end a wait");
        let help = "Name the field that tells them apart: about = \"order\". If any will do, write: about = []";
        parser.report_error(&entry.key_span, "missing-key", message, help);
        return None;
    };
    let parse_field = |field_entry: &TomlEntry| {
        let field = parser.parse_text(field_entry)?.to_lowercase();
        let (message, help) = match record.fields.get(&field) {
            Some(ValueType::Optional(_)) => (format!("`{field}` may be missing"), "Name a field with no `?`.".into()),
            Some(_) => return Some(field),
            None => (
                format!("`{name}` has no field `{field}`"),
                suggest_choice(&field, record.fields.keys().map(|key| &**key)),
            ),
        };
        parser.report_error(&field_entry.span, "unknown-field", message, help);
        None
    };
    about_entry.as_list().iter().map(parse_field).collect()
}

fn parse_message_template(
    parser: &mut CatalogParser,
    declarations: &TypeDeclarations,
    name: &str,
    entry: &TomlEntry,
) -> Option<MessageTemplate> {
    let initial_error_count = parser.error_count();
    parser.validate_keys(entry, &["inputs", "language", "text", "buttons"]);
    let input_entries = parser.list_named_entries(entry.get("inputs"));
    let inputs: Vec<(String, ValueType)> = input_entries
        .iter()
        .filter_map(|(name, input)| Some((name.clone(), declarations.parse_item_type(parser, input)?)))
        .collect();
    let scope = PlaceholderScope {
        names: inputs.clone(),
        is_incomplete: inputs.len() < input_entries.len(),
        ..PlaceholderScope::empty(declarations)
    };
    let text = parser.require_entry(entry, "text", "\"Your order {order} is ready.\"");
    let text = text.and_then(|text| scope.parse_text_template(parser, text, TemplateUsage::Exact));
    if let (Some(text), Some(text_entry)) = (&text, entry.get("text"))
        && text.to_string().contains("{1}")
    {
        let help = "Put the input's name in its place, as in {order}. WhatsApp numbers them in order.";
        parser.report_error(
            &parser.find_span(text_entry, "{{1}}"),
            "bad-hole",
            "values are named here, not numbered",
            help,
        );
    }
    let language = parser.require_entry(entry, "language", "\"en_GB\"").and_then(|language_entry| {
        let code = parser.parse_text(language_entry)?.trim().replace('-', "_");
        let is_language_code =
            code.split('_').all(|part| (2..=3).contains(&part.len()) && part.bytes().all(|c| c.is_ascii_alphabetic()));
        if is_language_code {
            Some(code)
        } else {
            parser.report_expected(language_entry, "the code that it was approved under", "\"en_GB\"")
        }
    });
    let buttons = entry.get("buttons").map_or(&[][..], TomlEntry::as_list);
    if let Some(excess) = buttons.get(MAX_BUTTONS) {
        let message = format!("a template has at most {MAX_BUTTONS} buttons");
        parser.report_error(&excess.span, "too-large", message, "List the quick replies that it was approved with.");
    }
    let buttons = buttons.iter().filter_map(|button| Some(parser.parse_text(button)?.trim().to_owned())).collect();
    let is_valid = parser.error_count() == initial_error_count
        && !inputs.iter().any(|(_, value_type)| declarations.is_invalid(value_type));
    is_valid.then_some(MessageTemplate { name: name.to_owned(), language: language?, inputs, text: text?, buttons })
}
