//! Routes for checking, learning, exporting, importing and scheduling skills.

mod episodes;
mod runs;

use axum::{extract::State, http::StatusCode};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Map, Value, value::RawValue};
use tramline_runtime::{
    SkillGraphOrigin,
    skill::{GateResultView, SkillSchedule, SkillView},
};
use tramline_skills::{Episode, MAX_EPISODES, SkillPackage};
use tramline_store::ConversationId;
use tramline_types::value::Period;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{
    ApiError, ApiRouter, AppState, Principal, Right, SharedAppState,
    auth::PublishAuth,
    error::RequestError,
    extract::{ApiResult, Json, Path},
};

pub fn build_routes() -> ApiRouter {
    ApiRouter::new()
        .routes(routes!(list_skills, learn_skill))
        .routes(routes!(get_skill, retire_skill))
        .routes(routes!(check_skill))
        .routes(routes!(export_skill))
        .routes(routes!(import_skill))
        .routes(routes!(schedule_skill, unschedule_skill))
        .merge(episodes::build_routes())
        .merge(runs::build_routes())
}

/// List the live skills.
#[utoipa::path(get, path = "/v1/skills", tag = "skills", responses((status = OK, body = Vec<SkillView>)))]
async fn list_skills(State(app): SharedAppState) -> ApiResult<Vec<SkillView>> {
    Ok(Json(app.runtime.build_skill_service()?.skill_repository().list().await?))
}

/// Get a skill as readable steps, with its trust stage.
#[utoipa::path(get, operation_id = "show_skill", path = "/v1/skills/{name}", tag = "skills",
    responses((status = OK, body = SkillView)))]
async fn get_skill(State(app): SharedAppState, Path(name): Path<String>) -> ApiResult<SkillView> {
    Ok(Json(app.runtime.build_skill_service()?.skill_repository().get_view(&name).await?))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct CheckSkillRequest {
    #[schema(value_type = Object)]
    graph: Box<RawValue>,
    /// If empty, the graph may use any tool in the catalog, and nothing is replayed.
    #[serde(default)]
    episodes: Vec<Episode>,
}

/// Validate a graph against all the gates. Nothing is stored.
#[utoipa::path(post, path = "/v1/skill-checks", tag = "skills", responses((status = OK, body = GateResultView)))]
async fn check_skill(State(app): SharedAppState, Json(request): Json<CheckSkillRequest>) -> ApiResult<GateResultView> {
    let graph = parse_graph(&request.graph)?;
    let gate_result = app.runtime.build_skill_service()?.build_gates().validate_all(&graph, &request.episodes);
    Ok(Json(GateResultView::new(gate_result, graph)))
}

fn parse_graph(graph: &RawValue) -> Result<Value, RequestError> {
    tramline_skills::parse_json(graph.get())
        .map_err(|diagnostic| RequestError::MalformedSkillGraph(Box::new(diagnostic)))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct LearnSkillRequest {
    /// The name of the graph that the model will propose.
    name: Option<String>,
    /// An alternative to `name`. If set, no model is called.
    #[schema(value_type = Option<Object>)]
    graph: Option<Box<RawValue>>,
    #[serde(default)]
    episodes: Vec<Episode>,
    /// Conversations whose recorded episodes are added to `episodes`. Requires the `staff` right.
    #[serde(default)]
    conversations: Vec<String>,
    /// Retires a live skill of the same name.
    #[serde(default)]
    replace: bool,
}

/// Learn a skill from episodes with one model call, or save a supplied graph. The skill starts at the learning stage.
#[utoipa::path(post, path = "/v1/skills", tag = "skills", responses((status = OK, body = GateResultView),
    (status = UNPROCESSABLE_ENTITY, body = GateResultView, description = "The gates refused it")))]
async fn learn_skill(
    State(app): SharedAppState,
    PublishAuth(principal): PublishAuth,
    Json(mut request): Json<LearnSkillRequest>,
) -> Result<(StatusCode, Json<GateResultView>), ApiError> {
    let origin = match (request.name, &request.graph) {
        (Some(name), None) => SkillGraphOrigin::Model(name),
        (None, Some(graph)) => SkillGraphOrigin::Supplied(parse_graph(graph)?),
        _ => return Err(RequestError::AmbiguousSkillOrigin.into()),
    };
    if request.conversations.len() > MAX_EPISODES {
        return Err(RequestError::TooManyConversations.into());
    }
    for id in request.conversations {
        principal.require_any_right(&[Right::Staff])?;
        request.episodes.extend(app.runtime.conversation_repository().list_episodes(&ConversationId(id)).await?);
    }
    let skills = app.runtime.build_skill_service()?;
    let learner = app.runtime.get_skill_learner()?;
    let now = app.runtime.now();
    let gate_result = learner
        .learn_skill(skills.skill_repository(), origin, &request.episodes, request.replace, &principal.name, now)
        .await?;
    Ok(build_save_response(&app, &principal, "learned a skill", gate_result).await)
}

