//! The errors of account, session and token operations.

use axum::http::StatusCode;
use tramline_runtime::RuntimeError;

use super::{
    MAX_NAME_CHARS, MAX_USERS,
    passwords::{MAX_PASSWORD_CHARS, MIN_PASSWORD_CHARS},
    tokens::MAX_API_TOKENS,
};
use crate::server::error::{INTERNAL_ERROR_MESSAGE, InternalError, STORE_OUTAGE_MESSAGE, get_runtime_status};

#[derive(Debug, thiserror::Error)]
pub enum AccountError {
    #[error(
        "a name starts with a letter or digit, and has up to {MAX_NAME_CHARS} letters, digits, spaces and . _ - @ + '"
    )]
    InvalidName,
    #[error("a password has from {MIN_PASSWORD_CHARS} to {MAX_PASSWORD_CHARS} characters")]
    InvalidPasswordLength,
    #[error("the current password is wrong")]
    WrongCurrentPassword,
    #[error("there are already {MAX_USERS} users")]
    TooManyUsers,
    #[error("there are already {MAX_API_TOKENS} tokens; revoke one first")]
    TooManyTokens,
    #[error("the name or password is wrong")]
    WrongCredentials,
    #[error("there is no user named {name}")]
    UserNotFound { name: String },
    #[error("there is no token named {name}")]
    TokenNotFound { name: String },
    #[error("there is already a user named {name}")]
    UserExists { name: String },
    #[error("there is already a token named {name}")]
    TokenExists { name: String },
    #[error("nobody would be left to manage users; give someone else that right")]
    LastManager,
    #[error("the account has just been changed; sign in again")]
    ConcurrentlyModified,
    #[error("this link has been used or has expired; ask for a new one (`tramline user link`)")]
    LinkExpired,
    #[error("too many attempts for this name; try again in {retry_after_minutes} minutes")]
    RateLimited { retry_after_minutes: i64 },
    #[error("too many people are signing in; try again")]
    HasherBusy,
    #[error("{STORE_OUTAGE_MESSAGE}")]
    Storage(#[from] RuntimeError),
    #[error("{INTERNAL_ERROR_MESSAGE}")]
    Internal(#[from] InternalError),
}

impl AccountError {
    pub fn get_status(&self) -> StatusCode {
        match self {
            Self::InvalidName
            | Self::InvalidPasswordLength
            | Self::WrongCurrentPassword
            | Self::TooManyUsers
            | Self::TooManyTokens => StatusCode::BAD_REQUEST,
            Self::WrongCredentials => StatusCode::UNAUTHORIZED,
            Self::UserNotFound { .. } | Self::TokenNotFound { .. } => StatusCode::NOT_FOUND,
            Self::UserExists { .. } | Self::TokenExists { .. } | Self::LastManager | Self::ConcurrentlyModified => {
                StatusCode::CONFLICT
            }
            Self::LinkExpired => StatusCode::GONE,
            Self::RateLimited { .. } | Self::HasherBusy => StatusCode::TOO_MANY_REQUESTS,
            Self::Storage(error) => get_runtime_status(error),
            Self::Internal(_) => StatusCode::INTERNAL_SERVER_ERROR,
        }
    }
}
