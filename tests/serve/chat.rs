//! The HTTP chat channel, `/v1/chat`.

use std::thread;

use serde_json::{Value, json};

use crate::support::{assert_contains, wait_until, workspace::TestWorkspace};

fn build_request(id: &str, text: &str) -> Value {
    json!({ "id": id, "customer": { "id": "ada", "phone": "+44 7700 900001" }, "text": text })
}

#[test]
fn repeated_id_returns_same_response_concurrently_and_after_restart() {
    let workspace = TestWorkspace::new();
    let mut server = workspace.start_server();
    server.send_chat("ada", "gift");
    let confirmation = server.send_chat("ada", "ada@example.com");
    assert_eq!(confirmation["status"], "waiting");
    let yes_request =
        json!({ "id": "y", "customer": { "id": "ada" }, "option": confirmation["replies"][0]["options"][0]["id"] });
    let responses = thread::scope(|scope| {
        [(); 8]
            .map(|()| scope.spawn(|| server.post_chat("/v1/chat", &yes_request).json))
            .map(|handle| handle.join().unwrap())
    });
    let expected = json!({ "status": "idle", "replies": [{ "text": "Sent as G-1.", "options": [] }] });
    assert!(responses.iter().all(|response| *response == expected), "{responses:?}");
    server.kill();
    assert_eq!(workspace.start_server().post_chat("/v1/chat", &yes_request).json, expected);
    assert_eq!(workspace.mock_server.list_requests("/shop/gifts").len(), 1);
}

#[test]
fn requests_during_turn_get_separate_responses() {
    let workspace = TestWorkspace::new();
    let server = workspace.start_server();
    let latch = workspace.mock_server.block_next_request("/shop/stock");
    thread::scope(|scope| {
        let first = scope.spawn(|| server.post_chat("/v1/chat", build_request("1", "stock")).json);
        workspace.mock_server.wait_for_requests("/shop/stock", 1);
        let second = scope.spawn(|| server.post_chat("/v1/chat", build_request("2", "gift")).json);
        wait_until("the second message to be stored", || {
            (server.get_metric("tramline_messages_total") == 2.0).then_some(())
        });
        assert_contains(server.send_chat("ben", "refund"), "Which order?");
        latch.open();
        assert_eq!(first.join().unwrap()["replies"][0]["text"], "Let me look.\nWe have 4,217 ferns left.");
        assert_eq!(second.join().unwrap()["replies"][0]["text"], "Which email address?");
    });
}

#[test]
fn invalid_request_is_rejected_without_side_effects() {
    let workspace = TestWorkspace::new();
    let server = workspace.start_server();
    let invalid_fields = [
        ("id", json!("")),
        ("id", Value::Null),
        ("customer", json!({})),
        ("customer", json!({ "id": "ada", "phone": "07700 900001" })),
        ("text", json!(" ")),
        ("text", json!(7)),
        ("text", json!("a".repeat(16_385))),
        ("text", Value::Null),
        ("option", json!("both")),
        ("sent_at", json!("yesterday")),
    ];
    for (field, value) in invalid_fields {
        let mut invalid_request = build_request("1", "refund");
        invalid_request[field] = value;
        let response = server.post_chat("/v1/chat", &invalid_request);
        assert!(response.status == 400 && response.json["error"].is_string(), "{field}: {response:?}");
    }
    assert_eq!(server.post_chat("/v1/chat", "{").status, 400);
    assert_eq!(server.post("/v1/chat", build_request("1", "refund")).status, 401, "the staff token");
    assert_eq!(server.send_request("POST", "/v1/chat", &[], &build_request("1", "refund").to_string()).status, 401);
    assert_eq!(workspace.run_cli(&["customer", "export", "ada"]).exit_code, 1);
    assert_contains(server.post_chat("/v1/chat", build_request("1", "gift")).json, "Which email address?");
}

#[test]
fn chat_and_whatsapp_customers_with_same_number_are_isolated() {
    let workspace = TestWorkspace::new();
    let server = workspace.start_server();
    let mut ada = server.create_customer("447700900000");
    ada.request_gift();
    assert_contains(server.send_chat("447700900000", "yes"), "How can I help?");
    assert!(workspace.mock_server.list_requests("/shop/gifts").is_empty());
}

#[test]
fn over_capacity_queues_messages_and_rejects_requests() {
    let workspace = TestWorkspace::new().with_settings("[limits]\nturns_at_once = 1\naction_timeout = '2 minutes'");
    let server = workspace.start_server();
    let latch = workspace.mock_server.block_next_request("/shop/stock");
    server.create_customer("447700900001").send_text("stock");
    workspace.mock_server.wait_for_requests("/shop/stock", 1);
    let mut ben = server.create_customer("447700900002");
    ben.send_text("gift");
    let server = &server;
    thread::scope(|scope| {
        for index in 0..101 {
            scope.spawn(move || assert_contains(server.send_chat(&index.to_string(), "gift"), "Which email address?"));
        }
        wait_until("all messages to be stored", || {
            (server.get_metric("tramline_messages_total") == 103.0).then_some(())
        });
        assert_eq!(server.post_chat("/v1/chat", build_request("1", "gift")).status, 429);
        assert_eq!(server.get_metric("tramline_in_flight"), 1.0);
        assert_eq!(ben.list_replies().len(), 0);
        latch.open();
    });
    ben.expect_reply("Which email address?");
}
