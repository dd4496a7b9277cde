//! The languages that a business supports, each with a locale and the engine's system messages.

use std::collections::BTreeMap;

use super::{
    Locale,
    system_messages::{self, SystemMessage, SystemMessages},
};
use crate::ConfigError;

pub struct Language {
    pub locale: Locale,
    messages: SystemMessages,
}

/// The business's default language, and the others that a conversation can switch to.
pub struct LanguageRegistry {
    default: Language,
    others: Vec<Language>,
}

impl Language {
    fn new(tag: &str, overrides: &BTreeMap<String, SystemMessages>) -> Result<Self, ConfigError> {
        let locale = Locale::new(tag)?;
        let mut messages = system_messages::get_builtin_messages(locale.language());
        for key in [locale.language(), tag] {
            if let Some(table) = overrides.get(key) {
                messages.extend(table.clone());
            }
        }
        Ok(Self { locale, messages })
    }

    pub fn get_message(&self, message: SystemMessage) -> &str {
        self.messages.get(&message).map_or("", String::as_str)
    }

    pub fn format_message(&self, message: SystemMessage, values: &[(&str, &str)]) -> String {
        system_messages::fill_placeholders(self.get_message(message), values)
    }
}

impl LanguageRegistry {
    /// `others` contains tags such as `pt-BR`. `None` selects every built-in language.
    pub fn new(
        default_tag: &str,
        others: Option<&[String]>,
        overrides: &BTreeMap<String, SystemMessages>,
    ) -> Result<Self, ConfigError> {
        let tags: Vec<&str> = match others {
            Some(tags) => tags.iter().map(String::as_str).collect(),
            None => system_messages::BUILTIN_MESSAGE_FILES.iter().map(|(code, _)| *code).collect(),
        };
        let others = tags.into_iter().map(|tag| Language::new(tag, overrides)).collect::<Result<_, _>>()?;
        Ok(Self { default: Language::new(default_tag, overrides)?, others })
    }

    /// Returns the language for a `language_code` such as `pt`, or the default language if that one is not supported.
    pub fn get(&self, language_code: Option<&str>) -> &Language {
        let mut languages = std::iter::once(&self.default).chain(&self.others);
        languages.find(|language| Some(language.locale.language()) == language_code).unwrap_or(&self.default)
    }

    /// Iterates over every system message in every language.
    pub fn iter_messages(&self) -> impl Iterator<Item = &str> {
        std::iter::once(&self.default)
            .chain(&self.others)
            .flat_map(|language| language.messages.values().map(String::as_str))
    }
}
