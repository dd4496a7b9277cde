//! Routes for writing, trying and publishing procedures.

mod case_export;
mod cases;
mod check;
mod drafts;
mod phrasings;
mod publish;
mod replay;
mod trials;

use axum::{
    http::StatusCode,
    response::{IntoResponse, Response},
};
use serde::Serialize;
use tramline_compiler::CompileOutput;
use tramline_regression::TestTarget;
use tramline_runtime::authoring::{SourceOverrides, validate_name};
use utoipa::ToSchema;

use super::{ApiError, ApiRouter, AppState, error::RequestError, extract::Json};

/// The maximum number of other drafts that one request can include.
const MAX_INCLUDED_DRAFTS: usize = 100;

pub fn build_routes() -> ApiRouter {
    ApiRouter::new()
        .merge(drafts::build_routes())
        .merge(check::build_routes())
        .merge(publish::build_routes())
        .merge(trials::build_routes())
        .merge(phrasings::build_routes())
        .merge(cases::build_routes())
        .merge(case_export::build_routes())
        .merge(replay::build_routes())
}

/// An API error, or a conflict with the data that the client needs to resolve it.
enum AuthoringError {
    Api(ApiError),
    Conflict(Box<ConflictBody>),
}

#[derive(Default, Serialize, ToSchema)]
struct ConflictBody {
    error: String,
    /// The current text, if the conflict is with someone else's change.
    current: Option<drafts::ProcedureSourceView>,
    /// The compile errors, if compilation failed.
    #[serde(rename = "problems")]
    diagnostics: Vec<check::EditorDiagnostic>,
}

impl<T: Into<ApiError>> From<T> for AuthoringError {
    fn from(error: T) -> Self {
        Self::Api(error.into())
    }
}

impl ConflictBody {
    fn into_error(self) -> AuthoringError {
        AuthoringError::Conflict(Box::new(self))
    }
}

impl IntoResponse for AuthoringError {
    fn into_response(self) -> Response {
        match self {
            Self::Api(error) => error.into_response(),
            Self::Conflict(conflict) => (StatusCode::CONFLICT, Json(conflict)).into_response(),
        }
    }
}

/// Returns the source of procedure `name` (`source` if present, otherwise the saved text) and the saved drafts of
/// `included_drafts`.
async fn load_source_overrides(
    app: &AppState,
    name: &str,
    source: Option<String>,
    included_drafts: &[String],
) -> Result<SourceOverrides, ApiError> {
    validate_draft_count(included_drafts.len())?;
    let mut overrides = SourceOverrides::new();
    for draft_name in included_drafts {
        overrides
            .insert(draft_name.clone(), app.runtime.drafts().get_working_copy(draft_name).await?.get_text().to_owned());
    }
    let source = match source {
        Some(source) => {
            if !app.runtime.load_sources().await?.documents.contains_key(name) && validate_name(name)? != name {
                return Err(ApiError::ProcedureNotFound { name: name.to_owned() });
            }
            source
        }
        None => app.runtime.drafts().get_working_copy(name).await?.get_text().to_owned(),
    };
    overrides.insert(name.to_owned(), source);
    Ok(overrides)
}

fn build_test_target<'a>(app: &'a AppState, compiled: &'a CompileOutput) -> TestTarget<'a> {
    TestTarget { compiled, business: app.runtime.business(), channels: app.runtime.channels() }
}

fn validate_draft_count(included_draft_count: usize) -> Result<(), RequestError> {
    if included_draft_count > MAX_INCLUDED_DRAFTS {
        return Err(RequestError::TooManyDrafts { max_count: MAX_INCLUDED_DRAFTS });
    }
    Ok(())
}
