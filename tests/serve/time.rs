//! Timers across replicas and crashes, the external request API, template payloads, and opt-outs.

use serde_json::{Value, json};

use crate::support::{
    assert_contains,
    mock_server::META_PATH,
    redis::TestRedis,
    server::{ApiClient, TestResponse, compute_signature},
    wait_until,
    workspace::{APP_SECRET, TestWorkspace, get_repository_root},
};

const ADA: &str = "447700900001";
/// The path to which the fixture's internal write posts.
const NOTES_PATH: &str = "/shop/refunds";

fn create_workspace() -> TestWorkspace {
    TestWorkspace::from_directory(&get_repository_root().join("tests/fixtures/time"))
}

fn run_on_both_stores(test: impl Fn(TestWorkspace)) {
    test(create_workspace());
    let redis = TestRedis::start(&[]);
    test(create_workspace().with_store(&redis.get_url()));
}

fn post_for_customer(client: &ApiClient, path: &str, id: &str, mut body: Value) -> TestResponse {
    body["id"] = json!(id);
    body["customer"] = json!({ "phone": format!("+{ADA}") });
    client.post(path, body)
}

fn build_ping_request(subject: &str) -> Value {
    json!({ "procedure": "ping", "inputs": { "what": subject } })
}

/// Posts a signed webhook with a change to `field`, as Meta would.
fn post_webhook_change(client: &ApiClient, field: &str, mut value: Value) {
    value["metadata"] = json!({ "phone_number_id": "1000" });
    let body = json!({ "entry": [{ "changes": [{ "field": field, "value": value }] }] }).to_string();
    let headers = [("x-hub-signature-256", &*compute_signature(&body, APP_SECRET))];
    assert_eq!(client.send_request("POST", "/webhooks/whatsapp", &headers, &body).status, 200);
}

#[test]
fn time_fixture_cases_pass() {
    assert_contains(create_workspace().run_cli_ok(&["test"]), " passed");
}

#[test]
fn exploration_covers_every_timeout_and_event() {
    let workspace = create_workspace();
    let stdout = workspace.run_cli_ok(&["test", "--explore"]);
    assert!(!stdout.contains("timed out"), "{stdout}");
}

#[test]
fn timer_fires_once_across_three_replicas() {
    run_on_both_stores(|workspace| {
        let mut replicas = [(); 3].map(|()| workspace.start_server());
        let mut customers: Vec<_> =
            (0..30).map(|n| replicas[n % 3].create_customer(&format!("4477009001{n:02}"))).collect();
        for customer in &mut customers {
            customer.send_text("soon");
        }
        for customer in &mut customers {
            customer.expect_reply("Here I am.");
        }
        for replica in &mut replicas {
            replica.stop();
        }
        assert_eq!(workspace.mock_server.list_requests(NOTES_PATH).len(), customers.len());
        for customer in customers {
            assert_eq!(customer.list_reply_texts(), ["Back in a moment.", "Here I am."]);
        }
    });
}

#[test]
fn wait_and_scheduled_run_survive_sigkill() {
    run_on_both_stores(|workspace| {
        let mut first = workspace.start_server();
        let mut ada = first.create_customer(ADA);
        ada.send_text("order").expect_reply("Which order?");
        ada.send_text("A1").expect_reply("Please pay");
        let mut request = build_ping_request("tea");
        request["at"] = json!(jiff::Timestamp::now().checked_add(jiff::SignedDuration::from_secs(8)).unwrap());
        assert_eq!(post_for_customer(&first, "/v1/runs", "r1", request).status, 202);
        first.kill();
        let request_count_before = workspace.mock_server.list_requests(NOTES_PATH).len();

        let mut second = workspace.start_server();
        ada.switch_client(&second);
        assert_eq!(workspace.mock_server.wait_for_requests(NOTES_PATH, 1)[0].body["text"], "pinged");
        post_for_customer(
            &second,
            "/v1/events",
            "e1",
            json!({ "event": "paid", "data": { "order": "A1", "amount": 7 } }),
        );
        ada.expect_reply("Thank you for £7.00");
        second.stop();
        assert_eq!(request_count_before, 0);
        assert_eq!(workspace.mock_server.list_requests(NOTES_PATH).len(), 1);
        assert_eq!(ada.list_replies().iter().filter(|message| message.body["type"] == "template").count(), 1);
    });
}

