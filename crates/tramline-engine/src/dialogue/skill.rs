//! Skills and staff actions in a conversation: staff reviews of guards, actions that staff run, and the reports that
//! keep a skill's history accurate however its run ends.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tramline_types::{
    graph::{ActionOutcome, Version},
    review::Review,
    trace::{
        ActionOutcomeTrace, RunEndReason, TraceEvent,
        skill::{SkillEndReason, SkillRunReport, SkillTraceEvent, StaffActionCall, StaffActionOutcome},
    },
};

use super::{Conversation, DialogueResult, Effect, TurnProcessor, build_run_context, is_default, tasks::TaskStatus};
use crate::interpreter::{PauseState, Run, RunContextMut, RunEffect, TurnOutput};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SkillInboundEvent {
    #[serde(rename = "ruling")]
    Review(Review),
    #[serde(rename = "errand")]
    StaffAction(Box<StaffAction>),
}

/// A skill resource that only the runtime can supply.
#[derive(Debug)]
pub enum SkillEffect {
    /// Requests a grant to run the named skill.
    Grant(String),
    /// Requests that this graph be loaded into the `GraphProvider`.
    Graph(Version),
}

/// One action run on behalf of staff. The interpreter executes it against the customer's ledger, like a procedure's
/// action, but the customer is neither asked nor notified.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StaffAction {
    #[serde(rename = "deed")]
    call: StaffActionCall,
    run: Run,
    #[serde(rename = "has_wished")]
    has_requested_graph: bool,
    #[serde(rename = "came")]
    outcome: Option<ActionOutcomeTrace>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct StaffActionState {
    #[serde(rename = "in_hand", skip_serializing_if = "Option::is_none")]
    current: Option<Box<StaffAction>>,
    #[serde(rename = "demonstrated", skip_serializing_if = "is_default")]
    has_episode: bool,
}

impl StaffAction {
    pub fn new(call: StaffActionCall, run: Run) -> Self {
        Self { call, run, has_requested_graph: false, outcome: None }
    }
}

impl StaffActionState {
    pub(super) fn get_run(&self) -> Option<&Run> {
        self.current.as_ref().map(|staff_action| &staff_action.run)
    }
}

impl Conversation {
    /// Whether staff have run an action in this conversation, so that the trace contains an episode.
    pub fn has_episode(&self) -> bool {
        self.staff_actions.has_episode
    }

    /// Iterates over the graphs in use that are not reachable from any procedure version.
    pub fn iter_skill_versions(&self) -> impl Iterator<Item = &Version> {
        let skill_versions = self.iter_runs().filter_map(Run::get_skill_version);
        skill_versions.chain(self.staff_actions.get_run().map(|run| &run.version))
    }

    pub(super) fn list_skill_reports(&self) -> Vec<SkillRunReport> {
        self.iter_runs().filter_map(Run::build_skill_report).collect()
    }

    pub(super) fn is_waiting_for_staff(&self) -> bool {
        self.get_active_run().is_some_and(|run| *run.pause() == PauseState::Staff)
    }

    /// Traces each skill run that has started, started or stopped waiting, or been dropped since `previous_reports` was
    /// collected.
    pub(super) fn record_skill_changes(&self, previous_reports: Vec<SkillRunReport>, output: &mut TurnOutput) {
        let current_reports = self.list_skill_reports();
        let is_changed = |report: &&SkillRunReport| {
            !previous_reports.iter().any(|previous| {
                previous.state.id == report.state.id && previous.state.pending_review == report.state.pending_review
            })
        };
        let is_dropped =
            |report: &SkillRunReport| current_reports.iter().all(|current| current.state.id != report.state.id);
        let mut reports: Vec<SkillRunReport> = current_reports.iter().filter(is_changed).cloned().collect();
        for mut dropped_report in previous_reports.into_iter().filter(is_dropped) {
            if let Some(end_reason) = infer_end_reason(&dropped_report, &output.events) {
                dropped_report.end_reason = Some(end_reason);
                dropped_report.state.pending_review = None;
                reports.push(dropped_report);
            }
        }
        for report in reports {
            output.record_event(TraceEvent::Skill(Box::new(SkillTraceEvent::Run(Box::new(report)))));
        }
    }
}

/// Returns `None` if the skill run has already reported its own end.
fn infer_end_reason(dropped_report: &SkillRunReport, events: &[TraceEvent]) -> Option<SkillEndReason> {
    let is_end_report = |event: &TraceEvent| {
        event
            .as_skill_report()
            .is_some_and(|report| report.state.id == dropped_report.state.id && report.end_reason.is_some())
    };
    if events.iter().any(is_end_report) {
        return None;
    }
    let to_cancelled = |reason: &str| Some(SkillEndReason::Cancelled { reason: reason.to_owned() });
    let traced_end_reason = events.iter().rev().find_map(|event| match event {
        TraceEvent::HandedOff { reason } => to_cancelled(reason),
        TraceEvent::Replayed { .. } => to_cancelled("the procedure went back to an earlier step"),
        TraceEvent::Ended { end_reason: RunEndReason::AlreadyDone, .. } => Some(SkillEndReason::AlreadyDone),
        TraceEvent::Ended { end_reason: RunEndReason::Declined, .. } => to_cancelled("the customer said no"),
        TraceEvent::Ended { end_reason: RunEndReason::Refused, .. } => to_cancelled("a policy does not allow it"),
        TraceEvent::Ended { end_reason: RunEndReason::Stopped, .. } => to_cancelled("the customer stopped it"),
        _ => None,
    });
    traced_end_reason.or_else(|| to_cancelled("its procedure ended"))
}

