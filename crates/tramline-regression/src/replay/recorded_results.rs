//! Supplies the results of a replayed turn's effects from the recording, or reports which result is missing.

use std::collections::{BTreeSet, HashMap, VecDeque};

use serde::de::DeserializeOwned;
use serde_json::Value as Json;
use tramline_engine::dialogue::{DialogueInput, Effect};
use tramline_types::{
    graph::{ActionCall, ActionOutcome},
    model_call::{IntakeRequest, IntakeResult, IntakeTarget, ModelCallKind},
    trace::{ActionCallTrace, ActionOutcomeTrace, TraceEvent, TurnTrace},
    value::{RecordTypes, json},
};

use super::steps::describe_call;
use crate::simulator::Simulator;

/// The reason why a replayed turn could not complete.
#[derive(Debug, thiserror::Error)]
pub(super) enum ReplayError {
    #[error("the draft asks the model whether {}, which was not asked then", sentences.join(", or "))]
    UnrecordedJudge { sentences: Vec<String> },
    /// The recording has no model calls, so the draft asked the customer instead of calling `judge`.
    #[error("the draft asks the model for a judgment, which was not asked then")]
    JudgeWithoutModel,
    #[error("the draft asks the model what a message means, which was not asked then")]
    UnrecordedDispatch,
    #[error("the draft asks the model for an answer's value, which was not asked then")]
    UnrecordedIntake,
    #[error("the draft reads {call}, which was not read then")]
    UnrecordedRead { call: String },
    #[error("the draft writes once more")]
    UnrecordedWrite(Box<ActionCallTrace>),
    #[error("what {action} returned then does not fit the draft's catalog: {reason}")]
    IncompatibleResult { action: String, reason: String },
    #[error("it runs a skill, and skills are not replayed")]
    SkillCall,
}

struct RecordedModelCall<'r> {
    kind: ModelCallKind,
    answer: &'r Json,
    /// The value that the run stored after the call.
    stored_value: Option<&'r Json>,
}

pub(super) struct RecordedResults<'r> {
    /// The turn's recorded action calls that have not been consumed yet.
    unused_calls: Vec<&'r ActionCallTrace>,
    model_calls: VecDeque<RecordedModelCall<'r>>,
    /// The run's latest result of each read, used when the draft repeats a read or makes it in a later turn.
    latest_reads: &'r HashMap<String, ActionOutcomeTrace>,
    /// The sentences of each condition that the model may have judged.
    judged_sentences: &'r BTreeSet<Vec<String>>,
}

impl<'r> RecordedResults<'r> {
    pub fn new(
        turn: &'r TurnTrace,
        latest_reads: &'r HashMap<String, ActionOutcomeTrace>,
        judged_sentences: &'r BTreeSet<Vec<String>>,
    ) -> Self {
        let mut unused_calls = Vec::new();
        let mut model_calls = VecDeque::new();
        for (index, event) in turn.events.iter().enumerate() {
            match event {
                TraceEvent::Read(call) | TraceEvent::Wrote(call) => unused_calls.push(call),
                TraceEvent::Model { call, answer, .. } => {
                    let stored_value = super::recording::get_answer_after(turn, index);
                    model_calls.push_back(RecordedModelCall { kind: *call, answer, stored_value });
                }
                _ => {}
            }
        }
        Self { unused_calls, model_calls, latest_reads, judged_sentences }
    }

