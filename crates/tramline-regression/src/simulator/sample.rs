//! Samples values of any type: simple values, boundary values of the rules' conditions, and values equal to an earlier
//! one.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Span, Timestamp, civil};
use rust_decimal::Decimal;
use tramline_types::{
    business::BusinessProfile,
    value::{FileRef, Location, Money, Period, RecordTypes, Secret, Value, ValueType},
};

use super::{ConstantPool, RecordingRng};

/// The maximum list length generated to satisfy a rule about a count.
const MAX_LIST_LENGTH: usize = 120;
/// From this depth on, lists are empty and optional values are missing, which bounds the size of a value.
const MAX_DEPTH: usize = 5;
const MAX_RECENT_VALUES: usize = 64;

/// Returns a simple value of `value_type` with every optional part present. Text values include `name`.
pub fn sample_default_value(
    name: &str,
    value_type: &ValueType,
    types: &RecordTypes,
    business: &BusinessProfile,
    now: Timestamp,
) -> Value {
    ValueSampler::new(business, &ConstantPool::default(), RecordingRng::default(), now)
        .sample_value(name, value_type, types)
}

pub struct ValueSampler<'a> {
    pub rng: RecordingRng,
    pub now: Timestamp,
    business: &'a BusinessProfile,
    constants: &'a ConstantPool,
    /// The conversation's most recent values, which rules may compare with new ones.
    recent_values: Vec<Value>,
    /// The values sampled for each name that a rule compares with another name.
    compared_values: BTreeMap<String, Vec<Value>>,
    sample_count: u32,
}

impl<'a> ValueSampler<'a> {
    pub fn new(business: &'a BusinessProfile, constants: &'a ConstantPool, rng: RecordingRng, now: Timestamp) -> Self {
        Self {
            rng,
            now,
            business,
            constants,
            recent_values: Vec::new(),
            compared_values: BTreeMap::new(),
            sample_count: 0,
        }
    }

    /// Samples a value for the variable or field `name`.
    pub fn sample_value(&mut self, name: &str, value_type: &ValueType, types: &RecordTypes) -> Value {
        self.sample_nested(name, value_type, types, 0)
    }

    pub fn record_value(&mut self, value: &Value) {
        if !value.contains_secret() && !value.is_absent() {
            self.recent_values.drain(..self.recent_values.len().saturating_sub(MAX_RECENT_VALUES));
            self.recent_values.push(value.clone());
        }
    }

    fn sample_nested(&mut self, name: &str, value_type: &ValueType, types: &RecordTypes, depth: usize) -> Value {
        self.sample_count += 1;
        let sequence_number = self.sample_count;
        let value = match value_type {
            ValueType::Optional(_) if depth >= MAX_DEPTH || self.rng.draw_one_in(4) => Value::MISSING,
            ValueType::Optional(inner) => return self.sample_nested(name, inner, types, depth),
            ValueType::List(item) => {
                let length = if depth >= MAX_DEPTH { 0 } else { self.sample_length(name, depth) };
                return Value::List((0..length).map(|_| self.sample_nested(name, item, types, depth + 1)).collect());
            }
            ValueType::Record(type_name) => {
                let field_types = types.get(type_name).into_iter().flat_map(|record| &record.fields);
                let fields = field_types
                    .map(|(name, value_type)| (name.clone(), self.sample_nested(name, value_type, types, depth + 1)));
                return Value::new_record(type_name, fields.collect());
            }
            ValueType::Enum(members) => {
                return self.rng.choose_item(members).map_or(Value::MISSING, |member| member.to_value());
            }
            ValueType::YesNo => return Value::YesNo(!self.rng.draw_one_in(2)),
            ValueType::Text if name == "currency" => Value::from_text(&self.business.currency),
            ValueType::Text => {
                Value::Text(self.sample_text(name, |_| true).unwrap_or_else(|| format!("{name} {sequence_number}")))
            }
            ValueType::Email => Value::Text(self.sample_email(name, sequence_number)),
            ValueType::Phone => Value::Text(self.sample_phone(name, sequence_number)),
            ValueType::Secret => {
                let text = self
                    .sample_text(name, |text| !text.is_empty())
                    .unwrap_or_else(|| (1000 + sequence_number).to_string());
                self.record_value(&Value::from_text(&text));
                Value::Secret(Secret::new(text))
            }
            ValueType::Number => Value::Number(self.sample_number(name, 2)),
            ValueType::Money | ValueType::MinorUnits => {
                Value::Money(Money::new(self.sample_number(name, 20), &self.business.currency).round_to_minor_unit())
            }
            ValueType::Date => Value::Date(self.sample_datetime(name, SignedDuration::from_hours(24)).date()),
            ValueType::Time => Value::Time(self.sample_time(name)),
            ValueType::Datetime => {
                let datetime = self.sample_datetime(name, SignedDuration::from_mins(1));
                let datetime = if self.rng.draw_one_in(4) {
                    datetime.date().to_datetime(self.sample_time(name))
                } else {
                    datetime
                };
                Value::Datetime(self.business.zone.to_timestamp(datetime).unwrap_or(self.now))
            }
            ValueType::Duration => {
                let seconds = self.sample_period(name).map_or(3600, |period| period.to_duration().as_secs());
                Value::Duration(Period::from_seconds(
                    seconds.saturating_add(self.rng.choose_from([0, 60, -60])).max(60),
                ))
            }
            ValueType::File => Value::File(FileRef {
                id: format!("file-{sequence_number}"),
                mime_type: self
                    .sample_text("mime_type", |text| !text.is_empty())
                    .unwrap_or_else(|| "image/jpeg".into()),
                name: (!self.rng.draw_one_in(4))
                    .then(|| self.sample_text("name", |_| true).unwrap_or_else(|| "photo.jpg".into())),
            }),
            ValueType::Location => Value::Location(Location {
                latitude: self.sample_number("latitude", 51),
                longitude: self.sample_number("longitude", 1),
                name: (!self.rng.draw_one_in(4)).then(|| format!("place {sequence_number}")),
                address: (!self.rng.draw_one_in(4)).then(|| {
                    self.sample_text("address", |_| true).unwrap_or_else(|| format!("address {sequence_number}"))
                }),
            }),
        };
        self.record_value(&value);
        if self.constants.iter_related_names(name).next().is_some() && !value.contains_secret() {
            self.compared_values.entry(name.to_owned()).or_default().push(value.clone());
        }
        value
    }

