//! Tests skill runs that are edited, rejected, interrupted or fail, and the episodes that staff actions record.

use std::time::Duration;

use serde_json::{Value, json};

use crate::{
    staff::{REFUNDS_PATH, build_goodwill_graph, build_order, get_run_path},
    support::{
        assert_contains, assert_not_contains, mock_server::MockResponse, redis::TestRedis, server::TestServer,
        wait_until, workspace::TestWorkspace,
    },
};

fn start_with_skill(graph: Value) -> (TestWorkspace, TestServer) {
    let workspace = TestWorkspace::new();
    let server = workspace.start_server();
    server.save_skill(graph);
    (workspace, server)
}

#[test]
fn edited_arguments_are_sent_and_edit_denial_or_rejection_resets_streak() {
    let (workspace, server) = start_with_skill(build_goodwill_graph());
    server.complete_clean_runs(2);
    let run = server.start_skill_run(json!({ "order": build_order(1) }));
    assert_eq!(run["waiting"]["question"], "Refund £18.50?");
    let run = server.approve_review(&run);
    assert_eq!(run["waiting"]["summary"], "Refund £18.50 for Boston fern?");
    let run = server.submit_review(&run, "approve", json!({ "args": { "order": build_order(2) } }));
    assert_eq!(run["end"]["kind"], "completed");
    assert_eq!(run["edited"], true);
    assert_eq!(workspace.mock_server.list_requests(REFUNDS_PATH)[2].body["order"], "A2");
    assert_eq!(server.get_trust_summary(), "learning 0");

    let denied_run = server.submit_review(
        &server.start_skill_run(json!({ "order": build_order(3) })),
        "answer",
        json!({ "value": "no" }),
    );
    let rejected_run = server.submit_review(
        &server.approve_review(&server.start_skill_run(json!({ "order": build_order(3) }))),
        "reject",
        json!({}),
    );
    assert_eq!(denied_run["overturned"], true);
    assert_eq!(rejected_run["end"]["kind"], "rejected");
    assert_eq!(
        server.approve_all_reviews(server.start_skill_run(json!({ "order": build_order(2) })))["end"]["kind"],
        "already_done"
    );
    assert_eq!(server.get_trust_summary(), "learning 0");
    assert_eq!(workspace.mock_server.list_requests(REFUNDS_PATH).len(), 3);
}

#[test]
fn guard_denial_vetoes_write_without_branch() {
    let mut graph = build_goodwill_graph();
    graph["nodes"]["a"]["next"] = json!("c");
    let (workspace, server) = start_with_skill(graph);
    let run = server.submit_review(
        &server.start_skill_run(json!({ "order": build_order(1) })),
        "answer",
        json!({ "value": false }),
    );
    assert_eq!(run["end"]["kind"], "vetoed");
    assert_eq!(workspace.mock_server.list_requests(REFUNDS_PATH).len(), 0);
}

#[test]
fn duplicate_or_mismatched_review_has_no_effect() {
    let (workspace, server) = start_with_skill(build_goodwill_graph());
    let start_run =
        || server.post_ok("/v1/skills/goodwill/runs", json!({ "id": "once", "inputs": { "order": build_order(1) } }));
    let run = start_run();
    assert_eq!(start_run()["id"], run["id"]);
    let post_review = |operation: &str, body| server.post(&format!("{}/{operation}", get_run_path(&run)), body).text;
    assert_contains(post_review("approve", json!({ "number": 1 })), "waits at a guard");
    assert_contains(post_review("answer", json!({ "number": 1, "value": "perhaps" })), "should be yes/no");
    let proposal = server.approve_review(&run);
    assert_contains(post_review("approve", json!({ "number": 1 })), "not waiting at question 1");
    assert_contains(
        post_review("approve", json!({ "number": 2, "args": { "amount": 1 } })),
        "no input called `amount`",
    );
    std::thread::scope(|scope| {
        for _ in 0..6 {
            scope.spawn(|| post_review("approve", json!({ "number": proposal["waiting"]["number"] })));
        }
    });
    assert_eq!(server.get_trust_summary(), "learning 1");
    assert_eq!(workspace.mock_server.list_requests(REFUNDS_PATH).len(), 1);
}

