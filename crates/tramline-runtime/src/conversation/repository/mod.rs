//! Conversation queries and erasure, for staff and operators.

mod search;

use std::collections::BTreeSet;

use futures_util::future::join_all;
use jiff::Timestamp;
use serde::Serialize;
use tramline_engine::{
    dialogue::{Handoff, ScheduledRunView},
    interpreter::UnsettledWrite,
};
use tramline_ports::{ChannelId, ChannelRegistry};
use tramline_skills::Episode;
use tramline_store::{ALIASES_COLLECTION, ConversationId, Store, StoreError};
use tramline_types::{
    message::Customer,
    trace::{TranscriptMessage, TurnTrace},
};
use utoipa::ToSchema;

use super::{
    ConversationStatus, CustomerAddress, InboxEntry, StaffQueue, StoredConversation, get_channel,
    indexes::{ACTIVITY_INDEXES, EPISODES_INDEX, UNCOLLECTED_INDEX, compute_indexes},
    resolver::{delete_aliases, parse_alias_target},
};
use crate::{
    NotFoundError, RuntimeError,
    codec::from_json,
    skill::{SkillRunRepository, SkillRunView},
};
pub use search::{ScanPage, SearchHit, UnmatchedRequest};

/// A `max_turns` that exceeds the length of any trace.
pub(crate) const ALL_LOG_ENTRIES: usize = 1 << 20;
const ERASURES_COLLECTION: &str = "erasures";

/// A conversation's current state. It contains no secrets.
#[derive(Debug, Serialize, ToSchema)]
pub struct ConversationView {
    pub id: ConversationId,
    pub channel: ChannelId,
    pub customer: Customer,
    pub status: ConversationStatus,
    pub active_at: Timestamp,
    pub handoff: Option<Handoff>,
    pub unsettled: Vec<UnsettledWrite>,
    pub undelivered: Vec<(Timestamp, String)>,
    pub scheduled: Vec<ScheduledRunView>,
    /// The customer has opted out of business-initiated messages.
    pub opted_out: bool,
    /// After this time, the channel accepts only template messages.
    pub window_closes_at: Option<Timestamp>,
}

/// A conversation with its latest turns, both as a transcript and as traces.
#[derive(Debug, Serialize, ToSchema)]
pub struct ConversationExport {
    pub conversation: ConversationView,
    pub transcript: Vec<TranscriptMessage>,
    pub turns: Vec<TurnTrace>,
    /// Oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub skill_runs: Vec<SkillRunView>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct ConversationEpisodes {
    pub conversation: ConversationId,
    pub episodes: Vec<Episode>,
}

/// Reads and erases conversations. It uses only the profiles in `channels`, so it works without a running server.
pub struct ConversationRepository<'s> {
    store: &'s Store,
    channels: &'s ChannelRegistry,
}

pub(crate) async fn load_state(store: &Store, id: &ConversationId) -> Result<StoredConversation, RuntimeError> {
    let is_valid_id = id.0.len() == 32 && id.0.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
    let state = if is_valid_id { store.load_snapshot(id).await?.and_then(|snapshot| snapshot.state) } else { None };
    StoredConversation::decode(&state.ok_or(NotFoundError::Conversation)?)
}

pub(crate) async fn list_turns(
    store: &Store,
    id: &ConversationId,
    max_turns: usize,
) -> Result<Vec<TurnTrace>, RuntimeError> {
    let entries = store.read_log(id, max_turns).await?;
    let parts: Vec<TurnTrace> = entries.iter().map(|entry| from_json("trace", entry)).collect::<Result<_, _>>()?;
    Ok(TurnTrace::merge_partial(parts))
}

impl<'s> ConversationRepository<'s> {
    pub fn new(store: &'s Store, channels: &'s ChannelRegistry) -> Self {
        Self { store, channels }
    }

    pub async fn get_view(&self, id: &ConversationId) -> Result<ConversationView, RuntimeError> {
        let stored = load_state(self.store, id).await?;
        let profile = get_channel(self.channels, stored.channel)?.profile;
        let conversation = &stored.conversation;
        Ok(ConversationView {
            id: id.clone(),
            channel: stored.channel,
            customer: conversation.customer().clone(),
            status: stored.get_status(),
            active_at: conversation.active_at(),
            handoff: conversation.handoff().cloned(),
            unsettled: conversation.ledger().unsettled().to_vec(),
            undelivered: conversation.undelivered().to_vec(),
            scheduled: conversation.list_scheduled_runs(),
            opted_out: conversation.is_opted_out(),
            window_closes_at: profile.has_service_window.then(|| conversation.get_window_close_time()),
        })
    }

    /// Returns a page of `queue`, newest first, and the queue's length.
    pub async fn list_queue(
        &self,
        queue: StaffQueue,
        offset: usize,
        limit: usize,
    ) -> Result<(Vec<ConversationView>, usize), RuntimeError> {
        let views = self.list_views(queue.index_name(), offset, limit).await?;
        Ok((views, self.store.count_index(queue.index_name()).await?))
    }

    /// Returns the customers on pull channels who have uncollected replies, newest first.
    pub async fn list_customers_with_pending_replies(&self, limit: usize) -> Result<Vec<Customer>, RuntimeError> {
        let views = self.list_views(UNCOLLECTED_INDEX, 0, limit).await?;
        Ok(views.into_iter().map(|view| view.customer).collect())
    }

    /// Returns a page of `index`, without the conversations that have been deleted meanwhile.
    async fn list_views(
        &self,
        index: &str,
        offset: usize,
        limit: usize,
    ) -> Result<Vec<ConversationView>, RuntimeError> {
        let members = self.store.list_index(index, offset, limit).await?;
        let views = join_all(members.iter().map(|(id, _)| self.get_view(id))).await;
        views.into_iter().filter(|view| !matches!(view, Err(RuntimeError::NotFound(_)))).collect()
    }

