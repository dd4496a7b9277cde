//! Takes one skill from episodes to second nature and back down, killing the server each time a run waits for review.

use serde_json::{Value, json};

use crate::{
    staff::{REFUNDS_PATH, build_order, get_run_path},
    support::{
        assert_contains,
        mock_server::{HANDOFF_PATH, MODEL_PATH, MockResponse},
        redis::TestRedis,
        server::TestServer,
        wait_until,
        workspace::{STAFF_TOKEN, TestWorkspace},
    },
};

/// Returns a graph in the format that the model's schema requires.
fn build_proposed_graph() -> Value {
    let always = json!({ "op": "always" });
    json!({ "inputs": [{ "name": "order", "type": "order" }], "entry": "look", "nodes": [
        { "id": "look", "kind": "action", "tool": "stock", "args": {}, "bind": "stock", "next": "ask" },
        { "id": "ask", "kind": "guard", "when": always, "question": "Refund it?", "type": "yes/no", "bind": "ok", "next": "if" },
        { "id": "if", "kind": "branch", "arms": [
            { "when": { "op": "eq", "left": "ok", "right": true }, "goto": "pay" }, { "when": always, "goto": "end" },
        ] },
        { "id": "pay", "kind": "action", "tool": "refund", "args": { "order": "{{order}}" }, "bind": "paid", "next": "end" },
        { "id": "end", "kind": "terminal" },
    ] })
}

struct LifecycleFixture {
    server: TestServer,
    workspace: TestWorkspace,
    order_count: u32,
}

impl LifecycleFixture {
    /// Approves every review, restarting the server before each. Returns the kind of each review, then the end reason.
    fn finish_run(&mut self, mut run: Value) -> String {
        let mut states = Vec::new();
        while run["status"] == "waiting" {
            states.push(run["waiting"]["kind"].as_str().unwrap().to_owned());
            self.server.kill();
            self.server = self.workspace.start_server();
            run = self.server.approve_review(&self.server.get(&get_run_path(&run)).json);
        }
        assert_eq!(run["model_calls"], 0);
        states.push(run["end"]["kind"].as_str().unwrap().to_owned());
        states.join(" ")
    }

    fn build_next_inputs(&mut self) -> Value {
        self.order_count += 1;
        json!({ "inputs": { "order": build_order(self.order_count) } })
    }

    /// `route` is `runs` or `events`.
    fn run_skill(&mut self, route: &str) -> String {
        let inputs = self.build_next_inputs();
        let run = self.server.post_ok(&format!("/v1/skills/goodwill/{route}"), inputs);
        self.finish_run(run)
    }

    fn assert_events_rejected(&mut self) {
        let inputs = self.build_next_inputs();
        assert_contains(
            self.server.post("/v1/skills/goodwill/events", inputs).text,
            "only second nature starts unattended",
        );
    }
}

fn run_lifecycle(workspace: TestWorkspace) {
    // A long `reads_fresh_for` ensures that no read is repeated, however slow the machine is.
    let workspace = workspace.with_model().with_settings("[limits]\nreads_fresh_for = \"1 day\"");
    workspace.mock_server.set_handler(MODEL_PATH, |_| MockResponse::from_model_answer(build_proposed_graph()));
    let server = workspace.start_server();
    let conversations = ["ada", "bea", "cy"].map(|name| {
        let conversation = server.request_handoff(name);
        assert_eq!(server.run_staff_action(&conversation, "stock", json!({}))["result"], 4217);
        assert_eq!(
            server.run_staff_action(&conversation, "refund", json!({ "order": build_order(name) }))["result"]["id"],
            "R-1"
        );
        conversation["id"].clone()
    });
    let learned = server.post_ok("/v1/skills", json!({ "name": "goodwill", "conversations": conversations }));
    assert_eq!(learned["passes_every_gate"], true);
    assert_eq!(learned["kept"]["source"], "learned");
    assert_contains(&workspace.mock_server.list_model_calls("learn")[0].body, "Abea");

    let mut fixture = LifecycleFixture { server, workspace, order_count: 0 };
    for streak in 0..10 {
        assert_eq!(
            fixture.server.get_trust_summary(),
            format!("{} {streak}", if streak < 5 { "learning" } else { "trusted" })
        );
        fixture.assert_events_rejected();
        assert_eq!(
            fixture.run_skill("runs"),
            if streak < 5 { "proposal guard proposal completed" } else { "guard completed" }
        );
    }
    assert_eq!(fixture.server.get_trust_summary(), "second_nature 10");
    assert_eq!(fixture.run_skill("events"), "guard completed");

    let mut schedule = fixture.build_next_inputs();
    schedule["every"] = json!("1 day");
    schedule["first"] = json!(jiff::Timestamp::now());
    let bearer = format!("Bearer {STAFF_TOKEN}");
    let response = fixture.server.send_request(
        "PUT",
        "/v1/skills/goodwill/schedule",
        &[("authorization", &bearer)],
        &schedule.to_string(),
    );
    assert_eq!(response.status, 200, "{response:?}");
    let scheduled_run = wait_until("staff to be notified of the scheduled run", || {
        let mut runs = fixture
            .workspace
            .mock_server
            .list_requests(HANDOFF_PATH)
            .into_iter()
            .map(|notification| notification.body["run"].clone());
        runs.find(|run| run["start"]["kind"] == "schedule")
    });
    assert_eq!(fixture.finish_run(scheduled_run), "guard completed");
    assert_eq!(fixture.server.get_trust_summary(), "second_nature 12");
    assert_eq!(fixture.workspace.mock_server.list_requests(REFUNDS_PATH).len(), 3 + 12);

    fixture.workspace.mock_server.set_handler(REFUNDS_PATH, |_| MockResponse::Respond(409, json!({})));
    assert_eq!(fixture.run_skill("events"), "guard error");
    assert_eq!(fixture.server.get_trust_summary(), "trusted 0");
    fixture.assert_events_rejected();
    assert_eq!(fixture.run_skill("runs"), "guard error");
    assert_eq!(fixture.server.get_trust_summary(), "learning 0");
    assert_eq!(fixture.run_skill("runs"), "proposal guard proposal error");

    let history = fixture.server.get("/v1/skills/goodwill/history").json;
    let evidence = &history["runs"][0];
    assert_eq!(evidence["end"]["code"], "action-failed");
    assert_eq!(evidence["end"]["node"], "pay");
    assert_eq!(evidence["values"]["order"], build_order(fixture.order_count));
    assert_eq!(history["runs"].as_array().unwrap().len(), 15);
    assert_eq!(fixture.workspace.mock_server.list_requests(MODEL_PATH).len(), 1);
}

#[test]
fn skill_is_promoted_and_demoted_with_one_model_call_on_sqlite() {
    run_lifecycle(TestWorkspace::new());
}

#[test]
fn skill_is_promoted_and_demoted_with_one_model_call_on_redis() {
    let redis = TestRedis::start(&[]);
    run_lifecycle(TestWorkspace::new().with_store(&redis.get_url()));
}
