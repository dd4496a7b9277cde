//! Routes for previewing and publishing a draft, and for the history of published versions.

use std::collections::BTreeMap;

use axum::extract::State;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use similar::{ChangeTag, TextDiff};
use tramline_runtime::{
    ReleaseChange, ReleaseRepository,
    authoring::{PublishResult, SourceHash, SourceOverrides, run_blocking},
};
use tramline_types::graph::{Policy, Version};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{
    AuthoringError, ConflictBody, check::EditorDiagnostic, drafts::ProcedureSourceView, load_source_overrides,
    validate_draft_count,
};
use crate::server::{
    ApiError, ApiRouter, AppState, Principal, SharedAppState,
    auth::{PublishAuth, ReviewAuth},
    error::format_diagnostic,
    extract::{ApiResult, Json, Path},
};

const DIFF_TIMEOUT: std::time::Duration = std::time::Duration::from_millis(500);

pub fn build_routes() -> ApiRouter {
    ApiRouter::new()
        .routes(routes!(preview_publish))
        .routes(routes!(publish_procedure))
        .routes(routes!(list_versions))
        .routes(routes!(get_version))
        .routes(routes!(roll_back_procedure))
        .routes(routes!(unpublish_procedure))
        .routes(routes!(stop_runs))
}

#[derive(Deserialize, ToSchema)]
pub struct IncludedDrafts {
    /// Other procedures whose drafts are included with this one, for example when a sub-procedure's inputs change.
    #[serde(rename = "with")]
    pub included_drafts: Option<Vec<String>>,
}

#[derive(Serialize, ToSchema)]
struct PublishPreview {
    /// The revision of the compared text. Send it in the publish request to publish exactly that text.
    revision: String,
    /// The full line diff from the published text to the draft.
    diff: Vec<DiffLine>,
    live: Option<Version>,
    /// The version that would become live. Equal to `live` if only notes or layout differ, and null on a compile error.
    version: Option<Version>,
    /// The live procedures that call this one, which are republished with it.
    callers: Vec<String>,
    /// Compile errors in the procedure or its callers. Any error blocks publishing.
    #[serde(rename = "problems")]
    diagnostics: Vec<EditorDiagnostic>,
    is_behind: bool,
}

#[derive(Serialize, ToSchema)]
struct DiffLine {
    kind: DiffKind,
    old_line: Option<usize>,
    new_line: Option<usize>,
    text: String,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum DiffKind {
    Same,
    Added,
    Removed,
}

fn compute_diff(old: &str, new: &str) -> Vec<DiffLine> {
    let old: Vec<&str> = old.lines().collect();
    let new: Vec<&str> = new.lines().collect();
    let to_diff_line = |change: similar::Change<&str>| DiffLine {
        kind: match change.tag() {
            ChangeTag::Equal => DiffKind::Same,
            ChangeTag::Insert => DiffKind::Added,
            ChangeTag::Delete => DiffKind::Removed,
        },
        old_line: change.old_index().map(|index| index + 1),
        new_line: change.new_index().map(|index| index + 1),
        text: change.value().to_owned(),
    };
    TextDiff::configure().timeout(DIFF_TIMEOUT).diff_slices(&old, &new).iter_all_changes().map(to_diff_line).collect()
}

/// Preview the changes that publishing the saved draft would make.
#[utoipa::path(post, path = "/v1/procedures/{name}/preview", tag = "publish",
    responses((status = OK, body = PublishPreview)))]
async fn preview_publish(
    State(app): SharedAppState,
    _: ReviewAuth,
    Path(name): Path<String>,
    Json(request): Json<IncludedDrafts>,
) -> ApiResult<PublishPreview> {
    let working_copy = app.runtime.drafts().get_working_copy(&name).await?;
    let overrides = load_source_overrides(
        &app,
        &name,
        Some(working_copy.get_text().to_owned()),
        &request.included_drafts.unwrap_or_default(),
    )
    .await?;
    let plan = app.runtime.publisher().plan_publish(&overrides).await?;
    let task = run_blocking(move || {
        let get_live_version = |name: &str| {
            plan.source_set.release.procedures.get(name).and_then(|release_entry| release_entry.live.clone())
        };
        let is_live_caller = |caller_name: &String| {
            !overrides.contains_key(caller_name)
                && !caller_name.ends_with(Policy::SUFFIX)
                && get_live_version(caller_name).is_some()
        };
        PublishPreview {
            revision: working_copy.compute_revision().0,
            diff: compute_diff(working_copy.published_text.as_deref().unwrap_or_default(), working_copy.get_text()),
            live: get_live_version(&name),
            version: plan.compiled.procedures.get(&name).map(|procedure| procedure.version.clone()),
            callers: plan.affected.iter().filter(|caller_name| is_live_caller(caller_name)).cloned().collect(),
            diagnostics: EditorDiagnostic::from_diagnostics(plan.errors, &plan.source_set.with_overrides(&overrides)),
            is_behind: working_copy.is_outdated(),
        }
    });
    Ok(Json(task.await?))
}

