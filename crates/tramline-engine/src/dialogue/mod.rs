//! The dialogue layer around runs: interprets each message, routes it to a run, selects the next prompt and tracks
//! handoffs.
//!
//! Like the interpreter, this module is pure. `Conversation::advance` takes one input and returns the next effect, or
//! `None` when the turn is complete. The prompt is sent only at the end of the turn, so that queued messages are
//! processed together and the customer is not asked a question that they have just answered.

mod agent;
mod answer_parsing;
mod background;
mod background_task;
mod change;
mod confirmation;
mod event_queue;
#[cfg(test)]
mod golden_tests;
mod handoff;
mod inbound;
mod intents;
mod live_procedures;
mod model_calls;
mod option_id;
mod outbound_policy;
mod prompt;
mod prompt_state;
mod repair;
mod repeat_loop;
mod scheduler;
mod skill;
mod tasks;
mod text_message;
mod timers;
mod voice;
mod volunteered;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tramline_types::{
    business::BusinessProfile,
    graph::{ActionCall, ActionOutcome, Version},
    language::{Language, SystemMessage},
    message::{Customer, Message},
    model_call::{DispatchCommand, DispatchRequest, IntakeRequest, IntakeResult, JudgeRequest, JudgeResult},
    review::SkillGrant,
    trace::{RepairKind, StaffCommand, TraceEvent, TurnEndState},
};

use crate::{
    agent::{AgentRequest, AgentState},
    interpreter::{
        GraphProvider, Ledger, PausePoint, Run, RunContext, RunContextMut, RunError, SkillDenial, TurnOutput,
    },
};
use event_queue::EventQueue;
pub use handoff::Handoff;
pub use live_procedures::LiveProcedures;
pub use scheduler::{ExternalRequest, ScheduledRunView};
pub use skill::{SkillEffect, SkillInboundEvent, StaffAction};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Conversation {
    customer: Customer,
    #[serde(skip_serializing_if = "Option::is_none")]
    language: Option<String>,
    /// Time of the customer's last message.
    active_at: Timestamp,
    #[serde(skip_serializing_if = "Ledger::is_empty")]
    ledger: Ledger,
    /// Set while the conversation is handed off to staff.
    #[serde(rename = "hold", skip_serializing_if = "Option::is_none")]
    handoff: Option<Handoff>,
    /// Delivery failures, retained until staff dismiss them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    undelivered: Vec<(Timestamp, String)>,
    /// The task stack. The last task is active, and the others wait for it to end.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tasks: Vec<tasks::RunTask>,
    /// Procedures to start once the active run is blocked or has ended.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    requests: Vec<tasks::ProcedureRequest>,
    #[serde(rename = "screen", skip_serializing_if = "is_default")]
    prompt_state: prompt_state::PromptState,
    #[serde(skip_serializing_if = "EventQueue::is_empty")]
    queue: EventQueue,
    #[serde(rename = "consulting", skip_serializing_if = "Option::is_none")]
    pending_model_call: Option<model_calls::PendingModelCall>,
    /// Whether the current turn must reply to the customer.
    #[serde(rename = "answering", skip_serializing_if = "is_default")]
    owes_reply: bool,
    #[serde(rename = "misses", skip_serializing_if = "is_default")]
    misunderstanding_count: u32,
    #[serde(rename = "allowance", skip_serializing_if = "is_default")]
    model_quota: model_calls::ModelQuota,
    /// Confirmation text of the last run's write and the run's end time, used to answer a late change request.
    #[serde(rename = "done", skip_serializing_if = "Option::is_none")]
    last_write: Option<(String, Timestamp)>,
    /// When a secret was last requested or supplied. An unexpected message soon afterwards may be a retry of the
    /// secret.
    #[serde(skip_serializing_if = "Option::is_none")]
    secret_at: Option<Timestamp>,
    #[serde(rename = "errands", skip_serializing_if = "is_default")]
    staff_actions: skill::StaffActionState,
    #[serde(rename = "guide", skip_serializing_if = "is_default")]
    agent: AgentState,
    #[serde(rename = "agenda", skip_serializing_if = "is_default")]
    scheduler: scheduler::SchedulerState,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Read-only inputs of a conversation other than its own state.
#[derive(Clone, Copy)]
pub struct DialogueContext<'a> {
    pub business: &'a BusinessProfile,
    pub graphs: &'a dyn GraphProvider,
    pub live_procedures: &'a LiveProcedures,
    pub channel: ChannelCapabilities,
    pub has_model: bool,
    pub now: Timestamp,
    /// Random seed, regenerated for each call, from which the ids of new runs are derived.
    pub seed: u128,
}

