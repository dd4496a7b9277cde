//! Handoff to staff, release back to the engine, and idle timeouts.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use tramline_types::{
    business::Limits,
    graph::ActionOutcome,
    language::SystemMessage,
    trace::{RunEndReason, StaffCommand, TraceEvent},
    value::Period,
};
use utoipa::ToSchema;

use super::{Conversation, DialogueContext, TurnProcessor, tasks::RunTask};
use crate::interpreter::{HandoffCause, OpenQuestion, Run, RunError, RunLocation, add_period};

/// Enough entries to diagnose a delivery problem.
const MAX_UNDELIVERED_ENTRIES: usize = 20;

/// The reason that the conversation is handed off, and the variables collected before the handoff.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Handoff {
    pub reason: String,
    pub procedure: Option<String>,
    pub values: serde_json::Map<String, Json>,
    pub since: Timestamp,
    /// Time of the last staff activity, or the start of the handoff if there has been none.
    #[serde(rename = "attended_at")]
    pub last_staff_activity_at: Timestamp,
    pub claimed_by: Option<String>,
    /// Set outside opening hours: the time at which the customer was told to expect a reply.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expected_at: Option<Timestamp>,
}

impl Handoff {
    /// The idle timeout does not start until the business opens.
    pub(super) fn get_expiry_time(&self, limits: &Limits) -> Timestamp {
        add_period(
            self.expected_at.map_or(self.last_staff_activity_at, |opens_at| opens_at.max(self.last_staff_activity_at)),
            limits.handoff_idle_timeout,
        )
    }
}

impl Conversation {
    /// Iterates over the runs, with parked runs first and the active run last.
    pub fn iter_runs(&self) -> impl Iterator<Item = &Run> {
        self.scheduler.parked.iter().map(|parked| &parked.task).chain(&self.tasks).map(|task| &task.run)
    }

    /// Collects the variables of all runs, excluding secrets.
    pub fn collect_variables(&self) -> serde_json::Map<String, Json> {
        self.iter_runs().flat_map(Run::collect_variables).collect()
    }

    /// Returns the open question of the active run.
    pub fn get_open_question(&self, context: &DialogueContext) -> Option<OpenQuestion> {
        self.get_active_run()?.get_open_question(&self.build_run_context(context)).ok()?
    }

    /// Returns the location of the active run.
    pub fn get_location(&self, context: &DialogueContext) -> Option<RunLocation> {
        self.get_active_run()?.get_location(&self.build_run_context(context))
    }

    /// Removes the delivery failures that are older than `history_ttl`, since they quote the transcript.
    pub fn remove_expired_undelivered(&mut self, history_ttl: Period, now: Timestamp) {
        self.undelivered.retain(|(reported_at, _)| add_period(*reported_at, history_ttl) > now);
    }

    /// Whether deleting the conversation would lose nothing except the customer's identity.
    pub fn is_disposable(&self) -> bool {
        self.handoff.is_none() && self.tasks.is_empty() && self.ledger.is_empty() && self.scheduler.is_disposable()
    }
}

pub(super) fn build_requested_handoff() -> RunError {
    RunError::without_message("the customer asked for a person")
}

