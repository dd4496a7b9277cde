//! A conversation that this worker has leased. It coordinates the parts that are committed together: state, consumed
//! messages, trace, timer, indexes and outbox.

use jiff::Timestamp;
use tramline_engine::{
    dialogue::{InboundEnvelope, InboundEvent},
    interpreter::{TurnOutput, add_period},
};
use tramline_ports::{Channel, ChannelProfile, Clock};
use tramline_store::{CommitRequest, ConversationId, ConversationSnapshot, Lease, LeaseAction, Store};
use tramline_types::business::Limits;

use super::{
    inbox::Inbox,
    index_tracker::IndexTracker,
    lease::{ConversationLease, LeaseRenewer, LeaseStatus},
    outbox::{NotificationOutbox, ReplyOutbox},
    pending_commit::{PendingCommit, WaitingRequest},
    typing_indicator::TypingIndicator,
};
use crate::{
    RuntimeError, StaffQueue, TurnResponse,
    codec::{from_json, to_json},
    conversation::{ConversationResolver, DeliveryProgress, InboxEntry, StoredConversation, get_channel},
    inbound::is_staff_request,
    lease::await_with_renewal,
    services::SharedServices,
};

/// What a commit does with the lease.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum CommitMode {
    KeepLease,
    /// Keeps the lease, and writes nothing if the inbox has new entries.
    AbortOnNewEvents,
    /// Releases the lease, unless the inbox has more entries.
    ReleaseLease,
}

pub(super) struct LeasedConversation<'s> {
    id: &'s ConversationId,
    channel: &'s Channel,
    store: &'s Store,
    clock: &'s Clock,
    limits: &'s Limits,
    resolver: &'s ConversationResolver,
    pub stored: StoredConversation,
    pub inbox: Inbox,
    pub pending_commit: PendingCommit<'s>,
    lease: ConversationLease<'s>,
    typing_indicator: TypingIndicator<'s>,
    replies: ReplyOutbox<'s>,
    notifications: NotificationOutbox<'s>,
    indexes: IndexTracker,
    committed_progress: DeliveryProgress,
}

impl<'s> LeasedConversation<'s> {
    pub fn load(
        services: &'s SharedServices,
        id: &'s ConversationId,
        lease: Lease,
        snapshot: ConversationSnapshot,
        waiting_request: Option<WaitingRequest>,
    ) -> Result<Self, RuntimeError> {
        let SharedServices { business, store, clock, channels, metrics, stats, in_flight_writes, .. } = services;
        let progress = match &snapshot.progress {
            Some(text) => from_json("outbox", text)?,
            None => DeliveryProgress::default(),
        };
        let mut stored = match (&snapshot.state, snapshot.inbox.first()) {
            (Some(state), _) => StoredConversation::decode(state)?,
            (None, Some(first_entry)) => StoredConversation::new(InboxEntry::decode(first_entry)?.channel),
            (None, None) => StoredConversation::new(channels.get_request_response().id()),
        };
        let channel = get_channel(channels, stored.channel)?;
        let last_sent_reply = stored.replies.drop_sent(&progress.replies);
        stored.notifications.drop_sent(&progress.notifications);
        let notifier = services.handoff_notifier.as_deref();
        let mut leased = Self {
            id,
            channel,
            store,
            clock,
            limits: &business.limits,
            resolver: &services.resolver,
            inbox: Inbox::default(),
            pending_commit: PendingCommit::new(metrics, stats, in_flight_writes, &stored.conversation, waiting_request),
            lease: ConversationLease::new(store, clock, id, lease),
            typing_indicator: TypingIndicator::new(channel.sender.as_ref()),
            replies: ReplyOutbox::new(id, channel, business, clock, metrics, &progress, last_sent_reply),
            notifications: NotificationOutbox::new(id, store, clock, notifier, progress.notifications),
            indexes: IndexTracker::new(&stored, channel.profile),
            committed_progress: progress,
            stored,
        };
        leased.append_inbox_entries(&snapshot.inbox)?;
        if snapshot.takeover_count > 0 {
            leased.replies.skip_tapped_reply(&mut leased.stored, &leased.inbox);
        }
        Ok(leased)
    }

