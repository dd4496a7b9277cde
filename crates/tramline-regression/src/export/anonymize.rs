//! Replaces values that could identify a person with pseudonyms. Equal values always get the same pseudonym.
//!
//! Words are preserved only if they are on an allowlist, since no denylist could cover all personal data.

use std::collections::{BTreeSet, HashMap};

use jiff::civil;
use rust_decimal::Decimal;
use tramline_compiler::CompileOutput;
use tramline_nlu::{StemRule, stem_word};
use tramline_types::value::{FileRef, Location, RecordTypes, Secret, Value, ValueType};

use crate::simulator::{ConstantPool, iter_ops};

pub(super) const SECRET_PLACEHOLDER: &str = "0000";
const PSEUDONYM_WORDS: [&str; 20] = [
    "alfa", "bravo", "charlie", "delta", "echo", "foxtrot", "golf", "hotel", "india", "juliett", "kilo", "lima",
    "mike", "oscar", "papa", "quebec", "romeo", "sierra", "tango", "victor",
];
/// A number in a field whose name contains one of these words is an identifier, not an amount.
const IDENTIFIER_FIELD_WORDS: &str = "id number no account card phone zip postcode code ref reference";
/// An older date may be a date of birth.
const MAX_PRESERVED_DATE_AGE_YEARS: i16 = 5;

pub(super) struct Anonymizer<'a> {
    types: &'a RecordTypes,
    constants: ConstantPool,
    today: civil::Date,
    /// Keyed by the normalized original.
    pseudonyms: HashMap<String, String>,
    /// Maps each word of a replaced action result to that result's pseudonym.
    word_pseudonyms: HashMap<String, String>,
    /// The words that occur in the procedures and system messages.
    allowed_words: BTreeSet<String>,
    /// The digit sequences in the numbers, dates and times that are preserved.
    allowed_numbers: BTreeSet<String>,
    /// The token count of the longest key in `pseudonyms`.
    max_original_tokens: usize,
}

fn normalize_text(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase()
}

fn normalize_and_stem(word: &str) -> String {
    stem_word(&normalize_text(word), StemRule::TrailingS).to_owned()
}

/// Splits `text` into runs of letters, runs of digits, and single other characters.
fn split_tokens(text: &str) -> Vec<&str> {
    #[derive(Clone, Copy, Default, PartialEq)]
    struct CharClass {
        is_alphabetic: bool,
        is_numeric: bool,
    }

    let mut starts: Vec<usize> = Vec::new();
    let mut previous_class = CharClass::default();
    for (index, character) in text.char_indices() {
        let class = CharClass {
            is_alphabetic: character.is_alphabetic() || "'’".contains(character),
            is_numeric: character.is_numeric(),
        };
        if class != previous_class || !(class.is_alphabetic || class.is_numeric) {
            starts.push(index);
        }
        previous_class = class;
    }
    starts.push(text.len());
    starts.windows(2).map(|pair| &text[pair[0]..pair[1]]).collect()
}

fn generate_word(mut index: usize) -> String {
    let mut word = String::new();
    loop {
        word += PSEUDONYM_WORDS[index % PSEUDONYM_WORDS.len()];
        index /= PSEUDONYM_WORDS.len();
        if index == 0 {
            return word;
        }
    }
}

