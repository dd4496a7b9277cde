//! `tramline test --explore`: walks the procedures with generated values.

use std::{
    fs,
    io::{self, Write},
    path::Path,
};

use tramline_regression::explore::explore_workspace;
use tramline_workspace::Workspace;

use super::{CliError, format_count, require_valid_workspace};

/// The number of trailing lines that are printed of a diagnostic's conversation.
const MAX_EXCERPT_LINES: usize = 12;
const MAX_EXCERPT_LINE_CHARS: usize = 200;

pub fn run_exploration(
    workspace: &Workspace,
    json_path: Option<&Path>,
    requires_full_coverage: bool,
) -> Result<(), CliError> {
    require_valid_workspace(workspace, &["business"])?;
    let report = explore_workspace(&workspace.compiled, &workspace.settings.business);
    let mut output = io::stdout().lock();
    for (label, diagnostics) in
        [("not reached", &report.unreached), ("note", &report.handoffs), ("error", &report.failures)]
    {
        for diagnostic in diagnostics {
            writeln!(output, "{label}: {}", diagnostic.message)?;
            writeln!(output, "{}", format_source_line(workspace, &diagnostic.file, diagnostic.line))?;
            for line in &diagnostic.conversation[diagnostic.conversation.len().saturating_sub(MAX_EXCERPT_LINES)..] {
                let truncated: String = line.chars().take(MAX_EXCERPT_LINE_CHARS).collect();
                writeln!(output, "    {truncated}{}", if truncated.len() < line.len() { "..." } else { "" })?;
            }
            writeln!(output)?;
        }
    }
    writeln!(
        output,
        "Reached {} of {} steps, branches, refusals and action outcomes in {}, with {}.",
        report.reached_count,
        report.goal_count,
        format_count(report.conversation_count, "conversation"),
        format_count(report.failures.len(), "error")
    )?;
    if let Some(path) = json_path {
        fs::write(path, serde_json::to_string_pretty(&report)?)?;
    }
    if report.failures.is_empty() && (!requires_full_coverage || report.unreached.is_empty()) {
        Ok(())
    } else {
        Err(CliError::AlreadyReported)
    }
}

/// Formats a source location followed by the text of that line.
pub fn format_source_line(workspace: &Workspace, file: &str, line: usize) -> String {
    let source = workspace.documents.iter().find(|source| source.path == file);
    let text = source.and_then(|source| source.text.lines().nth(line.checked_sub(1)?));
    format!("  {file}:{line}  {}", text.unwrap_or_default().trim())
}
