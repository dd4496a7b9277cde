//! Replays a recording's turns one at a time, until one diverges.

use std::collections::HashMap;

use serde_json::Value as Json;
use tramline_compiler::CompileOutput;
use tramline_engine::{
    dialogue::{ExternalRequest, InboundEnvelope, InboundEvent},
    interpreter::{EventTopic, ScheduledRun, TurnOutput},
};
use tramline_types::{
    graph::Graph,
    message::{MessageContent, Reply, ReplyControl, ReplyOption},
    trace::{
        ActionOutcomeTrace, AwaitedInput, RepairKind, RunEndReason, SchedulerEvent, StaffCommand, TraceEvent,
        TurnEndState, TurnTrace,
    },
    value::{Secret, ValueType, json},
};

use super::{
    Divergence, Recording, ReplayVerdict, find_option_indexes,
    recorded_results::{RecordedResults, ReplayError},
    secrets::{SecretConsumer, find_secret_consumer},
    steps::{SourceLine, collect_steps, describe_call},
};
use crate::{path::StepRef, simulator::Simulator};

/// Inputs substituted for a masked secret: one that differs from every secret in a recorded result, and one that equals
/// all of them.
const SECRET_SUBSTITUTES: [&str; 2] = ["0000", Secret::MASK];

/// An option that the customer tapped and the draft does not offer.
struct MissingOption {
    title: String,
}

pub(super) struct Replayer<'a> {
    pub draft: &'a CompileOutput,
    pub recording: &'a Recording,
    pub simulator: Simulator<'a>,
    /// Maps each recorded option ID to the equivalent ID in the replay. Option IDs derive from run IDs, which differ.
    pub option_id_map: HashMap<String, Option<String>>,
    pub latest_reads: HashMap<String, ActionOutcomeTrace>,
    pub has_written: bool,
}

