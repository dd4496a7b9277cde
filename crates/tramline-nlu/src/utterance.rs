//! Utterance analysis: clause splitting, language detection, and recognition of questions, hedges and corrections.

use std::ops;

use super::{
    ParseMode,
    lexicon::{ENGLISH_INDEX, LANGUAGES},
    numeral,
    tokenized_text::{FILLER_CLASSES, PhraseMatch, Segment, TokenizedText},
    tokenizer::TextTokenKind,
    word_class::{WordClass::*, WordClassSet},
};

pub const NEGATIVE_CLASSES: WordClassSet = WordClassSet::from_slice(&[No, Not, Negation]);

/// Whether `text` contains anything besides filler, politeness, agreement and function words.
pub fn has_content(text: &str) -> bool {
    let text = TokenizedText::new(text);
    !text.is_filler(0..text.len())
}

pub fn is_question(text: &str) -> bool {
    TokenizedText::new(text).is_question()
}

/// Returns "en", "es" or "pt" if the language is unambiguous.
pub fn detect_language(text: &str) -> Option<&'static str> {
    TokenizedText::new(text).detect_language()
}

/// Splits `source` into sentences, and into the clauses joined by "and", "also" or "then".
pub fn split_clauses(source: &str) -> Vec<&str> {
    let text = TokenizedText::new(source);
    let mut clauses = Vec::new();
    let mut start_offset = 0;
    let mut index = 0;
    while index < text.len() {
        let gap = text.get_preceding_separator(index);
        let start = text.tokens[index].span.start;
        let conjunction = text
            .match_phrase(index, Conjunction)
            .filter(|conjunction| is_clause_separator(&text, index..conjunction.end));
        if let Some(conjunction) = conjunction {
            clauses.push(&source[start_offset..start]);
            start_offset = text.tokens[conjunction.end - 1].span.end;
        } else if index > 0
            && text.is_boundary(index)
            && (is_sentence_boundary(&text, index) || text.has_class_at(index, QuestionOpener | RequestOpener))
        {
            // An opening "¿" or quote belongs to the following clause.
            let split_offset =
                start - gap.len() + gap.find(|c: char| c.is_whitespace() || c == '¿').unwrap_or(gap.len());
            clauses.push(&source[start_offset..split_offset]);
            start_offset = split_offset;
        }
        index = conjunction.map_or(index + 1, |conjunction| conjunction.end);
    }
    clauses.push(&source[start_offset..]);
    let trimmed =
        clauses.into_iter().map(|clause| clause.trim_matches(|c: char| c.is_whitespace() || ",;".contains(c)));
    trimmed.filter(|clause| !TokenizedText::new(clause).tokens.is_empty()).collect()
}

pub fn is_sentence_boundary(text: &TokenizedText, index: usize) -> bool {
    let gap = text.get_preceding_separator(index);
    let is_abbreviation = index > 0
        && (text.has_class_at(index - 1, Abbreviation)
            || (text.get_word(index - 1) == "m" && text.is_joined(index - 1)));
    gap.contains(['!', '?', '¿', ';', '\n']) || (gap.contains('.') && text.is_boundary(index) && !is_abbreviation)
}

/// False for the "and" in "1 and 3" or "an hour and a half", and for the Portuguese "é".
fn is_clause_separator(text: &TokenizedText, conjunction: ops::Range<usize>) -> bool {
    let is_numeric =
        |index| text.is_kind(index, TextTokenKind::Number) || numeral::parse_number_words(text, index).is_some();
    let is_in_number = conjunction.start > 0
        && (is_numeric(conjunction.start - 1) || text.has_class_at(conjunction.start - 1, Seconds))
        && (is_numeric(conjunction.end) || text.has_class_at(conjunction.start, AndAHalf | AfterHour));
    !is_in_number
        && !matches!(text.get_raw_token(conjunction.start), "é" | "É")
        && !text.is_joined(conjunction.start)
        && !text.is_joined(conjunction.end)
}

/// Returns the text that follows a correction marker, such as "no,", "yes but" or "actually".
pub fn extract_correction(source: &str) -> Option<String> {
    let text = TokenizedText::new(source);
    let mut index = 0;
    let mut has_marker = false;
    loop {
        let request_end = text.skip_phrase(text.skip_phrase(index, RequestOpener), Polite);
        let marker = text.match_phrase(index, CorrectionMarker | But | No | Wait | Yes | Approve | Polite);
        let Some(marker) = marker.or_else(|| text.match_phrase(request_end, CorrectionMarker)) else { break };
        let is_english = |index| {
            text.match_phrase(index, Filler)
                .is_some_and(|next| next.entry.classes_by_language[ENGLISH_INDEX].intersects(LanguageMarker))
        };
        let is_standalone = text.is_boundary(marker.end)
            || text.has_class_at(marker.end, CorrectionMarker | Wait | No | Polite)
            || text.is_kind(marker.end, TextTokenKind::Number)
            || is_english(marker.end);
        // "No quiero la lámpara" and "wrong size" are complete statements, not markers.
        if marker.has_class(No | Wait) && !is_standalone {
            break;
        }
        has_marker |= marker.has_class(CorrectionMarker | But | No | Wait);
        index = marker.end;
    }
    let instead = text
        .find_phrases(index..text.len(), Instead)
        .find(|instead| text.is_boundary(text.skip_phrase(instead.end, Polite)));
    let end = instead.map_or(text.len(), |instead| instead.start);
    let has_new_content = text
        .iter_unmatched_tokens(index..end, FILLER_CLASSES | NEGATIVE_CLASSES | NoFiller | Doubt | Stop)
        .next()
        .is_some()
        || (text.find_phrases(index..end, Pronoun | DayOffset).next().is_some()
            && text.find_phrases(index..end, NEGATIVE_CLASSES).next().is_none());
    if !(has_marker || instead.is_some()) || !has_new_content {
        return None;
    }
    let end_offset = instead.map_or(source.len(), |instead| text.tokens[instead.start].span.start);
    let start_offset = text.tokens[index].span.start - text.get_preceding_separator(index).len();
    Some(
        source[start_offset..end_offset]
            .trim_start_matches([',', '.', ';', ':', '!', '…', '—'])
            .trim()
            .trim_start_matches("- ")
            .to_owned(),
    )
}

