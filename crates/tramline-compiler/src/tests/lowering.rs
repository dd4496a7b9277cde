//! Tests of the graphs that documents are lowered to.

use tramline_types::{
    graph::{ArmCondition, Expr, Node, Op, Predicate},
    value::{Value, ValueType},
};

use super::{compile_documents, compile_main, render_diagnostics};
use crate::ConditionKind;

const PARAMETERS_HEADER: &str =
    "Needs: @order, @orders (list of order), @slot, @n (number), @day (date), @more (yes/no), @note (text)\n";

fn compile_ops(text: &str) -> Vec<Op> {
    let nodes = compile_main(text).graph.nodes.clone();
    nodes.into_iter().flat_map(|node| if let Node::Instruction { ops, .. } = node { ops } else { Vec::new() }).collect()
}

fn format_expr(expr: &Expr) -> String {
    match expr {
        Expr::Literal(Value::Number(number)) => number.to_string(),
        Expr::Literal(Value::Text(text)) => format!("{text:?}"),
        Expr::Literal(Value::Duration(period)) => period.to_string(),
        Expr::Literal(other) => format!("{other:?}"),
        Expr::Path(path) => path.to_string(),
        Expr::Arithmetic { left, op, right } => format!("({} {op:?} {})", format_expr(left), format_expr(right)),
        Expr::Filter { list, predicate: filter } => format!("{}[{}]", format_expr(list), format_predicate(filter)),
        Expr::Each { list, value: projection } => format!("each({}, {})", format_expr(list), format_expr(projection)),
        Expr::Count(list) => format!("count({})", format_expr(list)),
        Expr::Sum { list, .. } => format!("sum({})", format_expr(list)),
        other => format!("{other:?}"),
    }
}

fn format_predicate(predicate: &Predicate) -> String {
    let join_predicates = |predicates: &[Predicate], separator| {
        format!("({})", predicates.iter().map(format_predicate).collect::<Vec<_>>().join(separator))
    };
    match predicate {
        Predicate::All(predicates) => join_predicates(predicates, " & "),
        Predicate::Any(predicates) => join_predicates(predicates, " | "),
        Predicate::Not(predicate) => format!("!{}", format_predicate(predicate)),
        Predicate::Compare { left, op, right } => format!("{} {op:?} {}", format_expr(left), format_expr(right)),
        Predicate::Exists(expr) => format!("exists({})", format_expr(expr)),
        Predicate::Empty(expr) => format!("empty({})", format_expr(expr)),
        other => format!("{other:?}"),
    }
}

