//! A document compiles to the same graph however it was typed, saved or pasted.

use super::{compile_main, iter_single_document_examples};

type SourceTransform = fn(&str) -> String;

fn map_lines(text: &str, transform: impl Fn(&str, &str) -> String) -> String {
    let transform_line =
        |line: &str| transform(&line[..line.len() - line.trim_start().len()], line.trim_start()) + "\n";
    text.lines().map(transform_line).collect()
}

fn to_curly_quotes(text: &str) -> String {
    let quotes = ["“", "”"].into_iter().cycle();
    let count = text.matches('"').count();
    text.split('"')
        .zip(quotes.take(count).chain([""]))
        .flat_map(|(part, quote)| [part, quote])
        .collect::<String>()
        .replace('\'', "’")
}

fn wrap_lines(text: &str, width: usize) -> String {
    map_lines(text, |indent, line| {
        let mut lines = vec![indent.to_owned()];
        for word in line.split_whitespace() {
            if lines.last().unwrap().len() + word.len() > width && !line.starts_with('#') {
                lines.push(format!("{indent}   "));
            }
            lines.last_mut().unwrap().push_str(&format!("{word} "));
        }
        lines.join("\n")
    })
}

const TRANSFORMS: [(&str, SourceTransform); 17] = [
    ("curly quotes", to_curly_quotes),
    ("arrows", |text| text.replace("->", "→")),
    ("dashes", |text| text.replace("->", "–>")),
    ("no-break spaces", |text| text.replace(' ', "\u{a0}")),
    ("zero-width spaces", |text| text.replace('@', "\u{200b}@").replace(':', ":\u{200b}")),
    ("CRLF and a byte-order mark", |text| format!("\u{feff}{}", text.replace('\n', "\r\n"))),
    ("blank lines", |text| text.replace('\n', "\n\n")),
    ("brackets after numbers", |text| {
        (1..10).fold(text.into(), |text, n| text.replace(&format!("\n{n}. "), &format!("\n{n}) ")))
    }),
    ("all ones", |text| (2..10).fold(text.into(), |text, n| text.replace(&format!("\n{n}. "), "\n1. "))),
    ("tabs", |text| map_lines(text, |indent, line| "\t".repeat(indent.len() / 2) + line)),
    ("wide indentation", |text| map_lines(text, |indent, line| indent.repeat(4) + line)),
    ("bullets", |text| {
        map_lines(text, |indent, line| format!("{indent}{}{line}", if indent.is_empty() { "" } else { "• " }))
    }),
    ("bold", |text| {
        let keywords = ["If", "Otherwise:", "Otherwise if", "When:", "Returns:", "/ask", "/end", "For each"];
        keywords.into_iter().fold(text.into(), |text, word| text.replace(word, &format!("**{word}**")))
    }),
    ("capitals", |text| {
        let words = [
            "If ",
            "Otherwise",
            "/ask pick",
            "/read orders for",
            "@order.status is not delivered",
            "@orders",
            "Phrases",
            " where ",
        ];
        words.into_iter().fold(text.into(), |text, word| text.replace(word, &word.to_uppercase()))
    }),
    ("escapes", |text| text.replace("->", "\\-\\>").replace("_", "\\_").replace("\n2.", "\n2\\.")),
    ("wrapped at 60", |text| wrap_lines(text, 60)),
    ("wrapped at 45", |text| wrap_lines(text, 45)),
];

#[test]
fn transformed_document_compiles_to_the_same_graph() {
    for original in iter_single_document_examples() {
        let graph = compile_main(original).graph;
        for (name, transform) in TRANSFORMS {
            assert_eq!(
                compile_main(&transform(original)).graph.to_canonical_json(),
                graph.to_canonical_json(),
                "{name}\n{}",
                transform(original)
            );
        }
    }
}

#[test]
fn notes_and_headings_change_lines_but_not_version() {
    let plain = compile_main("# Hi\n1. \"One\"\n2. \"Two\"");
    let annotated =
        compile_main("Hi\n\n> A note.\n1. \"One\" <!-- /end -->\n\n---\n## Later\n2. \"Two\"\n   > Another.");
    assert_eq!(plain.version, annotated.version);
    assert_eq!((plain.source_map.steps[&2].clone(), annotated.source_map.steps[&2].clone()), (3..4, 8..9));
    assert_ne!(plain.version, compile_main("# Hi\n1. \"One\"\n2. \"Too\"").version);
}
