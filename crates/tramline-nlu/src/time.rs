//! Scans times of day.

use jiff::{SignedDuration, civil::Time};
use tramline_types::value::ValueType;

use super::{
    ParseMode,
    entity::{EntityMatch, EntityScanner, EntityValue},
    tokenizer::TextTokenKind,
    word_class::WordClass::*,
};

const MORNING_HOUR: i32 = 9;
const AFTERNOON_HOUR: i32 = 15;

/// A time as written, before the rest of the message resolves it to a.m. or p.m.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct RawTime {
    hour: i32,
    /// Negative for "ten to".
    minute: i32,
    second: i32,
    format: HourFormat,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum HourFormat {
    /// "At 7".
    #[default]
    Unknown,
    /// "10:30".
    Digital,
    /// "07:30", "7h30" or "noon".
    TwentyFour,
    /// Holds the hour offset of "am" or "pm".
    Twelve(i32),
}

impl RawTime {
    /// Resolves the time. `day_part` is the typical hour of the part of the day named in the message, if any.
    pub fn resolve(self, day_part: Option<i32>) -> Option<Time> {
        let hour = match (self.format, self.hour, day_part) {
            (HourFormat::Twelve(hour_offset), 1..=12, _) => self.hour % 12 + hour_offset,
            (HourFormat::Twelve(0), 13.., _) => return None,
            (_, 0 | 13.., _) => self.hour,
            (_, 12, Some(MORNING_HOUR)) => return None,
            (_, _, Some(MORNING_HOUR)) => self.hour,
            (_, _, Some(AFTERNOON_HOUR)) => self.hour % 12 + 12,
            (_, 6..=11, Some(_)) => self.hour + 12,
            (_, 1..=4 | 12, Some(_)) => self.hour % 12,
            // "10:30" is nearly always in the morning, whereas "7:30" is ambiguous.
            (HourFormat::TwentyFour, _, None) | (HourFormat::Digital, 9.., None) | (_, 12, None) => self.hour,
            _ => return None,
        };
        let is_contradicted =
            (day_part == Some(MORNING_HOUR) && hour > 12) || (day_part == Some(AFTERNOON_HOUR) && hour < 12);
        let time = Time::new(hour.try_into().ok()?, 0, self.second.try_into().ok()?, 0).ok()?;
        if is_contradicted || self.minute.abs() >= 60 {
            return None;
        }
        Some(time.wrapping_add(SignedDuration::from_mins(self.minute.into())))
    }
}

