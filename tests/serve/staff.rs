//! Hand-offs, staff commands, and the secrets that must not leak to staff or anywhere else.

use serde_json::json;

use crate::support::{
    assert_contains, assert_not_contains,
    mock_server::{HANDOFF_PATH, META_PATH, MODEL_PATH, MockResponse},
    workspace::{CREDENTIALS, TestWorkspace},
};

#[test]
fn handoff_notifies_staff_who_reply_and_release() {
    let workspace = TestWorkspace::new();
    workspace.mock_server.queue_responses(HANDOFF_PATH, [MockResponse::Respond(503, json!({}))]);
    let server = workspace.start_server();
    let mut ada = server.create_customer("447700900001");
    ada.request_gift().send_text("talk to a person").expect_reply("passing you to a person");
    let notifications = workspace.mock_server.wait_for_requests(HANDOFF_PATH, 2);
    let notification = &notifications[1].body;
    assert_eq!(&notifications[0].body, notification);
    assert_eq!(notifications[1].get_header("authorization"), "Bearer handoff-token-4a77");
    assert_eq!(notification["reason"], "the customer asked for a person");
    assert_eq!(notification["procedure"], "gift");
    assert_eq!(notification["customer"]["phone"], "+447700900001");
    assert_eq!(notification["values"]["email"], "ada@example.com");
    let authors: Vec<_> =
        notification["transcript"].as_array().unwrap().iter().map(|message| &message["from"]).collect();
    assert_eq!(authors, ["customer", "engine"].repeat(3));

    ada.send_text("refund");
    assert_eq!(workspace.mock_server.wait_for_requests(HANDOFF_PATH, 3)[2].body["text"], "refund");
    let conversation = server.wait_for_queued("handed_off");
    assert_eq!(server.send_request("GET", "/v1/conversations", &[], "").status, 401);
    assert_eq!(server.send_staff_command(&conversation, "reply", json!({ "text": " " })).status, 400);
    assert_eq!(server.send_staff_command(&json!({ "id": "0".repeat(32) }), "release", json!({})).status, 404);
    for _ in 0..2 {
        assert_eq!(
            server.send_staff_command(&conversation, "reply", json!({ "id": "r1", "text": "Hello" })).json["status"],
            "handed_off"
        );
    }
    assert_eq!(server.send_staff_command(&conversation, "release", json!({})).json["status"], "idle");
    ada.send_text("refund").expect_reply("Which order?");
    assert_eq!(ada.list_reply_texts()[3..], ["Hello", "Which order?"]);
    assert_eq!(server.get("/v1/conversations").json["total"], 0);
}

#[test]
fn chat_customer_collects_staff_replies() {
    let workspace = TestWorkspace::new();
    let server = workspace.start_server();
    assert_eq!(server.send_chat("ada", "talk to a person")["status"], "handed_off");
    server.send_staff_command(&server.wait_for_queued("handed_off"), "reply", json!({ "text": "Hello" }));
    let collect_replies =
        |id| server.post_chat("/v1/chat/collect", json!({ "id": id, "customer": { "id": "ada" } })).json;
    assert_eq!(collect_replies("1")["replies"][0]["text"], "Hello");
    assert_eq!(collect_replies("2")["replies"], json!([]));
}

#[test]
fn unsettled_write_blocks_action_until_settled() {
    let workspace = TestWorkspace::new();
    workspace.mock_server.queue_responses("/shop/gifts", [MockResponse::Respond(500, json!({}))]);
    let server = workspace.start_server();
    let mut ada = server.create_customer("447700900001");
    ada.request_gift().tap_option("Yes").expect_reply("couldn't tell whether that went through");
    let conversation = server.wait_for_queued("unsettled");
    server.send_staff_command(&conversation, "release", json!({}));
    ada.send_text("gift").expect_reply("Which email address?");
    ada.send_text("ben@example.com").expect_reply("still being checked");

    let key = workspace.mock_server.list_requests("/shop/gifts")[0].get_header("idempotency-key").to_owned();
    assert_eq!(
        server.send_staff_command(&conversation, "settle", json!({ "key": "another", "made": false })).status,
        404
    );
    assert_eq!(server.send_staff_command(&conversation, "settle", json!({ "key": key, "made": false })).status, 200);
    server.send_staff_command(&conversation, "release", json!({}));
    ada.request_gift().tap_option("Yes").expect_reply("Sent as G-1.");
    assert_eq!(workspace.mock_server.list_requests("/shop/gifts").len(), 2);
    assert_eq!(server.get("/v1/conversations?queue=unsettled").json["total"], 0);
}

