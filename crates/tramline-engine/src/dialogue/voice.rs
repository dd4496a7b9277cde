//! Voice notes. A transcript is parsed like typed text, but it is model output, so it cannot confirm a write or supply
//! a secret.

use tramline_types::{
    language::SystemMessage,
    message::{Message, MessageContent},
    trace::RepairKind,
};

use super::{Conversation, DialogueContext, DialogueResult, InboundEnvelope, InboundEvent, TurnProcessor};
use crate::interpreter::TurnOutput;

impl Conversation {
    /// Returns whether a voice note may be sent to a transcription model now. If so, consumes one call of the
    /// customer's model quota.
    pub fn try_consume_transcription_quota(&mut self, context: &DialogueContext) -> bool {
        let is_private = self.handoff.is_some()
            || self.get_active_run().is_some_and(|run| run.is_awaiting_secret(&self.build_run_context(context)));
        let context = DialogueContext { has_model: true, ..*context };
        !is_private && TurnProcessor::new(self, &context, &mut TurnOutput::default()).try_consume_model_quota(1)
    }
}

impl InboundEnvelope {
    pub(super) fn is_voice_transcript(&self) -> bool {
        matches!(self.event, InboundEvent::Message(Message { content: MessageContent::VoiceTranscript(_), .. }))
    }
}

impl TurnProcessor<'_> {
    pub(super) fn reject_voice_note(&mut self) -> DialogueResult {
        self.record_repair(RepairKind::Unreadable);
        self.push_system_message(SystemMessage::NoVoice);
        self.count_misunderstanding()
    }
}
