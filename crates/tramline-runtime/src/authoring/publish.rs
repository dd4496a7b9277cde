//! Publishes texts from the console, together with the live procedures that call them.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use tramline_compiler::{CompileOutput, CompiledProcedure, Diagnostic, derive_procedure_name};
use tramline_ports::Clock;
use tramline_store::Store;
use tramline_types::graph::Version;
use tramline_workspace::Workspace;

use super::{
    DraftService, SavedCaseRepository, SourceCache, SourceHash, SourceOverrides, SourceSet, SyncMode, run_blocking,
};
use crate::{RejectionError, ReleaseChange, ReleaseEntry, ReleaseRepository, RuntimeError, release::GraphCache};

/// The computed effect of publishing some texts.
pub struct PublishPlan {
    pub source_set: Arc<SourceSet>,
    /// The requested texts, and the live text of any caller that was rolled back.
    texts: SourceOverrides,
    /// The requested procedures and all their callers.
    pub affected: BTreeSet<String>,
    /// The whole workspace as it would compile after the publish.
    pub compiled: CompileOutput,
    /// The errors in the affected procedures and their callees. If there are any, nothing can be published.
    pub errors: Vec<Diagnostic>,
}

pub enum PublishResult {
    Done(Vec<ReleaseChange>),
    CompileFailed(Vec<Diagnostic>),
}

/// Changes the release, and applies each change to this replica's next turn.
pub struct Publisher<'r> {
    store: &'r Store,
    clock: &'r Clock,
    sources: &'r SourceCache,
    graph_cache: &'r GraphCache,
}

impl<'r> Publisher<'r> {
    pub(crate) fn new(
        store: &'r Store,
        clock: &'r Clock,
        sources: &'r SourceCache,
        graph_cache: &'r GraphCache,
    ) -> Self {
        Self { store, clock, sources, graph_cache }
    }

    /// Syncs the changed files, as `serve` does at startup.
    pub async fn sync_workspace(&self, workspace: &Workspace) -> Result<Vec<ReleaseChange>, RuntimeError> {
        let (changes, warnings) =
            ReleaseRepository::new(self.store).sync_workspace(workspace, SyncMode::Changed, (self.clock)()).await?;
        for warning in warnings {
            tracing::warn!("{warning}");
        }
        SavedCaseRepository::new(self.store).remove_pulled_cases(&workspace.directory).await?;
        self.graph_cache.reload_release().await?;
        Ok(changes)
    }

    pub async fn plan_publish(&self, requested_texts: &SourceOverrides) -> Result<PublishPlan, RuntimeError> {
        let source_set = self.sources.load().await?;
        let mut texts = requested_texts.clone();
        let repository = ReleaseRepository::new(self.store);
        let base_sources = source_set.clone();
        let overrides = requested_texts.clone();
        for name in run_blocking(move || base_sources.with_overrides(&overrides).find_affected()).await? {
            if !requested_texts.contains_key(&name)
                && let Some(entry) = source_set.release.procedures.get(&name)
                && let Some(live_hash) = entry.get_live_source_hash()
                && Some(live_hash) != entry.get_effective_source_hash()
            {
                texts.insert(name, repository.load_text(live_hash).await?);
            }
        }
        run_blocking(move || {
            let overlay = source_set.with_overrides(&texts);
            let affected = overlay.find_affected();
            let mut compiled = overlay.compile_all();
            let mut errors = std::mem::take(&mut compiled.diagnostics);
            let has_compile_failure = affected.iter().any(|name| !compiled.procedures.contains_key(name));
            errors.retain(|diagnostic| has_compile_failure && diagnostic.is_error());
            // An error in a callee fails its callers without a diagnostic of their own.
            if errors.iter().any(|diagnostic| affected.contains(&derive_procedure_name(&diagnostic.file))) {
                errors.retain(|diagnostic| affected.contains(&derive_procedure_name(&diagnostic.file)));
            }
            PublishPlan { source_set, texts, affected, compiled, errors }
        })
        .await
    }

