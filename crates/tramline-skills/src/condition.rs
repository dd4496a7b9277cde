//! A skill's conditions, and their conversion to procedure predicates.
//!
//! The evaluator assumes that the compiler has checked its input. Anything that could only be false, such as an unknown
//! operator or a comparison of incompatible types, is therefore folded to false here, which makes conditions total.

use std::fmt;

use serde_json::Value as Json;
use tramline_compiler::type_rules;
use tramline_types::{
    graph::{ComparisonOp, Expr, Predicate},
    trace::skill::SkillDiagnosticCode,
    value::{Value, ValuePath, ValueType, json},
};

use super::{
    definition::{JsonObject, get_field, is_budget_key},
    diagnostics::SkillDiagnosticSink,
    reference::{TypeEnvironment, TypedPath, parse_path, parse_reference},
};

const MAX_DEPTH: usize = 32;

#[derive(Clone, Debug, PartialEq)]
pub enum SkillCondition {
    Always,
    Not(Vec<SkillCondition>),
    All(Vec<SkillCondition>),
    Any(Vec<SkillCondition>),
    Exists(ValuePath),
    Compare { left: ValuePath, op: ComparisonOp, right: Json },
    In { left: ValuePath, right: Json },
    Unknown(String),
}

struct ComparisonSyntax {
    op: ComparisonOp,
    json_name: &'static str,
    display_text: &'static str,
}

const COMPARISONS: [ComparisonSyntax; 7] = [
    ComparisonSyntax { op: ComparisonOp::Is, json_name: "eq", display_text: "is" },
    ComparisonSyntax { op: ComparisonOp::IsNot, json_name: "ne", display_text: "is not" },
    ComparisonSyntax { op: ComparisonOp::Under, json_name: "lt", display_text: "is under" },
    ComparisonSyntax { op: ComparisonOp::AtMost, json_name: "lte", display_text: "is at most" },
    ComparisonSyntax { op: ComparisonOp::Over, json_name: "gt", display_text: "is over" },
    ComparisonSyntax { op: ComparisonOp::AtLeast, json_name: "gte", display_text: "is at least" },
    ComparisonSyntax { op: ComparisonOp::Contains, json_name: "contains", display_text: "contains" },
];

impl SkillCondition {
    /// An omitted condition is always true.
    pub(super) fn parse(json: Option<&Json>, diagnostics: &mut SkillDiagnosticSink) -> Self {
        json.map_or(Self::Always, |json| Self::parse_nested(json, 1, diagnostics))
    }

    fn parse_nested(json: &Json, depth: usize, diagnostics: &mut SkillDiagnosticSink) -> Self {
        let (Some(object), Some(op)) = (json.as_object(), json.get("op").and_then(Json::as_str)) else {
            diagnostics.report(
                SkillDiagnosticCode::Malformed,
                "a condition is an object with an `op`, such as {\"op\": \"always\"}",
            );
            return Self::Unknown(String::new());
        };
        if depth > MAX_DEPTH {
            diagnostics.report(
                SkillDiagnosticCode::TooLarge,
                format!("conditions are nested deeper than the limit of {MAX_DEPTH}"),
            );
            return Self::Unknown(op.into());
        }
        let right = object.get("right").cloned().unwrap_or_default();
        if contains_reference(&right) {
            diagnostics.report(
                SkillDiagnosticCode::ReferenceOnRight,
                "the right of a condition must be a literal, not a reference",
            );
        }
        let comparison = COMPARISONS.iter().find(|syntax| syntax.json_name == op).map(|syntax| syntax.op);
        let condition = match (op, comparison) {
            ("always", _) => {
                diagnostics.check_keys(object, &["op"]);
                Some(Self::Always)
            }
            ("not", _) => Some(Self::Not(parse_operands(object, depth, diagnostics))),
            ("all", _) => Some(Self::All(parse_operands(object, depth, diagnostics))),
            ("any", _) => Some(Self::Any(parse_operands(object, depth, diagnostics))),
            ("exists", _) => parse_left_operand(object, diagnostics).map(Self::Exists),
            ("in", _) => parse_left_operand(object, diagnostics).map(|left| Self::In { left, right }),
            (_, Some(op)) => parse_left_operand(object, diagnostics).map(|left| Self::Compare { left, op, right }),
            (_, None) => {
                let allowed_keys: Vec<&str> =
                    object.keys().map(String::as_str).filter(|key| !is_budget_key(key)).collect();
                diagnostics.check_keys(object, &allowed_keys);
                None
            }
        };
        condition.unwrap_or_else(|| Self::Unknown(op.into()))
    }

