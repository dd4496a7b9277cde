//! `tramline pull`: writes what was published and saved in the console to the workspace's files.

use std::{
    fs,
    io::{self, Write},
    path::{Component, Path},
};

use similar::TextMerge;
use tramline_compiler::{SourceFile, derive_procedure_name};
use tramline_runtime::{
    ReleaseRepository,
    authoring::{ConsoleEdit, SavedCaseRepository, normalize_text},
};
use tramline_store::Store;
use tramline_workspace::Workspace;

use super::{CliError, StoreArgs};

#[derive(clap::Args)]
pub struct PullArgs {
    /// Write nothing, and fail if there is anything to write
    #[arg(long)]
    check: bool,
    #[command(flatten)]
    store: StoreArgs,
}

/// A procedure or case whose text was changed in the console.
struct ConsoleFile {
    path: String,
    text: String,
    /// The file's text when the console's change was made. `None` if there was no file.
    base_text: Option<String>,
}

enum PullResult {
    Written(String),
    /// The text has changes from both the file and the console.
    Merged(String),
    /// The file is left unchanged, and this text is written to a `.console` file next to it.
    Conflict(String),
}

impl PullArgs {
    pub async fn run(&self, workspace: &Workspace) -> Result<(), CliError> {
        let store = self.store.open_store(workspace).await?;
        let mut output = io::stdout();
        let mut change_count = 0;
        let mut conflict_count = 0;
        for ConsoleFile { path, text, base_text } in list_console_files(&store, workspace).await? {
            let local_text = read_local_file(workspace, &path)?;
            let Some(result) = reconcile_texts(local_text.as_deref().map(normalize_text), base_text, text) else {
                continue;
            };
            change_count += 1;
            if self.check {
                writeln!(output, "{path}: differs from the console")?;
                continue;
            }
            let save_text = |target_path: &str, text: String| {
                let has_crlf = local_text.as_ref().is_some_and(|local_text| local_text.contains("\r\n"));
                let text = if has_crlf { text.replace('\n', "\r\n") } else { text };
                write_atomically(&workspace.directory.join(target_path), &text)
                    .map_err(|source| CliError::WriteFile { path: target_path.into(), source })
            };
            match result {
                PullResult::Written(text) => {
                    save_text(&path, text)?;
                    writeln!(output, "{path}: from the console")?;
                }
                PullResult::Merged(text) => {
                    save_text(&path, text)?;
                    writeln!(output, "{path}: merged with the console's changes")?;
                }
                PullResult::Conflict(text) => {
                    conflict_count += 1;
                    save_text(&format!("{path}.console"), text)?;
                    writeln!(
                        output,
                        "{path}: changed here and in the console, so left alone; {path}.console has both"
                    )?;
                }
            }
        }
        if change_count == 0 {
            writeln!(output, "The files have everything that is in the console.")?;
        } else if self.check {
            return Err(CliError::PullRequired { file_count: change_count });
        } else if conflict_count > 0 {
            return Err(CliError::MergeConflicts { file_count: conflict_count });
        }
        Ok(())
    }
}

async fn list_console_files(store: &Store, workspace: &Workspace) -> Result<Vec<ConsoleFile>, CliError> {
    let mut console_files = Vec::new();
    for ConsoleEdit { name, source, base: base_text } in ReleaseRepository::new(store).list_console_edits().await? {
        // The file may have been moved to another directory since it was last synced.
        let file = workspace.documents.iter().find(|file| derive_procedure_name(&file.path) == name);
        let path = file.map_or(source.path, |file| file.path.clone());
        console_files.push(ConsoleFile { path, text: source.text, base_text });
    }
    for SourceFile { path, text } in SavedCaseRepository::new(store).list_source_files().await? {
        console_files.push(ConsoleFile { path, text, base_text: None });
    }
    Ok(console_files)
}

/// Returns `None` if the file does not exist. Fails if `path` could lead outside the workspace.
fn read_local_file(workspace: &Workspace, path: &str) -> Result<Option<String>, CliError> {
    if !Path::new(path).components().all(|component| matches!(component, Component::Normal(_))) {
        return Err(CliError::PathOutsideWorkspace { path: path.to_owned() });
    }
    match fs::read_to_string(workspace.directory.join(path)) {
        Ok(text) => Ok(Some(text)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(source) => Err(CliError::ReadFile { path: path.to_owned(), source }),
    }
}

/// Returns `None` if the file needs no change.
fn reconcile_texts(local_text: Option<String>, base_text: Option<String>, console_text: String) -> Option<PullResult> {
    let local_text = match (local_text, &base_text) {
        (None, None) => return Some(PullResult::Written(console_text)),
        (None, Some(_)) => return Some(PullResult::Conflict(console_text)),
        (Some(local_text), _) if local_text == console_text => return None,
        (Some(local_text), Some(base_text)) if local_text == *base_text => {
            return Some(PullResult::Written(console_text));
        }
        (Some(local_text), _) => local_text,
    };
    let base_text = base_text.unwrap_or_default();
    let mut merge = TextMerge::from_lines(&base_text, &local_text, &console_text);
    merge.labels("before", "this file", "the console");
    let merged_text = merge.to_string();
    if merge.is_conflicted() {
        Some(PullResult::Conflict(merged_text))
    } else if merged_text == local_text {
        None
    } else {
        Some(PullResult::Merged(merged_text))
    }
}

/// Writes a temporary file in the same directory and renames it, so that a full disk cannot leave a truncated
/// procedure.
fn write_atomically(path: &Path, text: &str) -> io::Result<()> {
    let path = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    let temporary_path = path.with_file_name(".tramline-pull");
    if let Some(directory) = path.parent() {
        fs::create_dir_all(directory)?;
    }
    fs::write(&temporary_path, text)?;
    if let Ok(metadata) = fs::metadata(&path) {
        fs::set_permissions(&temporary_path, metadata.permissions())?;
    }
    fs::rename(temporary_path, path)
}
