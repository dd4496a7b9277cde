//! A tokenized message, and the lexicon lookups that every parser performs on it.

use std::ops::Range;

use super::{
    lexicon::{self, LexiconEntry},
    tokenizer::{TextToken, TextTokenKind, tokenize},
    word_class::{
        WordClass::{self, Approve, Filler, Idiom, Polite, Yes},
        WordClassSet,
    },
};

/// The classes of words that add nothing to an answer.
pub const FILLER_CLASSES: WordClassSet = WordClassSet::from_slice(&[Filler, Polite, Yes, Approve]);

/// The maximum length of a phrase that `match_phrase_before` can match.
const MAX_LOOKBEHIND_TOKENS: usize = 4;

pub struct TokenizedText<'a> {
    pub source: &'a str,
    pub normalized: String,
    pub tokens: Vec<TextToken>,
}

/// A lexicon phrase and the token range that it covers.
#[derive(Clone, Copy)]
pub struct PhraseMatch {
    pub start: usize,
    pub end: usize,
    pub entry: &'static LexiconEntry,
}

/// An item of `TokenizedText::iter_segments`.
#[derive(Clone, Copy)]
pub enum Segment {
    Phrase(PhraseMatch),
    /// The index of a token that is outside every matched phrase.
    Token(usize),
}

impl Segment {
    pub fn into_phrase(self) -> Option<PhraseMatch> {
        match self {
            Self::Phrase(phrase) => Some(phrase),
            Self::Token(_) => None,
        }
    }

    pub fn into_token_index(self) -> Option<usize> {
        match self {
            Self::Phrase(_) => None,
            Self::Token(index) => Some(index),
        }
    }

    pub fn get_start(self) -> usize {
        match self {
            Self::Phrase(phrase) => phrase.start,
            Self::Token(index) => index,
        }
    }

    /// Whether this is a phrase in any of `classes`.
    pub fn has_class(self, classes: impl Into<WordClassSet>) -> bool {
        self.into_phrase().is_some_and(|phrase| phrase.has_class(classes))
    }
}

impl PhraseMatch {
    pub fn has_class(&self, classes: impl Into<WordClassSet>) -> bool {
        self.entry.classes.intersects(classes)
    }
}

impl<'a> TokenizedText<'a> {
    pub fn new(source: &'a str) -> Self {
        let (normalized, tokens) = tokenize(source);
        Self { source, normalized, tokens }
    }

    pub fn len(&self) -> usize {
        self.tokens.len()
    }

    /// Returns the normalized token at `index`, or an empty string past the end.
    pub fn get_word(&self, index: usize) -> &str {
        self.tokens.get(index).map_or("", |token| &self.normalized[token.normalized_span.clone()])
    }

