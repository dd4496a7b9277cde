//! Parses a request's `body`, `form` or `multipart`.

use tramline_types::{
    graph::{BodySpec, BodyTemplate},
    value::ValueType,
};

use super::{
    auth,
    parser::{CatalogParser, is_identifier},
    placeholders::PlaceholderScope,
    toml_tree::{TomlEntry, TomlValue},
};

/// A graph with a deeper body could exceed the recursion limit when deserialized from the store.
const MAX_DEPTH: usize = 16;

pub fn iter_body_entries(action: &TomlEntry) -> impl Iterator<Item = (&'static str, &TomlEntry)> {
    ["body", "form", "multipart"].into_iter().filter_map(|key| Some((key, action.get(key)?)))
}

pub fn parse_body(parser: &mut CatalogParser, scope: &PlaceholderScope, action: &TomlEntry) -> Option<BodySpec> {
    let mut bodies = iter_body_entries(action);
    let (key, body) = bodies.next()?;
    if let Some((second_key, second)) = bodies.next() {
        let help = "Keep `body` to send JSON, `form` to send form fields, or `multipart` to send files.";
        parser.report_error(
            &second.key_span,
            "conflicting-keys",
            format!("a request has a `{key}` or a `{second_key}`, not both"),
            help,
        );
        return None;
    }
    if measure_depth(body) > MAX_DEPTH {
        let message = format!("`{}` nests more than {MAX_DEPTH} deep", body.key);
        parser.report_error(&body.key_span, "too-large", message, "Send fewer levels of fields.");
        return None;
    }
    match (key, parse_body_template(parser, scope, body)?) {
        ("body", BodyTemplate::Template(text)) if text.as_single_placeholder().is_none() => {
            parser.report_expected(body, "fields, not text", "{ order_id = \"{order.id}\" }")
        }
        ("body", template) => Some(BodySpec::Json(template)),
        ("form", fields @ BodyTemplate::Object(_)) => Some(BodySpec::Form(fields)),
        (_, fields @ BodyTemplate::Object(_)) => Some(BodySpec::Multipart(fields)),
        _ => parser.report_expected(body, "fields", "{ order_id = \"{order.id}\" }"),
    }
}

fn measure_depth(entry: &TomlEntry) -> usize {
    match &entry.value {
        TomlValue::List(entries) | TomlValue::Table(entries) => {
            1 + entries.iter().map(measure_depth).max().unwrap_or(0)
        }
        TomlValue::Text(_) | TomlValue::Scalar(_) => 0,
    }
}

fn parse_body_template(
    parser: &mut CatalogParser,
    scope: &PlaceholderScope,
    entry: &TomlEntry,
) -> Option<BodyTemplate> {
    // Collected twice, so that one invalid part does not suppress the diagnostics of later parts.
    let mut parse_all = |entries: &[TomlEntry]| {
        let templates: Vec<_> = entries.iter().map(|entry| parse_body_template(parser, scope, entry)).collect();
        templates.into_iter().collect::<Option<Vec<_>>>()
    };
    match &entry.value {
        TomlValue::Scalar(json) => Some(BodyTemplate::Constant(json.clone())),
        TomlValue::List(entries) => parse_all(entries).map(BodyTemplate::List),
        TomlValue::Table(_) if entry.get("for_each").is_some() => parse_for_each(parser, scope, entry),
        TomlValue::Table(fields) => {
            Some(BodyTemplate::Object(fields.iter().map(|field| field.key.clone()).zip(parse_all(fields)?).collect()))
        }
        TomlValue::Text(_) => {
            let request_template = scope.parse_request_value(parser, entry)?;
            auth::reject_literal_credential(parser, entry, &entry.key, &request_template);
            Some(BodyTemplate::Template(request_template))
        }
    }
}

/// `{ for_each = "line in order.lines", send = { sku = "{line.sku}" } }`
fn parse_for_each(parser: &mut CatalogParser, scope: &PlaceholderScope, table: &TomlEntry) -> Option<BodyTemplate> {
    parser.validate_keys(table, &["for_each", "send"]);
    let send = parser.require_entry(table, "send", "{ id = \"{item.id}\" }");
    let header = table.get("for_each")?;
    let words = parser.parse_text(header)?.split_whitespace().map(|word| word.trim_matches(['{', '}', '@']));
    let (item, list) = match words.collect::<Vec<_>>()[..] {
        [item, word, list] if word.eq_ignore_ascii_case("in") && is_identifier(item) => (item.to_lowercase(), list),
        _ => return parser.report_expected(header, "a name for each item, then `in` and a list", "\"item in items\""),
    };
    let (list, list_type) = scope.parse_placeholder_path(parser, header, list)?;
    let ValueType::List(item_type) = list_type else {
        let help = "Name a list whose type has no `?`.";
        parser.report_error(
            &header.span,
            "wrong-value",
            format!("`{list}` is {list_type}, and `for_each` needs a list"),
            help,
        );
        return None;
    };
    let mut inner_scope = scope.clone();
    inner_scope.names.push((item.clone(), *item_type));
    Some(BodyTemplate::Each { item, list, item_template: Box::new(parse_body_template(parser, &inner_scope, send?)?) })
}