    /// Calls `visit` with each path that the condition reads.
    pub(super) fn visit_paths(&self, visit: &mut dyn FnMut(&ValuePath)) {
        match self {
            Self::Not(parts) | Self::All(parts) | Self::Any(parts) => {
                for part in parts {
                    part.visit_paths(visit);
                }
            }
            Self::Exists(left) | Self::Compare { left, .. } | Self::In { left, .. } => visit(left),
            Self::Always | Self::Unknown(_) => {}
        }
    }

    /// Converts the condition to a predicate. `report_always_false` receives the reason for each part that can only be
    /// false.
    pub(super) fn to_predicate(
        &self,
        type_environment: TypeEnvironment,
        decode_context: &json::DecodeContext,
        report_always_false: &mut dyn FnMut(String),
    ) -> Predicate {
        let mut to_predicates = |parts: &[Self]| {
            parts.iter().map(|part| part.to_predicate(type_environment, decode_context, report_always_false)).collect()
        };
        let always_false_reason = match self {
            Self::Always => return Predicate::All(Vec::new()),
            Self::All(parts) => return Predicate::All(to_predicates(parts)),
            Self::Any(parts) => return Predicate::Any(to_predicates(parts)),
            Self::Not(parts) if let [part] = &parts[..] => {
                let operand = part.to_predicate(type_environment, decode_context, report_always_false);
                return Predicate::Not(Box::new(operand));
            }
            Self::Not(_) => "`not` takes exactly one operand".to_owned(),
            Self::Unknown(op) => format!("`{op}` is not an operator"),
            Self::Exists(left) | Self::Compare { left, .. } | Self::In { left, .. } => {
                match type_environment.resolve_path(left) {
                    Some(TypedPath { path, value_type }) => {
                        if let Some(predicate) = self.build_comparison(Expr::Path(path), &value_type, decode_context) {
                            return predicate;
                        }
                        format!("`{self}` does not suit {}", type_rules::describe_type(&value_type))
                    }
                    None => format!("nothing is ever at `{left}`"),
                }
            }
        };
        report_always_false(always_false_reason);
        Predicate::Any(Vec::new())
    }

    fn build_comparison(
        &self,
        left: Expr,
        value_type: &ValueType,
        decode_context: &json::DecodeContext,
    ) -> Option<Predicate> {
        let compare = |op, value_type: &ValueType, json| {
            Some(Predicate::Compare {
                left: left.clone(),
                op,
                right: Expr::Literal(decode_literal(json, value_type, decode_context)?),
            })
        };
        match (self, value_type) {
            (Self::Compare { op: ComparisonOp::Contains, right, .. }, ValueType::List(item)) => {
                compare(ComparisonOp::Contains, item, right)
            }
            (Self::Compare { op: ComparisonOp::Contains, right, .. }, _) if type_rules::is_textual(value_type) => {
                compare(ComparisonOp::Contains, &ValueType::Text, right)
            }
            (Self::Compare { op: ComparisonOp::Contains, .. }, _) => None,
            (Self::Compare { op: op @ (ComparisonOp::Is | ComparisonOp::IsNot), right, .. }, _) => {
                compare(*op, value_type, right)
            }
            (Self::Compare { op, right, .. }, _) if type_rules::is_ordered(value_type) => {
                compare(*op, value_type, right)
            }
            (Self::In { right: Json::Array(items), .. }, _) => Some(Predicate::Any(
                items.iter().filter_map(|item| compare(ComparisonOp::Is, value_type, item)).collect(),
            )),
            (Self::In { right: Json::String(container), .. }, _) if type_rules::is_textual(value_type) => {
                Some(Predicate::Compare {
                    left: Expr::Literal(Value::from_text(container)),
                    op: ComparisonOp::Contains,
                    right: left,
                })
            }
            (Self::Exists(_), _) => Some(Predicate::Exists(left)),
            _ => None,
        }
    }
}

