//! The prompt from which a model learns a skill, and the schema of the response.
//!
//! A strict schema cannot have arbitrary keys, so the model returns its inputs and nodes as lists. Converting those
//! lists to objects is the only transformation applied to the response.

use std::collections::BTreeSet;

use serde_json::{Map, Value as Json, json};
use tramline_compiler::type_rules;
use tramline_types::{
    graph::Action,
    trace::skill::{SkillDiagnostic, SkillDiagnosticCode},
    value::{RecordTypes, ValueType, json},
};

use super::{
    Episode, SkillError, SkillGates, definition::GENERATION, episode::check_episode_limits, reference::is_identifier,
};

pub(super) const MAX_PROMPT_BYTES: usize = 200_000;
const REFERENCE_PATTERN: &str = r"^\{\{[a-zA-Z0-9_.]+\}\}$";

pub struct LearningPrompt {
    name: String,
    pub text: String,
    pub schema: Json,
}

/// A model's response, converted to the graph format.
pub struct LearnedGraph {
    pub graph: Json,
    /// An error for each input name or node id that the response repeats.
    pub duplicate_errors: Vec<SkillDiagnostic>,
}

impl LearningPrompt {
    /// Rejects episodes for which no graph could pass the gates, before any model call is paid for.
    pub fn new(name: &str, episodes: &[Episode], gates: SkillGates) -> Result<Self, SkillError> {
        if !is_identifier(name) {
            return Err(SkillError::InvalidName);
        }
        check_episode_limits(episodes)?;
        let tools = Episode::collect_tools(episodes);
        if tools.is_empty() {
            return Err(SkillError::NoActions);
        }
        let mut formatted_episodes = Vec::new();
        for (episode, number) in episodes.iter().zip(1..) {
            let formatted_episode = format_episode(episode, &gates)
                .map_err(|cause| SkillError::InvalidEpisode { number, cause: Box::new(cause) })?;
            formatted_episodes.push(formatted_episode);
        }

        let types = &gates.catalog.types;
        let actions: Vec<&Action> =
            tools.iter().filter_map(|tool| gates.catalog.actions.get(tool)).map(|action| &**action).collect();
        let mut record_names = Default::default();
        let mut type_names = BTreeSet::from(["text", "number", "money", "date", "yes/no"].map(String::from));
        for action in &actions {
            let input_types = action.inputs.iter().map(|(_, value_type)| value_type);
            type_names
                .extend(input_types.clone().map(|value_type| type_rules::to_visible_type(value_type).to_string()));
            for value_type in input_types.chain(&action.returns) {
                if type_rules::contains_secret(value_type, types) {
                    return Err(SkillError::ToolHandlesSecret { tool: action.name.clone() });
                }
                type_rules::visit_nested_types(value_type, types, &mut record_names, |_| {});
            }
        }

        let signatures: Vec<String> = actions.iter().map(|action| format_signature(action)).collect();
        let record_types: Vec<String> =
            record_names.iter().filter_map(|name| format_record_type(name, types)).collect();
        let text = format!(
            "Tools:\n{}\n\nTypes:\n{}\n\nEpisodes:\n{}",
            signatures.join("\n"),
            record_types.join("\n"),
            formatted_episodes.join("\n")
        );
        if text.len() > MAX_PROMPT_BYTES {
            return Err(SkillError::PromptTooLarge);
        }
        Ok(Self { name: name.to_owned(), text, schema: build_response_schema(&actions, &type_names) })
    }

    pub fn build_graph(&self, response: Json) -> LearnedGraph {
        let mut duplicate_errors = Vec::new();
        let Json::Object(mut fields) = response else { return LearnedGraph { graph: response, duplicate_errors } };
        convert_list_to_object(fields.get_mut("inputs"), "name", Some("type"), &mut duplicate_errors);
        convert_list_to_object(fields.get_mut("nodes"), "id", None, &mut duplicate_errors);
        // `name` is inserted twice: first to fix its position, then to overwrite any name in the response.
        let mut graph = Map::from_iter([("generation".into(), GENERATION.into()), ("name".into(), Json::Null)]);
        graph.extend(fields);
        graph.insert("name".into(), self.name.as_str().into());
        LearnedGraph { graph: graph.into(), duplicate_errors }
    }
}

fn format_episode(episode: &Episode, gates: &SkillGates) -> Result<String, SkillError> {
    let mut actions = Vec::new();
    for call in episode.decode_actions(gates)? {
        let args: Map<_, _> =
            call.args.iter().map(|(name, value)| (name.clone(), json::encode_masked(value))).collect();
        actions.push(json!({ "tool": call.tool, "args": args, "result": json::encode_masked(&call.result) }));
    }
    // Local model servers interpret tokens such as `<|im_end|>` as the end of a turn.
    Ok(json!({ "inputs": episode.inputs, "actions": actions }).to_string().replace('<', "\\u003c"))
}

