//! The raw formats of the two files that an import reads.
//!
//! Type errors quote the name of a struct. `expecting` keeps that text stable where the struct has been renamed.

use std::{collections::BTreeMap, fmt, marker::PhantomData, ops::Range};

use serde::{
    Deserialize, Deserializer,
    de::{self, IgnoredAny, MapAccess, Visitor},
};
use serde_json::{Value as Json, value::RawValue};

use crate::{Diagnostic, SourceFile};

const MAX_BYTES: usize = 1 << 20;
/// The maximum number of tools, constraints or other named entries in one object.
const MAX_ENTRIES: usize = 1000;

/// What the trees describe only in prose: the result types, and the condition that decides each rule.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RawSupplement {
    /// Types keyed by input name, for inputs whose schema has no simple type.
    pub inputs: BTreeMap<String, String>,
    /// The variable name and type of each tool's result, keyed by tool.
    pub results: BTreeMap<String, (String, String)>,
    /// The lines that gather a rule's evidence, keyed by rule. They replace the rule's generated reads.
    pub evidence: BTreeMap<String, String>,
    /// The condition after `/verify`, or `judge` or `unknown`, keyed by rule.
    #[serde(rename = "tests")]
    pub conditions: BTreeMap<String, String>,
    /// Additional types and actions. Stored as text to preserve the order of each action's inputs.
    pub catalog: String,
}

/// Unknown keys are rejected, because policies under a misspelled key would not be enforced.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "struct WrittenDomain")]
pub struct RawDomain<'j> {
    #[serde(borrow)]
    pub tools: UniqueKeyMap<&'j RawValue>,
    pub positive_constraint_descriptions: UniqueKeyMap<String>,
    #[serde(default)]
    pub negative_constraint_descriptions: UniqueKeyMap<String>,
    #[serde(default, borrow)]
    pub constraint_links: UniqueKeyMap<(&'j RawValue, &'j RawValue)>,
    #[serde(default, borrow)]
    pub constraint_dependencies: UniqueKeyMap<&'j RawValue>,
    #[serde(default, borrow)]
    pub constraint_processes: UniqueKeyMap<&'j RawValue>,
    #[serde(default, borrow)]
    pub action_required_dependencies: UniqueKeyMap<&'j RawValue>,
    #[serde(default, borrow)]
    pub action_customizable_dependencies: UniqueKeyMap<&'j RawValue>,
    #[serde(default, borrow)]
    pub action_innate_dependencies: UniqueKeyMap<&'j RawValue>,
    #[serde(default)]
    pub default_constraint_parameters: UniqueKeyMap<Json>,
    #[serde(default, rename = "domain")]
    _domain: IgnoredAny,
    #[serde(default, rename = "assistant_name")]
    _assistant_name: IgnoredAny,
    #[serde(default, rename = "instructions")]
    _instructions: IgnoredAny,
}

#[derive(Deserialize)]
#[serde(expecting = "struct WrittenTool")]
pub struct RawTool<'j> {
    #[serde(default)]
    pub description: String,
    pub kind: RawToolKind,
    pub offered: Option<bool>,
    pub parameters: Option<RawSchema>,
    pub parameter_names: Option<Vec<String>>,
    #[serde(borrow)]
    pub default_constraints: Option<&'j RawValue>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RawToolKind {
    Read,
    Write,
    /// A tool that authenticates the customer.
    Session,
}

/// The subset of JSON Schema from which a type is inferred.
#[derive(Default, Deserialize)]
#[serde(default, expecting = "struct Schema")]
pub struct RawSchema {
    #[serde(rename = "type")]
    schema_type: Json,
    items: Option<Box<RawSchema>>,
    pub properties: UniqueKeyMap<RawSchema>,
    pub required: Option<Vec<String>>,
}

/// A JSON object that rejects duplicate keys, because the second value would silently replace the first.
pub struct UniqueKeyMap<T>(pub BTreeMap<String, T>);

