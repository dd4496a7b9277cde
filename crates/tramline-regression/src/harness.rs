//! Runs one conversation on the real runtime, with an in-memory store and a clock that only case inputs advance.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use futures_util::future::{self, BoxFuture};
use jiff::{SignedDuration, Timestamp, tz::TimeZone};
use parking_lot::Mutex;
use tramline_engine::dialogue::InboundEvent;
use tramline_ports::{ActionExecutor, ChannelId, LanguageModel, MessageSender, RetryPolicy, SendError};
use tramline_runtime::{CustomerAddress, InboundSubmission, Runtime, RuntimeBuilder, SkillLearner, skill::ReviewInput};
use tramline_store::{ConversationId, RetentionOptions};
use tramline_types::{
    message::{Customer, Message, MessageContent, Reply},
    trace::{StaffCommand, TurnEndState, TurnTrace},
    value::Period,
};

use super::{
    RegressionError, TestTarget,
    case::{CaseInput, CaseSetup, CaseStaffCommand, CustomerInput},
    literal::normalize_text,
};

/// How far the clock advances before each turn's messages.
const MESSAGE_INTERVAL: SignedDuration = SignedDuration::from_secs(1);
pub(crate) const MAX_TIMERS: usize = 1000;
const MAX_LOG_ENTRIES: usize = 100_000;

pub struct CaseHarness {
    pub runtime: Arc<Runtime>,
    pub id: ConversationId,
    channel: ChannelId,
    customer: Customer,
    zone: TimeZone,
    now: Arc<Mutex<Timestamp>>,
    sender: Arc<HarnessSender>,
    /// The index in `sender.received` at which the latest replies start.
    latest_replies_index: usize,
    submission_count: usize,
    /// The number of trace log entries already collected.
    collected_entry_count: usize,
    end_state: TurnEndState,
}

/// Records the replies sent to the customer.
#[derive(Default)]
struct HarnessSender {
    received: Mutex<Vec<Reply>>,
    should_fail: AtomicBool,
}

impl MessageSender for HarnessSender {
    fn send<'a>(&'a self, _: &'a Customer, reply: &'a Reply, _: &'a str) -> BoxFuture<'a, Result<(), SendError>> {
        if self.should_fail.load(Ordering::Relaxed) {
            let reason = "the customer cannot receive this message".into();
            return Box::pin(future::ready(Err(SendError { reason, retry_policy: RetryPolicy::Never })));
        }
        self.received.lock().push(reply.clone());
        Box::pin(future::ready(Ok(())))
    }
}

impl CaseHarness {
    /// Creates a harness with the customer and start time of `setup`.
    pub async fn open(
        target: TestTarget<'_>,
        setup: &CaseSetup,
        action_executor: Arc<dyn ActionExecutor>,
        model: Option<Arc<dyn LanguageModel>>,
    ) -> Result<Self, RegressionError> {
        let channel = target.channels.get_primary_push().id();
        let sender = Arc::new(HarnessSender::default());
        let channels = target.channels.without_senders().with_sender(channel, sender.clone());
        let zone = target.business.zone.clone();
        let now = Arc::new(Mutex::new(zone.to_timestamp(setup.clock)?));
        let clock_time = now.clone();
        let retention = RetentionOptions {
            max_log_entries: MAX_LOG_ENTRIES,
            log_ttl: Duration::from_hours(24 * 36_500),
            ..RetentionOptions::default()
        };
        let runtime = RuntimeBuilder::new(target.business.clone(), action_executor, channels)
            .with_model(model)
            .with_clock(Arc::new(move || *clock_time.lock()))
            .with_retention(retention)
            .build_in_memory(&target.compiled.procedures)
            .await?;
        if !target.compiled.catalog.skills.is_empty() || !setup.skills.is_empty() {
            runtime.enable_skills_with(target.compiled, SkillLearner::default());
        }
        for package in &setup.skills {
            runtime.build_skill_service()?.skill_repository().import_as_trusted(package.clone(), runtime.now()).await?;
        }
        let customer = Customer { id: Some("customer".into()), phone: setup.phone.clone(), name: setup.name.clone() };
        let id = runtime.resolve_conversation(&build_address(channel, &customer), None).await?;
        Ok(Self {
            runtime,
            id,
            channel,
            customer,
            zone,
            now,
            sender,
            latest_replies_index: 0,
            submission_count: 0,
            collected_entry_count: 0,
            end_state: TurnEndState::Idle,
        })
    }

