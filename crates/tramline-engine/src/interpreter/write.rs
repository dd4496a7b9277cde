//! Writes: the checks before a confirmation, duplicate detection, and the handling of each outcome.

use std::ops::ControlFlow;

use jiff::Timestamp;
use tramline_types::{
    graph::{ActionCall, ActionInvocation, ActionOutcome, Graph, Op},
    language::SystemMessage,
    trace::{RunEndReason, TraceEvent},
    value::{AbsenceReason, Period, TextTemplatePart, Value, json},
};

use super::{
    HandoffCause, PauseState, Run, RunContextMut, RunEffect, RunError, UnsettledWrite, add_period,
    ledger::{DedupeEntry, compute_dedupe_key},
    read::build_call_trace,
    run::{PendingWrite, hash_payloads, render_confirmations},
};

/// How long a write with an identical payload counts as a duplicate.
const DUPLICATE_WRITE_WINDOW: Period = Period::from_days(1);

/// Returns the dedupe key that identifies a duplicate of `call`, and the key's expiry time.
fn compute_dedupe_entry(call: &ActionCall, now: Timestamp) -> Option<DedupeEntry> {
    let write = call.action.as_write()?;
    let Some(once_per) = &write.once_per else {
        // An internal write, which has no confirmation, may be repeated.
        write.confirm.as_ref()?;
        let payload = serde_json::Value::from(call.build_payload()).to_string();
        return Some((compute_dedupe_key(&call.action.name, &payload), Some(add_period(now, DUPLICATE_WRITE_WINDOW))));
    };
    let render_part = |part: &TextTemplatePart| match part {
        TextTemplatePart::Text(text) => text.clone(),
        TextTemplatePart::Placeholder(path) => json::to_plain_text(path.get(&call.inputs).get_identity()),
    };
    let content = once_per.0.iter().map(render_part).collect::<Vec<_>>().join("\0");
    Some((compute_dedupe_key(&call.action.name, &content), None))
}

/// Returns the dedupe key of a `once_per` write.
pub fn compute_once_per_key(call: &ActionCall) -> Option<String> {
    compute_dedupe_entry(call, Timestamp::UNIX_EPOCH)
        .filter(|(_, expires_at)| expires_at.is_none())
        .map(|(dedupe_key, _)| dedupe_key)
}

impl Run {
    pub(super) fn execute_write(
        &mut self,
        invocations: &[ActionInvocation],
        graph: &Graph,
        context: &mut RunContextMut,
    ) -> Result<Option<RunEffect>, RunError> {
        for frame in self.iter_frames() {
            frame.check_unhandled_failures(None, &context.base)?;
        }
        if self.is_stale_after_wait(&context.base) {
            self.replay_from_checkpoint(context);
            return Ok(None);
        }
        let writes = self.build_pending_writes(invocations, graph, &context.base)?;
        // A decline or failure from before the replay still applies, so the run follows the same path.
        let is_after_policy_check =
            writes.first().is_some_and(|write| self.get_checked_inputs(write.action()).is_some());
        if !is_after_policy_check
            && let Some(Value::Absent(absence)) =
                self.journal.take_cached_refusal(self.hash_location(), hash_payloads(&writes))
        {
            self.continue_without_write(invocations, absence, hash_payloads(&writes));
            return Ok(None);
        }
        for (index, write) in writes.iter().enumerate() {
            let call = write.to_action_call(graph)?;
            // An earlier write could change the data that a later write's policy depends on.
            if index > 0 && call.action.policy.is_some() {
                return Err(RunError::Internal(format!(
                    "{} has a policy, and is not the first of its group",
                    write.action()
                )));
            }
            if let ControlFlow::Break(effect) = self.enforce_policy(&call, graph, context)? {
                return Ok(effect);
            }
        }
        if is_duplicate_write(&writes, graph, context)? {
            return Ok(Some(RunEffect::Ended(RunEndReason::AlreadyDone)));
        }
        self.begin_writes(writes, graph, context).map(|()| None)
    }

    /// Nothing was written, so a replay can still go back past this point and repeat the earlier reads.
    pub(super) fn continue_without_write(
        &mut self,
        invocations: &[ActionInvocation],
        absence: AbsenceReason,
        payload_hash: u64,
    ) {
        let other_writes_absence =
            if absence == AbsenceReason::Declined { AbsenceReason::Declined } else { AbsenceReason::Failed(None) };
        self.record_answer(payload_hash, Value::Absent(absence.clone()), None);
        for (invocation, absence) in
            invocations.iter().zip(std::iter::once(absence).chain(std::iter::repeat(other_writes_absence)))
        {
            if let Some(name) = &invocation.target {
                self.frame.bind_variable(name, Value::Absent(absence), 0);
            }
        }
        self.advance_op();
    }

