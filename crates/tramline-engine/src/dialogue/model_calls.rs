//! Requests a model's interpretation of a message and applies the result. The model only selects among candidates that
//! code supplied, and its output never confirms a write.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use tramline_nlu::{ControlIntent, IntentMatches, ParseMode};
use tramline_types::{
    language::SystemMessage,
    model_call::{DispatchCommand, DispatchRequest, IntakeRequest, IntakeResult, IntakeTarget},
    trace::{AnswerMethod, RepairKind},
    value::{Value, ValueType},
};

use super::{DialogueResult, Effect, TurnProcessor, prompt_state::BuiltinPrompt};
use crate::interpreter::OpenQuestion;

const MAX_SHORTLIST_PROCEDURES: usize = 10;
/// Maximum number of recent answers that a `dispatch` prompt lists as changeable.
const MAX_CHANGEABLE_ANSWERS: usize = 8;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum PendingModelCall {
    Message {
        text: String,
        #[serde(rename = "written")]
        sent_at: Timestamp,
        shortlist: Vec<String>,
    },
    Volunteered {
        text: String,
        replacing: Option<Value>,
    },
}

/// Model calls made for this customer in the 24 hours starting at `since`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct ModelQuota {
    since: Timestamp,
    #[serde(rename = "spent")]
    used_count: u32,
}

