//! Metrics, logs, and exporting and erasing a customer.

use std::{fs, process::Command};

use serde_json::{Value, json};

use crate::support::{
    assert_contains, assert_not_contains,
    mock_server::{HANDOFF_PATH, META_PATH, MODEL_PATH, MockResponse},
    redis::TestRedis,
    workspace::TestWorkspace,
};

const STORE_PATH: &str = ".tramline/store.db";

#[test]
fn metrics_count_events_and_require_staff_token() {
    let workspace = TestWorkspace::new();
    let server = workspace.start_server();
    assert_eq!(server.send_request("GET", "/metrics", &[], "").status, 401);
    let mut ada = server.create_customer("447700900001");
    ada.request_refund().tap_option("Yes").expect_reply("Refunded");
    let handoff_request = ada.build_text_message("talk to a person");
    assert_eq!([ada.post_message(&handoff_request), ada.post_message(&handoff_request)], [200; 2]);
    ada.expect_reply("passing you");
    server.wait_until_idle();
    let metrics = server.get("/metrics").text;
    for line in [
        "turns_total 4",
        "turn_seconds_count 4",
        "messages_total 4",
        "duplicates_total 1",
        "sends_total{result=\"accepted\"} 4",
        "writes_total{outcome=\"done\"} 1",
        "writes_total{outcome=\"unknown\"} 0",
        "handoffs_total 1",
        "store_errors_total 0",
    ] {
        assert_contains(&metrics, &format!("\ntramline_{line}\n"));
    }
    assert_not_contains(metrics, "447700900001");
}

#[test]
fn log_is_json_and_omits_message_text_and_phone_numbers() {
    let workspace = TestWorkspace::new().with_model();
    let error_body = json!({ "error": { "code": 131026, "message": "447700900001 wrote zucchini" } });
    for path in [META_PATH, MODEL_PATH, HANDOFF_PATH, "/shop/orders"] {
        let error_body = error_body.clone();
        workspace.mock_server.set_handler(path, move |_| MockResponse::Respond(400, error_body.clone()));
    }
    let mut server = workspace.start_server();
    let mut ada = server.create_customer("447700900001");
    ada.send_text("my zucchini has wilted");
    server.wait_for_log("a model call failed");
    ada.send_text("refund");
    server.wait_for_log("a reply was not accepted");
    server.wait_for_log("the hand-off webhook was not reached");
    server.stop();
    for line in server.read_log().lines() {
        assert!(serde_json::from_str::<Value>(line).unwrap()["level"].is_string());
        for private_text in ["7700900001", "zucchini", "How can I help"] {
            assert_not_contains(line, private_text);
        }
    }
}

#[test]
#[ignore = "run as a subprocess by another test"]
fn panic_after_init_logging() {
    if let Ok(text) = std::env::var("PANIC_WITH") {
        tramline::cli::init_logging();
        panic!("cannot slice {text}");
    }
}

#[test]
fn panic_is_logged_with_location_and_without_message() {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["panic_after_init_logging", "--ignored", "--nocapture"]).env("PANIC_WITH", "zucchini");
    let log = String::from_utf8(command.env_remove("TRAMLINE_LOG").output().unwrap().stderr).unwrap();
    assert_contains(&log, "\"at\":\"tests/serve/operations.rs:");
    assert_not_contains(log, "zucchini");
}

/// Ada changes her number, is handed off, and is then exported and erased. Ben's conversation must be unaffected.
fn export_and_erase(workspace: &TestWorkspace) {
    let server = workspace.start_server();
    let mut ada = server.create_customer("447700900001");
    let mut ben = server.create_customer("447700900003");
    ben.send_text("refund").expect_reply("Which order?");
    ada.user_id = Some("GB.1".into());
    ada.request_gift();
    let change = json!({ "type": "user_changed_user_id", "wa_id": "447700900002", "user_id": "GB.2" });
    assert_eq!(ada.post_message(&ada.build_message("system", change)), 200);
    let mut ada = server.create_customer("447700900002");
    let last_message = ada.build_text_message("talk to a person");
    assert_eq!(ada.post_message(&last_message), 200);
    ada.expect_reply("passing you");
    server.wait_until_idle();

    let aliases = ["+44 7700 900001", "447700900002", "GB.1", "GB.2"];
    for alias in aliases {
        let exported: Value = serde_json::from_str(&workspace.run_cli_ok(&["customer", "export", alias])).unwrap();
        assert_contains(&exported[0]["transcript"], "ada@example.com");
        assert_not_contains(exported, "Which order?");
    }
    assert_contains(workspace.run_cli_ok(&["customer", "erase", "447700900002"]), "Erased 1 conversation.");
    assert_eq!(ada.post_message(&last_message), 200, "a redelivered message must not restore erased data");
    for alias in aliases {
        assert_eq!(workspace.run_cli(&["customer", "export", alias]).exit_code, 1);
    }
    assert_eq!(server.get("/v1/conversations").json["total"], 0);
    ben.tap_option("Clay pot").expect_reply("Refund £7.00");
}

