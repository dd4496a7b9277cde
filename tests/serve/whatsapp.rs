//! The WhatsApp webhook: authentication, conversation resolution and reply delivery.

use serde_json::{Value, json};

use crate::support::{
    assert_contains,
    mock_server::{META_PATH, MockResponse},
    server::compute_signature,
    workspace::{APP_SECRET, TestWorkspace},
};

#[test]
fn refund_is_confirmed_then_sent_with_confirmed_payload() {
    let workspace = TestWorkspace::new();
    let mut server = workspace.start_server();
    let mut ada = server.create_customer("447700900001");
    ada.request_refund();
    assert!(workspace.mock_server.list_requests("/shop/refunds").is_empty());
    ada.tap_option("Yes").expect_reply("Refunded as R-1.");
    ada.send_text("refund").expect_reply("Which order?");
    ada.tap_option("Boston fern").expect_reply("already been done");
    server.stop();

    let [refund] = &workspace.mock_server.list_requests("/shop/refunds")[..] else {
        panic!("expected exactly one refund request")
    };
    assert_eq!(refund.body, json!({ "order": "A1", "amount": 18.5 }));
    assert!(refund.get_header("idempotency-key").len() >= 32);
    assert_eq!(
        workspace.mock_server.list_requests(META_PATH)[0].get_header("authorization"),
        "Bearer access-token-31d4"
    );
    assert_eq!(ada.list_replies().len(), 5);
}

#[test]
fn handshake_requires_verify_token() {
    let workspace = TestWorkspace::new();
    let server = workspace.start_server();
    let send_handshake =
        |query: &str| server.send_request("GET", &format!("/webhooks/whatsapp?hub.challenge=77&{query}"), &[], "");
    let response = send_handshake("hub.mode=subscribe&hub.verify_token=verify-token-e6b8");
    assert_eq!(response.status, 200);
    assert_eq!(response.text, "77");
    for invalid_query in
        ["hub.mode=subscribe&hub.verify_token=x", "hub.mode=subscribe", "hub.verify_token=verify-token-e6b8"]
    {
        assert_eq!(send_handshake(invalid_query).status, 403, "{invalid_query}");
    }
}

#[test]
fn invalid_signature_is_rejected_and_stores_nothing() {
    let workspace = TestWorkspace::new();
    let mut server = workspace.start_server();
    let mut ada = server.create_customer("447700900001");
    let value = json!({ "metadata": { "phone_number_id": "1000" }, "messages": [ada.build_text_message("refund")] });
    let body = json!({ "entry": [{ "changes": [{ "field": "messages", "value": value }] }] }).to_string();
    let post = |signature: &str, body: &str| {
        server.send_request("POST", "/webhooks/whatsapp", &[("x-hub-signature-256", signature)], body).status
    };
    for invalid_signature in
        [String::new(), compute_signature(&body, "another secret"), compute_signature("{}", APP_SECRET)]
    {
        assert_eq!(post(&invalid_signature, &body), 401);
    }
    assert_eq!(post(&compute_signature("[", APP_SECRET), "["), 400);
    assert_eq!(workspace.run_cli(&["customer", "export", "447700900001"]).exit_code, 1);

    assert_eq!([(); 3].map(|()| post(&compute_signature(&body, APP_SECRET), &body)), [200; 3]);
    ada.expect_reply("Which order?");
    server.stop();
    assert_eq!(ada.list_replies().len(), 1);
}

#[test]
fn batch_is_processed_in_order_despite_malformed_items() {
    let workspace = TestWorkspace::new();
    let mut server = workspace.start_server();
    let [mut ada, mut ben, mut cy, dee] =
        [1, 2, 3, 4].map(|number| server.create_customer(&format!("44770090000{number}")));
    let messages = json!([
        ada.build_text_message("gift"),
        7,
        { "id": "wamid.nobody", "type": "text" },
        ben.build_message("hologram", json!([])),
        cy.build_text_message("refund"),
        dee.build_message("reaction", json!({ "emoji": "👍" })),
        ada.build_text_message("ada@example.com"),
    ]);
    assert_eq!(server.post_webhook(json!({ "messages": messages })), 200);
    ada.expect_reply("Send a gift card to ada@example.com?");
    ben.expect_reply("can't read that kind");
    cy.expect_reply("Which order?");
    server.stop();
    assert_eq!([ada, ben, cy, dee].map(|customer| customer.list_replies().len()), [1, 1, 1, 0]);
}

#[test]
fn phone_and_user_id_resolve_to_same_conversation() {
    let workspace = TestWorkspace::new();
    let server = workspace.start_server();
    let mut ada = server.create_customer("447700900001");
    ada.send_text("gift").expect_reply("Which email address?");
    ada.user_id = Some("GB.1".into());
    ada.send_text("ada@example.com").expect_reply("Send a gift card");

    let replica = workspace.start_server();
    let mut customer_by_id = replica.create_customer("");
    customer_by_id.phone = None;
    customer_by_id.user_id = Some("GB.1".into());
    customer_by_id.send_text("yes");
    ada.expect_reply("Sent as G-1.");
}

