//! Publishing and versions, exit codes, and the terminal chat.

use crate::support::{
    assert_contains, assert_not_contains,
    workspace::{TestWorkspace, get_repository_root},
};

const CONTACT_PATH: &str = "procedures/contact.md";

fn get_live_version(workspace: &TestWorkspace, procedure: &str) -> String {
    let listing = workspace.run_cli_ok(&["versions", procedure]);
    listing.lines().find(|line| line.ends_with("live")).unwrap().split_whitespace().next().unwrap().to_owned()
}

#[test]
fn run_keeps_version_and_actions_across_edits_and_restarts() {
    let workspace = TestWorkspace::new();
    workspace.start_server().send_chat("ada", "gift");
    workspace.replace_in_file(CONTACT_PATH, "Which email address?", "Where to?");
    workspace.replace_in_file("procedures/gift.md", "Sent as", "Posted as");
    workspace.replace_in_file("procedures/actions.toml", "Send a gift card", "Post a voucher");
    let server = workspace.start_server();
    assert_contains(server.send_chat("ben", "gift"), "Where to?");
    assert_eq!(workspace.run_cli_ok(&["versions", "gift"]).matches(" 1 run").count(), 2);
    assert_contains(server.send_chat("ben", "ben@example.com"), "Post a voucher");
    assert_contains(server.send_chat("ada", "ada@example.com"), "Send a gift card");
    assert_contains(server.send_chat("ada", "yes"), "Sent as G-1.");
}

#[test]
fn publish_applies_without_restart_and_rollback_survives_restart() {
    let workspace = TestWorkspace::new();
    let mut server = workspace.start_server();
    assert_contains(workspace.run_cli(&["rollback", "gift"]).stderr, "no earlier version");
    workspace.replace_in_file(CONTACT_PATH, "Which email address?", "Where to?");
    assert_contains(workspace.run_cli_ok(&["publish"]), "gift: ");
    assert_contains(workspace.run_cli_ok(&["publish"]), "Nothing changed.");
    assert_contains(server.send_chat("ada", "gift"), "Where to?");
    workspace.run_cli_ok(&["rollback", "gift"]);
    assert_contains(server.send_chat("ben", "gift"), "Which email address?");
    server.stop();
    assert_contains(workspace.start_server().send_chat("cy", "gift"), "Which email address?");
}

#[test]
fn unpublish_keeps_runs_and_stop_runs_notifies_customers() {
    let workspace = TestWorkspace::new();
    let server = workspace.start_server();
    let mut ada = server.create_customer("447700900001");
    let mut ben = server.create_customer("447700900002");
    ada.request_gift();
    ben.request_gift();
    let callee_version = get_live_version(&workspace, "contact");
    workspace.run_cli_ok(&["unpublish", "gift"]);
    assert_not_contains(workspace.start_server().send_chat("cy", "gift"), "gift card");
    ada.tap_option("Yes").expect_reply("Sent as G-1.");

    assert_contains(workspace.run_cli_ok(&["stop-runs", "contact", &callee_version]), "1 conversation");
    ben.tap_option("Yes").expect_reply("can't go on with “Send a gift card”");
    assert_eq!(workspace.mock_server.list_requests("/shop/gifts").len(), 1);
}

#[test]
fn invalid_file_reports_location_and_publishes_nothing() {
    let invalid_edits = [
        ("procedures/gift.md", "@card.id", "@crad.id", "procedures/gift.md:7"),
        ("procedures/actions.toml", "\"list of order\"", "\"list of ordr\"", "procedures/actions.toml:10"),
        ("tramline.toml", "Europe/London", "Europe/Londn", "tramline.toml:4"),
    ];
    for (file, valid_text, invalid_text, location) in invalid_edits {
        let workspace = TestWorkspace::new();
        workspace.replace_in_file(file, valid_text, invalid_text);
        for command in [&["check"][..], &["publish"], &["chat"], &["serve", "--listen", "127.0.0.1:0"]] {
            let output = workspace.run_cli(command);
            assert_eq!(output.exit_code, 1, "{output:?}");
            assert_contains([output.stdout, output.stderr].concat(), location);
        }
        workspace.replace_in_file(file, invalid_text, valid_text);
        assert_contains(workspace.run_cli_ok(&["versions"]), "Nothing is published yet.");
    }
}

#[test]
fn exit_codes_distinguish_success_error_and_misuse() {
    let workspace = TestWorkspace::new().with_env("CHAT_TOKEN", "");
    let cases: [(&[&str], i32, &str); 6] = [
        (&["check"], 0, ""),
        (&["serve", "--listen", "127.0.0.1:0"], 1, "CHAT_TOKEN is not set"),
        (&["publish", "refnd"], 1, "did you mean refund?"),
        (&["check", "--dir", "nowhere"], 1, "not a workspace"),
        (&["rollback"], 2, "required"),
        (&["launch"], 2, "unrecognized"),
    ];
    for (arguments, exit_code, message) in cases {
        let output = workspace.run_cli(arguments);
        assert_eq!(output.exit_code, exit_code, "{output:?}");
        assert_contains(output.stderr, message);
    }
}

#[test]
fn example_workspace_refunds_order_over_stdin() {
    let workspace = TestWorkspace::from_directory(get_repository_root());
    let output = workspace.run_cli_with_stdin(&["chat"], "\u{feff}refund\r\nFront light\r\n\r\ndamaged\r\nyes\r\n");
    assert_eq!(output.exit_code, 0, "{output:?}");
    assert_contains(&output.stdout, "Refund £34.50 for Front light (Damaged)?");
    assert_contains(&output.stdout, "Your refund number is R-1.");
    assert_contains(workspace.run_cli_with_stdin(&["chat"], "track\nFront light\n").stdout, "refunded");
}

#[test]
fn hire_fixture_parses_dates_and_extras_without_model() {
    assert_contains(
        TestWorkspace::from_directory(&get_repository_root().join("tests/fixtures/hire")).run_cli_ok(&["test"]),
        "2 passed",
    );
}

#[test]
fn terminal_chat_sends_location_and_photo() {
    let workspace = TestWorkspace::new();
    let steps = "1. \"Where?\" /ask location @place\n2. \"Photo?\" /ask file @photo\n3. \"Got @photo at @place.\"";
    workspace.write_file("procedures/breakdown.md", &format!("Phrases: \"breakdown\"\n\n{steps}"));
    let output = workspace
        .run_cli_with_stdin(&["chat"], "breakdown\n/send location York\n/send location 53.9, -1.1\n/send photo\n");
    assert_contains(output.stderr, "this is not a location");
    assert_contains(output.stdout, "Got image/jpeg at 53.9, -1.1.");
}
