//! The port to a language model.

use std::time::Duration;

use futures_util::future::BoxFuture;
use serde_json::Value as Json;
use tramline_types::{
    business::BusinessProfile,
    model_call::{
        DispatchCommand, DispatchRequest, IntakeRequest, IntakeResult, JudgeRequest, JudgeResult, ModelUsage,
        SayRequest,
    },
};

#[derive(Clone, Debug, PartialEq)]
pub struct ModelResponse<T> {
    pub answer: T,
    pub usage: ModelUsage,
}

impl<T> ModelResponse<T> {
    pub fn map<U>(self, transform: impl FnOnce(T) -> U) -> ModelResponse<U> {
        ModelResponse { answer: transform(self.answer), usage: self.usage }
    }
}

/// Performs the four model calls.
pub trait LanguageModel: Send + Sync {
    fn dispatch<'a>(&'a self, request: &'a DispatchRequest) -> BoxFuture<'a, ModelResponse<Vec<DispatchCommand>>>;
    fn judge<'a>(&'a self, request: &'a JudgeRequest) -> BoxFuture<'a, ModelResponse<JudgeResult>>;
    fn intake<'a>(
        &'a self,
        request: &'a IntakeRequest,
        business: &'a BusinessProfile,
    ) -> BoxFuture<'a, ModelResponse<Option<IntakeResult>>>;
    fn say<'a>(&'a self, request: &'a SayRequest) -> BoxFuture<'a, ModelResponse<Option<String>>>;
    /// Returns a value that changes whenever `say` would phrase a text differently.
    fn get_say_fingerprint(&self) -> &str;

    /// Requests a JSON object that matches `schema`, for authoring tasks. The default implementation has no answer.
    fn complete_structured<'a>(
        &'a self,
        _name: &'a str,
        _system_prompt: &'a str,
        _user_prompt: &'a str,
        _schema: Json,
        _timeout: Duration,
    ) -> BoxFuture<'a, ModelResponse<Option<Json>>> {
        Box::pin(async { ModelResponse { answer: None, usage: ModelUsage::default() } })
    }
}
