//! Decodes an external system's JSON, validating it against a declared type.

use std::str::FromStr;

use jiff::{Timestamp, civil, tz::TimeZone};
use rust_decimal::Decimal;
use serde_json::Value as Json;

use super::{DecodeError, DecodeErrorKind, MAX_EXACT_DIGITS, find_by_path};
use crate::value::{
    EnumMember, Fields, FileRef, Location, Money, PathSegment, Period, RecordTypes, Secret, Value, ValueType,
};

/// The paths that select an entry's key and its whole value, in a list that is encoded as a JSON object.
const ENTRY_KEY_PATH: &str = "$key";
const ENTRY_VALUE_PATH: &str = "$value";

#[derive(Clone, Copy)]
pub struct DecodeContext<'a> {
    pub types: &'a RecordTypes,
    /// The currency of money that is not inside a record with a `currency` field.
    pub currency: &'a str,
    /// The time zone for datetimes without an offset, and for converting a datetime to a date.
    pub zone: &'a TimeZone,
}

/// Decodes `json` as `value_type`, dropping undeclared fields.
pub fn decode_value(json: &Json, value_type: &ValueType, context: &DecodeContext) -> Result<Value, DecodeError> {
    match (value_type, json) {
        (ValueType::Optional(_), Json::Null) => Ok(Value::MISSING),
        // Many systems encode "no date" as an empty string.
        (ValueType::Optional(inner), Json::String(text)) if text.is_empty() && **inner != ValueType::Text => {
            Ok(Value::MISSING)
        }
        (ValueType::Optional(inner), _) => decode_value(json, inner, context),
        (ValueType::List(item_type), Json::Array(items)) => items
            .iter()
            .zip(1..)
            .map(|(item, index)| {
                decode_value(item, item_type, context)
                    .map_err(|error| error.with_path_prefix(PathSegment::Index(index)))
            })
            .collect::<Result<_, _>>()
            .map(Value::List),
        (ValueType::List(item_type), Json::Object(entries)) if is_keyed(item_type, context) => decode_value(
            &entries.iter().map(|(key, json)| build_entry_object(key, json)).collect(),
            value_type,
            context,
        ),
        (ValueType::Record(name), Json::Object(_)) => decode_record(json, name, context),
        (ValueType::Money | ValueType::MinorUnits, _) if !is_currency(context.currency) => {
            Err(DecodeError::new(DecodeErrorKind::InvalidCurrency))
        }
        _ => decode_scalar(json, value_type, context).ok_or_else(|| {
            DecodeError::new(DecodeErrorKind::TypeMismatch { expected: value_type.clone(), actual: json.into() })
        }),
    }
}

/// Returns whether a list of `item_type` may be encoded as an object, such as `{"A-1": {...}, "A-2": {...}}`.
fn is_keyed(item_type: &ValueType, context: &DecodeContext) -> bool {
    let ValueType::Record(name) = item_type else { return false };
    context.types.get(name).is_some_and(|record| record.wire_names.values().any(|path| path == ENTRY_KEY_PATH))
}

fn build_entry_object(key: &str, json: &Json) -> Json {
    let mut fields = json.as_object().cloned().unwrap_or_default();
    fields.extend([(ENTRY_KEY_PATH.into(), key.into()), (ENTRY_VALUE_PATH.into(), json.clone())]);
    fields.into()
}

fn is_currency(code: &str) -> bool {
    code.len() == 3 && code.bytes().all(|byte| byte.is_ascii_alphabetic())
}

fn decode_record(json: &Json, name: &str, context: &DecodeContext) -> Result<Value, DecodeError> {
    let Some(record_type) = context.types.get(name) else {
        return Err(DecodeError::new(DecodeErrorKind::UnknownRecordType { name: name.to_owned() }));
    };
    let get_field = |field_name: &str| find_by_path(json, record_type.get_wire_name(field_name)).unwrap_or(&Json::Null);
    let mut context = *context;
    if record_type.fields.contains_key("currency") {
        match get_field("currency") {
            Json::String(code) if !code.is_empty() => context.currency = code,
            // A numeric currency code must be rejected, not replaced by the business's default currency.
            Json::Number(_) => context.currency = "",
            _ => {}
        }
    }
    let mut fields = Fields::new();
    for (field_name, field_type) in &record_type.fields {
        let value = decode_value(get_field(field_name), field_type, &context).map_err(|error| {
            error.with_path_prefix(PathSegment::Field(record_type.get_wire_name(field_name).to_owned()))
        })?;
        fields.insert(field_name.clone(), value);
    }
    Ok(Value::new_record(name, fields))
}

