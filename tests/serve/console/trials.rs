//! Trial conversations with a draft.

use serde_json::{Value, json};

use super::{expect_success, get_last_replies, pluck_field, save_draft, send_as_staff, send_with_token};
use crate::support::{
    assert_contains, assert_not_contains,
    mock_server::{HANDOFF_PATH, META_PATH, MODEL_PATH, MockResponse},
    server::ApiClient,
    workspace::{TestWorkspace, get_repository_root},
};

/// Returns the path of a new trial of the procedure `name`, and the trial.
fn start_trial(client: &ApiClient, name: &str) -> (String, Value) {
    let trial =
        expect_success(client.post(&format!("/v1/procedures/{name}/trials"), json!({ "phone": "+44 7700 900123" })));
    (format!("/v1/trials/{}", trial["id"].as_str().unwrap()), trial)
}

/// Sends `message` to the trial, and returns the latest turn.
#[track_caller]
fn send_trial_message(client: &ApiClient, trial_path: &str, message: Value) -> Value {
    let message = if message.is_string() { json!({ "content": { "text": message } }) } else { message };
    expect_success(client.post(&format!("{trial_path}/messages"), message))["turns"]
        .as_array()
        .unwrap()
        .last()
        .unwrap()
        .clone()
}

fn build_first_option_tap(turn: &Value) -> Value {
    json!({ "content": { "tap": { "id": turn["messages"][0]["options"][0]["id"] } } })
}

#[test]
fn trial_runs_draft_on_any_replica_with_real_reads_and_no_writes() {
    let workspace = TestWorkspace::new();
    let server = workspace.start_server();
    let replica = workspace.start_server();
    save_draft(&server, "refund", "Which order?", "Which one?");
    let (trial_path, trial) = start_trial(&server, "refund");
    let question_turn = send_trial_message(&replica, &trial_path, trial["openings"][0].clone());
    assert_eq!(question_turn["messages"][0]["kind"], "buttons");
    assert_eq!(question_turn["messages"][0]["text"], "Which one?");
    assert_eq!(question_turn["trace"]["rest"]["waiting"]["step"], 2);
    assert_eq!(question_turn["variables"]["orders"][1]["item"], "Clay pot");
    let confirmation_turn = send_trial_message(&server, &trial_path, build_first_option_tap(&question_turn));
    assert_contains(&confirmation_turn["messages"], "Refund £18.50 for Boston fern?");
    assert_contains(&send_trial_message(&replica, &trial_path, json!("yes"))["messages"], "Refunded as");

    assert_contains(&workspace.mock_server.list_requests("/shop/orders")[0].uri, "447700900123");
    assert!(["/shop/refunds", META_PATH].iter().all(|path| workspace.mock_server.list_requests(path).is_empty()));
    assert_eq!(expect_success(server.get("/v1/search"))["total"], 0);
    assert_eq!(expect_success(replica.get("/v1/insight"))["total"]["turns"], 0);
    let colleague_token = workspace.run_cli_ok(&["token", "add", "colleague", "--rights", "edit"]);
    assert_eq!(send_with_token(&server, colleague_token.trim(), "GET", &trial_path, Value::Null).status, 404);
}

#[test]
fn trial_starts_callee_via_caller_and_simulates_write_failure() {
    let workspace = TestWorkspace::new();
    let server = workspace.start_server();
    save_draft(&server, "contact", "Which email address?", "Where to?");
    let (trial_path, trial) = start_trial(&server, "contact");
    assert_eq!(trial["openings"], json!(["gift"]));
    assert_contains(&send_trial_message(&server, &trial_path, json!("gift"))["messages"], "Where to?");
    send_trial_message(&server, &trial_path, json!("ada@example.com"));
    let failed_turn =
        send_trial_message(&server, &trial_path, json!({ "content": { "text": "yes" }, "writes": "fails" }));
    assert_eq!(failed_turn["trace"]["rest"], "handed_off");
    assert!([HANDOFF_PATH, "/shop/gifts"].iter().all(|path| workspace.mock_server.list_requests(path).is_empty()));
    assert_eq!(expect_success(server.get("/v1/inbox"))["handed_off"], 0);
}

#[test]
fn trial_paginates_menu_masks_secrets_and_rejects_invalid_draft() {
    let workspace = TestWorkspace::new();
    for n in 0..12 {
        workspace.write_file(format!("procedures/p{n}.md"), &format!("When: it is number {n}.\n\n1. \"Done.\"\n"));
    }
    let server = workspace.start_server();
    let (trial_path, _) = start_trial(&server, "account");
    let menu = send_trial_message(&server, &trial_path, json!({ "content": "opened" }));
    assert_eq!(pluck_field(&menu["messages"], "kind"), json!(["list"]));
    assert_eq!(menu["messages"][0]["options"].as_array().unwrap().len(), 10);
    send_trial_message(&server, &trial_path, json!("account"));
    assert_contains(&send_trial_message(&server, &trial_path, json!("zq8642"))["messages"], "Account C-1");
    assert_not_contains(expect_success(server.get(&trial_path)), "zq8642");

    let response = server.post("/v1/procedures/account/trials", json!({ "source": "1. \"@nothing\"" }));
    assert_contains(response.text, "line 1: nothing sets");
}