impl EntityScanner<'_> {
    pub fn scan_time(&self, start: usize) -> EntityMatch {
        let text = self.text;
        let leading_minutes = self.scan_minutes_before(start);
        let index = leading_minutes.map_or(start, |(_, end)| end);
        let (mut raw_time, mut end) = self.scan_hour(index)?;
        let has_at_prefix = text.match_phrase_before(start, At).is_some();
        let mut is_certain = raw_time.format != HourFormat::Unknown || leading_minutes.is_some();
        if let Some(unit) = text.match_adjacent_phrase(end, Hours) {
            let is_unit_joined = text.is_joined(end);
            is_certain |= is_unit_joined || (self.mode == ParseMode::Answer && *self.expected_type == ValueType::Time);
            if is_unit_joined {
                raw_time.format = HourFormat::TwentyFour;
            }
            end = unit.end;
        }
        if let Some((minutes, next_index)) =
            leading_minutes.map(|(minutes, _)| (minutes, end)).or_else(|| self.scan_minutes_after(index, end))
        {
            if raw_time.minute != 0 {
                return None;
            }
            raw_time.minute = minutes;
            end = next_index;
        }
        if let Some(oclock) = text.match_adjacent_phrase(end, Oclock) {
            is_certain = true;
            end = oclock.end;
        }
        if let Some((hour_offset, next_index)) = text.match_adjacent_numbered_phrase(end, Meridiem) {
            is_certain = true;
            raw_time.format = HourFormat::Twelve(hour_offset);
            end = next_index;
        }
        // In "a table for 4 in the evening", 4 is a count.
        let is_count = self.mode == ParseMode::Volunteered && text.match_phrase_before(start, For).is_some();
        if (is_certain || !is_count)
            && let Some(day_part) = text.match_adjacent_phrase(end, HourPart)
        {
            is_certain = true;
            end = day_part.end;
        }
        if is_certain
            && raw_time.minute == 0
            && let Some((minutes, next_index)) = text.match_numbered_phrase(end, AfterHour)
        {
            raw_time.minute = minutes;
            end = next_index;
        }
        let is_time_expected =
            self.mode == ParseMode::Answer && *self.expected_type == ValueType::Time && text.len() == end - start;
        let is_likely = has_at_prefix || is_time_expected || text.match_phrase_before(start, DayPart).is_some();
        (is_certain || (is_likely && !self.is_noun_at(end) && !text.has_class_at(end, Month | Seconds)))
            .then_some((EntityValue::Time(raw_time), end))
    }

    fn scan_hour(&self, index: usize) -> Option<(RawTime, usize)> {
        let text = self.text;
        if let Some((hour, end)) = text.match_numbered_phrase(index, NamedHour) {
            return Some((RawTime { hour, format: HourFormat::TwentyFour, ..RawTime::default() }, end));
        }
        let token = text.get_word(index);
        let is_zero_padded = token.starts_with('0') && token.len() > 1;
        if text.is_kind(index, TextTokenKind::Number) && token.contains([':', '.']) {
            let is_dotted = token.contains('.');
            let parts: Vec<&str> = token.split(if is_dotted { '.' } else { ':' }).collect();
            let parse_part = |part_index: usize| match parts.get(part_index) {
                None => Some(0),
                Some(part) if part.len() == 2 => part.parse().ok(),
                Some(_) => None,
            };
            let has_time_context = text.match_phrase_before(index, At).is_some()
                || text.has_class_at(index + 1, Meridiem | HourPart | Hours)
                || *self.expected_type == ValueType::Time;
            let format = if is_zero_padded { HourFormat::TwentyFour } else { HourFormat::Digital };
            let raw_time =
                RawTime { hour: parts.first()?.parse().ok()?, minute: parse_part(1)?, second: parse_part(2)?, format };
            return (parts.len() <= 3 && (!is_dotted || has_time_context)).then_some((raw_time, index + 1));
        }
        let numeral = self.get_cardinal(index)?;
        let hour = numeral.as_integer().filter(|hour| *hour <= 24)?;
        Some((RawTime { hour, ..RawTime::default() }, numeral.end))
    }

    /// Scans minutes that precede the hour, as in "half past" or "ten to".
    fn scan_minutes_before(&self, index: usize) -> Option<(i32, usize)> {
        if let Some(phrase) = self.text.match_numbered_phrase(index, BeforeHour) {
            return Some(phrase);
        }
        let numeral = self.get_cardinal(index)?;
        let minutes = numeral.as_integer().filter(|minutes| matches!(minutes, 5 | 10 | 15 | 20 | 25))?;
        let connector = self.text.match_adjacent_phrase(numeral.end, PastHour | ToHour)?;
        // "5 to 6 pm" is more likely a range than five minutes to six.
        let is_range = connector.has_class(Range) && self.text.is_kind(index, TextTokenKind::Number);
        if is_range {
            return None;
        }
        Some((if connector.has_class(ToHour) { -minutes } else { minutes }, connector.end))
    }

    /// Scans minutes that follow the hour: "y media", "menos diez", or the second part of "seven thirty" or "7h30".
    fn scan_minutes_after(&self, hour_index: usize, index: usize) -> Option<(i32, usize)> {
        let text = self.text;
        if text.is_boundary(index) {
            return None;
        }
        if let Some(phrase) = text.match_numbered_phrase(index, AfterHour) {
            return Some(phrase);
        }
        let connector = text.match_phrase(index, HourAnd | HourLess);
        let minutes_index = connector.map_or(index, |connector| connector.end);
        let numeral = self.get_cardinal(minutes_index)?;
        let minutes = numeral.as_integer().filter(|minutes| *minutes < 60)?;
        let is_valid = match connector {
            Some(_) => minutes % 5 == 0,
            None if text.is_kind(hour_index, TextTokenKind::Number) => {
                text.get_word(minutes_index).len() == 2 && text.is_kind(minutes_index, TextTokenKind::Number)
            }
            None => minutes >= 10,
        };
        let end = text
            .match_adjacent_phrase(numeral.end, Seconds)
            .filter(|unit| unit.entry.get_number(Seconds) == Some(60))
            .map_or(numeral.end, |unit| unit.end);
        let has_other_unit =
            text.has_class_at(end, CountNoun | Seconds) || text.has_class_at(text.skip_phrase(end, Of), Month);
        if !is_valid || has_other_unit {
            return None;
        }
        let is_subtracted = connector.is_some_and(|connector| connector.has_class(HourLess));
        Some((if is_subtracted { -minutes } else { minutes }, end))
    }
}
