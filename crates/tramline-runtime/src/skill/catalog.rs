//! The catalog that skills run against, and the graphs lowered against it, each bound to its actions' policies.

use std::{collections::BTreeMap, sync::Arc};

use tramline_compiler::{CompileOutput, catalog::Catalog};
use tramline_engine::interpreter::GraphProvider;
use tramline_store::Store;
use tramline_types::graph::{Graph, Policy, Version};

use crate::{
    ReleaseRepository, RuntimeError,
    release::{GRAPHS_COLLECTION, GraphCache},
};

pub(crate) struct SkillCatalog {
    store: Store,
    definitions: Catalog,
    /// The policies in the workspace's files, and every graph that they can call.
    policy_graphs: BTreeMap<Version, Arc<Graph>>,
    graph_cache: GraphCache,
}

impl SkillCatalog {
    pub fn new(compiled: &CompileOutput, store: &Store) -> Self {
        let policy_graphs =
            compiled.procedures.values().map(|procedure| (procedure.version.clone(), procedure.graph.clone()));
        Self {
            store: store.clone(),
            definitions: compiled.catalog.clone(),
            policy_graphs: policy_graphs.collect(),
            graph_cache: GraphCache::new(store.clone()),
        }
    }

    pub fn definitions(&self) -> &Catalog {
        &self.definitions
    }

    pub fn graph_cache(&self) -> &GraphCache {
        &self.graph_cache
    }

    /// Stores a lowered graph in the same collection as procedure graphs, where any process can load it by version.
    pub async fn store_graph(&self, graph: &Graph) -> Result<Version, RuntimeError> {
        let graph = self.apply_live_policies(graph.clone()).await?;
        let json = graph.to_canonical_json();
        let version = Version::from_canonical_json(&json);
        if self.graph_cache.get_graph(&version).is_none() {
            // The policies from the files are stored too, because the workspace may never have been published.
            let mut graphs = BTreeMap::from([(version.0.clone(), json)]);
            let mut pending = Vec::from_iter(graph.iter_callees());
            while let Some(callee) = pending.pop() {
                if let Some(rule) = self.policy_graphs.get(callee)
                    && !graphs.contains_key(&callee.0)
                {
                    graphs.insert(callee.0.clone(), rule.to_canonical_json());
                    pending.extend(rule.iter_callees());
                }
            }
            self.store.put_many(GRAPHS_COLLECTION, &Vec::from_iter(graphs)).await?;
            self.graph_cache.load_graphs(std::slice::from_ref(&version)).await?;
        }
        Ok(version)
    }

    /// A policy published after this process read its files applies to procedures immediately, so it must apply to
    /// `graph` too.
    async fn apply_live_policies(&self, mut graph: Graph) -> Result<Graph, RuntimeError> {
        let (_, release) = ReleaseRepository::new(&self.store).get_release().await?;
        for (name, action) in &mut graph.actions {
            if let Some(live_version) =
                release.procedures.get(&Policy::build_graph_name(name)).and_then(|entry| entry.live.clone())
            {
                let text = action.policy.as_ref().map(|policy| policy.text.clone()).unwrap_or_default();
                Arc::make_mut(action).policy = Some(Policy { text, version: Some(live_version) });
            }
        }
        Ok(graph)
    }
}
