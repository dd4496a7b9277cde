mod formatting;
mod receiving;
mod sending;

use std::collections::HashMap;

use reqwest::header::HeaderMap;
use tramline_ports::WebhookParser;
use tramline_types::message::{Customer, Reply, ReplyControl, ReplyOption};

use super::*;

fn build_config() -> WhatsAppConfig {
    toml::from_str(
        "phone_number_id = '42'\napi_url = 'http://127.0.0.1:1'\n\
         access_token = 'token-1'\napp_secret = 'Jefe'\nverify_token = 'word-1'",
    )
    .unwrap()
}

fn build_client() -> WhatsAppClient {
    WhatsAppClient::new(build_config()).unwrap()
}

fn build_options_reply<T: AsRef<str>>(text: &str, titles: &[T]) -> Reply {
    let build_option =
        |(id, title): (u32, &T)| ReplyOption { id: format!("o{id}"), title: title.as_ref().into(), detail: None };
    let options = (1..).zip(titles).map(build_option).collect();
    Reply { text: text.into(), control: Some(ReplyControl::Options { options, button_title: "Choose".into() }) }
}

#[test]
fn signature_must_match_body_exactly() {
    // RFC 4231, test case 2.
    let body = b"what do ya want for nothing?";
    let digest = "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843";
    let client = build_client();
    let is_valid = |header: &str, body: &[u8]| {
        let mut headers = HeaderMap::new();
        headers.insert("x-hub-signature-256", header.parse().unwrap());
        client.verify_signature(&headers, body).is_ok()
    };
    assert!(client.verify_signature(&HeaderMap::new(), body).is_err());
    assert!(is_valid(&format!("sha256={digest}"), body));
    assert!(!is_valid(&format!("sha256={digest}"), b"what do ya want for nothing? "));
    for header in ["", "sha256=", digest, &format!("sha256={}", &digest[..32]), &format!("sha256={digest}00")] {
        assert!(!is_valid(header, body), "{header}");
    }
}

#[test]
fn subscription_requires_mode_and_token() {
    let client = build_client();
    let is_accepted = |mode: &str, token: &str| {
        let parameters = [("hub.mode", mode), ("hub.verify_token", token), ("hub.challenge", "7")];
        let query = HashMap::from(parameters.map(|(name, value)| (name.to_owned(), value.to_owned())));
        client.verify_subscription(&query).inspect(|challenge| assert_eq!(challenge, "7")).is_ok()
    };
    assert!(is_accepted("subscribe", "word-1"));
    assert!(!is_accepted("subscribe", "word-") && !is_accepted("subscribe", ""));
    assert!(!is_accepted("unsubscribe", "word-1"));
}

#[test]
fn invalid_setting_is_named_without_leaking_secrets() {
    let invalid_configs = [
        ("app_secret", WhatsAppConfig { app_secret: " ".into(), ..build_config() }),
        ("verify_token", WhatsAppConfig { verify_token: "".into(), ..build_config() }),
        ("access_token", WhatsAppConfig { access_token: "token-1\nx".into(), ..build_config() }),
        ("phone_number_id", WhatsAppConfig { phone_number_id: "+351 910".into(), ..build_config() }),
        ("api_url", WhatsAppConfig { api_url: "graph.example".into(), ..build_config() }),
        ("messages_per_second", WhatsAppConfig { messages_per_second: 0, ..build_config() }),
    ];
    for (name, config) in invalid_configs {
        let error = WhatsAppClient::new(config).err().unwrap().to_string();
        assert!(error.contains(name) && !error.contains("token-1"), "{error}");
    }
    let debug_output = format!("{:?}", build_config());
    assert!(["token-1", "Jefe", "word-1"].iter().all(|secret| !debug_output.contains(secret)), "{debug_output}");
}
