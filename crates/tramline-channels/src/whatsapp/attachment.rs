//! Cloud API payloads for images, documents and link buttons. Meta fetches the URL; the engine never does.

use serde_json::{Value, json};
use tramline_types::message::{Attachment, AttachmentKind, Reply};

use super::{outbound::MAX_BUTTON_TITLE_LENGTH, text::truncate_text, titles::to_single_line};

/// Returns the message type and payload if `reply` has an attachment. The reply's text is the caption.
pub fn build_attachment_payload(reply: &Reply) -> Option<(&'static str, Value)> {
    let Attachment { kind, url, name } = reply.get_attachment()?;
    let caption = Some(reply.text.trim()).filter(|text| !text.is_empty());
    let name = name.as_deref().map(to_single_line);
    let build_media = |name: Option<&str>| {
        let fields = [("link", Some(url.as_str())), ("caption", caption), ("filename", name)];
        Value::from_iter(fields.into_iter().filter_map(|(field, text)| Some((field, text?))))
    };
    Some(match kind {
        AttachmentKind::Image => ("image", build_media(None)),
        // WhatsApp displays a document without a file name as "Untitled".
        AttachmentKind::Document => ("document", build_media(name.as_deref().or_else(|| extract_file_name(url)))),
        AttachmentKind::Link => {
            let name = name.unwrap_or_default();
            let display_text = truncate_text(&name, MAX_BUTTON_TITLE_LENGTH);
            let action = json!({ "name": "cta_url", "parameters": { "display_text": display_text, "url": url } });
            let body = json!({ "text": caption.unwrap_or(&name) });
            ("interactive", json!({ "type": "cta_url", "body": body, "action": action }))
        }
    })
}

fn extract_file_name(url: &str) -> Option<&str> {
    url.split(['?', '#']).next()?.rsplit('/').next().filter(|name| !name.is_empty())
}
