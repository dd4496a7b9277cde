//! What a run is paused on, and the transitions outside the life cycle of writes.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tramline_types::graph::QuestionTimeouts;

use super::{PendingWrite, Run};
use crate::interpreter::{RunContext, RunContextMut, RunError, WaitCondition};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum PauseState {
    /// The run can continue immediately.
    Ready,
    /// Options and bounds are evaluated as of `since`, so that they remain the ones that were shown.
    Question {
        since: Timestamp,
        #[serde(rename = "patience", default, skip_serializing_if = "Option::is_none")]
        timeouts: Option<QuestionTimeouts>,
    },
    Waiting(WaitCondition),
    Confirmation {
        writes: Vec<PendingWrite>,
        since: Timestamp,
    },
    /// Waiting for more detail from the customer after an unknown `judge` result.
    Detail,
    Phone,
    /// Waiting for staff at a skill's guard or proposal.
    Staff,
    Reading,
    Judging {
        detail: Option<String>,
    },
    /// Confirmed, and repeating the journal's stale reads from `next_index` onward.
    Rechecking {
        writes: Vec<PendingWrite>,
        since: Timestamp,
        #[serde(rename = "next")]
        next_index: usize,
    },
    /// The write at `next_index` is about to be sent or has been sent. `since` is `None` if there was no confirmation.
    Writing {
        writes: Vec<PendingWrite>,
        since: Option<Timestamp>,
        #[serde(rename = "next")]
        next_index: usize,
    },
}

/// A run's pause state and question count, suspended during a policy check.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::interpreter) struct SavedPause(PauseState, u32);

impl SavedPause {
    /// Moves the state out, so that pending writes are not stored twice.
    pub fn take(&mut self) -> Self {
        std::mem::replace(self, Self(PauseState::Ready, 0))
    }
}

impl Run {
    pub(in crate::interpreter) fn clear_pause(&mut self) {
        self.pause = PauseState::Ready;
    }

    pub(in crate::interpreter) fn begin_read(&mut self) {
        self.pause = PauseState::Reading;
    }

    pub(in crate::interpreter) fn begin_judging(&mut self) {
        self.pause = PauseState::Judging { detail: None };
    }

    /// Supplies the customer's reply to a request for more detail.
    pub(crate) fn provide_detail(&mut self, text: String) {
        if self.pause == PauseState::Detail {
            self.pause = PauseState::Judging { detail: Some(text) };
        }
    }

    pub(in crate::interpreter) fn pause_for_question(
        &mut self,
        timeouts: Option<QuestionTimeouts>,
        context: &RunContext,
    ) -> Result<(), RunError> {
        self.pause_for_customer(PauseState::Question { since: context.now, timeouts }, context)
    }

    pub(in crate::interpreter) fn pause_for_wait(
        &mut self,
        wait: WaitCondition,
        context: &RunContext,
    ) -> Result<(), RunError> {
        self.pause_for_customer(PauseState::Waiting(wait), context)
    }

    pub(in crate::interpreter) fn pause_for_detail(&mut self, context: &RunContext) -> Result<(), RunError> {
        self.pause_for_customer(PauseState::Detail, context)
    }

    pub(in crate::interpreter) fn pause_for_phone(&mut self, context: &RunContext) -> Result<(), RunError> {
        self.pause_for_customer(PauseState::Phone, context)
    }

    pub(in crate::interpreter) fn pause_for_staff(&mut self, context: &RunContext) -> Result<(), RunError> {
        self.pause_for_customer(PauseState::Staff, context)
    }

    pub(super) fn pause_for_customer(&mut self, pause: PauseState, context: &RunContext) -> Result<(), RunError> {
        self.pause = pause;
        self.allocate_question_number();
        self.prepare_to_pause(context)
    }

    /// Returns a new question number, which makes the option ids of all earlier questions stale.
    pub(in crate::interpreter) fn allocate_question_number(&mut self) -> u32 {
        self.question_count += 1;
        self.question_count
    }

    /// Sets the pause state aside, so that a policy's rule can execute.
    pub(in crate::interpreter) fn save_pause(&mut self) -> SavedPause {
        SavedPause(std::mem::replace(&mut self.pause, PauseState::Ready), self.question_count)
    }

    pub(in crate::interpreter) fn restore_pause(
        &mut self,
        saved_pause: SavedPause,
        is_policy_met: bool,
        context: &mut RunContextMut,
    ) -> Result<(), RunError> {
        let SavedPause(pause, question_count) = saved_pause;
        match pause {
            // The customer has been asked other questions since confirming, so the confirmation is no longer valid.
            PauseState::Rechecking { writes, .. } if is_policy_met && question_count != self.question_count => {
                self.request_confirmation(writes, context)
            }
            pause => {
                self.pause = pause;
                Ok(())
            }
        }
    }
}
