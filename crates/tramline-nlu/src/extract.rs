//! Extracts the single value of the expected type from a message's entities, or returns `None` if it is ambiguous.

use std::ops;

use jiff::civil;
use rust_decimal::Decimal;
use tramline_types::value::{Money, Value, ValueType};

use super::{
    Extracted, ParseContext, ParseMode, contact,
    entity::{Entity, EntityScanner, EntityValue},
    tokenized_text::{Segment, TokenizedText},
    word_class::{
        WordClass::{self, *},
        WordClassSet,
    },
    yes_no,
};

/// Extracts a value of `value_type` if `text` unambiguously contains exactly one.
pub fn extract_value(
    text: &str,
    value_type: &ValueType,
    mode: ParseMode,
    context: &ParseContext,
) -> Option<Extracted<Value>> {
    let text = TokenizedText::new(text);
    let value_type = value_type.strip_optional();
    if *value_type == ValueType::YesNo {
        if mode != ParseMode::Answer {
            return None;
        }
        let extracted = yes_no::extract_yes_no(&text)?;
        return Some(Extracted { value: Value::YesNo(extracted.value), remainder: extracted.remainder });
    }
    let scanner = EntityScanner::new(&text, value_type, mode, context);
    let mut extractor = ValueExtractor { entities: scanner.scan_entities(), scanner, used_ranges: Vec::new() };
    let value = match value_type {
        ValueType::Number => Value::Number(extractor.extract_number()?.normalize()),
        ValueType::Money | ValueType::MinorUnits => Value::Money(extractor.extract_money()?),
        ValueType::Date => Value::Date(extractor.extract_date()?),
        ValueType::Time => Value::Time(extractor.extract_time()?),
        ValueType::Datetime => Value::Datetime(extractor.extract_datetime()?),
        ValueType::Duration => Value::Duration(extractor.extract_unique(|_, entity| match entity.value {
            EntityValue::Duration(period) => Some(period),
            _ => None,
        })?),
        ValueType::Email => Value::Text(extractor.extract_unique(|_, entity| match entity.value {
            EntityValue::Address => Some(contact::parse_email(text.get_raw_token(entity.tokens.start))),
            _ => None,
        })?),
        ValueType::Phone => Value::Text(extractor.extract_unique(|_, entity| match entity.value {
            EntityValue::Phone => {
                let digits: String = entity.tokens.clone().map(|token_index| text.get_word(token_index)).collect();
                Some(contact::parse_phone(&digits, context))
            }
            _ => None,
        })?),
        _ => return None,
    };
    extractor.used_ranges.sort_by_key(|tokens| tokens.start);
    let is_vague = !matches!(value_type, ValueType::Email | ValueType::Phone) && extractor.has_unconsumed_phrase(Vague);
    if is_vague || text.is_hedged(&extractor.used_ranges, mode) {
        return None;
    }
    Some(Extracted { value, remainder: text.remove_tokens(extractor.used_ranges.into_iter().flatten()) })
}

struct ValueExtractor<'a> {
    scanner: EntityScanner<'a>,
    entities: Vec<Entity>,
    used_ranges: Vec<ops::Range<usize>>,
}

