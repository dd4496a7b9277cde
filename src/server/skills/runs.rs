//! Routes for skill runs: starting them, and answering, approving or rejecting their pending reviews.

use axum::extract::State;
use serde::Deserialize;
use serde_json::{Map, Value};
use tramline_runtime::{
    RuntimeError,
    skill::{ReviewInput, SkillHistory, SkillRunView, SkillTrigger},
};
use tramline_store::ConversationId;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use crate::server::{
    ApiRouter, AppState, Principal, SharedAppState,
    auth::StaffAuth,
    error::InternalError,
    extract::{ApiResult, Json, Path, Query, clamp_page_size},
    validate::validate_optional_length,
};

pub fn build_routes() -> ApiRouter {
    ApiRouter::new()
        .routes(routes!(run_skill))
        .routes(routes!(send_skill_event))
        .routes(routes!(get_skill_history))
        .routes(routes!(list_skill_runs))
        .routes(routes!(get_skill_run))
        .routes(routes!(answer_guard))
        .routes(routes!(approve_proposal))
        .routes(routes!(reject_skill_run))
        .routes(routes!(settle_skill_run))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct StartSkillRequest {
    /// Idempotency key: a retry with the same `id` returns the same run.
    id: Option<String>,
    #[serde(default)]
    #[schema(value_type = Object)]
    inputs: Map<String, Value>,
    /// The customer's conversation. If set, the run's writes go into that ledger and trace, and the run is erased with
    /// the customer.
    conversation: Option<String>,
}

/// Start a run manually. The response is sent when the run pauses for review or ends.
#[utoipa::path(post, path = "/v1/skills/{name}/runs", tag = "skills", responses((status = OK, body = SkillRunView)))]
async fn run_skill(
    State(app): SharedAppState,
    StaffAuth(principal): StaffAuth,
    Path(name): Path<String>,
    Json(request): Json<StartSkillRequest>,
) -> ApiResult<SkillRunView> {
    start_skill_run(&app, &principal, name, request, SkillTrigger::Person { started_by: principal.name.clone() }).await
}

/// Start an unattended run. Rejected unless the skill is at the second nature stage.
#[utoipa::path(post, path = "/v1/skills/{name}/events", tag = "skills", responses((status = OK, body = SkillRunView)))]
async fn send_skill_event(
    State(app): SharedAppState,
    StaffAuth(principal): StaffAuth,
    Path(name): Path<String>,
    Json(request): Json<StartSkillRequest>,
) -> ApiResult<SkillRunView> {
    start_skill_run(&app, &principal, name, request, SkillTrigger::Event).await
}

async fn start_skill_run(
    app: &AppState,
    principal: &Principal,
    name: String,
    request: StartSkillRequest,
    trigger: SkillTrigger,
) -> ApiResult<SkillRunView> {
    validate_optional_length("id", request.id.as_deref())?;
    let skills = app.runtime.build_skill_service()?;
    let conversation = request.conversation.map(ConversationId);
    let future =
        async move { skills.start_run(&name, &request.inputs, trigger, conversation, request.id.as_deref()).await };
    run_to_completion(app, principal, "started a skill's run", future).await
}

/// Spawns `future` as its own task, so that a client disconnect cannot cancel a write in progress.
async fn run_to_completion(
    app: &AppState,
    principal: &Principal,
    audit_action: &str,
    future: impl Future<Output = Result<SkillRunView, RuntimeError>> + Send + 'static,
) -> ApiResult<SkillRunView> {
    let run = tokio::spawn(future).await.map_err(InternalError::from)??;
    app.record_audit_entry(principal, audit_action, &run.id).await;
    Ok(Json(run))
}

#[derive(Deserialize, IntoParams)]
struct HistoryQuery {
    limit: Option<usize>,
}

/// Get a skill's trust stage and the ended runs that determine it.
#[utoipa::path(get, operation_id = "show_skill_history", path = "/v1/skills/{name}/history", tag = "skills",
    params(HistoryQuery), responses((status = OK, body = SkillHistory)))]
async fn get_skill_history(
    State(app): SharedAppState,
    _: StaffAuth,
    Path(name): Path<String>,
    Query(query): Query<HistoryQuery>,
) -> ApiResult<SkillHistory> {
    let skills = app.runtime.build_skill_service()?;
    Ok(Json(skills.skill_repository().get_history(&name, clamp_page_size(query.limit)).await?))
}

#[derive(Deserialize, IntoParams)]
struct SkillRunQuery {
    skill: Option<String>,
}

