//! The port for handoff notifications, and its webhook implementation.

use std::time::Duration;

use futures_util::future::BoxFuture;
use http::StatusCode;
use secrecy::{ExposeSecret, SecretString};

use crate::net;

/// Notifies staff of a handoff.
pub trait HandoffNotifier: Send + Sync {
    fn notify<'a>(&'a self, notification: &'a serde_json::Value) -> BoxFuture<'a, Result<(), NotifyError>>;
}

#[derive(Debug, thiserror::Error)]
pub enum NotifyError {
    /// The URL is removed from the error, because it can contain a secret.
    #[error(transparent)]
    Transport(reqwest::Error),
    #[error("the hand-off webhook answered {0}")]
    Status(StatusCode),
}

/// Posts each notification as JSON.
pub struct WebhookNotifier {
    client: reqwest::Client,
    url: reqwest::Url,
    token: Option<SecretString>,
}

impl WebhookNotifier {
    const TIMEOUT: Duration = Duration::from_secs(5);

    pub fn new(url: reqwest::Url, token: Option<SecretString>) -> Result<Self, NotifyError> {
        Ok(Self { client: net::build_http_client().map_err(NotifyError::Transport)?, url, token })
    }
}

impl HandoffNotifier for WebhookNotifier {
    fn notify<'a>(&'a self, notification: &'a serde_json::Value) -> BoxFuture<'a, Result<(), NotifyError>> {
        let mut request = self.client.post(self.url.clone()).timeout(Self::TIMEOUT).json(notification);
        if let Some(token) = &self.token {
            request = request.bearer_auth(token.expose_secret());
        }
        Box::pin(async {
            let status = request.send().await.map_err(|error| NotifyError::Transport(error.without_url()))?.status();
            if status.is_success() { Ok(()) } else { Err(NotifyError::Status(status)) }
        })
    }
}
