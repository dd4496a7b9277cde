//! The life cycle of writes: the payload is frozen, shown to the customer, and sent once, exactly as shown.
//!
//! The pause state goes from `Confirmation` to `Rechecking` on a yes, and to `Writing` once no read is stale and the
//! policy holds. Only this module creates a `PendingWrite` or moves between those states.

use std::ops::ControlFlow;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tramline_types::{
    graph::{ActionCall, ActionInvocation, ActionOutcome, Graph, Op},
    language::SystemMessage,
    trace::{AnswerMethod, RepairKind, RunEndReason, TraceEvent},
    value::{AbsenceReason, Fields, json},
};

use super::{PauseState, Run};
use crate::interpreter::{
    RunContext, RunContextMut, RunEffect, RunError, add_period, compute_fingerprint,
    evaluate::Evaluator,
    execute::ACTION_FUEL_COST,
    read::{build_call_trace, create_action_call, get_read_ttl, hash_outcome},
    write::is_duplicate_write,
};

/// A write whose inputs and idempotency key are frozen.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct PendingWrite {
    action: String,
    inputs: Fields,
    key: String,
}

/// The result of accepting or declining a confirmation.
#[derive(Debug, PartialEq)]
pub enum ConfirmationResult {
    Continue,
    End(RunEndReason),
}

impl PendingWrite {
    pub(in crate::interpreter) fn action(&self) -> &str {
        &self.action
    }

    pub(in crate::interpreter) fn to_action_call(&self, graph: &Graph) -> Result<ActionCall, RunError> {
        create_action_call(graph, &self.action, self.inputs.clone(), Some(self.key.clone()))
    }

    /// Returns `None` for an internal write.
    fn render_confirmation(&self, graph: &Graph, context: &RunContext) -> Result<Option<String>, RunError> {
        let template = graph.actions.get(&self.action).and_then(|action| action.as_write()?.confirm.as_ref());
        let evaluator = Evaluator::from_inputs(&self.inputs, graph, context);
        template.map(|template| evaluator.render_template(template)).transpose()
    }
}

pub(in crate::interpreter) fn render_confirmations(
    writes: &[PendingWrite],
    graph: &Graph,
    context: &RunContext,
) -> Result<String, RunError> {
    let texts = writes.iter().filter_map(|write| write.render_confirmation(graph, context).transpose());
    Ok(texts.collect::<Result<Vec<_>, _>>()?.join("\n"))
}

/// Hashes the payloads to detect a repeat of writes that failed. Secrets are masked, since the fingerprint of a short
/// secret could be reversed.
pub(in crate::interpreter) fn hash_payloads(writes: &[PendingWrite]) -> u64 {
    let inputs = writes.iter().flat_map(|write| write.inputs.values());
    inputs.fold(0, |hash, input| compute_fingerprint((hash, json::encode_masked(input).to_string())))
}

impl Run {
    /// Evaluates the inputs of `invocations`, and gives each the next unused idempotency key.
    pub(in crate::interpreter) fn build_pending_writes(
        &self,
        invocations: &[ActionInvocation],
        graph: &Graph,
        context: &RunContext,
    ) -> Result<Vec<PendingWrite>, RunError> {
        let to_pending_write = |(number, invocation): (u32, &ActionInvocation)| {
            let inputs = self.build_action_call(invocation, graph, context)?.inputs;
            Ok(PendingWrite { action: invocation.action.clone(), inputs, key: format!("{}-{number}", self.id) })
        };
        (self.write_count + 1..).zip(invocations).map(to_pending_write).collect()
    }

