//! `tramline actions import`: appends the operations of an OpenAPI spec to the catalog.

mod entry;
mod error;
mod naming;
mod response;
mod schemas;
mod security;
mod spec;

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use tramline_compiler::{
    SourceFile,
    catalog::{self, Catalog},
};
use tramline_workspace::Workspace;

use crate::cli::{CliError, fail_on_errors, format_count};
use entry::ImportedAction;
pub use error::ImportError;
use error::{SkipReason, SkippedItem};
use naming::{make_unique_name, to_single_line, to_snake_case};
use schemas::{ImportedRecord, SchemaConverter};
use spec::{OpenApiOperation, OpenApiSpec, get_items, get_string};

const CATALOG_PATH: &str = "procedures/actions.toml";

#[derive(clap::Args)]
pub struct ImportArgs {
    /// An OpenAPI 3 or Swagger 2 description, in JSON or YAML
    file: PathBuf,
    /// Import only the operations with this id, action name or tag, or under this path
    #[arg(long = "only", value_name = "ONLY", value_delimiter = ',')]
    selectors: Vec<String>,
    /// Starts the names of the environment variables, as in SHOP_URL [default: from the API's title]
    #[arg(long)]
    prefix: Option<String>,
    /// Print the entries, and change no file
    #[arg(long)]
    print: bool,
}

/// The entries to be appended to the catalog.
#[derive(Default)]
struct CatalogAddition {
    entries: Vec<ImportedAction>,
    records: BTreeMap<String, ImportedRecord>,
    skipped: Vec<SkippedItem>,
}

impl ImportArgs {
    pub fn run(&self, workspace: &Workspace) -> Result<(), CliError> {
        let diagnostics =
            workspace.diagnostics.iter().filter(|diagnostic| diagnostic.is_error() && diagnostic.file == CATALOG_PATH);
        fail_on_errors(workspace, diagnostics.collect()).map_err(|_| ImportError::InvalidCatalog)?;
        let source = tramline_workspace::read_source_file(Path::new(""), &self.file)
            .map_err(|diagnostic| CliError::UnreadableSource { file: diagnostic.file, reason: diagnostic.message })?;
        let spec = OpenApiSpec::parse(&source.path, &source.text)?;
        let catalog_text = workspace.catalog.as_ref().map_or("", |catalog| &catalog.text);
        let prefix = self.derive_prefix(&spec);
        let mut addition = self.build_addition(&spec, &workspace.compiled.catalog, catalog_text, &prefix)?;
        let (text, catalog) = addition.retain_valid(catalog_text)?;

        let mut stderr = io::stderr().lock();
        for SkippedItem { name, reason } in &addition.skipped {
            writeln!(stderr, "{}", to_single_line(&format!("Skipped {name}: {reason}.")))?;
        }
        if addition.entries.is_empty() {
            return Ok(writeln!(stderr, "Nothing was added.")?);
        }
        if self.print {
            return Ok(write!(io::stdout(), "{}", text.trim_start())?);
        }
        let path = workspace.directory.join(CATALOG_PATH);
        let text = if catalog_text.contains("\r\n") { text.replace('\n', "\r\n") } else { text };
        let mut file = fs::File::options().create(true).append(true).open(&path)?;
        let original_length = file.metadata()?.len();
        file.write_all(text.as_bytes()).inspect_err(|_| drop(file.set_len(original_length)))?;
        Ok(addition.print_report(&catalog, &spec.get_server_url(), &prefix)?)
    }

    fn derive_prefix(&self, spec: &OpenApiSpec) -> String {
        let name = self.prefix.as_deref().unwrap_or(spec.get_title());
        let words =
            name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| word.starts_with(char::is_alphabetic));
        let words: Vec<&str> = words.take(if self.prefix.is_some() { usize::MAX } else { 2 }).collect();
        if words.is_empty() { "API".into() } else { words.join("_").to_uppercase() }
    }

    fn build_addition(
        &self,
        spec: &OpenApiSpec,
        catalog: &Catalog,
        catalog_text: &str,
        prefix: &str,
    ) -> Result<CatalogAddition, ImportError> {
        let mut converter = SchemaConverter::new(spec, catalog, catalog_text);
        let mut addition = CatalogAddition::default();
        let mut names = BTreeSet::new();
        let mut matched_selectors = BTreeSet::new();
        for operation in spec.list_operations() {
            let operation = match operation {
                Ok(operation) => operation,
                Err(skipped_path) => {
                    addition.skipped.push(skipped_path);
                    continue;
                }
            };
            let OpenApiOperation { method, path, definition, .. } = operation;
            let id = definition["operationId"].as_str().map_or(format!("{method} {path}"), str::to_owned);
            let name = make_unique_name(to_snake_case(&id), |name| names.contains(name));
            names.insert(name.clone());
            let matches_selector = |selector: &&String| {
                let mut tags = get_items(&definition["tags"]).iter().map(get_string);
                to_snake_case(selector) == name
                    || tags.any(|tag| tag.eq_ignore_ascii_case(selector))
                    || (selector.starts_with('/') && Path::new(path).starts_with(selector))
            };
            let matching_selectors: Vec<&String> = self.selectors.iter().filter(matches_selector).collect();
            if matching_selectors.is_empty() && !self.selectors.is_empty() {
                continue;
            }
            let entry = if catalog.actions.contains_key(&name) {
                Err(SkipReason::DuplicateAction)
            } else if definition["deprecated"] == true && matching_selectors.is_empty() {
                Err(SkipReason::Deprecated)
            } else {
                entry::import_operation(&mut converter, &operation, &name, prefix)
            };
            matched_selectors.extend(matching_selectors);
            match entry {
                Ok(entry) => addition.entries.push(entry),
                Err(reason) => addition.skipped.push(SkippedItem { name, reason }),
            }
        }
        match self.selectors.iter().find(|selector| !matched_selectors.contains(selector)) {
            Some(selector) => Err(ImportError::UnmatchedSelector { selector: selector.clone() }),
            None => Ok(CatalogAddition { records: converter.records, ..addition }),
        }
    }
}

