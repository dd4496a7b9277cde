//! Routes for testing a draft against the regression cases, and for the cases saved in the console.

use axum::{extract::State, http::StatusCode};
use jiff::Timestamp;
use serde::Serialize;
use tokio::sync::Semaphore;
use tramline_compiler::{CompileOutput, SourceFile};
use tramline_regression::{
    CaseSuite, RunnerOptions, SuiteReport, TestTarget,
    report::{CaseReport, CaseReportStatus},
};
use tramline_runtime::authoring::SavedCaseRepository;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{build_test_target, load_source_overrides, publish::IncludedDrafts};
use crate::server::{
    ApiError, ApiRouter, AppState, SharedAppState,
    auth::{EditAuth, ReviewAuth},
    error::{InternalError, RequestError, format_diagnostic},
    extract::{ApiResult, Json, Path},
};

/// Limits tests and replays to one core in total. They run off the thread that processes turns.
static TEST_PERMITS: Semaphore = Semaphore::const_new(1);

pub fn build_routes() -> ApiRouter {
    ApiRouter::new().routes(routes!(test_draft)).routes(routes!(list_cases)).routes(routes!(remove_case))
}

#[derive(Serialize, ToSchema)]
struct TestResults {
    /// Cases that did not pass come first.
    cases: Vec<CaseResult>,
    /// Errors that belong to no single case.
    #[serde(rename = "problems")]
    diagnostics: Vec<String>,
    /// The steps and branches of this procedure that are on no passing case's expected path.
    uncovered: Vec<UncoveredPoint>,
}

#[derive(Serialize, ToSchema)]
pub struct CaseResult {
    file: String,
    name: String,
    status: CaseStatus,
    failures: Vec<CaseFailure>,
}

#[derive(PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum CaseStatus {
    Passed,
    Failed,
    /// The case has a syntax error, or names a step, action or variable that the draft lacks.
    Malformed,
}

#[derive(Serialize, ToSchema)]
struct CaseFailure {
    /// The line number in the case's file.
    line: usize,
    message: String,
    expected: Option<String>,
    actual: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct UncoveredPoint {
    step: u32,
    line: usize,
    text: String,
}

impl TestResults {
    fn new(report: SuiteReport, name: &str) -> Self {
        let uncovered_points = report.coverage.iter_uncovered().filter(|(procedure, _)| *procedure == name);
        let uncovered = uncovered_points
            .map(|(_, point)| UncoveredPoint { step: point.step, line: point.line, text: point.text.clone() })
            .collect();
        let mut cases: Vec<CaseResult> = report.cases.into_iter().map(CaseResult::new).collect();
        cases.sort_by_key(|case| case.status == CaseStatus::Passed);
        Self { cases, diagnostics: report.diagnostics.iter().map(format_diagnostic).collect(), uncovered }
    }
}

impl CaseResult {
    pub fn new(CaseReport { file, name, status, diagnostics, runs, .. }: CaseReport) -> Self {
        let parse_failures = diagnostics.into_iter().map(|diagnostic| CaseFailure {
            line: diagnostic.line,
            message: diagnostic.message,
            expected: None,
            actual: None,
        });
        let assertion_failures = runs.into_iter().flat_map(|run| run.failures).map(|failure| CaseFailure {
            line: failure.line,
            message: failure.message,
            expected: failure.expected,
            actual: failure.actual,
        });
        let status = match status {
            CaseReportStatus::Passed => CaseStatus::Passed,
            CaseReportStatus::Malformed => CaseStatus::Malformed,
            _ => CaseStatus::Failed,
        };
        Self { file, name, status, failures: parse_failures.chain(assertion_failures).collect() }
    }
}

/// Compiles every procedure as if the drafts of `name` and `included_drafts` were published.
pub async fn compile_with_drafts(
    app: &AppState,
    name: &str,
    included_drafts: &[String],
) -> Result<CompileOutput, ApiError> {
    let overrides = load_source_overrides(app, name, None, included_drafts).await?;
    let plan = app.runtime.publisher().plan_publish(&overrides).await?;
    if let Some(error) = plan.errors.first() {
        return Err(RequestError::InvalidDraft(Box::new(error.clone())).into());
    }
    Ok(plan.compiled)
}

/// Loads the workspace's cases, plus those `saved_cases` that are not yet among its files.
pub fn load_suite(directory: &std::path::Path, mut saved_cases: Vec<SourceFile>, target: TestTarget) -> CaseSuite {
    let mut read_errors = Vec::new();
    let files = tramline_workspace::read_source_files(
        directory,
        tramline_regression::CASES_DIRECTORY,
        &["txt"],
        &mut read_errors,
    );
    saved_cases.retain(|case| files.iter().all(|file| file.path != case.path));
    let mut suite = CaseSuite::parse([files, saved_cases].concat(), target);
    suite.diagnostics.append(&mut read_errors);
    suite
}

/// Runs a CPU-bound asynchronous `operation` on a dedicated thread.
pub async fn run_on_thread<T: Send + 'static>(
    operation: impl AsyncFnOnce() -> T + Send + 'static,
) -> Result<T, InternalError> {
    let permit = TEST_PERMITS.acquire().await;
    let task = tokio::task::spawn_blocking(move || {
        let _permit = permit;
        tokio::runtime::Builder::new_current_thread().enable_all().build().map(|runtime| runtime.block_on(operation()))
    });
    task.await?.map_err(InternalError::AsyncRuntime)
}