    pub(super) fn apply_write_outcome(
        &mut self,
        outcome: ActionOutcome,
        graph: &Graph,
        context: &mut RunContextMut,
    ) -> Result<(), RunError> {
        let call = self.get_pending_write(graph)?;
        let op = self.frame.location.get_op(graph)?;
        let run_context = context.base;
        let (PauseState::Writing { writes, next_index, .. }, Op::Write(invocations)) = (self.pause(), op) else {
            return Err(self.frame.location.build_location_error(graph));
        };
        let (completed_writes, remaining_writes) = writes.split_at(*next_index);
        let (invocation, later_invocations) = invocations
            .get(*next_index..)
            .and_then(<[_]>::split_first)
            .ok_or_else(|| self.frame.location.build_location_error(graph))?;
        let call_trace = build_call_trace(&call, &outcome);
        context.output.record_event(TraceEvent::Wrote(call_trace.clone()));

        let build_handoff = |description: String, partial_message: SystemMessage| {
            let completed_text = render_confirmations(completed_writes, graph, &run_context)?;
            let remaining_text = render_confirmations(remaining_writes, graph, &run_context)?;
            let reason_prefix =
                completed_writes.iter().map(|write| format!("{} was made, but ", write.action())).collect::<String>();
            let customer_message = match (completed_text.is_empty() || remaining_text.is_empty(), partial_message) {
                (true, SystemMessage::PartlyUnknown) => {
                    run_context.language.get_message(SystemMessage::OutcomeUnknown).to_owned()
                }
                (true, _) => run_context.language.get_message(SystemMessage::InternalError).to_owned(),
                (false, _) => run_context.language.format_message(
                    partial_message,
                    &[("done", &to_statements(&completed_text)), ("rest", &to_statements(&remaining_text))],
                ),
            };
            Err(RunError::Handoff {
                cause: HandoffCause::Other,
                reason: format!("{reason_prefix}{} {description}", invocation.action),
                customer_message: Some(customer_message),
            })
        };
        match &outcome {
            ActionOutcome::Unknown { reason } => {
                context.ledger.record_unsettled(UnsettledWrite {
                    action: call_trace.action,
                    key: call_trace.key.unwrap_or_default(),
                    payload: call_trace.payload,
                    reason: reason.clone(),
                    at: run_context.now,
                    dedupe_entry: compute_dedupe_entry(&call, run_context.now),
                });
                return build_handoff(format!("may or may not have been made: {reason}"), SystemMessage::PartlyUnknown);
            }
            ActionOutcome::Failed { reason, .. } if !completed_writes.is_empty() => {
                return build_handoff(format!("failed: {reason}"), SystemMessage::PartlyDone);
            }
            ActionOutcome::Failed { error, .. } => {
                let absence = AbsenceReason::Failed(error.clone());
                let payload_hash = hash_payloads(writes);
                self.bind_outcome(invocation, outcome, 0, &run_context)?;
                self.continue_without_write(invocations, absence, payload_hash);
                return Ok(());
            }
            ActionOutcome::Done(_) => {
                context.ledger.record_write(compute_dedupe_entry(&call, run_context.now));
                let completed_text = render_confirmations(&writes[..=completed_writes.len()], graph, &run_context)?;
                let statements = to_statements(&completed_text);
                if !statements.is_empty() {
                    self.journal.last_confirmation = Some(statements);
                }
            }
        }
        let has_more_writes = !later_invocations.is_empty();
        self.bind_outcome(invocation, outcome, self.hash_dependencies(op), &run_context)?;
        if has_more_writes {
            self.advance_to_next_write();
        } else if self.is_checking() {
            self.advance_op();
            self.evidence.invalidate_reads();
        } else {
            self.evidence = Default::default();
            self.advance_op();
            self.checkpoint_journal();
        }
        Ok(())
    }
}

/// Strips the question marks from confirmations, in order to report what was done.
fn to_statements(confirmations: &str) -> String {
    confirmations.lines().map(|line| line.trim_start_matches('¿').trim_end_matches('?')).collect::<Vec<_>>().join("\n")
}

/// Whether the customer has already made one of `writes`. An unsettled write of the same action hands off.
pub(super) fn is_duplicate_write(
    writes: &[PendingWrite],
    graph: &Graph,
    context: &RunContextMut,
) -> Result<bool, RunError> {
    let mut dedupe_keys = Vec::new();
    for write in writes {
        if context.ledger.unsettled().iter().any(|unsettled| unsettled.action == write.action()) {
            let reason = format!("an earlier {} for this customer has not been settled", write.action());
            return Err(RunError::with_message(reason, SystemMessage::StillChecking, &context.base));
        }
        if let Some((dedupe_key, _)) = compute_dedupe_entry(&write.to_action_call(graph)?, context.base.now) {
            if context.ledger.has_completed_write(&dedupe_key, context.base.now) || dedupe_keys.contains(&dedupe_key) {
                return Ok(true);
            }
            dedupe_keys.push(dedupe_key);
        }
    }
    Ok(false)
}
