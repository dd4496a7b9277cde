//! Publishing from the console, and merging its edits with the files.

use serde_json::{Value, json};

use super::{expect_success, get_last_replies, pluck_field, publish_edit, save_draft, send_with_token};
use crate::support::{assert_contains, assert_not_contains, workspace::TestWorkspace};

const EMAIL_QUESTION: &str = "Which email address?";
const GIFT_MESSAGES: [&str; 3] = ["gift", "ada@example.com", "yes"];

#[test]
fn publishing_callee_republishes_callers_and_keeps_runs() {
    let workspace = TestWorkspace::new();
    let server = workspace.start_server();
    let replica = workspace.start_server();
    server.send_chat("early", "gift");
    let revision = save_draft(&server, "contact", EMAIL_QUESTION, "Where to?");
    let preview = expect_success(replica.post("/v1/procedures/contact/preview", json!({})));
    assert_eq!(preview["callers"], json!(["gift"]));
    assert_eq!(preview["revision"], revision);
    assert_eq!(pluck_field(&preview["diff"], "kind"), json!(["same", "same", "removed", "added"]));

    let changes = expect_success(server.post("/v1/procedures/contact/publish", json!({ "revision": revision })));
    assert_eq!(pluck_field(&changes["changes"], "procedure"), json!(["contact", "gift"]));
    assert_contains(get_last_replies(&replica, &["gift"]), "Where to?");
    assert_contains(replica.send_chat("early", "not an address"), EMAIL_QUESTION);
    let versions = expect_success(replica.get("/v1/procedures/gift/versions"));
    assert_eq!(pluck_field(&versions, "runs"), json!([1, 1]));
    assert_eq!(pluck_field(&versions, "is_live"), json!([true, false]));
    assert_eq!(expect_success(replica.get("/v1/procedures/contact"))["draft"], Value::Null);

    let old_version_path = format!("/v1/procedures/gift/versions/{}", versions[1]["version"].as_str().unwrap());
    assert_eq!(expect_success(replica.get(&old_version_path))["source"], workspace.read_file("procedures/gift.md"));
    assert_eq!(expect_success(replica.post(&format!("{old_version_path}/stop-runs"), json!({})))["conversations"], 1);
}

#[test]
fn breaking_change_publishes_only_with_fixed_caller() {
    let workspace = TestWorkspace::new();
    let server = workspace.start_server();
    let contact_revision = save_draft(&server, "contact", "Returns:", "Needs: @why (text)\nReturns:");
    let conflict = server.post("/v1/procedures/contact/publish", json!({ "revision": contact_revision }));
    assert_eq!(conflict.status, 409);
    assert_eq!(pluck_field(&conflict.json["problems"], "procedure"), json!(["gift"]));
    let gift_revision = save_draft(&server, "gift", "/call contact", "/call contact for \"a gift\"");
    assert_eq!(
        expect_success(server.post("/v1/procedures/gift/check", json!({ "with": ["contact"] })))["problems"],
        json!([])
    );
    expect_success(server.post(
        "/v1/procedures/contact/publish",
        json!({ "revision": contact_revision, "with": { "gift": gift_revision } }),
    ));
    assert_contains(get_last_replies(&server, &GIFT_MESSAGES), "Sent as G-1");
}

#[test]
fn restart_keeps_published_callee_when_caller_or_catalog_changes() {
    let workspace = TestWorkspace::new();
    publish_edit(&workspace.start_server(), "contact", EMAIL_QUESTION, "Where to?");
    assert_contains(get_last_replies(&workspace.start_server(), &["gift"]), "Where to?");

    workspace.replace_in_file("procedures/gift.md", "Sent as", "Posted as");
    workspace.replace_in_file("procedures/actions.toml", "Send a gift card", "Post a gift card");
    workspace.append_to_file("procedures/contact.md", "\n> Only a note.\n");
    let server = workspace.start_server();
    assert_contains(get_last_replies(&server, &GIFT_MESSAGES[..1]), "Where to?");
    assert_contains(get_last_replies(&server, &GIFT_MESSAGES[..2]), "Post a gift card");
    assert_contains(get_last_replies(&server, &GIFT_MESSAGES), "Posted as");

    workspace.replace_in_file("procedures/contact.md", EMAIL_QUESTION, "Your email?");
    let server = workspace.start_server();
    assert_contains(get_last_replies(&server, &["gift"]), "Your email?");
    server.wait_for_log("has replaced what was published from the console");
}

