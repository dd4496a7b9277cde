//! Pins the hashes and keys that the interpreter stores. See `tests/fixtures/format-1/README.md`.

use std::collections::BTreeMap;

use jiff::tz::TimeZone;
use serde_json::json;
use tramline_compiler::{SourceFile, compile};
use tramline_types::{
    business::{BusinessProfile, Limits},
    graph::ActionOutcome,
    language::LanguageRegistry,
    message::Customer,
    model_call::JudgeResult,
    trace::AnswerMethod,
    value::{Fields, Value},
};

use super::{Ledger, Run, RunContext, RunContextMut, RunEffect, RunError, TurnOutput, compute_fingerprint};

macro_rules! include_fixture {
    ($path:literal) => {
        include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/fixtures/format-1/", $path))
    };
}

#[test]
fn value_fingerprints_are_stable() {
    let cases: Vec<(Value, u64)> =
        include_fixture!("value_fingerprints.jsonl").lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(!cases.is_empty());
    for (value, expected) in cases {
        assert_eq!(compute_fingerprint(&value), expected, "{value:?}");
    }
}

/// Supplies a fixed response to `effect`.
fn respond_to_effect(effect: RunEffect, run: &mut Run, context: &mut RunContextMut) -> Result<(), RunError> {
    match effect {
        RunEffect::Read(call) | RunEffect::Write(call) => {
            let outcome = match call.action.name.as_str() {
                "items" => call.decode_outcome(&json!([{ "id": "A1", "name": "Fern" }]), "USD", &TimeZone::UTC),
                "stock" => ActionOutcome::Done(Value::Number(12.into())),
                _ if call.key.is_some() && call.build_payload().get("amount") != Some(&json!(7)) => {
                    ActionOutcome::Done(Value::MISSING)
                }
                _ => ActionOutcome::Failed { error: Some("unavailable".into()), reason: "status 503".into() },
            };
            run.apply_outcome(outcome, context).map(drop)
        }
        RunEffect::AwaitCustomer => {
            let Some(question) = run.get_open_question(&context.base)? else {
                return run.confirm_writes(AnswerMethod::Tap, context.base.now, context).map(drop);
            };
            let value = match question.variable.as_str() {
                "chosen" => question.get_selected_value(&[0]).unwrap(),
                "purpose" | "nickname" => Value::from_text(&question.variable),
                _ => Value::YesNo(true),
            };
            run.apply_answer(&question, value, AnswerMethod::Code, context)
        }
        RunEffect::Judge(_) => run.apply_judge_result(JudgeResult::Holds(0), context).map(drop),
        RunEffect::Wait if run.frame.variables.contains_key("payment") => {
            run.apply_event(&json!({ "reference": "nickname" }), context)
        }
        RunEffect::Wait => run.apply_timeout(context).map(drop),
        other => panic!("unexpected effect: {other:?}"),
    }
}

/// Covers location, dependency, judge request, read and evidence fingerprints, dedupe keys and idempotency keys.
#[test]
fn run_states_are_stable() {
    let create_source = |path: &str, text: &str| SourceFile { path: path.into(), text: text.into() };
    let catalog = create_source("actions.toml", include_fixture!("procedures/actions.toml"));
    let documents = [
        create_source("main.md", include_fixture!("procedures/main.md")),
        create_source("greet.md", include_fixture!("procedures/greet.md")),
        create_source("in_stock.md", include_fixture!("procedures/in_stock.md")),
    ];
    let compiled = compile(Some(&catalog), &documents);
    let business = BusinessProfile {
        hours: Default::default(),
        staff_template: None,
        name: String::new(),
        voice: String::new(),
        zone: TimeZone::UTC,
        currency: "USD".into(),
        languages: LanguageRegistry::new("en", Some(&[]), &BTreeMap::new()).unwrap(),
        limits: Limits::default(),
    };
    let base = RunContext {
        business: &business,
        language: business.languages.get(None),
        graphs: &compiled,
        customer: &Customer::default(),
        now: "2030-01-07T12:00:00Z".parse().unwrap(),
    };
    let mut context = RunContextMut { base, ledger: &mut Ledger::default(), output: &mut TurnOutput::default() };
    let main = &compiled.procedures["main"];
    let mut run = Run::new("run".into(), &main.graph, main.version.clone(), Fields::new());
    for (line_number, expected) in (1..).zip(include_fixture!("run_states.jsonl").lines()) {
        let effect = run.advance(&mut context).unwrap();
        let actual = serde_json::to_string(&(&run, &context.ledger)).unwrap();
        assert_eq!(actual, expected, "run_states.jsonl:{line_number}");
        respond_to_effect(effect, &mut run, &mut context).unwrap();
    }
    assert!(matches!(run.advance(&mut context), Ok(RunEffect::Ended(_))));
}