/// Import a package: verify its hash, rerun the gates, and retire any skill of the same name. The skill starts at the
/// learning stage.
#[utoipa::path(post, path = "/v1/skill-imports", tag = "skills", responses((status = OK, body = GateResultView),
    (status = UNPROCESSABLE_ENTITY, body = GateResultView, description = "The gates refused it")))]
async fn import_skill(
    State(app): SharedAppState,
    PublishAuth(principal): PublishAuth,
    Json(package): Json<SkillPackage>,
) -> Result<(StatusCode, Json<GateResultView>), ApiError> {
    let skills = app.runtime.build_skill_service()?;
    let gate_result = skills.skill_repository().import(package, &principal.name, app.runtime.now()).await?;
    Ok(build_save_response(&app, &principal, "imported a skill", gate_result).await)
}

async fn build_save_response(
    app: &AppState,
    principal: &Principal,
    audit_action: &str,
    gate_result: GateResultView,
) -> (StatusCode, Json<GateResultView>) {
    let Some(skill) = &gate_result.saved_skill else { return (StatusCode::UNPROCESSABLE_ENTITY, Json(gate_result)) };
    app.record_audit_entry(principal, audit_action, &skill.name).await;
    (StatusCode::OK, Json(gate_result))
}

/// Export a skill's graph, hash, tools and description. Rejected unless the skill passes the blast-radius gate.
#[utoipa::path(get, path = "/v1/skills/{name}/export", tag = "skills", responses((status = OK, body = SkillPackage)))]
async fn export_skill(State(app): SharedAppState, Path(name): Path<String>) -> ApiResult<SkillPackage> {
    Ok(Json(app.runtime.build_skill_service()?.skill_repository().export(&name).await?))
}

/// Retire a skill, discarding its trust and its schedule.
#[utoipa::path(delete, path = "/v1/skills/{name}", tag = "skills", responses((status = NO_CONTENT)))]
async fn retire_skill(
    State(app): SharedAppState,
    PublishAuth(principal): PublishAuth,
    Path(name): Path<String>,
) -> Result<StatusCode, ApiError> {
    app.runtime.build_skill_service()?.skill_repository().retire(&name).await?;
    app.record_audit_entry(&principal, "retired a skill", &name).await;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct ScheduleSkillRequest {
    /// Such as `1 day`.
    #[schema(value_type = String)]
    #[serde(rename = "every")]
    interval: Period,
    /// By default, one period from now.
    #[serde(rename = "first")]
    first_run_at: Option<Timestamp>,
    #[serde(default)]
    #[schema(value_type = Object)]
    inputs: Map<String, Value>,
}

/// Schedule a skill to run at a fixed interval. The skill must be at the second nature stage.
#[utoipa::path(put, path = "/v1/skills/{name}/schedule", tag = "skills",
    responses((status = OK, body = SkillSchedule)))]
async fn schedule_skill(
    State(app): SharedAppState,
    PublishAuth(principal): PublishAuth,
    Path(name): Path<String>,
    Json(request): Json<ScheduleSkillRequest>,
) -> ApiResult<SkillSchedule> {
    let skills = app.runtime.build_skill_service()?;
    let schedule = skills.set_schedule(&name, request.interval, request.first_run_at, request.inputs).await?;
    app.record_audit_entry(&principal, "scheduled a skill", &name).await;
    Ok(Json(schedule))
}

/// Remove a skill's schedule.
#[utoipa::path(delete, path = "/v1/skills/{name}/schedule", tag = "skills", responses((status = NO_CONTENT)))]
async fn unschedule_skill(
    State(app): SharedAppState,
    PublishAuth(principal): PublishAuth,
    Path(name): Path<String>,
) -> Result<StatusCode, ApiError> {
    app.runtime.build_skill_service()?.skill_repository().unschedule(&name).await?;
    app.record_audit_entry(&principal, "unscheduled a skill", &name).await;
    Ok(StatusCode::NO_CONTENT)
}
