//! Tracks which version of each procedure is live. Graphs are immutable and stored by version; a release only
//! references them.

mod file_sync;
mod graph_cache;
mod repository;
mod source;

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tramline_compiler::{CompiledProcedure, format_name_hint};
use tramline_types::graph::Version;
use utoipa::ToSchema;

use crate::{NotFoundError, RejectionError, RuntimeError};
pub use file_sync::{ConsoleEdit, SyncMode};
pub(crate) use graph_cache::GraphCache;
pub use repository::ReleaseRepository;
pub(crate) use source::build_source_file;
pub use source::{ConsoleRevision, FileRevision, SourceHash, SourceOverrides, normalize_text};

const FORMAT_VERSION: u32 = 1;
pub(crate) const GRAPHS_COLLECTION: &str = "graph";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Release {
    format: u32,
    pub procedures: BTreeMap<String, ReleaseEntry>,
    /// The hash of `actions.toml` as last synced.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub catalog: Option<SourceHash>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ReleaseEntry {
    /// `None` for a draft.
    pub live: Option<Version>,
    /// The version that the workspace's files last compiled to. While they still compile to it, a restart changes
    /// nothing.
    pub from_files: Option<Version>,
    /// Each version that has been live, ordered by its last publication.
    pub history: Vec<PublicationRecord>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<FileRevision>,
    /// The revision published from the console. Cleared when the file has the same text or changes in meaning.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub edit: Option<ConsoleRevision>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PublicationRecord {
    pub version: Version,
    pub at: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub text: Option<SourceHash>,
    /// The user who published the version from the console.
    #[serde(rename = "by", default, skip_serializing_if = "Option::is_none")]
    pub published_by: Option<String>,
}

/// The effect of a publish on one procedure.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct ReleaseChange {
    pub procedure: String,
    pub live: Option<Version>,
}

impl Release {
    pub fn get_entry_mut(&mut self, name: &str) -> Result<&mut ReleaseEntry, RuntimeError> {
        let not_found_error = build_unknown_procedure_error(name, self.procedures.keys());
        self.procedures.get_mut(name).ok_or(not_found_error)
    }
}

fn build_unknown_procedure_error<'n>(name: &str, candidates: impl Iterator<Item = &'n String>) -> RuntimeError {
    let hint = format_name_hint(name, candidates.map(String::as_str));
    NotFoundError::Procedure { name: name.to_owned(), hint }.into()
}

impl ReleaseEntry {
    pub(crate) fn publish_version(&mut self, version: &Version, now: Timestamp) {
        if self.live.as_ref() != Some(version) {
            self.history.retain(|record| record.version != *version);
            self.history.push(PublicationRecord { version: version.clone(), at: now, text: None, published_by: None });
        }
        self.live = Some(version.clone());
        self.from_files = Some(version.clone());
    }

    /// Returns the version that starts with `version_prefix` or, by default, the one published before the live version.
    pub(crate) fn find_rollback_target(
        &self,
        name: &str,
        version_prefix: Option<&str>,
    ) -> Result<Version, RuntimeError> {
        let previous = self.history.iter().take_while(|record| Some(&record.version) != self.live.as_ref()).last();
        match (version_prefix, previous) {
            (Some(prefix), _) => self.find_version_by_prefix(prefix),
            (None, Some(previous)) => Ok(previous.version.clone()),
            (None, None) => Err(RejectionError::NoEarlierVersion { name: name.to_owned() }.into()),
        }
    }

    fn find_version_by_prefix(&self, prefix: &str) -> Result<Version, RuntimeError> {
        match self.history.iter().filter(|record| record.version.0.starts_with(prefix)).collect::<Vec<_>>()[..] {
            [record] => Ok(record.version.clone()),
            [] => Err(NotFoundError::Version { prefix: prefix.to_owned() }.into()),
            _ => Err(RejectionError::AmbiguousVersion { prefix: prefix.to_owned() }.into()),
        }
    }

    pub(crate) fn get_effective_source_hash(&self) -> Option<&SourceHash> {
        self.edit.as_ref().map(|edit| &edit.text).or(self.file.as_ref().map(|file| &file.text))
    }

    pub fn get_source_hash(&self, version: &Version) -> Option<&SourceHash> {
        self.history.iter().find(|record| record.version == *version)?.text.as_ref()
    }

    /// Differs from the effective source after a rollback that left the effective source unchanged.
    pub fn get_live_source_hash(&self) -> Option<&SourceHash> {
        self.get_source_hash(self.live.as_ref()?)
    }

    /// Returns the hash of the text that an editor starts from.
    pub fn get_editor_source_hash(&self) -> Option<&SourceHash> {
        self.get_live_source_hash().or(self.get_effective_source_hash())
    }

    /// Makes `source_hash` the effective source, as a console revision unless the file has the same text.
    pub(crate) fn set_effective_source(&mut self, source_hash: SourceHash) {
        let file_hash = self.file.as_ref().map(|file| file.text.clone());
        let matches_file = file_hash.as_ref() == Some(&source_hash);
        let base = match self.edit.take() {
            Some(edit) => edit.base,
            None => file_hash,
        };
        if !matches_file {
            self.edit = Some(ConsoleRevision { text: source_hash, base });
        }
    }

    /// Records that the effective source compiles to `version`, so that a restart changes nothing.
    pub(crate) fn record_compiled_version(&mut self, version: &Version) {
        self.from_files = Some(version.clone());
        if let Some(source_hash) = self.get_effective_source_hash().cloned() {
            for record in self.history.iter_mut().filter(|record| record.version == *version) {
                record.text = Some(source_hash.clone());
            }
        }
    }

    /// An unpublished procedure goes live again only if its own text changes or `is_forced` is set.
    fn sync_with_file(
        &mut self,
        procedure: &CompiledProcedure,
        previous_source_hash: Option<&SourceHash>,
        is_forced: bool,
        now: Timestamp,
    ) {
        let version = &procedure.version;
        let is_unpublished = self.live.is_none() && self.from_files.is_some();
        let stays_unpublished = is_unpublished
            && previous_source_hash.is_some()
            && previous_source_hash == self.get_effective_source_hash();
        if is_forced || (self.from_files.as_ref() != Some(version) && !stays_unpublished) {
            self.publish_version(version, now);
        }
        self.record_compiled_version(version);
    }
}