    /// Chooses a value that `convert` accepts from the constants used with `name`, from all constants, or from earlier
    /// values in the conversation.
    fn choose_constant<T>(&mut self, name: &str, convert: impl Fn(&Value) -> Option<T>) -> Option<T> {
        let source = self.rng.draw_below(8);
        let draw = self.rng.draw_below(usize::MAX);
        let name_constants = self.constants.get_constants_for(name);
        let all_constants = self.constants.constants();
        let related_values =
            self.constants.iter_related_names(name).filter_map(|related_name| self.compared_values.get(related_name));
        let sources: &[&[Value]] = match source {
            0 | 1 => &[],
            2..=4 => &[name_constants],
            5 => &related_values.map(Vec::as_slice).chain([name_constants]).collect::<Vec<_>>(),
            6 => &[all_constants],
            _ => &[&self.recent_values[..], all_constants],
        };
        sources.iter().find_map(|values| {
            let mut candidates: Vec<T> = values.iter().filter_map(&convert).collect();
            draw.checked_rem(candidates.len()).map(|index| candidates.swap_remove(index))
        })
    }

    fn sample_text(&mut self, name: &str, is_valid: impl Fn(&str) -> bool) -> Option<String> {
        let constant =
            self.choose_constant(name, |value| value.as_str().filter(|text| is_valid(text)).map(str::to_owned));
        let length = self
            .choose_constant(name, |value| usize::try_from(get_amount(value)?).ok().filter(|length| *length <= 500));
        let variation = match self.rng.draw_below(16) {
            15 if name != "id" => Some(String::new()),
            // Exercises inline code that tests a length.
            13 | 14 => length.map(|length| "7".repeat(length + self.rng.draw_below(2))),
            12 => constant
                .clone()
                .zip(self.choose_constant(name, |value| value.as_str().map(str::to_owned)))
                .map(|(first, second)| format!("{first} {second}")),
            _ => None,
        };
        variation.filter(|text| is_valid(text)).or(constant)
    }

    fn sample_email(&mut self, name: &str, sequence_number: u32) -> String {
        match self.choose_constant(name, |value| value.as_str().filter(|text| !text.contains(' ')).map(str::to_owned)) {
            Some(domain) if domain.starts_with('@') => format!("customer{sequence_number}{domain}"),
            Some(address) if address.contains('@') => address,
            Some(domain) if domain.contains('.') => {
                format!("customer{sequence_number}@{}", domain.trim_start_matches('.'))
            }
            _ => format!("customer{sequence_number}@example.com"),
        }
    }

