//! Scans a message for all entities in one pass, so that no two scanners consume the same tokens.

use std::ops::Range;

use jiff::{Timestamp, civil};
use rust_decimal::Decimal;
use tramline_types::value::{Period, ValueType};

use super::{
    ParseContext, ParseMode,
    numeral::{self, Numeral},
    time::RawTime,
    tokenized_text::{FILLER_CLASSES, TokenizedText},
    tokenizer::TextTokenKind,
    word_class::{WordClass::*, WordClassSet},
};

/// An inner `None` is an entity of that kind whose value is ambiguous.
#[derive(Clone, Debug, PartialEq)]
pub enum EntityValue {
    Date(Option<civil::Date>),
    Time(RawTime),
    /// "In two hours".
    Instant(Option<Timestamp>),
    Duration(Option<Period>),
    /// `None` also for an amount in another currency.
    Money(Option<Decimal>),
    Number(Option<Decimal>),
    Phone,
    Address,
    /// Part of a reference such as "AB-12".
    Code,
}

pub struct Entity {
    pub tokens: Range<usize>,
    pub value: EntityValue,
}

/// An entity's value, and the index after its last token.
pub type EntityMatch = Option<(EntityValue, usize)>;

pub struct EntityScanner<'a> {
    pub text: &'a TokenizedText<'a>,
    pub context: &'a ParseContext<'a>,
    pub mode: ParseMode,
    /// The expected answer type, which disambiguates text such as "15h" or "2 days".
    pub expected_type: &'a ValueType,
    /// For each token, whether its clause is in the past tense.
    pub is_past_tense: Vec<bool>,
    numerals: Vec<Option<Numeral>>,
}

impl<'a> EntityScanner<'a> {
    pub fn new(
        text: &'a TokenizedText<'a>,
        expected_type: &'a ValueType,
        mode: ParseMode,
        context: &'a ParseContext<'a>,
    ) -> Self {
        let mut is_past_tense = Vec::with_capacity(text.len());
        while is_past_tense.len() < text.len() {
            let clause = text.get_clause_range(is_past_tense.len());
            is_past_tense.resize(clause.end, text.find_phrases(clause, PastTense).next().is_some());
        }
        Self {
            text,
            context,
            mode,
            expected_type,
            is_past_tense,
            numerals: numeral::parse_numerals(text, context.locale),
        }
    }

    pub fn scan_entities(&self) -> Vec<Entity> {
        let text = self.text;
        let mut entities = Vec::new();
        let mut index = 0;
        while index < text.len() {
            let Some((value, end)) = self.scan_entity(index) else {
                index = text.skip_phrase(index, Greeting | HourPart | NotMonth).max(index + 1);
                continue;
            };
            // ISO 8601 joins a date to a time with a "T".
            let is_attached = |boundary_index, neighbor_index| {
                text.is_joined(boundary_index)
                    && text.get_word(neighbor_index).starts_with(char::is_alphanumeric)
                    && text.get_word(neighbor_index) != "t"
            };
            let is_in_code = (index > 0 && is_attached(index, index - 1)) || is_attached(end, end);
            entities.push(Entity { tokens: index..end, value: if is_in_code { EntityValue::Code } else { value } });
            index = end;
        }
        entities
    }

    fn scan_entity(&self, index: usize) -> EntityMatch {
        if self.text.is_kind(index, TextTokenKind::Address) {
            return Some((EntityValue::Address, index + 1));
        }
        let preferred_match = match self.expected_type {
            ValueType::Duration if self.text.match_phrase_before(index, At).is_none() => self.scan_duration(index),
            ValueType::Phone => self.scan_phone(index),
            _ => None,
        };
        preferred_match
            .or_else(|| self.scan_money(index))
            .or_else(|| self.scan_date(index))
            .or_else(|| self.scan_time(index))
            .or_else(|| self.scan_duration(index))
            .or_else(|| self.scan_phone(index))
            .or_else(|| self.scan_number(index))
    }

    pub fn get_numeral(&self, index: usize) -> Option<Numeral> {
        *self.numerals.get(index)?
    }

    pub fn get_cardinal(&self, index: usize) -> Option<Numeral> {
        self.get_numeral(index).filter(|numeral| !numeral.is_ordinal)
    }

    /// Whether the token at `index` is a word that the preceding number may count or describe.
    pub fn is_noun_at(&self, index: usize) -> bool {
        const NON_NOUN_CLASSES: WordClassSet = WordClassSet::from_slice(&[
            Or,
            But,
            No,
            Not,
            At,
            DayOffset,
            Weekday,
            WeekdayOffset,
            WeekOffset,
            HourPart,
            DayMarker,
            Instead,
            Idiom,
        ]);
        let is_content_word = self.text.is_kind(index, TextTokenKind::Word)
            && self.get_numeral(index).is_none()
            && !self.text.has_class_at(index, FILLER_CLASSES | NON_NOUN_CLASSES);
        !self.text.is_boundary(index) && (is_content_word || self.text.has_class_at(index, CountNoun))
    }
}