#[test]
fn restart_keeps_console_changes_when_callee_file_changes() {
    let workspace = TestWorkspace::new();
    workspace.write_file("procedures/news.md", "Phrases: \"news\"\n\n1. /call contact -> @email\n");
    let server = workspace.start_server();
    publish_edit(&server, "gift", "Sent as", "Posted as");
    expect_success(server.post("/v1/procedures", json!({ "name": "hours" })));
    publish_edit(&server, "hours", "\"How can I help?\"  /ask text @request", "/call contact -> @email");
    expect_success(server.post("/v1/procedures/news/unpublish", json!({})));

    workspace.replace_in_file("procedures/contact.md", EMAIL_QUESTION, "Your email?");
    let server = workspace.start_server();
    assert_contains(get_last_replies(&server, &["gift"]), "Your email?");
    assert_contains(get_last_replies(&server, &GIFT_MESSAGES), "Posted as");
    assert_contains(get_last_replies(&server, &["hours"]), "Your email?");
    assert_not_contains(get_last_replies(&server, &["news"]), "Your email?");

    workspace.run_cli_ok(&["publish", "gift"]);
    assert_contains(get_last_replies(&server, &GIFT_MESSAGES), "Sent as");
    assert_contains(get_last_replies(&server, &["hours"]), "Your email?");
}

#[test]
fn console_edit_incompatible_with_files_stays_live() {
    let workspace = TestWorkspace::new();
    publish_edit(&workspace.start_server(), "stock", "1. ", "1. /call contact -> @email\n   ");
    workspace.replace_in_file("procedures/contact.md", "Returns:", "Needs: @why (text)\nReturns:");
    workspace.replace_in_file("procedures/gift.md", "/call contact", "/call contact for \"a gift\"");
    let server = workspace.start_server();
    server.wait_for_log("do not compile together");
    assert_contains(get_last_replies(&server, &["stock"]), EMAIL_QUESTION);
}

#[test]
fn rollback_updates_callers_and_survives_restart() {
    let workspace = TestWorkspace::new();
    drop(workspace.start_server());
    workspace.replace_in_file("procedures/contact.md", EMAIL_QUESTION, "A bad question?");
    let server = workspace.start_server();
    let changes = expect_success(server.post("/v1/procedures/contact/rollback", json!({})));
    assert_eq!(pluck_field(&changes["changes"], "procedure"), json!(["contact", "gift"]));
    assert_contains(get_last_replies(&server, &["gift"]), EMAIL_QUESTION);
    workspace.replace_in_file("procedures/gift.md", "Sent as", "Posted as");
    assert_contains(get_last_replies(&workspace.start_server(), &["gift"]), EMAIL_QUESTION);
}

#[test]
fn pull_writes_console_edits_and_preserves_local_changes() {
    let workspace = TestWorkspace::new();
    workspace.write_file("procedures/gift.md", &workspace.read_file("procedures/gift.md").replace('\n', "\r\n"));
    let server = workspace.start_server();
    publish_edit(&server, "gift", "Sent as", "Posted as");
    publish_edit(&server, "refund", "Refunded as", "Paid back as");
    publish_edit(&server, "contact", EMAIL_QUESTION, "Where to?");
    expect_success(server.post("/v1/procedures", json!({ "name": "hours" })));
    publish_edit(&server, "hours", "How can I help?", "Which day?");
    workspace.replace_in_file("procedures/refund.md", "# Refund an order", "# Money back");
    workspace.replace_in_file("procedures/contact.md", EMAIL_QUESTION, "Your email?");

    assert_eq!(workspace.run_cli(&["pull", "--check"]).exit_code, 1);
    assert_not_contains(workspace.read_file("procedures/gift.md"), "Posted as");
    let output = workspace.run_cli(&["pull"]);
    assert_eq!(output.exit_code, 1);
    assert_contains(output.stderr, "1 file must be merged by hand");
    assert_contains(workspace.read_file("procedures/gift.md"), "\"Posted as @card.id.\"\r\n");
    assert_contains(workspace.read_file("procedures/hours.md"), "Which day?");
    for part in ["# Money back", "Paid back as"] {
        assert_contains(workspace.read_file("procedures/refund.md"), part);
    }
    assert_contains(workspace.read_file("procedures/contact.md"), "Your email?");
    assert_contains(workspace.read_file("procedures/contact.md.console"), "Where to?");

    let procedures = expect_success(workspace.start_server().get("/v1/procedures"));
    assert_not_contains(pluck_field(&procedures, "differs_from_file"), "true");
    assert_contains(workspace.run_cli_ok(&["pull"]), "have everything");
}

