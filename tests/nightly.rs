//! Runs `tramline test` and `scripts/nightly` as processes, with a mock model and a mock Slack on loopback.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod support;

use std::{fs, process::Command};

use serde_json::{Value, json};
use tempfile::TempDir;

use support::{
    assert_contains, assert_not_contains,
    mock_server::{MODEL_PATH, MockResponse, MockServer},
};

const TRAMLINE: &str = env!("CARGO_BIN_EXE_tramline");
const SLACK_PATH: &str = "/slack/secret-path";
const PROCEDURE: &str = "Phrases: \"complain\"

1. \"What happened?\"  /ask text @story
2. If @story says that someone was hurt:
     /handoff injury
3. \"Noted <b>.\"
";
const CASES: &str = "Case: Tell <!channel> & <script>
Customer: complain
Customer: It fell on <@U1> and broke his toe
  judge: yes
  path: complain 2 (if)

Case: Opening
Customer: complain
  path: complain 1
";

struct NightlyFixture {
    directory: TempDir,
    mock_server: MockServer,
}

struct RunOutput {
    exit_code: i32,
    text: String,
}

impl NightlyFixture {
    fn new() -> Self {
        let fixture = Self { directory: tempfile::tempdir().unwrap(), mock_server: MockServer::start() };
        fixture.write_file("procedures/complain.md", PROCEDURE);
        fixture.write_file("regression/cases.txt", CASES);
        fixture.mock_server.set_handler(SLACK_PATH, |_| MockResponse::Respond(200, json!("ok")));
        fixture
    }

