//! Literal values in case files, and their comparison with values recorded in a trace.

mod encode;
mod error;
mod parse;

use std::fmt;

use jiff::{Span, Timestamp, civil, tz::TimeZone};
use rust_decimal::Decimal;
use serde_json::Value as Json;
use tramline_types::value::Period;

use super::case::LiteralFields;
pub use error::{LiteralError, UndeclaredName};
pub(crate) use parse::{parse_fields, parse_items, parse_value};

#[derive(Clone, Debug, PartialEq)]
pub enum CaseLiteral {
    Nothing,
    /// Unquoted text, interpreted by its expected type: text, a number, or a date such as `3 days ago`.
    Bare(String),
    Quoted(String),
    List(Vec<CaseLiteral>),
    Record(LiteralFields),
}

/// The reference time for relative dates such as `today` and `3 days ago`: the start of the case.
#[derive(Clone)]
pub(crate) struct DateContext {
    pub start: civil::DateTime,
    pub zone: TimeZone,
}

impl DateContext {
    fn resolve_relative_date(&self, text: &str) -> Option<civil::DateTime> {
        let text = text.to_lowercase();
        let span = match text.as_str() {
            "today" | "now" => Span::new(),
            "tomorrow" => Span::new().days(1),
            "yesterday" => Span::new().days(-1),
            _ => match text.strip_prefix("in ") {
                Some(offset) => offset.parse::<Period>().ok()?.to_span()?,
                None if text.ends_with(" ago") => text.parse().ok()?,
                None => return None,
            },
        };
        self.start.checked_add(span).ok()
    }

    /// Whether `literal_text` denotes the same date, time, instant or duration as `recorded`.
    fn is_same_temporal_value(&self, literal_text: &str, recorded: &str) -> bool {
        let datetime = self.resolve_relative_date(literal_text).or_else(|| literal_text.parse().ok());
        if let Ok(instant) = recorded.parse::<Timestamp>() {
            return datetime == Some(self.zone.to_datetime(instant));
        }
        let is_same_day = datetime.is_some_and(|datetime| datetime.date().to_string() == recorded);
        let is_same_time = || parse_time(literal_text).is_some_and(|time| time.to_string() == recorded);
        is_same_day
            || is_same_time()
            || literal_text.parse::<Period>().is_ok_and(|period| period.to_string() == recorded)
    }
}

impl CaseLiteral {
    pub(crate) fn as_text(&self) -> Option<&str> {
        match self {
            Self::Bare(text) | Self::Quoted(text) => Some(text),
            _ => None,
        }
    }

    /// Compares the literal with `recorded`. A record may be specified by its ID or a subset of its fields, and a list
    /// may omit its brackets.
    pub(crate) fn matches(&self, recorded: &Json, date_context: &DateContext) -> bool {
        let all_match = |expected_items: &[Self], recorded: &[Json]| {
            expected_items.len() == recorded.len()
                && expected_items.iter().zip(recorded).all(|(expected, actual)| expected.matches(actual, date_context))
        };
        match (self, recorded) {
            (Self::Nothing, _) => recorded.is_null() || recorded.as_array().is_some_and(Vec::is_empty),
            (Self::List(expected_items), Json::Array(recorded)) => all_match(expected_items, recorded),
            (Self::Bare(text), Json::Array(recorded)) => {
                parse_items(text).is_ok_and(|expected_items| all_match(&expected_items, recorded))
            }
            (Self::Record(fields), Json::Object(recorded)) => fields.iter().all(|(name, field)| {
                find_field(recorded, name).is_some_and(|actual| field.matches(actual, date_context))
            }),
            (Self::Bare(_) | Self::Quoted(_), Json::Object(fields)) => match fields.get("id") {
                Some(id) => self.matches(id, date_context),
                None => fields.values().any(|field| self.matches(field, date_context)),
            },
            (Self::Quoted(text), Json::String(recorded)) => *text == normalize_quotes(recorded),
            (Self::Bare(text), Json::String(recorded)) => {
                *text == normalize_quotes(recorded) || date_context.is_same_temporal_value(text, recorded)
            }
            (Self::Bare(text), Json::Number(recorded)) => {
                parse_decimal(text).is_some_and(|number| Decimal::from_str_exact(&recorded.to_string()) == Ok(number))
            }
            (Self::Bare(text), Json::Bool(recorded)) => {
                let words = if *recorded { ["yes", "true"] } else { ["no", "false"] };
                words.contains(&normalize_text(text).as_str())
            }
            _ => false,
        }
    }
}

/// Converts a recorded value to case-file syntax.
impl From<&Json> for CaseLiteral {
    fn from(json: &Json) -> Self {
        match json {
            Json::Null => Self::Nothing,
            Json::Bool(flag) => Self::Bare(if *flag { "yes" } else { "no" }.into()),
            Json::Number(number) => Self::Bare(number.to_string()),
            Json::String(text) => {
                let bare = Self::Bare(text.clone());
                let is_plain = !text.contains([',', '|', ']', '}', '"', '\n']) && !text.contains(": ");
                if is_plain && parse_value(text).is_ok_and(|parsed| parsed == bare) {
                    bare
                } else {
                    Self::Quoted(text.clone())
                }
            }
            Json::Array(items) => Self::List(items.iter().map(Self::from).collect()),
            Json::Object(fields) => {
                Self::Record(fields.iter().map(|(name, field)| (name.clone(), field.into())).collect())
            }
        }
    }
}

impl fmt::Display for CaseLiteral {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Nothing => f.write_str("nothing"),
            Self::Bare(text) => f.write_str(text),
            Self::Quoted(text) => Json::from(text.as_str()).fmt(f),
            Self::List(items) => write!(f, "[{}]", items.iter().map(Self::to_string).collect::<Vec<_>>().join(", ")),
            Self::Record(fields) => write!(f, "{{{}}}", format_fields(fields)),
        }
    }
}

pub(crate) fn format_fields(fields: &LiteralFields) -> String {
    fields.iter().map(|(name, value)| format!("{name}: {value}")).collect::<Vec<_>>().join(", ")
}

pub(crate) fn find_field<'j>(fields: &'j serde_json::Map<String, Json>, name: &str) -> Option<&'j Json> {
    fields.iter().find_map(|(field_name, field)| field_name.eq_ignore_ascii_case(name).then_some(field))
}

/// Replaces the typographic quotes and spaces that word processors insert with their ASCII equivalents.
pub(crate) fn normalize_quotes(text: &str) -> String {
    let normalize_char = |character| match character {
        '“' | '”' | '„' => '"',
        '‘' | '’' => '\'',
        '\u{a0}' | '\u{202f}' | '\u{feff}' | '\t' => ' ',
        other => other,
    };
    text.chars().map(normalize_char).collect()
}

/// Normalizes quotes, case and whitespace for comparison.
pub(crate) fn normalize_text(text: &str) -> String {
    normalize_quotes(text).to_lowercase().split_whitespace().collect::<Vec<_>>().join(" ")
}

fn parse_decimal(text: &str) -> Option<Decimal> {
    Decimal::from_str_exact(text.trim_matches(['£', '$', '€', ' '])).ok()
}

fn parse_time(text: &str) -> Option<civil::Time> {
    let padding = if text.find(':')? == 1 { "0" } else { "" };
    format!("{padding}{text}").parse().ok()
}
