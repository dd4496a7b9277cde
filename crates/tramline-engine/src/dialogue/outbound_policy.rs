//! Restrictions on unprompted messages: the customer's opt-out and the channel's service window.

use jiff::Timestamp;
use tramline_nlu::OptOutIntent;
use tramline_types::{
    language::SystemMessage,
    message::{MessageContent, ReplyControl, ReplyOption, SERVICE_WINDOW},
    trace::{RunEndReason, SchedulerEvent, TraceEvent},
    value::ValueType,
};

use super::{
    Conversation, TurnProcessor,
    background_task::CustomerInvolvement,
    option_id::{OptionAction, ParsedOptionId},
};
use crate::interpreter::OutputLine;

impl Conversation {
    /// On a channel with a service window, only templates can be sent from this time onward.
    pub fn get_window_close_time(&self) -> Timestamp {
        self.active_at.checked_add(SERVICE_WINDOW).unwrap_or(Timestamp::MAX)
    }
}

pub(super) fn is_template(line: &OutputLine) -> bool {
    matches!(line.control, Some(ReplyControl::Template(_)))
}

impl TurnProcessor<'_> {
    pub(super) fn is_window_open(&self) -> bool {
        !self.context.channel.has_service_window || self.context.now < self.state.get_window_close_time()
    }

    pub(super) fn set_unprompted(&mut self, is_unprompted: bool) {
        self.filter_outbound_lines();
        self.state.scheduler.is_unprompted = is_unprompted;
    }

    /// Checks the lines added since the previous call, and withholds those that an opt-out forbids.
    pub(super) fn filter_outbound_lines(&mut self) {
        let start_index = self.filtered_line_count.min(self.output.lines.len());
        let scheduler = &mut self.state.scheduler;
        if scheduler.is_unprompted && start_index < self.output.lines.len() {
            if scheduler.is_opted_out {
                let text = self.output.lines.drain(start_index..).map(|line| line.text).collect::<Vec<_>>().join("\n");
                self.output.record_event(TraceEvent::Scheduler(SchedulerEvent::Withheld { text }));
            } else {
                scheduler.has_sent_template |= self.output.lines[start_index..].iter().any(is_template);
                if let Some(background) = &mut scheduler.background {
                    background.has_sent_output = true;
                }
            }
        }
        self.filtered_line_count = self.output.lines.len();
    }

    /// Whether the service window is closed and a template has already been sent, so that no further text is needed.
    pub(super) fn is_superseded_by_template(&mut self) -> bool {
        self.filter_outbound_lines();
        self.state.scheduler.has_sent_template && !self.is_window_open()
    }

    /// Adapts a question for sending now. Returns false if it must be deferred until the customer's next message.
    pub(super) fn prepare_question(&mut self, lines: &mut [OutputLine], options: &[ReplyOption]) -> bool {
        self.filter_outbound_lines();
        let is_window_open = self.is_window_open();
        let scheduler = &self.state.scheduler;
        let is_suppressed = scheduler.is_unprompted && scheduler.is_opted_out;
        let is_sendable = is_window_open || lines.iter().all(is_template);
        if is_suppressed || !is_sendable {
            if let Some(task) = self.state.tasks.last_mut() {
                task.background.mark_deferred(self.state.active_at);
            }
            // If no template was sent, the question is sent anyway: the channel rejects it, and that failure notifies
            // staff.
            return !is_suppressed && !scheduler.has_sent_template;
        }
        for line in lines {
            match &mut line.control {
                Some(ReplyControl::Template(_)) if is_window_open => line.control = None,
                Some(ReplyControl::Template(template)) => {
                    for button in &mut template.buttons {
                        let option =
                            options.iter().find(|option| option.title.to_lowercase() == button.title.to_lowercase());
                        if let Some(option) = option {
                            button.id.clone_from(&option.id);
                        }
                    }
                }
                _ => {}
            }
        }
        true
    }

    /// Records that the customer sent a message. Returns true if the message was an opt-out or opt-in and has been
    /// handled.
    pub(super) fn handle_opt_out_message(&mut self, content: &MessageContent) -> bool {
        self.set_unprompted(false);
        self.state.scheduler.has_sent_template = false;
        let has_sent_unsolicited = std::mem::take(&mut self.state.scheduler.has_sent_unsolicited);
        let text = match content {
            MessageContent::Text(text) | MessageContent::VoiceTranscript(text) => text,
            MessageContent::Tap { id, title: Some(title) }
                if matches!(OptionAction::parse_option_id(id, None), ParsedOptionId::Foreign) =>
            {
                title
            }
            _ => return false,
        };
        let Some(intent) = tramline_nlu::parse_opt_out_intent(text) else { return false };
        let is_handed_off = self.state.handoff.is_some();
        let is_option = self.get_open_question().ok().flatten().is_some_and(|question| {
            question.options.iter().any(|option| option.title.to_lowercase() == text.trim().to_lowercase())
        });
        let is_phrase = self.context.live_procedures.intent_matcher.find_matches(text).is_exact;
        let is_idle = self.state.tasks.is_empty() && !is_handed_off;
        let has_nothing_to_stop =
            is_idle && self.get_customer_waiting_run().is_none() && self.get_recent_write().is_none();
        let is_opted_out = match intent {
            _ if is_option => return false,
            OptOutIntent::Out if has_sent_unsolicited || !is_phrase => true,
            OptOutIntent::MaybeOut if has_sent_unsolicited || (has_nothing_to_stop && !is_phrase) => true,
            OptOutIntent::In
                if self.state.scheduler.is_opted_out
                    && (is_idle || is_handed_off || self.is_question_not_free_text()) =>
            {
                false
            }
            _ => return false,
        };
        self.set_opt_out(is_opted_out);
        if !is_handed_off {
            self.update_language(text);
            self.push_system_message(if is_opted_out { SystemMessage::OptedOut } else { SystemMessage::OptedIn });
            self.state.prompt_state.close_builtin_prompt();
            self.mark_prompt_for_resend();
        }
        true
    }

    fn is_question_not_free_text(&self) -> bool {
        let value_type = self.get_open_question().ok().flatten().and_then(|question| question.value_type);
        !matches!(value_type, Some(ValueType::Text | ValueType::Secret))
    }

    pub(super) fn set_opt_out(&mut self, is_opted_out: bool) {
        self.state.scheduler.is_opted_out = is_opted_out;
        self.output.record_event(TraceEvent::Scheduler(if is_opted_out {
            SchedulerEvent::OptedOut
        } else {
            SchedulerEvent::OptedIn
        }));
        if is_opted_out {
            self.drop_tasks_silently(RunEndReason::OptedOut, |task| {
                task.background.involvement != CustomerInvolvement::Active
            });
        }
    }
}
