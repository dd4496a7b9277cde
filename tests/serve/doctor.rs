//! `tramline doctor`, with each checked dependency both healthy and failing.

use serde_json::json;

use crate::support::{
    assert_contains, assert_not_contains,
    mock_server::{META_PATH, MODEL_PATH, MockResponse},
    redis::TestRedis,
    server::compute_signature,
    workspace::{APP_SECRET, CREDENTIALS, TestWorkspace, get_repository_root},
};

const PHONE_NUMBER_PATH: &str = "/meta/1000";

fn create_healthy_workspace() -> TestWorkspace {
    let workspace = TestWorkspace::new().with_model();
    workspace.mock_server.set_handler(MODEL_PATH, |_| MockResponse::from_model_answer(json!({ "ready": true })));
    workspace.mock_server.set_handler(PHONE_NUMBER_PATH, |request| {
        let expected_proof =
            compute_signature(request.get_header("authorization").strip_prefix("Bearer ").unwrap(), APP_SECRET);
        match request.uri.query().unwrap().split_once("appsecret_proof=") {
            Some((_, actual_proof)) if format!("sha256={actual_proof}") != expected_proof => {
                MockResponse::from_meta_error(100)
            }
            _ => MockResponse::Respond(200, json!({ "display_phone_number": "+1 555-0100", "verified_name": "Ferns" })),
        }
    });
    workspace
}

#[track_caller]
fn assert_single_failure(workspace: &TestWorkspace, expected_error: &str, expected_help: &str) {
    let output = workspace.run_cli(&["doctor"]);
    assert_eq!(output.exit_code, 1, "{output:?}");
    assert_eq!(output.stdout.matches("FAIL").count(), 1, "{output:?}");
    let failure_lines: Vec<&str> = output.stdout.lines().skip_while(|line| !line.contains("FAIL")).collect();
    assert_contains(failure_lines[0], expected_error);
    assert_contains(failure_lines[1], expected_help);
    for (_, credential) in CREDENTIALS {
        assert_not_contains(format!("{output:?}"), credential);
    }
}

#[test]
fn healthy_workspace_passes_without_sending_messages_or_calling_actions() {
    let workspace = create_healthy_workspace();
    let stdout = workspace.run_cli_ok(&["doctor"]);
    assert_eq!(stdout.matches("   ok ").count(), 5, "{stdout}");
    assert_contains(stdout, "+1 555-0100 Ferns");
    assert!(
        [META_PATH, "/shop/stock", "/shop/gifts"]
            .iter()
            .all(|path| workspace.mock_server.list_requests(path).is_empty())
    );
}

#[test]
fn reports_non_durable_full_or_unavailable_redis() {
    let mut redis = TestRedis::start(&["appendonly no"]);
    let workspace = create_healthy_workspace().with_store(&redis.get_url());
    assert_contains(workspace.run_cli_ok(&["doctor"]), "set `appendonly yes`");
    redis.run_command::<()>(&["CONFIG", "SET", "maxmemory", "1"]);
    assert_single_failure(&workspace, "raise Redis's maxmemory", "Mend that");
    redis.kill();
    assert_single_failure(&workspace, "the store is unavailable", "Start it");
}

#[test]
fn each_model_error_has_specific_help() {
    let workspace = create_healthy_workspace();
    let build_error_response =
        |status, message: &str| MockResponse::Respond(status, json!({ "error": { "message": message } }));
    for (response, expected_error, expected_help) in [
        (build_error_response(401, "bad key model-key-b209"), "HTTP 401", "OPENAI_API_KEY"),
        (build_error_response(404, "model_not_found"), "HTTP 404", "the model's name"),
        (
            build_error_response(400, "unknown field max_completion_tokens"),
            "HTTP 400",
            "token_cap_field = \"max_tokens\"",
        ),
        (MockResponse::from_model_answer(json!({ "hello": 1 })), "ignores the schema", "json_schema"),
    ] {
        workspace.mock_server.queue_responses(MODEL_PATH, [response]);
        assert_single_failure(&workspace, expected_error, expected_help);
    }
}

#[test]
fn distinguishes_wrong_and_unset_whatsapp_credentials() {
    assert_single_failure(
        &create_healthy_workspace().with_env("WHATSAPP_APP_SECRET", "another"),
        "`app_secret` is not",
        "App settings",
    );
    assert_single_failure(
        &create_healthy_workspace().with_env("WHATSAPP_APP_SECRET", ""),
        "WHATSAPP_APP_SECRET is not set",
        "export",
    );
    let workspace = create_healthy_workspace();
    workspace.mock_server.queue_responses(PHONE_NUMBER_PATH, [MockResponse::from_meta_error(190)]);
    assert_single_failure(&workspace, "wrong or has expired", "system user's token");
}

#[test]
fn reports_invalid_sql_and_rejected_oauth_client() {
    let workspace = TestWorkspace::from_directory(get_repository_root());
    assert_contains(workspace.run_cli_ok(&["doctor"]), "whose SQL fits the database");
    workspace.replace_in_file("procedures/actions.toml", "select news,", "select gossip,");
    assert_single_failure(&workspace, "`parcel` is wrong: no such column: gossip", "the tables in procedures/seed.sql");

    let workspace = create_healthy_workspace();
    let auth = "{ token_url = '${OUTSIDE}/token', client_id = 'a', client_secret = '${STAFF_TOKEN}' }";
    workspace.append_to_file(
        "procedures/actions.toml",
        &format!("[read.news]\nreturns = 'text'\nget = '${{OUTSIDE}}/news'\nauth = {auth}"),
    );
    assert_single_failure(&workspace, "news: no OAuth token: the server answered 404", "token_url");
}
