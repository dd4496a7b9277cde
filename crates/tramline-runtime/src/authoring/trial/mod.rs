//! Trials of a draft. Each message is processed by a separate runtime on a private in-memory store. Between messages
//! the conversation is stored in a record, so any replica can process the next one.

mod input;
mod runtime_factory;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use tramline_compiler::CompiledProcedure;
use tramline_ports::Clock;
use tramline_store::{CommitRequest, ConversationId, Lease, RawInboxEntry, Store};
use tramline_types::{
    graph::{Graph, Version},
    message::{Customer, Reply},
    trace::TurnTrace,
};

use super::{SourceCache, SourceOverrides, SourceSet, run_blocking};
use crate::{
    ConversationStatus, NotFoundError, RejectionError, Runtime, RuntimeError, TypedCollection, codec::to_json,
    conversation::StoredConversation, generate_seed,
};
pub use input::{ClockOffset, TrialInput};
use runtime_factory::RecordingSender;
pub(crate) use runtime_factory::TrialRuntimeFactory;
pub use runtime_factory::WriteStub;

const TRIAL_TTL: SignedDuration = SignedDuration::from_hours(1);
const MAX_TRIALS: usize = 200;
const MAX_TURNS: usize = 100;
const MAX_TRIAL_BYTES: usize = 8 << 20;
/// The most callers compiled as entry points to a sub-procedure.
const MAX_CALLERS: usize = 20;
const TURN_TIMEOUT: Duration = Duration::from_secs(55);
const TRIALS_COLLECTION: &str = "trial";
/// The key of the record that holds each trial's last use time.
const LAST_USED_KEY: &str = "used";

#[derive(Clone, Serialize, Deserialize)]
pub struct Trial {
    pub id: String,
    pub procedure: String,
    pub customer: Customer,
    /// Messages that start the procedure, or one that calls it.
    #[serde(rename = "openings")]
    pub opening_messages: Vec<String>,
    pub status: ConversationStatus,
    pub turns: Vec<TrialTurn>,
    /// The drafts that the trial runs.
    pub texts: SourceOverrides,
    /// The number of seconds that the trial's clock has been advanced by.
    #[serde(rename = "ahead", default)]
    pub clock_offset_seconds: i64,
    owner: String,
    /// These override the live graphs with the same names.
    graphs: Vec<(Version, Arc<Graph>)>,
    /// The names in `graphs` that the trial's customer can request.
    offered: BTreeSet<String>,
    state: Option<String>,
    progress: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct TrialTurn {
    pub trace: TurnTrace,
    /// The messages as they would be sent on the primary push channel.
    pub messages: Vec<Reply>,
    pub variables: serde_json::Map<String, serde_json::Value>,
}

pub struct TrialService<'r> {
    store: &'r Store,
    clock: &'r Clock,
    sources: &'r SourceCache,
    runtime_factory: TrialRuntimeFactory<'r>,
}

impl<'r> TrialService<'r> {
    pub(crate) fn new(
        store: &'r Store,
        clock: &'r Clock,
        sources: &'r SourceCache,
        runtime_factory: TrialRuntimeFactory<'r>,
    ) -> Self {
        Self { store, clock, sources, runtime_factory }
    }

