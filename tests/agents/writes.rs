//! Writes over MCP: policies, direct customer confirmation, secrets and the delivery rules.

use serde_json::{Value, json};

use crate::{
    LOANS_PATH, PIN, SCORE_PATH,
    client::{CONTROL_TOOL, CUSTOMER_ID, McpHostKind, TestAgent},
    create_lender_workspace, list_deviations, list_trace_events,
    support::{
        assert_contains, assert_not_contains,
        mock_server::{HANDOFF_PATH, MockResponse},
        wait_until,
        workspace::TestWorkspace,
    },
};

const REFUNDS_PATH: &str = "/shop/refunds";
const GIFTS_PATH: &str = "/shop/gifts";

/// Advances the refund procedure until the write is the next operation.
fn advance_to_refund(agent: &TestAgent) -> Value {
    agent.call_next(&agent.start_goal("refund"));
    agent.emit_artifact("Boston fern")
}

fn advance_to_gift(agent: &TestAgent) -> Value {
    agent.call_next(&agent.start_goal("gift"));
    agent.call_next(&agent.emit_artifact("ann@example.org"))
}

#[test]
fn customer_logs_in_and_confirms_by_elicitation_without_leaking_pin() {
    for host in [McpHostKind::Current, McpHostKind::Legacy] {
        let workspace = create_lender_workspace(700);
        let agent = TestAgent::with_options(&workspace, host, &[]);
        agent.start_goal("borrow");
        agent.queue_answers([PIN, "Yes"]);
        let loan_reply = agent.call_next(&agent.emit_artifact(50));
        assert_eq!(loan_reply["say"], json!(["Lent as L-1."]), "{loan_reply}");
        assert_eq!(loan_reply["is_error"], false, "{loan_reply}");
        assert_eq!(loan_reply["results"], json!([{ "action": "lend", "outcome": { "done": { "id": "L-1" } } }]));

        let prompts = agent.list_prompts();
        assert_eq!(prompts[0]["mode"], "url");
        assert_eq!(prompts[0]["message"], "What is your PIN?");
        assert_eq!(prompts[1]["mode"], "form");
        assert_eq!(prompts[1]["message"], "Borrow £50.00?");
        let requests = workspace.mock_server.list_requests(LOANS_PATH);
        assert_eq!(requests.len(), 1);
        assert_eq!(requests[0].body, json!({ "amount": 50 }));
        assert!(!requests[0].get_header("idempotency-key").is_empty());
        assert_not_contains(json!([loan_reply, agent.send_operation("start"), list_trace_events(&workspace)]), PIN);
        assert_eq!(list_deviations(&workspace), [""; 0]);
    }
}

#[test]
fn unmet_policy_refuses_action_on_every_path_and_hides_evidence() {
    let workspace = create_lender_workspace(480);
    let agent = TestAgent::with_options(&workspace, McpHostKind::Current, &["--goal", "borrow", "--goal", "lend"]);
    agent.queue_answers(["000000", PIN, "Yes"]);
    let wrong_pin_reply = agent.call_tool("lend", json!({ "amount": 50 }));
    assert_eq!(wrong_pin_reply["unmet"], "logged_in");
    assert_eq!(wrong_pin_reply["say"], json!(["Wrong PIN."]));

    agent.start_goal("borrow");
    let refused_reply = agent.call_next(&agent.emit_artifact(50));
    assert_eq!(refused_reply["is_error"], true);
    assert_eq!(refused_reply["unmet"], "creditworthy");
    assert_not_contains(refused_reply, "480");
    assert_eq!(agent.call_tool("lend", json!({ "amount": 50 }))["unmet"], "creditworthy");
    assert_contains(
        &agent.call_tool("lend", json!({ "amount": 50, "approved": true }))["deviation"],
        "no input called",
    );
    assert!(workspace.mock_server.list_requests(LOANS_PATH).is_empty());
    assert_eq!(agent.list_prompts().len(), 2, "the customer was asked to confirm a refused write");
}

#[test]
fn stale_verdict_does_not_satisfy_policy() {
    let workspace = create_lender_workspace(700);
    workspace.replace_in_file("procedures/actions.toml", "[read.score]", "[read.score]\nfresh_for = \"0 seconds\"");
    workspace.replace_in_file("procedures/actions.toml", "[read.stock]", "[read.stock]\npolicy = \"creditworthy\"");
    workspace.append_to_file("procedures/quote.md", "3. /read stock -> @count\n4. \"We have @count.\"");
    let agent = TestAgent::new(&workspace);
    let mut reply = agent.start_goal("quote");
    while reply["next"]["tool"] != "stock" {
        reply = agent.call_next(&reply);
    }
    workspace.mock_server.set_handler(SCORE_PATH, |_| MockResponse::Respond(200, json!(480)));
    assert_eq!(agent.call_next(&reply)["unmet"], "creditworthy");
    assert!(workspace.mock_server.list_requests("/shop/stock").is_empty());
}