    pub fn get_raw_token(&self, index: usize) -> &'a str {
        self.tokens.get(index).map_or("", |token| &self.source[token.span.clone()])
    }

    /// Returns the whitespace and punctuation before the token at `index`, or after the last token if `index` is past
    /// the end.
    pub fn get_preceding_separator(&self, index: usize) -> &'a str {
        let start =
            index.checked_sub(1).and_then(|previous| self.tokens.get(previous)).map_or(0, |token| token.span.end);
        &self.source[start..self.tokens.get(index).map_or(self.source.len(), |token| token.span.start)]
    }

    pub fn is_kind(&self, index: usize, kind: TextTokenKind) -> bool {
        self.tokens.get(index).is_some_and(|token| token.kind == kind)
    }

    pub fn is_joined(&self, index: usize) -> bool {
        self.tokens.get(index).is_some_and(|token| token.is_joined)
    }

    /// Whether `index` is at the start or end of the text, or follows a pause.
    pub fn is_boundary(&self, index: usize) -> bool {
        index == 0 || self.tokens.get(index).is_none_or(|token| token.is_after_pause)
    }

    /// Returns the token range between the pauses on either side of `index`.
    pub fn get_clause_range(&self, index: usize) -> Range<usize> {
        let start = (0..=index).rfind(|index| self.is_boundary(*index)).unwrap_or(0);
        start..(index + 1..self.len()).find(|index| self.is_boundary(*index)).unwrap_or(self.len())
    }

    /// Matches the longest phrase in `classes` that begins at `start`. A phrase never spans a pause.
    pub fn match_phrase(&self, start: usize, classes: impl Into<WordClassSet>) -> Option<PhraseMatch> {
        let classes = classes.into();
        let start_offset = self.tokens.get(start)?.normalized_span.start;
        let mut longest = None;
        let mut end = start + 1;
        let mut entry =
            lexicon::look_up_phrase(self.get_word(start)).or_else(|| look_up_elongated(self.get_word(start)))?;
        loop {
            if entry.classes.intersects(classes) {
                longest = Some(PhraseMatch { start, end, entry });
            }
            if !entry.is_phrase_prefix || self.is_boundary(end) {
                return longest;
            }
            let Some(longer_entry) =
                lexicon::look_up_phrase(&self.normalized[start_offset..self.tokens[end].normalized_span.end])
            else {
                return longest;
            };
            entry = longer_entry;
            end += 1;
        }
    }

    pub fn has_class_at(&self, index: usize, classes: impl Into<WordClassSet>) -> bool {
        self.match_phrase(index, classes).is_some()
    }

    /// Like `match_phrase`, but returns `None` if `index` is a boundary.
    pub fn match_adjacent_phrase(&self, index: usize, classes: impl Into<WordClassSet>) -> Option<PhraseMatch> {
        if self.is_boundary(index) { None } else { self.match_phrase(index, classes) }
    }

    /// Matches a phrase that ends immediately before `index`, with no pause in between.
    pub fn match_phrase_before(&self, index: usize, classes: impl Into<WordClassSet>) -> Option<PhraseMatch> {
        let classes = classes.into();
        let mut starts = index.saturating_sub(MAX_LOOKBEHIND_TOKENS)..index;
        starts.find_map(|start| {
            self.match_phrase(start, classes).filter(|phrase| phrase.end == index && !self.is_boundary(index))
        })
    }

    /// Returns the index after an optional phrase in `classes`.
    pub fn skip_phrase(&self, index: usize, classes: impl Into<WordClassSet>) -> usize {
        self.match_phrase(index, classes).map_or(index, |phrase| phrase.end)
    }

    /// Returns the index after zero or more phrases in `classes`.
    pub fn skip_phrases(&self, mut index: usize, classes: impl Into<WordClassSet>) -> usize {
        let classes = classes.into();
        while let Some(phrase) = self.match_phrase(index, classes) {
            index = phrase.end;
        }
        index
    }

    /// Returns the number associated with a phrase of `class` at `index`, and the index after the phrase.
    pub fn match_numbered_phrase(&self, index: usize, class: WordClass) -> Option<(i32, usize)> {
        let phrase = self.match_phrase(index, class)?;
        Some((phrase.entry.get_number(class)?, phrase.end))
    }

    /// Like `match_numbered_phrase`, but returns `None` if `index` is a boundary.
    pub fn match_adjacent_numbered_phrase(&self, index: usize, class: WordClass) -> Option<(i32, usize)> {
        if self.is_boundary(index) { None } else { self.match_numbered_phrase(index, class) }
    }

    /// Splits `range` into the phrases in `classes` and the tokens between them.
    pub fn iter_segments(
        &self,
        range: Range<usize>,
        classes: impl Into<WordClassSet>,
    ) -> impl Iterator<Item = Segment> {
        let classes = classes.into();
        let mut index = range.start;
        std::iter::from_fn(move || {
            if index >= range.end {
                return None;
            }
            let segment = self.match_phrase(index, classes).map_or(Segment::Token(index), Segment::Phrase);
            index = segment.into_phrase().map_or(index + 1, |phrase| phrase.end);
            Some(segment)
        })
    }

    /// Iterates over the phrases in `classes`, except those inside an `Idiom` phrase.
    pub fn find_phrases(
        &self,
        range: Range<usize>,
        classes: impl Into<WordClassSet>,
    ) -> impl Iterator<Item = PhraseMatch> {
        let classes = classes.into();
        self.iter_segments(range, classes | Idiom)
            .filter_map(Segment::into_phrase)
            .filter(move |phrase| phrase.has_class(classes))
    }

    pub fn contains_class(&self, classes: impl Into<WordClassSet>) -> bool {
        self.find_phrases(0..self.len(), classes).next().is_some()
    }

    /// Iterates over the indexes of the word, number and address tokens that are outside every phrase in `classes`.
    pub fn iter_unmatched_tokens(
        &self,
        range: Range<usize>,
        classes: impl Into<WordClassSet>,
    ) -> impl Iterator<Item = usize> {
        self.iter_segments(range, classes)
            .filter_map(Segment::into_token_index)
            .filter(|index| !self.is_kind(*index, TextTokenKind::Symbol))
    }

    pub fn is_filler(&self, range: Range<usize>) -> bool {
        self.iter_unmatched_tokens(range, FILLER_CLASSES).next().is_none()
    }

    /// Returns the source text without the `removed` tokens, which must be sorted. Empty if only filler remains.
    pub fn remove_tokens(&self, removed: impl IntoIterator<Item = usize>) -> String {
        let mut remainder = String::new();
        let mut start_offset = 0;
        let mut next_index = None;
        for index in removed {
            let Some(token) = self.tokens.get(index).filter(|token| token.span.start >= start_offset) else { continue };
            if next_index != Some(index) {
                remainder.push_str(self.source[start_offset..token.span.start].trim_end());
            }
            start_offset = token.span.end;
            next_index = Some(index + 1);
        }
        remainder.push_str(&self.source[start_offset..]);
        let remainder = remainder.trim_start_matches(|c: char| c.is_whitespace() || ",.;:!?-".contains(c));
        let remainder = remainder.trim_end_matches(|c: char| c.is_whitespace() || c == ',');
        if super::has_content(remainder) { remainder.to_owned() } else { String::new() }
    }
}

/// Looks up a word with its repeated letters collapsed, so that "yesss" matches "yes".
fn look_up_elongated(word: &str) -> Option<&'static LexiconEntry> {
    if !word.as_bytes().windows(3).any(|window| window[0] == window[1] && window[1] == window[2]) {
        return None;
    }
    let mut characters: Vec<char> = word.chars().collect();
    characters.dedup();
    lexicon::look_up_phrase(&String::from_iter(characters))
}