    fn get_trial_collection(&self) -> TypedCollection<'r, Option<Trial>> {
        TypedCollection::new(self.store, TRIALS_COLLECTION)
    }

    pub async fn start_trial(
        &self,
        name: &str,
        texts: SourceOverrides,
        customer: Customer,
        owner: &str,
    ) -> Result<Trial, RuntimeError> {
        let source_set = self.sources.load().await?;
        let target_name = name.to_owned();
        let overrides = texts.clone();
        let CompiledTrial { procedures, offered } =
            run_blocking(move || compile_trial(&source_set, &target_name, &overrides)).await??;
        let entry_points: Vec<&CompiledProcedure> = match procedures.get(name) {
            Some(target) if target.graph.is_offered() => vec![target],
            _ => offered
                .iter()
                .filter_map(|name| procedures.get(name))
                .filter(|procedure| procedure.graph.is_offered())
                .collect(),
        };
        let trial = Trial {
            id: format!("{:032x}", generate_seed()),
            procedure: name.to_owned(),
            customer,
            opening_messages: entry_points
                .iter()
                .map(|procedure| procedure.graph.phrases.first().unwrap_or(&procedure.graph.title).clone())
                .collect(),
            status: ConversationStatus::Idle,
            turns: Vec::new(),
            texts,
            clock_offset_seconds: 0,
            owner: owner.to_owned(),
            graphs: procedures.into_values().map(|procedure| (procedure.version, procedure.graph)).collect(),
            offered,
            state: None,
            progress: None,
        };
        self.sweep_trials(Some(&trial.id)).await?;
        self.get_trial_collection().put(&trial.id, &Some(trial.clone())).await?;
        Ok(trial)
    }

    /// Records `active_id` as used now, then removes the trials older than `TRIAL_TTL` or beyond `MAX_TRIALS`.
    pub async fn sweep_trials(&self, active_id: Option<&str>) -> Result<(), RuntimeError> {
        let usage_collection = TypedCollection::<BTreeMap<String, Timestamp>>::new(self.store, TRIALS_COLLECTION);
        let now = (self.clock)();
        if let Some(id) = active_id {
            usage_collection
                .update(LAST_USED_KEY, |last_used| Ok::<_, RuntimeError>(last_used.insert(id.to_owned(), now)))
                .await?;
        }
        let mut trials_by_recency = Vec::from_iter(usage_collection.get(LAST_USED_KEY).await?.unwrap_or_default());
        trials_by_recency.sort_by_key(|(_, last_used_at)| std::cmp::Reverse(*last_used_at));
        for (index, (id, last_used_at)) in trials_by_recency.iter().enumerate() {
            if index >= MAX_TRIALS || now.duration_since(*last_used_at) > TRIAL_TTL {
                self.get_trial_collection().delete(id).await?;
                usage_collection.update(LAST_USED_KEY, |last_used| Ok::<_, RuntimeError>(last_used.remove(id))).await?;
            }
        }
        Ok(())
    }

    pub async fn get_trial(&self, id: &str, owner: &str) -> Result<Trial, RuntimeError> {
        let trial = if id == LAST_USED_KEY { None } else { self.get_trial_collection().get(id).await?.flatten() };
        trial.filter(|trial| trial.owner == owner).ok_or(NotFoundError::Trial.into())
    }

    pub async fn advance_trial(
        &self,
        mut trial: Trial,
        input: TrialInput,
        write_stub: WriteStub,
    ) -> Result<Trial, RuntimeError> {
        let initial_turn_count = trial.turns.len();
        if initial_turn_count >= MAX_TURNS || to_json(&trial).len() > MAX_TRIAL_BYTES {
            return Err(RejectionError::TrialTooLong.into());
        }
        if initial_turn_count == 0 && matches!(input, TrialInput::AdvanceClock(_)) {
            return Err(RejectionError::TrialNotStarted.into());
        }
        let sender = Arc::new(RecordingSender::default());
        let clock_offset = ClockOffset::from_seconds(trial.clock_offset_seconds);
        let source_set = self.sources.load().await?;
        let runtime = self
            .runtime_factory
            .build_runtime(&trial, &source_set.release, sender.clone(), &clock_offset, write_stub)
            .await?;
        restore_conversation(&trial, &runtime).await?;
        let processing = process_input(&mut trial, input, &runtime, &sender, &clock_offset);
        tokio::time::timeout(TURN_TIMEOUT, processing).await.map_err(|_| RuntimeError::Timeout)??;
        trial.clock_offset_seconds = clock_offset.seconds();

        let save = |stored_trial: &mut Option<Trial>| match stored_trial.replace(trial.clone()) {
            Some(stored_trial) if stored_trial.turns.len() == initial_turn_count => Ok(()),
            Some(_) => Err(RuntimeError::from(RejectionError::TrialConflict)),
            None => Err(NotFoundError::Trial.into()),
        };
        self.sweep_trials(Some(&trial.id)).await?;
        self.get_trial_collection().update(&trial.id, save).await?;
        Ok(trial)
    }
}

