use tramline_types::graph::{Node, Op};

use crate::{CompileOutput, SourceFile};

fn compile_knowledge(text: &str) -> CompileOutput {
    let mut output = CompileOutput::default();
    output.add_knowledge(&[SourceFile { path: "knowledge/About us.md".into(), text: text.into() }]);
    output
}

fn format_answer(output: &CompileOutput, name: &str) -> Vec<String> {
    let Node::Instruction { ops, .. } = &output.procedures[name].graph.nodes[0] else { return Vec::new() };
    let format_op = |op: &Op| match op {
        Op::Say(text) => text.template.to_string(),
        Op::Attach(attach) => format!("<{}>", attach.url),
        other => format!("{other:?}"),
    };
    ops.iter().map(format_op).collect()
}

const FILE: &str = "We mend bikes.\n\n# Visiting\n\n## When are you *open*?\n\nPhrases: \"hours\", \"closing time\"\n\n\
    > Ask the manager before you change this.\n\n**Weekdays** 9 to 5\nSaturday 10 to 2\n\n\
    1. Ring\n   - twice\n2. Wait\n\n| Day | Until |\n|---|---|\n| Sunday | Closed |\n\n\
    See [the map](https://shop.example/map) or <help@shop.example>.\n\n## Parking\n\nHere:\n\n![A map](https://shop.example/p.png)\n";

#[test]
fn each_heading_with_text_becomes_a_section_in_chat_markup() {
    let output = compile_knowledge(FILE);
    assert_eq!(output.diagnostics, []);
    let names = ["knowledge/about_us", "knowledge/parking", "knowledge/when_are_you_open"];
    assert_eq!(Vec::from_iter(output.procedures.keys()), names);
    let hours = "*Weekdays* 9 to 5\nSaturday 10 to 2\n\n1. Ring\n  - twice\n2. Wait\n\nDay | Until\nSunday | Closed\n\n\
        See the map (https://shop.example/map) or help@shop.example.";
    assert_eq!(format_answer(&output, names[2]), [hours]);
    assert_eq!(output.procedures[names[2]].graph.phrases, ["hours", "closing time"]);
    assert_eq!(output.procedures[names[2]].get_step_line(1), 5);
    assert_eq!(format_answer(&output, names[1]), ["Here:", "<https://shop.example/p.png>"]);
}

#[test]
fn file_encoding_and_formatting_do_not_change_versions() {
    let list_versions = |text: &str| {
        Vec::from_iter(compile_knowledge(text).procedures.into_values().map(|procedure| procedure.version))
    };
    let saved = format!(
        "\u{feff}{}",
        FILE.replace('\n', "\r\n").replace("\"hours\"", "“hours”").replace("Phrases:", "**Phrases:**")
    );
    assert_eq!(list_versions(&saved), list_versions(FILE));
}

#[test]
fn each_error_is_reported_at_its_heading() {
    let build_long_section = |word_count: usize| format!("# A\n{}", "word ".repeat(word_count));
    let cases = [
        ("# Hours\nNine.\n\n# hours?\nTen.", "duplicate-name", 4),
        ("# Hours\nPhrases: \"open\"\n\n> Nine.", "no-answer", 1),
        ("# Map\n![](map.png)", "bad-address", 1),
        ("# ?\nNine.", "bad-heading", 1),
        (&build_long_section(1000), "long-answer", 1),
        (&build_long_section(4000), "too-large", 1),
    ];
    for (text, code, line) in cases {
        assert_eq!(
            Vec::from_iter(
                compile_knowledge(text).diagnostics.iter().map(|diagnostic| (diagnostic.code, diagnostic.line))
            ),
            [(code, line)]
        );
    }
}
