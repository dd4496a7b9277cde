//! Conformance cases for logs, responses, indexes, records, retention and erasure.

use std::collections::BTreeSet;

use futures_util::future::join_all;
use tramline_store::{CommitRequest, CommitResult, ConversationSnapshot, LeaseAction, Store, StoreError};

use crate::fixtures::*;

fn make_responses(entry_id: &str) -> [(String, String); 1] {
    [(entry_id.to_owned(), format!("response to {entry_id}"))]
}

async fn read_log(store: &Store, number: usize) -> Vec<String> {
    store.read_log(&make_id(number), usize::MAX).await.unwrap()
}

pub async fn delete_retains_log_responses_and_dedupe_keys(store: &Store) {
    accept_entries(store, 1, &["a", "b"], 1, 0).await;
    let delete_request = CommitRequest {
        consumed_count: 1,
        lease_action: LeaseAction::Delete { or_renew_until: make_timestamp(5) },
        ..make_renew_request(1, 0)
    };
    assert_eq!(
        apply_commit(store, 1, CommitRequest { state: Some("s"), progress: Some("p"), ..delete_request }).await,
        make_renewed_result(&["b"])
    );
    let final_request = CommitRequest { log: &to_strings(&["bye"]), responses: &make_responses("b"), ..delete_request };
    assert_eq!(apply_commit(store, 1, final_request).await, CommitResult::Released);
    assert_eq!((store.load_snapshot(&make_id(1)).await, list_due(store, DAY_SECONDS).await), (Ok(None), vec![]));
    assert_eq!(store.acquire(&make_id(1), make_lease(2, DAY_SECONDS)).await, Ok(None));
    assert_eq!(store.list_conversations(None, 10).await, Ok((vec![], None)));
    assert_eq!(read_log(store, 1).await, ["bye"]);
    assert_eq!(store.get_response(&make_id(1), "b").await, Ok(Some("response to b".into())));
    assert_eq!(
        accept_entries(store, 1, &["b", "c"], 3, DAY_SECONDS).await.snapshot,
        Some(ConversationSnapshot { inbox: to_strings(&["c"]), ..ConversationSnapshot::default() })
    );
}

pub async fn log_length_is_bounded(store: &Store) {
    accept_entries(store, 1, &["a"], 1, 0).await;
    apply_commit(store, 1, CommitRequest { log: &to_strings(&["1", "2", "3"]), ..make_renew_request(1, 0) }).await;
    apply_commit(store, 1, CommitRequest { log: &to_strings(&["4", "5", "6", "7"]), ..make_renew_request(1, 0) }).await;
    assert_eq!(read_log(store, 1).await, ["3", "4", "5", "6", "7"]);
    assert_eq!(store.read_log(&make_id(1), 2).await, Ok(to_strings(&["6", "7"])));
    assert_eq!((store.read_log(&make_id(1), 0).await, read_log(store, 2).await), (Ok(vec![]), vec![]));
}

pub async fn log_entries_expire_in_active_and_idle_conversations(store: &Store) {
    for (number, text, day) in [(1, "old", 0), (2, "old", 0), (1, "new", 89)] {
        run_turn(store, number, text, day * DAY_SECONDS).await.unwrap();
    }
    list_due(store, 89 * DAY_SECONDS).await;
    assert_eq!(read_log(store, 1).await, ["old", "new"]);
    list_due(store, 90 * DAY_SECONDS).await;
    assert_eq!((read_log(store, 1).await, read_log(store, 2).await), (to_strings(&["new"]), vec![]));
    list_due(store, 179 * DAY_SECONDS).await;
    assert_eq!((read_log(store, 1).await, load_state(store, 1).await), (vec![], Some("new".into())));
}

pub async fn dedupe_keys_and_responses_expire(store: &Store) {
    for (entry_id, day) in [("a", 0), ("b", 4)] {
        accept_entries(store, 1, &[entry_id], 1, day * DAY_SECONDS).await;
        assert_eq!(store.get_response(&make_id(1), entry_id).await, Ok(None));
        apply_commit(
            store,
            1,
            CommitRequest {
                consumed_count: 1,
                responses: &make_responses(entry_id),
                ..make_release_request(1, day * DAY_SECONDS, None)
            },
        )
        .await;
    }
    list_due(store, 8 * DAY_SECONDS - 60).await;
    assert_eq!(accept_entries(store, 1, &["a"], 2, 8 * DAY_SECONDS - 1).await.new_count, 0);
    assert_eq!(store.get_response(&make_id(1), "a").await, Ok(Some("response to a".into())));
    list_due(store, 8 * DAY_SECONDS).await;
    assert_eq!(store.get_response(&make_id(1), "a").await, Ok(None));
    assert_eq!(store.get_response(&make_id(1), "b").await, Ok(Some("response to b".into())));
    assert_eq!(accept_entries(store, 1, &["a", "b"], 2, 8 * DAY_SECONDS).await.snapshot.unwrap().inbox, ["a"]);
}

