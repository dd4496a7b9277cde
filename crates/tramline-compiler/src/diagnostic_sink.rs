//! Collects a document's diagnostics, and resolves each to its line, column, step and branch.

use std::{collections::HashSet, ops::Range};

use super::{Diagnostic, Help, Severity, SourceFile};

/// A byte range in a document's normalized text.
pub type Span = Range<usize>;

/// The maximum number of diagnostics shown per document. Any further ones are only counted.
const MAX_DIAGNOSTICS: usize = 200;

#[derive(Clone, Debug)]
pub struct SpannedDiagnostic {
    pub span: Span,
    severity: Severity,
    code: &'static str,
    message: String,
    help: Help,
}

impl SpannedDiagnostic {
    pub fn new(span: &Span, code: &'static str, message: impl Into<String>, help: impl Into<Help>) -> Self {
        Self { span: span.clone(), severity: Severity::Error, code, message: message.into(), help: help.into() }
    }

    pub fn with_severity(self, severity: Severity) -> Self {
        Self { severity, ..self }
    }
}

/// A region of the document that belongs to one step, and optionally to one of its branches.
#[derive(Clone, Debug)]
struct StepRegion {
    start: usize,
    step: u32,
    branch: Option<String>,
}

pub struct DiagnosticSink<'s> {
    source: &'s SourceFile,
    line_starts: Vec<usize>,
    /// For each byte of the normalized text, the offset of the source byte that it came from.
    pub source_offsets: Vec<usize>,
    /// A region extends to the start of the next.
    regions: Vec<StepRegion>,
    diagnostics: Vec<SpannedDiagnostic>,
    reported: HashSet<(usize, &'static str)>,
    error_count: usize,
}

impl<'s> DiagnosticSink<'s> {
    pub fn new(source: &'s SourceFile) -> Self {
        let line_starts =
            std::iter::once(0).chain(source.text.match_indices('\n').map(|(offset, _)| offset + 1)).collect();
        Self {
            source,
            line_starts,
            source_offsets: Vec::new(),
            regions: Vec::new(),
            diagnostics: Vec::new(),
            reported: HashSet::new(),
            error_count: 0,
        }
    }

    pub fn add(&mut self, diagnostic: SpannedDiagnostic) {
        if self.reported.insert((diagnostic.span.start, diagnostic.code)) {
            self.error_count += usize::from(diagnostic.severity == Severity::Error);
            self.diagnostics.push(diagnostic);
        }
    }

    pub fn report_error(&mut self, span: &Span, code: &'static str, message: impl Into<String>, help: impl Into<Help>) {
        self.add(SpannedDiagnostic::new(span, code, message, help));
    }

    pub fn report_warning(
        &mut self,
        span: &Span,
        code: &'static str,
        message: impl Into<String>,
        help: impl Into<Help>,
    ) {
        self.add(SpannedDiagnostic::new(span, code, message, help).with_severity(Severity::Warning));
    }

    pub fn error_count(&self) -> usize {
        self.error_count
    }

    /// Assigns the text from `start` onward to `step` and `branch`. Must be called in text order.
    pub fn enter_region(&mut self, start: usize, step: u32, branch: Option<&str>) {
        self.regions.push(StepRegion { start, step, branch: branch.map(str::to_owned) });
    }

    fn find_region(&self, offset: usize) -> Option<&StepRegion> {
        let next_index = self.regions.partition_point(|region| region.start <= offset);
        Some(&self.regions[next_index.checked_sub(1)?])
    }

    pub fn get_step_number(&self, offset: usize) -> Option<u32> {
        self.find_region(offset).map(|region| region.step)
    }

    /// Returns the 1-based source line of `offset`.
    pub fn get_line_number(&self, offset: usize) -> usize {
        let source_offset = self.get_source_offset(offset);
        self.line_starts.partition_point(|&start| start <= source_offset)
    }

    fn get_source_offset(&self, offset: usize) -> usize {
        self.source_offsets.get(offset).or(self.source_offsets.last()).copied().unwrap_or_default()
    }

    pub fn finish(mut self) -> Vec<Diagnostic> {
        let mut diagnostics = std::mem::take(&mut self.diagnostics);
        diagnostics.sort_by_key(|diagnostic| (diagnostic.severity, diagnostic.span.start));
        let omitted = diagnostics.split_off(diagnostics.len().min(MAX_DIAGNOSTICS));
        diagnostics.sort_by_key(|diagnostic| diagnostic.span.start);
        if let Some(first) = omitted.first() {
            let message = format!("{} more remarks on this document are not shown", omitted.len());
            let help = "Mend the others, and check again.";
            diagnostics.push(
                SpannedDiagnostic::new(&first.span, "more-problems", message, help).with_severity(Severity::Note),
            );
        }
        diagnostics.into_iter().map(|diagnostic| self.resolve_location(diagnostic)).collect()
    }

    fn resolve_location(&self, diagnostic: SpannedDiagnostic) -> Diagnostic {
        let SpannedDiagnostic { span, severity, code, message, help } = diagnostic;
        let end = self.source.text.ceil_char_boundary(self.get_source_offset(span.end.saturating_sub(1)) + 1);
        let located = Diagnostic::from_span(self.source, self.get_source_offset(span.start)..end, code, message);
        let region = self.find_region(span.start);
        let step = region.map(|region| region.step);
        let branch = region.and_then(|region| region.branch.clone());
        Diagnostic { step, branch, ..located.with_help(help).with_severity(severity) }
    }
}
