//! Converts JSON Schemas to catalog types.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde_json::Value as Json;
use tramline_compiler::catalog::Catalog;

use super::{
    error::SkipReason,
    naming::{format_inline_table, format_key, make_unique_name, quote_string, to_single_line, to_snake_case},
    spec::{OpenApiSpec, get_items, get_string, iter_entries},
};

const MAX_DEPTH: usize = 12;
/// A larger enum, such as a list of countries, is not usable as a list of options.
const MAX_ENUM_MEMBERS: usize = 50;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum SchemaDirection {
    Request,
    Response,
}

/// A type in catalog syntax.
#[derive(Clone, Default)]
pub struct ImportedType {
    pub name: String,
    pub is_nullable: bool,
    pub contains_secret: bool,
    /// The innermost record type, if there is one.
    pub record: Option<String>,
}

pub struct SchemaProperty<'d> {
    pub name: &'d str,
    pub schema: &'d Json,
    pub is_required: bool,
}

pub struct ImportedRecord {
    pub text: String,
    /// The record types used by this record's fields.
    pub used_types: Vec<String>,
}

pub struct SchemaConverter<'d> {
    pub spec: &'d OpenApiSpec,
    catalog: &'d Catalog,
    /// Record types created by an earlier import, keyed by the comment above each.
    imported_records: HashMap<&'d str, &'d str>,
    pub records: BTreeMap<String, ImportedRecord>,
    /// Conversion results keyed by the schema's address. An error entry also marks a conversion in progress, to detect
    /// cycles.
    cache: HashMap<(*const Json, SchemaDirection), Result<ImportedType, SkipReason>>,
}

impl SchemaDirection {
    /// A request can use any one alternative, but a response can be any of them.
    fn get_max_alternatives(self) -> usize {
        if self == Self::Request { 1 } else { usize::MAX }
    }
}

impl ImportedType {
    pub fn from_name(name: &str) -> Self {
        Self { name: name.into(), contains_secret: name == "secret", ..Self::default() }
    }

    pub fn to_toml(&self, is_required: bool) -> String {
        quote_string(&format!("{}{}", self.name, if is_required { "" } else { "?" }))
    }
}

impl<'d> SchemaConverter<'d> {
    pub fn new(spec: &'d OpenApiSpec, catalog: &'d Catalog, catalog_text: &'d str) -> Self {
        let parse_imported_record = |(comment, table_header): (&'d str, &'d str)| {
            let name = table_header.trim().strip_prefix("[types.")?.strip_suffix(']')?;
            catalog.types.contains_key(name).then_some((comment.trim(), name))
        };
        let imported_records =
            catalog_text.lines().zip(catalog_text.lines().skip(1)).filter_map(parse_imported_record).collect();
        Self { spec, catalog, imported_records, records: BTreeMap::new(), cache: HashMap::new() }
    }

    /// `name_hint` is the name for a record whose schema is anonymous.
    pub fn convert_schema(
        &mut self,
        schema: &'d Json,
        name_hint: &str,
        direction: SchemaDirection,
    ) -> Result<ImportedType, SkipReason> {
        self.convert_at_depth(schema, name_hint, direction, 0)
    }

    fn convert_at_depth(
        &mut self,
        unresolved_schema: &'d Json,
        name_hint: &str,
        direction: SchemaDirection,
        depth: usize,
    ) -> Result<ImportedType, SkipReason> {
        let schema = self.spec.resolve_ref(unresolved_schema)?;
        let key = (std::ptr::from_ref(schema), direction);
        let value_type = match self.cache.get(&key) {
            Some(result) => result.clone(),
            None if depth > MAX_DEPTH => Err(SkipReason::TooDeep),
            None => {
                self.cache.insert(key, Err(SkipReason::RecursiveSchema));
                let result =
                    self.convert_uncached(schema, unresolved_schema["$ref"].as_str(), name_hint, direction, depth + 1);
                self.cache.insert(key, result.clone());
                result
            }
        }?;
        let is_nullable = value_type.is_nullable || [unresolved_schema, schema].into_iter().any(allows_null);
        Ok(ImportedType { is_nullable, ..value_type })
    }

