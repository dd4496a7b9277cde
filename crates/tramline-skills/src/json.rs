//! Parses the JSON text of a skill or an episode, and serializes a graph in the canonical form that is hashed.

use std::{collections::BTreeSet, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{self, MapAccess, SeqAccess, Visitor},
};
use serde_json::Value as Json;
use tramline_types::trace::skill::{SkillDiagnostic, SkillDiagnosticCode};

const MAX_FILE_BYTES: usize = 8 << 20;

/// Rejects duplicate keys: a reviewer could read one value while the parser keeps the other.
pub fn parse_json(text: &str) -> Result<Json, SkillDiagnostic> {
    if text.len() > MAX_FILE_BYTES {
        return Err(SkillDiagnostic::new(
            SkillDiagnosticCode::TooLarge,
            None,
            "the file is larger than the limit of 8 MiB",
        ));
    }
    let text = text.trim_start_matches('\u{feff}');
    serde_json::from_str::<UniqueKeyJson>(text).and_then(|_| serde_json::from_str(text)).map_err(|error| {
        let hint = if text.contains(['“', '”']) { "; JSON takes straight quotation marks (\")" } else { "" };
        SkillDiagnostic::new(SkillDiagnosticCode::Malformed, None, format!("the JSON cannot be read: {error}{hint}"))
    })
}

/// Serializes with keys sorted at every depth and no whitespace.
pub(super) fn to_canonical_json(json: &Json) -> String {
    let mut sorted = json.clone();
    sorted.sort_all_objects();
    sorted.to_string()
}

/// Any JSON value in which no object has a duplicate key.
struct UniqueKeyJson;

impl<'de> Deserialize<'de> for UniqueKeyJson {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self)
    }
}

macro_rules! impl_accepting_visitors {
    ($($method:ident($($value_type:ty)?)),*) => {
        $(fn $method<E>(self $(, _: $value_type)?) -> Result<Self, E> {
            Ok(self)
        })*
    };
}

impl<'de> Visitor<'de> for UniqueKeyJson {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("JSON")
    }

    impl_accepting_visitors!(
        visit_unit(),
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str)
    );

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self, A::Error> {
        while items.next_element::<Self>()?.is_some() {}
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Self, A::Error> {
        let mut keys = BTreeSet::new();
        while let Some(key) = entries.next_key::<String>()? {
            if let Some(key) = keys.replace(key) {
                return Err(de::Error::custom(format!("duplicate key `{key}`")));
            }
            entries.next_value::<Self>()?;
        }
        Ok(self)
    }
}