impl TurnProcessor<'_> {
    pub(super) fn apply_timeouts(&mut self, now: Timestamp) {
        self.state.ledger.remove_expired(now);
        // A conversation that is retained for its ledger must not retain `last_write` longer than its transcript.
        if add_period(self.state.active_at, self.context.business.limits.history_ttl) <= now {
            self.state.last_write = None;
        }
        self.prune_expired_events(now);
        // A run that was stored in the middle of a turn completes that turn first, regardless of the delay.
        if !self.state.owes_reply && !self.state.is_writing() && !self.state.scheduler.is_unprompted {
            self.expire_idle_state(now);
        }
    }

    /// Ends the handoff, or the runs, whose idle timeout has elapsed.
    pub(super) fn expire_idle_state(&mut self, now: Timestamp) {
        let active_at = self.state.active_at;
        let limits = &self.context.business.limits;
        let is_expired = |task: &RunTask| {
            let deadline = task.get_deadline(active_at, limits);
            !deadline.is_handled && deadline.at <= now
        };
        if self.state.handoff.take_if(|handoff| handoff.get_expiry_time(limits) <= now).is_some() {
            self.output.record_event(TraceEvent::HandoffExpired);
        } else if self.state.is_waiting_for_staff() && self.state.tasks.last().is_some_and(is_expired) {
            return self.hand_off(HandoffCause::Other, "nobody answered the question that a skill asked".into());
        } else if self.state.tasks.iter().any(is_expired) {
            self.drop_tasks_silently(RunEndReason::Abandoned, is_expired);
        } else {
            return;
        }
        if self.state.tasks.is_empty() {
            self.clear_runs(RunEndReason::Abandoned);
        }
    }

    pub(super) fn hand_off_on_error(&mut self, error: RunError) {
        let cause = error.get_cause();
        let reason = error.to_string();
        let customer_message = match error {
            RunError::Handoff { customer_message, .. } => customer_message,
            _ => Some(self.get_language().get_message(SystemMessage::InternalError).to_owned()),
        };
        if !self.try_defer_handoff(cause, &reason, customer_message.as_ref()) {
            if let Some(text) = customer_message {
                self.output.push_text(text);
            }
            self.hand_off(cause, reason);
        }
    }

    pub(super) fn force_handoff(&mut self, reason: String) {
        self.state.queue.clear();
        if self.state.is_writing()
            && let Err(error) = self.apply_outcome(ActionOutcome::Unknown { reason: reason.clone() })
        {
            return self.hand_off_on_error(error);
        }
        self.reject_staff_action(reason.clone());
        if self.state.handoff.is_none() {
            self.push_system_message(SystemMessage::InternalError);
            self.hand_off(HandoffCause::Other, reason);
        }
    }

    fn hand_off(&mut self, cause: HandoffCause, reason: String) {
        let business = self.context.business;
        let opens_at = business.hours.find_next_opening(self.context.now, &business.zone);
        if !self.is_superseded_by_template() {
            if let Some(opens_at) = opens_at {
                let formatted_time = self.get_language().locale.format_datetime(business.zone.to_datetime(opens_at));
                self.push_system_message_with_values(SystemMessage::HandoffLater, &[("when", &formatted_time)]);
            } else {
                self.push_system_message(SystemMessage::Handoff);
            }
        }
        self.begin_handoff(reason.clone(), self.context.now);
        if let Some(handoff) = &mut self.state.handoff {
            handoff.expected_at = opens_at;
        }
        self.output.record_handoff(cause, reason);
    }

    fn begin_handoff(&mut self, reason: String, since: Timestamp) {
        let procedure = self.state.get_active_run().map(|run| run.procedure.clone());
        let values = self.state.collect_variables();
        self.clear_runs(RunEndReason::HandedOff);
        self.state.handoff = Some(Handoff {
            reason,
            procedure,
            values,
            since,
            last_staff_activity_at: since,
            claimed_by: None,
            expected_at: None,
        });
    }

    fn clear_runs(&mut self, end_reason: RunEndReason) {
        self.drop_tasks(end_reason, |_, _| true);
        self.state.requests.clear();
        self.state.prompt_state.reset();
        self.state.pending_model_call = None;
        self.state.misunderstanding_count = 0;
        self.state.last_write = None;
        self.state.owes_reply = false;
    }

    pub(super) fn handle_staff_command(&mut self, performed_by: &str, command: &StaffCommand, at: Timestamp) {
        self.output.record_event(TraceEvent::Staff { performed_by: performed_by.to_owned(), command: command.clone() });
        match command {
            StaffCommand::Reply(_) | StaffCommand::Echo(_) | StaffCommand::Claim if self.state.handoff.is_none() => {
                self.begin_handoff(format!("{performed_by} took the conversation over"), at);
            }
            StaffCommand::Reply(_) | StaffCommand::Echo(_) | StaffCommand::Claim => {}
            StaffCommand::Release => self.state.handoff = None,
            StaffCommand::Settle { key, is_applied } => {
                self.state.ledger.settle_write(key, *is_applied);
            }
            StaffCommand::Dismiss => self.state.undelivered.clear(),
            StaffCommand::StopRuns(versions) => {
                let active_run = self.state.get_active_run().filter(|run| versions.contains(&run.version));
                if let Some(graph) = active_run.and_then(|run| self.context.graphs.get_graph(&run.version)) {
                    self.push_system_message_with_values(SystemMessage::Withdrawn, &[("procedure", &graph.title)]);
                    self.state.prompt_state.reset();
                    self.state.owes_reply = true;
                }
                self.drop_tasks(RunEndReason::Withdrawn, |_, task| versions.contains(&task.run.version));
                self.drop_parked_tasks(RunEndReason::Withdrawn, |task| versions.contains(&task.run.version));
            }
        }
        if let Some(handoff) = &mut self.state.handoff {
            handoff.last_staff_activity_at = at;
            if *command == StaffCommand::Claim {
                handoff.claimed_by = Some(performed_by.to_owned());
            }
        }
    }

    /// The customer may not have seen the open question, so a typed yes is invalid until the question is resent.
    pub(super) fn handle_delivery_failure(&mut self, reason: &str) {
        self.state.prompt_state.mark_unsent();
        self.report_undelivered(reason.to_owned());
    }

    /// Reports to staff that something was not delivered to the customer.
    pub(super) fn report_undelivered(&mut self, reason: String) {
        self.output.record_event(TraceEvent::Undelivered { reason: reason.clone() });
        if self.state.undelivered.len() < MAX_UNDELIVERED_ENTRIES {
            self.state.undelivered.push((self.context.now, reason));
        }
    }
}
