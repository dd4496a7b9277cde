//! The `Hash` implementations of values.
//!
//! Hashes of values are stored with paused runs, so the bytes written here are part of the stored format. They are
//! written by hand because a library may change its `Hash` in any release, as jiff 1.2 did for `Date` and `Time`. For the
//! same reason, the types inside `Value` that derive `Hash` must keep their field and variant order.

use std::hash::{Hash, Hasher};

use rust_decimal::Decimal;

use super::{Location, Money, Value};

impl Hash for Value {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_isize(get_variant_tag(self));
        match self {
            Self::Text(text) | Self::Undeclared(text) => text.hash(state),
            Self::Number(number) => hash_decimal(*number, state),
            Self::Money(money) => money.hash(state),
            Self::YesNo(is_yes) => is_yes.hash(state),
            Self::Date(date) => {
                state.write_i16(date.year());
                state.write_i8(date.month());
                state.write_i8(date.day());
            }
            Self::Time(time) => {
                state.write_i8(time.hour());
                state.write_i8(time.minute());
                state.write_i8(time.second());
                state.write_i32(time.subsec_nanosecond());
            }
            Self::Datetime(timestamp) => {
                state.write_i64(timestamp.as_second());
                state.write_i32(timestamp.subsec_nanosecond());
            }
            Self::Duration(period) => period.hash(state),
            Self::Titled { word, title } => {
                word.hash(state);
                title.hash(state);
            }
            Self::Secret(secret) => secret.hash(state),
            Self::File(file) => file.hash(state),
            Self::Location(location) => location.hash(state),
            Self::Record(record) => record.hash(state),
            Self::List(items) => items.hash(state),
            Self::Absent(reason) => reason.hash(state),
        }
    }
}

impl Hash for Money {
    fn hash<H: Hasher>(&self, state: &mut H) {
        hash_decimal(self.amount, state);
        self.currency.hash(state);
    }
}

impl Hash for Location {
    fn hash<H: Hasher>(&self, state: &mut H) {
        hash_decimal(self.latitude, state);
        hash_decimal(self.longitude, state);
        self.name.hash(state);
        self.address.hash(state);
    }
}

fn get_variant_tag(value: &Value) -> isize {
    match value {
        Value::Text(_) => 0,
        Value::Number(_) => 1,
        Value::Money(_) => 2,
        Value::YesNo(_) => 3,
        Value::Date(_) => 4,
        Value::Time(_) => 5,
        Value::Datetime(_) => 6,
        Value::Duration(_) => 7,
        Value::Titled { .. } => 8,
        Value::Undeclared(_) => 9,
        Value::Secret(_) => 10,
        Value::File(_) => 11,
        Value::Location(_) => 12,
        Value::Record(_) => 13,
        Value::List(_) => 14,
        Value::Absent(_) => 15,
    }
}

/// Writes the 96-bit magnitude, low word first, then the scale and sign. Normalizing makes 1.50 and 1.5 hash equally.
fn hash_decimal<H: Hasher>(number: Decimal, state: &mut H) {
    let number = number.normalize();
    let magnitude = number.mantissa().unsigned_abs();
    for shift in [0, 32, 64] {
        state.write_u32((magnitude >> shift) as u32);
    }
    state.write_u32((number.scale() << 16) | (u32::from(number.is_sign_negative()) << 31));
}
