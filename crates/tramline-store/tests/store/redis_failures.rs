//! Tests Redis restarts, suspension, memory exhaustion, failover, slot migration and misconfiguration.

use std::time::Duration;

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};
use tramline_store::{CommitRequest, RetentionOptions, Store, StoreError};

use crate::{
    fixtures::*,
    redis::{PASSWORD_IN_URL, TestCluster, TestRedis, TestSentinel},
};

async fn get_open_error(url: &str) -> StoreError {
    Store::open(url, RetentionOptions::default()).await.unwrap_err()
}

async fn wait_until(description: &str, condition: impl AsyncFn() -> bool) {
    let poll = async {
        while !condition().await {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(30), poll).await.expect(description);
}

async fn assert_unavailable(store: &Store, number: usize) {
    let result = tokio::time::timeout(Duration::from_secs(10), run_turn(store, number, "unsaved", 0)).await;
    assert!(matches!(result, Ok(Err(StoreError::Unavailable(_)))), "{result:?}");
}

#[tokio::test]
async fn recovers_from_restart_and_script_flush_without_data_loss() {
    let mut server = TestRedis::start(&[]);
    let store = open_store(&server.get_url()).await;
    run_turn(&store, 1, "one", 0).await.unwrap();
    server.run_command::<()>(&["SCRIPT", "FLUSH"]);
    run_turn(&store, 1, "two", 0).await.unwrap();
    server.restart();
    run_turn(&store, 1, "three", 0).await.unwrap();
    server.kill();
    assert_unavailable(&store, 1).await;
    server.restart();
    assert_eq!(store.read_log(&make_id(1), 9).await, Ok(to_strings(&["one", "two", "three"])));
    assert_eq!(accept_entries(&store, 1, &["one"], 1, 0).await.new_count, 0);
}

#[tokio::test]
async fn calls_to_suspended_server_time_out() {
    let server = TestRedis::start(&[]);
    let store = open_store(&server.get_url()).await;
    server.send_signal("STOP");
    assert_unavailable(&store, 1).await;
    server.send_signal("CONT");
    run_turn(&store, 2, "resumed", 0).await.unwrap();
}

/// Proxies to the server, but disconnects instead of forwarding the first reply to a command that contains `marker`.
async fn run_reply_dropping_proxy(listener: TcpListener, port: u16, marker: &[u8]) {
    let (mut client, _) = listener.accept().await.unwrap();
    let mut server = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
    let mut request = [0; 16_384];
    let mut reply = [0; 16_384];
    let mut has_seen_marker = false;
    loop {
        tokio::select! {
            Ok(size) = client.read(&mut request) => {
                has_seen_marker |= request[..size].windows(marker.len()).any(|window| window == marker);
                server.write_all(&request[..size]).await.unwrap();
            }
            Ok(size) = server.read(&mut reply) => {
                if has_seen_marker { break }
                client.write_all(&reply[..size]).await.unwrap();
            }
        }
    }
    drop(client);
    let (mut client, _) = listener.accept().await.unwrap();
    drop(tokio::io::copy_bidirectional(&mut client, &mut server).await);
}

async fn open_store_through_proxy(server: &TestRedis) -> Store {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("redis://{}", listener.local_addr().unwrap());
    tokio::spawn(run_reply_dropping_proxy(listener, server.port, b"marked"));
    open_store(&url).await
}

#[tokio::test]
async fn swap_with_lost_reply_reports_success() {
    let server = TestRedis::start(&[]);
    let store = open_store_through_proxy(&server).await;
    assert_eq!(store.compare_and_swap("release", "head", None, "loads the script").await, Ok(true));
    assert_eq!(store.compare_and_swap("release", "head", Some("loads the script"), "marked").await, Ok(true));
    assert_eq!(store.compare_and_swap("release", "head", Some("loads the script"), "marked").await, Ok(false));
}

#[tokio::test]
async fn commit_with_lost_reply_is_applied_once() {
    let server = TestRedis::start(&[]);
    let store = open_store_through_proxy(&server).await;
    run_turn(&store, 2, "loads the scripts", 0).await.unwrap();
    accept_entries(&store, 1, &["a", "b"], 1, 0).await;
    let log = to_strings(&["marked"]);
    assert_eq!(
        apply_commit(&store, 1, CommitRequest { consumed_count: 1, log: &log, ..make_renew_request(1, 0) }).await,
        make_renewed_result(&["b"])
    );
    assert_eq!(store.read_log(&make_id(1), 9).await, Ok(log));
}

#[tokio::test]
async fn full_server_rejects_writes_atomically_but_reads_and_erases() {
    let server = TestRedis::start(&[]);
    let store = open_store(&server.get_url()).await;
    run_turn(&store, 2, "to erase", 0).await.unwrap();
    let initial_snapshot = accept_entries(&store, 1, &["a"], 1, 0).await.snapshot;
    server.run_command::<()>(&["CONFIG", "SET", "maxmemory", "1"]);
    let indexes = to_strings(&["x"]);
    let request = CommitRequest {
        state: Some("s"),
        consumed_count: 1,
        log: &indexes,
        add_indexes: &indexes,
        ..make_release_request(1, 0, None)
    };
    assert_eq!(store.commit(&make_id(1), request).await, Err(StoreError::Full));
    assert_eq!(store.accept(&make_id(1), &make_entries(&["b"]), None, make_timestamp(0)).await, Err(StoreError::Full));
    assert_eq!(store.put("graph", "k", "v").await, Err(StoreError::Full));
    let reopened = open_store(&server.get_url()).await;
    assert_eq!(
        (reopened.load_snapshot(&make_id(1)).await, reopened.read_log(&make_id(1), 9).await),
        (Ok(initial_snapshot), Ok(vec![]))
    );
    store.erase(&make_id(2), &[]).await.unwrap();
    assert_eq!(load_state(&store, 2).await, None);
    server.run_command::<()>(&["CONFIG", "SET", "maxmemory", "0"]);
    assert_eq!(accept_entries(&store, 1, &["b"], 2, 0).await.new_count, 1);
    assert_eq!(apply_commit(&store, 1, request).await, make_renewed_result(&["b"]));
}

#[tokio::test]
async fn rejects_eviction_policy_with_memory_limit_when_config_is_blocked() {
    let start_server = |limit, policy| TestRedis::start(&[limit, policy, "rename-command CONFIG \"\""]);
    let error =
        get_open_error(&start_server("maxmemory 64mb", "maxmemory-policy volatile-lru").get_url()).await.to_string();
    assert!(error.contains("volatile-lru") && error.contains("noeviction"), "{error}");
    open_store(&start_server("maxmemory 64mb", "maxmemory-policy noeviction").get_url()).await;
    open_store(&start_server("maxmemory 0", "maxmemory-policy allkeys-lru").get_url()).await;
}

#[tokio::test]
async fn rejects_different_format_or_shard_count() {
    let server = TestRedis::start(&[]);
    open_store(&server.get_url()).await;
    assert_eq!(server.run_command::<String>(&["GETSET", "tl:layout", "2 16"]), "1 16");
    assert_eq!(get_open_error(&server.get_url()).await, StoreError::NewerFormat(2));
    server.run_command::<()>(&["SET", "tl:layout", "1 64"]);
    assert!(get_open_error(&server.get_url()).await.to_string().contains("64 shards"));
}

#[tokio::test]
async fn only_dedupe_keys_survive_erasure_and_expiry() {
    let server = TestRedis::start(&[]);
    let store = open_store(&server.get_url()).await;
    for number in [1, 2] {
        accept_entries(&store, number, &["+15550100"], 1, 0).await;
        let log = to_strings(&["x"]);
        let responses = [("+15550100".into(), "y".into())];
        let lease_action = tramline_store::LeaseAction::Delete { or_renew_until: make_timestamp(5) };
        apply_commit(
            &store,
            number,
            CommitRequest {
                consumed_count: 1,
                log: &log,
                responses: &responses,
                lease_action,
                ..make_renew_request(1, 0)
            },
        )
        .await;
    }
    store.erase(&make_id(1), &[]).await.unwrap();
    assert_eq!(server.run_command::<Vec<String>>(&["KEYS", "tl:{1}:[^m]*"]), [""; 0]);
    list_due(&store, 90 * DAY_SECONDS).await;
    let keys: Vec<String> = server.run_command(&["KEYS", "tl:{*"]);
    assert_eq!(keys.len(), 2);
    assert!(
        keys.iter().all(|key| !key.contains("15550100") && server.run_command::<i64>(&["TTL", key]) > 7 * DAY_SECONDS)
    );
}

#[tokio::test]
async fn authentication_and_tls_errors_do_not_leak_password() {
    let server = TestRedis::with_tls();
    for password in ["not-the-one", ""] {
        let error = get_open_error(&server.get_url().replace(PASSWORD_IN_URL, password)).await.to_string();
        assert!(error.contains("password is missing or wrong") && !error.contains("not-the-one"), "{error}");
    }
    let other_server = TestRedis::with_tls();
    let mismatched_url = format!(
        "{}?{}",
        server.get_url().split_once('?').unwrap().0,
        other_server.get_url().split_once('?').unwrap().1
    );
    let error = get_open_error(&mismatched_url).await.to_string();
    assert!(error.contains("certificate") && !error.contains("w0rd"), "{error}");
}

#[tokio::test]
async fn sentinel_fails_over_from_dead_master() {
    let mut group = TestSentinel::start();
    let store = open_store(&group.get_url()).await;
    run_turn(&store, 1, "before", 0).await.unwrap();
    group.wait_for_replica();
    group.master.kill();
    wait_until("the replica takes over", async || store.ping().await.is_ok()).await;
    run_turn(&store, 1, "after", 0).await.unwrap();
    assert_eq!(store.read_log(&make_id(1), 9).await, Ok(to_strings(&["before", "after"])));
}

#[tokio::test]
async fn writes_move_off_demoted_master_that_is_still_writable() {
    let group = TestSentinel::start();
    let store = open_store(&group.get_url()).await;
    group.wait_for_replica();
    wait_until("a failover starts", async || {
        group.sentinel.try_run_command::<()>(&["SENTINEL", "FAILOVER", "main"]).is_ok()
    })
    .await;
    wait_until("writes go to the new master", async || {
        let key = fastrand::u64(..).to_string();
        store.put("probe", "key", &key).await.unwrap();
        let hash: Vec<String> = group.master.run_command(&["KEYS", "*probe"]);
        hash.first().map(|hash| group.master.run_command(&["HGET", hash, "key"])) != Some(key)
    })
    .await;
    assert!(group.master.run_command::<String>(&["INFO", "replication"]).contains("role:master"));
}

/// The stages share one test because the cluster takes seconds to form.
#[tokio::test]
async fn cluster_is_discovered_and_survives_slot_migration_restart_and_failover() {
    let mut cluster = TestCluster::start();
    let store = open_store(&cluster.nodes[0].get_url()).await;
    for number in 0..16 {
        run_turn(&store, number, "first", 0).await.unwrap();
    }
    let [source, target, _] = &cluster.nodes;
    let slot = source.run_command::<u16>(&["CLUSTER", "KEYSLOT", "{3}"]).to_string();
    let [source_id, target_id] = [source, target].map(|node| node.run_command::<String>(&["CLUSTER", "MYID"]));
    target.run_command::<()>(&["CLUSTER", "SETSLOT", &slot, "IMPORTING", &source_id]);
    source.run_command::<()>(&["CLUSTER", "SETSLOT", &slot, "MIGRATING", &target_id]);
    for key in source.run_command::<Vec<String>>(&["CLUSTER", "GETKEYSINSLOT", &slot, "100"]) {
        assert_unavailable(&store, 3).await;
        source.run_command::<()>(&["MIGRATE", "127.0.0.1", &target.port.to_string(), &key, "0", "5000"]);
    }
    for node in [target, source, &cluster.nodes[2]] {
        node.run_command::<()>(&["CLUSTER", "SETSLOT", &slot, "NODE", &target_id]);
    }
    run_turn(&store, 3, "moved", 0).await.unwrap();
    assert_eq!(store.read_log(&make_id(3), 9).await, Ok(to_strings(&["first", "moved"])));

    store.accept(&make_id(3), &make_entries(&["waiting"]), None, make_timestamp(0)).await.unwrap();
    cluster.nodes[2].kill();
    assert_unavailable(&store, 0).await;
    wait_until("the other nodes' timers run", async || {
        store.list_due(make_timestamp(0), 9).await == Ok(vec![make_id(3)])
    })
    .await;
    cluster.nodes[2].restart();
    wait_until("the node is back", async || store.load_snapshot(&make_id(0)).await.is_ok()).await;
    run_turn(&store, 0, "second", 0).await.unwrap();
    assert_eq!(store.read_log(&make_id(0), 9).await, Ok(to_strings(&["first", "second"])));

    let replica = cluster.add_replica(2);
    cluster.nodes[2].kill();
    replica.run_command::<()>(&["CLUSTER", "FAILOVER", "TAKEOVER"]);
    wait_until("the replica takes over", async || store.load_snapshot(&make_id(0)).await.is_ok()).await;
    run_turn(&store, 0, "third", 0).await.unwrap();
    assert_eq!(store.read_log(&make_id(0), 9).await, Ok(to_strings(&["first", "second", "third"])));

    replica.run_command::<()>(&["CONFIG", "SET", "maxmemory", "64mb"]);
    replica.run_command::<()>(&["CONFIG", "SET", "maxmemory-policy", "allkeys-lru"]);
    assert!(get_open_error(&cluster.get_url()).await.to_string().contains("allkeys-lru"));
}

#[tokio::test]
async fn key_of_wrong_type_is_corruption() {
    let server = TestRedis::start(&[]);
    let store = open_store(&server.get_url()).await;
    run_turn(&store, 1, "hello", 0).await.unwrap();
    let keys: Vec<String> = server.run_command(&["KEYS", &format!("*{}*", make_id(1))]);
    assert!(!keys.is_empty());
    for key in keys {
        server.run_command::<()>(&["SET", &key, "overwritten"]);
    }
    assert_eq!(run_turn(&store, 1, "again", 1).await, Err(StoreError::Corrupt));
}