    /// Consumes the idempotency keys of `writes` and requests a confirmation. If all are internal, they start at once.
    pub(in crate::interpreter) fn begin_writes(
        &mut self,
        writes: Vec<PendingWrite>,
        graph: &Graph,
        context: &mut RunContextMut,
    ) -> Result<(), RunError> {
        let is_internal = render_confirmations(&writes, graph, &context.base)?.is_empty();
        self.write_count += u32::try_from(writes.len()).unwrap_or_default();
        if is_internal {
            self.fuel_used += ACTION_FUEL_COST;
            self.pause = PauseState::Writing { writes, since: None, next_index: 0 };
            return Ok(());
        }
        self.journal.clear_cache();
        self.request_confirmation(writes, context)
    }

    pub(super) fn request_confirmation(
        &mut self,
        writes: Vec<PendingWrite>,
        context: &mut RunContextMut,
    ) -> Result<(), RunError> {
        context.output.record_event(TraceEvent::ConfirmationRequested {
            actions: writes.iter().map(|write| write.action.clone()).collect(),
        });
        self.pause_for_customer(PauseState::Confirmation { writes, since: context.base.now }, &context.base)
    }

    pub(crate) fn is_confirming(&self) -> bool {
        matches!(self.pause, PauseState::Confirmation { .. })
    }

    /// Returns the text of the open confirmation, rendered only from the frozen payload.
    pub(crate) fn get_confirmation_text(&self, context: &RunContext) -> Result<Option<String>, RunError> {
        if self.is_confirming() { self.get_pending_write_text(context) } else { Ok(None) }
    }

    /// Like `get_confirmation_text`, but also available while the writes are being sent.
    pub(crate) fn get_pending_write_text(&self, context: &RunContext) -> Result<Option<String>, RunError> {
        let (PauseState::Confirmation { writes, .. } | PauseState::Writing { writes, .. }) = &self.pause else {
            return Ok(None);
        };
        render_confirmations(writes, &*self.get_current_graph(context)?, context).map(Some)
    }

    /// Accepts the open confirmation with a yes received at `at`.
    pub fn confirm_writes(
        &mut self,
        method: AnswerMethod,
        at: Timestamp,
        context: &mut RunContextMut,
    ) -> Result<ConfirmationResult, RunError> {
        let graph = self.get_current_graph(&context.base)?;
        let PauseState::Confirmation { writes, since } = &mut self.pause else {
            return Err(self.frame.location.build_location_error(&graph));
        };
        if add_period(*since, context.base.business.limits.confirmation_ttl) <= at {
            context.output.record_event(TraceEvent::Repair(RepairKind::Expired));
            context.output.push_system_message(context.base.language, SystemMessage::ConfirmExpired);
            self.replay_from_checkpoint(context);
        } else if is_duplicate_write(writes, &graph, context)? {
            return Ok(ConfirmationResult::End(RunEndReason::AlreadyDone));
        } else {
            context.output.record_event(TraceEvent::Confirmed { method });
            self.evidence.record_pause(context.base.now);
            self.pause = PauseState::Rechecking { writes: std::mem::take(writes), since: *since, next_index: 0 };
        }
        Ok(ConfirmationResult::Continue)
    }

    /// Declines the open confirmation.
    pub(crate) fn decline_writes(&mut self, context: &mut RunContextMut) -> Result<ConfirmationResult, RunError> {
        let graph = self.get_current_graph(&context.base)?;
        let Op::Write(invocations) = self.frame.location.get_op(&graph)? else {
            return Err(self.frame.location.build_location_error(&graph));
        };
        context.output.record_event(TraceEvent::Declined);
        if !invocations.iter().any(|invocation| invocation.handled_outcomes.declined) {
            return Ok(ConfirmationResult::End(RunEndReason::Declined));
        }
        self.continue_without_write(invocations, AbsenceReason::Declined, 0);
        Ok(ConfirmationResult::Continue)
    }

