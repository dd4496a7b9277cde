//! A cache of OAuth client-credentials tokens. Concurrent calls share one fetch, and a token is reused until shortly
//! before it expires.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use serde_json::Value as Json;
use tokio::time::Instant;
use tramline_types::graph::{CredentialsLocation, OauthSpec};
use url::form_urlencoded;

use super::{classify_transport_error, get_retry_delay, read_json_body, request};
use crate::{
    error::{AttemptError, AttemptStatus},
    render::RequestRenderer,
};

const DEFAULT_TOKEN_TTL_SECONDS: u64 = 300;
const MAX_TOKEN_TTL_SECONDS: u64 = 86_400;

pub struct OauthTokenCache {
    client: reqwest::Client,
    max_response_bytes: usize,
    slots: Mutex<HashMap<OauthTokenRequest, OauthTokenSlot>>,
}

/// Locked for the duration of a fetch, so that concurrent calls wait for its token.
type OauthTokenSlot = Arc<tokio::sync::Mutex<Option<CachedToken>>>;

struct CachedToken {
    text: Arc<str>,
    refresh_at: Instant,
}

pub struct OauthToken {
    pub text: Arc<str>,
    slot: OauthTokenSlot,
}

/// A token request. Actions with equal requests share a token.
#[derive(Clone, PartialEq, Eq, Hash)]
struct OauthTokenRequest {
    url: String,
    form: String,
    basic_auth: Option<(String, String)>,
}

impl OauthTokenCache {
    pub fn new(client: reqwest::Client, max_response_bytes: usize) -> Self {
        Self { client, max_response_bytes, slots: Mutex::default() }
    }

    /// Returns a cached or newly fetched token. Every error has the status `NotSent`, because the action itself has not
    /// been sent.
    pub async fn get_or_fetch_token(
        &self,
        renderer: &RequestRenderer<'_>,
        oauth: &OauthSpec,
        timeout: Duration,
    ) -> Result<OauthToken, AttemptError> {
        let token_request = OauthTokenRequest::new(renderer, oauth)?;
        let slot = self.slots.lock().entry(token_request.clone()).or_default().clone();
        let token_future = async {
            let mut cached_token = slot.lock().await;
            if let Some(token) = &*cached_token
                && Instant::now() < token.refresh_at
            {
                return Ok(token.text.clone());
            }
            let token = token_request.fetch_token(&self.client, self.max_response_bytes).await?;
            Ok(cached_token.insert(token).text.clone())
        };
        let on_timeout = |_| Err(AttemptError::new_not_sent("the server did not answer in time").with_retry());
        match tokio::time::timeout(timeout, token_future).await.unwrap_or_else(on_timeout) {
            Ok(text) => Ok(OauthToken { text, slot }),
            Err(error) => Err(AttemptError {
                status: AttemptStatus::NotSent,
                reason: format!("no OAuth token: {}", error.reason),
                ..error
            }),
        }
    }
}

impl OauthToken {
    /// Removes this token from the cache, unless another call has already replaced it.
    pub async fn invalidate(self) {
        self.slot.lock().await.take_if(|token| token.text == self.text);
    }
}

impl OauthTokenRequest {
    fn new(renderer: &RequestRenderer, oauth: &OauthSpec) -> Result<Self, AttemptError> {
        let mut form = form_urlencoded::Serializer::new(String::new());
        form.append_pair("grant_type", "client_credentials");
        for (name, value) in &oauth.parameters {
            form.append_pair(name, &renderer.render_text(value)?);
        }
        let id = renderer.render_text(&oauth.client_id)?;
        let secret = renderer.render_text(&oauth.client_secret)?;
        // RFC 6749 requires the id and the secret to be form-encoded in the Basic header.
        let form_encode = |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect();
        let basic_auth = match oauth.credentials_in {
            CredentialsLocation::Header => Some((form_encode(&id), form_encode(&secret))),
            CredentialsLocation::Body => {
                form.append_pair("client_id", &id).append_pair("client_secret", &secret);
                None
            }
        };
        Ok(Self { url: renderer.render_text(&oauth.token_url)?, form: form.finish(), basic_auth })
    }

    async fn fetch_token(
        &self,
        client: &reqwest::Client,
        max_response_bytes: usize,
    ) -> Result<CachedToken, AttemptError> {
        let requested_at = Instant::now();
        let mut request = client
            .post(&self.url)
            .header(CONTENT_TYPE, request::FORM_CONTENT_TYPE)
            .header(ACCEPT, request::JSON_CONTENT_TYPE);
        if let Some((id, secret)) = &self.basic_auth {
            request = request.basic_auth(id, Some(secret));
        }
        let response =
            request.body(self.form.clone()).send().await.map_err(|error| classify_transport_error(&error))?;
        if !response.status().is_success() {
            let reason = format!("the server answered {}", response.status().as_u16());
            return Err(AttemptError { retry_after: get_retry_delay(&response), ..AttemptError::new_not_sent(reason) });
        }
        let body = read_json_body(response, max_response_bytes).await?;
        let text = body.get("access_token").and_then(Json::as_str);
        let text = text.ok_or_else(|| AttemptError::new_not_sent("the answer has no access_token"))?;
        let ttl_seconds = body
            .get("expires_in")
            .and_then(|expires_in| expires_in.as_u64().or_else(|| expires_in.as_str()?.parse().ok()));
        let ttl = Duration::from_secs(ttl_seconds.unwrap_or(DEFAULT_TOKEN_TTL_SECONDS).min(MAX_TOKEN_TTL_SECONDS));
        Ok(CachedToken { text: text.into(), refresh_at: requested_at + ttl * 9 / 10 })
    }
}
