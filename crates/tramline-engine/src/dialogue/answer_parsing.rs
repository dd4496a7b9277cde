//! Parses text as the answer to one question, without a model.

use jiff::Timestamp;
use tramline_nlu::{Extracted, OptionText, ParseMode, StemRule};
use tramline_types::value::{Period, Value, ValueType};

use super::TurnProcessor;
use crate::interpreter::{OpenQuestion, add_period};

impl TurnProcessor<'_> {
    pub(super) fn parse_answer(
        &self,
        question: &OpenQuestion,
        text: &str,
        mode: ParseMode,
        sent_at: Timestamp,
    ) -> Option<Extracted<Value>> {
        if let Some(value_type) = &question.value_type {
            let extracted = self.extract_value(text, value_type, mode, sent_at)?;
            return match (&extracted.value, &question.bounds[0]) {
                // With a minimum date of 31 March, "the 2nd" is in April.
                (Value::Date(day), Some(Value::Date(min_date)))
                    if day < min_date && self.is_day_of_month(text, mode) =>
                {
                    let reference_time = self.context.business.zone.to_timestamp(min_date.at(12, 0, 0, 0)).ok()?;
                    self.extract_value(text, value_type, mode, reference_time)
                }
                _ => Some(extracted),
            };
        }
        let options: Vec<OptionText> = question
            .options
            .iter()
            .map(|option| OptionText { title: &option.title, detail: option.detail.as_deref() })
            .collect();
        let page_range =
            if matches!(mode, ParseMode::Answer) { self.get_page_range(question) } else { 0..options.len() };
        let (indexes, remainder) = if question.is_multi_select {
            let extracted = tramline_nlu::match_options(text, &options, page_range, mode)?;
            (
                self.state.prompt_state.selected_indexes().iter().copied().chain(extracted.value).collect(),
                extracted.remainder,
            )
        } else if mode == ParseMode::Answer
            && options.len() == 1
            && tramline_nlu::parse_confirmation(text, "") == Some(true)
        {
            (vec![0], String::new())
        } else {
            // A date or time that is not offered must not match an option that merely shares a word with it.
            let extracted = match self.match_temporal_option(question, text, mode, sent_at) {
                Some(extracted) if !options.iter().any(|option| option.title.eq_ignore_ascii_case(text)) => extracted?,
                _ => tramline_nlu::match_option(text, &options, page_range, mode)?,
            };
            (vec![extracted.value], extracted.remainder)
        };
        Some(Extracted { value: question.get_selected_value(&indexes)?, remainder })
    }

    /// Parses a new value for an earlier answer. If `old_value` is 14 March, "the 15th" is also in March.
    pub(super) fn parse_replacement(
        &self,
        question: &OpenQuestion,
        text: &str,
        old_value: &Value,
    ) -> Option<Extracted<Value>> {
        let mode = if question.value_type.is_some() { ParseMode::Answer } else { ParseMode::Volunteered };
        let mut extracted = self.parse_answer(question, text, mode, self.context.now)?;
        if let (Value::Date(old_date), Value::Date(new_date)) = (old_value, &mut extracted.value)
            && self.is_day_of_month(text, mode)
        {
            *new_date = old_date.with().day(new_date.day()).build().ok()?;
        }
        Some(extracted)
    }

    /// Only a bare day of the month parses to the same day of a different month when the reference time is 40 days
    /// later.
    fn is_day_of_month(&self, text: &str, mode: ParseMode) -> bool {
        let parse_after_days = |days| {
            self.extract_value(text, &ValueType::Date, mode, add_period(self.context.now, Period::from_days(days)))
        };
        matches!(
            [0, 40].map(|days| parse_after_days(days).map(|extracted| extracted.value)),
            [Some(Value::Date(now)), Some(Value::Date(later))] if later.day() == now.day() && later.month() != now.month()
        )
    }

    /// Whether `text` has content left after removing the values that code extracts and the words that request the
    /// procedure.
    pub(super) fn has_unparsed_content(&self, text: &str) -> bool {
        let strip_value = |text: String, value_type| {
            self.extract_value(&text, &value_type, ParseMode::Volunteered, self.context.now)
                .map_or(text, |extracted| extracted.remainder)
        };
        let remainder = [ValueType::Email, ValueType::Date, ValueType::Time, ValueType::Number]
            .into_iter()
            .fold(text.to_owned(), strip_value);
        let graph = self.state.get_active_run().and_then(|run| self.context.graphs.get_graph(&run.version));
        let header_lines = graph.iter().flat_map(|graph| graph.phrases.iter().chain([&graph.title]).chain(&graph.when));
        let to_stem = |word: &str| {
            let word = word.to_lowercase();
            tramline_nlu::stem_word(word.trim_matches(|c: char| !c.is_alphanumeric()), StemRule::TrailingS).to_owned()
        };
        let request_stems: Vec<String> = header_lines.flat_map(|line| line.split_whitespace()).map(to_stem).collect();
        tramline_nlu::has_content(
            &remainder
                .split_whitespace()
                .filter(|word| !request_stems.contains(&to_stem(word)))
                .collect::<Vec<_>>()
                .join(" "),
        )
    }

    pub(super) fn extract_value(
        &self,
        text: &str,
        value_type: &ValueType,
        mode: ParseMode,
        sent_at: Timestamp,
    ) -> Option<Extracted<Value>> {
        let business = self.context.business;
        let parse_context = tramline_nlu::ParseContext {
            locale: &self.get_language().locale,
            sent_at: &sent_at.to_zoned_datetime(business.zone.clone()),
            currency: &business.currency,
            phone: self.state.customer.phone.as_deref(),
        };
        tramline_nlu::extract_value(text, value_type, mode, &parse_context)
    }

    /// Matches text such as "2pm" or "tomorrow" against options that are dates or times. Returns `None` if `text`
    /// contains no date or time, and `Some(None)` if it contains one that does not match exactly one option.
    fn match_temporal_option(
        &self,
        question: &OpenQuestion,
        text: &str,
        mode: ParseMode,
        sent_at: Timestamp,
    ) -> Option<Option<Extracted<usize>>> {
        let option_values: Vec<&Value> =
            question.options.iter().map(|option| option.temporal_value.as_ref()).collect::<Option<_>>()?;
        // "2" and "the second" are list positions.
        let titles = vec![""; option_values.len()];
        if tramline_nlu::match_option(text, &titles, 0..titles.len(), mode).is_some() {
            return None;
        }
        let mut candidate_types =
            [ValueType::Datetime, ValueType::Date, ValueType::Time].into_iter().filter(|value_type| {
                matches!(
                    (option_values.first(), value_type),
                    (Some(Value::Datetime(_)), _)
                        | (Some(Value::Date(_)), ValueType::Date)
                        | (Some(Value::Time(_)), ValueType::Time)
                )
            });
        // "8:30" could be a.m. or p.m., but the options may allow only one.
        let parse_with_meridiem = |meridiem| {
            self.extract_value(&format!("{text} {meridiem}"), &ValueType::Time, mode, sent_at)
                .filter(|extracted| extracted.remainder.is_empty())
        };
        let exact_match = candidate_types.find_map(|value_type| self.extract_value(text, &value_type, mode, sent_at));
        let candidates: Vec<Extracted<Value>> = match exact_match {
            Some(candidate) => vec![candidate],
            None if mode == ParseMode::Answer => ["am", "pm"].into_iter().filter_map(parse_with_meridiem).collect(),
            None => return None,
        };
        let remainder = candidates.first()?.remainder.clone();
        let zone = &self.context.business.zone;
        let matches_option = |candidate: &Value, option_value: &Value| match (option_value, candidate) {
            (Value::Datetime(option_value), Value::Date(day)) => zone.to_datetime(*option_value).date() == *day,
            (Value::Datetime(option_value), Value::Time(time)) => zone.to_datetime(*option_value).time() == *time,
            _ => option_value == candidate,
        };
        let mut matching_options = option_values.iter().enumerate().filter(|(_, option_value)| {
            candidates.iter().any(|candidate| matches_option(&candidate.value, option_value))
        });
        match (matching_options.next(), matching_options.next()) {
            (Some((index, _)), None) => Some(Some(Extracted { value: index, remainder })),
            _ => Some(None),
        }
    }
}
