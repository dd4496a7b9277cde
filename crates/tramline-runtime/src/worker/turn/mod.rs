//! Runs one turn: passes the inbound events to the conversation, performs each effect that it requests, and queues its
//! output.

mod actions;
mod model;
mod skills;

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use tramline_engine::{
    dialogue::{ChannelCapabilities, DialogueContext, DialogueInput, Effect, InboundEvent, LiveProcedures},
    interpreter::TurnOutput,
};
use tramline_ports::ChannelProfile;
use tramline_types::message::MessageContent;

use super::{CommitMode, LeaseStatus, LeasedConversation};
use crate::{RuntimeError, generate_seed, services::SharedServices};

/// Larger than the number of runs that one step of a turn can start, so that run ids never collide.
const SEEDS_PER_STEP: u128 = 1 << 16;

/// A turn in progress.
pub(super) struct Turn<'a, 's> {
    services: &'s SharedServices,
    leased: &'a mut LeasedConversation<'s>,
    live_procedures: Arc<LiveProcedures>,
    seed: u128,
    /// The output that has not been queued yet.
    output: TurnOutput,
}

impl<'a, 's> Turn<'a, 's> {
    /// Resumes an interrupted turn, processes the inbox, or fires the due timers.
    pub async fn run_if_due(
        services: &'s SharedServices,
        leased: &'a mut LeasedConversation<'s>,
    ) -> Result<(), RuntimeError> {
        let is_resuming = leased.stored.pending_request_ids.is_some();
        let next_timer = leased.stored.conversation.get_next_timer(&services.business.limits);
        let is_due = next_timer.is_none_or(|due_at| due_at <= (services.clock)());
        if !is_resuming && leased.inbox.is_empty() && !leased.inbox.has_internal_events() && !is_due {
            return Ok(());
        }
        Self::begin(services, leased).await?.run(is_resuming).await
    }

    /// Loads the graphs that the turn can use, and marks the turn as started.
    pub async fn begin(
        services: &'s SharedServices,
        leased: &'a mut LeasedConversation<'s>,
    ) -> Result<Self, RuntimeError> {
        let conversation = &leased.stored.conversation;
        let goal_versions = leased.inbox.iter_events().filter_map(|event| match event {
            InboundEvent::Agent(agent_request) => agent_request.operation.get_goal_version(),
            _ => None,
        });
        let versions: Vec<_> = conversation
            .iter_pinned_versions()
            .chain(conversation.iter_skill_versions())
            .chain(goal_versions)
            .cloned()
            .collect();
        let live_procedures =
            leased.await_with_lease_renewal(services.graph_cache.load_live_procedures(&versions)).await??;
        leased.stored.pending_request_ids.get_or_insert_default();
        Ok(Self { services, leased, live_procedures, seed: generate_seed(), output: TurnOutput::default() })
    }

    /// Completes the turn with a hand-off, without reading the inbox.
    pub async fn force_handoff(&mut self, reason: &str) -> Result<(), RuntimeError> {
        self.hand_off(reason);
        self.finish().await
    }

    async fn run(&mut self, is_resuming: bool) -> Result<(), RuntimeError> {
        let mut envelopes = Vec::new();
        if !is_resuming {
            self.leased.arm_typing_indicator();
            self.transcribe_voice_notes().await?;
            // On a pull channel each request waits for a response, so each gets its own turn.
            let max_entries = if self.leased.profile().is_push() { usize::MAX } else { 1 };
            envelopes = self.leased.read_inbox(max_entries);
        }
        let mut input = DialogueInput::Events(envelopes);
        let mut may_have_been_sent = self.leased.stored.conversation.is_writing();
        let mut has_written = false;
        while let Some(effect) = self.advance_conversation(input) {
            let is_write = matches!(effect, Effect::Write { .. });
            // A write's outcome is committed before anything else is awaited.
            if has_written && !is_write {
                self.commit_partial(CommitMode::KeepLease).await?;
            }
            has_written = is_write;
            input = match effect {
                Effect::Write { call, .. } if may_have_been_sent => {
                    may_have_been_sent = false;
                    DialogueInput::ActionOutcome(self.resume_write(&call).await?)
                }
                Effect::Write { call, is_guarded } => self.execute_write(&call, is_guarded).await?,
                Effect::Read(call) => DialogueInput::ActionOutcome(self.execute_read(&call).await?),
                Effect::Skill(skill_effect) => self.perform_skill_effect(skill_effect).await?,
                Effect::Judge(request) => self.call_judge(&request).await?,
                Effect::CallModel { dispatch, intake } => {
                    self.call_dispatch_and_intake(dispatch.as_ref(), intake.as_ref()).await?
                }
            };
        }
        self.finish().await
    }

