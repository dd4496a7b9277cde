//! Tests of the case runner against a small fixture workspace.

mod assertions;
mod parsing;

use std::fs;

use tempfile::TempDir;
use tramline_ports::ChannelRegistry;
use tramline_workspace::Workspace;

use super::{CaseSuite, RunnerOptions, SuiteReport, TestTarget, mutate, render::terminal::TerminalRenderer};

const CATALOG: &str = r#"
[types.plant]
label = "{name}"
fields = { id = "text", name = "text", price = "money", size = ["small", "large"], potted_on = "date?" }

[read.plants]
returns = "list of plant"
get = "https://shop.example/plants"

[write.reserve]
inputs = { plant = "plant", count = "number" }
returns = "text"
post = "https://shop.example/plants/{plant.id}/reserve/{count}"
errors = { sold_out = 409 }
confirm = "Reserve {count} of {plant.name}?"
"#;

const RESERVE_PROCEDURE: &str = r#"Phrases: "reserve"

1. /read plants -> @plants
   "Which plant?"  /ask pick @plant from @plants
2. If @plant.price is over 100:
     "That one needs a colleague."  /handoff dear plant
   Otherwise:
     A fine choice at @plant.price.
3. /call quantity -> @count
4. (book it) /write reserve for @plant, @count -> @ticket
5. If @ticket failed with sold_out:
     "Sold out."  /end
6. "Your ticket is @ticket."
"#;

const QUANTITY_PROCEDURE: &str = "Returns: @count\n\n1. \"How many?\"  /ask number @count\n";

const SETUP: &str = "Given: plants returns
| id | name | price | size |
|----|------|-------|------|
| P1 | Fern | 12.50 | small |
| P2 | Palm | 101 | large |
Given: reserve returns T-1
";

const RESERVE_CASE: &str = "Case: Reserved
Customer: reserve
  starts: reserve
  path: 1
  reads: plants
  says: \"Which plant?\"
  options: Fern, Palm
  waits: @plant at reserve 1
Tap: Fern
  answers: @plant: P1
  path: 2 (otherwise), 3, quantity 1
  says: 12.50
  replies: 1
Customer: a brace would do
  dispatch: answer
  intake: 2
  calls: 2
  path: reserve book it
  repairs: none
Tap: Yes
  writes: reserve with plant.id: P1, count: 2
  path: 5-6
  never says: Sold out
  ends: completed
";

struct SuiteFixture {
    workspace: Workspace,
    channels: ChannelRegistry,
    suite: CaseSuite,
    _directory: TempDir,
}

impl SuiteFixture {
    fn with_cases(cases: &str) -> Self {
        Self::with_files(&[("regression/cases.txt", cases)])
    }

    fn with_files(files: &[(&str, &str)]) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let default_files = [
            ("tramline.toml", "[business]\ncurrency = \"EUR\""),
            ("procedures/actions.toml", CATALOG),
            ("procedures/reserve.md", RESERVE_PROCEDURE),
            ("procedures/quantity.md", QUANTITY_PROCEDURE),
            ("regression/setup.txt", SETUP),
        ];
        for (path, text) in default_files.iter().chain(files) {
            let path = directory.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        let workspace = Workspace::load(directory.path()).unwrap();
        assert!(!workspace.has_errors(), "{}", workspace.render_diagnostics(&workspace.diagnostics, false));
        let channels = tramline_channels::build_unconfigured_registry();
        Self {
            suite: CaseSuite::load(directory.path(), TestTarget::from_workspace(&workspace, &channels)),
            workspace,
            channels,
            _directory: directory,
        }
    }

    fn get_target(&self) -> TestTarget<'_> {
        TestTarget::from_workspace(&self.workspace, &self.channels)
    }

    /// Returns the report and its terminal rendering.
    async fn run_suite(&self) -> (SuiteReport, String) {
        let report = self.suite.run(self.get_target(), &RunnerOptions::default(), |_| ()).await;
        let output =
            TerminalRenderer { sources: &self.suite.sources, is_colored: false }.render_report(&report, usize::MAX);
        (report, output)
    }

    async fn assert_passes(&self) -> SuiteReport {
        let (report, output) = self.run_suite().await;
        assert!(report.has_passed(), "{output}");
        report
    }

    async fn list_surviving_mutants(&self) -> Vec<String> {
        let mutants = mutate::generate_mutants(&self.workspace);
        let baseline = self.assert_passes().await;
        let report = mutate::run_mutation_tests(&self.workspace, &self.channels, &self.suite, &baseline, mutants).await;
        report.survivors.iter().map(|mutant| format!("{}: {}", mutant.line, mutant.description)).collect()
    }
}

/// Builds a fixture from `RESERVE_CASE` with `old` replaced by `new`. Also returns the line number of the replacement.
fn build_altered_fixture(old: &str, new: &str) -> (SuiteFixture, usize) {
    let line = RESERVE_CASE.lines().position(|line| line.contains(old)).unwrap() + 1;
    (SuiteFixture::with_cases(&RESERVE_CASE.replacen(old, new, 1)), line)
}

#[tokio::test]
async fn mutant_survives_until_a_case_kills_it() {
    let survivors = SuiteFixture::with_cases(RESERVE_CASE).list_surviving_mutants().await;
    for expected in ["5: `is over` becomes `is at least`", "5: `100` becomes `101`", "12: `/end` becomes `/handoff`"] {
        assert!(survivors.contains(&expected.to_owned()), "{survivors:#?}");
    }
    let extra_cases = "
Case: Dear
Customer: reserve
Tap: Palm
  hands off: dear plant
Case: On the limit
Given: plants returns [{id: P1, name: Fig, price: 100, size: small}, {id: P2, name: Yew, price: 1, size: small}]
Customer: reserve
Tap: Fig
  waits: @count
Case: Sold out
Given: reserve fails with sold_out
Customer: reserve
Tap: Fern
Customer: 2
Tap: Yes
  writes: reserve with plant.id: P1, count: 2
  says: Sold out.
  ends: completed";
    assert_eq!(
        SuiteFixture::with_cases(&format!("{RESERVE_CASE}{extra_cases}")).list_surviving_mutants().await,
        [""; 0]
    );
}

#[tokio::test]
async fn mutators_drop_steps_negate_conditions_and_swap_arms() {
    let survivors = SuiteFixture::with_cases("Case: Opening\nCustomer: reserve\npath: reserve 1")
        .list_surviving_mutants()
        .await
        .join("\n");
    for change in
        ["drop step 2", "becomes `not (@plant.price is over 100)`", "swap what is done", "drop `/handoff dear"]
    {
        assert!(survivors.contains(change), "{change} is not in:\n{survivors}");
    }
}

#[tokio::test]
async fn quoting_a_condition_does_not_kill_its_mutant() {
    let case_text = "Case: Dear\nCustomer: reserve\nTap: Palm\npath: reserve 2 (if @plant.price is over 100)";
    let survivors = SuiteFixture::with_cases(case_text).list_surviving_mutants().await;
    assert!(survivors.contains(&"5: `is over` becomes `is at least`".to_owned()), "{survivors:#?}");
    assert!(!survivors.iter().any(|change| change.starts_with("5: `@plant.price is over 100` becomes `not")));
}

#[test]
fn suite_run_future_is_send() {
    let fixture = SuiteFixture::with_cases(RESERVE_CASE);
    let options = RunnerOptions::default();
    let run: futures_util::future::BoxFuture<SuiteReport> =
        Box::pin(fixture.suite.run(fixture.get_target(), &options, |_| ()));
    assert!(tokio::runtime::Runtime::new().unwrap().block_on(run).has_passed());
}
