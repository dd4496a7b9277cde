//! Replays stored conversations against a draft, using their recorded messages, action results, times and model
//! answers, and reports those that diverge. Nothing is sent, written or stored.

mod recorded_results;
pub mod recording;
mod replayer;
mod secrets;
mod steps;

use std::collections::HashMap;

use serde::Serialize;
use serde_json::Value as Json;

use tramline_engine::{dialogue::ChannelCapabilities, interpreter::OpenQuestion};
use tramline_runtime::RuntimeError;
use tramline_store::Store;
use tramline_types::{
    model_call::ModelCallKind,
    trace::{TraceEvent, TurnTrace},
    value::json,
};

use super::{
    TestTarget,
    simulator::{Simulator, SimulatorGraphs},
};
pub use recording::Recording;
use replayer::Replayer;

#[derive(Debug, Default, Serialize)]
pub struct ReplayReport {
    /// Most recent first.
    pub conversations: Vec<ConversationReplay>,
}

#[derive(Debug, Serialize)]
pub struct ConversationReplay {
    pub id: String,
    #[serde(rename = "turns")]
    pub turn_count: usize,
    #[serde(flatten)]
    pub verdict: ReplayVerdict,
}

/// Turn numbers are 1-based.
#[derive(Debug, PartialEq, Serialize)]
#[serde(tag = "verdict", rename_all = "snake_case")]
pub enum ReplayVerdict {
    Same,
    Differs(Divergence),
    CannotReplay {
        turn: usize,
        #[serde(rename = "why")]
        reason: String,
    },
}

/// The first point at which the draft differs. Replay stops there, since the customer's later messages answered
/// different questions.
#[derive(Debug, PartialEq, Serialize)]
pub struct Divergence {
    pub turn: usize,
    /// The file in the draft. `None` if the divergence is outside any procedure.
    pub file: Option<String>,
    pub line: Option<usize>,
    pub recorded: String,
    pub draft: String,
}

/// Replays the most recent `max_conversations` conversations in `store`.
pub async fn replay_stored_conversations(
    store: &Store,
    draft: TestTarget<'_>,
    max_conversations: usize,
) -> Result<ReplayReport, RuntimeError> {
    let graphs = SimulatorGraphs::new(draft.business, draft.compiled.procedures.values());
    let mut report = ReplayReport::default();
    for id in Recording::list_most_recent(store, draft.channels, max_conversations).await? {
        let max_turns = draft.business.limits.max_history_turns;
        let (turn_count, verdict) = match Recording::load(store, draft.channels, &id, max_turns).await {
            Ok(recording) => (recording.turns.len(), replay_recording(&recording, draft, &graphs)),
            Err(error @ RuntimeError::Store(_)) => return Err(error),
            Err(error) => (0, ReplayVerdict::CannotReplay { turn: 1, reason: error.to_string() }),
        };
        report.conversations.push(ConversationReplay { id: id.0, turn_count, verdict });
    }
    Ok(report)
}

pub fn replay_recording(recording: &Recording, draft: TestTarget, graphs: &SimulatorGraphs) -> ReplayVerdict {
    let turns = &recording.turns;
    let Some(first) = turns.first() else {
        return ReplayVerdict::CannotReplay { turn: 1, reason: "none of its history is stored".into() };
    };
    let Some(channel) = draft.channels.get(recording.channel) else {
        let reason = format!("its channel, {}, is not registered", recording.channel);
        return ReplayVerdict::CannotReplay { turn: 1, reason };
    };
    let mut simulator = Simulator::new(graphs, recording.customer.clone(), first.at);
    simulator.channel = ChannelCapabilities {
        max_options: channel.profile.max_options,
        can_share_phone: channel.profile.can_share_phone,
        has_service_window: channel.profile.has_service_window,
    };
    let mut events = turns.iter().flat_map(|turn| &turn.events);
    simulator.has_model =
        events.any(|event| matches!(event, TraceEvent::Model { call, .. } if *call != ModelCallKind::Say));
    let mut replayer = Replayer {
        draft: draft.compiled,
        recording,
        simulator,
        option_id_map: HashMap::new(),
        latest_reads: HashMap::new(),
        has_written: false,
    };
    let is_agent_turn =
        |turn: &TurnTrace| turn.events.iter().any(|event| matches!(event, TraceEvent::AgentOperation { .. }));
    if let Some(index) = turns.iter().position(is_agent_turn) {
        return ReplayVerdict::CannotReplay { turn: index + 1, reason: "an outside agent served it".into() };
    }
    let partial_run_turns = recording::count_partial_run_turns(turns);
    let turns_without_phone = recording::count_turns_without_phone(turns);
    for (index, turn) in turns.iter().enumerate().skip(partial_run_turns) {
        replayer.simulator.customer.phone =
            if index < turns_without_phone { None } else { recording.customer.phone.clone() };
        match replayer.replay_turn(index + 1, turn) {
            ReplayVerdict::Same => {}
            other => return other,
        }
    }
    if partial_run_turns == 0 {
        return ReplayVerdict::Same;
    }
    let suffix = if partial_run_turns < turns.len() {
        format!("; from turn {} it goes the same way", partial_run_turns + 1)
    } else {
        String::new()
    };
    ReplayVerdict::CannotReplay { turn: 1, reason: format!("its stored history starts in the middle of a run{suffix}") }
}

/// Returns the indexes of a recorded `answer` among the options of `question`.
fn find_option_indexes(answer: &Json, question: &OpenQuestion) -> Option<Vec<usize>> {
    let items = match answer.as_array() {
        Some(items) if question.is_multi_select => items,
        _ => std::slice::from_ref(answer),
    };
    let get_identity = |json: &Json| json.get("id").unwrap_or(json).clone();
    let find_index = |item| {
        question
            .options
            .iter()
            .position(|option| get_identity(&json::encode_masked(&option.value)) == get_identity(item))
    };
    items.iter().map(find_index).collect()
}