    fn write_file(&self, path: &str, text: &str) {
        let path = self.directory.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    fn read_file(&self, path: &str) -> String {
        fs::read_to_string(self.directory.path().join(path)).unwrap()
    }

    /// Makes the mock model cycle through `verdicts`, where true means that the sentence holds.
    fn stub_judge(&self, verdicts: &'static [bool]) {
        let mut verdicts = verdicts.iter().cycle();
        self.mock_server.set_handler(MODEL_PATH, move |request| {
            let verdict = if *verdicts.next().unwrap() {
                request.get_allowed_values("verdict")[0].clone()
            } else {
                json!("none")
            };
            MockResponse::from_model_answer(json!({ "verdict": verdict }))
        });
    }

    /// Runs `program`, and returns its exit code and its combined stdout and stderr.
    fn run_program(&self, program: &str, arguments: &[&str], variables: &[(&str, &str)]) -> RunOutput {
        let mut command = Command::new(program);
        command.current_dir(&self.directory).args(arguments).env_clear().env("PATH", std::env::var("PATH").unwrap());
        command.env("SLACK_WEBHOOK_URL", format!("{}{SLACK_PATH}", self.mock_server.url));
        command.env("OPENAI_BASE_URL", format!("{}/model", self.mock_server.url)).env("TRAMLINE_MODEL", "scripted");
        let output = command.env("TRAMLINE", TRAMLINE).envs(variables.iter().copied()).output().unwrap();
        RunOutput {
            exit_code: output.status.code().unwrap(),
            text: String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
        }
    }

    /// Runs `scripts/nightly`, and returns its exit code and the one message that Slack accepted.
    fn run_nightly(&self, variables: &[(&str, &str)]) -> RunOutput {
        let initial_request_count = self.mock_server.list_requests(SLACK_PATH).len();
        let RunOutput { exit_code, text: log } =
            self.run_program(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/nightly"), &["."], variables);
        let posts: Vec<_> = self
            .mock_server
            .list_requests(SLACK_PATH)
            .into_iter()
            .skip(initial_request_count)
            .filter(|post| post.status == 200)
            .collect();
        assert_eq!(posts.len(), 1, "{log}");
        assert_not_contains(log, SLACK_PATH);
        RunOutput { exit_code, text: posts[0].body["text"].as_str().unwrap().to_owned() }
    }
}

#[test]
fn offline_run_calls_no_model_and_exit_status_reflects_result() {
    let fixture = NightlyFixture::new();
    let run_test = |arguments: &[&str]| fixture.run_program(TRAMLINE, &[&["test"], arguments].concat(), &[]);
    assert_eq!(run_test(&[]).exit_code, 0);
    assert_contains(run_test(&["OPENING"]).text, "Cases: 1 passed.");
    assert_eq!(
        [
            run_test(&["--full-coverage"]).exit_code,
            run_test(&["no such case"]).exit_code,
            run_test(&["--repeat", "0"]).exit_code
        ],
        [1, 1, 2]
    );
    let RunOutput { exit_code, text: output } = run_test(&["--mutate"]);
    assert_eq!(exit_code, 1);
    assert_contains(output, "survived  procedures/complain.md:6  drop step 3");
    assert!(fixture.mock_server.list_requests(MODEL_PATH).is_empty());
}

#[test]
fn empty_suite_fails_and_suggests_passing_case() {
    let fixture = NightlyFixture::new();
    fs::remove_dir_all(fixture.directory.path().join("regression")).unwrap();
    let RunOutput { exit_code, text: output } = fixture.run_program(TRAMLINE, &["test"], &[]);
    assert_eq!(exit_code, 1);
    fixture.write_file("regression/first.txt", output.split_once("regression/first.txt:").unwrap().1);
    assert_eq!(fixture.run_program(TRAMLINE, &["test"], &[]).exit_code, 0);
}

#[test]
fn every_report_attributes_flaky_case_to_model_call() {
    let fixture = NightlyFixture::new();
    fixture.stub_judge(&[true, false]);
    let reports = ["--json", "out/r.json", "--junit", "out/r.xml", "--html", "out/r.html"];
    let RunOutput { exit_code, text: output } =
        fixture.run_program(TRAMLINE, &[&["test", "--live", "--repeat", "2"], &reports[..]].concat(), &[]);
    assert_eq!(exit_code, 1);
    assert_contains(&output, "passed 1 of 2 runs");
    assert_contains(&output, "cause: judge answered `no` about \"It fell on");
    let report: Value = serde_json::from_str(&fixture.read_file("out/r.json")).unwrap();
    let flaky_case = &report["cases"][0];
    let run = &report["cases"][0]["runs"][0];
    assert_eq!(flaky_case["status"], "flaky");
    assert_eq!(report["cases"][1]["status"], "passed");
    assert_eq!(run["cause"]["line"], 4);
    assert_eq!(run["turns"][1]["cost"]["tokens_in"], 70);
    assert_contains(fixture.read_file("out/r.xml"), "tests=\"2\" ");
    assert_contains(fixture.read_file("out/r.xml"), "failures=\"1\"");
    for page in [fixture.read_file("out/r.xml"), fixture.read_file("out/r.html")] {
        assert_contains(&page, "judge answered");
        assert_contains(&page, "&amp; &lt;script&gt;");
        for markup in ["<script", "<b>."] {
            assert_not_contains(&page, markup);
        }
    }
}

#[test]
fn nightly_posts_escaped_changes_to_slack() {
    let fixture = NightlyFixture::new();
    let runs: [(&[bool], _, _); 5] = [
        (&[true], 0, "no earlier run"),
        (&[false], 1, "Newly failing (1):\n• Tell &lt;!channel&gt; &amp; &lt;script&gt;"),
        (&[false], 1, "Still failing (1)"),
        (&[true], 0, "Newly passing (1)"),
        (&[true], 0, "Nothing has changed"),
    ];
    for (verdicts, expected_exit_code, expected_text) in runs {
        fixture.stub_judge(verdicts);
        let RunOutput { exit_code, text } = fixture.run_nightly(&[]);
        assert_eq!(exit_code, expected_exit_code, "{text}");
        assert_eq!(text.starts_with("PASSED"), expected_exit_code == 0, "{text}");
        assert_contains(&text, expected_text);
        assert_not_contains(&text, "<");
    }
    fixture.write_file("regression/cases.txt", CASES.split_once("\n\n").unwrap().1);
    assert_contains(fixture.run_nightly(&[]).text, "No longer run (1)");
}

#[test]
fn slack_is_notified_when_run_breaks() {
    let fixture = NightlyFixture::new();
    let assert_broken = |variables: &[(&str, &str)], cause: &str| {
        let RunOutput { exit_code, text } = fixture.run_nightly(variables);
        assert!(exit_code == 1 && text.starts_with("BROKEN") && text.contains(cause), "{exit_code}: {text}");
    };
    assert_broken(&[("TRAMLINE", ""), ("CARGO", "false")], "status 1 while building");
    assert_broken(&[("TRAMLINE", "./missing")], "status 127 while running");
    assert_broken(&[("TRAMLINE_MODEL", "")], "--live needs a model");
    fixture.write_file("procedures/complain.md", "1. \"Hello @nobody.\"");
    assert_broken(&[], "procedures/complain.md:1");
}

#[test]
fn change_rejected_by_slack_is_reported_as_new_on_next_run() {
    let fixture = NightlyFixture::new();
    fixture.stub_judge(&[true]);
    fixture.run_nightly(&[]);
    fixture.stub_judge(&[false]);
    let responses = [503, 400, 200, 200].map(|status| MockResponse::Respond(status, json!("")));
    fixture.mock_server.queue_responses(SLACK_PATH, responses);
    assert_contains(fixture.run_nightly(&[]).text, "gave no verdict");
    assert_contains(fixture.run_nightly(&[]).text, "Newly failing (1)");
}
