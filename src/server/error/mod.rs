//! API errors: an HTTP status and a JSON body that names the cause. An invalid request is a 4xx, an outage is a 502
//! (upstream service) or a 503 (store), and a corrupt record or a panic is a 500.

mod request;
#[cfg(test)]
mod tests;

use std::{io, panic::AssertUnwindSafe};

use axum::{
    Json,
    extract::{Request, rejection::BytesRejection},
    http::StatusCode,
    middleware::Next,
    response::{IntoResponse, Response},
};
use futures_util::FutureExt;
use serde::Serialize;
use tokio::task::JoinError;
use tramline_ports::{DownloadError, WebhookError};
use tramline_runtime::{ErrorKind, RuntimeError};
use utoipa::ToSchema;

use super::{AccountError, Right};
pub use request::{RequestError, format_diagnostic};

// The bodies of 500 and 503 responses. The cause is logged and never sent to the client.
pub const INTERNAL_ERROR_MESSAGE: &str = "something went wrong on the server; its log has the cause";
pub const STORE_OUTAGE_MESSAGE: &str = "the store cannot be used just now; try again";

#[derive(Debug, thiserror::Error)]
pub enum ApiError {
    #[error(transparent)]
    InvalidRequest(#[from] RequestError),
    #[error("{}", .0.body_text())]
    UnreadableBody(BytesRejection),

    #[error("sign in, or send `Authorization: Bearer` with an API token (`tramline token add` makes one)")]
    Unauthenticated,
    #[error("send `Authorization: Bearer` with the token set under [channels.http] in tramline.toml")]
    InvalidChatToken,
    #[error("this needs the right to {}", format_alternatives(accepted_rights))]
    MissingRight { accepted_rights: &'static [Right] },
    #[error("a change made from a browser must carry an `X-Requested-With` header")]
    MissingCsrfHeader,

    #[error("the console has no such file")]
    ConsoleFileNotFound,
    #[error("there is no procedure named {name}")]
    ProcedureNotFound { name: String },
    #[error("no text is stored for that version")]
    VersionSourceNotFound,
    #[error("the customer sent no such file on {channel_name}")]
    CustomerFileNotFound { channel_name: &'static str },
    #[error("tramline.toml has no [channels.{settings_table}]")]
    WebhookNotConfigured { settings_table: &'static str },

    #[error(transparent)]
    Account(AccountError),
    #[error(transparent)]
    Webhook(#[from] WebhookError),
    #[error(transparent)]
    Download(#[from] DownloadError),
    #[error(transparent)]
    Runtime(#[from] RuntimeError),
    #[error(transparent)]
    Internal(#[from] InternalError),
}

/// A failure of the server itself.
#[derive(Debug, thiserror::Error)]
pub enum InternalError {
    #[error("a request handler panicked")]
    HandlerPanicked,
    /// Omits the `JoinError`, whose text includes the panic message, which can quote a customer.
    #[error("a spawned task panicked or was cancelled")]
    TaskFailed,
    #[error("cannot start an async runtime: {0}")]
    AsyncRuntime(io::Error),
    #[error("cannot read the random source: {0}")]
    RandomSource(#[from] getrandom::Error),
    #[error("cannot hash a password: {0}")]
    PasswordHash(#[from] argon2::password_hash::Error),
    #[error("a token's expiry time is out of range: {0}")]
    TokenExpiryOverflow(jiff::Error),
}

#[derive(Serialize, ToSchema)]
pub struct ApiErrorBody {
    error: String,
}

impl ApiError {
    fn get_status(&self) -> StatusCode {
        match self {
            Self::InvalidRequest(_) | Self::Webhook(WebhookError::NotJsonObject | WebhookError::InvalidJson(_)) => {
                StatusCode::BAD_REQUEST
            }
            Self::UnreadableBody(rejection) => rejection.status(),
            Self::Unauthenticated | Self::InvalidChatToken | Self::Webhook(WebhookError::InvalidSignature) => {
                StatusCode::UNAUTHORIZED
            }
            Self::MissingRight { .. } | Self::MissingCsrfHeader | Self::Webhook(WebhookError::InvalidVerifyToken) => {
                StatusCode::FORBIDDEN
            }
            Self::ConsoleFileNotFound
            | Self::ProcedureNotFound { .. }
            | Self::VersionSourceNotFound
            | Self::CustomerFileNotFound { .. }
            | Self::WebhookNotConfigured { .. } => StatusCode::NOT_FOUND,
            Self::Account(error) => error.get_status(),
            Self::Download(_) => StatusCode::BAD_GATEWAY,
            Self::Runtime(error) => get_runtime_status(error),
            Self::Internal(_) => StatusCode::INTERNAL_SERVER_ERROR,
        }
    }
}

pub fn get_runtime_status(error: &RuntimeError) -> StatusCode {
    match error.kind() {
        ErrorKind::Rejected => StatusCode::BAD_REQUEST,
        ErrorKind::NotFound => StatusCode::NOT_FOUND,
        ErrorKind::Busy => StatusCode::TOO_MANY_REQUESTS,
        ErrorKind::Internal => StatusCode::INTERNAL_SERVER_ERROR,
        ErrorKind::Upstream => StatusCode::BAD_GATEWAY,
        ErrorKind::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
        ErrorKind::Timeout => StatusCode::GATEWAY_TIMEOUT,
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let status = self.get_status();
        let message = match status {
            StatusCode::INTERNAL_SERVER_ERROR => {
                tracing::error!(error = %self, "request failed with an internal error");
                INTERNAL_ERROR_MESSAGE.to_owned()
            }
            StatusCode::SERVICE_UNAVAILABLE => {
                tracing::error!(error = %self, "request failed because the store is unavailable");
                STORE_OUTAGE_MESSAGE.to_owned()
            }
            _ => self.to_string(),
        };
        (status, Json(ApiErrorBody { error: message })).into_response()
    }
}

impl From<AccountError> for ApiError {
    /// Unwraps the variants whose message omits the cause, so that the cause is logged.
    fn from(error: AccountError) -> Self {
        match error {
            AccountError::Storage(error) => Self::Runtime(error),
            AccountError::Internal(error) => Self::Internal(error),
            error => Self::Account(error),
        }
    }
}

impl From<JoinError> for InternalError {
    fn from(_: JoinError) -> Self {
        Self::TaskFailed
    }
}

/// Middleware that turns a panic in an extractor or a handler into a 500 response instead of a closed connection.
pub async fn catch_panic(request: Request, next: Next) -> Result<Response, ApiError> {
    let result = AssertUnwindSafe(next.run(request)).catch_unwind().await;
    result.map_err(|_| InternalError::HandlerPanicked.into())
}

fn format_alternatives(rights: &[Right]) -> String {
    rights.iter().map(Right::to_string).collect::<Vec<_>>().join(" or ")
}