impl TurnProcessor<'_> {
    pub(super) fn handle_skill_event(&mut self, event: SkillInboundEvent, at: Timestamp) -> DialogueResult {
        match event {
            SkillInboundEvent::Review(review) => return self.apply_review(review),
            SkillInboundEvent::StaffAction(staff_action)
                if staff_action.call.skill.is_none() && self.state.handoff.is_none() =>
            {
                let reason = "the engine has this conversation; claim it first".to_owned();
                self.output.record_event(TraceEvent::Skill(Box::new(SkillTraceEvent::StaffAction(
                    staff_action.call,
                    StaffActionOutcome::Refused { reason },
                ))));
            }
            SkillInboundEvent::StaffAction(staff_action) => {
                if let Some(handoff) = &mut self.state.handoff {
                    handoff.last_staff_activity_at = at;
                }
                self.state.staff_actions.current = Some(staff_action);
            }
        }
        Ok(())
    }

    /// A review for a suspended or parked run is applied immediately, and that run continues when it becomes active.
    fn apply_review(&mut self, review: Review) -> DialogueResult {
        let run_context = build_run_context(&self.state.customer, self.get_language(), &self.context);
        let stacked_tasks = self.state.tasks.iter_mut().map(|task| (task.status == TaskStatus::Running, task));
        let mut tasks =
            stacked_tasks.chain(self.state.scheduler.parked.iter_mut().map(|parked| (false, &mut parked.task)));
        let Some((is_active, task)) = tasks.find(|(_, task)| task.run.is_awaiting_review(&review)) else {
            return Ok(());
        };
        task.run.apply_review(
            review,
            &mut RunContextMut { base: run_context, ledger: &mut self.state.ledger, output: self.output },
        )?;
        if is_active {
            self.state.owes_reply = true;
            task.background.mark_asked(self.context.now);
            self.state.prompt_state.close_builtin_prompt();
        }
        Ok(())
    }

    /// Advances the current staff action until it needs an effect or ends.
    pub(super) fn advance_staff_action(&mut self) -> Option<Effect> {
        let staff_action = self.state.staff_actions.current.as_mut()?;
        if !std::mem::replace(&mut staff_action.has_requested_graph, true) {
            return Some(Effect::Skill(SkillEffect::Graph(staff_action.run.version.clone())));
        }
        match self.with_staff_action(Run::advance_for_staff)? {
            (Ok(RunEffect::Read(call)), _) => return Some(Effect::Read(call)),
            (Ok(RunEffect::Write(call)), _) => return Some(Effect::Write { call, is_guarded: false }),
            (Ok(RunEffect::Ended(RunEndReason::AlreadyDone)), _) => {
                self.end_staff_action(StaffActionOutcome::AlreadyDone)
            }
            (Ok(_), unsent_output) => self.reject_staff_action(unsent_output.format_policy_refusal()),
            (Err(error), _) => self.reject_staff_action(error.to_string()),
        }
        None
    }

    pub(super) fn apply_staff_action_outcome(&mut self, outcome: ActionOutcome) {
        if let Some((Err(error), _)) =
            self.with_staff_action(|run, run_context| run.apply_outcome(outcome, run_context))
        {
            self.reject_staff_action(error.to_string());
        }
    }

    /// Only the staff action's calls and policy audit are traced. Its customer output is returned instead of being
    /// sent.
    fn with_staff_action<T>(
        &mut self,
        operation: impl FnOnce(&mut Run, &mut RunContextMut) -> T,
    ) -> Option<(T, TurnOutput)> {
        let run_context = build_run_context(&self.state.customer, self.get_language(), &self.context);
        let staff_action = self.state.staff_actions.current.as_mut()?;
        let mut output = TurnOutput::default();
        let result = operation(
            &mut staff_action.run,
            &mut RunContextMut { base: run_context, ledger: &mut self.state.ledger, output: &mut output },
        );
        for event in output.events.drain(..) {
            match &event {
                TraceEvent::Read(call) | TraceEvent::Wrote(call) if call.action == staff_action.call.tool => {
                    staff_action.outcome = Some(call.outcome.clone());
                }
                TraceEvent::Read(_) | TraceEvent::Audit(_) => {}
                _ => continue,
            }
            self.output.record_event(event);
        }
        Some((result, output))
    }

    /// Ends the staff action with the outcome of its call, or as refused with `reason` if no call was made.
    pub(super) fn reject_staff_action(&mut self, reason: String) {
        self.end_staff_action(StaffActionOutcome::Refused { reason });
    }

    fn end_staff_action(&mut self, fallback_outcome: StaffActionOutcome) {
        let Some(mut staff_action) = self.state.staff_actions.current.take() else { return };
        staff_action.run.abort_open_checks(self.output);
        let outcome = match staff_action.outcome {
            Some(ActionOutcomeTrace::Done(result)) => StaffActionOutcome::Done { result },
            Some(ActionOutcomeTrace::Failed { reason, .. }) => StaffActionOutcome::Failed { reason },
            Some(ActionOutcomeTrace::Unknown { reason }) => StaffActionOutcome::Unknown { reason },
            None => fallback_outcome,
        };
        self.state.staff_actions.has_episode |=
            staff_action.call.skill.is_none() && matches!(outcome, StaffActionOutcome::Done { .. });
        self.output.record_event(TraceEvent::Skill(Box::new(SkillTraceEvent::StaffAction(staff_action.call, outcome))));
    }
}
