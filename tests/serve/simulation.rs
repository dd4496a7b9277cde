//! Simulates complete conversations with runtime crashes and duplicated or reordered webhooks. Each run is determined
//! by its seed.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use jiff::SignedDuration;
use tramline_runtime::ConversationStatus;
use tramline_types::{
    message::{Message, MessageContent, Reply},
    trace::TraceEvent,
};
use tramline_workspace::Workspace;

use crate::harness::{RecordedMessage, RuntimeHarness, UNLIMITED_STEPS, build_tap, load_workspace};

const MAX_ROUNDS: usize = 200;
const FINAL_REPLIES: [&str; 4] = ["Refunded as", "Sent as", "I won't do that", "passing you to a person"];

#[derive(Clone, Copy, Debug, PartialEq)]
enum CustomerGoal {
    /// Taps yes to an idempotent write.
    Refund,
    /// Types yes to a non-idempotent write.
    Gift,
    /// Types no.
    Decline,
}

struct CustomerMessage {
    message: Message,
    is_acknowledged: bool,
}

struct SimulatedCustomer {
    goal: CustomerGoal,
    phone: String,
    messages: Vec<CustomerMessage>,
    read_count: usize,
    has_confirmed: bool,
}

/// Counts the effects of the injected crashes, so that a test can assert that they occurred.
#[derive(Debug, Default)]
struct CrashStats {
    crash_count: usize,
    retried_write_count: usize,
    unsettled_write_count: usize,
    duplicate_reply_count: usize,
}

impl SimulatedCustomer {
    /// Every customer also sends an unsolicited yes, whose delivery may be delayed until a confirmation is open.
    fn new(goal: CustomerGoal, harness: &RuntimeHarness) -> Self {
        let phone = format!("+44770090000{}", goal as u8);
        let opening_text = if goal == CustomerGoal::Gift { "gift" } else { "refund" };
        let messages = ["yes", opening_text]
            .map(|text| CustomerMessage {
                message: harness.build_message(&phone, MessageContent::Text(text.into())),
                is_acknowledged: false,
            })
            .into();
        Self { goal, phone, messages, read_count: 0, has_confirmed: false }
    }

    fn has_received(&self, harness: &RuntimeHarness, part: &str) -> bool {
        harness.list_replies(&self.phone).iter().any(|reply| reply.text.contains(part))
    }

    fn is_done(&self, harness: &RuntimeHarness) -> bool {
        self.messages.iter().all(|message| message.is_acknowledged)
            && FINAL_REPLIES.iter().any(|final_reply| self.has_received(harness, final_reply))
    }

    /// Answers the latest reply if it is new. A customer never sends a second message to unblock a stalled
    /// conversation.
    fn respond_to_latest_reply(&mut self, harness: &RuntimeHarness) {
        let replies = harness.list_replies(&self.phone);
        if replies.len() > self.read_count && self.messages.last().is_some_and(|message| message.is_acknowledged) {
            self.read_count = replies.len();
            if let Some(content) = self.choose_answer(&replies[self.read_count - 1]) {
                let message = harness.build_message(&self.phone, content);
                self.messages.push(CustomerMessage { message, is_acknowledged: false });
            }
        }
    }

    fn choose_answer(&mut self, reply: &Reply) -> Option<MessageContent> {
        let text = &reply.text;
        self.has_confirmed |= text.contains("for Boston fern?") || text.contains("to ada@example.com?");
        if text.contains("Which order?") {
            Some(build_tap(reply, if self.goal == CustomerGoal::Decline { "Clay pot" } else { "Boston fern" }))
        } else if text.contains("Which email address?") {
            Some(MessageContent::Text("ada@example.com".into()))
        } else if text.contains("for Boston fern?") {
            Some(build_tap(reply, "Yes"))
        } else if text.contains("to ada@example.com?") {
            Some(MessageContent::Text("yes".into()))
        } else if text.contains("for Clay pot?") {
            Some(MessageContent::Text("no".into()))
        } else {
            None
        }
    }

    /// Returns the idempotency key of each attempt at this customer's write.
    fn list_attempt_keys(&self, harness: &RuntimeHarness) -> Vec<String> {
        let marker = match self.goal {
            CustomerGoal::Refund => "A1",
            CustomerGoal::Gift => "ada@example.com",
            CustomerGoal::Decline => "A2",
        };
        let effects = harness.lock_effects();
        let matching_writes =
            effects.writes.iter().filter(|call| call.build_payload().values().any(|value| value == marker));
        matching_writes.map(|call| call.key.clone().unwrap()).collect()
    }

    async fn assert_invariants(&self, harness: &RuntimeHarness, label: &str, stats: &mut CrashStats) {
        let id = harness.resolve_conversation(&self.phone).await;
        let repository = harness.runtime.conversation_repository();
        let turns = repository.list_turns(&id, 1000).await.unwrap();
        let view = repository.get_view(&id).await.unwrap();
        let received_events =
            turns.iter().flat_map(|turn| &turn.events).filter(|event| matches!(event, TraceEvent::MessageReceived(_)));
        assert_eq!(received_events.count(), self.messages.len(), "{label}: a message was lost or processed twice");
        assert_ne!(view.status, ConversationStatus::Waiting, "{label}: a run was left open");

        let attempt_keys = self.list_attempt_keys(harness);
        let applied_count =
            if self.goal == CustomerGoal::Gift { attempt_keys.len() } else { BTreeSet::from_iter(&attempt_keys).len() };
        assert!(applied_count <= 1, "{label}: a write was applied twice");
        let has_success_reply = self.has_received(harness, "Refunded as") || self.has_received(harness, "Sent as");
        assert!(
            has_success_reply == (applied_count == 1) || !view.unsettled.is_empty(),
            "{label}: the reply does not match the write's outcome"
        );
        let has_notification =
            harness.lock_effects().notifications.iter().any(|notification| notification["conversation"] == id.0);
        assert_eq!(
            view.status == ConversationStatus::HandedOff,
            has_notification,
            "{label}: the hand-off status and the notification disagree"
        );
        stats.retried_write_count += attempt_keys.len() - applied_count;
        stats.unsettled_write_count += view.unsettled.len();
    }
}

