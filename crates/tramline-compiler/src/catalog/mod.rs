//! The catalog: the record types, reads and writes that procedures may use.

mod action;
mod auth;
mod body;
mod errors;
mod events_and_templates;
mod http;
mod parser;
mod placeholders;
pub mod quotes;
mod skill;
mod sql;
#[cfg(test)]
mod tests;
mod toml_tree;
mod type_names;
mod types;
mod url;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use tramline_types::{
    graph::{Action, MessageTemplate},
    value::{RecordTypes, ValueType},
};

use super::{Diagnostic, SourceFile, policy::InlinePolicy};
use action::{ActionSectionKind, CatalogDefaults};
use parser::CatalogParser;
pub use type_names::TypeNameError;

#[derive(Clone, Debug, Default)]
pub struct Catalog {
    pub types: RecordTypes,
    /// The named enum types, from the `[words]` section.
    pub enums: BTreeMap<String, ValueType>,
    pub actions: BTreeMap<String, Arc<Action>>,
    /// The correlation fields of each event. An event's payload has the record type of the same name.
    pub events: BTreeMap<String, Vec<String>>,
    pub templates: BTreeMap<String, Arc<MessageTemplate>>,
    /// Actions, events and templates omitted because of an already reported error. Their uses report no further errors.
    pub invalid: BTreeSet<String>,
    /// `None` for a skill whose error is already reported.
    pub skills: BTreeMap<String, Option<skill::DeclaredSkill>>,
    /// The source span of each SQL action's statements.
    pub sql_spans: BTreeMap<String, std::ops::Range<usize>>,
    /// Compiled by the linker, together with the rules that they name.
    pub(super) policies: Vec<InlinePolicy>,
}

impl Catalog {
    /// Like the free function `parse_type`, but also resolves named enum types.
    pub fn parse_type(&self, text: &str) -> Result<ValueType, TypeNameError> {
        type_names::parse_type_name(text, &self.types, &self.enums)
    }
}

/// Parses a type as authors write it: `date?`, `list of order`, `one of small, large`.
pub fn parse_type(text: &str, types: &RecordTypes) -> Result<ValueType, TypeNameError> {
    type_names::parse_type_name(text, types, &BTreeMap::new())
}

/// Parses `actions.toml`, keeping the valid entries and reporting every invalid one.
pub fn parse_catalog(source: &SourceFile) -> (Catalog, Vec<Diagnostic>) {
    let mut parser = CatalogParser::new(source);
    let root = toml_tree::parse_toml(&mut parser);
    // Entries recovered after a syntax error are unreliable, so their diagnostics are discarded.
    let catalog = if parser.error_count() == 0 {
        parse_sections(&mut parser, &root)
    } else {
        let recovered = parse_sections(&mut CatalogParser::new(source), &root);
        Catalog {
            actions: BTreeMap::new(),
            policies: Vec::new(),
            invalid: scan_section_names(&source.text).collect(),
            ..recovered
        }
    };
    (catalog, parser.finish())
}

/// Scans `text` line by line for the names in `[read.name]`, `[write.name]`, `[event.name]` and `[template.name]`.
fn scan_section_names(text: &str) -> impl Iterator<Item = String> {
    text.lines().filter_map(|line| {
        let header = line.trim_start_matches(['\u{feff}', ' ', '\t']).strip_prefix('[')?.to_lowercase();
        let mut words = header.split(['.', ']']).map(str::trim);
        match words.next()? {
            "read" | "write" | "event" | "template" => words.next().map(String::from),
            _ => None,
        }
    })
}

fn parse_sections(parser: &mut CatalogParser, root: &toml_tree::TomlEntry) -> Catalog {
    parser.validate_keys(root, &["types", "words", "read", "write", "event", "template", "skill", "auth", "database"]);
    let declarations = types::parse_type_declarations(parser, root);
    let defaults = CatalogDefaults {
        auth: auth::parse_auth_sections(parser, root),
        database: root.get("database").map(|entry| sql::parse_database(parser, entry)),
        declarations,
    };
    let mut catalog = Catalog::default();
    let mut shared_source = None;
    for (section, kind) in [("read", ActionSectionKind::Read), ("write", ActionSectionKind::Write)] {
        for (name, entry) in parser.list_named_entries(root.get(section)) {
            let action = action::parse_action(parser, &defaults, kind, &name, entry);
            if catalog.actions.remove(&name).is_some() || catalog.invalid.contains(&name) {
                let message = format!("`{name}` is both a read and a write");
                parser.report_error(&entry.key_span, "duplicate-name", message, "Give one of them another name.");
                catalog.invalid.insert(name);
            } else if let Some(action) = action {
                let action = Arc::new(action);
                if let Some(policy) = entry.get("policy") {
                    catalog.policies.push(InlinePolicy {
                        catalog: Arc::clone(shared_source.get_or_insert_with(|| Arc::new(parser.source.clone()))),
                        action: action.clone(),
                        span: policy.span.clone(),
                    });
                }
                if let Some(sql) = entry.get("sql") {
                    catalog.sql_spans.insert(name.clone(), sql.span.clone());
                }
                catalog.actions.insert(name, action);
            } else {
                catalog.invalid.insert(name);
            }
        }
    }
    events_and_templates::parse_events_and_templates(parser, &defaults.declarations, root, &mut catalog);
    for (name, entry) in parser.list_named_entries(root.get("skill")) {
        catalog.skills.insert(super::normalize_name(&name), skill::parse_skill(parser, &defaults.declarations, entry));
    }
    Catalog { types: defaults.declarations.types, enums: defaults.declarations.enums, ..catalog }
}
