//! Scans counts, money amounts and durations.

use rust_decimal::Decimal;
use tramline_types::value::Period;

use super::{
    ParseMode,
    entity::{EntityMatch, EntityScanner, EntityValue},
    numeral::Numeral,
    tokenizer::TextTokenKind,
    word_class::WordClass::*,
};

const SECONDS_PER_DAY: i32 = 86_400;

/// In volunteered text, a longer sequence of plain digits is a reference rather than a count.
const MAX_VOLUNTEERED_COUNT_DIGITS: usize = 3;

/// A currency name, symbol or code.
#[derive(Clone, Copy)]
struct CurrencyMatch {
    is_business_currency: bool,
    end: usize,
}

/// One count and its unit, such as "30 minutes".
struct PeriodComponent {
    /// `None` if the count is negative, too large, or not a whole number of the smallest unit.
    period: Option<Period>,
    /// The approximate length of the unit.
    unit_seconds: i32,
    end: usize,
}

impl EntityScanner<'_> {
    pub fn scan_number(&self, index: usize) -> EntityMatch {
        let text = self.text;
        let Some(numeral) = self.get_numeral(index) else {
            let is_numeric =
                text.is_kind(index, TextTokenKind::Number) || text.get_word(index).starts_with(char::is_numeric);
            return (is_numeric || text.has_class_at(index, Scale)).then_some((EntityValue::Number(None), index + 1));
        };
        if numeral.is_ordinal
            || (numeral.end == index + 1 && text.has_class_at(index, Pronoun | Article) && !self.is_one_a_count(index))
        {
            return None;
        }
        if self.mode == ParseMode::Volunteered && self.is_identifier_number(index) {
            return Some((EntityValue::Code, numeral.end));
        }
        let denominator = text.skip_phrase(text.skip_phrase(numeral.end, And), IndefiniteArticle | Article);
        if !text.is_boundary(numeral.end)
            && text.is_kind(denominator, TextTokenKind::Word)
            && self.get_numeral(denominator).is_some_and(|next| next.is_ordinal)
        {
            // "Two thirds", "one and a fifth".
            return Some((EntityValue::Number(None), numeral.end));
        }
        let end = text.match_adjacent_phrase(numeral.end, CountNoun).map_or(numeral.end, |unit| unit.end);
        Some((EntityValue::Number(self.apply_sign(index, numeral)), end))
    }

    /// Whether "one" or "una" at `index` is a count, rather than a pronoun or an article.
    fn is_one_a_count(&self, index: usize) -> bool {
        let text = self.text;
        let is_clause_end = text.is_boundary(text.skip_phrase(index + 1, Polite));
        let has_determiner = text.match_phrase_before(index, Determiner).is_some()
            || (index > 0
                && !text.is_boundary(index)
                && !text.is_filler(index - 1..index)
                && text.match_phrase_before(index - 1, Determiner).is_some());
        if has_determiner || text.has_class_at(index, Wait | Repeat) {
            false
        } else if text.match_adjacent_phrase(index + 1, CountNoun).is_some() {
            true
        } else if self.mode == ParseMode::Answer {
            is_clause_end || (text.has_class_at(index, Pronoun) && !text.has_class_at(index + 1, Of))
        } else {
            is_clause_end && (index == 0 || text.match_phrase_before(index, For | CorrectionMarker).is_some())
        }
    }

    fn is_identifier_number(&self, index: usize) -> bool {
        let text = self.text;
        let digits = self.text.get_word(index);
        let is_all_digits = digits.bytes().all(|byte| byte.is_ascii_digit());
        let is_street_address = !text.is_boundary(index + 1)
            && text.get_raw_token(index + 1).starts_with(char::is_uppercase)
            && self.is_noun_at(index + 1);
        let is_labeled = text.match_phrase_before(index, Identifier).is_some() && !self.is_noun_at(index + 1);
        is_labeled
            || (is_street_address && !text.has_class_at(index + 1, CountNoun))
            || (is_all_digits
                && (digits.len() > MAX_VOLUNTEERED_COUNT_DIGITS || (digits.len() > 1 && digits.starts_with('0'))))
    }

    /// Returns the signed value of `numeral`, or `None` if it follows a bare decimal separator, as in ".5".
    fn apply_sign(&self, index: usize, numeral: Numeral) -> Option<Decimal> {
        let gap = self.text.get_preceding_separator(index);
        let is_detached = index == 0 || gap.len() > 1;
        if is_detached && gap.ends_with(['.', ',']) && !gap.ends_with("..") {
            return None;
        }
        let is_negative = (gap.ends_with(['-', '−', '–'])
            && (is_detached || self.text.is_kind(index - 1, TextTokenKind::Symbol)))
            || self.text.match_phrase_before(index, Minus).is_some();
        Some(if is_negative { -numeral.value } else { numeral.value })
    }

    fn match_currency(&self, index: usize) -> Option<CurrencyMatch> {
        let text = self.text;
        let is_business_code = |code: &str| code.eq_ignore_ascii_case(self.context.currency);
        if let Some(phrase) = text.match_phrase(index, Currency) {
            let is_business_currency = phrase.entry.currency_codes.split(' ').any(is_business_code);
            Some(CurrencyMatch { is_business_currency, end: phrase.end })
        } else if index < text.len() && is_business_code(text.get_word(index)) {
            Some(CurrencyMatch { is_business_currency: true, end: index + 1 })
        } else {
            None
        }
    }

    /// Scans an amount with a currency before or after it.
    pub fn scan_money(&self, start: usize) -> EntityMatch {
        let leading_currency = self.match_currency(start);
        let index = leading_currency.map_or(start, |currency| currency.end);
        let numeral = self.get_cardinal(index)?;
        let trailing_currency =
            if self.text.is_boundary(numeral.end) { None } else { self.match_currency(numeral.end) };
        if leading_currency.is_none() && trailing_currency.is_none() {
            return None;
        }
        let is_business_currency =
            leading_currency.iter().chain(&trailing_currency).all(|currency| currency.is_business_currency);
        let is_start_unsigned = self.apply_sign(start, numeral) == Some(numeral.value);
        let amount = if is_business_currency && is_start_unsigned { self.apply_sign(index, numeral) } else { None };
        Some((EntityValue::Money(amount), trailing_currency.map_or(numeral.end, |currency| currency.end)))
    }

    pub fn scan_duration(&self, index: usize) -> EntityMatch {
        self.scan_period(index).map(|(period, end)| (EntityValue::Duration(period), end))
    }

    /// Sums components with decreasing units, as in "1 hour and 30 minutes". Returns the sum and the end index.
    pub fn scan_period(&self, index: usize) -> Option<(Option<Period>, usize)> {
        let PeriodComponent { period: mut total, mut unit_seconds, mut end } = self.scan_period_component(index)?;
        while let Some(component) = self.scan_period_component(self.text.skip_phrase(end, And))
            && component.unit_seconds < unit_seconds
        {
            total = total.and_then(|total| add_periods(total, component.period?));
            unit_seconds = component.unit_seconds;
            end = component.end;
        }
        // The minutes in "1h30" have no unit.
        if unit_seconds == 3600
            && self.text.is_joined(end)
            && let Some(minutes) = self.get_cardinal(end)
        {
            let minutes = minutes.as_integer().filter(|minutes| *minutes < 60);
            total = total.zip(minutes).map(|(total, minutes)| Period {
                seconds: total.seconds.saturating_add(i64::from(minutes) * 60),
                ..total
            });
            end += 1;
        }
        Some((total.filter(|total| total.to_span().is_some()), end))
    }

    fn scan_period_component(&self, index: usize) -> Option<PeriodComponent> {
        let text = self.text;
        if let Some((seconds, end)) =
            text.match_numbered_phrase(text.skip_phrase(index, IndefiniteArticle | Article), FixedDuration)
        {
            let period = if seconds < SECONDS_PER_DAY {
                Period::from_seconds(seconds.into())
            } else {
                Period::from_days(seconds / SECONDS_PER_DAY)
            };
            return Some(PeriodComponent { period: Some(period), unit_seconds: seconds, end });
        }
        let (mut count, mut end) = match self.get_cardinal(index) {
            Some(numeral) => (self.apply_sign(index, numeral)?, numeral.end),
            None => {
                let article = text.match_phrase(index, IndefiniteArticle)?;
                // The Spanish "a" means "to", so "a noite" is not a duration.
                if text.has_class_at(article.end, DayPart) || text.get_word(article.end).len() <= 1 {
                    return None;
                }
                (Decimal::ONE, article.end)
            }
        };
        let mut add_half = |end: &mut usize| {
            if let Some(half) = text.match_adjacent_phrase(*end, AndAHalf) {
                count = count.saturating_add(Decimal::new(5, 1));
                *end = half.end;
            }
        };
        add_half(&mut end);
        let unit = text.match_adjacent_phrase(end, Seconds | Months)?;
        end = unit.end;
        add_half(&mut end);
        let Some(unit_seconds) = unit.entry.get_number(Seconds) else {
            let unit_months = unit.entry.get_number(Months)?;
            let period = multiply_exactly(count, unit_months).map(|months| Period { months, ..Period::default() });
            return Some(PeriodComponent { period, unit_seconds: unit_months * 30 * SECONDS_PER_DAY, end });
        };
        let period = if unit_seconds >= SECONDS_PER_DAY && count.is_integer() {
            multiply_exactly(count, unit_seconds / SECONDS_PER_DAY).map(Period::from_days)
        } else {
            multiply_exactly(count, unit_seconds).map(|seconds| Period::from_seconds(seconds.into()))
        };
        Some(PeriodComponent { period, unit_seconds, end })
    }
}

/// Returns the product if it is a non-negative integer.
fn multiply_exactly(count: Decimal, unit_size: i32) -> Option<i32> {
    let product = count.checked_mul(unit_size.into())?;
    if product.is_integer() && product.is_sign_positive() { i32::try_from(product).ok() } else { None }
}

fn add_periods(left: Period, right: Period) -> Option<Period> {
    Some(Period {
        months: left.months.checked_add(right.months)?,
        days: left.days.checked_add(right.days)?,
        seconds: left.seconds.checked_add(right.seconds)?,
    })
}
