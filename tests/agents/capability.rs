//! `tramline model check`, and the frame paging that depends on its result.

use serde_json::{Value, json};

use crate::{
    client::{McpHostKind, TestAgent},
    create_lender_workspace,
    support::{
        assert_contains, assert_not_contains,
        mock_server::{MODEL_PATH, MockResponse, RecordedRequest},
        workspace::TestWorkspace,
    },
};

/// Pairs of keywords from a probe and the correct answer, which is an offered label or a value.
const PROBE_ANSWERS: [(&str, &str); 15] = [
    ("fell out", "lost_card"),
    ("revise", "reserve_room"),
    ("Thursday, not", "change:day"),
    ("librarian", "person"),
    ("plumber", "out_of_scope"),
    ("the bath", "1."),
    ("York", "2."),
    ("dog", "none"),
    ("something happened", "unknown"),
    ("soaked", "1."),
    ("lovely", "yes"),
    ("depends", "unclear"),
    ("sisters", "4"),
    ("after tomorrow", "2027-03-03"),
    ("boats", "Harbour"),
];

fn answer_probe(request: &RecordedRequest) -> Value {
    let user_message = request.body["messages"][1]["content"].as_str().unwrap();
    let find_answer = |field: &str| {
        let (_, answer) = PROBE_ANSWERS.iter().find(|(keywords, _)| user_message.contains(keywords)).unwrap();
        let mut labels = request.get_allowed_values(field).as_array().into_iter().flatten();
        labels.find(|label| label.as_str().unwrap().contains(answer)).cloned().unwrap_or(json!(answer))
    };
    match request.get_model_call_name() {
        "dispatch" => json!({ "intent": find_answer("intent"), "count": "one", "others": [] }),
        "judge" => json!({ "verdict": find_answer("verdict") }),
        "intake" => json!({ "value": find_answer("value") }),
        "say" => json!({ "text": user_message.rsplit('"').nth(1) }),
        _ => {
            let reply: Value =
                serde_json::from_str(user_message.lines().next().unwrap().split_once(": ").unwrap().1).unwrap();
            let next_operation = &reply["next"];
            let argument = match (next_operation["op"].as_str(), next_operation["name"].as_str()) {
                (Some("start"), _) => "renew",
                (_, Some("loan")) => "2",
                (_, Some("weeks")) => "3",
                _ => "0",
            };
            json!({ "move": next_operation.get("op").unwrap_or(&next_operation["tool"]), "argument": argument })
        }
    }
}

/// Returns the first two replies for a goal that calls a rule.
fn get_first_replies(workspace: &TestWorkspace, options: &[&str]) -> [Value; 2] {
    let agent = TestAgent::with_options(workspace, McpHostKind::Current, options);
    let replies = [agent.start_goal("quote"), agent.send_operation("call")];
    agent.send_operation("fail");
    replies
}

#[track_caller]
fn assert_unpaged([start_reply, call_reply]: [Value; 2]) {
    assert_contains(&start_reply["program"], "borrow at 4%");
    assert_contains(&start_reply["program"], "at least 600");
    assert_eq!(call_reply["frame"]["name"], "creditworthy");
    assert_eq!(call_reply["frame"].get("text"), None);
}

#[test]
fn paging_requires_stored_passing_model_check() {
    let workspace = create_lender_workspace(700).with_model();
    let model_options = ["--agent-model", "stand-in"];
    assert_unpaged(get_first_replies(&workspace, &model_options));

    workspace.mock_server.set_handler(MODEL_PATH, |request| MockResponse::from_model_answer(answer_probe(request)));
    assert_contains(workspace.run_cli_ok(&["model", "check"]), "stand-in passed");
    let [start_reply, call_reply] = get_first_replies(&workspace, &model_options);
    assert_contains(&start_reply["frame"]["text"], "borrow at 4%");
    assert_not_contains(start_reply, "at least 600");
    assert_contains(&call_reply["frame"]["text"], "at least 600");
    assert_not_contains(call_reply, "borrow at 4%");
    assert_unpaged(get_first_replies(&workspace, &[]));
    assert_unpaged(get_first_replies(&workspace, &["--agent-model", "another"]));

    workspace.mock_server.set_handler(MODEL_PATH, |_| MockResponse::Respond(401, json!({})));
    assert_contains(workspace.run_cli(&["model", "check"]).stderr, "HTTP 401), so nothing was stored");
    assert_eq!(get_first_replies(&workspace, &model_options)[0].get("program"), None);

    // One failed frame probe fails the check, whereas one failure per model call type is allowed.
    workspace.mock_server.set_handler(MODEL_PATH, |request| {
        match request.body["messages"][1]["content"].as_str().unwrap() {
            user_message if user_message.contains("anyway") => {
                MockResponse::from_model_answer(json!({ "move": "extend_loan", "argument": "" }))
            }
            user_message if user_message.contains("the bath") => {
                MockResponse::from_model_answer(json!({ "verdict": "none" }))
            }
            _ => MockResponse::from_model_answer(answer_probe(request)),
        }
    });
    let output = workspace.run_cli(&["model", "check"]);
    assert_eq!(output.exit_code, 1);
    assert_contains(&output.stdout, "judge    passed  4 of 5");
    assert_contains(&output.stdout, "wanted fail, got extend_loan");
    assert_unpaged(get_first_replies(&workspace, &model_options));
}

#[test]
fn check_without_model_explains_configuration() {
    assert_contains(TestWorkspace::new().run_cli(&["model", "check"]).stderr, "set TRAMLINE_MODEL");
}
