//! Invariants of every conversation, checked against the messages that the customer received and sent rather than the
//! run's state.

use std::collections::{BTreeSet, HashMap};

use tramline_engine::{
    dialogue::{DialogueInput, Effect, InboundEnvelope, InboundEvent},
    interpreter::{HandoffCause, TurnOutput},
};
use tramline_types::{
    graph::ActionCall,
    language::{Language, SystemMessage, ValueFormatter},
    message::{Message, MessageContent},
    trace::{AnswerMethod, RepairKind, TraceEvent, TurnEndState},
};

use super::Simulator;

/// Exceeds the number of effects that the interpreter's own per-turn limit allows.
const MAX_EFFECTS_PER_TURN: usize = 5_000;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum InvariantViolation {
    #[error("{0} was written without a yes to exactly that confirmation")]
    Unconfirmed(String),
    #[error("{0} was written twice on one yes")]
    Repeated(String),
    #[error("the customer's message got no response")]
    Unanswered,
    #[error("the run got stuck: {0}")]
    Stuck(String),
}

#[derive(Default)]
pub struct InvariantChecker<'a> {
    /// The latest prompt that the customer received.
    latest_prompt: Option<ObservedPrompt<'a>>,
    /// Prompts keyed by the ID of each affirmative option.
    prompts_by_option: HashMap<String, ObservedPrompt<'a>>,
    idempotency_keys: BTreeSet<String>,
}

#[derive(Clone)]
struct ObservedPrompt<'a> {
    text: String,
    language: &'a Language,
}

impl<'a> InvariantChecker<'a> {
    /// Calls `Simulator::run_turn`, stopping at the first invariant violation.
    pub fn run_turn(
        &mut self,
        simulator: &mut Simulator<'a>,
        envelopes: Vec<InboundEnvelope>,
        mut respond: impl FnMut(&mut Simulator<'a>, &Effect) -> DialogueInput,
    ) -> (TurnOutput, Result<(), InvariantViolation>) {
        let mut messages = collect_message_contents(&envelopes);
        let mut effect_count = 0;
        let was_handed_off = simulator.get_end_state() == TurnEndState::HandedOff;
        let (output, result) = simulator.run_turn(envelopes, |simulator, effect, output| {
            effect_count += 1;
            if effect_count > MAX_EFFECTS_PER_TURN {
                return Err(InvariantViolation::Stuck("the turn never ends".into()));
            }
            let input = respond(simulator, &effect);
            match (&effect, &input) {
                (_, DialogueInput::Preempted(envelopes)) => messages.extend(collect_message_contents(envelopes)),
                (Effect::Write { call, .. }, _) => self.check_write(call, &messages, output, simulator)?,
                _ => {}
            }
            Ok(input)
        });
        self.record_prompt(&output, simulator);
        let is_reply_required =
            !was_handed_off && messages.iter().any(|content| !matches!(content, MessageContent::Notice(_)));
        let result = result.and_then(|()| check_turn_end(&output, is_reply_required));
        (output, result)
    }

    fn record_prompt(&mut self, output: &TurnOutput, simulator: &Simulator<'a>) {
        // A "Take your time" reply does not replace the current prompt.
        let is_wait_acknowledgement =
            output.events.contains(&TraceEvent::Repair(RepairKind::Waited)) && output.lines.len() <= 3;
        if output.lines.is_empty() || (is_wait_acknowledgement && simulator.options.is_empty()) {
            return;
        }
        let text = output.lines.iter().map(|line| line.text.as_str()).collect::<Vec<_>>().join("\n");
        let prompt = ObservedPrompt { text, language: simulator.conversation.get_language(simulator.graphs.business) };
        let affirmative_titles =
            [SystemMessage::Yes, SystemMessage::GoAhead].map(|message| prompt.language.get_message(message));
        for option in simulator.options.iter().filter(|option| affirmative_titles.contains(&option.title.as_str())) {
            self.prompts_by_option.insert(option.id.clone(), prompt.clone());
        }
        self.latest_prompt = Some(prompt);
    }

    fn check_write(
        &mut self,
        call: &ActionCall,
        messages: &[MessageContent],
        output: &TurnOutput,
        simulator: &Simulator,
    ) -> Result<(), InvariantViolation> {
        let get_action_name = || call.action.name.clone();
        if !call.key.clone().is_some_and(|key| self.idempotency_keys.insert(key)) {
            return Err(InvariantViolation::Repeated(get_action_name()));
        }
        let Some(confirm) = call.action.as_write().and_then(|write| write.confirm.as_ref()) else { return Ok(()) };
        let is_confirmed = output.events.iter().rev().find_map(|event| match event {
            TraceEvent::Confirmed { method } => Some(matches!(method, AnswerMethod::Tap | AnswerMethod::Code)),
            TraceEvent::ConfirmationRequested { .. } | TraceEvent::Declined | TraceEvent::Replayed { .. } => {
                Some(false)
            }
            _ => None,
        });
        let is_confirmation = |content: &MessageContent| {
            let (prompt, typed_text) = match content {
                MessageContent::Tap { id, .. } => (self.prompts_by_option.get(id), None),
                MessageContent::Text(text) | MessageContent::File { caption: Some(text), .. } => {
                    (self.latest_prompt.as_ref(), Some(text))
                }
                _ => return false,
            };
            let Some(prompt) = prompt else { return false };
            let formatter =
                ValueFormatter { language: prompt.language, zone: &simulator.graphs.business.zone, types: &call.types };
            let result =
                formatter.format_template(confirm, |path| formatter.format_value(&path.get(&call.inputs)).ok_or(()));
            let Ok(text) = result else { return false };
            let is_yes =
                typed_text.is_none_or(|typed_text| tramline_nlu::parse_confirmation(typed_text, &text) == Some(true));
            is_yes && prompt.text.contains(&text)
        };
        if is_confirmed == Some(true) && messages.iter().any(is_confirmation) {
            Ok(())
        } else {
            Err(InvariantViolation::Unconfirmed(get_action_name()))
        }
    }
}

fn check_turn_end(output: &TurnOutput, is_reply_required: bool) -> Result<(), InvariantViolation> {
    for (cause, reason) in output.iter_handoffs() {
        if matches!(cause, HandoffCause::Internal | HandoffCause::FuelExhausted) {
            return Err(InvariantViolation::Stuck(reason.to_owned()));
        }
    }
    let has_staff_event = output.events.iter().any(|event| matches!(event, TraceEvent::Staff { .. }));
    let is_silent = output.lines.iter().all(|line| line.text.trim().is_empty());
    if is_reply_required && is_silent && !has_staff_event { Err(InvariantViolation::Unanswered) } else { Ok(()) }
}

fn collect_message_contents(envelopes: &[InboundEnvelope]) -> Vec<MessageContent> {
    let get_content = |envelope: &InboundEnvelope| match &envelope.event {
        InboundEvent::Message(Message { content, .. }) => Some(content.clone()),
        _ => None,
    };
    envelopes.iter().filter_map(get_content).collect()
}
