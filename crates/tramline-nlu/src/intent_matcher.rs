//! Matches a request against procedure titles and phrases, and decides whether the match is confident enough to act on.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    similarity::SimilarityIndex,
    stem::{StemRule, stem_word},
    tokenized_text::{FILLER_CLASSES, Segment, TokenizedText},
    utterance::NEGATIVE_CLASSES,
    word_class::WordClass::*,
};

const MAX_RANKED: usize = 10;
const MAX_CANDIDATES: usize = 3;
/// The margin over the runner-up required for a match by similarity alone.
const MIN_MARGIN: f32 = 0.16;
/// The margin required when the message contains every word of a phrase. It is scaled down when there are fewer than
/// `FULL_MARGIN_PROCEDURE_COUNT` procedures.
const MIN_MARGIN_WITH_PHRASE: f32 = 0.1;
const FULL_MARGIN_PROCEDURE_COUNT: f32 = 30.0;
const MIN_CANDIDATE_SCORE: f32 = 0.12;
/// The minimum ratio of a candidate's score to the best score.
const MIN_CANDIDATE_SCORE_RATIO: f32 = 0.6;

/// The text that describes one procedure.
pub struct IntentDefinition<'a> {
    pub title: &'a str,
    pub when: Option<&'a str>,
    pub phrases: &'a [String],
}

/// The matching procedures, as indexes into the intent definitions.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct IntentMatches {
    /// Whether the whole message equals a phrase or a title.
    pub is_exact: bool,
    /// The procedure that is safe to start without asking.
    pub confident: Option<usize>,
    /// Up to three procedures to offer, best first.
    pub candidates: Vec<usize>,
    /// Up to ten procedures, best first. After an exact match, only those that matched.
    pub ranked: Vec<usize>,
    /// The message without the words of the matched phrase, or the whole message if no phrase matched.
    pub remainder: String,
}

pub struct IntentMatcher {
    exact_phrases: FxHashMap<String, Vec<usize>>,
    phrase_features: Vec<Vec<PhraseFeatures>>,
    index: SimilarityIndex,
    /// The definitions from this index on answer questions.
    first_answer_index: usize,
}

/// The features of a phrase or title that are used for matching.
struct PhraseFeatures {
    normalized: String,
    words: Vec<String>,
    is_negated: bool,
    is_unwanted: bool,
    is_inquiry: bool,
}

/// A word of a message that is not filler.
struct ContentWord<'a> {
    token_index: usize,
    stem: &'a str,
}

impl IntentMatcher {
    pub fn new(definitions: &[IntentDefinition]) -> Self {
        let mut exact_phrases: FxHashMap<String, Vec<usize>> = FxHashMap::default();
        let mut phrase_features = Vec::new();
        let mut groups = Vec::new();
        for (procedure, definition) in definitions.iter().enumerate() {
            let mut texts: Vec<TokenizedText> = definition
                .phrases
                .iter()
                .map(String::as_str)
                .chain([definition.title])
                .map(TokenizedText::new)
                .collect();
            for text in texts.iter().filter(|text| text.len() > 0) {
                let procedures = exact_phrases.entry(text.normalized.clone()).or_default();
                if procedures.last() != Some(&procedure) {
                    procedures.push(procedure);
                }
            }
            phrase_features.push(texts.iter().map(PhraseFeatures::new).collect());
            if let Some(when) = definition.when {
                texts.push(TokenizedText::new(when));
            }
            groups.push(texts);
        }
        Self {
            exact_phrases,
            phrase_features,
            index: SimilarityIndex::new(&groups),
            first_answer_index: definitions.len(),
        }
    }

    /// Marks the definitions from `first_answer_index` on as answers to questions, so that a statement containing their
    /// words is not a confident match.
    pub fn with_first_answer_index(self, first_answer_index: usize) -> Self {
        Self { first_answer_index, ..self }
    }