fn format_signature(action: &Action) -> String {
    let inputs: Vec<String> = action.inputs.iter().map(|(name, value_type)| format!("{name}: {value_type}")).collect();
    let returns = action.returns.as_ref().map_or("nothing".into(), ToString::to_string);
    let access = match action.as_write() {
        None => "read",
        Some(write) if write.is_non_destructive => "write",
        Some(_) => "destructive write",
    };
    format!("{}({}) -> {returns} [{access}]", action.name, inputs.join(", "))
}

fn format_record_type(type_name: &str, types: &RecordTypes) -> Option<String> {
    let fields = types.get(type_name)?.fields.iter().map(|(name, value_type)| format!("{name}: {value_type}"));
    Some(format!("{type_name} = {}", fields.collect::<Vec<_>>().join("; ")))
}

/// Converts `list` to an object keyed by each item's `key` field. Each value is the item's `value_key` field, or else
/// the rest of the item.
fn convert_list_to_object(
    list: Option<&mut Json>,
    key: &str,
    value_key: Option<&str>,
    duplicate_errors: &mut Vec<SkillDiagnostic>,
) {
    let Some(list @ Json::Array(_)) = list else { return };
    let mut object = Map::new();
    for mut item in list.as_array_mut().map(std::mem::take).unwrap_or_default() {
        let name = item.as_object_mut().and_then(|item| item.shift_remove(key));
        let name = name.as_ref().and_then(Json::as_str).unwrap_or_default();
        let entry_value = match value_key {
            Some(value_key) => item[value_key].clone(),
            None => item,
        };
        if object.insert(name.to_owned(), entry_value).is_some() {
            duplicate_errors.push(SkillDiagnostic::new(
                SkillDiagnosticCode::Malformed,
                None,
                format!("duplicate {key} `{name}`"),
            ));
        }
    }
    *list = object.into();
}

fn build_response_schema(actions: &[&Action], type_names: &BTreeSet<String>) -> Json {
    let build_object = |fields: Json| {
        let required: Vec<&String> = fields.as_object().into_iter().flat_map(Map::keys).collect();
        json!({ "type": "object", "properties": fields, "required": required, "additionalProperties": false })
    };
    let build_list = |item: Json, max_items: u32| json!({ "type": "array", "items": item, "maxItems": max_items });
    let build_enum = |words: &[&str]| json!({ "type": "string", "enum": words });
    let text = json!({ "type": "string" });
    let condition_ref = json!({ "$ref": "#/$defs/condition" });
    let scalar = json!({ "anyOf": [text, { "type": "number" }, { "type": "boolean" }] });
    let condition = json!({ "anyOf": [
        build_object(json!({ "op": build_enum(&["always"]) })),
        build_object(json!({ "op": build_enum(&["eq", "ne", "lt", "lte", "gt", "gte", "contains"]), "left": text, "right": scalar })),
        build_object(json!({ "op": build_enum(&["in"]), "left": text, "right": build_list(scalar.clone(), 20) })),
        build_object(json!({ "op": build_enum(&["exists"]), "left": text })),
        build_object(json!({ "op": build_enum(&["not", "all", "any"]), "operands": build_list(condition_ref.clone(), 8) })),
    ]});
    let type_schema = json!({ "type": "string", "enum": type_names });
    let reference = json!({ "type": "string", "pattern": REFERENCE_PATTERN });
    let build_argument = |(name, value_type): &(String, ValueType)| match value_type {
        ValueType::Optional(_) => (name.clone(), json!({ "anyOf": [reference, { "type": "null" }] })),
        _ => (name.clone(), reference.clone()),
    };
    let action_nodes = actions.iter().map(|action| {
        let tool = build_enum(&[&action.name]);
let args = build_object(action.inputs.iter().map(build_argument).collect());
        build_object(
            json!({ "id": text, "kind": build_enum(&["action"]), "tool": tool, "args": args, "bind": text, "next": text }),
        )
    });
    let arm = build_object(json!({ "when": condition_ref, "goto": text }));
    let other_nodes = [
        json!({ "id": text, "kind": build_enum(&["guard"]), "when": condition_ref, "question": text, "type": type_schema, "bind": text, "next": text }),
        json!({ "id": text, "kind": build_enum(&["branch"]), "arms": build_list(arm, 10) }),
        json!({ "id": text, "kind": build_enum(&["terminal"]) }),
    ];
    let node = json!({ "anyOf": action_nodes.chain(other_nodes.map(build_object)).collect::<Vec<_>>() });
    let inputs = build_list(build_object(json!({ "name": text, "type": type_schema })), 30);
    let mut schema = build_object(json!({ "inputs": inputs, "entry": text, "nodes": build_list(node, 120) }));
    schema["$defs"] = json!({ "condition": condition });
    schema
}