    pub(crate) fn set_drop_replies(&self, should_drop: bool) {
        self.sender.should_fail.store(should_drop, Ordering::Relaxed);
    }

    /// Applies `inputs`, delivering the customer's messages as one batch, and merges all resulting traces into one
    /// turn.
    pub async fn run_turn(&mut self, inputs: &[CaseInput]) -> Result<TurnTrace, RegressionError> {
        let mut turn = TurnTrace { at: self.runtime.now(), ..TurnTrace::default() };
        let previous_reply_count = self.sender.received.lock().len();
        let mut batch = Vec::new();
        if !matches!(inputs, [CaseInput::AdvanceClock(_)]) {
            self.advance_clock(turn.at.checked_add(MESSAGE_INTERVAL)?, &mut turn).await?;
        }
        for case_input in inputs {
            match case_input {
                CaseInput::Customer { input, age } => batch.push(self.build_submission(input, *age)?),
                CaseInput::Staff(command) => self.submit_staff_command(command).await?,
                CaseInput::ExternalRequest(request) => {
                    self.submission_count += 1;
                    self.runtime
                        .submit_external_request(
                            &build_address(self.channel, &self.customer),
                            &self.submission_count.to_string(),
                            request.clone(),
                        )
                        .await?;
                }
                CaseInput::AdvanceClock(period) => self.advance_clock(self.offset_now(*period, 1)?, &mut turn).await?,
            }
        }
        let has_messages = !batch.is_empty();
        if has_messages {
            self.runtime.receive_events(&self.id, self.channel, batch).await?;
        }
        self.collect_trace(&mut turn).await?;
        // A worker error is only logged, and must not be mistaken for a turn with no expected events.
        if has_messages && turn.events.is_empty() {
            return Err(RegressionError::TurnNotFinished);
        }
        turn.replies = self.sender.received.lock()[previous_reply_count..].to_vec();
        if !turn.replies.is_empty() {
            self.latest_replies_index = previous_reply_count;
        }
        Ok(TurnTrace { end_state: Some(self.end_state.clone()), ..turn })
    }

    /// Returns the current time plus `period` if `sign` is 1, or minus `period` if it is -1.
    fn offset_now(&self, period: Period, sign: i64) -> Result<Timestamp, RegressionError> {
        let span = period.to_span().ok_or(RegressionError::PeriodOutOfRange)?.checked_mul(sign)?;
        Ok(self.runtime.now().to_zoned_datetime(self.zone.clone()).checked_add(span)?.timestamp())
    }

    fn build_submission(&mut self, input: &CustomerInput, age: Period) -> Result<InboundSubmission, RegressionError> {
        let replies = self.sender.received.lock();
        let (earlier, latest) = replies.split_at(self.latest_replies_index);
        let content = match input {
            CustomerInput::Content(content) => content.clone(),
            CustomerInput::Tap(title) => build_tap(title, latest, "the latest message")?,
            CustomerInput::TapEarlier(title) => build_tap(title, earlier, "what came before the latest message")?,
            CustomerInput::Phone(number) => {
                self.customer.phone = Some(number.clone());
                MessageContent::Other("contacts".into())
            }
        };
        self.submission_count += 1;
        let message = Message { from: self.customer.clone(), sent_at: Some(self.offset_now(age, -1)?), content };
        Ok(InboundSubmission {
            id: self.submission_count.to_string(),
            event: InboundEvent::Message(message),
            delivery_failure: None,
        })
    }