    /// Returns the latest `max_turns` turns, oldest first. A turn that was stored in parts counts once for each part.
    pub async fn list_turns(&self, id: &ConversationId, max_turns: usize) -> Result<Vec<TurnTrace>, RuntimeError> {
        list_turns(self.store, id, max_turns).await
    }

    pub async fn export(&self, id: &ConversationId, max_turns: usize) -> Result<ConversationExport, RuntimeError> {
        let conversation = self.get_view(id).await?;
        let turns = self.list_turns(id, max_turns).await?;
        let transcript = turns.iter().flat_map(TurnTrace::iter_transcript).collect();
        let skill_runs = SkillRunRepository::new(self.store).list_for_conversation(id).await?;
        Ok(ConversationExport { conversation, transcript, turns, skill_runs })
    }

    /// Episodes are read from the conversation's trace, so they expire and are erased with the trace.
    pub async fn list_episodes(&self, id: &ConversationId) -> Result<Vec<Episode>, RuntimeError> {
        load_state(self.store, id).await?;
        Ok(Episode::extract_from_turns(&self.list_turns(id, ALL_LOG_ENTRIES).await?))
    }

    /// The conversations that have episodes, newest first.
    pub async fn list_conversation_episodes(
        &self,
        offset: usize,
        limit: usize,
    ) -> Result<Vec<ConversationEpisodes>, RuntimeError> {
        let mut results = Vec::new();
        for (id, _) in self.store.list_index(EPISODES_INDEX, offset, limit).await? {
            let episodes = Episode::extract_from_turns(&self.list_turns(&id, ALL_LOG_ENTRIES).await?);
            if !episodes.is_empty() {
                results.push(ConversationEpisodes { conversation: id, episodes });
            }
        }
        Ok(results)
    }

    /// Returns the stored conversations that any alias of `address` resolves to.
    async fn find_by_address(&self, address: &CustomerAddress) -> Result<BTreeSet<ConversationId>, RuntimeError> {
        let mut conversation_ids = BTreeSet::new();
        for alias in address.iter_aliases(get_channel(self.channels, address.channel)?.profile) {
            let id = match self.store.get(ALIASES_COLLECTION, &alias.0).await? {
                Some(record) => parse_alias_target(&record),
                None => alias,
            };
            if self.store.load_snapshot(&id).await?.is_some() {
                conversation_ids.insert(id);
            }
        }
        Ok(conversation_ids)
    }

    /// Returns the conversations, on any channel, of the customer whose phone number or id is `identifier`. Each is
    /// paired with its business number: `number` on a channel that has aliases, and otherwise empty.
    pub async fn find_by_identifier(
        &self,
        identifier: &str,
        number: &str,
    ) -> Result<Vec<(ConversationId, String)>, RuntimeError> {
        let phone = format!("+{}", strip_phone_punctuation(identifier));
        let customer = Customer { id: Some(identifier.to_owned()), phone: Some(phone), name: None };
        let mut conversations = Vec::new();
        for channel in self.channels.iter() {
            let number = if channel.profile.has_aliases() { number } else { "" };
            let address =
                CustomerAddress { channel: channel.id(), number: number.to_owned(), customer: customer.clone() };
            let ids = self.find_by_address(&address).await?;
            conversations.extend(ids.into_iter().map(|id| (id, number.to_owned())));
        }
        Ok(conversations)
    }

    /// Removes all data about a customer, including the record of their `once_per` writes.
    ///
    /// The aliases are deleted first, because only the conversation lists them all. No alias then resolves to the
    /// conversation, so the erasure is recorded until it completes.
    pub async fn erase(&self, id: &ConversationId, number: &str) -> Result<(), RuntimeError> {
        let snapshot = self.store.load_snapshot(id).await?.unwrap_or_default();
        let fallback_channel = self.channels.get_primary_push();
        let mut stored = match snapshot.state.as_deref().map(StoredConversation::decode) {
            None | Some(Err(RuntimeError::Decode { .. })) => StoredConversation::new(fallback_channel.id()),
            Some(stored) => stored?,
        };
        let profile = self.channels.get(stored.channel).unwrap_or(fallback_channel).profile;
        for event in snapshot.inbox.iter().filter_map(|raw_entry| InboxEntry::decode(raw_entry).ok()?.event) {
            stored.record_aliases(profile, &event);
        }
        match self.store.put(ERASURES_COLLECTION, &id.0, number).await {
            // Erasing frees space, so it must work on a full store.
            Err(StoreError::Full) => {}
            result => result?,
        }
        SkillRunRepository::new(self.store).erase_for_conversation(id).await?;
        delete_aliases(self.store, id, profile, number, &stored.aliases).await?;
        let indexes: Vec<String> =
            compute_indexes(&stored, profile).into_iter().chain(ACTIVITY_INDEXES.map(str::to_owned)).collect();
        // This ends by rewriting the SQLite file, which also purges the deleted aliases.
        self.store.erase(id, &indexes).await?;
        Ok(self.store.delete(ERASURES_COLLECTION, &id.0).await?)
    }

    /// Returns the interrupted erasures, each with its business number.
    pub async fn list_unfinished_erasures(&self) -> Result<Vec<(ConversationId, String)>, RuntimeError> {
        let records = self.store.list(ERASURES_COLLECTION).await?;
        Ok(records.into_iter().map(|(id, number)| (ConversationId(id), number)).collect())
    }
}

fn strip_phone_punctuation(text: &str) -> String {
    text.chars().filter(|character| !" +-().".contains(*character)).collect()
}