    /// A voice note that is not transcribed remains a file, which the conversation declines.
    async fn transcribe_voice_notes(&mut self) -> Result<(), RuntimeError> {
        let Some(speech_to_text) = &self.services.speech_to_text else { return Ok(()) };
        // Only a push channel has a sender to download the recording with.
        if !self.leased.profile().is_push() {
            return Ok(());
        }
        for index in 0..self.leased.inbox.len() {
            let Some(InboundEvent::Message(message)) = &self.leased.inbox.get_entry_mut(index).event else { continue };
            let Some(recording) = message.content.as_voice_note().cloned() else { continue };
            let context = build_context(self.services, self.leased.profile(), &self.live_procedures, 0);
            if !self.leased.stored.conversation.try_consume_transcription_quota(&context) {
                break;
            }
            match self.leased.await_with_lease_renewal(speech_to_text.transcribe(&recording)).await? {
                Ok(transcript) => {
                    if let Some(InboundEvent::Message(message)) = &mut self.leased.inbox.get_entry_mut(index).event {
                        message.content = MessageContent::VoiceTranscript(transcript);
                    }
                }
                Err(error) => {
                    let reason = error.to_string();
                    tracing::warn!(conversation = %self.leased.id(), reason, "a voice note was not transcribed");
                }
            }
        }
        Ok(())
    }

    /// Returns the next effect, or `None` at the end of the turn. A panic in the engine ends the turn with a hand-off.
    fn advance_conversation(&mut self, input: DialogueInput) -> Option<Effect> {
        self.seed = self.seed.wrapping_add(SEEDS_PER_STEP);
        let context = build_context(self.services, self.leased.profile(), &self.live_procedures, self.seed);
        let conversation = &mut self.leased.stored.conversation;
        match catch_unwind(AssertUnwindSafe(|| conversation.advance(input, &context, &mut self.output))) {
            Ok(effect) => effect,
            Err(_) => {
                self.hand_off("the engine failed on this turn");
                None
            }
        }
    }

    fn hand_off(&mut self, reason: &str) {
        tracing::error!(conversation = %self.leased.id(), reason, "forced a hand-off");
        let context = build_context(self.services, self.leased.profile(), &self.live_procedures, self.seed);
        self.leased.stored.conversation.force_handoff(reason.to_owned(), &context, &mut self.output);
    }

    /// Stores the skill run reports in the output, phrases its lines, and moves it into the outbox and the trace.
    async fn queue_output(&mut self) -> Result<(), RuntimeError> {
        self.sync_skill_runs().await?;
        let phrasings = &self.services.phrasings;
        if phrasings.can_phrase(&self.output) {
            let language = self.leased.stored.conversation.get_language(&self.services.business).locale.tag();
            self.leased.await_with_lease_renewal(phrasings.apply_phrasings(&mut self.output, language)).await?;
        }
        self.leased.queue_output(&mut self.output);
        Ok(())
    }

    async fn commit_partial(&mut self, mode: CommitMode) -> Result<LeaseStatus, RuntimeError> {
        self.queue_output().await?;
        self.leased.commit(mode).await
    }

    async fn finish(&mut self) -> Result<(), RuntimeError> {
        self.queue_output().await?;
        let context = build_context(self.services, self.leased.profile(), &self.live_procedures, 0);
        let end_state = self.leased.stored.conversation.get_end_state(&context);
        self.leased.pending_commit.get_or_start_trace(&self.services.clock).end_state = Some(end_state);
        self.leased.complete_turn();
        Ok(())
    }
}

fn build_context<'a>(
    services: &'a SharedServices,
    profile: &ChannelProfile,
    live_procedures: &'a LiveProcedures,
    seed: u128,
) -> DialogueContext<'a> {
    DialogueContext {
        business: &services.business,
        graphs: &*services.graph_cache,
        live_procedures,
        channel: ChannelCapabilities {
            max_options: profile.max_options,
            can_share_phone: profile.can_share_phone,
            has_service_window: profile.has_service_window,
        },
        has_model: services.model.is_some(),
        now: (services.clock)(),
        seed,
    }
}
