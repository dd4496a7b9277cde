//! Managing users and API tokens, and reading the audit log.

use axum::{extract::State, http::StatusCode};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::{
    ApiError, ApiRouter, SharedAppState,
    accounts::{ApiToken, AuditPage, Right, Rights, User},
    auth::ManageAuth,
    extract::{ApiResult, Json, Path, Query, clamp_page_size},
};

pub fn build_routes() -> ApiRouter {
    ApiRouter::new()
        .routes(routes!(list_users, add_user))
        .routes(routes!(set_rights, remove_user))
        .routes(routes!(create_sign_in_link))
        .routes(routes!(list_tokens, add_token))
        .routes(routes!(revoke_token))
        .routes(routes!(list_audit_entries))
}

#[derive(Deserialize, ToSchema)]
struct GrantRequest {
    name: String,
    #[schema(value_type = Vec<Right>)]
    rights: Rights,
}

#[derive(Deserialize, ToSchema)]
struct UpdateRightsRequest {
    #[schema(value_type = Vec<Right>)]
    rights: Rights,
}

#[derive(Serialize, ToSchema)]
struct SignInLink {
    /// The path to append to the server's origin. The link is single-use and expires after a day.
    path: String,
}

#[derive(Serialize, ToSchema)]
struct CreateTokenResponse {
    /// The secret. Only this response contains it.
    token: String,
}

#[utoipa::path(get, path = "/v1/users", tag = "people", responses((status = OK, body = Vec<User>)))]
async fn list_users(State(app): SharedAppState, _: ManageAuth) -> ApiResult<Vec<User>> {
    Ok(Json(app.accounts().list_users().await?))
}

/// Add a user, and get the link with which they set a password.
#[utoipa::path(post, path = "/v1/users", tag = "people", responses((status = OK, body = SignInLink)))]
async fn add_user(
    State(app): SharedAppState,
    ManageAuth(principal): ManageAuth,
    Json(request): Json<GrantRequest>,
) -> ApiResult<SignInLink> {
    app.accounts().add_user(&request.name, &request.rights).await?;
    let audit_action = format!("added a user with {}", format_rights(&request.rights));
    app.record_audit_entry(&principal, &audit_action, request.name.trim()).await;
    Ok(Json(SignInLink { path: app.accounts().create_sign_in_link(&request.name).await? }))
}

/// Replace a user's rights. The change takes effect on their next request.
#[utoipa::path(put, path = "/v1/users/{name}", tag = "people", responses((status = NO_CONTENT)))]
async fn set_rights(
    State(app): SharedAppState,
    ManageAuth(principal): ManageAuth,
    Path(name): Path<String>,
    Json(request): Json<UpdateRightsRequest>,
) -> Result<StatusCode, ApiError> {
    app.accounts().set_rights(&name, &request.rights).await?;
    app.record_audit_entry(&principal, &format!("left a user with {}", format_rights(&request.rights)), &name).await;
    Ok(StatusCode::NO_CONTENT)
}

#[utoipa::path(delete, path = "/v1/users/{name}", tag = "people", responses((status = NO_CONTENT)))]
async fn remove_user(
    State(app): SharedAppState,
    ManageAuth(principal): ManageAuth,
    Path(name): Path<String>,
) -> Result<StatusCode, ApiError> {
    app.accounts().remove_user(&name).await?;
    app.record_audit_entry(&principal, "removed a user", &name).await;
    Ok(StatusCode::NO_CONTENT)
}

/// Create a link with which a user sets a new password.
#[utoipa::path(post, operation_id = "make_link", path = "/v1/users/{name}/link", tag = "people",
    responses((status = OK, body = SignInLink)))]
async fn create_sign_in_link(
    State(app): SharedAppState,
    ManageAuth(principal): ManageAuth,
    Path(name): Path<String>,
) -> ApiResult<SignInLink> {
    let path = app.accounts().create_sign_in_link(&name).await?;
    app.record_audit_entry(&principal, "made a sign-in link", &name).await;
    Ok(Json(SignInLink { path }))
}

#[utoipa::path(get, path = "/v1/tokens", tag = "people", responses((status = OK, body = Vec<ApiToken>)))]
async fn list_tokens(State(app): SharedAppState, _: ManageAuth) -> ApiResult<Vec<ApiToken>> {
    Ok(Json(app.accounts().list_tokens().await?))
}

#[utoipa::path(post, path = "/v1/tokens", tag = "people", responses((status = OK, body = CreateTokenResponse)))]
async fn add_token(
    State(app): SharedAppState,
    ManageAuth(principal): ManageAuth,
    Json(request): Json<GrantRequest>,
) -> ApiResult<CreateTokenResponse> {
    let token = app.accounts().add_token(&request.name, &request.rights, &principal.name).await?;
    let audit_action = format!("added a token with {}", format_rights(&request.rights));
    app.record_audit_entry(&principal, &audit_action, request.name.trim()).await;
    Ok(Json(CreateTokenResponse { token }))
}

#[utoipa::path(delete, path = "/v1/tokens/{name}", tag = "people", responses((status = NO_CONTENT)))]
async fn revoke_token(
    State(app): SharedAppState,
    ManageAuth(principal): ManageAuth,
    Path(name): Path<String>,
) -> Result<StatusCode, ApiError> {
    app.accounts().revoke_token(&name).await?;
    app.record_audit_entry(&principal, "revoked a token", &name).await;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize, IntoParams)]
struct AuditQuery {
    /// The `next` value of the previous page.
    before: Option<u64>,
    limit: Option<usize>,
}

/// List audit log entries, newest first.
#[utoipa::path(get, operation_id = "read_audit", path = "/v1/audit", tag = "people", params(AuditQuery),
    responses((status = OK, body = AuditPage)))]
async fn list_audit_entries(
    State(app): SharedAppState,
    _: ManageAuth,
    Query(query): Query<AuditQuery>,
) -> ApiResult<AuditPage> {
    Ok(Json(app.accounts().list_audit_entries(query.before, clamp_page_size(query.limit)).await?))
}

/// Formats `rights` for use in a sentence, such as "rights to edit, staff".
pub fn format_rights(rights: &Rights) -> String {
    if rights.is_empty() {
        return "no rights".into();
    }
    let names: Vec<String> = rights.iter().map(Right::to_string).collect();
    format!("rights to {}", names.join(", "))
}
