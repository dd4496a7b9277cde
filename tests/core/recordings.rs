//! Records conversations on the real runtime, then replays them against drafts and exports them as cases.

use std::{fs, path::Path, process::Command, sync::Arc};

use tramline::wiring;
use tramline_compiler::{Diagnostic, SourceFile};
use tramline_engine::dialogue::InboundEvent;
use tramline_ports::LanguageModel;
use tramline_regression::{
    CaseSuite, RegressionError,
    case::{Case, CaseInput},
    export::export_case,
    harness::CaseHarness,
    replay::{Recording, ReplayVerdict, replay_recording},
    report::AssertionFailure,
    simulator::SimulatorGraphs,
    stubs::CaseStubs,
};
use tramline_runtime::{CustomerAddress, InboundSubmission};
use tramline_types::{
    message::{Customer, Message, MessageContent},
    trace::{TraceEvent, TurnTrace},
};
use tramline_workspace::Workspace;

use crate::workspaces::{build_test_target, create_draft_workspace, list_bundled_workspaces};

const STEPS: &str = r#"1. "PIN?"  /ask secret @pin
   /read account for @pin -> @account
2. /read orders for @customer.phone -> @orders
   "Which?"  /ask pick @order from @orders
3. If @order.total is over 100:
     /handoff large
   Otherwise if @order.status is placed:
     "It has not left yet."
4. "Where do you live?"  /ask text @address
   "Email?"  /ask email @email
5. If @address is abroad:
     "That takes longer."
6. /write refund for @order, @address -> @refund
7. "Done: @refund.id.""#;

const CASE: &str = "Case: one
Phone: +447911123456
Name: Hope Okonkwo
Given: account returns id: ACC-77120, code: 8642, limit: 10
Given: orders returns
  | id       | item          | total | status | at       | gift | lines | note                    |
  | ORD-5521 | Walnut rocker | 80    | placed | in 1 day | no   | []    | Leave with Mrs Zielinski |
  | ORD-5522 | Teak stool    | 20    | placed | in 1 day | no   | []    |                         |
Given: refund returns id: RF-90817
Customer: Hope Okonkwo here, ring 07911 123456 or write to hope.o@postbox.example about Quarry Lane
  dispatch: small talk
Customer: begin
Customer: 8642
Tap: Walnut rocker
Customer: 14 Quarry Lane, Harrogate HG1 4QP
Customer: hope.o@postbox.example
  judge: yes
Later: 5 minutes
Tap: Yes
  waits: nothing
";

#[derive(Debug, thiserror::Error)]
enum RecordingError {
    #[error("line {line}: {source}")]
    FailedTurn { line: usize, source: RegressionError },
    #[error("line {}: {}", .0.line, .0.message)]
    InvalidCase(Box<Diagnostic>),
    #[error("missing stub: {0:?}")]
    MissingStub(Box<AssertionFailure>),
    #[error("nothing to export")]
    NothingToExport,
    #[error("the path diverged")]
    PathDiverged,
    #[error("{source}\n{case_text}")]
    ExportedCase { source: Box<Self>, case_text: String },
}

fn parse_case(text: &str, workspace: &Workspace) -> Case {
    CaseSuite::parse(
        vec![SourceFile { path: "regression/one.txt".into(), text: text.into() }],
        build_test_target(workspace),
    )
    .cases
    .remove(0)
}

/// Runs `case` and returns its recording. Fails if the case makes a call for which it has no stub.
async fn record_case(case: &Case, workspace: &Workspace) -> Result<Recording, RecordingError> {
    let stubs = CaseStubs::new(&workspace.settings.business, &case.setup, None);
    let model = case.setup.has_model.then(|| stubs.clone() as Arc<dyn LanguageModel>);
    let mut harness = CaseHarness::open(build_test_target(workspace), &case.setup, stubs.clone(), model).await.unwrap();
    for case_turn in &case.turns {
        stubs.begin_turn(case_turn);
        harness
            .run_turn(&case_turn.inputs)
            .await
            .map_err(|source| RecordingError::FailedTurn { line: case_turn.line, source })?;
        if let Some(failure) = stubs.end_turn().missing.into_iter().next() {
            return Err(RecordingError::MissingStub(Box::new(failure)));
        }
    }
    Ok(Recording::load(harness.runtime.store(), harness.runtime.channels(), &harness.id, 1000).await.unwrap())
}

async fn record_draft(steps: &str, text: &str) -> (Recording, Workspace) {
    let (_directory, workspace) = create_draft_workspace(steps);
    let case = parse_case(text, &workspace);
    assert_eq!(case.diagnostics, []);
    (record_case(&case, &workspace).await.unwrap(), workspace)
}

fn replay_in_workspace(recording: &Recording, workspace: &Workspace) -> ReplayVerdict {
    replay_recording(
        recording,
        build_test_target(workspace),
        &SimulatorGraphs::new(&workspace.settings.business, workspace.compiled.procedures.values()),
    )
}

