//! A conversation's lease. Every commit carries its token, so the store refuses a worker that has lost it.

use std::time::Duration;

use jiff::Timestamp;
use tramline_ports::Clock;
use tramline_store::{CommitRequest, CommitResult, ConversationId, Lease, LeaseAction, Store};

use super::{inbox::Inbox, typing_indicator::TypingIndicator};
use crate::{
    RuntimeError,
    conversation::StoredConversation,
    lease::{LEASE_RENEWAL_INTERVAL, LEASE_TTL, RenewLease, await_with_renewal, compute_lease_expiry},
};

#[derive(PartialEq)]
pub(super) enum LeaseStatus {
    Held,
    /// The lease is held, but nothing was written because the inbox has new entries.
    Preempted,
    Released,
}

pub(super) struct CommitOutcome {
    pub lease_status: LeaseStatus,
    pub new_entries: Vec<String>,
}

pub(super) struct ConversationLease<'s> {
    store: &'s Store,
    clock: &'s Clock,
    id: &'s ConversationId,
    token: u64,
    expires_at: Timestamp,
}

impl<'s> ConversationLease<'s> {
    pub fn new(store: &'s Store, clock: &'s Clock, id: &'s ConversationId, lease: Lease) -> Self {
        Self { store, clock, id, token: lease.token, expires_at: lease.expires_at }
    }

    pub fn is_expired(&self) -> bool {
        (self.clock)() >= self.expires_at
    }

    pub fn compute_next_expiry(&self) -> Timestamp {
        compute_lease_expiry((self.clock)())
    }

    /// Commits `request` with this lease's token. `expires_at` must be the expiry in its `lease_action`.
    pub async fn commit(
        &mut self,
        request: CommitRequest<'_>,
        expires_at: Timestamp,
    ) -> Result<CommitOutcome, RuntimeError> {
        let outcome = match self.store.commit(self.id, CommitRequest { token: self.token, ..request }).await? {
            CommitResult::LeaseLost => return Err(RuntimeError::LeaseLost),
            CommitResult::Preempted { new_entries } => {
                return Ok(CommitOutcome { lease_status: LeaseStatus::Preempted, new_entries });
            }
            CommitResult::Released => CommitOutcome { lease_status: LeaseStatus::Released, new_entries: Vec::new() },
            CommitResult::Renewed { new_entries } => CommitOutcome { lease_status: LeaseStatus::Held, new_entries },
        };
        self.expires_at = expires_at;
        Ok(outcome)
    }

    /// Extends the lease and writes nothing else. `known_count` is the number of stored inbox entries that the worker
    /// has loaded.
    pub async fn renew(&mut self, known_count: usize) -> Result<(), RuntimeError> {
        let expires_at = self.compute_next_expiry();
        let request = CommitRequest {
            now: (self.clock)(),
            known_count,
            lease_action: LeaseAction::Renew { expires_at },
            ..CommitRequest::default()
        };
        self.commit(request, expires_at).await?;
        Ok(())
    }
}

/// Renews a lease while the worker awaits something slow, and shows the typing indicator meanwhile. It does not borrow
/// the inbox or the state, so the caller can modify them.
pub(super) struct LeaseRenewer<'a, 's> {
    lease: &'a mut ConversationLease<'s>,
    typing_indicator: &'a mut TypingIndicator<'s>,
    known_count: usize,
    will_reply: bool,
    /// Nonzero after a failed renewal, so that a store outage does not cause a busy loop.
    min_delay: Duration,
}

impl<'a, 's> LeaseRenewer<'a, 's> {
    pub fn new(
        lease: &'a mut ConversationLease<'s>,
        typing_indicator: &'a mut TypingIndicator<'s>,
        inbox: &Inbox,
        stored: &StoredConversation,
    ) -> Self {
        Self {
            lease,
            typing_indicator,
            known_count: inbox.count_known_entries(),
            will_reply: stored.pending_request_ids.is_some() && stored.conversation.handoff().is_none(),
            min_delay: Duration::ZERO,
        }
    }

    pub fn await_with_renewal<T>(
        &mut self,
        future: impl Future<Output = T>,
    ) -> impl Future<Output = Result<T, RuntimeError>> {
        let renewer = LeaseRenewer {
            lease: self.lease,
            typing_indicator: self.typing_indicator,
            known_count: self.known_count,
            will_reply: self.will_reply,
            min_delay: Duration::ZERO,
        };
        await_with_renewal(renewer, future)
    }

    /// A reply clears the typing indicator, so the reply must not reach the channel before the indicator's request.
    pub async fn await_typing_request(&mut self) -> Result<(), RuntimeError> {
        if let Some(request) = self.typing_indicator.take_request() {
            let _join_result = self.await_with_renewal(request).await?;
        }
        Ok(())
    }
}

impl RenewLease for LeaseRenewer<'_, '_> {
    fn get_renewal_delay(&self) -> Duration {
        let remaining =
            Duration::try_from(self.lease.expires_at.duration_since((self.lease.clock)())).unwrap_or_default();
        remaining.saturating_sub(LEASE_TTL.unsigned_abs() - LEASE_RENEWAL_INTERVAL).max(self.min_delay)
    }

    async fn renew_lease(&mut self) -> Result<(), RuntimeError> {
        if self.will_reply {
            self.typing_indicator.show();
        }
        match self.lease.renew(self.known_count).await {
            // A store outage must not cancel the awaited future, because a cancelled call has an unknown outcome.
            Err(RuntimeError::Store(_)) => {
                self.min_delay = LEASE_RENEWAL_INTERVAL / 4;
                Ok(())
            }
            result => result,
        }
    }
}
