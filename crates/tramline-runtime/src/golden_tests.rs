//! Pins stored format 1 for the runtime's records and keys. See `tests/fixtures/format-1/README.md`.

use std::collections::BTreeMap;

use serde::{Serialize, de::DeserializeOwned};
use tramline_ports::{ChannelId, ChannelProfile, DeliveryMode, IdentityKeys};
use tramline_store::ConversationId;
use tramline_types::{
    graph::Graph,
    message::Customer,
    model_call::{DispatchCommand, JudgeResult, SayRequest},
    trace::TurnTrace,
};

use crate::{
    CustomerAddress, ProcedureStats, Release, TurnResponse, authoring,
    conversation::{DeliveryProgress, InboxEntry, StoredConversation},
    phrasing::derive_phrasing_key,
    skill,
    skill_support::derive_idempotency_key,
};

const FIXTURE_DIRECTORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/fixtures/format-1");

/// Decodes each line of `{name}.jsonl` as `T` and requires that it encodes to the same bytes.
fn assert_round_trip<T: Serialize + DeserializeOwned>(name: &str) {
    let fixture = std::fs::read_to_string(format!("{FIXTURE_DIRECTORY}/{name}.jsonl")).unwrap();
    assert!(!fixture.is_empty(), "{name}.jsonl is empty");
    for (line_number, expected) in (1..).zip(fixture.lines()) {
        let decoded: T = serde_json::from_str(expected)
            .unwrap_or_else(|error| panic!("{name}.jsonl:{line_number} cannot be decoded: {error}"));
        assert_eq!(serde_json::to_string(&decoded).unwrap(), expected, "{name}.jsonl:{line_number}");
    }
}

#[test]
fn stored_records_round_trip() {
    assert_round_trip::<TurnResponse>("turn_response");
    assert_round_trip::<DeliveryProgress>("delivery_progress");
    assert_round_trip::<skill::SkillRunRecord>("skill_run");
    assert_round_trip::<InboxEntry>("inbox_entry");
    assert_round_trip::<StoredConversation>("conversation");
    assert_round_trip::<TurnTrace>("turn_trace");
    // A trace holds these two as untyped JSON, which replay and export decode.
    assert_round_trip::<Vec<DispatchCommand>>("dispatch_answer");
    assert_round_trip::<JudgeResult>("judge_answer");
    assert_round_trip::<Graph>("graph");
    assert_round_trip::<Release>("release");
    assert_round_trip::<BTreeMap<String, ProcedureStats>>("daily_stats");
    assert_round_trip::<authoring::PhrasingRecord>("phrasing");
    assert_round_trip::<authoring::Draft>("draft");
    assert_round_trip::<authoring::Trial>("trial");
    assert_round_trip::<authoring::SavedCase>("saved_case");
    assert_round_trip::<skill::StoredSkill>("skill");
    assert_round_trip::<skill::StoredSkillHistory>("skill_history");
    assert_round_trip::<skill::SkillSchedule>("skill_schedule");
}

#[test]
fn phrasing_key_is_stable() {
    let request = SayRequest {
        text: "Hello, @name.".into(),
        variables: vec![("name".into(), "text".into())],
        voice: "Warm".into(),
        language: "en".into(),
    };
    let expected_json = r#"{"text":"Hello, @name.","variables":[["name","text"]],"voice":"Warm","language":"en"}"#;
    assert_eq!(serde_json::to_string(&request).unwrap(), expected_json);
    assert_eq!(
        derive_phrasing_key(&request, "0123456789abcdef"),
        "471a7e1799cf7b55cc2d0c2c496a7e881224b9602a4f67aba9cd02163b0805c5"
    );
}

#[test]
fn conversation_ids_and_aliases_are_stable() {
    // The channel's id is part of the hashed JSON, so these are the released ids.
    let list_aliases = |channel_id, identity_keys| {
        let profile = ChannelProfile {
            id: ChannelId::new(channel_id),
            display_name: "",
            settings_table: "",
            delivery_mode: DeliveryMode::Push,
            has_service_window: false,
            max_options: 0,
            can_share_phone: false,
            supports_templates: false,
            identity_keys,
            reply_splitter: None,
            preview_builder: None,
        };
        let customer = Customer { id: Some("user-1".into()), phone: Some("+447700900000".into()), name: None };
        let address = CustomerAddress { channel: profile.id, number: "1000".into(), customer };
        address.iter_aliases(&profile).map(|alias| alias.0).collect::<Vec<_>>()
    };
    assert_eq!(
        list_aliases("whatsapp", IdentityKeys::UserIdAndPhone),
        ["65bf3089e3dc8c126d815a2bc0cf3a09", "8b6fe7f6c9a97e320a10e2d0f6ad0e60"]
    );
    assert_eq!(list_aliases("chat", IdentityKeys::UserId), ["b973b22b8c40a193e71cc0187f451815"]);
}

#[test]
fn staff_action_idempotency_key_is_stable() {
    let key = derive_idempotency_key(&ConversationId("conversation-1".into()), "request-1");
    assert_eq!(key, "ec001b5774d3373a93123e8e2d94b706-1");
}

#[test]
fn skill_run_id_is_stable() {
    assert_eq!(skill::derive_run_id("refund", "request-1"), "55597610407543e2");
}
