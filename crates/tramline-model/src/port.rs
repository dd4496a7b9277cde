//! The client as the runtime's model port.

use std::time::Duration;

use futures_util::future::BoxFuture;
use serde_json::Value as Json;
use tramline_ports::{LanguageModel, ModelResponse};
use tramline_types::{
    business::BusinessProfile,
    model_call::{
        DispatchCommand, DispatchRequest, IntakeRequest, IntakeResult, JudgeRequest, JudgeResult, SayRequest,
    },
};

use crate::ModelClient;

impl LanguageModel for ModelClient {
    fn dispatch<'a>(&'a self, request: &'a DispatchRequest) -> BoxFuture<'a, ModelResponse<Vec<DispatchCommand>>> {
        Box::pin(self.dispatch(request))
    }

    fn judge<'a>(&'a self, request: &'a JudgeRequest) -> BoxFuture<'a, ModelResponse<JudgeResult>> {
        Box::pin(self.judge(request))
    }

    fn intake<'a>(
        &'a self,
        request: &'a IntakeRequest,
        business: &'a BusinessProfile,
    ) -> BoxFuture<'a, ModelResponse<Option<IntakeResult>>> {
        Box::pin(self.intake(request, &business.currency, &business.zone))
    }

    fn say<'a>(&'a self, request: &'a SayRequest) -> BoxFuture<'a, ModelResponse<Option<String>>> {
        Box::pin(self.say(request))
    }

    fn get_say_fingerprint(&self) -> &str {
        self.say_fingerprint()
    }

    fn complete_structured<'a>(
        &'a self,
        name: &'a str,
        system_prompt: &'a str,
        user_prompt: &'a str,
        schema: Json,
        timeout: Duration,
    ) -> BoxFuture<'a, ModelResponse<Option<Json>>> {
        Box::pin(self.complete_structured(name, system_prompt, user_prompt, schema, timeout))
    }
}
