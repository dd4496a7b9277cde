//! Performs a turn's model calls, and records each in the trace. Without a model, each call has its empty result.

use futures_util::future::{self, OptionFuture};
use serde_json::{Value as Json, json};
use tramline_engine::dialogue::DialogueInput;
use tramline_types::{
    model_call::{DispatchRequest, IntakeRequest, IntakeResult, JudgeRequest, JudgeResult, ModelCallKind, ModelUsage},
    trace::TraceEvent,
    value::json,
};

use super::Turn;
use crate::RuntimeError;

impl Turn<'_, '_> {
    pub(super) async fn call_judge(&mut self, request: &JudgeRequest) -> Result<DialogueInput, RuntimeError> {
        let judge_future = OptionFuture::from(self.services.model.as_deref().map(|model| model.judge(request)));
        let Some(response) = self.leased.await_with_lease_renewal(judge_future).await? else {
            return Ok(DialogueInput::JudgeResult(JudgeResult::Unknown));
        };
        self.record_model_call(ModelCallKind::Judge, json!(response.answer), response.usage);
        Ok(DialogueInput::JudgeResult(response.answer))
    }

    /// Makes the requested calls concurrently.
    pub(super) async fn call_dispatch_and_intake(
        &mut self,
        dispatch: Option<&DispatchRequest>,
        intake: Option<&IntakeRequest>,
    ) -> Result<DialogueInput, RuntimeError> {
        let model = self.services.model.as_deref();
        let dispatch_future = model.zip(dispatch).map(|(model, request)| model.dispatch(request));
        let intake_future = model.zip(intake).map(|(model, request)| model.intake(request, &self.services.business));
        let calls = future::join(OptionFuture::from(dispatch_future), OptionFuture::from(intake_future));
        let (dispatch_response, intake_response) = self.leased.await_with_lease_renewal(calls).await?;
        let mut commands = Vec::new();
        if let Some(response) = dispatch_response {
            self.record_model_call(ModelCallKind::Dispatch, json!(response.answer), response.usage);
            commands = response.answer;
        }
        let mut intake_result = None;
        if let Some(response) = intake_response {
            let answer = match &response.answer {
                Some(IntakeResult::Value(value)) => json!({ "value": json::encode_masked(value) }),
                Some(IntakeResult::Picks(indexes)) => json!({ "picks": indexes }),
                None => Json::Null,
            };
            self.record_model_call(ModelCallKind::Intake, answer, response.usage);
            intake_result = response.answer;
        }
        Ok(DialogueInput::ModelResult { commands, intake_result })
    }

    fn record_model_call(&mut self, call: ModelCallKind, answer: Json, usage: ModelUsage) {
        self.output.record_event(TraceEvent::Model { call, answer, usage });
    }
}
