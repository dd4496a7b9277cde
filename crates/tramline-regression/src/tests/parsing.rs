use serde_json::json;
use tramline_compiler::SourceFile;

use super::{RESERVE_CASE, SETUP, SuiteFixture, build_altered_fixture};
use crate::{
    CaseSuite,
    case::CaseSetup,
    literal::{self, CaseLiteral, DateContext},
    report::CaseReportStatus,
};

#[test]
fn unknown_name_reports_line_and_suggestion() {
    for (old, new, message, help) in [
        ("path: 5-6", "path: 5-7", "reserve has no step 7", "last step is 6"),
        ("book it", "bok it", "no step of reserve named `bok it`", "`book it`"),
        ("quantity 1", "quantty 1", "no procedure `quantty`", "`quantity`"),
        ("(otherwise)", "(otherwise if)", "has no arm `otherwise if`", "`(if @plant.price is over 100)`"),
        ("path: 1", "path: 1 (if)", "has no arms", "brackets"),
        ("reads: plants", "reads: plnts", "no action `plnts`", "`plants`"),
        ("reads: plants", "reads: reserve", "writes", "`writes:`"),
        ("count: 2", "cont: 2", "named `cont`", "`count`"),
        ("@plant: P1", "@plnt: P1", "no question for `plnt`", "`plant`"),
        ("repairs: none", "repairs: old opton", "no repair", "`old option`"),
        ("ends: completed", "ends: complete", "no ending", "`completed`"),
        ("dispatch: answer", "dispatch: start reserv", "no procedure", "`reserve`"),
        ("calls: 2", "judge: is angry", "no judged test", "`yes`"),
        ("calls: 2", "Given: reserve fails with soldout", "no error of reserve", "`sold_out`"),
        ("calls: 2", "Given: reserve for plant.idd: P1 is down", "no input", "`plant.id`"),
        ("calls: 2", "Given: plants returns id: 1, nam: Fig", "no field `nam`", "`name`"),
        ("calls: 2", "Given: plants returns size: smal", "does not declare `smal`", "`small`"),
        ("calls: 2", "Given: plants returns id: 1, name: Fig, size: small", "price should be money", ""),
        ("@plant: P1", "Dr. Fern", "`Dr. Fern` is not `name: value`", ""),
        ("calls: 2", "cals: 2", "keyword", "`calls:`"),
        ("calls: 2", "calls:", "left blank", "`calls: none`"),
        ("calls: 2", "Model: none", "too late", "first message"),
        ("Tap: Yes", "Later: soon", "not a length of time", ""),
    ] {
        let (fixture, line) = build_altered_fixture(old, new);
        let diagnostic = fixture.suite.cases[0].diagnostics.first().unwrap_or_else(|| panic!("{new} was accepted"));
        assert_eq!((&*diagnostic.file, diagnostic.line), ("regression/cases.txt", line), "{diagnostic:?}");
        assert!(diagnostic.message.contains(message), "{diagnostic:?}");
        assert!(diagnostic.help.as_deref().unwrap_or_default().contains(help), "{diagnostic:?}");
    }
}

#[tokio::test]
async fn malformed_cases_fail_while_valid_cases_run() {
    let cases = format!("Case: Idle\nCustomer: reserve\nCase: Broken\nCustomer reserve\n{RESERVE_CASE}{RESERVE_CASE}");
    let (report, output) = SuiteFixture::with_cases(&cases).run_suite().await;
    let statuses: Vec<CaseReportStatus> = report.cases.iter().map(|case| case.status).collect();
    assert_eq!(
        statuses,
        [
            CaseReportStatus::Malformed,
            CaseReportStatus::Malformed,
            CaseReportStatus::Passed,
            CaseReportStatus::Malformed
        ]
    );
    assert!(output.contains("this case expects nothing") && output.contains("has the same name"), "{output}");
}

