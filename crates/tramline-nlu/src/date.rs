//! Scans dates: numeric, in words, or relative to the day on which the message was sent.

use jiff::{Span, civil::Date};
use tramline_types::value::ValueType;

use super::{
    ParseMode,
    entity::{EntityMatch, EntityScanner, EntityValue},
    numeral::Numeral,
    tokenizer::TextTokenKind,
    word_class::WordClass::*,
};

/// A date with no year that passed at most this many days ago could refer to either year.
const AMBIGUOUS_YEAR_WINDOW_DAYS: i32 = 31;

/// A date (`None` if it is invalid or ambiguous) and the index after its last token.
type DateMatch = Option<(Option<Date>, usize)>;

impl EntityScanner<'_> {
    pub fn scan_date(&self, index: usize) -> EntityMatch {
        let scan_named_day = || {
            let (days, end) = self.text.match_numbered_phrase(index, DayOffset)?;
            Some((add_days(self.get_today(), days), end))
        };
        let date_match =
            scan_named_day().or_else(|| self.scan_weekday(index)).or_else(|| self.scan_calendar_date(index, false));
        date_match.map(|(date, end)| (EntityValue::Date(date), end)).or_else(|| self.scan_relative_offset(index))
    }

    fn get_today(&self) -> Date {
        self.context.sent_at.date()
    }

    /// Scans expressions such as "in three days", "two weeks ago" and "in an hour".
    fn scan_relative_offset(&self, index: usize) -> EntityMatch {
        let text = self.text;
        let prefix = text.match_phrase(index, In | AgoPrefix);
        let (period, end) = self.scan_period(prefix.map_or(index, |prefix| prefix.end))?;
        let suffix = text.match_adjacent_phrase(end, Ago | FromNow);
        let is_past = suffix.or(prefix)?.has_class(Ago | AgoPrefix);
        let span = period.and_then(|period| period.to_span()).map(|span| if is_past { span.negate() } else { span });
        let datetime = span.and_then(|span| self.context.sent_at.checked_add(span).ok());
        let value = match period {
            Some(period) if period.seconds != 0 => EntityValue::Instant(datetime.map(|datetime| datetime.timestamp())),
            _ => EntityValue::Date(datetime.map(|datetime| datetime.date())),
        };
        Some((value, suffix.map_or(end, |suffix| suffix.end)))
    }

    fn scan_weekday(&self, start: usize) -> DateMatch {
        let text = self.text;
        let leading_week = text.match_numbered_phrase(start, WeekOffset);
        let leading_weekday_offset =
            if leading_week.is_none() { text.match_numbered_phrase(start, WeekdayOffset) } else { None };
        let index = leading_week
            .or(leading_weekday_offset)
            .map_or(start, |(_, end)| text.skip_phrase(text.skip_phrase(end, Filler), The));
        let (weekday, end) = text.match_numbered_phrase(index, Weekday)?;
        // "A segunda" also means "the second", and "sun" and "sat" are ordinary words.
        let is_ambiguous = (text.has_class_at(index, Ambiguous) && end == index + 1) || text.get_word(index).len() == 3;
        let has_date_prefix = index > start || index == 0 || text.match_phrase_before(index, For | On).is_some();
        if is_ambiguous && !has_date_prefix && (self.mode == ParseMode::Volunteered || self.is_noun_at(end)) {
            return None;
        }
        if let Some((date, end)) = self.scan_calendar_date(end, true) {
            return Some((date.filter(|date| i32::from(date.weekday().to_monday_one_offset()) == weekday), end));
        }
        let trailing_week = text.match_numbered_phrase(text.skip_phrase(end, Of), WeekOffset);
        let trailing_weekday_offset = text.match_numbered_phrase(end, WeekdayOffset).filter(|(_, offset_end)| {
            !text.is_boundary(end) && !self.is_noun_at(*offset_end) && !text.has_class_at(end, Filler)
        });
        let offset = weekday - i32::from(self.get_today().weekday().to_monday_one_offset());
        let past_offset = (offset != 0).then_some(offset.rem_euclid(7) - 7);
        let days = match (leading_week.or(trailing_week), leading_weekday_offset.or(trailing_weekday_offset)) {
            (Some((weeks, _)), _) => Some(offset + 7 * weeks),
            (_, Some((-1, _))) => past_offset.or(Some(-7)),
            // On a Monday, "next Friday" is ambiguous between this week and next week.
            (_, Some((1, _))) => (offset <= 0).then_some(offset + 7),
            _ if self.is_in_past(start) != Some(false) => self.is_in_past(start).and(past_offset),
            (_, Some(_)) => Some(offset.rem_euclid(7)),
            _ => (offset != 0).then_some(offset.rem_euclid(7)),
        };
        Some((
            days.and_then(|days| add_days(self.get_today(), days)),
            trailing_week.or(trailing_weekday_offset).map_or(end, |(_, end)| end),
        ))
    }

    /// Whether a date at `index` is in the past. `None` for "I bought tickets for Friday", which is ambiguous.
    fn is_in_past(&self, index: usize) -> Option<bool> {
        let is_past = self.is_past_tense.get(index).is_some_and(|is_past| *is_past);
        let phrase_start = self.text.match_phrase_before(index, The).map_or(index, |article| article.start);
        if is_past && self.text.match_phrase_before(phrase_start, For).is_some() { None } else { Some(is_past) }
    }

    fn scan_calendar_date(&self, start: usize, is_after_weekday: bool) -> DateMatch {
        let text = self.text;
        if let Some(date_match) = self.scan_numeric_date(start) {
            return Some(date_match);
        }
        if let Some((month, end)) = self.scan_month(start) {
            if text.is_boundary(end) && text.get_preceding_separator(end) != ". " {
                return None;
            }
            let (day, numeral) = self.scan_day(text.skip_phrase(end, The))?;
            if text.has_class_at(numeral.end, Meridiem | CountNoun | Oclock) {
                return None;
            }
            return Some(self.resolve_year(start, month, day, numeral.end));
        }
        let marker = text.match_phrase(start, DayMarker | The);
        let index = marker.map_or(start, |marker| marker.end);
        let (day, Numeral { is_ordinal, end, .. }) = self.scan_day(index)?;
        let month_index = text.skip_phrase(end, Of);
        if !text.is_boundary(end)
            && let Some((month, end)) = self.scan_month(month_index)
        {
            return Some(self.resolve_year(start, month, day, end));
        }
        if let Some((months, end)) = text.match_numbered_phrase(month_index, MonthOffset) {
            return Some((self.resolve_day_in_month(months, day), end));
        }
        let has_day_marker = marker.is_some_and(|marker| marker.has_class(DayMarker)) || is_after_weekday;
        let is_numeric = text.is_kind(index, TextTokenKind::Number);
        let is_date_expected =
            self.mode == ParseMode::Answer && matches!(self.expected_type, ValueType::Date | ValueType::Datetime);
        let is_day = match (is_ordinal, is_numeric) {
            (true, true) => marker.is_some() || has_day_marker || is_date_expected,
            (true, false) => marker.is_some() && (is_date_expected || text.match_phrase_before(start, On).is_some()),
            (false, _) => has_day_marker && !text.has_class_at(index, Article),
        };
        let is_standalone = !self.is_noun_at(end)
            && !text.has_class_at(end, Pronoun)
            && (is_ordinal || self.scan_time(index).is_none());
        if !is_day || !is_standalone {
            return None;
        }
        // "El 21 del 3" continues in a form that is not parsed.
        let is_complete = month_index == end || self.get_numeral(month_index).is_none();
        let date = if is_complete { self.find_nearest_day(start, day) } else { None };
        Some((date, end))
    }

    /// Returns the next date with this `day` of the month, or the previous one if the clause is in the past tense.
    fn find_nearest_day(&self, index: usize, day: i32) -> Option<Date> {
        let is_past = self.is_in_past(index)?;
        let step = if is_past { -1 } else { 1 };
        let mut dates = (0..3).filter_map(|months| self.resolve_day_in_month(months * step, day));
        dates.find(|date| if is_past { *date <= self.get_today() } else { *date >= self.get_today() })
    }

    fn scan_month(&self, index: usize) -> Option<(i32, usize)> {
        let month = self.text.match_phrase(index, Month | NotMonth)?;
        Some((month.entry.get_number(Month)?, month.end))
    }

    /// Returns a day of the month, and the numeral that it was parsed from.
    fn scan_day(&self, index: usize) -> Option<(i32, Numeral)> {
        let numeral = self.get_numeral(index)?;
        Some((numeral.as_integer().filter(|day| (1..=99).contains(day))?, numeral))
    }

    fn resolve_day_in_month(&self, months: i32, day: i32) -> Option<Date> {
        let first = self.get_today().first_of_month().checked_add(Span::new().try_months(months).ok()?).ok()?;
        build_date(first.year().into(), first.month().into(), day)
    }

    fn resolve_year(&self, start: usize, month: i32, day: i32, end: usize) -> (Option<Date>, usize) {
        let index = self.text.skip_phrase(end, Of);
        let explicit_year = self
            .get_cardinal(index)
            .and_then(|year| Some((year.as_integer().filter(|year| (1900..2200).contains(year))?, year.end)));
        let scan_relative_year = || {
            self.text
                .match_numbered_phrase(index, YearOffset)
                .map(|(years, end)| (i32::from(self.get_today().year()) + years, end))
        };
        match explicit_year.or_else(scan_relative_year) {
            Some((year, end)) => (build_date(year, month, day), end),
            None => (self.find_nearest_date(start, month, day), end),
        }
    }

    /// Returns the next date with this `month` and `day`, or the previous one if the clause is in the past tense.
    fn find_nearest_date(&self, index: usize, month: i32, day: i32) -> Option<Date> {
        let today = self.get_today();
        let year = i32::from(self.get_today().year());
        let iter_dates = || (year - 1..=year + 1).filter_map(|year| build_date(year, month, day));
        let previous_date = iter_dates().rfind(|date| *date <= today);
        if self.is_in_past(index)? {
            return previous_date;
        }
        let is_recent = previous_date.is_some_and(|previous_date| {
            previous_date < today && add_days(previous_date, AMBIGUOUS_YEAR_WINDOW_DAYS) >= Some(today)
        });
        iter_dates().find(|date| *date >= today && !is_recent)
    }

    fn scan_numeric_date(&self, index: usize) -> DateMatch {
        if !self.text.is_kind(index, TextTokenKind::Number) {
            return None;
        }
        let token = self.text.get_word(index);
        let separator = token.chars().find(|c| matches!(c, '/' | '-' | '.'))?;
        // Each part is a number and its digit count.
        let parts: Vec<(i32, usize)> =
            token.split(separator).map(|part| Some((part.parse().ok()?, part.len()))).collect::<Option<_>>()?;
        let date = match parts[..] {
            [(year, 4), (month, ..=2), (day, ..=2)] => build_date(year, month, day),
            [(first, ..=2), (second, ..=2), (year, digit_count @ (2 | 4))] => {
                // A two-digit year resolves to the latest matching year that is at most 20 years ahead.
                let max_year = i32::from(self.get_today().year()) + 20;
                let year = if digit_count == 2 { max_year - (max_year - year).rem_euclid(100) } else { year };
                self.resolve_month_and_day(first, second).and_then(|(month, day)| build_date(year, month, day))
            }
            [(first, ..=2), (second, ..=2)] if separator == '/' => self
                .resolve_month_and_day(first, second)
                .and_then(|(month, day)| self.find_nearest_date(index, month, day)),
            _ => return None,
        };
        Some((date, index + 1))
    }

    fn resolve_month_and_day(&self, first: i32, second: i32) -> Option<(i32, i32)> {
        let locale = self.context.locale;
        if first > 12 || first == second {
            Some((second, first))
        } else if second > 12 {
            Some((first, second))
        } else if locale.language() == "en" && locale.region().is_none() {
            None
        } else {
            Some(if locale.is_day_first() { (second, first) } else { (first, second) })
        }
    }
}

fn build_date(year: i32, month: i32, day: i32) -> Option<Date> {
    Date::new(year.try_into().ok()?, month.try_into().ok()?, day.try_into().ok()?).ok()
}

fn add_days(date: Date, days: i32) -> Option<Date> {
    date.checked_add(Span::new().try_days(days).ok()?).ok()
}
