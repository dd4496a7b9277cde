//! Trajectory regression: scripted conversations run through the real runtime, and assertions are checked against their
//! traces.
//!
//! `CaseSuite::parse` turns source files into `Case`s. `CaseSuite::run` runs each in a `CaseHarness` and returns a
//! `SuiteReport`. This crate prints nothing: `render` formats a report as text.

mod assertions;
pub mod case;
pub mod coverage;
mod error;
pub mod explore;
pub mod export;
pub mod harness;
pub mod literal;
pub mod mutate;
pub mod nightly;
mod parse;
pub mod path;
pub mod render;
pub mod replay;
pub mod report;
mod runner;
pub mod simulator;
pub mod stubs;
#[cfg(test)]
mod tests;

use std::{path::Path, sync::Arc};

use tramline_compiler::{CompileOutput, Diagnostic, SourceFile};
use tramline_ports::ChannelRegistry;
use tramline_types::business::BusinessProfile;
use tramline_workspace::Workspace;

pub use error::RegressionError;
pub use parse::{CaseParseError, parse_attachment, parse_external_request};
pub use report::SuiteReport;
pub use runner::RunnerOptions;

/// The workspace subdirectory that contains the case files.
pub const CASES_DIRECTORY: &str = "regression";

/// The compiled workspace under test.
#[derive(Clone, Copy)]
pub struct TestTarget<'a> {
    pub compiled: &'a CompileOutput,
    pub business: &'a Arc<BusinessProfile>,
    /// Cases simulate the primary push channel. Only the profiles are used: nothing is sent.
    pub channels: &'a ChannelRegistry,
}

#[derive(Clone, Debug, Default)]
pub struct CaseSuite {
    pub cases: Vec<case::Case>,
    /// Diagnostics that belong to no single case: errors in shared setup or in a whole file.
    pub diagnostics: Vec<Diagnostic>,
    pub sources: Vec<SourceFile>,
}

impl<'a> TestTarget<'a> {
    pub fn from_workspace(workspace: &'a Workspace, channels: &'a ChannelRegistry) -> Self {
        Self { compiled: &workspace.compiled, business: &workspace.settings.business, channels }
    }
}

impl CaseSuite {
    /// Loads the cases of the workspace in `directory`.
    pub fn load(directory: &Path, target: TestTarget) -> Self {
        let mut read_errors = Vec::new();
        let mut suite = Self::parse(
            tramline_workspace::read_source_files(directory, CASES_DIRECTORY, &["txt", "json"], &mut read_errors),
            target,
        );
        suite.diagnostics.append(&mut read_errors);
        let misnamed_files = tramline_workspace::read_source_files(
            directory,
            CASES_DIRECTORY,
            &["md", "case", "cases", "text", "rtf"],
            &mut Vec::new(),
        );
        suite.diagnostics.extend(misnamed_files.iter().filter_map(parse::check_misnamed_file));
        suite
    }

    /// Retains the cases whose file path or name contains `filter`.
    pub fn retain_matching(&mut self, filter: &str) {
        let filter = literal::normalize_text(&filter.replace('\\', "/"));
        self.cases.retain(|case| literal::normalize_text(&format!("{} {}", case.file, case.name)).contains(&filter));
    }
}