impl TokenizedText<'_> {
    pub fn is_question(&self) -> bool {
        self.source.contains(['?', '¿', '？', '؟', '❓']) || self.iter_question_openers().next().is_some()
    }

    /// Whether the text is a question, excluding requests phrased as "can I ...?".
    pub fn is_inquiry(&self) -> bool {
        self.is_question() && !self.iter_question_openers().any(|opener| opener.has_class(RequestOpener))
    }

    /// Iterates over the phrases that start a question at the beginning of a clause.
    fn iter_question_openers(&self) -> impl Iterator<Item = PhraseMatch> {
        let mut is_clause_start = true;
        self.iter_segments(0..self.len(), QuestionOpener | RequestOpener | Polite | Yes | Approve | And | But)
            .filter_map(move |segment| {
                let is_at_start = is_clause_start || self.is_boundary(segment.get_start());
                let is_opener = segment.has_class(QuestionOpener | RequestOpener);
                is_clause_start = is_at_start && matches!(segment, Segment::Phrase(_)) && !is_opener;
                if is_at_start && is_opener { segment.into_phrase() } else { None }
            })
    }

    /// Whether the message questions, negates or qualifies the tokens in `value_ranges`, which must be sorted.
    pub fn is_hedged(&self, value_ranges: &[ops::Range<usize>], mode: ParseMode) -> bool {
        let is_question = if mode == ParseMode::Answer { self.is_question() } else { self.is_inquiry() };
        let (Some(first), Some(last)) = (value_ranges.first(), value_ranges.last()) else { return true };
        let clauses = self.get_clause_range(first.start).start..self.get_clause_range(last.end - 1).end;
        let first_content_index = self.skip_phrases(0, Polite);
        is_question
            || self.find_phrases(0..self.len(), NEGATIVE_CLASSES | But | Or | Unwanted | DontKnow).any(|hedge| {
                let is_standalone = self.is_boundary(hedge.start) && self.is_boundary(hedge.end);
                let range = value_ranges.get(value_ranges.partition_point(|range| range.end < hedge.end));
                if range.is_some_and(|range| range.start <= hedge.start) {
                    false
                } else if hedge.has_class(No)
                    && is_standalone
                    && hedge.start == first_content_index
                    && hedge.end <= first.start
                {
                    // "No, on the 5th" rejects something said earlier.
                    false
                } else {
                    // A request may give its reason in another clause: "refund the lamp, it doesn't work".
                    let is_reason = hedge.has_class(Not | Ambiguous)
                        && !self.is_boundary(hedge.end)
                        && !self.has_class_at(hedge.end, Wait | Determiner | Polite | YesFiller);
                    mode == ParseMode::Answer || !is_reason || clauses.contains(&hedge.start)
                }
            })
    }

    pub fn detect_language(&self) -> Option<&'static str> {
        let is_capitalized = |index| {
            self.get_raw_token(index).starts_with(char::is_uppercase)
                && self.get_raw_token(index).contains(char::is_lowercase)
        };
        let mut scores = [0; LANGUAGES.len()];
        for word in self.iter_segments(0..self.len(), LanguageMarker).filter_map(Segment::into_phrase) {
            // A capitalized word inside a sentence is part of a name or an address.
            let is_in_name = if self.is_boundary(word.start) {
                is_capitalized(word.start)
                    && is_capitalized(word.end)
                    && !self.is_boundary(word.end)
                    && !word.has_class(Greeting)
            } else {
                is_capitalized(word.start) || (self.is_boundary(word.end) && self.get_raw_token(word.start) == "I")
            };
            for (score, classes) in scores.iter_mut().zip(word.entry.classes_by_language) {
                *score += usize::from(classes.intersects(LanguageMarker) && !is_in_name && !self.is_joined(word.start));
            }
        }
        let total_score: usize = scores.iter().sum();
        let language_index = scores.iter().position(|score| *score > 0 && *score >= 3 * (total_score - score))?;
        Some(LANGUAGES[language_index].language_code)
    }
}

/// Whether `source` adds to a request, as "and a lemonade" does, rather than replacing a value.
pub fn is_addition(source: &str) -> bool {
    let text = TokenizedText::new(source);
    text.has_class_at(text.skip_phrases(0, Yes | Approve | Polite), And | Conjunction) || text.contains_class(Plus)
}
