//! Compiles a workspace's documents and catalog into graphs, and reports all diagnostics in one pass.

#![cfg_attr(not(test), deny(clippy::disallowed_macros, clippy::disallowed_methods, clippy::disallowed_types))]

pub mod catalog;
mod diagnostic;
mod diagnostic_sink;
mod document;
pub mod editor;
mod flow;
mod knowledge;
mod link;
mod lower;
mod policy;
mod procedure;
mod service_window;
mod suggestion;
#[cfg(test)]
mod tests;
pub mod type_rules;

use std::collections::BTreeMap;

use catalog::Catalog;
pub use diagnostic::{Diagnostic, Severity, SourceFile};
pub use document::{MAX_DOCUMENT_BYTES, normalize_name};
pub use link::derive_procedure_name;
pub use policy::import;
pub use procedure::{CompiledProcedure, ConditionKind, ExplainedCondition, SourceMap};
pub use service_window::OUTSIDE_WINDOW_CODE;
pub use suggestion::{Help, find_nearest_name, format_name_hint, format_quoted_name_hint, suggest_name};

#[derive(Clone, Debug, Default)]
pub struct CompileOutput {
    pub catalog: Catalog,
    /// The procedures that have no error in their own source or in any dependency.
    pub procedures: BTreeMap<String, CompiledProcedure>,
    /// The catalog's diagnostics, then each document's, ordered by path and line.
    pub diagnostics: Vec<Diagnostic>,
}

impl CompileOutput {
    pub fn has_errors(&self) -> bool {
        self.diagnostics.iter().any(Diagnostic::is_error)
    }
}

pub fn compile(catalog: Option<&SourceFile>, documents: &[SourceFile]) -> CompileOutput {
    let (catalog, catalog_diagnostics) = catalog.map(catalog::parse_catalog).unwrap_or_default();
    let mut output = catalog.compile_all(documents);
    output.diagnostics.splice(0..0, catalog_diagnostics);
    output
}

impl Catalog {
    /// Compiles a whole workspace's documents.
    pub fn compile_all(mut self, documents: &[SourceFile]) -> CompileOutput {
        let (procedures, diagnostics) = self.compile_subset(&|_| true, documents, None);
        self.link_policies(&procedures);
        CompileOutput { catalog: self, procedures, diagnostics }
    }

    /// Compiles `documents`, and the catalog policies whose names satisfy `includes_policy`.
    pub fn compile_subset(
        &self,
        includes_policy: &dyn Fn(&str) -> bool,
        documents: &[SourceFile],
        cursor: Option<&mut editor::CursorQuery>,
    ) -> (BTreeMap<String, CompiledProcedure>, Vec<Diagnostic>) {
        let (procedures, mut diagnostics) = link::link_documents(self, includes_policy, documents, cursor);
        for warning in service_window::check_service_window(&procedures, documents) {
            let is_later =
                |diagnostic: &Diagnostic| (&diagnostic.file, diagnostic.line) > (&warning.file, warning.line);
            diagnostics.insert(diagnostics.iter().position(is_later).unwrap_or(diagnostics.len()), warning);
        }
        (procedures, diagnostics)
    }
}
