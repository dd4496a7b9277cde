//! The published procedures that a customer can request.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use sha2::{Digest, Sha256};
use tramline_nlu::{IntentDefinition, IntentMatcher};
use tramline_types::graph::{Graph, Version};

pub struct LiveProcedures {
    /// The menu's procedures in menu order, then the sections of `knowledge/`. `intent_matcher` uses the same indexes.
    pub(super) procedures: Vec<OfferedProcedure>,
    pub(super) intent_matcher: IntentMatcher,
    index_by_name: HashMap<String, usize>,
    /// Includes the procedures that only a schedule or the API can start.
    published: BTreeMap<String, (Version, Arc<Graph>)>,
}

pub(super) struct OfferedProcedure {
    pub version: Version,
    pub graph: Arc<Graph>,
    /// Represents the name in an option id, regardless of the name's length or script.
    pub token: String,
}

impl LiveProcedures {
    pub fn new(live_graphs: impl IntoIterator<Item = (Version, Arc<Graph>)>) -> Self {
        let to_offered = |(version, graph): (Version, Arc<Graph>)| OfferedProcedure {
            token: hex::encode(&Sha256::digest(&graph.name)[..8]),
            version,
            graph,
        };
        let published: BTreeMap<_, _> =
            live_graphs.into_iter().map(|(version, graph)| (graph.name.clone(), (version, graph))).collect();
        let mut procedures: Vec<OfferedProcedure> =
            published.values().filter(|(_, graph)| graph.is_offered()).cloned().map(to_offered).collect();
        procedures.sort_by_key(|procedure| procedure.graph.is_knowledge());
        let iter_graphs = || procedures.iter().map(|procedure| &*procedure.graph);
        let definitions: Vec<IntentDefinition> = iter_graphs()
            .map(|graph| IntentDefinition { title: &graph.title, when: graph.when.as_deref(), phrases: &graph.phrases })
            .collect();
        let index_by_name = iter_graphs().enumerate().map(|(index, graph)| (graph.name.clone(), index)).collect();
        let menu_count = procedures.partition_point(|procedure| !procedure.graph.is_knowledge());
        Self {
            intent_matcher: IntentMatcher::new(&definitions).with_first_answer_index(menu_count),
            index_by_name,
            procedures,
            published,
        }
    }

    pub fn iter_graphs(&self) -> impl Iterator<Item = &Arc<Graph>> {
        self.published.values().map(|(_, graph)| graph)
    }

    pub(super) fn get_live(&self, name: &str) -> Option<&(Version, Arc<Graph>)> {
        self.published.get(name)
    }

    pub(super) fn iter_menu(&self) -> impl Iterator<Item = &OfferedProcedure> {
        self.procedures.iter().take_while(|procedure| !procedure.graph.is_knowledge())
    }

    pub(super) fn find_offered(&self, name: &str) -> Option<&OfferedProcedure> {
        self.procedures.get(*self.index_by_name.get(name)?)
    }

    pub(super) fn get_name_at(&self, index: usize) -> Option<String> {
        self.procedures.get(index).map(|procedure| procedure.graph.name.clone())
    }
}