#[derive(Deserialize, ToSchema)]
struct PublishRequest {
    /// The revision of the reviewed text.
    revision: String,
    /// Other drafts to publish atomically with this one, as a map from procedure name to revision.
    #[serde(rename = "with")]
    included_drafts: Option<BTreeMap<String, String>>,
    /// Allows publishing a draft that `is_behind`, replacing what was published after the draft was started.
    replace: Option<bool>,
}

#[derive(Serialize, ToSchema)]
struct PublishResponse {
    changes: Vec<ReleaseChange>,
}

/// Publish the saved draft or, if there is no draft, the last published text. Existing runs stay on their versions.
#[utoipa::path(post, path = "/v1/procedures/{name}/publish", tag = "publish",
    responses((status = OK, body = PublishResponse), (status = CONFLICT, body = ConflictBody)))]
async fn publish_procedure(
    State(app): SharedAppState,
    PublishAuth(principal): PublishAuth,
    Path(name): Path<String>,
    Json(request): Json<PublishRequest>,
) -> Result<Json<PublishResponse>, AuthoringError> {
    let mut revisions = request.included_drafts.unwrap_or_default();
    validate_draft_count(revisions.len())?;
    revisions.insert(name, request.revision);
    let mut overrides = SourceOverrides::new();
    let mut expected_hashes = BTreeMap::new();
    for (name, revision) in revisions {
        let working_copy = app.runtime.drafts().get_working_copy(&name).await?;
        if working_copy.compute_revision().0 != revision {
            return Err(ProcedureSourceView::build_conflict_error(&name, working_copy));
        }
        if working_copy.is_outdated() && request.replace != Some(true) {
            let error =
                format!("{name} was published again after this draft began; look at the changes, then replace it");
            let current = Some(ProcedureSourceView::new(&name, working_copy));
            return Err(ConflictBody { error, current, diagnostics: Vec::new() }.into_error());
        }
        expected_hashes.insert(name.clone(), working_copy.published_text.as_deref().map(SourceHash::from_text));
        overrides.insert(name, working_copy.get_text().to_owned());
    }
    let result = app.runtime.publisher().publish(&overrides, &expected_hashes, &principal.name).await?;
    finish_publish(&app, &principal, result, &overrides, "published").await
}

async fn finish_publish(
    app: &AppState,
    principal: &Principal,
    result: PublishResult,
    overrides: &SourceOverrides,
    audit_action: &str,
) -> Result<Json<PublishResponse>, AuthoringError> {
    let changes: Vec<ReleaseChange> = match result {
        PublishResult::Done(changes) => {
            changes.into_iter().filter(|change| !change.procedure.ends_with(Policy::SUFFIX)).collect()
        }
        PublishResult::CompileFailed(errors) => {
            let detail = errors.first().map(|first_error| format!(": {}", format_diagnostic(first_error)));
            let error = format!("nothing was changed, because of an error{}", detail.unwrap_or_default());
            let sources = app.runtime.load_sources().await?;
            let diagnostics = EditorDiagnostic::from_diagnostics(errors, &sources.with_overrides(overrides));
            return Err(ConflictBody { error, diagnostics, current: None }.into_error());
        }
    };
    for ReleaseChange { procedure, live } in &changes {
        let audit_action = match live {
            Some(version) => format!("{audit_action} {}", version.as_short()),
            None => audit_action.to_owned(),
        };
        app.record_audit_entry(principal, &audit_action, procedure).await;
    }
    for name in overrides.keys().filter(|name| changes.iter().all(|change| change.procedure != **name)) {
        app.record_audit_entry(principal, "published notes or layout", name).await;
    }
    // Wait until every replica uses the new release, so that any message sent after this response does too.
    tokio::time::sleep(ReleaseRepository::PROPAGATION_DELAY).await;
    Ok(Json(PublishResponse { changes }))
}

#[derive(Serialize, ToSchema)]
struct PublishedVersion {
    version: Version,
    at: Timestamp,
    /// Null if the version came from the workspace's files.
    #[serde(rename = "by")]
    published_by: Option<String>,
    is_live: bool,
    /// The number of conversations with a run that started on this version.
    #[serde(rename = "runs")]
    run_count: usize,
}

/// List the versions that have been live, newest first.
#[utoipa::path(get, path = "/v1/procedures/{name}/versions", tag = "publish",
    responses((status = OK, body = Vec<PublishedVersion>)))]
