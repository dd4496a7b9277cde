//! `tramline policy`.

use std::{
    collections::BTreeMap,
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use clap::{Args, Subcommand};
use tramline_compiler::{
    Diagnostic, SourceFile,
    import::{DependencyTree, ImportedDomain, RawSupplement},
    suggest_name,
};
use tramline_types::graph::{FrameListing, disassemble_graph};
use tramline_workspace::Workspace;

use super::{CliError, format_count, require_valid_workspace, should_use_color, write_file};

#[derive(Args)]
pub struct PolicyArgs {
    #[command(subcommand)]
    command: PolicyCommand,
}

#[derive(Subcommand)]
enum PolicyCommand {
    /// Turn a JSON description of tools and dependency trees into a catalog, rules and procedures
    Import {
        /// A whole domain, or one tree to print as a `/require`
        file: PathBuf,
        /// A TOML file with the types of results and the test that decides each rule
        #[arg(long)]
        supplement: Option<PathBuf>,
    },
    /// Print a compiled program frame by frame, or with no name the frame sizes of every procedure
    Show {
        /// A procedure, a rule, or an action that has a policy
        name: Option<String>,
    },
}

impl PolicyArgs {
    pub fn run(&self, directory: &Path) -> Result<(), CliError> {
        match &self.command {
            PolicyCommand::Import { file, supplement } => import_policy(file, supplement.as_deref(), directory),
            PolicyCommand::Show { name } => print_frames(name.as_deref(), &Workspace::load(directory)?),
        }
    }
}

fn import_policy(file: &Path, supplement: Option<&Path>, directory: &Path) -> Result<(), CliError> {
    let source = read_source_file(file)?;
    if source.text.trim_start_matches('\u{feff}').trim_start().starts_with('[') {
        let tree =
            DependencyTree::parse(&source).map_err(|diagnostic| report_import_errors(&source, &[*diagnostic]))?;
        let line = if tree == DependencyTree::ALWAYS {
            "> Nothing is required.".into()
        } else {
            format!("/require {}", tree.format_with_named_inputs())
        };
        return Ok(writeln!(io::stdout(), "{line}")?);
    }
    let supplement = match supplement.map(read_source_file).transpose()? {
        Some(source) => {
            RawSupplement::parse(&source).map_err(|diagnostic| report_import_errors(&source, &[*diagnostic]))?
        }
        None => RawSupplement::default(),
    };
    let files = ImportedDomain::parse(&source, supplement)
        .map_err(|diagnostics| report_import_errors(&source, &diagnostics))?
        .generate_files();
    let would_replace = |file: &&SourceFile| {
        let path = directory.join(&file.path);
        path.exists() && fs::read_to_string(path).ok().as_ref() != Some(&file.text)
    };
    if let Some(existing) = files.iter().find(would_replace) {
        return Err(CliError::ImportWouldOverwrite { path: directory.join(&existing.path) });
    }
    for SourceFile { path, text } in &files {
        write_file(&directory.join(path), text)?;
    }
    print_import_report(&files, &Workspace::load(directory)?)
}

/// Prints what was written, and the rules that the author still has to implement.
fn print_import_report(files: &[SourceFile], workspace: &Workspace) -> Result<(), CliError> {
    let mut output = io::stdout().lock();
    write!(output, "{}", workspace.render_diagnostics(&workspace.diagnostics, should_use_color(&io::stdout())))?;
    let procedures_directory = workspace.directory.join("procedures");
    writeln!(
        output,
        "Wrote {} in {}. Its actions post to ${}.",
        format_count(files.len(), "file"),
        procedures_directory.display(),
        ImportedDomain::URL_VARIABLE
    )?;
    let unimplemented_rules = files.iter().filter(|file| file.text.contains(". /unknown\n"));
    let paths: Vec<&str> = unimplemented_rules.map(|file| file.path.as_str()).collect();
    if !paths.is_empty() {
        writeln!(output, "These rules permit nothing until you write their tests:\n  {}", paths.join("\n  "))?;
    }
    if workspace.has_errors() { Err(CliError::InvalidImportedWorkspace) } else { Ok(()) }
}

fn read_source_file(file: &Path) -> Result<SourceFile, CliError> {
    let source = tramline_workspace::read_source_file(Path::new(""), file);
    source.map_err(|diagnostic| CliError::UnreadableSource {
        file: file.display().to_string(),
        reason: diagnostic.message,
    })
}

fn report_import_errors(source: &SourceFile, diagnostics: &[Diagnostic]) -> CliError {
    for diagnostic in diagnostics {
        eprintln!("{}\n", diagnostic.render(&source.text, should_use_color(&io::stderr())));
    }
    CliError::InvalidPolicyFile { file: source.path.clone(), error_count: diagnostics.len() }
}

fn print_frames(name: Option<&str>, workspace: &Workspace) -> Result<(), CliError> {
    require_valid_workspace(workspace, &[])?;
    let compiled = &workspace.compiled;
    let mut output = io::stdout().lock();
    let graphs: BTreeMap<_, _> =
        compiled.procedures.values().map(|procedure| (&procedure.version, &procedure.graph)).collect();
    let format_frames = |graph| disassemble_graph(graph, &|version| graphs.get(version).copied().cloned());
    let Some(name) = name else {
        for (name, procedure) in compiled.procedures.iter().filter(|(_, procedure)| procedure.graph.rule.is_none()) {
            writeln!(output, "{name}: {}", format_frame_sizes(&format_frames(&procedure.graph)))?;
        }
        return Ok(());
    };
    let procedure = compiled.procedures.get(name).or_else(|| compiled.get_policy(name)).ok_or_else(|| {
        let help =
            suggest_name(name, "", compiled.procedures.keys().map(String::as_str), "Leave the name out for a list.");
        CliError::ProgramNotFound { name: name.to_owned(), help: help.text }
    })?;
    let frames = format_frames(&procedure.graph);
    for FrameListing { name, text } in &frames {
        writeln!(output, "== {name} ({} bytes)\n{text}\n", text.len())?;
    }
    Ok(writeln!(output, "{}", format_frame_sizes(&frames))?)
}

fn format_frame_sizes(frames: &[FrameListing]) -> String {
    let iter_sizes = || frames.iter().map(|frame| frame.text.len());
    let total_bytes = iter_sizes().sum::<usize>();
    let max_bytes = iter_sizes().max().unwrap_or_default();
    let mean_bytes = total_bytes / frames.len().max(1);
    format!(
        "{}, {total_bytes} bytes in all, mean {mean_bytes}, largest {max_bytes}",
        format_count(frames.len(), "frame")
    )
}
