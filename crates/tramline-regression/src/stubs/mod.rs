//! Action and model stubs, as declared by a case.

mod model;

use std::sync::Arc;

use futures_util::future::{self, BoxFuture};
use parking_lot::Mutex;
use serde_json::Value as Json;
use tramline_ports::ActionExecutor;
use tramline_types::{
    business::BusinessProfile,
    graph::{ActionCall, ActionOutcome},
    value::{RecordTypes, Value, json},
};

use super::{
    RegressionError,
    case::{ActionStub, CaseSetup, CaseTurn, Located, ModelStub, StubBehavior},
    literal::{CaseLiteral, DateContext, format_fields},
    report::{AssertionFailure, FailureCause, format_variant},
};
pub use model::LiveModel;
pub(crate) use model::{UNQUOTED_MARKER, format_commands};

pub struct CaseStubs {
    business: Arc<BusinessProfile>,
    pub(crate) date_context: DateContext,
    live_model: Option<Arc<LiveModel>>,
    state: Mutex<StubState>,
}

pub struct StubFailures {
    /// Calls that had no usable stub.
    pub missing: Vec<AssertionFailure>,
    /// Model stubs that no call used.
    pub unused: Vec<AssertionFailure>,
}

#[derive(Default)]
struct StubState {
    /// The first line of the current turn.
    line: usize,
    action_stubs: Vec<ActionStub>,
    model_stubs: Vec<Located<ModelStub>>,
    failures: Vec<AssertionFailure>,
    cause: Option<FailureCause>,
}

impl CaseStubs {
    pub fn new(business: &Arc<BusinessProfile>, setup: &CaseSetup, live_model: Option<Arc<LiveModel>>) -> Arc<Self> {
        let date_context = DateContext { start: setup.clock, zone: business.zone.clone() };
        let state = Mutex::new(StubState { action_stubs: setup.stubs.clone(), ..StubState::default() });
        Arc::new(Self { business: business.clone(), date_context, live_model, state })
    }

    pub fn begin_turn(&self, turn: &CaseTurn) {
        let mut state = self.state.lock();
        state.action_stubs.extend(turn.stubs.iter().cloned());
        state.line = turn.line;
        state.model_stubs = turn.model_stubs.clone();
    }

    pub fn end_turn(&self) -> StubFailures {
        let mut state = self.state.lock();
        let unused_stubs = std::mem::take(&mut state.model_stubs);
        let mut unused = Vec::new();
        if self.live_model.is_none() {
            for stub in unused_stubs {
                let keyword = format_variant(&stub.value.get_call_kind());
                unused.push(AssertionFailure::new(
                    stub.line,
                    format!("the model was not asked for this `{keyword}:` answer"),
                ));
            }
        }
        StubFailures { missing: std::mem::take(&mut state.failures), unused }
    }

    /// Returns the first live answer that differed from its stub, in the latest turn that had one.
    pub(crate) fn get_failure_cause(&self) -> Option<FailureCause> {
        self.state.lock().cause.clone()
    }

    fn record_failure(&self, line: Option<usize>, error: &RegressionError) {
        let mut state = self.state.lock();
        let failure = AssertionFailure::new(line.unwrap_or(state.line), error.to_string());
        state.failures.push(failure);
    }

    fn build_decode_context<'a>(&'a self, types: &'a RecordTypes) -> json::DecodeContext<'a> {
        json::DecodeContext { types, currency: &self.business.currency, zone: &self.business.zone }
    }

    fn resolve_outcome(&self, call: &ActionCall) -> Result<ActionOutcome, RegressionError> {
        let name = &call.action.name;
        let inputs: Json = call.inputs.iter().map(|(name, value)| (name.clone(), json::encode_value(value))).collect();
        let is_input_match = |(input, expected): &(String, CaseLiteral)| {
            json::find_by_path(&inputs, input).is_some_and(|actual| expected.matches(actual, &self.date_context))
        };
        let state = self.state.lock();
        let stub = state
            .action_stubs
            .iter()
            .rfind(|stub| stub.action == *name && stub.input_filter.iter().all(is_input_match));
        Ok(match (stub.map(|stub| &stub.behavior), &call.action.returns) {
            (Some(StubBehavior::Returns(result)), Some(value_type)) => {
                let json = result.to_json(value_type, &self.build_decode_context(&call.types), &self.date_context)?;
                call.decode_outcome(&json, &self.business.currency, &self.business.zone)
            }
            (Some(StubBehavior::Fails(error)), _) => ActionOutcome::Failed {
                error: error.clone(),
                reason: error.clone().unwrap_or_else(|| "it is down".into()),
            },
            (Some(StubBehavior::Timeout), _) => ActionOutcome::Unknown { reason: "it went unanswered".into() },
            (_, None) => ActionOutcome::Done(Value::MISSING),
            (None, Some(_)) => {
                let inputs = format_fields(
                    &call.build_payload().iter().map(|(name, value)| (name.clone(), value.into())).collect(),
                );
                return Err(RegressionError::MissingActionStub { action: name.clone(), inputs });
            }
        })
    }
}

impl ActionExecutor for CaseStubs {
    fn execute<'a>(&'a self, call: &'a ActionCall) -> BoxFuture<'a, ActionOutcome> {
        Box::pin(future::ready(self.resolve_outcome(call).unwrap_or_else(|error| {
            self.record_failure(None, &error);
            ActionOutcome::Failed { error: None, reason: "the case does not script it".into() }
        })))
    }
}