impl RawSupplement {
    pub fn parse(source: &SourceFile) -> Result<Self, Box<Diagnostic>> {
        toml::from_str(&source.text).map_err(|error: toml::de::Error| {
            let diagnostic =
                Diagnostic::from_span(source, error.span().unwrap_or_default(), "bad-supplement", error.message());
            Box::new(diagnostic.with_help("Its keys are `inputs`, `results`, `evidence`, `tests` and `catalog`."))
        })
    }
}

impl RawSchema {
    pub fn infer_type_name(&self) -> String {
        match (self.schema_type.as_str(), &self.items) {
            (Some("number" | "integer"), _) => "number".into(),
            (Some("boolean"), _) => "yes/no".into(),
            (Some("array"), items) => {
                format!("list of {}", items.as_deref().map_or("text".into(), Self::infer_type_name))
            }
            _ => "text".into(),
        }
    }
}

impl<T> Default for UniqueKeyMap<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<'j, T: Deserialize<'j>> Deserialize<'j> for UniqueKeyMap<T> {
    fn deserialize<D: Deserializer<'j>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(UniqueKeyVisitor(PhantomData))
    }
}

struct UniqueKeyVisitor<T>(PhantomData<T>);

impl<'j, T: Deserialize<'j>> Visitor<'j> for UniqueKeyVisitor<T> {
    type Value = UniqueKeyMap<T>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'j>>(self, mut map: M) -> Result<UniqueKeyMap<T>, M::Error> {
        let mut entries = BTreeMap::new();
        while let Some(name) = map.next_key::<String>()? {
            if entries.contains_key(&name) {
                return Err(de::Error::custom(format!("`{name}` is given twice")));
            }
            if entries.len() == MAX_ENTRIES {
                return Err(de::Error::custom(format!("it has more than the limit of {MAX_ENTRIES} entries")));
            }
            entries.insert(name, map.next_value()?);
        }
        Ok(UniqueKeyMap(entries))
    }
}

pub fn parse_json_file<'j, T: Deserialize<'j>>(source: &'j SourceFile) -> Result<T, Box<Diagnostic>> {
    if source.text.len() > MAX_BYTES {
        let diagnostic =
            Diagnostic::from_span(source, 0..0, "too-large", "this file is larger than the limit of 1 MiB");
        return Err(Box::new(diagnostic.with_help("Leave out the tools that no procedure will use.")));
    }
    parse_json_fragment(source.text.trim_start_matches('\u{feff}'), source)
}

/// `text` must be a slice of the text of `source`: diagnostics are located by its address.
pub fn parse_json_fragment<'j, T: Deserialize<'j>>(text: &'j str, source: &SourceFile) -> Result<T, Box<Diagnostic>> {
    serde_json::from_str(text).map_err(|error| {
        let line_start: usize = text.split_inclusive('\n').take(error.line().saturating_sub(1)).map(str::len).sum();
        let offset = get_fragment_span(text, source).start + line_start + error.column().saturating_sub(1);
        let message = format_without_position(&error);
        let diagnostic =
            Diagnostic::from_span(source, offset..offset + 1, "bad-json", format!("this cannot be read: {message}"));
        Box::new(diagnostic.with_help("The manual's page on importing policies describes the format."))
    })
}

/// `serde_json` exposes an error's message only with its position appended, which is relative to the fragment. A test
/// fails if that format changes.
fn format_without_position(error: &serde_json::Error) -> String {
    let text = error.to_string();
    let position = format!(" at line {} column {}", error.line(), error.column());
    text.strip_suffix(&position).unwrap_or(&text).to_owned()
}

/// Returns the span of `fragment`, which must be a slice of the text of `source`.
pub fn get_fragment_span(fragment: &str, source: &SourceFile) -> Range<usize> {
    let start = fragment.as_ptr().addr().saturating_sub(source.text.as_ptr().addr());
    start..start + fragment.len()
}

/// Returns the span of the first occurrence of `name` as a JSON string.
pub fn find_name_span(name: &str, source: &SourceFile) -> Range<usize> {
    let quoted_name = Json::from(name).to_string();
    source.text.find(&quoted_name).map_or(0..0, |offset| offset..offset + quoted_name.len())
}