    fn convert_uncached(
        &mut self,
        schema: &'d Json,
        reference: Option<&str>,
        name_hint: &str,
        direction: SchemaDirection,
        depth: usize,
    ) -> Result<ImportedType, SkipReason> {
        let name_hint =
            reference.and_then(|pointer| pointer.rsplit('/').next()).map_or(name_hint.to_owned(), to_snake_case);
        let is_annotation = |part: &Json| iter_entries(part).all(|(key, _)| ["description", "nullable"].contains(&key));
        let parts: Vec<&Json> = iter_alternatives(schema, direction)
            .chain(get_items(&schema["allOf"]))
            .filter(|part| !is_annotation(part))
            .collect();
        if let ([single_part], None) = (&parts[..], schema.get("properties")) {
            return self.convert_at_depth(single_part, &name_hint, direction, depth);
        }
        let declared_types = get_items(&schema["type"]).iter().chain([&schema["type"]]).filter_map(Json::as_str);
        let declared_types: Vec<&str> =
            declared_types.filter(|name| *name != "null").take(direction.get_max_alternatives()).collect();
        match declared_types[..] {
            ["string"] if schema["format"] == "binary" => Err(SkipReason::FileType),
            ["file"] => Err(SkipReason::FileType),
            ["string"] => Ok(ImportedType::from_name(&derive_string_type(schema))),
            [] if schema["enum"][0].is_string() => Ok(ImportedType::from_name(&derive_string_type(schema))),
            ["integer" | "number"] => Ok(ImportedType::from_name("number")),
            ["boolean"] => Ok(ImportedType::from_name("yes/no")),
            ["array"] => {
                let item = self.convert_at_depth(&schema["items"], &format!("{name_hint}_item"), direction, depth)?;
                Ok(ImportedType { name: format!("list of {}", item.name), is_nullable: false, ..item })
            }
            ["object"] | [] => self.convert_record(schema, reference, name_hint, direction, depth),
            _ => Err(SkipReason::UnionType),
        }
    }

    /// Returns the properties of an object and of every schema that it is composed of. A property that a response may
    /// lack is not required.
    pub fn collect_properties(
        &self,
        schema: &'d Json,
        direction: SchemaDirection,
    ) -> Result<Vec<SchemaProperty<'d>>, SkipReason> {
        let mut properties = Vec::<SchemaProperty>::new();
        let mut required = BTreeSet::new();
        let mut pending = vec![(schema, true)];
        let mut visited = BTreeSet::new();
        let mut index_by_name = HashMap::new();
        let excluded_keyword = if direction == SchemaDirection::Request { "readOnly" } else { "writeOnly" };
        while let Some((part, is_unconditional)) = pending.pop() {
            let part = self.spec.resolve_ref(part)?;
            if part["type"].as_str().is_some_and(|name| name != "object") {
                return Err(SkipReason::UnionType);
            }
            if !visited.insert(std::ptr::from_ref(part)) {
                continue;
            }
            if is_unconditional {
                required.extend(get_items(&part["required"]).iter().map(get_string));
            }
            for (name, schema) in iter_entries(&part["properties"]) {
                if schema[excluded_keyword] == true {
                    continue;
                }
                match index_by_name.get(name).and_then(|index: &usize| properties.get_mut(*index)) {
                    // A shared wrapper schema leaves its `data` property for another part to specify.
                    Some(existing) if is_unspecified(existing.schema) => existing.schema = schema,
                    Some(_) => {}
                    None => {
                        index_by_name.insert(name, properties.len());
                        properties.push(SchemaProperty { name, schema, is_required: false });
                    }
                }
            }
            pending.extend(
                iter_alternatives(part, direction)
                    .map(|alternative| (alternative, direction == SchemaDirection::Request)),
            );
            pending.extend(get_items(&part["allOf"]).iter().rev().map(|inner| (inner, is_unconditional)));
        }
        for property in &mut properties {
            property.is_required = required.contains(property.name);
        }
        if properties.is_empty() { Err(SkipReason::NoProperties) } else { Ok(properties) }
    }

    fn convert_record(
        &mut self,
        schema: &'d Json,
        reference: Option<&str>,
        name_hint: String,
        direction: SchemaDirection,
        depth: usize,
    ) -> Result<ImportedType, SkipReason> {
        let origin_comment = match (reference, direction) {
            (Some(pointer), SchemaDirection::Response) => {
                Some(to_single_line(&format!("# {pointer} in {}", self.spec.get_title())))
            }
            _ => None,
        };
        if let Some(name) =
            origin_comment.as_deref().and_then(|origin_comment| self.imported_records.get(origin_comment))
        {
            return Ok(ImportedType::from_name(name));
        }
        let properties = self.collect_properties(schema, direction)?;
        // A record is sent in full, and a null for a missing field could erase data in the remote system.
        let is_all_optional = properties.iter().all(|property| !property.is_required);
        let mut fields = Vec::new();
        let mut names = BTreeSet::new();
        let mut label_placeholders = Vec::new();
        let mut used_types = Vec::new();
        let mut lines = Vec::from_iter(origin_comment);
        let mut contains_secret = false;
        let mut omitted_notes = Vec::new();
        for SchemaProperty { name: original_name, schema, is_required } in properties {
            let value_type = match direction {
                SchemaDirection::Request if !is_required && !is_all_optional => Err(SkipReason::Optional),
                _ => self.convert_at_depth(
                    schema,
                    &format!("{name_hint}_{}", to_snake_case(original_name)),
                    direction,
                    depth,
                ),
            };
            let value_type = match value_type {
                Ok(value_type) => value_type,
                Err(reason) if direction == SchemaDirection::Request && is_required => {
                    return Err(SkipReason::RequiredField { name: original_name.to_owned(), reason: Box::new(reason) });
                }
                Err(reason) => {
                    omitted_notes.push(to_single_line(&format!("# Left out {original_name}: {reason}.")));
                    continue;
                }
            };
            let name = make_unique_name(to_snake_case(original_name), |name| names.contains(name));
            let mut field_toml =
                value_type.to_toml(direction == SchemaDirection::Request || (is_required && !value_type.is_nullable));
            if name != original_name {
                field_toml = format_inline_table(&[("type", field_toml), ("from", quote_string(original_name))]);
            }
            if !value_type.contains_secret {
                label_placeholders.push(format!("{{{name}}}"));
            }
            contains_secret |= value_type.contains_secret;
            used_types.extend(value_type.record);
            names.insert(name.clone());
            fields.push(format!("fields.{} = {field_toml}", format_key(&name)));
        }
        if fields.is_empty() {
            return Err(SkipReason::NoSupportedFields);
        }
        let is_taken = |name: &str| self.records.contains_key(name) || self.catalog.parse_type(name).is_ok();
        let name = make_unique_name(
            if direction == SchemaDirection::Request { format!("{name_hint}_input") } else { name_hint },
            is_taken,
        );
        lines.push(format!("[types.{}]", format_key(&name)));
        // A confirmation displays a record by its label.
        if direction == SchemaDirection::Request && !label_placeholders.is_empty() {
            lines.push(format!("label = {}", quote_string(&label_placeholders.join(", "))));
        }
        self.records.insert(
            name.clone(),
            ImportedRecord { text: [lines, fields, omitted_notes].concat().join("\n"), used_types },
        );
        Ok(ImportedType { name: name.clone(), is_nullable: false, contains_secret, record: Some(name) })
    }
}

