//! Tests the registry of channels and their profiles.

use tramline_ports::{Channel, ChannelId};
use tramline_types::message::{FilledTemplate, Reply, ReplyControl};

use super::*;

#[test]
fn registry_has_each_profile_under_its_stored_id() {
    let registry = build_unconfigured_registry();
    let ids: Vec<ChannelId> = registry.iter().map(Channel::id).collect();
    assert_eq!(serde_json::to_string(&ids).unwrap(), r#"["whatsapp","chat"]"#);
    for profile in list_profiles() {
        assert!(std::ptr::eq(registry.get(profile.id).unwrap().profile, *profile), "{}", profile.id);
    }
    assert!(registry.get(ChannelId::new("sms")).is_none());
    assert!(registry.get_primary_push().profile.is_push());
    assert!(!registry.get_request_response().profile.is_push());
}

#[test]
fn removing_senders_leaves_original_registry_unchanged() {
    let settings = "phone_number_id = '42'\naccess_token = 'a'\napp_secret = 'b'\nverify_token = 'c'";
    let registry = build_registry(Some(toml::from_str(settings).unwrap())).unwrap();
    assert!(registry.without_senders().iter().all(|channel| channel.sender.is_none()));
    assert_eq!(registry.get_primary_push().get_number_id(), "42");
    assert!(registry.get_primary_push().webhook_parser.is_some());
    assert!(registry.get_request_response().sender.is_none());
}

#[test]
fn templates_and_chat_replies_are_not_split() {
    let reply = Reply::from_text("word ".repeat(1000));
    let template = FilledTemplate { name: "t".into(), language: "en".into(), values: vec![], buttons: vec![] };
    let template_reply = Reply { control: Some(ReplyControl::Template(template)), ..reply.clone() };
    assert_eq!(whatsapp::PROFILE.split_reply(reply.clone()).count(), 2);
    assert_eq!(whatsapp::PROFILE.split_reply(template_reply).count(), 1);
    assert_eq!(chat::PROFILE.split_reply(reply).count(), 1);
}
