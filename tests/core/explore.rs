//! `tramline test --explore` reaches every reachable goal, and reports unreached goals and stuck runs.

use std::{fs, process::Command};

use tramline_engine::dialogue::DialogueInput;
use tramline_regression::{
    explore::{ExplorationDiagnostic, ExplorationReport, explore_workspace},
    simulator::{InvariantChecker, InvariantViolation, Simulator, SimulatorGraphs, build_tap, sample_default_value},
};
use tramline_types::{
    graph::ActionOutcome,
    message::{Customer, MessageContent},
    value::{Value, ValueType, json},
};
use tramline_workspace::Workspace;

use crate::workspaces::{create_draft_workspace, list_bundled_workspaces};

fn explore_steps(steps: &str) -> ExplorationReport {
    let (_directory, workspace) = create_draft_workspace(steps);
    explore_workspace(&workspace.compiled, &workspace.settings.business)
}

fn list_lines_and_messages(diagnostics: &[ExplorationDiagnostic]) -> Vec<(usize, &str)> {
    diagnostics.iter().map(|diagnostic| (diagnostic.line, diagnostic.message.as_str())).collect()
}

#[test]
fn reaches_every_goal_in_bundled_workspaces() {
    for directory in list_bundled_workspaces() {
        let workspace = Workspace::load(&directory).unwrap();
        let report = explore_workspace(&workspace.compiled, &workspace.settings.business);
        assert!(
            report.goal_count > 0 && report.reached_count == report.goal_count,
            "{}: {:#?}",
            directory.display(),
            report.unreached
        );
        assert_eq!(report.failures, []);
    }
}

#[test]
fn reaches_deeply_guarded_branch_deterministically() {
    let steps = r#"1. /read orders for @customer.phone -> @orders
   If @orders.count is not 7: /end
2. /set @order to @orders[3]
   If @order.total is not 1234.56: /end
3. If @order.item is not "Blue kettle": /end
4. If @order.due is missing: /end
5. If @order.due is not @today minus 90 days: /end
6. "Code?"  /ask text @code
   If @code is not @order.id: /end
7. "How many?"  /ask number @n from 400 to 500
   If `n != 451`: /end
8. "When?"  /ask time @at
   If @at is after 17:00 and @at is before 17:02:
     /write book for @n"#;
    let report = explore_steps(steps);
    assert_eq!(list_lines_and_messages(&report.unreached), []);
    assert_eq!(report, explore_steps(steps));
}

#[test]
fn reports_unreachable_goal_at_its_line() {
    let report = explore_steps(
        "1. \"N?\"  /ask number @n from 1 to 5\n2. If @n is over 9:\n     /read sizes -> @sizes\n3. \"Bye\"",
    );
    let expected = [(4, "the branch \"@n is over 9\""), (5, "sizes succeeding"), (5, "sizes being unavailable")];
    assert_eq!(list_lines_and_messages(&report.unreached), expected);
    assert_eq!(report.goal_count - report.reached_count, 3);
    assert_eq!(report.failures.len(), 0);
}

#[test]
fn reports_implicit_handoff() {
    let report = explore_steps("1. /read sizes -> @sizes\n2. \"First: @sizes[1]\"\n3. /handoff");
    assert_eq!(
        list_lines_and_messages(&report.handoffs),
        [(4, "a person takes over because @sizes[1] has no value to show in draft")]
    );
    assert!(report.handoffs[0].conversation.contains(&"sizes: []".to_owned()));
}

#[test]
fn explores_uncalled_procedure_with_generated_inputs() {
    let (directory, _) = create_draft_workspace("1. \"Hello\"");
    fs::write(directory.path().join("procedures/spare.md"), "Needs: @n (number)\n\n1. If @n is 77:\n     \"Yes\"\n")
        .unwrap();
    let workspace = Workspace::load(directory.path()).unwrap();
    let report = explore_workspace(&workspace.compiled, &workspace.settings.business);
    assert_eq!(report.reached_count, 3);
    assert_eq!(report.goal_count, 3);
}

#[test]
fn inescapable_loop_fails_the_command() {
    let (directory, _) =
        create_draft_workspace("1. \"N?\"  /ask number @n from 1 to 5\n2. If @n is under 9: /goto step 1");
    let output = Command::new(env!("CARGO_BIN_EXE_tramline"))
        .args(["test", "--explore", "--dir"])
        .arg(directory.path())
        .output()
        .unwrap();
    let stdout = String::from_utf8(output.stdout).unwrap();
    assert!(
        stdout.contains("error: the run got stuck") && stdout.contains("procedures/draft.md:3  1. \"N?\""),
        "{stdout}"
    );
    assert_eq!(output.status.code(), Some(1));
}

#[test]
fn write_without_observed_confirmation_is_a_violation() {
    let (_directory, workspace) = create_draft_workspace("1. /write book for 2");
    let graphs = SimulatorGraphs::new(&workspace.settings.business, workspace.compiled.procedures.values());
    let mut simulator = Simulator::new(&graphs, Customer::default(), Default::default());
    let mut checker = InvariantChecker::default();
    let respond_with_success =
        |_: &mut Simulator, _: &_| DialogueInput::ActionOutcome(ActionOutcome::Done(Value::MISSING));
    let request = vec![simulator.build_envelope(MessageContent::Text("begin".into()))];
    assert_eq!(checker.run_turn(&mut simulator, request, respond_with_success).1, Ok(()));
    let confirmation = vec![simulator.build_envelope(build_tap(&simulator.options[0]))];
    let unobserved_result =
        InvariantChecker::default().run_turn(&mut simulator.clone(), confirmation.clone(), respond_with_success);
    assert_eq!(unobserved_result.1, Err(InvariantViolation::Unconfirmed("book".into())));
    assert_eq!(checker.run_turn(&mut simulator, confirmation, respond_with_success).1, Ok(()));
}

#[test]
fn default_sample_matches_type_and_has_no_missing_values() {
    let (_directory, workspace) = create_draft_workspace("1. \"Hello\"");
    let business = &workspace.settings.business;
    let types = &workspace.compiled.catalog.types;
    let value_type = ValueType::List(Box::new(ValueType::Record("order".into())));
    let value = sample_default_value("orders", &value_type, types, business, "2030-01-01T12:00:00Z".parse().unwrap());
    let json = json::encode_typed(&value, &value_type, types).unwrap();
    let context = json::DecodeContext { types, currency: &business.currency, zone: &business.zone };
    assert_eq!(json::decode_value(&json, &value_type, &context), Ok(value));
    assert!(json[1]["parcel"]["slot"].is_string() && !json.to_string().contains("null"), "{json}");
}
