use serde_json::{Value, json};
use tramline_ports::{ChannelEvent, ChannelEventKind};
use tramline_types::message::{Message, MessageContent};

use super::*;

fn build_change(field: &str, phone_number_id: &str, mut value: Value) -> Value {
    value["metadata"] = json!({ "phone_number_id": phone_number_id });
    json!({ "field": field, "value": value })
}

fn build_webhook_body(changes: &[Value]) -> String {
    json!({ "object": "whatsapp_business_account", "entry": [{ "id": "7", "changes": changes }] }).to_string()
}

fn parse_messages_change(value: Value) -> Vec<ChannelEvent> {
    build_client().parse_events(build_webhook_body(&[build_change("messages", "42", value)]).as_bytes()).unwrap()
}

fn build_text_message(id: &str, timestamp: u32) -> Value {
    json!({ "id": id, "from": "351900", "timestamp": timestamp.to_string(), "type": "text", "text": { "body": "hi" } })
}

fn expect_message(event: &ChannelEvent) -> &Message {
    let ChannelEventKind::Message(message) = &event.kind else { panic!("{event:?}") };
    message
}

fn parse_content(kind: &str, payload: Value) -> MessageContent {
    let events =
        parse_messages_change(json!({ "messages": [{ "id": "m", "from": "351900", "type": kind, kind: payload }] }));
    expect_message(&events[0]).content.clone()
}

fn get_customer_ids(customer: &Customer) -> (Option<&str>, Option<&str>) {
    (customer.phone.as_deref(), customer.id.as_deref())
}

#[test]
fn parses_each_message_type() {
    let build_tap = |id: &str| MessageContent::Tap { id: id.into(), title: Some("Sim".into()) };
    let build_other = |kind: &str| MessageContent::Other(kind.into());
    let cases = [
        ("text", json!({ "body": "olá \"x\"\n👍" }), MessageContent::Text("olá \"x\"\n👍".into())),
        (
            "interactive",
            json!({ "type": "button_reply", "button_reply": { "id": "a", "title": "Sim" } }),
            build_tap("a"),
        ),
        (
            "interactive",
            json!({ "type": "list_reply", "list_reply": { "id": "b/1", "title": "Sim" } }),
            build_tap("b/1"),
        ),
        ("button", json!({ "payload": "c", "text": "Sim" }), build_tap("c")),
        ("interactive", json!({ "type": "nfm_reply", "nfm_reply": {} }), build_other("form")),
        ("interactive", json!({ "type": "call_permission_reply" }), MessageContent::Notice("call permission".into())),
        ("interactive", Value::Null, build_other("interactive")),
        ("text", json!({ "body": ["no"] }), build_other("text")),
        ("location", json!({ "latitude": 91, "longitude": 0 }), build_other("location")),
        ("sticker", json!({ "id": "1" }), build_other("sticker")),
        ("hologram", json!(7), build_other("hologram")),
        ("unsupported", json!({ "type": "edit" }), build_other("edit")),
        ("edit", json!({ "message": { "text": { "body": "two" } } }), MessageContent::Edit("two".into())),
        ("edit", json!({ "message": { "video": { "caption": "three" } } }), MessageContent::Edit("three".into())),
        ("revoke", json!({}), MessageContent::Revoked),
        ("request_welcome", Value::Null, MessageContent::Opened),
        ("reaction", json!({ "emoji": "👍" }), MessageContent::Notice("reaction".into())),
    ];
    for (kind, payload, expected) in cases {
        assert_eq!(parse_content(kind, payload), expected);
    }
    let document = json!({ "id": "9", "mime_type": "application/pdf", "filename": "a.pdf", "caption": "bill" });
    let MessageContent::File { file, caption } = parse_content("document", document) else { panic!() };
    assert_eq!((&*file.id, file.name.as_deref(), caption.as_deref()), ("9", Some("a.pdf"), Some("bill")));
    let MessageContent::Location(location) =
        parse_content("location", json!({ "latitude": 1e-7, "longitude": "-8.61" }))
    else {
        panic!()
    };
    assert_eq!(format!("{} {}", location.latitude, location.longitude), "0.0000001 -8.61");
}

