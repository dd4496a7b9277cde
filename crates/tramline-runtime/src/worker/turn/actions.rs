//! Performs a turn's reads and writes.

use std::{panic::AssertUnwindSafe, pin::pin, time::Duration};

use futures_util::future::{self, Either, FutureExt};
use tramline_engine::dialogue::DialogueInput;
use tramline_types::graph::{ActionCall, ActionOutcome};

use super::{CommitMode, LeaseStatus, Turn};
use crate::RuntimeError;

/// How long queued text waits for the action that follows it, so that it can be merged into one message with later
/// text.
const EARLY_FLUSH_DELAY: Duration = Duration::from_millis(700);

impl Turn<'_, '_> {
    pub(super) async fn execute_read(&mut self, call: &ActionCall) -> Result<ActionOutcome, RuntimeError> {
        self.await_action(self.services.action_executor.execute(call)).await
    }

    /// The intent is committed before the call, so that a crash can never cause a second call. If `is_guarded` is set,
    /// an unread inbox entry preempts the write.
    pub(super) async fn execute_write(
        &mut self,
        call: &ActionCall,
        is_guarded: bool,
    ) -> Result<DialogueInput, RuntimeError> {
        let can_proceed = !is_guarded || self.leased.inbox.is_empty();
        let mode = if is_guarded { CommitMode::AbortOnNewEvents } else { CommitMode::KeepLease };
        if !can_proceed || self.commit_partial(mode).await? == LeaseStatus::Preempted {
            return Ok(DialogueInput::Preempted(self.leased.read_inbox(usize::MAX)));
        }
        // A process that was suspended past its lease expiry must not act on stale state.
        self.leased.renew_lease_if_expired().await?;
        let key = call.key.clone().unwrap_or_default();
        let executor = self.services.action_executor.clone();
        let write_future = self.services.in_flight_writes.register(key.clone(), executor, call.clone());
        let outcome = self.await_action(write_future).await?;
        self.leased.pending_commit.add_write_key(key);
        Ok(DialogueInput::ActionOutcome(outcome))
    }

    /// Returns the outcome of a write that an earlier worker may have sent. Only an idempotent write is sent again.
    pub(super) async fn resume_write(&mut self, call: &ActionCall) -> Result<ActionOutcome, RuntimeError> {
        let key = call.key.clone().unwrap_or_default();
        if let Some(write_future) = self.services.in_flight_writes.get(&key) {
            self.leased.pending_commit.add_write_key(key);
            match self.leased.await_with_lease_renewal(AssertUnwindSafe(write_future).catch_unwind()).await? {
                Ok(ActionOutcome::Unknown { .. }) | Err(_) => {}
                Ok(outcome) => return Ok(outcome),
            }
        }
        if !call.action.as_write().is_some_and(|write| write.is_idempotent) {
            return Ok(ActionOutcome::Unknown { reason: "the engine stopped while it was being sent".into() });
        }
        self.leased.await_with_lease_renewal(self.services.action_executor.resume(call)).await
    }

    /// Awaits `action`. If it takes longer than `EARLY_FLUSH_DELAY`, the preceding text is sent meanwhile.
    async fn await_action(
        &mut self,
        mut action: impl Future<Output = ActionOutcome> + Unpin,
    ) -> Result<ActionOutcome, RuntimeError> {
        let can_flush_early =
            self.leased.profile().is_push() && (!self.output.lines.is_empty() || self.leased.has_due_messages());
        if can_flush_early {
            let first_wait = tokio::time::timeout(EARLY_FLUSH_DELAY, &mut action);
            if let Ok(outcome) = self.leased.await_with_lease_renewal(first_wait).await? {
                return Ok(outcome);
            }
            let flush = pin!(async {
                self.commit_partial(CommitMode::KeepLease).await?;
                self.leased.flush_outbox().await
            });
            match future::select(&mut action, flush).await {
                Either::Left((outcome, flush)) => {
                    flush.await?;
                    return Ok(outcome);
                }
                Either::Right((flush_result, _)) => flush_result?,
            }
        }
        self.leased.await_with_lease_renewal(action).await
    }
}
