//! The language model client: four narrow calls, each with a strict schema, one timeout and validation in code.

mod circuit_breaker;
mod completion;
mod config;
mod dispatch;
mod error;
mod intake;
mod judge;
mod pick;
mod port;
mod prompt;
mod say;
mod transcribe;
mod transport;

use std::time::Duration;

use serde_json::{Value as Json, json};
use sha2::{Digest, Sha256};
use tokio::time::Instant;
use tramline_ports::{ModelConfig, ModelParameters, ModelResponse};
use tramline_types::model_call::ModelUsage;

use completion::Completion;
pub use error::{AnswerError, ErrorHint, ModelConfigError, ModelError};
pub use transcribe::TranscriptionClient;

/// Returns the usage of a call that `error` prevented from being sent.
fn build_unsent_usage(error: &ModelError) -> ModelUsage {
    let is_unanswered = !matches!(error, ModelError::Skipped(_));
    ModelUsage { is_unanswered, error: Some(error.to_string()), ..ModelUsage::default() }
}

fn build_skipped_response<T>(reason: &'static str) -> ModelResponse<Option<T>> {
    ModelResponse { answer: None, usage: build_unsent_usage(&ModelError::Skipped(reason)) }
}

pub struct ModelClient {
    name: String,
    timeout: Duration,
    parameters: ModelParameters,
    prompts: prompt::PromptTemplates,
    say_fingerprint: String,
    transport: transport::CompletionTransport,
    circuit_breaker: circuit_breaker::CircuitBreaker,
}

/// A request for a JSON completion.
struct CompletionRequest<'a> {
    name: &'a str,
    system_prompt: &'a str,
    user_prompt: &'a str,
    schema: Json,
    timeout: Duration,
    min_confidence: Option<f64>,
}

/// A completion request whose answer is a flat JSON object.
struct FlatCompletionRequest<'a> {
    name: &'a str,
    system_prompt: &'a str,
    user_prompt: String,
    /// The schema of each field, by name.
    fields: Json,
    min_confidence: Option<f64>,
}

