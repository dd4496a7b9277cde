use axum::{Router, body::to_bytes, middleware::from_fn, routing::get};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tramline_runtime::{
    TypedCollection,
    authoring::{run_blocking, validate_name},
};
use tramline_store::{RetentionOptions, Store, StoreError};

use super::*;

const PANIC_MESSAGE: &str = "text from a customer";

async fn assert_response(error: impl Into<ApiError>, expected_status: u16, expected_message: &str) {
    let response = error.into().into_response();
    assert_eq!(response.status(), expected_status, "{expected_message}");
    let body = to_bytes(response.into_body(), usize::MAX).await.unwrap();
    assert_eq!(serde_json::from_slice::<Value>(&body).unwrap(), json!({ "error": expected_message }));
}

/// Asserts that the response has `expected_status` and the error's own message.
async fn assert_status(error: impl Into<ApiError>, expected_status: u16) {
    let error = error.into();
    let message = error.to_string();
    assert_response(error, expected_status, &message).await;
}

#[tokio::test]
async fn invalid_request_is_400() {
    assert_response(RequestError::EmptyText, 400, "`text` is empty").await;
    assert_status(validate_name("").unwrap_err(), 400).await;
    assert_status(RuntimeError::from(StoreError::BadCursor), 400).await;
}

#[tokio::test]
async fn overload_is_429_and_timeout_is_504() {
    assert_status(RuntimeError::Busy, 429).await;
    assert_status(RuntimeError::from(StoreError::InboxFull), 429).await;
    assert_status(AccountError::HasherBusy, 429).await;
    assert_status(RuntimeError::Timeout, 504).await;
}

#[tokio::test]
async fn rejected_webhook_is_4xx() {
    assert_status(WebhookError::NotJsonObject, 400).await;
    assert_status(WebhookError::InvalidSignature, 401).await;
    assert_status(WebhookError::InvalidVerifyToken, 403).await;
}

#[tokio::test]
async fn upstream_failure_is_502() {
    assert_status(DownloadError::Failed { channel_name: "SMS", cause: "HTTP 500".into() }, 502).await;
}

#[tokio::test]
async fn store_outage_is_503_without_the_cause() {
    for error in
        [StoreError::Unavailable("refused".into()), StoreError::Misconfigured("eviction".into()), StoreError::Full]
    {
        assert_response(RuntimeError::from(error), 503, STORE_OUTAGE_MESSAGE).await;
    }
    assert_response(RuntimeError::LeaseLost, 503, STORE_OUTAGE_MESSAGE).await;
    assert_response(AccountError::Storage(StoreError::Full.into()), 503, STORE_OUTAGE_MESSAGE).await;
}

#[tokio::test]
async fn corrupt_record_is_500_without_the_cause() {
    for error in [StoreError::Corrupt, StoreError::NewerFormat(99)] {
        assert_response(RuntimeError::from(error), 500, INTERNAL_ERROR_MESSAGE).await;
    }
    let store = Store::open(":memory:", RetentionOptions::default()).await.unwrap();
    store.put("counter", "key", "not JSON").await.unwrap();
    let collection = TypedCollection::<u64>::new(&store, "counter");
    assert_response(collection.get("key").await.unwrap_err(), 500, INTERNAL_ERROR_MESSAGE).await;
    assert_response(AccountError::from(collection.get("key").await.unwrap_err()), 500, INTERNAL_ERROR_MESSAGE).await;
}

#[tokio::test]
async fn panic_in_blocking_task_is_500_and_its_message_is_not_logged() {
    let join_error = tokio::task::spawn_blocking(|| panic!("{PANIC_MESSAGE}")).await.unwrap_err();
    let errors: [ApiError; 2] =
        [InternalError::from(join_error).into(), run_blocking(|| panic!("{PANIC_MESSAGE}")).await.unwrap_err().into()];
    for error in errors {
        assert!(!error.to_string().contains(PANIC_MESSAGE));
        assert_response(error, 500, INTERNAL_ERROR_MESSAGE).await;
    }
}

#[tokio::test]
async fn panic_in_handler_is_json_500() {
    async fn panic_in_handler() {
        panic!("{PANIC_MESSAGE}");
    }
    let router = Router::new().route("/", get(panic_in_handler)).layer(from_fn(catch_panic));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, router).into_future());

    let response = reqwest::Client::builder().no_proxy().build().unwrap().get(url).send().await.unwrap();
    assert_eq!(response.status(), 500);
    assert_eq!(response.headers()["content-type"], "application/json");
    assert_eq!(response.json::<Value>().await.unwrap(), json!({ "error": INTERNAL_ERROR_MESSAGE }));
}