    /// `expected_hashes` identifies the published text that each draft was compared with. Nothing is published if one
    /// has changed.
    pub async fn publish(
        &self,
        texts: &SourceOverrides,
        expected_hashes: &BTreeMap<String, Option<SourceHash>>,
        published_by: &str,
    ) -> Result<PublishResult, RuntimeError> {
        let result = loop {
            let plan = self.plan_publish(texts).await?;
            let get_editor_hash = |name: &String| {
                plan.source_set.release.procedures.get(name).and_then(ReleaseEntry::get_editor_source_hash)
            };
            if let Some((name, _)) =
                expected_hashes.iter().find(|(name, expected_hash)| get_editor_hash(name) != expected_hash.as_ref())
            {
                return Err(RejectionError::PublishConflict { name: name.clone() }.into());
            }
            if let Some(result) = self.execute_plan(plan, texts, None, published_by).await? {
                break result;
            }
        };
        if let PublishResult::Done(_) = result {
            let drafts = DraftService::new(self.store, self.clock, self.sources);
            for (name, text) in texts {
                drafts.retire_draft(name, text).await?;
            }
        }
        Ok(result)
    }

    /// Makes an earlier version live, and recompiles its live callers against that version's text.
    pub async fn roll_back(
        &self,
        name: &str,
        version_prefix: Option<&str>,
        published_by: &str,
    ) -> Result<PublishResult, RuntimeError> {
        let repository = ReleaseRepository::new(self.store);
        let entry = repository.get_release().await?.1.get_entry_mut(name)?.clone();
        let version = entry.find_rollback_target(name, version_prefix)?;
        let text = repository.load_texts(entry.get_source_hash(&version).into_iter()).await?;
        let texts: SourceOverrides = text.into_iter().map(|text| (name.to_owned(), text)).collect();
        loop {
            let plan = self.plan_publish(&texts).await?;
            // The stored graph can still run, even though its text is missing or no longer compiles against the
            // catalog.
            if texts.is_empty() || (!plan.compiled.procedures.contains_key(name) && plan.affected.len() == 1) {
                let changes = repository.roll_back(name, Some(&version.0)).await?;
                self.graph_cache.invalidate_release();
                return Ok(PublishResult::Done(changes));
            }
            if let Some(result) = self.execute_plan(plan, &texts, Some(&version), published_by).await? {
                return Ok(result);
            }
        }
    }

    pub async fn unpublish(&self, name: &str) -> Result<Vec<ReleaseChange>, RuntimeError> {
        let changes = ReleaseRepository::new(self.store).unpublish(name).await?;
        self.graph_cache.invalidate_release();
        Ok(changes)
    }

    /// Returns `None` if the release has changed since `plan` was computed. `rollback_version` is the exact version to
    /// make live.
    async fn execute_plan(
        &self,
        plan: PublishPlan,
        requested_texts: &SourceOverrides,
        rollback_version: Option<&Version>,
        published_by: &str,
    ) -> Result<Option<PublishResult>, RuntimeError> {
        let PublishPlan { source_set, texts, affected, compiled: CompileOutput { procedures, .. }, errors } = plan;
        if affected.iter().any(|name| !procedures.contains_key(name)) {
            return Ok(Some(PublishResult::CompileFailed(errors)));
        }
        let mut new_release = source_set.release.clone();
        for (name, CompiledProcedure { version, .. }) in procedures.iter().filter(|(name, _)| affected.contains(*name))
        {
            let entry = new_release.procedures.entry(name.clone()).or_default();
            if let Some(text) = texts.get(name) {
                entry.set_effective_source(SourceHash::from_text(text));
            }
            let is_requested = requested_texts.contains_key(name);
            match rollback_version {
                Some(target_version) if is_requested => entry.live = Some(target_version.clone()),
                _ if (is_requested || entry.live.is_some()) && entry.live.as_ref() != Some(version) => {
                    entry.publish_version(version, (self.clock)());
                    if let Some(record) = entry.history.last_mut() {
                        record.published_by = Some(published_by.to_owned());
                    }
                }
                _ => {}
            }
            entry.record_compiled_version(version);
        }
        let repository = ReleaseRepository::new(self.store);
        repository.store_texts(texts.values()).await?;
        repository.store_graphs(&procedures).await?;
        let changes = repository.replace_release(source_set.head.clone(), &source_set.release, new_release).await?;
        self.graph_cache.invalidate_release();
        Ok(changes.map(PublishResult::Done))
    }
}
