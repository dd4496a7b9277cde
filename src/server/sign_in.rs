//! Signing in and out, and setting a password.

use axum::{
    extract::State,
    http::{
        HeaderMap, HeaderName, StatusCode,
        header::{ORIGIN, SET_COOKIE},
    },
};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{
    ApiError, ApiRouter, AppState, SharedAppState,
    accounts::{AccountError, Principal, Right, SESSION_TTL},
    auth::{self, CsrfGuard, SESSION_COOKIE},
    extract::{ApiResult, Json},
};

type CookieHeader = [(HeaderName, String); 1];
type SignInResult = Result<(CookieHeader, Json<Principal>), ApiError>;

/// The only routes under `/v1/` that require no authentication.
pub fn build_public_routes() -> ApiRouter {
    ApiRouter::new().routes(routes!(sign_in)).routes(routes!(inspect_link)).routes(routes!(redeem_link))
}

pub fn build_routes() -> ApiRouter {
    ApiRouter::new().routes(routes!(get_current_user)).routes(routes!(sign_out)).routes(routes!(change_password))
}

#[derive(Deserialize, ToSchema)]
struct SignInRequest {
    name: String,
    password: String,
}

/// Start a session.
#[utoipa::path(post, path = "/v1/sign-in", tag = "access", security(()), responses((status = OK, body = Principal)))]
async fn sign_in(
    State(app): SharedAppState,
    _: CsrfGuard,
    headers: HeaderMap,
    Json(request): Json<SignInRequest>,
) -> SignInResult {
    let secret = app.accounts().sign_in(&request.name, request.password).await?;
    complete_sign_in(&app, &headers, &secret, "signed in").await
}

#[derive(Deserialize, ToSchema)]
struct SignInLinkRequest {
    token: String,
}

#[derive(Serialize, ToSchema)]
struct SignInLinkResponse {
    /// Null if the link creates the first user.
    name: Option<String>,
}

/// Get the user that a sign-in link belongs to, without consuming the link. Returns 410 if the link is used or expired.
#[utoipa::path(post, path = "/v1/welcome/inspect", tag = "access", security(()),
    responses((status = OK, body = SignInLinkResponse)))]
async fn inspect_link(
    State(app): SharedAppState,
    Json(request): Json<SignInLinkRequest>,
) -> ApiResult<SignInLinkResponse> {
    Ok(Json(SignInLinkResponse { name: app.accounts().get_link_owner(&request.token).await? }))
}

#[derive(Deserialize, ToSchema)]
struct SetPasswordRequest {
    token: String,
    /// Required only when creating the first user.
    name: Option<String>,
    /// At least 10 characters.
    password: String,
}

/// Set a password with a sign-in link, and start a session.
#[utoipa::path(post, operation_id = "follow_link", path = "/v1/welcome", tag = "access", security(()),
    responses((status = OK, body = Principal)))]
async fn redeem_link(
    State(app): SharedAppState,
    _: CsrfGuard,
    headers: HeaderMap,
    Json(request): Json<SetPasswordRequest>,
) -> SignInResult {
    let secret = app.accounts().redeem_link(&request.token, request.name.as_deref(), request.password).await?;
    complete_sign_in(&app, &headers, &secret, "set a password by a link").await
}

#[derive(Serialize, ToSchema)]
struct CurrentUser {
    name: String,
    rights: Vec<Right>,
    business: String,
    has_model: bool,
}

/// Get the authenticated user and their rights.
#[utoipa::path(get, operation_id = "me", path = "/v1/me", tag = "access", responses((status = OK, body = CurrentUser)))]
async fn get_current_user(State(app): SharedAppState, Principal { name, rights }: Principal) -> Json<CurrentUser> {
    let business = app.runtime.business().name.clone();
    let has_model = app.runtime.has_model();
    Json(CurrentUser { name, rights: rights.into_iter().collect(), business, has_model })
}

/// End this session.
#[utoipa::path(post, path = "/v1/sign-out", tag = "access", responses((status = NO_CONTENT)))]
async fn sign_out(State(app): SharedAppState, headers: HeaderMap) -> Result<(StatusCode, CookieHeader), ApiError> {
    app.accounts().sign_out(auth::get_session_cookie(&headers).unwrap_or_default()).await?;
    Ok((StatusCode::NO_CONTENT, build_session_cookie(&headers, "", 0)))
}

#[derive(Deserialize, ToSchema)]
struct ChangePasswordRequest {
    current: String,
    new: String,
}

/// Change your password, which ends your other sessions.
#[utoipa::path(put, path = "/v1/me/password", tag = "access", responses((status = OK, body = Principal)))]
async fn change_password(
    State(app): SharedAppState,
    principal: Principal,
    headers: HeaderMap,
    Json(request): Json<ChangePasswordRequest>,
) -> SignInResult {
    let secret = app.accounts().change_password(&principal.name, request.current, request.new).await?;
    complete_sign_in(&app, &headers, &secret, "changed their password").await
}

async fn complete_sign_in(app: &AppState, headers: &HeaderMap, secret: &str, audit_action: &str) -> SignInResult {
    let principal = app.accounts().authenticate_session(secret).await?;
    let principal = principal.ok_or(AccountError::ConcurrentlyModified)?;
    app.record_audit_entry(&principal, audit_action, &principal.name).await;
    Ok((build_session_cookie(headers, secret, SESSION_TTL.as_secs()), Json(principal)))
}

fn build_session_cookie(headers: &HeaderMap, secret: &str, max_age_seconds: i64) -> CookieHeader {
    // TLS terminates at a proxy or tunnel, so the `Origin` header is the only indication of the scheme.
    let is_tls = headers.get(ORIGIN).is_some_and(|origin| origin.as_bytes().starts_with(b"https:"));
    let secure_attribute = if is_tls { "; Secure" } else { "" };
    let attributes = format!("Path=/v1; Max-Age={max_age_seconds}; HttpOnly; SameSite=Strict{secure_attribute}");
    [(SET_COOKIE, format!("{SESSION_COOKIE}={secret}; {attributes}"))]
}
