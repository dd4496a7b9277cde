//! Validates that a phrasing keeps the variables, numbers and links of the author's text.

use std::collections::BTreeSet;

/// Symbols that change the meaning of an amount, or that indicate a placeholder invented by the model.
const PROTECTED_SYMBOLS: &str = "$€£¥₹%[]{}<>";

/// The invariant that a phrasing violates.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PhrasingError {
    #[error("its length is too far from the author's")]
    LengthOutOfRange,
    #[error("its variables differ")]
    VariablesChanged,
    #[error("its links or addresses differ")]
    AddressesChanged,
    #[error("its figures or signs differ")]
    NumeralsOrSymbolsChanged,
    #[error("it has a new figure in words")]
    SpelledNumberAdded,
    #[error("it lost a figure in words")]
    SpelledNumberRemoved,
    #[error("it is no longer a question")]
    QuestionRemoved,
    #[error("it has hidden characters")]
    HiddenCharactersAdded,
}

/// Checks that `phrased` preserves every invariant of `original`.
pub fn check_phrasing(original: &str, phrased: &str, language: &str) -> Result<(), PhrasingError> {
    let original_length = original.chars().count();
    if !(original_length.div_ceil(4)..=original_length * 2 + 40).contains(&phrased.chars().count()) {
        return Err(PhrasingError::LengthOutOfRange);
    }
    let before = PhrasingInvariants::from_text(original);
    let after = PhrasingInvariants::from_text(phrased);
    if before.variables != after.variables {
        return Err(PhrasingError::VariablesChanged);
    }
    if before.addresses != after.addresses {
        return Err(PhrasingError::AddressesChanged);
    }
    if before.numerals != after.numerals || before.symbols != after.symbols {
        return Err(PhrasingError::NumeralsOrSymbolsChanged);
    }
    check_spelled_numbers(&before.prose, &after.prose, language)?;
    if has_question_mark(&before.prose) && !has_question_mark(&after.prose) {
        return Err(PhrasingError::QuestionRemoved);
    }
    if phrased.contains(|character| is_hidden_character(character) && !original.contains(character)) {
        return Err(PhrasingError::HiddenCharactersAdded);
    }
    Ok(())
}

/// The language of `original` is unknown, so number words in the common languages may be carried over, and English
/// ones must be.
fn check_spelled_numbers(original: &str, phrased: &str, language_tag: &str) -> Result<(), PhrasingError> {
    let language = language_tag.split(['-', '_']).next().unwrap_or_default().to_ascii_lowercase();
    let allowed_numbers = find_spelled_numbers(original, &[&language, "en", "es", "pt"]);
    if !find_spelled_numbers(phrased, &[&language]).is_subset(&allowed_numbers) {
        return Err(PhrasingError::SpelledNumberAdded);
    }
    let required_numbers = find_spelled_numbers(original, &[&language, "en"]);
    if !required_numbers.is_subset(&find_spelled_numbers(phrased, &[&language, "en"])) {
        return Err(PhrasingError::SpelledNumberRemoved);
    }
    Ok(())
}

fn has_question_mark(text: &str) -> bool {
    text.contains(['?', '？', '؟'])
}

fn is_hidden_character(character: char) -> bool {
    (character.is_control() && character != '\n') || matches!(character, '\u{200b}' | '\u{202a}'..='\u{202e}')
}

/// The parts of a text that a phrasing must not change.
#[derive(Default)]
struct PhrasingInvariants<'a> {
    variables: BTreeSet<&'a str>,
    /// Links and email addresses.
    addresses: BTreeSet<&'a str>,
    /// In order, so that two numerals cannot be swapped and a phone number stays intact.
    numerals: Vec<&'a str>,
    symbols: BTreeSet<char>,
    /// The remaining text.
    prose: String,
}

impl<'a> PhrasingInvariants<'a> {
    fn from_text(text: &'a str) -> Self {
        let mut invariants = Self::default();
        for word in text.split_whitespace() {
            let trimmed_word = word.trim_matches(|character: char| ".,;:!?¿¡()\"'“”‘’*_~".contains(character));
            if is_address(trimmed_word) {
                invariants.addresses.insert(trimmed_word);
                invariants.add_prose(&word.replace(trimmed_word, ""));
            } else {
                invariants.add_word(word);
            }
            invariants.prose.push(' ');
        }
        invariants
    }

    fn add_word(&mut self, word: &'a str) {
        for (index, part) in word.split('@').enumerate() {
            let (name, remainder) = part.split_at(if index == 0 { 0 } else { get_path_length(part) });
            if index > 0 {
                self.variables.insert(name);
            }
            let numerals = remainder.split(|character: char| !character.is_numeric() && !"+-.,:/".contains(character));
            let numerals = numerals.map(|numeral| numeral.trim_end_matches(|character: char| !character.is_numeric()));
            self.numerals.extend(numerals.filter(|numeral| !numeral.is_empty()));
            self.add_prose(remainder);
        }
    }

    fn add_prose(&mut self, text: &str) {
        self.symbols.extend(text.chars().filter(|character| PROTECTED_SYMBOLS.contains(*character)));
        self.prose.extend(text.chars().filter(|character| !character.is_numeric()));
    }
}

/// Returns the byte length of a path such as `order.items[1].name` at the start of `text`.
fn get_path_length(text: &str) -> usize {
    let end =
        text.find(|character: char| !character.is_alphanumeric() && !"_.[]".contains(character)).unwrap_or(text.len());
    text[..end].trim_end_matches('.').len()
}

/// Returns whether a chat app could turn `word` into a link.
fn is_address(word: &str) -> bool {
    let (prefix, remainder) = word.split_once('@').unwrap_or((word, ""));
    let is_email = prefix.ends_with(char::is_alphanumeric) && !remainder.is_empty();
    let after_variable = &remainder[get_path_length(remainder)..];
    let is_link = |text: &str| {
        let is_top_level_domain =
            |label: &str| label.chars().take(2).filter(|character| character.is_alphabetic()).count() == 2;
        text.contains("://") || text.split('.').skip(1).any(is_top_level_domain)
    };
    is_email || is_link(prefix) || is_link(after_variable)
}

/// Returns the numbers that are spelled out in `prose`. "One" is excluded, because in many languages it is also the
/// indefinite article.
fn find_spelled_numbers(prose: &str, languages: &[&str]) -> BTreeSet<String> {
    let mut numerals = BTreeSet::new();
    for language in languages.iter().filter_map(|code| text2num::get_interpreter_for(code)) {
        let text = text2num::replace_numbers_in_text(prose, &language, 0.0);
        let digit_runs = text.split(|character: char| !character.is_ascii_digit());
        numerals.extend(digit_runs.filter(|numeral| !matches!(*numeral, "" | "1")).map(str::to_owned));
    }
    numerals
}
