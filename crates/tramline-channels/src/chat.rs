//! The channel of `/v1/chat`, the terminal and the agent tools. Replies are returned in the response to a request, so
//! it has no sender or webhook parser.

use tramline_ports::{ChannelId, ChannelProfile, DeliveryMode, IdentityKeys};

pub static PROFILE: ChannelProfile = ChannelProfile {
    id: ChannelId::new("chat"),
    display_name: "chat",
    settings_table: "http",
    delivery_mode: DeliveryMode::Pull,
    has_service_window: false,
    max_options: usize::MAX,
    can_share_phone: false,
    supports_templates: false,
    identity_keys: IdentityKeys::UserId,
    reply_splitter: None,
    preview_builder: None,
};
