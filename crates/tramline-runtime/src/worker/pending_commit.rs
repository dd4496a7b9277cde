//! The trace and responses that the next commit writes, and what is recorded once it has succeeded.

use jiff::Timestamp;
use tokio::sync::oneshot;
use tramline_engine::dialogue::Conversation;
use tramline_ports::Clock;
use tramline_types::trace::TurnTrace;

use super::InFlightWrites;
use crate::{StatsRecorder, TurnResponse, codec::to_json, metrics::Metrics, stats::RunPosition};

/// The request that acquired the lease. It gets its response directly, without polling the store.
pub(crate) struct WaitingRequest {
    pub request_id: String,
    pub response_sender: oneshot::Sender<TurnResponse>,
}

pub(super) struct PendingCommit<'s> {
    metrics: &'s Metrics,
    stats: &'s StatsRecorder,
    in_flight_writes: &'s InFlightWrites,
    /// Set if the state has changed since the last commit.
    trace: Option<TurnTrace>,
    /// Each response with its request id.
    responses: Vec<(String, TurnResponse)>,
    /// When the turn's oldest message was received.
    oldest_received_at: Option<Timestamp>,
    /// The keys of the writes whose outcomes the commit stores.
    write_keys: Vec<String>,
    waiting_request: Option<WaitingRequest>,
    /// The position of each run as of the last commit.
    run_positions: Vec<RunPosition>,
}

impl<'s> PendingCommit<'s> {
    pub fn new(
        metrics: &'s Metrics,
        stats: &'s StatsRecorder,
        in_flight_writes: &'s InFlightWrites,
        conversation: &Conversation,
        waiting_request: Option<WaitingRequest>,
    ) -> Self {
        let run_positions = conversation
            .iter_runs()
            .map(|run| RunPosition { procedure: run.procedure.clone(), step: run.get_root_step().unwrap_or(0) })
            .collect();
        Self {
            metrics,
            stats,
            in_flight_writes,
            trace: None,
            responses: Vec::new(),
            oldest_received_at: None,
            write_keys: Vec::new(),
            waiting_request,
            run_positions,
        }
    }

    pub fn trace(&self) -> Option<&TurnTrace> {
        self.trace.as_ref()
    }

    pub fn has_trace(&self) -> bool {
        self.trace.is_some()
    }

    pub fn get_or_start_trace(&mut self, clock: &Clock) -> &mut TurnTrace {
        self.trace.get_or_insert_with(|| TurnTrace { at: clock(), ..TurnTrace::default() })
    }

    pub fn add_response(&mut self, request_id: String, response: TurnResponse) {
        self.responses.push((request_id, response));
    }

    pub fn add_write_key(&mut self, key: String) {
        self.write_keys.push(key);
    }

    pub fn record_received_at(&mut self, received_at: Timestamp) {
        self.oldest_received_at.get_or_insert(received_at);
    }

    pub fn encode_log(&self) -> Vec<String> {
        self.trace.iter().filter(|trace| trace.has_content()).map(to_json).collect()
    }

    pub fn encode_responses(&self) -> Vec<(String, String)> {
        self.responses.iter().map(|(request_id, response)| (request_id.clone(), to_json(response))).collect()
    }

    /// Records metrics and stats, removes the committed writes from `in_flight_writes`, and answers the waiting request.
    pub fn mark_committed(&mut self, committed_at: Timestamp) {
        if let Some(trace) = self.trace.take() {
            self.metrics.record_turn(&trace);
            self.stats.record_turn(&trace, &mut self.run_positions);
            if trace.end_state.is_some()
                && let Some(received_at) = self.oldest_received_at.take()
            {
                self.metrics
                    .record_turn_latency(committed_at.duration_since(received_at).try_into().unwrap_or_default());
            }
            for key in self.write_keys.drain(..) {
                self.in_flight_writes.remove(&key);
            }
        }
        for (request_id, response) in self.responses.drain(..) {
            if let Some(request) = self.waiting_request.take_if(|request| request.request_id == request_id) {
                let _receiver_dropped = request.response_sender.send(response);
            }
        }
    }
}
