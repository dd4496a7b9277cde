//! Previews of a reply as the customer sees it. They are derived from the outbound payloads, so the two cannot differ.

use serde_json::Value;
use tramline_ports::{MessagePreview, MessagePreviewKind};
use tramline_types::message::{Reply, ReplyOption};

use super::outbound::{build_interactive_payload, build_text_payloads};

pub fn build_previews(reply: &Reply) -> Vec<MessagePreview> {
    let get_string = |value: &Value| value.as_str().map(str::to_owned);
    let build_preview = |kind, body: &Value| MessagePreview {
        kind,
        text: get_string(body).unwrap_or_default(),
        button_title: None,
        options: Vec::new(),
        attachment: None,
    };
    if let Some(attachment) = reply.get_attachment() {
        return vec![MessagePreview {
            attachment: Some(attachment.clone()),
            ..build_preview(MessagePreviewKind::Attachment, &reply.text.as_str().into())
        }];
    }
    if let Some(template) = reply.get_template().filter(|template| !template.buttons.is_empty()) {
        let options = template.buttons.clone();
        return vec![MessagePreview {
            options,
            ..build_preview(MessagePreviewKind::Buttons, &reply.text.as_str().into())
        }];
    }
    let Some(payload) = build_interactive_payload(reply) else {
        return build_text_payloads(reply)
            .iter()
            .map(|payload| build_preview(MessagePreviewKind::Text, &payload["body"]))
            .collect();
    };
    let action = &payload["action"];
    let (kind, options) = match payload["type"].as_str() {
        Some("button") => (MessagePreviewKind::Buttons, &action["buttons"]),
        Some("list") => (MessagePreviewKind::List, &action["sections"][0]["rows"]),
        Some("request_contact_info") => (MessagePreviewKind::SharePhone, &Value::Null),
        _ => (MessagePreviewKind::ShareLocation, &Value::Null),
    };
    let parse_option = |option: &Value| {
        let option = option.get("reply").unwrap_or(option);
        Some(ReplyOption {
            id: get_string(&option["id"])?,
            title: get_string(&option["title"])?,
            detail: get_string(&option["description"]),
        })
    };
    let options = options.as_array().into_iter().flatten().filter_map(parse_option).collect();
    vec![MessagePreview {
        button_title: get_string(&action["button"]),
        options,
        ..build_preview(kind, &payload["body"]["text"])
    }]
}