/// List the runs that have not ended, oldest first. Runs with `waiting` set need a review.
#[utoipa::path(get, path = "/v1/skill-runs", tag = "skills", params(SkillRunQuery),
    responses((status = OK, body = Vec<SkillRunView>)))]
async fn list_skill_runs(
    State(app): SharedAppState,
    _: StaffAuth,
    Query(query): Query<SkillRunQuery>,
) -> ApiResult<Vec<SkillRunView>> {
    Ok(Json(app.runtime.build_skill_service()?.run_repository().list_open(query.skill.as_deref()).await?))
}

/// Get a run with its evidence.
#[utoipa::path(get, operation_id = "show_skill_run", path = "/v1/skill-runs/{id}", tag = "skills",
    responses((status = OK, body = SkillRunView)))]
async fn get_skill_run(State(app): SharedAppState, _: StaffAuth, Path(id): Path<String>) -> ApiResult<SkillRunView> {
    Ok(Json(app.runtime.build_skill_service()?.run_repository().get_view(&id).await?))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct AnswerGuardRequest {
    /// The `number` in the run's `waiting` field.
    number: u32,
    /// Must have the guard's answer type.
    value: Value,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct ApproveProposalRequest {
    /// The `number` in the run's `waiting` field.
    number: u32,
    /// Arguments that override the proposed ones. An edit resets the skill's streak.
    #[serde(default)]
    #[schema(value_type = Object)]
    args: Map<String, Value>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct RejectRunRequest {
    /// The `number` in the run's `waiting` field.
    number: u32,
}

/// Answer the guard at which a run is paused.
#[utoipa::path(post, path = "/v1/skill-runs/{id}/answer", tag = "skills",
    responses((status = OK, body = SkillRunView)))]
async fn answer_guard(
    State(app): SharedAppState,
    StaffAuth(principal): StaffAuth,
    Path(id): Path<String>,
    Json(answer): Json<AnswerGuardRequest>,
) -> ApiResult<SkillRunView> {
    let review = ReviewInput::Answer(answer.value);
    submit_review(&app, &principal, id, answer.number, review, "answered a skill's guard").await
}

/// Approve the action that a run proposes, optionally with edited arguments.
#[utoipa::path(post, path = "/v1/skill-runs/{id}/approve", tag = "skills",
    responses((status = OK, body = SkillRunView)))]
async fn approve_proposal(
    State(app): SharedAppState,
    StaffAuth(principal): StaffAuth,
    Path(id): Path<String>,
    Json(approval): Json<ApproveProposalRequest>,
) -> ApiResult<SkillRunView> {
    let review = ReviewInput::Approve(approval.args);
    submit_review(&app, &principal, id, approval.number, review, "approved a skill's action").await
}

/// Reject a paused run, which ends it.
#[utoipa::path(post, path = "/v1/skill-runs/{id}/reject", tag = "skills",
    responses((status = OK, body = SkillRunView)))]
async fn reject_skill_run(
    State(app): SharedAppState,
    StaffAuth(principal): StaffAuth,
    Path(id): Path<String>,
    Json(rejection): Json<RejectRunRequest>,
) -> ApiResult<SkillRunView> {
    submit_review(&app, &principal, id, rejection.number, ReviewInput::Reject, "rejected a skill's run").await
}

async fn submit_review(
    app: &AppState,
    principal: &Principal,
    id: String,
    review_number: u32,
    review: ReviewInput,
    audit_action: &str,
) -> ApiResult<SkillRunView> {
    let skills = app.runtime.build_skill_service()?;
    let performed_by = principal.name.clone();
    run_to_completion(app, principal, audit_action, async move {
        skills.submit_review(&id, review_number, &performed_by, review).await
    })
    .await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct SettleRunRequest {
    /// Whether the write was applied.
    #[serde(rename = "made")]
    was_applied: bool,
}

/// Record whether the write of an `unsettled` run was applied.
#[utoipa::path(post, path = "/v1/skill-runs/{id}/settle", tag = "skills",
    responses((status = OK, body = SkillRunView)))]
async fn settle_skill_run(
    State(app): SharedAppState,
    StaffAuth(principal): StaffAuth,
    Path(id): Path<String>,
    Json(SettleRunRequest { was_applied }): Json<SettleRunRequest>,
) -> ApiResult<SkillRunView> {
    let skills = app.runtime.build_skill_service()?;
    let audit_action = if was_applied { "settled a write as made" } else { "settled a write as not made" };
    run_to_completion(&app, &principal, audit_action, async move {
        skills.run_repository().settle_write(&id, was_applied).await
    })
    .await
}
