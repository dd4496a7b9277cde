//! Drafts: one for each procedure, shared by its editors.
//!
//! A revision is the hash of the text that an editor was shown, whether draft or published. So a save is rejected
//! whenever it would replace text that its author has not seen, whether another editor or a changed file produced that
//! text.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tramline_compiler::{MAX_DOCUMENT_BYTES, derive_procedure_name};
use tramline_ports::Clock;
use tramline_store::Store;

use super::{SourceCache, SourceHash, normalize_text};
use crate::{NotFoundError, RejectionError, ReleaseRepository, RuntimeError, TypedCollection};

const MAX_NAME_CHARS: usize = 60;
const MAX_DRAFTS: usize = 2000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Draft {
    pub text: String,
    /// The hash of the published text that the draft is based on.
    pub base: Option<SourceHash>,
    pub saved_by: String,
    pub saved_at: Timestamp,
}

/// A procedure's published text and draft, as an editor sees them.
#[derive(Debug)]
pub struct WorkingCopy {
    pub published_text: Option<String>,
    pub draft: Option<Draft>,
}

pub enum SaveResult {
    Saved(WorkingCopy),
    /// The supplied revision does not match the current working copy, which this variant holds.
    Conflict(WorkingCopy),
}

impl WorkingCopy {
    pub fn get_text(&self) -> &str {
        self.draft.as_ref().map(|draft| &*draft.text).or(self.published_text.as_deref()).unwrap_or_default()
    }

    pub fn compute_revision(&self) -> SourceHash {
        SourceHash::from_text(self.get_text())
    }

    /// Whether a different text was published after the draft was created.
    pub fn is_outdated(&self) -> bool {
        let differs_from_published = |draft: &Draft| Some(&draft.text) != self.published_text.as_ref();
        self.draft.as_ref().is_some_and(|draft| {
            differs_from_published(draft) && draft.base != self.published_text.as_deref().map(SourceHash::from_text)
        })
    }
}

pub struct DraftService<'r> {
    store: &'r Store,
    clock: &'r Clock,
    sources: &'r SourceCache,
}

impl<'r> DraftService<'r> {
    pub(crate) fn new(store: &'r Store, clock: &'r Clock, sources: &'r SourceCache) -> Self {
        Self { store, clock, sources }
    }

