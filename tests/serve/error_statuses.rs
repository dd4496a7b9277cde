//! On both stores, a corrupt record is a 500 and an upstream failure is a 502. `outages.rs` covers the 503.

use serde_json::json;

use crate::support::{
    assert_contains, assert_not_contains,
    mock_server::{HANDOFF_PATH, MODEL_PATH, MockResponse},
    redis::TestRedis,
    server::{TestResponse, expect_success},
    workspace::TestWorkspace,
};

const STORE_PATH: &str = ".tramline/store.db";

/// A workspace with direct access to its store.
struct StoreFixture {
    workspace: TestWorkspace,
    /// `None` for the SQLite store.
    redis: Option<TestRedis>,
}

impl StoreFixture {
    /// Replaces the state of the store's only conversation.
    fn overwrite_state(&self, state: &str) {
        match &self.redis {
            Some(redis) => redis.run_command::<()>(&["HSET", &find_only_key(redis, "tl:*:c:*"), "s", state]),
            None => self.update_row("UPDATE states SET state = ?", &[state]),
        }
    }

    /// Replaces the value of the only record in `collection`.
    fn overwrite_record(&self, collection: &str, value: &str) {
        match &self.redis {
            Some(redis) => {
                let key = find_only_key(redis, &format!("tl:*:r:{collection}"));
                let [field]: [String; 1] = redis.run_command(&["HKEYS", &key]);
                redis.run_command::<()>(&["HSET", &key, &field, value]);
            }
            None => self.update_row("UPDATE records SET value = ? WHERE collection = ?", &[value, collection]),
        }
    }

    fn update_row(&self, sql: &str, parameters: &[&str]) {
        let database = rusqlite::Connection::open(self.workspace.get_path(STORE_PATH)).unwrap();
        assert_eq!(database.execute(sql, rusqlite::params_from_iter(parameters)).unwrap(), 1);
    }
}

fn find_only_key(redis: &TestRedis, pattern: &str) -> String {
    let [key]: [String; 1] = redis.run_command(&["KEYS", pattern]);
    key
}

fn run_on_both_stores(test: impl Fn(&StoreFixture)) {
    test(&StoreFixture { workspace: TestWorkspace::new().with_model(), redis: None });
    let redis = TestRedis::start(&[]);
    let workspace = TestWorkspace::new().with_model().with_store(&redis.get_url());
    test(&StoreFixture { workspace, redis: Some(redis) });
}

#[track_caller]
fn assert_internal_error(response: TestResponse) {
    assert_eq!(response.status, 500, "{response:?}");
    assert_eq!(response.json, json!({ "error": "something went wrong on the server; its log has the cause" }));
}

#[test]
fn corrupt_or_newer_format_conversation_is_500() {
    run_on_both_stores(|fixture| {
        let mut server = fixture.workspace.start_server();
        server.send_chat("ada", "gift");
        let listing = expect_success(server.get("/v1/search"));
        let path = format!("/v1/conversations/{}", listing["results"][0]["conversation"]["id"].as_str().unwrap());
        expect_success(server.get(&path));
        server.stop();

        for state in ["not JSON", r#"{"format":999,"unknown":true}"#] {
            fixture.overwrite_state(state);
            let server = fixture.workspace.start_server();
            assert_internal_error(server.get(&path));
            server.wait_for_log("request failed with an internal error");
            assert_eq!(server.get("/healthz").status, 200);
        }
        assert_contains(fixture.workspace.start_server().send_chat("ben", "gift"), "Which email address?");
    });
}

#[test]
fn corrupt_draft_is_500() {
    run_on_both_stores(|fixture| {
        let server = fixture.workspace.start_server();
        expect_success(server.post("/v1/procedures", json!({ "name": "hours" })));
        expect_success(server.get("/v1/procedures/hours"));
        fixture.overwrite_record("draft", "not JSON");
        assert_internal_error(server.get("/v1/procedures/hours"));
        assert_eq!(server.get("/healthz").status, 200);
    });
}

#[test]
fn model_failure_while_learning_is_502() {
    run_on_both_stores(|StoreFixture { workspace, .. }| {
        workspace.mock_server.set_handler(MODEL_PATH, |_| MockResponse::Respond(401, json!({})));
        let server = workspace.start_server();
        server.send_chat("ada", "talk to a person");
        let conversation = server.wait_for_queued("handed_off");
        expect_success(server.send_staff_command(&conversation, "actions", json!({ "tool": "stock", "args": {} })));

        let response = server.post("/v1/skills", json!({ "name": "count", "conversations": [conversation["id"]] }));
        assert_eq!(response.status, 502, "{response:?}");
        assert_contains(&response.json["error"], "HTTP 401");
        assert_eq!(workspace.mock_server.list_model_calls("learn").len(), 1);
        assert_eq!(server.get("/v1/skills/count").status, 404);
    });
}

#[test]
fn failed_file_download_is_502() {
    run_on_both_stores(|StoreFixture { workspace, .. }| {
        workspace.mock_server.set_handler("/meta/77", |_| MockResponse::Respond(500, json!({})));
        let server = workspace.start_server();
        let mut ada = server.create_customer("447700900001");
        ada.send_text("talk to a person").expect_reply("passing you to a person");
        assert_eq!(ada.post_message(&ada.build_message("image", json!({ "id": "77", "mime_type": "image/png" }))), 200);
        // The second notification follows the commit of the file's turn.
        workspace.mock_server.wait_for_requests(HANDOFF_PATH, 2);

        let conversation = server.wait_for_queued("handed_off");
        let response = server.get(&format!("/v1/conversations/{}/files/77", conversation["id"].as_str().unwrap()));
        assert_eq!(response.status, 502, "{response:?}");
        assert_not_contains(response.text, "access-token-31d4");
    });
}
