//! Executes a skill run that is not part of a procedure: performs the interpreter's effects until the run parks or
//! ends.

use std::time::Duration;

use tramline_engine::interpreter::{self, Ledger, Run, RunContext, RunContextMut, RunEffect, RunError, TurnOutput};
use tramline_ports::ActionExecutor;
use tramline_skills::TrustStage;
use tramline_store::ConversationId;
use tramline_types::{
    graph::{ActionCall, ActionOutcome},
    message::Customer,
    review::Review,
    trace::{
        RunEndReason, TraceEvent,
        skill::{SkillDiagnostic, SkillDiagnosticCode, SkillEndReason, StaffActionCall, StaffActionOutcome},
    },
};

use super::ConversationPort;
use crate::{
    RuntimeError,
    lease::{LEASE_RENEWAL_INTERVAL, RenewLease, await_with_renewal, compute_lease_expiry},
    skill::{
        SkillLibrary, SkillTrigger,
        runs::{LoadedSkillRun, ONCE_WRITES_COLLECTION, PersistedSkillRun},
    },
};

/// The most times that a run replays because a value that it read changed before its write.
const MAX_REPLAYS: usize = 3;

pub(super) struct SkillWorker<'s> {
    library: &'s SkillLibrary,
    action_executor: &'s dyn ActionExecutor,
    conversations: &'s dyn ConversationPort,
    loaded_run: LoadedSkillRun,
    run: Run,
    ledger: Ledger,
    customer: Customer,
    output: TurnOutput,
}

impl RenewLease for &mut SkillWorker<'_> {
    fn get_renewal_delay(&self) -> Duration {
        LEASE_RENEWAL_INTERVAL
    }

    async fn renew_lease(&mut self) -> Result<(), RuntimeError> {
        self.save_and_renew_lease().await
    }
}

impl<'s> SkillWorker<'s> {
    pub fn new(
        library: &'s SkillLibrary,
        action_executor: &'s dyn ActionExecutor,
        conversations: &'s dyn ConversationPort,
        loaded_run: LoadedSkillRun,
        run: Run,
        ledger: Ledger,
    ) -> Self {
        Self {
            library,
            action_executor,
            conversations,
            loaded_run,
            run,
            ledger,
            customer: Customer::default(),
            output: TurnOutput::default(),
        }
    }

    pub async fn run_until_stopped(mut self, review: Option<Review>) -> Result<PersistedSkillRun, RuntimeError> {
        if let Some(id) = &self.loaded_run.record.conversation {
            (self.customer, self.ledger) = match self.conversations.load_customer(id).await {
                Err(RuntimeError::NotFound(error)) => return self.cancel_run(error.to_string()).await,
                result => result?,
            };
        }
        let mut step_result = match review {
            Some(review) => self.call_interpreter(|run, context| run.apply_review(review, context)),
            None => Ok(()),
        };
        let mut may_have_been_sent = self.run.is_writing();
        let mut stage = None;
        loop {
            // A write that may have been sent is completed first, even if the skill has since been retired or become
            // invalid.
            if stage.is_none()
                && !may_have_been_sent
                && let Some(skill_state) = self.run.get_skill_state()
            {
                stage = match self.library.get_run_stage(skill_state).await? {
                    Ok(stage) => Some(stage),
                    Err(end_reason) => return self.end_run(end_reason).await,
                };
            }
            if let Some(skill_state) = self.run.get_skill_state_mut() {
                skill_state.is_supervised = stage.is_none_or(|stage| stage <= TrustStage::Learning);
            }
            if self.count_replays() > MAX_REPLAYS {
                return self.end_stuck_run("what it reads keeps changing".into()).await;
            }
            let outcome = match step_result.and_then(|()| self.call_interpreter(Run::advance_for_staff)) {
                Ok(RunEffect::Read(call)) => {
                    self.save_and_renew_lease().await?;
                    let read = self.action_executor.execute(&call);
                    await_with_renewal(&mut self, read).await?
                }
                Ok(RunEffect::Write(call)) => {
                    match self.execute_write(&call, std::mem::take(&mut may_have_been_sent)).await? {
                        Ok(outcome) => outcome,
                        Err(end_reason) => return self.end_run(end_reason).await,
                    }
                }
                Ok(RunEffect::AwaitCustomer) => {
                    self.sync_record();
                    return self.library.run_repository().park_run(self.loaded_run).await;
                }
                Ok(RunEffect::Ended(RunEndReason::AlreadyDone)) => {
                    return self.end_run(SkillEndReason::AlreadyDone).await;
                }
                Ok(_) => {
                    let reason = self.output.format_policy_refusal();
                    return self.cancel_run(reason).await;
                }
                Err(RunError::Handoff { reason, .. }) => return self.cancel_run(reason).await,
                Err(error) => return self.end_stuck_run(error.to_string()).await,
            };
            step_result = self.call_interpreter(|run, context| run.apply_outcome(outcome, context));
        }
    }

    fn count_replays(&self) -> usize {
        self.output.events.iter().filter(|event| matches!(event, TraceEvent::Replayed { .. })).count()
    }