/// Run the workspace's cases and the saved ones against the saved draft. No action or model is called.
#[utoipa::path(post, path = "/v1/procedures/{name}/test", tag = "publish",
    responses((status = OK, body = TestResults)))]
async fn test_draft(
    State(app): SharedAppState,
    _: ReviewAuth,
    Path(name): Path<String>,
    Json(request): Json<IncludedDrafts>,
) -> ApiResult<TestResults> {
    let compiled = compile_with_drafts(&app, &name, &request.included_drafts.unwrap_or_default()).await?;
    let saved_cases = SavedCaseRepository::new(app.runtime.store()).list_source_files().await?;

    let test_future = run_on_thread(async move || {
        let target = build_test_target(&app, &compiled);
        let suite = load_suite(&app.workspace_directory, saved_cases, target);
        TestResults::new(suite.run(target, &RunnerOptions::default(), |_| {}).await, &name)
    });
    Ok(Json(test_future.await?))
}

#[derive(Serialize, ToSchema)]
pub struct SavedCaseView {
    pub name: String,
    pub text: String,
    pub saved_by: String,
    pub saved_at: Timestamp,
}

/// List the cases that were saved in the console and are not yet in the workspace's files.
#[utoipa::path(get, path = "/v1/cases", tag = "try", responses((status = OK, body = Vec<SavedCaseView>)))]
async fn list_cases(State(app): SharedAppState, _: ReviewAuth) -> ApiResult<Vec<SavedCaseView>> {
    let cases = SavedCaseRepository::new(app.runtime.store()).list().await?;
    let views = cases.into_iter().map(|(name, case)| SavedCaseView {
        name,
        text: case.text,
        saved_by: case.saved_by,
        saved_at: case.saved_at,
    });
    Ok(Json(views.collect()))
}

#[utoipa::path(delete, path = "/v1/cases/{name}", tag = "try", responses((status = NO_CONTENT)))]
async fn remove_case(
    State(app): SharedAppState,
    EditAuth(principal): EditAuth,
    Path(name): Path<String>,
) -> Result<StatusCode, ApiError> {
    SavedCaseRepository::new(app.runtime.store()).remove(&name).await?;
    app.record_audit_entry(&principal, "removed a case", &name).await;
    Ok(StatusCode::NO_CONTENT)
}
