//! Parses and validates `tramline.toml`, and collects its diagnostics.

use std::{collections::BTreeMap, ops::Range};

use jiff::tz::TimeZone;
use secrecy::ExposeSecret;
use toml::{
    Spanned,
    de::{DeTable, DeValue, Deserializer},
};
use tramline_compiler::{CompileOutput, Diagnostic, Help, Severity, SourceFile, catalog::quotes, find_nearest_name};
use tramline_types::{
    business::BusinessProfile,
    language::{LanguageRegistry, Locale, SystemMessage},
    value::ValueType,
};

use super::{
    file::{ModelTable, SettingsFile},
    key_error::{self, KeyError},
    read_env_var,
};
use crate::WorkspaceError;

/// ISO 4217's code for "no currency".
const NO_CURRENCY: &str = "XXX";
const DEFAULT_HELP: &str = "docs/settings.md shows each setting.";

/// A diagnostic that does not fail `check`, but must be fixed before the feature that `table` configures can run.
pub struct DeferredDiagnostic {
    pub table: String,
    pub diagnostic: Diagnostic,
}

pub struct SettingsValidator<'a> {
    source: &'a SourceFile,
    diagnostics: &'a mut Vec<Diagnostic>,
    deferred_diagnostics: Vec<DeferredDiagnostic>,
}

impl<'a> SettingsValidator<'a> {
    pub fn new(source: &'a SourceFile, diagnostics: &'a mut Vec<Diagnostic>) -> Self {
        Self { source, diagnostics, deferred_diagnostics: Vec::new() }
    }

    pub fn into_deferred_diagnostics(self) -> Vec<DeferredDiagnostic> {
        self.deferred_diagnostics
    }

    fn report_error(&mut self, span: Range<usize>, message: impl Into<String>, help: impl Into<Help>) {
        self.diagnostics.push(Diagnostic::from_span(self.source, span, "bad-setting", message).with_help(help));
    }

    /// Returns `None` after reporting the first syntax or type error.
    pub fn parse_file(&mut self) -> Option<SettingsFile> {
        let text = quotes::normalize_quotes(&self.source.text);
        let mut root = DeTable::parse(&text).inspect_err(|error| self.report_toml_error(error, None)).ok()?;
        for (table, value) in root.get_mut().iter_mut() {
            self.expand_env_vars(table.get_ref(), value);
        }
        key_error::deserialize(Deserializer::from(root))
            .map_err(|failure| self.report_toml_error(&failure.error, failure.key_error))
            .ok()
    }

    fn report_toml_error(&mut self, error: &toml::de::Error, key_error: Option<KeyError>) {
        let (message, nearest_name) = match key_error {
            Some(KeyError::UnknownField { name, expected }) => {
                (format!("there is no setting `{name}`"), find_nearest_name(&name, expected.iter().copied()))
            }
            Some(KeyError::UnknownVariant { name, expected }) => {
                (format!("there is no sentence `{name}`"), find_nearest_name(&name, expected.iter().copied()))
            }
            Some(KeyError::MissingField { name }) => (format!("this table needs `{name}`"), None),
            None => (error.message().to_owned(), None),
        };
        let help = nearest_name.map_or(DEFAULT_HELP.into(), Help::suggest);
        self.report_error(error.span().unwrap_or_default(), message, help);
    }

    /// Replaces each `${NAME}` in `value`. An unset variable is left as written and gets a deferred diagnostic.
    fn expand_env_vars(&mut self, table: &str, value: &mut Spanned<DeValue>) {
        let span = value.span();
        match value.get_mut() {
            DeValue::Table(entries) => {
                for (_, entry) in entries.iter_mut() {
                    self.expand_env_vars(table, entry);
                }
            }
            DeValue::Array(items) => {
                for item in items.iter_mut() {
                    self.expand_env_vars(table, item);
                }
            }
            DeValue::String(text) if text.contains("${") => {
                let mut parts = text.split("${");
                let mut expanded = parts.next().unwrap_or_default().to_owned();
                for part in parts {
                    let (name, remainder) = part.split_once('}').unwrap_or((part, ""));
                    if let Some(variable_value) = read_env_var(name) {
                        expanded += &variable_value;
                    } else {
                        self.defer_unset_variable(table, name, span.clone());
                        expanded += &format!("${{{name}}}");
                    }
                    expanded += remainder;
                }
                *text = expanded.into();
            }
            _ => {}
        }
    }

    fn defer_unset_variable(&mut self, table: &str, name: &str, span: Range<usize>) {
        let message = format!("the environment variable {name} is not set");
        let diagnostic = Diagnostic::from_span(self.source, span, "unset-variable", message)
            .with_help(format!("Set it before starting, as in: export {name}=..."));
        self.deferred_diagnostics.push(DeferredDiagnostic { table: table.to_owned(), diagnostic });
    }

    /// `[model]` has a flattened field, so serde cannot reject its unknown keys.
    pub fn validate_model_keys(&mut self, model: &ModelTable) {
        for key in model.unknown_keys.keys() {
            let offset = self.source.text.find(key.as_str()).unwrap_or_default();
            let message = format!("[model] has no setting `{key}`");
            self.report_error(offset..offset + key.len(), message, "docs/settings.md lists them.");
        }
    }

    pub fn validate_tokens(&mut self, file: &SettingsFile) {
        for table in [&file.channels.http, &file.api].into_iter().flatten() {
            if table.token.get_ref().expose_secret().trim().is_empty() {
                let help = "Write token = \"${NAME}\", and set NAME to a long random text.";
                self.report_error(table.token.span(), "a token cannot be empty", help);
            }
        }
    }

