//! Ranks groups of sentences by similarity to a message, using TF-IDF over words, word bigrams and character n-grams.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{
    stem::{StemRule, stem_word},
    tokenized_text::{Segment, TokenizedText},
    word_class::WordClass::{Filler, Polite},
};

/// An exponent below one prevents a word shared by all of a group's sentences from dominating the centroid.
const DAMPING_EXPONENT: f32 = 0.7;
const FUNCTION_WORD_WEIGHT: f32 = 0.7;
/// A bigram is keyed by this many leading bytes of each word, so that inflected forms share a key.
const BIGRAM_PREFIX_BYTES: usize = 5;

/// A weight for each feature, keyed by the feature's hash.
type SparseVector = Vec<(u64, f32)>;

/// An inverted index of one centroid for each group.
pub struct SimilarityIndex {
    features: FxHashMap<u64, SimilarityFeature>,
    group_count: usize,
}

#[derive(Default)]
struct SimilarityFeature {
    idf: f32,
    /// The feature's weight in each centroid that contains it, keyed by group index.
    weights: Vec<(u32, f32)>,
}

impl SimilarityIndex {
    pub fn new(groups: &[Vec<TokenizedText>]) -> Self {
        let sentences: Vec<Vec<_>> = groups.iter().map(|group| group.iter().map(extract_features).collect()).collect();
        let mut index = Self { features: FxHashMap::default(), group_count: groups.len() };
        for (group, sentences) in (0..).zip(&sentences) {
            for (key, _) in sentences.iter().flatten() {
                let weights = &mut index.features.entry(*key).or_default().weights;
                if weights.last().is_none_or(|(last, _)| *last != group) {
                    weights.push((group, 0.0));
                }
            }
        }
        for feature in index.features.values_mut() {
            feature.idf = compute_idf(groups.len(), feature.weights.len());
            feature.weights.clear();
        }
        for (group, sentences) in (0..).zip(sentences) {
            let mut sum: FxHashMap<u64, f32> = FxHashMap::default();
            for (key, weight) in sentences.into_iter().flat_map(|sentence| index.apply_idf(sentence)) {
                *sum.entry(key).or_default() += weight;
            }
            for (key, weight) in
                normalize_vector(sum.into_iter().map(|(key, weight)| (key, weight.powf(DAMPING_EXPONENT))).collect())
            {
                index.features.entry(key).or_default().weights.push((group, weight));
            }
        }
        index
    }

    /// Returns the cosine similarity between `text` and each group.
    pub fn compute_scores(&self, text: &TokenizedText) -> Vec<f32> {
        let mut scores = vec![0.0; self.group_count];
        for (key, weight) in self.apply_idf(extract_features(text)) {
            for (group, group_weight) in self.features.get(&key).map_or(&[][..], |feature| &feature.weights) {
                scores[*group as usize] += weight * group_weight;
            }
        }
        scores
    }

    /// Weights `features` by IDF and normalizes them. Unknown features get the highest IDF, so that unknown words lower
    /// every score.
    fn apply_idf(&self, mut features: SparseVector) -> SparseVector {
        let unknown_idf = compute_idf(self.group_count, 0);
        for (key, weight) in &mut features {
            *weight *= self.features.get(key).map_or(unknown_idf, |feature| feature.idf);
        }
        normalize_vector(features)
    }
}

fn compute_idf(group_count: usize, document_frequency: usize) -> f32 {
    1.0 + ((group_count + 1) as f32 / (document_frequency + 1) as f32).ln()
}

fn normalize_vector(mut vector: SparseVector) -> SparseVector {
    let norm = vector.iter().map(|(_, weight)| weight * weight).sum::<f32>().sqrt();
    for (_, weight) in &mut vector {
        *weight /= norm;
    }
    vector
}

fn extract_features(text: &TokenizedText) -> SparseVector {
    let mut features = Vec::with_capacity(text.normalized.len() * 2);
    let mut characters = Vec::new();
    let mut previous = None;
    for index in text.iter_segments(0..text.len(), Polite).filter_map(Segment::into_token_index) {
        let word = text.get_word(index);
        let is_function_word = text.has_class_at(index, Filler);
        let weight = if is_function_word { FUNCTION_WORD_WEIGHT } else { 1.0 };
        features.push((FxBuildHasher.hash_one(stem_word(word, StemRule::PluralSuffix)), weight));
        let prefix = &word.as_bytes()[..word.len().min(BIGRAM_PREFIX_BYTES)];
        if let Some((previous_prefix, previous_weight)) = previous.replace((prefix, weight)) {
            features.push((FxBuildHasher.hash_one((previous_prefix, prefix)), weight * previous_weight));
        }
        if !is_function_word {
            characters.clear();
            characters.extend([' '].into_iter().chain(word.chars()).chain([' ']));
            features.extend(
                characters.windows(3).chain(characters.windows(4)).map(|ngram| (FxBuildHasher.hash_one(ngram), 1.0)),
            );
        }
    }
    features.sort_unstable_by_key(|(key, _)| *key);
    features.dedup_by_key(|(key, _)| *key);
    features
}