impl Replayer<'_> {
    /// Replays `turn`. `turn_number` is 1-based.
    pub fn replay_turn(&mut self, turn_number: usize, turn: &TurnTrace) -> ReplayVerdict {
        let build_cannot_replay =
            |reason: &str| ReplayVerdict::CannotReplay { turn: turn_number, reason: reason.to_owned() };
        if turn.end_state.is_none() {
            return build_cannot_replay("the turn was not finished");
        }
        let has_event = |predicate: &dyn Fn(&TraceEvent) -> bool| turn.events.iter().any(predicate);
        if has_event(&|event| matches!(event, TraceEvent::Skill(_))) {
            return build_cannot_replay("a skill or a member of staff ran actions in it");
        }
        let is_unreplayable_request = matches!(
            turn.events.first(),
            Some(TraceEvent::Scheduler(
                SchedulerEvent::Unscheduled { .. } | SchedulerEvent::OptedOut | SchedulerEvent::OptedIn
            ))
        );
        if is_unreplayable_request {
            return build_cannot_replay("another system cancelled a run or changed the customer's preference");
        }
        self.has_written |= has_event(&|event| matches!(event, TraceEvent::Wrote(_)));
        if !self.has_written
            && has_event(&|event| matches!(event, TraceEvent::Ended { end_reason: RunEndReason::AlreadyDone, .. }))
        {
            return build_cannot_replay("it rests on an earlier write that is no longer stored");
        }
        let is_masked = has_event(
            &|event| matches!(event, TraceEvent::MessageReceived(MessageContent::Text(text)) if text == Secret::MASK),
        );
        let consumer = if is_masked {
            self.simulator.get_current_location().and_then(|location| find_secret_consumer(&location.graph))
        } else {
            None
        };
        if consumer == Some(SecretConsumer::Code) {
            return build_cannot_replay("code reads a secret, and secrets are not recorded");
        }
        self.simulator.now = turn.at;
        let snapshot = consumer.map(|_| self.simulator.clone());
        let mut verdict = self.try_replay_turn(turn_number, turn, SECRET_SUBSTITUTES[0]);
        if verdict != ReplayVerdict::Same
            && let Some(snapshot) = snapshot
        {
            self.simulator = snapshot;
            verdict = match self.try_replay_turn(turn_number, turn, SECRET_SUBSTITUTES[1]) {
                ReplayVerdict::Same => ReplayVerdict::Same,
                _ => build_cannot_replay("a rule compares a secret, and secrets are not recorded"),
            };
        }
        for event in &turn.events {
            match event {
                TraceEvent::Read(call) => {
                    self.latest_reads.insert(describe_call(&call.action, &call.payload), call.outcome.clone());
                }
                TraceEvent::Wrote(_) | TraceEvent::Ended { .. } => self.latest_reads.clear(),
                _ => {}
            }
        }
        verdict
    }

    fn try_replay_turn(&mut self, turn_number: usize, turn: &TurnTrace, secret: &str) -> ReplayVerdict {
        let start_step = match self.simulator.get_end_state() {
            TurnEndState::Waiting { procedure, step, .. } => Some(StepRef { procedure, step }),
            _ => None,
        };
        let envelopes = match self.build_envelopes(turn, secret) {
            Ok(envelopes) => envelopes,
            Err(MissingOption { title }) => {
                let location = collect_steps(&[], start_step, Some(&TurnEndState::Idle))
                    .pop()
                    .and_then(|step| step.find_source_line(&step, self.draft));
                return build_divergence(
                    turn_number,
                    location,
                    format!("offers \"{title}\", which the customer chose"),
                    "does not offer it".into(),
                );
            }
        };
        let mut recorded_results = RecordedResults::new(turn, &self.latest_reads, &self.recording.judged_sentences);
        let (mut output, result) = self
            .simulator
            .run_turn(envelopes, |simulator, effect, _| recorded_results.respond_to_effect(simulator, effect));
        let end_state = result.is_ok().then(|| self.simulator.get_end_state());
        let mut error = result.err();
        if let Some(ReplayError::UnrecordedWrite(call)) = &error {
            output.events.push(TraceEvent::Wrote((**call).clone()));
        }
        let needs_judgment = matches!(end_state, Some(TurnEndState::Waiting { awaited: AwaitedInput::Detail, .. }))
            && !self.simulator.has_model;
        let recorded = collect_steps(&turn.events, None, turn.end_state.as_ref());
        let mut replayed = collect_steps(&output.events, start_step, end_state.as_ref());
        if needs_judgment
            && !matches!(turn.end_state, Some(TurnEndState::Waiting { awaited: AwaitedInput::Detail, .. }))
        {
            replayed.pop();
            error = Some(ReplayError::JudgeWithoutModel);
        }
        if let Some((replayed_step, recorded_step)) = replayed
            .iter()
            .zip(&recorded)
            .find(|(replayed_step, recorded_step)| !replayed_step.is_equivalent(recorded_step, self.draft))
        {
            return build_divergence(
                turn_number,
                replayed_step.find_source_line(recorded_step, self.draft),
                recorded_step.description.clone(),
                replayed_step.description.clone(),
            );
        }
        if let Some(error) = error {
            return ReplayVerdict::CannotReplay { turn: turn_number, reason: error.to_string() };
        }
        self.record_option_ids(turn, &output);
        ReplayVerdict::Same
    }

    /// Maps the options offered in the recorded `turn` to those in the replay's `output`.
    fn record_option_ids(&mut self, turn: &TurnTrace, output: &TurnOutput) {
        let mut offered_options = self.simulator.options.clone();
        for line in &output.lines {
            if let Some(ReplyControl::Template(template)) = &line.control {
                offered_options.extend(template.buttons.iter().cloned());
            }
        }
        for recorded_option in turn.replies.iter().flat_map(Reply::get_options) {
            let is_equivalent =
                |option: &&ReplyOption| option.id == recorded_option.id || option.title == recorded_option.title;
            self.option_id_map.insert(
                recorded_option.id.clone(),
                offered_options.iter().find(is_equivalent).map(|option| option.id.clone()),
            );
        }
    }

    /// Rebuilds the turn's inbound events.
    fn build_envelopes(&self, turn: &TurnTrace, secret: &str) -> Result<Vec<InboundEnvelope>, MissingOption> {
        let conversation = &self.simulator.conversation;
        let is_after_replies = !turn.events.contains(&TraceEvent::Repair(RepairKind::UncountedYes));
        let mut envelopes = Vec::new();
        for (index, event) in turn.events.iter().enumerate() {
            let build_message = |content| self.simulator.build_envelope(content).event;
            let inbound_event = match event {
                TraceEvent::MessageReceived(MessageContent::Text(text)) if text == Secret::MASK => {
                    build_message(MessageContent::Text(secret.into()))
                }
                TraceEvent::MessageReceived(MessageContent::Tap { id, title }) => {
                    let id = self
                        .map_option_id(id, turn, index)
                        .ok_or_else(|| MissingOption { title: title.clone().unwrap_or_default() })?;
                    build_message(MessageContent::Tap { id, title: title.clone() })
                }
                TraceEvent::MessageReceived(content) => build_message(content.clone()),
                TraceEvent::Undelivered { reason, .. } => InboundEvent::Undelivered { reason: reason.clone() },
                TraceEvent::Scheduler(scheduler_event) => match self.build_external_request(scheduler_event) {
                    Some(request) => {
                        InboundEvent::ExternalRequest { recipient: self.simulator.customer.clone(), request }
                    }
                    None => continue,
                },
                TraceEvent::Staff { performed_by, command } => {
                    let was_withdrawn = turn
                        .events
                        .iter()
                        .any(|event| matches!(event, TraceEvent::Ended { end_reason: RunEndReason::Withdrawn, .. }));
                    let command = match (command, conversation.ledger().unsettled().first()) {
                        (StaffCommand::Settle { is_applied: was_applied, .. }, Some(write)) => {
                            StaffCommand::Settle { key: write.key.clone(), is_applied: *was_applied }
                        }
                        (StaffCommand::StopRuns(_), _) if was_withdrawn => {
                            StaffCommand::StopRuns(conversation.iter_pinned_versions().cloned().collect())
                        }
                        _ => command.clone(),
                    };
                    InboundEvent::Staff { performed_by: performed_by.clone(), command }
                }
                _ => continue,
            };
            envelopes.push(InboundEnvelope { received_at: turn.at, is_after_replies, event: inbound_event });
        }
        Ok(envelopes)
    }

    /// Rebuilds the external request recorded in `scheduler_event`, if the draft can accept it.
    fn build_external_request(&self, scheduler_event: &SchedulerEvent) -> Option<ExternalRequest> {
        let business = self.simulator.graphs.business;
        let decode = |json: &Json, value_type: &ValueType, graph: &Graph| {
            let context =
                json::DecodeContext { types: &graph.types, currency: &business.currency, zone: &business.zone };
            json::decode_value(json, value_type, &context).ok()
        };
        match scheduler_event {
            SchedulerEvent::Requested { procedure, inputs, key, at } => {
                let graph = &self.draft.procedures.get(procedure)?.graph;
                let decode_input = |(name, value_type): &(String, ValueType)| {
                    Some((name.clone(), decode(inputs.get(name)?, value_type, graph)?))
                };
                let inputs = graph.parameters.iter().filter_map(decode_input).collect();
                Some(ExternalRequest::Start(ScheduledRun {
                    procedure: procedure.clone(),
                    inputs,
                    at: *at,
                    key: key.clone(),
                }))
            }
            SchedulerEvent::Received { event, data } => {
                let mut graphs = self.draft.procedures.values().map(|procedure| &procedure.graph);
                let (graph, wait_spec) = graphs.find_map(|graph| Some((graph, graph.find_event_wait(event)?)))?;
                let payload = decode(data, &ValueType::Record(event.clone()), graph)?;
                Some(ExternalRequest::Event { topic: EventTopic::new(wait_spec, &payload), data: data.clone() })
            }
            _ => None,
        }
    }

    /// Returns the ID of the replay's option with the same title or, if its label was reworded, the same value.
    fn map_option_id(&self, id: &str, turn: &TurnTrace, index: usize) -> Option<String> {
        let was_stale = turn.events.get(index + 1) == Some(&TraceEvent::Repair(RepairKind::StaleOption));
        match self.option_id_map.get(id) {
            _ if was_stale => Some(id.to_owned()),
            None => Some(id.to_owned()),
            Some(Some(mapped_id)) => Some(mapped_id.clone()),
            Some(None) => self.find_option_id_by_value(super::recording::get_answer_after(turn, index)?),
        }
    }

    fn find_option_id_by_value(&self, answer: &Json) -> Option<String> {
        let question = self.simulator.get_open_question()?;
        let index = *find_option_indexes(answer, &question)?.first()?;
        let title = &question.options.get(index)?.title;
        self.simulator.options.iter().find(|option| option.title == *title).map(|option| option.id.clone())
    }
}

fn build_divergence(turn: usize, location: Option<SourceLine>, recorded: String, draft: String) -> ReplayVerdict {
    let (file, line) = location.map(|location| (location.file, location.line)).unzip();
    ReplayVerdict::Differs(Divergence { turn, file, line, recorded, draft })
}