impl ValueExtractor<'_> {
    /// Returns the value of the entities that `select` accepts, if they all agree. `select` returns `None` to skip an
    /// entity, and `Some(None)` for one whose value is ambiguous.
    fn extract_unique<T: PartialEq>(&mut self, select: impl Fn(&Self, &Entity) -> Option<Option<T>>) -> Option<T> {
        let mut unique_value = None;
        for (index, entity) in self.entities.iter().enumerate() {
            let Some(value) = select(self, entity) else { continue };
            if value.is_none() || (unique_value.is_some() && unique_value != value) || self.is_partial(index) {
                return None;
            }
            unique_value = value;
            self.used_ranges.push(entity.tokens.clone());
        }
        unique_value
    }

    /// Whether an adjacent unattached number makes the entity at `index` one end of a range, or only part of a value.
    fn is_partial(&self, index: usize) -> bool {
        let text = self.scanner.text;
        let is_unattached_number = |entity: &Entity| {
            matches!(entity.value, EntityValue::Number(_))
                && !text.has_class_at(entity.tokens.end - 1, CountNoun)
                && !self.scanner.is_noun_at(entity.tokens.end)
        };
        let is_adjacent_or_range = |pair: &[Entity]| {
            text.skip_phrase(text.skip_phrase(pair[0].tokens.end, WordClass::Range), The) >= pair[1].tokens.start
        };
        // "For 4 tomorrow" is two values.
        let is_count = |entity: &Entity| text.match_phrase_before(entity.tokens.start, For).is_some();
        let previous = index.checked_sub(1).and_then(|previous| self.entities.get(previous..=index));
        let next_pair = self.entities.get(index..index + 2);
        previous.is_some_and(|pair| {
            is_adjacent_or_range(pair)
                && is_unattached_number(&pair[0])
                && !(is_count(&pair[0]) && pair[0].tokens.end == pair[1].tokens.start)
        }) || next_pair.is_some_and(|pair| is_adjacent_or_range(pair) && is_unattached_number(&pair[1]))
    }

    /// Whether a phrase in `classes` lies outside every entity.
    fn has_unconsumed_phrase(&self, classes: impl Into<WordClassSet>) -> bool {
        let text = self.scanner.text;
        text.find_phrases(0..text.len(), classes).any(|phrase| self.find_entity_at(phrase.start).is_none())
    }

    fn find_entity_at(&self, token_index: usize) -> Option<&Entity> {
        let index = self.entities.partition_point(|entity| entity.tokens.end <= token_index);
        self.entities.get(index).filter(|entity| entity.tokens.contains(&token_index))
    }

    fn extract_number(&mut self) -> Option<Decimal> {
        let is_answer = self.scanner.mode == ParseMode::Answer;
        let number = self.extract_unique(|extractor, entity| match entity.value {
            EntityValue::Number(number) => Some(number),
            EntityValue::Money(_) | EntityValue::Duration(_) if is_answer => Some(extractor.get_count(entity)),
            _ => None,
        });
        if self.has_unconsumed_phrase(Plus) { None } else { number }
    }

    /// Returns the 4 in "4 days" or "$4", but not in "4 weeks", since the question may have been about days.
    fn get_count(&self, entity: &Entity) -> Option<Decimal> {
        let text = self.scanner.text;
        let token_index = text.skip_phrase(entity.tokens.start, Currency);
        if text.get_preceding_separator(token_index).ends_with('-')
            || text.get_preceding_separator(entity.tokens.start).ends_with('-')
        {
            return None;
        }
        let count = self.scanner.get_cardinal(token_index)?;
        let is_weeks = text.match_numbered_phrase(count.end, Seconds).is_some_and(|(seconds, _)| seconds > 86_400);
        (text.skip_phrase(count.end, Seconds | Months | Currency) >= entity.tokens.end && !is_weeks)
            .then_some(count.value)
    }

    fn extract_money(&mut self) -> Option<Money> {
        let has_money_entity = self.entities.iter().any(|entity| matches!(entity.value, EntityValue::Money(_)));
        let allows_bare_number =
            !has_money_entity && self.scanner.mode == ParseMode::Answer && !self.has_unconsumed_phrase(Currency);
        let amount = self.extract_unique(|extractor, Entity { tokens, value }| match *value {
            EntityValue::Money(amount) => Some(amount),
            EntityValue::Number(number) if allows_bare_number => {
                let text = extractor.scanner.text;
                let is_currency_sign = |token_index| {
                    text.get_word(token_index).chars().any(|c| matches!(c, '\u{20a0}'..='\u{20cf}' | '¢'))
                };
                let has_other_unit =
                    text.has_class_at(tokens.end - 1, CountNoun) || extractor.scanner.is_noun_at(tokens.end);
                let has_other_currency = is_currency_sign(tokens.end) || is_currency_sign(tokens.start.wrapping_sub(1));
                Some(if has_other_unit || has_other_currency { None } else { number })
            }
            _ => None,
        })?;
        let money = Money::new(amount, self.scanner.context.currency);
        (amount.is_sign_positive() && money.to_minor_units().is_some()).then_some(money)
    }

    fn extract_date(&mut self) -> Option<civil::Date> {
        let text = self.scanner.text;
        let is_relative_offset = |entity: &Entity| {
            matches!(entity.value, EntityValue::Duration(_)) && text.has_class_at(entity.tokens.end, From | Vague)
        };
        let date = self.extract_unique(|_, entity| match entity.value {
            EntityValue::Date(date) => Some(date),
            _ if is_relative_offset(entity) => Some(None),
            _ => None,
        });
        let has_unattached_month = text
            .iter_segments(0..text.len(), Month | NotMonth)
            .filter_map(Segment::into_phrase)
            .any(|month| month.has_class(Month) && self.find_entity_at(month.start).is_none());
        if has_unattached_month || self.has_unconsumed_phrase(Calendar) { None } else { date }
    }

    fn extract_time(&mut self) -> Option<civil::Time> {
        let day_part_hour = self.find_day_part()?;
        self.extract_unique(|_, entity| match entity.value {
            EntityValue::Time(raw_time) => Some(raw_time.resolve(day_part_hour)),
            _ => None,
        })
    }

    /// Returns the part of the day named in the message, if any. The outer `None` means that it names two different
    /// ones.
    fn find_day_part(&self) -> Option<Option<i32>> {
        let text = self.scanner.text;
        let mut day_parts = text
            .iter_segments(0..text.len(), DayPart | HourPart | Greeting)
            .filter_map(Segment::into_phrase)
            .filter_map(|phrase| {
                let is_unit = self
                    .find_entity_at(phrase.start)
                    .is_some_and(|entity| matches!(entity.value, EntityValue::Duration(_)));
                if is_unit { None } else { phrase.entry.get_number(HourPart).or(phrase.entry.get_number(DayPart)) }
            });
        let first = day_parts.next();
        day_parts.all(|day_part_hour| Some(day_part_hour) == first).then_some(first)
    }

    fn extract_datetime(&mut self) -> Option<jiff::Timestamp> {
        if self.entities.iter().any(|entity| matches!(entity.value, EntityValue::Instant(_))) {
            return self.extract_unique(|_, entity| match entity.value {
                EntityValue::Instant(instant) => Some(instant),
                EntityValue::Date(_) | EntityValue::Time(_) => Some(None),
                _ => None,
            });
        }
        let date = self.extract_date()?;
        let time = self.extract_time()?;
        // Friday at midnight, or at two at night, may mean Saturday.
        let is_night = self.find_day_part()?.is_some_and(|day_part_hour| day_part_hour > 18)
            || self.scanner.text.contains_class(NamedHour);
        if is_night && time.hour() < 6 {
            return None;
        }
        // A time that a daylight saving transition skips or repeats is ambiguous.
        self.scanner.context.sent_at.time_zone().to_ambiguous_timestamp(date.to_datetime(time)).unambiguous().ok()
    }
}
