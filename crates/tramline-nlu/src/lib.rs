//! Parses customer messages without a model, in English, Spanish and Portuguese.
//!
//! A wrong value is far worse than no value, so every parser returns `None` when the input is ambiguous.

#![cfg_attr(not(test), deny(clippy::disallowed_macros, clippy::disallowed_methods, clippy::disallowed_types))]

mod amount;
mod contact;
mod control_intent;
mod date;
mod entity;
mod extract;
mod intent_matcher;
mod lexicon;
mod numeral;
mod opt_out;
mod option_matcher;
mod phrasing;
mod similarity;
mod stem;
#[cfg(test)]
mod tests;
mod time;
mod tokenized_text;
mod tokenizer;
mod utterance;
mod word_class;
mod yes_no;

use tramline_types::language::Locale;

pub use control_intent::{ControlIntent, parse_control_intent};
pub use extract::extract_value;
pub use intent_matcher::{IntentDefinition, IntentMatcher, IntentMatches};
pub use lexicon::is_known_word;
pub use numeral::is_number_word;
pub use opt_out::{OptOutIntent, parse_opt_out_intent};
pub use option_matcher::{OptionText, match_option, match_options};
pub use phrasing::{PhrasingError, check_phrasing};
pub use stem::{StemRule, stem_word};
pub use utterance::{detect_language, extract_correction, has_content, is_addition, is_question, split_clauses};
pub use yes_no::{parse_confirmation, parse_yes_no};

/// The context that resolves ambiguous and relative expressions.
#[derive(Clone, Copy)]
pub struct ParseContext<'a> {
    /// The conversation's locale.
    pub locale: &'a Locale,
    /// When the message was sent, in the business's time zone.
    pub sent_at: &'a jiff::ZonedDateTime,
    pub currency: &'a str,
    /// The customer's phone number, used to infer the country of a number in the text.
    pub phone: Option<&'a str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ParseMode {
    /// The text answers the question that was just asked.
    Answer,
    /// The text was sent before the question was asked.
    Volunteered,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Extracted<T> {
    pub value: T,
    /// The text without the tokens that produced `value`. Empty if only filler remains.
    pub remainder: String,
}
