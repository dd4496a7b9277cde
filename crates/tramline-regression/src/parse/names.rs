//! Resolves the names used in a case, and suggests the nearest candidate for an unknown name.

use std::{collections::BTreeSet, sync::Arc};

use serde::de::{self, DeserializeOwned, IntoDeserializer};
use tramline_compiler::{CompiledProcedure, suggest_name};
use tramline_types::graph::{Action, Node, Op};

use super::{CaseParseError, CaseParseResult, CaseScope};
use crate::literal::normalize_text;

/// Returns the candidate that matches `raw_name`, ignoring case and treating spaces as underscores.
pub fn resolve_name<'k>(
    raw_name: &str,
    description: &str,
    candidates: impl Iterator<Item = &'k str> + Clone,
) -> CaseParseResult<&'k str> {
    let normalize = |name: &str| normalize_text(name).replace(' ', "_");
    let normalized_name = normalize(raw_name);
    candidates
        .clone()
        .find(|name| *name == raw_name)
        .or_else(|| candidates.clone().find(|name| normalize(name) == normalized_name))
        .ok_or_else(|| {
            CaseParseError::new(
                format!("there is no {description} `{}`", raw_name.trim()),
                suggest_name(raw_name.trim(), "", candidates, "There are none."),
            )
        })
}

/// Parses a variant of a trace enum through serde, so that a new variant needs no change here.
pub fn parse_variant<T: DeserializeOwned>(raw_name: &str, description: &str) -> CaseParseResult<T> {
    T::deserialize(normalize_text(raw_name).replace(' ', "_").into_deserializer()).map_err(|error: VariantError| {
        let candidates: Vec<String> = error.expected_variants.iter().map(|name| name.replace('_', " ")).collect();
        CaseParseError::new(
            format!("there is no {description} `{}`", raw_name.trim()),
            suggest_name(raw_name.trim(), "", candidates.iter().map(String::as_str), ""),
        )
    })
}

/// A deserialization error that captures the enum's variant names.
#[derive(Debug, thiserror::Error)]
#[error("expected one of {expected_variants:?}")]
struct VariantError {
    /// Empty if the name was valid but its variant needs data.
    expected_variants: &'static [&'static str],
}

impl de::Error for VariantError {
    fn custom<T: std::fmt::Display>(_: T) -> Self {
        Self { expected_variants: &[] }
    }

    fn unknown_variant(_: &str, expected_variants: &'static [&'static str]) -> Self {
        Self { expected_variants }
    }
}

pub fn is_none(text: &str) -> bool {
    ["none", "nothing"].contains(&&*normalize_text(text))
}

/// Parses each comma-separated item with `parse_item`. Returns an empty list for `none`.
pub fn parse_list<T>(text: &str, parse_item: impl FnMut(&str) -> CaseParseResult<T>) -> CaseParseResult<Vec<T>> {
    if is_none(text) {
        return Ok(Vec::new());
    }
    text.split(',').map(str::trim).filter(|item| !item.is_empty()).map(parse_item).collect()
}

/// Splits `text` around the first whole-word occurrence of `words`, ignoring case.
pub fn split_on_words<'t>(text: &'t str, words: &str) -> Option<(&'t str, &'t str)> {
    let lowercase = text.to_ascii_lowercase();
    let (index, _) = lowercase.match_indices(words).find(|(index, _)| {
        (*index == 0 || lowercase[..*index].ends_with(' '))
            && lowercase[index + words.len()..].chars().next().is_none_or(|character| " :".contains(character))
    })?;
    Some((text[..index].trim(), text[index + words.len()..].trim_start_matches(':').trim()))
}

pub fn split_first_word(text: &str) -> (String, &str) {
    let (word, remainder) = text.split_once([' ', ',']).unwrap_or((text, ""));
    (word.to_lowercase(), remainder.trim())
}

impl<'a> CaseScope<'a> {
    pub fn resolve_procedure(&self, raw_name: &str) -> CaseParseResult<&'a CompiledProcedure> {
        let procedures = &self.target.compiled.procedures;
        Ok(&procedures[resolve_name(raw_name, "procedure", procedures.keys().map(String::as_str))?])
    }

    pub fn resolve_action(&self, raw_name: &str) -> CaseParseResult<&'a Arc<Action>> {
        let actions = &self.target.compiled.catalog.actions;
        Ok(&actions[resolve_name(raw_name, "action", actions.keys().map(String::as_str))?])
    }

    pub fn iter_nodes(&self) -> impl Iterator<Item = &'a Node> {
        self.target.compiled.procedures.values().flat_map(|procedure| &procedure.graph.nodes)
    }

    /// Resolves the name of a variable that some procedure asks the customer for.
    pub fn resolve_question_variable(&self, raw_name: &str) -> CaseParseResult<String> {
        let ops =
            self.iter_nodes().flat_map(|node| if let Node::Instruction { ops, .. } = node { &ops[..] } else { &[] });
        let variables: BTreeSet<&str> =
            ops.filter_map(|op| if let Op::Ask(ask) = op { Some(&*ask.target) } else { None }).collect();
        resolve_name(raw_name.trim_start_matches('@'), "question for", variables.iter().copied()).map(str::to_owned)
    }
}
