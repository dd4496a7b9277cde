//! The interpreter: computes a run's next state and next effect from its current state and one input.
//!
//! A `Run` is plain data. When it needs an effect (a read, a write, a judgment or customer input), it records that in
//! its `PauseState` and returns, so it can be stored and reloaded between any two effects.

mod arithmetic;
mod ask;
mod attach;
mod call;
mod compare;
mod condition;
mod error;
mod evaluate;
mod execute;
#[cfg(test)]
mod golden_tests;
mod journal;
mod ledger;
mod output;
mod policy;
mod read;
mod run;
mod skill;
mod stack;
mod time;
mod write;

use std::{
    hash::{Hash, Hasher},
    sync::Arc,
};

use jiff::Timestamp;
use siphasher::sip::SipHasher13;
use tramline_types::{
    business::BusinessProfile,
    graph::{ActionCall, Graph, Version},
    language::{Language, ValueFormatter},
    message::Customer,
    model_call::JudgeRequest,
    trace::RunEndReason,
    value::{Period, RecordTypes},
};

pub use ask::{OpenQuestion, QuestionOption};
pub use error::{HandoffCause, RunError, SkillDenial};
pub(crate) use journal::ChangeableAnswer;
pub use ledger::{Ledger, UnsettledWrite};
pub use output::{OutputLine, PhrasingInput, TurnOutput};
pub use run::{ConfirmationResult, Run, RunLocation};
pub(crate) use run::{PausePoint, PauseState};
pub(crate) use stack::FrameView;
pub use time::{EventTopic, ScheduledRun, WaitCondition, fill_message_template};
pub use write::compute_once_per_key;

/// Provides graphs by version. Must contain every version that current runs are pinned to, and every version that those
/// call.
pub trait GraphProvider: Sync {
    fn get_graph(&self, version: &Version) -> Option<Arc<Graph>>;
}

/// Read-only inputs of a run other than its own state.
#[derive(Clone, Copy)]
pub struct RunContext<'a> {
    pub business: &'a BusinessProfile,
    pub language: &'a Language,
    pub graphs: &'a dyn GraphProvider,
    pub customer: &'a Customer,
    pub now: Timestamp,
}

/// A `RunContext` together with the external state that a run can modify.
pub struct RunContextMut<'a> {
    pub base: RunContext<'a>,
    pub ledger: &'a mut Ledger,
    pub output: &'a mut TurnOutput,
}

/// The effect that a run needs before it can continue.
#[derive(Debug)]
pub enum RunEffect {
    AwaitCustomer,
    Read(ActionCall),
    Write(ActionCall),
    Judge(JudgeRequest),
    /// Requests a grant to run the named skill.
    Skill(String),
    /// Waits for the time or event in the run's `WaitCondition`.
    Wait,
    /// `Schedule` and `Unschedule` are returned once, and the run continues when it is next advanced.
    Schedule(ScheduledRun),
    Unschedule(String),
    /// The run has ended.
    Ended(RunEndReason),
}

impl<'a> RunContext<'a> {
    pub fn build_formatter<'s>(&self, types: &'s RecordTypes) -> ValueFormatter<'s>
    where
        'a: 's,
    {
        ValueFormatter { language: self.language, zone: &self.business.zone, types }
    }

    pub fn get_graph(&self, version: &Version) -> Result<Arc<Graph>, RunError> {
        self.graphs
            .get_graph(version)
            .ok_or_else(|| RunError::Internal(format!("version {} is not stored", version.as_short())))
    }
}

pub fn add_period(timestamp: Timestamp, period: Period) -> Timestamp {
    timestamp.checked_add(period.to_duration()).unwrap_or(Timestamp::MAX)
}

/// Hashes `value` to detect changes. Fingerprints are stored, so the algorithm and its keys must not change.
fn compute_fingerprint(value: impl Hash) -> u64 {
    let mut hasher = SipHasher13::new_with_keys(0, 0);
    value.hash(&mut hasher);
    hasher.finish()
}
