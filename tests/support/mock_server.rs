//! One loopback server that mocks Meta, a shop's API, a model and the hand-off webhook.

use std::{collections::HashMap, sync::Arc, time::Instant};

use axum::{
    Json, Router,
    body::Bytes,
    extract::State,
    http::{HeaderMap, StatusCode, Uri},
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::{net::TcpListener, sync::watch, task::JoinHandle};

use super::{ASYNC_RUNTIME, wait_until};

pub const META_PATH: &str = "/meta/1000/messages";
/// Meta receives typing indicators at `META_PATH`. They are recorded under this path, so that reply counts do not
/// depend on timing.
pub const TYPING_PATH: &str = "/meta/1000/typing";
pub const MODEL_PATH: &str = "/model/chat/completions";
pub const HANDOFF_PATH: &str = "/handoff";

#[derive(Clone, Debug)]
pub struct RecordedRequest {
    pub uri: Uri,
    pub headers: HeaderMap,
    pub body: Value,
    pub bytes: Bytes,
    pub received_at: Instant,
    /// The response status. For a blocked request, the status that is sent once its latch opens.
    pub status: u16,
}

/// How a handler responds to a request.
#[derive(Clone)]
pub enum MockResponse {
    Default,
    Respond(u16, Value),
    /// Sends the default response once the latch is open.
    Block(ResponseLatch),
}

#[derive(Clone, Default)]
pub struct ResponseLatch(watch::Sender<bool>);

type MockHandler = Box<dyn FnMut(&RecordedRequest) -> MockResponse + Send>;

#[derive(Default)]
struct MockServerState {
    requests: Vec<RecordedRequest>,
    handlers: HashMap<String, MockHandler>,
}

pub struct MockServer {
    pub url: String,
    state: Arc<Mutex<MockServerState>>,
    server_task: JoinHandle<std::io::Result<()>>,
}

impl MockServer {
    pub fn start() -> Self {
        let state = Arc::<Mutex<MockServerState>>::default();
        let listener = ASYNC_RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let router = Router::new().fallback(handle_request).with_state(state.clone());
        Self { url, state, server_task: ASYNC_RUNTIME.spawn(axum::serve(listener, router).into_future()) }
    }

    /// Sets the handler for all later requests to `path`.
    pub fn set_handler(&self, path: &str, handler: impl FnMut(&RecordedRequest) -> MockResponse + Send + 'static) {
        self.state.lock().handlers.insert(path.into(), Box::new(handler));
    }

    /// Uses `responses` for the next requests to `path`, and then the default response.
    pub fn queue_responses(&self, path: &str, responses: impl IntoIterator<Item = MockResponse>) {
        let mut responses = responses.into_iter().collect::<Vec<_>>().into_iter();
        self.set_handler(path, move |_| responses.next().unwrap_or(MockResponse::Default));
    }

    /// Blocks the next request to `path` until the returned latch is opened.
    pub fn block_next_request(&self, path: &str) -> ResponseLatch {
        let latch = ResponseLatch::default();
        self.queue_responses(path, [MockResponse::Block(latch.clone())]);
        latch
    }

    pub fn list_requests(&self, path: &str) -> Vec<RecordedRequest> {
        self.state.lock().requests.iter().filter(|request| request.uri.path() == path).cloned().collect()
    }

    /// Waits until `path` has received at least `count` requests.
    #[track_caller]
    pub fn wait_for_requests(&self, path: &str, count: usize) -> Vec<RecordedRequest> {
        wait_until(&format!("{count} requests for {path}"), || {
            Some(self.list_requests(path)).filter(|requests| requests.len() >= count)
        })
    }

    /// Returns the requests for one kind of model call, such as `judge`.
    pub fn list_model_calls(&self, call: &str) -> Vec<RecordedRequest> {
        self.list_requests(MODEL_PATH).into_iter().filter(|request| request.get_model_call_name() == call).collect()
    }
}

impl Drop for MockServer {
    fn drop(&mut self) {
        self.server_task.abort();
    }
}

impl ResponseLatch {
    pub fn open(&self) {
        self.0.send_replace(true);
    }
}

impl RecordedRequest {
    pub fn get_header(&self, name: &str) -> &str {
        self.headers[name].to_str().unwrap()
    }

    pub fn get_model_call_name(&self) -> &str {
        self.body["response_format"]["json_schema"]["name"].as_str().unwrap()
    }

    /// Returns the values that a model call's schema allows for `field`.
    pub fn get_allowed_values(&self, field: &str) -> &Value {
        &self.body["response_format"]["json_schema"]["schema"]["properties"][field]["enum"]
    }
}

impl MockResponse {
    /// Builds a chat completion whose content is `answer`.
    pub fn from_model_answer(answer: Value) -> Self {
        Self::from_model_message(json!({ "content": answer.to_string() }))
    }

    pub fn from_model_message(message: Value) -> Self {
        let usage = json!({ "prompt_tokens": 70, "completion_tokens": 5 });
        Self::Respond(200, json!({ "choices": [{ "message": message, "finish_reason": "stop" }], "usage": usage }))
    }

    /// Builds a Meta API error with `code`.
    pub fn from_meta_error(code: u32) -> Self {
        Self::Respond(400, json!({ "error": { "code": code, "message": "refused" } }))
    }
}

async fn handle_request(
    State(state): State<Arc<Mutex<MockServerState>>>,
    uri: Uri,
    headers: HeaderMap,
    bytes: Bytes,
) -> (StatusCode, Json<Value>) {
    let body: Value = serde_json::from_slice(&bytes).unwrap_or_default();
    let uri = if uri == META_PATH && body["status"] == "read" { Uri::from_static(TYPING_PATH) } else { uri };
    let mut request = RecordedRequest { uri, headers, body, bytes, received_at: Instant::now(), status: 0 };
    let mock_response;
    let (status, response_body) = {
        let mut state = state.lock();
        mock_response = match state.handlers.get_mut(request.uri.path()) {
            Some(handler) => handler(&request),
            None => MockResponse::Default,
        };
        let (status, body) = match &mock_response {
            MockResponse::Respond(status, body) => (*status, body.clone()),
            MockResponse::Default | MockResponse::Block(_) => build_default_response(&request),
        };
        request.status = status;
        state.requests.push(request);
        (status, body)
    };
    if let MockResponse::Block(latch) = mock_response {
        drop(latch.0.subscribe().wait_for(|is_open| *is_open).await);
    }
    (StatusCode::from_u16(status).unwrap(), Json(response_body))
}

fn build_default_response(request: &RecordedRequest) -> (u16, Value) {
    let body = match request.uri.path() {
        META_PATH => json!({ "messages": [{ "id": "wamid.out" }] }),
        HANDOFF_PATH | TYPING_PATH => json!({}),
        "/shop/orders" => {
            json!([
                { "id": "A1", "item": "Boston fern", "total": 18.5 },
                { "id": "A2", "item": "Clay pot", "total": 7 },
            ])
        }
        "/shop/stock" => json!(4217),
        "/shop/account" => json!({ "id": "C-1" }),
        "/shop/refunds" => json!({ "id": "R-1" }),
        "/shop/gifts" => json!({ "id": "G-1" }),
        _ => return (404, json!({})),
    };
    (200, body)
}
