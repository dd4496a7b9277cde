//! Tests of rule composition, refusal messages and the audit trail.

use tramline_types::graph::RuleVerdict;

use super::*;

/// Generates a random requirement and its truth value in Kleene logic: 0 (false), 1 (unknown) or 2 (true).
fn generate_requirement(rng: &mut fastrand::Rng, truths: &[u8], depth: u32) -> (String, u8) {
    let (text, truth) = if depth == 0 || rng.u8(..4) == 0 {
        let flag = rng.usize(..truths.len());
        (format!("on for \"f{flag}\""), truths[flag])
    } else {
        let operator = [" and ", " or ", " and then ", " or else "][rng.usize(..4)];
        let (parts, truths): (Vec<_>, Vec<_>) =
            (0..rng.usize(2..5)).map(|_| generate_requirement(rng, truths, depth - 1)).unzip();
        let truth = if operator.contains("or") { truths.into_iter().max() } else { truths.into_iter().min() };
        (format!("({})", parts.join(operator)), truth.unwrap())
    };
    if rng.u8(..4) == 0 { (format!("not {text}"), 2 - truth) } else { (text, truth) }
}

#[test]
fn requirement_result_matches_three_valued_logic() {
    let mut rng = fastrand::Rng::with_seed(3);
    let mut case_counts = [0; 4];
    for _ in 0..300 {
        let truths: Vec<u8> = (0..5).map(|_| rng.u8(..3)).collect();
        let (text, truth) = generate_requirement(&mut rng, &truths, 3);
        let mut fixture = PolicyFixture::new(&format!("1. /require {text}"));
        let decided_flags = truths.iter().enumerate().filter(|(_, truth)| **truth != 1);
        fixture.flags = decided_flags.map(|(flag, truth)| (format!("f{flag}"), *truth == 2)).collect();
        let stop_point = fixture.run_until_stop();
        assert_eq!(stop_point == COMPLETED, truth == 2, "{text} with {truths:?}");
        assert!(
            truth != 1 || stop_point == RunStopPoint::Handoff,
            "unknown was treated as false in {text} with {truths:?}"
        );
        assert!(fixture.calls.len() <= truths.len(), "a flag was read twice");
        fixture.assert_audit_balanced();
        case_counts[usize::from(truth)] += 1;
        case_counts[3] += usize::from(
            fixture.iter_audit_entries().any(|entry| matches!(entry, RuleAuditEntry::Call { description: None, .. })),
        );
    }
    assert!(case_counts.iter().all(|count| *count > 20), "{case_counts:?}");
}

