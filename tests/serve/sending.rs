//! Sending to WhatsApp: ordering, rate limiting, back-off and undelivered replies.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::support::{
    assert_contains,
    customer::SentMessage,
    mock_server::{META_PATH, MockResponse},
    server::TestServer,
    wait_until,
    workspace::TestWorkspace,
};

fn post_failed_status(server: &TestServer, message: &SentMessage, error_code: u32) {
    let status = json!({
        "id": format!("wamid.{}", fastrand::u64(..)),
        "status": "failed",
        "recipient_id": message.body["to"],
        "biz_opaque_callback_data": message.body["biz_opaque_callback_data"],
        "errors": [{ "code": error_code }],
    });
    for _repeat in 0..2 {
        assert_eq!(server.post_webhook(json!({ "statuses": [status] })), 200);
    }
}

fn wait_for_turns(server: &TestServer, turn_count: f64) {
    wait_until("the expected turn count", || (server.get_metric("tramline_turns_total") >= turn_count).then_some(()));
}

#[test]
fn failing_recipient_does_not_block_others_and_keeps_reply_order() {
    let workspace = TestWorkspace::new();
    let is_ada = |recipient: &serde_json::Value| recipient.to_string().contains("447700900001");
    workspace.mock_server.set_handler(META_PATH, move |request| {
        if is_ada(&request.body["to"]) { MockResponse::from_meta_error(131016) } else { MockResponse::Default }
    });
    let server = workspace.start_server();
    let mut ada = server.create_customer("447700900001");
    for (turn_count, text) in [(1.0, "stock"), (2.0, "gift"), (3.0, "ada@example.com")] {
        ada.send_text(text);
        wait_for_turns(&server, turn_count);
    }
    server.create_customer("447700900002").request_refund();
    assert!(ada.list_replies().is_empty());

    // The confirmation has not been delivered, so this message must not confirm it.
    ada.send_text("yes");
    wait_for_turns(&server, 6.0);
    workspace.mock_server.queue_responses(META_PATH, []);
    ada.expect_reply("confirm once more");
    let texts = ada.list_reply_texts().join("\n");
    let positions =
        ["ferns left", "Which email", "Send a gift card", "once more"].map(|part| texts.find(part).unwrap());
    assert!(positions.is_sorted(), "{texts}");
    assert!(workspace.mock_server.list_requests("/shop/gifts").is_empty());
}

#[test]
fn retry_delay_grows_and_depends_on_error_code() {
    let workspace = TestWorkspace::new();
    workspace.mock_server.queue_responses(META_PATH, [130429, 130429, 190].map(MockResponse::from_meta_error));
    let server = workspace.start_server();
    server.create_customer("447700900001").send_text("gift").expect_reply("Which email address?");
    let attempts = workspace.mock_server.list_requests(META_PATH);
    let delays_ms: Vec<u128> =
        attempts.windows(2).map(|pair| (pair[1].received_at - pair[0].received_at).as_millis()).collect();
    assert!(
        delays_ms.len() == 3
            && delays_ms.iter().zip([195, 395, 3995]).all(|(delay_ms, min_delay_ms)| *delay_ms >= min_delay_ms),
        "{delays_ms:?}"
    );
    assert_eq!(server.get_metric("tramline_sends_total{result=\"retried\"}"), 3.0);
}

#[test]
fn sends_respect_rate_limit() {
    let workspace = TestWorkspace::new().with_settings("messages_per_second = 4");
    let server = workspace.start_server();
    let messages: Vec<_> = (10..22)
        .map(|number| server.create_customer(&format!("4477009000{number}")).build_text_message("gift"))
        .collect();
    let started_at = Instant::now();
    assert_eq!(server.post_webhook(json!({ "messages": messages })), 200);
    for (index, request) in (0..).zip(workspace.mock_server.wait_for_requests(META_PATH, 12)) {
        assert!(request.received_at - started_at >= Duration::from_secs(index / 4), "send {index} was early");
    }
}

#[test]
fn undelivered_confirmation_is_queued_for_staff_and_cannot_be_confirmed() {
    let workspace = TestWorkspace::new();
    workspace.mock_server.queue_responses(META_PATH, [MockResponse::Default, MockResponse::from_meta_error(131026)]);
    let server = workspace.start_server();
    let mut ada = server.create_customer("447700900001");
    ada.send_text("gift").expect_reply("Which email address?");
    ada.send_text("ada@example.com");
    let conversation = server.wait_for_queued("undelivered");
    assert_contains(&conversation, "cannot receive this message. It said: “Send a gift card to ada@example.com?”");
    ada.send_text("yes").expect_reply("Send a gift card");
    assert!(workspace.mock_server.list_requests("/shop/gifts").is_empty());
    server.send_staff_command(&conversation, "dismiss", json!({}));
    assert_eq!(server.get("/v1/conversations?queue=undelivered").json["total"], 0);
}

#[test]
fn transient_failed_status_resends_latest_reply() {
    let workspace = TestWorkspace::new();
    let server = workspace.start_server();
    let mut ada = server.create_customer("447700900001");
    let question = ada.send_text("refund").expect_reply("Which order?");
    post_failed_status(&server, &question, 131016);
    assert_eq!(ada.expect_reply("Which order?").body, question.body);
    ada.tap_option("Clay pot").expect_reply("Refund £7.00");
    assert_eq!(server.get("/v1/conversations?queue=undelivered").json["total"], 0);
    assert_eq!(ada.list_replies().len(), 3);
}

#[test]
fn other_failed_statuses_report_undelivered_text_to_staff() {
    let workspace = TestWorkspace::new();
    let mut server = workspace.start_server();
    let mut ada = server.create_customer("447700900001");
    ada.request_gift();
    post_failed_status(&server, &ada.list_replies()[0], 131016);
    post_failed_status(&server, &ada.list_replies()[1], 131047);
    let undelivered = wait_until("both undelivered messages", || {
        Some(server.wait_for_queued("undelivered")["undelivered"].take())
            .filter(|undelivered| undelivered.get(1).is_some())
    });
    assert_contains(&undelivered[0], "unavailable. It said: “Which email address?”");
    assert_contains(&undelivered[1], "since the customer last wrote. It said: “Send a gift card to ada@example.com?”");
    assert_eq!(server.get_metric("tramline_undelivered_total"), 2.0);
    server.stop();
    assert_eq!(ada.list_replies().len(), 2);
}

#[test]
fn uncollected_replies_are_evicted_oldest_first_and_reported() {
    let workspace = TestWorkspace::new();
    let server = workspace.start_server();
    server.send_chat("ada", "talk to a person");
    let conversation = server.wait_for_queued("handed_off");
    for number in 1..=53 {
        server.send_staff_command(&conversation, "reply", json!({ "text": format!("Reply {number}") }));
    }
    let replies = server.send_chat("ada", "hello")["replies"].take();
    assert_eq!(replies[0]["text"], "Reply 4");
    assert_eq!(replies[49]["text"], "Reply 53");
    assert_contains(
        server.wait_for_queued("undelivered"),
        "too many replies were waiting to go out. It said: “Reply 3”",
    );
}
