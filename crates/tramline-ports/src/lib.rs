//! The traits through which the runtime reaches external systems, and what their adapters share.

mod action;
mod backoff;
mod channel;
mod config;
mod model;
pub mod net;
mod notifier;
mod speech;

use std::sync::Arc;

use jiff::Timestamp;

pub use action::ActionExecutor;
pub use backoff::Backoff;
pub use channel::{
    Channel, ChannelEvent, ChannelEventKind, ChannelId, ChannelProfile, ChannelRegistry, DeliveryMode, DownloadError,
    IdentityKeys, MessagePreview, MessagePreviewKind, MessageSender, RetryPolicy, SendError, WebhookError,
    WebhookParser,
};
pub use config::{MaxTokensField, ModelConfig, ModelParameters, TranscriptionConfig, WhatsAppConfig};
pub use model::{LanguageModel, ModelResponse};
pub use notifier::{HandoffNotifier, NotifyError, WebhookNotifier};
pub use speech::{SpeechToText, TranscriptionError};

pub type Clock = Arc<dyn Fn() -> Timestamp + Send + Sync>;
