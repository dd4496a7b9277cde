//! Matches a message to the offered options by label, by identifier, by position or by a distinctive word.

mod identifier;
mod position;

use std::ops;

use rustc_hash::FxHashMap;

use crate::{
    Extracted, ParseMode,
    stem::{StemRule, stem_word},
    tokenized_text::{FILLER_CLASSES, Segment, TokenizedText},
    tokenizer::TextTokenKind,
    utterance::NEGATIVE_CLASSES,
    word_class::WordClass::*,
};
use identifier::find_identified_options;
use position::is_positional_phrase;

/// A longer list is unlikely to be a selection of options, and each item costs a pass over the titles.
const MAX_LIST_ITEMS: usize = 40;

/// What the customer can see of an option.
#[derive(Clone, Copy)]
pub struct OptionText<'a> {
    pub title: &'a str,
    pub detail: Option<&'a str>,
}

impl<'a> std::convert::From<&'a str> for OptionText<'a> {
    fn from(title: &'a str) -> Self {
        Self { title, detail: None }
    }
}

/// Positions in `text` are relative to `visible_range`, the page of options on the customer's screen.
pub fn match_option<'a>(
    text: &str,
    options: &[impl Copy + Into<OptionText<'a>>],
    visible_range: ops::Range<usize>,
    mode: ParseMode,
) -> Option<Extracted<usize>> {
    let text = TokenizedText::new(text);
    let option = OptionMatcher::new(options, visible_range, mode).match_single(&text)?;
    Some(Extracted { value: option.index, remainder: text.remove_tokens(option.token_indexes) })
}

/// Returns the matched options in order of mention, without duplicates.
pub fn match_options<'a>(
    text: &str,
    options: &[impl Copy + Into<OptionText<'a>>],
    visible_range: ops::Range<usize>,
    mode: ParseMode,
) -> Option<Extracted<Vec<usize>>> {
    let text = TokenizedText::new(text);
    let matcher = OptionMatcher::new(options, visible_range, mode);
    let build_full_match = |value| Some(Extracted { value, remainder: String::new() });
    if let Some(index) = matcher.match_by_label(&text) {
        return build_full_match(vec![index]);
    }
    if find_identified_options(&text, &matcher.options).is_empty()
        && let Some(indexes) = matcher.match_all(&text).or_else(|| matcher.match_by_positions(&text))
    {
        return build_full_match(indexes);
    }
    let mut picked = Vec::new();
    let mut used_tokens = Vec::new();
    for part in split_list_items(&text)? {
        let span = text.tokens[part.start].span.start..text.tokens[part.end - 1].span.end;
        let words = TokenizedText::new(&text.source[span]);
        match matcher.match_single(&words) {
            Some(OptionMatch { index, token_indexes }) => {
                if !picked.contains(&index) {
                    picked.push(index);
                }
                used_tokens.extend(token_indexes.into_iter().map(|token_index| part.start + token_index));
            }
            None if text.is_filler(part.clone()) => {}
            // A request may be followed by a reason, but an unrecognized list item must not be silently dropped.
            None if mode == ParseMode::Volunteered
                && text.is_boundary(part.start)
                && matcher.iter_title_matches(&words).next().is_none() => {}
            None => return None,
        }
    }
    if text.is_hedged(&to_token_ranges(&used_tokens), mode) {
        return None;
    }
    Some(Extracted { value: picked, remainder: text.remove_tokens(used_tokens) })
}

/// Returns the token ranges between commas and conjunctions.
fn split_list_items(text: &TokenizedText) -> Option<Vec<ops::Range<usize>>> {
    let mut parts: Vec<ops::Range<usize>> = Vec::new();
    for token_index in text.iter_segments(0..text.len(), And).filter_map(Segment::into_token_index) {
        match parts.last_mut() {
            Some(part) if part.end == token_index && !text.is_boundary(token_index) => part.end += 1,
            _ => parts.push(token_index..token_index + 1),
        }
    }
    (parts.len() <= MAX_LIST_ITEMS).then_some(parts)
}

fn to_token_ranges(tokens: &[usize]) -> Vec<ops::Range<usize>> {
    tokens.iter().map(|token_index| *token_index..token_index + 1).collect()
}

struct OptionMatcher<'a> {
    options: Vec<OptionText<'a>>,
    titles: Vec<TokenizedText<'a>>,
    visible_range: ops::Range<usize>,
    mode: ParseMode,
}

/// A matched option, and the tokens of the message that selected it.
struct OptionMatch {
    index: usize,
    token_indexes: Vec<usize>,
}

/// The words that a message shares with one title, as token indexes in each.
struct TitleMatch {
    index: usize,
    text_indexes: Vec<usize>,
    title_indexes: Vec<usize>,
}

