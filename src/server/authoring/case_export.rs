//! Routes for exporting a trial or a customer's conversation as a regression case, and for saving the case.

use axum::extract::State;
use serde::{Deserialize, Serialize};
use tramline_compiler::SourceFile;
use tramline_regression::{
    RunnerOptions,
    export::{MAX_EXPORTED_TURNS, export_case},
};
use tramline_runtime::authoring::{SavedCase, SavedCaseRepository, normalize_text, validate_name};
use tramline_store::ConversationId;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{
    build_test_target,
    cases::{CaseResult, compile_with_drafts, load_suite, run_on_thread},
};
use crate::server::{
    ApiRouter, SharedAppState,
    auth::{EditAuth, ReviewAuth, StaffAuth},
    error::RequestError,
    extract::{ApiResult, Json, Path},
};

const MAX_CASE_BYTES: usize = 256 << 10;

pub fn build_routes() -> ApiRouter {
    ApiRouter::new()
        .routes(routes!(export_trial_case))
        .routes(routes!(export_conversation_case))
        .routes(routes!(save_case))
}

#[derive(Serialize, ToSchema)]
struct ExportCaseResponse {
    /// Personal values are replaced with pseudonyms. Show the text for review and editing before saving it.
    text: String,
}

/// Export this trial as a case with blank expectations. Nothing is saved.
#[utoipa::path(get, operation_id = "case_of_trial", path = "/v1/trials/{id}/case", tag = "try",
    responses((status = OK, body = ExportCaseResponse)))]
async fn export_trial_case(
    State(app): SharedAppState,
    ReviewAuth(principal): ReviewAuth,
    Path(id): Path<String>,
) -> ApiResult<ExportCaseResponse> {
    let trial = app.runtime.trials().get_trial(&id, &principal.name).await?;
    let compiled = app.runtime.publisher().plan_publish(&trial.texts).await?.compiled;
    let export_future = run_on_thread(async move || {
        let target = build_test_target(&app, &compiled);
        let turns = Vec::from_iter(trial.turns.into_iter().map(|turn| turn.trace));
        export_case(&turns, &trial.customer, target)
    });
    Ok(Json(ExportCaseResponse { text: export_future.await?.ok_or(RequestError::NoRunToExport)? }))
}

/// Export this conversation as a case. Expectations are left blank, because the recorded behavior may be the bug.
#[utoipa::path(get, operation_id = "case_of_conversation", path = "/v1/conversations/{id}/case", tag = "conversations",
    responses((status = OK, body = ExportCaseResponse)))]
async fn export_conversation_case(
    State(app): SharedAppState,
    _: StaffAuth,
    Path(id): Path<String>,
) -> ApiResult<ExportCaseResponse> {
    let exported = app.runtime.conversation_repository().export(&ConversationId(id), MAX_EXPORTED_TURNS).await?;
    let compiled = app.runtime.publisher().plan_publish(&Default::default()).await?.compiled;
    let export_future = run_on_thread(async move || {
        export_case(&exported.turns, &exported.conversation.customer, build_test_target(&app, &compiled))
    });
    Ok(Json(ExportCaseResponse { text: export_future.await?.ok_or(RequestError::NoRunToExport)? }))
}

#[derive(Deserialize, ToSchema)]
struct SaveCaseRequest {
    /// `Late refund` becomes the file `regression/late_refund.txt`.
    name: String,
    text: String,
    /// The procedure whose saved draft the case runs against. Defaults to the published procedures.
    procedure: Option<String>,
    #[serde(rename = "with")]
    included_drafts: Option<Vec<String>>,
}

#[derive(Serialize, ToSchema)]
struct SaveCaseResponse {
    name: String,
    results: Vec<CaseResult>,
}

/// Save a case and run it. A failing case is saved, and a malformed one is rejected.
#[utoipa::path(post, path = "/v1/cases", tag = "try", responses((status = OK, body = SaveCaseResponse)))]
async fn save_case(
    State(app): SharedAppState,
    EditAuth(principal): EditAuth,
    Json(request): Json<SaveCaseRequest>,
) -> ApiResult<SaveCaseResponse> {
    let name = validate_name(request.name.trim())?;
    let text = normalize_text(&request.text);
    let path = SavedCaseRepository::get_file_path(&name);
    if text.len() > MAX_CASE_BYTES {
        return Err(RequestError::CaseTooLarge { max_bytes: MAX_CASE_BYTES }.into());
    }
    if name == "setup" || app.workspace_directory.join(&path).exists() {
        return Err(RequestError::CaseNameTaken { path }.into());
    }
    let compiled = match &request.procedure {
        Some(procedure) => compile_with_drafts(&app, procedure, &request.included_drafts.unwrap_or_default()).await?,
        None => app.runtime.publisher().plan_publish(&Default::default()).await?.compiled,
    };

    let source = SourceFile { path, text: text.clone() };
    let thread_app = app.clone();
    let run_future = run_on_thread(async move || {
        let target = build_test_target(&thread_app, &compiled);
        let case_path = source.path.clone();
        let mut suite = load_suite(&thread_app.workspace_directory, vec![source], target);
        suite.cases.retain(|case| case.file == case_path);
        suite.diagnostics.retain(|diagnostic| diagnostic.file == case_path);
        suite.run(target, &RunnerOptions::default(), |_| {}).await
    });
    let report = run_future.await?;
    if let Some(diagnostic) =
        report.diagnostics.iter().chain(report.cases.iter().flat_map(|case| &case.diagnostics)).next()
    {
        return Err(RequestError::InvalidCase(Box::new(diagnostic.clone())).into());
    }
    let results: Vec<CaseResult> = report.cases.into_iter().map(CaseResult::new).collect();
    if results.is_empty() {
        return Err(RequestError::NoCaseHeader.into());
    }
    let case = SavedCase { text, saved_by: principal.name.clone(), saved_at: app.runtime.now() };
    SavedCaseRepository::new(app.runtime.store()).add(&name, case).await?;
    app.record_audit_entry(&principal, "saved a case", &name).await;
    Ok(Json(SaveCaseResponse { name, results }))
}
