//! Type rules: assignability, common types, comparability and members.

use std::collections::BTreeSet;

use tramline_types::value::{PathSegment, RecordTypes, ValueType};

/// Returns `value_type` as procedures see it, with `MinorUnits` replaced by `Money`.
pub fn to_visible_type(value_type: &ValueType) -> ValueType {
    match value_type {
        ValueType::MinorUnits => ValueType::Money,
        ValueType::List(item_type) => ValueType::List(Box::new(to_visible_type(item_type))),
        ValueType::Optional(inner) => ValueType::Optional(Box::new(to_visible_type(inner))),
        other => other.clone(),
    }
}

pub fn is_textual(value_type: &ValueType) -> bool {
    matches!(value_type, ValueType::Text | ValueType::Email | ValueType::Phone | ValueType::Enum(_))
}

pub fn is_numeric(value_type: &ValueType) -> bool {
    matches!(value_type, ValueType::Number | ValueType::Money)
}

pub fn is_temporal(value_type: &ValueType) -> bool {
    matches!(value_type, ValueType::Date | ValueType::Datetime)
}

/// Whether values of `value_type` have an ordering.
pub fn is_ordered(value_type: &ValueType) -> bool {
    is_numeric(value_type) || is_temporal(value_type) || matches!(value_type, ValueType::Time | ValueType::Duration)
}

/// Whether a value of type `actual` can be passed where `expected` is required. Optionality is checked separately.
pub fn is_assignable(actual: &ValueType, expected: &ValueType) -> bool {
    match (actual.strip_optional(), expected.strip_optional()) {
        (ValueType::Number | ValueType::Money, ValueType::Money | ValueType::MinorUnits) => true,
        (ValueType::Enum(actual), ValueType::Enum(expected)) => {
            actual.iter().all(|member| expected.iter().any(|other| other.word == member.word))
        }
        (ValueType::List(actual), ValueType::List(expected)) => is_assignable(actual, expected),
        (actual, ValueType::Text | ValueType::Secret) if is_textual(actual) => true,
        (actual, expected) => actual == expected,
    }
}

/// Returns the type of a variable that is assigned values of both `left` and `right`.
pub fn find_common_type(left: &ValueType, right: &ValueType) -> Option<ValueType> {
    match (left, right) {
        _ if left == right => Some(left.clone()),
        (ValueType::Enum(members), ValueType::Enum(other_members)) => {
            let new_members =
                other_members.iter().filter(|member| members.iter().all(|existing| existing.word != member.word));
            Some(ValueType::Enum(members.iter().chain(new_members).cloned().collect()))
        }
        (ValueType::List(left), ValueType::List(right)) => {
            Some(ValueType::List(Box::new(find_common_type(left, right)?)))
        }
        _ if is_textual(left) && is_textual(right) => Some(ValueType::Text),
        _ => (is_numeric(left) && is_numeric(right)).then_some(ValueType::Money),
    }
}

pub fn is_comparable(left: &ValueType, right: &ValueType) -> bool {
    let is_text_or_secret = |value_type: &ValueType| is_textual(value_type) || *value_type == ValueType::Secret;
    let is_time_of_day_pair =
        matches!((left, right), (ValueType::Datetime, ValueType::Time) | (ValueType::Time, ValueType::Datetime));
    find_common_type(left, right).is_some()
        || (is_temporal(left) && is_temporal(right))
        || is_time_of_day_pair
        || (is_text_or_secret(left) && is_text_or_secret(right))
}

/// Lists the members of `value_type` that can follow a dot, with their types.
pub fn list_members<'t>(value_type: &ValueType, types: &'t RecordTypes) -> Vec<(&'t str, ValueType)> {
    let optional_text = || ValueType::Optional(Box::new(ValueType::Text));
    match value_type {
        ValueType::Record(name) => {
            let fields = types.get(name).into_iter().flat_map(|record| &record.fields);
            fields.map(|(name, value_type)| (name.as_str(), to_visible_type(value_type))).collect()
        }
        ValueType::List(_) => vec![("count", ValueType::Number)],
        ValueType::Money => vec![("amount", ValueType::Number), ("currency", ValueType::Text)],
        ValueType::File => vec![("id", ValueType::Text), ("mime_type", ValueType::Text), ("name", optional_text())],
        ValueType::Location => {
            vec![
                ("latitude", ValueType::Number),
                ("longitude", ValueType::Number),
                ("name", optional_text()),
                ("address", optional_text()),
            ]
        }
        _ => Vec::new(),
    }
}

/// Finds the member called `name`, case-insensitively.
pub fn resolve_member(value_type: &ValueType, name: &str, types: &RecordTypes) -> Option<(PathSegment, ValueType)> {
    let name = name.to_lowercase();
    let (name, member_type) =
        list_members(value_type, types).into_iter().find(|(member_name, _)| member_name.to_lowercase() == name)?;
    Some((
        if matches!(value_type, ValueType::List(_)) { PathSegment::Count } else { PathSegment::Field(name.to_owned()) },
        member_type,
    ))
}

/// Calls `visit` with `value_type` and every type nested in it, entering each record type once.
pub fn visit_nested_types<'t>(
    value_type: &'t ValueType,
    types: &'t RecordTypes,
    visited_records: &mut BTreeSet<&'t str>,
    mut visit: impl FnMut(&ValueType),
) {
    let mut pending = vec![value_type];
    while let Some(value_type) = pending.pop() {
        visit(value_type);
        match value_type {
            ValueType::List(inner) | ValueType::Optional(inner) => pending.push(inner),
            ValueType::Record(name) if visited_records.insert(name) => {
                pending.extend(types.get(name).into_iter().flat_map(|record| record.fields.values()));
            }
            _ => {}
        }
    }
}

pub fn contains_secret(value_type: &ValueType, types: &RecordTypes) -> bool {
    let mut has_secret = false;
    visit_nested_types(value_type, types, &mut BTreeSet::new(), |value_type| {
        has_secret |= *value_type == ValueType::Secret
    });
    has_secret
}

/// Whether displaying a value of `value_type` would reveal a secret. A record with a label displays only the fields
/// that its label and detail name.
pub fn displays_secret(value_type: &ValueType, types: &RecordTypes) -> bool {
    match value_type {
        ValueType::List(inner) | ValueType::Optional(inner) => displays_secret(inner, types),
        ValueType::Record(name) => match types.get(name).filter(|record| record.label.is_some()) {
            Some(record) => {
                (record.label.iter().chain(&record.detail).flat_map(|template| template.iter_placeholders()))
                    .filter_map(|placeholder| record.fields.get(&placeholder.root))
                    .any(|field| contains_secret(field, types))
            }
            None => contains_secret(value_type, types),
        },
        other => *other == ValueType::Secret,
    }
}

/// Describes `value_type` for use in a message: "a date", "an order", "money".
pub fn describe_type(value_type: &ValueType) -> String {
    match value_type.strip_optional() {
        value_type @ (ValueType::Text | ValueType::Money | ValueType::MinorUnits | ValueType::Enum(_)) => {
            value_type.to_string()
        }
        ValueType::YesNo => "a yes or no".to_owned(),
        ValueType::Email => "an email address".to_owned(),
        ValueType::Phone => "a phone number".to_owned(),
        ValueType::Record(name) if name.starts_with(['a', 'e', 'i', 'o', 'u']) => format!("an {name}"),
        other => format!("a {other}"),
    }
}
