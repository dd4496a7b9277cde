//! Regression cases saved in the console. Each is stored until the workspace has it as a file.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tramline_compiler::SourceFile;
use tramline_store::Store;

use crate::{NotFoundError, RejectionError, RuntimeError, TypedCollection};

const MAX_SAVED_CASES: usize = 1000;

#[derive(Clone, Serialize, Deserialize)]
pub struct SavedCase {
    pub text: String,
    pub saved_by: String,
    pub saved_at: Timestamp,
}

pub struct SavedCaseRepository<'s>(TypedCollection<'s, Option<SavedCase>>);

impl<'s> SavedCaseRepository<'s> {
    pub fn new(store: &'s Store) -> Self {
        Self(TypedCollection::new(store, "case"))
    }

    /// Returns the saved cases, ordered by name.
    pub async fn list(&self) -> Result<Vec<(String, SavedCase)>, RuntimeError> {
        Ok(self.0.list().await?.into_iter().filter_map(|(name, case)| Some((name, case?))).collect())
    }

    /// Returns the saved cases as the files that `tramline pull` would write.
    pub async fn list_source_files(&self) -> Result<Vec<SourceFile>, RuntimeError> {
        let to_source_file =
            |(name, case): (String, SavedCase)| SourceFile { path: Self::get_file_path(&name), text: case.text };
        Ok(self.list().await?.into_iter().map(to_source_file).collect())
    }

    pub fn get_file_path(name: &str) -> String {
        format!("regression/{name}.txt")
    }

    pub async fn add(&self, name: &str, case: SavedCase) -> Result<(), RuntimeError> {
        if self.list().await?.len() >= MAX_SAVED_CASES {
            return Err(RejectionError::TooManyCases { max_count: MAX_SAVED_CASES }.into());
        }
        let create = |stored_case: &mut Option<SavedCase>| match stored_case.replace(case.clone()) {
            Some(_) => Err(RejectionError::CaseExists { name: name.to_owned() }.into()),
            None => Ok(()),
        };
        self.0.update(name, create).await
    }

    pub async fn remove(&self, name: &str) -> Result<(), RuntimeError> {
        self.0.get(name).await?.ok_or_else(|| NotFoundError::SavedCase { name: name.to_owned() })?;
        self.0.delete(name).await
    }

    /// Deletes the cases that have a file with identical text in `directory`.
    pub(super) async fn remove_pulled_cases(&self, directory: &std::path::Path) -> Result<(), RuntimeError> {
        for (name, case) in self.list().await? {
            let file = tramline_workspace::read_source_file(directory, &directory.join(Self::get_file_path(&name)));
            if file.is_ok_and(|file| super::normalize_text(&file.text) == case.text) {
                self.0.delete(&name).await?;
            }
        }
        Ok(())
    }
}
