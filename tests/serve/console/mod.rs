//! The API that the console uses.

mod access;
mod benchmark;
mod drafts;
mod publishing;
mod search_and_stats;
mod trials;

use serde_json::{Value, json};

use crate::support::{
    server::{ApiClient, TestResponse, expect_success},
    workspace::STAFF_TOKEN,
};

fn send_with_token(client: &ApiClient, token: &str, method: &str, path: &str, body: Value) -> TestResponse {
    let body = if body.is_null() { String::new() } else { body.to_string() };
    client.send_request(method, path, &[("authorization", &format!("Bearer {token}"))], &body)
}

fn send_as_staff(client: &ApiClient, method: &str, path: &str, body: Value) -> TestResponse {
    send_with_token(client, STAFF_TOKEN, method, path, body)
}

/// Returns the `field` of each item in `list`.
fn pluck_field(list: &Value, field: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}

/// Saves a draft with `old_text` replaced by `new_text`, and returns its revision.
#[track_caller]
fn save_draft(client: &ApiClient, name: &str, old_text: &str, new_text: &str) -> Value {
    let procedure = expect_success(client.get(&format!("/v1/procedures/{name}")));
    let source = procedure["source"].as_str().unwrap();
    assert!(source.contains(old_text), "{old_text:?} is not in {source}");
    let request = json!({ "source": source.replace(old_text, new_text), "revision": procedure["revision"] });
    expect_success(send_as_staff(client, "PUT", &format!("/v1/procedures/{name}/draft"), request))["revision"].clone()
}

/// Saves and publishes a draft, and returns the names of the procedures that changed.
#[track_caller]
fn publish_edit(client: &ApiClient, name: &str, old_text: &str, new_text: &str) -> Value {
    let revision = save_draft(client, name, old_text, new_text);
    let response = client.post(&format!("/v1/procedures/{name}/publish"), json!({ "revision": revision }));
    pluck_field(&expect_success(response)["changes"], "procedure")
}

/// Sends `messages` as a new customer, and returns the replies to the last one.
fn get_last_replies(client: &ApiClient, messages: &[&str]) -> String {
    let customer = fastrand::u64(..).to_string();
    let mut replies = String::new();
    for text in messages {
        replies = client.send_chat(&customer, text)["replies"].to_string();
    }
    replies
}
