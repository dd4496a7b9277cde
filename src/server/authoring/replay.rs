//! Replaying past conversations against a draft.

use std::sync::Arc;

use axum::extract::State;
use serde::{Deserialize, Serialize};
use tramline_compiler::derive_procedure_name;
use tramline_regression::{
    replay::{Recording, ReplayVerdict, replay_recording},
    simulator::SimulatorGraphs,
};
use tramline_runtime::RuntimeError;
use tramline_store::ConversationId;
use tramline_types::trace::TraceEvent;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{
    build_test_target,
    cases::{compile_with_drafts, run_on_thread},
};
use crate::server::{
    ApiRouter, AppState, Right, SharedAppState,
    auth::ReviewAuth,
    extract::{ApiResult, Json, Path},
};

const DEFAULT_CONVERSATION_COUNT: usize = 200;
const MAX_CONVERSATION_COUNT: usize = 2000;
/// The number of recordings held in memory at a time.
const BATCH_SIZE: usize = 25;

pub fn build_routes() -> ApiRouter {
    ApiRouter::new().routes(routes!(replay_draft))
}

#[derive(Deserialize, ToSchema)]
struct ReplayRequest {
    /// Other procedures whose drafts are included with this one.
    #[serde(rename = "with")]
    included_drafts: Option<Vec<String>>,
    /// The number of recent conversations to scan. The default is 200 and the maximum is 2,000.
    #[serde(rename = "last")]
    conversation_count: Option<usize>,
}

#[derive(Default, Serialize, ToSchema)]
struct ReplayResponse {
    /// The number of recent conversations scanned. Only those that entered the procedure were replayed.
    #[serde(rename = "looked_at")]
    scanned_count: usize,
    #[serde(rename = "same")]
    same_count: usize,
    #[serde(rename = "differs")]
    divergences: Vec<DivergenceView>,
    #[serde(rename = "cannot_replay")]
    skipped: Vec<SkippedReplay>,
}

/// The first point at which the draft diverges from one recorded conversation.
#[derive(Serialize, ToSchema)]
struct DivergenceView {
    conversation: ConversationId,
    /// The 1-based turn number.
    turn: usize,
    /// The location of the divergence, in the draft or one of its callees.
    procedure: Option<String>,
    line: Option<usize>,
    /// The recorded behavior, and the draft's. Both can quote a customer, so they are null without the `staff` right.
    recorded: Option<String>,
    draft: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct SkippedReplay {
    conversation: ConversationId,
    turn: usize,
    /// Null without the `staff` right.
    #[serde(rename = "why")]
    reason: Option<String>,
}

impl ReplayResponse {
    fn add_verdict(&mut self, conversation: ConversationId, verdict: ReplayVerdict, is_staff: bool) {
        let redact = |text| is_staff.then_some(text);
        match verdict {
            ReplayVerdict::Same => self.same_count += 1,
            ReplayVerdict::Differs(divergence) => self.divergences.push(DivergenceView {
                conversation,
                turn: divergence.turn,
                procedure: divergence.file.as_deref().map(derive_procedure_name),
                line: divergence.line,
                recorded: redact(divergence.recorded),
                draft: redact(divergence.draft),
            }),
            ReplayVerdict::CannotReplay { turn, reason } => {
                self.skipped.push(SkippedReplay { conversation, turn, reason: redact(reason) });
            }
        }
    }
}

/// Replay recent conversations against the saved draft, using their recorded action results and model responses.
/// Nothing is sent.
#[utoipa::path(post, path = "/v1/procedures/{name}/replay", tag = "publish",
    responses((status = OK, body = ReplayResponse)))]
async fn replay_draft(
    State(app): SharedAppState,
    ReviewAuth(principal): ReviewAuth,
    Path(name): Path<String>,
    Json(request): Json<ReplayRequest>,
) -> ApiResult<ReplayResponse> {
    let draft = Arc::new(compile_with_drafts(&app, &name, &request.included_drafts.unwrap_or_default()).await?);
    let conversation_count =
        request.conversation_count.unwrap_or(DEFAULT_CONVERSATION_COUNT).min(MAX_CONVERSATION_COUNT);
    let recent_ids = app.runtime.conversation_repository().list_recent(conversation_count).await?;
    let mut response = ReplayResponse { scanned_count: recent_ids.len(), ..ReplayResponse::default() };
    for ids in recent_ids.chunks(BATCH_SIZE) {
        let recordings = load_matching_recordings(&app, ids, &name).await?;
        let draft = draft.clone();
        let app = app.clone();
        let replay_future = run_on_thread(async move || {
            let target = build_test_target(&app, &draft);
            let graphs = SimulatorGraphs::new(target.business, draft.procedures.values());
            Vec::from_iter(
                recordings.into_iter().map(|(id, recording)| (id, replay_recording(&recording, target, &graphs))),
            )
        });
        for (id, verdict) in replay_future.await? {
            response.add_verdict(id, verdict, principal.rights.contains(&Right::Staff));
        }
    }
    Ok(Json(response))
}

/// Loads the recordings of the conversations in `ids` that entered the procedure `name`.
async fn load_matching_recordings(
    app: &AppState,
    ids: &[ConversationId],
    name: &str,
) -> Result<Vec<(ConversationId, Recording)>, RuntimeError> {
    let max_turns = app.runtime.business().limits.max_history_turns;
    let mut recordings = Vec::new();
    for id in ids {
        let recording = match Recording::load(app.runtime.store(), app.runtime.channels(), id, max_turns).await {
            Err(RuntimeError::NotFound(_)) => continue,
            result => result?,
        };
        let mut events = recording.turns.iter().flat_map(|turn| &turn.events);
        if events.any(|event| matches!(event, TraceEvent::Step { procedure, .. } if procedure == name)) {
            recordings.push((id.clone(), recording));
        }
    }
    Ok(recordings)
}
