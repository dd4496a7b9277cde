//! One lexicon for all languages, so that every language is recognized regardless of the locale.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;
use serde::Deserialize;

use super::{
    tokenizer::tokenize,
    word_class::{WordClass, WordClassSet},
};

pub struct LexiconSource {
    pub language_code: &'static str,
    toml_text: &'static str,
}

pub const LANGUAGES: [LexiconSource; 3] = [
    LexiconSource { language_code: "en", toml_text: include_str!("words/en.toml") },
    LexiconSource { language_code: "es", toml_text: include_str!("words/es.toml") },
    LexiconSource { language_code: "pt", toml_text: include_str!("words/pt.toml") },
];

/// The index of English in `LANGUAGES`.
pub const ENGLISH_INDEX: usize = 0;

static LEXICON: LazyLock<Lexicon> = LazyLock::new(Lexicon::load);

/// The lexicon's data for one word or phrase.
#[derive(Debug, Default)]
pub struct LexiconEntry {
    pub classes: WordClassSet,
    /// The phrase's classes in each of `LANGUAGES`.
    pub classes_by_language: [WordClassSet; LANGUAGES.len()],
    /// Whether a longer phrase starts with this one.
    pub is_phrase_prefix: bool,
    /// The ISO currency codes that the phrase can denote, separated by spaces.
    pub currency_codes: String,
    numbers: Vec<(WordClass, i32)>,
}

impl LexiconEntry {
    pub fn get_number(&self, class: WordClass) -> Option<i32> {
        self.numbers.iter().find(|(candidate, _)| *candidate == class).map(|(_, number)| *number)
    }
}

/// `phrase` must be normalized, with single spaces between words.
pub fn look_up_phrase(phrase: &str) -> Option<&'static LexiconEntry> {
    LEXICON.0.get(phrase)
}

/// Whether the unnormalized `word` is in the lexicon or starts a phrase that is.
pub fn is_known_word(word: &str) -> bool {
    look_up_phrase(&tokenize(word).0).is_some()
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct LexiconFile {
    words: FxHashMap<WordClass, String>,
    numbered: FxHashMap<WordClass, FxHashMap<i32, String>>,
    currencies: FxHashMap<String, String>,
}

#[derive(Default)]
struct Lexicon(FxHashMap<String, LexiconEntry>);

impl Lexicon {
    fn load() -> Self {
        let mut lexicon = Self::default();
        for (language_index, source) in LANGUAGES.iter().enumerate() {
            // The files are embedded at compile time, and a test checks that they parse.
            let file: LexiconFile = toml::from_str(source.toml_text).unwrap_or_default();
            for (class, list) in &file.words {
                lexicon.add_phrases(language_index, *class, list, |_| {});
            }
            for (class, lists) in &file.numbered {
                for (number, list) in lists {
                    lexicon.add_phrases(language_index, *class, list, |entry| entry.numbers.push((*class, *number)));
                }
            }
            for (codes, list) in &file.currencies {
                lexicon.add_phrases(language_index, WordClass::Currency, list, |entry| {
                    entry.currency_codes.clone_from(codes)
                });
            }
        }
        lexicon
    }

    fn add_phrases(
        &mut self,
        language_index: usize,
        class: WordClass,
        list: &str,
        update_entry: impl Fn(&mut LexiconEntry),
    ) {
        for phrase in list.split(',') {
            let (normalized, _) = tokenize(phrase);
            for (space_index, _) in normalized.match_indices(' ') {
                self.0.entry(normalized[..space_index].to_owned()).or_default().is_phrase_prefix = true;
            }
            let entry = self.0.entry(normalized).or_default();
            entry.classes = entry.classes | class;
            entry.classes_by_language[language_index] = entry.classes_by_language[language_index] | class;
            update_entry(entry);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lexicon_files_parse_and_contain_no_empty_phrase() {
        for source in LANGUAGES {
            if let Err(error) = toml::from_str::<LexiconFile>(source.toml_text) {
                panic!("{}: {error}", source.language_code);
            }
        }
        assert!(look_up_phrase("").is_none());
    }
}