impl CatalogAddition {
    /// Renders the record types that the entries use, followed by the entries.
    fn render_toml(&self) -> String {
        let mut pending_types: Vec<&String> = self.entries.iter().flat_map(|entry| &entry.used_types).collect();
        let mut used_records = BTreeMap::new();
        while let Some(name) = pending_types.pop() {
            if let Some(record) = self.records.get(name)
                && used_records.insert(name, &record.text).is_none()
            {
                pending_types.extend(&record.used_types);
            }
        }
        let texts = used_records.into_values().chain(self.entries.iter().map(|entry| &entry.text));
        texts.map(|text| format!("\n{text}\n")).collect()
    }

    /// Compiles the catalog with this addition appended, and moves each action that has an error to `skipped`. Returns
    /// the appended text and the compiled catalog.
    fn retain_valid(&mut self, catalog_text: &str) -> Result<(String, Catalog), ImportError> {
        loop {
            let separator = if catalog_text.is_empty() || catalog_text.ends_with('\n') { "" } else { "\n" };
            let added_text = format!("{separator}{}", self.render_toml());
            let source = SourceFile { path: CATALOG_PATH.into(), text: format!("{catalog_text}{added_text}") };
            let (catalog, diagnostics) = catalog::parse_catalog(&source);
            let errors: Vec<_> = diagnostics.iter().filter(|diagnostic| diagnostic.is_error()).collect();
            let Some(first) = errors.first() else { return Ok((added_text, catalog)) };
            match first.code {
                "too-large" => return Err(ImportError::CatalogTooLarge { message: first.message.clone() }),
                "catalog-syntax" => return Err(ImportError::InvalidResult { message: first.message.clone() }),
                _ => {}
            }
            let lines: Vec<&str> = source.text.lines().collect();
            let entry_count = self.entries.len();
            for error in &errors {
                let table_header = lines.iter().take(error.line).rfind(|line| line.starts_with('[')).unwrap_or(&"");
                let table_name = table_header.split_once('.').map_or("", |(_, name)| name.trim_matches([']', '"']));
                let is_invalid = |entry: &mut ImportedAction| {
                    if table_header.starts_with("[types.") {
                        catalog.invalid.contains(&entry.name)
                    } else {
                        entry.name == table_name
                    }
                };
                for entry in self.entries.extract_if(.., is_invalid) {
                    let reason = SkipReason::InvalidEntry { message: error.message.clone() };
                    self.skipped.push(SkippedItem { name: entry.name, reason });
                }
            }
            if self.entries.len() == entry_count {
                return Err(ImportError::InvalidResult { message: first.message.clone() });
            }
        }
    }

    fn print_report(&self, catalog: &Catalog, server_url: &str, prefix: &str) -> io::Result<()> {
        let mut output = io::stdout().lock();
        let added_actions: Vec<_> = self.entries.iter().filter_map(|entry| catalog.actions.get(&entry.name)).collect();
        writeln!(output, "Added {} to {CATALOG_PATH}:", format_count(added_actions.len(), "action"))?;
        for action in &added_actions {
            writeln!(output, "  /{} {}", if action.as_write().is_some() { "write" } else { "read" }, action.name)?;
        }
        writeln!(output, "\nThey need these environment variables:")?;
        let variables: BTreeSet<_> =
            added_actions.iter().flat_map(|action| action.transport.iter_env_variables()).collect();
        for variable in variables {
            let is_url_variable = variable == format!("{prefix}_URL") && !server_url.is_empty();
            let note = if is_url_variable {
                format!(", which the description gives as {}", to_single_line(server_url))
            } else {
                String::new()
            };
            writeln!(output, "  {variable}{note}")?;
        }
        writeln!(
            output,
            "\nRead them before use. Amounts are imported as `number`: make each `money` or `money in cents`."
        )?;
        writeln!(output, "Customers see each write's `confirm`, so put it in your own words.")
    }
}
