//! The types that the catalog declares and the compiler checks.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};

use super::{TextTemplate, Value};

/// Record types by name.
pub type RecordTypes = BTreeMap<String, RecordType>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ValueType {
    Text,
    Number,
    Money,
    /// Money that the external system counts in minor units, such as cents. Procedures see it as `Money`.
    MinorUnits,
    YesNo,
    Date,
    Time,
    Datetime,
    Duration,
    Email,
    Phone,
    File,
    Location,
    Secret,
    #[serde(rename = "words")]
    Enum(Vec<EnumMember>),
    Record(String),
    List(Box<ValueType>),
    Optional(Box<ValueType>),
}

/// One member of a declared set of words.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EnumMember {
    pub word: String,
    /// The text that customers see, if it differs from `word`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RecordType {
    pub fields: BTreeMap<String, ValueType>,
    /// The template that displays a record in text and as an option. Its placeholders name the record's fields.
    pub label: Option<TextTemplate>,
    /// The template for a second line under the option.
    pub detail: Option<TextTemplate>,
    /// The JSON path of each field whose name differs in the external system: `deliveredAt`, `address.city`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub wire_names: BTreeMap<String, String>,
}

impl RecordType {
    pub fn get_wire_name<'r>(&'r self, field: &'r str) -> &'r str {
        self.wire_names.get(field).map_or(field, String::as_str)
    }
}

impl EnumMember {
    pub fn to_value(&self) -> Value {
        match &self.title {
            Some(title) => Value::Titled { word: self.word.clone(), title: title.clone() },
            None => Value::Text(self.word.clone()),
        }
    }
}

impl ValueType {
    /// Returns the type without its `Optional` wrappers.
    pub fn strip_optional(&self) -> &ValueType {
        match self {
            Self::Optional(inner) => inner.strip_optional(),
            other => other,
        }
    }
}

/// Formats the type in source syntax.
impl fmt::Display for ValueType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Text => "text",
            Self::Number => "number",
            Self::Money | Self::MinorUnits => "money",
            Self::YesNo => "yes/no",
            Self::Date => "date",
            Self::Time => "time",
            Self::Datetime => "datetime",
            Self::Duration => "duration",
            Self::Email => "email",
            Self::Phone => "phone",
            Self::File => "file",
            Self::Location => "location",
            Self::Secret => "secret",
            Self::Record(name) => name,
            Self::Enum(members) => {
                let words: Vec<&str> = members.iter().map(|member| member.word.as_str()).collect();
                return write!(f, "one of {}", words.join(", "));
            }
            Self::List(item) => return write!(f, "list of {item}"),
            Self::Optional(inner) => return write!(f, "{inner}?"),
        })
    }
}
