//! A workspace on disk: its settings, catalog, documents and prompts, read and compiled.

mod settings;

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use tramline_compiler::{CompileOutput, Diagnostic, SourceFile};
use tramline_types::ConfigError;
use unicode_normalization::UnicodeNormalization;

pub use settings::{HandoffWebhook, Settings};

const SETTINGS_FILE: &str = "tramline.toml";
const PROCEDURES_DIRECTORY: &str = "procedures";
const KNOWLEDGE_DIRECTORY: &str = "knowledge";
const PROMPTS_DIRECTORY: &str = "prompts";
const CATALOG_FILE: &str = "procedures/actions.toml";
/// Higher than the compiler's own limits, which give a better message. It only stops a stray large file, such as a
/// video, from being read.
const MAX_FILE_BYTES: u64 = 16 << 20;

#[derive(Debug, thiserror::Error)]
pub enum WorkspaceError {
    #[error(
        "{} is not a workspace: it has no `{PROCEDURES_DIRECTORY}` folder. Name one with --dir, or make one with `tramline init`.",
        directory.display()
    )]
    NotAWorkspace { directory: PathBuf },
    #[error(transparent)]
    Language(#[from] ConfigError),
}

pub struct Workspace {
    pub directory: PathBuf,
    /// The defaults, if `tramline.toml` has an error.
    pub settings: Settings,
    pub compiled: CompileOutput,
    /// The diagnostics of every file, in order.
    pub diagnostics: Vec<Diagnostic>,
    pub catalog: Option<SourceFile>,
    pub documents: Vec<SourceFile>,
    knowledge: Vec<SourceFile>,
    settings_source: SourceFile,
}

impl Workspace {
    /// Fails if `directory` is not a workspace or its languages cannot be loaded. Errors in its files become
    /// diagnostics.
    pub fn load(directory: &Path) -> Result<Self, WorkspaceError> {
        if !directory.join(PROCEDURES_DIRECTORY).is_dir() {
            return Err(WorkspaceError::NotAWorkspace { directory: directory.to_owned() });
        }
        let mut diagnostics = Vec::new();
        let settings_source = read_optional_file(directory, SETTINGS_FILE, &mut diagnostics)
            .unwrap_or(SourceFile { path: SETTINGS_FILE.into(), text: String::new() });
        let catalog = read_optional_file(directory, CATALOG_FILE, &mut diagnostics);
        let documents = read_source_files(directory, PROCEDURES_DIRECTORY, &["md"], &mut diagnostics);
        let mut compiled = tramline_compiler::compile(catalog.as_ref(), &documents);
        let knowledge = read_source_files(directory, KNOWLEDGE_DIRECTORY, &["md"], &mut diagnostics);
        compiled.add_knowledge(&knowledge);
        let mut settings = Settings::parse(&settings_source, &compiled, &mut diagnostics)?;
        for prompt in read_source_files(directory, PROMPTS_DIRECTORY, &["md", "txt"], &mut diagnostics) {
            let stem = Path::new(&prompt.path).file_stem().unwrap_or_default().to_string_lossy().to_lowercase();
            settings.prompts.insert(stem, prompt.text);
        }
        // Only WhatsApp has a service window.
        if settings.chat_token.is_some() && settings.whatsapp.is_none() {
            compiled.diagnostics.retain(|diagnostic| diagnostic.code != tramline_compiler::OUTSIDE_WINDOW_CODE);
        }
        diagnostics.append(&mut compiled.diagnostics);
        Ok(Self {
            directory: directory.to_owned(),
            settings,
            compiled,
            diagnostics,
            catalog,
            documents,
            knowledge,
            settings_source,
        })
    }

    pub fn has_errors(&self) -> bool {
        self.diagnostics.iter().any(Diagnostic::is_error)
    }