fn decode_scalar(json: &Json, value_type: &ValueType, context: &DecodeContext) -> Option<Value> {
    let get_trimmed_text = || json.as_str().map(str::trim);
    Some(match value_type {
        ValueType::Text | ValueType::Phone => Value::Text(decode_text(json)?),
        ValueType::Email => Value::from_text(get_trimmed_text()?),
        ValueType::Secret => Value::Secret(Secret::new(decode_text(json)?)),
        ValueType::Number => Value::Number(decode_number(json)?),
        ValueType::Money => Value::Money(Money::new(decode_number(json)?, context.currency)),
        ValueType::MinorUnits => {
            let units = decode_number(json).filter(Decimal::is_integer)?;
            Value::Money(Money::from_minor_units(units.try_into().ok()?, context.currency))
        }
        ValueType::YesNo => Value::YesNo(decode_yes_no(json)?),
        ValueType::Date => Value::Date(decode_date(json, context.zone)?),
        ValueType::Time => Value::Time(parse_local(get_trimmed_text()?, context.zone, civil::DateTime::time)?),
        ValueType::Datetime => {
            Value::Datetime(decode_unix_time(json).or_else(|| parse_timestamp(get_trimmed_text()?, context.zone))?)
        }
        ValueType::Duration => Value::Duration(Period::from_str(get_trimmed_text()?).ok()?),
        ValueType::Enum(members) => {
            decode_enum_member(json.as_bool().map(|flag| flag.to_string()).or_else(|| decode_text(json))?, members)
        }
        ValueType::File => Value::File(FileRef {
            id: decode_text(json.get("id")?)?,
            mime_type: decode_text(json.get("mime_type")?)?,
            name: json.get("name").and_then(decode_text),
        }),
        ValueType::Location => Value::Location(Location {
            latitude: decode_number(json.get("latitude")?)?,
            longitude: decode_number(json.get("longitude")?)?,
            name: json.get("name").and_then(decode_text),
            address: json.get("address").and_then(decode_text),
        }),
        ValueType::Record(_) | ValueType::List(_) | ValueType::Optional(_) => return None,
    })
}

fn decode_text(json: &Json) -> Option<String> {
    match json {
        Json::String(text) => Some(text.clone()),
        Json::Number(_) => decode_number(json).map(|number| number.to_string()),
        _ => None,
    }
}

fn decode_number(json: &Json) -> Option<Decimal> {
    match json {
        Json::String(text) if !text.contains('_') => Decimal::from_str_exact(text.trim()).ok(),
        Json::Number(number) if number.is_f64() => {
            // Above this magnitude the cents are already lost. Below it, rounding only removes floating-point error, as
            // in 0.1 + 0.2.
            let float = number.as_f64().filter(|float| float.abs() < 1e13)?;
            let exact = Decimal::from_str(&float.to_string()).ok()?;
            let has_float_noise = exact.mantissa().abs() >= 10_i128.pow(MAX_EXACT_DIGITS);
            Some(if has_float_noise { exact.round_sf(MAX_EXACT_DIGITS)?.normalize() } else { exact })
        }
        Json::Number(number) => number.as_i64().map(Decimal::from).or_else(|| number.as_u64().map(Decimal::from)),
        _ => None,
    }
}

fn decode_yes_no(json: &Json) -> Option<bool> {
    json.as_bool().or_else(|| match decode_text(json)?.trim().to_ascii_lowercase().as_str() {
        "1" | "true" | "yes" => Some(true),
        "0" | "false" | "no" => Some(false),
        _ => None,
    })
}

fn decode_date(json: &Json, zone: &TimeZone) -> Option<civil::Date> {
    let Some(text) = json.as_str().map(str::trim) else {
        return Some(zone.to_datetime(decode_unix_time(json)?).date());
    };
    // Many systems encode a date as midnight UTC, which is the previous day in time zones west of UTC.
    let civil_datetime = text.trim_end_matches(['Z', 'z']).parse::<civil::DateTime>().ok();
    let midnight = civil_datetime.filter(|datetime| datetime.time() == civil::Time::MIN);
    midnight.map(civil::DateTime::date).or_else(|| parse_local(text, zone, civil::DateTime::date))
}

/// Decodes Unix seconds or milliseconds, within the years (2001 to 2286) in which the unit is unambiguous.
fn decode_unix_time(json: &Json) -> Option<Timestamp> {
    let epoch_offset = json.as_i64()?;
    match epoch_offset.checked_ilog10()? {
        9 => Timestamp::from_second(epoch_offset).ok(),
        12 => Timestamp::from_millisecond(epoch_offset).ok(),
        _ => None,
    }
}

/// Parses a civil date or time. If `text` is a timestamp, extracts that component in `zone` instead.
fn parse_local<T: FromStr>(text: &str, zone: &TimeZone, extract_component: fn(civil::DateTime) -> T) -> Option<T> {
    if text.contains(':')
        && let Ok(timestamp) = text.parse::<Timestamp>()
    {
        return Some(extract_component(zone.to_datetime(timestamp)));
    }
    text.parse().ok()
}

fn parse_timestamp(text: &str, zone: &TimeZone) -> Option<Timestamp> {
    if let Ok(timestamp) = text.parse() {
        return Some(timestamp);
    }
    // Require a time component, because a bare date would parse as midnight.
    if !text.contains(':') {
        return None;
    }
    zone.to_timestamp(text.parse().ok()?).ok()
}

fn decode_enum_member(text: String, members: &[EnumMember]) -> Value {
    let matching_member = members.iter().find(|member| member.word == text).or_else(|| {
        let normalized = text.trim().to_lowercase();
        members.iter().find(|member| member.word.to_lowercase() == normalized)
    });
    matching_member.map_or(Value::Undeclared(text), EnumMember::to_value)
}
