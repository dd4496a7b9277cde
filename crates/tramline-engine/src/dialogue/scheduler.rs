//! State for work that no customer message triggers: waiting runs, scheduled runs and the events that they wait for.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use tramline_types::{
    language::SystemMessage,
    message::Customer,
    trace::{RunEndReason, SchedulerEvent, TraceEvent},
    value::json,
};
use utoipa::ToSchema;

use super::{
    Conversation, DialogueResult, InboundEvent, TurnProcessor,
    background::BackgroundState,
    background_task::CustomerInvolvement,
    is_default,
    tasks::{RunTask, TaskStatus},
};
use crate::interpreter::{EventTopic, HandoffCause, Run, RunError, ScheduledRun};

/// How long an undelivered event is buffered once the customer has no run that could consume it.
const BUFFERED_EVENT_TTL: SignedDuration = SignedDuration::from_hours(24);
/// These three limits are far above the usage of one customer, and low enough to keep the state small.
const MAX_BUFFERED_EVENTS: usize = 100;
const MAX_SCHEDULED_RUNS: usize = 100;
const MAX_PARKED_TASKS: usize = 20;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct SchedulerState {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub parked: Vec<ParkedTask>,
    #[serde(rename = "plans", skip_serializing_if = "Vec::is_empty")]
    pub scheduled_runs: Vec<ScheduledRun>,
    /// Events received before any run waited for them, oldest first.
    #[serde(rename = "events", skip_serializing_if = "Vec::is_empty")]
    buffered_events: Vec<(Timestamp, EventTopic, Json)>,
    #[serde(rename = "opted_out", skip_serializing_if = "is_default")]
    pub is_opted_out: bool,
    /// Whether a run that the customer did not request has sent a message since the customer's last message.
    #[serde(rename = "reached_out", skip_serializing_if = "is_default")]
    pub has_sent_unsolicited: bool,
    /// Whether a template inviting a reply has been sent since the customer's last message.
    #[serde(rename = "invited", skip_serializing_if = "is_default")]
    pub has_sent_template: bool,
    /// Whether the output being produced is not a reply to any message.
    #[serde(skip_serializing_if = "is_default")]
    pub is_unprompted: bool,
    #[serde(rename = "behind", skip_serializing_if = "Option::is_none")]
    pub background: Option<BackgroundState>,
}

/// A task removed from the stack until a time or an event, or until the open question is closed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct ParkedTask {
    pub task: RunTask,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub event: Option<Json>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub handoff: Option<DeferredHandoff>,
}

/// A handoff that waits until the open question is closed. It is stored as `[reason, customer_message]`, so `cause` is
/// `HandoffCause::Other` after a reload.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "(String, Option<String>)", into = "(String, Option<String>)")]
pub(super) struct DeferredHandoff {
    pub cause: HandoffCause,
    pub reason: String,
    pub customer_message: Option<String>,
}

impl From<(String, Option<String>)> for DeferredHandoff {
    fn from((reason, customer_message): (String, Option<String>)) -> Self {
        Self { cause: HandoffCause::Other, reason, customer_message }
    }
}

impl From<DeferredHandoff> for (String, Option<String>) {
    fn from(handoff: DeferredHandoff) -> Self {
        (handoff.reason, handoff.customer_message)
    }
}

/// Ignores `cause`, so that a conversation equals its reloaded copy.
impl PartialEq for DeferredHandoff {
    fn eq(&self, other: &Self) -> bool {
        self.reason == other.reason && self.customer_message == other.customer_message
    }
}

/// A request to a conversation from an external system or from the channel itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ExternalRequest {
    Start(ScheduledRun),
    Cancel {
        key: String,
    },
    Event {
        topic: EventTopic,
        data: Json,
    },
    Preference {
        #[serde(rename = "opted_out")]
        is_opted_out: bool,
    },
}

/// A scheduled run that has not started, as shown to staff.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct ScheduledRunView {
    pub procedure: String,
    pub key: Option<String>,
    pub at: Timestamp,
}

impl Conversation {
    pub fn is_opted_out(&self) -> bool {
        self.scheduler.is_opted_out
    }

    /// Lists the scheduled runs in order of start time.
    pub fn list_scheduled_runs(&self) -> Vec<ScheduledRunView> {
        let to_view = |scheduled_run: &ScheduledRun| ScheduledRunView {
            procedure: scheduled_run.procedure.clone(),
            key: scheduled_run.key.clone(),
            at: scheduled_run.at,
        };
        self.scheduler.scheduled_runs.iter().map(to_view).collect()
    }

    /// Returns the run that most recently started to wait for a time or an event.
    pub fn get_waiting_run(&self) -> Option<&Run> {
        self.scheduler.parked.iter().map(|parked| &parked.task.run).rfind(|run| run.get_wait_condition().is_some())
    }
}

impl SchedulerState {
    /// Whether the state can be deleted without losing anything.
    pub fn is_disposable(&self) -> bool {
        self.parked.is_empty() && self.scheduled_runs.is_empty() && !self.is_opted_out
    }
}

