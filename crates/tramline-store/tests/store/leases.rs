//! Conformance cases for the inbox, leases and wake times.

use futures_util::future::join_all;
use tramline_store::{
    AcceptResult, CommitRequest, CommitResult, ConversationSnapshot, LeaseAction, MAX_INBOX_ENTRIES, Store, StoreError,
};

use crate::fixtures::*;

pub async fn turn_loads_last_committed_state(store: &Store) {
    let first_snapshot = ConversationSnapshot { inbox: to_strings(&["hi"]), ..ConversationSnapshot::default() };
    assert_eq!(
        accept_entries(store, 1, &["hi"], u64::MAX, 0).await,
        AcceptResult { new_count: 1, snapshot: Some(first_snapshot) }
    );
    let special_text = "a\0b\r\n'\"{é}🙂";
    assert_eq!(
        apply_commit(
            store,
            1,
            CommitRequest { state: Some(special_text), consumed_count: 1, ..make_renew_request(u64::MAX, 0) }
        )
        .await,
        make_renewed_result(&[])
    );
    let release_request = CommitRequest { progress: Some(""), ..make_release_request(u64::MAX, 0, Some(DAY_SECONDS)) };
    assert_eq!(apply_commit(store, 1, release_request).await, CommitResult::Released);
    assert_eq!(apply_commit(store, 1, release_request).await, CommitResult::LeaseLost);
    assert_eq!(
        (list_due(store, DAY_SECONDS - 1).await, list_due(store, DAY_SECONDS).await),
        (vec![], vec![make_id(1)])
    );

    let second_snapshot = ConversationSnapshot {
        state: Some(special_text.into()),
        progress: Some(String::new()),
        inbox: to_strings(&[""]),
        takeover_count: 0,
    };
    assert_eq!(accept_entries(store, 1, &[""], 0, 1).await.snapshot.as_ref(), Some(&second_snapshot));
    assert_eq!(store.load_snapshot(&make_id(1)).await, Ok(Some(second_snapshot)));
    apply_commit(store, 1, CommitRequest { consumed_count: 1, ..make_release_request(0, 1, None) }).await;
    assert_eq!(list_due(store, 2 * DAY_SECONDS).await, []);
}

pub async fn duplicate_entry_changes_nothing(store: &Store) {
    assert_eq!(accept_entries(store, 1, &["a", "a", "b"], 1, 0).await.snapshot.unwrap().inbox, ["a", "b"]);
    apply_commit(store, 1, CommitRequest { consumed_count: 2, ..make_release_request(1, 0, None) }).await;
    assert_eq!(accept_entries(store, 1, &["b"], 2, 1).await, AcceptResult::default());
    assert_eq!(list_due(store, 100).await, []);
    assert_eq!(accept_entries(store, 1, &["a", "c"], 3, 2).await.snapshot.unwrap().inbox, ["c"]);
    assert_eq!(accept_entries(store, 17, &["a"], 4, 2).await.new_count, 1);
    assert_eq!(accept_entries(store, 2, &[], 5, 2).await, AcceptResult::default());
    assert_eq!(store.load_snapshot(&make_id(2)).await, Ok(None));
}

pub async fn entries_received_during_turn_go_to_lease_holder(store: &Store) {
    accept_entries(store, 1, &["a", "b"], 1, 0).await;
    assert_eq!(accept_entries(store, 1, &["c"], 2, 1).await, AcceptResult { new_count: 1, snapshot: None });
    assert_eq!(
        apply_commit(store, 1, CommitRequest { consumed_count: 1, known_count: 1, ..make_renew_request(1, 1) }).await,
        make_renewed_result(&["c"])
    );
    assert_eq!(
        apply_commit(
            store,
            1,
            CommitRequest { consumed_count: 1, known_count: 1, ..make_release_request(1, 10, None) }
        )
        .await,
        make_renewed_result(&[])
    );
    assert_eq!((list_due(store, 14).await, list_due(store, 15).await), (vec![], vec![make_id(1)]));
    accept_entries(store, 1, &["d"], 3, 11).await;
    assert_eq!(
        apply_commit(store, 1, CommitRequest { consumed_count: 1, ..make_release_request(1, 11, None) }).await,
        make_renewed_result(&["d"])
    );
    assert_eq!(
        apply_commit(store, 1, CommitRequest { consumed_count: 1, ..make_release_request(1, 11, None) }).await,
        CommitResult::Released
    );
}

pub async fn preempted_commit_changes_nothing(store: &Store) {
    accept_entries(store, 1, &["yes"], 1, 0).await;
    accept_entries(store, 1, &["no, wait"], 2, 0).await;
    let indexes = to_strings(&["paid"]);
    let payment_request = CommitRequest {
        state: Some("pay"),
        consumed_count: 1,
        log: &indexes,
        add_indexes: &indexes,
        abort_on_new_events: true,
        ..make_renew_request(1, 0)
    };
    assert_eq!(
        apply_commit(store, 1, payment_request).await,
        CommitResult::Preempted { new_entries: to_strings(&["no, wait"]) }
    );
    assert_eq!(
        store.load_snapshot(&make_id(1)).await,
        Ok(Some(ConversationSnapshot { inbox: to_strings(&["yes", "no, wait"]), ..ConversationSnapshot::default() }))
    );
    assert_eq!((store.read_log(&make_id(1), 9).await, store.count_index("paid").await), (Ok(vec![]), Ok(0)));
    assert_eq!(
        apply_commit(store, 1, CommitRequest { known_count: 1, ..payment_request }).await,
        make_renewed_result(&[])
    );
}

