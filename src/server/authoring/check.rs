//! Routes for compiling as an author types, and for the command palette.

use axum::extract::State;
use serde::{Deserialize, Serialize};
use tramline_compiler::{
    Diagnostic, Severity, derive_procedure_name,
    editor::{CursorQuery, PaletteEntry, ProcedureOutline, QuickFix, VariableInScope, build_palette},
};
use tramline_runtime::authoring::{SourceOverlay, run_blocking};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::load_source_overrides;
use crate::server::{
    ApiRouter, SharedAppState,
    auth::ReviewAuth,
    extract::{ApiResult, Json, Path},
};

pub fn build_routes() -> ApiRouter {
    ApiRouter::new().routes(routes!(check_procedure)).routes(routes!(get_palette))
}

#[derive(Deserialize, ToSchema)]
struct CheckRequest {
    /// Defaults to the saved text.
    source: Option<String>,
    /// The 1-based line for which to list the variables in scope.
    line: Option<usize>,
    /// Other procedures whose drafts are used in place of their published texts.
    #[serde(rename = "with")]
    included_drafts: Option<Vec<String>>,
}

#[derive(Serialize, ToSchema)]
struct CheckResponse {
    #[serde(rename = "problems")]
    diagnostics: Vec<EditorDiagnostic>,
    /// Null while there is an error.
    outline: Option<ProcedureOutline>,
    variables: Vec<VariableInScope>,
}

#[derive(Serialize, ToSchema)]
pub struct EditorDiagnostic {
    /// The procedure that contains the diagnostic. This can be a callee of the checked procedure.
    procedure: String,
    severity: Severity,
    code: String,
    message: String,
    help: Option<String>,
    line: usize,
    step: Option<u32>,
    branch: Option<String>,
    /// The offset from the start of the text in UTF-16 code units, as in JavaScript.
    from: usize,
    to: usize,
    fix: Option<TextEdit>,
}

/// `from` and `to` are UTF-16 offsets, as in a diagnostic.
#[derive(Serialize, ToSchema)]
struct TextEdit {
    from: usize,
    to: usize,
    insert: String,
}

struct SourceLine<'t> {
    /// The offset of the line's start in the document.
    utf16_offset: usize,
    text: &'t str,
}

impl SourceLine<'_> {
    /// Returns the document offset of the 1-based `column`, which counts characters after any byte order mark.
    fn get_utf16_offset(&self, column: usize) -> usize {
        let bom_length = usize::from(self.text.starts_with('\u{feff}'));
        let preceding_characters = self.text.chars().take((column + bom_length).saturating_sub(1));
        self.utf16_offset + preceding_characters.map(char::len_utf16).sum::<usize>()
    }
}

impl EditorDiagnostic {
    /// `diagnostics` must be grouped by document, and ordered by line within each.
    pub fn from_diagnostics(diagnostics: Vec<Diagnostic>, sources: &SourceOverlay) -> Vec<Self> {
        let mut editor_diagnostics = Vec::new();
        for file_diagnostics in diagnostics.chunk_by(|left, right| left.file == right.file) {
            let procedure = derive_procedure_name(&file_diagnostics[0].file);
            let text = sources.get(&procedure).map_or("", |document| &document.source.text);
            let mut lines = Vec::new();
            let mut utf16_offset = 0;
            for line in text.split_inclusive('\n') {
                lines.push(SourceLine { utf16_offset, text: line });
                utf16_offset += line.encode_utf16().count();
            }
            let end_of_text = SourceLine { utf16_offset, text: "" };
            for diagnostic in file_diagnostics {
                let line = lines.get(diagnostic.line.saturating_sub(1)).unwrap_or(&end_of_text);
                editor_diagnostics.push(Self::new(diagnostic, &procedure, line));
            }
        }
        editor_diagnostics
    }

    fn new(diagnostic: &Diagnostic, procedure: &str, line: &SourceLine) -> Self {
        let fix = QuickFix::from_diagnostic(diagnostic, line.text);
        Self {
            procedure: procedure.to_owned(),
            severity: diagnostic.severity,
            code: diagnostic.code.to_owned(),
            message: diagnostic.message.clone(),
            help: diagnostic.help.clone(),
            line: diagnostic.line,
            step: diagnostic.step,
            branch: diagnostic.branch.clone(),
            from: line.get_utf16_offset(diagnostic.column),
            to: line.get_utf16_offset(diagnostic.column + diagnostic.width),
            fix: fix.map(|fix| TextEdit {
                from: line.get_utf16_offset(fix.column),
                to: line.get_utf16_offset(fix.column + fix.width),
                insert: fix.text,
            }),
        }
    }
}

/// Compile a text against the published procedures. Nothing is stored.
#[utoipa::path(post, path = "/v1/procedures/{name}/check", tag = "editor",
    responses((status = OK, body = CheckResponse)))]
async fn check_procedure(
    State(app): SharedAppState,
    _: ReviewAuth,
    Path(name): Path<String>,
    Json(request): Json<CheckRequest>,
) -> ApiResult<CheckResponse> {
    let overrides =
        load_source_overrides(&app, &name, request.source, &request.included_drafts.unwrap_or_default()).await?;
    let sources = app.runtime.load_sources().await?;
    let task = run_blocking(move || {
        let overlay = sources.with_overrides(&overrides);
        let mut cursor = request.line.map(|line| CursorQuery { procedure: name.clone(), line, variables: Vec::new() });
        let (procedures, mut diagnostics) = overlay.compile([name.clone()], cursor.as_mut());
        let outline = procedures.get(&name).map(|procedure| ProcedureOutline::new(procedure, &procedures));
        let is_in_procedure = |diagnostic: &Diagnostic| derive_procedure_name(&diagnostic.file) == name;
        let has_only_external_errors = outline.is_none()
            && !diagnostics.iter().any(|diagnostic| is_in_procedure(diagnostic) && diagnostic.is_error());
        diagnostics
            .retain(|diagnostic| is_in_procedure(diagnostic) || (has_only_external_errors && diagnostic.is_error()));
        let variables = cursor.map(|cursor| cursor.variables).unwrap_or_default();
        CheckResponse { diagnostics: EditorDiagnostic::from_diagnostics(diagnostics, &overlay), outline, variables }
    });
    Ok(Json(task.await?))
}

/// List the commands that can follow a `/`.
#[utoipa::path(get, operation_id = "read_palette", path = "/v1/palette", tag = "editor",
    responses((status = OK, body = Vec<PaletteEntry>)))]
async fn get_palette(State(app): SharedAppState, _: ReviewAuth) -> ApiResult<Vec<PaletteEntry>> {
    let sources = app.runtime.load_sources().await?;
    Ok(Json(build_palette(
        &sources.catalog,
        sources.documents.iter().map(|(name, document)| (name.as_str(), &document.summary)),
    )))
}
