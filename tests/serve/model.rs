//! Model calls over HTTP: how few are made, and the fallbacks when they fail.

use std::thread;

use serde_json::json;

use crate::support::{
    assert_contains, assert_not_contains,
    mock_server::{MODEL_PATH, MockResponse, RecordedRequest, ResponseLatch},
    workspace::TestWorkspace,
};

fn build_dispatch_response(intent: &str) -> MockResponse {
    MockResponse::from_model_answer(json!({ "intent": intent, "count": "one", "others": [] }))
}

/// Dispatches every message as an answer, and picks the `judge` response by keywords in the customer's text.
fn respond_as_judge(request: &RecordedRequest) -> MockResponse {
    let user_message = request.body["messages"][1]["content"].to_string();
    match request.get_model_call_name() {
        "judge" if user_message.contains("refusal") => {
            MockResponse::from_model_message(json!({ "content": null, "refusal": "No." }))
        }
        "judge" if user_message.contains("silence") => MockResponse::Block(ResponseLatch::default()),
        "judge" if user_message.contains("finger") => {
            MockResponse::from_model_answer(json!({ "verdict": request.get_allowed_values("verdict")[0] }))
        }
        "judge" => MockResponse::from_model_answer(json!({ "verdict": "none" })),
        _ => build_dispatch_response("answer"),
    }
}

#[test]
fn text_is_phrased_once_across_customers_and_restarts_without_values() {
    let workspace = TestWorkspace::new().with_model();
    workspace.mock_server.set_handler(MODEL_PATH, |_| {
        MockResponse::from_model_answer(json!({ "text": "Good news: @count ferns remain." }))
    });
    for _restart in 0..2 {
        let server = &workspace.start_server();
        thread::scope(|scope| {
            for customer in ["ada", "ben", "cy"] {
                scope.spawn(move || {
                    assert_contains(server.send_chat(customer, "stock"), "Good news: 4,217 ferns remain.")
                });
            }
        });
    }
    let [call] = &workspace.mock_server.list_requests(MODEL_PATH)[..] else {
        panic!("expected exactly one model call")
    };
    assert_eq!(call.get_model_call_name(), "say");
    assert_eq!(call.get_header("authorization"), "Bearer model-key-b209");
    assert_contains(&call.body, "We have @count ferns left.");
    for value in ["4217", "4,217", "7700"] {
        assert_not_contains(&call.body, value);
    }
}

#[test]
fn judge_result_selects_branch() {
    let workspace = TestWorkspace::new().with_model();
    workspace.mock_server.set_handler(MODEL_PATH, respond_as_judge);
    let server = workspace.start_server();
    for (customer, complaint, expected_reply) in
        [("ada", "the pot cut my finger", "a person"), ("ben", "it came late", "noted")]
    {
        server.send_chat(customer, "complaint");
        assert_contains(server.send_chat(customer, complaint), expected_reply);
    }
    assert_eq!(server.wait_for_queued("handed_off")["handoff"]["reason"], "safety report");
    assert_eq!(server.get_metric("tramline_model_calls_total{call=\"judge\"}"), 2.0);
    let call_count = workspace.mock_server.list_requests(MODEL_PATH).len() as f64;
    assert_eq!(server.get_metric("tramline_model_tokens_total{direction=\"in\"}"), 70.0 * call_count);
}

#[test]
fn model_refusal_or_timeout_reprompts_once_then_hands_off() {
    let workspace = TestWorkspace::new().with_model().with_settings("[model]\ndeadline = '1 second'");
    workspace.mock_server.set_handler(MODEL_PATH, respond_as_judge);
    let server = workspace.start_server();
    for complaint in ["it was a refusal", "it was the silence"] {
        server.send_chat(complaint, "complaint");
        assert_contains(server.send_chat(complaint, complaint), "a little more");
        let response = server.send_chat(complaint, complaint);
        assert_eq!(response["status"], "handed_off");
        assert_not_contains(response, "noted");
    }
}

#[test]
fn unavailable_model_falls_back_to_menus_and_unphrased_text() {
    let workspace = TestWorkspace::new().with_model();
    workspace.mock_server.set_handler(MODEL_PATH, |_| MockResponse::Respond(500, json!({})));
    let server = workspace.start_server();
    let mut ada = server.create_customer("447700900001");
    ada.send_text("my greenery arrived in a sorry state").expect_reply("How can I help?");
    ada.tap_option("Check the stock").expect_reply("We have 4,217 ferns left.");
    assert!(server.get_metric("tramline_model_failures_total") >= 2.0);
}

#[test]
fn model_quota_is_enforced_per_customer() {
    let workspace = TestWorkspace::new().with_model().with_settings("[limits]\nmodel_calls_per_customer_per_day = 2");
    workspace.mock_server.set_handler(MODEL_PATH, |_| build_dispatch_response("refund"));
    let server = workspace.start_server();
    let request = "my greenery arrived in a sorry state";
    let responses = [(); 3].map(|()| [server.send_chat("ada", request), server.send_chat("ada", "stop")]);
    assert_contains(&responses[0][0], "Which order?");
    assert_contains(&responses[2][0], "How can I help?");
    assert_eq!(workspace.mock_server.list_requests(MODEL_PATH).len(), 2);
    assert_contains(server.send_chat("ben", request), "Which order?");
}
