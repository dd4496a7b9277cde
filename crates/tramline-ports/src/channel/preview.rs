//! A message as the customer would see it, for display in a trial.

use serde::Serialize;
use tramline_types::message::{Attachment, ReplyOption};
use utoipa::ToSchema;

#[derive(Debug, PartialEq, Serialize, ToSchema)]
pub struct MessagePreview {
    pub kind: MessagePreviewKind,
    pub text: String,
    /// The title of the button that expands a list.
    #[serde(rename = "open")]
    pub button_title: Option<String>,
    /// The options, with titles and details truncated to the channel's limits.
    pub options: Vec<ReplyOption>,
    pub attachment: Option<Attachment>,
}

#[derive(Debug, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum MessagePreviewKind {
    Text,
    Buttons,
    List,
    SharePhone,
    ShareLocation,
    /// `text` is the attachment's caption.
    Attachment,
}
