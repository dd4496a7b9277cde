//! The shipped workspaces' cases pass, and cover their procedures.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::{fs, path::Path};

use tramline_compiler::SourceFile;
use tramline_regression::{CaseSuite, RunnerOptions, SuiteReport, TestTarget, render::terminal::TerminalRenderer};
use tramline_workspace::Workspace;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// Runs the workspace's cases and asserts that they pass. Returns the report and its terminal rendering.
async fn run_passing_suite(directory: &Path) -> (SuiteReport, String) {
    let workspace = Workspace::load(directory).unwrap();
    assert!(!workspace.has_errors(), "{}", workspace.render_diagnostics(&workspace.diagnostics, false));
    let channels = tramline_channels::build_unconfigured_registry();
    let target = TestTarget::from_workspace(&workspace, &channels);
    let suite = CaseSuite::load(directory, target);
    let report = suite.run(target, &RunnerOptions::default(), |_| ()).await;
    let output = format!(
        "{}\n{}",
        directory.display(),
        TerminalRenderer { sources: &suite.sources, is_colored: false }.render_report(&report, usize::MAX)
    );
    assert!(report.has_passed(), "{output}");
    (report, output)
}

#[tokio::test]
async fn shipped_workspaces_pass_with_full_coverage() {
    let example_directories =
        fs::read_dir(Path::new(ROOT).join("examples")).unwrap().map(|entry| entry.unwrap().path());
    for directory in example_directories.chain([ROOT.into()]).filter(|directory| directory.join("procedures").is_dir())
    {
        let (report, output) = run_passing_suite(&directory).await;
        assert_eq!(report.coverage.iter_uncovered().count(), 0, "{output}");
    }
}

#[tokio::test]
async fn manual_case_passes_standalone() {
    let manual = fs::read_to_string(Path::new(ROOT).join("docs/testing.md")).unwrap();
    let text = manual.split_once("```case\n").unwrap().1.split_once("```").unwrap().0.to_owned();
    let workspace = Workspace::load(Path::new(ROOT)).unwrap();
    let channels = tramline_channels::build_unconfigured_registry();
    let target = TestTarget::from_workspace(&workspace, &channels);
    let suite = CaseSuite::parse(vec![SourceFile { path: "regression/first.txt".into(), text }], target);
    let report = suite.run(target, &RunnerOptions::default(), |_| ()).await;
    assert!(report.has_passed(), "{:?}", report.cases.first().map(|case| case.describe_failure()));
}
