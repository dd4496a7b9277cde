//! Tracks which store indexes list a conversation, so that a commit writes only the differences.

use std::collections::BTreeSet;

use tramline_ports::ChannelProfile;
use tramline_types::trace::{RepairKind, TraceEvent, TurnTrace};

use crate::{
    StaffQueue,
    conversation::{
        StoredConversation,
        indexes::{ACTIVITY_INDEXES, QUEUE_ACTIVITY_INDEX, RECENT_INDEX, UNMATCHED_REQUESTS_INDEX, compute_indexes},
    },
};

/// The indexed values as of the last commit.
pub(super) struct IndexTracker {
    indexes: BTreeSet<String>,
    active_minute: i64,
}

/// The index changes of one commit.
pub(super) struct IndexUpdate {
    pub added: Vec<String>,
    pub removed: Vec<String>,
    result: IndexTracker,
}

impl IndexTracker {
    pub fn new(stored: &StoredConversation, profile: &ChannelProfile) -> Self {
        Self { indexes: compute_indexes(stored, profile), active_minute: get_active_minute(stored) }
    }

    pub fn is_in_queue(&self, queue: StaffQueue) -> bool {
        self.indexes.contains(queue.index_name())
    }

    /// Returns the changes for a commit that writes `trace`, if any, and that deletes the conversation if
    /// `should_delete` is set.
    pub fn plan_update(
        &self,
        stored: &StoredConversation,
        profile: &ChannelProfile,
        trace: Option<&TurnTrace>,
        should_delete: bool,
    ) -> IndexUpdate {
        let result = Self {
            indexes: if should_delete { BTreeSet::new() } else { compute_indexes(stored, profile) },
            active_minute: if trace.is_some() { get_active_minute(stored) } else { self.active_minute },
        };
        let mut added: Vec<String> = result.indexes.difference(&self.indexes).cloned().collect();
        let mut removed: Vec<String> = self.indexes.difference(&result.indexes).cloned().collect();
        if should_delete {
            removed.extend(ACTIVITY_INDEXES.map(str::to_owned));
        } else if let Some(trace) = trace {
            // Adding a conversation to an activity index moves it to the front.
            if result.active_minute != self.active_minute {
                added.push(RECENT_INDEX.to_owned());
            }
            if has_unmatched_request(trace) {
                added.push(UNMATCHED_REQUESTS_INDEX.to_owned());
            }
            if StaffQueue::ALL.into_iter().any(|queue| result.is_in_queue(queue) || self.is_in_queue(queue)) {
                added.push(QUEUE_ACTIVITY_INDEX.to_owned());
            }
        }
        IndexUpdate { added, removed, result }
    }

    pub fn mark_committed(&mut self, update: IndexUpdate) {
        *self = update.result;
    }
}

/// Returns the Unix minute of the last customer or staff activity.
fn get_active_minute(stored: &StoredConversation) -> i64 {
    let conversation = &stored.conversation;
    let active_at = match conversation.handoff() {
        Some(handoff) => handoff.last_staff_activity_at.max(conversation.active_at()),
        None => conversation.active_at(),
    };
    active_at.as_second() / 60
}

fn has_unmatched_request(trace: &TurnTrace) -> bool {
    trace.events.iter().any(|event| matches!(event, TraceEvent::Repair(RepairKind::Unmatched | RepairKind::OutOfScope)))
}