#[test]
fn erasure_leaves_no_text_or_alias_in_store_files() {
    let workspace = TestWorkspace::new();
    export_and_erase(&workspace);
    for file in fs::read_dir(workspace.get_path(".tramline")).unwrap() {
        let bytes = fs::read(file.unwrap().path()).unwrap();
        for private_text in ["ada@example.com", "7700900001", "7700900002", "GB.1"] {
            assert!(!String::from_utf8_lossy(&bytes).contains(private_text), "{private_text}");
        }
    }
    assert_eq!(
        workspace.dump_database(STORE_PATH).matches("VALUES ('alias'").count(),
        1,
        "only Ben's alias should remain"
    );
}

#[test]
fn exports_and_erases_customer_on_redis() {
    let redis = TestRedis::start(&[]);
    export_and_erase(&TestWorkspace::new().with_store(&redis.get_url()));
    let alias_keys: Vec<String> = redis.run_command(&["KEYS", "*:r:alias"]);
    assert_eq!(
        alias_keys.iter().map(|key| redis.run_command::<usize>(&["HLEN", key])).sum::<usize>(),
        1,
        "only Ben's alias should remain"
    );
}

/// Returns the workspace and store of a stopped server, after Ada has changed her number.
fn create_store_with_changed_number() -> (TestWorkspace, rusqlite::Connection) {
    let workspace = TestWorkspace::new();
    let mut server = workspace.start_server();
    let mut ada = server.create_customer("447700900001");
    ada.request_gift();
    assert_eq!(
        ada.post_message(
            &ada.build_message("system", json!({ "type": "user_changed_number", "wa_id": "447700900002" }))
        ),
        200
    );
    server.stop();
    assert_eq!(workspace.dump_database(STORE_PATH).matches("VALUES ('alias'").count(), 2);
    let store = rusqlite::Connection::open(workspace.get_path(STORE_PATH)).unwrap();
    (workspace, store)
}

#[test]
fn interrupted_erasure_completes_on_retry() {
    let failure_points = [
        "INSERT ON records",
        "DELETE ON records WHEN old.collection = 'alias' AND old.value LIKE '% %'",
        "DELETE ON records WHEN old.collection = 'alias' AND old.value NOT LIKE '% %'",
        "DELETE ON log",
        "DELETE ON records WHEN old.collection = 'erasures'",
    ];
    for failure_point in failure_points {
        let (workspace, store) = create_store_with_changed_number();
        store
            .execute_batch(&format!("CREATE TRIGGER cut BEFORE {failure_point} BEGIN SELECT raise(ABORT, 'cut'); END"))
            .unwrap();
        assert_eq!(workspace.run_cli(&["customer", "erase", "447700900002"]).exit_code, 1, "{failure_point}");
        store.execute_batch("DROP TRIGGER cut").unwrap();
        assert_contains(workspace.run_cli_ok(&["customer", "erase", "447700900002"]), "Erased 1 conversation.");
        for remnant in ["ada@example.com", "('alias'", "('erasures'"] {
            assert_not_contains(workspace.dump_database(STORE_PATH), remnant);
        }
    }
}

#[test]
fn corrupt_conversation_can_be_erased() {
    let (workspace, store) = create_store_with_changed_number();
    store.execute_batch("UPDATE states SET state = substr(state, 2)").unwrap();
    assert_contains(workspace.run_cli(&["customer", "export", "447700900002"]).stderr, "cannot be read");
    workspace.run_cli_ok(&["customer", "erase", "447700900002"]);
    assert_not_contains(workspace.dump_database(STORE_PATH), "ada@example.com");
}
