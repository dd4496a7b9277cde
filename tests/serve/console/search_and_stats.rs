//! Conversation search, the inbox revision and statistics.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{expect_success, get_last_replies, pluck_field};
use crate::support::{assert_contains, redis::TestRedis, server::ApiClient, wait_until, workspace::TestWorkspace};

/// Fetches every page of results for `query`, and returns the customer of each result.
fn search_customers(client: &ApiClient, query: &str) -> Vec<Value> {
    let mut customers = Vec::new();
    let mut cursor = String::new();
    loop {
        let page = expect_success(client.get(&format!("/v1/search?limit=7&q={query}{cursor}")));
        customers.extend(
            page["results"].as_array().unwrap().iter().map(|result| result["conversation"]["customer"].clone()),
        );
        match page["next"].as_str() {
            Some(next_cursor) => cursor = format!("&cursor={next_cursor}"),
            None => return customers,
        }
    }
}

#[test]
fn conversations_are_listed_once_and_searchable_until_erased() {
    let redis = TestRedis::start(&[]);
    for workspace in [TestWorkspace::new(), TestWorkspace::new().with_store(&redis.get_url())] {
        let server = workspace.start_server();
        server.create_customer("447700900555").send_text("my Fiddle leaf fig is wilting").expect_reply("");
        for n in 0..30 {
            server.send_chat(&format!("customer-{n}"), "refund");
        }
        let customers = search_customers(&server, "");
        assert_eq!(customers.len(), 31);
        assert_eq!(BTreeSet::from_iter(customers.iter().map(Value::to_string)).len(), 31);
        assert_eq!(customers[0]["id"], "customer-29");
        for query in ["%2B44%207700%20900555", "07700900555", "WILTING%20fiddle"] {
            assert_eq!(
                pluck_field(&search_customers(&server, query).into(), "phone"),
                json!(["+447700900555"]),
                "{query}"
            );
        }
        assert_eq!(search_customers(&server, "customer-2").len(), 11);
        assert_eq!(server.get("/v1/search?cursor=nonsense").status, 400);
        assert_eq!(
            pluck_field(&expect_success(server.get("/v1/unmatched"))["requests"], "text"),
            json!(["my Fiddle leaf fig is wilting"])
        );

        workspace.run_cli_ok(&["customer", "erase", "+447700900555"]);
        assert_eq!(expect_success(server.get("/v1/unmatched"))["requests"], json!([]));
        assert_eq!(search_customers(&server, "wilting").len(), 0);
        assert_eq!(expect_success(server.get("/v1/search"))["total"], 30);
    }
}

#[test]
fn inbox_revision_changes_only_with_queued_conversations() {
    let workspace = TestWorkspace::new();
    let server = workspace.start_server();
    let replica = workspace.start_server();
    let mut seen_revisions = BTreeSet::new();
    let mut has_changed = || seen_revisions.insert(expect_success(replica.get("/v1/inbox"))["revision"].to_string());
    assert!(has_changed());
    server.send_chat("served", "refund");
    assert!(!has_changed());
    server.send_chat("waiting", "talk to a person");
    assert!(has_changed());
    let conversation = server.wait_for_queued("handed_off");
    for command in ["claim", "release"] {
        server.send_chat("waiting", "are you there?");
        assert!(has_changed());
        expect_success(server.send_staff_command(&conversation, command, json!({})));
        assert!(has_changed());
    }
}

#[test]
fn stats_aggregate_runs_across_replicas_by_step() {
    let workspace = TestWorkspace::new().with_settings("[limits]\nabandoned_after = \"3 seconds\"\n");
    let mut server = workspace.start_server();
    let replica = workspace.start_server();
    assert_contains(get_last_replies(&server, &["refund", "Boston fern", "yes"]), "Refunded");
    get_last_replies(&server, &["refund", "Boston fern", "no"]);
    get_last_replies(&server, &["gift", "talk to a person"]);
    server.stop();
    get_last_replies(&replica, &["refund"]);
    get_last_replies(&replica, &["qwzx vbnm"]);

    let refund_stats = wait_until("the run to be abandoned", || {
        Some(expect_success(replica.get("/v1/insight/refund"))).filter(|stats| stats["total"]["abandoned"] == 1)
    });
    assert_eq!(
        ["started", "completed", "declined", "turns"].map(|field| refund_stats["total"][field].clone()),
        [3, 1, 1, 7]
    );
    let steps = pluck_field(&refund_stats["steps"], "counts");
    assert_eq!(pluck_field(&steps, "entered"), json!([3, 3, 2, 1]));
    assert_eq!(pluck_field(&steps, "abandoned"), json!([0, 1, 0, 0]));
    assert_eq!(pluck_field(&steps, "declined"), json!([0, 0, 1, 0]));
    assert_eq!(expect_success(replica.get("/v1/insight/gift"))["steps"][0]["counts"]["handed_off"], 1);
    let stats = expect_success(replica.get("/v1/insight?days=7"));
    assert_eq!(["started", "unmatched", "turns"].map(|field| stats["total"][field].clone()), [4, 1, 10]);
    assert_eq!(stats["days"].as_array().unwrap().len(), 7);
}
