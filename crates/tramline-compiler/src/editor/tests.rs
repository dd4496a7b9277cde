use tramline_types::model_call::ModelCallKind;

use super::{CursorQuery, ProcedureOutline, QuickFix};
use crate::{CompileOutput, Diagnostic, SourceFile, catalog, compile, link};

fn build_sources(text: &str) -> (SourceFile, [SourceFile; 1]) {
    let catalog = SourceFile { path: "actions.toml".into(), text: include_str!("../tests/actions.toml").into() };
    (catalog, [SourceFile { path: "main.md".into(), text: text.into() }])
}

fn compile_text(text: &str) -> CompileOutput {
    let (catalog, documents) = build_sources(text);
    compile(Some(&catalog), &documents)
}

fn list_variables_in_scope(text: &str, line: usize) -> Vec<String> {
    let (catalog, documents) = build_sources(text);
    let mut cursor = CursorQuery { procedure: "main".into(), line, variables: Vec::new() };
    link::link_documents(&catalog::parse_catalog(&catalog).0, &|_| true, &documents, Some(&mut cursor));
    cursor.variables.into_iter().skip(3).map(|variable| variable.name).collect()
}

#[test]
fn variable_is_in_scope_only_if_assigned_on_every_path() {
    let text =
        "1. \"More?\" /ask yes/no @more\n2. If @more:\n     \"What?\" /ask text @what\n     \"So @\"\n\n3. \"Bye @\"\n";
    assert_eq!(list_variables_in_scope(text, 1), [""; 0]);
    assert_eq!(list_variables_in_scope(text, 2), ["more"]);
    assert_eq!(list_variables_in_scope(text, 3), ["more"]);
    assert_eq!(list_variables_in_scope(text, 4), ["more", "what"]);
    assert_eq!(list_variables_in_scope(text, 5), ["more", "what"]);
    assert_eq!(list_variables_in_scope(text, 6), ["more"]);
}

#[test]
fn resolves_scope_on_incomplete_line() {
    let text =
        "1. /read orders for @customer.phone -> @orders\n2. For each @order in @orders:\n     /write refund for @\n";
    assert_eq!(list_variables_in_scope(text, 3), ["orders", "order"]);
}

#[test]
fn quick_fix_replaces_only_the_typo() {
    let valid_text = "Phrases: \"go\"\n\n1. /read orders for @customer.phone -> @orders\n\
        2. (choose order) \"Which café?\" /ask pick @order from @orders\n\
        3. If @order.status is delivered:\n     \"“Voilà” @order.total.amount\" /goto choose order\n";
    assert!(!compile_text(valid_text).has_errors());
    let typos = [
        ("Phrases:", "Phrase s:"),
        ("/read", "/raed"),
        ("orders for", "ordrs for"),
        ("from @orders", "from orders"),
        ("is delivered", "is deliverd"),
        ("@order.total.amount", "@odrer.total.amount"),
        ("@order.total.amount", "@order.totl.amount"),
        ("/goto choose order", "/goto chose order"),
    ];
    for (correct, misspelled) in typos {
        let text = valid_text.replace(correct, misspelled);
        let diagnostics = compile_text(&text).diagnostics;
        let build_fix = |diagnostic: &Diagnostic| {
            Some((diagnostic.line, QuickFix::from_diagnostic(diagnostic, text.lines().nth(diagnostic.line - 1)?)?))
        };
        let (line, fix) = diagnostics.iter().find_map(build_fix).expect(misspelled);
        let mut lines: Vec<Vec<char>> = text.split('\n').map(|line| line.chars().collect()).collect();
        lines[line - 1].splice(fix.column - 1..fix.column - 1 + fix.width, fix.text.chars());
        assert_eq!(lines.iter().map(String::from_iter).collect::<Vec<_>>().join("\n"), valid_text);
    }
}

#[test]
fn outline_lists_only_possible_model_calls() {
    let text = "1. \"Hello.\"\n2. Greet them warmly.\n3. \"Why?\" /ask text @why\n4. If @why is about damage:\n     /handoff\n";
    let procedures = compile_text(text).procedures;
    let outline = ProcedureOutline::new(&procedures["main"], &procedures);
    let calls: Vec<_> = outline.steps.iter().map(|step| step.model_calls.clone()).collect();
    assert_eq!(
        calls,
        [
            vec![],
            vec![ModelCallKind::Say],
            vec![ModelCallKind::Dispatch, ModelCallKind::Intake],
            vec![ModelCallKind::Judge]
        ]
    );
    let handoff = outline.nodes.iter().find(|node| node.line == Some(5)).unwrap();
    assert!(outline.edges.iter().all(|edge| edge.from != handoff.id));
    assert!(outline.edges.iter().any(|edge| edge.to == handoff.id && edge.line == Some(4)));
}
