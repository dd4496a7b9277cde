//! Tests of policy enforcement on actions, and of the lifetime of evidence.

use tramline_types::graph::Policy;

use super::*;

const PAY_PROCEDURE: &str = "1. /write pay for \"ann\", 60";

#[test]
fn policy_is_checked_before_confirmation_without_duplicate_reads() {
    let mut fixture = PolicyFixture::new(PAY_PROCEDURE);
    assert_eq!(fixture.log_in(), RunStopPoint::Confirmation);
    assert_eq!(fixture.confirm_writes(), COMPLETED);
    assert_eq!(fixture.calls, ["pin_matches", "balance", "pay"]);
    fixture.assert_audit_balanced();

    let mut fixture = PolicyFixture::new(PAY_PROCEDURE);
    fixture.balance = 59;
    assert_eq!((fixture.log_in(), fixture.calls.join(" ")), (REFUSED, "pin_matches balance".into()));
}

#[test]
fn write_is_refused_if_balance_drops_before_confirmation() {
    let mut fixture = PolicyFixture::new(PAY_PROCEDURE);
    fixture.log_in();
    fixture.advance_clock(3);
    fixture.balance = 10;
    assert_eq!(fixture.confirm_writes(), REFUSED);
    assert!(!fixture.calls.contains(&"pay".into()));
    fixture.assert_audit_balanced();
}

#[test]
fn write_is_refused_after_time_based_policy_expires() {
    let mut fixture = PolicyFixture::new(PAY_PROCEDURE);
    fixture.advance_clock(299);
    assert_eq!(fixture.log_in(), RunStopPoint::Confirmation);
    fixture.advance_clock(1);
    assert_eq!((fixture.confirm_writes(), fixture.list_messages()), (REFUSED, vec!["We are closed."]));
}

#[test]
fn expired_login_repeats_login_and_confirmation() {
    let mut fixture = PolicyFixture::new(PAY_PROCEDURE);
    fixture.log_in();
    fixture.advance_clock(11);
    assert_eq!(fixture.confirm_writes(), RunStopPoint::Question("PIN?".into()));
    assert_eq!(fixture.calls, ["pin_matches", "balance"], "the balance was read again without a login");
    assert_eq!(fixture.enter_pin(PIN), RunStopPoint::Confirmation);
    assert_eq!(fixture.confirm_writes(), COMPLETED);
    assert_eq!(fixture.calls[2..], ["pin_matches", "balance", "pay"]);
    fixture.assert_audit_balanced();
}

#[test]
fn login_is_remembered_across_runs_per_account() {
    let mut fixture = PolicyFixture::new("1. /read balance for \"ann\"\n2. /read balance for \"bob\"");
    assert_eq!(fixture.log_in(), RunStopPoint::Question("PIN?".into()));
    assert_eq!(fixture.enter_pin(PIN), COMPLETED);
    fixture.run = start_main_run(&fixture.compiled);
    assert_eq!(fixture.run_until_stop(), COMPLETED);
    fixture.advance_clock(10);
    fixture.run = start_main_run(&fixture.compiled);
    assert_eq!(fixture.run_until_stop(), RunStopPoint::Question("PIN?".into()));
}

#[test]
fn evidence_is_reused_until_write_or_expiry() {
    let require = "/require on for \"a\"";
    let main_source =
        format!("1. {require}\n2. {require}\n3. /write touch\n4. {require}\n5. \"?\" /ask yes/no @x\n6. {require}");
    for (minutes, expected_calls) in [(1, "a touch a"), (3, "a touch a a")] {
        let mut fixture = PolicyFixture::new(&main_source);
        fixture.set_flags(&[("a", true)]);
        fixture.run_until_stop();
        fixture.advance_clock(minutes);
        assert_eq!(
            (fixture.answer_question(Value::YesNo(true)), fixture.calls.join(" ")),
            (COMPLETED, expected_calls.into())
        );
    }
}