#[test]
fn rules_lower_to_expected_predicates() {
    for (source_text, expected) in [
        ("@order.total is not over 1,200.50", "order.total AtMost 1200.5"),
        ("@n >= 3 and not @more", "(n AtLeast 3 & more IsNot YesNo(true))"),
        ("@n is between 1 and 5 or @more", "((n AtLeast 1 & n AtMost 5) | more Is YesNo(true))"),
        ("(@n is 1 or @n is 2) and @more is no", "((n Is 1 | n Is 2) & more Is YesNo(false))"),
        ("(@n plus 1) times 2 is under 9", "((n Plus 1) Times 2) Under 9"),
        ("@order.status is not Placed or shipped", "(order.status IsNot \"placed\" & order.status IsNot \"shipped\")"),
        ("@n is 3 or more and @n is not 9 or less", "(n AtLeast 3 & n Over 9)"),
        ("@n is less than or equal to 3", "n AtMost 3"),
        ("@day is more than @n weeks away", "day Over (today Plus (P7D Times n))"),
        ("@now is after 5:30 pm", "now Over Time(17:30:00)"),
        ("@n is one of 1, 2 or 3", "(n Is 1 | n Is 2 | n Is 3)"),
        ("@note is 0042", "note Is \"0042\""),
        ("@note does not contain \"a: b\"", "note Lacks \"a: b\""),
        ("@order is not in @orders", "orders Lacks order"),
        ("@day is within the last 90 days", "(day AtLeast (today Minus P90D) & day AtMost today)"),
        ("@day is within the next week", "(day AtLeast today & day AtMost (today Plus P7D))"),
        ("@day is more than 3 days ago", "day Under (today Minus P3D)"),
        ("@day is at most 1 month ago", "day AtLeast (today Minus P1M)"),
        ("@slot.starts is less than 24 hours away", "slot.starts Under (now Plus PT86400S)"),
        ("@day minus @today is over 3 days", "(day Minus today) Over P3D"),
        ("days between today and @day is 2, then", "((day Minus today) Divide P1D) Is 2"),
        ("@day is not on a Saturday or Sunday", "(day IsNot \"saturday\" & day IsNot \"sunday\")"),
        ("@order.total is over €20", "order.total Over Money(Money { amount: 20, currency: \"EUR\" })"),
        ("@day is before 2030-12-31", "day Under Date(2030-12-31)"),
        ("@order.delivered_date is missing", "!exists(order.delivered_date)"),
        ("@orders where status is placed is empty", "empty(orders[#item.status Is \"placed\"])"),
        (
            "count of @orders where total > 5 and status is placed is over 2 and @more",
            "(count(orders[(#item.total Over 5 & #item.status Is \"placed\")]) Over 2 & more Is YesNo(true))",
        ),
        (
            "sum of total in @orders is over 5% of @order.total",
            "sum(each(orders, #item.total)) Over (order.total Times (5 Divide 100))",
        ),
    ] {
        let graph = compile_main(&format!("{PARAMETERS_HEADER}1. If {source_text}:\n     /end")).graph;
        let Node::Condition { arms, .. } = &graph.nodes[0] else { panic!("{source_text}") };
        let ArmCondition::Rule(predicate) = &arms[0].condition else { panic!("{source_text} is a sentence") };
        assert_eq!(format_predicate(predicate), expected);
    }
}

#[test]
fn conditions_are_classified_as_rule_code_or_judged() {
    let arms = ["@n is 1", "`n > 1`", "@note is about damage", "@order.status is what they expected", "they are upset"];
    let text = format!("{PARAMETERS_HEADER}1. If {}: /end", arms.join(": /end\n   Otherwise if "));
    let actual: Vec<_> =
        compile_main(&text).list_conditions().into_iter().map(|condition| (condition.line, condition.kind)).collect();
    let judged = ConditionKind::Judged;
    assert_eq!(actual, [(2, ConditionKind::Rule), (3, ConditionKind::Code), (4, judged), (5, judged), (6, judged)]);
}

#[test]
fn text_other_than_markup_and_variables_is_preserved() {
    for (source_text, expected_text, placeholder_count) in [
        ("**Bold** *it* ~~no~~ _@n_", "*Bold* _it_ ~no~ _@n_", 1),
        ("2*3*4 snake_case and/or 1 / 2", "2*3*4 snake_case and/or 1 / 2", 0),
        (
            "help@shop.example \\@shop https://x.example/@shop/a*b*/end",
            "help@shop.example @shop https://x.example/@shop/a*b*/end",
            0,
        ),
        ("[Track it](https://x.example/@order.id)", "Track it (https://x.example/@order.id)", 1),
        ("\"Reply \"yes\" or type /end.\"", "Reply \"yes\" or type /end.", 0),
        ("\"A 12\" pizza.\" \"For @n.\"", "A 12\" pizza. For @n.", 1),
        ("Thanks for\n   waiting, @note.", "Thanks for waiting, @note.", 1),
    ] {
        let [Op::Say(text)] = &compile_ops(&format!("{PARAMETERS_HEADER}1. {source_text}"))[..] else {
            panic!("{source_text}")
        };
        assert_eq!(
            (text.template.to_string().as_str(), text.template.iter_placeholders().count()),
            (expected_text, placeholder_count)
        );
    }
}