    pub fn find_matches(&self, source: &str) -> IntentMatches {
        let text = TokenizedText::new(source);
        if let Some(procedures) =
            self.exact_phrases.get(&text.normalized).or_else(|| self.exact_phrases.get(trim_polite_words(&text)?))
        {
            let take_first = |max_count| procedures.iter().copied().take(max_count).collect();
            let confident = if let [procedure] = procedures[..] { Some(procedure) } else { None };
            return IntentMatches {
                is_exact: true,
                confident,
                candidates: take_first(MAX_CANDIDATES),
                ranked: take_first(MAX_RANKED),
                remainder: String::new(),
            };
        }
        let scores = self.index.compute_scores(&text);
        let ranked = rank_scores(&scores);
        let mut content_words = extract_content_words(&text);
        let mut seen_words = FxHashSet::default();
        content_words.retain(|word| seen_words.insert(word.stem));
        let confident_match = self.find_confident_match(&text, &content_words, &ranked, &scores);
        let min_score =
            ranked.first().map_or(0.0, |first| MIN_CANDIDATE_SCORE.max(scores[*first] * MIN_CANDIDATE_SCORE_RATIO));
        let is_unwanted = text.contains_class(Unwanted);
        let is_candidate = |procedure: &usize| {
            self.phrase_features[*procedure].iter().any(|features| {
                let shared_count = features.count_shared_words(&content_words);
                shared_count > 0
                    && (scores[*procedure] >= min_score || shared_count == features.words.len())
                    && (features.is_unwanted || !is_unwanted)
            })
        };
        let candidates = ranked.iter().copied().take(MAX_CANDIDATES).filter(is_candidate).collect();
        let remainder = match confident_match {
            Some(features) => features.remove_from(&text, &content_words),
            None => source.to_owned(),
        };
        IntentMatches {
            is_exact: false,
            confident: confident_match.and(ranked.first().copied()),
            candidates,
            ranked,
            remainder,
        }
    }

    /// Returns the closest phrase of the top-ranked procedure, if that procedure is safe to start.
    fn find_confident_match(
        &self,
        text: &TokenizedText,
        content_words: &[ContentWord],
        ranked: &[usize],
        scores: &[f32],
    ) -> Option<&PhraseFeatures> {
        let (first, runners_up) = ranked.split_first()?;
        let margin = scores[*first] - runners_up.first().map_or(0.0, |second| scores[*second]);
        let procedure_count = self.phrase_features.len() as f32;
        let is_answer = *first >= self.first_answer_index;
        if margin < MIN_MARGIN_WITH_PHRASE * (procedure_count / FULL_MARGIN_PROCEDURE_COUNT).min(1.0)
            || (is_answer && !text.is_question())
        {
            return None;
        }
        let phrase_features = &self.phrase_features[*first];
        let is_unwanted = text.contains_class(Unwanted);
        let compatible = phrase_features.iter().filter(|features| {
            (features.is_unwanted || !is_unwanted) && features.has_same_polarity(text, content_words)
        });
        let (features, shared_count) = compatible
            .map(|features| (features, features.count_shared_words(content_words)))
            .filter(|(_, shared_count)| *shared_count > 0)
            .max_by_key(|(features, shared_count)| (*shared_count == features.words.len(), *shared_count))?;
        let is_complete = shared_count == features.words.len();
        // "Cancel my booking" is not a request for a booking.
        let is_own_word = |word: &str| {
            phrase_features
                .iter()
                .flat_map(|features| &features.words)
                .any(|phrase_word| is_fuzzy_match(phrase_word, word))
        };
        let is_reversed =
            content_words.iter().any(|word| text.has_class_at(word.token_index, Reversal) && !is_own_word(word.stem));
        // A complete phrase of another procedure is a second request, unless it is a subset of this procedure's phrase.
        let mut competitors = runners_up.iter().take(MAX_CANDIDATES).flat_map(|other| &self.phrase_features[*other]);
        let is_subphrase = |competitor: &PhraseFeatures| {
            competitor.words.len() < shared_count && competitor.words.iter().all(|word| is_own_word(word))
        };
        let has_competitor = competitors.any(|competitor| {
            !competitor.words.is_empty() && competitor.is_contained_in(content_words) && !is_subphrase(competitor)
        });
        // With few procedures the margin is weak evidence, so a higher score is required.
        let is_similar_enough = scores[*first] >= 0.25 + 0.5 / procedure_count.sqrt() && margin >= MIN_MARGIN;
        let has_phrase = is_complete && (is_answer || features.is_inquiry || !text.is_inquiry());
        (!is_reversed && !has_competitor && (is_similar_enough || has_phrase)).then_some(features)
    }
}