    pub fn id(&self) -> &'s ConversationId {
        self.id
    }

    pub fn profile(&self) -> &'static ChannelProfile {
        self.channel.profile
    }

    // Lease

    /// Awaits `future`, and renews the lease only if the future is slow.
    pub fn await_with_lease_renewal<T>(
        &mut self,
        future: impl Future<Output = T>,
    ) -> impl Future<Output = Result<T, RuntimeError>> {
        let renewer = LeaseRenewer::new(&mut self.lease, &mut self.typing_indicator, &self.inbox, &self.stored);
        await_with_renewal(renewer, future)
    }

    pub async fn renew_lease_if_expired(&mut self) -> Result<(), RuntimeError> {
        if self.lease.is_expired() {
            self.lease.renew(self.inbox.count_known_entries()).await?;
        }
        Ok(())
    }

    // Inbox

    fn append_inbox_entries(&mut self, raw_entries: &[String]) -> Result<(), RuntimeError> {
        for raw_entry in raw_entries {
            let entry = InboxEntry::decode(raw_entry)?;
            let is_after_replies = self.replies.has_sent_all_by(&self.stored, entry.received_at);
            self.inbox.push(entry, is_after_replies);
        }
        Ok(())
    }

    /// Consumes the internal events and up to `max_entries` inbox entries, which must be at least 1.
    pub fn read_inbox(&mut self, max_entries: usize) -> Vec<InboundEnvelope> {
        if let Some(oldest_entry) = self.inbox.iter().next() {
            self.pending_commit.record_received_at(oldest_entry.received_at);
        }
        self.inbox.read(max_entries, &mut self.stored, self.channel.profile)
    }

    /// Called before a forced hand-off. The inbox may be the only source of the customer's identity, and of a message
    /// recent enough to open the channel's service window.
    pub fn record_unprocessed_messages(&mut self) {
        for entry in self.inbox.iter() {
            if let Some(InboundEvent::Message(message)) = &entry.event {
                self.stored.conversation.record_unprocessed_message(message, entry.received_at);
            }
        }
    }

    pub fn arm_typing_indicator(&mut self) {
        if let Some(message_id) = self.inbox.take_latest_message_id() {
            self.typing_indicator.arm(message_id);
        }
    }

    // Outbox

    /// Moves the lines and events of `output` into the outbox and the trace.
    pub fn queue_output(&mut self, output: &mut TurnOutput) {
        let previous_sequence_number = self.stored.replies.last_sequence_number;
        let is_handed_off = self.indexes.is_in_queue(StaffQueue::HandedOff);
        self.notifications.queue_for_events(&mut self.stored, &output.events, is_handed_off);
        let mut replies = self.replies.queue_output(&mut self.stored, &mut self.inbox, output);
        let trace = self.pending_commit.get_or_start_trace(self.clock);
        if self.channel.profile.is_push() {
            trace.outbox.extend(previous_sequence_number + 1..=self.stored.replies.last_sequence_number);
        }
        trace.events.append(&mut output.events);
        trace.replies.append(&mut replies);
    }

    /// Marks the turn as complete, and adds a response for each request that waits for it to the next commit.
    pub fn complete_turn(&mut self) {
        self.replies.close_last_reply();
        for request_id in self.stored.pending_request_ids.take().unwrap_or_default() {
            let replies =
                if is_staff_request(&request_id) { Vec::new() } else { self.replies.collect_replies(&mut self.stored) };
            self.pending_commit.add_response(request_id, TurnResponse { status: self.stored.get_status(), replies });
        }
    }

    pub fn has_due_messages(&self) -> bool {
        self.replies.is_due(&self.stored) || self.notifications.is_due(&self.stored)
    }

    /// Applies the failed statuses in the inbox to the outbox, and enforces the outbox's size limit.
    pub async fn reconcile_outbox(&mut self) -> Result<(), RuntimeError> {
        let renewer = LeaseRenewer::new(&mut self.lease, &mut self.typing_indicator, &self.inbox, &self.stored);
        self.replies.reconcile_failures(&mut self.stored, &mut self.inbox, self.store, renewer).await
    }

    /// Sends the due replies and notifications. Each send is recorded before the next, so a crash can repeat at most
    /// one.
    pub async fn flush_outbox(&mut self) -> Result<(), RuntimeError> {
        self.replies.close_last_reply();
        while self.has_due_messages() {
            let renewer = LeaseRenewer::new(&mut self.lease, &mut self.typing_indicator, &self.inbox, &self.stored);
            if self.replies.is_due(&self.stored) {
                self.replies.send_next(&mut self.stored, &mut self.inbox, renewer).await?;
            } else {
                self.notifications.send_next(&mut self.stored, renewer).await?;
            }
            if self.inbox.has_internal_events() {
                break;
            }
            if self.has_due_messages() {
                self.commit(CommitMode::KeepLease).await?;
            }
        }
        Ok(())
    }

    // Commit

    pub async fn commit(&mut self, mode: CommitMode) -> Result<LeaseStatus, RuntimeError> {
        let now = (self.clock)();
        let expires_at = self.lease.compute_next_expiry();
        let should_delete = mode == CommitMode::ReleaseLease && self.is_deletable(now);
        let state = self.pending_commit.has_trace().then(|| to_json(&self.stored));
        let log = self.pending_commit.encode_log();
        let responses = self.pending_commit.encode_responses();
        let index_update =
            self.indexes.plan_update(&self.stored, self.channel.profile, self.pending_commit.trace(), should_delete);
        // Delivery progress is written by the first commit after a send. The commit before the send does not need it.
        let progress = self.replies.build_progress(self.notifications.cursor());
        let progress_json = (progress != self.committed_progress).then(|| to_json(&progress));
        let request = CommitRequest {
            now,
            state: state.as_deref(),
            progress: progress_json.as_deref(),
            consumed_count: self.inbox.consumed_count(),
            known_count: self.inbox.len(),
            log: &log,
            responses: &responses,
            add_indexes: &index_update.added,
            remove_indexes: &index_update.removed,
            abort_on_new_events: mode == CommitMode::AbortOnNewEvents,
            lease_action: match mode {
                CommitMode::ReleaseLease if should_delete => LeaseAction::Delete { or_renew_until: expires_at },
                CommitMode::ReleaseLease => {
                    LeaseAction::Release { wake_at: self.get_next_wake_time(now), or_renew_until: expires_at }
                }
                CommitMode::KeepLease | CommitMode::AbortOnNewEvents => LeaseAction::Renew { expires_at },
            },
            ..CommitRequest::default()
        };
        let outcome = self.lease.commit(request, expires_at).await?;
        if outcome.lease_status != LeaseStatus::Preempted {
            self.indexes.mark_committed(index_update);
            self.committed_progress = progress;
            self.inbox.mark_committed();
            self.pending_commit.mark_committed(now);
        }
        if should_delete && outcome.lease_status == LeaseStatus::Released {
            self.resolver.delete_and_evict_aliases(self.id, self.channel, &self.stored.aliases).await?;
        }
        self.append_inbox_entries(&outcome.new_entries)?;
        Ok(outcome.lease_status)
    }

    fn get_next_wake_time(&self, now: Timestamp) -> Option<Timestamp> {
        let delete_at = add_period(self.stored.touched_at, self.limits.history_ttl);
        let timers = [
            self.replies.get_next_send_time(&self.stored),
            self.notifications.get_next_send_time(&self.stored),
            self.stored.conversation.get_next_timer(self.limits),
            (delete_at > now).then_some(delete_at),
        ];
        timers.into_iter().flatten().min().map(|due_at| due_at.max(now))
    }

    fn is_deletable(&self, now: Timestamp) -> bool {
        let is_expired = add_period(self.stored.touched_at, self.limits.history_ttl) <= now;
        is_expired
            && self.inbox.is_empty()
            && self.stored.conversation.is_disposable()
            && self.stored.notifications.items.is_empty()
    }
}