/// Crashes the runtime after each step count in `crash_steps`, in order. Returns whether any crash occurred.
async fn run_simulation(
    workspace: &Workspace,
    goals: &[CustomerGoal],
    seed: u64,
    crash_steps: &[i64],
    stats: &mut CrashStats,
) -> bool {
    let label = format!("{goals:?}, seed {seed}, crashing after {crash_steps:?}");
    let mut harness = RuntimeHarness::new(workspace, ":memory:").await;
    let mut rng = Rng::with_seed(seed);
    let mut customers: Vec<SimulatedCustomer> =
        goals.iter().map(|goal| SimulatedCustomer::new(*goal, &harness)).collect();
    let mut crash_count = 0;
    let mut idle_round_count = 0;
    harness.crash_after(crash_steps[0]);
    for round in 0.. {
        assert!(round < MAX_ROUNDS, "{label}: stuck after {:#?}", harness.lock_effects().sent_messages);
        harness.advance_clock(SignedDuration::from_secs(5)).await;
        for customer in &mut customers {
            customer.respond_to_latest_reply(&harness);
            let mut delivery_order: Vec<usize> = (0..customer.messages.len()).collect();
            rng.shuffle(&mut delivery_order);
            for index in delivery_order {
                let CustomerMessage { message, is_acknowledged } = &mut customer.messages[index];
                let delivery_chance_in_six = if *is_acknowledged || index == 0 { 1 } else { 5 };
                if rng.u8(..6) < delivery_chance_in_six {
                    *is_acknowledged |= harness.deliver_message(index.to_string(), message.clone()).await;
                }
            }
            assert!(
                customer.has_confirmed || customer.list_attempt_keys(&harness).is_empty(),
                "{label}: a write was not confirmed"
            );
        }
        idle_round_count += usize::from(customers.iter().all(|customer| customer.is_done(&harness)));
        if harness.has_crashed() {
            crash_count += 1;
            idle_round_count = 0;
            harness.restart();
            harness.crash_after(crash_steps.get(crash_count).copied().unwrap_or(UNLIMITED_STEPS));
        } else if idle_round_count == 2 {
            break;
        }
    }
    harness.crash_after(UNLIMITED_STEPS);
    for customer in &customers {
        customer.assert_invariants(&harness, &label, stats).await;
    }
    let mut replies_by_tag = BTreeMap::new();
    for RecordedMessage { tag, reply, .. } in &harness.lock_effects().sent_messages {
        assert_eq!(
            replies_by_tag.entry(tag.clone()).or_insert(reply.clone()),
            reply,
            "{label}: a reply changed after it was sent"
        );
    }
    let duplicate_count = harness.lock_effects().sent_messages.len() - replies_by_tag.len();
    assert!(duplicate_count <= crash_count * goals.len(), "{label}: a reply was repeated without a crash");
    stats.crash_count += crash_count;
    stats.duplicate_reply_count += duplicate_count;
    crash_count > 0
}

async fn crash_at_every_step(goal: CustomerGoal) -> CrashStats {
    let workspace = load_workspace();
    let mut stats = CrashStats::default();
    let mut step_count = 0;
    while run_simulation(&workspace, &[goal], 1, &[step_count], &mut stats).await {
        step_count += 1;
    }
    println!("{goal:?}: {stats:?}");
    assert!(stats.crash_count > 30 && stats.duplicate_reply_count > 0, "{stats:?}");
    stats
}

#[tokio::test]
async fn idempotent_write_is_applied_once_after_crash_at_any_step() {
    let stats = crash_at_every_step(CustomerGoal::Refund).await;
    assert!(stats.retried_write_count > 0 && stats.unsettled_write_count == 0, "{stats:?}");
}

#[tokio::test]
async fn non_idempotent_write_is_applied_at_most_once_after_crash_at_any_step() {
    let stats = crash_at_every_step(CustomerGoal::Gift).await;
    assert!(stats.retried_write_count == 0 && stats.unsettled_write_count > 0, "{stats:?}");
}

/// The `SIMULATIONS` environment variable sets the number of seeds.
#[tokio::test]
async fn invariants_hold_across_repeated_crashes() {
    let workspace = load_workspace();
    let mut stats = CrashStats::default();
    for seed in 0..std::env::var("SIMULATIONS").map_or(30, |count| count.parse().unwrap()) {
        let mut rng = Rng::with_seed(seed);
        let crash_steps = [(); 8].map(|()| rng.i64(0..50));
        run_simulation(
            &workspace,
            &[CustomerGoal::Refund, CustomerGoal::Gift, CustomerGoal::Decline],
            seed,
            &crash_steps,
            &mut stats,
        )
        .await;
    }
    println!("{stats:?}");
    assert!(stats.retried_write_count > 0 && stats.unsettled_write_count > 0, "{stats:?}");
}
