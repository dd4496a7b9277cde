//! One list of cases, run on every kind of store. Each case starts with an empty store.

use std::time::Duration;

use tempfile::TempDir;
use tramline_store::{RetentionOptions, Store};

use crate::{
    differential, leases, persistence,
    redis::{TestCluster, TestRedis, TestSentinel},
};

pub const OPTIONS: RetentionOptions = RetentionOptions {
    max_log_entries: 5,
    log_ttl: Duration::from_hours(90 * 24),
    dedupe_ttl: Duration::from_hours(8 * 24),
};

async fn run_conformance_suite(create_empty_store: impl Fn() -> String) {
    macro_rules! run_cases {
        ($($case:path,)*) => {$(
            println!("{}", stringify!($case));
            $case(&Store::open(&create_empty_store(), OPTIONS).await.unwrap()).await;
        )*};
    }
    run_cases![
        leases::turn_loads_last_committed_state,
        leases::duplicate_entry_changes_nothing,
        leases::entries_received_during_turn_go_to_lease_holder,
        leases::preempted_commit_changes_nothing,
        leases::expired_lease_is_taken_over_and_holder_is_fenced,
        leases::entry_without_lease_is_due_immediately,
        leases::yield_releases_lease_with_nonempty_inbox,
        leases::inbox_is_paged_and_rejects_entries_when_full,
        leases::one_concurrent_caller_acquires_lease,
        leases::lists_oldest_due_first_across_shards,
        persistence::delete_retains_log_responses_and_dedupe_keys,
        persistence::log_length_is_bounded,
        persistence::log_entries_expire_in_active_and_idle_conversations,
        persistence::dedupe_keys_and_responses_expire,
        persistence::indexes_list_newest_first,
        persistence::scan_lists_every_conversation,
        persistence::erase_removes_one_conversation_and_fences_lease_holder,
        persistence::records_are_stored_by_collection,
        persistence::one_concurrent_conditional_write_succeeds,
        differential::random_calls_match_in_memory_store,
    ];
}

async fn run_conformance_suite_on_redis(url: String, masters: &[TestRedis]) {
    run_conformance_suite(|| {
        for master in masters {
            master.run_command::<()>(&["FLUSHALL"]);
        }
        url.clone()
    })
    .await;
}

#[tokio::test]
async fn in_memory_store_conforms() {
    run_conformance_suite(|| ":memory:".into()).await;
}

#[tokio::test]
async fn sqlite_file_conforms() {
    let directory = TempDir::new().unwrap();
    run_conformance_suite(|| format!("{}/{}/store.db", directory.path().display(), fastrand::u64(..))).await;
}

#[tokio::test]
async fn standalone_redis_conforms() {
    let server = TestRedis::start(&[]);
    run_conformance_suite_on_redis(server.get_url(), &[server]).await;
}

#[tokio::test]
async fn redis_with_tls_and_password_conforms() {
    let server = TestRedis::with_tls();
    run_conformance_suite_on_redis(server.get_url(), &[server]).await;
}

#[tokio::test]
async fn redis_sentinel_with_tls_conforms() {
    let group = TestSentinel::with_tls();
    run_conformance_suite_on_redis(group.get_url(), std::slice::from_ref(&group.master)).await;
}

#[tokio::test]
async fn redis_cluster_with_tls_conforms() {
    let cluster = TestCluster::with_tls();
    run_conformance_suite_on_redis(cluster.get_url(), &cluster.nodes).await;
}
