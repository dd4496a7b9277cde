//! A mock HTTP server that returns one task's recorded responses, and records each call that it receives.

use std::sync::Arc;

use axum::{
    Json, Router,
    extract::{Path, State},
    http::StatusCode,
    routing::post,
};
use parking_lot::Mutex;
use serde_json::{Map, Value, json};
use tokio::net::TcpListener;

use crate::{
    SopResult,
    data::{SopRecordedCall, SopToolCall},
};

pub struct SopMockServer {
    pub url: String,
    state: Arc<Mutex<SopMockState>>,
}

#[derive(Default)]
struct SopMockState {
    replay: Arc<Vec<SopRecordedCall>>,
    calls: Vec<SopToolCall>,
}

impl SopMockServer {
    pub async fn start() -> SopResult<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let state = Arc::<Mutex<SopMockState>>::default();
        let url = format!("http://{}", listener.local_addr()?);
        let router = Router::new().route("/{tool}", post(handle_tool_call)).with_state(state.clone());
        tokio::spawn(axum::serve(listener, router).into_future());
        Ok(Self { url, state })
    }

    /// Serves `replay` while awaiting `future`. Returns the future's output and the calls that it made.
    pub async fn run_with_replay<T>(
        &self,
        replay: &Arc<Vec<SopRecordedCall>>,
        future: impl Future<Output = T>,
    ) -> (T, Vec<SopToolCall>) {
        self.state.lock().replay = replay.clone();
        let output = future.await;
        (output, std::mem::take(&mut self.state.lock().calls))
    }
}

async fn handle_tool_call(
    State(state): State<Arc<Mutex<SopMockState>>>,
    Path(tool): Path<String>,
    Json(args): Json<Map<String, Value>>,
) -> (StatusCode, Json<Value>) {
    let mut state = state.lock();
    let call = SopToolCall { tool, args };
    let (status, body) = match call.find_recorded_call(&state.replay) {
        Some(SopRecordedCall { error: Some(error), .. }) => {
            (StatusCode::UNPROCESSABLE_ENTITY, json!({ "error": error }))
        }
        Some(SopRecordedCall { result, .. }) => (StatusCode::OK, result.clone()),
        None => (StatusCode::NOT_FOUND, Value::Null),
    };
    state.calls.push(call);
    (status, Json(body))
}