async fn list_versions(
    State(app): SharedAppState,
    _: ReviewAuth,
    Path(name): Path<String>,
) -> ApiResult<Vec<PublishedVersion>> {
    let sources = app.runtime.load_sources().await?;
    let releases = ReleaseRepository::new(app.runtime.store());
    let Some(release_entry) = sources.release.procedures.get(&name) else {
        // Fails if there is no draft either.
        app.runtime.drafts().get_working_copy(&name).await?;
        return Ok(Json(Vec::new()));
    };
    let mut versions = Vec::new();
    for publication in release_entry.history.iter().rev() {
        versions.push(PublishedVersion {
            version: publication.version.clone(),
            at: publication.at,
            published_by: publication.published_by.clone(),
            is_live: release_entry.live.as_ref() == Some(&publication.version),
            run_count: releases.count_runs(&publication.version).await?,
        });
    }
    Ok(Json(versions))
}

#[derive(Serialize, ToSchema)]
struct VersionSourceView {
    source: String,
    /// The diff from the published text to this one, which is what a rollback to this version would change.
    diff: Vec<DiffLine>,
}

#[utoipa::path(get, operation_id = "read_version", path = "/v1/procedures/{name}/versions/{version}", tag = "publish",
    responses((status = OK, body = VersionSourceView)))]
async fn get_version(
    State(app): SharedAppState,
    _: ReviewAuth,
    Path((name, version)): Path<(String, String)>,
) -> ApiResult<VersionSourceView> {
    let sources = app.runtime.load_sources().await?;
    let release_entry = sources.release.procedures.get(&name);
    let source_hash = release_entry.and_then(|release_entry| release_entry.get_source_hash(&Version(version)));
    let source_hash = source_hash.ok_or(ApiError::VersionSourceNotFound)?;
    let source = ReleaseRepository::new(app.runtime.store()).load_text(source_hash).await?;
    let published_text = app.runtime.drafts().get_working_copy(&name).await?.published_text.unwrap_or_default();
    Ok(Json(run_blocking(move || VersionSourceView { diff: compute_diff(&published_text, &source), source }).await?))
}

#[derive(Deserialize, ToSchema)]
struct RollbackRequest {
    /// Defaults to the version before the live one.
    version: Option<String>,
}

/// Make an earlier version live again, including in the live procedures that call it.
#[utoipa::path(post, operation_id = "roll_back", path = "/v1/procedures/{name}/rollback", tag = "publish",
    responses((status = OK, body = PublishResponse), (status = CONFLICT, body = ConflictBody)))]
async fn roll_back_procedure(
    State(app): SharedAppState,
    PublishAuth(principal): PublishAuth,
    Path(name): Path<String>,
    Json(request): Json<RollbackRequest>,
) -> Result<Json<PublishResponse>, AuthoringError> {
    let result = app.runtime.publisher().roll_back(&name, request.version.as_deref(), &principal.name).await?;
    finish_publish(&app, &principal, result, &SourceOverrides::new(), "rolled back to").await
}

/// Stop offering a procedure. Its runs continue, and other procedures can still call it.
#[utoipa::path(post, operation_id = "unpublish", path = "/v1/procedures/{name}/unpublish", tag = "publish",
    responses((status = OK, body = PublishResponse)))]
async fn unpublish_procedure(
    State(app): SharedAppState,
    PublishAuth(principal): PublishAuth,
    Path(name): Path<String>,
) -> Result<Json<PublishResponse>, AuthoringError> {
    let changes = app.runtime.publisher().unpublish(&name).await?;
    finish_publish(&app, &principal, PublishResult::Done(changes), &SourceOverrides::new(), "unpublished").await
}

#[derive(Serialize, ToSchema)]
struct StopRunsResponse {
    #[serde(rename = "conversations")]
    conversation_count: usize,
}

/// End every run that is on this version or calls it, and notify the customers.
#[utoipa::path(post, path = "/v1/procedures/{name}/versions/{version}/stop-runs", tag = "publish",
    responses((status = OK, body = StopRunsResponse)))]
async fn stop_runs(
    State(app): SharedAppState,
    PublishAuth(principal): PublishAuth,
    Path((name, version)): Path<(String, String)>,
) -> ApiResult<StopRunsResponse> {
    let releases = ReleaseRepository::new(app.runtime.store());
    let conversation_count = releases.stop_runs(&name, &version, app.runtime.channels(), app.runtime.now()).await?;
    app.record_audit_entry(&principal, &format!("stopped the runs on {}", Version(version).as_short()), &name).await;
    Ok(Json(StopRunsResponse { conversation_count }))
}