impl<'a> Anonymizer<'a> {
    pub fn new<'t>(
        compiled: &'a CompileOutput,
        system_messages: impl Iterator<Item = &'t str>,
        today: civil::Date,
    ) -> Self {
        let iter_graphs = || compiled.procedures.values().map(|procedure| &*procedure.graph);
        let mut authored_texts: Vec<String> = system_messages.map(str::to_owned).collect();
        for graph in iter_graphs() {
            authored_texts.extend([&graph.title].into_iter().chain(&graph.when).chain(&graph.phrases).cloned());
            authored_texts.extend(iter_ops(graph).flat_map(|op| op.get_assigned_variables()).map(str::to_owned));
        }
        let constants = ConstantPool::from_graphs(iter_graphs());
        let types = &compiled.catalog.types;
        // Serializing also includes the titles of enum members.
        authored_texts.extend(serde_json::to_string(&(constants.constants(), types)));
        let words = authored_texts
            .iter()
            .flat_map(|text| split_tokens(text))
            .filter(|token| token.contains(char::is_alphabetic));
        Self {
            types,
            constants,
            today,
            pseudonyms: HashMap::new(),
            word_pseudonyms: HashMap::new(),
            allowed_words: words.map(normalize_text).collect(),
            allowed_numbers: BTreeSet::new(),
            max_original_tokens: 1,
        }
    }

    pub fn constants(&self) -> &ConstantPool {
        &self.constants
    }

    /// Replaces each word of `name`, even one that is also a common word.
    pub fn anonymize_name(&mut self, name: &str) -> String {
        let words = split_tokens(name).into_iter().filter(|token| token.contains(char::is_alphanumeric));
        let pseudonym =
            words.map(|token| self.get_or_create_pseudonym(token, generate_word)).collect::<Vec<_>>().join(" ");
        if pseudonym.is_empty() { generate_word(0) } else { pseudonym }
    }

    /// `name` is the name of the field or variable that holds `value`.
    pub fn anonymize_value(&mut self, name: &str, value: &Value, value_type: &ValueType) -> Value {
        let is_identifying =
            name.split('_').any(|part| IDENTIFIER_FIELD_WORDS.split(' ').any(|keyword| keyword == part));
        let preserved_text = match (value, value_type.strip_optional()) {
            (Value::List(items), ValueType::List(value_type)) => {
                return Value::List(items.iter().map(|item| self.anonymize_value(name, item, value_type)).collect());
            }
            (Value::Record(record), _) => {
                let mut record = record.clone();
                let field_types = self.types.get(&record.type_name).map(|record_type| &record_type.fields);
                for (name, field) in std::sync::Arc::make_mut(&mut record.fields) {
                    *field = self.anonymize_value(
                        name,
                        field,
                        field_types.and_then(|fields| fields.get(name)).unwrap_or(&ValueType::Text),
                    );
                }
                return Value::Record(record);
            }
            (Value::Secret(_), _) => return Value::from_text(SECRET_PLACEHOLDER),
            (Value::File(file), _) => {
                return Value::File(FileRef { id: "file".into(), mime_type: file.mime_type.clone(), name: None });
            }
            (Value::Location(_), _) => {
                return Value::Location(Location {
                    latitude: 0.into(),
                    longitude: 0.into(),
                    name: None,
                    address: None,
                });
            }
            (Value::Text(_), ValueType::Enum(_)) => return value.clone(),
            // The colon forces quoting, which a case requires for an undeclared word.
            (Value::Undeclared(text), _) => {
                return Value::Text(
                    self.get_or_create_pseudonym(text, |index| format!("undeclared: {}", generate_word(index))),
                );
            }
            (Value::Text(text), value_type) => {
                return Value::Text(self.anonymize_text(name, text, value_type, is_identifying));
            }
            (Value::Number(number), _)
                if is_identifying || number.abs() >= Decimal::from(100_000) || number.scale() > 3 =>
            {
                let digits: String = number.to_string().chars().filter(char::is_ascii_digit).collect();
                return Value::Number(self.anonymize_digits(&digits).parse().unwrap_or_default());
            }
            (Value::Date(date), _) if date.year() < self.today.year() - MAX_PRESERVED_DATE_AGE_YEARS => {
                let year_start = date.first_of_year();
                self.insert_pseudonym(&date.to_string(), year_start.to_string());
                return Value::Date(year_start);
            }
            _ => tramline_types::value::json::to_plain_text(value),
        };
        let numbers = split_tokens(&preserved_text).into_iter().filter_map(|token| token.parse::<u64>().ok());
        // An hour may be typed on a twelve-hour clock.
        let numbers = numbers.flat_map(|number| [number, if matches!(number, 13..=23) { number - 12 } else { number }]);
        self.allowed_numbers.extend(numbers.map(|number| number.to_string()));
        value.clone()
    }

    fn anonymize_text(&mut self, name: &str, text: &str, value_type: &ValueType, is_identifying: bool) -> String {
        let is_compared_constant = self
            .constants
            .get_constants_for(name)
            .iter()
            .filter_map(Value::as_str)
            .any(|constant| normalize_text(constant) == normalize_text(text));
        if is_compared_constant || name == "currency" || !text.contains(char::is_alphanumeric) {
            return text.to_owned();
        }
        if text.bytes().all(|byte| byte.is_ascii_digit()) && *value_type != ValueType::Phone {
            return self.anonymize_digits(text);
        }
        let pseudonym = self.get_or_create_pseudonym(text, |index| match value_type {
            ValueType::Email => format!("{}@example.com", generate_word(index)),
            ValueType::Phone => format!("+1555555{:04}", 100 + index),
            _ if is_identifying => format!("ID-{}", generate_word(index)),
            _ => format!("{} {}", name.replace('_', " "), generate_word(index)).trim().to_owned(),
        });
        for part in split_tokens(text).into_iter().filter(|part| part.contains(char::is_alphabetic)) {
            self.word_pseudonyms.entry(normalize_and_stem(part)).or_insert_with(|| pseudonym.clone());
        }
        pseudonym
    }

    /// Replaces `digits` with a number of the same length. One or two digits are preserved: they identify nobody and
    /// may be an option's number.
    fn anonymize_digits(&mut self, digits: &str) -> String {
        match digits.chars().count() {
            ..=2 => digits.to_owned(),
            length => {
                self.get_or_create_pseudonym(digits, |index| format!("1{index:0width$}", width = length.min(18) - 1))
            }
        }
    }

    fn get_or_create_pseudonym(&mut self, original: &str, generate: impl FnOnce(usize) -> String) -> String {
        let pseudonym =
            self.pseudonyms.get(&normalize_text(original)).cloned().unwrap_or_else(|| generate(self.pseudonyms.len()));
        self.insert_pseudonym(original, pseudonym.clone());
        pseudonym
    }

    fn insert_pseudonym(&mut self, original: &str, pseudonym: String) {
        let original = normalize_text(original);
        self.max_original_tokens = self.max_original_tokens.max(split_tokens(&original).len());
        self.pseudonyms.insert(original, pseudonym);
    }

    pub fn anonymize_message(&mut self, text: &str) -> String {
        if text == Secret::MASK {
            return SECRET_PLACEHOLDER.into();
        }
        let has_few_digits = text.chars().filter(|character| character.is_numeric()).count() <= 2;
        self.anonymize_tokens(text, has_few_digits && text.split_whitespace().count() <= 4)
    }

    /// Preserves the numbers in `title`. Its IDs already have pseudonyms, so the rest are amounts, dates and times.
    pub fn anonymize_title(&mut self, title: &str) -> String {
        self.anonymize_tokens(title, true)
    }

    fn anonymize_tokens(&mut self, text: &str, should_keep_numbers: bool) -> String {
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        let tokens = split_tokens(&text);
        let mut output = String::new();
        let mut remainder = &tokens[..];
        while let [first, ..] = remainder {
            let mut prefix = String::new();
            let mut longest_match = None;
            for (token, length) in remainder.iter().zip(1..=self.max_original_tokens) {
                prefix += &token.to_lowercase();
                if let Some(pseudonym) = self.pseudonyms.get(&prefix) {
                    longest_match = Some((length, pseudonym.clone()));
                }
            }
            let (length, pseudonym) =
                longest_match.unwrap_or_else(|| (1, self.anonymize_token(first, should_keep_numbers)));
            // Consecutive words of one value produce its pseudonym only once.
            if !(pseudonym.contains(' ') && output.trim_end().ends_with(&pseudonym)) {
                output += &pseudonym;
            }
            remainder = &remainder[length..];
        }
        output.trim_end().to_owned()
    }

    fn anonymize_token(&mut self, token: &str, should_keep_numbers: bool) -> String {
        let normalized = normalize_text(token);
        if token.contains(char::is_numeric) {
            let is_allowed =
                token.parse::<u64>().is_ok_and(|number| self.allowed_numbers.contains(&number.to_string()));
            if should_keep_numbers || is_allowed {
                token.to_owned()
            } else if token.chars().count() <= 2 {
                "99".into()
            } else {
                self.anonymize_digits(token)
            }
        } else if !token.contains(char::is_alphabetic)
            || self.allowed_words.contains(&normalized)
            || tramline_nlu::is_known_word(token)
            || (should_keep_numbers && tramline_nlu::is_number_word(token))
        {
            token.to_owned()
        } else {
            self.word_pseudonyms
                .get(&normalize_and_stem(token))
                .cloned()
                .unwrap_or_else(|| self.get_or_create_pseudonym(token, generate_word))
        }
    }
}
