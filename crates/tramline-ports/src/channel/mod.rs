//! The ports to messaging channels. A channel supplies a profile, and may supply a sender and a webhook parser.

mod id;
mod preview;
mod profile;
mod registry;
mod sender;
mod webhook;

pub use id::ChannelId;
pub use preview::{MessagePreview, MessagePreviewKind};
pub use profile::{ChannelProfile, DeliveryMode, IdentityKeys};
pub use registry::{Channel, ChannelRegistry};
pub use sender::{DownloadError, MessageSender, RetryPolicy, SendError};
pub use webhook::{ChannelEvent, ChannelEventKind, WebhookError, WebhookParser};
