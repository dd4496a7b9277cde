//! The command line, procedure versions and HTTP contract that commit 9aa393f released, compared with snapshots.

use std::{fs, path::Path};

use serde_json::{Map, Value, json};

use crate::support::workspace::{TestWorkspace, get_repository_root};

const SNAPSHOT_DIRECTORY: &str = "tests/fixtures/released/interfaces";

/// Compares `actual` with the snapshot `file_name` byte for byte. On a mismatch, saves `actual` for `diff`.
#[track_caller]
fn assert_matches_snapshot(file_name: &str, actual: &str) {
    let expected_path = get_repository_root().join(SNAPSHOT_DIRECTORY).join(file_name);
    let expected = fs::read_to_string(&expected_path).unwrap();
    if actual == expected {
        return;
    }
    let actual_path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(file_name);
    fs::write(&actual_path, actual).unwrap();
    let line_index = expected.lines().zip(actual.lines()).take_while(|(expected, actual)| expected == actual).count();
    panic!(
        "{file_name} differs at line {}\nexpected: {:?}\n  actual: {:?}\nrun: diff -u {} {}",
        line_index + 1,
        expected.lines().nth(line_index),
        actual.lines().nth(line_index),
        expected_path.display(),
        actual_path.display(),
    );
}

/// Returns the `--help` output of `command` and, recursively, of its subcommands.
fn collect_help(workspace: &TestWorkspace, command: &[&str]) -> String {
    let arguments = [command, &["--help"]].concat();
    let help = workspace.run_cli_ok(&arguments);
    let mut output = format!("$ tramline {}\n{help}\n", arguments.join(" "));
    let section = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let subcommands = section.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    for subcommand in subcommands.filter(|name| !name.is_empty() && *name != "help") {
        output += &collect_help(workspace, &[command, &[subcommand]].concat());
    }
    output
}

/// Reduces an OpenAPI document to what a client can observe, independent of Rust type names and doc comments.
///
/// Drops `info`, `description` and `summary`, sorts keys, and numbers the schemas in order of first reference.
fn extract_wire_contract(mut document: Value) -> Value {
    document.as_object_mut().unwrap().remove("info");
    let schemas = document["components"].as_object_mut().unwrap().remove("schemas").unwrap();
    let mut normalizer = Normalizer { schemas: &schemas, schema_names: Vec::new() };
    let mut contract = normalizer.normalize_value(&document);
    // Normalizing one schema can append the names of others.
    let mut index = 0;
    while let Some(name) = normalizer.schema_names.get(index) {
        contract["schemas"][format!("schema{index}")] = normalizer.normalize_value(&schemas[name]);
        index += 1;
    }
    contract
}

struct Normalizer<'a> {
    schemas: &'a Value,
    /// Component names in order of first reference.
    schema_names: Vec<String>,
}

impl Normalizer<'_> {
    fn normalize_value(&mut self, value: &Value) -> Value {
        match value {
            Value::Array(items) => items.iter().map(|item| self.normalize_value(item)).collect(),
            Value::Object(object) => sort_entries(object)
                .filter_map(|(keyword, value)| Some((keyword, self.normalize_keyword(keyword, value)?)))
                .collect(),
            scalar => scalar.clone(),
        }
    }

    /// Returns `None` if `keyword` is not part of the contract.
    fn normalize_keyword(&mut self, keyword: &str, value: &Value) -> Option<Value> {
        match (keyword, value) {
            ("description" | "summary", _) => None,
            ("$ref", Value::String(reference)) => self.normalize_reference(reference),
            // These keys are property names and status codes, so "description" and "default" are not keywords here.
            ("properties" | "responses", Value::Object(object)) => {
                Some(sort_entries(object).map(|(name, value)| (name, self.normalize_value(value))).collect())
            }
            ("required", Value::Array(names)) => {
                let mut names = names.clone();
                names.sort_by(|left, right| left.as_str().cmp(&right.as_str()));
                Some(names.into())
            }
            ("const" | "default" | "enum", literal) => Some(literal.clone()),
            _ => Some(self.normalize_value(value)),
        }
    }

    /// Returns `None` for the empty schema: utoipa inlines or references `serde_json::Value` depending on its alias.
    fn normalize_reference(&mut self, reference: &str) -> Option<Value> {
        let name = reference.strip_prefix("#/components/schemas/").unwrap();
        let schema = self.schemas.get(name).unwrap_or_else(|| panic!("{reference} is not defined"));
        if *schema == json!({}) {
            return None;
        }
        let index = self.schema_names.iter().position(|schema_name| schema_name == name).unwrap_or_else(|| {
            self.schema_names.push(name.to_owned());
            self.schema_names.len() - 1
        });
        Some(format!("schema{index}").into())
    }
}

fn sort_entries(object: &Map<String, Value>) -> impl Iterator<Item = (&str, &Value)> {
    let mut entries: Vec<_> = object.iter().map(|(key, value)| (key.as_str(), value)).collect();
    entries.sort_by_key(|(key, _)| *key);
    entries.into_iter()
}

#[test]
fn help_output_is_unchanged() {
    assert_matches_snapshot("help.txt", &collect_help(&TestWorkspace::new(), &[]));
}

#[test]
fn procedure_versions_are_unchanged() {
    let examples = fs::read_dir(get_repository_root().join("examples")).unwrap().map(Result::unwrap);
    let mut directories: Vec<_> = examples
        .filter(|entry| entry.path().is_dir())
        .map(|entry| format!("examples/{}", entry.file_name().display()))
        .chain([".".to_owned()])
        .collect();
    directories.sort();

    let mut actual = String::new();
    for directory in directories {
        let output = TestWorkspace::from_directory(&get_repository_root().join(&directory)).run_cli_ok(&["publish"]);
        let mut versions: Vec<_> =
            output.lines().filter_map(|line| line.strip_suffix(" is live")?.split_once(": ")).collect();
        versions.sort();
        actual.extend(versions.iter().map(|(procedure, version)| format!("{directory} {procedure} {version}\n")));
    }
    assert_matches_snapshot("versions.txt", &actual);
}

#[test]
fn openapi_wire_contract_is_unchanged() {
    let workspace = TestWorkspace::new();
    let contract = extract_wire_contract(workspace.start_server().get("/openapi.json").json);
    assert_matches_snapshot("openapi.json", &format!("{contract:#}\n"));
}

#[test]
fn wire_contract_ignores_only_component_names_and_prose() {
    let document = r##"{
        "paths": {"/items": {"get": {"summary": "Prose", "operationId": "list_items", "responses": {
            "default": {"description": "Prose", "content": {"*/*": {"schema": {"$ref": "#/components/schemas/Item"}}}}
        }}}},
        "components": {"schemas": {"Item": {"description": "Prose", "required": ["description"], "properties": {
            "description": {"description": "Prose", "type": "string"},
            "summary": {"enum": ["short", "long"]}
        }}}}
    }"##;
    let extract_edited = |from, to| extract_wire_contract(document.replace(from, to).parse().unwrap());
    let original = extract_wire_contract(document.parse().unwrap());
    for (from, to) in [("Item", "Product"), ("Prose", "Other prose")] {
        assert_eq!(extract_edited(from, to), original, "replacing {from} with {to}");
    }
    for (from, to) in [
        ("list_items", "get_items"),
        (r#""summary": {"#, r#""abstract": {"#),
        (r#"["description"]"#, "[]"),
        ("string", "number"),
        ("short", "brief"),
    ] {
        assert_ne!(extract_edited(from, to), original, "replacing {from} with {to}");
    }
}