/// Capabilities of the customer's channel.
#[derive(Clone, Copy)]
pub struct ChannelCapabilities {
    pub max_options: usize,
    pub can_share_phone: bool,
    /// Whether the channel accepts only templates once a fixed period has elapsed since the customer's last message.
    pub has_service_window: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InboundEnvelope {
    pub received_at: Timestamp,
    /// Whether sending of all earlier replies had started when the event was received.
    #[serde(rename = "after_replies")]
    pub is_after_replies: bool,
    #[serde(rename = "news")]
    pub event: InboundEvent,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum InboundEvent {
    Message(Message),
    Staff {
        #[serde(rename = "by")]
        performed_by: String,
        #[serde(rename = "did")]
        command: StaffCommand,
    },
    Undelivered {
        #[serde(rename = "why")]
        reason: String,
    },
    /// Identifies the customer for the events that follow, since the customer may never have sent a message.
    #[serde(rename = "introduced")]
    CustomerIdentified(Customer),
    /// The channel now identifies the customer by a different phone number or id.
    #[serde(rename = "renamed")]
    CustomerIdChanged(Customer),
    Skill(SkillInboundEvent),
    Agent(Box<AgentRequest>),
    /// `recipient` identifies the customer, who may never have sent a message.
    #[serde(rename = "outreach")]
    ExternalRequest {
        #[serde(rename = "to")]
        recipient: Customer,
        #[serde(rename = "asks")]
        request: ExternalRequest,
    },
}

#[derive(Debug)]
pub enum DialogueInput {
    /// An empty list only applies timeouts.
    Events(Vec<InboundEnvelope>),
    ActionOutcome(ActionOutcome),
    JudgeResult(JudgeResult),
    ModelResult {
        commands: Vec<DispatchCommand>,
        intake_result: Option<IntakeResult>,
    },
    /// Replaces the outcome of a guarded write: these events arrived before the write could start.
    Preempted(Vec<InboundEnvelope>),
    /// The grant to run a skill, or the reason that it was denied.
    SkillGrant(Result<SkillGrant, SkillDenial>),
}

#[derive(Debug)]
pub enum Effect {
    Read(ActionCall),
    /// The state must be committed first. If `is_guarded` is set, the write starts only if no new event has arrived by
    /// then.
    Write {
        call: ActionCall,
        is_guarded: bool,
    },
    Judge(JudgeRequest),
    /// The `dispatch` and `intake` calls are made concurrently.
    CallModel {
        dispatch: Option<DispatchRequest>,
        intake: Option<IntakeRequest>,
    },
    Skill(SkillEffect),
}

impl Conversation {
    pub fn customer(&self) -> &Customer {
        &self.customer
    }

    /// Time of the customer's last message.
    pub fn active_at(&self) -> Timestamp {
        self.active_at
    }

    pub fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    pub fn handoff(&self) -> Option<&Handoff> {
        self.handoff.as_ref()
    }

    /// The time and reason of each delivery failure that staff have not dismissed.
    pub fn undelivered(&self) -> &[(Timestamp, String)] {
        &self.undelivered
    }

    pub fn advance(
        &mut self,
        input: DialogueInput,
        context: &DialogueContext,
        output: &mut TurnOutput,
    ) -> Option<Effect> {
        let skill_reports = self.list_skill_reports();
        let event_offset = output.events.len();
        let line_offset = output.lines.len();
        let mut processor = TurnProcessor::new(self, context, output);
        let mut result = processor.apply_input(input);
        let effect = loop {
            match result.and_then(|()| processor.run_until_effect()) {
                Ok(effect) => break effect,
                Err(error) => processor.hand_off_on_error(error),
            }
            result = Ok(());
        };
        processor.filter_outbound_lines();
        self.record_skill_changes(skill_reports, output);
        self.report_to_agent(output, event_offset, line_offset);
        effect
    }

    /// Whether the state was stored just before a write was sent, in which case the write may have been applied.
    pub fn is_writing(&self) -> bool {
        self.staff_actions.get_run().or(self.get_active_run()).is_some_and(Run::is_writing)
    }

    /// Iterates over the versions that the conversation's runs are pinned to.
    pub fn iter_pinned_versions(&self) -> impl Iterator<Item = &Version> {
        self.iter_runs().map(|run| &run.version)
    }

    pub fn get_end_state(&self, context: &DialogueContext) -> TurnEndState {
        let run = match self.get_active_run() {
            None if self.handoff.is_none() => self.get_waiting_run(),
            active_run => active_run,
        };
        match run.and_then(|run| run.get_pause_point(&self.build_run_context(context))) {
            Some(PausePoint { procedure, step, awaited }) => TurnEndState::Waiting { procedure, step, awaited },
            None if self.handoff.is_some() => TurnEndState::HandedOff,
            None => TurnEndState::Idle,
        }
    }

    pub fn get_language<'b>(&self, business: &'b BusinessProfile) -> &'b Language {
        business.languages.get(self.language.as_deref())
    }

    /// Records a message's time and, if the customer is unidentified, its sender, without handling its content. Call it
    /// before `force_handoff`, whose notice needs a recipient and an open service window.
    pub fn record_unprocessed_message(&mut self, message: &Message, received_at: Timestamp) {
        self.active_at = self.active_at.max(received_at);
        if self.customer.id.is_none() && self.customer.phone.is_none() {
            self.customer.clone_from(&message.from);
        }
    }