#[test]
fn budget_counts_steps_and_running_time_but_not_waiting_time() {
    let mut graph = build_goodwill_graph();
    graph["max_steps"] = json!(2);
    let (workspace, server) = start_with_skill(graph);
    let run = server.approve_all_reviews(server.start_skill_run(json!({ "order": build_order(1) })));
    assert_eq!(run["end"], json!({ "kind": "breach", "limit": "steps", "most": 2 }));
    assert!(workspace.mock_server.list_requests(REFUNDS_PATH).is_empty());

    let mut graph = build_goodwill_graph();
    graph["max_duration_seconds"] = json!(1);
    server.save_skill(graph);
    let run = server.start_skill_run(json!({ "order": build_order(1) }));
    let excess_delay = Duration::from_millis(1200);
    std::thread::sleep(excess_delay);
    let proposal = server.approve_review(&run);
    let latch = workspace.mock_server.block_next_request(REFUNDS_PATH);
    assert_eq!(proposal["status"], "waiting");
    assert_eq!(proposal["running_millis"], 0);
    let run = std::thread::scope(|scope| {
        let approval_thread = scope.spawn(|| server.approve_review(&proposal));
        workspace.mock_server.wait_for_requests(REFUNDS_PATH, 1);
        std::thread::sleep(excess_delay);
        latch.open();
        approval_thread.join().unwrap()
    });
    assert_eq!(run["end"]["limit"], "duration");
}

#[test]
fn run_fails_closed_when_tool_or_value_is_missing() {
    let mut graph = build_goodwill_graph();
    graph["inputs"]["order"] = json!("order?");
    let (workspace, mut server) = start_with_skill(graph);
    assert_eq!(server.approve_all_reviews(server.start_skill_run(json!({})))["end"]["code"], "missing-argument");
    let pending_run = server.approve_review(&server.start_skill_run(json!({ "order": build_order(1) })));
    server.kill();
    workspace.replace_in_file("procedures/actions.toml", "[write.refund]", "[write.repay]");
    workspace.replace_in_file("procedures/refund.md", "/write refund", "/write repay");
    let server = workspace.start_server();
    for run in [server.approve_review(&pending_run), server.start_skill_run(json!({ "order": build_order(2) }))] {
        assert_eq!(server.get(&get_run_path(&run)).json["end"]["code"], "unwired-tool");
    }
    assert!(workspace.mock_server.list_requests(REFUNDS_PATH).is_empty());
}

