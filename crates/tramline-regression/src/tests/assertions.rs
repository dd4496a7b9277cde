use super::{RESERVE_CASE, SuiteFixture, build_altered_fixture};
use crate::report::CaseReportStatus;

#[tokio::test]
async fn wrong_expectation_fails_at_its_own_line() {
    SuiteFixture::with_cases(RESERVE_CASE).assert_passes().await;
    for (old, new) in [
        ("path: 1", "path: 1, 2"),
        ("2 (otherwise)", "2 (if)"),
        ("2 (otherwise)", "2"),
        ("3, quantity 1", "3"),
        ("reads: plants", "reads: none"),
        ("reads: plants", "starts: quantity"),
        ("Which plant?", "Which tree?"),
        ("Fern, Palm", "Palm, Fern"),
        ("@plant at", "@count at"),
        ("at reserve 1", "at reserve 2"),
        ("@plant at reserve 1", "nothing"),
        ("@plant: P1", "@plant: P2"),
        ("@plant: P1", "none"),
        ("replies: 1", "replies: none"),
        ("calls: 2", "calls: none"),
        ("repairs: none", "repairs: menu"),
        ("repairs: none", "hands off: dear"),
        ("repairs: none", "writes: reserve with plant.id: P1, count: 2"),
        ("repairs: none", "judge: no"),
        ("P1, count: 2", "P1, count: 3"),
        ("P1, count: 2", "P1"),
        ("Sold out", "ticket"),
        ("ends: completed", "ends: declined"),
        ("ends: completed", "ends: quantity completed"),
        ("Tap: Fern", "Tap: Oak"),
        ("Tap: Fern", "Tap earlier: Fern"),
    ] {
        let (fixture, line) = build_altered_fixture(old, new);
        let (report, output) = fixture.run_suite().await;
        assert_eq!(report.cases[0].status, CaseReportStatus::Failed, "{new}\n{output}");
        let failed_line = report.cases[0].runs[0].failures[0].line;
        // A second `starts:` is merged into the first, and reported at its line.
        assert_eq!(failed_line, if new.starts_with("starts") { 3 } else { line }, "{new}\n{output}");
    }
}

#[tokio::test]
async fn missing_stub_or_expectation_is_named_in_failure() {
    for (old, new, expected_message) in [
        ("writes: reserve with plant.id: P1, count: 2", "", "this turn lists no write"),
        ("intake: 2", "", "intake was asked about \"a brace would do\""),
        ("says: 12.50", "says: A fine choice", "a model may reword unquoted text"),
    ] {
        let (report, output) = build_altered_fixture(old, new).0.run_suite().await;
        assert!(!report.has_passed() && output.contains(expected_message), "{output}");
    }
    let fixture_without_stubs =
        SuiteFixture::with_files(&[("regression/setup.txt", ""), ("regression/cases.txt", RESERVE_CASE)]);
    assert!(fixture_without_stubs.run_suite().await.1.contains("no `Given: plants returns ...` line fits"));
}

#[tokio::test]
async fn path_mismatch_renders_side_by_side_with_source_lines() {
    let (_, output) = build_altered_fixture("2 (otherwise)", "2 (if)").0.run_suite().await;
    let row = output.lines().find(|line| line.starts_with("    !")).unwrap();
    let normalized_row = row.split_whitespace().collect::<Vec<_>>().join(" ");
    assert_eq!(normalized_row, "! reserve.md:5 if @plant.price is over 100 | reserve.md:7 otherwise");
}

#[tokio::test]
async fn coverage_counts_only_asserted_paths_in_passing_cases() {
    let list_uncovered = |report: crate::SuiteReport| {
        report.coverage.iter_uncovered().map(|(_, point)| point.text.clone()).collect::<Vec<_>>()
    };
    let arms = ["step 2 (if @plant.price is over 100)", "step 5 (if @ticket failed with sold_out)"];
    assert_eq!(list_uncovered(SuiteFixture::with_cases(RESERVE_CASE).assert_passes().await), arms);
    assert!(
        list_uncovered(build_altered_fixture("path: 5-6", "").0.assert_passes().await).contains(&"step 6".to_owned())
    );
    assert!(
        list_uncovered(build_altered_fixture("ends: completed", "ends: none").0.run_suite().await.0)
            .contains(&"step 1".to_owned())
    );
}

#[tokio::test]
async fn timers_fire_on_time_and_case_continues_after_history_expires() {
    let cases = "Case: Held, then forgotten
Customer: reserve
Tap: Palm
Later: 23 hours 59 minutes
  waits: person
Later: 1 minute
  waits: nothing
Later: 1 year
  replies: none
Customer: reserve
  path: reserve 1";
    SuiteFixture::with_cases(cases).assert_passes().await;
}

#[tokio::test]
async fn yes_to_undelivered_confirmation_is_not_counted() {
    let cases = "Case: Lost
Customer: reserve
Tap: Fern
Customer: 2
  delivery: fails
Customer: yes
  repairs: uncounted yes
Customer: yes
  writes: reserve with plant.id: P1, count: 2";
    SuiteFixture::with_cases(cases).assert_passes().await;
}

#[tokio::test]
async fn nearest_setup_applies_only_within_its_directory() {
    let build_options_case = |titles: &str| format!("Case: Offer\nCustomer: reserve\noptions: {titles}");
    let build_plants_stub = |name: &str| {
        format!(
            "Given: plants returns [{{id: 1, name: {name}, price: 1, size: small}}, {{id: 2, name: Yew, price: 1, size: small}}]\n"
        )
    };
    let files = [
        ("regression/a/setup.txt", build_plants_stub("Ash")),
        ("regression/a/deep/cases.txt", build_options_case("Ash, Yew")),
        ("regression/a/own.txt", [build_plants_stub("Box"), build_options_case("Box, Yew")].concat()),
        ("regression/ab/cases.txt", build_options_case("Fern, Palm")),
    ];
    let report =
        SuiteFixture::with_files(&files.each_ref().map(|(path, text)| (*path, text.as_str()))).assert_passes().await;
    assert_eq!(report.cases.len(), 3);
}
