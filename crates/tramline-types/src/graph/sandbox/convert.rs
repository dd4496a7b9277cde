//! Converts values to Rhai's `Dynamic`, and the results of inline code back to values.

use std::{
    borrow::Cow,
    collections::{BTreeSet, HashMap},
};

use jiff::{civil::DateTime, tz::TimeZone};
use rhai::{Dynamic, Map};
use rust_decimal::Decimal;

use super::SandboxError;
use crate::value::{Money, Period, Secret, Value, ValueType};

/// A word that is not a member of its declared enum. Like rules, inline code may not compare it.
#[derive(Clone)]
pub struct UndeclaredWord(pub String);

/// Converts integral numbers to Rhai integers, so that they can be used as counts and indexes.
pub fn number_to_dynamic(value: Decimal) -> Dynamic {
    match i64::try_from(value) {
        Ok(integer) if value.is_integer() => Dynamic::from_int(integer),
        _ => value.into(),
    }
}

pub fn to_decimal(value: &Dynamic) -> Option<Decimal> {
    value.as_decimal().or_else(|_| value.as_int().map(Decimal::from)).ok()
}

pub fn to_dynamic(value: &Value, zone: &TimeZone) -> Dynamic {
    let convert_optional = |text: &Option<String>| text.clone().map_or(Dynamic::UNIT, Dynamic::from);
    let build_map = |fields: &[(&str, Dynamic)]| {
        Dynamic::from_map(fields.iter().map(|(name, value)| ((*name).into(), value.clone())).collect())
    };
    match value {
        Value::Text(text) | Value::Titled { word: text, .. } => text.into(),
        Value::Undeclared(word) => Dynamic::from(UndeclaredWord(word.clone())),
        Value::Secret(secret) => secret.expose_secret().into(),
        Value::Number(value) => number_to_dynamic(*value),
        Value::Money(money) => money.amount.into(),
        Value::YesNo(flag) => (*flag).into(),
        Value::Date(date) => date.to_string().into(),
        Value::Time(time) => time.strftime("%H:%M").to_string().into(),
        Value::Datetime(timestamp) => {
            format!("{:.0}", timestamp.display_with_offset(zone.to_offset(*timestamp))).into()
        }
        Value::Duration(period) => period.to_duration().as_secs().into(),
        Value::File(file) => build_map(&[
            ("id", (&file.id).into()),
            ("mime_type", (&file.mime_type).into()),
            ("name", convert_optional(&file.name)),
        ]),
        Value::Location(location) => build_map(&[
            ("latitude", location.latitude.into()),
            ("longitude", location.longitude.into()),
            ("name", convert_optional(&location.name)),
            ("address", convert_optional(&location.address)),
        ]),
        Value::Record(record) => {
            let fields =
                record.fields.iter().map(|(name, value)| (name.to_lowercase().into(), to_dynamic(value, zone)));
            fields.collect::<Map>().into()
        }
        Value::List(items) => Dynamic::from_array(items.iter().map(|item| to_dynamic(item, zone)).collect()),
        Value::Absent(_) => Dynamic::UNIT,
    }
}

/// Information that the conversion to `Dynamic` loses, recovered from the input values.
pub struct ConversionContext<'v> {
    /// The input records, keyed by the string form of their `Dynamic`. Code can return an input record but cannot
    /// create one.
    records: HashMap<String, &'v Value>,
    currencies: BTreeSet<&'v str>,
    default_currency: &'v str,
    zone: &'v TimeZone,
}

impl<'v> ConversionContext<'v> {
    pub fn from_inputs(
        inputs: &'v [Cow<Value>],
        mut return_type: &ValueType,
        default_currency: &'v str,
        zone: &'v TimeZone,
    ) -> Self {
        let mut context = Self { records: HashMap::new(), currencies: BTreeSet::new(), default_currency, zone };
        while let ValueType::List(inner) | ValueType::Optional(inner) = return_type {
            return_type = inner;
        }
        if matches!(return_type, ValueType::Money | ValueType::MinorUnits | ValueType::Record(_)) {
            for value in inputs {
                context.collect_input(value, return_type);
            }
        }
        context
    }

    fn collect_input(&mut self, value: &'v Value, expected_type: &ValueType) {
        match value {
            Value::Money(money) => {
                self.currencies.insert(&money.currency);
            }
            Value::List(items) => {
                for item in items {
                    self.collect_input(item, expected_type);
                }
            }
            Value::Record(record) => {
                if matches!(expected_type, ValueType::Record(type_name) if *type_name == record.type_name) {
                    self.records.insert(to_dynamic(value, self.zone).to_string(), value);
                }
                for field in record.fields.values() {
                    self.collect_input(field, expected_type);
                }
            }
            _ => {}
        }
    }

    pub fn convert_result(&self, result: Dynamic, value_type: &ValueType) -> Result<Value, SandboxError> {
        let result = result.flatten();
        let get_text = || result.clone().into_string().or_else(|_| result.as_char().map(String::from)).ok();
        let value = match value_type {
            ValueType::Optional(_) if result.is_unit() => Some(Value::MISSING),
            ValueType::Optional(inner) => return self.convert_result(result, inner),
            ValueType::List(item_type) => match result.into_array() {
                Ok(items) => {
                    let items = items.into_iter().map(|item| self.convert_result(item, item_type));
                    return items.collect::<Result<_, _>>().map(Value::List);
                }
                Err(_) => None,
            },
            ValueType::Money | ValueType::MinorUnits if self.currencies.len() > 1 => {
                return Err(SandboxError::MixedCurrencies);
            }
            ValueType::Money | ValueType::MinorUnits => {
                let currency = self.currencies.first().unwrap_or(&self.default_currency);
                to_decimal(&result).map(|amount| Value::Money(Money::new(amount, currency).round_to_minor_unit()))
            }
            ValueType::Text | ValueType::Email | ValueType::Phone => get_text().map(Value::Text),
            ValueType::Secret => get_text().map(|text| Value::Secret(Secret::new(text))),
            ValueType::Enum(members) => get_text()
                .and_then(|text| members.iter().find(|member| member.word == text))
                .map(|member| member.to_value()),
            ValueType::Number => to_decimal(&result).map(|value| Value::Number(value.normalize())),
            ValueType::YesNo => result.as_bool().ok().map(Value::YesNo),
            ValueType::Date => get_text().and_then(|text| text.parse().ok()).map(Value::Date),
            ValueType::Time => get_text().and_then(|text| text.parse().ok()).map(Value::Time),
            ValueType::Datetime => {
                let parse_in_zone = |text: &str| self.zone.to_timestamp(text.parse::<DateTime>().ok()?).ok();
                get_text().and_then(|text| text.parse().ok().or_else(|| parse_in_zone(&text))).map(Value::Datetime)
            }
            ValueType::Duration => to_decimal(&result)
                .and_then(|seconds| i64::try_from(seconds).ok())
                .map(Period::from_seconds)
                .filter(|period| period.to_span().is_some())
                .map(Value::Duration),
            ValueType::Record(_) => self.records.get(&result.to_string()).map(|&record| record.clone()),
            ValueType::File | ValueType::Location => None,
        };
        value.ok_or_else(|| SandboxError::ResultTypeMismatch { expected: value_type.clone() })
    }
}
