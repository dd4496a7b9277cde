//! Routes for the catalog actions that staff run during a hand-off, and the episodes recorded from them.

use axum::extract::State;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tramline_runtime::{ConversationEpisodes, skill::SkillInput};
use tramline_skills::Episode;
use tramline_store::ConversationId;
use tramline_types::trace::skill::StaffActionOutcome;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use crate::server::{
    ApiRouter, SharedAppState,
    auth::StaffAuth,
    extract::{ApiResult, Json, Path, Query, clamp_page_size},
    validate::validate_optional_length,
};

pub fn build_routes() -> ApiRouter {
    ApiRouter::new()
        .routes(routes!(list_tools))
        .routes(routes!(run_action))
        .routes(routes!(get_conversation_episodes))
        .routes(routes!(list_episodes))
}

#[derive(Serialize, ToSchema)]
struct CatalogTool {
    name: String,
    inputs: Vec<SkillInput>,
    returns: Option<String>,
    writes: bool,
    destructive: bool,
    policy: Option<String>,
}

/// List the catalog's actions, which staff and skills can run.
#[utoipa::path(get, path = "/v1/tools", tag = "skills", responses((status = OK, body = Vec<CatalogTool>)))]
async fn list_tools(State(app): SharedAppState) -> ApiResult<Vec<CatalogTool>> {
    let skills = app.runtime.build_skill_service()?;
    let tools = skills.build_gates().catalog.actions.values().map(|action| CatalogTool {
        name: action.name.clone(),
        inputs: SkillInput::from_parameters(&action.inputs),
        returns: action.returns.as_ref().map(ToString::to_string),
        writes: action.as_write().is_some(),
        destructive: action.as_write().is_some_and(|write_options| !write_options.is_non_destructive),
        policy: action.policy.as_ref().map(|policy| policy.text.clone()),
    });
    Ok(Json(tools.collect()))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct StaffActionRequest {
    /// Idempotency key: makes the request safe to retry.
    id: Option<String>,
    tool: String,
    /// Pass a record in full, as a read returned it.
    #[serde(default)]
    #[schema(value_type = Object)]
    args: Map<String, Value>,
}

/// Run a catalog action for a handed-off customer. The call is recorded in this hand-off's episode.
#[utoipa::path(post, path = "/v1/conversations/{id}/actions", tag = "skills",
    responses((status = OK, body = StaffActionOutcome)))]
async fn run_action(
    State(app): SharedAppState,
    StaffAuth(principal): StaffAuth,
    Path(id): Path<String>,
    Json(request): Json<StaffActionRequest>,
) -> ApiResult<StaffActionOutcome> {
    validate_optional_length("id", request.id.as_deref())?;
    let id = ConversationId(id);
    let outcome =
        app.runtime.run_action(&id, request.id.as_deref(), &principal.name, &request.tool, &request.args).await?;
    app.record_audit_entry(&principal, &format!("ran the action {}", request.tool), &id.0).await;
    Ok(Json(outcome))
}

/// List a conversation's episodes, oldest first: one for each hand-off in which staff ran actions.
#[utoipa::path(get, operation_id = "show_episodes", path = "/v1/conversations/{id}/episodes", tag = "skills",
    responses((status = OK, body = Vec<Episode>)))]
async fn get_conversation_episodes(
    State(app): SharedAppState,
    _: StaffAuth,
    Path(id): Path<String>,
) -> ApiResult<Vec<Episode>> {
    Ok(Json(app.runtime.conversation_repository().list_episodes(&ConversationId(id)).await?))
}

#[derive(Deserialize, IntoParams)]
struct EpisodeQuery {
    offset: Option<usize>,
    limit: Option<usize>,
}

/// List one page of the conversations that have episodes, newest first.
#[utoipa::path(get, path = "/v1/episodes", tag = "skills", params(EpisodeQuery),
    responses((status = OK, body = Vec<ConversationEpisodes>)))]
async fn list_episodes(
    State(app): SharedAppState,
    _: StaffAuth,
    Query(query): Query<EpisodeQuery>,
) -> ApiResult<Vec<ConversationEpisodes>> {
    let repository = app.runtime.conversation_repository();
    let offset = query.offset.unwrap_or_default();
    Ok(Json(repository.list_conversation_episodes(offset, clamp_page_size(query.limit)).await?))
}