impl<'a> OptionMatcher<'a> {
    fn new(options: &[impl Copy + Into<OptionText<'a>>], visible_range: ops::Range<usize>, mode: ParseMode) -> Self {
        let options: Vec<OptionText> = options.iter().map(|option| (*option).into()).collect();
        let titles = options.iter().map(|option| TokenizedText::new(option.title)).collect();
        let visible_range = visible_range.start..visible_range.end.min(options.len());
        Self { options, titles, visible_range, mode }
    }

    fn match_single(&self, text: &TokenizedText) -> Option<OptionMatch> {
        let build_full_match = |index| Some(OptionMatch { index, token_indexes: (0..text.len()).collect() });
        if let Some(index) = self.match_by_label(text) {
            return build_full_match(index);
        }
        let identified_options = find_identified_options(text, &self.options);
        if !identified_options.is_empty() {
            return self.match_by_identifier(text, identified_options);
        }
        if let Some(&[index]) = self.match_by_positions(text).as_deref() {
            return build_full_match(index);
        }
        match self.match_by_spelling(text) {
            Some(index) => build_full_match(index),
            None => self.match_by_words(text).filter(|option| !is_positional_phrase(text, option)),
        }
    }

    /// Returns the only identified option, unless another word of the message could contradict or exclude it, as in
    /// "Friday at 10am" for "Tue 10am" and in "keep A-2".
    fn match_by_identifier(&self, text: &TokenizedText, identified_options: Vec<OptionMatch>) -> Option<OptionMatch> {
        let OptionMatch { index, mut token_indexes } = get_single_item(identified_options.into_iter())?;
        let title_matches: Vec<TitleMatch> = self.iter_title_matches(text).collect();
        let own_match = title_matches.iter().find(|title_match| title_match.index == index);
        let own_word_indexes = own_match.map_or(&[][..], |title_match| &title_match.text_indexes);
        let mut title_word_indexes = title_matches.iter().flat_map(|title_match| &title_match.text_indexes);
        if !title_word_indexes.all(|token_index| own_word_indexes.contains(token_index)) {
            return None;
        }
        token_indexes.extend(own_word_indexes);
        token_indexes.sort_unstable();
        token_indexes.dedup();
        if text.is_hedged(&to_token_ranges(&token_indexes), self.mode) {
            return None;
        }
        let mut content_indexes =
            text.iter_unmatched_tokens(0..text.len(), Filler | Polite | Generic | Identifier | Pronoun);
        if content_indexes.all(|token_index| token_indexes.contains(&token_index)) {
            return Some(OptionMatch { index, token_indexes });
        }
        self.match_by_words(text).filter(|option| option.index == index)
    }

    /// Matches a message that equals a title, optionally surrounded by filler.
    fn match_by_label(&self, text: &TokenizedText) -> Option<usize> {
        let find_unique_title = |predicate: &dyn Fn(&TokenizedText) -> bool| {
            get_single_item(
                self.titles.iter().enumerate().filter(|(_, title)| predicate(title)).map(|(index, _)| index),
            )
        };
        let is_question = text.is_question();
        let full_range = 0..text.len();
        let trim_classes = |classes| {
            let mut content_indexes = text.iter_unmatched_tokens(full_range.clone(), classes);
            let first = content_indexes.next()?;
            Some(first..content_indexes.last().unwrap_or(first) + 1)
        };
        let raw_text = text.source.trim();
        if let Some(index) = find_unique_title(&|title| title.source.trim().eq_ignore_ascii_case(raw_text)) {
            return Some(index);
        }
        let ranges = [Some(full_range.clone()), trim_classes(Polite.into()), trim_classes(FILLER_CLASSES)];
        ranges.into_iter().flatten().find_map(|range| {
            let label_words = iter_label_words(text, range);
            if label_words.clone().count() == 0 {
                return None;
            }
            find_unique_title(&|title| {
                iter_label_words(title, 0..title.len()).eq(label_words.clone()) && (!is_question || title.is_question())
            })
        })
    }

    /// Matches one word that is a title without its spaces, such as "checkup", or a long title plus a suffix, such as
    /// "delivery".
    fn match_by_spelling(&self, text: &TokenizedText) -> Option<usize> {
        let token_index = get_single_item(iter_content_indexes(text))
            .filter(|token_index| text.is_kind(*token_index, TextTokenKind::Word) && !text.is_question())?;
        let is_match = |title: &TokenizedText| {
            let joined: String = iter_label_words(title, 0..title.len()).collect();
            let suffix = text.get_word(token_index).strip_prefix(&joined);
            suffix.is_some_and(|suffix| suffix.is_empty() || (joined.len() >= 6 && suffix.len() <= 3))
        };
        let index = get_single_item(self.titles.iter().enumerate().filter(|(_, title)| is_match(title)))?.0;
        (self.mode == ParseMode::Answer && self.iter_title_matches(text).next().is_none()).then_some(index)
    }

    fn match_all(&self, text: &TokenizedText) -> Option<Vec<usize>> {
        let significant_words = text
            .iter_segments(0..text.len(), FILLER_CLASSES | All | Both | Generic)
            .filter(|segment| matches!(segment, Segment::Token(_)) || segment.has_class(All | Both));
        let word = get_single_item(significant_words)?.into_phrase()?;
        // With several pages, "all" could mean this page or every page.
        let is_unambiguous =
            self.visible_range == (0..self.titles.len()) && (word.has_class(All) || self.titles.len() == 2);
        (is_unambiguous && self.mode == ParseMode::Answer && !self.titles.is_empty() && !text.is_question())
            .then(|| self.visible_range.clone().collect())
    }

    fn match_by_words(&self, text: &TokenizedText) -> Option<OptionMatch> {
        let matches: Vec<TitleMatch> = self.iter_title_matches(text).collect();
        let max_shared_count = matches.iter().map(|title_match| title_match.text_indexes.len()).max()?;
        let iter_best_matches =
            || matches.iter().filter(|title_match| title_match.text_indexes.len() == max_shared_count);
        let is_complete = |title_match: &&TitleMatch| self.iter_unmatched_words(title_match).next().is_none();
        let best = get_single_item(iter_best_matches())
            .or_else(|| get_single_item(iter_best_matches().filter(is_complete)))?;
        let is_covered = |other: &TitleMatch| {
            other.text_indexes.iter().all(|token_index| best.text_indexes.binary_search(token_index).is_ok())
        };
        let is_confident = matches.iter().all(is_covered)
            && !self.has_contradiction(text, best)
            && !text.is_hedged(&to_token_ranges(&best.text_indexes), self.mode);
        is_confident.then(|| OptionMatch { index: best.index, token_indexes: best.text_indexes.clone() })
    }

    fn iter_title_matches(&self, text: &TokenizedText) -> impl Iterator<Item = TitleMatch> {
        let mut message_words: FxHashMap<String, usize> = FxHashMap::default();
        for token_index in iter_content_indexes(text) {
            message_words
                .entry(stem_word(text.get_word(token_index), StemRule::PluralSuffix).to_owned())
                .or_insert(token_index);
        }
        self.titles.iter().enumerate().filter_map(move |(index, title)| {
            let shared = (0..title.len()).filter_map(|token_index| {
                Some((*message_words.get(stem_word(title.get_word(token_index), StemRule::PluralSuffix))?, token_index))
            });
            let (mut text_indexes, title_indexes): (Vec<usize>, Vec<usize>) = shared.unzip();
            text_indexes.sort_unstable();
            text_indexes.dedup();
            // A small number alone is more likely a count or a position than a word of the title.
            let is_beyond_page = |word: &str| word.parse().is_ok_and(|number: usize| number > self.visible_range.len());
            let is_single_word = self.mode == ParseMode::Answer && message_words.len() == 1;
            let is_distinctive = |token_index: &usize| {
                let word = title.get_word(*token_index);
                !title.is_kind(*token_index, TextTokenKind::Number)
                    || word.len() > 2
                    || (is_single_word && *token_index < 2 && is_beyond_page(word))
            };
            title_indexes.iter().any(is_distinctive).then_some(TitleMatch { index, text_indexes, title_indexes })
        })
    }

    fn iter_unmatched_words(&self, title_match: &TitleMatch) -> impl Iterator<Item = usize> {
        iter_content_indexes(&self.titles[title_match.index])
            .filter(|token_index| !title_match.title_indexes.contains(token_index))
    }

    /// Whether the message and the title each have a different word on the same side of a shared word, as in "the red
    /// lamp" and "Blue lamp".
    fn has_contradiction(&self, text: &TokenizedText, title_match: &TitleMatch) -> bool {
        let title = &self.titles[title_match.index];
        let extra_words: Vec<usize> = iter_content_indexes(text)
            .filter(|token_index| title_match.text_indexes.binary_search(token_index).is_err())
            .collect();
        let missing_words: Vec<usize> = self.iter_unmatched_words(title_match).collect();
        let has_word_before = |text: &TokenizedText, unmatched: &[usize], shared: &[usize]| {
            unmatched.iter().any(|index| shared.contains(&(index + 1)) && !text.is_boundary(index + 1))
        };
        let has_word_after = |text: &TokenizedText, unmatched: &[usize], shared: &[usize]| {
            unmatched.iter().any(|index| !text.is_boundary(*index) && shared.contains(&(index - 1)))
        };
        // "Sugar" is not "No sugar".
        let is_negated = title.contains_class(NEGATIVE_CLASSES) && !text.contains_class(NEGATIVE_CLASSES);
        is_negated
            || (has_word_before(text, &extra_words, &title_match.text_indexes)
                && has_word_before(title, &missing_words, &title_match.title_indexes))
            || (has_word_after(text, &extra_words, &title_match.text_indexes)
                && has_word_after(title, &missing_words, &title_match.title_indexes))
    }
}

fn iter_content_indexes<'a>(text: &'a TokenizedText) -> impl Iterator<Item = usize> + 'a {
    text.iter_unmatched_tokens(0..text.len(), Filler | Polite | Generic)
}

/// Iterates over a label's words, skipping emoji, which customers do not type.
fn iter_label_words<'a>(text: &'a TokenizedText, range: ops::Range<usize>) -> impl Iterator<Item = &'a str> + Clone {
    range
        .filter(|token_index| !text.is_kind(*token_index, TextTokenKind::Symbol))
        .map(|token_index| text.get_word(token_index))
}

fn get_single_item<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    let item = items.next()?;
    items.next().is_none().then_some(item)
}