    /// Hands the conversation off from outside a turn, for example when its turns fail repeatedly.
    pub fn force_handoff(&mut self, reason: String, context: &DialogueContext, output: &mut TurnOutput) {
        let skill_reports = self.list_skill_reports();
        TurnProcessor::new(self, context, output).force_handoff(reason);
        self.record_skill_changes(skill_reports, output);
    }

    fn get_active_run(&self) -> Option<&Run> {
        self.tasks.last().map(|task| &task.run)
    }

    fn build_run_context<'a>(&'a self, context: &DialogueContext<'a>) -> RunContext<'a> {
        build_run_context(&self.customer, self.get_language(context.business), context)
    }
}

fn build_run_context<'a>(
    customer: &'a Customer,
    language: &'a Language,
    context: &DialogueContext<'a>,
) -> RunContext<'a> {
    RunContext { business: context.business, language, graphs: context.graphs, customer, now: context.now }
}

/// Working state of one call to `Conversation::advance`.
struct TurnProcessor<'a> {
    state: &'a mut Conversation,
    context: DialogueContext<'a>,
    output: &'a mut TurnOutput,
    /// Number of lines in `output` that have been checked against the opt-out.
    filtered_line_count: usize,
}

/// A `RunError` anywhere in a turn hands the conversation off to staff.
type DialogueResult<T = ()> = Result<T, RunError>;

impl<'a> TurnProcessor<'a> {
    fn new(state: &'a mut Conversation, context: &DialogueContext<'a>, output: &'a mut TurnOutput) -> Self {
        Self { state, context: *context, filtered_line_count: output.lines.len(), output }
    }

    fn apply_input(&mut self, input: DialogueInput) -> DialogueResult {
        match input {
            DialogueInput::Events(envelopes) if envelopes.is_empty() && self.state.queue.is_empty() => {
                self.apply_timeouts(self.context.now);
                Ok(())
            }
            DialogueInput::Events(envelopes) => {
                self.state.queue.push_events(envelopes);
                Ok(())
            }
            DialogueInput::ActionOutcome(outcome) => self.apply_outcome(outcome),
            DialogueInput::JudgeResult(judge_result) => {
                self.with_active_run(|run, run_context| run.apply_judge_result(judge_result, run_context))
            }
            DialogueInput::ModelResult { commands, intake_result } => self.apply_model_result(commands, intake_result),
            DialogueInput::Preempted(envelopes) => self.handle_preemption(envelopes),
            DialogueInput::SkillGrant(grant_result) => {
                self.with_active_run(|run, run_context| run.begin_skill(grant_result, run_context))
            }
        }
    }

    fn run_until_effect(&mut self) -> DialogueResult<Option<Effect>> {
        loop {
            if let Some(effect) = self.advance_staff_action() {
                return Ok(Some(effect));
            }
            if let Some(effect) = self.build_model_call_effect()? {
                return Ok(Some(effect));
            }
            if let Some(effect) = self.advance_tasks()? {
                return Ok(Some(effect));
            }
            if self.state.pending_model_call.is_some() {
                continue;
            }
            if self.has_left_background() {
                self.leave_background()?;
            } else if !self.state.requests.is_empty() {
                self.start_requests();
            } else if let Some(envelope) = self.state.queue.pop_event() {
                self.handle_event(envelope)?;
            } else {
                self.send_prompt()?;
                if !self.start_next_due()? {
                    return Ok(None);
                }
            }
        }
    }

    fn with_active_run<T>(
        &mut self,
        operation: impl FnOnce(&mut Run, &mut RunContextMut) -> DialogueResult<T>,
    ) -> DialogueResult<T> {
        let run_context = build_run_context(&self.state.customer, self.get_language(), &self.context);
        let task = self.state.tasks.last_mut().ok_or_else(|| RunError::Internal("no run is in hand".into()))?;
        operation(
            &mut task.run,
            &mut RunContextMut { base: run_context, ledger: &mut self.state.ledger, output: self.output },
        )
    }

    fn build_run_context(&self) -> RunContext<'_> {
        self.state.build_run_context(&self.context)
    }

    fn get_language(&self) -> &'a Language {
        self.state.get_language(self.context.business)
    }

    fn push_system_message(&mut self, message: SystemMessage) {
        self.push_system_message_with_values(message, &[]);
    }

    /// Skips a message that duplicates one of the last three lines, so that a burst of messages gets a single apology.
    fn push_system_message_with_values(&mut self, message: SystemMessage, values: &[(&str, &str)]) {
        let text = self.get_language().format_message(message, values);
        if !self.output.lines.iter().rev().take(3).any(|line| line.text == text) {
            self.output.push_text(text);
        }
    }

    fn record_repair(&mut self, repair: RepairKind) {
        self.output.record_event(TraceEvent::Repair(repair));
    }
}
