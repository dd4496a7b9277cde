//! Parses external requests made through the API, and expectations about scheduled runs and message templates.

use serde_json::Value as Json;
use tramline_runtime::RawExternalRequest;
use tramline_types::value::{ValueType, json};

use super::{
    CaseParseError, CaseParseResult, CaseScope,
    inputs::unquote_text,
    names::{is_none, parse_list, resolve_name, split_on_words},
};
use crate::{
    RegressionError, TestTarget,
    case::{Expectation, ExpectedSchedule},
    literal::{self, CaseLiteral, DateContext},
};

/// Parses the value of an `Event:` line if `is_event`, otherwise of a `Start:` line, into an API request. Dates are
/// relative to `now`.
pub fn parse_external_request(
    target: TestTarget,
    is_event: bool,
    text: &str,
    now: jiff::civil::DateTime,
) -> Result<RawExternalRequest, RegressionError> {
    let scope = CaseScope { target, skill_exports: &[], current_procedure: None };
    let parsed = if is_event { parse_event(&scope, text, now) } else { parse_start(&scope, text, now) };
    Ok(parsed?)
}

pub(super) fn parse_event(
    scope: &CaseScope,
    text: &str,
    now: jiff::civil::DateTime,
) -> CaseParseResult<RawExternalRequest> {
    let (name, fields) = split_on_words(text, "with").unwrap_or((text, ""));
    let name = resolve_name(name, "event", scope.target.compiled.catalog.events.keys().map(String::as_str))?.to_owned();
    let data = encode_literal(
        scope,
        &CaseLiteral::Record(literal::parse_fields(fields)?),
        &ValueType::Record(name.clone()),
        now,
    )?;
    Ok(RawExternalRequest::Event { name, data })
}

pub(super) fn parse_start(
    scope: &CaseScope,
    text: &str,
    now: jiff::civil::DateTime,
) -> CaseParseResult<RawExternalRequest> {
    let (name, arguments) = split_on_words(text, "with").unwrap_or((text, ""));
    let graph = &scope.resolve_procedure(name)?.graph;
    let mut arguments = literal::parse_fields(arguments)?;
    let mut inputs = serde_json::Map::new();
    for (name, _) in &mut arguments {
        let candidates = graph.parameters.iter().map(|(parameter, _)| parameter.as_str());
        *name = resolve_name(name.trim_start_matches('@'), &format!("input of {} named", graph.name), candidates)?
            .to_owned();
    }
    for (name, value_type) in &graph.parameters {
        let value = match arguments.iter().find(|(argument_name, _)| argument_name == name) {
            Some((_, value)) => value,
            None if matches!(value_type, ValueType::Optional(_)) => &CaseLiteral::Nothing,
            None => {
                return Err(CaseParseError::new(
                    format!("{} needs `{name}`", graph.name),
                    format!("Add `with {name}: ...`."),
                ));
            }
        };
        inputs.insert(name.clone(), encode_literal(scope, value, value_type, now)?);
    }
    Ok(RawExternalRequest::Start { procedure: graph.name.clone(), inputs: inputs.into(), at: None, key: None })
}

fn encode_literal(
    scope: &CaseScope,
    value: &CaseLiteral,
    value_type: &ValueType,
    now: jiff::civil::DateTime,
) -> CaseParseResult<Json> {
    let business = scope.target.business;
    let types = &scope.target.compiled.catalog.types;
    let context = json::DecodeContext { types, currency: &business.currency, zone: &business.zone };
    let json = value.to_json(value_type, &context, &DateContext { start: now, zone: business.zone.clone() })?;
    json::decode_value(&json, value_type, &context)
        .map_err(|error| CaseParseError::new(error.format_with_root("the value"), ""))?;
    Ok(json)
}

pub(super) fn parse_templates(scope: &mut CaseScope, text: &str) -> CaseParseResult<Expectation> {
    let candidates = scope.target.compiled.catalog.templates.keys().map(String::as_str);
    parse_list(text, |name| resolve_name(name, "template", candidates.clone()).map(str::to_owned))
        .map(Expectation::Templates)
}

/// Parses a value such as `reminder at 2026-03-03 11:30 as reminder A-9`.
pub(super) fn parse_schedules(scope: &mut CaseScope, text: &str) -> CaseParseResult<Expectation> {
    if is_none(text) {
        return Ok(Expectation::Schedules(Vec::new()));
    }
    let parts = split_on_words(text, "at").and_then(|(name, remainder)| Some((name, split_on_words(remainder, "as")?)));
    let help = "Write it as in `reminder at 2026-03-03 11:30 as reminder A-9`.";
    let (name, (at, key)) =
        parts.ok_or_else(|| CaseParseError::new("this does not say what, when and under which key", help))?;
    let procedure = scope.resolve_procedure(name)?.graph.name.clone();
    Ok(Expectation::Schedules(vec![ExpectedSchedule { procedure, time: at.to_owned(), key: unquote_text(key) }]))
}

pub(super) fn parse_unschedules(_: &mut CaseScope, text: &str) -> CaseParseResult<Expectation> {
    parse_list(text, |key| Ok(unquote_text(key))).map(Expectation::Unschedules)
}

pub(super) fn parse_undelivered(_: &mut CaseScope, text: &str) -> CaseParseResult<Expectation> {
    Ok(Expectation::Undelivered(if is_none(text) { None } else { Some(unquote_text(text)) }))
}