#[test]
fn secret_is_sent_only_to_its_action() {
    const PIN: &str = "73914862";
    let workspace = TestWorkspace::new().with_model();
    workspace.mock_server.set_handler(MODEL_PATH, |_| {
        MockResponse::from_model_answer(json!({ "intent": "answer", "count": "one", "others": [] }))
    });
    let mut server = workspace.start_server();
    let mut ada = server.create_customer("447700900001");
    ada.send_text("account").expect_reply("What is your PIN?");
    ada.send_text(PIN).expect_reply("What do you need?");
    ada.send_text("can I have my last statement on paper?").expect_reply("passing you to a person");
    let notification = workspace.mock_server.wait_for_requests(HANDOFF_PATH, 1).remove(0).body;
    let api_response =
        server.get(&format!("/v1/conversations/{}", notification["conversation"].as_str().unwrap())).text;
    server.stop();

    assert_eq!(workspace.mock_server.list_requests("/shop/account")[0].body["pin"], PIN);
    let join_bodies = |path| {
        workspace.mock_server.wait_for_requests(path, 1).iter().map(|request| request.body.to_string()).collect()
    };
    let exported = workspace.run_cli_ok(&["customer", "export", "447700900001"]);
    let store_dump = workspace.dump_database(".tramline/store.db");
    for text in [&api_response, &exported, &store_dump, &notification.to_string()] {
        assert_contains(text, "last statement");
    }
    for text in [
        api_response,
        exported,
        store_dump,
        server.read_log(),
        join_bodies(HANDOFF_PATH),
        join_bodies(MODEL_PATH),
        join_bodies(META_PATH),
    ] {
        assert_not_contains(&text, PIN);
        for (_, credential) in CREDENTIALS {
            assert_not_contains(&text, credential);
        }
    }
}

#[test]
fn sql_write_ledger_omits_secrets_and_undeclared_columns() {
    let workspace = TestWorkspace::new();
    let format_write_action = |name: &str, returns: &str| {
        format!(
            "[write.{name}]\ninputs = {{ pin = 'secret' }}\nreturns = '{returns}'\ninternal = true\nidempotent = true\n\
             sql = \"insert into pins values ('{name}-row', {{pin}}) returning *\"\n"
        )
    };
    let types = "[types.card]\nfields = { id = 'text', pin = 'secret' }";
    let database = "[database]\npath = 'shop.db'\nseed = 'procedures/seed.sql'";
    workspace.append_to_file(
        "procedures/actions.toml",
        &[database, types, &format_write_action("one", "card"), &format_write_action("two", "receipt")].join("\n"),
    );
    workspace.write_file("procedures/seed.sql", "create table pins (id text, pin text);");
    workspace.write_file(
        "procedures/pin.md",
        "Phrases: \"new pin\"\n\n1. \"PIN?\" /ask secret @pin\n2. /write one for @pin -> @card\n\
         3. /write two for @card.pin -> @receipt\n4. \"Saved @receipt.id.\"\n",
    );
    assert_contains(workspace.run_cli_with_stdin(&["chat"], "new pin\n73914862\n").stdout, "Saved two-row.");
    let rows = workspace.dump_database("shop.db");
    let ledger: Vec<_> = rows.lines().filter(|row| row.contains("INTO tramline_writes")).collect();
    assert_eq!(ledger.len(), 2, "{rows}");
    assert_not_contains(ledger.concat(), "73914862");
}