#[test]
fn stored_graph_is_revalidated() {
    let (workspace, server) = start_with_skill(build_goodwill_graph());
    let store = rusqlite::Connection::open(workspace.get_path(".tramline/store.db")).unwrap();
    store.busy_timeout(Duration::from_secs(30)).unwrap();
    for (old, new, code) in [
        ("Refund {{", "Pay {{", "wrong-hash"),
        (r#""tools":["refund"]"#, r#""tools":[]"#, "ungranted-tool"),
        ("terminal", "oracle", "unknown-node"),
        (r#""generation":1"#, r#""generation":2"#, "generation"),
    ] {
        server.save_skill(build_goodwill_graph());
        let sql = "update records set value = replace(value, ?, ?) where collection = 'skill'";
        assert_eq!(store.execute(sql, [old, new]).unwrap(), 1);
        assert_eq!(server.start_skill_run(json!({ "order": build_order(1) }))["end"]["code"], code);
    }
}

#[test]
fn run_that_revisits_node_is_rejected() {
    let (workspace, mut server) = start_with_skill(build_goodwill_graph());
    let run = server.start_skill_run(json!({ "order": build_order(1) }));
    server.stop();
    let create_cycle_sql =
        r#"update records set value = replace(value, '"next":2', '"next":1') where value like '%goodwill.skill%'"#;
    rusqlite::Connection::open(workspace.get_path(".tramline/store.db"))
        .unwrap()
        .execute(create_cycle_sql, [])
        .unwrap();
    assert_eq!(workspace.start_server().approve_review(&run)["end"]["code"], "revisited-node");
}

#[test]
fn guard_is_repeated_if_read_changes_before_write() {
    let workspace = TestWorkspace::new().with_settings("[limits]\nreads_fresh_for = \"1 second\"");
    let server = workspace.start_server();
    let mut graph = build_goodwill_graph();
    graph["nodes"]["look"] = json!({ "kind": "action", "tool": "stock", "bind": "stock", "next": "a" });
    graph["entry"] = json!("look");
    graph["nodes"]["a"]["question"] = json!("{{stock}} left. Refund it?");
    server.save_skill(graph);
    server.complete_clean_runs(5);
    let run = server.start_skill_run(json!({ "order": build_order(1) }));
    workspace.mock_server.set_handler("/shop/stock", |_| MockResponse::Respond(200, json!(3)));
    std::thread::sleep(Duration::from_millis(1100));
    let run = server.approve_review(&run);
    assert_eq!(run["waiting"]["question"], "3 left. Refund it?");
    assert_eq!(workspace.mock_server.list_requests(REFUNDS_PATH).len(), 5);
    assert_eq!(server.approve_review(&run)["end"]["kind"], "completed");
}

#[test]
fn schedule_skips_while_run_is_open_or_after_demotion() {
    let (workspace, server) = start_with_skill(build_goodwill_graph());
    let input = format!("order={}", build_order(1));
    let run_schedule = |first: &str| {
        workspace.run_cli(&["skill", "schedule", "goodwill", &input, "--every", "1 second", "--first", first])
    };
    let now = jiff::Timestamp::now().to_string();
    assert_contains(run_schedule(&now).stderr, "only second nature");
    server.complete_clean_runs(10);
    assert_contains(run_schedule("1970-01-01T00:00Z").stderr, "more than a year ago");
    assert_eq!(run_schedule(&now).exit_code, 0);
    let list_open_after_two_ticks = || {
        for _ in 0..2 {
            let get_next_tick = || server.get("/v1/skills/goodwill").json["schedule"]["next"].clone();
            let previous_tick = get_next_tick();
            wait_until("the schedule to advance", || (get_next_tick() != previous_tick).then_some(()));
        }
        server.get("/v1/skill-runs").json.as_array().unwrap().clone()
    };
    let [run] = &list_open_after_two_ticks()[..] else { panic!("expected exactly one open run") };
    workspace.mock_server.set_handler(REFUNDS_PATH, |_| MockResponse::Respond(409, json!({})));
    assert_eq!(server.approve_review(run)["end"]["code"], "action-failed");
    assert!(list_open_after_two_ticks().is_empty());
}

/// Kills the server while the skill's write is in flight, and returns the run after a new server has finished it.
fn crash_during_write(graph: Value, inputs: Value, path: &str) -> (TestWorkspace, TestServer, Value) {
    let (workspace, mut server) = start_with_skill(graph);
    let proposal = server.approve_review(&server.start_skill_run(inputs));
    let _latch = workspace.mock_server.block_next_request(path);
    let client = (*server).clone();
    let approve_path = format!("{}/approve", get_run_path(&proposal));
    let approval_thread = std::thread::spawn(move || client.post(&approve_path, json!({ "number": 2 })).status);
    workspace.mock_server.wait_for_requests(path, 1);
    server.kill();
    assert_eq!(approval_thread.join().unwrap(), 0);
    let server = workspace.start_server();
    let run = wait_until("the run to end", || {
        Some(server.get(&get_run_path(&proposal)).json).filter(|run| run["status"] == "ended")
    });
    (workspace, server, run)
}

#[test]
fn interrupted_write_is_resent_with_same_key_only_if_idempotent() {
    let (workspace, _server, run) =
        crash_during_write(build_goodwill_graph(), json!({ "order": build_order(1) }), REFUNDS_PATH);
    let [first, second] = &workspace.mock_server.list_requests(REFUNDS_PATH)[..] else {
        panic!("expected exactly two refund requests")
    };
    assert_eq!(first.get_header("idempotency-key"), second.get_header("idempotency-key"));
    assert_eq!(run["end"]["kind"], "completed");

    let mut graph = build_goodwill_graph();
    graph["inputs"] = json!({ "email": "email" });
    graph["nodes"]["c"] = json!({ "kind": "action", "tool": "gift", "args": { "email": "{{email}}" }, "next": "z" });
    let (workspace, _server, run) = crash_during_write(graph, json!({ "email": "ada@example.com" }), "/shop/gifts");
    assert_eq!(run["end"]["code"], "outcome-unknown");
    assert_eq!(workspace.mock_server.list_requests("/shop/gifts").len(), 1);
}

#[test]
fn unknown_write_blocks_action_until_settled() {
    let (workspace, server) = start_with_skill(build_goodwill_graph());
    let run_refund = || server.approve_all_reviews(server.start_skill_run(json!({ "order": build_order(1) })));
    workspace.mock_server.set_handler(REFUNDS_PATH, |_| MockResponse::Respond(500, json!({})));
    let run = run_refund();
    assert_eq!(run["end"]["code"], "outcome-unknown");
    assert_eq!(run["unsettled"], true);
    workspace.mock_server.set_handler(REFUNDS_PATH, |_| MockResponse::Default);
    assert_eq!(run_refund()["end"]["kind"], "already_done");
    server.post_ok(&format!("{}/settle", get_run_path(&run)), json!({ "made": false }));
    assert_eq!(run_refund()["end"]["kind"], "completed");
}

#[test]
fn staff_and_skills_share_the_customers_ledger() {
    let (workspace, server) = start_with_skill(build_goodwill_graph());
    let ada = server.request_handoff("ada");
    let action_request = json!({ "id": "once", "tool": "refund", "args": { "order": build_order(2) } });
    assert_eq!(
        [0, 1].map(|_| server.send_staff_command(&ada, "actions", action_request.clone()).json["outcome"].clone()),
        ["done", "done"]
    );
    let run_for_ada = |id| {
        let request = json!({ "conversation": ada["id"], "inputs": { "order": build_order(id) } });
        server.approve_all_reviews(server.post_ok("/v1/skills/goodwill/runs", request))
    };
    assert_eq!(run_for_ada(2)["end"]["kind"], "already_done");
    assert_eq!(
        run_for_ada(1)["notes"][2]["key"],
        workspace.mock_server.list_requests(REFUNDS_PATH)[1].get_header("idempotency-key")
    );
    assert_eq!(server.run_staff_action(&ada, "refund", json!({ "order": build_order(1) }))["outcome"], "already_done");

    server.send_staff_command(&ada, "release", json!({}));
    assert_contains(server.run_staff_action(&ada, "stock", json!({})), "claim it first");
    server.send_chat("ada", "refund");
    assert_contains(server.send_chat("ada", "Boston fern"), "already been done");
    assert_eq!(workspace.mock_server.list_requests(REFUNDS_PATH).len(), 2);
}

#[test]
fn each_handoff_is_episode_without_failures_or_secrets() {
    let workspace = TestWorkspace::new();
    let server = workspace.start_server();
    let ada = server.request_handoff("ada");
    workspace.mock_server.queue_responses(REFUNDS_PATH, [MockResponse::Respond(409, json!({}))]);
    assert_eq!(server.run_staff_action(&ada, "refund", json!({ "order": build_order(1) }))["outcome"], "failed");
    assert_contains(server.run_staff_action(&ada, "refund", json!({ "order": "A1" })), "order should be order");
    assert_contains(server.run_staff_action(&ada, "refnud", json!({})), "did you mean refund?");
    server.run_staff_action(&ada, "stock", json!({}));
    server.send_staff_command(&ada, "release", json!({}));
    server.send_staff_command(&ada, "claim", json!({}));
    server.run_staff_action(&ada, "account", json!({ "pin": "918273" }));
    assert_eq!(workspace.mock_server.list_requests("/shop/account")[0].body["pin"], "918273");

    let episodes = server.get("/v1/episodes").json;
    assert_eq!(episodes[0]["episodes"][0], json!({ "actions": [{ "tool": "stock", "args": {}, "result": 4217 }] }));
    assert_eq!(episodes[0]["episodes"][1]["actions"][0]["tool"], "account");
    assert_not_contains(episodes, "918273");
    assert_not_contains(server.get(&format!("/v1/conversations/{}", ada["id"].as_str().unwrap())).text, "918273");
}

#[test]
fn erasing_customer_deletes_episodes_and_runs_but_keeps_skill_trust() {
    let redis = TestRedis::start(&[]);
    for workspace in [TestWorkspace::new(), TestWorkspace::new().with_store(&redis.get_url())] {
        let mut server = workspace.start_server();
        server.save_skill(build_goodwill_graph());
        let ada = server.request_handoff("ada");
        server.run_staff_action(&ada, "refund", json!({ "order": build_order("-private-1") }));
        let start_run = |id| {
            server.post_ok(
                "/v1/skills/goodwill/runs",
                json!({ "conversation": ada["id"], "inputs": { "order": build_order(id) } }),
            )
        };
        let runs = [server.approve_all_reviews(start_run("-private-2")), start_run("-private-3")];
        server.stop();
        assert_contains(workspace.run_cli_ok(&["customer", "export", "ada"]), "A-private-3");
        workspace.run_cli_ok(&["customer", "erase", "ada"]);

        for file in std::fs::read_dir(workspace.get_path(".tramline")).into_iter().flatten() {
            assert_not_contains(String::from_utf8_lossy(&std::fs::read(file.unwrap().path()).unwrap()), "-private-");
        }
        let server = workspace.start_server();
        assert_eq!(runs.map(|run| server.get(&get_run_path(&run)).status), [404, 404]);
        assert_eq!(server.get("/v1/episodes").json, json!([]));
        assert_eq!(server.get("/v1/skill-runs").json, json!([]));
        assert_eq!(server.get_trust_summary(), "learning 1");
    }
}
