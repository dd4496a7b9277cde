//! Resolves a customer's conversation from any identifier that the channel has for the customer.
//!
//! An alias is a record that maps the hash of an identifier to a conversation id. If the customer no longer has the
//! identifier, the id is followed by the Unix second at which the alias is released for another customer.

use std::{collections::BTreeSet, sync::Arc};

use jiff::Timestamp;
use quick_cache::sync::Cache;
use tramline_ports::{Channel, ChannelProfile, ChannelRegistry, Clock};
use tramline_store::{ALIASES_COLLECTION, ConversationId, Store};
use tramline_types::message::Customer;

use super::{CustomerAddress, address::hash_to_id, get_channel};
use crate::{RejectionError, RuntimeError, metrics::Metrics};

const CACHE_CAPACITY: usize = 20_000;
/// How long a replica caches a resolved alias.
const CACHE_TTL_SECONDS: i64 = 60;
/// A channel may redeliver a webhook from a previous number for up to seven days.
const ALIAS_RELEASE_DELAY_SECONDS: i64 = 8 * 24 * 60 * 60;

#[derive(Clone)]
struct CachedAlias {
    target: ConversationId,
    cached_at: Timestamp,
}

pub(crate) struct ConversationResolver {
    store: Store,
    channels: ChannelRegistry,
    clock: Clock,
    metrics: Arc<Metrics>,
    cache: Cache<ConversationId, CachedAlias>,
}

/// Returns the conversation id in an alias record, whether or not the record has a release time.
pub(super) fn parse_alias_target(record: &str) -> ConversationId {
    ConversationId(record.split(' ').next().unwrap_or_default().to_owned())
}

fn is_released(record: &str, now: Timestamp) -> bool {
    record
        .split_once(' ')
        .and_then(|(_, release_time)| release_time.parse::<i64>().ok())
        .is_some_and(|release_time| release_time <= now.as_second())
}

impl ConversationResolver {
    pub fn new(store: Store, channels: ChannelRegistry, clock: Clock, metrics: Arc<Metrics>) -> Self {
        Self { store, channels, clock, metrics, cache: Cache::new(CACHE_CAPACITY) }
    }

    /// Returns the id of the customer's conversation, which may not exist yet. `previous_address` has the customer's
    /// identifiers from before a change.
    pub async fn resolve(
        &self,
        address: &CustomerAddress,
        previous_address: Option<&CustomerAddress>,
    ) -> Result<ConversationId, RuntimeError> {
        let result = self.resolve_address(address, previous_address).await;
        result.inspect_err(|error| self.metrics.record_error(error))
    }

    async fn resolve_address(
        &self,
        address: &CustomerAddress,
        previous_address: Option<&CustomerAddress>,
    ) -> Result<ConversationId, RuntimeError> {
        let profile = get_channel(&self.channels, address.channel)?.profile;
        let aliases: Vec<ConversationId> =
            previous_address.into_iter().chain([address]).flat_map(|address| address.iter_aliases(profile)).collect();
        let first_alias = aliases.first().ok_or(RejectionError::NoSender)?;
        if !profile.has_aliases() {
            return Ok(first_alias.clone());
        }
        let now = (self.clock)();
        let mut conversation = if aliases.len() > 1 { self.find_by_aliases(&aliases, now).await? } else { None };
        // The phone alias is claimed first, because a concurrent message is most likely to share it.
        for alias in aliases.iter().rev() {
            let target = match self.get_cached_target(alias, now) {
                Some(target) => target,
                None => self.claim_alias(alias, conversation.as_ref(), now).await?,
            };
            conversation.get_or_insert(target);
        }
        let id = conversation.unwrap_or_else(|| first_alias.clone());
        if let Some(previous_address) = previous_address {
            let released_record = format!("{id} {}", now.as_second() + ALIAS_RELEASE_DELAY_SECONDS);
            let current_aliases: Vec<ConversationId> = address.iter_aliases(profile).collect();
            for alias in previous_address.iter_aliases(profile).filter(|alias| !current_aliases.contains(alias)) {
                self.store.compare_and_swap(ALIASES_COLLECTION, &alias.0, Some(&id.0), &released_record).await?;
            }
        }
        Ok(id)
    }