impl TurnProcessor<'_> {
    pub(super) fn can_call_model(&self) -> bool {
        let ModelQuota { since, used_count } = self.state.model_quota;
        let has_quota =
            used_count < self.context.business.limits.model_calls_per_customer_per_day || self.has_day_elapsed(since);
        self.context.has_model
            && has_quota
            && !self.state.get_active_run().is_some_and(|run| run.is_model_free(&self.build_run_context()))
    }

    fn has_day_elapsed(&self, start: Timestamp) -> bool {
        self.context.now.duration_since(start) >= SignedDuration::from_hours(24)
    }

    /// Returns false and consumes no quota if model calls are not allowed.
    pub(super) fn try_consume_model_quota(&mut self, call_count: u32) -> bool {
        if !self.can_call_model() {
            return false;
        }
        if self.has_day_elapsed(self.state.model_quota.since) {
            self.state.model_quota = ModelQuota { since: self.context.now, used_count: 0 };
        }
        self.state.model_quota.used_count += call_count;
        true
    }

    /// Queues a model call for `text` if a model is available and the text has content to interpret.
    pub(super) fn request_model_call(
        &mut self,
        text: &str,
        matches: &IntentMatches,
        sent_at: Timestamp,
    ) -> DialogueResult<bool> {
        let is_plain_reply = || {
            self.state.tasks.is_empty()
                && (tramline_nlu::parse_yes_no(text).is_some() || !tramline_nlu::has_content(text))
        };
        if !self.can_call_model() || matches.is_exact || !text.contains(char::is_alphabetic) || is_plain_reply() {
            return Ok(false);
        }
        let live_procedures = self.context.live_procedures;
        let unranked = (0..live_procedures.procedures.len()).filter(|index| !matches.ranked.contains(index));
        let shortlist = matches
            .ranked
            .iter()
            .copied()
            .chain(unranked)
            .take(MAX_SHORTLIST_PROCEDURES)
            .filter_map(|index| live_procedures.get_name_at(index));
        let has_intake = self.get_open_question()?.is_some_and(|question| needs_intake(&question));
        self.try_consume_model_quota(1 + u32::from(has_intake));
        self.state.pending_model_call =
            Some(PendingModelCall::Message { text: text.to_owned(), sent_at, shortlist: shortlist.collect() });
        Ok(true)
    }

    pub(super) fn build_model_call_effect(&self) -> DialogueResult<Option<Effect>> {
        let Some(pending_call) = &self.state.pending_model_call else { return Ok(None) };
        let question = self.get_open_question()?;
        let build_intake = |question: &OpenQuestion, text: &str, sent_at, is_volunteered| IntakeRequest {
            question: question.to_text(),
            reply: text.to_owned(),
            expected: match &question.value_type {
                Some(value_type) => IntakeTarget::Value(value_type.clone()),
                None => IntakeTarget::Pick {
                    titles: question.options.iter().map(|option| option.title.clone()).collect(),
                    is_multi_select: question.is_multi_select,
                },
            },
            is_volunteered,
            sent_at: self.context.business.zone.to_datetime(sent_at),
        };
        let (text, sent_at, shortlist) = match pending_call {
            PendingModelCall::Message { text, sent_at, shortlist } => (text, *sent_at, shortlist),
            PendingModelCall::Volunteered { text, .. } => {
                let intake = question.map(|question| build_intake(&question, text, self.context.now, true));
                return Ok(Some(Effect::CallModel { dispatch: None, intake }));
            }
        };
        let answers = self.list_changeable_answers();
        let latest_answers = answers.into_iter().rev().take(MAX_CHANGEABLE_ANSWERS).rev();
        let describe_procedure = |name: &String| {
            let graph = &self.context.live_procedures.find_offered(name)?.graph;
            Some((
                name.clone(),
                graph.when.clone().unwrap_or_else(|| format!("{}: {}", graph.title, graph.phrases.join(", "))),
            ))
        };
        let prompt_lines: Vec<String> = self.build_prompt()?.lines.into_iter().map(|line| line.text).collect();
        let dispatch = DispatchRequest {
            message: text.clone(),
            question: (!prompt_lines.is_empty()).then(|| prompt_lines.join("\n")),
            answers: latest_answers.map(|answer| (answer.variable, answer.formatted)).collect(),
            procedures: shortlist.iter().filter_map(describe_procedure).collect(),
        };
        let intake = question.filter(needs_intake).map(|question| build_intake(&question, text, sent_at, false));
        Ok(Some(Effect::CallModel { dispatch: Some(dispatch), intake }))
    }

    pub(super) fn apply_model_result(
        &mut self,
        commands: Vec<DispatchCommand>,
        intake_result: Option<IntakeResult>,
    ) -> DialogueResult {
        let question = self.get_open_question()?;
        let value = question.as_ref().zip(intake_result).and_then(|(question, intake_result)| {
            match (intake_result, &question.value_type) {
                (IntakeResult::Picks(indexes), None) => question.get_selected_value(&indexes),
                // The model only extracts the digits. Code parses them into a phone number, as it does for typed input.
                (IntakeResult::Value(Value::Text(digits)), Some(value_type @ ValueType::Phone)) => self
                    .extract_value(&digits, value_type, ParseMode::Answer, self.context.now)
                    .map(|extracted| extracted.value),
                (IntakeResult::Value(value), Some(value_type)) => is_of_type(&value, value_type).then_some(value),
                _ => None,
            }
        });
        match self.state.pending_model_call.take() {
            Some(PendingModelCall::Message { text, shortlist, .. }) => {
                self.apply_dispatch_commands(commands, question.as_ref(), value, &text, &shortlist)
            }
            Some(PendingModelCall::Volunteered { replacing, .. }) => {
                let value =
                    value.filter(|value| Some(value.get_identity()) != replacing.as_ref().map(Value::get_identity));
                if let Some((question, value)) = question.zip(value) {
                    return self.apply_answer(&question, value, AnswerMethod::Volunteered).map(drop);
                }
                // The text had no value for this question, so no further model calls are spent on it.
                self.stop_volunteered_model_calls();
                Ok(())
            }
            None => Ok(()),
        }
    }

    fn stop_volunteered_model_calls(&mut self) {
        if let Some(volunteered) = self.state.tasks.last_mut().and_then(|task| task.volunteered.as_mut()) {
            volunteered.remaining_model_calls = 0;
        }
    }

    /// Applies the commands that affect the open question, then enqueues the requested procedures.
    fn apply_dispatch_commands(
        &mut self,
        commands: Vec<DispatchCommand>,
        question: Option<&OpenQuestion>,
        value: Option<Value>,
        text: &str,
        shortlist: &[String],
    ) -> DialogueResult {
        if commands.contains(&DispatchCommand::Handoff) {
            return self.handle_control_intent(ControlIntent::Handoff);
        }
        let active_procedure = self.state.get_active_run().map(|run| run.procedure.clone());
        let is_new = |name: &&String| shortlist.contains(name) && Some(*name) != active_procedure.as_ref();
        let requested_procedures = commands
            .iter()
            .filter_map(|command| if let DispatchCommand::Start(name) = command { Some(name) } else { None });
        let requested_procedures: Vec<&String> = requested_procedures.filter(is_new).collect();
        let is_answer = commands.is_empty()
            || commands.iter().any(|command| {
                matches!(command, DispatchCommand::Answer)
                    || matches!(command, DispatchCommand::Start(name) if Some(name) == active_procedure.as_ref())
            });
        let is_free_text = question.is_some_and(|question| question.value_type == Some(ValueType::Text));
        let value = if is_free_text { Some(Value::from_text(text)) } else { value };
        let change_command = commands.iter().find(|command| matches!(command, DispatchCommand::Change(_)));
        let other_command =
            commands.iter().find(|command| !matches!(command, DispatchCommand::Answer | DispatchCommand::Start(_)));

        let answer = if is_answer { question.zip(value) } else { None };
        match (change_command, answer, other_command) {
            (Some(DispatchCommand::Change(variable)), ..) => self.change_answer_by_name(variable, text)?,
            (_, Some((question, value)), _) => {
                if self.apply_answer(question, value, AnswerMethod::Model)?
                    && commands.contains(&DispatchCommand::OutOfScope)
                {
                    self.push_system_message(SystemMessage::OutOfScope);
                }
                self.stop_volunteered_model_calls();
            }
            (.., Some(DispatchCommand::Ambiguous(names))) if requested_procedures.is_empty() => {
                match names.iter().filter(is_new).take(3).cloned().collect::<Vec<_>>() {
                    names if names.is_empty() => self.handle_misunderstanding()?,
                    names => self.ask_disambiguation(names, text),
                }
            }
            (.., Some(command)) if requested_procedures.is_empty() || *command == DispatchCommand::Stop => {
                self.apply_repair_command(command, !requested_procedures.is_empty())?
            }
            _ if requested_procedures.is_empty() => {
                self.handle_unmatched_text(text, &self.context.live_procedures.intent_matcher.find_matches(text))?
            }
            _ => {}
        }
        for name in requested_procedures {
            self.enqueue_request(name.clone(), text.to_owned());
        }
        Ok(())
    }

    fn apply_repair_command(&mut self, command: &DispatchCommand, has_request: bool) -> DialogueResult {
        let intent = match command {
            // A model result alone never discards answers: the stop is confirmed first, or the run is suspended behind
            // the new request.
            DispatchCommand::Stop if self.state.get_active_run().is_some_and(|run| run.has_changeable_answers()) => {
                if !has_request {
                    self.record_repair(RepairKind::ConfirmStop);
                    self.open_builtin_prompt(BuiltinPrompt::ConfirmStop);
                }
                return Ok(());
            }
            DispatchCommand::OutOfScope => {
                self.record_repair(RepairKind::OutOfScope);
                self.push_system_message(SystemMessage::OutOfScope);
                return self.count_misunderstanding();
            }
            DispatchCommand::Chitchat => {
                self.record_repair(RepairKind::Chitchat);
                return self.count_misunderstanding();
            }
            DispatchCommand::Stop => ControlIntent::Stop,
            DispatchCommand::Back => ControlIntent::Back,
            DispatchCommand::Repeat => ControlIntent::Repeat,
            DispatchCommand::Wait => ControlIntent::Wait,
            DispatchCommand::Options => ControlIntent::Options,
            DispatchCommand::Refuse => ControlIntent::Refuse,
            _ => return self.handle_misunderstanding(),
        };
        self.handle_control_intent(intent)
    }
}

/// Free text needs no extraction, and a file, a location or a secret cannot be extracted from text by a model.
fn needs_intake(question: &OpenQuestion) -> bool {
    !matches!(question.value_type, Some(ValueType::Text | ValueType::File | ValueType::Location | ValueType::Secret))
}

fn is_of_type(value: &Value, value_type: &ValueType) -> bool {
    matches!(
        (value, value_type),
        (Value::Text(_), ValueType::Text | ValueType::Email)
            | (Value::Number(_), ValueType::Number)
            | (Value::Money(_), ValueType::Money)
            | (Value::YesNo(_), ValueType::YesNo)
            | (Value::Date(_), ValueType::Date)
            | (Value::Time(_), ValueType::Time)
            | (Value::Datetime(_), ValueType::Datetime)
            | (Value::Duration(_), ValueType::Duration)
    )
}
