//! The `[types]` and `[words]` sections, and the types of fields, inputs and results.

use std::collections::{BTreeMap, BTreeSet};

use tramline_types::value::{EnumMember, RecordType, RecordTypes, ValueType};

use super::{
    parser::CatalogParser,
    placeholders::{PlaceholderScope, TemplateUsage},
    toml_tree::{TomlEntry, TomlValue},
    type_names,
};

const MAX_TYPES: usize = 1000;

#[derive(Default)]
pub struct TypeDeclarations {
    pub types: RecordTypes,
    pub enums: BTreeMap<String, ValueType>,
    /// Record types with an already reported error.
    pub invalid: BTreeSet<String>,
}

pub fn parse_type_declarations(parser: &mut CatalogParser, root: &TomlEntry) -> TypeDeclarations {
    let mut declarations = TypeDeclarations::default();
    for (name, entry) in parser.list_named_entries(root.get("words")) {
        if declarations.check_name_available(parser, &name, entry) {
            declarations.enums.insert(name, parse_enum(parser, entry).unwrap_or(ValueType::Text));
        }
    }
    let mut records = parser.list_named_entries(root.get("types"));
    if let Some((_, excess)) = records.get(MAX_TYPES) {
        let message = format!("the catalog has more than {MAX_TYPES} types");
        parser.report_error(&excess.key_span, "too-large", message, "Remove the types that no procedure uses.");
        records.truncate(MAX_TYPES);
    }
    let mut events = BTreeSet::new();
    for (name, entry) in parser.list_named_entries(root.get("event")) {
        if records.iter().any(|(record_name, _)| *record_name == name) {
            let help = "An event is a type of its own. Choose another name, such as `payment_received`.";
            parser.report_error(
                &entry.key_span,
                "duplicate-name",
                format!("there is already a type called `{name}`"),
                help,
            );
        } else {
            events.insert(name.clone());
            records.push((name, entry));
        }
    }
    records.retain(|(name, entry)| declarations.check_name_available(parser, name, entry));
    // Declare all names first, so that a type can reference one that is declared after it.
    declarations.types.extend(records.iter().map(|(name, _)| (name.clone(), RecordType::default())));
    for (name, entry) in &records {
        let initial_error_count = parser.error_count();
        let keys: &[&str] = if events.contains(name) {
            &["about", "fields", "label", "detail"]
        } else {
            &["fields", "label", "detail"]
        };
        parser.validate_keys(entry, keys);
        let record = declarations.parse_record(parser, entry);
        declarations.types.insert(name.clone(), record);
        if parser.error_count() > initial_error_count {
            declarations.invalid.insert(name.clone());
        }
    }
    for (name, entry) in &records {
        declarations.reject_recursive_type(parser, name, entry);
        declarations.parse_label_and_detail(parser, name, entry);
    }
    declarations
}

impl TypeDeclarations {
    fn check_name_available(&self, parser: &mut CatalogParser, name: &str, entry: &TomlEntry) -> bool {
        let is_taken = type_names::find_builtin_type(name).is_some() || self.enums.contains_key(name);
        if is_taken {
            let help = format!("Choose another name, such as `{name}_details`.");
            parser.report_error(
                &entry.key_span,
                "duplicate-name",
                format!("there is already a type called `{name}`"),
                help,
            );
        }
        !is_taken
    }

    fn parse_record(&self, parser: &mut CatalogParser, entry: &TomlEntry) -> RecordType {
        let mut record = RecordType::default();
        let fields = parser.require_entry(entry, "fields", "{ id = \"text\" }");
        for (name, field) in parser.list_named_entries(fields) {
            let value_type = self.parse_type_with_keys(parser, field, &["type", "optional", "from"]);
            let wire_name = field.get("from").and_then(|from| parser.parse_text(from)).unwrap_or(&field.key);
            if wire_name != name {
                record.wire_names.insert(name.clone(), wire_name.into());
            }
            if let Some(value_type) = value_type {
                record.fields.insert(name, value_type);
            }
        }
        record
    }

    fn reject_recursive_type(&mut self, parser: &mut CatalogParser, name: &str, entry: &TomlEntry) {
        let Some(mut record) = self.types.get(name).cloned() else { return };
        let initial_field_count = record.fields.len();
        record.fields.retain(|_, value_type| {
            !self.contains_matching(
                value_type,
                |inner| matches!(inner, ValueType::Record(record_name) if record_name == name),
            )
        });
        if record.fields.len() < initial_field_count {
            let help = "Declare a second, smaller type for the inner one.";
            parser.report_error(&entry.key_span, "recursive-type", format!("`{name}` contains itself"), help);
            self.invalid.insert(name.into());
            self.types.insert(name.into(), record);
        }
    }

