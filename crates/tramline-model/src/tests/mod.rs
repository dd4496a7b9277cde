//! Tests the model calls over loopback HTTP, against a mock server with scripted responses.

mod answers;
mod errors;
mod phrasing;

use std::sync::Arc;

use axum::{
    Router,
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
    routing::post,
};
use parking_lot::Mutex;
use tramline_types::model_call::{JudgeRequest, JudgeResult};

use super::*;

#[derive(Clone)]
enum MockModelResponse {
    Body(String),
    Status(u16, &'static str, &'static str),
    Hang,
    /// Responds only after all requests have reached the barrier.
    Barrier(Arc<tokio::sync::Barrier>),
}

fn build_answer_response(content: Json) -> MockModelResponse {
    build_choice_response(json!({ "message": { "content": content.to_string() }, "finish_reason": "stop" }))
}

fn build_choice_response(choice: Json) -> MockModelResponse {
    MockModelResponse::Body(
        json!({ "choices": [choice], "usage": { "prompt_tokens": 70, "completion_tokens": 5 } }).to_string(),
    )
}

async fn send_mock_response(response: MockModelResponse) -> Response {
    match response {
        MockModelResponse::Body(body) => body.into_response(),
        MockModelResponse::Status(status, retry_after, body) => {
            (StatusCode::from_u16(status).unwrap(), [("retry-after", retry_after)], body).into_response()
        }
        MockModelResponse::Hang => std::future::pending().await,
        MockModelResponse::Barrier(barrier) => {
            barrier.wait().await;
            Box::pin(send_mock_response(build_answer_response(json!({ "verdict": "none" })))).await
        }
    }
}

struct MockModelServer {
    config: ModelConfig,
    requests: Arc<Mutex<Vec<Json>>>,
}

impl MockModelServer {
    /// The last of `responses` is repeated indefinitely.
    async fn start(responses: Vec<MockModelResponse>) -> Self {
        let requests = Arc::<Mutex<Vec<Json>>>::default();
        let recorded_requests = requests.clone();
        let handler = move |headers: HeaderMap, axum::Json(request): axum::Json<Json>| {
            assert_eq!(headers["authorization"], "Bearer key-1");
            let mut recorded_requests = recorded_requests.lock();
            recorded_requests.push(request);
            send_mock_response(responses[recorded_requests.len().min(responses.len()) - 1].clone())
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let config = ModelConfig {
            name: "scripted".into(),
            base_url: format!("http://{}/v1/", listener.local_addr().unwrap()),
            api_key: Some("key-1".into()),
            timeout: Duration::from_secs(60),
            parameters: ModelParameters::default(),
            prompts: read_default_prompts(),
        };
        tokio::spawn(axum::serve(listener, Router::new().route("/v1/chat/completions", post(handler))).into_future());
        Self { config, requests }
    }

    /// Starts a server that returns each of `answers` in order, as the only `field` of an object.
    async fn start_with_answers(field: &str, answers: impl IntoIterator<Item = Json>) -> (Self, ModelClient) {
        let server =
            Self::start(answers.into_iter().map(|answer| build_answer_response(json!({ field: answer }))).collect())
                .await;
        let model = server.build_client();
        (server, model)
    }

    fn build_client(&self) -> ModelClient {
        ModelClient::new(self.config.clone()).unwrap()
    }

    fn count_requests(&self) -> usize {
        self.requests.lock().len()
    }

    fn get_last_request(&self) -> Json {
        self.requests.lock().last().unwrap().clone()
    }

    fn get_last_user_prompt(&self) -> String {
        self.get_last_request()["messages"][1]["content"].as_str().unwrap().into()
    }

    fn get_last_field_schema(&self, field: &str) -> Json {
        self.get_last_request()["response_format"]["json_schema"]["schema"]["properties"][field].clone()
    }
}

fn build_judge_request() -> JudgeRequest {
    JudgeRequest {
        sentences: vec!["@reason is about damage".into(), "@reason is about size".into()],
        facts: vec![("reason".into(), "it is cracked".into())],
        messages: vec![],
    }
}

#[tokio::test]
async fn default_request_is_strict_and_compatible_with_reasoning_models() {
    let (mut server, model) = MockModelServer::start_with_answers("verdict", [json!("2. @reason is about size")]).await;
    let ModelResponse { answer, usage } = model.judge(&build_judge_request()).await;
    assert_eq!((answer, usage.is_sent, usage.tokens_in, usage.tokens_out), (JudgeResult::Holds(1), true, 70, 5));
    let request = server.get_last_request();
    let fields: Vec<_> = request.as_object().unwrap().keys().collect();
    assert_eq!(fields, ["model", "messages", "response_format", "max_completion_tokens"]);
    let format = &request["response_format"]["json_schema"];
    assert_eq!((&format["strict"], &format["schema"]["additionalProperties"]), (&json!(true), &json!(false)));

    server.config.parameters =
        toml::from_str("temperature = 0\ntoken_cap = 64\ntoken_cap_field = 'max_tokens'").unwrap();
    server.config.prompts.insert("judge".into(), "\u{feff}Be\r\nfair.\r\n".into());
    server.build_client().judge(&build_judge_request()).await;
    let request = server.get_last_request();
    assert_eq!((&request["temperature"], &request["max_tokens"]), (&json!(0.0), &json!(64)));
    assert_eq!(request["messages"][0]["content"], "Be\nfair.");
}

#[tokio::test]
async fn invalid_setting_is_named_without_leaking_api_key() {
    let valid_config = MockModelServer::start(vec![]).await.config;
    let invalid_configs = [
        ("base URL", ModelConfig { base_url: "localhost:11434".into(), ..valid_config.clone() }),
        ("API key", ModelConfig { api_key: Some("key-1\nx".into()), ..valid_config.clone() }),
        ("deadline", ModelConfig { timeout: Duration::ZERO, ..valid_config.clone() }),
        (
            "say.md",
            ModelConfig {
                prompts: read_default_prompts().into_iter().chain([("say".into(), "\n".into())]).collect(),
                ..valid_config.clone()
            },
        ),
        (
            "least_confidence",
            ModelConfig { parameters: toml::from_str("least_confidence = 60").unwrap(), ..valid_config.clone() },
        ),
    ];
    for (name, config) in invalid_configs {
        let error = ModelClient::new(config).err().unwrap().to_string();
        assert!(error.contains(name) && !error.contains("key-1"), "{error}");
    }
    let config = ModelConfig { base_url: "https://user:key-1@model.example/v1".into(), ..valid_config };
    assert!(!format!("{config:?}").contains("key-1"));
}

fn read_default_prompts() -> std::collections::BTreeMap<String, String> {
    let read_prompt = |stem| std::fs::read_to_string(format!("{}/../../prompts/{stem}.md", env!("CARGO_MANIFEST_DIR")));
    ["dispatch", "judge", "intake", "say"].map(|stem| (stem.into(), read_prompt(stem).unwrap())).into()
}
