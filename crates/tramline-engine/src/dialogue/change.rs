//! Changes to earlier answers: identifies the answer to change, and rejects changes that would go back past a write.

use jiff::{SignedDuration, Timestamp};
use tramline_nlu::{IntentMatches, ParseMode};
use tramline_types::{language::SystemMessage, trace::RepairKind, value::ValueType};

use super::{DialogueResult, TurnProcessor, prompt_state::BuiltinPrompt, volunteered::VolunteeredText};
use crate::interpreter::ChangeableAnswer;

/// How long after a run ends a change request is still attributed to that run.
const LATE_CHANGE_WINDOW: SignedDuration = SignedDuration::from_hours(1);

impl TurnProcessor<'_> {
    pub(super) fn list_changeable_answers(&self) -> Vec<ChangeableAnswer> {
        self.state
            .get_active_run()
            .map(|run| run.list_changeable_answers(&self.build_run_context()))
            .unwrap_or_default()
    }

    /// Reopens the answers identified by `numbers`. `text` may contain their new values.
    pub(super) fn change_answers(&mut self, numbers: &[usize], text: &str) -> DialogueResult {
        let answers = self.list_changeable_answers().into_iter().filter(|answer| numbers.contains(&answer.number));
        let replacing: Vec<_> = answers.map(|answer| (answer.variable, answer.value)).collect();
        if replacing.is_empty() {
            return self.offer_changeable_answers(text.to_owned(), 0);
        }
        self.record_repair(RepairKind::Changed);
        self.state.misunderstanding_count = 0;
        if let Some(task) = self.state.tasks.last_mut() {
            task.volunteered =
                VolunteeredText::new(text, 1).map(|volunteered| VolunteeredText { replacing, ..volunteered });
        }
        self.with_active_run(|run, run_context| {
            run.change_answers(numbers, run_context);
            Ok(())
        })
    }

    pub(super) fn change_answer_by_name(&mut self, variable: &str, text: &str) -> DialogueResult {
        let numbers: Vec<usize> = self
            .list_changeable_answers()
            .iter()
            .filter(|answer| answer.variable == variable)
            .map(|answer| answer.number)
            .collect();
        if numbers.len() == 1 {
            self.change_answers(&numbers, text)
        } else {
            self.offer_changeable_answers(text.to_owned(), 0)
        }
    }

    pub(super) fn change_last_answer(&mut self) -> DialogueResult {
        let last_number = self.list_changeable_answers().last().map(|answer| answer.number);
        self.change_answers(last_number.as_slice(), "")
    }

    pub(super) fn offer_changeable_answers(&mut self, text: String, page: usize) -> DialogueResult {
        match &self.list_changeable_answers()[..] {
            [] if self.reject_change_after_write() => {}
            [] if self.state.tasks.is_empty() => self.repeat_prompt(),
            [] => {
                self.record_repair(RepairKind::NothingToChange);
                self.push_system_message(SystemMessage::NothingToChange);
                self.repeat_prompt();
            }
            [single_answer] => return self.change_answers(&[single_answer.number], &text),
            _ => {
                self.record_repair(RepairKind::WhichChange);
                self.open_builtin_prompt(BuiltinPrompt::WhichChange { page, text });
            }
        }
        Ok(())
    }

    /// Handles a change request that matches no answer given since the last write.
    pub(super) fn handle_unmatched_change(&mut self, text: &str) -> DialogueResult {
        let is_confirming = self.is_confirming();
        if !(is_confirming && self.state.get_active_run().is_some_and(|run| run.has_changeable_answers()))
            && self.reject_change_after_write()
        {
            return Ok(());
        }
        if self.state.tasks.is_empty() {
            self.handle_misunderstanding()
        } else {
            self.offer_changeable_answers(tramline_nlu::extract_correction(text).unwrap_or_default(), 0)
        }
    }

    /// Returns the confirmation text of the last run's write, if the run ended within `LATE_CHANGE_WINDOW`.
    pub(super) fn get_recent_write(&self) -> Option<&str> {
        let (confirmation, at) = self.state.last_write.as_ref()?;
        (self.context.now.duration_since(*at) < LATE_CHANGE_WINDOW).then_some(confirmation)
    }

    /// If a write has been made, reports it to the customer, offers a handoff and returns true.
    pub(super) fn reject_change_after_write(&mut self) -> bool {
        let confirmation = match self.state.get_active_run() {
            Some(run) => run.get_last_confirmation(),
            None => self.get_recent_write(),
        };
        let Some(confirmation) = confirmation.map(str::to_owned) else { return false };
        self.record_repair(RepairKind::TooLateToChange);
        self.push_system_message_with_values(SystemMessage::TooLateToChange, &[("done", &confirmation)]);
        self.open_builtin_prompt(BuiltinPrompt::OfferHandoff);
        true
    }

    /// Changes the answers that `text` names or gives a new value for. `correction` is the text after a marker such as
    /// "make it".
    pub(super) fn try_change_from_text(
        &mut self,
        correction: Option<&str>,
        text: &str,
        matches: &IntentMatches,
        sent_at: Timestamp,
    ) -> DialogueResult<bool> {
        let is_confirming = self.is_confirming();
        // At a confirmation, "1" is ambiguous between the first button and a quantity of one.
        let is_bare_number = !text.contains(char::is_alphabetic) && text.len() <= 2;
        if correction.is_none() && (matches.confident.is_some() || is_bare_number || tramline_nlu::is_addition(text)) {
            return Ok(false);
        }
        let value_text = correction.unwrap_or(text);
        let mut answers = self.list_changeable_answers();
        if correction.is_none() && !is_confirming {
            // A bare date, such as "Thursday" at a choice of times, can only be a new value for a date answer.
            let is_day = self
                .extract_value(text, &ValueType::Date, ParseMode::Volunteered, sent_at)
                .is_some_and(|day| day.remainder.is_empty());
            let may_change = |value_type: &Option<ValueType>| {
                value_type.is_none() || (is_day && *value_type == Some(ValueType::Date))
            };
            answers.retain(|answer| answer.question.as_ref().is_some_and(|question| may_change(&question.value_type)));
        }
        let value_matches = self.find_answers_with_new_value(&answers, value_text, correction.is_some(), sent_at);
        let name_matches = find_named_answers(&answers, value_text);
        let is_ambiguous = |answer: &&ChangeableAnswer| {
            value_matches
                .iter()
                .any(|other| other.number != answer.number && get_answer_type(other) == get_answer_type(answer))
        };
        let numbers: Vec<usize> = match (value_matches.iter().any(is_ambiguous), &name_matches[..]) {
            (false, _) if !value_matches.is_empty() => value_matches.iter().map(|answer| answer.number).collect(),
            (_, [single_answer]) if correction.is_some() && matches.confident.is_none() => vec![single_answer.number],
            (true, _) if correction.is_some() || is_confirming => {
                return self.offer_changeable_answers(value_text.to_owned(), 0).map(|()| true);
            }
            _ => return Ok(false),
        };
        self.change_answers(&numbers, value_text).map(|()| true)
    }

    pub(super) fn is_replacement_value(&self, text: &str, sent_at: Timestamp) -> bool {
        let answers = self.list_changeable_answers();
        let is_full_match = |answer: &&ChangeableAnswer| {
            let extracted = answer
                .question
                .as_ref()
                .and_then(|question| self.parse_answer(question, text, ParseMode::Volunteered, sent_at));
            extracted.is_some_and(|extracted| extracted.remainder.is_empty())
        };
        self.find_answers_with_new_value(&answers, text, false, sent_at).iter().any(is_full_match)
    }

    /// Returns the answers for which `text` contains a different value.
    fn find_answers_with_new_value<'a>(
        &self,
        answers: &'a [ChangeableAnswer],
        text: &str,
        has_correction_marker: bool,
        sent_at: Timestamp,
    ) -> Vec<&'a ChangeableAnswer> {
        let has_new_value = |answer: &&ChangeableAnswer| {
            let question = answer.question.as_ref().filter(|question| question.value_type != Some(ValueType::YesNo));
            let extracted = question.and_then(|question| {
                // After "make it", even "1500" is clearly a value, but "three" is still not a list position.
                let parse_as_answer = || {
                    self.parse_answer(question, text, ParseMode::Answer, sent_at)
                        .filter(|extracted| extracted.remainder.is_empty())
                };
                let is_quantity =
                    has_correction_marker && matches!(question.value_type, Some(ValueType::Number | ValueType::Money));
                self.parse_answer(question, text, ParseMode::Volunteered, sent_at)
                    .or_else(|| if is_quantity { parse_as_answer() } else { None })
            });
            extracted.is_some_and(|extracted| extracted.value.get_identity() != answer.value.get_identity())
        };
        answers.iter().filter(has_new_value).collect()
    }
}