/// An object is not a literal, so `{"ref": "total"}` also counts as a reference.
fn contains_reference(right: &Json) -> bool {
    match right {
        Json::String(text) => text.contains("{{"),
        Json::Array(items) => items.iter().any(contains_reference),
        other => other.is_object(),
    }
}

fn parse_left_operand(condition: &JsonObject, diagnostics: &mut SkillDiagnosticSink) -> Option<ValuePath> {
    diagnostics.check_keys(condition, &["op", "left", "right"]);
    let left = get_field(condition, "left")
        .and_then(Json::as_str)
        .and_then(|text| parse_reference(text).or_else(|| parse_path(text)));
    if left.is_none() {
        diagnostics.report(
            SkillDiagnosticCode::Malformed,
            "the `left` of a condition must name a binding, such as \"order.status\"",
        );
    }
    left
}

/// The operands are under `operands`, or under any single other key, as one condition or a list of conditions.
fn parse_operands(condition: &JsonObject, depth: usize, diagnostics: &mut SkillDiagnosticSink) -> Vec<SkillCondition> {
    let mut candidate_keys =
        condition.keys().filter(|key| *key != "op" && !is_budget_key(key) && get_field(condition, key).is_some());
    let key = candidate_keys.next().map_or("operands", String::as_str);
    diagnostics.check_keys(condition, &["op", key]);
    let operands = match get_field(condition, key) {
        Some(Json::Array(operands)) => operands.as_slice(),
        Some(operand) => std::slice::from_ref(operand),
        None => &[],
    };
    operands.iter().map(|operand| SkillCondition::parse_nested(operand, depth + 1, diagnostics)).collect()
}

/// Decodes `json` into a value that the evaluator can compare with a value of `value_type`.
fn decode_literal(json: &Json, value_type: &ValueType, context: &json::DecodeContext) -> Option<Value> {
    let decode = |value_type| json::decode_value(json, value_type, context).ok();
    match value_type.strip_optional() {
        ValueType::Money | ValueType::MinorUnits => decode(&ValueType::Number),
        ValueType::Enum(_) => decode(&ValueType::Text),
        ValueType::Datetime => decode(&ValueType::Datetime).or_else(|| decode(&ValueType::Date)),
        ValueType::Record(_) | ValueType::File | ValueType::Location => None,
        value_type => decode(value_type),
    }
}

impl fmt::Display for SkillCondition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let join_parts = |parts: &[Self], separator| {
            let is_group = |part: &Self| matches!(part, Self::All(_) | Self::Any(_));
            let parts = parts.iter().map(|part| if is_group(part) { format!("({part})") } else { part.to_string() });
            parts.collect::<Vec<_>>().join(separator)
        };
        match self {
            Self::All(parts) if !parts.is_empty() => f.write_str(&join_parts(parts, " and ")),
            Self::Any(parts) if !parts.is_empty() => f.write_str(&join_parts(parts, " or ")),
            Self::Not(parts) if parts.len() == 1 => write!(f, "not ({})", parts[0]),
            Self::Always | Self::All(_) => f.write_str("always"),
            Self::Any(_) | Self::Not(_) | Self::Unknown(_) => f.write_str("never"),
            Self::Exists(left) => write!(f, "@{left} exists"),
            Self::In { left, right } => write!(f, "@{left} is in {right}"),
            Self::Compare { left, op, right } => {
                let operator_text =
                    COMPARISONS.iter().find(|syntax| syntax.op == *op).map_or("", |syntax| syntax.display_text);
                match right.as_bool() {
                    Some(is_yes) => write!(f, "@{left} {operator_text} {}", if is_yes { "yes" } else { "no" }),
                    None => write!(f, "@{left} {operator_text} {right}"),
                }
            }
        }
    }
}