fn format_verdict(verdict: ReplayVerdict) -> String {
    match verdict {
        ReplayVerdict::Same => "same".into(),
        ReplayVerdict::CannotReplay { turn, reason } => format!("turn {turn}: {reason}"),
        ReplayVerdict::Differs(divergence) => {
            format!(
                "turn {}, line {}: {} / {}",
                divergence.turn,
                divergence.line.unwrap_or(0),
                divergence.recorded,
                divergence.draft
            )
        }
    }
}

#[tokio::test]
async fn replay_reports_divergence_and_ignores_rewording() {
    let (recording, _) = record_draft(STEPS, CASE).await;
    let edits = [
        ("It has not left yet.", "Still here.", "same"),
        ("over 100", "over 90", "same"),
        ("is placed", "is placed or shipped", "same"),
        ("7. \"Done", "7. \"Thanks.\"\n8. \"Done", "same"),
        (
            "over 100",
            "over 50",
            "turn 4, line 7: takes the branch \"@order.status is placed\" / takes the branch \"@order.total is over 50\"",
        ),
        ("is placed", "is shipped", "turn 4, line 9: takes the branch \"@order.status is placed\" / asks for @address"),
        ("from @orders", "from @orders where total is under 50", "turn 4, line 5: offers \"Walnut rocker\""),
        (
            "@order, @address",
            "@order, @email",
            "turn 7, line 15: writes refund with order.id: ORD-5521, reason: \"14 Quarry",
        ),
        (
            "   \"Email?\"",
            "   /read sizes -> @sizes\n   \"Email?\"",
            "turn 5: the draft reads sizes, which was not read then",
        ),
        ("is abroad", "is on an island", "turn 6: the draft asks the model whether @address is on an island"),
        ("   /read account", "   If `pin.len() < 4`: /stop\n   /read account", "turn 3: code reads a secret"),
        ("\n2. ", "\n   If @pin is not @account.code: /stop\n2. ", "same"),
    ];
    for (old, new, expected) in edits {
        let verdict =
            format_verdict(replay_in_workspace(&recording, &create_draft_workspace(&STEPS.replacen(old, new, 1)).1));
        assert!(verdict.starts_with(expected), "with {new}: {verdict}");
    }
}

#[tokio::test]
async fn history_starting_mid_run_cannot_be_replayed_or_exported() {
    let (mut recording, workspace) = record_draft(STEPS, CASE).await;
    recording.turns.drain(..3);
    assert_eq!(
        format_verdict(replay_in_workspace(&recording, &workspace)),
        "turn 1: its stored history starts in the middle of a run"
    );
    assert_eq!(export_case(&recording.turns, &recording.customer, build_test_target(&workspace)), None);
}

/// Returns the arms, writes and run endings in `turns`.
fn collect_path(turns: &[TurnTrace]) -> Vec<String> {
    let describe_event = |event: &TraceEvent| match event {
        TraceEvent::Arm { .. } | TraceEvent::Ended { .. } => Some(format!("{event:?}")),
        TraceEvent::Wrote(call) => Some(call.action.clone()),
        _ => None,
    };
    turns.iter().flat_map(|turn| &turn.events).filter_map(describe_event).collect()
}

/// Exports `recording` as a case, runs that case, and checks that it follows the same path.
async fn check_export_round_trip(recording: &Recording, workspace: &Workspace) -> Result<(), RecordingError> {
    let text = export_case(&recording.turns, &recording.customer, build_test_target(workspace))
        .ok_or(RecordingError::NothingToExport)?;
    assert!(
        parse_case(&text, workspace).diagnostics.iter().any(|diagnostic| diagnostic.message.ends_with("is left blank")),
        "{text}"
    );
    let completed_case = parse_case(
        &text.replace("path:\n", "never says: zzz\n").replace("  writes:\n", "").replace("  waits:\n", ""),
        workspace,
    );
    check_same_path(&completed_case, recording, workspace)
        .await
        .map_err(|error| RecordingError::ExportedCase { source: Box::new(error), case_text: text })
}

async fn check_same_path(case: &Case, original: &Recording, workspace: &Workspace) -> Result<(), RecordingError> {
    if let Some(diagnostic) = case.diagnostics.first() {
        return Err(RecordingError::InvalidCase(Box::new(diagnostic.clone())));
    }
    let recording = record_case(case, workspace).await?;
    if collect_path(&recording.turns) == collect_path(&original.turns) {
        Ok(())
    } else {
        Err(RecordingError::PathDiverged)
    }
}

#[tokio::test]
async fn exported_case_is_anonymized_and_follows_same_path() {
    let (recording, workspace) = record_draft(STEPS, CASE).await;
    let text =
        export_case(&recording.turns, &recording.customer, build_test_target(&workspace)).unwrap().to_lowercase();
    let personal_words = "hope okonkwo 7911 123456 postbox quarry lane harrogate hg1 4qp 8642 \
                          77120 5521 5522 90817 walnut teak zielinski";
    for word in personal_words.split(' ') {
        assert!(!text.contains(word), "{word} is in:\n{text}");
    }
    check_export_round_trip(&recording, &workspace).await.unwrap_or_else(|error| panic!("{error}"));
}

