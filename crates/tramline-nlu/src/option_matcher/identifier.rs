//! Identifiers in options' titles and details, such as "A-2" and "10432".

use rustc_hash::FxHashMap;

use super::{OptionMatch, OptionText};
use crate::{tokenized_text::TokenizedText, tokenizer::TextTokenKind, word_class::WordClass};

/// A shorter number could be a position or a count.
const MIN_NUMERIC_IDENTIFIER_DIGITS: usize = 3;

/// Returns each option that has an identifier which `text` contains and no other option has.
pub fn find_identified_options(text: &TokenizedText, options: &[OptionText]) -> Vec<OptionMatch> {
    if !text.source.contains(|character: char| character.is_ascii_digit()) {
        return Vec::new();
    }
    let mut candidates: FxHashMap<String, Candidate> = FxHashMap::default();
    let mut start = 0;
    for end in 1..=text.len() {
        if end == text.len() || !is_attached(text, end) {
            let word = &text.source[text.tokens[start].span.start..text.tokens[end - 1].span.end];
            if let Some(identifier) = normalize_identifier(word) {
                candidates.entry(identifier).or_default().token_indexes.extend(start..end);
            }
            start = end;
        }
    }
    // "a 2" is "A-2" only as a whole message: "a 2 seater" is not.
    if text.len() == 2
        && text.is_kind(0, TextTokenKind::Word)
        && let Some(identifier) = normalize_identifier(&[text.get_word(0), text.get_word(1)].concat())
    {
        candidates.entry(identifier).or_default().token_indexes = vec![0, 1];
    }
    if candidates.is_empty() {
        return Vec::new();
    }
    for (index, option) in options.iter().enumerate() {
        // A number is an identifier only as a whole field of the detail: "200 GB" and "12 Mar 2026" have none.
        let words = option.title.split_whitespace().chain(iter_detail_words(*option));
        let codes = words.filter(|word| word.contains(char::is_alphabetic) || word.starts_with('#'));
        for identifier in codes.chain(iter_detail_fields(*option)).filter_map(normalize_identifier) {
            if let Some(candidate) = candidates.get_mut(&identifier)
                && candidate.option_indexes.last() != Some(&index)
            {
                candidate.option_indexes.push(index);
            }
        }
    }
    let mut tokens_by_option: FxHashMap<usize, Vec<usize>> = FxHashMap::default();
    for candidate in candidates.into_values() {
        if let [index] = candidate.option_indexes[..] {
            tokens_by_option.entry(index).or_default().extend(candidate.token_indexes);
        }
    }
    tokens_by_option.into_iter().map(|(index, token_indexes)| OptionMatch { index, token_indexes }).collect()
}

/// Whether `text` has a number attached to a word, such as "B-2" but not "option2". Such a number is not a position.
pub fn contains_code(text: &TokenizedText) -> bool {
    (1..text.len()).any(|index| {
        text.is_kind(index, TextTokenKind::Number)
            && text.is_kind(index - 1, TextTokenKind::Word)
            && is_attached(text, index)
            && !text.has_class_at(index - 1, WordClass::Position)
    })
}

/// Whether `option` shows an identifier whose digits are `number`, as "A-2", "#2" and a detail of "2" do for "2".
pub fn has_identifier_number(option: OptionText, number: &str) -> bool {
    let prefixed_words =
        option.title.split_whitespace().chain(iter_detail_words(option)).filter(|word| word.contains(['-', '#']));
    iter_detail_fields(option).chain(prefixed_words).any(|word| {
        let suffix = word.trim_end_matches(',').trim_start_matches(|c: char| c.is_alphabetic() || "-#".contains(c));
        suffix == number
    })
}

/// A word of the message that could be an identifier.
#[derive(Default)]
struct Candidate {
    token_indexes: Vec<usize>,
    /// The options that show it.
    option_indexes: Vec<usize>,
}

fn iter_detail_fields(option: OptionText<'_>) -> impl Iterator<Item = &str> {
    option.detail.unwrap_or_default().split(", ")
}

fn iter_detail_words(option: OptionText<'_>) -> impl Iterator<Item = &str> {
    option.detail.unwrap_or_default().split_whitespace()
}

/// Whether token `index` continues the previous token's word.
fn is_attached(text: &TokenizedText, index: usize) -> bool {
    matches!(text.get_preceding_separator(index), "" | "-" | "_" | "/")
}

/// Returns `word` in lower case and without separators. Amounts and times, which contain other punctuation, are not
/// identifiers.
fn normalize_identifier(word: &str) -> Option<String> {
    let word = word.trim_matches(|character: char| ".,;:!?()#".contains(character));
    let digit_count = word.chars().filter(char::is_ascii_digit).count();
    let min_digits = if word.contains(char::is_alphabetic) { 1 } else { MIN_NUMERIC_IDENTIFIER_DIGITS };
    let is_identifier = digit_count >= min_digits
        && word.chars().all(|character| character.is_alphanumeric() || "-_/".contains(character));
    is_identifier.then(|| word.replace(['-', '_', '/'], "").to_lowercase())
}
