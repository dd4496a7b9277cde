//! `tramline check`.

use std::io::{self, Write};

use tramline_compiler::Severity;
use tramline_workspace::Workspace;

use super::{CliError, format_count, should_use_color, sql_diagnostics::check_sql};

#[derive(clap::Args)]
pub struct CheckArgs {
    /// Print the diagnostics as JSON
    #[arg(long)]
    json: bool,
    /// Also list each branch's test, and whether it is a rule, code or judged by a model
    #[arg(long, conflicts_with = "json")]
    explain: bool,
}

impl CheckArgs {
    pub fn run(&self, workspace: &Workspace) -> Result<(), CliError> {
        let sql_diagnostics = check_sql(workspace);
        let diagnostics: Vec<_> = workspace.diagnostics.iter().cloned().chain(sql_diagnostics).collect();
        let mut output = io::BufWriter::new(io::stdout().lock());
        if self.json {
            writeln!(output, "{}", serde_json::json!({ "diagnostics": diagnostics }))?;
        } else {
            write!(output, "{}", workspace.render_diagnostics(&diagnostics, should_use_color(&io::stdout())))?;
            if self.explain {
                print_conditions(&mut output, workspace)?;
            }
            let count_by_severity =
                |severity| diagnostics.iter().filter(|diagnostic| diagnostic.severity == severity).count();
            let errors = format_count(count_by_severity(Severity::Error), "error");
            let warnings = format_count(count_by_severity(Severity::Warning), "warning");
            writeln!(
                output,
                "Checked {}: {errors}, {warnings}.",
                format_count(workspace.documents.len(), "procedure")
            )?;
        }
        output.flush()?;
        if diagnostics.iter().any(|diagnostic| diagnostic.is_error()) { Err(CliError::AlreadyReported) } else { Ok(()) }
    }
}

fn print_conditions(output: &mut impl Write, workspace: &Workspace) -> io::Result<()> {
    for procedure in workspace.compiled.procedures.values() {
        let file = &procedure.source_map.file;
        for condition in procedure.list_conditions() {
            writeln!(output, "{file}:{}  {:<6}  {}", condition.line, condition.kind, condition.label)?;
        }
    }
    Ok(())
}
