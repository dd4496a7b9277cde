//! The tools offered to an agent: the control tool, and one tool for each catalog action.

use serde_json::{Map, Value as Json, json};
use tramline_types::{
    graph::Action,
    value::{RecordTypes, ValueType},
};

/// The hyphen prevents a collision with any action name.
pub const CONTROL_TOOL_NAME: &str = "tramline-guide";
pub const OPERATIONS: [&str; 7] = ["start", "call", "return", "select_branch", "emit_artifact", "complete", "fail"];
pub const INSTRUCTIONS: &str = include_str!("instructions.md");

/// Record types can be recursive.
const MAX_RECORD_DEPTH: usize = 4;

pub struct AgentTool {
    pub name: String,
    pub description: String,
    pub schema: Json,
    pub is_read: bool,
}

impl AgentTool {
    /// The description repeats `INSTRUCTIONS`, since not every host shows the server's instructions to the model.
    pub fn build_control_tool() -> Self {
        let value_schemas =
            ["string", "number", "boolean", "null", "object"].map(|json_type| json!({ "type": json_type }));
        let selection_schema = json!({ "type": "array", "items": { "type": "integer" } });
        let properties = json!({
            "op": { "type": "string", "enum": OPERATIONS },
            "goal": { "type": "string", "description": "For start" },
            "inputs": { "type": "object", "description": "For start, if the goal has inputs" },
            "frame": { "type": "string", "description": "For call" },
            "verdict": { "type": "string", "enum": ["holds", "fails", "unknown"], "description": "For return, if you wish" },
            "branch": { "type": "integer", "description": "For select_branch" },
            "name": { "type": "string", "description": "For emit_artifact" },
            "value": { "anyOf": value_schemas.into_iter().chain([selection_schema]).collect::<Vec<_>>(), "description": "For emit_artifact" },
            "reason": { "type": "string", "description": "For fail" },
            "handoff": { "type": "boolean", "description": "For fail: a person takes over" },
        });
        let schema = json!({ "type": "object", "properties": properties, "required": ["op"] });
        Self { name: CONTROL_TOOL_NAME.into(), description: INSTRUCTIONS.into(), schema, is_read: false }
    }

    /// If `is_goal` is set, the action can be called standalone, so the tool takes all of its inputs in full.
    pub fn from_action(action: &Action, types: &RecordTypes, is_goal: bool) -> Self {
        let access_note = match action.as_write().map(|write| &write.confirm) {
            None => "A read.".into(),
            Some(None) => "A write.".into(),
            Some(Some(confirm)) => format!("A write. The customer is first asked: {confirm}"),
        };
        let policy_note = if action.policy.is_some() { " It is refused unless its policy is met." } else { "" };
        let timing_note = if is_goal { "between goals, or when" } else { "only when" };
        let description =
            format!("Call it {timing_note} {CONTROL_TOOL_NAME} names it as next.{policy_note} {access_note}");
        let schema = if is_goal {
            build_goal_input_schema(&action.inputs, types)
        } else {
            build_echoed_input_schema(&action.inputs, types)
        };
        Self { name: action.name.clone(), description, schema, is_read: action.as_write().is_none() }
    }
}

pub fn build_goal_input_schema(inputs: &[(String, ValueType)], types: &RecordTypes) -> Json {
    build_object_schema(inputs.iter().map(|(name, value_type)| (name.as_str(), value_type)), types, 0)
}

/// No input is required, since the run already has the values. Secrets are omitted, because the agent must not supply
/// them.
fn build_echoed_input_schema(inputs: &[(String, ValueType)], types: &RecordTypes) -> Json {
    let visible_inputs = inputs.iter().filter(|(_, value_type)| *value_type.strip_optional() != ValueType::Secret);
    let properties: Map<String, Json> = visible_inputs
        .map(|(name, value_type)| (name.clone(), build_type_schema(&get_echoed_type(value_type, types), types, 0)))
        .collect();
    json!({ "type": "object", "properties": properties })
}

/// Returns the type of a value as it is shown to the agent.
fn get_echoed_type(value_type: &ValueType, types: &RecordTypes) -> ValueType {
    match value_type.strip_optional() {
        ValueType::MinorUnits => ValueType::Money,
        ValueType::List(item) => ValueType::List(Box::new(get_echoed_type(item, types))),
        ValueType::Record(name) => {
            types.get(name).and_then(|record| record.fields.get("id")).unwrap_or(value_type).clone()
        }
        other => other.clone(),
    }
}

fn build_object_schema<'f>(
    fields: impl Iterator<Item = (&'f str, &'f ValueType)> + Clone,
    types: &RecordTypes,
    depth: usize,
) -> Json {
    let required: Vec<&str> = fields
        .clone()
        .filter(|(_, value_type)| !matches!(value_type, ValueType::Optional(_)))
        .map(|(name, _)| name)
        .collect();
    let properties: Map<String, Json> =
        fields.map(|(name, value_type)| (name.into(), build_type_schema(value_type, types, depth))).collect();
    json!({ "type": "object", "properties": properties, "required": required })
}

fn build_type_schema(value_type: &ValueType, types: &RecordTypes, depth: usize) -> Json {
    let build_simple_schema =
        |json_type: &str| json!({ "type": json_type, "description": describe_value_format(value_type) });
    match value_type.strip_optional() {
        ValueType::Number | ValueType::Money => build_simple_schema("number"),
        ValueType::MinorUnits => build_simple_schema("integer"),
        ValueType::YesNo => json!({ "type": "boolean" }),
        ValueType::Enum(members) => {
            json!({ "type": "string", "enum": members.iter().map(|member| &member.word).collect::<Vec<_>>() })
        }
        ValueType::List(item) => json!({ "type": "array", "items": build_type_schema(item, types, depth) }),
        ValueType::Record(name) => match types.get(name) {
            Some(record) if depth < MAX_RECORD_DEPTH => build_object_schema(
                record.fields.iter().map(|(name, value_type)| (record.get_wire_name(name), value_type)),
                types,
                depth + 1,
            ),
            _ => build_simple_schema("object"),
        },
        ValueType::File | ValueType::Location => build_simple_schema("object"),
        _ => build_simple_schema("string"),
    }
}

/// Describes the format in which an agent must supply a value of `value_type`.
pub(super) fn describe_value_format(value_type: &ValueType) -> String {
    let description = match value_type.strip_optional() {
        ValueType::Number => "a number",
        ValueType::Money => "an amount of money, as a number",
        ValueType::MinorUnits => "an amount of money, in whole cents",
        ValueType::YesNo => "true or false",
        ValueType::Date => "a date, as 2027-01-31",
        ValueType::Time => "a time, as 14:30",
        ValueType::Datetime => "a date and time, as 2027-01-31T14:30",
        ValueType::Duration => "a length of time, as 2 hours",
        ValueType::Email => "an email address",
        ValueType::Phone => "a phone number with its country code",
        ValueType::Location => "an object with latitude and longitude",
        other => return other.to_string(),
    };
    description.to_owned()
}
