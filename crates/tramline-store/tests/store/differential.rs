//! A seeded differential test: the back ends share no logic, so each checks the other.

use fastrand::Rng;
use tramline_store::{CommitRequest, LeaseAction, Store};

use crate::{conformance::OPTIONS, fixtures::*};

fn generate_names(rng: &mut Rng, distinct_count: usize) -> Vec<String> {
    (0..rng.usize(..3)).map(|_| rng.usize(..distinct_count).to_string()).collect()
}

pub async fn random_calls_match_in_memory_store(store: &Store) {
    let reference_store = Store::open(":memory:", OPTIONS).await.unwrap();
    let mut rng = Rng::with_seed(7);
    let mut now = 0;
    for step in 0..600 {
        macro_rules! assert_same_result {
            ($method:ident($($argument:expr),*)) => {
                let result = store.$method($($argument),*).await.unwrap();
                assert_eq!(result, reference_store.$method($($argument),*).await.unwrap(), "step {step}");
            };
        }
        now += rng.i64(..).rem_euclid(2) + if rng.u8(..40) == 0 { 9 * DAY_SECONDS } else { 0 };
        let conversation = make_id(rng.usize(..2));
        let token = rng.u64(..2);
        let names = generate_names(&mut rng, 30);
        match rng.u8(..40) {
            0..10 => {
                let lease = (rng.u8(..4) > 0).then(|| make_lease(token, now));
                assert_same_result!(accept(&conversation, &make_entries(&names), lease, make_timestamp(now)));
            }
            10..15 => {
                assert_same_result!(acquire(&conversation, make_lease(token, now)));
            }
            15 => {
                assert_same_result!(erase(&conversation, &to_strings(&["0", "1"])));
            }
            _ => {
                let expires_at = make_timestamp(now + rng.i64(1..9));
                let wake_at = make_timestamp(now + 20);
                let text = step.to_string();
                let lease_actions = [
                    LeaseAction::Renew { expires_at },
                    LeaseAction::Release { wake_at: rng.bool().then_some(wake_at), or_renew_until: expires_at },
                    LeaseAction::Yield { wake_at },
                    LeaseAction::Delete { or_renew_until: expires_at },
                ];
                let commit = CommitRequest {
                    token,
                    now: make_timestamp(now),
                    state: rng.bool().then_some(&text),
                    progress: rng.bool().then_some(&text),
                    consumed_count: rng.usize(..5),
                    known_count: rng.usize(..2),
                    log: &names,
                    responses: &names.iter().map(|name| (name.clone(), text.clone())).collect::<Vec<_>>(),
                    add_indexes: &generate_names(&mut rng, 2),
                    remove_indexes: &generate_names(&mut rng, 2),
                    abort_on_new_events: rng.u8(..4) == 0,
                    lease_action: lease_actions[rng.usize(..4)],
                };
                assert_same_result!(commit(&conversation, commit));
                assert_same_result!(list_index("0", 0, 9));
                assert_same_result!(get_response(&conversation, names.first().map_or("", String::as_str)));
            }
        }
        let mut actual = list_due(store, now).await;
        let mut expected = list_due(&reference_store, now).await;
        actual.sort();
        expected.sort();
        assert_eq!(actual, expected, "step {step}");
        assert_same_result!(load_snapshot(&conversation));
        assert_same_result!(read_log(&conversation, 9));
    }
}
