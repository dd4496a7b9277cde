//! Parses a turn's expectations.

use std::collections::BTreeSet;

use tramline_types::{
    graph::{Action, RequestTemplatePart},
    trace::AwaitedInput,
};

use super::{
    CaseParseError, CaseParseResult, CaseScope,
    inputs::unquote_text,
    names::{is_none, parse_list, parse_variant, resolve_name, split_first_word, split_on_words},
    path,
};
use crate::{
    case::{Expectation, ExpectedCall, ExpectedEnding, ExpectedWait},
    literal::{self, normalize_text},
    path::StepRef,
};

pub fn parse_starts(scope: &mut CaseScope, text: &str) -> CaseParseResult<Expectation> {
    let names = parse_list(text, |name| Ok(scope.resolve_procedure(name)?.graph.name.clone()))?;
    if let Some(first_name) = names.first() {
        scope.current_procedure = Some(first_name.clone());
    }
    Ok(Expectation::Starts(names))
}

pub fn parse_answers(scope: &mut CaseScope, text: &str) -> CaseParseResult<Expectation> {
    let fields = if is_none(text) { Vec::new() } else { literal::parse_fields(text)? };
    let resolved = fields.into_iter().map(|(name, value)| Ok((scope.resolve_question_variable(&name)?, value)));
    resolved.collect::<CaseParseResult<_>>().map(Expectation::Answers)
}

pub fn parse_reads(scope: &mut CaseScope, text: &str) -> CaseParseResult<Expectation> {
    parse_action_calls(scope, text, "reads").map(Expectation::Reads)
}

pub fn parse_writes(scope: &mut CaseScope, text: &str) -> CaseParseResult<Expectation> {
    parse_action_calls(scope, text, "writes").map(Expectation::Writes)
}

/// Parses comma-separated action names. The last may have a payload.
fn parse_action_calls(scope: &CaseScope, text: &str, keyword: &str) -> CaseParseResult<Vec<ExpectedCall>> {
    let (names, payload) = split_on_words(text, "with").unwrap_or((text, ""));
    let mut calls = parse_list(names, |name| {
        let action = scope.resolve_action(name)?;
        let action_keyword = if action.as_write().is_some() { "writes" } else { "reads" };
        if action_keyword != keyword {
            return Err(CaseParseError::new(
                format!("{name} is one of the catalog's {action_keyword}"),
                format!("List it after `{action_keyword}:`."),
            ));
        }
        Ok(ExpectedCall { action: action.name.clone(), payload: Vec::new() })
    })?;
    if let Some(last) = calls.last_mut() {
        let candidates = list_payload_fields(scope.resolve_action(&last.action)?);
        let description = format!("field in {}'s request named", last.action);
        for (name, value) in literal::parse_fields(payload)? {
            last.payload
                .push((resolve_name(&name, &description, candidates.iter().map(String::as_str))?.to_owned(), value));
        }
    }
    Ok(calls)
}

/// Returns the field names that a payload of `action` can have. A list that is sent item by item uses the name of its
/// input.
fn list_payload_fields(action: &Action) -> BTreeSet<String> {
    let parts = action.transport.list_templates().into_iter().flat_map(|template| &template.0);
    let paths =
        parts.filter_map(|part| if let RequestTemplatePart::Placeholder(path, _) = part { Some(path) } else { None });
    let iter_inputs = || action.inputs.iter().map(|(name, _)| name.clone());
    paths
        .filter(|path| iter_inputs().any(|name| name == path.root))
        .map(ToString::to_string)
        .chain(iter_inputs())
        .collect()
}

pub fn parse_repairs(_: &mut CaseScope, text: &str) -> CaseParseResult<Expectation> {
    parse_list(text, |name| parse_variant(name, "repair")).map(Expectation::Repairs)
}

pub fn parse_options(_: &mut CaseScope, text: &str) -> CaseParseResult<Expectation> {
    parse_list(text, |title| Ok(title.trim_matches('"').to_owned())).map(Expectation::Options)
}

fn parse_non_empty_text(text: &str) -> CaseParseResult<String> {
    let content = unquote_text(text);
    if content.trim().is_empty() {
        return Err(CaseParseError::new("these quotes are empty", ""));
    }
    Ok(content)
}

pub fn parse_says(_: &mut CaseScope, text: &str) -> CaseParseResult<Expectation> {
    parse_non_empty_text(text).map(Expectation::Says)
}

pub fn parse_never_says(_: &mut CaseScope, text: &str) -> CaseParseResult<Expectation> {
    parse_non_empty_text(text).map(Expectation::NeverSays)
}

pub fn parse_hands_off(_: &mut CaseScope, text: &str) -> CaseParseResult<Expectation> {
    parse_non_empty_text(text).map(Expectation::HandsOff)
}

fn parse_count(text: &str) -> CaseParseResult<usize> {
    let count = if is_none(text) { Ok(0) } else { text.parse() };
    count.map_err(|_| CaseParseError::new(format!("`{text}` is not a count"), "Write a number, or `none`."))
}

pub fn parse_replies(_: &mut CaseScope, text: &str) -> CaseParseResult<Expectation> {
    parse_count(text).map(Expectation::Replies)
}

pub fn parse_calls(_: &mut CaseScope, text: &str) -> CaseParseResult<Expectation> {
    parse_count(text).map(Expectation::Calls)
}

pub fn parse_ends(scope: &mut CaseScope, text: &str) -> CaseParseResult<Expectation> {
    let parse_ending = |text: &str| {
        let (name, end_reason) = split_first_word(text);
        match (parse_variant(text, "ending"), scope.resolve_procedure(&name), parse_variant(end_reason, "ending")) {
            (Ok(end_reason), ..) => Ok(ExpectedEnding { procedure: None, reason: end_reason }),
            (_, Ok(procedure), end_reason) => {
                Ok(ExpectedEnding { procedure: Some(procedure.graph.name.clone()), reason: end_reason? })
            }
            (_, Err(error), Ok(_)) | (Err(error), ..) => Err(error),
        }
    };
    parse_list(text, parse_ending).map(Expectation::Ends)
}

pub fn parse_waits(scope: &mut CaseScope, text: &str) -> CaseParseResult<Expectation> {
    let text = normalize_text(text);
    let text = text.trim_start_matches("for ").trim_start_matches("a ");
    let (awaited_text, location_text) = match split_on_words(text, "at") {
        Some((awaited_text, location_text)) => (awaited_text, Some(location_text)),
        None => (text, None),
    };
    let events = scope.target.compiled.catalog.events.keys().map(String::as_str);
    let awaited = match (awaited_text, location_text) {
        ("nothing" | "none", None) => return Ok(Expectation::Waits(ExpectedWait::Nothing)),
        ("person", None) => return Ok(Expectation::Waits(ExpectedWait::Person)),
        _ if awaited_text.starts_with('@') => AwaitedInput::Answer(scope.resolve_question_variable(awaited_text)?),
        _ if let Ok(event) = resolve_name(awaited_text, "event", events) => AwaitedInput::Event(event.to_owned()),
        _ => parse_variant(awaited_text, "wait for").map_err(|error| {
            CaseParseError::new(
                error.message,
                "Write a variable with its @, an event, `time`, `confirmation`, `detail`, `phone`, `person` or `nothing`.",
            )
        })?,
    };
    let location = location_text.map(|location_text| path::parse_steps(scope, location_text)).transpose()?;
    let location = location.and_then(|(procedure, steps)| Some(StepRef::new(&procedure.graph.name, *steps.last()?)));
    Ok(Expectation::Waits(ExpectedWait::Customer { awaited, location }))
}
