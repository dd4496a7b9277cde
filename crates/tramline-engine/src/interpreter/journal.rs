//! Records what a run has observed since its last write, so that the run can be replayed from that checkpoint.
//!
//! A changed answer, an expired confirmation and a stale read are all handled the same way: restore the stack, execute
//! forward, and reuse each answer whose question still depends on the same earlier answers.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tramline_types::{
    graph::{Expr, Graph, Node, Op, Version},
    model_call::JudgeResult,
    trace::TraceEvent,
    value::{AbsenceReason, Fields, Value},
};

use super::{
    OpenQuestion, Run, RunContext, RunContextMut, compute_fingerprint,
    run::{OpLocation, StackFrame},
};

/// At this many answers the journal is checkpointed, so that a long loop cannot grow the state without bound. Also
/// limits the recorded messages and the reads that survive that checkpoint.
const MAX_JOURNAL_ENTRIES: usize = 200;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Journal {
    /// The stack that a replay restores, innermost frame last.
    #[serde(rename = "start")]
    checkpoint: Vec<StackFrame>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub answers: Vec<JournalAnswer>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub reads: Vec<JournalRead>,
    #[serde(rename = "said", skip_serializing_if = "Vec::is_empty")]
    messages: Vec<u64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    verdicts: Vec<(u64, JudgeResult)>,
    /// The three `cached_*` fields hold the entries from before the replay. Each entry is reused at most once.
    #[serde(rename = "kept_answers", skip_serializing_if = "Vec::is_empty")]
    cached_answers: Vec<JournalAnswer>,
    #[serde(rename = "kept_said", skip_serializing_if = "Vec::is_empty")]
    cached_messages: Vec<u64>,
    #[serde(rename = "kept_verdicts", skip_serializing_if = "Vec::is_empty")]
    cached_verdicts: Vec<(u64, JudgeResult)>,
    /// Whether the run is replaying the steps after a declined or failed write. Their messages are not resent, even if
    /// the text has changed.
    #[serde(rename = "past_setback", skip_serializing_if = "std::ops::Not::not")]
    is_past_refusal: bool,
    /// Whether a wait or a question has timed out since the reads were last checked for staleness.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_waited: bool,
    /// Confirmation text of the run's most recent writes.
    #[serde(rename = "done", skip_serializing_if = "Option::is_none")]
    pub last_confirmation: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct JournalAnswer {
    #[serde(rename = "site")]
    pub location_hash: u64,
    #[serde(rename = "basis")]
    pub dependency_hash: u64,
    pub value: Value,
    /// Location of the question, if the customer can change the answer.
    #[serde(rename = "place", default, skip_serializing_if = "Option::is_none")]
    pub location: Option<OpLocation>,
    #[serde(rename = "to_change", default, skip_serializing_if = "std::ops::Not::not")]
    pub should_change: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct JournalRead {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<Version>,
    pub action: String,
    pub inputs: Fields,
    #[serde(rename = "result")]
    pub result_hash: u64,
    pub at: Timestamp,
}

/// An answer that the customer can change.
pub(crate) struct ChangeableAnswer {
    /// Identifies the answer in `Run::change_answers`.
    pub number: usize,
    pub variable: String,
    pub formatted: String,
    pub value: Value,
    /// The question as it would be asked now, if it can be evaluated without a replay.
    pub question: Option<OpenQuestion>,
}

impl Journal {
    pub fn from_stack(callers: &[StackFrame], frame: &StackFrame) -> Self {
        let mut checkpoint: Vec<StackFrame> = callers.iter().chain([frame]).cloned().collect();
        for value in checkpoint.iter_mut().flat_map(|frame| frame.variables.values_mut()) {
            value.erase_secrets();
        }
        Self { checkpoint, ..Self::default() }
    }

    /// Records a message, and returns true if it has not been sent to the customer yet.
    pub fn record_message_if_new(&mut self, location_hash: u64, text: &str) -> bool {
        // The upper 32 bits identify the location, and the lower 32 bits identify the text.
        let message_hash = location_hash << 32 | compute_fingerprint(text) >> 32;
        if self.messages.len() < MAX_JOURNAL_ENTRIES {
            self.messages.push(message_hash);
        }
        let is_already_sent =
            |cached: &u64| *cached == message_hash || (self.is_past_refusal && cached >> 32 == message_hash >> 32);
        remove_first_match(&mut self.cached_messages, is_already_sent).is_none()
    }

    pub fn record_verdict(&mut self, request_hash: u64, verdict: JudgeResult) {
        self.verdicts.push((request_hash, verdict));
    }

    pub fn take_cached_verdict(&mut self, request_hash: u64) -> Option<JudgeResult> {
        remove_first_match(&mut self.cached_verdicts, |(cached, _)| *cached == request_hash).map(|(_, verdict)| verdict)
    }

    /// Takes the answer given at `location_hash` before the replay, if its dependencies are unchanged and it is not
    /// marked for change.
    pub fn take_cached_answer(&mut self, location_hash: u64, dependency_hash: u64) -> Option<Value> {
        self.is_past_refusal = false;
        let cached = remove_first_match(&mut self.cached_answers, |cached| cached.location_hash == location_hash)?;
        (cached.dependency_hash == dependency_hash && !cached.should_change).then_some(cached.value)
    }

    /// Takes the decline recorded at `location_hash` before the replay, regardless of later changes, or a failure with
    /// the same `payload_hash`.
    pub fn take_cached_refusal(&mut self, location_hash: u64, payload_hash: u64) -> Option<Value> {
        let cached = remove_first_match(&mut self.cached_answers, |cached| cached.location_hash == location_hash)?;
        let is_valid = cached.dependency_hash == payload_hash || cached.value == Value::Absent(AbsenceReason::Declined);
        self.is_past_refusal = is_valid && !self.cached_answers.is_empty();
        is_valid.then_some(cached.value)
    }

    /// Entries not reused by the next confirmation belong to a path that the run no longer takes.
    pub fn clear_cache(&mut self) {
        self.cached_answers.clear();
        self.cached_messages.clear();
        self.cached_verdicts.clear();
        self.is_past_refusal = false;
    }
}

fn remove_first_match<T>(items: &mut Vec<T>, predicate: impl Fn(&T) -> bool) -> Option<T> {
    items.iter().position(predicate).map(|index| items.remove(index))
}

/// Whether an answer can still have an effect after its question is answered again, like an item added to a basket.
fn is_accumulated(variable: &str, graph: &Graph) -> bool {
    let mut has_accumulator = false;
    let mut is_used_as_input = false;
    for op in graph.nodes.iter().flat_map(|node| if let Node::Instruction { ops, .. } = node { &ops[..] } else { &[] })
    {
        if let Op::Set { target, value: Expr::Arithmetic { .. } | Expr::Code(_) } = op {
            op.visit_used_variables(&mut |name| has_accumulator |= name == target);
        }
        op.visit_used_variables(&mut |name| {
            is_used_as_input |= name == variable && matches!(op, Op::Set { .. } | Op::Read(_) | Op::Call { .. })
        });
    }
    has_accumulator && is_used_as_input
}

impl Run {
    pub(super) fn record_answer(&mut self, dependency_hash: u64, mut value: Value, location: Option<OpLocation>) {
        value.erase_secrets();
        let location_hash = self.hash_location();
        self.journal.answers.push(JournalAnswer {
            location_hash,
            dependency_hash,
            value,
            location,
            should_change: false,
        });
    }

    /// Makes the current state the earliest point that a replay can return to.
    pub(super) fn checkpoint_journal(&mut self) {
        let last_confirmation = self.journal.last_confirmation.take();
        self.journal = Journal { last_confirmation, ..Journal::from_stack(&self.callers, &self.frame) };
    }

    pub(super) fn enforce_journal_limit(&mut self) {
        if self.journal.answers.len() >= MAX_JOURNAL_ENTRIES && !self.is_checking() {
            let mut reads = std::mem::take(&mut self.journal.reads);
            reads.drain(..reads.len().saturating_sub(MAX_JOURNAL_ENTRIES));
            self.checkpoint_journal();
            self.journal.reads = reads;
        }
    }

    /// Restores the last write's checkpoint, or the start of the run, so that reads and branches are executed again.
    pub(crate) fn replay_from_checkpoint(&mut self, context: &mut RunContextMut) {
        // A replay inside an identity check discards its answers. Otherwise new guesses would not count as attempts.
        let is_limited = |frame: &&StackFrame| {
            self.get_graph_at(&frame.location, &context.base).is_ok_and(|graph| graph.attempt_limit.is_some())
        };
        let sealed_offsets = self.iter_frames().filter(is_limited).find_map(|frame| frame.sealed_from);
        self.abort_open_checks(context.output);
        self.evidence = Default::default();
        let journal = &mut self.journal;
        journal.answers.truncate(sealed_offsets.map_or(usize::MAX, |(answer_count, _)| answer_count));
        self.callers.clone_from(&journal.checkpoint);
        self.frame = self.callers.pop().unwrap_or_default();
        journal.cached_answers.splice(..0, journal.answers.drain(..));
        journal.cached_messages.append(&mut journal.messages);
        journal.cached_verdicts.splice(..0, journal.verdicts.drain(..));
        journal.reads.clear();
        self.clear_pause();
        context.output.record_event(TraceEvent::Replayed { procedure: self.procedure.clone() });
    }

    /// Replays the run so that it asks again for the `ChangeableAnswer` entries identified by `numbers`.
    pub(crate) fn change_answers(&mut self, numbers: &[usize], context: &mut RunContextMut) {
        for (number, answer) in self.journal.answers.iter_mut().enumerate() {
            answer.should_change = numbers.contains(&number);
        }
        self.replay_from_checkpoint(context);
    }

    pub(crate) fn has_changeable_answers(&self) -> bool {
        self.journal.answers.iter().any(|answer| answer.location.is_some())
    }

    /// Lists the changeable answers, oldest first.
    pub(crate) fn list_changeable_answers(&self, context: &RunContext) -> Vec<ChangeableAnswer> {
        let to_changeable = |(number, answer): (usize, &JournalAnswer)| {
            let location = answer.location.as_ref()?;
            let graph = self.get_graph_at(location, context).ok()?;
            let Ok(Op::Ask(ask)) = location.get_op(&graph) else { return None };
            let is_replaced =
                self.journal.answers[number + 1..].iter().any(|later| later.location_hash == answer.location_hash);
            if is_replaced && !is_accumulated(&ask.target, &graph) {
                return None;
            }
            let frame =
                self.iter_frames().find(|frame| frame.location.version == location.version).unwrap_or(&self.frame);
            Some(ChangeableAnswer {
                number,
                variable: ask.target.clone(),
                formatted: super::ask::format_answer(&answer.value, &graph, context),
                value: answer.value.clone(),
                question: OpenQuestion::new(ask, &frame.variables, &graph, context).ok(),
            })
        };
        self.journal.answers.iter().enumerate().filter_map(to_changeable).collect()
    }

    /// Returns the text of the last confirmation whose writes the run carried out.
    pub(crate) fn get_last_confirmation(&self) -> Option<&str> {
        self.journal.last_confirmation.as_deref()
    }

    /// Whether the open question has been answered before in this run, as in a loop.
    pub(crate) fn is_asking_again(&self) -> bool {
        let location_hash = self.hash_location();
        self.journal.answers.iter().any(|answer| answer.location_hash == location_hash)
    }
}
