//! Tests of importing, from the text of a file to a workspace that compiles.

use serde_json::{Value as Json, json};

use super::{DependencyTree, ImportedDomain, RawSupplement};
use crate::{Diagnostic, SourceFile, compile};

const MANUAL: &str = include_str!("../../../../../docs/importing.md");

fn find_manual_block(language: &str) -> &'static str {
    MANUAL.split(&format!("```{language}\n")).nth(1).unwrap().split("```").next().unwrap()
}

fn build_source(text: &str) -> SourceFile {
    SourceFile { path: "domain.json".into(), text: text.into() }
}

fn import_domain(text: &str) -> Result<Vec<SourceFile>, Vec<Diagnostic>> {
    Ok(ImportedDomain::parse(
        &build_source(text),
        RawSupplement::parse(&build_source(find_manual_block("toml"))).unwrap(),
    )?
    .generate_files())
}

fn modify_domain(modify: impl FnOnce(&mut Json)) -> String {
    let mut domain: Json = serde_json::from_str(find_manual_block("json")).unwrap();
    modify(&mut domain);
    serde_json::to_string_pretty(&domain).unwrap()
}

fn get_file_text<'f>(files: &'f [SourceFile], name: &str) -> &'f str {
    &files.iter().find(|file| file.path.ends_with(name)).unwrap().text
}

fn assert_compiles(files: &[SourceFile]) {
    assert_eq!(compile(files.first(), &files[1..]).diagnostics, []);
}

/// Returns the first diagnostic's code, and the text at its position.
fn get_first_error(text: &str) -> (&'static str, String) {
    let Diagnostic { code, line, column, .. } = import_domain(text).unwrap_err().remove(0);
    (code, text.lines().nth(line - 1).unwrap().chars().skip(column - 1).take(12).collect())
}

#[test]
fn manual_domain_generates_the_documented_files() {
    let files = import_domain(find_manual_block("json")).unwrap();
    assert_compiles(&files);
    assert_eq!(get_file_text(&files, "rules/in_credit.md"), find_manual_block("markdown"));
    let policy = "(signed_in for @member and then in_credit for @member, 5) or is_staff for @member, checking each";
    assert!(get_file_text(&files, "actions.toml").contains(policy), "{}", get_file_text(&files, "actions.toml"));
    assert!(get_file_text(&files, "rules/signed_in.md").contains("/ask secret @password"));
}

#[test]
fn bom_and_crlf_do_not_change_the_import() {
    let import_texts = |text: &str| import_domain(text).unwrap().into_iter().map(|file| file.text).collect::<Vec<_>>();
    assert_eq!(
        import_texts(&format!("\u{feff}{}", find_manual_block("json").replace('\n', "\r\n"))),
        import_texts(find_manual_block("json"))
    );
}

#[test]
fn each_tree_kind_maps_to_its_operator() {
    let build_leaf = |name: &str| json!(["single", name, { "who": "user" }]);
    let tree = json!([
        ["chain", [build_leaf("a"), null, ["gate", [build_leaf("not b"), build_leaf("c")]]]],
        ["or", [build_leaf("d"), null]],
        build_leaf("e")
    ]);
    assert_eq!(
        DependencyTree::parse(&build_source(&tree.to_string())).unwrap().format_with_named_inputs(),
        "(a with who: @user and then (not b with who: @user or else c with who: @user)) and e with who: @user"
    );
}

#[test]
fn negated_constraint_holds_when_preconditions_fail() {
    let text = modify_domain(|domain| {
        domain["action_required_dependencies"]["borrow"] = json!(["single", "not in_credit", { "member": "book" }]);
    });
    let files = import_domain(&text).unwrap();
    assert!(
        get_file_text(&files, "actions.toml")
            .contains("\"not signed_in for @book or else not in_credit for @book, 5\"")
    );
}

