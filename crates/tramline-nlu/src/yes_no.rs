//! Parses yes and no. A yes to a confirmation can move money, so every word of the reply must be recognized.

use std::ops;

use super::{
    Extracted, numeral,
    tokenized_text::{Segment, TokenizedText},
    tokenizer::TextTokenKind,
    utterance::{NEGATIVE_CLASSES, is_sentence_boundary},
    word_class::{WordClass::*, WordClassSet},
};

const YES_NO_CLASSES: WordClassSet =
    WordClassSet::from_slice(&[Yes, Approve, YesFiller, Polite, Doubt, No, Not, NoFiller]);

/// Parses the reply to a write's confirmation. Returns `None` for anything but unambiguous agreement or refusal.
pub fn parse_confirmation(text: &str, confirmation: &str) -> Option<bool> {
    let text = TokenizedText::new(text);
    if text.is_question() {
        return None;
    }
    if is_agreement(&text, confirmation) {
        Some(true)
    } else {
        is_refusal(&text, TokenizedText::new(confirmation).get_word(0)).then_some(false)
    }
}

/// Parses the reply to an ordinary yes/no question. The reply may contain further text.
pub fn parse_yes_no(text: &str) -> Option<bool> {
    extract_yes_no(&TokenizedText::new(text)).map(|extracted| extracted.value)
}

pub fn extract_yes_no(text: &TokenizedText) -> Option<Extracted<bool>> {
    if text.is_question() {
        return None;
    }
    let build_full_match = |value| Some(Extracted { value, remainder: String::new() });
    let is_affirmative = |segment: Segment| segment.has_class(Affirm | Yes | Approve | YesFiller | Polite);
    // "I do" and "it is" count as a yes only when nothing follows them.
    let has_final_affirmation = || {
        text.find_phrases(0..text.len(), Affirm).any(|phrase| text.is_boundary(text.skip_phrase(phrase.end, Polite)))
    };
    if is_agreement(text, "")
        || (text.iter_segments(0..text.len(), YES_NO_CLASSES | Affirm).all(is_affirmative) && has_final_affirmation())
    {
        return build_full_match(true);
    }
    if is_refusal(text, "") {
        return build_full_match(false);
    }
    let first = text.match_phrase(text.skip_phrases(0, Polite), YES_NO_CLASSES)?;
    let is_standalone = text.is_boundary(first.end)
        || (first.has_class(Yes) && (!first.has_class(Ambiguous) || !text.get_raw_token(first.start).is_ascii()));
    let contradicting_classes = if first.has_class(Yes) { NEGATIVE_CLASSES } else { Yes.into() };
    let is_contradicted = text
        .find_phrases(first.end..text.len(), contradicting_classes | But | Or | Doubt | DontKnow | CorrectionMarker)
        .next()
        .is_some();
    if !first.has_class(Yes | No) || !is_standalone || is_contradicted {
        return None;
    }
    Some(Extracted { value: first.has_class(Yes), remainder: text.remove_tokens(0..first.end) })
}

fn is_agreement(text: &TokenizedText, confirmation: &str) -> bool {
    let mut seen_classes = WordClassSet::default();
    let mut unknown_indexes = Vec::new();
    for segment in text.iter_segments(0..text.len(), YES_NO_CLASSES | Trailing) {
        match segment {
            Segment::Phrase(phrase)
                if phrase.has_class(Trailing) && text.is_boundary(text.skip_phrase(phrase.end, Polite)) => {}
            Segment::Phrase(phrase) if phrase.has_class(Trailing) => unknown_indexes.push(phrase.end - 1),
            Segment::Phrase(phrase) if phrase.has_class(Doubt | No | Not) => return false,
            Segment::Phrase(phrase) if phrase.has_class(Yes | Approve | YesFiller | Polite) => {
                seen_classes = seen_classes | phrase.entry.classes
            }
            Segment::Phrase(phrase) => unknown_indexes.extend(phrase.start..phrase.end),
            Segment::Token(index) => unknown_indexes.push(index),
        }
    }
    // A reply that ends in "and", such as "Yes, and", is incomplete.
    let is_unfinished = text.has_class_at(text.len().saturating_sub(1), And);
    seen_classes.intersects(Yes | Approve)
        && !is_unfinished
        && (unknown_indexes.is_empty()
            || is_confirmation_echo(text, &unknown_indexes, &TokenizedText::new(confirmation)))
}

/// Whether the tokens at `token_indexes` repeat what `confirmation` proposes: either its verb alone, or all of its
/// words in order. A subset, such as one of two items, may be a correction, and so may any number.
fn is_confirmation_echo(text: &TokenizedText, token_indexes: &[usize], confirmation: &TokenizedText) -> bool {
    let is_article = |index: &usize| text.has_class_at(*index, EchoFiller);
    let echo: Vec<&str> =
        token_indexes.iter().filter(|index| !is_article(index)).map(|index| text.get_word(*index)).collect();
    let is_numeric = |text: &TokenizedText, index| {
        !text.is_kind(index, TextTokenKind::Word) || numeral::parse_number_words(text, index).is_some()
    };
    if echo.is_empty()
        || !text.contains_class(Yes)
        || token_indexes.iter().any(|index| !is_article(index) && is_numeric(text, *index))
    {
        return false;
    }
    iter_proposal_sentences(confirmation).any(|sentence| {
        let content_indexes = confirmation
            .iter_unmatched_tokens(sentence, Filler | Polite | Yes)
            .filter(|index| !is_numeric(confirmation, *index));
        let proposed_words: Vec<&str> = content_indexes.map(|index| confirmation.get_word(index)).collect();
        proposed_words == echo || (echo.len() == 1 && proposed_words.first() == echo.first())
    })
}

/// Iterates over the first sentence of `confirmation` and every sentence that is a question.
fn iter_proposal_sentences<'a>(confirmation: &'a TokenizedText) -> impl Iterator<Item = ops::Range<usize>> + 'a {
    let sentence_ends = (1..=confirmation.len())
        .filter(|index| *index == confirmation.len() || is_sentence_boundary(confirmation, *index));
    let sentences = sentence_ends.scan(0, |start, end| Some(std::mem::replace(start, end)..end));
    sentences.filter(|sentence| sentence.start == 0 || confirmation.get_preceding_separator(sentence.end).contains('?'))
}

/// `verb` is the proposed action, which may follow a negation, as in "don't cancel".
fn is_refusal(text: &TokenizedText, verb: &str) -> bool {
    let mut has_refusal = false;
    let mut is_negated = false;
    for segment in text.iter_segments(0..text.len(), YES_NO_CLASSES) {
        let phrase = match segment {
            Segment::Phrase(phrase) => phrase,
            Segment::Token(index) if text.get_word(index) == verb && text.match_phrase_before(index, Not).is_some() => {
                continue;
            }
            Segment::Token(_) => return false,
        };
        is_negated &= !text.is_boundary(phrase.start);
        // "Definitely not" is a refusal, while "no, go ahead" and "not wrong" are ambiguous.
        let is_affirmative =
            phrase.has_class(Yes | Approve) && !is_negated && text.match_adjacent_phrase(phrase.end, Not).is_none();
        let is_doubtful = (phrase.has_class(Doubt) && !phrase.has_class(NoFiller))
            || (phrase.has_class(Approve) && phrase.has_class(Ambiguous));
        if is_affirmative || is_doubtful || (is_negated && phrase.has_class(No) && !phrase.has_class(Ambiguous)) {
            return false;
        }
        is_negated |= phrase.has_class(Not);
        has_refusal |= phrase.has_class(No | Not);
    }
    has_refusal
}
