//! Stored conversations: their format, their indexes, and finding, reading and erasing them.

mod address;
mod delivery;
pub(crate) mod indexes;
mod repository;
mod resolver;
mod state;

use tramline_ports::{Channel, ChannelId, ChannelRegistry};

use crate::RuntimeError;
pub use address::CustomerAddress;
pub use delivery::DeliveryFailure;
pub(crate) use delivery::{DeliveryProgress, HandoffNotification, OutboxCursor, OutboxQueue, build_delivery_tag};
pub use indexes::StaffQueue;
pub(crate) use repository::{ALL_LOG_ENTRIES, list_turns, load_state};
pub use repository::{
    ConversationEpisodes, ConversationExport, ConversationRepository, ConversationView, ScanPage, SearchHit,
    UnmatchedRequest,
};
pub(crate) use resolver::ConversationResolver;
pub use state::{ConversationStatus, TurnResponse};
pub(crate) use state::{InboxEntry, StoredConversation};

pub(crate) fn get_channel(channels: &ChannelRegistry, id: ChannelId) -> Result<&Channel, RuntimeError> {
    channels.get(id).ok_or(RuntimeError::UnknownChannel { channel: id })
}