impl PhraseFeatures {
    fn new(text: &TokenizedText) -> Self {
        let mut words: Vec<String> = extract_content_words(text).into_iter().map(|word| word.stem.to_owned()).collect();
        words.sort_unstable();
        words.dedup();
        let is_negated = text.contains_class(NEGATIVE_CLASSES);
        let is_unwanted = text.contains_class(Unwanted);
        Self { normalized: text.normalized.clone(), words, is_negated, is_unwanted, is_inquiry: text.is_inquiry() }
    }

    fn count_shared_words(&self, content_words: &[ContentWord]) -> usize {
        self.words.iter().filter(|word| content_words.iter().any(|other| is_fuzzy_match(word, other.stem))).count()
    }

    fn is_contained_in(&self, content_words: &[ContentWord]) -> bool {
        self.words.iter().all(|word| content_words.iter().any(|other| is_fuzzy_match(word, other.stem)))
    }

    fn iter_matching_indexes(&self, content_words: &[ContentWord]) -> impl Iterator<Item = usize> {
        content_words
            .iter()
            .filter(|word| self.words.iter().any(|phrase_word| is_fuzzy_match(phrase_word, word.stem)))
            .map(|word| word.token_index)
    }

    /// Whether the phrase and `text` are both negated or both not. A negation in a reason that follows the request is
    /// ignored.
    fn has_same_polarity(&self, text: &TokenizedText, content_words: &[ContentWord]) -> bool {
        let Some(first) = self.iter_matching_indexes(content_words).next() else { return false };
        let last = self.iter_matching_indexes(content_words).last().unwrap_or(first);
        let is_negated =
            text.find_phrases(text.get_clause_range(first).start..last + 1, NEGATIVE_CLASSES).next().is_some();
        if self.is_negated { text.contains_class(NEGATIVE_CLASSES) } else { !is_negated }
    }

    fn remove_from(&self, text: &TokenizedText, content_words: &[ContentWord]) -> String {
        let length = self.normalized.split(' ').count();
        let phrase_start = text.tokens.windows(length).position(|window| {
            text.normalized[window[0].normalized_span.start..window[length - 1].normalized_span.end] == self.normalized
        });
        match phrase_start {
            Some(start) => text.remove_tokens(start..start + length),
            None => text.remove_tokens(self.iter_matching_indexes(content_words)),
        }
    }
}

fn extract_content_words<'a>(text: &'a TokenizedText) -> Vec<ContentWord<'a>> {
    let is_only_filler = text
        .iter_unmatched_tokens(0..text.len(), FILLER_CLASSES)
        .all(|index| text.get_word(index).starts_with(|c: char| c.is_ascii_digit()));
    if is_only_filler {
        return Vec::new();
    }
    text.iter_unmatched_tokens(0..text.len(), Filler | Polite | NEGATIVE_CLASSES)
        .map(|token_index| ContentWord {
            token_index,
            stem: stem_word(text.get_word(token_index), StemRule::PluralSuffix),
        })
        .collect()
}

fn trim_polite_words<'a>(text: &'a TokenizedText) -> Option<&'a str> {
    let mut content_indexes = text.iter_segments(0..text.len(), Polite).filter_map(Segment::into_token_index);
    let first = content_indexes.next()?;
    let last = content_indexes.last().unwrap_or(first);
    Some(&text.normalized[text.tokens[first].normalized_span.start..text.tokens[last].normalized_span.end])
}

/// Whether the words are equal, or are long and differ by one typo.
fn is_fuzzy_match(left: &str, right: &str) -> bool {
    let is_typo_possible = left.len().max(right.len()) >= 6 && left.len().abs_diff(right.len()) <= 1;
    left == right || (is_typo_possible && left.get(..2) == right.get(..2) && strsim::osa_distance(left, right) == 1)
}

fn rank_scores(scores: &[f32]) -> Vec<usize> {
    let mut ranked: Vec<usize> = (0..scores.len()).filter(|procedure| scores[*procedure] > 0.0).collect();
    let compare = |left: &usize, right: &usize| scores[*right].total_cmp(&scores[*left]).then(left.cmp(right));
    if ranked.len() > MAX_RANKED {
        ranked.select_nth_unstable_by(MAX_RANKED, compare);
        ranked.truncate(MAX_RANKED);
    }
    ranked.sort_unstable_by(compare);
    ranked
}
