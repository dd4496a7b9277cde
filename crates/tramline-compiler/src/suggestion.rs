//! Finds the name that a misspelled one most likely means, and formats each form of "did you mean".

use std::fmt;

/// The maximum number of candidates that `suggest_name` lists when none is near.
const MAX_LISTED_NAMES: usize = 12;

/// The help text of a diagnostic.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Help {
    pub text: String,
    /// The replacement that `text` proposes, which an editor offers as a quick fix.
    pub suggestion: Option<String>,
}

impl Help {
    pub fn suggest(replacement: impl Into<String>) -> Self {
        let replacement = replacement.into();
        Self { text: format!("Did you mean `{replacement}`?"), suggestion: Some(replacement) }
    }

    /// Offers no quick fix, because the author must adapt `example`.
    pub fn suggest_with_example(name: &str, example: &str) -> Self {
        format!("Did you mean `{name}`, as in `{example}`?").into()
    }
}

impl From<String> for Help {
    fn from(text: String) -> Self {
        Self { text, suggestion: None }
    }
}

impl From<&str> for Help {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl fmt::Display for Help {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// Returns the candidate that `input` is most likely a typo of.
pub fn find_nearest_name<'k>(input: &str, candidates: impl IntoIterator<Item = &'k str>) -> Option<&'k str> {
    let input = input.to_lowercase();
    let max_distance = input.chars().count().div_ceil(3);
    let (distance, nearest_name) =
        candidates.into_iter().map(|name| (strsim::damerau_levenshtein(&input, &name.to_lowercase()), name)).min()?;
    (distance <= max_distance).then_some(nearest_name)
}

/// Suggests the candidate nearest to `input`. If none is near, lists the first few `candidates`, or returns `fallback`
/// if there are none. Each name is written after `sigil`.
pub fn suggest_name<'k>(
    input: &str,
    sigil: &str,
    candidates: impl Iterator<Item = &'k str> + Clone,
    fallback: &str,
) -> Help {
    if let Some(nearest_name) = find_nearest_name(input, candidates.clone()) {
        return Help::suggest(format!("{sigil}{nearest_name}"));
    }
    let names: Vec<String> = candidates.take(MAX_LISTED_NAMES + 1).map(|name| format!("`{sigil}{name}`")).collect();
    if names.is_empty() {
        fallback.into()
    } else if names.len() > MAX_LISTED_NAMES {
        format!("Use one of {} and so on.", names[..MAX_LISTED_NAMES].join(", ")).into()
    } else {
        format!("Use one of {}.", names.join(", ")).into()
    }
}

/// Returns `; did you mean name?` to append to an error message, or an empty string if no candidate is near `input`.
pub fn format_name_hint<'k>(input: &str, candidates: impl IntoIterator<Item = &'k str>) -> String {
    format_hint(find_nearest_name(input, candidates), "")
}

/// Like `format_name_hint`, with the name in backticks.
pub fn format_quoted_name_hint<'k>(input: &str, candidates: impl IntoIterator<Item = &'k str>) -> String {
    format_hint(find_nearest_name(input, candidates), "`")
}

fn format_hint(nearest_name: Option<&str>, quote: &str) -> String {
    nearest_name.map(|name| format!("; did you mean {quote}{name}{quote}?")).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    const NAMES: [&str; 2] = ["order", "refund"];

    #[test]
    fn hint_names_only_a_near_candidate() {
        assert_eq!(format_name_hint("Refnd", NAMES), "; did you mean refund?");
        assert_eq!(format_quoted_name_hint("refnd", NAMES), "; did you mean `refund`?");
        assert_eq!(format_name_hint("invoice", NAMES), "");
    }

    #[test]
    fn only_a_single_replacement_is_a_suggestion() {
        let help = suggest_name("ordr", "@", NAMES.into_iter(), "");
        assert_eq!(help.text, "Did you mean `@order`?");
        assert_eq!(help.suggestion.as_deref(), Some("@order"));
        assert_eq!(suggest_name("invoice", "", NAMES.into_iter(), ""), "Use one of `order`, `refund`.".into());
        assert_eq!(Help::suggest_with_example("tap:", "tap: Yes"), "Did you mean `tap:`, as in `tap: Yes`?".into());
    }
}
