//! Positions in the list, such as "2" and "the last one", and the cases in which they are ambiguous.

use super::{
    OptionMatch, OptionMatcher, get_single_item,
    identifier::{contains_code, has_identifier_number},
};
use crate::{
    ParseMode,
    numeral::{self, Numeral},
    tokenized_text::{FILLER_CLASSES, TokenizedText},
    tokenizer::TextTokenKind,
    word_class::WordClass::{self, *},
};

/// Nobody who types a position means a number this large, such as an order number.
const MAX_SERIES_NUMBER: f64 = 100.0;

/// How a position is written: "2", "second" or "last".
#[derive(Clone, Copy, PartialEq)]
enum PositionForm {
    Cardinal,
    Ordinal,
    Last,
}

impl OptionMatcher<'_> {
    /// Matches a message that consists only of positions: "2", "the last one", "1 and 3", "1-3".
    pub(super) fn match_by_positions(&self, text: &TokenizedText) -> Option<Vec<usize>> {
        if self.mode == ParseMode::Volunteered
            || text.is_question()
            || text.contains_class(Both)
            || text.get_preceding_separator(0).ends_with('-')
            || contains_code(text)
        {
            return None;
        }
        let mut picked = Vec::new();
        let mut token_index = 0;
        // "Number 2" and "#2" can be a size or an id, but "option 2" cannot.
        let has_option_word =
            (0..text.len()).any(|index| text.has_class_at(index, Position) && !text.has_class_at(index, Identifier));
        while token_index < text.len() {
            let mut form = PositionForm::Cardinal;
            let (positions, end) = if let Some(numeral) = parse_position_numeral(text, token_index) {
                if numeral.is_ordinal {
                    form = PositionForm::Ordinal;
                }
                (vec![usize::try_from(numeral.as_integer()?).ok()?], numeral.end)
            } else if text.is_kind(token_index, TextTokenKind::Number) {
                (self.parse_position_list(text.get_word(token_index))?, token_index + 1)
            } else if let Some(last) = text.match_phrase(token_index, Last) {
                form = PositionForm::Last;
                (vec![self.visible_range.len()], last.end)
            } else {
                let word = text.match_phrase(token_index, FILLER_CLASSES | Position | And).filter(|word| {
                    !word.has_class(No)
                        && (picked.is_empty() || !word.has_class(WordClass::Range) || word.has_class(And))
                })?;
                (Vec::new(), word.end)
            };
            for position in positions {
                let index = self.visible_range.clone().nth(position.checked_sub(1)?)?;
                let is_ambiguous = match form {
                    _ if has_option_word => false,
                    PositionForm::Cardinal => self.is_ambiguous_number(position, index),
                    PositionForm::Ordinal
                        if text.is_kind(token_index, TextTokenKind::Number) && self.has_ordinal_series() =>
                    {
                        !contains_ordinal(&self.titles[index], position)
                    }
                    PositionForm::Ordinal | PositionForm::Last => self.is_only_in_other_titles(index, |title| {
                        (0..title.len()).any(|word_index| title.get_word(word_index) == text.get_word(token_index))
                            || (form == PositionForm::Ordinal && contains_ordinal(title, position))
                    }),
                };
                if is_ambiguous {
                    return None;
                }
                if !picked.contains(&index) {
                    picked.push(index);
                }
            }
            token_index = end;
        }
        if picked.is_empty() { None } else { Some(picked) }
    }

    /// Parses a token such as "1,3" or "1-3".
    fn parse_position_list(&self, token: &str) -> Option<Vec<usize>> {
        let mut positions = Vec::new();
        for part in token.split(',') {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            let first: usize = first.parse().ok()?;
            let last: usize = last.parse().ok()?;
            if first > last || last > self.visible_range.len() || positions.len() > self.visible_range.len() {
                return None;
            }
            positions.extend(first..=last);
        }
        Some(positions)
    }

    /// Whether the bare number `position` could mean something other than option `index`: another option, as "2" could
    /// mean "2 people" or "A-2", or a value that is not offered, as "5" could among sizes 6 to 10.
    fn is_ambiguous_number(&self, position: usize, index: usize) -> bool {
        let number = position.to_string();
        let shows_number = |option_index: usize| {
            let title = &self.titles[option_index];
            title.get_word(0) == number
                || (title.len() == 2 && title.get_word(1) == number)
                || has_identifier_number(self.options[option_index], &number)
        };
        if shows_number(index) {
            return false;
        }
        (0..self.titles.len()).any(shows_number)
            || is_numeric_series(&self.titles[self.visible_range.clone()])
            || (self.has_ordinal_series() && !contains_ordinal(&self.titles[index], position))
    }

    /// Whether `predicate` holds for another option's title and not for that of option `index`.
    fn is_only_in_other_titles(&self, index: usize, predicate: impl Fn(&TokenizedText) -> bool) -> bool {
        !predicate(&self.titles[index]) && self.titles.iter().any(predicate)
    }

    /// Whether several visible titles have an ordinal in digits, such as "March 2nd" and "March 9th".
    fn has_ordinal_series(&self) -> bool {
        let has_digit_ordinal = |title: &&TokenizedText| {
            (0..title.len())
                .any(|index| title.is_kind(index, TextTokenKind::Number) && parse_ordinal(title, index).is_some())
        };
        self.titles[self.visible_range.clone()].iter().filter(has_digit_ordinal).count() > 1
    }
}

