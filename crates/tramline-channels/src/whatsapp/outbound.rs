//! Builds Cloud API payloads for replies, within the API's limits.

use serde_json::{Value, json};
use tramline_types::message::{Customer, FilledTemplate, Reply, ReplyControl, ReplyOption};

use super::{
    text::{is_within_length, split_text, truncate_text},
    titles::{self, are_distinct, to_single_line},
};

/// The maximum number of rows in a list message.
pub const MAX_LIST_ROWS: usize = 10;
const MAX_BUTTONS: usize = 3;
pub const MAX_BUTTON_TITLE_LENGTH: usize = 20;
/// The body limit of a text or list message.
const MAX_LONG_BODY_LENGTH: usize = 4096;
/// The body limit of every other interactive message.
const MAX_SHORT_BODY_LENGTH: usize = 1024;

/// Splits `reply` into messages within the length limits, with its control on the last. A blank reply without a control
/// gives none.
pub fn split_reply(reply: Reply) -> Vec<Reply> {
    let max_last_length = match reply.control {
        Some(ReplyControl::SharePhone | ReplyControl::ShareLocation | ReplyControl::Attachment(_)) => {
            MAX_SHORT_BODY_LENGTH
        }
        _ => MAX_LONG_BODY_LENGTH,
    };
    if is_within_length(&reply.text, max_last_length) && !reply.text.trim().is_empty() {
        return vec![reply];
    }
    let text = reply.text.trim();
    let last_part = split_text(text, MAX_LONG_BODY_LENGTH)
        .pop()
        .and_then(|last_part| split_text(last_part, max_last_length).pop())
        .unwrap_or_default();
    let mut parts: Vec<Reply> = split_text(&text[..text.len() - last_part.len()], MAX_LONG_BODY_LENGTH)
        .into_iter()
        .map(Reply::from_text)
        .collect();
    if !last_part.is_empty() || reply.control.is_some() {
        parts.push(Reply { text: last_part.into(), control: reply.control });
    }
    parts
}

/// Returns the request body, or `None` if `recipient` has neither a phone number nor an id.
pub fn build_request_body(recipient: &Customer, tag: &str, kind: &str, content: Value) -> Option<Value> {
    let (field, address) = match &recipient.phone {
        Some(phone) => ("to", phone),
        None => ("recipient", recipient.id.as_ref()?),
    };
    let mut body = json!({
        "messaging_product": "whatsapp",
        "recipient_type": "individual",
        field: address,
        "type": kind,
    });
    body[kind] = content;
    if !tag.is_empty() {
        body["biz_opaque_callback_data"] = tag.into();
    }
    Some(body)
}

/// Returns the `interactive` object, if `reply` has a control that WhatsApp can display.
pub fn build_interactive_payload(reply: &Reply) -> Option<Value> {
    let control = reply.control.as_ref()?;
    // Meta rejects an empty body.
    let text = if reply.text.trim().is_empty() { "…" } else { &reply.text };
    let (kind, action) = match control {
        ReplyControl::Template(_) | ReplyControl::Attachment(_) => return None,
        ReplyControl::SharePhone => ("request_contact_info", json!({ "name": "request_contact_info" })),
        ReplyControl::ShareLocation => ("location_request_message", json!({ "name": "send_location" })),
        ReplyControl::Options { options, .. } if !(1..=MAX_LIST_ROWS).contains(&options.len()) => return None,
        ReplyControl::Options { options, button_title } => match build_buttons_action(text, options) {
            Some(buttons) => ("button", buttons),
            None => ("list", build_list_action(button_title, options)),
        },
    };
    let mut interactive = json!({ "type": kind, "body": { "text": text } });
    interactive["action"] = action;
    Some(interactive)
}

/// Returns the `template` object. The payload of each quick reply is the option id that a tap returns.
pub fn build_template_payload(template: &FilledTemplate) -> Value {
    let values: Vec<Value> = template.values.iter().map(|text| json!({ "type": "text", "text": text })).collect();
    let mut components = Vec::new();
    if !values.is_empty() {
        components.push(json!({ "type": "body", "parameters": values }));
    }
    for (index, button) in template.buttons.iter().enumerate() {
        components.push(json!({
            "type": "button",
            "sub_type": "quick_reply",
            "index": index.to_string(),
            "parameters": [{ "type": "payload", "payload": button.id }],
        }));
    }
    json!({ "name": template.name, "language": { "code": template.language }, "components": components })
}

fn build_buttons_action(text: &str, options: &[ReplyOption]) -> Option<Value> {
    if options.len() > MAX_BUTTONS
        || !is_within_length(text, MAX_SHORT_BODY_LENGTH)
        || options.iter().any(|option| option.detail.is_some())
    {
        return None;
    }
    let titles: Vec<String> = options.iter().map(|option| to_single_line(&option.title)).collect();
    if !are_distinct(&titles) || !titles.iter().all(|title| is_within_length(title, MAX_BUTTON_TITLE_LENGTH)) {
        return None;
    }
    let buttons: Value = options
        .iter()
        .zip(titles)
        .map(|(option, title)| json!({ "type": "reply", "reply": { "id": option.id, "title": title } }))
        .collect();
    Some(Value::from_iter([("buttons", buttons)]))
}

fn build_list_action(button_title: &str, options: &[ReplyOption]) -> Value {
    let build_row = |(option, row): (&ReplyOption, titles::ListRow)| {
        let fields = [("id", Some(option.id.clone())), ("title", Some(row.title)), ("description", row.description)];
        Value::from_iter(fields.into_iter().filter_map(|(name, text)| Some((name, text?))))
    };
    let button_title = truncate_text(&to_single_line(button_title), MAX_BUTTON_TITLE_LENGTH);
    let button_title = if button_title.is_empty() { "…" } else { &button_title };
    let mut action = json!({ "button": button_title, "sections": [{}] });
    action["sections"][0]["rows"] = options.iter().zip(titles::build_list_rows(options)).map(build_row).collect();
    action
}

/// Returns `text` objects for the whole reply, with any options as a numbered list.
pub fn build_text_payloads(reply: &Reply) -> Vec<Value> {
    let mut text = format!("{}\n", reply.to_plain_text().trim_end());
    for (number, option) in (1..).zip(reply.get_options()) {
        text += &format!("\n{number}. {}", to_single_line(&option.title));
        if let Some(detail) = &option.detail {
            text += &format!(" ({})", to_single_line(detail));
        }
    }
    split_text(&text, MAX_LONG_BODY_LENGTH).into_iter().map(|body| json!({ "body": body })).collect()
}
