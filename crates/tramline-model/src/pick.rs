//! The `intake` call for a choice among option titles.

use std::collections::HashMap;

use serde_json::{Value as Json, json};

use super::{
    AnswerError,
    prompt::{LabelSet, sanitize_line},
};

const MAX_SHORTLIST_SIZE: usize = 30;
const MAX_TITLE_BYTES: usize = 100;

pub struct PickRequest {
    label_set: LabelSet<Option<usize>>,
    is_multi_select: bool,
    is_shortlisted: bool,
}

impl PickRequest {
    pub fn new(titles: &[String], is_multi_select: bool, reply: &str) -> Self {
        let build_label =
            |index: usize| (format!("{}. {}", index + 1, sanitize_line(&titles[index], MAX_TITLE_BYTES)), Some(index));
        let labels = build_shortlist(titles, reply).into_iter().map(build_label).chain([("none".into(), None)]);
        Self {
            label_set: LabelSet(labels.collect()),
            is_multi_select,
            is_shortlisted: titles.len() > MAX_SHORTLIST_SIZE,
        }
    }

    pub fn build_format_instruction(&self) -> String {
        let instruction = if self.is_multi_select {
            "every option that the reply chooses"
        } else {
            "the option that the reply chooses"
        };
        let options = self.label_set.0.iter().filter(|(_, index)| index.is_some()).map(|(label, _)| label.as_str());
        format!("{instruction}, or \"none\"\n{}", options.collect::<Vec<_>>().join("\n"))
    }

    pub fn build_schema(&self) -> Json {
        let label_schema = self.label_set.build_schema();
        if self.is_multi_select {
            json!({ "type": "array", "items": label_schema, "maxItems": self.label_set.0.len() })
        } else {
            label_schema
        }
    }

    /// Returns the selected indexes in ascending order.
    pub fn parse_answer(&self, answer: &Json) -> Result<Option<Vec<usize>>, AnswerError> {
        let selections = if self.is_multi_select {
            self.label_set.resolve_labels(answer)?
        } else {
            vec![self.label_set.resolve_label(answer)?]
        };
        let Some(mut indexes) = selections.into_iter().copied().collect::<Option<Vec<usize>>>() else {
            return Ok(None);
        };
        indexes.sort_unstable();
        indexes.dedup();
        // "All of them" would mean the whole list, most of which was not in the prompt.
        if self.is_shortlisted && indexes.len() > MAX_SHORTLIST_SIZE / 2 {
            return Err(AnswerError::TooManySelections);
        }
        Ok((!indexes.is_empty()).then_some(indexes))
    }
}

/// Returns the indexes of the titles that share the rarest character trigrams with `reply`, in ascending order.
fn build_shortlist(titles: &[String], reply: &str) -> Vec<usize> {
    let mut indexes: Vec<usize> = (0..titles.len()).collect();
    if titles.len() <= MAX_SHORTLIST_SIZE {
        return indexes;
    }
    let mut titles_by_trigram: HashMap<[char; 3], Vec<usize>> =
        extract_trigrams(reply).into_iter().map(|trigram| (trigram, vec![])).collect();
    for (index, title) in titles.iter().enumerate() {
        for trigram in extract_trigrams(title) {
            if let Some(title_indexes) = titles_by_trigram.get_mut(&trigram)
                && title_indexes.last() != Some(&index)
            {
                title_indexes.push(index);
            }
        }
    }
    let mut scores = vec![0; titles.len()];
    for title_indexes in titles_by_trigram.values() {
        for &index in title_indexes {
            scores[index] += titles.len() / title_indexes.len();
        }
    }
    // Always include the first and last titles, so that "the first" and "the last" keep their meaning.
    scores[0] = usize::MAX;
    scores[titles.len() - 1] = usize::MAX;
    indexes.sort_by_key(|&index| std::cmp::Reverse(scores[index]));
    indexes.truncate(MAX_SHORTLIST_SIZE);
    indexes.sort_unstable();
    indexes
}

fn extract_trigrams(text: &str) -> Vec<[char; 3]> {
    let characters = text
        .chars()
        .flat_map(char::to_lowercase)
        .map(|character| if character.is_alphanumeric() { character } else { ' ' });
    let characters: Vec<char> = [' '].into_iter().chain(characters).chain([' ']).collect();
    characters.array_windows().copied().collect()
}
