//! Converts values to and from an agent's JSON: answers to questions and arguments of actions.

use rust_decimal::Decimal;
use serde_json::{Map, Value as Json, json};
use tramline_nlu::ParseMode;
use tramline_types::{
    graph::ActionCall,
    value::{Value, ValueType, json},
};

use super::{error::Deviation, tools::describe_value_format};
use crate::interpreter::{OpenQuestion, RunContext};

pub(super) fn describe_question(question: &OpenQuestion) -> Json {
    let mut description =
        json!({ "name": question.variable, "question": question.to_text(), "value": describe_answer_format(question) });
    if question.value_type.is_none() {
        let options = (1..).zip(&question.options).map(|(number, option)| match &option.detail {
            Some(detail) => json!({ "number": number, "title": option.title, "detail": detail }),
            None => json!({ "number": number, "title": option.title }),
        });
        description["options"] = options.collect();
    }
    description
}

fn describe_answer_format(question: &OpenQuestion) -> String {
    let answer_format = match &question.value_type {
        Some(ValueType::File) => "a file, which an agent cannot give".into(),
        Some(value_type) => describe_value_format(value_type),
        None if question.is_multi_select => "a list of the options' numbers".into(),
        None => "the number of an option".into(),
    };
    if question.exits.is_empty() {
        answer_format
    } else {
        format!("{answer_format}, or null if the customer has none to give")
    }
}

/// The error describes the expected format, and never echoes `json`.
pub(super) fn decode_answer(question: &OpenQuestion, json: &Json, context: &RunContext) -> Result<Value, Deviation> {
    let value = match (json, &question.value_type) {
        (Json::Null, _) => question.exits.first().cloned().map(Value::Absent),
        (_, Some(value_type)) => decode_typed_answer(json, value_type, context),
        (Json::Array(selections), None) => decode_selection(question, selections),
        (selection, None) => decode_selection(question, std::slice::from_ref(selection)),
    };
    value.ok_or_else(|| Deviation::InvalidAnswer {
        variable: question.variable.clone(),
        expected_format: describe_answer_format(question),
    })
}

fn decode_typed_answer(json: &Json, value_type: &ValueType, context: &RunContext) -> Option<Value> {
    let business = context.business;
    let parse_as_text = || {
        let parse_context = tramline_nlu::ParseContext {
            locale: &context.language.locale,
            sent_at: &context.now.to_zoned_datetime(business.zone.clone()),
            currency: &business.currency,
            phone: context.customer.phone.as_deref(),
        };
        Some(tramline_nlu::extract_value(json.as_str()?, value_type, ParseMode::Answer, &parse_context)?.value)
    };
    let decode_as_json = || {
        let decode_context =
            json::DecodeContext { types: &Default::default(), currency: &business.currency, zone: &business.zone };
        json::decode_value(json, value_type, &decode_context).ok()
    };
    let value = match value_type {
        // File ids come from the channel. Accepting one would let an agent reference another customer's file.
        ValueType::File => None,
        ValueType::Email | ValueType::Phone => parse_as_text(),
        _ => decode_as_json().or_else(parse_as_text),
    };
    value.filter(|value| match value {
        Value::Text(text) => !text.trim().is_empty(),
        Value::Money(money) => money.amount >= Decimal::ZERO,
        Value::Undeclared(_) => false,
        _ => true,
    })
}

fn decode_selection(question: &OpenQuestion, selections: &[Json]) -> Option<Value> {
    let find_index = |selection: &Json| {
        let find_by_title =
            |title: &str| question.options.iter().position(|option| option.title.eq_ignore_ascii_case(title));
        selection.as_str().and_then(find_by_title).or_else(|| parse_number(selection)?.checked_sub(1))
    };
    question.get_selected_value(&selections.iter().map(find_index).collect::<Option<Vec<_>>>()?)
}

/// Accepts both 2 and "2", since models produce either.
pub(super) fn parse_number(json: &Json) -> Option<usize> {
    json_to_text(json).parse().ok()
}

fn json_to_text(json: &Json) -> String {
    match json.as_str() {
        Some(text) => text.trim().to_owned(),
        None => json.to_string(),
    }
}

/// A record is represented by its id, so that the agent has less to copy.
pub(super) fn format_arguments(call: &ActionCall) -> Map<String, Json> {
    let present_inputs = call.inputs.iter().filter(|(_, value)| !value.is_absent());
    present_inputs.map(|(name, value)| (name.clone(), format_value(value))).collect()
}

fn format_value(value: &Value) -> Json {
    match value {
        Value::List(items) => items.iter().map(format_value).collect(),
        _ => json::encode_masked(value.get_identity()),
    }
}

/// The call always uses the run's own values. Each entry of `arguments` must match them.
pub(super) fn check_arguments(call: &ActionCall, arguments: &Map<String, Json>) -> Result<(), Deviation> {
    for (name, json) in arguments.iter().filter(|(_, json)| !json.is_null()) {
        match call.inputs.get(name) {
            None => return Err(Deviation::UnknownArgument { action: call.action.name.clone() }),
            Some(value) if !is_matching_value(json, value) => {
                return Err(Deviation::ArgumentMismatch { name: name.clone() });
            }
            Some(_) => {}
        }
    }
    Ok(())
}

fn is_matching_value(json: &Json, value: &Value) -> bool {
    match (json, value.get_identity()) {
        (Json::Array(json_items), Value::List(items)) => {
            json_items.len() == items.len()
                && json_items.iter().zip(items).all(|(json, item)| is_matching_value(json, item))
        }
        (_, Value::Number(_) | Value::Money(_)) if !json.is_object() => Decimal::from_str_exact(&json_to_text(json))
            .is_ok_and(|number| number.normalize().to_string() == json::to_plain_text(value)),
        _ => *json == json::encode_masked(value) || json_to_text(json) == json_to_text(&format_value(value)),
    }
}