#[test]
fn contacts_are_matched_by_id_not_index() {
    let events = parse_messages_change(json!({
        "contacts": [
            { "wa_id": "1", "user_id": "PT.A", "profile": { "name": "First" } },
            { "user_id": "PT.B", "profile": 5 },
        ],
        "messages": [
            { "id": "b", "from_user_id": "PT.B" }, { "id": "a", "from": "1" },
            { "id": "unlisted", "from": "2" }, { "id": "no_sender" },
        ],
    }));
    let actual: Vec<_> =
        events.iter().map(|event| (get_customer_ids(&event.customer), event.customer.name.as_deref())).collect();
    assert_eq!(
        actual,
        [((None, Some("PT.B")), None), ((Some("+1"), Some("PT.A")), Some("First")), ((Some("+2"), None), None)]
    );
}

#[test]
fn only_contact_is_used_only_when_sender_is_missing() {
    let events = parse_messages_change(
        json!({ "contacts": [{ "user_id": "PT.A" }], "messages": [{ "id": "a" }, { "id": "b", "from": "2" }] }),
    );
    assert_eq!(
        [get_customer_ids(&events[0].customer), get_customer_ids(&events[1].customer)],
        [(None, Some("PT.A")), (Some("+2"), None)]
    );
}

#[test]
fn malformed_group_and_foreign_items_do_not_fail_batch() {
    let group = json!({ "id": "g", "from": "1", "group_id": "G", "type": "text", "text": { "body": "x" } });
    let malformed =
        json!({ "id": "broken", "from": "1", "type": "text", "text": { "body": "HALF" }, "context": "DEEP" });
    let body = build_webhook_body(&[
        json!("odd"),
        build_change("messages", "43", json!({ "messages": [build_text_message("foreign", 1)] })),
        build_change("history", "42", json!({ "messages": [build_text_message("history", 1)] })),
        build_change(
            "messages",
            "42",
            json!({ "contacts": 1, "messages": [null, 3, {}, group, malformed, build_text_message("good", 1)] }),
        ),
    ]);
    let body = body.replace("HALF", r"\ud83d").replace("\"DEEP\"", &("[".repeat(50_000) + "]".repeat(50_000).as_str()));
    let events = build_client().parse_events(body.as_bytes()).unwrap();
    assert_eq!(events.iter().map(|event| &*event.id).collect::<Vec<_>>(), ["broken", "good"]);
    assert_eq!(expect_message(&events[0]).content, MessageContent::Other("text".into()));
}

#[test]
fn rejects_only_non_object_bodies() {
    let client = build_client();
    for body in ["", "[]", "null", "{", "{} x"] {
        assert!(client.parse_events(body.as_bytes()).is_err(), "{body}");
    }
    for body in ["{}", r#"{"entry": 1}"#, r#"{"entry": [{"changes": {}}]}"#] {
        assert_eq!(client.parse_events(body.as_bytes()).unwrap(), [], "{body}");
    }
}

#[test]
fn events_are_stably_sorted_by_timestamp() {
    let without_timestamp = json!({ "id": "e", "from": "1" });
    let with_numeric_timestamp = json!({ "id": "a", "from": "1", "timestamp": 5 });
    let messages = [
        build_text_message("d", 10),
        without_timestamp,
        build_text_message("b", 9),
        build_text_message("c", 9),
        with_numeric_timestamp,
    ];
    let events = parse_messages_change(json!({ "messages": messages }));
    assert_eq!(events.iter().map(|event| &*event.id).collect::<String>(), "abcde");
    assert_eq!(expect_message(&events[0]).sent_at.unwrap().as_second(), 5);
}