#[test]
fn run_starts_once_and_template_button_answers_question() {
    let workspace = create_workspace();
    let mut server = workspace.start_server();
    let request = json!({ "procedure": "confirm", "inputs": { "what": "Friday\n  at two" } });
    let repeated_flags =
        [(); 3].map(|()| post_for_customer(&server, "/v1/runs", "r1", request.clone()).json["repeated"].clone());
    assert_eq!(repeated_flags, [false, true, true]);
    let payload = workspace.mock_server.wait_for_requests(META_PATH, 1).remove(0).body;
    assert_eq!(payload["to"], "+447700900001");
    assert_eq!(payload["type"], "template");
    assert_eq!(payload["template"]["name"], "confirm");
    assert_eq!(payload["template"]["language"]["code"], "en_GB");
    let [body, yes_button, gift_button] = &payload["template"]["components"].as_array().unwrap()[..] else {
        panic!("{payload}")
    };
    assert_eq!(*body, json!({ "type": "body", "parameters": [{ "type": "text", "text": "Friday at two" }] }));
    assert_eq!(gift_button["sub_type"], "quick_reply");
    assert_eq!(gift_button["index"], "1");

    let mut ada = server.create_customer(ADA);
    ada.post_message(
        &ada.build_message("button", json!({ "payload": yes_button["parameters"][0]["payload"], "text": "Yes" })),
    );
    ada.expect_reply("You said yes.");
    server.stop();
    assert_eq!(ada.list_replies().len(), 2);
}

#[test]
fn key_reschedules_and_cancels_run() {
    let workspace = create_workspace();
    let server = workspace.start_server();
    let schedule_run = |id: &str, key: &str, start_time: &str| {
        let mut request = build_ping_request(id);
        request["key"] = json!(key);
        request["at"] = json!(start_time);
        post_for_customer(&server, "/v1/runs", id, request).json["conversation"].as_str().unwrap().to_owned()
    };
    schedule_run("a", "one", "2090-01-01T09:00:00Z");
    schedule_run("b", "two", "2090-01-02T09:00:00Z");
    let id = schedule_run("c", "one", "2090-01-03T10:00:00+01:00");
    assert_eq!(post_for_customer(&server, "/v1/runs/cancel", "d", json!({ "key": "two" })).status, 202);
    let expected = json!([{ "procedure": "ping", "key": "one", "at": "2090-01-03T09:00:00Z" }]);
    wait_until("one scheduled run", || {
        (server.get(&format!("/v1/conversations/{id}")).json["conversation"]["scheduled"] == expected).then_some(())
    });
}

#[test]
fn invalid_request_is_rejected_with_reason() {
    let workspace = create_workspace();
    let server = workspace.start_server();
    for (path, body, status, expected_error) in [
        ("/v1/runs", json!({ "procedure": "pign" }), 404, "did you mean ping?"),
        ("/v1/runs", json!({ "procedure": "ping" }), 400, "inputs.what should be text, but is missing"),
        ("/v1/runs", json!({ "procedure": "ping", "inputs": { "wat": "x" } }), 400, "no input wat; it takes what"),
        ("/v1/runs", json!({ "procedure": "invite", "when": "2090-01-01T09:00:00Z" }), 400, "unknown field `when`"),
        ("/v1/runs", build_ping_request(&"x".repeat(40_000)), 400, "more than 32 KiB"),
        ("/v1/runs", json!({ "procedure": "invite", "channel": "chat" }), 400, "give `customer.id`"),
        ("/v1/events", json!({ "event": "payd" }), 404, "did you mean paid?"),
        ("/v1/events", json!({ "event": "paid", "data": { "order": "A1", "amount": "lots" } }), 400, "data.amount"),
    ] {
        let response = post_for_customer(&server, path, "r", body);
        assert_eq!(response.status, status, "{response:?}");
        assert_contains(&response.json["error"], expected_error);
    }
    assert_eq!(server.post_chat("/v1/runs", build_ping_request("tea")).status, 401);
    assert!(workspace.mock_server.list_requests(META_PATH).is_empty());
}

#[test]
fn event_reaches_run_of_unpublished_procedure() {
    let workspace = create_workspace();
    let server = workspace.start_server();
    let mut ada = server.create_customer(ADA);
    ada.send_text("order").expect_reply("Which order?");
    ada.send_text("A1").expect_reply("Please pay");
    workspace.run_cli_ok(&["unpublish", "order"]);
    let event = json!({ "event": "paid", "data": { "order": "A1", "amount": 7, "card": "4242424242424242" } });
    let id = post_for_customer(&server, "/v1/events", "e1", event).json["conversation"].as_str().unwrap().to_owned();
    ada.expect_reply("Thank you");
    assert!(!server.get(&format!("/v1/conversations/{id}")).text.contains("4242424242424242"));
}