    fn parse_label_and_detail(&mut self, parser: &mut CatalogParser, name: &str, entry: &TomlEntry) {
        let Some(record) = self.types.get(name) else { return };
        let scope = PlaceholderScope {
            declarations: self,
            names: record.fields.clone().into_iter().collect(),
            noun: "field",
            is_incomplete: self.invalid.contains(name),
        };
        let [label, detail] = [("label", TemplateUsage::Label), ("detail", TemplateUsage::Detail)]
            .map(|(key, usage)| scope.parse_text_template(parser, entry.get(key)?, usage));
        if let Some(record) = self.types.get_mut(name) {
            record.label = label;
            record.detail = detail;
        }
    }

    /// Parses the type of an input or a result.
    pub fn parse_item_type(&self, parser: &mut CatalogParser, entry: &TomlEntry) -> Option<ValueType> {
        self.parse_type_with_keys(parser, entry, &["type", "optional"])
    }

    /// Parses a type, or a table that has one under `type` and only the allowed `keys`.
    fn parse_type_with_keys(&self, parser: &mut CatalogParser, entry: &TomlEntry, keys: &[&str]) -> Option<ValueType> {
        if ["type", "from"].iter().all(|key| entry.get(key).is_none()) {
            return self.parse_bare_type(parser, entry);
        }
        parser.validate_keys(entry, keys);
        let is_optional = parser.parse_flag(entry.get("optional"));
        let type_entry = parser.require_entry(entry, "type", "\"text\"")?;
        let value_type = self.parse_bare_type(parser, type_entry)?;
        Some(if is_optional { ValueType::Optional(Box::new(value_type.strip_optional().clone())) } else { value_type })
    }

    fn parse_bare_type(&self, parser: &mut CatalogParser, entry: &TomlEntry) -> Option<ValueType> {
        let TomlValue::Text(text) = &entry.value else { return parse_enum(parser, entry) };
        type_names::parse_type_name(text, &self.types, &self.enums)
            .map_err(|error| {
                parser.report_error(&entry.span, "unknown-type", error.format_message(), error.build_help())
            })
            .ok()
    }

    /// Whether `value_type`, or any type nested in it, satisfies `predicate`.
    pub fn contains_matching(&self, value_type: &ValueType, predicate: impl Fn(&ValueType) -> bool) -> bool {
        let mut seen = BTreeSet::new();
        let mut pending = vec![value_type];
        while let Some(value_type) = pending.pop() {
            match value_type {
                value_type if predicate(value_type) => return true,
                ValueType::List(inner) | ValueType::Optional(inner) => pending.push(inner),
                ValueType::Record(name) if seen.insert(name) => {
                    pending.extend(self.types.get(name).into_iter().flat_map(|record| record.fields.values()));
                }
                _ => {}
            }
        }
        false
    }

    pub fn is_invalid(&self, value_type: &ValueType) -> bool {
        !self.invalid.is_empty()
            && self.contains_matching(
                value_type,
                |value_type| matches!(value_type, ValueType::Record(name) if self.invalid.contains(name)),
            )
    }
}

/// `["placed", "shipped"]`, or `{ placed = "Being packed" }` with titles.
fn parse_enum(parser: &mut CatalogParser, entry: &TomlEntry) -> Option<ValueType> {
    let (TomlValue::List(entries) | TomlValue::Table(entries)) = &entry.value else {
        return parser.report_expected(entry, "a type or a set of words", "[\"small\", \"large\"]");
    };
    let mut seen = BTreeSet::new();
    let mut members = Vec::new();
    for member_entry in entries {
        let Some(text) = parser.parse_text(member_entry) else { continue };
        let member = match entry.value {
            TomlValue::Table(_) => EnumMember { word: member_entry.key.clone(), title: Some(text.into()) },
            _ => EnumMember { word: text.into(), title: None },
        };
        if text.trim().is_empty() || !seen.insert(member.word.to_lowercase()) {
            let message = format!("\"{}\" is blank or is given twice", member.word);
            parser.report_error(&member_entry.key_span, "duplicate-name", message, "Give each word once.");
        }
        members.push(member);
    }
    if entries.is_empty() {
        return parser.report_expected(entry, "a set of at least one word", "[\"small\", \"large\"]");
    }
    if members.iter().all(|member| member.title.as_deref().and_then(type_names::find_builtin_type).is_some())
        && members.len() > 1
    {
        let help = format!("For a record, declare [types.{0}] with these fields and write \"{0}\" here.", entry.key);
        parser.report_warning(
            &entry.span,
            "inline-record",
            "this is read as a set of words with titles, not as fields",
            help,
        );
    }
    (members.len() == entries.len()).then_some(ValueType::Enum(members))
}