#[tokio::test]
async fn bundled_cases_replay_identically_and_mostly_round_trip() {
    let mut case_count = 0;
    let mut divergent_replays = Vec::new();
    let mut failed_exports = Vec::new();
    for directory in list_bundled_workspaces() {
        let workspace = Workspace::load(&directory).unwrap();
        for case in CaseSuite::load(&directory, build_test_target(&workspace)).cases {
            // A conversation that is idle for this long is deleted from the store.
            let is_long_idle = |input: &CaseInput| match input {
                CaseInput::AdvanceClock(period) => period.to_duration().as_hours() >= 90 * 24,
                _ => false,
            };
            if case.turns.iter().flat_map(|turn| &turn.inputs).any(is_long_idle) {
                continue;
            }
            let recording = record_case(&case, &workspace).await.unwrap();
            let verdict = format_verdict(replay_in_workspace(&recording, &workspace));
            if verdict != "same" && !verdict.contains("secret") && !verdict.contains("skill") {
                divergent_replays.push(format!("{}: {verdict}", case.name));
            }
            if let Err(error) = check_export_round_trip(&recording, &workspace).await {
                failed_exports.push(format!("=== {}: {error}", case.name));
            }
            case_count += 1;
        }
    }
    println!("{}\n{} of {case_count} exported cases diverged", failed_exports.join("\n"), failed_exports.len());
    assert_eq!(divergent_replays, Vec::<String>::new());
    // A pseudonym is not always parsed like the words that it replaces.
    assert!(case_count > 40 && failed_exports.len() * 10 <= case_count);
}

#[tokio::test]
async fn secret_is_masked_after_run_timeout_or_staff_takeover() {
    for intervening_lines in ["Later: 3 days", "Staff: Hello.\nLater: 2 hours"] {
        let (recording, _) = record_draft(
            STEPS,
            &format!("Case: late\nCustomer: begin\n{intervening_lines}\nCustomer: 8642\n  calls: none"),
        )
        .await;
        let trace = serde_json::to_string(&recording.turns.last().unwrap().events).unwrap();
        assert!(trace.contains("••••") && !trace.contains("8642"), "{trace}");
    }
}

struct CliOutput {
    exit_code: i32,
    /// Stdout, followed by stderr.
    text: String,
}

fn run_cli(directory: &Path, arguments: &[&str]) -> CliOutput {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tramline"));
    let output = command.args(arguments).arg("--dir").arg(directory).env_remove("TRAMLINE_STORE").output().unwrap();
    CliOutput {
        exit_code: output.status.code().unwrap(),
        text: String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    }
}

#[tokio::test]
async fn cli_replays_and_exports_stored_conversations() {
    let (directory, workspace) =
        create_draft_workspace("1. \"N?\"  /ask number @n\n2. If @n is over 5:\n     \"Many.\"");
    let store =
        tramline_runtime::open_store(&workspace.get_store_url(), &workspace.settings.business.limits).await.unwrap();
    let runtime = wiring::configure_runtime(&workspace).unwrap().build(store);
    let channel = tramline_channels::chat::PROFILE.id;
    runtime.publish_compiled(&workspace.compiled.procedures).await.unwrap();
    for (id, answer) in [("early", "4"), ("late", "9")] {
        let customer = Customer { id: Some(id.into()), ..Customer::default() };
        let address = CustomerAddress { channel, number: String::new(), customer: customer.clone() };
        let conversation = runtime.resolve_conversation(&address, None).await.unwrap();
        for text in ["begin", answer] {
            let event = InboundEvent::Message(Message {
                from: customer.clone(),
                sent_at: None,
                content: MessageContent::Text(text.into()),
            });
            runtime
                .receive_events(
                    &conversation,
                    channel,
                    vec![InboundSubmission { id: text.into(), event, delivery_failure: None }],
                )
                .await
                .unwrap();
            runtime.wait_until_idle().await;
        }
    }
    let directory = directory.path();
    let document = directory.join("procedures/draft.md");
    let CliOutput { exit_code, text } = run_cli(directory, &["replay"]);
    assert_eq!(exit_code, 0);
    assert_eq!(text, "Of 2 conversations: 2 the same way, 0 another way, 0 that cannot be replayed.\n");
    fs::write(&document, fs::read_to_string(&document).unwrap().replace("over 5", "over 3")).unwrap();
    let CliOutput { exit_code, text } = run_cli(directory, &["replay"]);
    assert!(exit_code == 1 && text.contains("procedures/draft.md:4  2. If @n is over 3:"), "{text}");
    let CliOutput { exit_code, text } = run_cli(directory, &["replay", "--last", "1", "--json"]);
    assert!(exit_code == 0 && text.matches("\"verdict\": \"same\"").count() == 1, "{text}");

    assert_eq!(run_cli(directory, &["test", "--export", "nobody"]).exit_code, 1);
    assert_eq!(run_cli(directory, &["test", "--export", "late"]).exit_code, 0);
    assert!(
        fs::read_to_string(directory.join("regression/exported/case-1.txt"))
            .unwrap()
            .contains("Customer: 9\n  path:\n")
    );
    let CliOutput { exit_code, text } = run_cli(directory, &["test"]);
    assert!(exit_code == 1 && text.contains("left blank"), "{text}");
}