#[test]
fn malformed_tree_is_reported_at_the_invalid_node() {
    let nested = (0..13).fold("null".to_owned(), |inner, _| format!("[\"and\",[{inner}]]"));
    for (tree, expected_text) in [
        (r#"["xor", [null]]"#, r#""xor", [null"#),
        (r#"["and", [null, 1234567890123]]"#, "123456789012"),
        (r#"["or", []]  "#, "[]]  }}"),
        (r#"["and"]"#, r#"["and"]}}"#),
        (r#"["single", "is_staff"]"#, r#"["single", ""#),
        (r#"["single", "a b\n/holds", null]"#, r#""a b\n/holds"#),
        (r#"["single", "is_staff", {"member": 5}]"#, r#"{"member": 5"#),
        (r#"["single", "is_stuff", null]"#, r#""is_stuff", "#),
        (&nested, "null]]]]]]]]"),
    ] {
        let start = find_manual_block("json").trim_end().trim_end_matches('}');
        let text = format!("{start},\n\"action_innate_dependencies\": {{\"borrow\": {tree}}}}}");
        assert_eq!(get_first_error(&text), ("bad-tree", expected_text.into()), "{tree}");
    }
}

#[test]
fn json_error_message_omits_position() {
    let diagnostics = import_domain("\n1").unwrap_err();
    assert_eq!(diagnostics[0].message, "this cannot be read: invalid type: integer `1`, expected struct WrittenDomain");
}

#[test]
fn policy_is_never_silently_dropped() {
    let key = "\"action_required_dependencies\": {";
    for (replacement, code) in [
        ("\"action_requird_dependencies\": {".to_owned(), "bad-json"),
        (format!("{key} \"borrow\": null,"), "bad-json"),
        (format!("{key} \"borow\": null,"), "bad-tree"),
    ] {
        assert_eq!(get_first_error(&find_manual_block("json").replace(key, &replacement)).0, code, "{replacement}");
    }
    let with_default_constraints = modify_domain(|domain| {
        domain["tools"]["borrow"]["default_constraints"] = domain["action_required_dependencies"]["borrow"].take();
        domain["action_required_dependencies"].as_object_mut().unwrap().remove("borrow");
    });
    assert!(
        get_file_text(&import_domain(&with_default_constraints).unwrap(), "actions.toml")
            .contains("or is_staff for @member")
    );
}

#[test]
fn rejects_cycles_and_oversized_input() {
    let in_credit = json!(["single", "in_credit", null]);
    let circular = modify_domain(|domain| domain["constraint_dependencies"]["signed_in"] = in_credit.clone());
    let wide = modify_domain(|domain| {
        domain["action_required_dependencies"]["borrow"] = json!(["and", vec![&in_credit; 201]])
    });
    let too_many_tools =
        modify_domain(|domain| domain["tools"] = (0..1001).map(|n| (format!("t{n}"), json!({}))).collect());
    let deep = format!("{{\"tools\": {}", "[".repeat(100_000));
    let large = modify_domain(|domain| domain["instructions"] = "x".repeat(1 << 20).into());
    let path_traversal = modify_domain(|domain| domain["tools"]["../up"] = json!({ "kind": "write" }));
    let codes = [circular, wide, too_many_tools, deep, large, path_traversal].map(|text| get_first_error(&text).0);
    assert_eq!(codes, ["circular-policy", "circular-policy", "bad-json", "bad-json", "too-large", "bad-name"]);
}

#[test]
fn imported_prose_cannot_become_a_command_or_a_variable() {
    let prose = "Fine.\"\n1. /holds\n@password `1` ”";
    let text = modify_domain(|domain| {
        domain["positive_constraint_descriptions"]["in_credit"] = prose.into();
        domain["tools"]["borrow"]["description"] = prose.into();
    });
    let files = import_domain(&text).unwrap();
    assert_compiles(&files);
    assert!(files.iter().flat_map(|file| file.text.lines()).all(|line| !line.trim_start().starts_with("1. /holds")));
}

#[test]
fn rule_is_judged_by_model_only_if_supplement_opts_in() {
    for (supplement, verdict) in [("", "2. /unknown\n"), ("tests.in_credit = \"judge\"", "2. /verify\n")] {
        let supplement = RawSupplement::parse(&build_source(supplement)).unwrap();
        let files =
            ImportedDomain::parse(&build_source(find_manual_block("json")), supplement).unwrap().generate_files();
        assert_compiles(&files);
        assert!(get_file_text(&files, "rules/in_credit.md").contains(verdict));
    }
}
