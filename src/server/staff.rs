//! Staff commands on a conversation: claim, reply, release, settle and dismiss.

use axum::extract::State;
use serde::{Deserialize, Serialize};
use tramline_runtime::{ConversationExport, ConversationStatus, ConversationView, StaffQueue};
use tramline_store::ConversationId;
use tramline_types::trace::StaffCommand;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::{
    ApiRouter, AppState, Principal, SharedAppState,
    auth::StaffAuth,
    error::RequestError,
    extract::{ApiResult, Json, Path, Query, clamp_page_size},
    validate::validate_optional_length,
};

const MAX_REPLY_CHARS: usize = 16_384;
const MAX_SHOWN_TURNS: usize = 200;

pub fn build_routes() -> ApiRouter {
    ApiRouter::new()
        .routes(routes!(list_queue))
        .routes(routes!(get_conversation))
        .routes(routes!(claim_conversation))
        .routes(routes!(send_reply))
        .routes(routes!(release_conversation))
        .routes(routes!(settle_write))
        .routes(routes!(dismiss_undelivered))
}

#[derive(Deserialize, IntoParams)]
struct QueueQuery {
    #[param(inline)]
    queue: Option<StaffQueue>,
    offset: Option<usize>,
    limit: Option<usize>,
}

#[derive(Serialize, ToSchema)]
struct QueuePage {
    total: usize,
    conversations: Vec<ConversationView>,
}

/// List one page of a queue, newest first. The default queue is `handed_off`.
#[utoipa::path(get, path = "/v1/conversations", tag = "inbox", params(QueueQuery),
    responses((status = OK, body = QueuePage)))]
async fn list_queue(State(app): SharedAppState, _: StaffAuth, Query(query): Query<QueueQuery>) -> ApiResult<QueuePage> {
    let queue = query.queue.unwrap_or_default();
    let offset = query.offset.unwrap_or_default();
    let (conversations, total) =
        app.runtime.conversation_repository().list_queue(queue, offset, clamp_page_size(query.limit)).await?;
    Ok(Json(QueuePage { total, conversations }))
}

/// Get a conversation with its latest 200 turns, as a transcript and as traces.
#[utoipa::path(get, operation_id = "show_conversation", path = "/v1/conversations/{id}", tag = "conversations",
    responses((status = OK, body = ConversationExport)))]
async fn get_conversation(
    State(app): SharedAppState,
    _: StaffAuth,
    Path(id): Path<String>,
) -> ApiResult<ConversationExport> {
    Ok(Json(app.runtime.conversation_repository().export(&ConversationId(id), MAX_SHOWN_TURNS).await?))
}

#[derive(Deserialize, ToSchema)]
struct StaffCommandRequest {
    /// Idempotency key: makes the request safe to retry.
    id: Option<String>,
}

#[derive(Deserialize, ToSchema)]
struct StaffReplyRequest {
    /// Idempotency key: makes the request safe to retry.
    id: Option<String>,
    text: String,
}

#[derive(Deserialize, ToSchema)]
struct SettleWriteRequest {
    /// Idempotency key: makes the request safe to retry.
    id: Option<String>,
    key: String,
    /// Whether the write was applied.
    #[serde(rename = "made")]
    was_applied: bool,
}

#[derive(Serialize, ToSchema)]
struct StaffCommandResponse {
    status: ConversationStatus,
}

/// Claim a conversation. The engine sends nothing until the conversation is released.
#[utoipa::path(post, operation_id = "claim", path = "/v1/conversations/{id}/claim", tag = "inbox",
    responses((status = OK, body = StaffCommandResponse)))]
async fn claim_conversation(
    State(app): SharedAppState,
    StaffAuth(principal): StaffAuth,
    Path(id): Path<String>,
    Json(request): Json<StaffCommandRequest>,
) -> ApiResult<StaffCommandResponse> {
    submit_staff_command(&app, &principal, id, request.id, StaffCommand::Claim, "claimed a conversation").await
}

/// Send a reply to the customer, claiming the conversation if nobody has.
#[utoipa::path(post, operation_id = "reply", path = "/v1/conversations/{id}/reply", tag = "inbox",
    responses((status = OK, body = StaffCommandResponse)))]
async fn send_reply(
    State(app): SharedAppState,
    StaffAuth(principal): StaffAuth,
    Path(id): Path<String>,
    Json(request): Json<StaffReplyRequest>,
) -> ApiResult<StaffCommandResponse> {
    if !(1..=MAX_REPLY_CHARS).contains(&request.text.trim().chars().count()) {
        return Err(RequestError::InvalidReplyLength { max_chars: MAX_REPLY_CHARS }.into());
    }
    let command = StaffCommand::Reply(request.text);
    submit_staff_command(&app, &principal, id, request.id, command, "replied in a conversation").await
}

/// Release the conversation to the engine.
#[utoipa::path(post, operation_id = "release", path = "/v1/conversations/{id}/release", tag = "inbox",
    responses((status = OK, body = StaffCommandResponse)))]
async fn release_conversation(
    State(app): SharedAppState,
    StaffAuth(principal): StaffAuth,
    Path(id): Path<String>,
    Json(request): Json<StaffCommandRequest>,
) -> ApiResult<StaffCommandResponse> {
    submit_staff_command(&app, &principal, id, request.id, StaffCommand::Release, "released a conversation").await
}

/// Record whether a write with an unknown outcome was applied.
#[utoipa::path(post, operation_id = "settle", path = "/v1/conversations/{id}/settle", tag = "inbox",
    responses((status = OK, body = StaffCommandResponse)))]
async fn settle_write(
    State(app): SharedAppState,
    StaffAuth(principal): StaffAuth,
    Path(id): Path<String>,
    Json(settlement): Json<SettleWriteRequest>,
) -> ApiResult<StaffCommandResponse> {
    let SettleWriteRequest { id: request_id, key, was_applied } = settlement;
    let audit_action = if was_applied { "settled a write as made" } else { "settled a write as not made" };
    let command = StaffCommand::Settle { key, is_applied: was_applied };
    submit_staff_command(&app, &principal, id, request_id, command, audit_action).await
}

/// Mark the undelivered messages as handled.
#[utoipa::path(post, operation_id = "dismiss", path = "/v1/conversations/{id}/dismiss", tag = "inbox",
    responses((status = OK, body = StaffCommandResponse)))]
async fn dismiss_undelivered(
    State(app): SharedAppState,
    StaffAuth(principal): StaffAuth,
    Path(id): Path<String>,
    Json(request): Json<StaffCommandRequest>,
) -> ApiResult<StaffCommandResponse> {
    submit_staff_command(&app, &principal, id, request.id, StaffCommand::Dismiss, "dismissed undelivered messages")
        .await
}

async fn submit_staff_command(
    app: &AppState,
    principal: &Principal,
    id: String,
    request_id: Option<String>,
    command: StaffCommand,
    audit_action: &str,
) -> ApiResult<StaffCommandResponse> {
    validate_optional_length("id", request_id.as_deref())?;
    let id = ConversationId(id);
    let response = app.runtime.submit_staff_command(&id, request_id.as_deref(), &principal.name, command).await?;
    app.record_audit_entry(principal, audit_action, &id.0).await;
    Ok(Json(StaffCommandResponse { status: response.status }))
}
