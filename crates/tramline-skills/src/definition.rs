//! A skill's graph definition as written. Parsing continues after each error, so that the gates can report all of them.

use std::collections::BTreeMap;

use serde_json::{Map, Value as Json};
use tramline_types::{trace::skill::SkillDiagnosticCode, value::ValuePath};

use super::{
    condition::SkillCondition,
    diagnostics::SkillDiagnosticSink,
    reference::{is_identifier, parse_reference},
};

pub const GENERATION: u64 = 1;
pub const MAX_NODES: u32 = 25_000;
pub const MAX_DURATION_SECONDS: u32 = 3_600;

#[derive(Clone, Debug, Default)]
pub struct SkillDefinition {
    pub name: String,
    /// Each input's name and type as written, in the order in which `/skill ... for` supplies them.
    pub inputs: Vec<(String, String)>,
    pub entry: Option<String>,
    pub nodes: BTreeMap<String, SkillNode>,
    /// Limits already present in the definition, as in an exported graph.
    pub max_steps: Option<u32>,
    pub max_duration_seconds: Option<u32>,
}

#[derive(Clone, Debug)]
pub struct SkillNode {
    pub kind: SkillNodeKind,
    pub bind: Option<String>,
    /// The successor nodes: `next`, or each arm's `goto`. `None` where the target was omitted.
    pub exits: Vec<Option<String>>,
}

#[derive(Clone, Debug)]
pub enum SkillNodeKind {
    /// An argument is `None` if it is not a reference.
    Action {
        tool: String,
        args: BTreeMap<String, Option<ValuePath>>,
    },
    Guard {
        condition: SkillCondition,
        question: String,
        answer_type: String,
    },
    /// A condition for each exit.
    Branch(Vec<SkillCondition>),
    Terminal,
    Unknown,
}

pub(super) type JsonObject = Map<String, Json>;

/// Treats null as omitted, since models that follow a schema emit null for every unused key.
pub(super) fn get_field<'j>(object: &'j JsonObject, key: &str) -> Option<&'j Json> {
    object.get(key).filter(|value| !value.is_null())
}

pub(super) fn is_budget_key(key: &str) -> bool {
    let key = key.to_lowercase();
    ["counter", "budget", "calls", "max_"].iter().any(|word| key.contains(word))
}

impl SkillDiagnosticSink {
    /// Rejects unknown keys. Otherwise a misspelled `when` would silently make a condition always true.
    pub(super) fn check_keys(&mut self, object: &JsonObject, allowed_keys: &[&str]) {
        for key in object.keys().filter(|key| !allowed_keys.contains(&key.as_str())) {
            if is_budget_key(key) {
                self.report(
                    SkillDiagnosticCode::Budget,
                    format!("`{key}`: a skill may have no counters and no call budget"),
                );
            } else if get_field(object, key).is_some() {
                self.report(
                    SkillDiagnosticCode::Malformed,
                    format!("`{key}` is not a key here; the keys are {}", allowed_keys.join(", ")),
                );
            }
        }
    }

    fn parse_optional_text(&mut self, object: &JsonObject, key: &str) -> Option<String> {
        let text = get_field(object, key)?.as_str();
        if text.is_none() {
            self.report(SkillDiagnosticCode::Malformed, format!("`{key}` must be text"));
        }
        text.map(String::from)
    }

    fn parse_required_text(
        &mut self,
        object: &JsonObject,
        key: &str,
        missing_code: SkillDiagnosticCode,
    ) -> Option<String> {
        if get_field(object, key).is_none() {
            self.report(missing_code, format!("`{key}` is missing"));
        }
        self.parse_optional_text(object, key)
    }

    fn parse_entries<'j>(
        &mut self,
        object: &'j JsonObject,
        key: &str,
    ) -> impl Iterator<Item = (&'j String, &'j Json)> + use<'j> {
        let json = get_field(object, key);
        if json.is_some_and(|json| !json.is_object()) {
            self.report(SkillDiagnosticCode::Malformed, format!("`{key}` must be an object, with a key for each name"));
        }
        json.and_then(Json::as_object).into_iter().flatten()
    }

    fn check_name(&mut self, name: &str) {
        if !is_identifier(name) {
            self.report(
                SkillDiagnosticCode::Malformed,
                format!("`{name}` cannot be a name: use 1 to 64 letters, digits, `_` and `-`"),
            );
        }
    }

    fn parse_limit(&mut self, graph: &JsonObject, key: &str, max: u32) -> Option<u32> {
        let limit = get_field(graph, key)?.as_u64().and_then(|limit| u32::try_from(limit).ok());
        let limit = limit.filter(|limit| (1..=max).contains(limit));
        if limit.is_none() {
            self.report(
                SkillDiagnosticCode::Budget,
                format!("`{key}` must be from 1 to {max}, or left out to be worked out"),
            );
        }
        limit
    }
}