/// Writes the conversation of `trial` to the store of `runtime`. A commit needs a lease, which a placeholder entry
/// acquires.
async fn restore_conversation(trial: &Trial, runtime: &Runtime) -> Result<(), RuntimeError> {
    let id = ConversationId(trial.id.clone());
    let now = runtime.now();
    let lease = Lease { token: 1, now, expires_at: now };
    runtime.store().accept(&id, &[RawInboxEntry::default()], Some(lease), now).await?;
    let request = CommitRequest {
        token: lease.token,
        now,
        state: trial.state.as_deref(),
        progress: trial.progress.as_deref(),
        consumed_count: 1,
        ..CommitRequest::default()
    };
    runtime.store().commit(&id, request).await?;
    Ok(())
}

/// Submits `input`, advances the clock as it requires, and records the resulting turns and state.
async fn process_input(
    trial: &mut Trial,
    input: TrialInput,
    runtime: &Arc<Runtime>,
    sender: &RecordingSender,
    clock_offset: &ClockOffset,
) -> Result<(), RuntimeError> {
    let id = ConversationId(trial.id.clone());
    let store = runtime.store();
    let until = input.submit(runtime, &id, trial.customer.clone()).await?;
    let mut seen_turn_count = 0;
    loop {
        let is_finished = runtime.now() >= until || trial.turns.len() + 1 >= MAX_TURNS;
        let mut traces =
            runtime.conversation_repository().list_turns(&id, usize::MAX).await?.split_off(seen_turn_count);
        seen_turn_count += traces.len();
        // An input that produces no trace is still shown as an empty turn.
        if is_finished && seen_turn_count == 0 {
            let end_state = trial.turns.last().and_then(|last_turn| last_turn.trace.end_state.clone());
            traces.push(TurnTrace { at: runtime.now(), end_state, ..TurnTrace::default() });
        }
        let snapshot = store.load_snapshot(&id).await?.unwrap_or_default();
        let stored = StoredConversation::decode(snapshot.state.as_deref().unwrap_or_default())?;
        let mut sent_replies = sender.take_replies();
        let trace_count = traces.len();
        for (trace_number, trace) in (1..).zip(traces) {
            let message_count = if trace_number == trace_count {
                sent_replies.len()
            } else {
                trace.outbox.len().min(sent_replies.len())
            };
            let messages = sent_replies.drain(..message_count).collect();
            trial.turns.push(TrialTurn { trace, messages, variables: stored.conversation.collect_variables() });
        }
        trial.status = stored.get_status();
        trial.state = snapshot.state;
        trial.progress = snapshot.progress;
        if is_finished {
            return Ok(());
        }
        clock_offset.advance_until(runtime, &id, until).await?;
    }
}

struct CompiledTrial {
    procedures: BTreeMap<String, CompiledProcedure>,
    /// The names of the drafts, and of the live procedures through which a customer can reach them.
    offered: BTreeSet<String>,
}

/// Compiles `texts` and their live callers. Fails if procedure `target_name` does not compile.
fn compile_trial(
    source_set: &SourceSet,
    target_name: &str,
    texts: &SourceOverrides,
) -> Result<CompiledTrial, RejectionError> {
    let overlay = source_set.with_overrides(texts);
    let is_live = |name: &String| source_set.release.procedures.get(name).is_some_and(|entry| entry.live.is_some());
    let is_offered = |name: &String| overlay.get(name).is_some_and(|document| document.summary.is_offered);
    let callers = overlay.find_affected().into_iter().filter(|name| is_live(name) && is_offered(name));
    let offered: BTreeSet<String> = callers.take(MAX_CALLERS).chain(texts.keys().cloned()).collect();
    let (procedures, diagnostics) = overlay.compile(offered.iter().cloned(), None);
    if !procedures.contains_key(target_name)
        && let Some(error) = diagnostics.into_iter().find(|diagnostic| diagnostic.is_error())
    {
        return Err(RejectionError::TrialCompileFailed { file: error.file, line: error.line, message: error.message });
    }
    Ok(CompiledTrial { procedures, offered })
}
