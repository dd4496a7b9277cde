//! Caches the `SourceSet` of the current release.

use std::sync::Arc;

use tokio::sync::Mutex;
use tramline_compiler::CompiledProcedure;
use tramline_engine::interpreter::GraphProvider;
use tramline_store::Store;
use tramline_types::graph::{Graph, Version};

use super::{SourceSet, run_blocking};
use crate::{Release, ReleaseRepository, RuntimeError, release::GraphCache};

pub(crate) struct SourceCache {
    store: Store,
    graph_cache: Arc<GraphCache>,
    latest: Mutex<Option<Arc<SourceSet>>>,
}

impl SourceCache {
    pub fn new(store: Store, graph_cache: Arc<GraphCache>) -> Self {
        Self { store, graph_cache, latest: Mutex::default() }
    }

    pub async fn load(&self) -> Result<Arc<SourceSet>, RuntimeError> {
        let repository = ReleaseRepository::new(&self.store);
        let mut latest = self.latest.lock().await;
        let head = repository.get_head().await?;
        if let Some(source_set) = latest.as_ref()
            && source_set.head == head
        {
            return Ok(source_set.clone());
        }
        let (head, release) = repository.get_release().await?;
        let catalog_text = repository.load_texts(release.catalog.iter()).await?.pop();
        let source_hashes = release.procedures.values().filter_map(|entry| entry.get_effective_source_hash());
        let texts = repository.load_texts(source_hashes).await?;
        let knowledge = self.load_knowledge(&release).await?;
        let source_set = run_blocking(move || SourceSet::new(head, release, catalog_text, texts, knowledge)).await?;
        Ok(latest.insert(Arc::new(source_set)).clone())
    }

    async fn load_knowledge(&self, release: &Release) -> Result<Vec<CompiledProcedure>, RuntimeError> {
        let sections = release.procedures.iter().filter(|(name, _)| name.starts_with(Graph::KNOWLEDGE_PREFIX));
        let live_versions: Vec<Version> = sections.filter_map(|(_, entry)| entry.live.clone()).collect();
        self.graph_cache.load_graphs(&live_versions).await?;
        let load_section = |version| {
            Some(CompiledProcedure::from_section(
                self.graph_cache.get_graph(&version)?,
                version,
                Graph::KNOWLEDGE_PREFIX,
                1,
            ))
        };
        Ok(live_versions.into_iter().filter_map(load_section).collect())
    }
}