#[test]
fn agent_cannot_confirm_or_supply_secret_and_its_values_are_not_stored() {
    let workspace = create_lender_workspace(700);
    let agent = TestAgent::with_options(&workspace, McpHostKind::WithoutElicitation, &[]);
    let waiting_reply = agent.call_next(&advance_to_refund(&agent));
    assert_contains(&waiting_reply["note"], "does not support elicitation by form");
    assert_eq!(agent.emit_artifact("yes")["is_error"], true);
    assert_eq!(agent.call_tool("refund", json!({ "order": "A1" }))["is_error"], true);
    assert!(workspace.mock_server.list_requests(REFUNDS_PATH).is_empty());
    agent.send_operation("fail");

    agent.start_goal("borrow");
    assert_not_contains(&agent.call_next(&agent.emit_artifact(50))["say"], "PIN");
    agent.emit_artifact(PIN);
    agent.call_tool("pin_matches", json!({ "pin": PIN }));
    agent.call_tool(CONTROL_TOOL, json!({ "op": "fail", "reason": format!("{PIN} was not taken") }));
    assert!(workspace.mock_server.list_requests("/shop/pin").is_empty());
    assert_not_contains(json!(list_trace_events(&workspace)), PIN);
    assert_eq!(list_deviations(&workspace).len(), 4);
}

#[test]
fn only_selected_yes_confirms_and_cancelled_prompt_is_repeated() {
    let workspace = TestWorkspace::new();
    let agent = TestAgent::new(&workspace);
    agent.queue_answers([json!({ "action": "accept", "content": {} }), json!({ "action": "cancel" }), json!("OK")]);
    assert_eq!(agent.call_next(&advance_to_refund(&agent))["status"], "waiting");
    assert_eq!(
        [agent.send_operation("start"), agent.send_operation("start")].map(|reply| reply["status"].clone()),
        ["waiting"; 2]
    );
    agent.queue_answers([json!({ "action": "decline" })]);
    assert_eq!(agent.send_operation("start")["ending"], "declined");
    assert_eq!(agent.list_prompts().len(), 4);
    assert!(workspace.mock_server.list_requests(REFUNDS_PATH).is_empty());
}

#[test]
fn change_at_confirmation_returns_agent_to_question() {
    let workspace = TestWorkspace::new();
    let agent = TestAgent::new(&workspace);
    agent.queue_answers(["Change"]);
    let change_reply = agent.call_next(&advance_to_refund(&agent));
    assert_eq!(agent.call_next(&change_reply)["next"]["name"], "order");
    agent.queue_answers(["Yes"]);
    agent.call_next(&agent.emit_artifact(2));
    assert_eq!(workspace.mock_server.list_requests(REFUNDS_PATH)[0].body, json!({ "order": "A2", "amount": 7 }));
}

#[test]
fn chat_channel_confirms_without_elicitation_and_shares_once_per() {
    let workspace = TestWorkspace::new();
    let agent = TestAgent::with_options(&workspace, McpHostKind::WithoutElicitation, &[]);
    let server = workspace.start_server();
    agent.call_next(&advance_to_refund(&agent));
    assert_contains(server.send_chat(CUSTOMER_ID, "yes"), "Refunded as R-1.");
    assert_eq!(agent.send_operation("start")["ending"], "completed");

    assert_eq!(agent.call_next(&advance_to_refund(&agent))["ending"], "already_done");
    server.send_chat(CUSTOMER_ID, "refund");
    assert_contains(server.send_chat(CUSTOMER_ID, "Boston fern"), "already been done");
    assert_eq!(workspace.mock_server.list_requests(REFUNDS_PATH).len(), 1);
}