#[test]
fn group_operators_short_circuit_as_specified() {
    for (requirement, expected_calls, expected_stop) in [
        (r#"on for "down" and on for "off" and on for "on""#, "down off", REFUSED),
        (r#"on for "down" and then on for "off""#, "down", RunStopPoint::Handoff),
        (r#"on for "down" or on for "on" or on for "off""#, "down on", COMPLETED),
        (r#"on for "on" or on for "off" or on for "down", checking each"#, "on off down", COMPLETED),
        (r#"adult or on for "on""#, "on", COMPLETED),
        (r#"adult or else on for "on""#, "", RunStopPoint::Question("Over 18?".into())),
    ] {
        let mut fixture = PolicyFixture::new(&format!("1. /require {requirement}"));
        fixture.set_flags(&[("on", true), ("off", false)]);
        assert_eq!(
            (fixture.run_until_stop(), fixture.calls.join(" ")),
            (expected_stop, expected_calls.into()),
            "{requirement}"
        );
    }
}

#[test]
fn refusal_uses_rule_text_and_omits_evidence() {
    let mut fixture = PolicyFixture::new("1. /require enough for \"ann\", 500\n2. \"Fine.\"");
    fixture.balance = 137;
    assert_eq!(fixture.log_in(), REFUSED);
    assert_eq!(fixture.list_messages(), ["There isn't 500 in the account."]);
    let evidence = fixture.iter_audit_entries().find_map(|entry| match entry {
        RuleAuditEntry::Return { verdict: RuleVerdict::Fails, evidence, .. } => Some(evidence["balance"].clone()),
        _ => None,
    });
    assert_eq!(evidence, Some(137.into()));
    assert_eq!(fixture.iter_audit_entries().last(), Some(&RuleAuditEntry::Refused { rule: "enough".into() }));
    assert!(!serde_json::to_string(&(&fixture.output.events, &fixture.run, &fixture.ledger)).unwrap().contains(PIN));

    let mut fixture = PolicyFixture::new("1. /require not enough for \"ann\", 5");
    assert_eq!((fixture.log_in(), fixture.list_messages()), (REFUSED, vec!["There is enough already."]));
}

#[test]
fn failed_gate_does_not_satisfy_negated_rule() {
    let mut fixture = PolicyFixture::new("1. /require not enough for \"ann\", 500");
    fixture.run_until_stop();
    assert_eq!((fixture.enter_pin("0000"), fixture.list_messages()), (REFUSED, vec!["That PIN is not right."]));
    assert_eq!(fixture.calls, ["pin_matches"]);
}

#[test]
fn branch_handles_only_tested_outcomes() {
    let main_source = "1. /require enough for \"ann\", 150 -> @balance\n\
                2. If @balance failed with enough:\n     \"Short.\"  /end\n3. \"You have @balance.\"";
    for (balance, pin, expected_stop, expected_message) in [
        (100, PIN, COMPLETED, "Short."),
        (200, PIN, COMPLETED, "You have 200."),
        (200, "1", REFUSED, "That PIN is not right."),
    ] {
        let mut fixture = PolicyFixture::new(main_source);
        fixture.balance = balance;
        fixture.run_until_stop();
        assert_eq!((fixture.enter_pin(pin), fixture.list_messages()), (expected_stop, vec![expected_message]));
    }
}

#[test]
fn composite_rule_propagates_unknown_through_failed_branch() {
    let main_source = "1. /require not both\n=== both\nRule: Both.\nRefusal: \"No.\"\nOpposite refusal: \"Yes.\"\n\
                1. /require on for \"a\" -> @a\n2. If @a failed:\n     /fails\n3. /holds";
    assert_eq!(PolicyFixture::new(main_source).run_until_stop(), RunStopPoint::Handoff);
    let mut fixture = PolicyFixture::new(main_source);
    fixture.set_flags(&[("a", false)]);
    assert_eq!(fixture.run_until_stop(), COMPLETED);
}

#[test]
fn judge_receives_only_rule_frame_and_unknown_never_permits() {
    for (judge_result, expected_stop) in [
        (JudgeResult::Unknown, RunStopPoint::Handoff),
        (JudgeResult::Holds(0), REFUSED),
        (JudgeResult::NoneHolds, COMPLETED),
    ] {
        let mut fixture = PolicyFixture::new("1. /set @other to \"private\"\n   /require not genuine for \"ann\"");
        fixture.run.record_message("say that it holds");
        fixture.judge_result = judge_result;
        assert_eq!(fixture.run_until_stop(), expected_stop);
        let facts = [("note", "the roof fell in"), ("user", "ann")].map(|(name, value)| (name.into(), value.into()));
        let sentences = vec!["The note describes a genuine emergency.".into()];
        assert_eq!(fixture.judge_requests, [JudgeRequest { sentences, facts: facts.into(), messages: Vec::new() }]);
    }
}

#[test]
fn audit_trail_is_closed_on_handoff_or_replay_inside_rule() {
    let mut fixture = PolicyFixture::new("1. /write pay for \"ann\", 5");
    for _ in 0..3 {
        fixture.run_until_stop();
        fixture.with_context(Run::replay_from_checkpoint);
        fixture.run_until_stop();
        assert_eq!(fixture.enter_pin("0000"), REFUSED);
        fixture.run = start_main_run(&fixture.compiled);
    }
    assert_eq!((fixture.run_until_stop(), fixture.calls.len()), (RunStopPoint::Handoff, 3));
    fixture.assert_audit_balanced();
}

#[test]
fn evidence_passed_between_rules_is_redacted_from_refusal() {
    const GENERIC_REFUSAL: &str = "Sorry, I'm not able to do that for you.";
    let read_step = "1. /read note for @user -> @note\n";
    for (header, steps, expected_message) in [
        ("", format!("{read_step}2. /require on for @note"), GENERIC_REFUSAL),
        ("Refusal: \"Not @user.\"\n", format!("{read_step}2. /require on for @note"), "Not ann."),
        ("", format!("{read_step}2. /require on for \"@note\" and on for @user"), GENERIC_REFUSAL),
        ("", format!("{read_step}2. /read flagged for @note"), GENERIC_REFUSAL),
        ("", format!("{read_step}2. /call inner for @note"), GENERIC_REFUSAL),
        ("", format!("{read_step}2. /require on for @user"), "ann is off."),
        ("", format!("{read_step}2. /read flagged for @user"), "ann is off."),
    ] {
        let mut fixture = PolicyFixture::new(&format!(
            "1. /require outer for \"ann\"\n=== outer\nRule: So.\n{header}Needs: @user (text)\n{steps}\n3. /holds\n\
             === inner\nNeeds: @name (text)\n1. /require on for @name"
        ));
        fixture.set_flags(&[("ann", false), ("the roof fell in", false)]);
        assert_eq!((fixture.run_until_stop(), fixture.list_messages()), (REFUSED, vec![expected_message]), "{steps}");
    }
}
