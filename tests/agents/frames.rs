//! Tracking an agent's position: the frame stack, the responses that the agent receives, and the trace.

use serde_json::{Value, json};

use crate::{
    SCORE_PATH,
    client::{CONTROL_TOOL, CUSTOMER_ID, McpHostKind, TestAgent},
    create_lender_workspace, list_deviations, list_trace_events,
    support::{
        assert_contains, assert_not_contains,
        mock_server::{HANDOFF_PATH, MODEL_PATH, MockResponse},
        redis::TestRedis,
        workspace::TestWorkspace,
    },
};

#[test]
fn lists_control_tool_and_actions_without_secret_or_customer_inputs() {
    let workspace = create_lender_workspace(700);
    let agent = TestAgent::new(&workspace);
    let tools = json!(agent.list_tools());
    let get_schema =
        |name: &str| &tools.as_array().unwrap().iter().find(|tool| tool["name"] == name).unwrap()["inputSchema"];
    let ops = ["start", "call", "return", "select_branch", "emit_artifact", "complete", "fail"];
    assert_eq!(get_schema(CONTROL_TOOL)["properties"]["op"]["enum"], json!(ops));
    assert_eq!(get_schema("refund")["properties"]["order"]["type"], "string");
    assert_eq!(get_schema("pin_matches")["properties"], json!({}));
    assert_eq!(tools.as_array().unwrap().len(), 9);

    let goals = agent.send_operation("start")["goals"].to_string();
    assert_contains(&goals, "borrow");
    for hidden_name in ["contact", "logged_in", "lend"] {
        assert_not_contains(&goals, hidden_name);
    }
    assert_contains(&agent.start_goal("contact")["deviation"], "not one of the agent's goals");
}

#[test]
fn rule_verdict_is_computed_by_engine_not_agent() {
    let workspace = create_lender_workspace(480);
    let agent = TestAgent::new(&workspace);
    assert_eq!(
        agent.start_goal("quote")["next"],
        json!({ "tool": CONTROL_TOOL, "op": "call", "frame": "creditworthy" })
    );
    assert_eq!(agent.send_operation("call")["frame"]["name"], "creditworthy");
    let claim = json!({ "op": "return", "verdict": "holds" });
    let early_reply = agent.call_tool(CONTROL_TOOL, claim.clone());
    assert_eq!(early_reply["is_error"], true);
    assert_eq!(early_reply["next"]["tool"], "score");

    let read_reply = agent.call_tool("score", json!({}));
    assert_eq!(read_reply["results"], json!([{ "action": "score", "outcome": { "done": 480 } }]));
    assert_eq!(read_reply["frame"]["values"], json!({ "score": 480 }));
    let return_reply = agent.call_tool(CONTROL_TOOL, claim);
    assert_eq!(return_reply["verdict"], "fails");
    assert_eq!(return_reply["say"], json!(["We can't lend to you."]));
    assert_eq!(agent.send_operation("complete")["ending"], "turned_away");
    assert_eq!(agent.send_operation("fail")["status"], "idle");
    let expected_deviations = [
        "the move that is due is the tool score",
        "the verdict claimed for creditworthy is not the one found",
        "the move that is due is fail",
    ];
    assert_eq!(list_deviations(&workspace), expected_deviations);
}

#[test]
fn sub_procedure_and_large_group_get_separate_frames() {
    let workspace = create_lender_workspace(700);
    workspace.write_file("procedures/over.md", "Rule: Over @bar.\nNeeds: @bar (number)\n\n1. /verify @bar is over 0");
    let group: Vec<String> = (1..=7).map(|threshold| format!("over for {threshold}")).collect();
    let source = format!(
        "Phrases: \"wide\"\n\n1. /call contact -> @email\n2. /require creditworthy and ({})",
        group.join(" or ")
    );
    workspace.write_file("procedures/wide.md", &source);
    let agent = TestAgent::new(&workspace);
    let mut reply = agent.start_goal("wide");
    let mut frames = Vec::new();
    while reply["status"] == "running" {
        frames.push(reply["frame"]["name"].as_str().unwrap().to_owned());
        reply = if reply["next"]["name"] == "email" {
            agent.emit_artifact("ann@example.org")
        } else {
            agent.call_next(&reply)
        };
        assert_eq!(reply["is_error"], false, "{reply}");
    }
    frames.dedup();
    assert_eq!(frames.join(" "), "wide contact wide creditworthy wide wide.group1 over wide.group1");
    assert_eq!(agent.call_next(&reply)["status"], "idle");
}

