//! Daily run statistics for each procedure. Turns update in-memory counters, which are added to the stored counters
//! every few seconds. The counters contain no customer data.

use std::{collections::BTreeMap, sync::Arc};

use jiff::civil::Date;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use tramline_ports::Clock;
use tramline_store::Store;
use tramline_types::{
    business::BusinessProfile,
    trace::{RepairKind, RunEndReason, TraceEvent, TurnTrace},
};
use utoipa::ToSchema;

use crate::{RuntimeError, TypedCollection};

/// The procedure name under which turns that involved no procedure are counted.
pub const NO_PROCEDURE: &str = "";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct RunStats {
    pub started: u64,
    pub completed: u64,
    /// The customer declined a write.
    pub declined: u64,
    pub handed_off: u64,
    pub abandoned: u64,
    /// Stopped by the customer, by `/stop`, by an operator, or because the write had already been made.
    pub stopped: u64,
    /// Turns in which a customer wrote.
    pub turns: u64,
    pub model_calls: u64,
    pub tokens_in: u64,
    pub tokens_out: u64,
    /// Requests that matched no procedure.
    pub unmatched: u64,
}

/// How often a step was entered, and how many runs ended at it without being completed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct StepStats {
    pub entered: u64,
    pub declined: u64,
    pub handed_off: u64,
    pub abandoned: u64,
    pub stopped: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ProcedureStats {
    pub counts: RunStats,
    pub steps: BTreeMap<u32, StepStats>,
}

/// Counts committed turns, and adds the counts to the store.
pub struct StatsRecorder {
    store: Store,
    business: Arc<BusinessProfile>,
    clock: Clock,
    /// This replica's counts since the last flush, by procedure.
    pending: Mutex<FxHashMap<String, ProcedureStats>>,
    /// Held during a flush, so that a reader finds every count either in `pending` or in the store.
    flush_lock: tokio::sync::Mutex<()>,
}

/// The current top-level step of a run.
pub(crate) struct RunPosition {
    pub procedure: String,
    /// 0 before the first step.
    pub step: u32,
}

impl StatsRecorder {
    pub(crate) fn new(store: Store, business: Arc<BusinessProfile>, clock: Clock) -> Self {
        Self { store, business, clock, pending: Mutex::default(), flush_lock: tokio::sync::Mutex::default() }
    }

    /// Counts a committed turn or partial turn, and updates `run_positions` from its events. The last position is that
    /// of the active run.
    pub(crate) fn record_turn(&self, turn: &TurnTrace, run_positions: &mut Vec<RunPosition>) {
        let mut stats_by_procedure = self.pending.lock();
        let mut usage_stats = RunStats::default();
        let mut last_ended_procedure = None;
        for event in &turn.events {
            match event {
                TraceEvent::MessageReceived(_) => usage_stats.turns = 1,
                TraceEvent::Repair(RepairKind::Unmatched | RepairKind::OutOfScope) => {
                    update_stats(&mut stats_by_procedure, NO_PROCEDURE, |stats| stats.counts.unmatched += 1)
                }
                TraceEvent::Model { usage, .. } if usage.is_sent => {
                    usage_stats.model_calls += 1;
                    usage_stats.tokens_in += u64::from(usage.tokens_in);
                    usage_stats.tokens_out += u64::from(usage.tokens_out);
                }
                TraceEvent::Started { procedure, .. } => {
                    update_stats(&mut stats_by_procedure, procedure, |stats| stats.counts.started += 1);
                    run_positions.push(RunPosition { procedure: procedure.clone(), step: 0 });
                }
                TraceEvent::Step { procedure, step } => {
                    update_stats(&mut stats_by_procedure, procedure, |stats| {
                        stats.steps.entry(*step).or_default().entered += 1
                    });
                    if let Some(position) = run_positions.iter_mut().rfind(|position| position.procedure == *procedure)
                    {
                        position.step = *step;
                    }
                }
                TraceEvent::Ended { procedure, end_reason, .. } => {
                    let index = run_positions.iter().rposition(|position| position.procedure == *procedure);
                    let step = index.map(|index| run_positions.remove(index).step).filter(|step| *step > 0);
                    update_stats(&mut stats_by_procedure, procedure, |stats| stats.record_end(*end_reason, step));
                    last_ended_procedure = Some(procedure);
                }
                _ => {}
            }
        }
        let charged_procedure = run_positions.last().map(|position| &position.procedure).or(last_ended_procedure);
        update_stats(&mut stats_by_procedure, charged_procedure.map_or(NO_PROCEDURE, String::as_str), |stats| {
            stats.counts.add(&usage_stats)
        });
    }