/// Parses the numeral at `index`, unless it is "one" used as a pronoun or an article, or digits with a separator.
fn parse_position_numeral(text: &TokenizedText, index: usize) -> Option<Numeral> {
    if let Some(numeral) = numeral::parse_number_words(text, index) {
        let is_standalone = text.is_boundary(text.skip_phrase(index + 1, Polite)) || text.has_class_at(index + 1, And);
        let is_item_start = text.is_boundary(index) || text.match_phrase_before(index, Position | And).is_some();
        if !text.has_class_at(index, Pronoun | Article) || (is_standalone && is_item_start) {
            return Some(numeral);
        }
    }
    if text.get_word(index).contains([',', '.']) {
        return None;
    }
    numeral::parse_number_digits(text, index, false)
}

/// Whether `option` was matched only by the ordinal in a phrase such as "the first one", which may mean a position.
pub(super) fn is_positional_phrase(text: &TokenizedText, option: &OptionMatch) -> bool {
    let is_ordinal = |index: &usize| parse_ordinal(text, *index).is_some() || text.has_class_at(*index, Last);
    text.contains_class(Pronoun) && option.token_indexes.iter().all(is_ordinal)
}

fn contains_ordinal(title: &TokenizedText, position: usize) -> bool {
    (0..title.len()).any(|index| parse_ordinal(title, index) == Some(position))
}

fn parse_ordinal(text: &TokenizedText, index: usize) -> Option<usize> {
    let numeral = parse_position_numeral(text, index).filter(|numeral| numeral.is_ordinal)?;
    usize::try_from(numeral.as_integer()?).ok()
}

/// Whether `titles` differ only in a number that is small enough to be confused with a position, such as "Grade 5" and
/// "Grade 6".
fn is_numeric_series(titles: &[TokenizedText]) -> bool {
    let is_small_number =
        |word: &str| word.replace(',', ".").parse().is_ok_and(|number: f64| number < MAX_SERIES_NUMBER);
    let differ_only_in_number = |left: &TokenizedText, right: &TokenizedText| {
        let word_pairs = (0..left.len()).map(|index| [left.get_word(index), right.get_word(index)]);
        left.len() == right.len()
            && get_single_item(word_pairs.filter(|[left, right]| left != right))
                .is_some_and(|words| words.into_iter().all(is_small_number))
    };
    titles.array_windows().any(|[left, right]| differ_only_in_number(left, right))
}