#[test]
fn whatsapp_opt_out_applies_until_revoked() {
    let workspace = create_workspace();
    let mut server = workspace.start_server();
    let post_preference = |value: &str, timestamp: u32| {
        let preference =
            json!({ "wa_id": ADA, "category": "marketing_messages", "value": value, "timestamp": timestamp });
        post_webhook_change(&server, "user_preferences", json!({ "user_preferences": [preference] }));
    };
    post_preference("stop", 1_800_000_000);
    post_for_customer(&server, "/v1/runs", "r1", build_ping_request("tea"));
    workspace.mock_server.wait_for_requests(NOTES_PATH, 1);
    assert_eq!(post_for_customer(&server, "/v1/runs", "r1", build_ping_request("tea")).json["opted_out"], true);
    post_preference("resume", 1_800_000_060);
    post_for_customer(&server, "/v1/runs", "r2", build_ping_request("supper"));
    workspace.mock_server.wait_for_requests(META_PATH, 1);
    server.stop();
    let [request] = &workspace.mock_server.list_requests(META_PATH)[..] else {
        panic!("expected exactly one request to Meta")
    };
    assert_contains(&request.body, "supper");
}

#[test]
fn business_app_message_hands_off_and_defers_scheduled_run() {
    let workspace = create_workspace();
    let mut server = workspace.start_server();
    let mut ada = server.create_customer(ADA);
    ada.send_text("gift").expect_reply("Who is it for?");
    let echo = json!({ "id": "wamid.echo", "to": ADA, "type": "text", "text": { "body": "I'll do this one." } });
    post_webhook_change(&server, "smb_message_echoes", json!({ "message_echoes": [echo] }));
    let conversation = server.wait_for_queued("handed_off");
    ada.send_text("Ben");
    post_for_customer(&server, "/v1/runs", "r1", build_ping_request("tea"));
    server.send_staff_command(&conversation, "claim", json!({}));
    assert_eq!(ada.list_replies().len(), 1);
    assert_eq!(workspace.mock_server.list_requests(NOTES_PATH).len(), 0);
    server.send_staff_command(&conversation, "release", json!({}));
    workspace.mock_server.wait_for_requests(META_PATH, 2);
    server.stop();
    assert_eq!(ada.list_replies()[1].body["type"], "template");
}

#[test]
fn text_outside_service_window_is_undelivered_and_staff_reply_uses_template() {
    let workspace = create_workspace();
    workspace.replace_in_file("tramline.toml", "[business]", "[business]\nstaff_template = \"ping\"");
    let mut server = workspace.start_server();
    post_for_customer(&server, "/v1/runs", "r1", json!({ "procedure": "check_stock" }));
    let conversation = server.wait_for_queued("undelivered");
    assert_contains(&conversation["undelivered"], "needed a template. It said: “We have 4,217.”");
    server.send_staff_command(&conversation, "reply", json!({ "text": "your ferns" }));
    workspace.mock_server.wait_for_requests(META_PATH, 1);
    server.stop();
    let [request] = &workspace.mock_server.list_requests(META_PATH)[..] else {
        panic!("expected exactly one request to Meta")
    };
    assert_eq!(request.body["template"]["components"][0]["parameters"][0]["text"], "your ferns");
}

#[test]
fn chat_pending_replies_are_listed_until_collected() {
    run_on_both_stores(|workspace| {
        let server = workspace.start_server();
        let customer = json!({ "id": "web-1" });
        let list_pending_customers = || {
            let bearer = [("authorization", &*format!("Bearer {}", crate::support::workspace::CHAT_TOKEN))];
            server.send_request("GET", "/v1/chat/waiting", &bearer, "").json["customers"].clone()
        };
        server.post("/v1/runs", json!({ "id": "r1", "channel": "chat", "customer": customer, "procedure": "invite" }));
        wait_until("the customer to be listed", || (list_pending_customers() == json!([customer])).then_some(()));
        let collected = server.post_chat("/v1/chat/collect", json!({ "id": "c1", "customer": customer })).json;
        assert_eq!(collected["replies"][0]["text"], "A reminder about our open day.\nWhat would you like to see?");
        assert_eq!(list_pending_customers(), json!([]));
        assert_contains(server.send_chat("web-1", "ferns"), "Noted: ferns.");
    });
}

#[test]
fn terminal_chat_advances_clock_posts_events_and_starts_runs() {
    let lines = "survey\n/later 3 hours\nstop\norder\nA1\n/event payd\n/event paid with order: A1, amount: 7\n\
                 /start confirm with what: Friday\n";
    let stdout = create_workspace().run_cli_with_stdin(&["chat"], lines).stdout;
    let expected_parts =
        ["Are you still there?", "down for red", "Did you mean `paid`?", "Thank you for £7.00", "Is Friday still on?"];
    assert!(expected_parts.map(|part| stdout.find(part).expect(&stdout)).is_sorted(), "{stdout}");
}
