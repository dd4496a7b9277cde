//! Processes due timers when there is no message to answer.
//!
//! A due run becomes active in the background: the customer's `PromptState` is saved, and is restored when the run ends
//! or waits. A background run may send messages, but moves to the foreground to ask a question only when no other
//! question is open.

use std::mem::discriminant;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tramline_types::{
    graph::Graph,
    language::SystemMessage,
    trace::{RunEndReason, SchedulerEvent, TraceEvent},
    value::{Fields, Value, json},
};

use super::{
    DialogueResult, TurnProcessor,
    background_task::{BackgroundTaskState, CustomerInvolvement},
    prompt_state::PromptState,
    scheduler::{DeferredHandoff, ParkedTask},
    tasks::{RunTask, TaskStatus},
    timers::DueTimer,
};
use crate::interpreter::{HandoffCause, PauseState, Run, RunError, ScheduledRun, add_period};

/// Maximum number of background wakeups of a run with no customer message. Allows one per hour for a month.
const MAX_WAKEUPS: u32 = 1000;

/// Present while the active run is in the background.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct BackgroundState {
    #[serde(rename = "run")]
    run_id: String,
    #[serde(rename = "part")]
    involvement: CustomerInvolvement,
    #[serde(rename = "screen")]
    prompt_state: PromptState,
    #[serde(rename = "has_spoken")]
    pub has_sent_output: bool,
}

/// The reason that a due scheduled run cannot start.
#[derive(Debug, thiserror::Error)]
enum ScheduledStartError {
    #[error("it was due at {due_at:.0}, and could not go ahead until it was too late")]
    Overdue { due_at: Timestamp },
    #[error("it is not published")]
    Unpublished,
    #[error("it now needs another @{name} than it was given")]
    IncompatibleInput { name: String },
}

