//! Parses an action's `errors`: the names of the errors that it expects.

use serde_json::Value as Json;
use tramline_types::graph::{HttpErrorMatcher, SqlErrorMatcher};

use super::{
    action::ActionSectionKind,
    parser::CatalogParser,
    toml_tree::{TomlEntry, TomlValue},
};

/// Matchers that inspect the response body are sorted first, because they are more specific.
pub fn parse_http_errors(
    parser: &mut CatalogParser,
    kind: ActionSectionKind,
    section: Option<&TomlEntry>,
) -> Vec<HttpErrorMatcher> {
    let mut errors: Vec<HttpErrorMatcher> = Vec::new();
    for (name, entry) in parser.list_named_entries(section) {
        for matcher_entry in entry.as_list() {
            let Some(error) = parse_http_matcher(parser, &name, matcher_entry) else { continue };
            let overlaps = |other: &&HttpErrorMatcher| {
                let shares_status = other.statuses.iter().any(|status| error.statuses.contains(status));
                other.field == error.field && (shares_status || other.statuses == error.statuses)
            };
            if let Some(other) = errors.iter().find(overlaps) {
                report_duplicate_matcher(parser, matcher_entry, &other.name);
            }
            let ambiguous_status =
                error.statuses.iter().find(|status| !HttpErrorMatcher::is_rejection_status(**status));
            if kind == ActionSectionKind::Write
                && let Some(status) = ambiguous_status
            {
                let message = format!("after a {status} the write may have been made, so `{name}` is never reported");
                let help = "Only a refusal (a 4xx other than 408 and 499) takes a branch. The rest go to a person.";
                parser.report_warning(&matcher_entry.span, "unsure-error", message, help);
            }
            errors.push(error);
        }
    }
    errors.sort_by_key(|error| error.field.is_none());
    errors
}

fn parse_http_matcher(parser: &mut CatalogParser, name: &str, matcher_entry: &TomlEntry) -> Option<HttpErrorMatcher> {
    let (statuses, field) = match matcher_entry.value {
        TomlValue::Table(_) => {
            parser.validate_keys(matcher_entry, &["status", "field", "is"]);
            let is_status_only = matcher_entry.get("status").is_some()
                && matcher_entry.get("field").or(matcher_entry.get("is")).is_none();
            (
                matcher_entry.get("status"),
                if is_status_only { None } else { Some(parse_field_matcher(parser, matcher_entry)?) },
            )
        }
        _ => (Some(matcher_entry), None),
    };
    let min_status = if field.is_some() { 200 } else { 300 };
    let parse_status = |entry: &TomlEntry| {
        let number = match &entry.value {
            TomlValue::Scalar(json) => json.as_u64().and_then(|number| u16::try_from(number).ok()),
            TomlValue::Text(text) => text.parse().ok(),
            _ => None,
        };
        let status = number.filter(|status| (min_status..600).contains(status));
        status.or_else(|| parser.report_expected(entry, "the HTTP status of an error", "404"))
    };
    let statuses =
        statuses.map(TomlEntry::as_list).unwrap_or_default().iter().map(parse_status).collect::<Option<Vec<_>>>()?;
    if statuses.is_empty() && field.is_none() {
        return parser.report_expected(matcher_entry, "at least one HTTP status", "404");
    }
    Some(HttpErrorMatcher { name: name.into(), statuses, field })
}

fn parse_field_matcher(parser: &mut CatalogParser, matcher_entry: &TomlEntry) -> Option<(String, String)> {
    let field_path = parser
        .require_entry(matcher_entry, "field", "\"error.code\"")
        .and_then(|field_path| parser.parse_text(field_path));
    let value = parser.require_entry(matcher_entry, "is", "\"slot_taken\"")?;
    let value = match &value.value {
        TomlValue::Scalar(json @ (Json::Bool(_) | Json::Number(_))) => json.to_string(),
        _ => parser.parse_text(value)?.into(),
    };
    Some((field_path?.into(), value))
}

/// Matchers for a named constraint are sorted before the matcher for any constraint.
pub fn parse_sql_errors(parser: &mut CatalogParser, section: Option<&TomlEntry>) -> Vec<(String, SqlErrorMatcher)> {
    let mut errors: Vec<(String, SqlErrorMatcher)> = Vec::new();
    for (name, entry) in parser.list_named_entries(section) {
        for matcher_entry in entry.as_list() {
            let Some(error) = parse_sql_matcher(parser, matcher_entry) else { continue };
            if let Some((other, _)) = errors.iter().find(|(_, other)| *other == error) {
                report_duplicate_matcher(parser, matcher_entry, other);
            }
            errors.push((name.clone(), error));
        }
    }
    errors.sort_by_key(|(_, error)| *error == SqlErrorMatcher::Constraint(String::new()));
    errors
}

fn parse_sql_matcher(parser: &mut CatalogParser, matcher_entry: &TomlEntry) -> Option<SqlErrorMatcher> {
    match (&matcher_entry.value, matcher_entry.get("constraint")) {
        (TomlValue::Text(text), _) if text.eq_ignore_ascii_case("no row") => Some(SqlErrorMatcher::NoRow),
        (TomlValue::Text(text), _) if text.eq_ignore_ascii_case("no row changed") => {
            Some(SqlErrorMatcher::NoRowChanged)
        }
        (TomlValue::Text(text), _) if text.eq_ignore_ascii_case("constraint") => {
            Some(SqlErrorMatcher::Constraint(String::new()))
        }
        (_, Some(constraint)) => {
            parser.validate_keys(matcher_entry, &["constraint"]);
            parser.parse_text(constraint).map(|text| SqlErrorMatcher::Constraint(text.into()))
        }
        _ => parser.report_expected(matcher_entry, "\"no row\", \"no row changed\" or \"constraint\"", "\"no row\""),
    }
}

fn report_duplicate_matcher(parser: &mut CatalogParser, matcher_entry: &TomlEntry, other_name: &str) {
    parser.report_error(
        &matcher_entry.span,
        "duplicate-error",
        format!("this already means `{other_name}`"),
        "Give each error one name.",
    );
}