    /// Renders each diagnostic with its source line underlined.
    pub fn render_diagnostics<'d>(
        &self,
        diagnostics: impl IntoIterator<Item = &'d Diagnostic>,
        use_color: bool,
    ) -> String {
        let sources = self.documents.iter().chain(&self.knowledge).chain(&self.catalog).chain([&self.settings_source]);
        let texts: BTreeMap<&str, &str> = sources.map(|source| (&*source.path, &*source.text)).collect();
        let render = |diagnostic: &Diagnostic| {
            diagnostic.render(texts.get(&*diagnostic.file).unwrap_or(&""), use_color) + "\n\n"
        };
        diagnostics.into_iter().map(render).collect()
    }

    /// Returns the URL or path of the store to use when none is given on the command line.
    pub fn get_store_url(&self) -> String {
        match self.settings.store_url.as_deref() {
            Some(url) if url.contains("://") => url.to_owned(),
            path => self.directory.join(path.unwrap_or(".tramline/store.db")).to_string_lossy().into_owned(),
        }
    }
}

/// Reads the files under `subdirectory` that have one of `extensions`, ordered by name. Hidden files and editor lock
/// files are skipped.
pub fn read_source_files(
    directory: &Path,
    subdirectory: &str,
    extensions: &[&str],
    diagnostics: &mut Vec<Diagnostic>,
) -> Vec<SourceFile> {
    let root = directory.join(subdirectory);
    if !root.exists() {
        return Vec::new();
    }
    let is_visible = |entry: &walkdir::DirEntry| !entry.file_name().to_string_lossy().starts_with(['.', '~', '#']);
    let entries =
        walkdir::WalkDir::new(&root).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_visible);
    let mut sources = Vec::new();
    for entry in entries {
        let has_extension = |path: &Path| {
            path.extension()
                .is_some_and(|extension| extensions.iter().any(|expected| extension.eq_ignore_ascii_case(expected)))
        };
        let source = match entry {
            Ok(entry) if entry.file_type().is_file() && has_extension(entry.path()) => {
                read_source_file(directory, entry.path())
            }
            Ok(_) => continue,
            Err(error) => {
                Err(build_unreadable_diagnostic(directory, error.path().unwrap_or(&root), &error.to_string()))
            }
        };
        match source {
            Ok(source) => sources.push(source),
            Err(diagnostic) => diagnostics.push(*diagnostic),
        }
    }
    sources
}

/// Returns `None` if the file does not exist, or after adding the reason why it cannot be read to `diagnostics`.
fn read_optional_file(directory: &Path, relative_path: &str, diagnostics: &mut Vec<Diagnostic>) -> Option<SourceFile> {
    let path = directory.join(relative_path);
    if !path.exists() {
        return None;
    }
    match read_source_file(directory, &path) {
        Ok(source) => Some(source),
        Err(diagnostic) => {
            diagnostics.push(*diagnostic);
            None
        }
    }
}

pub fn read_source_file(directory: &Path, path: &Path) -> Result<SourceFile, Box<Diagnostic>> {
    if fs::metadata(path).is_ok_and(|metadata| metadata.len() > MAX_FILE_BYTES) {
        return Err(build_unreadable_diagnostic(directory, path, "it is larger than 16 MiB"));
    }
    let text =
        fs::read_to_string(path).map_err(|error| build_unreadable_diagnostic(directory, path, &error.to_string()))?;
    // Normalized to NFC, because some editors save accents as combining characters.
    Ok(SourceFile { path: to_relative_path(directory, path), text: text.nfc().collect() })
}

fn build_unreadable_diagnostic(directory: &Path, path: &Path, reason: &str) -> Box<Diagnostic> {
    let source = SourceFile { path: to_relative_path(directory, path), text: String::new() };
    let diagnostic =
        Diagnostic::from_span(&source, 0..0, "unreadable-file", format!("this file cannot be read: {reason}"));
    Box::new(diagnostic.with_help("Save it as plain text, with the encoding set to UTF-8."))
}

fn to_relative_path(directory: &Path, path: &Path) -> String {
    path.strip_prefix(directory).unwrap_or(path).to_string_lossy().replace('\\', "/")
}
