//! Helpers for staff operations on the test workspace's skills, over the API.

use serde_json::{Value, json};

use crate::support::server::ApiClient;

pub const REFUNDS_PATH: &str = "/shop/refunds";

pub fn build_order(id: impl std::fmt::Display) -> Value {
    json!({ "id": format!("A{id}"), "item": "Boston fern", "total": 18.5 })
}

/// Returns a skill graph that asks staff, and refunds an order on a yes.
pub fn build_goodwill_graph() -> Value {
    json!({ "generation": 1, "name": "goodwill", "inputs": { "order": "order" }, "entry": "a", "nodes": {
        "a": { "kind": "guard", "question": "Refund {{order.total}}?", "bind": "ok", "next": "b" },
        "b": { "kind": "branch", "arms": [
            { "when": { "op": "eq", "left": "ok", "right": true }, "goto": "c" },
            { "when": { "op": "always" }, "goto": "z" },
        ] },
        "c": { "kind": "action", "tool": "refund", "args": { "order": "{{order}}" }, "bind": "receipt", "next": "z" },
        "z": { "kind": "terminal" },
    } })
}

impl ApiClient {
    #[track_caller]
    pub fn post_ok(&self, path: &str, body: Value) -> Value {
        let response = self.post(path, body);
        assert_eq!(response.status, 200, "{path}: {}", response.text);
        response.json
    }

    #[track_caller]
    pub fn save_skill(&self, graph: Value) -> Value {
        self.post_ok("/v1/skills", json!({ "graph": graph, "replace": true }))
    }

    #[track_caller]
    pub fn start_skill_run(&self, inputs: Value) -> Value {
        self.post_ok("/v1/skills/goodwill/runs", json!({ "inputs": inputs }))
    }

    /// Submits a review of `run`. `operation` is `answer`, `approve` or `reject`.
    #[track_caller]
    pub fn submit_review(&self, run: &Value, operation: &str, mut body: Value) -> Value {
        body["number"] = run["waiting"]["number"].clone();
        self.post_ok(&format!("{}/{operation}", get_run_path(run)), body)
    }

    /// Answers yes to the pending guard, or approves the pending proposal.
    #[track_caller]
    pub fn approve_review(&self, run: &Value) -> Value {
        match run["waiting"]["kind"].as_str() {
            Some("guard") => self.submit_review(run, "answer", json!({ "value": true })),
            _ => self.submit_review(run, "approve", json!({})),
        }
    }

    #[track_caller]
    pub fn approve_all_reviews(&self, mut run: Value) -> Value {
        while run["status"] == "waiting" {
            run = self.approve_review(&run);
        }
        run
    }

    /// Completes `run_count` runs, for orders that nothing else refunds.
    #[track_caller]
    pub fn complete_clean_runs(&self, run_count: u32) {
        for number in 1000..1000 + run_count {
            assert_eq!(
                self.approve_all_reviews(self.start_skill_run(json!({ "order": build_order(number) })))["end"]["kind"],
                "completed"
            );
        }
    }

    /// Returns the skill's trust stage and streak, such as `trusted 6`.
    pub fn get_trust_summary(&self) -> String {
        let skill = self.get("/v1/skills/goodwill").json;
        format!("{} {}", skill["stage"].as_str().unwrap(), skill["streak"])
    }

    /// Makes `customer` ask for a person, and returns their conversation.
    #[track_caller]
    pub fn request_handoff(&self, customer: &str) -> Value {
        assert_eq!(self.send_chat(customer, "talk to a person")["status"], "handed_off");
        self.find_conversation(customer)
    }

    #[track_caller]
    pub fn find_conversation(&self, customer: &str) -> Value {
        let listing = self.get("/v1/conversations").json;
        listing["conversations"]
            .as_array()
            .unwrap()
            .iter()
            .find(|conversation| conversation["customer"]["id"] == customer)
            .unwrap()
            .clone()
    }

    pub fn run_staff_action(&self, conversation: &Value, tool: &str, args: Value) -> Value {
        self.send_staff_command(conversation, "actions", json!({ "tool": tool, "args": args })).json
    }
}

pub fn get_run_path(run: &Value) -> String {
    format!("/v1/skill-runs/{}", run["id"].as_str().unwrap())
}
