//! Extracts values of the expected type from the TOML tree, and collects diagnostics.

use std::collections::BTreeSet;

use serde_json::Value as Json;
use tramline_types::value::Period;

use super::toml_tree::{Span, TomlEntry, TomlValue};
use crate::{Diagnostic, Help, Severity, SourceFile, find_nearest_name};

/// More than an author fixes at once, and a bound on the work that an invalid file can cause.
const MAX_DIAGNOSTICS: usize = 200;
/// Bounds the time that a search for the nearest name takes.
const MAX_CANDIDATES: usize = 500;
const MAX_LISTED_CHOICES: usize = 30;

pub struct CatalogParser<'s> {
    pub source: &'s SourceFile,
    diagnostics: Vec<Diagnostic>,
    error_count: usize,
}

impl<'s> CatalogParser<'s> {
    pub fn new(source: &'s SourceFile) -> Self {
        Self { source, diagnostics: Vec::new(), error_count: 0 }
    }

    pub fn error_count(&self) -> usize {
        self.error_count
    }

    pub fn finish(mut self) -> Vec<Diagnostic> {
        self.diagnostics.sort_by_key(|diagnostic| (diagnostic.line, diagnostic.column));
        self.diagnostics
    }

    pub fn report_error(&mut self, span: &Span, code: &'static str, message: impl Into<String>, help: impl Into<Help>) {
        self.error_count += 1;
        if self.error_count <= MAX_DIAGNOSTICS {
            self.diagnostics.push(Diagnostic::from_span(self.source, span.clone(), code, message).with_help(help));
        }
    }

    pub fn report_warning(
        &mut self,
        span: &Span,
        code: &'static str,
        message: impl Into<String>,
        help: impl Into<Help>,
    ) {
        if self.diagnostics.len() < MAX_DIAGNOSTICS {
            let diagnostic = Diagnostic::from_span(self.source, span.clone(), code, message);
            self.diagnostics.push(diagnostic.with_help(help).with_severity(Severity::Warning));
        }
    }

    /// Reports that `entry` is not `expected`, and returns `None`. `example` is a valid value.
    pub fn report_expected<T>(&mut self, entry: &TomlEntry, expected: &str, example: &str) -> Option<T> {
        let message = format!("`{}` should be {expected}", entry.key);
        self.report_error(
            &entry.span,
            "wrong-value",
            message,
            format!("Write it like this: {} = {example}", entry.key),
        );
        None
    }

    /// Returns the span of `part` in the source text of `entry`, or else the span of the whole entry.
    pub fn find_span(&self, entry: &TomlEntry, part: &str) -> Span {
        let position = self.source.text.get(entry.span.clone()).and_then(|raw_text| raw_text.find(part));
        position.map_or(entry.span.clone(), |offset| entry.span.start + offset..entry.span.start + offset + part.len())
    }

    pub fn parse_text<'i>(&mut self, entry: &'i TomlEntry) -> Option<&'i str> {
        match &entry.value {
            TomlValue::Text(text) => Some(text),
            _ => self.report_expected(entry, "text in quotes", "\"...\""),
        }
    }

    /// Returns false if `entry` is `None`.
    pub fn parse_flag(&mut self, entry: Option<&TomlEntry>) -> bool {
        let Some(entry) = entry else { return false };
        match entry.value {
            TomlValue::Scalar(Json::Bool(flag)) => flag,
            _ => self.report_expected(entry, "true or false, without quotes", "true").unwrap_or(false),
        }
    }

    pub fn parse_period(&mut self, entry: &TomlEntry) -> Option<Period> {
        let period = match &entry.value {
            TomlValue::Text(text) => text.parse::<Period>().ok().filter(|period| !period.to_duration().is_negative()),
            _ => None,
        };
        period.or_else(|| self.report_expected(entry, "a length of time with its unit", "\"30 seconds\""))
    }

    pub fn parse_table<'i>(&mut self, entry: &'i TomlEntry) -> &'i [TomlEntry] {
        match &entry.value {
            TomlValue::Table(entries) => entries,
            _ => self.report_expected(entry, "names with their values", "{ name = \"...\" }").unwrap_or_default(),
        }
    }

    /// Checks that `table` is a table with only `allowed_keys`, each at most once.
    pub fn validate_keys(&mut self, table: &TomlEntry, allowed_keys: &[&str]) {
        let mut seen = BTreeSet::new();
        for entry in self.parse_table(table) {
            let key = entry.key.to_lowercase();
            if !allowed_keys.contains(&key.as_str()) {
                let message = format!("`{}` means nothing here", entry.key);
                self.report_error(
                    &entry.key_span,
                    "unknown-key",
                    message,
                    suggest_choice(&key, allowed_keys.iter().copied()),
                );
            } else if !seen.insert(key) {
                self.report_duplicate(entry);
            }
        }
    }

    /// Returns the entry under `key`, and reports an error if there is none.
    pub fn require_entry<'i>(&mut self, table: &'i TomlEntry, key: &str, example: &str) -> Option<&'i TomlEntry> {
        let entry = table.get(key);
        if entry.is_none() {
            let message = format!("`{}` has no `{key}`", table.key);
            self.report_error(&table.key_span, "missing-key", message, format!("Add one, such as: {key} = {example}"));
        }
        entry
    }

    /// Lists the entries of `table` with the lower-case names that procedures use.
    pub fn list_named_entries<'i>(&mut self, table: Option<&'i TomlEntry>) -> Vec<(String, &'i TomlEntry)> {
        let mut seen = BTreeSet::new();
        let mut entries = Vec::new();
        for entry in table.map(|table| self.parse_table(table)).unwrap_or_default() {
            let name = entry.key.to_lowercase();
            if !is_identifier(&name) {
                let words: Vec<&str> =
                    name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
                let example = Some(words.join("_")).filter(|name| is_identifier(name)).unwrap_or("order_id".into());
                let help = format!(
                    "A name starts with a letter and has only letters, digits and _, like `{example}`. \
                     A field can keep an API's own spelling in `from`."
                );
                self.report_error(&entry.key_span, "bad-name", format!("`{}` cannot be a name", entry.key), help);
            } else if seen.insert(name.clone()) {
                entries.push((name, entry));
            } else {
                self.report_duplicate(entry);
            }
        }
        entries
    }

    pub fn report_duplicate(&mut self, entry: &TomlEntry) {
        let help = "Letter case does not tell names apart. Remove or rename one of them.";
        self.report_error(&entry.key_span, "duplicate-name", format!("`{}` is given twice", entry.key), help);
    }
}

pub fn is_identifier(text: &str) -> bool {
    text.starts_with(|c: char| c.is_alphabetic() || c == '_') && text.chars().all(|c| c.is_alphanumeric() || c == '_')
}

/// Like `suggest_name`, but lists the `candidates` in the catalog's wording.
pub fn suggest_choice<'k>(input: &str, candidates: impl Iterator<Item = &'k str>) -> Help {
    let candidates: Vec<&str> = candidates.take(MAX_CANDIDATES).collect();
    match find_nearest_name(input, candidates.iter().copied().filter(|name| name.len() * 2 >= input.len())) {
        Some(name) => Help::suggest(name),
        None if candidates.is_empty() => "None is declared yet. Declare it first.".into(),
        None => {
            format!("The choices are: {}.", candidates[..candidates.len().min(MAX_LISTED_CHOICES)].join(", ")).into()
        }
    }
}
