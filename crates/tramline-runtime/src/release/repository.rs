//! Reads and updates the stored release, and the graphs and source texts that it references.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use futures_util::future::try_join_all;
use jiff::Timestamp;
use tramline_compiler::CompiledProcedure;
use tramline_engine::{dialogue::InboundEvent, interpreter::GraphProvider};
use tramline_ports::{ChannelRegistry, Clock};
use tramline_store::{RawInboxEntry, Store};
use tramline_types::{
    graph::{Graph, Version},
    trace::StaffCommand,
};

use super::{FORMAT_VERSION, GRAPHS_COLLECTION, GraphCache, Release, ReleaseChange, SourceHash};
use crate::{
    RuntimeError,
    codec::{decode_versioned, to_json},
    conversation::{InboxEntry, indexes::get_version_index},
    generate_seed,
};

/// Stores each release under its own key, and the current release's key under `HEAD_KEY`.
const RELEASES_COLLECTION: &str = "release";
const HEAD_KEY: &str = "head";
/// Every text that was ever synced or published, by its hash.
const TEXTS_COLLECTION: &str = "text";
const MISSING_TEXT_ERROR: RuntimeError = RuntimeError::MissingRecord { record_kind: "procedure's text" };

pub struct ReleaseRepository<'s> {
    store: &'s Store,
}

impl<'s> ReleaseRepository<'s> {
    /// After this delay, every replica starts new runs on a new release.
    pub const PROPAGATION_DELAY: Duration = Duration::from_millis(20);

    pub fn new(store: &'s Store) -> Self {
        Self { store }
    }

    pub(crate) async fn get_head(&self) -> Result<Option<String>, RuntimeError> {
        Ok(self.store.get(RELEASES_COLLECTION, HEAD_KEY).await?)
    }

    /// Returns the current release's key and the release.
    pub async fn get_release(&self) -> Result<(Option<String>, Release), RuntimeError> {
        let mut head = self.get_head().await?;
        while let Some(key) = &head {
            if let Some(text) = self.store.get(RELEASES_COLLECTION, key).await? {
                return Ok((head, decode_versioned("release", &text, FORMAT_VERSION)?));
            }
            // The release was either replaced between the two reads, or is missing.
            if std::mem::replace(&mut head, self.get_head().await?) == head {
                return Err(RuntimeError::MissingRecord { record_kind: "release" });
            }
        }
        Ok((None, Release { format: FORMAT_VERSION, procedures: BTreeMap::new(), catalog: None }))
    }

    /// Applies `update` to the current release, and retries after a concurrent publish.
    async fn update_release(
        &self,
        update: impl Fn(&mut Release) -> Result<(), RuntimeError>,
    ) -> Result<Vec<ReleaseChange>, RuntimeError> {
        loop {
            let (head, old_release) = self.get_release().await?;
            let mut new_release = old_release.clone();
            update(&mut new_release)?;
            if let Some(changes) = self.replace_release(head, &old_release, new_release).await? {
                return Ok(changes);
            }
        }
    }

    /// Makes `new_release` current. Returns `None` if `head`, the key of `old_release`, is no longer the current key.
    pub(crate) async fn replace_release(
        &self,
        head: Option<String>,
        old_release: &Release,
        new_release: Release,
    ) -> Result<Option<Vec<ReleaseChange>>, RuntimeError> {
        if new_release == *old_release {
            return Ok(Some(Vec::new()));
        }
        let key = format!("{:032x}", generate_seed());
        self.store.put(RELEASES_COLLECTION, &key, &to_json(&new_release)).await?;
        if !self.store.compare_and_swap(RELEASES_COLLECTION, HEAD_KEY, head.as_deref(), &key).await? {
            self.store.delete(RELEASES_COLLECTION, &key).await?;
            return Ok(None);
        }
        if let Some(old_key) = head {
            self.store.delete(RELEASES_COLLECTION, &old_key).await?;
        }
        let get_previous_live = |name: &String| old_release.procedures.get(name).and_then(|entry| entry.live.as_ref());
        let changed_entries =
            new_release.procedures.into_iter().filter(|(name, entry)| entry.live.as_ref() != get_previous_live(name));
        Ok(Some(changed_entries.map(|(procedure, entry)| ReleaseChange { procedure, live: entry.live }).collect()))
    }

    pub(crate) async fn store_graphs(
        &self,
        procedures: &BTreeMap<String, CompiledProcedure>,
    ) -> Result<(), RuntimeError> {
        let (_, release) = self.get_release().await?;
        let is_new = |(name, procedure): &(&String, &CompiledProcedure)| {
            !release
                .procedures
                .get(*name)
                .is_some_and(|entry| entry.history.iter().any(|record| record.version == procedure.version))
        };
        let new_graphs = procedures
            .iter()
            .filter(is_new)
            .map(|(_, procedure)| (procedure.version.to_string(), procedure.graph.to_canonical_json()));
        Ok(self.store.put_many(GRAPHS_COLLECTION, &new_graphs.collect::<Vec<_>>()).await?)
    }

