//! The values that procedures handle, their types, and the paths and templates that refer to them.

mod hash;
pub mod json;
mod money;
mod path;
mod period;
mod secret;
mod types;

use std::{collections::BTreeMap, sync::Arc};

use jiff::{Timestamp, civil};
use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use money::Money;
pub use path::{PathSegment, TextTemplate, TextTemplatePart, ValuePath};
pub use period::Period;
pub use secret::Secret;
pub use types::{EnumMember, RecordType, RecordTypes, ValueType};

/// Values by name: a procedure's variables, a record's fields or an action's inputs.
pub type Fields = BTreeMap<String, Value>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Value {
    /// Also represents email addresses, phone numbers and enum members without a title: only their `ValueType` differs.
    Text(String),
    Number(Decimal),
    Money(Money),
    YesNo(bool),
    Date(civil::Date),
    Time(civil::Time),
    Datetime(Timestamp),
    Duration(Period),
    /// An enum member that actions and rules see as `word` and customers see as `title`.
    Titled {
        word: String,
        title: String,
    },
    /// A word that is not a member of its declared enum. It can be displayed and passed on, but no rule can decide on
    /// it.
    Undeclared(String),
    Secret(Secret),
    File(FileRef),
    Location(Location),
    Record(RecordValue),
    List(Vec<Value>),
    Absent(AbsenceReason),
}

/// The reason that a value is absent.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AbsenceReason {
    Missing,
    /// The action failed. Contains the catalog's name for the error, if there is one.
    Failed(Option<String>),
    /// The customer declined the write.
    Declined,
    NoneOfThese,
    NotKnown,
    /// No answer or event arrived before the timeout.
    TimedOut,
    /// An erased secret. Rules and inline code must not treat it as `Missing`.
    Erased,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RecordValue {
    /// The name of the record's `RecordType`.
    #[serde(rename = "type")]
    pub type_name: String,
    /// Reference-counted, because a long list is cloned into every question that offers it as options.
    pub fields: Arc<Fields>,
}

/// A reference to a photo, recording or document stored by the channel.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
// `expecting` pins the type name that API error responses show.
#[serde(expecting = "struct File")]
pub struct FileRef {
    pub id: String,
    pub mime_type: String,
    pub name: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Location {
    #[schema(value_type = String)]
    pub latitude: Decimal,
    #[schema(value_type = String)]
    pub longitude: Decimal,
    pub name: Option<String>,
    pub address: Option<String>,
}

impl FileRef {
    /// Returns a file name that is safe to store under. `name` is customer-supplied, so any directory components are
    /// stripped.
    pub fn to_safe_name(&self) -> String {
        let base_name = self.name.as_deref().and_then(|name| name.rsplit(['/', '\\']).next()).unwrap_or_default();
        let base_name: String = base_name
            .trim_start_matches(['.', ' '])
            .chars()
            .filter(|character| !character.is_control())
            .take(200)
            .collect();
        let extension =
            self.mime_type.split(['/', ';', '+']).nth(1).filter(|subtype| subtype.chars().all(char::is_alphanumeric));
        if base_name.is_empty() { format!("file.{}", extension.unwrap_or("bin")) } else { base_name }
    }
}

impl Value {
    pub const MISSING: Value = Value::Absent(AbsenceReason::Missing);

    pub fn from_text(text: impl Into<String>) -> Self {
        Self::Text(text.into())
    }

    pub fn new_record(type_name: impl Into<String>, fields: Fields) -> Self {
        Self::Record(RecordValue { type_name: type_name.into(), fields: Arc::new(fields) })
    }

    pub fn is_absent(&self) -> bool {
        matches!(self, Self::Absent(_))
    }

    /// Returns the text that actions and rules see, or `None` if the value is not textual.
    pub fn as_str(&self) -> Option<&str> {
        match self {
            Self::Text(text) | Self::Undeclared(text) | Self::Titled { word: text, .. } => Some(text),
            _ => None,
        }
    }

    /// Returns the value that identifies an entity across reads: a record's `id` field, or else the whole value.
    pub fn get_identity(&self) -> &Value {
        match self {
            Self::Record(record) => record.fields.get("id").filter(|id| !id.is_absent()).unwrap_or(self),
            _ => self,
        }
    }

    pub fn contains_secret(&self) -> bool {
        self.contains_matching(|value| matches!(value, Self::Secret(_)))
    }

    /// Returns whether `predicate` is true for this value or, in a record or list, for any nested value.
    pub fn contains_matching(&self, predicate: fn(&Value) -> bool) -> bool {
        match self {
            Self::Record(record) => record.fields.values().any(|field| field.contains_matching(predicate)),
            Self::List(items) => items.iter().any(|item| item.contains_matching(predicate)),
            _ => predicate(self),
        }
    }

    pub fn erase_secrets(&mut self) {
        match self {
            Self::Secret(_) => *self = Self::Absent(AbsenceReason::Erased),
            Self::Record(record) if record.fields.values().any(Self::contains_secret) => {
                for field in Arc::make_mut(&mut record.fields).values_mut() {
                    field.erase_secrets();
                }
            }
            Self::List(items) => {
                for item in items {
                    item.erase_secrets();
                }
            }
            _ => {}
        }
    }
}
