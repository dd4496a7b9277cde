//! The inbound events that have been received but not handled. Any of them can preempt a confirmed write.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::{ExternalRequest, InboundEnvelope, InboundEvent};
use crate::interpreter::ScheduledRun;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct EventQueue {
    envelopes: VecDeque<InboundEnvelope>,
}

impl EventQueue {
    pub fn is_empty(&self) -> bool {
        self.envelopes.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = &InboundEnvelope> {
        self.envelopes.iter()
    }

    pub fn push_events(&mut self, envelopes: Vec<InboundEnvelope>) {
        self.envelopes.extend(envelopes);
    }

    pub fn pop_event(&mut self) -> Option<InboundEnvelope> {
        self.envelopes.pop_front()
    }

    pub fn clear(&mut self) {
        self.envelopes.clear();
    }

    /// Removes and returns, in order, the external requests that cannot affect the active run.
    pub fn take_independent_requests(&mut self) -> VecDeque<InboundEnvelope> {
        let (requests, other_events) =
            std::mem::take(&mut self.envelopes).into_iter().partition(is_independent_request);
        self.envelopes = other_events;
        requests
    }
}

fn is_independent_request(envelope: &InboundEnvelope) -> bool {
    let InboundEvent::ExternalRequest { request, .. } = &envelope.event else { return false };
    matches!(request, ExternalRequest::Event { .. } | ExternalRequest::Start(ScheduledRun { key: None, .. }))
}