    async fn submit_staff_command(&self, command: &CaseStaffCommand) -> Result<(), RegressionError> {
        let staff_command = match command {
            CaseStaffCommand::Reply(text) => StaffCommand::Reply(text.clone()),
            CaseStaffCommand::Answer(text) => {
                let skills = self.runtime.build_skill_service()?;
                let pending_review = skills
                    .run_repository()
                    .list_open(None)
                    .await?
                    .into_iter()
                    .find_map(|run| Some((run.id, run.pending_review?.number)));
                let (run, number) = pending_review.ok_or(RegressionError::NoPendingReview)?;
                skills.submit_review(&run, number, "staff", ReviewInput::Answer(text.as_str().into())).await?;
                return Ok(());
            }
            CaseStaffCommand::Claim => StaffCommand::Claim,
            CaseStaffCommand::Release => StaffCommand::Release,
            CaseStaffCommand::Settle { was_applied } => {
                let unsettled_writes = self.runtime.conversation_repository().get_view(&self.id).await?.unsettled;
                StaffCommand::Settle {
                    key: unsettled_writes.first().ok_or(RegressionError::NoUnsettledWrite)?.key.clone(),
                    is_applied: *was_applied,
                }
            }
        };
        self.runtime.submit_staff_command(&self.id, None, "staff", staff_command).await?;
        Ok(())
    }

    /// Advances the clock to `until`, firing each timer that is due on the way.
    async fn advance_clock(&mut self, until: Timestamp, turn: &mut TurnTrace) -> Result<(), RegressionError> {
        for _ in 0..MAX_TIMERS {
            let timer = self.find_next_timer(until).await?;
            *self.now.lock() = timer.unwrap_or(until);
            if timer.is_none() {
                return Ok(());
            }
            self.runtime.sweep_due_conversations().await?;
            self.collect_trace(turn).await?;
        }
        Err(RegressionError::TooManyTimers)
    }

    /// The store only reports whether a timer is due by a given time, so the exact second is found by binary search.
    async fn find_next_timer(&self, until: Timestamp) -> Result<Option<Timestamp>, RegressionError> {
        let store = self.runtime.store();
        if store.list_due(until, 1).await?.is_empty() {
            return Ok(None);
        }
        let mut earliest = self.runtime.now().as_second();
        let mut latest = until.as_second();
        while earliest < latest {
            let middle = earliest + (latest - earliest) / 2;
            if store.list_due(Timestamp::from_second(middle)?, 1).await?.is_empty() {
                earliest = middle + 1;
            } else {
                latest = middle;
            }
        }
        Ok(Some(Timestamp::from_second(latest)?))
    }

    /// Appends to `turn` the trace entries logged since the previous call.
    async fn collect_trace(&mut self, turn: &mut TurnTrace) -> Result<(), RegressionError> {
        self.runtime.wait_until_idle().await;
        let log = self.runtime.store().read_log(&self.id, MAX_LOG_ENTRIES).await?;
        // The log is shorter than `collected_entry_count` only after the conversation has been deleted.
        for entry in log.get(self.collected_entry_count..).unwrap_or(&log) {
            let entry: TurnTrace = serde_json::from_str(entry).map_err(RegressionError::InvalidTrace)?;
            turn.events.extend(entry.events);
            if let Some(end_state) = entry.end_state {
                self.end_state = end_state;
            }
        }
        self.collected_entry_count = log.len();
        Ok(())
    }
}

fn build_address(channel: ChannelId, customer: &Customer) -> CustomerAddress {
    CustomerAddress { channel, number: String::new(), customer: customer.clone() }
}

/// `scope` describes `replies` in the error.
fn build_tap(title: &str, replies: &[Reply], scope: &'static str) -> Result<MessageContent, RegressionError> {
    let iter_options = || replies.iter().rev().flat_map(Reply::get_options);
    let normalized_title = normalize_text(title);
    let option = iter_options().find(|option| normalize_text(&option.title) == normalized_title).ok_or_else(|| {
        let available_titles = iter_options().map(|option| option.title.clone()).collect();
        RegressionError::OptionNotFound { title: title.to_owned(), scope, available_titles }
    })?;
    Ok(MessageContent::Tap { id: option.id.clone(), title: Some(option.title.clone()) })
}
