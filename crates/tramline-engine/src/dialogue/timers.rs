//! Computes the next timer of a conversation: an expiry, a timeout, a reminder, a parked task or a scheduled run.

use jiff::{SignedDuration, Timestamp};
use tramline_types::{business::Limits, graph::QuestionTimeouts};

use super::{Conversation, tasks::RunTask};
use crate::interpreter::add_period;

/// How long an open question must be unanswered before a background run may start or resume.
const MIN_QUESTION_IDLE_TIME: SignedDuration = SignedDuration::from_mins(5);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum DueTimer {
    /// A handoff or a run has exceeded its idle timeout.
    Expiry,
    Timeout,
    Reminder,
    Parked(usize),
    ScheduledRun(usize),
}

/// The time at which a task's question times out.
pub(super) struct Deadline {
    pub at: Timestamp,
    /// Whether a branch handles the timeout. Otherwise the run is abandoned.
    pub is_handled: bool,
}

impl RunTask {
    fn get_idle_since(&self, active_at: Timestamp) -> Timestamp {
        let reached_at = self.run.get_timed_question_start();
        [self.background.asked_at(), reached_at].into_iter().flatten().fold(active_at, Timestamp::max)
    }

    pub(super) fn get_deadline(&self, active_at: Timestamp, limits: &Limits) -> Deadline {
        let idle_since = self.get_idle_since(active_at);
        let timeouts = self.run.get_question_timeouts().unwrap_or_default();
        if let Some(period) = timeouts.timeout {
            return Deadline { at: add_period(idle_since, period), is_handled: timeouts.handles_timeout };
        }
        let reminder_at = add_period(idle_since, timeouts.reminder_delay.unwrap_or_default());
        Deadline { at: add_period(reminder_at, limits.run_idle_timeout), is_handled: false }
    }

    fn get_reminder_time(&self, active_at: Timestamp) -> Option<Timestamp> {
        let period = self.run.get_question_timeouts()?.reminder_delay?;
        if self.background.reminded_question == self.run.get_question_number() {
            return None;
        }
        Some(add_period(self.get_idle_since(active_at), period))
    }
}

impl Conversation {
    /// Returns the time of the next timer, which fires even if no message arrives.
    pub fn get_next_timer(&self, limits: &Limits) -> Option<Timestamp> {
        self.get_next_due(limits).map(|(at, _)| at)
    }

    pub(super) fn get_next_due(&self, limits: &Limits) -> Option<(Timestamp, DueTimer)> {
        if let Some(handoff) = &self.handoff {
            return Some((handoff.get_expiry_time(limits), DueTimer::Expiry));
        }
        let active_task = self.tasks.last();
        let get_deadline = |task: &RunTask| task.get_deadline(self.active_at, limits);
        let expiries = self
            .tasks
            .iter()
            .map(get_deadline)
            .filter(|deadline| !deadline.is_handled)
            .map(|deadline| (deadline.at, DueTimer::Expiry));
        let timeout = active_task
            .map(get_deadline)
            .filter(|deadline| deadline.is_handled)
            .map(|deadline| (deadline.at, DueTimer::Timeout));
        let reminder =
            active_task.and_then(|task| task.get_reminder_time(self.active_at)).map(|at| (at, DueTimer::Reminder));
        let get_idle_end = |task: &RunTask| {
            task.get_idle_since(self.active_at).checked_add(MIN_QUESTION_IDLE_TIME).unwrap_or(Timestamp::MAX)
        };
        let earliest_start = active_task.map_or(Timestamp::MIN, get_idle_end);
        let parked = self.scheduler.parked.iter().enumerate().filter_map(|(index, parked)| {
            let at = match parked.task.run.get_wait_condition() {
                Some(wait) if parked.handoff.is_none() && parked.event.is_none() => wait.until,
                Some(_) if parked.handoff.is_none() => Timestamp::MIN,
                // A question or a deferred handoff waits until the stack is empty.
                _ if active_task.is_none() => Timestamp::MIN,
                _ => return None,
            };
            Some((at.max(earliest_start), DueTimer::Parked(index)))
        });
        let scheduled_runs = self
            .scheduler
            .scheduled_runs
            .iter()
            .enumerate()
            .map(|(index, scheduled_run)| (scheduled_run.at.max(earliest_start), DueTimer::ScheduledRun(index)));
        expiries.chain(timeout).chain(reminder).chain(parked).chain(scheduled_runs).min_by_key(|(at, _)| *at)
    }

    /// Returns the timeouts of the open question.
    pub fn get_question_timeouts(&self) -> Option<QuestionTimeouts> {
        self.get_active_run()?.get_question_timeouts()
    }
}