#[test]
fn frame_survives_restart_on_both_stores_until_erased() {
    let redis = TestRedis::start(&[]);
    for workspace in [TestWorkspace::new(), TestWorkspace::new().with_store(&redis.get_url())] {
        let first_agent = TestAgent::new(&workspace);
        let reply_before_restart = first_agent.call_next(&first_agent.start_goal("refund"));
        first_agent.kill_server();
        // The run keeps the version that it started on.
        workspace.replace_in_file("procedures/refund.md", "Which order?", "Which one?");

        let second_agent = TestAgent::new(&workspace);
        let reply_after_restart = second_agent.send_operation("start");
        for field in ["frame", "next", "say", "results"] {
            assert_eq!(reply_before_restart[field], reply_after_restart[field]);
        }
        assert_eq!(reply_after_restart["next"]["options"][1], json!({ "number": 2, "title": "Clay pot" }));
        assert_eq!(workspace.mock_server.list_requests("/shop/orders").len(), 1);
        assert_eq!(list_trace_events(&workspace)[0], json!({ "moved": { "op": "start", "target": "refund" } }));

        workspace.run_cli_ok(&["customer", "erase", CUSTOMER_ID]);
        assert_contains(workspace.run_cli(&["customer", "export", CUSTOMER_ID]).stderr, "nothing is stored");
        assert_eq!(second_agent.send_operation("start")["status"], "idle");
        assert_eq!(list_trace_events(&workspace), Vec::<Value>::new());
    }
}

#[test]
fn agent_cannot_override_customer_identity() {
    let workspace = TestWorkspace::new();
    let agent = TestAgent::new(&workspace);
    let other_customer = json!({ "phone": "+447700900999" });
    assert_contains(&agent.call_tool("orders", other_customer.clone())["deviation"], "no goal has been started");
    let forged_reply = agent
        .call_tool(CONTROL_TOOL, json!({ "op": "start", "goal": "refund", "inputs": { "customer": other_customer } }));
    assert_eq!(forged_reply["status"], "idle");
    agent.start_goal("refund");
    assert_contains(
        &agent.call_tool("orders", other_customer)["deviation"],
        "phone is not the value that the procedure has",
    );
    assert!(workspace.mock_server.list_requests("/shop/orders").is_empty());
    agent.call_tool("orders", json!({}));
    assert_eq!(workspace.mock_server.list_requests("/shop/orders")[0].uri.query(), Some("phone=%2B447700900123"));
}

#[test]
fn invalid_answer_keeps_question_open_and_reports_reason() {
    let workspace = create_lender_workspace(700);
    let agent = TestAgent::new(&workspace);
    agent.start_goal("borrow");
    for invalid_value in [json!("lots"), json!(-50), json!(null), json!([50]), json!("9".repeat(70_000))] {
        let reply = agent.emit_artifact(invalid_value);
        assert_eq!(reply["is_error"], true, "{reply}");
        assert_eq!(reply["next"]["name"], "amount", "{reply}");
    }
    assert_contains(&agent.emit_artifact(5)["say"], "at least £10");
    assert_contains(&agent.send_operation("leap")["deviation"], "op must be one of");
    assert_contains(&agent.start_goal("refund")["deviation"], "borrow has not ended");
    assert_eq!(agent.emit_artifact("fifty pounds")["next"], json!({ "tool": "lend", "arguments": { "amount": 50 } }));
}

#[test]
fn agent_judges_sentences_in_procedures_but_not_in_rules() {
    let workspace = create_lender_workspace(700).with_model();
    workspace.replace_in_file("procedures/creditworthy.md", "/verify @score is at least 600", "/verify");
    workspace.mock_server.set_handler(MODEL_PATH, |_| MockResponse::from_model_answer(json!({ "verdict": "none" })));
    let agent = TestAgent::new(&workspace);
    agent.start_goal("complaint");
    assert_contains(&agent.emit_artifact("It was late")["next"]["branches"], "someone was hurt");
    assert_contains(
        &agent.call_tool(CONTROL_TOOL, json!({ "op": "select_branch", "branch": 2 }))["deviation"],
        "from 0 to 1",
    );
    let branch_reply = agent.call_tool(CONTROL_TOOL, json!({ "op": "select_branch", "branch": 0 }));
    assert_eq!(branch_reply["say"], json!(["Thank you, that is noted."]));
    assert_eq!(branch_reply["ending"], "completed");
    assert!(workspace.mock_server.list_requests(MODEL_PATH).is_empty());

    let rule_reply = agent.call_next(&agent.call_next(&agent.start_goal("quote")));
    assert_eq!(agent.call_next(&rule_reply)["verdict"], "fails");
    assert_eq!(workspace.mock_server.list_model_calls("judge").len(), 1);
}

