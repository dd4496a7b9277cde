//! Regression cases for features that no example workspace uses.

use std::fs;

use tramline_compiler::SourceFile;
use tramline_regression::{CaseSuite, RunnerOptions, render::terminal::TerminalRenderer};
use tramline_workspace::Workspace;

use crate::workspaces::{build_test_target, create_draft_workspace};

async fn assert_cases_pass(steps: &str, cases: &str) {
    assert_cases_pass_in(&create_draft_workspace(steps).1, cases).await;
}

async fn assert_cases_pass_in(workspace: &Workspace, cases: &str) {
    let suite = CaseSuite::parse(
        vec![SourceFile { path: "regression/one.txt".into(), text: cases.into() }],
        build_test_target(workspace),
    );
    let report = suite.run(build_test_target(workspace), &RunnerOptions::default(), |_| ()).await;
    assert!(
        report.has_passed(),
        "{}",
        TerminalRenderer { sources: &suite.sources, is_colored: false }.render_report(&report, 0)
    );
}

#[tokio::test]
async fn phone_number_from_model_is_validated_like_typed_input() {
    let cases = "Case: national
        Customer: begin
        Customer: not the old one but 020 7946 0123
          dispatch: answer
          intake: 02079460123
          answers: @phone: +442079460123
        Case: no such number
        Customer: begin
        Customer: not the old one but 1234567
          dispatch: answer
          intake: 1234567
          repairs: not understood";
    assert_cases_pass("1. \"Number?\"  /ask phone @phone", cases).await;
}

#[tokio::test]
async fn number_variable_can_be_used_in_duration() {
    let cases = "Case: whole
        Customer: begin
        Customer: 2
          says: Back on 16 March 2026.
        Case: part of a day
        Customer: begin
        Customer: 1.5
          hands off: does not make a whole length of time";
    assert_cases_pass(
        "1. \"Weeks?\"  /ask number @n\n2. /set @back to @today plus @n weeks\n   \"Back on @back.\"",
        cases,
    )
    .await;
}

#[tokio::test]
async fn time_of_day_condition_must_be_a_rule() {
    let cases = "Case: open\nClock: 2026-03-02 17:29\nCustomer: begin\n path: draft 1, 2\n\
                 Case: closed\nClock: 2026-03-02 17:30\nCustomer: begin\n path: draft 1 (if)";
    assert_cases_pass("1. If @now is 5:30 pm or later: /end\n2. \"Open.\"", cases).await;
    for (condition, is_rejected) in
        [("it is after 6pm", true), ("it is a Sunday", true), ("it is about order 6", false)]
    {
        let document = SourceFile { path: "one.md".into(), text: format!("1. If {condition}: \"Closed.\"") };
        assert_eq!(tramline_compiler::compile(None, &[document]).has_errors(), is_rejected, "{condition}");
    }
}

#[tokio::test]
async fn composed_and_decomposed_accents_are_equal() {
    let steps = "1. \"Onde?\"  /ask text @regia\u{303}o\n2. If @região is \"Sa\u{303}o Paulo\": /end\n3. \"Longe.\"";
    let build_case = |city| format!("Case: {city:?}\nCustomer: begin\nCustomer: {city}\n path: draft 2 (if)\n");
    assert_cases_pass(steps, &build_case("são paulo")).await;
    assert_cases_pass(steps, &build_case("sa\u{303}o paulo")).await;
}

#[tokio::test]
async fn correct_pin_removes_only_its_own_attempt() {
    let (directory, _) = create_draft_workspace("1. \"Hello\"");
    let identify_source = "Returns: @id\nAttempts: 3 per day\n\n1. \"PIN?\"  /ask secret @pin\n\
                    2. /read account for @pin -> @account\n3. If @account failed with wrong_pin: /goto step 1\n\
                    4. /set @id to @account.id";
    fs::write(directory.path().join("procedures/identify.md"), identify_source).unwrap();
    fs::write(
        directory.path().join("procedures/draft.md"),
        "Phrases: \"begin\"\n\n1. /call identify -> @account\n2. \"In.\"",
    )
    .unwrap();
    let cases = "Case: two wrong, one right, one wrong
        Given: account fails with wrong_pin
        Given: account for pin: 2468 returns id: A, code: 1, limit: 1
        Customer: begin
        Customer: 1111
        Customer: 2222
        Customer: 2468
          ends: completed
        Customer: begin
          waits: @pin
        Customer: 3333
          hands off: too many attempts";
    assert_cases_pass_in(&Workspace::load(directory.path()).unwrap(), cases).await;
}

#[tokio::test]
async fn long_confirmation_is_sent_in_full_with_buttons_last() {
    let lines: Vec<_> =
        (1..=200).map(|n| format!("{{name: Dish of the day number {n}, quantity: 1, price: 2}}")).collect();
    let says_lines: String = (1..=200).map(|n| format!("says: 1 x Dish of the day number {n}\n")).collect();
    let cases = format!(
        "Case: long\nGiven: orders returns {{id: A, item: B, total: 1, status: placed, at: now, gift: no, lines: [{}]}}\n\
         Customer: begin\n{says_lines}options: Yes, No\nwaits: confirmation",
        lines.join(", ")
    );
    assert_cases_pass("1. /read orders for @customer.phone -> @orders\n2. /write buy for @orders[1].lines", &cases)
        .await;
}