    pub fn respond_to_effect(&mut self, simulator: &Simulator, effect: Effect) -> Result<DialogueInput, ReplayError> {
        match effect {
            Effect::Read(call) | Effect::Write { call, .. } => {
                self.replay_outcome(&call, simulator).map(DialogueInput::ActionOutcome)
            }
            Effect::Judge(judge) => match self.take_answer(ModelCallKind::Judge) {
                Some(result) if self.judged_sentences.contains(&judge.sentences) => {
                    Ok(DialogueInput::JudgeResult(result))
                }
                _ => Err(ReplayError::UnrecordedJudge { sentences: judge.sentences }),
            },
            Effect::Skill(_) => Err(ReplayError::SkillCall),
            Effect::CallModel { dispatch, intake } => {
                let commands = match dispatch {
                    Some(_) => self.take_answer(ModelCallKind::Dispatch).ok_or(ReplayError::UnrecordedDispatch)?,
                    None => Vec::new(),
                };
                let intake_result = match intake {
                    Some(request) => self.replay_intake(&request, simulator).ok_or(ReplayError::UnrecordedIntake)?,
                    None => None,
                };
                Ok(DialogueInput::ModelResult { commands, intake_result })
            }
        }
    }

    fn take_model_call(&mut self, kind: ModelCallKind) -> Option<RecordedModelCall<'r>> {
        let index = self.model_calls.iter().position(|call| call.kind == kind)?;
        self.model_calls.remove(index)
    }

    fn take_answer<T: DeserializeOwned>(&mut self, kind: ModelCallKind) -> Option<T> {
        serde_json::from_value(self.take_model_call(kind)?.answer.clone()).ok()
    }

    /// Returns `None` if the call was not recorded. A pick is matched by value, since the draft may list different
    /// options.
    fn replay_intake(&mut self, request: &IntakeRequest, simulator: &Simulator) -> Option<Option<IntakeResult>> {
        let RecordedModelCall { answer, stored_value, .. } = self.take_model_call(ModelCallKind::Intake)?;
        let business = simulator.graphs.business;
        let context =
            json::DecodeContext { types: &RecordTypes::new(), currency: &business.currency, zone: &business.zone };
        match (&request.expected, answer.get("picks"), stored_value) {
            _ if answer.is_null() => Some(None),
            (IntakeTarget::Value(value_type), ..) => {
                Some(Some(IntakeResult::Value(json::decode_value(answer.get("value")?, value_type, &context).ok()?)))
            }
            (IntakeTarget::Pick { .. }, Some(_), Some(value)) => {
                Some(super::find_option_indexes(value, &simulator.get_open_question()?).map(IntakeResult::Picks))
            }
            (IntakeTarget::Pick { .. }, picks, _) => {
                Some(Some(IntakeResult::Picks(serde_json::from_value(picks?.clone()).ok()?)))
            }
        }
    }

    fn replay_outcome(&mut self, call: &ActionCall, simulator: &Simulator) -> Result<ActionOutcome, ReplayError> {
        let action = &call.action.name;
        let payload = call.build_payload();
        let business = simulator.graphs.business;
        let index = self
            .unused_calls
            .iter()
            .position(|recorded_call| recorded_call.action == *action && recorded_call.payload == payload);
        let recorded_outcome = match (index, call.action.as_write()) {
            (Some(index), _) => &self.unused_calls.remove(index).outcome,
            (None, Some(_)) => {
                return Err(ReplayError::UnrecordedWrite(Box::new(ActionCallTrace {
                    action: action.clone(),
                    payload,
                    key: None,
                    outcome: ActionOutcomeTrace::Done(Json::Null),
                })));
            }
            (None, None) => {
                let call = describe_call(action, &payload);
                self.latest_reads.get(&call).ok_or(ReplayError::UnrecordedRead { call })?
            }
        };
        match recorded_outcome.clone() {
            ActionOutcomeTrace::Done(result) => {
                match call.decode_outcome(&result, &business.currency, &business.zone) {
                    ActionOutcome::Failed { reason, .. } | ActionOutcome::Unknown { reason } => {
                        Err(ReplayError::IncompatibleResult { action: action.clone(), reason })
                    }
                    outcome => Ok(outcome),
                }
            }
            ActionOutcomeTrace::Failed { error, reason } => Ok(ActionOutcome::Failed { error, reason }),
            ActionOutcomeTrace::Unknown { reason } => Ok(ActionOutcome::Unknown { reason }),
        }
    }
}
