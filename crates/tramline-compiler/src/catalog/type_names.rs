//! Parses type names as authors write them, in the catalog and in procedures.

use std::collections::BTreeMap;

use tramline_types::value::{EnumMember, RecordTypes, ValueType};

use super::parser::suggest_choice;
use crate::Help;

const MAX_LIST_DEPTH: usize = 4;

const BUILTIN_TYPES: [(&str, ValueType); 15] = [
    ("text", ValueType::Text),
    ("number", ValueType::Number),
    ("money", ValueType::Money),
    ("money in cents", ValueType::MinorUnits),
    ("money in minor units", ValueType::MinorUnits),
    ("yes/no", ValueType::YesNo),
    ("date", ValueType::Date),
    ("time", ValueType::Time),
    ("datetime", ValueType::Datetime),
    ("duration", ValueType::Duration),
    ("email", ValueType::Email),
    ("phone", ValueType::Phone),
    ("file", ValueType::File),
    ("location", ValueType::Location),
    ("secret", ValueType::Secret),
];

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{}. {}", self.format_message(), self.build_help())]
pub enum TypeNameError {
    ListTooDeep,
    Unknown { name: String, help: Help },
}

impl TypeNameError {
    pub(super) fn format_message(&self) -> String {
        match self {
            Self::ListTooDeep => format!("lists go at most {MAX_LIST_DEPTH} deep"),
            Self::Unknown { name, .. } => format!("`{name}` is not a type"),
        }
    }

    pub(super) fn build_help(&self) -> Help {
        match self {
            Self::ListTooDeep => "Declare a type for the inner items.".into(),
            Self::Unknown { help, .. } => help.clone(),
        }
    }
}

pub fn find_builtin_type(name: &str) -> Option<ValueType> {
    BUILTIN_TYPES.iter().find(|(builtin_name, _)| *builtin_name == name).map(|(_, value_type)| value_type.clone())
}

pub fn parse_type_name(
    text: &str,
    types: &RecordTypes,
    enums: &BTreeMap<String, ValueType>,
) -> Result<ValueType, TypeNameError> {
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let mut remainder = text.trim_end_matches(['?', ' ']);
    let is_optional = remainder.len() < text.len();
    let mut list_depth = 0;
    while let Some(item_text) = strip_prefix_ignore_case(remainder, "list of ") {
        remainder = item_text;
        list_depth += 1;
    }
    if list_depth > MAX_LIST_DEPTH {
        return Err(TypeNameError::ListTooDeep);
    }
    let find_type = |name: &str| {
        let find_record = || types.contains_key(name).then(|| ValueType::Record(name.into()));
        find_builtin_type(name).or_else(find_record).or_else(|| enums.get(name).cloned())
    };
    let name = remainder.to_lowercase();
    let find_plural = || if list_depth > 0 { find_type(name.strip_suffix('s')?) } else { None };
    let item_type = strip_prefix_ignore_case(remainder, "one of ")
        .and_then(parse_enum_members)
        .or_else(|| find_type(&name))
        .or_else(find_plural);
    let mut value_type = item_type.ok_or_else(|| {
        let declared_names = types.keys().chain(enums.keys()).map(String::as_str);
        let candidates = BUILTIN_TYPES.map(|(name, _)| name).into_iter().chain(declared_names);
        TypeNameError::Unknown {
            name: remainder.to_owned(),
            help: suggest_choice(resolve_type_alias(&name), candidates),
        }
    })?;
    for _ in 0..list_depth {
        value_type = ValueType::List(Box::new(value_type));
    }
    Ok(if is_optional { ValueType::Optional(Box::new(value_type)) } else { value_type })
}

fn strip_prefix_ignore_case<'t>(text: &'t str, prefix: &str) -> Option<&'t str> {
    text.split_at_checked(prefix.len())
        .filter(|(start, _)| start.eq_ignore_ascii_case(prefix))
        .map(|(_, remainder)| remainder)
}

fn parse_enum_members(list: &str) -> Option<ValueType> {
    let members = list.split(',').map(str::trim).filter(|word| !word.is_empty());
    let members: Vec<EnumMember> = members.map(|word| EnumMember { word: word.into(), title: None }).collect();
    (!members.is_empty()).then_some(ValueType::Enum(members))
}

/// Maps a type name that is common in API descriptions to the built-in name.
fn resolve_type_alias(name: &str) -> &str {
    match name {
        "string" | "str" => "text",
        "int" | "integer" | "float" | "decimal" => "number",
        "bool" | "boolean" => "yes/no",
        "timestamp" => "datetime",
        other => other,
    }
}
