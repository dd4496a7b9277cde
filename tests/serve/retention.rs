//! Data retention over time, on both store back ends.

use jiff::SignedDuration;
use tramline_store::ALIASES_COLLECTION;
use tramline_types::message::MessageContent;

use crate::{
    harness::{RuntimeHarness, build_address, load_workspace},
    support::{assert_contains, redis::TestRedis},
};

const ADA: &str = "+447700900001";
const BEN: &str = "+447700900002";

fn days_to_duration(day_count: i64) -> SignedDuration {
    SignedDuration::from_hours(24 * day_count)
}

#[tokio::test]
async fn only_once_per_record_remains_after_90_idle_days() {
    let redis = TestRedis::start(&[]);
    for url in [":memory:", &redis.get_url()] {
        let harness = RuntimeHarness::new(&load_workspace(), url).await;
        let store = harness.runtime.store();
        for (phone, texts) in [(ADA, ["gift", "ada@example.com", "yes"]), (BEN, ["refund", "Clay pot", "yes"])] {
            for text in texts {
                harness.send_text(phone, text).await;
            }
        }
        let ada = harness.resolve_conversation(ADA).await;
        let ben = harness.resolve_conversation(BEN).await;
        harness.advance_clock(days_to_duration(89)).await;
        assert_contains(store.read_log(&ada, 99).await.unwrap().concat(), "ada@example.com");
        assert_eq!(store.list(ALIASES_COLLECTION).await.unwrap().len(), 2);

        harness.advance_clock(days_to_duration(2)).await;
        assert_eq!(store.load_snapshot(&ada).await.unwrap(), None);
        assert_eq!(store.list(ALIASES_COLLECTION).await.unwrap().len(), 1);
        assert!(
            store.read_log(&ada, 99).await.unwrap().is_empty() && store.read_log(&ben, 99).await.unwrap().is_empty()
        );
        assert!(!store.load_snapshot(&ben).await.unwrap().unwrap().state.unwrap().contains("Clay pot"));
        harness.send_text(BEN, "refund").await;
        assert_contains(harness.send_text(BEN, "Clay pot").await.text, "already been done");
    }
}

#[tokio::test]
async fn reassigned_phone_number_gets_new_conversation() {
    let harness = RuntimeHarness::new(&load_workspace(), ":memory:").await;
    harness.send_text(ADA, "gift").await;
    let original_id = harness.resolve_conversation(ADA).await;
    for _redelivery in 0..2 {
        assert_eq!(
            harness.runtime.resolve_conversation(&build_address(BEN), Some(&build_address(ADA))).await.unwrap(),
            original_id
        );
        harness.advance_clock(days_to_duration(3)).await;
    }
    assert_eq!(harness.resolve_conversation(ADA).await, original_id);

    harness.advance_clock(days_to_duration(3)).await;
    let new_owner_id = harness.resolve_conversation(ADA).await;
    assert_ne!(new_owner_id, original_id);
    harness.send_text(ADA, "hello").await;
    harness.runtime.conversation_repository().erase(&new_owner_id, "1000").await.unwrap();
    harness.advance_clock(days_to_duration(1)).await;
    assert_eq!(
        [harness.resolve_conversation(ADA).await, harness.resolve_conversation(BEN).await],
        [new_owner_id, original_id]
    );
}

#[tokio::test]
async fn erasure_before_first_turn_removes_alias() {
    let harness = RuntimeHarness::new(&load_workspace(), ":memory:").await;
    harness.runtime.drain().await;
    assert!(harness.deliver_message("1".into(), harness.build_message(ADA, MessageContent::Text("gift".into()))).await);
    let id = harness.resolve_conversation(ADA).await;
    let store = harness.runtime.store();
    assert_eq!(store.load_snapshot(&id).await.unwrap().unwrap().state, None);
    assert_eq!(store.list(ALIASES_COLLECTION).await.unwrap().len(), 1);
    harness.runtime.conversation_repository().erase(&id, "1000").await.unwrap();
    assert_eq!(store.load_snapshot(&id).await.unwrap(), None);
    assert_eq!(store.list(ALIASES_COLLECTION).await.unwrap().len(), 0);
}
