//! Checks that the README's procedure compiles and that the manual's links resolve.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::{fs, path::Path};

use pulldown_cmark::{Event, Parser, Tag};
use tramline_compiler::{SourceFile, compile};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

#[test]
fn readme_procedure_compiles_against_example_catalog() {
    let block = include_str!("../README.md").split("```procedure\n").nth(1).unwrap().split("```").next().unwrap();
    let catalog = SourceFile { path: "actions.toml".into(), text: include_str!("../procedures/actions.toml").into() };
    let compiled = compile(Some(&catalog), &[SourceFile { path: "refund.md".into(), text: block.into() }]);
    assert!(compiled.procedures.contains_key("refund"), "{:?}", compiled.diagnostics);
}

fn iter_anchors(page: &str) -> impl Iterator<Item = String> {
    let is_anchor_character = |character: &char| character.is_alphanumeric() || "-_".contains(*character);
    let headings = page.lines().filter(|line| line.starts_with('#')).map(|line| line.trim_start_matches(['#', ' ']));
    headings.map(move |heading| heading.to_lowercase().replace(' ', "-").chars().filter(is_anchor_character).collect())
}

#[test]
fn every_link_resolves_to_file_and_heading() {
    let root = Path::new(ROOT);
    let docs = fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = docs.filter(|path| path.extension().unwrap() == "md");
    let mut broken_links = Vec::new();
    for page in pages.chain(["README.md", "CHANGELOG.md", "examples/README.md"].map(|name| root.join(name))) {
        for event in Parser::new(&fs::read_to_string(&page).unwrap()) {
            let Event::Start(Tag::Link { dest_url: link, .. } | Tag::Image { dest_url: link, .. }) = event else {
                continue;
            };
            let (file, anchor) = link.split_once('#').unwrap_or((&link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_heading =
                || iter_anchors(&fs::read_to_string(&target).unwrap()).any(|candidate| candidate == anchor);
            let is_resolved = link.contains("://") || (target.exists() && (anchor.is_empty() || has_heading()));
            if !is_resolved {
                broken_links.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert_eq!(broken_links, [""; 0]);
}
