//! Loads stored conversations for replay and export.

use std::collections::{BTreeSet, BinaryHeap};

use serde_json::Value as Json;
use tramline_ports::{ChannelId, ChannelRegistry};
use tramline_runtime::{ConversationRepository, ReleaseRepository, RuntimeError};
use tramline_store::{ConversationId, Store};
use tramline_types::{
    graph::{ArmCondition, Node},
    message::Customer,
    trace::{AwaitedInput, SchedulerEvent, TraceEvent, TurnEndState, TurnTrace},
};

const PAGE_SIZE: usize = 500;

#[derive(Clone, Debug)]
pub struct Recording {
    pub id: String,
    pub channel: ChannelId,
    pub customer: Customer,
    pub turns: Vec<TurnTrace>,
    /// The sentences of each judged condition in the graph versions on which the conversation ran.
    pub judged_sentences: BTreeSet<Vec<String>>,
}

impl Recording {
    pub async fn load(
        store: &Store,
        channels: &ChannelRegistry,
        id: &ConversationId,
        max_turns: usize,
    ) -> Result<Self, RuntimeError> {
        let repository = ConversationRepository::new(store, channels);
        let view = repository.get_view(id).await?;
        let turns = repository.list_turns(id, max_turns).await?;
        let iter_events = || turns.iter().flat_map(|turn| &turn.events);
        let mut versions = BTreeSet::new();
        if iter_events().any(|event| matches!(event, TraceEvent::Model { .. })) {
            for event in iter_events() {
                if let TraceEvent::Started { version, .. } = event {
                    versions.insert(version.clone());
                }
            }
        }
        let graphs = ReleaseRepository::load_graphs(store, &Vec::from_iter(versions)).await?;
        let judged_sentences = graphs.iter().flat_map(|graph| &graph.nodes).map(list_sentences).collect();
        Ok(Self { id: id.0.clone(), channel: view.channel, customer: view.customer, turns, judged_sentences })
    }

    /// Returns up to `max_count` conversations, ordered by most recent customer activity. A conversation that cannot be
    /// decoded sorts first.
    pub(super) async fn list_most_recent(
        store: &Store,
        channels: &ChannelRegistry,
        max_count: usize,
    ) -> Result<Vec<ConversationId>, RuntimeError> {
        let repository = ConversationRepository::new(store, channels);
        let mut seen_ids = BTreeSet::new();
        let mut recent_heap = BinaryHeap::new();
        let mut cursor = None;
        loop {
            let (mut ids, next_cursor) = store.list_conversations(cursor, PAGE_SIZE).await?;
            ids.retain(|id| seen_ids.insert(id.clone()));
            let views = futures_util::future::join_all(ids.iter().map(|id| repository.get_view(id))).await;
            for (id, view) in ids.into_iter().zip(views) {
                let active_at = match view {
                    Ok(view) => view.active_at,
                    Err(RuntimeError::NotFound(_)) => continue,
                    Err(error @ RuntimeError::Store(_)) => return Err(error),
                    Err(_) => jiff::Timestamp::MAX,
                };
                recent_heap.push((std::cmp::Reverse(active_at), id));
                if recent_heap.len() > max_count {
                    recent_heap.pop();
                }
            }
            cursor = next_cursor;
            if cursor.is_none() {
                return Ok(recent_heap.into_sorted_vec().into_iter().map(|(_, id)| id).collect());
            }
        }
    }
}

/// Returns the sentences of the arms of `node` that `judge` evaluates.
pub(crate) fn list_sentences(node: &Node) -> Vec<String> {
    let Node::Condition { arms, .. } = node else { return Vec::new() };
    arms.iter()
        .filter_map(|arm| {
            if let ArmCondition::Sentence(sentence) = &arm.condition { Some(sentence.to_string()) } else { None }
        })
        .collect()
}

/// Counts the leading turns that belong to a run or handoff whose start is no longer stored.
pub(crate) fn count_partial_run_turns(turns: &[TurnTrace]) -> usize {
    let Some(first) = turns.first() else { return 0 };
    let is_start_event = |event: &TraceEvent| {
        matches!(
            event,
            TraceEvent::Started { .. }
                | TraceEvent::HandedOff { .. }
                | TraceEvent::Staff { .. }
                | TraceEvent::Scheduler(SchedulerEvent::Requested { .. })
        )
    };
    let leading_events: Vec<&TraceEvent> = first.events.iter().take_while(|event| !is_start_event(event)).collect();
    let is_in_run = |event: &&TraceEvent| {
        !matches!(event, TraceEvent::MessageReceived(_) | TraceEvent::Model { .. } | TraceEvent::Repair(_))
    };
    let starts_outside_run = !leading_events.iter().any(is_in_run)
        && (leading_events.len() < first.events.len() || first.end_state == Some(TurnEndState::Idle));
    if starts_outside_run {
        0
    } else {
        turns.iter().position(|turn| turn.end_state == Some(TurnEndState::Idle)).map_or(turns.len(), |index| index + 1)
    }
}

/// Counts the turns before the channel supplied a phone number that it had withheld.
pub(crate) fn count_turns_without_phone(turns: &[TurnTrace]) -> usize {
    let is_awaiting_phone =
        |turn: &TurnTrace| matches!(turn.end_state, Some(TurnEndState::Waiting { awaited: AwaitedInput::Phone, .. }));
    turns.iter().rposition(is_awaiting_phone).map_or(0, |index| index + 1)
}

/// Returns the answer that the run stored immediately after the event at `index`.
pub(crate) fn get_answer_after(turn: &TurnTrace, index: usize) -> Option<&Json> {
    match turn.events.iter().skip(index + 1).find(|event| !matches!(event, TraceEvent::Model { .. }))? {
        TraceEvent::Answered { value, .. } => Some(value),
        _ => None,
    }
}