pub async fn expired_lease_is_taken_over_and_holder_is_fenced(store: &Store) {
    let acquire_takeover_count = async |token, now| {
        store.acquire(&make_id(1), make_lease(token, now)).await.unwrap().map(|snapshot| snapshot.takeover_count)
    };
    assert_eq!(acquire_takeover_count(9, 0).await, None);
    accept_entries(store, 1, &["a"], 1, 0).await;
    assert_eq!((list_due(store, 4).await, acquire_takeover_count(2, 4).await), (vec![], None));
    assert_eq!((list_due(store, 5).await, acquire_takeover_count(2, 5).await), (vec![make_id(1)], Some(1)));
    assert_eq!(
        apply_commit(store, 1, CommitRequest { state: Some("stale"), consumed_count: 1, ..make_renew_request(1, 5) })
            .await,
        CommitResult::LeaseLost
    );
    apply_commit(store, 1, CommitRequest { progress: Some("renewed"), ..make_renew_request(2, 9) }).await;
    assert_eq!(acquire_takeover_count(3, 13).await, None);
    let snapshot = accept_entries(store, 1, &["b"], 3, 14).await.snapshot.unwrap();
    assert_eq!((snapshot.takeover_count, snapshot.state, snapshot.inbox), (2, None, to_strings(&["a", "b"])));
    assert_eq!(
        apply_commit(store, 1, CommitRequest { state: Some("late"), known_count: 2, ..make_renew_request(3, 60) })
            .await,
        make_renewed_result(&[])
    );
    assert_eq!(acquire_takeover_count(4, 65).await, Some(1));
    apply_commit(store, 1, CommitRequest { consumed_count: 2, ..make_release_request(4, 65, None) }).await;
    assert_eq!(acquire_takeover_count(5, 65).await, Some(0));
}

pub async fn entry_without_lease_is_due_immediately(store: &Store) {
    assert_eq!(
        store.accept(&make_id(1), &make_entries(&["a"]), None, make_timestamp(0)).await,
        Ok(AcceptResult { new_count: 1, snapshot: None })
    );
    store.accept(&make_id(1), &make_entries(&["b"]), None, make_timestamp(2)).await.unwrap();
    assert_eq!(list_due(store, 0).await, [make_id(1)]);
    let snapshot = ConversationSnapshot { inbox: to_strings(&["a", "b"]), ..ConversationSnapshot::default() };
    assert_eq!(store.acquire(&make_id(1), make_lease(1, 2)).await, Ok(Some(snapshot)));
    store.accept(&make_id(1), &make_entries(&["c"]), None, make_timestamp(3)).await.unwrap();
    assert_eq!(list_due(store, 3).await, []);
}

pub async fn yield_releases_lease_with_nonempty_inbox(store: &Store) {
    accept_entries(store, 1, &["a", "b"], 1, 0).await;
    let yield_request = CommitRequest {
        consumed_count: 1,
        lease_action: LeaseAction::Yield { wake_at: make_timestamp(30) },
        ..make_renew_request(1, 0)
    };
    assert_eq!(apply_commit(store, 1, yield_request).await, CommitResult::Released);
    assert_eq!((list_due(store, 29).await, list_due(store, 30).await), (vec![], vec![make_id(1)]));
    assert_eq!(store.acquire(&make_id(1), make_lease(2, 30)).await.unwrap().unwrap().inbox, ["b"]);
}

pub async fn inbox_is_paged_and_rejects_entries_when_full(store: &Store) {
    let bodies: Vec<String> = (0..MAX_INBOX_ENTRIES).map(|number| number.to_string()).collect();
    let result =
        store.accept(&make_id(1), &make_entries(&bodies), Some(make_lease(1, 0)), make_timestamp(0)).await.unwrap();
    assert_eq!((result.new_count, &result.snapshot.unwrap().inbox[..]), (MAX_INBOX_ENTRIES, &bodies[..100]));
    assert_eq!(
        store.accept(&make_id(1), &make_entries(&["more"]), None, make_timestamp(0)).await,
        Err(StoreError::InboxFull)
    );
    let expected = CommitResult::Renewed { new_entries: bodies[100..200].to_vec() };
    assert_eq!(
        apply_commit(store, 1, CommitRequest { consumed_count: 60, known_count: 40, ..make_renew_request(1, 0) }).await,
        expected
    );
    assert_eq!(accept_entries(store, 1, &["more"], 2, 0).await.new_count, 1);
    assert_eq!(
        apply_commit(store, 1, CommitRequest { consumed_count: MAX_INBOX_ENTRIES - 60, ..make_renew_request(1, 0) })
            .await,
        make_renewed_result(&["more"])
    );
}

pub async fn one_concurrent_caller_acquires_lease(store: &Store) {
    let tasks = (0..40).map(|token| {
        let store = store.clone();
        tokio::spawn(async move { accept_entries(&store, 1, &[&(token / 2).to_string()], token, 0).await })
    });
    let results: Vec<AcceptResult> = join_all(tasks).await.into_iter().map(Result::unwrap).collect();
    assert_eq!(results.iter().filter(|result| result.snapshot.is_some()).count(), 1);
    assert_eq!(results.iter().map(|result| result.new_count).sum::<usize>(), 20);
    assert_eq!(store.load_snapshot(&make_id(1)).await.unwrap().unwrap().inbox.len(), 20);
}

pub async fn lists_oldest_due_first_across_shards(store: &Store) {
    for number in 0..40 {
        store.accept(&make_id(number), &make_entries(&["a"]), None, make_timestamp(40 - number as i64)).await.unwrap();
    }
    assert_eq!(store.list_due(make_timestamp(50), 20).await, Ok((20..40).rev().map(make_id).collect()));
    assert_eq!(store.list_due(make_timestamp(50), 0).await, Ok(vec![]));
}
