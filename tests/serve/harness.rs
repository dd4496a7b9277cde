//! An in-process runtime with stub ports, a test-controlled clock, and crash injection at any point.

use std::sync::{
    Arc,
    atomic::{AtomicI64, Ordering},
};

use futures_util::future::BoxFuture;
use jiff::{SignedDuration, Timestamp, tz::TimeZone};
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};
use tramline_channels::whatsapp;
use tramline_engine::dialogue::InboundEvent;
use tramline_ports::{ActionExecutor, HandoffNotifier, MessageSender, NotifyError, SendError};
use tramline_runtime::{CustomerAddress, InboundSubmission, Runtime, RuntimeBuilder};
use tramline_store::{ConversationId, Store};
use tramline_types::{
    business::BusinessProfile,
    graph::{ActionCall, ActionOutcome},
    message::{Customer, Message, MessageContent, Reply},
};
use tramline_workspace::Workspace;

use crate::support::workspace::get_repository_root;

pub const UNLIMITED_STEPS: i64 = i64::MAX;

#[derive(Debug)]
pub struct RecordedMessage {
    pub phone: String,
    pub tag: String,
    pub reply: Reply,
}

/// The side effects that the runtime has performed through its ports, and the simulated time.
#[derive(Default)]
pub struct RecordedEffects {
    pub now: Timestamp,
    pub sent_messages: Vec<RecordedMessage>,
    /// Every write attempt.
    pub writes: Vec<ActionCall>,
    pub notifications: Vec<Value>,
    pub should_crash_after_write: bool,
}

/// Crashes one simulated process after a set number of steps. A step is consumed at every clock read, which the runtime
/// does before each store call, and before and after every other effect. So there is a crash point between any two
/// effects.
struct CrashInjector {
    remaining_steps: AtomicI64,
    effects: Arc<Mutex<RecordedEffects>>,
}

pub struct RuntimeHarness {
    pub runtime: Arc<Runtime>,
    injector: Arc<CrashInjector>,
}

pub fn load_workspace() -> Workspace {
    Workspace::load(&get_repository_root().join("tests/fixtures/shop")).unwrap()
}

pub fn build_customer(phone: &str) -> Customer {
    Customer { phone: Some(phone.into()), ..Customer::default() }
}

pub fn build_address(phone: &str) -> CustomerAddress {
    CustomerAddress { channel: whatsapp::PROFILE.id, number: "1000".into(), customer: build_customer(phone) }
}

pub fn build_tap(reply: &Reply, title: &str) -> MessageContent {
    let option = reply.get_options().iter().find(|option| option.title == title).unwrap();
    MessageContent::Tap { id: option.id.clone(), title: Some(title.into()) }
}

impl CrashInjector {
    /// Once `remaining_steps` is exhausted, every task of this simulated process panics at its next step.
    fn consume_step(&self) -> MutexGuard<'_, RecordedEffects> {
        if self.remaining_steps.fetch_sub(1, Ordering::Relaxed) <= 0 {
            std::panic::resume_unwind(Box::new("crash"));
        }
        self.effects.lock()
    }

    fn run_effect<T: Send + 'static>(&self, effect: impl FnOnce(&mut RecordedEffects) -> T) -> BoxFuture<'_, T> {
        let result = effect(&mut self.consume_step());
        drop(self.consume_step());
        Box::pin(async { result })
    }
}

impl ActionExecutor for CrashInjector {
    fn execute<'a>(&'a self, call: &'a ActionCall) -> BoxFuture<'a, ActionOutcome> {
        self.run_effect(|effects| {
            let response = if call.action.as_write().is_some() {
                effects.writes.push(call.clone());
                if std::mem::take(&mut effects.should_crash_after_write) {
                    self.remaining_steps.store(0, Ordering::Relaxed);
                }
                json!({ "id": "W-1" })
            } else {
                json!([
                    { "id": "A1", "item": "Boston fern", "total": 18.5 },
                    { "id": "A2", "item": "Clay pot", "total": 7 },
                ])
            };
            call.decode_outcome(&response, "GBP", &TimeZone::UTC)
        })
    }
}

impl MessageSender for CrashInjector {
    fn send<'a>(
        &'a self,
        recipient: &'a Customer,
        reply: &'a Reply,
        tag: &'a str,
    ) -> BoxFuture<'a, Result<(), SendError>> {
        self.run_effect(|effects| {
            effects.sent_messages.push(RecordedMessage {
                phone: recipient.phone.clone().unwrap(),
                tag: tag.into(),
                reply: reply.clone(),
            });
            Ok(())
        })
    }

    fn get_number_id(&self) -> &str {
        "1000"
    }
}