    pub fn validate_webhook_url(&mut self, file: &SettingsFile) {
        let Some(handoff) = &file.handoff else { return };
        let text = handoff.webhook.get_ref();
        let has_unset_variable = text.contains("${");
        if !has_unset_variable && !url::Url::parse(text).is_ok_and(|url| matches!(url.scheme(), "http" | "https")) {
            self.report_error(handoff.webhook.span(), "this is not a web address", "It starts with https://.");
        }
    }

    /// Parses `setting` with `parse`, and reports an error if that returns `None`.
    fn parse_setting<T>(
        &mut self,
        setting: Option<&Spanned<String>>,
        parse: impl Fn(&str) -> Option<T>,
        expected_description: &str,
        help: &str,
    ) -> Option<T> {
        let setting = setting.filter(|setting| !setting.get_ref().contains("${"))?;
        let value = parse(setting.get_ref().trim());
        if value.is_none() {
            self.report_error(setting.span(), format!("this is not {expected_description}"), help);
        }
        value
    }

    pub fn build_business_profile(
        &mut self,
        file: &SettingsFile,
        compiled: &CompileOutput,
    ) -> Result<BusinessProfile, WorkspaceError> {
        let table = &file.business;
        let mut parse_language = |tag| {
            let parse_tag = |tag: &str| Locale::new(tag).ok().map(|locale| locale.tag().to_owned());
            self.parse_setting(tag, parse_tag, "a language", "Write its code, such as \"en-GB\", \"es\" or \"pt-BR\".")
        };
        let default_language = parse_language(table.language.as_ref()).unwrap_or_else(|| "en".into());
        let other_languages: Option<Vec<String>> = table
            .other_languages
            .as_ref()
            .map(|tags| tags.iter().filter_map(|tag| parse_language(Some(tag))).collect());
        let zone = self.parse_setting(
            table.timezone.as_ref(),
            |name| TimeZone::get(name).ok(),
            "a time zone",
            "Write a name such as \"Europe/Lisbon\".",
        );
        let parse_currency = |code: &str| {
            (code.len() == 3 && code.chars().all(|character| character.is_ascii_alphabetic()))
                .then(|| code.to_uppercase())
        };
        let currency = self.parse_setting(
            table.currency.as_ref(),
            parse_currency,
            "a currency",
            "Write its three letters, such as \"EUR\".",
        );
        if table.currency.is_none() && handles_money(compiled) {
            let diagnostic = Diagnostic::from_span(
                self.source,
                0..0,
                "no-currency",
                "the catalog handles money, and no currency is set",
            );
            let diagnostic = diagnostic.with_help("Under [business], add a line such as: currency = \"EUR\"");
            self.diagnostics.push(diagnostic.clone().with_severity(Severity::Warning));
            self.deferred_diagnostics.push(DeferredDiagnostic { table: "business".into(), diagnostic });
        }
        let system_messages = self.collect_system_messages(file);
        if let Some(limits) = &file.limits
            && let Err(error) = limits.get_ref().validate()
        {
            self.report_error(limits.span(), error.to_string(), "Leave the line out to use the default.");
        }
        let templates = &compiled.catalog.templates;
        let staff_template = self.parse_setting(
            table.staff_template.as_ref().filter(|name| !compiled.catalog.invalid.contains(name.get_ref())),
            |name| templates.get(name).filter(|template| template.text.iter_placeholders().count() == 1).cloned(),
            "a template with one value",
            "Name a [template] of actions.toml whose text has one {value}, for what staff write.",
        );
        Ok(BusinessProfile {
            hours: file.hours.clone(),
            staff_template,
            name: table.name.clone(),
            voice: table.voice.clone(),
            zone: zone.unwrap_or(TimeZone::UTC),
            currency: currency.unwrap_or_else(|| NO_CURRENCY.into()),
            languages: LanguageRegistry::new(&default_language, other_languages.as_deref(), &system_messages)?,
            limits: file.limits.as_ref().map(|limits| limits.get_ref().clone()).unwrap_or_default(),
        })
    }

    /// Returns the overridden system messages, keyed by language.
    fn collect_system_messages(&mut self, file: &SettingsFile) -> BTreeMap<String, BTreeMap<SystemMessage, String>> {
        let mut overrides_by_language = BTreeMap::new();
        for (language, table) in &file.system_messages {
            let mut overrides = BTreeMap::new();
            for (system_message, text) in table {
                if let Err(error) = system_message.validate_override(text.get_ref()) {
                    self.report_error(
                        text.span(),
                        error.to_string(),
                        "Keep only the blanks that the built-in sentence has.",
                    );
                }
                overrides.insert(*system_message, text.get_ref().clone());
            }
            overrides_by_language.insert(language.clone(), overrides);
        }
        overrides_by_language
    }
}

fn handles_money(compiled: &CompileOutput) -> bool {
    let catalog = &compiled.catalog;
    let action_types = catalog
        .actions
        .values()
        .flat_map(|action| action.inputs.iter().map(|(_, value_type)| value_type).chain(&action.returns));
    let mut value_types = catalog.types.values().flat_map(|record| record.fields.values()).chain(action_types);
    value_types.any(is_money_type)
}

/// Records are not followed, because `handles_money` checks the fields of every record.
fn is_money_type(value_type: &ValueType) -> bool {
    match value_type {
        ValueType::List(inner) | ValueType::Optional(inner) => is_money_type(inner),
        _ => matches!(value_type, ValueType::Money | ValueType::MinorUnits),
    }
}
