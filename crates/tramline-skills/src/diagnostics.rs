//! Collects the diagnostics of the skill gates.

use tramline_types::trace::skill::{SkillDiagnostic, SkillDiagnosticCode};

/// Collects diagnostics, attributing each to the current `node`.
#[derive(Default)]
pub(super) struct SkillDiagnosticSink {
    pub node: Option<String>,
    pub diagnostics: Vec<SkillDiagnostic>,
}

impl SkillDiagnosticSink {
    pub fn report(&mut self, code: SkillDiagnosticCode, message: impl Into<String>) {
        self.diagnostics.push(SkillDiagnostic::new(code, self.node.as_deref(), message));
    }

    pub fn set_node(&mut self, node: &str) -> &mut Self {
        self.node = Some(node.to_owned());
        self
    }
}