#[test]
fn unknown_write_outcome_hands_off_and_blocks_action() {
    let workspace = TestWorkspace::new();
    workspace.mock_server.queue_responses(GIFTS_PATH, [MockResponse::Respond(500, json!({}))]);
    let agent = TestAgent::new(&workspace);
    agent.queue_answers(["Yes", "Yes"]);
    let reply = agent.call_next(&advance_to_gift(&agent));
    assert_eq!(reply["status"], "handed_off");
    assert_eq!(reply["is_error"], true);
    workspace.mock_server.wait_for_requests(HANDOFF_PATH, 1);

    let server = workspace.start_server();
    server.send_staff_command(&server.wait_for_queued("unsettled"), "release", json!({}));
    assert_contains(&agent.call_next(&advance_to_gift(&agent))["say"], "still being checked");
    assert_eq!(workspace.mock_server.list_requests(GIFTS_PATH).len(), 1);
}

#[test]
fn only_idempotent_write_is_retried_after_crash_with_same_key() {
    for (path, advance_to_write, expected_ending, expected_request_count) in [
        (REFUNDS_PATH, advance_to_refund as fn(&TestAgent) -> Value, "completed", 2),
        (GIFTS_PATH, advance_to_gift, "handed_off", 1),
    ] {
        let workspace = TestWorkspace::new();
        let _unreleased_latch = workspace.mock_server.block_next_request(path);
        let first_agent = TestAgent::new(&workspace);
        first_agent.queue_answers(["Yes"]);
        let write_tool = advance_to_write(&first_agent)["next"]["tool"].as_str().unwrap().to_owned();
        std::thread::scope(|scope| {
            scope.spawn(|| first_agent.try_call_tool(&write_tool, json!({})));
            workspace.mock_server.wait_for_requests(path, 1);
            first_agent.kill_server();
        });
        let reply = TestAgent::new(&workspace).send_operation("start");
        assert_contains(json!([reply["status"], reply["ending"]]), expected_ending);
        let requests = workspace.mock_server.list_requests(path);
        assert_eq!(requests.len(), expected_request_count);
        assert_eq!(
            requests[0].get_header("idempotency-key"),
            requests[expected_request_count - 1].get_header("idempotency-key")
        );
    }
}

#[test]
fn stale_confirmation_does_not_confirm_later_write() {
    let workspace = TestWorkspace::new();
    let first_agent = TestAgent::new(&workspace);
    let second_agent = TestAgent::with_options(&workspace, McpHostKind::WithoutElicitation, &[]);
    let pending_reply = advance_to_refund(&first_agent);
    first_agent.queue_answers(["Yes"]);
    std::thread::scope(|scope| {
        let _answer_guard = first_agent.block_answers();
        scope.spawn(|| first_agent.call_next(&pending_reply));
        wait_until("the confirmation", || first_agent.list_prompts().pop());
        second_agent.send_operation("fail");
        second_agent.call_next(&second_agent.start_goal("refund"));
        assert_eq!(second_agent.call_next(&second_agent.emit_artifact("Clay pot"))["status"], "waiting");
    });
    assert_contains(&first_agent.list_prompts()[1]["message"], "Clay pot");
    assert!(workspace.mock_server.list_requests(REFUNDS_PATH).is_empty());
}

#[test]
fn rule_question_goes_to_customer_and_answer_is_hidden_from_agent() {
    let workspace = create_lender_workspace(731);
    let question_steps = "\"What is your score?\" /ask number @said\n3. /verify @said is @score";
    workspace.replace_in_file("procedures/creditworthy.md", "/verify @score is at least 600", question_steps);
    let agent = TestAgent::new(&workspace);
    let waiting_reply = agent.call_next(&agent.start_goal("quote"));
    assert_eq!(agent.emit_artifact(731)["is_error"], true);
    agent.queue_answers(["731"]);
    let finished_reply = agent.send_operation("start");
    assert_eq!(agent.call_next(&finished_reply)["verdict"], "holds");
    assert_not_contains(json!([waiting_reply, finished_reply]), "731");
}

#[test]
fn policy_published_at_runtime_applies_to_action_goal() {
    let workspace = create_lender_workspace(700);
    let phone = json!({ "phone": "+447700900123" });
    let agent = TestAgent::with_options(&workspace, McpHostKind::Current, &["--goal", "orders"]);
    assert_eq!(agent.call_tool("orders", phone.clone())["is_error"], false);
    workspace.replace_in_file(
        "procedures/actions.toml",
        "[read.orders]",
        "[read.orders]\npolicy = \"not creditworthy\"",
    );
    workspace.run_cli_ok(&["publish"]);
    assert_eq!(agent.call_tool("orders", phone.clone())["unmet"], "creditworthy");
    assert_eq!(workspace.mock_server.list_requests("/shop/orders").len(), 1);
}