    /// Adds the pending counts to the store. If that fails, they are retained for the next flush.
    pub async fn flush(&self) {
        let _flush_guard = self.flush_lock.lock().await;
        let mut batch = std::mem::take(&mut *self.pending.lock());
        batch.retain(|_, stats| *stats != ProcedureStats::default());
        if batch.is_empty() {
            return;
        }
        let merge_batch = |stored: &mut BTreeMap<String, ProcedureStats>| {
            for (procedure, stats) in &batch {
                stored.entry(procedure.clone()).or_default().add(stats);
            }
            Ok::<_, RuntimeError>(())
        };
        if self.get_daily_collection().update(&self.get_local_date().to_string(), merge_batch).await.is_err() {
            for (procedure, stats) in &batch {
                update_stats(&mut self.pending.lock(), procedure, |pending_stats| pending_stats.add(stats));
            }
        }
    }

    /// Returns the last `day_count` days, oldest first, each with its stats by procedure.
    pub async fn load_daily_stats(
        &self,
        day_count: usize,
    ) -> Result<Vec<(Date, BTreeMap<String, ProcedureStats>)>, RuntimeError> {
        self.flush().await;
        let days: Vec<Date> =
            std::iter::successors(Some(self.get_local_date()), |day| day.yesterday().ok()).take(day_count).collect();
        let stored = self.get_daily_collection().get_many(days.iter().map(Date::to_string).collect()).await?;
        let mut stored = BTreeMap::from_iter(stored);
        Ok(days.into_iter().rev().map(|day| (day, stored.remove(&day.to_string()).unwrap_or_default())).collect())
    }

    /// Each day is one record, so that any date range is one read.
    fn get_daily_collection(&self) -> TypedCollection<'_, BTreeMap<String, ProcedureStats>> {
        TypedCollection::new(&self.store, "insight")
    }

    /// Returns the current date in the business's time zone.
    fn get_local_date(&self) -> Date {
        self.business.zone.to_datetime((self.clock)()).date()
    }
}

/// Applies `update` to the stats of `procedure`. The name is allocated only on first insertion.
fn update_stats(
    stats_by_procedure: &mut FxHashMap<String, ProcedureStats>,
    procedure: &str,
    update: impl FnOnce(&mut ProcedureStats),
) {
    match stats_by_procedure.get_mut(procedure) {
        Some(stats) => update(stats),
        None => update(stats_by_procedure.entry(procedure.to_owned()).or_default()),
    }
}

macro_rules! add_fields {
    ($sum:ident, $other:ident: $($field:ident),+) => {{ $($sum.$field += $other.$field;)+ }};
}

impl RunStats {
    pub fn add(&mut self, other: &Self) {
        add_fields!(self, other: started, completed, declined, handed_off, abandoned, stopped);
        add_fields!(self, other: turns, model_calls, tokens_in, tokens_out, unmatched);
    }
}

impl ProcedureStats {
    fn record_end(&mut self, end_reason: RunEndReason, step: Option<u32>) {
        let counts = &mut self.counts;
        let step_stats = match step {
            Some(step) => self.steps.entry(step).or_default(),
            None => &mut StepStats::default(),
        };
        let (total_count, step_count) = match end_reason {
            RunEndReason::Completed => {
                counts.completed += 1;
                return;
            }
            RunEndReason::Declined => (&mut counts.declined, &mut step_stats.declined),
            RunEndReason::HandedOff => (&mut counts.handed_off, &mut step_stats.handed_off),
            RunEndReason::Abandoned => (&mut counts.abandoned, &mut step_stats.abandoned),
            _ => (&mut counts.stopped, &mut step_stats.stopped),
        };
        *total_count += 1;
        *step_count += 1;
    }

    pub fn add(&mut self, other: &Self) {
        self.counts.add(&other.counts);
        for (step, other) in &other.steps {
            let sum = self.steps.entry(*step).or_default();
            add_fields!(sum, other: entered, declined, handed_off, abandoned, stopped);
        }
    }
}
