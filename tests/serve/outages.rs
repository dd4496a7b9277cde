//! Store outages (down, full or killed): no unsaved message is acknowledged, and the server recovers automatically.

use serde_json::{Value, json};

use crate::support::{
    assert_contains,
    customer::TestCustomer,
    mock_server::META_PATH,
    redis::TestRedis,
    server::TestServer,
    wait_until,
    workspace::{BINARY, TestWorkspace},
};

/// The customer's confirmation is rejected while the store is unavailable, and is applied once when Meta redelivers it.
fn confirm_across_outage(workspace: &TestWorkspace, server: &TestServer, mut set_broken: impl FnMut(bool)) {
    let mut ada = server.create_customer("447700900001");
    ada.request_gift();
    server.wait_until_idle();
    set_broken(true);
    let yes_message = ada.build_text_message("yes");
    assert_eq!(ada.post_message(&yes_message), 503);
    assert!(server.get_metric("tramline_store_errors_total") >= 1.0);
    assert!(workspace.mock_server.list_requests("/shop/gifts").is_empty());
    assert_api_unavailable(server);
    set_broken(false);
    redeliver_until_accepted(&ada, &yes_message);
    ada.expect_reply("Sent as G-1.");
    assert_eq!(workspace.mock_server.list_requests("/shop/gifts").len(), 1);
}

/// Asserts that a chat request and a console edit are both rejected with a 503 that omits the cause.
fn assert_api_unavailable(server: &TestServer) {
    let chat_request = json!({ "id": "1", "customer": { "id": "ben" }, "text": "gift" });
    for response in
        [server.post_chat("/v1/chat", chat_request), server.post("/v1/procedures", json!({ "name": "hours" }))]
    {
        assert_eq!(response.status, 503, "{response:?}");
        assert_eq!(response.json, json!({ "error": "the store cannot be used just now; try again" }));
    }
}

fn redeliver_until_accepted(customer: &TestCustomer, message: &Value) {
    wait_until("the message to be accepted", || (customer.post_message(message) == 200).then_some(()));
}

#[test]
fn recovers_after_redis_restart() {
    let mut redis = TestRedis::start(&[]);
    let workspace = TestWorkspace::new().with_store(&redis.get_url());
    let server = workspace.start_server();
    confirm_across_outage(&workspace, &server, |is_broken| {
        if is_broken {
            redis.kill();
            assert_eq!(server.get("/healthz").status, 503);
        } else {
            redis.restart();
        }
    });
}

#[test]
fn recovers_after_redis_runs_out_of_memory() {
    let redis = TestRedis::start(&[]);
    let workspace = TestWorkspace::new().with_store(&redis.get_url());
    confirm_across_outage(&workspace, &workspace.start_server(), |is_full| {
        redis.run_command::<()>(&["CONFIG", "SET", "maxmemory", if is_full { "1" } else { "0" }]);
    });
}

#[cfg(target_os = "linux")]
#[test]
fn recovers_after_disk_is_full() {
    let workspace = TestWorkspace::new();
    // With SIGXFSZ ignored, a write beyond the file size limit fails like a write to a full disk.
    let mut command = workspace.build_command("sh");
    command.args(["-c", "trap '' XFSZ; exec \"$0\" \"$@\"", BINARY]);
    let server = TestServer::start(&workspace, command);
    confirm_across_outage(&workspace, &server, |is_full| {
        let limit = if is_full { "--fsize=1:" } else { "--fsize=unlimited:" };
        assert!(
            workspace
                .build_command("prlimit")
                .args(["--pid", &server.pid().to_string(), limit])
                .status()
                .unwrap()
                .success()
        );
    });
}

#[test]
fn rejects_redis_with_eviction_policy() {
    let redis = TestRedis::start(&["maxmemory 100mb", "maxmemory-policy allkeys-lru"]);
    let output = TestWorkspace::new().with_store(&redis.get_url()).run_cli(&["serve", "--listen", "127.0.0.1:0"]);
    assert_eq!(output.exit_code, 1);
    assert_contains(output.stderr, "noeviction");
}

#[test]
fn write_outcome_survives_store_outage() {
    let mut redis = TestRedis::start(&[]);
    let workspace =
        TestWorkspace::new().with_store(&redis.get_url()).with_settings("[limits]\naction_timeout = '2 minutes'");
    let server = workspace.start_server();
    let latch = workspace.mock_server.block_next_request("/shop/gifts");
    let mut ada = server.create_customer("447700900001");
    ada.request_gift().tap_option("Yes");
    workspace.mock_server.wait_for_requests("/shop/gifts", 1);
    redis.kill();
    wait_until("lease renewals to fail", || (server.get_metric("tramline_store_errors_total") >= 4.0).then_some(()));
    latch.open();
    server.wait_for_log("turn failed; the lease will expire and another worker will retry");
    redis.restart();
    ada.expect_reply("Sent as G-1.");
    assert_eq!(workspace.mock_server.list_requests("/shop/gifts").len(), 1);
}

#[test]
fn acknowledged_messages_survive_sigkill_on_embedded_store() {
    let workspace = TestWorkspace::new();
    let mut server = workspace.start_server();
    let latches = ["/shop/orders", META_PATH].map(|path| workspace.mock_server.block_next_request(path));
    let mut customers: Vec<_> = (10..40).map(|number| server.create_customer(&format!("4477009000{number}"))).collect();
    for customer in &mut customers {
        customer.send_text("refund");
    }
    server.kill();
    drop(latches);
    let server = workspace.start_server();
    for customer in &mut customers {
        customer.switch_client(&server).expect_reply("Which order?");
        customer.tap_option("Clay pot").expect_reply("Refund £7.00");
    }
}