fn iter_alternatives(schema: &Json, direction: SchemaDirection) -> impl Iterator<Item = &Json> {
    let variants = get_items(&schema["oneOf"]).iter().chain(get_items(&schema["anyOf"]));
    variants.filter(|part| part["type"] != "null").take(direction.get_max_alternatives())
}

fn is_unspecified(schema: &Json) -> bool {
    let element_schema = schema.get("items").unwrap_or(schema);
    let has_structure =
        ["$ref", "properties", "allOf", "oneOf", "anyOf"].iter().any(|key| element_schema.get(key).is_some());
    !has_structure && element_schema.get("type").is_none_or(|name| name == "object" || name == "array")
}

fn allows_null(schema: &Json) -> bool {
    let variant_types = get_items(&schema["oneOf"]).iter().chain(get_items(&schema["anyOf"])).map(|part| &part["type"]);
    let mut type_names = get_items(&schema["type"]).iter().chain(variant_types);
    schema["nullable"] == true || schema["x-nullable"] == true || type_names.any(|name| name == "null")
}

fn derive_string_type(schema: &Json) -> String {
    let members: Vec<&str> =
        get_items(&schema["enum"]).iter().filter(|member| !member.is_null()).map(get_string).collect();
    let is_valid_member =
        |member: &str| !member.is_empty() && !member.contains([',', '?']) && to_single_line(member) == member;
    let distinct: BTreeSet<String> =
        members.iter().filter(|member| is_valid_member(member)).map(|member| member.to_lowercase()).collect();
    if (1..=MAX_ENUM_MEMBERS).contains(&members.len()) && distinct.len() == members.len() {
        return format!("one of {}", members.join(", "));
    }
    match get_string(&schema["format"]) {
        format_name @ ("date" | "time" | "duration" | "email") => format_name.into(),
        "date-time" => "datetime".into(),
        "password" => "secret".into(),
        _ => "text".into(),
    }
}
