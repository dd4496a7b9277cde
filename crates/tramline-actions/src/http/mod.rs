//! The HTTP back end: sends one request and classifies the response.

mod oauth;
mod request;

use std::{path::Path, sync::Arc, time::Duration};

use reqwest::{Response, StatusCode};
use serde_json::Value as Json;
use tramline_ports::net::{self, BodyError};
use tramline_types::{
    graph::{Action, ActionCall, AuthSpec, HttpErrorMatcher, HttpSpec},
    value::{Value, json},
};

use crate::{
    ActionConfig, ActionError,
    backend::{ActionBackend, ActionHealth, Attempt, InvalidAction, WriteCertainty},
    error::{self, AttemptError, AttemptStatus},
    files::FetchedFiles,
    render::RequestRenderer,
};
use oauth::OauthTokenCache;

pub struct HttpBackend {
    config: Arc<ActionConfig>,
    client: reqwest::Client,
    token_cache: OauthTokenCache,
}

impl HttpBackend {
    pub fn new(config: Arc<ActionConfig>) -> Result<Self, ActionError> {
        let client = net::build_http_client().map_err(ActionError::HttpClient)?;
        let token_cache = OauthTokenCache::new(client.clone(), config.max_response_bytes);
        Ok(Self { config, client, token_cache })
    }
}

impl ActionBackend for HttpBackend {
    type Spec = HttpSpec;

    async fn attempt(&self, spec: &HttpSpec, attempt: Attempt<'_>) -> Result<Value, AttemptError> {
        let Attempt { call, files, timeout, certainty } = attempt;
        let renderer = RequestRenderer::new(call, &self.config, files);
        let idempotency_key = call.action.as_write().and(call.key.as_deref());
        let mut request = request::build_request(&self.client, &renderer, spec, idempotency_key)?.timeout(timeout);
        let oauth_token = match &spec.auth {
            Some(AuthSpec::Oauth(oauth)) => Some(self.token_cache.get_or_fetch_token(&renderer, oauth, timeout).await?),
            _ => None,
        };
        if let Some(token) = &oauth_token {
            request = request.bearer_auth(&token.text);
        }
        let response = request.send().await.map_err(|error| classify_transport_error(&error))?;
        let status = response.status();
        // A 409 means that the server is still processing an earlier request with this idempotency key.
        let is_in_progress = certainty == WriteCertainty::Unknown && status == StatusCode::CONFLICT;
        let retry_after = get_retry_delay(&response).or(is_in_progress.then_some(Duration::ZERO));
        let body = read_json_body(response, self.config.max_response_bytes).await;
        if status == StatusCode::UNAUTHORIZED
            && let Some(token) = oauth_token
        {
            token.invalidate().await;
            return Err(AttemptError::new_rejected("the server did not accept the OAuth token").with_retry());
        }
        let matcher = spec.errors.iter().find(|matcher| is_error_match(matcher, status, body.as_ref().ok()));
        if status.is_success() && matcher.is_none() {
            return decode_response(call, spec, body, &self.config);
        }
        let error_name = matcher.map(|matcher| matcher.name.as_str());
        Err(AttemptError { retry_after, ..classify_error_response(status.as_u16(), error_name) })
    }

    /// The compiler has already checked everything that can be checked without sending a request.
    fn validate(_actions: &[&Action], _directory: &Path) -> Result<Vec<InvalidAction>, ActionError> {
        Ok(Vec::new())
    }

    async fn check_health(&self, spec: &HttpSpec, action: &Arc<Action>) -> Result<ActionHealth, ActionError> {
        let Some(AuthSpec::Oauth(oauth)) = &spec.auth else { return Ok(ActionHealth::Unchecked) };
        let call = ActionCall { action: action.clone(), types: Arc::default(), inputs: Default::default(), key: None };
        let no_files = FetchedFiles::default();
        let renderer = RequestRenderer::new(&call, &self.config, &no_files);
        match self.token_cache.get_or_fetch_token(&renderer, oauth, self.config.timeout).await {
            Ok(_) => Ok(ActionHealth::Authenticated),
            Err(error) => Err(ActionError::Authentication { reason: error.reason }),
        }
    }
}

fn classify_error_response(status: u16, error_name: Option<&str>) -> AttemptError {
    let attempt_status =
        if HttpErrorMatcher::is_rejection_status(status) { AttemptStatus::Rejected } else { AttemptStatus::Unknown };
    let reason = match error_name {
        Some(name) => format!("the server answered {status} ({name})"),
        None => format!("the server answered {status}"),
    };
    AttemptError::new(attempt_status, reason).with_error_name(error_name)
}

fn classify_transport_error(error: &reqwest::Error) -> AttemptError {
    if error.is_builder() {
        AttemptError::new_not_sent("the request could not be put together")
    } else if error.is_connect() {
        AttemptError::new_not_sent("the server could not be reached").with_retry()
    } else if error.is_timeout() {
        AttemptError::new_unknown("the server did not answer in time").with_retry()
    } else {
        AttemptError::new_unknown("the connection broke before the answer came").with_retry()
    }
}

/// Returns the delay before a retry, or `None` if the status is not transient.
fn get_retry_delay(response: &Response) -> Option<Duration> {
    let is_transient =
        matches!(response.status().as_u16(), 408 | 425 | 429 | 499) || response.status().is_server_error();
    is_transient.then(|| net::parse_retry_after(response).unwrap_or_default())
}

/// Reads the body as JSON. An empty body is null.
async fn read_json_body(response: Response, max_bytes: usize) -> Result<Json, AttemptError> {
    let bytes = net::read_bounded_body(response, max_bytes).await.map_err(|error| match error {
        BodyError::TooLarge(_) => AttemptError::new_unknown(error.to_string()),
        BodyError::Io(_) => AttemptError::new_unknown("the answer was cut off").with_retry(),
    })?;
    match bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).trim_ascii() {
        [] => Ok(Json::Null),
        text => serde_json::from_slice(text).map_err(|_| AttemptError::new_unknown("the answer is not JSON")),
    }
}

fn is_error_match(matcher: &HttpErrorMatcher, status: StatusCode, body: Option<&Json>) -> bool {
    let is_status_match = match matcher.statuses.as_slice() {
        [] => status.is_success() || HttpErrorMatcher::is_rejection_status(status.as_u16()),
        statuses => statuses.contains(&status.as_u16()),
    };
    let is_field_match =
        |(path, expected): &(String, String)| match body.and_then(|body| json::find_by_path(body, path)) {
            Some(Json::String(actual)) => actual.eq_ignore_ascii_case(expected),
            actual => actual.map(Json::to_string).as_ref() == Some(expected),
        };
    is_status_match && matcher.field.as_ref().is_none_or(is_field_match)
}

fn decode_response(
    call: &ActionCall,
    spec: &HttpSpec,
    body: Result<Json, AttemptError>,
    config: &ActionConfig,
) -> Result<Value, AttemptError> {
    if call.action.returns.is_none() {
        // The status is sufficient, unless an error matcher can match the body of a successful response.
        let can_match_success =
            |matcher: &HttpErrorMatcher| matcher.statuses.iter().min().is_none_or(|status| *status < 300);
        return if spec.errors.iter().any(can_match_success) {
            body.map(|_| Value::MISSING)
        } else {
            Ok(Value::MISSING)
        };
    }
    let body = body?;
    let json = match &spec.result {
        Some(path) => json::find_by_path(&body, path)
            .ok_or_else(|| AttemptError::new_unknown(format!("the answer has nothing at {path}")))?,
        None => &body,
    };
    error::decode_result(call, json, config, AttemptStatus::Unknown)
}
