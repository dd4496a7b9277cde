//! Reduces words to stems, so that their inflected forms compare equal.

const PREFIX_CHAR_COUNT: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StemRule {
    /// Strips one `s` and then one `e`, each only if more than two bytes remain: "boxes" becomes "box".
    PluralSuffix,
    /// Strips every trailing `s`: "lamps" becomes "lamp".
    TrailingS,
    /// Keeps the first five characters: "cancel" and "cancellation" both become "cance".
    Prefix,
}

/// Returns the stem of `word`, which the caller must already have converted to lowercase.
pub fn stem_word(word: &str, rule: StemRule) -> &str {
    match rule {
        StemRule::PluralSuffix => strip_last_char(strip_last_char(word, 's'), 'e'),
        StemRule::TrailingS => word.trim_end_matches('s'),
        StemRule::Prefix => word.char_indices().nth(PREFIX_CHAR_COUNT).map_or(word, |(end, _)| &word[..end]),
    }
}

fn strip_last_char(word: &str, suffix: char) -> &str {
    word.strip_suffix(suffix).filter(|stem| stem.len() > 2).unwrap_or(word)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_rule_produces_its_own_stem() {
        for (word, rule, expected) in [
            ("boxes", StemRule::PluralSuffix, "box"),
            ("uses", StemRule::PluralSuffix, "use"),
            ("address", StemRule::PluralSuffix, "addres"),
            ("address", StemRule::TrailingS, "addre"),
            ("boxes", StemRule::TrailingS, "boxe"),
            ("anulação", StemRule::Prefix, "anula"),
            ("ações", StemRule::Prefix, "ações"),
        ] {
            assert_eq!(stem_word(word, rule), expected, "{word} {rule:?}");
        }
    }
}
