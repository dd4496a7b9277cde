//! Chat completions over HTTP, within a deadline.
//!
//! This module replaces async-openai's HTTP service, which honors any `Retry-After` however long, reads bodies of
//! unbounded size, and logs bodies that it cannot parse, which can quote a customer.

use std::time::Duration;

use async_openai::{Client, config::OpenAIConfig, error::OpenAIError, middleware::HttpRequestFactory};
use reqwest::header::HeaderValue;
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value as Json;
use tokio::time::{Instant, sleep, timeout_at};
use tramline_ports::{
    Backoff,
    net::{self, BodyError},
};
use url::Url;

use super::{Completion, ErrorHint, ModelConfigError, ModelError};

const MAX_RESPONSE_BYTES: usize = 1 << 20;
const RETRY_BACKOFF: Backoff = Backoff::from_delays(&[Duration::from_millis(100), Duration::from_millis(300)]);

pub struct CompletionTransport(Client<OpenAIConfig>);

impl CompletionTransport {
    pub fn new(base_url: &str, api_key: Option<&SecretString>) -> Result<Self, ModelConfigError> {
        let base_url = base_url.trim().trim_end_matches('/');
        let api_key = api_key.map_or("", |key| key.expose_secret().trim());
        if !Url::parse(base_url).is_ok_and(|url| matches!(url.scheme(), "http" | "https")) {
            return Err(ModelConfigError::InvalidBaseUrl);
        }
        if HeaderValue::from_str(api_key).is_err() {
            return Err(ModelConfigError::InvalidApiKey);
        }
        // Set every field explicitly, or async-openai would read it from the environment.
        let config =
            OpenAIConfig::new().with_api_base(base_url).with_api_key(api_key).with_org_id("").with_project_id("");
        let http_client = net::build_http_client().map_err(ModelConfigError::HttpClient)?;
        let client = Client::build(http_client.clone(), config);
        Ok(Self(client.with_http_service(tower::service_fn(move |request: HttpRequestFactory| {
            let http_client = http_client.clone();
            async move {
                send_request(&http_client, request.build().await?)
                    .await
                    .map_err(|model_error| OpenAIError::Boxed(model_error.into()))
            }
        }))))
    }

    pub async fn complete(&self, request: &Json, deadline: Instant) -> Result<Completion, ModelError> {
        for default_delay in RETRY_BACKOFF.iter_delays() {
            let result = self.attempt_completion(request, deadline).await;
            let delay = match &result {
                Err(ModelError::Unreachable) => default_delay,
                Err(ModelError::Status { status: 429 | 500.., hint, retry_after })
                    if *hint != Some(ErrorHint::InsufficientQuota) =>
                {
                    retry_after.unwrap_or(default_delay)
                }
                _ => return result,
            };
            // A retry that leaves the model too little time would only delay the customer.
            if delay > deadline.saturating_duration_since(Instant::now()) / 2 {
                return result;
            }
            sleep(delay).await;
        }
        self.attempt_completion(request, deadline).await
    }

    async fn attempt_completion(&self, request: &Json, deadline: Instant) -> Result<Completion, ModelError> {
        let result =
            timeout_at(deadline, self.0.chat().create_byot(request)).await.map_err(|_| ModelError::TimedOut)?;
        result.map_err(|error| match error {
            OpenAIError::Boxed(error) => error.downcast().map_or(ModelError::Unreachable, |model_error| *model_error),
            _ => ModelError::Unreachable,
        })
    }
}

/// Sends `request`, and returns the response only if it is a valid chat completion.
async fn send_request(
    http_client: &reqwest::Client,
    request: reqwest::Request,
) -> Result<reqwest::Response, ModelError> {
    let response = http_client.execute(request).await.map_err(|_| ModelError::Unreachable)?;
    let status = response.status();
    let retry_after = net::parse_retry_after(&response);
    let body = net::read_bounded_body(response, MAX_RESPONSE_BYTES).await;
    if !status.is_success() {
        let hint = ErrorHint::find_in_body(&String::from_utf8_lossy(&body.unwrap_or_default()));
        return Err(ModelError::Status { status: status.as_u16(), hint, retry_after });
    }
    let body = body.map_err(|error| match error {
        BodyError::TooLarge(_) => ModelError::TooLarge,
        BodyError::Io(_) => ModelError::Unreachable,
    })?;
    serde_json::from_slice::<Completion>(&body).map_err(|_| ModelError::NoCompletion)?;
    Ok(http::Response::new(body).into())
}
