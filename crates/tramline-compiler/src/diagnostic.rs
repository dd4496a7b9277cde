//! A diagnostic for a source file, written for non-programmers: the location, the error and a suggested fix.

use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use serde::Serialize;

use crate::Help;

/// A file's text, with its path relative to the workspace root.
#[derive(Clone, Debug)]
pub struct SourceFile {
    pub path: String,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Error,
    Warning,
    Note,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Diagnostic {
    pub severity: Severity,
    /// In kebab case, such as `unknown-action`.
    pub code: &'static str,
    pub message: String,
    pub file: String,
    /// 1-based.
    pub line: usize,
    /// 1-based, in characters.
    pub column: usize,
    pub step: Option<u32>,
    pub branch: Option<String>,
    pub help: Option<String>,
    /// The replacement that `help` proposes for the underlined text, or for a part of it.
    #[serde(skip)]
    pub suggestion: Option<String>,
    /// The number of characters to underline.
    #[serde(skip)]
    pub width: usize,
}

impl Diagnostic {
    /// Creates an error diagnostic for the byte range `span` of `source`.
    pub fn from_span(source: &SourceFile, span: Range<usize>, code: &'static str, message: impl Into<String>) -> Self {
        let (before, after) = source.text.split_at(source.text.floor_char_boundary(span.start));
        let line_prefix = before.rsplit('\n').next().unwrap_or_default().trim_start_matches('\u{feff}');
        let underlined_text = after.get(..span.len()).unwrap_or_default().lines().next().unwrap_or_default();
        Self {
            severity: Severity::Error,
            code,
            message: message.into(),
            file: source.path.clone(),
            line: before.matches('\n').count() + 1,
            column: line_prefix.chars().count() + 1,
            step: None,
            branch: None,
            help: None,
            suggestion: None,
            width: underlined_text.chars().count(),
        }
    }

    pub fn with_help(mut self, help: impl Into<Help>) -> Self {
        let Help { text, suggestion } = help.into();
        self.help = Some(text);
        self.suggestion = suggestion;
        self
    }

    pub fn with_severity(mut self, severity: Severity) -> Self {
        self.severity = severity;
        self
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    /// Renders the diagnostic with its source line underlined. `text` is the content of the file.
    pub fn render(&self, text: &str, use_color: bool) -> String {
        let line = text.trim_start_matches('\u{feff}').lines().nth(self.line.saturating_sub(1)).unwrap_or_default();
        let to_byte_offset =
            |char_index: usize| line.char_indices().nth(char_index).map_or(line.len(), |(offset, _)| offset);
        let start_column = self.column.saturating_sub(1);
        let location_label = self.step.map(|step| match &self.branch {
            Some(branch) => format!("step {step}, under \"{branch}\""),
            None => format!("step {step}"),
        });
        let underline = AnnotationKind::Primary
            .span(to_byte_offset(start_column)..to_byte_offset(start_column + self.width.max(1)))
            .label(location_label);
        let level = match self.severity {
            Severity::Error => Level::ERROR,
            Severity::Warning => Level::WARNING,
            Severity::Note => Level::NOTE,
        };
        let group = Group::with_title(level.primary_title(&self.message).id(self.code))
            .element(Snippet::source(line).line_start(self.line).path(&self.file).annotation(underline))
            .elements(self.help.iter().map(|help| Level::HELP.message(help)));
        if use_color { Renderer::styled() } else { Renderer::plain() }.render(&[group])
    }
}
