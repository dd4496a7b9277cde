//! A simulated WhatsApp customer, who sends through the webhook and reads the messages that the Meta mock has accepted.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{
    mock_server::{META_PATH, MockServer, RecordedRequest},
    poll_until,
    server::ApiClient,
};

pub struct TestCustomer {
    /// The phone number, without the leading `+`.
    pub phone: Option<String>,
    pub user_id: Option<String>,
    client: ApiClient,
    mock_server: Arc<MockServer>,
    /// The number of messages that `expect_reply` has consumed.
    read_count: usize,
}

/// A message to a customer.
#[derive(Clone, Debug)]
pub struct SentMessage {
    pub text: String,
    pub options: Vec<SentOption>,
    pub body: Value,
}

#[derive(Clone, Debug)]
pub struct SentOption {
    pub id: String,
    pub title: String,
}

impl TestCustomer {
    pub(super) fn new(client: ApiClient, mock_server: Arc<MockServer>, phone: &str) -> Self {
        Self { phone: Some(phone.into()), user_id: None, client, mock_server, read_count: 0 }
    }

    /// Sends later messages to the replica behind `client`.
    pub fn switch_client(&mut self, client: &ApiClient) -> &mut Self {
        self.client = client.clone();
        self
    }

    /// Builds a message from this customer, for the `messages` field of `ApiClient::post_webhook`.
    pub fn build_message(&self, message_type: &str, content: Value) -> Value {
        let id = format!("wamid.{}", fastrand::u64(..));
        let now = jiff::Timestamp::now().as_second().to_string();
        let mut message = json!({ "id": id, "timestamp": now, "type": message_type, message_type: content });
        for (field, identifier) in [("from", &self.phone), ("from_user_id", &self.user_id)] {
            if let Some(identifier) = identifier {
                message[field] = json!(identifier);
            }
        }
        message
    }

    pub fn build_text_message(&self, text: &str) -> Value {
        self.build_message("text", json!({ "body": text }))
    }

    /// Posts `message` as Meta would, and returns the HTTP status.
    pub fn post_message(&self, message: &Value) -> u16 {
        self.client.post_webhook(json!({ "messages": [message] }))
    }

    #[track_caller]
    pub fn send_text(&mut self, text: &str) -> &mut Self {
        assert_eq!(self.post_message(&self.build_text_message(text)), 200);
        self
    }

    /// Taps an option under the message that was last read.
    #[track_caller]
    pub fn tap_option(&mut self, title: &str) -> &mut Self {
        let message = self.list_replies().swap_remove(self.read_count - 1);
        let option = message.options.iter().find(|option| option.title == title);
        let option = option.unwrap_or_else(|| panic!("{title:?} is not offered in {message:?}"));
        let tap = json!({ "type": "button_reply", "button_reply": { "id": option.id, "title": title } });
        assert_eq!(self.post_message(&self.build_message("interactive", tap)), 200);
        self
    }

    /// Waits for an unread message that contains `substring`, and marks the messages up to it as read.
    #[track_caller]
    pub fn expect_reply(&mut self, substring: &str) -> SentMessage {
        let matched = poll_until(|| {
            self.list_replies()
                .into_iter()
                .enumerate()
                .skip(self.read_count)
                .find(|(_, message)| message.text.contains(substring))
        });
        let (index, message) = matched.unwrap_or_else(|| {
            panic!("{substring:?} was not received after message {}: {:?}", self.read_count, self.list_reply_texts())
        });
        self.read_count = index + 1;
        message
    }

    /// Returns every message that the Meta mock has accepted for this customer.
    pub fn list_replies(&self) -> Vec<SentMessage> {
        let is_for_customer = |request: &&RecordedRequest| {
            let recipient =
                request.body["to"].as_str().or(request.body["recipient"].as_str()).unwrap().trim_start_matches('+');
            request.status == 200
                && [&self.phone, &self.user_id].iter().any(|identifier| identifier.as_deref() == Some(recipient))
        };
        self.mock_server
            .list_requests(META_PATH)
            .iter()
            .filter(is_for_customer)
            .map(SentMessage::from_request)
            .collect()
    }

    pub fn list_reply_texts(&self) -> Vec<String> {
        self.list_replies().into_iter().map(|message| message.text).collect()
    }

    /// Advances to the confirmation of a refund, which is an idempotent write.
    #[track_caller]
    pub fn request_refund(&mut self) -> &mut Self {
        self.send_text("refund").expect_reply("Which order?");
        self.tap_option("Boston fern").expect_reply("Refund £18.50 for Boston fern?");
        self
    }

    /// Advances to the confirmation of a gift card, which is a non-idempotent write.
    #[track_caller]
    pub fn request_gift(&mut self) -> &mut Self {
        self.send_text("gift").expect_reply("Which email address?");
        self.send_text("ada@example.com").expect_reply("Send a gift card to ada@example.com?");
        self
    }
}

impl SentMessage {
    pub fn from_request(request: &RecordedRequest) -> Self {
        let body = &request.body;
        let interactive = &request.body["interactive"];
        let text = body["text"]["body"].as_str().or(interactive["body"]["text"].as_str()).unwrap_or_default();
        let to_array = |value: &Value| value.as_array().cloned().unwrap_or_default();
        let buttons = to_array(&interactive["action"]["buttons"]).into_iter().map(|button| button["reply"].clone());
        let rows =
            to_array(&interactive["action"]["sections"]).into_iter().flat_map(|section| to_array(&section["rows"]));
        let get_field = |option: &Value, name: &str| option[name].as_str().unwrap().to_owned();
        let options = buttons
            .chain(rows)
            .map(|option| SentOption { id: get_field(&option, "id"), title: get_field(&option, "title") })
            .collect();
        Self { text: text.into(), options, body: body.clone() }
    }

    pub fn list_titles(&self) -> Vec<&str> {
        self.options.iter().map(|option| option.title.as_str()).collect()
    }
}