    fn call_interpreter<T>(
        &mut self,
        operation: impl FnOnce(&mut Run, &mut RunContextMut) -> Result<T, RunError>,
    ) -> Result<T, RunError> {
        let business = self.library.business();
        let context = RunContext {
            business,
            language: business.languages.get(None),
            graphs: self.library.catalog().graph_cache(),
            customer: &self.customer,
            now: self.library.now(),
        };
        operation(
            &mut self.run,
            &mut RunContextMut { base: context, ledger: &mut self.ledger, output: &mut self.output },
        )
    }

    /// Copies the run's state into its record. A customer's ledger stays in their conversation.
    fn sync_record(&mut self) {
        let record = &mut self.loaded_run.record;
        let final_report = self.output.events.iter().rev().find_map(TraceEvent::as_skill_report).cloned();
        if let Some(report) = final_report.or_else(|| self.run.build_skill_report()) {
            record.report = report;
        }
        let ledger = if record.conversation.is_some() { Ledger::default() } else { self.ledger.clone() };
        record.interpreter_state = Some((self.run.clone(), ledger));
    }

    async fn save_and_renew_lease(&mut self) -> Result<(), RuntimeError> {
        self.sync_record();
        self.loaded_run.record.lease_expires_at = Some(compute_lease_expiry(self.library.now()));
        self.library.run_repository().save(&mut self.loaded_run).await
    }

    /// `default_end_reason` is used if the interpreter has not reported an end reason.
    async fn end_run(mut self, default_end_reason: SkillEndReason) -> Result<PersistedSkillRun, RuntimeError> {
        self.sync_record();
        let end_reason = self.loaded_run.record.report.end_reason.take().unwrap_or(default_end_reason);
        self.library.run_repository().end_run(self.loaded_run, end_reason, self.library.now()).await
    }

    async fn cancel_run(self, reason: String) -> Result<PersistedSkillRun, RuntimeError> {
        self.end_run(SkillEndReason::Cancelled { reason }).await
    }

    async fn end_stuck_run(self, message: String) -> Result<PersistedSkillRun, RuntimeError> {
        self.end_run(SkillEndReason::Error(SkillDiagnostic::new(SkillDiagnosticCode::Stuck, None, message))).await
    }

    /// The intent is stored before the call, so that a crash can never cause a second call.
    async fn execute_write(
        &mut self,
        call: &ActionCall,
        may_have_been_sent: bool,
    ) -> Result<Result<ActionOutcome, SkillEndReason>, RuntimeError> {
        self.save_and_renew_lease().await?;
        let key = call.key.clone().unwrap_or_default();
        if let Some(conversation) = self.loaded_run.record.conversation.clone() {
            return self.execute_write_in_conversation(conversation, call, key).await;
        }
        let once_key = interpreter::compute_once_per_key(call);
        if let Some(dedupe_key) = &once_key
            && self.library.store().put_if_absent(ONCE_WRITES_COLLECTION, dedupe_key, &key).await? != key
        {
            return Ok(Err(SkillEndReason::AlreadyDone));
        }
        let write =
            if may_have_been_sent { self.action_executor.resume(call) } else { self.action_executor.execute(call) };
        let outcome = await_with_renewal(&mut *self, write).await?;
        match (&outcome, once_key) {
            (ActionOutcome::Failed { .. }, Some(dedupe_key)) => {
                self.library.store().delete(ONCE_WRITES_COLLECTION, &dedupe_key).await?
            }
            (ActionOutcome::Unknown { .. }, dedupe_key) => self.loaded_run.record.unsettled_key = dedupe_key,
            _ => {}
        }
        Ok(Ok(outcome))
    }

    /// The conversation deduplicates by `request_id`, so a retry after a crash only fetches the outcome.
    async fn execute_write_in_conversation(
        &mut self,
        conversation: ConversationId,
        call: &ActionCall,
        request_id: String,
    ) -> Result<Result<ActionOutcome, SkillEndReason>, RuntimeError> {
        let record = &self.loaded_run.record;
        let action_call = StaffActionCall {
            request_id,
            performed_by: if let SkillTrigger::Person { started_by } = &record.trigger {
                started_by.clone()
            } else {
                "an event".into()
            },
            skill: Some(record.report.state.skill.clone()),
            tool: call.action.name.clone(),
            args: call.action.encode_arguments(&call.inputs, &call.types),
        };
        let business = self.library.business();
        let write = self.conversations.run_staff_action(&conversation, action_call, call.inputs.clone());
        Ok(match await_with_renewal(self, write).await?? {
            StaffActionOutcome::Done { result } => Ok(call.decode_outcome(&result, &business.currency, &business.zone)),
            StaffActionOutcome::Failed { reason } => Ok(ActionOutcome::Failed { error: None, reason }),
            StaffActionOutcome::Unknown { reason } => Ok(ActionOutcome::Unknown { reason }),
            StaffActionOutcome::AlreadyDone => Err(SkillEndReason::AlreadyDone),
            StaffActionOutcome::Refused { reason } => Err(SkillEndReason::Cancelled { reason }),
        })
    }
}
