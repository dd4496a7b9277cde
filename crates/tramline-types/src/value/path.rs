//! References to values, such as `@order.items[1].name`, and text templates that contain such references.

use std::{borrow::Cow, fmt};

use serde::{Deserialize, Serialize};

use super::{Fields, Value};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ValuePath {
    pub root: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub segments: Vec<PathSegment>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PathSegment {
    /// A record field, the `amount` or `currency` of money, or a member of a file or location.
    Field(String),
    /// A 1-based list index.
    Index(usize),
    Count,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TextTemplate(pub Vec<TextTemplatePart>);

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TextTemplatePart {
    Text(String),
    #[serde(rename = "hole")]
    Placeholder(ValuePath),
}

impl ValuePath {
    pub fn from_variable(name: impl Into<String>) -> Self {
        Self { root: name.into(), segments: Vec::new() }
    }

    /// Returns the value at this path, or `Value::MISSING` if the root or any segment does not resolve.
    pub fn get<'v>(&self, fields: &'v Fields) -> Cow<'v, Value> {
        fields.get(&self.root).map_or(Cow::Owned(Value::MISSING), |root| self.resolve_value(root))
    }

    /// Like `get`, but starts from `root`, the value of the root variable.
    pub fn resolve_value<'v>(&self, root: &'v Value) -> Cow<'v, Value> {
        self.segments.iter().fold(Cow::Borrowed(root), |value, segment| match value {
            Cow::Borrowed(value) => segment.resolve_member(value).unwrap_or(Cow::Owned(Value::MISSING)),
            Cow::Owned(_) => Cow::Owned(Value::MISSING),
        })
    }
}

impl PathSegment {
    fn resolve_member<'v>(&self, value: &'v Value) -> Option<Cow<'v, Value>> {
        let member = match (self, value) {
            (Self::Field(name), Value::Record(record)) => return record.fields.get(name).map(Cow::Borrowed),
            (Self::Index(index), Value::List(items)) => return items.get(index.checked_sub(1)?).map(Cow::Borrowed),
            (Self::Count, Value::List(items)) => Value::Number(items.len().into()),
            (Self::Field(name), value) => match (name.as_str(), value) {
                ("amount", Value::Money(money)) => Value::Number(money.amount),
                ("currency", Value::Money(money)) => Value::from_text(&money.currency),
                ("id", Value::File(file)) => Value::from_text(&file.id),
                ("mime_type", Value::File(file)) => Value::from_text(&file.mime_type),
                ("name", Value::File(file)) => Value::from_text(file.name.as_ref()?),
                ("latitude", Value::Location(location)) => Value::Number(location.latitude),
                ("longitude", Value::Location(location)) => Value::Number(location.longitude),
                ("name", Value::Location(location)) => Value::from_text(location.name.as_ref()?),
                ("address", Value::Location(location)) => Value::from_text(location.address.as_ref()?),
                _ => return None,
            },
            _ => return None,
        };
        Some(Cow::Owned(member))
    }
}

impl TextTemplate {
    pub fn from_text(text: impl Into<String>) -> Self {
        Self(vec![TextTemplatePart::Text(text.into())])
    }

    /// Calls `visit` with the root variable of each placeholder.
    pub(crate) fn visit_used_variables<'t>(&'t self, visit: &mut dyn FnMut(&'t str)) {
        for path in self.iter_placeholders() {
            visit(&path.root);
        }
    }

    pub fn iter_placeholders(&self) -> impl Iterator<Item = &ValuePath> {
        self.0.iter().filter_map(|part| match part {
            TextTemplatePart::Placeholder(path) => Some(path),
            TextTemplatePart::Text(_) => None,
        })
    }
}

/// Formats the path without the `@`: `order.items[1].name`.
impl fmt::Display for ValuePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.root)?;
        for segment in &self.segments {
            match segment {
                PathSegment::Field(name) => write!(f, ".{name}")?,
                PathSegment::Index(index) => write!(f, "[{index}]")?,
                PathSegment::Count => f.write_str(".count")?,
            }
        }
        Ok(())
    }
}

/// Formats the template in source syntax: `Your number is @refund.id.`
impl fmt::Display for TextTemplate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for part in &self.0 {
            match part {
                TextTemplatePart::Text(text) => f.write_str(text)?,
                TextTemplatePart::Placeholder(path) => write!(f, "@{path}")?,
            }
        }
        Ok(())
    }
}
