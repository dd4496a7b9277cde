//! `/skill` in a procedure: staff answer its guards, and the customer confirms its writes.

use serde_json::{Value, json};

use crate::{
    staff::{REFUNDS_PATH, build_goodwill_graph, get_run_path},
    support::{
        assert_contains, assert_not_contains,
        customer::TestCustomer,
        mock_server::{MODEL_PATH, MockResponse},
        server::TestServer,
        wait_until,
        workspace::TestWorkspace,
    },
};

const SKILL_DECLARATION: &str = "[skill.goodwill]\ninputs = { order = \"order\" }\nreturns = { receipt = \"receipt\" }";
const PROCEDURE: &str = r#"Phrases: "broken"

1. /read orders for @customer.phone -> @orders
2. "Which order?"  /ask pick @order from @orders
3. /skill goodwill for @order -> @receipt
4. If @receipt exists: "Refunded as @receipt.id."
   Otherwise: "We can't refund that."
"#;

pub fn create_workspace() -> TestWorkspace {
    let workspace = TestWorkspace::new().with_model();
    workspace.append_to_file("procedures/actions.toml", SKILL_DECLARATION);
    workspace.write_file("procedures/broken.md", PROCEDURE);
    workspace
}

pub fn start_with_trusted_skill(workspace: &TestWorkspace) -> TestServer {
    let server = workspace.start_server();
    server.save_skill(build_goodwill_graph());
    server.complete_clean_runs(5);
    server
}

pub fn advance_to_skill(server: &TestServer) -> TestCustomer {
    let mut ada = server.create_customer("447700900001");
    ada.send_text("broken").expect_reply("Which order?");
    ada.tap_option("Boston fern");
    ada
}

/// Returns the customer and the skill run, which is waiting at its guard.
pub fn advance_to_guard(server: &TestServer) -> (TestCustomer, Value) {
    let mut ada = advance_to_skill(server);
    ada.expect_reply("checking this with a colleague");
    (ada, server.get("/v1/skill-runs").json[0].clone())
}

fn wait_for_end(server: &TestServer, run: &Value) -> Value {
    wait_until("the run to end", || Some(server.get(&get_run_path(run)).json["end"].clone()).filter(Value::is_object))
}

#[test]
fn staff_answer_guard_then_customer_confirms_write() {
    let workspace = create_workspace();
    let mut server = start_with_trusted_skill(&workspace);
    let (mut ada, run) = advance_to_guard(&server);
    assert_eq!(run["waiting"]["question"], "Refund £18.50?");
    for text in ["yes", "is anybody looking into this", "yes please", "well"] {
        ada.send_text(text).expect_reply("checking this with a colleague");
    }
    server.kill();
    let server = workspace.start_server();
    assert_eq!(server.approve_review(&run)["status"], "running");
    ada.switch_client(&server).expect_reply("Refund £18.50 for Boston fern?");
    assert_eq!(workspace.mock_server.list_requests(REFUNDS_PATH).len(), 5);
    ada.tap_option("Yes").expect_reply("Refunded as R-1.");
    assert_eq!(server.get_trust_summary(), "trusted 6");
    assert_eq!(workspace.mock_server.list_requests(REFUNDS_PATH).len(), 6);
    assert_not_contains(ada.list_reply_texts().join("\n"), "Refund £18.50?");
    assert!(workspace.mock_server.list_requests(MODEL_PATH).is_empty());
}

#[test]
fn no_from_staff_or_customer_skips_write_without_demotion() {
    let workspace = create_workspace();
    let server = start_with_trusted_skill(&workspace);
    let (mut ada, run) = advance_to_guard(&server);
    server.submit_review(&run, "answer", json!({ "value": false }));
    ada.expect_reply("We can't refund that.");

    ada.send_text("broken").expect_reply("Which order?");
    ada.tap_option("Clay pot").expect_reply("colleague");
    let run = server.approve_review(&server.get("/v1/skill-runs").json[0]);
    ada.expect_reply("Refund £7.00");
    ada.tap_option("No").expect_reply("I won't do that");
    assert_eq!(wait_for_end(&server, &run)["why"], "the customer said no");
    assert_eq!(server.get_trust_summary(), "trusted 0");
    assert_eq!(workspace.mock_server.list_requests(REFUNDS_PATH).len(), 5);
}

#[test]
fn unhandled_guard_denial_hands_off() {
    let workspace = create_workspace();
    workspace
        .write_file("procedures/broken.md", &format!("{}4. \"Refunded.\"", PROCEDURE.split("4. ").next().unwrap()));
    let server = start_with_trusted_skill(&workspace);
    let (mut ada, run) = advance_to_guard(&server);
    server.submit_review(&run, "answer", json!({ "value": false }));
    assert_not_contains(ada.expect_reply("passing you to a person").text, "Refunded");
}

#[test]
fn failure_in_procedure_hands_off_and_demotes_skill() {
    let workspace = create_workspace();
    let server = start_with_trusted_skill(&workspace);
    let (mut ada, run) = advance_to_guard(&server);
    server.approve_review(&run);
    workspace.mock_server.queue_responses(REFUNDS_PATH, [MockResponse::Respond(409, json!({}))]);
    ada.expect_reply("Refund £18.50");
    ada.tap_option("Yes").expect_reply("passing you to a person");
    assert_eq!(wait_for_end(&server, &run)["code"], "action-failed");
    assert_eq!(server.get_trust_summary(), "learning 0");
}

#[test]
fn missing_learning_or_unguarded_skill_is_unavailable() {
    let mut unguarded_graph = build_goodwill_graph();
    unguarded_graph["entry"] = json!("c");
    for (graph, run_count, reason) in [
        (None, 0, "has not been learned"),
        (Some(build_goodwill_graph()), 4, "still learning"),
        (Some(unguarded_graph), 5, "blast-radius"),
    ] {
        let workspace = create_workspace();
        let server = workspace.start_server();
        if let Some(graph) = graph {
            server.save_skill(graph);
        }
        server.complete_clean_runs(run_count);
        advance_to_skill(&server).expect_reply("passing you to a person");
        assert_contains(&server.wait_for_queued("handed_off")["handoff"]["reason"], reason);
    }
}

#[test]
fn unanswered_guard_hands_off() {
    let workspace = create_workspace();
    let mut server = start_with_trusted_skill(&workspace);
    let (mut ada, run) = advance_to_guard(&server);
    server.stop();
    workspace.append_to_file("tramline.toml", "[limits]\nabandoned_after = \"1 second\"");
    std::thread::sleep(std::time::Duration::from_millis(1100));
    let server = workspace.start_server();
    ada.switch_client(&server).send_text("hello").expect_reply("passing you to a person");
    assert_contains(wait_for_end(&server, &run), "nobody answered");
}

#[test]
fn compiler_checks_skill_call_against_declaration() {
    let workspace = create_workspace();
    for (statement, code) in [
        ("/skill godwill for @order -> @receipt", "unknown-skill"),
        ("/skill goodwill -> @receipt", "missing-input"),
        ("/skill goodwill for @orders -> @receipt", "wrong-type"),
        ("/skill goodwill for @order -> @receipt, @more", "wrong-results"),
    ] {
        workspace.write_file(
            "procedures/broken.md",
            &PROCEDURE.replace("/skill goodwill for @order -> @receipt", statement),
        );
        let output = workspace.run_cli(&["check", "--json"]);
        assert_eq!(output.exit_code, 1);
        assert_contains(output.stdout, code);
    }
}