/// Answers of the same type cannot be distinguished by their new value.
#[derive(PartialEq)]
enum AnswerType<'a> {
    Value(&'a ValueType),
    /// Picks share a type only if they bind the same variable, as in a loop.
    Pick(&'a str),
}

fn get_answer_type(answer: &ChangeableAnswer) -> AnswerType<'_> {
    match answer.question.as_ref().and_then(|question| question.value_type.as_ref()) {
        Some(value_type) => AnswerType::Value(value_type),
        None => AnswerType::Pick(&answer.variable),
    }
}

/// Returns the answers that `text` refers to by variable name, type name or formatted value.
fn find_named_answers<'a>(answers: &'a [ChangeableAnswer], text: &str) -> Vec<&'a ChangeableAnswer> {
    let normalize_words = |text: &str| {
        let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
        format!(" {} ", words.collect::<Vec<_>>().join(" ").to_lowercase())
    };
    let normalized_text = normalize_words(text);
    let is_named = |answer: &&ChangeableAnswer| {
        let type_name = match get_answer_type(answer) {
            AnswerType::Value(value_type) => value_type.to_string(),
            AnswerType::Pick(_) => String::new(),
        };
        [&answer.variable, &type_name, &answer.formatted]
            .into_iter()
            .any(|name| name.len() > 2 && normalized_text.contains(&normalize_words(name)))
    };
    answers.iter().filter(is_named).collect()
}