#[tokio::test]
async fn file_without_runnable_cases_fails_suite() {
    for (path, text) in
        [("regression/more.md", RESERVE_CASE), ("regression/more.txt", "Customer: hi"), ("regression/more.txt", "")]
    {
        let (report, output) =
            SuiteFixture::with_files(&[("regression/cases.txt", RESERVE_CASE), (path, text)]).run_suite().await;
        assert_eq!((report.has_passed(), report.count_cases(CaseReportStatus::Passed)), (false, 1), "{output}");
        assert_eq!(report.diagnostics[0].file, path);
    }
}

#[tokio::test]
async fn parses_case_with_word_processor_formatting() {
    let apply_word_processor_changes = |text: &str| {
        let text = text.replace("\"Which plant?\"", "“Which plant?”").replace("5-6", "5–6").replace(": ", ":\u{a0}");
        let text = text.replace("path", "PATH").replace("quantity", "Quantity").replace("plants", "Plants");
        format!("\u{feff}{}", text.replace("\n  ", "\n\t").replace('\n', " \r\n"))
    };
    SuiteFixture::with_files(&[
        ("regression/setup.txt", &apply_word_processor_changes(SETUP)),
        ("regression/Cases.TXT", &apply_word_processor_changes(RESERVE_CASE)),
    ])
    .assert_passes()
    .await;
}

#[test]
fn literal_matches_only_equivalent_value() {
    let date_context = DateContext { start: CaseSetup::default().clock, zone: jiff::tz::TimeZone::UTC };
    for (literal_text, matching, non_matching) in [
        ("£34.50", json!(34.5), json!(34.51)),
        ("007", json!("007"), json!("7")),
        ("9:00", json!("09:00:00"), json!("21:00:00")),
        ("2 days ago", json!("2026-02-28"), json!("2026-03-04")),
        ("2026-03-02 11:00", json!("2026-03-02T11:00:00Z"), json!("2026-03-02T10:00:00Z")),
        ("no", json!(false), json!(null)),
        ("nothing", json!(null), json!("nothing")),
        ("a, b", json!([{ "id": "a" }, { "id": "b" }]), json!(["a", "b", "c"])),
        ("{n: 1}", json!({ "n": 1, "m": 2 }), json!({ "n": 2 })),
        ("[x: y]", json!(["x: y"]), json!([])),
    ] {
        let value = literal::parse_value(literal_text).unwrap();
        assert!(
            value.matches(&matching, &date_context) && !value.matches(&non_matching, &date_context),
            "{literal_text}"
        );
        let round_tripped = literal::parse_value(&CaseLiteral::from(&matching).to_string()).unwrap();
        assert!(round_tripped.matches(&matching, &date_context), "{round_tripped}");
    }
    assert_eq!(
        literal::parse_fields("to: 4 Mill Lane, Leeds, at: 09:00").unwrap()[0].1.as_text(),
        Some("4 Mill Lane, Leeds")
    );
    assert!(literal::parse_value(&"[".repeat(100_000)).is_err());
}

#[test]
fn corrupted_file_diagnostics_have_valid_line_numbers() {
    let fixture = SuiteFixture::with_cases(RESERVE_CASE);
    let mut rng = fastrand::Rng::with_seed(3);
    let special_characters: Vec<char> = "()[]{}|,:\"\\@- \nİé–9".chars().collect();
    let mut error_count = 0;
    for _ in 0..500 {
        let mut characters: Vec<char> = format!("{SETUP}{RESERVE_CASE}").chars().collect();
        for _ in 0..12 {
            let index = rng.usize(..characters.len());
            characters[index] = special_characters[rng.usize(..special_characters.len())];
        }
        let text = String::from_iter(characters);
        let source = SourceFile { path: "regression/cases.txt".into(), text: text.clone() };
        let suite = CaseSuite::parse(vec![source], fixture.get_target());
        for diagnostic in suite.cases.iter().flat_map(|case| &case.diagnostics).chain(&suite.diagnostics) {
            assert!((1..=text.lines().count()).contains(&diagnostic.line), "{diagnostic:?}");
            error_count += 1;
        }
    }
    assert!(error_count > 500);
}
