//! Several server replicas on one Redis, while they are killed, paused and drained.

use std::time::{Duration, Instant};

use crate::support::{
    mock_server::{META_PATH, MockResponse, ResponseLatch},
    redis::{TestCluster, TestRedis, TestSentinel},
    server::TestServer,
    wait_until,
    workspace::TestWorkspace,
};

fn start_replica_pair(url: &str) -> (TestWorkspace, TestServer, TestServer) {
    let workspace = TestWorkspace::new().with_store(url).with_settings("[limits]\naction_timeout = '2 minutes'");
    let first = workspace.start_server();
    let second = workspace.start_server();
    (workspace, first, second)
}

/// Sends each message to both replicas concurrently, as when Meta redelivers a webhook behind a load balancer.
fn assert_conversations_are_shared(url: &str) {
    let (workspace, mut first, mut second) = start_replica_pair(url);
    let mut customers: Vec<_> = (10..22).map(|number| first.create_customer(&format!("4477009000{number}"))).collect();
    for (text, expected_reply) in
        [("gift", "Which email"), ("ada@example.com", "Send a gift card"), ("yes", "Sent as G-1.")]
    {
        for customer in &mut customers {
            let webhook = serde_json::json!({ "messages": [customer.build_text_message(text)] });
            std::thread::scope(|scope| {
                for server in [&first, &second] {
                    scope.spawn(|| assert_eq!(server.post_webhook(webhook.clone()), 200));
                }
            });
            customer.expect_reply(expected_reply);
        }
    }
    first.stop();
    second.stop();
    assert_eq!([META_PATH, "/shop/gifts"].map(|path| workspace.mock_server.list_requests(path).len()), [36, 12]);
}

#[test]
fn replicas_share_conversations_on_standalone_redis() {
    assert_conversations_are_shared(&TestRedis::with_tls().get_url());
}

#[test]
fn replicas_share_conversations_on_redis_cluster() {
    assert_conversations_are_shared(&TestCluster::start().get_url());
}

#[test]
fn conversation_continues_after_sentinel_failover() {
    let mut redis = TestSentinel::start();
    let (workspace, first, second) = start_replica_pair(&redis.get_url());
    let mut ada = first.create_customer("447700900001");
    ada.request_gift();
    first.wait_until_idle();
    redis.wait_for_replica();
    redis.master.kill();
    let yes_message = ada.build_text_message("yes");
    assert_eq!(ada.switch_client(&second).post_message(&yes_message), 503);
    wait_until("the message to be accepted", || (ada.post_message(&yes_message) == 200).then_some(()));
    ada.expect_reply("Sent as G-1.");
    assert_eq!(workspace.mock_server.list_requests("/shop/gifts").len(), 1);
}

#[test]
fn killed_replica_writes_are_taken_over_within_five_seconds() {
    let redis = TestRedis::start(&[]);
    let (workspace, mut first, second) = start_replica_pair(&redis.get_url());
    let mut ada = first.create_customer("447700900001");
    let mut ben = first.create_customer("447700900002");
    let _unreleased_latches =
        ["/shop/refunds", "/shop/gifts"].map(|path| workspace.mock_server.block_next_request(path));
    ada.request_refund().tap_option("Yes");
    ben.request_gift().tap_option("Yes");
    workspace.mock_server.wait_for_requests("/shop/refunds", 1);
    workspace.mock_server.wait_for_requests("/shop/gifts", 1);
    first.kill();
    let killed_at = Instant::now();

    ada.expect_reply("Refunded as R-1.");
    let [original, retry] = &workspace.mock_server.list_requests("/shop/refunds")[..] else {
        panic!("expected exactly two refund requests")
    };
    assert_eq!(original.get_header("idempotency-key"), retry.get_header("idempotency-key"));
    assert_eq!(original.body, retry.body);
    assert!(retry.received_at - killed_at < Duration::from_secs(5));
    ben.expect_reply("couldn't tell whether that went through");
    assert_eq!(workspace.mock_server.list_requests("/shop/gifts").len(), 1);
    assert_eq!(second.get_metric("tramline_takeovers_total"), 2.0);
}

#[test]
fn resumed_replica_cannot_commit_after_losing_lease() {
    let redis = TestRedis::start(&[]);
    let (workspace, mut first, second) = start_replica_pair(&redis.get_url());
    let latch = workspace.mock_server.block_next_request("/shop/orders");
    let mut ada = first.create_customer("447700900001");
    ada.send_text("refund");
    workspace.mock_server.wait_for_requests("/shop/orders", 1);
    first.send_signal("STOP");
    ada.switch_client(&second).expect_reply("Which order?");
    ada.tap_option("Clay pot").expect_reply("Refund £7.00");

    latch.open();
    first.send_signal("CONT");
    first.wait_for_log("turn failed; the lease will expire and another worker will retry");
    assert_eq!(first.get_metric("tramline_turns_total"), 0.0);
    first.stop();
    ada.tap_option("Yes").expect_reply("Refunded as R-1.");
    assert_eq!(ada.list_replies().len(), 3);
}

#[test]
fn slow_turn_renews_lease_and_finishes_after_sigterm() {
    let redis = TestRedis::start(&[]);
    let (workspace, mut first, second) = start_replica_pair(&redis.get_url());
    let latch = workspace.mock_server.block_next_request("/shop/gifts");
    let mut ada = first.create_customer("447700900001");
    ada.request_gift().tap_option("Yes");
    let started_at = workspace.mock_server.wait_for_requests("/shop/gifts", 1)[0].received_at;
    first.send_signal("TERM");
    wait_until("the server to stop listening", || (first.get("/healthz").status == 0).then_some(()));
    wait_until("the lease TTL to elapse", || (started_at.elapsed() > Duration::from_secs(4)).then_some(()));
    latch.open();
    assert_eq!(first.wait_for_exit(), Some(0));
    assert_eq!(ada.list_reply_texts().last().unwrap(), "Sent as G-1.");
    assert_eq!(second.get_metric("tramline_takeovers_total"), 0.0);
}

#[test]
fn repeatedly_crashing_turn_is_handed_off() {
    let workspace = TestWorkspace::new();
    workspace.mock_server.set_handler("/shop/orders", |_| MockResponse::Block(ResponseLatch::default()));
    let mut server = workspace.start_server();
    let mut ada = server.create_customer("447700900001");
    ada.send_text("refund");
    for attempt in 1..=5 {
        workspace.mock_server.wait_for_requests("/shop/orders", attempt);
        server.kill();
        // Simulate lease expiry.
        let store = rusqlite::Connection::open(workspace.get_path(".tramline/store.db")).unwrap();
        store.execute("UPDATE conversations SET due = 0", []).unwrap();
        server = workspace.start_server();
    }
    ada.expect_reply("passing you to a person");
    assert_eq!(server.wait_for_queued("handed_off")["handoff"]["reason"], "its turns keep being cut short");
    assert_eq!(workspace.mock_server.list_requests("/shop/orders").len(), 5);
}