impl TurnProcessor<'_> {
    pub(super) fn is_in_background(&self) -> bool {
        let background = self.state.scheduler.background.as_ref();
        background
            .is_some_and(|background| self.state.get_active_run().is_some_and(|run| run.id() == background.run_id))
    }

    pub(super) fn has_left_background(&self) -> bool {
        self.state.scheduler.background.is_some() && !self.is_in_background()
    }

    /// Starts processing the earliest due timer. Returns false if no timer is due.
    pub(super) fn start_next_due(&mut self) -> DialogueResult<bool> {
        let now = self.context.now;
        let limits = &self.context.business.limits;
        let Some((_, due)) = self.state.get_next_due(limits).filter(|(at, _)| *at <= now) else {
            self.set_unprompted(false);
            return Ok(false);
        };
        self.set_unprompted(true);
        match due {
            DueTimer::Expiry => self.expire_idle_state(now),
            DueTimer::Reminder => self.send_reminder(),
            DueTimer::Timeout => {
                self.state.prompt_state.reset();
                self.move_to_background()?;
                self.apply_run_timeout()?;
            }
            DueTimer::Parked(index) => {
                let parked = self.state.scheduler.parked.remove(index);
                self.resume_parked_task(parked)?;
            }
            DueTimer::ScheduledRun(index) => {
                let scheduled_run = self.state.scheduler.scheduled_runs.remove(index);
                match self.build_scheduled_task(&scheduled_run) {
                    Ok(task) => {
                        self.state.tasks.push(task);
                        self.move_to_background()?;
                    }
                    Err(error) => {
                        self.report_undelivered(format!("{} was not started: {error}", scheduled_run.procedure))
                    }
                }
            }
        }
        Ok(true)
    }

    fn send_reminder(&mut self) {
        let active_at = self.state.active_at;
        let limits = &self.context.business.limits;
        let Some(task) = self.state.tasks.last_mut() else { return };
        task.background.reminded_question = task.run.get_question_number();
        // After an outage the question's timeout may also be due.
        if task.get_deadline(active_at, limits).at > self.context.now && !self.state.scheduler.is_opted_out {
            self.output.record_event(TraceEvent::Scheduler(SchedulerEvent::Reminded));
            if self.is_window_open() {
                self.push_system_message(SystemMessage::Reminder);
            }
            self.mark_prompt_for_resend();
        }
    }

    fn resume_parked_task(&mut self, ParkedTask { task, event, handoff }: ParkedTask) -> DialogueResult {
        let is_waiting = task.run.get_wait_condition().is_some();
        let is_asking = matches!(task.run.pause(), PauseState::Question { .. } | PauseState::Confirmation { .. });
        self.state.tasks.push(task);
        self.move_to_background()?;
        match (handoff, event) {
            (Some(DeferredHandoff { cause, reason, customer_message }), _) => {
                Err(RunError::Handoff { cause, reason, customer_message })
            }
            (_, Some(data)) => self.with_active_run(|run, run_context| run.apply_event(&data, run_context)),
            _ if is_waiting => self.apply_run_timeout(),
            // The question depends on data that was read before the task was parked.
            _ if is_asking => {
                self.replay_active_run();
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn apply_run_timeout(&mut self) -> DialogueResult {
        if !self.with_active_run(|run, run_context| run.apply_timeout(run_context))? {
            self.end_task(RunEndReason::Abandoned);
        }
        Ok(())
    }

    fn build_scheduled_task(&mut self, scheduled_run: &ScheduledRun) -> Result<RunTask, ScheduledStartError> {
        if add_period(scheduled_run.at, self.context.business.limits.run_idle_timeout) <= self.context.now {
            return Err(ScheduledStartError::Overdue { due_at: scheduled_run.at });
        }
        let (version, graph) =
            self.context.live_procedures.get_live(&scheduled_run.procedure).ok_or(ScheduledStartError::Unpublished)?;
        let inputs = self.validate_scheduled_inputs(graph, &scheduled_run.inputs)?;
        let run = Run::new(self.generate_run_id(), graph, version.clone(), inputs);
        let background = BackgroundTaskState::from_schedule_key(scheduled_run.key.clone());
        Ok(RunTask { run, volunteered: None, status: TaskStatus::Unstarted, background })
    }

    /// Checks `stored_inputs` against `graph`, since the procedure may have changed after the run was scheduled.
    fn validate_scheduled_inputs(&self, graph: &Graph, stored_inputs: &Fields) -> Result<Fields, ScheduledStartError> {
        let business = self.context.business;
        let types = &graph.types;
        let context = json::DecodeContext { types, currency: &business.currency, zone: &business.zone };
        let mut inputs = Fields::new();
        for (name, value_type) in &graph.parameters {
            let value = stored_inputs.get(name).cloned().unwrap_or(Value::MISSING);
            let is_same_type = |decoded: Value| {
                discriminant(&decoded) == discriminant(&value) || decoded.as_str().and(value.as_str()).is_some()
            };
            if !json::decode_value(&json::encode_masked_typed(&value, value_type, types), value_type, &context)
                .is_ok_and(is_same_type)
            {
                return Err(ScheduledStartError::IncompatibleInput { name: name.clone() });
            }
            inputs.insert(name.clone(), value);
        }
        Ok(inputs)
    }

    fn move_to_background(&mut self) -> DialogueResult {
        let Some(task) = self.state.tasks.last_mut() else { return Ok(()) };
        let run_id = task.run.id().to_owned();
        let involvement = task.background.involvement;
        let prompt_state = std::mem::take(&mut self.state.prompt_state);
        self.state.scheduler.background =
            Some(BackgroundState { run_id, involvement, prompt_state, has_sent_output: false });
        task.background.wakeup_count += 1;
        if task.background.wakeup_count != MAX_WAKEUPS {
            return Ok(());
        }
        let reason = format!("{} has gone on by itself {MAX_WAKEUPS} times", task.run.procedure);
        Err(RunError::with_generic_message(reason, &self.build_run_context()))
    }

    fn is_above_open_question(&self) -> bool {
        self.state.tasks.iter().rev().nth(1).is_some_and(|task| task.status == TaskStatus::Running)
    }

    /// Handles a background run that needs input from the customer.
    pub(super) fn move_to_foreground(&mut self) {
        self.filter_outbound_lines();
        let is_unsolicited =
            self.state.tasks.last().is_some_and(|task| task.background.involvement != CustomerInvolvement::Active);
        if is_unsolicited && self.state.scheduler.is_opted_out {
            return self.end_task(RunEndReason::OptedOut);
        }
        if self.is_above_open_question() {
            return self.park_active_task(None);
        }
        let Some(task) = self.state.tasks.last_mut() else { return };
        task.background.mark_asked(self.context.now);
        if is_unsolicited {
            task.background.involvement = CustomerInvolvement::Notified;
            self.state.scheduler.has_sent_unsolicited = true;
        }
        self.state.scheduler.background = None;
        self.state.last_write = None;
        self.state.misunderstanding_count = 0;
        self.mark_prompt_for_resend();
    }

    /// Restores the saved `PromptState`, and resends the open question if the background run sent any output.
    pub(super) fn leave_background(&mut self) -> DialogueResult {
        self.filter_outbound_lines();
        let Some(BackgroundState { run_id, involvement, prompt_state, has_sent_output }) =
            self.state.scheduler.background.take()
        else {
            return Ok(());
        };
        if has_sent_output && involvement != CustomerInvolvement::Active {
            self.state.scheduler.has_sent_unsolicited = true;
            self.state.last_write = None;
            for parked in self.state.scheduler.parked.iter_mut().filter(|parked| parked.task.run.id() == run_id) {
                parked.task.background.involvement = CustomerInvolvement::Notified;
            }
        }
        let Some(active_task) = self.state.tasks.last() else {
            self.state.prompt_state =
                if has_sent_output || self.state.handoff.is_some() { PromptState::default() } else { prompt_state };
            return Ok(());
        };
        if active_task.status != TaskStatus::Running && !prompt_state.has_builtin_prompt() {
            self.resume_top_task_silently();
            return Ok(());
        }
        self.state.prompt_state = prompt_state;
        if has_sent_output {
            let title = self.build_run_context().get_graph(&active_task.run.version)?.title.clone();
            if self.is_window_open() {
                self.push_system_message_with_values(SystemMessage::Resuming, &[("procedure", &title)]);
            }
            self.mark_prompt_for_resend();
            self.send_prompt()?;
            // An "ok" may be a reply to the background output, so it must not confirm a write.
            if self.is_confirming() {
                self.state.prompt_state.mark_unsent();
            }
        }
        Ok(())
    }

    /// Returns true if the error of a background run has been handled, so that the conversation must not be handed off
    /// now.
    pub(super) fn try_defer_handoff(
        &mut self,
        cause: HandoffCause,
        reason: &str,
        customer_message: Option<&String>,
    ) -> bool {
        if !self.is_in_background() {
            return false;
        }
        self.filter_outbound_lines();
        let is_unknown_to_customer = |background: &BackgroundState| {
            background.involvement == CustomerInvolvement::Unaware && !background.has_sent_output
        };
        if customer_message.is_some() && self.state.scheduler.background.as_ref().is_some_and(is_unknown_to_customer) {
            let procedure = self.state.get_active_run().map(|run| run.procedure.clone()).unwrap_or_default();
            self.report_undelivered(format!("{procedure} failed before it had said anything: {reason}"));
            self.end_task(RunEndReason::Failed);
        } else if self.is_above_open_question() {
            self.park_active_task(Some(DeferredHandoff {
                cause,
                reason: reason.to_owned(),
                customer_message: customer_message.cloned(),
            }));
        } else {
            return false;
        }
        true
    }
}