pub async fn indexes_list_newest_first(store: &Store) {
    let indexes = to_strings(&["run:{refund}"]);
    let other_indexes = to_strings(&["other"]);
    for number in 0..20 {
        accept_entries(store, number, &["a"], 1, 0).await;
        apply_commit(store, number, CommitRequest { add_indexes: &indexes, ..make_renew_request(1, number as i64) })
            .await;
    }
    apply_commit(store, 3, CommitRequest { add_indexes: &indexes, ..make_renew_request(1, 50) }).await;
    apply_commit(
        store,
        18,
        CommitRequest { remove_indexes: &indexes, add_indexes: &other_indexes, ..make_renew_request(1, 60) },
    )
    .await;
    assert_eq!((store.count_index(&indexes[0]).await, store.count_index("other").await), (Ok(19), Ok(1)));
    assert_eq!(
        store.list_index(&indexes[0], 0, 3).await,
        Ok(vec![
            (make_id(3), make_timestamp(50)),
            (make_id(19), make_timestamp(19)),
            (make_id(17), make_timestamp(17))
        ])
    );
    assert_eq!(
        store.list_index(&indexes[0], 17, usize::MAX).await,
        Ok(vec![(make_id(1), make_timestamp(1)), (make_id(0), make_timestamp(0))])
    );
    assert_eq!(store.list_index(&indexes[0], 0, 0).await, Ok(vec![]));
}

pub async fn scan_lists_every_conversation(store: &Store) {
    let numbers: Vec<usize> = (0..40).chain((3..200).map(|number| number * 16)).collect();
    join_all(numbers.iter().map(async |number| run_turn(store, *number, "a", 0).await.unwrap())).await;
    let mut listed_ids = BTreeSet::new();
    let mut cursor = None;
    let mut page_count = 0;
    while page_count == 0 || cursor.is_some() {
        let (page, next_cursor) = store.list_conversations(cursor, 25).await.unwrap();
        listed_ids.extend(page);
        cursor = next_cursor;
        page_count += 1;
    }
    assert_eq!(listed_ids, numbers.into_iter().map(make_id).collect());
    assert!(page_count > 5);
    assert_eq!(store.list_conversations(Some("invalid".into()), 25).await, Err(StoreError::BadCursor));
}

pub async fn erase_removes_one_conversation_and_fences_lease_holder(store: &Store) {
    let names = to_strings(&["staff"]);
    for number in [1, 17] {
        accept_entries(store, number, &["a", "b"], 1, 0).await;
        let request = CommitRequest {
            state: Some("s"),
            log: &names,
            responses: &make_responses("a"),
            add_indexes: &names,
            ..make_renew_request(1, 0)
        };
        apply_commit(store, number, request).await;
    }
    store.erase(&make_id(1), &names).await.unwrap();
    store.erase(&make_id(2), &names).await.unwrap();
    assert_eq!(
        apply_commit(store, 1, CommitRequest { state: Some("back"), ..make_renew_request(1, 0) }).await,
        CommitResult::LeaseLost
    );
    assert_eq!(
        (store.load_snapshot(&make_id(1)).await, store.get_response(&make_id(1), "a").await),
        (Ok(None), Ok(None))
    );
    assert_eq!((read_log(store, 1).await, read_log(store, 17).await), (vec![], names));
    assert_eq!(store.list_index("staff", 0, 9).await, Ok(vec![(make_id(17), make_timestamp(0))]));
    assert_eq!(list_due(store, 9).await, [make_id(17)]);
    assert_eq!(
        accept_entries(store, 1, &["a", "c"], 2, 9).await.snapshot,
        Some(ConversationSnapshot { inbox: to_strings(&["c"]), ..ConversationSnapshot::default() })
    );
}

pub async fn records_are_stored_by_collection(store: &Store) {
    let records: Vec<_> = (0..1_500).map(|number| (format!("{number:04}"), number.to_string())).collect();
    for collection in ["alias", "graph"] {
        assert_eq!(store.list(collection).await, Ok(vec![]));
        store.put_many(collection, &[]).await.unwrap();
        store.put_many(collection, &records).await.unwrap();
        assert_eq!(store.list(collection).await.as_ref(), Ok(&records));
        store.put(collection, "0002", "").await.unwrap();
        store.delete(collection, "0001").await.unwrap();
        let values = store.get_many(collection, &to_strings(&["0900", "0001", "0002", "0900"])).await.unwrap();
        assert_eq!(values, [Some("900".into()), None, Some(String::new()), Some("900".into())]);
        assert_eq!(store.get(collection, "0007").await, Ok(Some("7".into())));
        assert_eq!(store.get(collection, "0001").await, Ok(None));
        assert_eq!(store.get_many(collection, &[]).await, Ok(vec![]));
    }
    assert_eq!(store.ping().await, Ok(()));
}

pub async fn one_concurrent_conditional_write_succeeds(store: &Store) {
    let names: Vec<String> = (0..20).map(|number| number.to_string()).collect();
    let stored_values =
        join_all(names.iter().map(async |name| store.put_if_absent("alias", "k", name).await.unwrap())).await;
    let winner = store.get("alias", "k").await.unwrap().unwrap();
    assert!(stored_values.iter().all(|stored_value| *stored_value == winner));

    assert_eq!(store.compare_and_swap("release", "k", Some(""), "x").await, Ok(false));
    assert_eq!(store.compare_and_swap("release", "k", None, "").await, Ok(true));
    assert_eq!(store.compare_and_swap("release", "k", None, "x").await, Ok(false));
    let swaps =
        join_all(names.iter().map(async |name| store.compare_and_swap("release", "k", Some(""), name).await.unwrap()))
            .await;
    let winners: Vec<_> =
        names.into_iter().zip(swaps).filter_map(|(name, was_swapped)| was_swapped.then_some(name)).collect();
    assert_eq!(winners, [store.get("release", "k").await.unwrap().unwrap()]);
}
