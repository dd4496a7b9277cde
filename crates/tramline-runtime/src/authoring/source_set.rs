//! This replica's copy of a release's source texts and their call graph, so that a check compiles only what it needs.

use std::collections::{BTreeMap, BTreeSet};

use tramline_compiler::{
    CompileOutput, CompiledProcedure, Diagnostic, SourceFile,
    catalog::{self, Catalog},
    editor::{CursorQuery, DocumentSummary},
};
use tramline_types::graph::Policy;

use super::SourceOverrides;
use crate::{Release, release::build_source_file};

/// Name suggestions are slow, so they are computed only for this many unknown names.
const MAX_SUGGESTIONS: usize = 5;

pub struct SourceSet {
    pub(super) head: Option<String>,
    pub release: Release,
    pub catalog: Catalog,
    /// The rules that each action's policy requires.
    policies: BTreeMap<String, BTreeSet<String>>,
    /// The live sections of `knowledge/`, which are edited only in their files.
    knowledge: Vec<CompiledProcedure>,
    /// The effective source of each procedure, by name.
    pub documents: BTreeMap<String, SourceDocument>,
}

pub struct SourceDocument {
    pub source: SourceFile,
    pub summary: DocumentSummary,
}

/// A `SourceSet` with some texts replaced or added.
pub struct SourceOverlay<'c> {
    source_set: &'c SourceSet,
    overrides: BTreeMap<String, SourceDocument>,
}

impl SourceSet {
    /// `texts` has the effective source of each entry of `release` that has one, in order.
    pub(super) fn new(
        head: Option<String>,
        release: Release,
        catalog_text: Option<String>,
        texts: Vec<String>,
        knowledge: Vec<CompiledProcedure>,
    ) -> Self {
        let catalog = match catalog_text {
            Some(text) => catalog::parse_catalog(&SourceFile { path: "procedures/actions.toml".into(), text }).0,
            None => Catalog::default(),
        };
        let policies = catalog.list_policy_dependencies();
        let mut source_set = Self { head, release, catalog, policies, knowledge, documents: BTreeMap::new() };
        let entries =
            source_set.release.procedures.iter().filter(|(_, entry)| entry.get_effective_source_hash().is_some());
        source_set.documents =
            entries.zip(texts).map(|((name, _), text)| (name.clone(), source_set.build_document(name, text))).collect();
        source_set
    }

    pub fn build_document(&self, name: &str, text: String) -> SourceDocument {
        let source = build_source_file(name, self.release.procedures.get(name), text);
        SourceDocument { summary: DocumentSummary::new(&self.catalog, &source), source }
    }

    pub fn with_overrides(&self, texts: &SourceOverrides) -> SourceOverlay<'_> {
        let overrides =
            texts.iter().map(|(name, text)| (name.clone(), self.build_document(name, text.clone()))).collect();
        SourceOverlay { source_set: self, overrides }
    }
}

impl SourceOverlay<'_> {
    pub fn get(&self, name: &str) -> Option<&SourceDocument> {
        self.overrides.get(name).or_else(|| self.source_set.documents.get(name))
    }

    pub fn iter(&self) -> impl Iterator<Item = (&String, &SourceDocument)> + Clone {
        self.source_set.documents.iter().filter(|(name, _)| !self.overrides.contains_key(*name)).chain(&self.overrides)
    }

    /// Returns the overridden procedures and rules, and their transitive users, including policies.
    pub fn find_affected(&self) -> BTreeSet<String> {
        let mut affected_names: BTreeSet<String> = self.overrides.keys().cloned().collect();
        loop {
            let uses = self
                .iter()
                .map(|(name, document)| (name, &document.summary.dependencies))
                .chain(&self.source_set.policies);
            let callers =
                uses.filter(|(name, uses)| !affected_names.contains(*name) && !uses.is_disjoint(&affected_names));
            let callers: Vec<String> = callers.map(|(name, _)| name.clone()).collect();
            if callers.is_empty() {
                return affected_names;
            }
            affected_names.extend(callers);
        }
    }

    /// Compiles the procedures in `names` and only their dependencies.
    pub fn compile(
        &self,
        names: impl IntoIterator<Item = String>,
        cursor: Option<&mut CursorQuery>,
    ) -> (BTreeMap<String, CompiledProcedure>, Vec<Diagnostic>) {
        let mut pending = Vec::from_iter(names);
        let mut visited = BTreeSet::new();
        let mut sources = Vec::new();
        let mut suggestion_count = 0;
        while let Some(name) = pending.pop() {
            if !visited.insert(name.clone()) {
                continue;
            }
            if name.ends_with(Policy::SUFFIX) {
                pending.extend(self.source_set.policies.get(&name).into_iter().flatten().cloned());
                continue;
            }
            let Some(SourceDocument { source, summary }) = self.get(&name) else {
                if suggestion_count < MAX_SUGGESTIONS {
                    suggestion_count += 1;
                    let candidates = self.iter().map(|(candidate, _)| candidate.as_str());
                    pending.extend(tramline_compiler::find_nearest_name(&name, candidates).map(str::to_owned));
                }
                continue;
            };
            sources.push(source.clone());
            pending.extend(summary.dependencies.iter().cloned());
            if summary.requires_caller() {
                let callers = self.iter().filter(|(_, document)| document.summary.dependencies.contains(&name));
                pending.extend(callers.min_by_key(|(_, caller)| &caller.source.path).map(|(name, _)| name.clone()));
            }
        }
        self.source_set.catalog.compile_subset(&|policy| visited.contains(policy), &sources, cursor)
    }

    /// Compiles everything, exactly as a restart would.
    pub fn compile_all(&self) -> CompileOutput {
        let sources: Vec<SourceFile> = self.iter().map(|(_, document)| document.source.clone()).collect();
        let mut compiled = self.source_set.catalog.clone().compile_all(&sources);
        compiled
            .procedures
            .extend(self.source_set.knowledge.iter().map(|section| (section.graph.name.clone(), section.clone())));
        compiled
    }
}
