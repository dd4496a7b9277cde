//! Handles control intents and messages that were not understood.

use tramline_nlu::{ControlIntent, IntentMatches};
use tramline_types::{
    language::SystemMessage,
    trace::{AnswerMethod, RepairKind, RunEndReason},
    value::{AbsenceReason, Value, ValueType},
};

use super::{DialogueResult, TurnProcessor, handoff::build_requested_handoff};
use crate::interpreter::RunError;

impl TurnProcessor<'_> {
    pub(super) fn handle_control_intent(&mut self, intent: ControlIntent) -> DialogueResult {
        let is_idle = self.state.tasks.is_empty();
        let (repair, message) = match intent {
            ControlIntent::Handoff => return Err(build_requested_handoff()),
            ControlIntent::Stop if !is_idle => {
                self.end_task(RunEndReason::Stopped);
                return Ok(());
            }
            ControlIntent::Back => return self.change_last_answer(),
            ControlIntent::Change => return self.offer_changeable_answers(String::new(), 0),
            ControlIntent::Stop if self.stop_waiting_run() || self.reject_change_after_write() => return Ok(()),
            ControlIntent::Wait if !is_idle => {
                self.record_repair(RepairKind::Waited);
                self.push_system_message(SystemMessage::TakeYourTime);
                return Ok(());
            }
            ControlIntent::Refuse | ControlIntent::DontKnow | ControlIntent::NoneOfThese if !is_idle => {
                return self.handle_refusal(intent);
            }
            ControlIntent::Help if !is_idle => (RepairKind::Helped, Some(SystemMessage::Help)),
            ControlIntent::Thanks if is_idle => (RepairKind::Chitchat, Some(SystemMessage::Welcome)),
            ControlIntent::Greeting | ControlIntent::Thanks => (RepairKind::Chitchat, None),
            _ => (RepairKind::Repeated, None),
        };
        self.record_repair(repair);
        if let Some(message) = message {
            self.push_system_message(message);
        }
        if matches!(intent, ControlIntent::Options | ControlIntent::Help)
            && self.get_open_question()?.is_some_and(|question| question.value_type.is_some())
        {
            self.push_format_hint()?;
        }
        self.repeat_prompt();
        Ok(())
    }

    fn handle_refusal(&mut self, intent: ControlIntent) -> DialogueResult {
        if let Some(question) = self.get_open_question()?
            && question.exits.contains(&AbsenceReason::NotKnown)
            && intent == ControlIntent::Refuse
        {
            return self.apply_answer(&question, Value::Absent(AbsenceReason::NotKnown), AnswerMethod::Code).map(drop);
        }
        self.record_repair(RepairKind::Refused);
        self.push_system_message(SystemMessage::Needed);
        self.count_misunderstanding()
    }

    /// Handles text that neither code nor a model could interpret.
    pub(super) fn handle_unmatched_text(&mut self, text: &str, matches: &IntentMatches) -> DialogueResult {
        if self.state.tasks.is_empty() || matches.is_exact {
            let procedures: Vec<String> = matches
                .candidates
                .iter()
                .filter_map(|index| self.context.live_procedures.get_name_at(*index))
                .collect();
            if !procedures.is_empty() {
                self.ask_disambiguation(procedures, if matches.is_exact { "" } else { text });
                return Ok(());
            }
        }
        if tramline_nlu::extract_correction(text).is_some()
            && (self.is_confirming()
                || self.state.get_active_run().is_some_and(|run| run.get_last_confirmation().is_some())
                || self.state.tasks.is_empty())
        {
            return self.handle_unmatched_change(text);
        }
        self.handle_misunderstanding()
    }

    pub(super) fn handle_misunderstanding(&mut self) -> DialogueResult {
        // No question is open for the customer, so this is not a failed answer.
        if self.state.is_waiting_for_staff() {
            self.repeat_prompt();
            return Ok(());
        }
        if self.state.tasks.is_empty() {
            self.record_repair(RepairKind::Unmatched);
        } else {
            self.record_repair(RepairKind::NotUnderstood);
            // Text sent before the question was shown is not an attempt to answer it.
            if self.state.prompt_state.is_sent() {
                self.push_system_message(SystemMessage::NotUnderstood);
                self.push_format_hint()?;
            }
        }
        self.count_misunderstanding()
    }

    /// Repeats the prompt, or hands off once `max_misunderstandings` is reached. The menu has no limit, because it
    /// offers a handoff.
    pub(super) fn count_misunderstanding(&mut self) -> DialogueResult {
        if !self.state.tasks.is_empty() && self.state.prompt_state.is_sent() {
            self.state.misunderstanding_count += 1;
            if self.state.misunderstanding_count >= self.context.business.limits.max_misunderstandings {
                self.output.lines.clear();
                let reason = "the customer was not understood";
                return Err(RunError::with_message(reason, SystemMessage::NotUnderstood, &self.build_run_context()));
            }
        }
        self.repeat_prompt();
        Ok(())
    }

    /// Tells the customer which answer format code can parse.
    fn push_format_hint(&mut self) -> DialogueResult {
        let is_confirming = self.is_confirming();
        let question = self.get_open_question()?;
        let message = match question.as_ref().map(|question| &question.value_type) {
            None if is_confirming => SystemMessage::ConfirmPlainly,
            Some(None) => SystemMessage::HintPick,
            Some(Some(ValueType::YesNo)) => SystemMessage::HintYesNo,
            Some(Some(ValueType::Number)) => SystemMessage::HintNumber,
            Some(Some(ValueType::Money)) => SystemMessage::HintMoney,
            Some(Some(ValueType::Date)) => SystemMessage::HintDate,
            Some(Some(ValueType::Time)) => SystemMessage::HintTime,
            Some(Some(ValueType::Datetime)) => SystemMessage::HintDatetime,
            Some(Some(ValueType::Duration)) => SystemMessage::HintDuration,
            Some(Some(ValueType::Email)) => SystemMessage::HintEmail,
            Some(Some(ValueType::Phone)) => SystemMessage::HintPhone,
            Some(Some(ValueType::File)) => SystemMessage::HintFile,
            Some(Some(ValueType::Location)) => SystemMessage::HintLocation,
            _ => return Ok(()),
        };
        let today = self.context.business.zone.to_datetime(self.context.now).date();
        let example = match question.map(|question| question.bounds) {
            Some([Some(Value::Date(min_date)), _]) if min_date > today => min_date,
            Some([_, Some(Value::Date(max_date))]) if max_date < today => max_date,
            _ => today,
        };
        self.push_system_message_with_values(message, &[("example", &example.to_string())]);
        Ok(())
    }
}