#[test]
fn stale_result_is_rechecked_without_repeating_questions() {
    for (is_still_on, expected_stop) in [(true, COMPLETED), (false, REFUSED)] {
        let mut fixture = PolicyFixture::new("1. /require on for \"a\" and adult");
        fixture.set_flags(&[("a", true)]);
        fixture.run_until_stop();
        fixture.advance_clock(5);
        fixture.set_flags(&[("a", is_still_on)]);
        assert_eq!(
            (fixture.answer_question(Value::YesNo(true)), fixture.calls.join(" ")),
            (expected_stop, "a a".into())
        );
    }
}

#[test]
fn retry_of_unmet_requirement_repeats_questions() {
    let mut fixture =
        PolicyFixture::new("1. /require adult -> @ok\n2. If @ok failed:\n     \"Again?\" /ask yes/no @x  /goto step 1");
    fixture.run_until_stop();
    fixture.answer_question(Value::YesNo(false));
    assert_eq!(fixture.answer_question(Value::YesNo(true)), RunStopPoint::Question("Over 18?".into()));
    assert_eq!(fixture.answer_question(Value::YesNo(true)), COMPLETED);
}

#[test]
fn unlinked_graph_cannot_bypass_policy() {
    let mut fixture = PolicyFixture::new(PAY_PROCEDURE);
    let main_graph = Arc::make_mut(&mut fixture.compiled.procedures.get_mut("main").unwrap().graph);
    main_graph.calls.clear();
    assert_eq!(
        fixture.run_until_stop(),
        RunStopPoint::Question("PIN?".into()),
        "the policy must be resolved from the action, not from graph.calls"
    );

    let main_graph = Arc::make_mut(&mut fixture.compiled.procedures.get_mut("main").unwrap().graph);
    Arc::make_mut(main_graph.actions.get_mut("pay").unwrap()).policy =
        Some(Policy { text: String::new(), version: None });
    fixture.run = start_main_run(&fixture.compiled);
    assert!(matches!(fixture.with_context(Run::advance), Err(RunError::Internal(_))));
}

#[test]
fn stored_run_with_unchecked_inputs_makes_no_call() {
    let mut fixture = PolicyFixture::new(PAY_PROCEDURE);
    fixture.log_in();
    fixture.with_context(|run, context| run.confirm_writes(AnswerMethod::Tap, context.base.now, context)).unwrap();
    assert!(matches!(fixture.with_context(Run::advance), Ok(RunEffect::Write(_))));
    let mut stored = serde_json::to_value(&fixture.run).unwrap();
    stored["pause"]["writing"]["writes"][0]["inputs"]["user"] = serde_json::json!({ "text": "bob" });
    fixture.run = serde_json::from_value(stored).unwrap();
    assert!(matches!(fixture.with_context(Run::advance), Err(RunError::Internal(_))));
}

#[test]
fn policy_runs_standalone_with_action_inputs() {
    for (amount, expected_stop) in [(100, COMPLETED), (101, REFUSED)] {
        let mut fixture = PolicyFixture::new(PAY_PROCEDURE);
        let policy = fixture.compiled.get_policy("pay").unwrap();
        let inputs = [("user".into(), Value::from_text("ann")), ("amount".into(), Value::Number(amount.into()))];
        fixture.run = Run::new("run".into(), &policy.graph, policy.version.clone(), inputs.into());
        assert_eq!(fixture.log_in(), expected_stop);
    }
}

#[test]
fn rule_is_not_remembered_for_record_with_different_secret() {
    let mut fixture = PolicyFixture::new(
        "1. \"Card PIN?\"  /ask secret @pin\n/set @card to a card with id: \"1\", pin: @pin\n2. /require unlocked for @card\n\
         === unlocked\nRule: So.\nRefusal: \"No.\"\nNeeds: @card (card)\nRemember: 1 hour\n\
         1. /read pin_matches for @card.id, @card.pin -> @matches\n2. /verify @matches",
    );
    fixture.run_until_stop();
    assert_eq!(fixture.enter_pin(PIN), COMPLETED);
    fixture.run = start_main_run(&fixture.compiled);
    fixture.run_until_stop();
    assert_eq!(fixture.enter_pin("0000"), REFUSED);
}