impl ModelClient {
    pub fn new(config: ModelConfig) -> Result<Self, ModelConfigError> {
        config::validate_config(&config)?;
        let prompts = prompt::PromptTemplates::new(&config.prompts)?;
        let say_fingerprint = Sha256::new().chain_update(&config.name).chain_update([0]).chain_update(&prompts.say);
        Ok(Self {
            transport: transport::CompletionTransport::new(&config.base_url, config.api_key.as_ref())?,
            circuit_breaker: circuit_breaker::CircuitBreaker::new(config.parameters.max_concurrent_calls),
            say_fingerprint: hex::encode(&say_fingerprint.finalize()[..8]),
            name: config.name,
            timeout: config.timeout,
            parameters: config.parameters,
            prompts,
        })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn timeout(&self) -> Duration {
        self.timeout
    }

    /// A hash of the model's name and the `say` prompt, so that stored phrasings are regenerated when either changes.
    pub fn say_fingerprint(&self) -> &str {
        &self.say_fingerprint
    }

    /// Requests a JSON object that matches `schema`. Some hosts do not enforce schemas, so the caller must validate the
    /// answer.
    pub async fn complete_structured(
        &self,
        name: &str,
        system_prompt: &str,
        user_prompt: &str,
        schema: Json,
        timeout: Duration,
    ) -> ModelResponse<Option<Json>> {
        let request = CompletionRequest { name, system_prompt, user_prompt, schema, timeout, min_confidence: None };
        self.send_completion(request).await.map(Result::ok)
    }

    /// Checks that the host accepts the configured parameters and answers within the timeout, following a schema.
    pub async fn check_health(&self) -> Result<(), ModelError> {
        let request = CompletionRequest {
            name: "doctor",
            system_prompt: "Answer in JSON.",
            user_prompt: "Are you there?",
            schema: build_object_schema(&json!({ "ready": { "type": "boolean" } })),
            timeout: self.timeout,
            min_confidence: None,
        };
        let answer = self.send_completion(request).await.answer?;
        if answer["ready"].is_boolean() { Ok(()) } else { Err(ModelError::SchemaIgnored) }
    }

    /// Sends `flat_request` and passes the answer to `validate`, which returns `Ok(None)` for a valid "unknown", and
    /// `Err` with the violated rule for an invalid answer.
    async fn complete_and_validate<T>(
        &self,
        flat_request: FlatCompletionRequest<'_>,
        validate: impl FnOnce(&Json) -> Result<Option<T>, AnswerError>,
    ) -> ModelResponse<Option<T>> {
        let FlatCompletionRequest { name, system_prompt, user_prompt, fields, min_confidence } = flat_request;
        let request = CompletionRequest {
            name,
            system_prompt,
            user_prompt: &user_prompt,
            schema: build_object_schema(&fields),
            timeout: self.timeout,
            min_confidence,
        };
        let ModelResponse { answer, mut usage } = self.send_completion(request).await;
        let validation_result = match answer {
            Ok(answer) if iter_field_names(&fields).all(|name| answer.get(name).is_some()) => validate(&answer),
            Ok(_) => Err(AnswerError::MissingField),
            Err(_) => Ok(None),
        };
        let answer = validation_result.unwrap_or_else(|violation| {
            usage.error = Some(ModelError::Rejected(violation).to_string());
            None
        });
        ModelResponse { answer, usage }
    }

    async fn send_completion(&self, request: CompletionRequest<'_>) -> ModelResponse<Result<Json, ModelError>> {
        let started_at = Instant::now();
        let _permit = match self.circuit_breaker.acquire_permit(started_at, request.timeout) {
            Ok(permit) => permit,
            Err(error) => return ModelResponse { usage: build_unsent_usage(&error), answer: Err(error) },
        };
        let result = self.transport.complete(&self.build_request_body(&request), started_at + request.timeout).await;
        self.circuit_breaker.record_result(Instant::now(), result.as_ref().is_err_and(ModelError::is_outage));
        if let Err(error) = &result {
            tracing::warn!(call = request.name, %error, "a model call failed");
        }
        let token_counts = result.as_ref().map(Completion::get_token_counts).unwrap_or_default();
        let is_unanswered = result.is_err();
        let answer = result.and_then(|completion| completion.into_answer(request.min_confidence));
        let usage = ModelUsage {
            is_sent: true,
            is_unanswered,
            prompt_bytes: request.system_prompt.len() + request.user_prompt.len(),
            tokens_in: token_counts.prompt,
            tokens_out: token_counts.completion,
            duration_ms: started_at.elapsed().as_millis().try_into().unwrap_or(u32::MAX),
            error: answer.as_ref().err().map(ModelError::to_string),
        };
        ModelResponse { answer, usage }
    }

    fn build_request_body(&self, request: &CompletionRequest) -> Json {
        let mut body = json!({
            "model": self.name,
            "messages": [
                { "role": "system", "content": request.system_prompt },
                { "role": "user", "content": request.user_prompt },
            ],
            "response_format": {
                "type": "json_schema",
                "json_schema": { "name": request.name, "strict": true, "schema": request.schema },
            },
            self.parameters.max_tokens_field.as_str(): self.parameters.max_tokens,
        });
        if let Some(temperature) = self.parameters.temperature {
            body["temperature"] = temperature.into();
        }
        if let Some(effort) = &self.parameters.reasoning_effort {
            body["reasoning_effort"] = effort.as_str().into();
        }
        if request.min_confidence.is_some() {
            body["logprobs"] = true.into();
        }
        body
    }
}

/// Builds a strict schema in which each of `fields` is required.
fn build_object_schema(fields: &Json) -> Json {
    let required: Vec<&String> = iter_field_names(fields).collect();
    json!({ "type": "object", "properties": fields, "required": required, "additionalProperties": false })
}

fn iter_field_names(fields: &Json) -> impl Iterator<Item = &String> {
    fields.as_object().into_iter().flat_map(|fields| fields.keys())
}

#[cfg(test)]
mod tests;
