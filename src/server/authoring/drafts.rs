//! Listing procedures, and reading, saving and discarding their drafts.

use std::collections::BTreeSet;

use axum::{extract::State, http::StatusCode};
use futures_util::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tramline_runtime::{
    ReleaseRepository,
    authoring::{SaveResult, WorkingCopy, run_blocking},
};
use tramline_types::graph::{Graph, Policy, Version};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::{AuthoringError, ConflictBody};
use crate::server::{
    ApiRouter, AppState, Principal, SharedAppState,
    auth::{EditAuth, ReviewAuth},
    extract::{ApiResult, Json, Path, Query},
};

pub fn build_routes() -> ApiRouter {
    ApiRouter::new()
        .routes(routes!(list_procedures, create_procedure))
        .routes(routes!(get_procedure))
        .routes(routes!(save_draft, discard_draft))
}

#[derive(Serialize, ToSchema)]
struct ProcedureSummary {
    name: String,
    title: Option<String>,
    when: Option<String>,
    /// Whether a customer can request the procedure. Otherwise it can only be called.
    is_offered: bool,
    /// Whether this is a rule, which other procedures require and which reports whether a condition holds.
    is_rule: bool,
    /// False for a procedure that has no document, such as a learned skill.
    is_editable: bool,
    live: Option<Version>,
    /// The number of conversations with a run on the live version.
    #[serde(rename = "runs")]
    run_count: usize,
    /// Present if there are unpublished changes.
    draft: Option<DraftSummary>,
    /// Whether the published text is not yet in the workspace's files. `tramline pull` writes it there.
    differs_from_file: bool,
}

#[derive(Serialize, ToSchema)]
struct DraftSummary {
    saved_by: String,
    saved_at: Timestamp,
}

#[derive(Serialize, ToSchema)]
pub struct ProcedureSourceView {
    name: String,
    /// The draft if there is one, otherwise the published text.
    source: String,
    /// Identifies `source`. Send it with a save or publish request.
    revision: String,
    published: Option<String>,
    draft: Option<DraftSummary>,
    /// Whether another text was published after the draft was started. Publishing the draft would replace that text.
    is_behind: bool,
}

impl ProcedureSourceView {
    pub fn new(name: &str, working_copy: WorkingCopy) -> Self {
        Self {
            name: name.to_owned(),
            source: working_copy.get_text().to_owned(),
            revision: working_copy.compute_revision().0,
            is_behind: working_copy.is_outdated(),
            published: working_copy.published_text,
            draft: working_copy.draft.map(|draft| DraftSummary { saved_by: draft.saved_by, saved_at: draft.saved_at }),
        }
    }

    pub fn build_conflict_error(name: &str, working_copy: WorkingCopy) -> AuthoringError {
        let editor = working_copy.draft.as_ref().map_or("someone", |draft| &draft.saved_by);
        let error = format!("{editor} has changed {name} since you loaded it");
        ConflictBody { error, current: Some(Self::new(name, working_copy)), ..ConflictBody::default() }.into_error()
    }
}

/// List every procedure, ordered by name.
#[utoipa::path(get, path = "/v1/procedures", tag = "editor", responses((status = OK, body = Vec<ProcedureSummary>)))]
async fn list_procedures(State(app): SharedAppState, _: Principal) -> ApiResult<Vec<ProcedureSummary>> {
    let sources = app.runtime.load_sources().await?;
    let mut drafts = app.runtime.drafts().list_drafts().await?;
    let summaries_future = run_blocking(move || {
        let release_entries = &sources.release.procedures;
        let visible_entries = release_entries
            .iter()
            .filter(|(_, entry)| entry.live.is_some() || entry.get_editor_source_hash().is_some());
        let visible_entries = visible_entries
            .filter(|(name, _)| !name.ends_with(Policy::SUFFIX) && !name.starts_with(Graph::KNOWLEDGE_PREFIX));
        let names: BTreeSet<String> = visible_entries.map(|(name, _)| name).chain(drafts.keys()).cloned().collect();
        let build_summary = |name: String| {
            let release_entry = release_entries.get(&name);
            let draft = drafts.remove(&name);
            let draft_document = draft.as_ref().map(|draft| sources.build_document(&name, draft.text.clone()));
            let document_summary =
                draft_document.as_ref().or(sources.documents.get(&name)).map(|document| &document.summary);
            ProcedureSummary {
                title: document_summary.and_then(|summary| summary.title.clone()),
                when: document_summary.and_then(|summary| summary.when.clone()),
                is_offered: document_summary.is_none_or(|summary| summary.is_offered),
                is_rule: document_summary.is_some_and(|summary| summary.is_rule),
                is_editable: document_summary.is_some(),
                live: release_entry.and_then(|entry| entry.live.clone()),
                run_count: 0,
                draft: draft.map(|draft| DraftSummary { saved_by: draft.saved_by, saved_at: draft.saved_at }),
                differs_from_file: release_entry.is_some_and(|entry| entry.edit.is_some()),
                name,
            }
        };
        names.into_iter().map(build_summary).collect::<Vec<_>>()
    });
    let releases = &ReleaseRepository::new(app.runtime.store());
    let add_run_count = |summary: ProcedureSummary| async move {
        let Some(live_version) = &summary.live else { return Ok(summary) };
        releases.count_runs(live_version).await.map(|run_count| ProcedureSummary { run_count, ..summary })
    };
    Ok(Json(stream::iter(summaries_future.await?).map(add_run_count).buffered(16).try_collect().await?))
}

