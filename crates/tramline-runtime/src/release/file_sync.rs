//! Syncs a workspace's files to the store without undoing what was published from the console.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use tramline_compiler::{CompiledProcedure, SourceFile, derive_procedure_name};
use tramline_workspace::Workspace;

use super::{
    FileRevision, Release, ReleaseChange, ReleaseEntry, ReleaseRepository, SourceHash, SourceOverrides,
    build_source_file, build_unknown_procedure_error, normalize_text,
};
use crate::RuntimeError;

#[derive(Clone, Copy)]
pub enum SyncMode<'n> {
    /// Used by `serve` at startup: a file that was changed, added or removed takes effect.
    Changed,
    /// The named files, or all files if the list is empty, go live regardless of what was published since.
    Named(&'n [String]),
}

/// A procedure whose effective source differs from its file.
pub struct ConsoleEdit {
    pub name: String,
    pub source: SourceFile,
    /// The file's text when console edits began, if there was a file.
    pub base: Option<String>,
}

struct WorkspaceDocument<'w> {
    source: &'w SourceFile,
    normalized_text: String,
}

/// The workspace's documents by procedure name.
type WorkspaceDocuments<'w> = BTreeMap<String, WorkspaceDocument<'w>>;

impl ReleaseRepository<'_> {
    pub async fn list_console_edits(&self) -> Result<Vec<ConsoleEdit>, RuntimeError> {
        self.load_console_edits(&self.get_release().await?.1).await
    }

    async fn load_console_edits(&self, release: &Release) -> Result<Vec<ConsoleEdit>, RuntimeError> {
        let mut edits = Vec::new();
        for (name, entry) in &release.procedures {
            let Some(edit) = &entry.edit else { continue };
            let text = self.load_text(&edit.text).await?;
            let base = self.load_texts(edit.base.iter()).await?.pop();
            edits.push(ConsoleEdit { name: name.clone(), source: build_source_file(name, Some(entry), text), base });
        }
        Ok(edits)
    }

    /// Returns the release changes, and a warning for each conflict that needs a user's attention.
    pub async fn sync_workspace(
        &self,
        workspace: &Workspace,
        mode: SyncMode<'_>,
        now: Timestamp,
    ) -> Result<(Vec<ReleaseChange>, Vec<String>), RuntimeError> {
        let compiled = &workspace.compiled.procedures;
        let selected_names = if let SyncMode::Named(names @ [_, ..]) = mode { Some(names) } else { None };
        if let Some(name) = selected_names.into_iter().flatten().find(|name| !compiled.contains_key(*name)) {
            return Err(build_unknown_procedure_error(name, compiled.keys()));
        }
        let is_forced = |name: &String| {
            matches!(mode, SyncMode::Named(_))
                && selected_names.is_none_or(|selected_names| selected_names.contains(name))
        };
        let files: WorkspaceDocuments = workspace
            .documents
            .iter()
            .map(|source| {
                let document = WorkspaceDocument { source, normalized_text: normalize_text(&source.text) };
                (derive_procedure_name(&source.path), document)
            })
            .collect();
        let catalog = workspace.catalog.as_ref().map(|catalog| normalize_text(&catalog.text));
        loop {
            let (head, old_release) = self.get_release().await?;
            let mut new_release = old_release.clone();
            let mut warnings = Vec::new();
            let mut edits = SourceOverrides::new();
            for ConsoleEdit { name, source, base } in self.load_console_edits(&old_release).await? {
                let file = files.get(&name).map(|file| &file.normalized_text);
                let is_replaced = file.is_some() && is_forced(&name);
                let should_keep_edit = selected_names.is_some()
                    || file == base.as_ref()
                    || is_semantically_unchanged(workspace, &files, &name, base);
                if file != Some(&source.text) && !is_replaced && should_keep_edit {
                    edits.insert(name, source.text);
                    continue;
                }
                if file != Some(&source.text) {
                    warnings.push(format!("{name}: {} has replaced what was published from the console", source.path));
                }
                new_release.procedures.entry(name).or_default().edit = None;
            }
            let procedures =
                if edits.is_empty() { compiled.clone() } else { compile_with_overrides(workspace, &files, &edits) };
            let names_to_sync = selected_names.map(|names| collect_with_callees(names, &procedures));
            let names: BTreeSet<String> = compiled
                .keys()
                .chain(old_release.procedures.keys())
                .filter(|name| names_to_sync.as_ref().is_none_or(|names| names.contains(*name)))
                .cloned()
                .collect();
            for name in names {
                let file = files.get(&name);
                let entry = new_release.procedures.entry(name.clone()).or_default();
                let file_revision = file.map(|file| FileRevision {
                    path: file.source.path.clone(),
                    text: SourceHash::from_text(&file.normalized_text),
                });
                let previous_source_hash =
                    old_release.procedures.get(&name).and_then(ReleaseEntry::get_effective_source_hash);
                entry.file = file_revision;
                match procedures.get(&name) {
                    Some(procedure) => {
                        let is_named = is_forced(&name) && compiled.contains_key(&name);
                        entry.sync_with_file(procedure, previous_source_hash, is_named, now);
                    }
                    None if file.is_some() || entry.edit.is_some() => warnings.push(format!(
                        "{name}: the files and the console's edits do not compile together, so it stays as it was"
                    )),
                    None => {
                        if entry.from_files.take().is_some() {
                            entry.live = None;
                        }
                    }
                }
            }
            new_release.catalog = catalog.as_deref().map(SourceHash::from_text);
            if new_release == old_release {
                return Ok((Vec::new(), warnings));
            }
            let is_new = |name: &String| {
                new_release.procedures.get(name).map(|entry| &entry.file)
                    != old_release.procedures.get(name).map(|entry| &entry.file)
            };
            let new_texts = files.iter().filter(|(name, _)| is_new(name)).map(|(_, file)| &file.normalized_text);
            self.store_texts(new_texts.chain(&catalog)).await?;
            self.store_graphs(&procedures).await?;
            if let Some(changes) = self.replace_release(head, &old_release, new_release).await? {
                return Ok((changes, warnings));
            }
        }
    }
}