#[test]
fn number_change_keeps_conversation() {
    let workspace = TestWorkspace::new();
    let server = workspace.start_server();
    let mut old_number = server.create_customer("447700900001");
    let mut new_number = server.create_customer("447700900002");
    old_number.send_text("gift").expect_reply("Which email address?");
    let change = json!({ "type": "user_changed_number", "wa_id": "447700900002" });
    assert_eq!(old_number.post_message(&old_number.build_message("system", change)), 200);
    new_number.send_text("ada@example.com").expect_reply("Send a gift card to ada@example.com?");
    new_number.tap_option("Yes").expect_reply("Sent as G-1.");
}

#[test]
fn withheld_phone_is_requested_via_channel_and_never_parsed_from_text() {
    let workspace = TestWorkspace::new();
    let server = workspace.start_server();
    let mut ada = server.create_customer("");
    ada.phone = None;
    ada.user_id = Some("GB.1".into());
    let prompt = ada.send_text("refund").expect_reply("share your phone number");
    assert_eq!(prompt.body["recipient"], "GB.1");
    assert_eq!(prompt.body["to"], Value::Null);
    ada.send_text("+447700900999").expect_reply("share your phone number");
    assert!(workspace.mock_server.list_requests("/shop/orders").is_empty());

    let mut contact_card = ada.build_message("contacts", json!([{ "phones": [{ "wa_id": "447700900001" }] }]));
    contact_card["origin"] = json!("contact_request");
    assert_eq!(ada.post_message(&contact_card), 200);
    assert_contains(&workspace.mock_server.wait_for_requests("/shop/orders", 1)[0].uri, "447700900001");
}

#[test]
fn long_list_is_paginated_and_later_page_tap_selects_item() {
    let workspace = TestWorkspace::new();
    let orders: Value =
        (1..=25).map(|n| json!({ "id": format!("A{n}"), "item": format!("Fern {n}"), "total": n })).collect();
    workspace.mock_server.set_handler("/shop/orders", move |_| MockResponse::Respond(200, orders.clone()));
    let server = workspace.start_server();
    let mut ada = server.create_customer("447700900001");
    let mut pages = vec![ada.send_text("refund").expect_reply("Which order?")];
    pages.extend([(); 2].map(|()| ada.tap_option("More…").expect_reply("Which order?")));
    assert!(pages.iter().all(|page| page.options.len() <= 10));
    let titles: Vec<_> = pages.iter().flat_map(|page| page.list_titles()).filter(|title| *title != "More…").collect();
    assert_eq!(titles, (1..=25).map(|n| format!("Fern {n}")).collect::<Vec<_>>());
    ada.tap_option("Fern 23").expect_reply("Refund £23.00 for Fern 23?");
}

#[test]
fn text_is_flushed_before_slow_action() {
    let workspace = TestWorkspace::new();
    let server = workspace.start_server();
    let latch = workspace.mock_server.block_next_request("/shop/stock");
    let mut ada = server.create_customer("447700900001");
    assert_eq!(ada.send_text("stock").expect_reply("Let me look.").text, "Let me look.");
    latch.open();
    assert_eq!(ada.expect_reply("ferns left").text, "We have 4,217 ferns left.");
}

#[test]
fn identity_change_clears_remembered_login() {
    let workspace = TestWorkspace::new();
    workspace.write_file("procedures/known.md", "Remember: 1 hour\n\n1. \"Who are you?\" /ask text @who");
    workspace.write_file("procedures/vault.md", "Phrases: \"vault\"\n\n1. /call known\n2. \"Come in.\"");
    let server = workspace.start_server();
    let mut ada = server.create_customer("447700900001");
    ada.send_text("vault").expect_reply("Who are you?");
    ada.send_text("Ada").expect_reply("Come in.");
    ada.send_text("vault").expect_reply("Come in.");
    let system = json!({ "type": "customer_identity_changed" });
    server.post_webhook(
        json!({ "messages": [{ "id": "s", "from": "447700900001", "type": "system", "system": system }] }),
    );
    ada.send_text("vault").expect_reply("Who are you?");
}

#[test]
fn webhook_error_is_logged_without_provider_text() {
    let workspace = TestWorkspace::new();
    let server = workspace.start_server();
    assert_eq!(server.post_webhook(json!({ "errors": [{ "code": 130429, "title": "to 447700900001" }] })), 200);
    server.wait_for_log("130429: the number or app is sending too fast");
    assert!(!server.read_log().contains("447700900001"));
}
