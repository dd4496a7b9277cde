//! Reading and replacing the stored phrasings of unquoted text.

use std::collections::BTreeSet;

use axum::extract::State;
use serde::{Deserialize, Serialize};
use tramline_runtime::authoring::{PhrasingRecord, SourceOverrides, run_blocking};
use tramline_types::graph::{Node, Op};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use crate::server::{
    ApiError, ApiRouter, AppState, SharedAppState,
    auth::{PublishAuth, ReviewAuth},
    extract::{ApiResult, Json, Path, Query},
};

pub fn build_routes() -> ApiRouter {
    ApiRouter::new().routes(routes!(list_phrasings)).routes(routes!(replace_phrasing))
}

#[derive(Deserialize, IntoParams)]
struct PhrasingQuery {
    /// Restricts the list to the texts in this procedure's published version or draft.
    procedure: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct PhrasingView {
    key: String,
    /// The text as the author wrote it.
    text: String,
    language: String,
    phrasing: String,
}

impl PhrasingView {
    fn new(key: String, PhrasingRecord { text, language, phrasing, .. }: PhrasingRecord) -> Self {
        Self { key, text, language, phrasing }
    }
}

/// List the stored phrasings. A text is phrased when a customer or a trial first reaches it.
#[utoipa::path(get, path = "/v1/phrasings", tag = "editor", params(PhrasingQuery),
    responses((status = OK, body = Vec<PhrasingView>)))]
async fn list_phrasings(
    State(app): SharedAppState,
    _: ReviewAuth,
    Query(query): Query<PhrasingQuery>,
) -> ApiResult<Vec<PhrasingView>> {
    let records = app.runtime.phrasings().list_phrasings().await?;
    let mut phrasings: Vec<_> = records.into_iter().map(|(key, record)| PhrasingView::new(key, record)).collect();
    if let Some(name) = query.procedure {
        let templates = collect_unquoted_templates(&app, name).await?;
        phrasings.retain(|view| templates.contains(&view.text));
    }
    phrasings.sort_by(|left, right| (&left.text, &left.language).cmp(&(&right.text, &right.language)));
    Ok(Json(phrasings))
}

async fn collect_unquoted_templates(app: &AppState, name: String) -> Result<BTreeSet<String>, ApiError> {
    let working_copy = app.runtime.drafts().get_working_copy(&name).await?;
    let sources = app.runtime.load_sources().await?;
    let task = run_blocking(move || {
        let mut templates = BTreeSet::new();
        for text in working_copy.published_text.into_iter().chain(working_copy.draft.map(|draft| draft.text)) {
            let (procedures, _) =
                sources.with_overrides(&SourceOverrides::from([(name.clone(), text)])).compile([name.clone()], None);
            let Some(procedure) = procedures.get(&name) else { continue };
            for node in &procedure.graph.nodes {
                let Node::Instruction { ops, .. } = node else { continue };
                let say_ops = ops.iter().flat_map(|op| match op {
                    Op::Say(say_op) => std::slice::from_ref(say_op),
                    Op::Ask(ask) => &ask.question,
                    _ => &[],
                });
                templates.extend(say_ops.filter(|say_op| !say_op.is_quoted).map(|say_op| say_op.template.to_string()));
            }
        }
        templates
    });
    Ok(task.await?)
}

#[derive(Deserialize, ToSchema)]
struct UpdatePhrasingRequest {
    phrasing: String,
}

/// Replace a phrasing. It is validated like a model's phrasing, and takes effect without a publish.
#[utoipa::path(put, path = "/v1/phrasings/{key}", tag = "editor", responses((status = OK, body = PhrasingView)))]
async fn replace_phrasing(
    State(app): SharedAppState,
    PublishAuth(principal): PublishAuth,
    Path(key): Path<String>,
    Json(request): Json<UpdatePhrasingRequest>,
) -> ApiResult<PhrasingView> {
    let record = app.runtime.phrasings().replace_phrasing(&key, request.phrasing.trim()).await?;
    app.record_audit_entry(&principal, "replaced a phrasing", &record.text).await;
    Ok(Json(PhrasingView::new(key, record)))
}