    /// Returns the target of the first of `aliases` that is cached, or stored and not released.
    async fn find_by_aliases(
        &self,
        aliases: &[ConversationId],
        now: Timestamp,
    ) -> Result<Option<ConversationId>, RuntimeError> {
        for alias in aliases {
            if let Some(target) = self.get_cached_target(alias, now) {
                return Ok(Some(target));
            }
            if let Some(record) =
                self.store.get(ALIASES_COLLECTION, &alias.0).await?.filter(|record| !is_released(record, now))
            {
                return Ok(Some(parse_alias_target(&record)));
            }
        }
        Ok(None)
    }

    /// Assigns `alias` to `claimant`, or to a new conversation, unless the alias is already assigned. Returns the
    /// conversation that owns the alias.
    async fn claim_alias(
        &self,
        alias: &ConversationId,
        claimant: Option<&ConversationId>,
        now: Timestamp,
    ) -> Result<ConversationId, RuntimeError> {
        let mut record = self.store.put_if_absent(ALIASES_COLLECTION, &alias.0, &claimant.unwrap_or(alias).0).await?;
        if is_released(&record, now) {
            let new_owner = claimant.cloned().unwrap_or_else(|| hash_to_id(&format!("{alias} {record}")));
            self.store.compare_and_swap(ALIASES_COLLECTION, &alias.0, Some(&record), &new_owner.0).await?;
            record = self.store.put_if_absent(ALIASES_COLLECTION, &alias.0, &new_owner.0).await?;
        }
        self.cache.insert(alias.clone(), CachedAlias { target: parse_alias_target(&record), cached_at: now });
        Ok(parse_alias_target(&record))
    }

    fn get_cached_target(&self, alias: &ConversationId, now: Timestamp) -> Option<ConversationId> {
        let cached = self.cache.get(alias)?;
        (now.as_second() - cached.cached_at.as_second() < CACHE_TTL_SECONDS).then_some(cached.target)
    }

    pub async fn delete_and_evict_aliases(
        &self,
        id: &ConversationId,
        channel: &Channel,
        identifiers: &BTreeSet<String>,
    ) -> Result<(), RuntimeError> {
        for alias in delete_aliases(&self.store, id, channel.profile, channel.get_number_id(), identifiers).await? {
            self.cache.remove(&alias);
        }
        Ok(())
    }
}

/// Deletes the aliases of `identifiers` (phone numbers and user ids) that target conversation `id`, and returns them.
pub(super) async fn delete_aliases(
    store: &Store,
    id: &ConversationId,
    profile: &ChannelProfile,
    number: &str,
    identifiers: &BTreeSet<String>,
) -> Result<Vec<ConversationId>, RuntimeError> {
    let mut deleted_aliases = Vec::new();
    for identifier in identifiers {
        let customer = Customer { id: Some(identifier.clone()), phone: Some(identifier.clone()), name: None };
        let address = CustomerAddress { channel: profile.id, number: number.to_owned(), customer };
        for alias in address.iter_aliases(profile).collect::<Vec<_>>() {
            let targets_conversation =
                store.get(ALIASES_COLLECTION, &alias.0).await?.is_some_and(|record| parse_alias_target(&record) == *id);
            // Without a record, an alias resolves to the conversation that it created, which may belong to a previous
            // owner.
            if targets_conversation && (alias == *id || store.load_snapshot(&alias).await?.is_none()) {
                store.delete(ALIASES_COLLECTION, &alias.0).await?;
                deleted_aliases.push(alias);
            }
        }
    }
    Ok(deleted_aliases)
}
