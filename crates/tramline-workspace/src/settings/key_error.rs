//! Captures serde's unknown-field, unknown-variant and missing-field errors as values.
//!
//! `toml` reduces every error to text. `Recording` wraps each layer of a deserialization, so that derived code creates
//! a `RecordableError` instead. The inner deserializer still receives an error, to which it adds the span.

use std::{cell::Cell, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{self, DeserializeSeed, EnumAccess, MapAccess, SeqAccess, Visitor},
};

#[derive(Debug)]
pub enum KeyError {
    UnknownField { name: String, expected: &'static [&'static str] },
    UnknownVariant { name: String, expected: &'static [&'static str] },
    MissingField { name: &'static str },
}

pub struct DeserializeFailure<E> {
    pub error: E,
    /// The cause of `error`, if that is an unknown or missing name.
    pub key_error: Option<KeyError>,
}

/// `deserializer` must be self-describing, and have only the value kinds of TOML.
pub fn deserialize<'de, T: Deserialize<'de>, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<T, DeserializeFailure<D::Error>> {
    let key_error = Cell::new(None);
    T::deserialize(Recorder(&key_error).wrap(deserializer))
        .map_err(|error| DeserializeFailure { error, key_error: key_error.take() })
}

#[derive(Debug, thiserror::Error)]
enum RecordableError<E> {
    #[error("{0:?}")]
    Key(KeyError),
    #[error(transparent)]
    Inner(E),
}

impl<E: de::Error> de::Error for RecordableError<E> {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::Inner(E::custom(message))
    }

    fn unknown_field(name: &str, expected: &'static [&'static str]) -> Self {
        Self::Key(KeyError::UnknownField { name: name.to_owned(), expected })
    }

    fn unknown_variant(name: &str, expected: &'static [&'static str]) -> Self {
        Self::Key(KeyError::UnknownVariant { name: name.to_owned(), expected })
    }

    fn missing_field(name: &'static str) -> Self {
        Self::Key(KeyError::MissingField { name })
    }
}

#[derive(Clone, Copy)]
struct Recorder<'r>(&'r Cell<Option<KeyError>>);

impl<'r> Recorder<'r> {
    fn wrap<T>(self, inner: T) -> Recording<'r, T> {
        Recording { inner, recorder: self }
    }

    /// Stores the `KeyError` of `error`, if any, and converts `error` to the inner deserializer's type.
    fn record_error<E: de::Error>(self, error: RecordableError<E>) -> E {
        match error {
            RecordableError::Key(key_error) => {
                self.0.set(Some(key_error));
                E::custom("unknown or missing key")
            }
            RecordableError::Inner(error) => error,
        }
    }
}

/// Forwards to a deserializer, visitor, seed or accessor, and wraps whatever is passed to it.
struct Recording<'r, T> {
    inner: T,
    recorder: Recorder<'r>,
}

impl<'de, D: Deserializer<'de>> Deserializer<'de> for Recording<'_, D> {
    type Error = D::Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        self.inner.deserialize_any(self.recorder.wrap(visitor))
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        self.inner.deserialize_option(self.recorder.wrap(visitor))
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &'static str, visitor: V) -> Result<V::Value, D::Error> {
        self.inner.deserialize_newtype_struct(name, self.recorder.wrap(visitor))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, D::Error> {
        self.inner.deserialize_struct(name, fields, self.recorder.wrap(visitor))
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, D::Error> {
        self.inner.deserialize_enum(name, variants, self.recorder.wrap(visitor))
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf
        unit unit_struct seq tuple tuple_struct map identifier ignored_any
    }
}

macro_rules! forward_scalar_visits {
    ($($method:ident($value_type:ty)),*) => {$(
        fn $method<E: de::Error>(self, value: $value_type) -> Result<V::Value, E> {
            self.inner.$method(value).map_err(|error| self.recorder.record_error(error))
        }
    )*};
}

impl<'de, V: Visitor<'de>> Visitor<'de> for Recording<'_, V> {
    type Value = V::Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.inner.expecting(f)
    }

    forward_scalar_visits! {
        visit_bool(bool), visit_i64(i64), visit_i128(i128), visit_u64(u64), visit_u128(u128), visit_f64(f64),
        visit_str(&str), visit_borrowed_str(&'de str), visit_string(String)
    }

    fn visit_some<D: Deserializer<'de>>(self, deserializer: D) -> Result<V::Value, D::Error> {
        self.inner.visit_some(self.recorder.wrap(deserializer))
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, deserializer: D) -> Result<V::Value, D::Error> {
        self.inner.visit_newtype_struct(self.recorder.wrap(deserializer))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<V::Value, A::Error> {
        self.inner.visit_seq(self.recorder.wrap(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, entries: A) -> Result<V::Value, A::Error> {
        self.inner.visit_map(self.recorder.wrap(entries)).map_err(|error| self.recorder.record_error(error))
    }

    fn visit_enum<A: EnumAccess<'de>>(self, variant: A) -> Result<V::Value, A::Error> {
        self.inner.visit_enum(self.recorder.wrap(variant))
    }
}

impl<'de, S: DeserializeSeed<'de>> DeserializeSeed<'de> for Recording<'_, S> {
    type Value = S::Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<S::Value, D::Error> {
        self.inner.deserialize(self.recorder.wrap(deserializer))
    }
}

impl<'de, A: SeqAccess<'de>> SeqAccess<'de> for Recording<'_, A> {
    type Error = A::Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, A::Error> {
        self.inner.next_element_seed(self.recorder.wrap(seed))
    }
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for Recording<'_, A> {
    /// Derived code reports a missing field, and any error in a flattened field, with this type.
    type Error = RecordableError<A::Error>;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Self::Error> {
        self.inner.next_key_seed(self.recorder.wrap(seed)).map_err(RecordableError::Inner)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Self::Error> {
        self.inner.next_value_seed(self.recorder.wrap(seed)).map_err(RecordableError::Inner)
    }
}

impl<'de, A: EnumAccess<'de>> EnumAccess<'de> for Recording<'_, A> {
    type Error = A::Error;
    type Variant = A::Variant;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, A::Variant), A::Error> {
        self.inner.variant_seed(self.recorder.wrap(seed))
    }
}
