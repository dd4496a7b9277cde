//! The worker's copy of the front of a conversation's inbox.

use std::collections::VecDeque;

use jiff::Timestamp;
use tramline_engine::dialogue::{InboundEnvelope, InboundEvent};
use tramline_ports::ChannelProfile;

use crate::conversation::{InboxEntry, StoredConversation};

struct UnreadEntry {
    entry: InboxEntry,
    /// Whether the entry arrived after the sends of all replies so far had started.
    is_after_replies: bool,
}

#[derive(Default)]
pub(super) struct Inbox {
    unread: VecDeque<UnreadEntry>,
    /// The number of entries that have been read, and that the next commit removes from the store.
    consumed_count: usize,
    /// Events that the runtime generated for the next turn. They are not in the stored inbox.
    internal_events: Vec<InboundEnvelope>,
}

impl Inbox {
    /// Returns the number of unread entries, which excludes internal events.
    pub fn len(&self) -> usize {
        self.unread.len()
    }

    pub fn is_empty(&self) -> bool {
        self.unread.is_empty()
    }

    pub fn consumed_count(&self) -> usize {
        self.consumed_count
    }

    /// Returns the number of entries in the stored inbox that have been loaded, whether read or not.
    pub fn count_known_entries(&self) -> usize {
        self.consumed_count + self.unread.len()
    }

    pub fn has_internal_events(&self) -> bool {
        !self.internal_events.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = &InboxEntry> {
        self.unread.iter().map(|unread| &unread.entry)
    }

    pub fn iter_events(&self) -> impl Iterator<Item = &InboundEvent> {
        self.iter().filter_map(|entry| entry.event.as_ref())
    }

    /// Panics unless `index` is less than `len`.
    pub fn get_entry_mut(&mut self, index: usize) -> &mut InboxEntry {
        &mut self.unread[index].entry
    }

    pub fn push(&mut self, entry: InboxEntry, is_after_replies: bool) {
        self.unread.push_back(UnreadEntry { entry, is_after_replies });
    }

    pub fn push_internal_event(&mut self, event: InboundEvent, now: Timestamp) {
        self.internal_events.push(InboundEnvelope { received_at: now, is_after_replies: false, event });
    }

    /// Records that a reply was queued after all unread entries had arrived.
    pub fn mark_before_replies(&mut self) {
        for unread in &mut self.unread {
            unread.is_after_replies = false;
        }
    }

    pub fn take_latest_message_id(&mut self) -> Option<String> {
        self.unread.iter_mut().rev().find_map(|unread| unread.entry.message_id.take())
    }

    /// Removes the internal events and up to `max_entries` entries, and records the entries' times, aliases and request
    /// ids in `stored`.
    pub fn read(
        &mut self,
        max_entries: usize,
        stored: &mut StoredConversation,
        profile: &ChannelProfile,
    ) -> Vec<InboundEnvelope> {
        let mut envelopes = std::mem::take(&mut self.internal_events);
        let entry_count = self.unread.len().min(max_entries);
        for UnreadEntry { entry, is_after_replies } in self.unread.drain(..entry_count) {
            stored.touched_at = entry.received_at;
            stored.pending_request_ids.get_or_insert_default().extend(entry.request_id);
            if let Some(event) = entry.event {
                stored.record_aliases(profile, &event);
                envelopes.push(InboundEnvelope { received_at: entry.received_at, is_after_replies, event });
            }
        }
        self.consumed_count += entry_count;
        envelopes
    }

    pub fn mark_committed(&mut self) {
        self.consumed_count = 0;
    }
}
