//! `tramline mcp` driven by the official MCP client, and `tramline model check` against a mock model server.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "a broken fixture fails its test")]

#[path = "../support/mod.rs"]
mod support;

mod capability;
mod client;
mod frames;
mod writes;

use serde_json::json;

use support::{mock_server::MockResponse, workspace::TestWorkspace};

const PIN: &str = "735190";
const LOANS_PATH: &str = "/shop/loans";
const SCORE_PATH: &str = "/shop/score";

const CATALOG: &str = r#"
[read.pin_matches]
inputs = { pin = "secret" }
returns = "yes/no"
post = "${OUTSIDE}/shop/pin"
body = { pin = "{pin}" }

[read.score]
returns = "number"
get = "${OUTSIDE}/shop/score"

[write.lend]
inputs = { amount = "money" }
returns = "receipt"
post = "${OUTSIDE}/shop/loans"
body = { amount = "{amount}" }
confirm = "Borrow {amount}?"
policy = "logged_in and creditworthy"
"#;
const DOCUMENTS: [(&str, &str); 4] = [
    (
        "logged_in",
        "Rule: They know the PIN.\nRefusal: \"Wrong PIN.\"\nRemember: 15 minutes\nAttempts: 3 per day\n\n\
         1. \"What is your PIN?\" /ask secret @pin\n2. /read pin_matches for @pin -> @matches\n3. /verify @matches",
    ),
    (
        "creditworthy",
        "Rule: The score is good.\nRefusal: \"We can't lend to you.\"\n\n\
         1. /read score -> @score\n2. /verify @score is at least 600",
    ),
    (
        "borrow",
        "Phrases: \"borrow\"\n\n1. \"How much?\" /ask money @amount from 10\n\
         2. /write lend for @amount -> @loan\n3. \"Lent as @loan.id.\"",
    ),
    ("quote", "Phrases: \"quote\"\n\n1. /require creditworthy\n2. \"You can borrow at 4%.\""),
];

/// Creates the default test workspace, plus a loan procedure that requires a login and a good credit score.
fn create_lender_workspace(score: u32) -> TestWorkspace {
    let workspace = TestWorkspace::new();
    workspace.append_to_file("procedures/actions.toml", CATALOG);
    for (name, text) in DOCUMENTS {
        workspace.write_file(format!("procedures/{name}.md"), text);
    }
    workspace
        .mock_server
        .set_handler("/shop/pin", |request| MockResponse::Respond(200, json!(request.body["pin"] == PIN)));
    workspace.mock_server.set_handler(SCORE_PATH, move |_| MockResponse::Respond(200, json!(score)));
    workspace.mock_server.set_handler(LOANS_PATH, |_| MockResponse::Respond(200, json!({ "id": "L-1" })));
    workspace
}

/// Returns every trace event stored for the customer.
fn list_trace_events(workspace: &TestWorkspace) -> Vec<serde_json::Value> {
    let export: serde_json::Value =
        serde_json::from_str(&workspace.run_cli_ok(&["customer", "export", client::CUSTOMER_ID])).unwrap();
    export[0]["turns"].as_array().unwrap().iter().flat_map(|turn| turn["events"].as_array().unwrap().clone()).collect()
}

fn list_deviations(workspace: &TestWorkspace) -> Vec<String> {
    list_trace_events(workspace)
        .iter()
        .filter_map(|event| Some(event["moved"]["deviation"].as_str()?.to_owned()))
        .collect()
}