#[test]
fn id_change_reports_previous_identity() {
    let events = parse_messages_change(json!({ "messages": [
        { "id": "a", "from": "1", "type": "system", "system": { "type": "user_changed_number", "wa_id": "2" } },
        { "id": "b", "type": "system",
          "system": { "type": "user_changed_user_id", "user_id": "PT.NEW", "previous_user_id": "PT.OLD" } },
        { "id": "c", "from": "1", "type": "system", "system": { "type": "customer_identity_changed", "wa_id": "3" } },
    ] }));
    let actual: Vec<_> = events
        .iter()
        .map(|event| (get_customer_ids(&event.customer), event.previous_identity.as_ref().map(get_customer_ids)))
        .collect();
    assert_eq!(actual[0], ((Some("+2"), None), Some((Some("+1"), None))));
    assert_eq!(actual[1], ((None, Some("PT.NEW")), Some((None, Some("PT.OLD")))));
    assert_eq!(actual[2], ((Some("+1"), None), Some((Some("+1"), None))));
}

#[test]
fn only_own_contact_card_verifies_phone() {
    let parse_sender_phone = |origin: Value, extra_fields: Value| {
        let card = json!({ "origin": origin, "phones": [{ "phone": "+351 900", "wa_id": "351900" }] });
        let mut item = json!({ "id": "m", "from_user_id": "PT.A", "type": "contacts", "contacts": [card] });
        item.as_object_mut().unwrap().extend(extra_fields.as_object().unwrap().clone());
        let events = parse_messages_change(json!({ "messages": [item] }));
        assert_eq!(expect_message(&events[0]).content, MessageContent::Other("contact".into()));
        expect_message(&events[0]).from.phone.clone()
    };
    assert_eq!(parse_sender_phone(json!("contact_request"), json!({})).unwrap(), "+351900");
    assert_eq!(parse_sender_phone(Value::Null, json!({ "origin": "contact_request" })).unwrap(), "+351900");
    assert_eq!(parse_sender_phone(json!("contact_request"), json!({ "from": "1" })).unwrap(), "+1");
    assert_eq!(parse_sender_phone(json!("contact_request"), json!({ "context": { "forwarded": true } })), None);
    assert_eq!(parse_sender_phone(json!("other"), json!({})), None);
    assert_eq!(parse_sender_phone(Value::Null, json!({})), None);
}

#[test]
fn only_failed_status_produces_event() {
    let events = parse_messages_change(json!({ "statuses": [
        { "id": "out", "status": "delivered", "recipient_id": "1" },
        { "id": "out", "status": "failed", "recipient_id": "G", "recipient_type": "group" },
        { "id": "out", "status": "failed", "recipient_user_id": "PT.A", "biz_opaque_callback_data": "t7",
          "errors": [{ "code": 131047, "title": "to 351900" }] },
    ] }));
    let [ChannelEvent { id, customer, kind: ChannelEventKind::Undelivered { tag, reason, .. }, .. }] = &events[..]
    else {
        panic!()
    };
    assert_eq!((&**id, get_customer_ids(customer), tag.as_deref()), ("out:failed", (None, Some("PT.A")), Some("t7")));
    assert!(reason.contains("24 hours") && !reason.contains("351900"), "{reason}");
}

#[test]
fn staff_echo_is_attributed_to_recipient() {
    let echoes = json!({ "message_echoes": [
        { "id": "a", "from": "99", "to": "1", "type": "text", "text": { "body": "On it" } },
        { "id": "b", "from": "99", "to": "1", "type": "image", "image": { "id": "5" } },
    ] });
    let events = build_client()
        .parse_events(build_webhook_body(&[build_change("smb_message_echoes", "42", echoes)]).as_bytes())
        .unwrap();
    assert_eq!(get_customer_ids(&events[0].customer), (Some("+1"), None));
    let author = "the WhatsApp Business app";
    assert_eq!(events[0].kind, ChannelEventKind::StaffEcho { author, text: "On it".into() });
    assert_eq!(events[1].kind, ChannelEventKind::StaffEcho { author, text: "[image]".into() });
}
