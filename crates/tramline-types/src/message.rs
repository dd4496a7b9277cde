//! Channel-independent types for the messages between a customer and the engine.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::value::{FileRef, Location};

/// The time after a customer's message during which WhatsApp accepts non-template messages.
pub const SERVICE_WINDOW: SignedDuration = SignedDuration::from_hours(24);

/// The customer's identity, as verified by the channel.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Customer {
    /// The channel's own id: WhatsApp's business-scoped user id, or the id given to `/v1/chat`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// Includes the leading `+`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub phone: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Message {
    pub from: Customer,
    /// The time on the sender's clock. Used only to resolve relative dates and to detect stale confirmations.
    pub sent_at: Option<Timestamp>,
    pub content: MessageContent,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum MessageContent {
    Text(String),
    /// A tap on an option. An option that the engine did not create, such as a template's button, is matched by its
    /// title.
    Tap {
        id: String,
        title: Option<String>,
    },
    File {
        file: FileRef,
        caption: Option<String>,
    },
    Location(Location),
    /// The transcription of a voice note.
    #[serde(rename = "spoken")]
    VoiceTranscript(String),
    /// The customer changed an earlier message to this text.
    Edit(String),
    /// Content that the engine cannot read but must respond to, named by its kind, such as a sticker or a contact card.
    Other(String),
    /// The customer opened the chat without writing.
    Opened,
    /// The customer deleted an earlier message.
    Revoked,
    /// A reaction or a system message, named by its kind. It is traced and not answered.
    Notice(String),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Reply {
    /// In chat markup: `*bold*`, `_italic_`, `~struck~`.
    pub text: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub control: Option<ReplyControl>,
}

/// The control or attachment that accompanies a reply's text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ReplyControl {
    /// `button_title` labels the button that expands the options, on channels that collapse them.
    Options {
        options: Vec<ReplyOption>,
        #[serde(rename = "open")]
        button_title: String,
    },
    SharePhone,
    ShareLocation,
    Attachment(Attachment),
    /// The reply is sent as this approved template, and its `text` is the rendered result.
    Template(FilledTemplate),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct FilledTemplate {
    pub name: String,
    pub language: String,
    pub values: Vec<String>,
    /// The template's quick replies, in their approved order.
    pub buttons: Vec<ReplyOption>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ReplyOption {
    /// At most 64 bytes.
    pub id: String,
    /// Unique within a reply, and of any length.
    pub title: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
}

/// Normalizes a phone number that includes its country code to the format of `Customer::phone`.
pub fn normalize_phone(phone: &str) -> Option<String> {
    let digits = phone.replace([' ', '-', '(', ')', '.'], "");
    let digits = digits.strip_prefix('+').unwrap_or(&digits);
    let is_number = (5..=15).contains(&digits.len())
        && !digits.starts_with('0')
        && digits.bytes().all(|byte| byte.is_ascii_digit());
    is_number.then(|| format!("+{digits}"))
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Attachment {
    pub kind: AttachmentKind,
    /// Starts with `https://` or `http://`.
    pub url: String,
    /// A document's file name, or the label of a link's button.
    pub name: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum AttachmentKind {
    Image,
    Document,
    Link,
}

pub fn is_http_url(text: &str) -> bool {
    let remainder = text.strip_prefix("https://").or_else(|| text.strip_prefix("http://"));
    remainder.is_some_and(|remainder| {
        remainder.starts_with(char::is_alphanumeric)
            && !remainder.contains(|character: char| character.is_whitespace() || character.is_control())
    })
}

impl MessageContent {
    /// Returns the file if it is a voice note. Audio that was sent as a document has a name, and is excluded.
    pub fn as_voice_note(&self) -> Option<&FileRef> {
        match self {
            Self::File { file, .. } if file.mime_type.starts_with("audio/") && file.name.is_none() => Some(file),
            _ => None,
        }
    }
}

impl Reply {
    pub fn get_attachment(&self) -> Option<&Attachment> {
        match &self.control {
            Some(ReplyControl::Attachment(attachment)) => Some(attachment),
            _ => None,
        }
    }

    /// Returns the text, followed by the URL of any attachment on a new line.
    pub fn to_plain_text(&self) -> String {
        match self.get_attachment() {
            Some(attachment) => format!("{}\n{}", self.text.trim_end(), attachment.url).trim_start().to_owned(),
            None => self.text.clone(),
        }
    }

    pub fn from_text(text: impl Into<String>) -> Self {
        Self { text: text.into(), control: None }
    }

    pub fn get_options(&self) -> &[ReplyOption] {
        match &self.control {
            Some(ReplyControl::Options { options, .. }) => options,
            Some(ReplyControl::Template(template)) => &template.buttons,
            _ => &[],
        }
    }

    pub fn get_template(&self) -> Option<&FilledTemplate> {
        if let Some(ReplyControl::Template(template)) = &self.control { Some(template) } else { None }
    }
}
