//! Simulates the customer, the clock and external systems in a trial conversation.

use std::sync::{
    Arc,
    atomic::{AtomicI64, Ordering},
};

use jiff::Timestamp;
use tramline_engine::{dialogue::InboundEvent, interpreter::add_period};
use tramline_ports::Clock;
use tramline_store::ConversationId;
use tramline_types::{
    message::{Customer, Message, MessageContent},
    value::Period,
};

use crate::{CustomerAddress, InboundSubmission, RawExternalRequest, Runtime, RuntimeError};

pub enum TrialInput {
    Message(MessageContent),
    AdvanceClock(Period),
    ExternalRequest(RawExternalRequest),
}

/// The number of seconds that a clock has been advanced by.
#[derive(Clone, Default)]
pub struct ClockOffset(Arc<AtomicI64>);

impl ClockOffset {
    pub fn from_seconds(seconds: i64) -> Self {
        Self(Arc::new(seconds.into()))
    }

    pub fn seconds(&self) -> i64 {
        self.0.load(Ordering::Relaxed)
    }

    pub fn wrap_clock(&self, clock: Clock) -> Clock {
        let offset = self.clone();
        Arc::new(move || add_period(clock(), Period::from_seconds(offset.seconds())))
    }

    /// Advances the clock to `until` or the next timer, whichever is earlier, so that later timers count from that
    /// timer's time.
    pub async fn advance_until(
        &self,
        runtime: &Arc<Runtime>,
        id: &ConversationId,
        until: Timestamp,
    ) -> Result<(), RuntimeError> {
        let timer = runtime.get_next_timer(id).await.filter(|timer| *timer <= until);
        let step_seconds = timer.unwrap_or(until).duration_since(runtime.now()).as_secs();
        self.0.fetch_add(step_seconds.max(0) + 1, Ordering::Relaxed);
        if runtime.get_next_timer(id).await.is_some_and(|timer| timer <= runtime.now()) {
            runtime.scheduler().try_start_worker(id.clone()).await?;
        }
        runtime.wait_until_idle().await;
        Ok(())
    }
}

impl TrialInput {
    /// Submits this input, and returns the time that the clock must then be advanced to.
    pub(super) async fn submit(
        self,
        runtime: &Arc<Runtime>,
        id: &ConversationId,
        customer: Customer,
    ) -> Result<Timestamp, RuntimeError> {
        let channel = runtime.channels().get_primary_push().id();
        match self {
            Self::AdvanceClock(period) => return Ok(add_period(runtime.now(), period)),
            Self::Message(content) => {
                let event = InboundEvent::Message(Message { from: customer, sent_at: None, content });
                let submission = InboundSubmission { id: "message".into(), event, delivery_failure: None };
                runtime.receive_events(id, channel, vec![submission]).await?;
            }
            Self::ExternalRequest(request) => {
                let address = CustomerAddress { channel, number: String::new(), customer };
                runtime.external_requests().submit(id.clone(), &address, "request", request).await?;
            }
        }
        runtime.wait_until_idle().await;
        Ok(Timestamp::MIN)
    }
}
