//! This replica's cache of the published graphs, kept in sync with the store.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::RwLock;
use rustc_hash::FxHashMap;
use tokio::sync::Mutex;
use tramline_engine::{dialogue::LiveProcedures, interpreter::GraphProvider};
use tramline_store::Store;
use tramline_types::graph::{self, Graph, Version};

use super::{GRAPHS_COLLECTION, ReleaseRepository};
use crate::{RuntimeError, codec::decode_versioned};

/// Only a turn triggers a check for a new release, so an idle replica makes no requests.
const RELEASE_CACHE_TTL: Duration = ReleaseRepository::PROPAGATION_DELAY;
/// The oldest cached release that a turn may use while another turn refreshes it.
const MAX_STALE_RELEASE_AGE: Duration = RELEASE_CACHE_TTL.saturating_mul(5);

pub(crate) struct GraphCache {
    store: Store,
    graphs: RwLock<FxHashMap<Version, Arc<Graph>>>,
    cached_release: RwLock<Option<CachedRelease>>,
    refresh_lock: Mutex<()>,
}

#[derive(Clone)]
struct CachedRelease {
    head: Option<String>,
    live_procedures: Arc<LiveProcedures>,
    checked_at: Instant,
}

impl GraphProvider for GraphCache {
    fn get_graph(&self, version: &Version) -> Option<Arc<Graph>> {
        self.graphs.read().get(version).cloned()
    }
}

impl GraphCache {
    pub fn new(store: Store) -> Self {
        Self { store, graphs: RwLock::default(), cached_release: RwLock::default(), refresh_lock: Mutex::default() }
    }

    /// Returns the live procedures, and ensures that `pinned_versions` are cached too.
    pub async fn load_live_procedures(&self, pinned_versions: &[Version]) -> Result<Arc<LiveProcedures>, RuntimeError> {
        self.load_graphs(pinned_versions).await?;
        if let Some(live_procedures) = self.get_cached_live_procedures(RELEASE_CACHE_TTL) {
            return Ok(live_procedures);
        }
        let _refresh_guard =
            match (self.refresh_lock.try_lock(), self.get_cached_live_procedures(MAX_STALE_RELEASE_AGE)) {
                (Ok(guard), _) => guard,
                // On a busy replica one turn checks for a new release, and the others use the cached one.
                (Err(_), Some(live_procedures)) => return Ok(live_procedures),
                (Err(_), None) => self.refresh_lock.lock().await,
            };
        match self.get_cached_live_procedures(RELEASE_CACHE_TTL) {
            Some(live_procedures) => Ok(live_procedures),
            None => self.refresh_release().await,
        }
    }

    fn get_cached_live_procedures(&self, max_age: Duration) -> Option<Arc<LiveProcedures>> {
        let cached_release = self.cached_release.read();
        cached_release
            .as_ref()
            .filter(|cached_release| cached_release.checked_at.elapsed() < max_age)
            .map(|cached_release| cached_release.live_procedures.clone())
    }

    /// Called after a publish through this runtime, which must take effect in the next turn.
    pub fn invalidate_release(&self) {
        *self.cached_release.write() = None;
    }

    /// Loads the current release now, so that the next turn uses it and does not wait for it to load.
    pub async fn reload_release(&self) -> Result<(), RuntimeError> {
        self.invalidate_release();
        self.load_live_procedures(&[]).await?;
        Ok(())
    }

    pub fn into_graphs(self) -> Vec<Arc<Graph>> {
        self.graphs.into_inner().into_values().collect()
    }

    /// Fills the cache with the graphs of `other` and `extra_graphs`, and makes `live_versions` live. For a store that
    /// has no release.
    pub fn preload_graphs(
        &self,
        other: &Self,
        extra_graphs: &[(Version, Arc<Graph>)],
        live_versions: impl Iterator<Item = Version>,
    ) {
        let mut graphs = other.graphs.read().clone();
        graphs.extend(extra_graphs.iter().cloned());
        let live_procedures = Arc::new(LiveProcedures::new(
            live_versions.filter_map(|version| Some((version.clone(), graphs.get(&version)?.clone()))),
        ));
        *self.graphs.write() = graphs;
        *self.cached_release.write() = Some(CachedRelease { head: None, live_procedures, checked_at: Instant::now() });
    }

    async fn refresh_release(&self) -> Result<Arc<LiveProcedures>, RuntimeError> {
        let repository = ReleaseRepository::new(&self.store);
        let head = repository.get_head().await?;
        let previous_release = self.cached_release.read().clone();
        let (head, live_procedures) = match previous_release.filter(|previous_release| previous_release.head == head) {
            Some(previous_release) => (head, previous_release.live_procedures),
            None => {
                let (head, release) = repository.get_release().await?;
                let live_versions: Vec<Version> =
                    release.procedures.into_values().filter_map(|entry| entry.live).collect();
                self.load_graphs(&live_versions).await?;
                let graphs = live_versions
                    .into_iter()
                    .filter_map(|version| self.get_graph(&version).map(|graph| (version, graph)));
                (head, Arc::new(LiveProcedures::new(graphs)))
            }
        };
        let cached_release =
            CachedRelease { head, live_procedures: live_procedures.clone(), checked_at: Instant::now() };
        *self.cached_release.write() = Some(cached_release);
        Ok(live_procedures)
    }

    /// Loads `versions` and their transitive callees. They are inserted together, so a cached graph always has its
    /// callees cached.
    pub async fn load_graphs(&self, versions: &[Version]) -> Result<(), RuntimeError> {
        let mut missing_versions: Vec<String> =
            versions.iter().filter(|version| self.get_graph(version).is_none()).map(Version::to_string).collect();
        if missing_versions.is_empty() {
            return Ok(());
        }
        let mut loaded_graphs = FxHashMap::default();
        while !missing_versions.is_empty() {
            let texts = self.store.get_many(GRAPHS_COLLECTION, &missing_versions).await?;
            let mut callees = Vec::new();
            for (version, text) in missing_versions.into_iter().zip(texts) {
                let Some(text) = text else { continue };
                let graph: Graph = decode_versioned("graph", &text, graph::FORMAT_VERSION)?;
                callees.extend(graph.iter_callees().cloned());
                loaded_graphs.insert(Version(version), Arc::new(graph));
            }
            callees.sort();
            callees.dedup();
            callees.retain(|callee| !loaded_graphs.contains_key(callee) && self.get_graph(callee).is_none());
            missing_versions = callees.into_iter().map(|callee| callee.0).collect();
        }
        self.graphs.write().extend(loaded_graphs);
        Ok(())
    }
}
