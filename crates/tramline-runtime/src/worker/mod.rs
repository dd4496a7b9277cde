//! Processes one conversation, from acquiring its lease to releasing it.

mod in_flight_writes;
mod inbox;
mod index_tracker;
mod lease;
mod leased_conversation;
mod outbox;
mod pending_commit;
mod turn;
mod typing_indicator;

use tramline_store::{ConversationId, ConversationSnapshot, Lease};

use crate::{RuntimeError, services::SharedServices};
pub(crate) use in_flight_writes::InFlightWrites;
use lease::LeaseStatus;
use leased_conversation::{CommitMode, LeasedConversation};
pub(crate) use pending_commit::WaitingRequest;
use turn::Turn;

/// Consecutive lease takeovers after which the conversation is handed off instead of retried.
const MAX_TAKEOVERS: u32 = 5;

/// Processes turns until the conversation has nothing due, then releases `lease`.
pub(crate) async fn run_worker(
    services: &SharedServices,
    id: &ConversationId,
    lease: Lease,
    snapshot: ConversationSnapshot,
    waiting_request: Option<WaitingRequest>,
) {
    let is_poisoned = snapshot.takeover_count >= MAX_TAKEOVERS;
    if snapshot.takeover_count > 0 {
        services.metrics.record_takeover();
    }
    let result = match LeasedConversation::load(services, id, lease, snapshot, waiting_request) {
        Ok(mut leased) => process_turns(services, &mut leased, is_poisoned).await,
        Err(error) => Err(error),
    };
    // No rollback is needed: the lease expires, and the next worker resumes from the last commit.
    if let Err(error) = result {
        services.metrics.record_error(&error);
        tracing::warn!(conversation = %id, %error, "turn failed; the lease will expire and another worker will retry");
    }
}

async fn process_turns<'s>(
    services: &'s SharedServices,
    leased: &mut LeasedConversation<'s>,
    is_poisoned: bool,
) -> Result<(), RuntimeError> {
    if is_poisoned {
        leased.record_unprocessed_messages();
        Turn::begin(services, leased).await?.force_handoff("its turns keep being cut short").await?;
        // An inbox entry may be the cause, so the hand-off is committed before the inbox is processed.
        leased.commit(CommitMode::KeepLease).await?;
        leased.flush_outbox().await?;
    }
    loop {
        leased.reconcile_outbox().await?;
        Turn::run_if_due(services, leased).await?;
        if leased.pending_commit.has_trace() && leased.has_due_messages() {
            leased.commit(CommitMode::KeepLease).await?;
        }
        leased.flush_outbox().await?;
        if !leased.inbox.has_internal_events()
            && leased.commit(CommitMode::ReleaseLease).await? == LeaseStatus::Released
        {
            return Ok(());
        }
    }
}
