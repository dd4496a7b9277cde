//! Checks that the skill driver (`src/skill/`) cannot reach a language model, directly or through any item of this
//! crate. Cargo rules out the model adapter, so every path to a model starts at the `LanguageModel` port.
//! `ConversationPort` is the one exit: it is a trait object, and its signatures are checked like any other item.
//!
//! Sources are read as tokens, so identifiers inside macros count, and comments and strings do not.

#![cfg(test)]

use std::{collections::BTreeSet, fs, path::Path};

use proc_macro2::{Delimiter, TokenStream, TokenTree};

const DRIVER_DIRECTORY: &str = "skill/";
const MODEL_PORT: &str = "LanguageModel";

struct SourceFile {
    path: String,
    /// The identifiers that can name an item.
    references: BTreeSet<String>,
    /// Each top-level item's name, and the identifiers in its definition. An `impl` block has the name of its type.
    items: Vec<(String, BTreeSet<String>)>,
}

fn is_token(token: &TokenTree, text: &str) -> bool {
    !matches!(token, TokenTree::Group(_)) && token.to_string() == text
}

fn collect_identifiers(tokens: &[TokenTree]) -> BTreeSet<String> {
    let mut identifiers = BTreeSet::new();
    for (index, token) in tokens.iter().enumerate() {
        // An identifier after one dot is a field or a method. Two dots start a struct update or a range.
        let is_member = matches!(&tokens[..index], [.., before, dot] if is_token(dot, ".") && !is_token(before, "."));
        match token {
            TokenTree::Ident(_) if is_member => {}
            TokenTree::Ident(identifier) => {
                identifiers.insert(identifier.to_string());
            }
            TokenTree::Group(group) => identifiers.extend(collect_identifiers(&Vec::from_iter(group.stream()))),
            TokenTree::Punct(_) | TokenTree::Literal(_) => {}
        }
    }
    identifiers
}

/// Returns each `original as alias` as an item named `alias` that references `original`.
fn collect_aliases(tokens: &[TokenTree]) -> Vec<(String, BTreeSet<String>)> {
    let mut aliases = Vec::new();
    for (index, token) in tokens.iter().enumerate() {
        if let [original, keyword, alias, ..] = &tokens[index..]
            && is_token(keyword, "as")
        {
            aliases.push((alias.to_string(), [original.to_string()].into()));
        }
        if let TokenTree::Group(group) = token {
            aliases.extend(collect_aliases(&Vec::from_iter(group.stream())));
        }
    }
    aliases
}

/// If `item` is an `impl` block, returns its type: the last identifier outside angle brackets.
fn find_implemented_type(item: &[TokenTree]) -> Option<String> {
    let impl_index = item.iter().position(|token| is_token(token, "impl"))?;
    let mut depth = 0;
    let mut type_name = None;
    for token in &item[impl_index..] {
        match token {
            TokenTree::Ident(identifier) if depth == 0 => type_name = Some(identifier.to_string()),
            _ if is_token(token, "<") => depth += 1,
            _ if is_token(token, ">") => depth -= 1,
            _ => {}
        }
    }
    type_name
}

fn parse_source(path: &str, text: &str) -> SourceFile {
    let stream: TokenStream = text.parse().unwrap_or_else(|error| panic!("{path}: {error}"));
    let tokens = Vec::from_iter(stream);
    let is_item_end = |token: &TokenTree| match token {
        TokenTree::Group(group) => group.delimiter() == Delimiter::Brace,
        token => is_token(token, ";"),
    };
    let is_keyword = |token: &TokenTree| {
        ["struct", "enum", "trait", "type", "fn", "static", "const"].iter().any(|keyword| is_token(token, keyword))
    };
    let mut items = collect_aliases(&tokens);
    for item in tokens.split_inclusive(is_item_end) {
        if let Some(index) = item.windows(2).position(|pair| is_keyword(&pair[0]) && !is_keyword(&pair[1])) {
            items.push((item[index + 1].to_string(), collect_identifiers(&item[index + 2..])));
        } else if let Some(type_name) = find_implemented_type(item) {
            items.push((type_name, collect_identifiers(item)));
        }
    }
    SourceFile { path: path.to_owned(), references: collect_identifiers(&tokens), items }
}

fn load_sources() -> Vec<SourceFile> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut sources = Vec::new();
    for entry in walkdir::WalkDir::new(&root) {
        let path = entry.unwrap().into_path();
        if path.extension().is_some_and(|extension| extension == "rs") {
            let relative_path = path.strip_prefix(&root).unwrap().to_string_lossy().replace('\\', "/");
            sources.push(parse_source(&relative_path, &fs::read_to_string(&path).unwrap()));
        }
    }
    sources
}

/// Returns `MODEL_PORT` and the names of the items that transitively reference it.
fn find_model_reaching_names(sources: &[SourceFile]) -> BTreeSet<String> {
    let mut names = BTreeSet::from([MODEL_PORT.to_owned()]);
    while let Some((name, _)) = sources
        .iter()
        .flat_map(|source| &source.items)
        .find(|(name, references)| !names.contains(name) && !references.is_disjoint(&names))
    {
        names.insert(name.clone());
    }
    names
}

fn find_violations(sources: &[SourceFile]) -> Vec<String> {
    let forbidden_names = find_model_reaching_names(sources);
    let mut violations = Vec::new();
    for source in sources.iter().filter(|source| source.path.starts_with(DRIVER_DIRECTORY)) {
        for name in source.references.intersection(&forbidden_names) {
            violations.push(format!("{} references {name}", source.path));
        }
    }
    violations
}

#[test]
fn skill_driver_cannot_reach_a_model() {
    let sources = load_sources();
    let driver_file_count = sources.iter().filter(|source| source.path.starts_with(DRIVER_DIRECTORY)).count();
    assert!(driver_file_count >= 10, "only {driver_file_count} files were found in {DRIVER_DIRECTORY}");
    assert_eq!(find_violations(&sources), Vec::<String>::new());
}

#[test]
fn planted_violations_are_found() {
    let helper_source = "
        pub use tramline_ports::LanguageModel as Renamed;
        pub fn get_model() -> Box<dyn Renamed> { todo!() }
        pub struct Factory<T>(T);
        impl<T: Clone> Factory<T> { pub fn build() { get_model(); } }";
    let planted_sources = [
        ("use tramline_ports::{Clock, LanguageModel as Other};", "LanguageModel"),
        ("fn call(_: &crate::Runtime) {}", "Runtime"),
        ("use crate::worker::*; fn call(_: &Turn) {}", "Turn"),
        ("struct Holder(super::super::scheduler::Scheduler);", "Scheduler"),
        ("fn call() { dbg!(crate::SkillLearner::default()); }", "SkillLearner"),
        ("fn call() { Options { ..get_model() } }", "get_model"),
        ("type Alias = dyn crate::helper::Renamed;", "Renamed"),
        ("fn call() { crate::helper::Factory::build(); }", "Factory"),
    ];
    let mut sources = load_sources();
    sources.push(parse_source("helper.rs", helper_source));
    for (text, expected_name) in planted_sources {
        sources.push(parse_source("skill/planted.rs", text));
        let violations = find_violations(&sources);
        assert!(
            violations.contains(&format!("skill/planted.rs references {expected_name}")),
            "{text}: {violations:#?}"
        );
        sources.pop();
    }
}

#[test]
fn comments_and_strings_are_not_violations() {
    let source = parse_source("skill/planted.rs", "/// LanguageModel\nconst NAME: &str = \"LanguageModel\";");
    assert_eq!(find_violations(&[source]), Vec::<String>::new());
}
