//! Parses numerals: digits with either decimal separator, or words.

use rust_decimal::Decimal;
use text2num::{LangInterpreter, Language, digit_string::DigitString, error::Error};
use tramline_types::language::Locale;

use super::{lexicon::LANGUAGES, tokenized_text::TokenizedText, tokenizer::TextTokenKind, word_class::WordClass::*};

/// More words than any supported number needs.
const MAX_NUMBER_WORDS: usize = 24;

#[derive(Clone, Copy, Debug)]
pub struct Numeral {
    pub value: Decimal,
    pub end: usize,
    pub is_ordinal: bool,
}

impl Numeral {
    pub fn as_integer(&self) -> Option<i32> {
        if self.value.is_integer() { self.value.try_into().ok() } else { None }
    }
}

/// Returns the numeral that starts at each token, if any.
pub fn parse_numerals(text: &TokenizedText, locale: &Locale) -> Vec<Option<Numeral>> {
    let language = text.detect_language().unwrap_or(locale.language());
    let language_index = LANGUAGES.iter().position(|source| source.language_code == language);
    let is_false_friend = |index| match (text.match_phrase(index, FalseFriend), language_index) {
        (Some(word), Some(language_index)) => word.entry.classes_by_language[language_index].intersects(FalseFriend),
        _ => false,
    };
    let parse_at = |index| {
        let numeral = if text.is_kind(index, TextTokenKind::Number) {
            parse_number_digits(text, index, locale.has_decimal_comma())?
        } else {
            parse_number_words(text, index).filter(|numeral| numeral.end > index + 1 || !is_false_friend(index))?
        };
        match text.match_adjacent_numbered_phrase(numeral.end, Scale) {
            Some((scale, end)) if numeral.value < scale.max(100).into() && !numeral.is_ordinal => {
                Some(Numeral { value: numeral.value.checked_mul(scale.into())?, end, ..numeral })
            }
            _ => Some(numeral),
        }
    };
    (0..text.len()).map(parse_at).collect()
}

pub fn parse_number_digits(text: &TokenizedText, index: usize, has_decimal_comma: bool) -> Option<Numeral> {
    let suffix = if text.is_joined(index + 1) { text.match_phrase(index + 1, OrdinalSuffix) } else { None };
    let value = parse_decimal(text.get_word(index), has_decimal_comma)?;
    Some(Numeral { value, end: suffix.map_or(index + 1, |suffix| suffix.end), is_ordinal: suffix.is_some() })
}

/// Returns the longest match in any supported language.
pub fn parse_number_words(text: &TokenizedText, index: usize) -> Option<Numeral> {
    let languages = [Language::english(), Language::spanish(), Language::portugese()];
    let best_match = languages
        .iter()
        .filter_map(|language| parse_words_in_language(text, index, language))
        .max_by_key(|numeral| numeral.end);
    let look_up_number = |class| {
        text.match_numbered_phrase(index, class).map(|(value, end)| Numeral {
            value: value.into(),
            end,
            is_ordinal: class == Ordinal,
        })
    };
    best_match.or_else(|| look_up_number(Cardinal)).or_else(|| look_up_number(Ordinal))
}

fn parse_words_in_language(text: &TokenizedText, start: usize, language: &Language) -> Option<Numeral> {
    let mut digits = DigitString::new();
    let mut longest = None;
    for index in start..start + MAX_NUMBER_WORDS {
        if !text.is_kind(index, TextTokenKind::Word)
            || (index > start && text.is_boundary(index))
            || text.has_class_at(index, NotNumber)
        {
            break;
        }
        let raw_token = text.get_raw_token(index);
        let result = if raw_token.is_ascii() {
            language.apply(text.get_word(index), &mut digits)
        } else {
            language.apply(&raw_token.to_lowercase(), &mut digits)
        };
        match result {
            Ok(()) => {
                let value = digits.to_string().parse().ok()?;
                longest = Some(Numeral { value, end: index + 1, is_ordinal: !digits.marker.is_none() });
            }
            Err(Error::Incomplete) if index > start => {}
            Err(_) => break,
        }
        if digits.is_null() {
            break;
        }
    }
    longest
}

/// The locale is needed only for a single separator followed by three digits, as in 1.234.
fn parse_decimal(number_text: &str, has_decimal_comma: bool) -> Option<Decimal> {
    let Some(separator_index) = number_text.rfind(['.', ',']) else { return Decimal::from_str_exact(number_text).ok() };
    let prefix = &number_text[..separator_index];
    let separator = &number_text[separator_index..=separator_index];
    let suffix = &number_text[separator_index + 1..];
    let other_separator = if separator == "." { "," } else { "." };
    let could_be_grouped = suffix.len() == 3 && prefix.len() <= 3 && !prefix.starts_with('0');
    let is_grouped = prefix.contains(separator) || (could_be_grouped && has_decimal_comma != (separator == ","));
    let canonical = if is_grouped {
        strip_group_separators(number_text, separator)?
    } else {
        format!("{}.{suffix}", strip_group_separators(prefix, other_separator)?)
    };
    Decimal::from_str_exact(&canonical).ok()
}

/// Also accepts the two-digit groups used in India.
fn strip_group_separators(number_text: &str, separator: &str) -> Option<String> {
    let groups: Vec<&str> = number_text.split(separator).collect();
    let has_valid_groups = match groups.as_slice() {
        [first, middle @ .., last] => {
            first.len() <= 3 && last.len() == 3 && middle.iter().all(|group| matches!(group.len(), 2 | 3))
        }
        _ => true,
    };
    let digits = groups.concat();
    (has_valid_groups && digits.bytes().all(|byte| byte.is_ascii_digit())).then_some(digits)
}

/// Whether one word is a number, such as "two".
pub fn is_number_word(word: &str) -> bool {
    parse_number_words(&TokenizedText::new(word), 0).is_some()
}