#[test]
fn cases_run_against_draft() {
    let workspace = TestWorkspace::new();
    workspace.write_file("regression/gift.txt", "Case: It asks\nCustomer: gift\n  says: Which email address?\n");
    let server = workspace.start_server();
    let get_statuses =
        || pluck_field(&expect_success(server.post("/v1/procedures/contact/test", json!({})))["cases"], "status");
    assert_eq!(get_statuses(), json!(["passed"]));
    save_draft(&server, "contact", EMAIL_QUESTION, "Where to?");
    assert_eq!(get_statuses(), json!(["failed"]));
}

#[test]
fn replay_uses_draft_and_quotes_customers_only_to_staff() {
    let workspace = TestWorkspace::new();
    let server = workspace.start_server();
    get_last_replies(&server, &GIFT_MESSAGES);
    get_last_replies(&server, &["refund"]);
    let path = "/v1/procedures/contact/replay";
    let unchanged = expect_success(server.post(path, json!({})));
    assert_eq!([&unchanged["looked_at"], &unchanged["same"]], [2, 1], "{unchanged}");

    save_draft(&server, "contact", "1. ", "1. \"Your name?\" /ask text @name\n   ");
    let divergences = expect_success(server.post(path, json!({})))["differs"].clone();
    assert_eq!(pluck_field(&divergences, "procedure"), json!(["contact"]));
    assert_eq!(pluck_field(&divergences, "turn"), json!([1]));
    assert_contains(&divergences[0]["draft"], "name");
    let editor_token = workspace.run_cli_ok(&["token", "add", "editor", "--rights", "edit"]);
    let editor_replay = expect_success(send_with_token(&server, editor_token.trim(), "POST", path, json!({})));
    assert_eq!(editor_replay["differs"][0]["draft"], Value::Null);
    assert_eq!(workspace.mock_server.list_requests("/shop/gifts").len(), 1);
    let case = expect_success(
        server.get(&format!("/v1/conversations/{}/case", divergences[0]["conversation"].as_str().unwrap())),
    );
    assert_contains(&case["text"], "Customer: gift");
    assert_not_contains(&case["text"], "ada@example.com");
}

#[test]
fn published_rule_updates_every_dependent_policy() {
    let workspace = TestWorkspace::new();
    workspace.write_file(
        "procedures/small.md",
        "Rule: the order is small.\nNeeds: @order (order)\nRefusal: \"Too large.\"\n\n\
         1. /verify @order.total is under 100\n",
    );
    workspace.replace_in_file(
        "procedures/actions.toml",
        "[write.refund]\n",
        "[write.refund]\npolicy = \"small for {order}\"\n",
    );
    let server = workspace.start_server();
    assert_eq!(expect_success(server.post("/v1/procedures/refund/check", json!({})))["problems"], json!([]));
    assert_contains(expect_success(server.get("/v1/palette")), "/require small for @${order}");
    assert_eq!(publish_edit(&server, "small", "under 100", "under 10"), json!(["refund", "small"]));
    assert_contains(get_last_replies(&server, &["refund", "Boston fern"]), "Too large.");
    assert_contains(get_last_replies(&workspace.start_server(), &["refund", "Boston fern"]), "Too large.");
    assert_not_contains(expect_success(server.get("/v1/procedures")), ".policy");
}