#[test]
fn trial_exports_case_that_detects_changes_and_is_pulled_to_file() {
    let workspace = TestWorkspace::new();
    let server = workspace.start_server();
    let (trial_path, _) = start_trial(&server, "refund");
    let question_turn = send_trial_message(&server, &trial_path, json!("refund"));
    send_trial_message(&server, &trial_path, build_first_option_tap(&question_turn));
    let blank_case = expect_success(server.get(&format!("{trial_path}/case")))["text"].as_str().unwrap().to_owned();
    assert_not_contains(&blank_case, "447700900123");
    let filled_lines = blank_case.lines().filter(|line| !["  path:", "  writes:", "  waits:"].contains(line));
    let text = Vec::from_iter(filled_lines.chain(["  waits: confirmation"])).join("\n");

    let save_case = |name: &str, text: &str| server.post("/v1/cases", json!({ "name": name, "text": text }));
    assert_contains(save_case("Unwritten", &blank_case).text, "is left blank");
    assert_eq!(
        pluck_field(&expect_success(save_case("A refund", &text))["results"], "status"),
        json!(["passed"]),
        "{text}"
    );
    assert_eq!(save_case("a-refund", &text).status, 400);
    save_draft(&server, "refund", "2. \"Which order?\"", "2. \"Why?\" /ask text @why\n   \"Which order?\"");
    assert_not_contains(
        pluck_field(&expect_success(server.post("/v1/procedures/refund/test", json!({})))["cases"], "status"),
        "passed",
    );

    workspace.run_cli_ok(&["pull"]);
    assert_contains(workspace.run_cli_ok(&["test"]), "1 passed");
    assert_eq!(expect_success(workspace.start_server().get("/v1/cases")), json!([]));
}

#[test]
fn trial_simulates_clock_and_external_requests() {
    let workspace = TestWorkspace::from_directory(&get_repository_root().join("tests/fixtures/time"));
    let server = workspace.start_server();
    let replica = workspace.start_server();
    let (trial_path, _) = start_trial(&server, "order");
    let get_status =
        |text: &str| server.post(&format!("{trial_path}/messages"), json!({ "content": { "text": text } })).status;
    assert!(["/later 1 hour", "/later soon", "/event payed"].iter().all(|text| (400..500).contains(&get_status(text))));

    send_trial_message(&server, &trial_path, json!("order"));
    assert_contains(&send_trial_message(&replica, &trial_path, json!("A1"))["messages"], "Please pay");
    assert_eq!(send_trial_message(&server, &trial_path, json!("/later 1 minute"))["messages"], json!([]));
    assert_contains(
        &send_trial_message(&replica, &trial_path, json!("/event paid with order: A1, amount: 7"))["messages"],
        "Thank you for £7.00",
    );

    send_trial_message(&server, &trial_path, json!("soon"));
    assert_contains(&send_trial_message(&replica, &trial_path, json!("/later 2 days"))["messages"], "Here I am.");
    let ping_turn = send_trial_message(&server, &trial_path, json!("/start ping with what: tea"));
    assert_contains(&ping_turn["trace"]["events"], "pinged");
    assert_contains(&ping_turn["messages"], "tea");
    assert!(["/shop/refunds", META_PATH].iter().all(|path| workspace.mock_server.list_requests(path).is_empty()));
}

#[test]
fn replaced_phrasing_survives_a_trial_and_a_change_of_voice_and_model() {
    let workspace = TestWorkspace::new().with_model();
    workspace.write_file("procedures/hours.md", "Phrases: \"hours\"\n\n1. Tell them that we open at 9.\n");
    let model_answer = json!({ "text": "We open at 9." });
    workspace.mock_server.set_handler(MODEL_PATH, move |_| MockResponse::from_model_answer(model_answer.clone()));
    let mut server = workspace.start_server();
    let run_trial = |client: &ApiClient| send_trial_message(client, &start_trial(client, "hours").0, json!("hours"));
    assert_contains(run_trial(&server), "We open at 9.");

    let phrasings = expect_success(server.get("/v1/phrasings"));
    let path = format!("/v1/phrasings/{}", phrasings[0]["key"].as_str().unwrap());
    expect_success(send_as_staff(&server, "PUT", &path, json!({ "phrasing": "Doors open at 9." })));
    assert_contains(run_trial(&server), "Doors open at 9.");
    assert_contains(get_last_replies(&server, &["hours"]), "Doors open at 9.");

    server.stop();
    workspace.replace_in_file("tramline.toml", "[business]\n", "[business]\nvoice = \"Formal\"\n");
    let workspace = workspace.with_env("TRAMLINE_MODEL", "another-model");
    let server = workspace.start_server();
    assert_contains(get_last_replies(&server, &["hours"]), "Doors open at 9.");
    assert_eq!(pluck_field(&expect_success(server.get("/v1/phrasings")), "phrasing"), json!(["Doors open at 9."]));
    assert_eq!(workspace.mock_server.list_model_calls("say").len(), 1);
}
