//! References from a release to procedure source texts.
//!
//! A procedure's *effective source* is its file as last synced or, once it has been published from the console, that
//! *console revision*. A console revision overrides the file until the file changes in meaning.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tramline_compiler::SourceFile;
use tramline_types::graph::Version;

use super::ReleaseEntry;

/// Source texts by procedure name, which override the effective sources.
pub type SourceOverrides = BTreeMap<String, String>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SourceHash(pub String);

/// A document as last synced from the workspace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileRevision {
    pub path: String,
    pub text: SourceHash,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ConsoleRevision {
    pub text: SourceHash,
    /// The hash of the file's text when console edits began, if there was a file.
    pub base: Option<SourceHash>,
}

impl SourceHash {
    pub fn from_text(text: &str) -> Self {
        Self(Version::from_canonical_json(text).0.chars().take(32).collect())
    }
}

/// Removes the byte order mark and converts CRLF to LF, as a browser's editor does, so that neither counts as a change.
pub fn normalize_text(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n")
}

pub(crate) fn build_source_file(name: &str, entry: Option<&ReleaseEntry>, text: String) -> SourceFile {
    let file = entry.and_then(|entry| entry.file.as_ref());
    SourceFile { path: file.map_or_else(|| format!("procedures/{name}.md"), |file| file.path.clone()), text }
}
