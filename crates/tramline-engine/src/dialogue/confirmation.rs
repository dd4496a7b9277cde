//! Decides whether a yes confirms the open writes. No other dialogue module confirms, declines or reopens them.
//!
//! Each condition has one owner:
//!
//! - `Run`: the frozen writes, their expiry, and the question number that a tapped option must carry.
//! - `PromptState`: whether the confirmation was visible when a yes was typed.
//! - `BackgroundTaskState`: whether the customer has seen a confirmation that was sent unprompted.
//! - `EventQueue`: whether a later event preempts the yes.

use tramline_nlu::{ControlIntent, StemRule};
use tramline_types::{
    language::SystemMessage,
    message::{Message, MessageContent},
    trace::{AnswerMethod, RepairKind, TraceEvent},
};

use super::{
    DialogueResult, InboundEnvelope, InboundEvent, TurnProcessor,
    option_id::{OptionAction, ParsedOptionId},
    prompt_state::BuiltinPrompt,
};
use crate::interpreter::{ConfirmationResult, Run, RunError};

impl TurnProcessor<'_> {
    pub(super) fn is_confirming(&self) -> bool {
        self.state.get_active_run().is_some_and(Run::is_confirming)
    }

    /// Returns whether `text` was handled as a reply to the open confirmation.
    pub(super) fn handle_confirmation_reply(
        &mut self,
        text: &str,
        intent: Option<ControlIntent>,
        envelope: &InboundEnvelope,
    ) -> DialogueResult<bool> {
        let confirmation =
            self.with_active_run(|run, run_context| run.get_confirmation_text(&run_context.base))?.unwrap_or_default();
        if intent == Some(ControlIntent::Stop) && has_shared_stop_verb(text, &confirmation) {
            self.record_repair(RepairKind::WhichCancel);
            self.count_misunderstanding()?;
            self.open_builtin_prompt(BuiltinPrompt::WhichCancel);
            return Ok(true);
        }
        match tramline_nlu::parse_confirmation(text, &confirmation) {
            Some(true) => self.handle_yes(AnswerMethod::Code, envelope)?,
            Some(false)
                if !matches!(
                    intent,
                    Some(ControlIntent::Wait | ControlIntent::Change | ControlIntent::Back | ControlIntent::Stop)
                ) =>
            {
                self.handle_no()?
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Handles a yes to the open confirmation. A typed yes must have been sent while the confirmation was visible.
    pub(super) fn handle_yes(&mut self, method: AnswerMethod, envelope: &InboundEnvelope) -> DialogueResult {
        if envelope.is_voice_transcript() {
            return self.reject_voice_confirmation();
        }
        if method != AnswerMethod::Tap && !self.state.prompt_state.accepts_typed_yes(envelope) {
            self.repeat_confirmation(RepairKind::UncountedYes);
            return Ok(());
        }
        if !self.drain_duplicate_confirmations()? {
            self.repeat_confirmation(RepairKind::Preempted);
            return Ok(());
        }
        self.state.misunderstanding_count = 0;
        let result =
            self.with_active_run(|run, run_context| run.confirm_writes(method, envelope.received_at, run_context))?;
        self.apply_confirmation_result(result);
        Ok(())
    }

    pub(super) fn handle_no(&mut self) -> DialogueResult {
        self.state.misunderstanding_count = 0;
        let result = self.with_active_run(|run, run_context| run.decline_writes(run_context))?;
        self.apply_confirmation_result(result);
        Ok(())
    }

    fn apply_confirmation_result(&mut self, result: ConfirmationResult) {
        if let ConfirmationResult::End(end_reason) = result {
            self.end_task(end_reason);
        }
    }

    fn repeat_confirmation(&mut self, repair: RepairKind) {
        self.record_repair(repair);
        // An unsent confirmation is sent without a notice. If more events are queued, they determine the reply.
        if self.state.prompt_state.is_sent() && self.state.queue.is_empty() {
            self.push_system_message(SystemMessage::ConfirmAgain);
        }
        self.repeat_prompt();
    }

    /// Handles events that arrived between a confirmation and the start of its write.
    pub(super) fn handle_preemption(&mut self, envelopes: Vec<InboundEnvelope>) -> DialogueResult {
        self.state.queue.push_events(envelopes);
        if !self.drain_duplicate_confirmations()? {
            if let Some(task) = self.state.tasks.last_mut() {
                task.run.reopen_confirmation();
            }
            self.repeat_confirmation(RepairKind::Preempted);
        }
        Ok(())
    }

    /// If the queue contains only duplicates of the same yes, consumes them and returns true.
    fn drain_duplicate_confirmations(&mut self) -> DialogueResult<bool> {
        self.drain_independent_requests();
        if self.state.queue.is_empty() {
            return Ok(true);
        }
        let run = self.state.get_active_run().ok_or_else(|| RunError::Internal("no run is in hand".into()))?;
        let confirmation = run.get_pending_write_text(&self.build_run_context())?.unwrap_or_default();
        let to_yes_event = |envelope: &InboundEnvelope| {
            let InboundEvent::Message(Message { content, .. }) = &envelope.event else { return None };
            let is_yes = match content {
                MessageContent::Text(text) => tramline_nlu::parse_confirmation(text, &confirmation) == Some(true),
                MessageContent::Tap { id, .. } => {
                    matches!(OptionAction::parse_option_id(id, Some(run)), ParsedOptionId::Current(OptionAction::Yes))
                }
                _ => false,
            };
            is_yes.then(|| TraceEvent::MessageReceived(content.clone()))
        };
        let Some(yes_events) = self.state.queue.iter().map(to_yes_event).collect::<Option<Vec<_>>>() else {
            return Ok(false);
        };
        self.output.events.extend(yes_events);
        self.state.queue.clear();
        Ok(true)
    }

    fn reject_voice_confirmation(&mut self) -> DialogueResult {
        self.record_repair(RepairKind::UncountedYes);
        self.push_system_message(SystemMessage::ConfirmPlainly);
        self.count_misunderstanding()
    }
}

/// Whether the stop word also names the action in `confirmation`, as with "cancel" and "cancellation".
fn has_shared_stop_verb(text: &str, confirmation: &str) -> bool {
    let to_stems = |text: &str| -> Vec<String> {
        let words = text.split(|c: char| !c.is_alphabetic()).filter(|word| word.chars().count() >= 4);
        words.map(|word| tramline_nlu::stem_word(&word.to_lowercase(), StemRule::Prefix).to_owned()).collect()
    };
    let stop_words =
        text.split_whitespace().filter(|word| tramline_nlu::parse_control_intent(word) == Some(ControlIntent::Stop));
    let confirmation_stems = to_stems(confirmation);
    stop_words.flat_map(to_stems).any(|stem| confirmation_stems.contains(&stem))
}