#[test]
fn only_the_last_line_of_text_is_the_question() {
    let [Op::Say(greeting), Op::Ask(ask)] = &compile_ops("1. \"Hello.\"\n   \"Which day?\"\n   /ask date @day")[..]
    else {
        panic!()
    };
    assert_eq!([greeting, &ask.question[0]].map(|text| text.template.to_string()), ["Hello.", "Which day?"]);
}

#[test]
fn action_handles_only_tested_outcomes() {
    let text = "Needs: @slot
1. /write book for @slot -> @first
2. /write book for @slot -> @first and /write cancel for @slot -> @gone
3. If @first failed with taken or @gone was declined: /end";
    let [Op::Write(single), Op::Write(group)] = &compile_ops(text)[..] else { panic!() };
    assert_eq!(single[0].handled_outcomes, Default::default());
    let handled_outcomes = group.iter().map(|write| {
        (write.handled_outcomes.any_failure, write.handled_outcomes.errors.len(), write.handled_outcomes.declined)
    });
    assert_eq!(handled_outcomes.collect::<Vec<_>>(), [(false, 1, true), (false, 0, true)]);
}

#[test]
fn checked_value_can_be_used_without_diagnostics() {
    for steps in [
        "1. If @order.delivered_date is known and @order.delivered_date is before @today:\n     /write refund for @order, \"x\"",
        "1. If @order.delivered_date is missing: /end\n2. \"@order.delivered_date\"",
        "1. \"Day?\" /ask date @d or I don't know\n2. If @d is not known: /end\n3. \"@d\"",
        "1. /goto step 3\n2. \"@late\" /end\n3. /set @late to 1 /goto step 2",
        "1. /read menu -> @m\n2. If @m failed or @m is empty: /end\n3. \"@m[1].name\"",
        "1. /set @sum to 0\n   For each @o in @orders:\n     /add @o.total to @sum\n   \"@sum.amount\"",
    ] {
        assert_eq!(render_diagnostics(&format!("{PARAMETERS_HEADER}{steps}")), "");
    }
}

#[test]
fn graph_includes_only_used_definitions_and_pins_callee_versions() {
    let build_workspace = |question: &str| {
        format!(
            "1. /read menu -> @menu\n2. /call Ask-More for @menu.count -> @more\n=== ask more\nNeeds: @dishes\nReturns: @more\n1. \"{question}\" /ask yes/no @more"
        )
    };
    let procedures = compile_documents(&build_workspace("More?")).0.procedures;
    let main = &procedures["main"];
    let callee = &procedures["ask_more"];
    assert_eq!(main.graph.actions.keys().chain(main.graph.types.keys()).collect::<Vec<_>>(), ["menu", "dish"]);
    assert_eq!(callee.graph.parameters, [("dishes".into(), ValueType::Number)]);
    assert_eq!(main.graph.calls["ask_more"], callee.version);
    assert_ne!(compile_main(&build_workspace("Any more?")).version, main.version);
}

#[test]
fn prose_resembling_syntax_produces_no_diagnostics() {
    for step in [
        "Read our terms, or write to us with @note.",
        "Ask for the manager.",
        "\"To leave at any time, send /stop\"",
        "When @order.item arrives: check it for damage.",
        "For orders placed in @note: no refunds.",
        "When @order.item is ready: we call you.",
        "If @order.delivered_date exists: \"@order.delivered_date\"",
        "If @note mentions more than 2 faults: /end",
        "If the order is a gift: /end",
    ] {
        assert_eq!(render_diagnostics(&format!("{PARAMETERS_HEADER}1. {step}")), "");
    }
}

#[test]
fn unapplied_write_leaves_earlier_reads_fresh() {
    let text = "1. /read slots -> @slots\n2. \"Which?\" /ask pick @slot from @slots\n3. /write book for @slot -> @booking\n\
                4. If @booking failed with taken or @booking was declined: /goto step 2";
    assert_eq!(render_diagnostics(text), "");
}