#[derive(Deserialize, ToSchema)]
struct CreateProcedureRequest {
    /// `Change address` becomes `change_address`.
    name: String,
    source: Option<String>,
}

/// Create a procedure as a draft.
#[utoipa::path(post, path = "/v1/procedures", tag = "editor", responses((status = OK, body = ProcedureSourceView)))]
async fn create_procedure(
    State(app): SharedAppState,
    EditAuth(principal): EditAuth,
    Json(request): Json<CreateProcedureRequest>,
) -> ApiResult<ProcedureSourceView> {
    let title = request.name.trim().replace('_', " ");
    let build_initial_source = || {
        format!("# {title}\n\nPhrases: \"{}\"\n\n1. \"How can I help?\"  /ask text @request\n", title.to_lowercase())
    };
    let name = app
        .runtime
        .drafts()
        .create_draft(request.name.trim(), &request.source.unwrap_or_else(build_initial_source), &principal.name)
        .await?;
    app.record_audit_entry(&principal, "created a procedure", &name).await;
    Ok(Json(ProcedureSourceView::new(&name, app.runtime.drafts().get_working_copy(&name).await?)))
}

#[utoipa::path(get, operation_id = "read_procedure", path = "/v1/procedures/{name}", tag = "editor",
    responses((status = OK, body = ProcedureSourceView)))]
async fn get_procedure(
    State(app): SharedAppState,
    _: ReviewAuth,
    Path(name): Path<String>,
) -> ApiResult<ProcedureSourceView> {
    Ok(Json(ProcedureSourceView::new(&name, app.runtime.drafts().get_working_copy(&name).await?)))
}

#[derive(Deserialize, ToSchema)]
struct SaveDraftRequest {
    source: String,
    /// The revision of the text being replaced.
    revision: String,
}

/// Save the draft, whether or not it compiles. Saving the published text removes the draft.
#[utoipa::path(put, path = "/v1/procedures/{name}/draft", tag = "editor",
    responses((status = OK, body = ProcedureSourceView), (status = CONFLICT, body = ConflictBody)))]
async fn save_draft(
    State(app): SharedAppState,
    EditAuth(principal): EditAuth,
    Path(name): Path<String>,
    Json(request): Json<SaveDraftRequest>,
) -> Result<Json<ProcedureSourceView>, AuthoringError> {
    let last_editor = app.runtime.drafts().get_working_copy(&name).await?.draft.map(|draft| draft.saved_by);
    let working_copy = store_draft(&app, &principal, &name, Some(&request.source), &request.revision).await?;
    // The editor autosaves during typing, so an audit entry is written only when the editing user changes.
    if last_editor.as_ref() != Some(&principal.name) && working_copy.draft.is_some() {
        app.record_audit_entry(&principal, "began editing", &name).await;
    }
    Ok(Json(ProcedureSourceView::new(&name, working_copy)))
}

#[derive(Deserialize, IntoParams)]
struct DiscardDraftQuery {
    revision: String,
}

/// Discard the draft and revert to the published text. A procedure that was never published is deleted.
#[utoipa::path(delete, path = "/v1/procedures/{name}/draft", tag = "editor", params(DiscardDraftQuery),
    responses((status = NO_CONTENT), (status = CONFLICT, body = ConflictBody)))]
async fn discard_draft(
    State(app): SharedAppState,
    EditAuth(principal): EditAuth,
    Path(name): Path<String>,
    Query(query): Query<DiscardDraftQuery>,
) -> Result<StatusCode, AuthoringError> {
    store_draft(&app, &principal, &name, None, &query.revision).await?;
    app.record_audit_entry(&principal, "discarded a draft", &name).await;
    Ok(StatusCode::NO_CONTENT)
}

async fn store_draft(
    app: &AppState,
    principal: &Principal,
    name: &str,
    text: Option<&str>,
    revision: &str,
) -> Result<WorkingCopy, AuthoringError> {
    match app.runtime.drafts().save_draft(name, text, revision, &principal.name).await? {
        SaveResult::Saved(working_copy) => Ok(working_copy),
        SaveResult::Conflict(working_copy) => Err(ProcedureSourceView::build_conflict_error(name, working_copy)),
    }
}
