//! Converts a diagnostic's suggestion into an edit.

use std::{cmp::Reverse, ops::Range};

use crate::Diagnostic;

/// Every substring of the underlined text is tried, so its length is limited.
const MAX_UNDERLINE_CHARS: usize = 80;

/// Replaces characters on the diagnostic's line.
#[derive(Clone, Debug, PartialEq)]
pub struct QuickFix {
    /// 1-based, in characters.
    pub column: usize,
    pub width: usize,
    pub text: String,
}

impl QuickFix {
    /// Replaces the underlined words that are most similar to the suggestion, so `@ordr.total` keeps its `.total`.
    pub fn from_diagnostic(diagnostic: &Diagnostic, line: &str) -> Option<Self> {
        let suggestion = diagnostic.suggestion.as_deref()?;
        let underlined: Vec<char> = line
            .trim_start_matches('\u{feff}')
            .chars()
            .skip(diagnostic.column.saturating_sub(1))
            .take(diagnostic.width.min(MAX_UNDERLINE_CHARS + 1))
            .collect();
        if underlined.len() > MAX_UNDERLINE_CHARS {
            return None;
        }
        let is_word_character = |index: usize| {
            underlined.get(index).is_some_and(|character| character.is_alphanumeric() || *character == '_')
        };
        let word_boundaries: Vec<usize> = (0..=underlined.len())
            .filter(|&index| index == 0 || !(is_word_character(index - 1) && is_word_character(index)))
            .collect();
        let ranges = word_boundaries
            .iter()
            .flat_map(|&from| word_boundaries.iter().filter(move |&&to| to > from).map(move |&to| from..to));
        let measure_distance =
            |part: &[char]| strsim::levenshtein(&String::from_iter(part).to_lowercase(), &suggestion.to_lowercase());

        // Among equally similar ranges, prefer the longest that includes no adjacent dot or space.
        let count_non_word_ends = |range: &Range<usize>| {
            usize::from(!is_word_character(range.start)) + usize::from(!is_word_character(range.end - 1))
        };
        let range = ranges.min_by_key(|range| {
            (measure_distance(&underlined[range.clone()]), count_non_word_ends(range), Reverse(range.len()))
        })?;
        if String::from_iter(&underlined[range.clone()]) == suggestion {
            return None;
        }
        Some(Self { column: diagnostic.column + range.start, width: range.len(), text: suggestion.to_owned() })
    }
}