    /// A discarded draft is stored as `None`, because the store has a conditional update but no conditional delete.
    fn get_draft_collection(&self) -> TypedCollection<'r, Option<Draft>> {
        TypedCollection::new(self.store, "draft")
    }

    pub async fn list_drafts(&self) -> Result<BTreeMap<String, Draft>, RuntimeError> {
        let records = self.get_draft_collection().list().await?;
        Ok(records.into_iter().filter_map(|(name, draft)| Some((name, draft?))).collect())
    }

    async fn load_published_text(&self, name: &str) -> Result<Option<String>, RuntimeError> {
        let source_set = self.sources.load().await?;
        let source_hash = source_set.release.procedures.get(name).and_then(|entry| entry.get_editor_source_hash());
        Ok(ReleaseRepository::new(self.store).load_texts(source_hash.into_iter()).await?.pop())
    }

    pub async fn get_working_copy(&self, name: &str) -> Result<WorkingCopy, RuntimeError> {
        match (self.load_published_text(name).await?, self.get_draft_collection().get(name).await?.flatten()) {
            (None, None) => Err(NotFoundError::EditableProcedure { name: name.to_owned() }.into()),
            (published_text, draft) => Ok(WorkingCopy { published_text, draft }),
        }
    }

    /// Creates a procedure as a draft, and returns its normalized name, as used by files and `/call`.
    pub async fn create_draft(&self, name: &str, text: &str, saved_by: &str) -> Result<String, RuntimeError> {
        let name = validate_name(name)?;
        let draft = self.build_draft(text, None, saved_by)?;
        let build_conflict_error = || RuntimeError::from(RejectionError::ProcedureExists { name: name.clone() });
        let source_set = self.sources.load().await?;
        if let Some(entry) = source_set.release.procedures.get(&name)
            && (entry.get_editor_source_hash().is_some() || entry.live.is_some())
        {
            return Err(build_conflict_error());
        }
        if self.list_drafts().await?.len() >= MAX_DRAFTS {
            return Err(RejectionError::TooManyDrafts { max_count: MAX_DRAFTS }.into());
        }
        let create = |old_draft: &mut Option<Draft>| match old_draft.replace(draft.clone()) {
            Some(_) => Err(build_conflict_error()),
            None => Ok(()),
        };
        self.get_draft_collection().update(&name, create).await?;
        Ok(name)
    }

    /// Replaces the text that has `revision`. If `text` is `None`, discards the draft.
    pub async fn save_draft(
        &self,
        name: &str,
        text: Option<&str>,
        revision: &str,
        saved_by: &str,
    ) -> Result<SaveResult, RuntimeError> {
        let published_text = self.get_working_copy(name).await?.published_text;
        let new_draft = text.map(|text| self.build_draft(text, published_text.as_deref(), saved_by)).transpose()?;
        let new_draft = new_draft.filter(|new_draft| Some(&new_draft.text) != published_text.as_ref());
        let save = |draft: &mut Option<Draft>| {
            let working_copy = WorkingCopy { published_text: published_text.clone(), draft: draft.clone() };
            // A save that is retried after a lost response overwrites nothing, so it is not a conflict.
            if working_copy.compute_revision().0 != revision
                && text.is_none_or(|text| normalize_text(text) != working_copy.get_text())
            {
                return Ok(SaveResult::Conflict(working_copy));
            }
            let base = draft.take().map(|old_draft| old_draft.base);
            *draft = new_draft.clone().map(|new_draft| Draft { base: base.unwrap_or(new_draft.base), ..new_draft });
            Ok::<_, RuntimeError>(SaveResult::Saved(WorkingCopy { draft: draft.clone(), ..working_copy }))
        };
        self.get_draft_collection().update(name, save).await
    }

    /// Removes a draft whose text has been published. A draft that was edited meanwhile is retained and rebased on
    /// `published_text`.
    pub(super) async fn retire_draft(&self, name: &str, published_text: &str) -> Result<(), RuntimeError> {
        let retire = |draft: &mut Option<Draft>| {
            let newer_draft = draft.take().filter(|draft| draft.text != published_text);
            *draft = newer_draft
                .map(|newer_draft| Draft { base: Some(SourceHash::from_text(published_text)), ..newer_draft });
            Ok(())
        };
        self.get_draft_collection().update(name, retire).await
    }

    fn build_draft(&self, text: &str, base: Option<&str>, saved_by: &str) -> Result<Draft, RuntimeError> {
        if text.len() > MAX_DOCUMENT_BYTES {
            return Err(RejectionError::DocumentTooLarge.into());
        }
        Ok(Draft {
            text: normalize_text(text),
            base: base.map(SourceHash::from_text),
            saved_by: saved_by.into(),
            saved_at: (self.clock)(),
        })
    }
}

/// Returns the normalized name, if it is a valid file name on every platform.
pub fn validate_name(raw_name: &str) -> Result<String, RuntimeError> {
    let is_allowed = |character: char| character.is_alphanumeric() || " -_".contains(character);
    let name = derive_procedure_name(&format!("{raw_name}.md"));
    let is_reserved_device_name = matches!(
        name.trim_end_matches(|character: char| character.is_ascii_digit()),
        "con" | "prn" | "aux" | "nul" | "com" | "lpt"
    );
    let is_valid = raw_name.chars().chain(name.chars()).all(is_allowed)
        && name.starts_with(char::is_alphabetic)
        && name.chars().count() <= MAX_NAME_CHARS;
    if !is_valid {
        return Err(RejectionError::InvalidName { max_chars: MAX_NAME_CHARS }.into());
    }
    if is_reserved_device_name {
        return Err(RejectionError::ReservedName { name }.into());
    }
    Ok(name)
}