    /// Returns the next read that is too old for a write to depend on. When none remains and the write's policy still
    /// holds, the write can start.
    pub(in crate::interpreter) fn find_stale_read(
        &mut self,
        graph: &Graph,
        context: &mut RunContextMut,
    ) -> Result<Option<RunEffect>, RunError> {
        let PauseState::Rechecking { writes, next_index, .. } = &mut self.pause else { return Ok(None) };
        while let Some(journal_read) = self.journal.reads.get(*next_index) {
            let read_graph = context.base.get_graph(journal_read.version.as_ref().unwrap_or(&self.version))?;
            if add_period(journal_read.at, get_read_ttl(&journal_read.action, &read_graph, &context.base))
                <= context.base.now
            {
                let call = create_action_call(&read_graph, &journal_read.action, journal_read.inputs.clone(), None)?;
                return Ok(self
                    .enforce_policy(&call, graph, context)?
                    .break_value()
                    .unwrap_or(Some(RunEffect::Read(call))));
            }
            *next_index += 1;
        }
        let first_call =
            writes.first().ok_or_else(|| self.frame.location.build_location_error(graph))?.to_action_call(graph)?;
        if let ControlFlow::Break(effect) = self.enforce_policy(&first_call, graph, context)? {
            return Ok(effect);
        }
        if let PauseState::Rechecking { writes, since, .. } = &mut self.pause {
            self.pause = PauseState::Writing { writes: std::mem::take(writes), since: Some(*since), next_index: 0 };
        }
        Ok(None)
    }

    pub(in crate::interpreter) fn apply_recheck_outcome(
        &mut self,
        index: usize,
        outcome: &ActionOutcome,
        context: &mut RunContextMut,
    ) -> Result<(), RunError> {
        let journal_read =
            self.journal.reads.get_mut(index).ok_or_else(|| RunError::Internal("no read to repeat".into()))?;
        let graph = context.base.get_graph(journal_read.version.as_ref().unwrap_or(&self.version))?;
        let call = create_action_call(&graph, &journal_read.action, journal_read.inputs.clone(), None)?;
        context.output.record_event(TraceEvent::Read(build_call_trace(&call, outcome)));
        self.frame.policy_state.clear_policy_check();
        if journal_read.result_hash == hash_outcome(outcome)
            && let PauseState::Rechecking { next_index, .. } = &mut self.pause
        {
            journal_read.at = context.base.now;
            *next_index = index + 1;
            return Ok(());
        }
        context.output.record_event(TraceEvent::Repair(RepairKind::ReadsChanged));
        if matches!(outcome, ActionOutcome::Done(_)) {
            context.output.push_system_message(context.base.language, SystemMessage::DetailsChanged);
        }
        self.replay_from_checkpoint(context);
        Ok(())
    }

    /// Whether a write is about to be sent or has been sent, so that a stored run may have applied it.
    pub fn is_writing(&self) -> bool {
        matches!(self.pause, PauseState::Writing { .. })
    }

    /// Whether the writes are confirmed and none has been sent yet.
    pub(crate) fn is_about_to_write(&self) -> bool {
        matches!(self.pause, PauseState::Writing { since: Some(_), next_index: 0, .. })
    }

    /// Revokes a confirmation whose writes have not been sent, and reopens it.
    pub(crate) fn reopen_confirmation(&mut self) {
        if let PauseState::Writing { writes, since: Some(since), next_index: 0 } = &mut self.pause {
            self.pause = PauseState::Confirmation { writes: std::mem::take(writes), since: *since };
            self.frame.policy_state.clear_policy_check();
        }
    }

    pub(in crate::interpreter) fn get_pending_write(&self, graph: &Graph) -> Result<ActionCall, RunError> {
        let PauseState::Writing { writes, next_index, .. } = &self.pause else {
            return Err(self.frame.location.build_location_error(graph));
        };
        self.require_policy_passed(
            writes
                .get(*next_index)
                .ok_or_else(|| self.frame.location.build_location_error(graph))?
                .to_action_call(graph)?,
        )
    }

    pub(in crate::interpreter) fn advance_to_next_write(&mut self) {
        if let PauseState::Writing { next_index, .. } = &mut self.pause {
            *next_index += 1;
        }
    }
}
