//! A benchmark of the store alone: `cargo test --release --test store benchmark -- --ignored --nocapture`.
//! `WAITING=1000000` first fills each store with that many waiting conversations.

use std::time::{Duration, Instant};

use futures_util::{StreamExt, future::join_all, stream};
use jiff::{SignedDuration, Timestamp};
use tramline_store::{CommitRequest, CommitResult, Lease, LeaseAction, RawInboxEntry, Store};

use crate::{
    fixtures::{make_id, open_store},
    redis::TestRedis,
};

const CUSTOMER_COUNT: usize = 64;
const CONVERSATIONS_PER_CUSTOMER: usize = 80;
const TURNS_PER_CONVERSATION: usize = 4;

async fn run_typical_turn(store: &Store, number: usize, turn: usize) {
    // Real ids are hashes, which are spread over the key space.
    let id = make_id(number.wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let token = fastrand::u64(..);
    let now = Timestamp::now();
    let expires_at = now + SignedDuration::from_secs(4);
    let entry = RawInboxEntry { id: turn.to_string(), body: "m".repeat(200) };
    assert!(store.accept(&id, &[entry], Some(Lease { token, now, expires_at }), now).await.unwrap().snapshot.is_some());
    let state = format!("{token:020}").repeat(50);
    let log = [format!("{token:020}").repeat(30)];
    let base_request =
        CommitRequest { token, now, lease_action: LeaseAction::Renew { expires_at }, ..CommitRequest::default() };
    store
        .commit(&id, CommitRequest { state: Some(&state), log: &log, consumed_count: 1, ..base_request })
        .await
        .unwrap();
    // Simulates sending the reply, which also desynchronizes the customers.
    tokio::time::sleep(Duration::from_millis(fastrand::u64(..10))).await;
    let lease_action =
        LeaseAction::Release { wake_at: Some(now + SignedDuration::from_hours(24)), or_renew_until: expires_at };
    assert_eq!(
        store.commit(&id, CommitRequest { progress: Some("1"), lease_action, ..base_request }).await,
        Ok(CommitResult::Released)
    );
}

async fn measure_cpu_time(name: &str, store: &Store, read_cpu_seconds: impl Fn() -> f64) {
    let waiting_count: usize = std::env::var("WAITING").map_or(0, |count| count.parse().unwrap());
    let fill = stream::iter(0..waiting_count)
        .for_each_concurrent(512, |number| run_typical_turn(store, usize::MAX - number, 0));
    fill.await;
    let start_seconds = read_cpu_seconds();
    join_all((0..CUSTOMER_COUNT).map(async |customer| {
        for conversation in 0..CONVERSATIONS_PER_CUSTOMER {
            for turn in 0..TURNS_PER_CONVERSATION {
                run_typical_turn(store, conversation * CUSTOMER_COUNT + customer, turn).await;
            }
        }
    }))
    .await;
    let turn_count = (CUSTOMER_COUNT * CONVERSATIONS_PER_CUSTOMER * TURNS_PER_CONVERSATION) as f64;
    let end_seconds = read_cpu_seconds();
    for _ in 0..100 {
        assert_eq!(store.list_due(Timestamp::now(), 100).await, Ok(vec![]));
    }
    let turn_micros = (end_seconds - start_seconds) * 1e6 / turn_count;
    let poll_micros = (read_cpu_seconds() - end_seconds) * 1e6 / 100.0;
    println!("{name}: {turn_micros:.0} µs of CPU per turn, {poll_micros:.0} µs per idle poll");
}

/// Returns the CPU time that Linux reports for the thread named `store`.
fn read_writer_cpu_seconds() -> f64 {
    let threads = std::fs::read_dir("/proc/self/task").unwrap().map(|thread| thread.unwrap().path());
    let writers = threads.filter(|thread| std::fs::read_to_string(thread.join("comm")).unwrap() == "store\n");
    let schedstats = writers.map(|thread| std::fs::read_to_string(thread.join("schedstat")).unwrap());
    schedstats.map(|schedstat| schedstat.split(' ').next().unwrap().parse::<f64>().unwrap() / 1e9).sum()
}

#[tokio::test]
#[ignore = "a benchmark"]
async fn benchmark_typical_turn() {
    let server = TestRedis::start(&[]);
    let read_redis_cpu_seconds = || {
        let info: redis::InfoDict = server.run_command(&["INFO", "cpu"]);
        ["used_cpu_sys", "used_cpu_user"].map(|name| info.get::<f64>(name).unwrap()).iter().sum()
    };
    measure_cpu_time("Redis server", &open_store(&server.get_url()).await, read_redis_cpu_seconds).await;
    let memory: redis::InfoDict = server.run_command(&["INFO", "memory"]);
    println!("Redis holds {}", memory.get::<String>("used_memory_human").unwrap());
    drop(server);

    let directory = tempfile::TempDir::new().unwrap();
    measure_cpu_time(
        "SQLite writer",
        &open_store(directory.path().join("store.db").to_str().unwrap()).await,
        read_writer_cpu_seconds,
    )
    .await;

    let started_at = Instant::now();
    for _ in 0..200 {
        open_store(":memory:").await;
    }
    println!("opening :memory: takes {:?}", started_at.elapsed() / 200);
}
