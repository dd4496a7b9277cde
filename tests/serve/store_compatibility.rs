//! Stores written by earlier versions. Every later version must be able to resume their conversations.

use std::fs;

use jiff::SignedDuration;
use tempfile::TempDir;
use tramline_channels::whatsapp;
use tramline_engine::dialogue::InboundEvent;
use tramline_runtime::{InboundSubmission, ReleaseRepository, StaffQueue};
use tramline_store::FORMAT_VERSION;
use tramline_types::{message::MessageContent, trace::StaffCommand};

use crate::{
    harness::{RuntimeHarness, build_tap, load_workspace},
    support::{assert_contains, sqlite, workspace::get_repository_root},
};

const FIXTURE_DIRECTORY: &str = "tests/fixtures/stores";
const AT_QUESTION: &str = "+447700900001";
const AT_CONFIRMATION: &str = "+447700900002";
const IN_SUB_PROCEDURE: &str = "+447700900003";
const HANDED_OFF: &str = "+447700900004";
const REFUNDED: &str = "+447700900005";
const MID_REFUND: &str = "+447700900006";
const MID_GIFT: &str = "+447700900007";
const UNREAD: &str = "+447700900008";

#[tokio::test]
#[ignore = "adds a fixture for a new format, and never overwrites an existing one"]
async fn write_current_format_fixture() {
    let directory = TempDir::new().unwrap();
    let path = directory.path().join("store.db");
    let mut harness = RuntimeHarness::new(&load_workspace(), path.to_str().unwrap()).await;
    let conversations = [
        (AT_QUESTION, &["refund"][..]),
        (AT_CONFIRMATION, &["refund", "Clay pot"]),
        (IN_SUB_PROCEDURE, &["gift"]),
        (HANDED_OFF, &["gift", "ada@example.com", "talk to a person"]),
        (REFUNDED, &["refund", "Clay pot", "yes"]),
        (MID_REFUND, &["refund", "Boston fern"]),
        (MID_GIFT, &["gift", "ada@example.com"]),
    ];
    for (phone, texts) in conversations {
        for text in texts {
            harness.send_text(phone, text).await;
        }
    }
    for phone in [MID_REFUND, MID_GIFT] {
        harness.lock_effects().should_crash_after_write = true;
        harness.send_text(phone, "yes").await;
        harness.restart();
    }
    harness.runtime.drain().await;
    let event = InboundEvent::Message(harness.build_message(UNREAD, MessageContent::Text("gift".into())));
    let submissions = vec![InboundSubmission { id: "1".into(), event, delivery_failure: None }];
    harness
        .runtime
        .receive_events(&harness.resolve_conversation(UNREAD).await, whatsapp::PROFILE.id, submissions)
        .await
        .unwrap();

    let fixture = get_repository_root().join(FIXTURE_DIRECTORY).join(format!("format-{FORMAT_VERSION}.sql"));
    if !fixture.exists() {
        fs::write(fixture, sqlite::dump_database(&path)).unwrap();
    }
}

#[tokio::test]
async fn conversations_resume_from_every_stored_format() {
    assert!(get_repository_root().join(FIXTURE_DIRECTORY).join(format!("format-{FORMAT_VERSION}.sql")).exists());
    for fixture in fs::read_dir(get_repository_root().join(FIXTURE_DIRECTORY)).unwrap() {
        let directory = TempDir::new().unwrap();
        let sql = fs::read_to_string(fixture.unwrap().path()).unwrap();
        let path = directory.path().join("store.db");
        rusqlite::Connection::open(&path).unwrap().execute_batch(&format!("BEGIN; {sql} COMMIT;")).unwrap();
        assert_conversations_resume(&RuntimeHarness::open(&load_workspace(), path.to_str().unwrap()).await, &sql).await;
    }
}

async fn assert_conversations_resume(harness: &RuntimeHarness, sql: &str) {
    let repository = harness.runtime.conversation_repository();
    harness.advance_clock(SignedDuration::from_secs(10)).await;
    assert_contains(&harness.list_replies(MID_REFUND)[0].text, "Refunded as W-1.");
    assert_contains(&harness.list_replies(MID_GIFT)[0].text, "couldn't tell whether that went through");
    assert_contains(&harness.list_replies(UNREAD)[0].text, "Which email address?");
    assert_eq!(harness.lock_effects().sent_messages.len(), 3);
    assert_eq!(harness.lock_effects().writes.len(), 1);
    let key = harness.lock_effects().writes[0].key.clone().unwrap();
    assert_contains(sql, &key);

    let turns = repository.list_turns(&harness.resolve_conversation(AT_QUESTION).await, 9).await.unwrap();
    assert_contains(
        harness.send_content(AT_QUESTION, build_tap(&turns[0].replies[0], "Clay pot")).await.text,
        "Refund £7.00",
    );
    assert_contains(harness.send_text(AT_CONFIRMATION, "yes").await.text, "Refunded as W-1.");
    assert_eq!(harness.lock_effects().writes[1].build_payload()["order.id"], "A2");
    assert_contains(harness.send_text(IN_SUB_PROCEDURE, "cy@example.com").await.text, "gift card to cy@example.com?");
    assert_contains(harness.send_text(IN_SUB_PROCEDURE, "yes").await.text, "Sent as W-1.");
    harness.send_text(REFUNDED, "refund").await;
    assert_contains(harness.send_text(REFUNDED, "Clay pot").await.text, "already been done");

    let handed_off_id = harness.resolve_conversation(HANDED_OFF).await;
    assert!(
        repository.list_queue(StaffQueue::HandedOff, 0, 9).await.unwrap().0.iter().any(|view| view.id == handed_off_id)
    );
    assert_eq!(repository.export(&handed_off_id, 9).await.unwrap().transcript[2].text, "ada@example.com");
    assert_eq!(harness.send_text(HANDED_OFF, "refund").await.text, "");
    harness.runtime.submit_staff_command(&handed_off_id, None, "staff", StaffCommand::Release).await.unwrap();
    harness.runtime.wait_until_idle().await;
    assert_contains(harness.send_text(HANDED_OFF, "refund").await.text, "Which order?");
    assert!(
        ReleaseRepository::new(harness.runtime.store()).get_release().await.unwrap().1.procedures["gift"]
            .live
            .is_some()
    );
}