    fn sample_phone(&mut self, name: &str, sequence_number: u32) -> String {
        let default_phone = format!("+4474001{:05}", sequence_number % 100_000);
        match self.sample_text(name, |text| text.starts_with('+')) {
            // A rule may test only for a country code.
            Some(prefix) if prefix.len() < 8 => format!("{prefix}{}", &default_phone[prefix.len()..]),
            Some(phone) => phone,
            None => default_phone,
        }
    }

    fn sample_number(&mut self, name: &str, default_number: i64) -> Decimal {
        let base = self
            .choose_constant(name, get_amount)
            .unwrap_or_else(|| self.rng.choose_from([default_number, 1, 3, 0, 7, 50]).into());
        let operand = self.choose_constant(name, get_amount).unwrap_or(Decimal::TWO);
        let adjusted = match self.rng.draw_below(16) {
            0..=5 => None,
            6..=8 => base.checked_add(Decimal::ONE),
            9..=11 => base.checked_sub(Decimal::ONE),
            12 => base.checked_add(Decimal::new(self.rng.choose_from([1, -1, 50]), 2)),
            13 => base.checked_mul(operand),
            14 => base.checked_div(operand).map(|quotient| quotient.round_dp(2)),
            _ => base.checked_add(operand),
        };
        adjusted.filter(|adjusted| adjusted.abs() < Decimal::from(1_000_000_000_000_i64)).unwrap_or(base).normalize()
    }

    fn sample_length(&mut self, name: &str, depth: usize) -> usize {
        let default_length = self.rng.choose_from([2, 1, 3, 0, 1, 2]);
        let max_length = if depth == 0 { MAX_LIST_LENGTH } else { 12 };
        let constant_length = self.choose_constant(name, |value| {
            usize::try_from(get_amount(value)?).ok().filter(|count| *count < max_length)
        });
        let extra_count = self.rng.draw_below(2);
        let should_use_constant = !self.constants.get_constants_for(name).is_empty() || self.rng.draw_one_in(4);
        match constant_length {
            Some(length) if should_use_constant => length + extra_count,
            _ => default_length,
        }
    }

    fn sample_period(&mut self, name: &str) -> Option<Period> {
        self.choose_constant(name, |value| match value {
            Value::Duration(period) => Some(*period),
            // Inline code expresses durations in days.
            Value::Number(days) => i32::try_from(*days).ok().map(Period::from_days),
            _ => None,
        })
    }

    fn sample_time(&mut self, name: &str) -> civil::Time {
        let constant =
            self.choose_constant(name, |value| if let Value::Time(time) = value { Some(*time) } else { None });
        let hours = SignedDuration::from_hours(self.rng.choose_from([10, 15, 7, 12, 19, 23, 0]));
        let time = constant.unwrap_or(civil::Time::MIN.wrapping_add(hours));
        time.wrapping_add(SignedDuration::from_mins(self.rng.choose_from([0, 1, -1])))
    }

    /// Samples the current time or a datetime constant, offset by a period constant and then by at most one `step` in
    /// either direction.
    fn sample_datetime(&mut self, name: &str, step: SignedDuration) -> civil::DateTime {
        let zone = &self.business.zone;
        let now = zone.to_datetime(self.now);
        let constant = self.choose_constant(name, |value| match value {
            Value::Date(date) => Some(date.to_datetime(now.time())),
            Value::Datetime(datetime) => Some(zone.to_datetime(*datetime)),
            _ => None,
        });
        let days = match self.rng.draw_below(4) {
            0 | 1 => 0,
            2 => self.rng.draw_below(8),
            _ => self.rng.draw_below(400),
        };
        let period = self.sample_period(name).unwrap_or(Period::from_days(i32::try_from(days).unwrap_or_default()));
        let span = match period.to_span() {
            Some(span) if constant.is_none() || self.rng.draw_one_in(2) => span,
            _ => Span::new(),
        };
        let adjusted = constant.unwrap_or(now).checked_add(if self.rng.draw_one_in(2) { -span } else { span });
        let adjusted = adjusted
            .and_then(|adjusted| adjusted.checked_add(self.rng.choose_from([SignedDuration::ZERO, step, -step])));
        adjusted.ok().filter(|adjusted| (1900..2200).contains(&adjusted.year())).unwrap_or(now)
    }
}

fn get_amount(value: &Value) -> Option<Decimal> {
    match value {
        Value::Number(amount) | Value::Money(Money { amount, .. }) => Some(*amount),
        _ => None,
    }
}