/// Whether the file differs from `earlier_text` only in its notes and layout.
fn is_semantically_unchanged(
    workspace: &Workspace,
    files: &WorkspaceDocuments,
    name: &str,
    earlier_text: Option<String>,
) -> bool {
    let (Some(earlier_text), Some(current)) = (earlier_text, workspace.compiled.procedures.get(name)) else {
        return false;
    };
    let earlier_procedures = compile_with_overrides(workspace, files, &[(name.to_owned(), earlier_text)].into());
    earlier_procedures.get(name).is_some_and(|earlier| earlier.version == current.version)
}

fn compile_with_overrides(
    workspace: &Workspace,
    files: &WorkspaceDocuments,
    edits: &SourceOverrides,
) -> BTreeMap<String, CompiledProcedure> {
    let mut sources: BTreeMap<&String, SourceFile> =
        files.iter().map(|(name, file)| (name, file.source.clone())).collect();
    for (name, text) in edits {
        sources.entry(name).or_insert_with(|| build_source_file(name, None, String::new())).text.clone_from(text);
    }
    let (mut procedures, _) =
        workspace.compiled.catalog.compile_subset(&|_| true, &sources.into_values().collect::<Vec<_>>(), None);
    procedures.extend(workspace.compiled.iter_knowledge());
    procedures
}

fn collect_with_callees(names: &[String], procedures: &BTreeMap<String, CompiledProcedure>) -> BTreeSet<String> {
    let mut pending = names.to_vec();
    let mut visited = BTreeSet::new();
    while let Some(name) = pending.pop() {
        if visited.insert(name.clone())
            && let Some(procedure) = procedures.get(&name)
        {
            pending.extend(procedure.graph.calls.keys().cloned());
        }
    }
    visited
}
