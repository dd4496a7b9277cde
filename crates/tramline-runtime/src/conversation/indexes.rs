//! The store indexes that list conversations.

use std::collections::BTreeSet;

use serde::Deserialize;
use tramline_ports::ChannelProfile;
use tramline_types::graph::Version;
use utoipa::ToSchema;

use super::StoredConversation;

/// The conversations in which staff have run actions.
pub(crate) const EPISODES_INDEX: &str = "demonstrated";
/// The conversations on pull channels that have replies waiting to be collected.
pub(crate) const UNCOLLECTED_INDEX: &str = "uncollected";
/// Updated at most once a minute for each conversation.
pub(crate) const RECENT_INDEX: &str = "recent";
pub(crate) const UNMATCHED_REQUESTS_INDEX: &str = "unmatched";
/// Updated on every change to a conversation that is in a staff queue or has just left one.
pub(crate) const QUEUE_ACTIVITY_INDEX: &str = "attended";
/// The indexes that a conversation is added to on activity, and removed from only when it is deleted.
pub(crate) const ACTIVITY_INDEXES: [&str; 3] = [RECENT_INDEX, UNMATCHED_REQUESTS_INDEX, QUEUE_ACTIVITY_INDEX];

/// The queues of conversations that need staff attention.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum StaffQueue {
    #[default]
    HandedOff,
    /// The conversation has a write whose outcome is unknown.
    Unsettled,
    Undelivered,
}

impl StaffQueue {
    pub(crate) const ALL: [Self; 3] = [Self::HandedOff, Self::Unsettled, Self::Undelivered];

    pub(crate) fn index_name(self) -> &'static str {
        match self {
            Self::HandedOff => "handed_off",
            Self::Unsettled => "unsettled",
            Self::Undelivered => "undelivered",
        }
    }
}

/// Returns the indexes that follow from the state in `stored`, which excludes `ACTIVITY_INDEXES`.
pub(crate) fn compute_indexes(stored: &StoredConversation, profile: &ChannelProfile) -> BTreeSet<String> {
    let conversation = &stored.conversation;
    let is_uncollected = !profile.is_push() && stored.pending_request_ids.is_none() && !stored.replies.items.is_empty();
    let memberships = [
        (StaffQueue::HandedOff.index_name(), conversation.handoff().is_some()),
        (StaffQueue::Unsettled.index_name(), !conversation.ledger().unsettled().is_empty()),
        (StaffQueue::Undelivered.index_name(), !conversation.undelivered().is_empty()),
        (UNCOLLECTED_INDEX, is_uncollected),
        (EPISODES_INDEX, conversation.has_episode()),
    ];
    let named_indexes = memberships.into_iter().filter(|(_, is_member)| *is_member).map(|(index, _)| index.to_owned());
    named_indexes.chain(conversation.iter_pinned_versions().map(get_version_index)).collect()
}

/// Returns the index of the conversations that have a run that started on `version`.
pub(crate) fn get_version_index(version: &Version) -> String {
    format!("v:{}", version.0.get(..16).unwrap_or(&version.0))
}
