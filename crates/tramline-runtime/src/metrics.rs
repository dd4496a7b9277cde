//! Prometheus metrics for this process. Labels come from fixed sets, so they contain no customer data.

use std::time::Duration;

use prometheus_client::{
    encoding::text,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};
use tramline_store::StoreError;
use tramline_types::{
    model_call::ModelCallKind,
    trace::{ActionOutcomeTrace, TraceEvent, TurnTrace},
};

use crate::RuntimeError;

pub(crate) struct Metrics {
    turns: Counter,
    turn_seconds: Histogram,
    messages: Counter,
    duplicates: Counter,
    sends: LabeledCounter,
    undelivered: Counter,
    writes: LabeledCounter,
    handoffs: Counter,
    model_calls: LabeledCounter,
    model_failures: Counter,
    model_tokens: LabeledCounter,
    takeovers: Counter,
    store_errors: Counter,
}

#[derive(Clone, Copy)]
pub(crate) enum SendOutcome {
    Accepted,
    Retried,
    Refused,
}

/// A counter for each value of one label.
struct LabeledCounter {
    label: &'static str,
    family: Family<[(&'static str, &'static str); 1], Counter>,
}

impl LabeledCounter {
    /// Initializes each series to zero, so that its first increment shows in a rate.
    fn new(label: &'static str, values: &[&'static str]) -> Self {
        let counter = Self { label, family: Family::default() };
        for value in values {
            counter.add(value, 0);
        }
        counter
    }

    fn add(&self, value: &'static str, count: u32) {
        self.family.get_or_create(&[(self.label, value)]).inc_by(count.into());
    }
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            turns: Counter::default(),
            turn_seconds: Histogram::new(exponential_buckets(0.001, 2.0, 16)),
            messages: Counter::default(),
            duplicates: Counter::default(),
            sends: LabeledCounter::new("result", &["accepted", "retried", "refused"]),
            undelivered: Counter::default(),
            writes: LabeledCounter::new("outcome", &["done", "failed", "unknown"]),
            handoffs: Counter::default(),
            model_calls: LabeledCounter::new("call", &["dispatch", "judge", "intake", "say"]),
            model_failures: Counter::default(),
            model_tokens: LabeledCounter::new("direction", &["in", "out"]),
            takeovers: Counter::default(),
            store_errors: Counter::default(),
        }
    }
}

impl Metrics {
    /// Counts the events of a committed trace, so a turn that is retried after a crash counts once.
    pub fn record_turn(&self, turn: &TurnTrace) {
        self.turns.inc_by((turn.end_state.is_some() && turn.has_content()).into());
        for event in &turn.events {
            match event {
                TraceEvent::Wrote(call_trace) => self.writes.add(get_outcome_label(&call_trace.outcome), 1),
                TraceEvent::HandedOff { .. } => {
                    self.handoffs.inc();
                }
                TraceEvent::Undelivered { .. } => {
                    self.undelivered.inc();
                }
                TraceEvent::Model { call, usage, .. } => {
                    self.model_calls.add(get_call_label(*call), usage.is_sent.into());
                    self.model_failures.inc_by(usage.error.is_some().into());
                    self.model_tokens.add("in", usage.tokens_in);
                    self.model_tokens.add("out", usage.tokens_out);
                }
                _ => {}
            }
        }
    }

    pub fn record_turn_latency(&self, latency: Duration) {
        self.turn_seconds.observe(latency.as_secs_f64());
    }

    /// Counts `submitted_count` inbox entries, of which `new_count` had not been stored before.
    pub fn record_submission(&self, submitted_count: usize, new_count: usize) {
        self.messages.inc_by(new_count as u64);
        self.duplicates.inc_by(submitted_count.saturating_sub(new_count) as u64);
    }

    pub fn record_send(&self, outcome: SendOutcome) {
        let label = match outcome {
            SendOutcome::Accepted => "accepted",
            SendOutcome::Retried => "retried",
            SendOutcome::Refused => "refused",
        };
        self.sends.add(label, 1);
    }

    pub fn record_takeover(&self) {
        self.takeovers.inc();
    }

    pub fn record_error(&self, error: &RuntimeError) {
        if matches!(error, RuntimeError::Store(store_error) if *store_error != StoreError::InboxFull) {
            self.store_errors.inc();
        }
    }

    /// Renders the metrics in the OpenMetrics text format.
    pub fn render(&self, active_worker_count: usize) -> String {
        let mut registry = Registry::with_prefix("tramline");
        for (name, help, counter) in [
            ("turns", "Turns committed", &self.turns),
            ("messages", "Messages and other events stored", &self.messages),
            ("duplicates", "Messages that had been stored before", &self.duplicates),
            ("undelivered", "Replies reported to staff as lost", &self.undelivered),
            ("handoffs", "Conversations given to a person", &self.handoffs),
            ("model_failures", "Model calls that gave no usable answer", &self.model_failures),
            ("takeovers", "Conversations taken from a worker whose lease ran out", &self.takeovers),
            ("store_errors", "Messages, turns and sweeps that the store failed", &self.store_errors),
        ] {
            registry.register(name, help, counter.clone());
        }
        for (name, help, counter) in [
            ("sends", "Attempts to send a WhatsApp message", &self.sends),
            ("writes", "Writes performed", &self.writes),
            ("model_calls", "Calls sent to the model", &self.model_calls),
            ("model_tokens", "Tokens as the model counted them", &self.model_tokens),
        ] {
            registry.register(name, help, counter.family.clone());
        }
        registry.register("turn_seconds", "From a message's arrival to its turn's commit", self.turn_seconds.clone());
        let in_flight: Gauge = Gauge::default();
        in_flight.set(active_worker_count.try_into().unwrap_or(i64::MAX));
        registry.register("in_flight", "Conversations being worked on", in_flight);
        let mut output = String::new();
        match text::encode(&mut output, &registry) {
            Ok(()) => output,
            Err(_) => String::new(),
        }
    }
}

fn get_outcome_label(outcome: &ActionOutcomeTrace) -> &'static str {
    match outcome {
        ActionOutcomeTrace::Done(_) => "done",
        ActionOutcomeTrace::Failed { .. } => "failed",
        ActionOutcomeTrace::Unknown { .. } => "unknown",
    }
}

fn get_call_label(call: ModelCallKind) -> &'static str {
    match call {
        ModelCallKind::Dispatch => "dispatch",
        ModelCallKind::Judge => "judge",
        ModelCallKind::Intake => "intake",
        ModelCallKind::Say => "say",
    }
}