impl TurnProcessor<'_> {
    pub(super) fn handle_external_request(&mut self, recipient: &Customer, request: &ExternalRequest, at: Timestamp) {
        let customer = &mut self.state.customer;
        for (current, incoming) in [
            (&mut customer.id, &recipient.id),
            (&mut customer.phone, &recipient.phone),
            (&mut customer.name, &recipient.name),
        ] {
            if current.is_none() {
                current.clone_from(incoming);
            }
        }
        match request {
            ExternalRequest::Start(scheduled_run) => self.handle_start_request(scheduled_run.clone()),
            ExternalRequest::Cancel { key } => self.unschedule_run(key, None),
            ExternalRequest::Event { topic, data } => self.deliver_event(topic, data, at),
            ExternalRequest::Preference { is_opted_out } => self.set_opt_out(*is_opted_out),
        }
    }

    fn handle_start_request(&mut self, scheduled_run: ScheduledRun) {
        let mut inputs = serde_json::Map::new();
        if let Some((_, graph)) = self.context.live_procedures.get_live(&scheduled_run.procedure) {
            for (name, value_type) in &graph.parameters {
                if let Some(value) = scheduled_run.inputs.get(name) {
                    inputs.insert(name.clone(), json::encode_masked_typed(value, value_type, &graph.types));
                }
            }
        }
        let procedure = scheduled_run.procedure.clone();
        let key = scheduled_run.key.clone();
        self.output.record_event(TraceEvent::Scheduler(SchedulerEvent::Requested {
            procedure,
            inputs,
            key,
            at: scheduled_run.at,
        }));
        self.schedule_run(scheduled_run, None);
    }

    /// Handles the queued external requests that cannot affect the active run, so that they do not preempt a
    /// confirmation.
    pub(super) fn drain_independent_requests(&mut self) {
        for envelope in self.state.queue.take_independent_requests() {
            if let InboundEvent::ExternalRequest { recipient, request } = &envelope.event {
                self.handle_external_request(recipient, request, envelope.received_at);
            }
        }
    }

    /// `requester_run_id` identifies the scheduling run, which is not cancelled even if it has the same key.
    pub(super) fn schedule_run(&mut self, mut scheduled_run: ScheduledRun, requester_run_id: Option<&str>) {
        if let Some(key) = &scheduled_run.key {
            self.cancel_by_key(key, requester_run_id);
        }
        if self.state.scheduler.scheduled_runs.len() >= MAX_SCHEDULED_RUNS {
            return self.report_undelivered(format!(
                "{} was not scheduled: {MAX_SCHEDULED_RUNS} runs already are",
                scheduled_run.procedure
            ));
        }
        scheduled_run.at = scheduled_run.at.max(self.context.now);
        let procedure = scheduled_run.procedure.clone();
        let key = scheduled_run.key.clone();
        self.output.record_event(TraceEvent::Scheduler(SchedulerEvent::Scheduled {
            procedure,
            key,
            at: scheduled_run.at,
        }));
        let scheduled_runs = &mut self.state.scheduler.scheduled_runs;
        scheduled_runs.insert(scheduled_runs.partition_point(|earlier| earlier.at <= scheduled_run.at), scheduled_run);
    }

    pub(super) fn unschedule_run(&mut self, key: &str, requester_run_id: Option<&str>) {
        self.output.record_event(TraceEvent::Scheduler(SchedulerEvent::Unscheduled { key: key.to_owned() }));
        self.cancel_by_key(key, requester_run_id);
    }

    /// Also cancels started runs with `key`, which could otherwise still announce something that has been rescheduled.
    fn cancel_by_key(&mut self, key: &str, requester_run_id: Option<&str>) {
        self.state.scheduler.scheduled_runs.retain(|scheduled_run| scheduled_run.key.as_deref() != Some(key));
        let has_key =
            |task: &RunTask| task.background.key.as_deref() == Some(key) && Some(task.run.id()) != requester_run_id;
        self.drop_parked_tasks(RunEndReason::Cancelled, has_key);
        self.drop_tasks_silently(RunEndReason::Cancelled, has_key);
    }

    pub(super) fn drop_parked_tasks(&mut self, end_reason: RunEndReason, should_drop: impl Fn(&RunTask) -> bool) {
        for parked in self.state.scheduler.parked.extract_if(.., |parked| should_drop(&parked.task)) {
            self.output.record_event(TraceEvent::Ended { procedure: parked.task.run.procedure, end_reason });
        }
    }

    /// Ends runs without notifying the customer. A task that becomes active as a result sends its question after the
    /// customer's next message.
    pub(super) fn drop_tasks_silently(&mut self, end_reason: RunEndReason, should_drop: impl Fn(&RunTask) -> bool) {
        let drops_active_task = self.state.tasks.last().is_some_and(&should_drop);
        self.drop_tasks(end_reason, |_, task| should_drop(task));
        if drops_active_task {
            self.resume_top_task_silently();
        }
    }

    pub(super) fn resume_top_task_silently(&mut self) {
        self.drop_tasks(RunEndReason::Abandoned, |_, task| task.status == TaskStatus::Unstarted);
        self.state.prompt_state.reset();
        self.state.misunderstanding_count = 0;
        let active_at = self.state.active_at;
        let Some(task) = self.state.tasks.last_mut() else { return };
        task.background.mark_deferred(active_at);
        if std::mem::take(&mut task.status) == TaskStatus::Stale {
            self.replay_active_run();
        }
    }

    pub(super) fn replay_active_run(&mut self) {
        // Fails only if there is no active run, in which case there is nothing to replay.
        let _ = self.with_active_run(|run, run_context| {
            run.replay_from_checkpoint(run_context);
            Ok(())
        });
    }

    /// Delivers the event to every run that is waiting for `topic`. If there is none, buffers it for the next run that
    /// waits for `topic`.
    fn deliver_event(&mut self, topic: &EventTopic, data: &Json, at: Timestamp) {
        let mut is_delivered = false;
        for parked in self.state.scheduler.parked.iter_mut().filter(|parked| parked.event.is_none()) {
            if get_awaited_topic(&parked.task) == Some(topic) {
                parked.event = Some(data.clone());
                is_delivered = true;
            }
        }
        self.output.record_event(TraceEvent::Scheduler(SchedulerEvent::Received {
            event: topic.name.clone(),
            data: data.clone(),
        }));
        if !is_delivered {
            let events = &mut self.state.scheduler.buffered_events;
            events.drain(..(events.len() + 1).saturating_sub(MAX_BUFFERED_EVENTS));
            events.push((at, topic.clone(), data.clone()));
        }
    }

    pub(super) fn prune_expired_events(&mut self, now: Timestamp) {
        let scheduler = &mut self.state.scheduler;
        if self.state.tasks.is_empty() && scheduler.parked.is_empty() && scheduler.scheduled_runs.is_empty() {
            scheduler.buffered_events.retain(|(at, ..)| now.duration_since(*at) < BUFFERED_EVENT_TTL);
        }
    }

    /// Handles the active run reaching a wait.
    pub(super) fn begin_wait(&mut self) -> DialogueResult {
        let Some(task) = self.state.tasks.last() else { return Ok(()) };
        let topic = get_awaited_topic(task).cloned();
        let procedure = task.run.procedure.clone();
        let events = &mut self.state.scheduler.buffered_events;
        if let Some(index) = events.iter().position(|(_, buffered_topic, _)| Some(buffered_topic) == topic.as_ref()) {
            let (.., data) = events.remove(index);
            return self.with_active_run(|run, run_context| run.apply_event(&data, run_context));
        }
        // Two runs of the same procedure would both act on a single event, such as a payment.
        let is_duplicate = |other: &RunTask| {
            topic.is_some() && get_awaited_topic(other) == topic.as_ref() && other.run.procedure == procedure
        };
        self.drop_parked_tasks(RunEndReason::Abandoned, is_duplicate);
        if self.state.scheduler.parked.len() >= MAX_PARKED_TASKS {
            let reason = format!("{MAX_PARKED_TASKS} runs are already waiting");
            return Err(RunError::with_generic_message(reason, &self.build_run_context()));
        }
        if !self.is_in_background() {
            self.state.prompt_state.reset();
            if self.output.lines.is_empty() {
                self.push_system_message(SystemMessage::WillWrite);
            }
        }
        self.park_active_task(None);
        Ok(())
    }

    pub(super) fn park_active_task(&mut self, handoff: Option<DeferredHandoff>) {
        if let Some(task) = self.state.tasks.pop() {
            let task = RunTask { volunteered: None, ..task };
            self.state.scheduler.parked.push(ParkedTask { task, event: None, handoff });
        }
    }

    /// Returns the most recent waiting run that the customer is actively involved in.
    pub(super) fn get_customer_waiting_run(&self) -> Option<&Run> {
        let customer_tasks = self
            .state
            .scheduler
            .parked
            .iter()
            .filter(|parked| parked.task.background.involvement == CustomerInvolvement::Active);
        customer_tasks.map(|parked| &parked.task.run).rfind(|run| run.get_wait_condition().is_some())
    }

    pub(super) fn push_waiting_notice(&mut self) {
        if let Some(graph) = self.get_customer_waiting_run().and_then(|run| self.context.graphs.get_graph(&run.version))
        {
            self.push_system_message_with_values(SystemMessage::StillWaiting, &[("procedure", &graph.title)]);
        }
    }

    /// Returns whether there was a waiting run. A run that has already made a write continues, since stopping would not
    /// undo the write.
    pub(super) fn stop_waiting_run(&mut self) -> bool {
        let Some(run) = self.get_customer_waiting_run() else { return false };
        if let Some(confirmation) = run.get_last_confirmation().map(str::to_owned) {
            self.state.last_write = Some((confirmation, self.context.now));
            return self.reject_change_after_write();
        }
        let id = run.id().to_owned();
        self.drop_parked_tasks(RunEndReason::Stopped, |task| task.run.id() == id);
        self.push_system_message(SystemMessage::Stopped);
        true
    }
}

fn get_awaited_topic(task: &RunTask) -> Option<&EventTopic> {
    task.run.get_wait_condition()?.event.as_ref()
}