#[test]
fn handoff_inside_rule_keeps_audit_entries_balanced() {
    let workspace = create_lender_workspace(700);
    let agent = TestAgent::new(&workspace);
    agent.call_next(&agent.start_goal("quote"));
    let fail_reply =
        agent.call_tool(CONTROL_TOOL, json!({ "op": "fail", "reason": "they are upset", "handoff": true }));
    assert_eq!(fail_reply["status"], "handed_off");
    assert_contains(&workspace.mock_server.wait_for_requests(HANDOFF_PATH, 1)[0].body["reason"], "they are upset");
    assert_eq!(agent.start_goal("quote")["is_error"], true);
    assert!(workspace.mock_server.list_requests(SCORE_PATH).is_empty());
    let audit: Vec<Value> =
        list_trace_events(&workspace).iter().filter_map(|event| event["audit"].get("entry").cloned()).collect();
    assert_eq!(audit.len(), 2);
    assert_eq!(audit[1]["return"]["source"], "interrupted");

    let server = workspace.start_server();
    let conversation = server.wait_for_queued("handed_off");
    server.send_staff_command(&conversation, "reply", json!({ "text": "I have sorted it out." }));
    server.send_staff_command(&conversation, "release", json!({}));
    let reply = agent.send_operation("start");
    assert_eq!(reply["status"], "idle");
    assert_eq!(reply["say"], json!(["I have sorted it out."]));
}

#[test]
fn explicit_goals_are_validated_and_replace_menu() {
    let workspace = create_lender_workspace(700);
    for (goal, expected_error) in
        [("creditworthy", "is a rule"), ("pin_matches", "takes a secret"), ("borow", "mean borrow?")]
    {
        assert_contains(workspace.run_cli(&["mcp", "--customer", CUSTOMER_ID, "--goal", goal]).stderr, expected_error);
    }
    assert_eq!(workspace.run_cli(&["mcp"]).exit_code, 2);
    let agent = TestAgent::with_options(&workspace, McpHostKind::Current, &["--goal", "contact", "--goal", "score"]);
    assert_eq!(agent.send_operation("start")["goals"].as_array().unwrap().len(), 2);
    assert_eq!(agent.start_goal("borrow")["is_error"], true);
    assert_eq!(agent.call_tool("score", json!({}))["results"][0]["outcome"], json!({ "done": 700 }));
    assert_eq!(agent.start_goal("contact")["next"]["name"], "email");
}

#[test]
fn idle_goal_is_abandoned_and_its_action_is_rejected() {
    let workspace = TestWorkspace::new().with_settings("[limits]\nabandoned_after = \"1 second\"");
    let agent = TestAgent::new(&workspace);
    let start_reply = agent.start_goal("stock");
    std::thread::sleep(std::time::Duration::from_millis(1100));
    let late_reply = agent.call_next(&start_reply);
    assert_eq!(late_reply["ending"], "abandoned");
    assert_eq!(late_reply["is_error"], true);
    assert!(workspace.mock_server.list_requests("/shop/stock").is_empty());
}

#[test]
fn agent_conversation_is_not_replayed() {
    let workspace = TestWorkspace::new();
    TestAgent::new(&workspace).start_goal("stock");
    assert_contains(workspace.run_cli(&["replay"]).stdout, "an outside agent");
}

#[test]
fn goal_that_reaches_wait_finishes_without_agent() {
    let workspace = TestWorkspace::new();
    workspace.write_file(
        "procedures/later.md",
        "Phrases: \"later\"\n\n1. /wait 1 second\n2. /read stock -> @count\n3. \"We have @count.\"",
    );
    let reply = TestAgent::new(&workspace).start_goal("later");
    assert_eq!(reply["status"], "idle");
    assert_contains(&reply["note"], "will finish it");
    let _server = workspace.start_server();
    workspace.mock_server.wait_for_requests("/shop/stock", 1);
}

#[test]
fn attachment_is_returned_to_agent_as_url() {
    let workspace = TestWorkspace::new();
    workspace.write_file(
        "procedures/pay.md",
        "Phrases: \"pay\"\n\n1. \"Pay here.\" /attach link \"https://pay.example/1\" as \"Pay\"",
    );
    assert_eq!(TestAgent::new(&workspace).start_goal("pay")["say"], json!(["Pay here.\nhttps://pay.example/1"]));
}
