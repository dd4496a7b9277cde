//! Enforces a skill's budget: tracks its usage, and ends it with a report at the first violation or error.

use tramline_types::{
    graph::{ActionOutcome, Graph, Node},
    trace::{
        TraceEvent,
        skill::{SkillDiagnostic, SkillDiagnosticCode, SkillEndReason, SkillRunEvent, SkillTraceEvent},
    },
};

use crate::interpreter::{PauseState, Run, RunContextMut, RunEffect, RunError, read::build_call_trace};

impl Run {
    pub(super) fn enter_node(&mut self, graph: &Graph, context: &mut RunContextMut) -> Result<(), RunError> {
        let node_index = self.frame.location.node;
        let Some(Node::Instruction { step, .. }) = graph.nodes.get(node_index) else {
            return Err(self.frame.location.build_location_error(graph));
        };
        let skill_state = self.get_frame_skill_state(graph)?;
        let previous_node = skill_state.node.replace((step.name.clone().unwrap_or_default(), node_index));
        skill_state.usage.step_count += 1;
        let violation = skill_state.budget.find_violation(&skill_state.usage);
        if previous_node.is_some_and(|(_, previous_index)| previous_index >= node_index) {
            return Err(self.fail_skill(SkillDiagnosticCode::RevisitedNode, "the run came back to it", context));
        }
        if let Some(violation) = violation {
            return Err(self.end_skill(SkillEndReason::BudgetExceeded(violation), context));
        }
        self.advance_op();
        Ok(())
    }

    pub(super) fn fail_skill(
        &mut self,
        code: SkillDiagnosticCode,
        message: impl Into<String>,
        context: &mut RunContextMut,
    ) -> RunError {
        let node =
            self.get_skill_state().and_then(|skill_state| skill_state.node.as_ref()).map(|(name, _)| name.as_str());
        let diagnostic = SkillDiagnostic::new(code, node, message);
        self.end_skill(SkillEndReason::Error(diagnostic), context)
    }

    /// Records the skill's final report in the trace. Returns the error for a calling procedure that cannot continue.
    pub(super) fn end_skill(&mut self, end_reason: SkillEndReason, context: &mut RunContextMut) -> RunError {
        let Some(mut report) = self.build_skill_report() else {
            return RunError::with_generic_message(end_reason.to_string(), &context.base);
        };
        let reason = format!("the skill {} was {end_reason}", report.state.skill);
        let error = match end_reason {
            SkillEndReason::Rejected { .. } => RunError::without_message(reason),
            _ => RunError::with_generic_message(reason, &context.base),
        };
        report.end_reason = Some(end_reason);
        report.state.pending_review = None;
        context.output.record_event(TraceEvent::Skill(Box::new(SkillTraceEvent::Run(Box::new(report)))));
        for frame in self.callers.iter_mut().chain([&mut self.frame]) {
            frame.skill_state = None;
        }
        error
    }

    /// Starts the timer for an action, counts a model call, or fails the skill on an error that stops the run.
    pub(in crate::interpreter) fn track_skill_effect(
        &mut self,
        step_result: &mut Result<Option<RunEffect>, RunError>,
        context: &mut RunContextMut,
    ) {
        let Some(skill_state) = self.get_skill_state_mut() else { return };
        match step_result {
            Ok(Some(RunEffect::Read(_) | RunEffect::Write(_))) => {
                skill_state.action_started_at = Some(context.base.now)
            }
            Ok(Some(RunEffect::Judge(_))) => {
                skill_state.usage.model_call_count += 1;
                if let Some(violation) = skill_state.budget.find_violation(&skill_state.usage) {
                    *step_result = Err(self.end_skill(SkillEndReason::BudgetExceeded(violation), context));
                }
            }
            Err(error @ (RunError::Internal(_) | RunError::UndeclaredWord(_))) => {
                self.fail_skill(SkillDiagnosticCode::Stuck, error.to_string(), context);
            }
            _ => {}
        }
    }

    /// Stops the action timer and records a call made by the skill itself. A failed call ends the skill.
    pub(in crate::interpreter) fn track_skill_outcome(
        &mut self,
        outcome: &ActionOutcome,
        graph: &Graph,
        context: &mut RunContextMut,
    ) -> Result<(), RunError> {
        let Some(skill_state) = self.get_skill_state_mut() else { return Ok(()) };
        let elapsed_ms =
            skill_state.action_started_at.take().map_or(0, |since| context.base.now.duration_since(since).as_millis());
        skill_state.usage.running_time_ms += u64::try_from(elapsed_ms).unwrap_or_default();
        let call = match (self.pause(), &self.frame.skill_state) {
            (PauseState::Reading, Some(_)) => build_call_trace(&self.get_pending_read(graph, &context.base)?, outcome),
            (PauseState::Writing { .. }, Some(_)) => build_call_trace(&self.get_pending_write(graph)?, outcome),
            _ => return Ok(()),
        };
        let failure = match outcome {
            ActionOutcome::Done(_) => None,
            ActionOutcome::Failed { reason, .. } => {
                Some((SkillDiagnosticCode::ActionFailed, format!("{} failed: {reason}", call.action)))
            }
            ActionOutcome::Unknown { reason } => Some((
                SkillDiagnosticCode::OutcomeUnknown,
                format!("{} may or may not have been made: {reason}", call.action),
            )),
        };
        let skill_state = self.get_frame_skill_state(graph)?;
        *skill_state.usage.tool_call_counts.entry(call.action.clone()).or_default() += 1;
        let reason = failure.as_ref().map(|(_, reason)| reason.clone());
        skill_state.events.push(SkillRunEvent::Called {
            tool: call.action,
            payload: call.payload,
            key: call.key,
            failure: reason,
        });
        if let Some((code, reason)) = failure {
            self.fail_skill(code, reason, context);
        }
        Ok(())
    }
}
