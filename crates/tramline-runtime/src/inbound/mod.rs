//! Converts inbound events and requests to inbox entries, and waits for the responses to requests.

mod channel_events;
mod external_request;

use std::{sync::Arc, time::Duration};

use tokio::sync::{Semaphore, oneshot};
use tramline_engine::dialogue::InboundEvent;
use tramline_ports::{Backoff, ChannelId, Clock};
use tramline_store::{ConversationId, RawInboxEntry, Store};
use tramline_types::{message::MessageContent, trace::StaffCommand};

use crate::{
    DeliveryFailure, NotFoundError, RuntimeError, TurnResponse,
    codec::{from_json, to_json},
    conversation::{InboxEntry, load_state},
    generate_request_id,
    scheduler::Scheduler,
    worker::WaitingRequest,
};
pub(crate) use channel_events::receive_channel_events;
pub(crate) use external_request::ExternalRequestService;
pub use external_request::{ExternalRequestReceipt, RawExternalRequest};

const MAX_POLL_INTERVAL: Duration = Duration::from_millis(500);
const POLL_BACKOFF: Backoff = Backoff::new_exponential(Duration::from_millis(2), 1.25, MAX_POLL_INTERVAL);
/// How long a request waits for a turn that another worker is processing.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(55);
/// The number of requests that may wait in addition to the turns in progress.
const MAX_QUEUED_REQUESTS: usize = 100;
/// Request ids are prefixed by origin, so a customer's id cannot collide with a staff member's.
const STAFF_REQUEST_PREFIX: &str = "staff:";

pub struct InboundSubmission {
    /// The channel's id for the event, used for deduplication.
    pub id: String,
    pub event: InboundEvent,
    /// Set if `event` reports an undelivered reply.
    pub delivery_failure: Option<DeliveryFailure>,
}

pub(crate) fn is_staff_request(request_id: &str) -> bool {
    request_id.starts_with(STAFF_REQUEST_PREFIX)
}

pub(crate) struct InboundService {
    store: Store,
    clock: Clock,
    scheduler: Arc<Scheduler>,
    /// The channel of a conversation that a request creates.
    request_channel: ChannelId,
    /// One permit for each request that is waiting for its response.
    request_permits: Semaphore,
}

impl InboundService {
    pub fn new(
        store: Store,
        clock: Clock,
        scheduler: Arc<Scheduler>,
        request_channel: ChannelId,
        max_concurrent_turns: usize,
    ) -> Self {
        let request_permits = Semaphore::new(max_concurrent_turns + MAX_QUEUED_REQUESTS);
        Self { store, clock, scheduler, request_channel, request_permits }
    }

    pub async fn receive_events(
        &self,
        id: &ConversationId,
        channel: ChannelId,
        submissions: Vec<InboundSubmission>,
    ) -> Result<(), RuntimeError> {
        let now = (self.clock)();
        let to_raw_entry = |InboundSubmission { id, event, delivery_failure }| {
            let expects_reply = match &event {
                InboundEvent::Message(message) => !matches!(message.content, MessageContent::Notice(_)),
                _ => false,
            };
            let mut entry = InboxEntry::new(channel, now, None, Some(event));
            entry.message_id = expects_reply.then(|| id.clone());
            entry.delivery_failure = delivery_failure;
            RawInboxEntry { id, body: to_json(&entry) }
        };
        let entries: Vec<RawInboxEntry> = submissions.into_iter().map(to_raw_entry).collect();
        self.scheduler.submit_entries(id, &entries, None).await?;
        Ok(())
    }

    pub async fn submit_customer_request(
        &self,
        id: &ConversationId,
        request_id: &str,
        event: Option<InboundEvent>,
    ) -> Result<TurnResponse, RuntimeError> {
        self.submit_request(id, format!("chat:{request_id}"), event).await
    }

    pub async fn submit_staff_command(
        &self,
        id: &ConversationId,
        request_id: Option<&str>,
        performed_by: &str,
        command: StaffCommand,
    ) -> Result<TurnResponse, RuntimeError> {
        let stored = load_state(&self.store, id).await?;
        if let StaffCommand::Settle { key, .. } = &command
            && !stored.conversation.ledger().unsettled().iter().any(|write| write.key == *key)
        {
            return Err(NotFoundError::UnsettledWrite.into());
        }
        let request_id = request_id.map_or_else(generate_request_id, str::to_owned);
        let event = InboundEvent::Staff { performed_by: performed_by.to_owned(), command };
        self.submit_staff_event(id, &request_id, event).await
    }

    pub async fn submit_staff_event(
        &self,
        id: &ConversationId,
        request_id: &str,
        event: InboundEvent,
    ) -> Result<TurnResponse, RuntimeError> {
        self.submit_request(id, format!("{STAFF_REQUEST_PREFIX}{request_id}"), Some(event)).await
    }

    async fn submit_request(
        &self,
        id: &ConversationId,
        request_id: String,
        event: Option<InboundEvent>,
    ) -> Result<TurnResponse, RuntimeError> {
        let _permit = self.request_permits.try_acquire().map_err(|_| RuntimeError::Busy)?;
        let body = to_json(&InboxEntry::new(self.request_channel, (self.clock)(), Some(request_id.clone()), event));
        let (response_sender, response_receiver) = oneshot::channel();
        let waiting_request = WaitingRequest { request_id: request_id.clone(), response_sender };
        let entries = [RawInboxEntry { id: request_id.clone(), body }];
        self.scheduler.submit_entries(id, &entries, Some(waiting_request)).await?;
        let response_future = async {
            match response_receiver.await {
                Ok(response) => Ok(response),
                // Another worker holds the lease, or the request was processed earlier.
                Err(_) => self.poll_response(id, &request_id).await,
            }
        };
        tokio::time::timeout(RESPONSE_TIMEOUT, response_future).await.unwrap_or(Err(RuntimeError::Timeout))
    }

    async fn poll_response(&self, id: &ConversationId, request_id: &str) -> Result<TurnResponse, RuntimeError> {
        for poll_interval in POLL_BACKOFF.iter_delays() {
            if let Some(response) = self.store.get_response(id, request_id).await? {
                return from_json("answer", &response);
            }
            // A CLI command runs no sweep, so it must take over the lease of a dead server itself.
            if poll_interval == MAX_POLL_INTERVAL {
                self.scheduler.try_start_worker(id.clone()).await?;
            }
            tokio::time::sleep(poll_interval).await;
        }
        Err(RuntimeError::Timeout)
    }
}
