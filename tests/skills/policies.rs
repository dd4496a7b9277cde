//! Tests that an action's policy applies to staff and to skills, as it does to procedures.

use serde_json::json;

use crate::{
    procedures::{self, advance_to_guard, start_with_trusted_skill},
    staff::{REFUNDS_PATH, build_goodwill_graph, build_order},
    support::{
        assert_contains,
        mock_server::{MODEL_PATH, MockResponse},
        workspace::TestWorkspace,
    },
};

const STOCK_RULE: &str = "Rule: There is stock.\nRefusal: \"We are out of stock.\"\n\n\
    1. /read stock -> @stock\n2. /verify @stock is over 0";
const PIN_RULE: &str = "Rule: The customer knows the PIN.\nRefusal: \"Wrong PIN.\"\nRemember: 1 hour\n\n\
    1. \"Your PIN?\"  /ask secret @pin\n2. /read account for @pin -> @account\n3. /holds";
const JUDGED_RULE: &str = "Rule: The shop is in a generous mood.\nRefusal: \"Not today.\"\n\n1. /verify";

fn create_workspace_with_policy(rule: &str) -> TestWorkspace {
    let workspace = procedures::create_workspace();
    workspace.write_file("procedures/allowed.md", rule);
    workspace.replace_in_file("procedures/actions.toml", "once_per =", "policy = \"allowed\"\nonce_per =");
    workspace
}

#[test]
fn failing_policy_blocks_write_on_every_route() {
    let workspace = create_workspace_with_policy(STOCK_RULE);
    let server = start_with_trusted_skill(&workspace);
    let bea = server.request_handoff("bea");
    assert_eq!(server.run_staff_action(&bea, "refund", json!({ "order": build_order(7) }))["outcome"], "done");
    let (mut ada, procedure_run) = advance_to_guard(&server);
    let pending_run = server.start_skill_run(json!({ "order": build_order(8) }));
    workspace.mock_server.set_handler("/shop/stock", |_| MockResponse::Respond(200, json!(0)));

    assert_contains(
        server.run_staff_action(&bea, "refund", json!({ "order": build_order(9) })),
        "We are out of stock.",
    );
    assert_contains(&server.approve_review(&pending_run)["end"], "We are out of stock.");
    let conversation_run = server.post_ok(
        "/v1/skills/goodwill/runs",
        json!({ "conversation": bea["id"], "inputs": { "order": build_order(9) } }),
    );
    assert_contains(&server.approve_review(&conversation_run)["end"], "We are out of stock.");
    assert_contains(&server.approve_review(&procedure_run)["end"], "policy");
    ada.expect_reply("We are out of stock.");

    assert_eq!(server.get_trust_summary(), "trusted 0");
    assert_eq!(workspace.mock_server.list_requests(REFUNDS_PATH).len(), 6);
    assert_contains(
        server.get(&format!("/v1/conversations/{}", bea["id"].as_str().unwrap())).text,
        r#""refused":{"rule":"allowed"}"#,
    );
    assert_eq!(server.get("/v1/episodes").json[0]["episodes"][0]["actions"].as_array().unwrap().len(), 1);
}

#[test]
fn staff_cannot_answer_for_customer_but_can_use_remembered_verdict() {
    let workspace = create_workspace_with_policy(PIN_RULE);
    let server = workspace.start_server();
    server.save_skill(build_goodwill_graph());
    let ada = server.request_handoff("ada");
    assert_contains(
        server.run_staff_action(&ada, "refund", json!({ "order": build_order(7) })),
        "only the customer can give",
    );
    assert_contains(
        &server.approve_all_reviews(server.start_skill_run(json!({ "order": build_order(7) })))["end"],
        "only the customer can give",
    );
    assert!(workspace.mock_server.list_requests(REFUNDS_PATH).is_empty());

    server.send_staff_command(&ada, "release", json!({}));
    for text in ["refund", "Boston fern", "2468", "talk to a person"] {
        server.send_chat("ada", text);
    }
    assert_eq!(server.run_staff_action(&ada, "refund", json!({ "order": build_order(7) }))["outcome"], "done");
    let run = server.post_ok(
        "/v1/skills/goodwill/runs",
        json!({ "conversation": ada["id"], "inputs": { "order": build_order(8) } }),
    );
    assert_eq!(server.approve_all_reviews(run)["end"]["kind"], "completed");
}

#[test]
fn policy_that_needs_model_is_denied_without_model_call() {
    let workspace = create_workspace_with_policy(JUDGED_RULE);
    let server = workspace.start_server();
    server.save_skill(build_goodwill_graph());
    assert_eq!(
        server.approve_all_reviews(server.start_skill_run(json!({ "order": build_order(1) })))["end"]["limit"],
        "model_calls"
    );
    let ada = server.request_handoff("ada");
    assert_eq!(server.run_staff_action(&ada, "refund", json!({ "order": build_order(1) }))["outcome"], "refused");
    assert_eq!(workspace.mock_server.list_requests(MODEL_PATH).len(), 0);
    assert_eq!(workspace.mock_server.list_requests(REFUNDS_PATH).len(), 0);
}

#[test]
fn policy_applies_in_unpublished_workspace() {
    let workspace = create_workspace_with_policy(STOCK_RULE);
    let mut graph = build_goodwill_graph();
    graph["entry"] = json!("c");
    workspace.write_file("graph.json", &graph.to_string());
    workspace.write_file(
        "episode.json",
        &json!([{ "tool": "refund", "args": { "order": build_order(1) }, "result": { "id": "R-1" } }]).to_string(),
    );
    workspace.run_cli_ok(&["skill", "learn", "--graph", "graph.json", "--episodes", "episode.json"]);
    workspace.mock_server.set_handler("/shop/stock", |_| MockResponse::Respond(200, json!(0)));
    let run = workspace.run_cli_ok(&["skill", "run", "goodwill", &format!("order={}", build_order(1))]);
    assert_contains(workspace.run_cli_ok(&["skill", "approve", &run[..16]]), "We are out of stock.");
}

#[test]
fn newly_published_policy_applies_to_staff_and_skills_immediately() {
    let workspace = procedures::create_workspace();
    let server = start_with_trusted_skill(&workspace);
    workspace.write_file("procedures/allowed.md", &STOCK_RULE.replace("over 0", "over 9000"));
    workspace.replace_in_file("procedures/actions.toml", "once_per =", "policy = \"allowed\"\nonce_per =");
    workspace.run_cli_ok(&["publish"]);
    assert_contains(
        server.run_staff_action(&server.request_handoff("ada"), "refund", json!({ "order": build_order(1) })),
        "out of stock",
    );
    assert_contains(
        &server.approve_review(&server.start_skill_run(json!({ "order": build_order(1) })))["end"],
        "out of stock",
    );
    assert_eq!(workspace.mock_server.list_requests(REFUNDS_PATH).len(), 5);
}