    /// Loads the published `versions` and their transitive callees.
    pub async fn load_graphs(store: &Store, versions: &[Version]) -> Result<Vec<Arc<Graph>>, RuntimeError> {
        let graph_cache = GraphCache::new(store.clone());
        graph_cache.load_graphs(versions).await?;
        Ok(graph_cache.into_graphs())
    }

    pub async fn load_text(&self, hash: &SourceHash) -> Result<String, RuntimeError> {
        self.store.get(TEXTS_COLLECTION, &hash.0).await?.ok_or(MISSING_TEXT_ERROR)
    }

    pub(crate) async fn load_texts(
        &self,
        hashes: impl Iterator<Item = &SourceHash>,
    ) -> Result<Vec<String>, RuntimeError> {
        let keys: Vec<String> = hashes.map(|hash| hash.0.clone()).collect();
        let texts = self.store.get_many(TEXTS_COLLECTION, &keys).await?;
        texts.into_iter().map(|text| text.ok_or(MISSING_TEXT_ERROR)).collect()
    }

    pub(crate) async fn store_texts(&self, texts: impl Iterator<Item = &String>) -> Result<(), RuntimeError> {
        let records: Vec<_> = texts.map(|text| (SourceHash::from_text(text).0, text.clone())).collect();
        Ok(self.store.put_many(TEXTS_COLLECTION, &records).await?)
    }

    /// Makes `procedures` live without storing their source texts.
    pub(crate) async fn publish_compiled(
        &self,
        procedures: &BTreeMap<String, CompiledProcedure>,
        clock: &Clock,
    ) -> Result<Vec<ReleaseChange>, RuntimeError> {
        self.store_graphs(procedures).await?;
        let publish_all = |release: &mut Release| {
            for (name, procedure) in procedures {
                release.procedures.entry(name.clone()).or_default().publish_version(&procedure.version, clock());
            }
            Ok(())
        };
        self.update_release(publish_all).await
    }

    /// Makes the procedure a draft. Its runs continue.
    pub async fn unpublish(&self, name: &str) -> Result<Vec<ReleaseChange>, RuntimeError> {
        self.update_release(|release| {
            release.get_entry_mut(name)?.live = None;
            Ok(())
        })
        .await
    }

    /// Makes live the version that starts with `version_prefix` or, by default, the one published before the live
    /// version.
    pub async fn roll_back(
        &self,
        name: &str,
        version_prefix: Option<&str>,
    ) -> Result<Vec<ReleaseChange>, RuntimeError> {
        self.update_release(|release| {
            let entry = release.get_entry_mut(name)?;
            entry.live = Some(entry.find_rollback_target(name, version_prefix)?);
            Ok(())
        })
        .await
    }

    /// Counts the conversations that have a run that started on `version`.
    pub async fn count_runs(&self, version: &Version) -> Result<usize, RuntimeError> {
        Ok(self.store.count_index(&get_version_index(version)).await?)
    }

    /// Ends every run that is pinned to `version`, as its own procedure or as a callee. Returns the number of
    /// conversations that were sent the command. The command precedes any later customer message.
    pub async fn stop_runs(
        &self,
        name: &str,
        version: &str,
        channels: &ChannelRegistry,
        now: Timestamp,
    ) -> Result<usize, RuntimeError> {
        let (_, mut release) = self.get_release().await?;
        let target_version = release.get_entry_mut(name)?.find_version_by_prefix(version)?;
        let all_versions: Vec<Version> =
            release.procedures.into_values().flat_map(|entry| entry.history).map(|record| record.version).collect();
        let graph_cache = GraphCache::new(self.store.clone());
        graph_cache.load_graphs(&all_versions).await?;
        let versions: Vec<Version> = all_versions
            .into_iter()
            .filter(|version| depends_on_version(version, &target_version, &graph_cache))
            .collect();

        let mut conversations = BTreeSet::new();
        for version in &versions {
            let members =
                self.store.list_index(&get_version_index(version), 0, self.count_runs(version).await? + 1000).await?;
            conversations.extend(members.into_iter().map(|(id, _)| id));
        }
        let event = InboundEvent::Staff { performed_by: "operator".into(), command: StaffCommand::StopRuns(versions) };
        let body = to_json(&InboxEntry::new(channels.get_request_response().id(), now, None, Some(event)));
        let entries = [RawInboxEntry { id: format!("stop:{:x}", generate_seed()), body }];
        for batch in Vec::from_iter(&conversations).chunks(64) {
            try_join_all(Vec::from_iter(batch.iter().map(|id| self.store.accept(id, &entries, None, now)))).await?;
        }
        Ok(conversations.len())
    }
}

fn depends_on_version(version: &Version, target_version: &Version, graph_cache: &GraphCache) -> bool {
    version == target_version
        || graph_cache.get_graph(version).is_some_and(|graph| {
            graph.iter_callees().any(|callee| depends_on_version(callee, target_version, graph_cache))
        })
}
