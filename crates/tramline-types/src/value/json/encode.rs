//! Encodes values as JSON and as plain text.

use rust_decimal::Decimal;
use serde_json::{Map, Value as Json, json};

use super::{EncodeError, MAX_EXACT_DIGITS};
use crate::value::{RecordTypes, Secret, Value, ValueType};

#[derive(Clone, Copy, PartialEq)]
enum EncodeTarget {
    /// The external system, which receives secrets.
    System,
    /// A trace, in which secrets are masked.
    Trace,
}

/// Encodes `value` with secrets exposed, and money as its amount.
pub fn encode_value(value: &Value) -> Json {
    encode_without_type(value, EncodeTarget::System)
}

/// Encodes `value` with secrets masked.
pub fn encode_masked(value: &Value) -> Json {
    encode_without_type(value, EncodeTarget::Trace)
}

/// Encodes `value` in the external system's format for `value_type`: its field names, and minor units where declared.
pub fn encode_typed(value: &Value, value_type: &ValueType, types: &RecordTypes) -> Result<Json, EncodeError> {
    encode_with_type(value, value_type, types, EncodeTarget::System)
}

/// Encodes `value` with secrets masked, in a form that `decode_value` can decode.
pub fn encode_masked_typed(value: &Value, value_type: &ValueType, types: &RecordTypes) -> Json {
    encode_with_type(value, value_type, types, EncodeTarget::Trace).unwrap_or_else(|_| encode_masked(value))
}

/// Returns locale-independent text that is identical for equal values. A record becomes its id, and secrets are
/// exposed.
pub fn to_plain_text(value: &Value) -> String {
    match value.get_identity() {
        Value::Absent(_) => String::new(),
        Value::Number(number) => number.normalize().to_string(),
        Value::Money(money) => money.amount.normalize().to_string(),
        Value::Location(location) => format!("{},{}", location.latitude.normalize(), location.longitude.normalize()),
        Value::File(file) => file.id.clone(),
        Value::List(items) => items.iter().map(to_plain_text).collect::<Vec<_>>().join(","),
        other => match encode_value(other) {
            Json::String(text) => text,
            json => json.to_string(),
        },
    }
}

fn encode_without_type(value: &Value, target: EncodeTarget) -> Json {
    match value {
        Value::Text(text) | Value::Undeclared(text) | Value::Titled { word: text, .. } => text.as_str().into(),
        Value::Number(amount) => encode_number(*amount),
        Value::Money(money) => encode_number(money.amount),
        Value::YesNo(flag) => (*flag).into(),
        Value::Date(date) => date.to_string().into(),
        Value::Time(time) => time.to_string().into(),
        Value::Datetime(timestamp) => timestamp.to_string().into(),
        Value::Duration(period) => period.to_string().into(),
        Value::Secret(secret) if target == EncodeTarget::System => secret.expose_secret().into(),
        Value::Secret(_) => Secret::MASK.into(),
        Value::File(file) => json!({ "id": file.id, "mime_type": file.mime_type, "name": file.name }),
        Value::Location(location) => json!({
            "latitude": encode_number(location.latitude),
            "longitude": encode_number(location.longitude),
            "name": location.name,
            "address": location.address,
        }),
        Value::Record(record) => {
            record.fields.iter().map(|(name, field)| (name.clone(), encode_without_type(field, target))).collect()
        }
        Value::List(items) => items.iter().map(|item| encode_without_type(item, target)).collect(),
        Value::Absent(_) => Json::Null,
    }
}

/// Encodes `amount` as a JSON number, or as a string if floating point would change it.
fn encode_number(amount: Decimal) -> Json {
    let amount = amount.normalize();
    if amount.is_integer()
        && let Ok(integer) = i64::try_from(amount)
    {
        return integer.into();
    }
    let text = amount.to_string();
    let is_exact_as_float =
        amount.mantissa().abs() < 10_i128.pow(MAX_EXACT_DIGITS) && amount.abs() < Decimal::from(10_i64.pow(13));
    match text.parse::<f64>() {
        Ok(float) if is_exact_as_float => float.into(),
        _ => text.into(),
    }
}

fn encode_with_type(
    value: &Value,
    value_type: &ValueType,
    types: &RecordTypes,
    target: EncodeTarget,
) -> Result<Json, EncodeError> {
    Ok(match (value, value_type.strip_optional()) {
        (Value::Money(money), ValueType::MinorUnits) => {
            money.to_minor_units().ok_or(EncodeError::FractionalMinorUnits)?.into()
        }
        (Value::Number(_), ValueType::MinorUnits) => return Err(EncodeError::ExpectedMoney),
        (Value::Money(money), ValueType::Text) => {
            let amount = money.amount.normalize();
            format!("{amount:.*}", amount.scale().max(money.get_currency_scale()) as usize).into()
        }
        (Value::Number(_) | Value::YesNo(_), ValueType::Text) => to_plain_text(value).into(),
        (Value::Text(text) | Value::Undeclared(text) | Value::Titled { word: text, .. }, ValueType::Number) => {
            encode_number(Decimal::from_str_exact(text).map_err(|_| EncodeError::ExpectedNumber)?)
        }
        (Value::List(items), ValueType::List(item_type)) => {
            items.iter().map(|item| encode_with_type(item, item_type, types, target)).collect::<Result<_, _>>()?
        }
        (Value::Record(record), ValueType::Record(name)) => {
            let record_type = types.get(name).ok_or(EncodeError::UnknownRecordType)?;
            let mut object = Map::new();
            for (name, field_type) in &record_type.fields {
                let field =
                    encode_with_type(record.fields.get(name).unwrap_or(&Value::MISSING), field_type, types, target)?;
                match target {
                    EncodeTarget::System => insert_at_path(&mut object, record_type.get_wire_name(name), field),
                    EncodeTarget::Trace => {
                        object.insert(record_type.get_wire_name(name).into(), field);
                    }
                }
            }
            object.into()
        }
        _ => encode_without_type(value, target),
    })
}

/// Inserts `field` at a dotted `path` such as `address.city`, creating nested objects as needed.
fn insert_at_path(object: &mut Map<String, Json>, path: &str, field: Json) {
    let Some((first_key, remainder)) = path.split_once('.') else {
        object.insert(path.into(), field);
        return;
    };
    if let Json::Object(inner) = object.entry(first_key).or_insert_with(|| Map::new().into()) {
        insert_at_path(inner, remainder, field);
    }
}
