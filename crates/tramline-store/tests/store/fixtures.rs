//! Helpers shared by the store's tests. Times are seconds on a simulated clock.

use jiff::Timestamp;
use tramline_store::{
    AcceptResult, CommitRequest, CommitResult, ConversationId, Lease, LeaseAction, RawInboxEntry, RetentionOptions,
    Store, StoreError,
};

pub const DAY_SECONDS: i64 = 86_400;

pub async fn open_store(url: &str) -> Store {
    Store::open(url, RetentionOptions::default()).await.unwrap()
}

/// Consecutive numbers fall in consecutive shards.
pub fn make_id(number: usize) -> ConversationId {
    ConversationId(format!("{:x}{number:031x}", number % 16))
}

pub fn make_timestamp(second: i64) -> Timestamp {
    Timestamp::from_millisecond(1_800_000_000_123 + second * 1_000).unwrap()
}

/// A lease of five seconds.
pub fn make_lease(token: u64, now: i64) -> Lease {
    Lease { token, now: make_timestamp(now), expires_at: make_timestamp(now + 5) }
}

pub fn to_strings(texts: &[&str]) -> Vec<String> {
    texts.iter().map(ToString::to_string).collect()
}

/// Builds inbox entries whose ids equal their bodies.
pub fn make_entries(bodies: &[impl AsRef<str>]) -> Vec<RawInboxEntry> {
    bodies.iter().map(|body| RawInboxEntry { id: body.as_ref().into(), body: body.as_ref().into() }).collect()
}

pub async fn accept_entries(store: &Store, number: usize, bodies: &[&str], token: u64, now: i64) -> AcceptResult {
    store
        .accept(&make_id(number), &make_entries(bodies), Some(make_lease(token, now)), make_timestamp(now))
        .await
        .unwrap()
}

pub async fn apply_commit(store: &Store, number: usize, commit: CommitRequest<'_>) -> CommitResult {
    store.commit(&make_id(number), commit).await.unwrap()
}

pub fn make_renew_request(token: u64, now: i64) -> CommitRequest<'static> {
    CommitRequest {
        token,
        now: make_timestamp(now),
        lease_action: LeaseAction::Renew { expires_at: make_timestamp(now + 5) },
        ..CommitRequest::default()
    }
}

pub fn make_release_request(token: u64, now: i64, wake_at: Option<i64>) -> CommitRequest<'static> {
    CommitRequest {
        lease_action: LeaseAction::Release {
            wake_at: wake_at.map(make_timestamp),
            or_renew_until: make_timestamp(now + 5),
        },
        ..make_renew_request(token, now)
    }
}

pub fn make_renewed_result(new_entries: &[&str]) -> CommitResult {
    CommitResult::Renewed { new_entries: to_strings(new_entries) }
}

/// Runs a complete turn on a conversation with an empty inbox, and writes `text` as its state and to its log.
pub async fn run_turn(store: &Store, number: usize, text: &str, now: i64) -> Result<(), StoreError> {
    let token = fastrand::u64(..);
    let result = store
        .accept(&make_id(number), &make_entries(&[text]), Some(make_lease(token, now)), make_timestamp(now))
        .await?;
    assert!(result.snapshot.is_some());
    let request = CommitRequest {
        state: Some(text),
        log: &to_strings(&[text]),
        consumed_count: 1,
        ..make_release_request(token, now, None)
    };
    assert_eq!(store.commit(&make_id(number), request).await?, CommitResult::Released);
    Ok(())
}

pub async fn load_state(store: &Store, number: usize) -> Option<String> {
    store.load_snapshot(&make_id(number)).await.unwrap()?.state
}

pub async fn list_due(store: &Store, now: i64) -> Vec<ConversationId> {
    store.list_due(make_timestamp(now), 1_000).await.unwrap()
}