impl HandoffNotifier for CrashInjector {
    fn notify<'a>(&'a self, notification: &'a Value) -> BoxFuture<'a, Result<(), NotifyError>> {
        self.run_effect(|effects| {
            effects.notifications.push(notification.clone());
            Ok(())
        })
    }
}

impl RuntimeHarness {
    /// Opens `store_url` and publishes `workspace`.
    pub async fn new(workspace: &Workspace, store_url: &str) -> Self {
        let harness = Self::open(workspace, store_url).await;
        harness.runtime.publish_compiled(&workspace.compiled.procedures).await.unwrap();
        harness
    }

    /// Opens `store_url` without publishing anything.
    pub async fn open(workspace: &Workspace, store_url: &str) -> Self {
        let business = workspace.settings.business.clone();
        let store = tramline_runtime::open_store(store_url, &business.limits).await.unwrap();
        let effects = RecordedEffects { now: "2027-01-04T09:00:00Z".parse().unwrap(), ..RecordedEffects::default() };
        Self::start_runtime(business, store, Arc::new(Mutex::new(effects)))
    }

    fn start_runtime(business: Arc<BusinessProfile>, store: Store, effects: Arc<Mutex<RecordedEffects>>) -> Self {
        let injector = Arc::new(CrashInjector { remaining_steps: UNLIMITED_STEPS.into(), effects });
        let clock = injector.clone();
        let channels =
            tramline_channels::build_unconfigured_registry().with_sender(whatsapp::PROFILE.id, injector.clone());
        let runtime = RuntimeBuilder::new(business, injector.clone(), channels)
            .with_handoff_notifier(Some(injector.clone()))
            .with_clock(Arc::new(move || clock.consume_step().now))
            .build(store);
        Self { runtime, injector }
    }

    pub fn crash_after(&self, step_count: i64) {
        self.injector.remaining_steps.store(step_count, Ordering::Relaxed);
    }

    pub fn has_crashed(&self) -> bool {
        self.injector.remaining_steps.load(Ordering::Relaxed) < 0
    }

    /// Replaces the runtime with a new one that shares only the store with it.
    pub fn restart(&mut self) {
        *self = Self::start_runtime(
            self.runtime.business().clone(),
            self.runtime.store().clone(),
            self.injector.effects.clone(),
        );
    }

    pub fn lock_effects(&self) -> MutexGuard<'_, RecordedEffects> {
        self.injector.effects.lock()
    }

    pub fn list_replies(&self, phone: &str) -> Vec<Reply> {
        self.lock_effects()
            .sent_messages
            .iter()
            .filter(|message| message.phone == phone)
            .map(|message| message.reply.clone())
            .collect()
    }

    pub fn build_message(&self, phone: &str, content: MessageContent) -> Message {
        Message { from: build_customer(phone), sent_at: Some(self.lock_effects().now), content }
    }

    pub async fn resolve_conversation(&self, phone: &str) -> ConversationId {
        self.runtime.resolve_conversation(&build_address(phone), None).await.unwrap()
    }

    /// Delivers `message` as the webhook does, and returns whether it was acknowledged.
    pub async fn deliver_message(&self, id: String, message: Message) -> bool {
        let runtime = self.runtime.clone();
        let task = tokio::spawn(async move {
            let conversation =
                runtime.resolve_conversation(&build_address(message.from.phone.as_ref().unwrap()), None).await?;
            let submission = InboundSubmission { id, event: InboundEvent::Message(message), delivery_failure: None };
            runtime.receive_events(&conversation, whatsapp::PROFILE.id, vec![submission]).await
        });
        let is_acknowledged = task.await.map(Result::unwrap).is_ok();
        self.runtime.wait_until_idle().await;
        is_acknowledged
    }

    /// Sends `content`, and returns the latest reply to the customer after the turn ends.
    pub async fn send_content(&self, phone: &str, content: MessageContent) -> Reply {
        assert!(self.deliver_message(fastrand::u64(..).to_string(), self.build_message(phone, content)).await);
        self.list_replies(phone).pop().unwrap_or_default()
    }

    pub async fn send_text(&self, phone: &str, text: &str) -> Reply {
        self.send_content(phone, MessageContent::Text(text.into())).await
    }

    /// Advances the clock by `duration`, and processes everything that is then due.
    pub async fn advance_clock(&self, duration: SignedDuration) {
        self.lock_effects().now += duration;
        let runtime = self.runtime.clone();
        let _sweep_result =
            tokio::spawn(async move { runtime.sweep_due_conversations().await }).await.map(Result::unwrap);
        self.runtime.wait_until_idle().await;
    }
}
