//! The catalog's TOML as a tree in source order, with the span of every key and value.

use std::ops::Range;

use serde_json::Value as Json;
use toml::de::{DeTable, DeValue};

use super::{parser::CatalogParser, quotes};

const MAX_CATALOG_BYTES: usize = 1 << 20;

pub type Span = Range<usize>;

pub struct TomlEntry {
    /// A list element has the key of its list.
    pub key: String,
    pub key_span: Span,
    pub span: Span,
    pub value: TomlValue,
}

pub enum TomlValue {
    Text(String),
    /// A number or a boolean.
    Scalar(Json),
    List(Vec<TomlEntry>),
    Table(Vec<TomlEntry>),
}

impl TomlEntry {
    /// Returns the entry under `key`, case-insensitively.
    pub fn get(&self, key: &str) -> Option<&TomlEntry> {
        match &self.value {
            TomlValue::Table(entries) => entries.iter().find(|entry| entry.key.eq_ignore_ascii_case(key)),
            _ => None,
        }
    }

    /// Returns a list's elements. Any other value is treated as a list of one element.
    pub fn as_list(&self) -> &[TomlEntry] {
        match &self.value {
            TomlValue::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }
}

/// Parses as much of the file as possible, and reports its syntax errors.
pub fn parse_toml(parser: &mut CatalogParser) -> TomlEntry {
    let mut text = parser.source.text.as_str();
    if text.len() > MAX_CATALOG_BYTES {
        let help = "Remove the actions that no procedure uses.";
        parser.report_error(&(0..0), "too-large", "the catalog is larger than 1 MiB", help);
        text = "";
    }
    let normalized = quotes::normalize_quotes(text);
    let (table, mut errors) = DeTable::parse_recoverable(&normalized);
    errors.sort_by_key(|error| error.span().unwrap_or_default().start);
    let mut reported_line_end = None;
    for error in errors {
        let span = error.span().unwrap_or_default();
        if reported_line_end.is_some_and(|end| span.start <= end) {
            continue;
        }
        let remainder = text.get(span.start..).unwrap_or_default();
        reported_line_end = Some(span.start + remainder.find('\n').unwrap_or(remainder.len()));
        let help = if is_duplicate_key_error(&error) {
            "Each name is given once. Remove or rename one of them."
        } else {
            "Write each line as `name = \"value\"`, with text in straight quotes and every bracket closed."
        };
        let message = format!("this line cannot be read: {}", error.message());
        parser.report_error(&span, "catalog-syntax", message, help);
    }
    TomlEntry { key: "the catalog".into(), key_span: 0..0, span: 0..0, value: convert_table(parser, table.get_ref()) }
}

/// `toml` gives a syntax error no kind, only text. A test fails if that text changes.
fn is_duplicate_key_error(error: &toml::de::Error) -> bool {
    error.message().starts_with("duplicate key")
}

fn convert_table(parser: &mut CatalogParser, table: &DeTable) -> TomlValue {
    let mut entries: Vec<TomlEntry> =
        table.iter().map(|(key, value)| convert_value(parser, key.get_ref(), key.span(), value)).collect();
    entries.sort_by_key(|entry| entry.key_span.start);
    TomlValue::Table(entries)
}

fn convert_value(parser: &mut CatalogParser, key: &str, key_span: Span, toml: &toml::Spanned<DeValue>) -> TomlEntry {
    let span = toml.span();
    let mut convert_number = |number: Option<serde_json::Number>| {
        if number.is_none() {
            parser.report_error(
                &span,
                "wrong-value",
                "this number is out of range",
                "Put it in quotes to send it as text.",
            );
        }
        TomlValue::Scalar(number.map_or(Json::Null, Json::Number))
    };
    let value = match toml.get_ref() {
        DeValue::String(text) => TomlValue::Text(text.replace("\r\n", "\n")),
        DeValue::Datetime(datetime) => TomlValue::Text(datetime.to_string()),
        DeValue::Boolean(flag) => TomlValue::Scalar((*flag).into()),
        DeValue::Integer(integer) => {
            convert_number(i64::from_str_radix(integer.as_str(), integer.radix()).ok().map(Into::into))
        }
        DeValue::Float(float) => convert_number(float.as_str().parse().ok().and_then(serde_json::Number::from_f64)),
        DeValue::Array(items) => {
            TomlValue::List(items.iter().map(|element| convert_value(parser, key, element.span(), element)).collect())
        }
        DeValue::Table(table) => convert_table(parser, table),
    };
    TomlEntry { key: key.into(), key_span, span, value }
}
