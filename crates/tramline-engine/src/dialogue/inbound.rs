//! Handles one inbound event, and detects messages that may contain a secret.

use jiff::{SignedDuration, Timestamp};
use tramline_types::{
    language::SystemMessage,
    message::{Customer, Message, MessageContent},
    trace::{AnswerMethod, RepairKind, TraceEvent},
    value::{Secret, Value, ValueType},
};

use super::{
    DialogueResult, InboundEnvelope, InboundEvent, TurnProcessor,
    option_id::{OptionAction, ParsedOptionId},
};
use crate::interpreter::{OpenQuestion, PauseState};

/// How long after a secret an unexpected message is treated as a possible retry of that secret.
const SECRET_RETRY_WINDOW: SignedDuration = SignedDuration::from_mins(15);
const MIN_PASSWORD_BYTES: usize = 6;

impl TurnProcessor<'_> {
    pub(super) fn handle_event(&mut self, envelope: InboundEnvelope) -> DialogueResult {
        self.apply_timeouts(envelope.received_at);
        match &envelope.event {
            InboundEvent::Message(message) => return self.handle_message(message, &envelope),
            InboundEvent::Staff { performed_by, command } => {
                self.handle_staff_command(performed_by, command, envelope.received_at)
            }
            InboundEvent::Skill(event) => return self.handle_skill_event(event.clone(), envelope.received_at),
            InboundEvent::Agent(request) => return self.handle_agent_request((**request).clone(), &envelope),
            InboundEvent::ExternalRequest { recipient, request } => {
                self.handle_external_request(recipient, request, envelope.received_at)
            }
            InboundEvent::Undelivered { reason } => self.handle_delivery_failure(reason),
            InboundEvent::CustomerIdentified(customer) => self.update_customer(customer),
            InboundEvent::CustomerIdChanged(customer) => {
                self.state.ledger.clear_remembered();
                let name = customer.name.clone().or(self.state.customer.name.take());
                self.state.customer = Customer { name, ..customer.clone() };
            }
        }
        Ok(())
    }

    pub(super) fn handle_message(&mut self, message: &Message, envelope: &InboundEnvelope) -> DialogueResult {
        self.update_customer(&message.from);
        if let MessageContent::Notice(_) = message.content {
            self.output.record_event(TraceEvent::MessageReceived(message.content.clone()));
            return Ok(());
        }
        self.state.active_at = envelope.received_at;
        let may_be_secret = self.detect_possible_secret(&message.content, envelope.received_at);
        self.output.record_event(TraceEvent::MessageReceived(self.to_trace_content(&message.content, may_be_secret)));
        if self.handle_opt_out_message(&message.content) || self.state.handoff.is_some() {
            return Ok(());
        }
        self.state.owes_reply = true;
        let mut is_unseen = false;
        if let Some(task) = self.state.tasks.last_mut() {
            task.background.record_customer_message(self.state.prompt_state.was_visible_on_receipt(envelope));
            is_unseen = task.background.is_question_unseen();
        }
        match &message.content {
            MessageContent::Tap { id, title } => {
                match (OptionAction::parse_option_id(id, self.state.get_active_run()), title) {
                    (ParsedOptionId::Current(action), _) => self.handle_option(action, AnswerMethod::Tap, envelope),
                    // A template button's title carries its intent, but the button does not belong to the open question.
                    (ParsedOptionId::Foreign, Some(title)) => self.handle_request_only_text(title),
                    _ => {
                        self.handle_stale_option();
                        Ok(())
                    }
                }
            }
            MessageContent::Text(text) | MessageContent::VoiceTranscript(text) if is_unseen && !may_be_secret => {
                self.handle_request_only_text(text)
            }
            _ if is_unseen => {
                self.repeat_prompt();
                Ok(())
            }
            MessageContent::Text(text)
                if self.state.get_active_run().is_some_and(|run| run.is_awaiting_secret(&self.build_run_context())) =>
            {
                self.handle_secret_reply(text, envelope)
            }
            content if content.as_voice_note().is_some() => self.reject_voice_note(),
            MessageContent::VoiceTranscript(_) if may_be_secret => self.reject_voice_note(),
            MessageContent::Text(_) | MessageContent::Edit(_) if may_be_secret => self.handle_misunderstanding(),
            MessageContent::Text(text) | MessageContent::VoiceTranscript(text) => self.handle_text(text, envelope),
            MessageContent::Edit(text) => self.handle_edit(text, envelope),
            content => self.handle_non_text(content, may_be_secret, envelope),
        }
    }

    /// Stores the identity that the channel verified. A changed phone number invalidates the results remembered for the
    /// old one.
    pub(super) fn update_customer(&mut self, sender: &Customer) {
        let customer = &mut self.state.customer;
        if customer.phone.is_some() && sender.phone.is_some() && customer.phone != sender.phone {
            self.state.ledger.clear_remembered();
        }
        for (current, incoming) in
            [(&mut customer.id, &sender.id), (&mut customer.phone, &sender.phone), (&mut customer.name, &sender.name)]
        {
            if incoming.is_some() {
                current.clone_from(incoming);
            }
        }
    }

    /// Called when a run ends while awaiting a secret: the secret may still arrive, after any delay.
    pub(super) fn expect_late_secret(&mut self) {
        if self.state.get_active_run().is_some_and(|run| run.is_awaiting_secret(&self.build_run_context())) {
            self.state.secret_at = Some(Timestamp::MAX);
        }
    }

    fn detect_possible_secret(&mut self, content: &MessageContent, at: Timestamp) -> bool {
        let (MessageContent::Text(text)
        | MessageContent::VoiceTranscript(text)
        | MessageContent::Edit(text)
        | MessageContent::File { caption: Some(text), .. }) = content
        else {
            return false;
        };
        let run_context = self.build_run_context();
        if self.state.get_active_run().is_some_and(|run| run.is_awaiting_secret(&run_context)) {
            self.state.secret_at = Some(at);
            return !self.is_secret_escape_phrase(text);
        }
        let is_overdue = self.state.secret_at.is_some_and(|requested_at| requested_at == Timestamp::MAX);
        self.state.secret_at = self.state.secret_at.map(|requested_at| requested_at.min(at));
        self.state.secret_at.take_if(|requested_at| at.duration_since(*requested_at) > SECRET_RETRY_WINDOW);
        let is_code =
            || text.split_whitespace().any(|word| word.len() >= 4 && word.contains(|c: char| c.is_ascii_digit()));
        let is_password = || {
            is_overdue
                && self.state.handoff.is_none()
                && text.len() >= MIN_PASSWORD_BYTES
                && !text.trim().contains(' ')
                && !self.is_secret_escape_phrase(text)
        };
        let is_unexpected = || self.state.tasks.is_empty() && (is_code() || is_password());
        self.state.secret_at.is_some() && (matches!(content, MessageContent::Edit(_)) || is_unexpected())
    }

    fn to_trace_content(&self, content: &MessageContent, may_be_secret: bool) -> MessageContent {
        match content {
            MessageContent::VoiceTranscript(_) if may_be_secret => MessageContent::VoiceTranscript(Secret::MASK.into()),
            _ if may_be_secret => MessageContent::Text(Secret::MASK.into()),
            MessageContent::Tap { id, title: None } => {
                let option = match (OptionAction::parse_option_id(id, self.state.get_active_run()), self.build_prompt())
                {
                    (ParsedOptionId::Current(action), Ok(prompt)) => prompt
                        .options
                        .into_iter()
                        .chain(prompt.navigation_options)
                        .find(|option| option.action == action),
                    _ => None,
                };
                MessageContent::Tap { id: id.clone(), title: option.map(|option| option.title) }
            }
            _ => content.clone(),
        }
    }

    fn handle_non_text(
        &mut self,
        content: &MessageContent,
        may_be_secret: bool,
        envelope: &InboundEnvelope,
    ) -> DialogueResult {
        let question = self.get_open_question()?;
        let has_phone = self.state.customer.phone.is_some();
        match (content, &question) {
            (
                MessageContent::File { file, .. },
                Some(question @ OpenQuestion { value_type: Some(ValueType::File), .. }),
            ) => {
                self.state.prompt_state.close_builtin_prompt();
                return self.apply_answer(question, Value::File(file.clone()), AnswerMethod::Code).map(drop);
            }
            (
                MessageContent::Location(location),
                Some(question @ OpenQuestion { value_type: Some(ValueType::Location), .. }),
            ) => {
                self.state.prompt_state.close_builtin_prompt();
                return self.apply_answer(question, Value::Location(location.clone()), AnswerMethod::Code).map(drop);
            }
            (MessageContent::File { caption: Some(caption), .. }, _) if !may_be_secret => {
                return self.handle_text(caption, envelope);
            }
            _ if has_phone && self.state.get_active_run().is_some_and(|run| *run.pause() == PauseState::Phone) => {}
            (MessageContent::Opened | MessageContent::Revoked, _) => self.repeat_prompt(),
            _ => {
                self.record_repair(RepairKind::Unreadable);
                self.push_system_message(SystemMessage::Unreadable);
                return self.count_misunderstanding();
            }
        }
        Ok(())
    }
}
