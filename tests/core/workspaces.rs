//! Workspace fixtures for these tests.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use tempfile::TempDir;
use tramline_ports::ChannelRegistry;
use tramline_regression::TestTarget;
use tramline_workspace::Workspace;

static CHANNELS: LazyLock<ChannelRegistry> = LazyLock::new(tramline_channels::build_unconfigured_registry);

pub fn build_test_target(workspace: &Workspace) -> TestTarget<'_> {
    TestTarget::from_workspace(workspace, &CHANNELS)
}

pub fn list_bundled_workspaces() -> Vec<PathBuf> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let examples = fs::read_dir(root.join("examples")).unwrap().map(|entry| entry.unwrap().path());
    examples.chain([root.to_owned()]).filter(|directory| directory.join("procedures").is_dir()).collect()
}

/// Creates a workspace with one procedure, `draft`, which the message "begin" starts. `steps` starts on line 3.
pub fn create_draft_workspace(steps: &str) -> (TempDir, Workspace) {
    let directory = tempfile::tempdir().unwrap();
    fs::create_dir(directory.path().join("procedures")).unwrap();
    fs::write(directory.path().join("tramline.toml"), "[business]\nlanguage = 'en-GB'\ncurrency = 'GBP'").unwrap();
    fs::write(directory.path().join("procedures/actions.toml"), include_str!("actions.toml")).unwrap();
    fs::write(directory.path().join("procedures/draft.md"), format!("Phrases: \"begin\"\n\n{steps}\n")).unwrap();
    let workspace = Workspace::load(directory.path()).unwrap();
    assert!(!workspace.has_errors(), "{}", workspace.render_diagnostics(&workspace.diagnostics, false));
    (directory, workspace)
}
