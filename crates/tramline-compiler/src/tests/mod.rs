//! Tests of the compiler through its entry point.

mod diagnostics;
mod lowering;
mod normalization;

use super::*;

/// Compiles `main.md`, then each further document that follows a line such as `=== contact`.
fn compile_documents(text: &str) -> (CompileOutput, Vec<SourceFile>) {
    let catalog = SourceFile { path: "actions.toml".into(), text: include_str!("actions.toml").into() };
    let documents: Vec<SourceFile> = (format!("main\n{text}").split("\n=== "))
        .filter_map(|part| part.split_once('\n'))
        .map(|(name, text)| SourceFile { path: format!("{name}.md"), text: text.into() })
        .collect();
    (compile(Some(&catalog), &documents), documents)
}

fn render_diagnostics(text: &str) -> String {
    let (output, documents) = compile_documents(text);
    let get_source_text =
        |file: &str| documents.iter().find(|document| document.path == file).map_or("", |document| &document.text);
    output
        .diagnostics
        .iter()
        .map(|diagnostic| diagnostic.render(get_source_text(&diagnostic.file), false) + "\n")
        .collect()
}

fn compile_main(text: &str) -> CompiledProcedure {
    compile_documents(text)
        .0
        .procedures
        .remove("main")
        .unwrap_or_else(|| panic!("{text}\n{}", render_diagnostics(text)))
}

/// Yields the manual's examples that consist of a single document.
fn iter_single_document_examples() -> impl Iterator<Item = &'static str> {
    iter_manual_examples().filter(|text| !text.contains("\n=== "))
}

fn iter_manual_examples() -> impl Iterator<Item = &'static str> {
    let pages = [include_str!("../../../../docs/language.md"), include_str!("../../../../docs/time.md")];
    let blocks = pages.into_iter().flat_map(|page| page.split("```procedure\n").skip(1));
    blocks.filter_map(|block| block.split("```").next())
}

#[test]
fn manual_examples_compile_without_diagnostics() {
    assert!(iter_single_document_examples().count() >= 6);
    for text in iter_manual_examples() {
        assert_eq!(render_diagnostics(text), "", "{text}");
        compile_main(text);
    }
}

#[test]
fn mutated_document_compiles_or_reports_an_error() {
    let noise = [
        "\"",
        "`",
        "@",
        ":",
        "\n",
        "\n   ",
        " (",
        ")",
        "/",
        "->",
        "**",
        "[",
        "](",
        "é",
        "“",
        "\\",
        "\t",
        "<!--",
        "1.",
        "'",
        " and ",
        " or ",
        " where ",
        "If ",
        "Otherwise:",
        " /end",
        " /goto step 1",
        ",",
        "→",
        "_",
        "\r",
        "-",
        "9999999999999999999999",
    ];
    let originals: Vec<&str> = iter_single_document_examples().collect();
    let words: Vec<&str> = originals.iter().flat_map(|text| text.split_inclusive([' ', '\n'])).collect();
    let mut rng = fastrand::Rng::with_seed(7);
    let mut compiled_count = 0;
    let catalog = compile_documents("").0.catalog;
    for _ in 0..2000 {
        let mut text = originals[rng.usize(..originals.len())].to_owned();
        for _ in 0..rng.usize(1..5) {
            let start = text.floor_char_boundary(rng.usize(..=text.len()));
            let end = text.floor_char_boundary(start + [0, 0, 1, 5, 30][rng.usize(..5)]);
            let pool: &[&str] = if rng.bool() { &noise } else { &words };
            text.replace_range(start..end, pool[rng.usize(..pool.len())]);
        }
        let sources = [SourceFile { path: "main.md".into(), text }];
        let text = &sources[0].text;
        let (procedures, diagnostics) =
            std::panic::catch_unwind(|| link::link_documents(&catalog, &|_| true, &sources, None)).expect(text);
        assert_eq!(procedures.is_empty(), diagnostics.iter().any(Diagnostic::is_error), "{text}");
        for diagnostic in diagnostics {
            assert!(diagnostic.help.as_ref().is_some_and(|help| !help.is_empty()), "{diagnostic:?}\n{text}");
            assert!(diagnostic.render(text, false).contains(diagnostic.code));
        }
        compiled_count += procedures.len();
    }
    assert!(compiled_count > 100, "only {compiled_count} mutated documents compiled");
}

#[test]
fn accepts_input_at_limits_and_rejects_input_beyond() {
    let build_steps = |count: usize| "1. \"Hi\"\n".repeat(count);
    let build_branches = |count: usize| {
        let conditions: String = (1..=count).map(|depth| format!("{}If 1 is 1:\n", "  ".repeat(depth + 1))).collect();
        format!("1. \"Hi\"\n{conditions}{}/end", "  ".repeat(count + 2))
    };
    let build_calls =
        |count: usize| (1..=count).map(|n| format!("1. /call p{n}\n=== p{n}\n")).collect::<String>() + "1. /end";
    for text in [build_steps(5000), build_branches(20), build_calls(5)] {
        compile_main(&text);
    }
    let brackets = format!("1. If {}1 is 1:\n     /end", "(".repeat(2000));
    let line = format!("1. {}", "word ".repeat(4000));
    let values = format!("1. {}", "/set @n to 1\n   ".repeat(10_001));
    let sum = format!("1. /set @n to 1{}", " plus 1".repeat(2000));
    for text in [
        build_steps(5001),
        build_branches(21),
        "x".repeat(MAX_DOCUMENT_BYTES + 1),
        brackets,
        sum,
        line,
        values,
        build_calls(6),
        build_calls(500),
    ] {
        let codes: Vec<&str> =
            compile_documents(&text).0.diagnostics.iter().map(|diagnostic| diagnostic.code).collect();
        assert!(codes == ["too-large"] || codes == ["nested-too-deep"], "{codes:?}");
    }
}