impl SkillDefinition {
    pub(super) fn parse(graph: &JsonObject, diagnostics: &mut SkillDiagnosticSink) -> Self {
        let budget_keys = ["max_steps", "max_duration_seconds", "max_model_calls"];
        diagnostics.check_keys(
            graph,
            &[&["generation", "name", "description", "inputs", "entry", "nodes"], &budget_keys[..]].concat(),
        );
        if get_field(graph, "generation").and_then(Json::as_u64) != Some(GENERATION) {
            let actual = get_field(graph, "generation").map_or("missing".into(), Json::to_string);
            diagnostics.report(
                SkillDiagnosticCode::Generation,
                format!("`generation` is {actual}, and only generation {GENERATION} can run"),
            );
        }
        if get_field(graph, "max_model_calls").is_some_and(|calls| calls.as_u64() != Some(0)) {
            diagnostics.report(
                SkillDiagnosticCode::Budget,
                "`max_model_calls` is a call budget: a skill makes no model calls, so it must be 0",
            );
        }
        let mut skill = Self {
            name: diagnostics
                .parse_required_text(graph, "name", SkillDiagnosticCode::Malformed)
                .inspect(|name| diagnostics.check_name(name))
                .unwrap_or_default(),
            entry: diagnostics.parse_required_text(graph, "entry", SkillDiagnosticCode::MissingEntry),
            max_steps: diagnostics.parse_limit(graph, "max_steps", MAX_NODES),
            max_duration_seconds: diagnostics.parse_limit(graph, "max_duration_seconds", MAX_DURATION_SECONDS),
            ..Self::default()
        };
        for (name, type_json) in diagnostics.parse_entries(graph, "inputs") {
            diagnostics.check_name(name);
            let type_name = match type_json {
                Json::String(text) => text.clone(),
                other => other.to_string(),
            };
            skill.inputs.push((name.clone(), type_name));
        }
        for (id, node) in diagnostics.parse_entries(graph, "nodes") {
            skill.nodes.insert(id.clone(), SkillNode::parse(node, diagnostics.set_node(id)));
        }
        diagnostics.node = None;
        skill
    }
}

impl SkillNode {
    fn parse(json: &Json, diagnostics: &mut SkillDiagnosticSink) -> Self {
        let empty_object = JsonObject::new();
        let node = json.as_object().unwrap_or(&empty_object);
        let parse_next = |diagnostics: &mut SkillDiagnosticSink| {
            vec![diagnostics.parse_required_text(node, "next", SkillDiagnosticCode::MissingTarget)]
        };
        let (kind, exits) = match get_field(node, "kind").and_then(Json::as_str) {
            Some("action") => (parse_action(node, diagnostics), parse_next(diagnostics)),
            Some("guard") => (parse_guard(node, diagnostics), parse_next(diagnostics)),
            Some("branch") => parse_branch(node, diagnostics),
            Some("terminal") => {
                diagnostics.check_keys(node, &["kind"]);
                (SkillNodeKind::Terminal, Vec::new())
            }
            _ => {
                let actual = get_field(node, "kind").map_or("missing".into(), Json::to_string);
                diagnostics.report(
                    SkillDiagnosticCode::UnknownNode,
                    format!("its `kind` is {actual}; use action, guard, branch or terminal"),
                );
                (SkillNodeKind::Unknown, vec![diagnostics.parse_optional_text(node, "next")])
            }
        };
        Self {
            kind,
            bind: diagnostics.parse_optional_text(node, "bind").inspect(|name| diagnostics.check_name(name)),
            exits,
        }
    }

    pub fn iter_targets(&self) -> impl Iterator<Item = &str> {
        self.exits.iter().flatten().map(String::as_str)
    }
}

fn parse_action(node: &JsonObject, diagnostics: &mut SkillDiagnosticSink) -> SkillNodeKind {
    diagnostics.check_keys(node, &["kind", "tool", "args", "bind", "next"]);
    let mut args = BTreeMap::new();
    for (name, json) in diagnostics.parse_entries(node, "args").filter(|(_, json)| !json.is_null()) {
        let path = json.as_str().and_then(parse_reference);
        if path.is_none() {
            let message = format!("the argument `{name}` must be exactly one {{{{binding}}}}, not a literal or a mix");
            diagnostics.report(SkillDiagnosticCode::BadArgument, message);
        }
        args.insert(name.clone(), path);
    }
    match diagnostics.parse_required_text(node, "tool", SkillDiagnosticCode::Malformed) {
        Some(tool) => SkillNodeKind::Action { tool, args },
        None => SkillNodeKind::Unknown,
    }
}

fn parse_guard(node: &JsonObject, diagnostics: &mut SkillDiagnosticSink) -> SkillNodeKind {
    diagnostics.check_keys(node, &["kind", "when", "question", "type", "bind", "next"]);
    let question = diagnostics.parse_required_text(node, "question", SkillDiagnosticCode::Malformed);
    if question.as_ref().is_some_and(|question| question.trim().is_empty()) {
        diagnostics.report(SkillDiagnosticCode::Malformed, "`question` is blank");
    }
    SkillNodeKind::Guard {
        condition: SkillCondition::parse(get_field(node, "when"), diagnostics),
        question: question.unwrap_or_default(),
        answer_type: diagnostics.parse_optional_text(node, "type").unwrap_or_else(|| "yes/no".into()),
    }
}

/// Returns the node's kind and its exits.
fn parse_branch(node: &JsonObject, diagnostics: &mut SkillDiagnosticSink) -> (SkillNodeKind, Vec<Option<String>>) {
    diagnostics.check_keys(node, &["kind", "arms"]);
    let raw_arms = get_field(node, "arms").and_then(Json::as_array).map_or(&[][..], Vec::as_slice);
    if raw_arms.is_empty() || !raw_arms.iter().all(Json::is_object) {
        diagnostics.report(
            SkillDiagnosticCode::Malformed,
            "`arms` must be a list of one or more {\"when\": ..., \"goto\": ...}",
        );
    }
    let mut conditions = Vec::new();
    let mut exits = Vec::new();
    for arm in raw_arms.iter().filter_map(Json::as_object) {
        diagnostics.check_keys(arm, &["when", "goto"]);
        conditions.push(SkillCondition::parse(get_field(arm, "when"), diagnostics));
        exits.push(diagnostics.parse_required_text(arm, "goto", SkillDiagnosticCode::MissingTarget));
    }
    (SkillNodeKind::Branch(conditions), exits)
}
