//! Interprets a text message with code. Text that code cannot interpret goes to a model, or the prompt is repeated.

use jiff::Timestamp;
use tramline_nlu::{ControlIntent, Extracted, IntentMatches, ParseMode};
use tramline_types::{
    trace::AnswerMethod,
    value::{Secret, Value, ValueType},
};

use super::{
    DialogueResult, InboundEnvelope, InboundEvent, TurnProcessor, option_id::OptionAction, prompt_state::BuiltinPrompt,
    tasks::TaskStatus, volunteered::VolunteeredText,
};
use crate::interpreter::{OpenQuestion, PauseState};

impl InboundEnvelope {
    /// Returns the time that the message was sent, which is the reference time for "tomorrow".
    pub(super) fn get_sent_at(&self) -> Timestamp {
        let sent_at = if let InboundEvent::Message(message) = &self.event { message.sent_at } else { None };
        sent_at.unwrap_or(self.received_at)
    }
}

impl TurnProcessor<'_> {
    pub(super) fn update_language(&mut self, text: &str) {
        if let Some(language) = tramline_nlu::detect_language(text) {
            let is_default_language = self.context.business.languages.get(None).locale.language() == language;
            self.state.language = (!is_default_language).then(|| language.to_owned());
        }
    }

    pub(super) fn handle_text(&mut self, text: &str, envelope: &InboundEnvelope) -> DialogueResult {
        let text = text.trim();
        self.update_language(text);
        let intent = tramline_nlu::parse_control_intent(text);
        let matches = self.context.live_procedures.intent_matcher.find_matches(text);
        // An author's phrase takes precedence over a control intent with the same words, except that "stop" still stops
        // a run.
        let is_author_phrase = matches.is_exact
            && (self.state.tasks.is_empty() || !matches!(intent, Some(ControlIntent::Stop | ControlIntent::Back)));
        let intent = if is_author_phrase { None } else { intent };
        if let Some(action) = self.match_typed_option(text, intent)? {
            return self.handle_option(action, AnswerMethod::Code, envelope);
        }
        if intent != Some(ControlIntent::Repeat)
            && self.state.prompt_state.close_builtin_prompt().is_some()
            && self.is_between_tasks()
        {
            // The run under the built-in prompt has no open question yet, so only a request or a control intent
            // applies.
            if let Some(intent) = intent {
                return self.handle_control_intent(intent);
            }
            if !self.enqueue_matched_requests(text, &matches) {
                self.repeat_prompt();
            }
            return Ok(());
        }
        if intent.is_none()
            && let Some(task) = self.state.tasks.last_mut()
        {
            task.run.record_message(text);
        }
        let is_handled = match (self.get_open_question()?, self.state.get_active_run().map(|run| run.pause())) {
            (Some(question), _) => self.handle_question_reply(&question, text, intent, &matches, envelope)?,
            (None, Some(PauseState::Confirmation { .. })) => self.handle_confirmation_reply(text, intent, envelope)?,
            (None, Some(PauseState::Detail))
                if !matches.is_exact
                    && !self.is_knowledge_request(&matches)
                    && !intent.is_some_and(is_interrupting_intent) =>
            {
                if let Some(task) = self.state.tasks.last_mut() {
                    task.run.provide_detail(text.to_owned());
                }
                true
            }
            _ => false,
        };
        if is_handled {
            return Ok(());
        }
        if let Some(intent) = intent {
            return self.handle_control_intent(intent);
        }
        let correction = if matches.is_exact { None } else { tramline_nlu::extract_correction(text) };
        if (correction.is_none() && !matches.is_exact && self.try_repeat_loop(text, envelope.get_sent_at())?)
            || self.try_change_from_text(correction.as_deref(), text, &matches, envelope.get_sent_at())?
            || self.enqueue_matched_requests(text, &matches)
        {
            return Ok(());
        }
        if self.request_model_call(text, &matches, envelope.get_sent_at())? {
            return Ok(());
        }
        self.handle_unmatched_text(text, &matches)
    }

    /// Returns the displayed option that `text` selects, excluding those that the question's own parser matches.
    fn match_typed_option(&self, text: &str, intent: Option<ControlIntent>) -> DialogueResult<Option<OptionAction>> {
        if self.state.tasks.is_empty() && !self.state.prompt_state.has_builtin_prompt() {
            return Ok(None);
        }
        let prompt = self.build_prompt()?;
        let normalize_title = |title: &str| title.trim_matches(|c: char| !c.is_alphanumeric()).to_lowercase();
        let normalized_text = normalize_title(text);
        let listed_options =
            if intent.is_some() || self.state.prompt_state.has_builtin_prompt() { &prompt.options[..] } else { &[] };
        // "Yes?" is a question, so only `parse_confirmation` may accept a yes that contains a question mark.
        let title_match = listed_options.iter().chain(&prompt.navigation_options).find(|option| {
            !normalized_text.is_empty()
                && normalize_title(&option.title) == normalized_text
                && !(option.action == OptionAction::Yes && text.contains(['?', '¿']))
        });
        let intent_match = prompt.navigation_options.iter().find(|option| {
            matches!(
                (intent, &option.action),
                (
                    Some(ControlIntent::More),
                    OptionAction::Page(_) | OptionAction::MenuPage(_) | OptionAction::ChangePage(_)
                ) | (Some(ControlIntent::Done), OptionAction::Done)
                    | (Some(ControlIntent::NoneOfThese), OptionAction::NoneOfThese)
                    | (Some(ControlIntent::DontKnow), OptionAction::DontKnow)
            )
        });
        // "Any extras?" can be answered with a no, which must not select an option such as "No excess".
        let negative_match = prompt.navigation_options.iter().find(|option| {
            option.action == OptionAction::NoneOfThese
                && self.state.prompt_state.selected_indexes().is_empty()
                && (intent == Some(ControlIntent::Done)
                    || (intent.is_none() && tramline_nlu::parse_confirmation(text, "") == Some(false)))
                && !prompt.options.iter().any(|listed_option| normalize_title(&listed_option.title) == normalized_text)
                && matches!(self.get_open_question(), Ok(Some(OpenQuestion { is_multi_select: true, .. })))
        });
        if let Some(option) = title_match.or(intent_match).or(negative_match) {
            return Ok(Some(option.action.clone()));
        }
        Ok(match (self.state.prompt_state.builtin_prompt(), intent) {
            (Some(BuiltinPrompt::WhichCancel), None) => {
                let confirmation = prompt.lines.first().map(|line| line.text.as_str()).unwrap_or_default();
                tramline_nlu::parse_confirmation(text, confirmation)
                    .map(|is_yes| if is_yes { OptionAction::Yes } else { OptionAction::No })
            }
            (Some(BuiltinPrompt::ConfirmStop), None) => tramline_nlu::parse_yes_no(text)
                .map(|is_yes| if is_yes { OptionAction::Stop } else { OptionAction::Continue }),
            (Some(BuiltinPrompt::OfferHandoff), None) => tramline_nlu::parse_yes_no(text)
                .map(|is_yes| if is_yes { OptionAction::Handoff } else { OptionAction::Continue }),
            (Some(builtin_prompt), None) => {
                let mut options: Vec<_> = prompt.options.iter().collect();
                let mut page_range = prompt.page_range.clone();
                if page_range == (0..options.len()) {
                    options.extend(&prompt.navigation_options);
                    page_range.end = options.len();
                }
                let titles: Vec<&str> = options.iter().map(|option| option.title.as_str()).collect();
                let extracted = tramline_nlu::match_option(text, &titles, page_range.clone(), ParseMode::Answer)
                    .filter(|extracted| extracted.remainder.is_empty());
                // One word shared with a title is insufficient in the full menu, which requires an option number.
                let matches_by_word =
                    || tramline_nlu::match_option(text, &titles, page_range, ParseMode::Volunteered).is_some();
                match extracted {
                    Some(_) if matches!(builtin_prompt, BuiltinPrompt::Menu { .. }) && matches_by_word() => None,
                    Some(extracted) => options.get(extracted.value).map(|option| option.action.clone()),
                    None => None,
                }
            }
            _ => None,
        })
    }

    fn is_between_tasks(&self) -> bool {
        self.state.tasks.last().is_some_and(|task| task.status != TaskStatus::Running)
    }

    fn handle_question_reply(
        &mut self,
        question: &OpenQuestion,
        text: &str,
        intent: Option<ControlIntent>,
        matches: &IntentMatches,
        envelope: &InboundEnvelope,
    ) -> DialogueResult<bool> {
        if question.value_type == Some(ValueType::Text) {
            let is_other_intent = intent.is_some_and(is_interrupting_intent)
                || (matches.is_exact && self.is_other_procedure_request(matches))
                || self.is_knowledge_request(matches);
            let is_ambiguous =
                self.can_call_model() && (tramline_nlu::is_question(text) || self.is_other_procedure_request(matches));
            let is_change = tramline_nlu::extract_correction(text)
                .is_some_and(|correction| self.is_replacement_value(&correction, envelope.get_sent_at()));
            return if text.is_empty() || is_other_intent || is_ambiguous || is_change {
                Ok(false)
            } else {
                self.apply_extracted_answer(
                    question,
                    Extracted { value: Value::from_text(text), remainder: String::new() },
                )
            };
        }
        if question.value_type == Some(ValueType::YesNo) && intent == Some(ControlIntent::Done) {
            return self
                .apply_extracted_answer(question, Extracted { value: Value::YesNo(false), remainder: String::new() });
        }
        if intent.is_some_and(|intent| is_interrupting_intent(intent) || question.value_type != Some(ValueType::YesNo))
        {
            return Ok(false);
        }
        if let Some(extracted) = self.parse_answer(question, text, ParseMode::Answer, envelope.get_sent_at())
            && (extracted.remainder.is_empty()
                || (!self.is_other_procedure_request(matches) && self.extract_requests(text).is_empty()))
        {
            return self.apply_extracted_answer(question, extracted);
        }
        // The message may contain both an answer and a request.
        let (requests, other_clauses): (Vec<_>, Vec<_>) =
            self.classify_clauses(text).into_iter().partition(|clause| clause.request.is_some());
        let mut answers = other_clauses
            .iter()
            .filter_map(|clause| self.parse_answer(question, clause.text, ParseMode::Answer, envelope.get_sent_at()));
        let (Some(extracted), None) = (answers.next(), answers.next()) else { return Ok(false) };
        if requests.is_empty() {
            return Ok(false);
        }
        self.apply_extracted_answer(question, extracted)?;
        for request in requests.into_iter().filter_map(|clause| clause.request) {
            self.enqueue_request(request.procedure, request.text);
        }
        Ok(true)
    }

    fn apply_extracted_answer(&mut self, question: &OpenQuestion, extracted: Extracted<Value>) -> DialogueResult<bool> {
        if self.apply_answer(question, extracted.value, AnswerMethod::Code)?
            && let Some(task) = self.state.tasks.last_mut()
            && let Some(volunteered) = VolunteeredText::from_answer_remainder(&extracted.remainder)
        {
            task.volunteered = Some(volunteered);
        }
        Ok(true)
    }

    /// Only code parses a secret, so any text other than an escape phrase is treated as the secret.
    pub(super) fn handle_secret_reply(&mut self, text: &str, envelope: &InboundEnvelope) -> DialogueResult {
        if self.state.prompt_state.has_builtin_prompt()
            && let Some(action) = self.match_typed_option(text, tramline_nlu::parse_control_intent(text))?
        {
            return self.handle_option(action, AnswerMethod::Code, envelope);
        }
        self.state.prompt_state.close_builtin_prompt();
        let question = match self.get_open_question()? {
            Some(question) if !self.is_secret_escape_phrase(text) => question,
            _ => return self.handle_text(text, envelope),
        };
        if text.trim().is_empty() {
            return self.handle_misunderstanding();
        }
        self.apply_answer(&question, Value::Secret(Secret::new(text.trim())), AnswerMethod::Code).map(drop)
    }

    pub(super) fn is_secret_escape_phrase(&self, text: &str) -> bool {
        !text.contains(char::is_numeric)
            && (tramline_nlu::parse_control_intent(text).is_some()
                || self.context.live_procedures.intent_matcher.find_matches(text).is_exact)
    }

    /// An edited message changes an earlier answer if possible. It never answers the open question.
    pub(super) fn handle_edit(&mut self, text: &str, envelope: &InboundEnvelope) -> DialogueResult {
        self.state.prompt_state.close_builtin_prompt();
        let matches = self.context.live_procedures.intent_matcher.find_matches(text);
        if !self.try_change_from_text(Some(text), text, &matches, envelope.get_sent_at())?
            && !self.enqueue_matched_requests(text, &matches)
        {
            self.repeat_prompt();
        }
        Ok(())
    }
}

/// Whether `intent` controls the conversation even when any text would be a valid answer.
fn is_interrupting_intent(intent: ControlIntent) -> bool {
    use ControlIntent::*;
    matches!(intent, Stop | Handoff | Back | Repeat | Wait | Options | Refuse | Change | Help | Greeting)
}
