//! Request authentication. A handler declares the right that it requires by taking one of these extractors as an
//! argument.

use std::sync::Arc;

use axum::{
    extract::FromRequestParts,
    http::{
        HeaderMap,
        header::{AUTHORIZATION, COOKIE},
        request::Parts,
    },
};
use secrecy::{ExposeSecret, SecretString};
use subtle::ConstantTimeEq;

use super::{
    ApiError, AppState,
    accounts::{Principal, Right},
};

pub const SESSION_COOKIE: &str = "tramline_session";
/// A cross-site page cannot set a custom header on a request, because no route allows it by CORS.
const CSRF_HEADER: &str = "x-requested-with";

/// Extractor that requires the chat channel's bearer token.
pub struct ChatAuth;

/// Extractor that rejects cross-site requests.
pub struct CsrfGuard;

/// Defines an extractor that requires any one of the listed rights.
macro_rules! define_auth_extractor {
    ($(#[$doc:meta])* $name:ident: $($right:ident),+) => {
        $(#[$doc])*
        pub struct $name(pub Principal);

        impl FromRequestParts<Arc<AppState>> for $name {
            type Rejection = ApiError;

            async fn from_request_parts(request: &mut Parts, app: &Arc<AppState>) -> Result<Self, ApiError> {
                let principal = Principal::from_request_parts(request, app).await?;
                principal.require_any_right(&[$(Right::$right),+])?;
                Ok(Self(principal))
            }
        }
    };
}

define_auth_extractor!(PublishAuth: Publish);
define_auth_extractor!(StaffAuth: Staff);
define_auth_extractor!(ManageAuth: Manage);
define_auth_extractor!(EditAuth: Edit);
define_auth_extractor!(
    /// Allows reading, checking and testing procedures.
    ReviewAuth: Edit, Publish
);

impl Principal {
    pub fn require_any_right(&self, accepted_rights: &'static [Right]) -> Result<(), ApiError> {
        if accepted_rights.iter().any(|right| self.rights.contains(right)) {
            return Ok(());
        }
        Err(ApiError::MissingRight { accepted_rights })
    }
}

impl FromRequestParts<Arc<AppState>> for Principal {
    type Rejection = ApiError;

    async fn from_request_parts(request: &mut Parts, app: &Arc<AppState>) -> Result<Self, ApiError> {
        if let Some(cached_principal) = request.extensions.get::<Self>() {
            return Ok(cached_principal.clone());
        }
        let principal = match (get_bearer_token(&request.headers), get_session_cookie(&request.headers)) {
            // The chat token never authenticates an admin route, even if the settings give the API token the same
            // value.
            (Some(token), _) if is_matching_token(app.chat_token.as_ref(), token) => None,
            (Some(token), _) if is_matching_token(app.api_token.as_ref(), token) => {
                Some(Self { name: "token:tramline.toml".into(), rights: Right::ALL.into() })
            }
            (Some(token), _) => app.accounts().authenticate_api_token(token).await?,
            (None, Some(secret)) => {
                if !request.method.is_safe() {
                    CsrfGuard::from_headers(&request.headers)?;
                }
                app.accounts().authenticate_session(secret).await?
            }
            (None, None) => None,
        };
        let principal = principal.ok_or(ApiError::Unauthenticated)?;
        request.extensions.insert(principal.clone());
        Ok(principal)
    }
}

impl FromRequestParts<Arc<AppState>> for ChatAuth {
    type Rejection = ApiError;

    async fn from_request_parts(request: &mut Parts, app: &Arc<AppState>) -> Result<Self, ApiError> {
        if get_bearer_token(&request.headers).is_some_and(|token| is_matching_token(app.chat_token.as_ref(), token)) {
            return Ok(Self);
        }
        Err(ApiError::InvalidChatToken)
    }
}

impl CsrfGuard {
    fn from_headers(headers: &HeaderMap) -> Result<Self, ApiError> {
        if headers.contains_key(CSRF_HEADER) { Ok(Self) } else { Err(ApiError::MissingCsrfHeader) }
    }
}

impl FromRequestParts<Arc<AppState>> for CsrfGuard {
    type Rejection = ApiError;

    async fn from_request_parts(request: &mut Parts, _: &Arc<AppState>) -> Result<Self, ApiError> {
        Self::from_headers(&request.headers)
    }
}

fn is_matching_token(expected: Option<&SecretString>, actual: &str) -> bool {
    expected.is_some_and(|expected| expected.expose_secret().as_bytes().ct_eq(actual.as_bytes()).into())
}

fn get_bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

pub fn get_session_cookie(headers: &HeaderMap) -> Option<&str> {
    let lines = headers.get_all(COOKIE).into_iter().filter_map(|line| str::from_utf8(line.as_bytes()).ok());
    let mut cookies = lines.flat_map(|line| line.split(';')).filter_map(|cookie| cookie.trim().split_once('='));
    cookies.find(|(name, _)| *name == SESSION_COOKIE).map(|(_, secret)| secret)
}
