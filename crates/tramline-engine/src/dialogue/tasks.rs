//! The task stack of a conversation: starting, advancing, suspending, resuming and ending runs.

use serde::{Deserialize, Serialize};
use tramline_types::{
    graph::{ActionOutcome, Graph},
    language::SystemMessage,
    model_call::JudgeResult,
    trace::{AnswerMethod, RepairKind, RunEndReason, TraceEvent},
    value::{Fields, Value},
};

use super::{
    DialogueResult, Effect, SkillEffect, TurnProcessor, background_task::BackgroundTaskState, is_default,
    prompt_state::BuiltinPrompt, volunteered::VolunteeredText,
};
use crate::interpreter::{OpenQuestion, PauseState, Run, RunEffect, RunError};

/// More tasks than a customer can keep track of. The oldest task is dropped when the limit is exceeded.
const MAX_TASKS: usize = 5;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct RunTask {
    pub run: Run,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub volunteered: Option<VolunteeredText>,
    #[serde(rename = "standing", default, skip_serializing_if = "is_default")]
    pub status: TaskStatus,
    #[serde(rename = "unattended", default, skip_serializing_if = "is_default")]
    pub background: BackgroundTaskState,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum TaskStatus {
    #[default]
    Running,
    Unstarted,
    Suspended,
    /// Suspended while another run made a write, so its reads may be stale.
    #[serde(rename = "outdated")]
    Stale,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct ProcedureRequest {
    pub procedure: String,
    /// The remainder of the message that requested the procedure.
    #[serde(rename = "said")]
    pub text: String,
}

impl RunTask {
    fn new(run: Run) -> Self {
        Self { run, volunteered: None, status: TaskStatus::Unstarted, background: BackgroundTaskState::default() }
    }
}

impl TurnProcessor<'_> {
    /// Advances the tasks until they need an effect or customer input.
    pub(super) fn advance_tasks(&mut self) -> DialogueResult<Option<Effect>> {
        while !self.state.prompt_state.has_builtin_prompt()
            && self.state.pending_model_call.is_none()
            && !self.state.tasks.is_empty()
        {
            let is_inactive = self.state.tasks.last().is_some_and(|task| task.status != TaskStatus::Running);
            if (is_inactive && !self.state.requests.is_empty()) || self.has_left_background() {
                break;
            }
            self.activate_top_task()?;
            match self.advance_run()? {
                RunEffect::Read(call) => return Ok(Some(Effect::Read(call))),
                RunEffect::Write(call) => {
                    let is_guarded = self.state.get_active_run().is_some_and(Run::is_about_to_write);
                    if is_guarded && !self.state.queue.is_empty() {
                        self.handle_preemption(Vec::new())?;
                        continue;
                    }
                    return Ok(Some(Effect::Write { call, is_guarded }));
                }
                RunEffect::Judge(request) if self.try_consume_model_quota(1) => {
                    return Ok(Some(Effect::Judge(request)));
                }
                RunEffect::Judge(_) => {
                    self.with_active_run(|run, run_context| run.apply_judge_result(JudgeResult::Unknown, run_context))?
                }
                RunEffect::Skill(name) => return Ok(Some(Effect::Skill(SkillEffect::Grant(name)))),
                RunEffect::Ended(end_reason) => self.end_task(end_reason),
                RunEffect::Wait => self.begin_wait()?,
                RunEffect::Schedule(scheduled_run) => {
                    self.schedule_run(scheduled_run, self.get_active_run_id().as_deref())
                }
                RunEffect::Unschedule(key) => self.unschedule_run(&key, self.get_active_run_id().as_deref()),
                RunEffect::AwaitCustomer if self.is_in_background() => self.move_to_foreground(),
                RunEffect::AwaitCustomer => {
                    self.sync_prompt_state();
                    if self.state.get_active_run().is_some_and(|run| *run.pause() == PauseState::Phone)
                        && !self.context.channel.can_share_phone
                    {
                        return Err(RunError::NoPhone);
                    }
                    if !self.apply_volunteered_text()? {
                        break;
                    }
                }
            }
        }
        Ok(None)
    }

    fn get_active_run_id(&self) -> Option<String> {
        self.state.get_active_run().map(|run| run.id().to_owned())
    }

    /// Starts or resumes the task on top of the stack.
    fn activate_top_task(&mut self) -> DialogueResult {
        let Some(task) = self.state.tasks.last_mut() else { return Ok(()) };
        let (procedure, version) = match std::mem::take(&mut task.status) {
            TaskStatus::Running => return Ok(()),
            TaskStatus::Unstarted => (task.run.procedure.clone(), task.run.version.clone()),
            status => {
                let title = self
                    .with_active_run(|run, run_context| Ok(run_context.base.get_graph(&run.version)?.title.clone()))?;
                self.record_repair(RepairKind::Resumed);
                self.push_system_message_with_values(SystemMessage::Resuming, &[("procedure", &title)]);
                self.repeat_prompt();
                if status == TaskStatus::Stale {
                    self.replay_active_run();
                }
                return Ok(());
            }
        };
        self.output.record_event(TraceEvent::Started { procedure, version });
        Ok(())
    }

    pub(super) fn enqueue_request(&mut self, procedure: String, text: String) {
        if self.state.requests.len() < MAX_TASKS
            && self.state.requests.iter().all(|request| request.procedure != procedure)
        {
            self.state.requests.push(ProcedureRequest { procedure, text });
            // A knowledge section asks no questions, so it is ordered before procedures that may.
            self.state.requests.sort_by_key(|request| !request.procedure.starts_with(Graph::KNOWLEDGE_PREFIX));
        }
        self.state.misunderstanding_count = 0;
    }

    /// Pushes the requests onto the stack, the earliest on top. A request for a procedure that is already running
    /// resumes that run.
    pub(super) fn start_requests(&mut self) {
        let active_run_id = self.get_active_run_id();
        for ProcedureRequest { procedure, text } in std::mem::take(&mut self.state.requests).into_iter().rev() {
            let existing_index = self.state.tasks.iter().position(|task| task.run.procedure == procedure);
            let mut task = match (existing_index, self.context.live_procedures.find_offered(&procedure)) {
                (Some(index), _) => self.state.tasks.remove(index),
                (None, Some(offered_procedure)) => {
                    let run = Run::new(
                        self.generate_run_id(),
                        &offered_procedure.graph,
                        offered_procedure.version.clone(),
                        Fields::new(),
                    );
                    RunTask::new(run)
                }
                (None, None) => continue,
            };
            if tramline_nlu::has_content(&text) {
                task.run.record_message(&text);
                task.volunteered = VolunteeredText::new(&text, 2);
            }
            self.state.tasks.push(task);
        }
        let excess_count = self.state.tasks.len().saturating_sub(MAX_TASKS);
        self.drop_tasks(RunEndReason::Abandoned, |index, _| index < excess_count);
        let is_active_unchanged = self.state.get_active_run().map(Run::id) == active_run_id.as_deref();
        for task in &mut self.state.tasks {
            if task.status == TaskStatus::Running && !is_active_unchanged {
                task.status = TaskStatus::Suspended;
            }
        }
        self.state.prompt_state.close_builtin_prompt();
        self.repeat_prompt();
    }

    pub(super) fn generate_run_id(&mut self) -> String {
        self.context.seed = self.context.seed.wrapping_add(1);
        format!("{:032x}", self.context.seed)
    }

    /// Starts a run that the customer did not request in this conversation, and suspends the active run.
    pub(super) fn push_run(&mut self, run: Run) {
        for task in self.state.tasks.iter_mut().filter(|task| task.status == TaskStatus::Running) {
            task.status = TaskStatus::Suspended;
        }
        self.state.tasks.push(RunTask::new(run));
    }

    pub(super) fn apply_outcome(&mut self, outcome: ActionOutcome) -> DialogueResult {
        if self.state.is_writing() {
            for task in self.state.tasks.iter_mut().filter(|task| task.status == TaskStatus::Suspended) {
                task.status = TaskStatus::Stale;
            }
        }
        if self.state.staff_actions.get_run().is_some() {
            self.apply_staff_action_outcome(outcome);
            return Ok(());
        }
        self.with_active_run(|run, run_context| run.apply_outcome(outcome, run_context))
    }

    pub(super) fn end_task(&mut self, end_reason: RunEndReason) {
        let is_in_background = self.is_in_background();
        let Some(RunTask { mut run, .. }) = self.state.tasks.pop() else { return };
        run.abort_open_checks(self.output);
        if is_in_background {
            return self.output.record_event(TraceEvent::Ended { procedure: run.procedure, end_reason });
        }
        self.state.last_write =
            run.get_last_confirmation().map(|confirmation| (confirmation.to_owned(), self.context.now));
        self.state.prompt_state.reset();
        self.output.record_event(TraceEvent::Ended { procedure: run.procedure, end_reason });
        match end_reason {
            RunEndReason::Declined => self.push_system_message(SystemMessage::Declined),
            RunEndReason::Stopped => self.push_system_message(SystemMessage::Stopped),
            RunEndReason::AlreadyDone => {
                self.push_system_message(SystemMessage::AlreadyDone);
                self.open_builtin_prompt(BuiltinPrompt::OfferHandoff);
            }
            RunEndReason::Completed if self.output.lines.is_empty() => {
                self.push_system_message(SystemMessage::Finished)
            }
            RunEndReason::Refused if self.output.lines.is_empty() => {
                self.push_system_message(SystemMessage::OutOfScope)
            }
            _ => {}
        }
    }

    pub(super) fn drop_tasks(&mut self, end_reason: RunEndReason, should_drop: impl Fn(usize, &RunTask) -> bool) {
        if matches!(end_reason, RunEndReason::Abandoned | RunEndReason::HandedOff | RunEndReason::Withdrawn) {
            self.expect_late_secret();
        }
        for (index, mut task) in std::mem::take(&mut self.state.tasks).into_iter().enumerate() {
            if !should_drop(index, &task) {
                self.state.tasks.push(task);
            } else if task.status != TaskStatus::Unstarted {
                task.run.abort_open_checks(self.output);
                self.output.record_event(TraceEvent::Ended { procedure: task.run.procedure, end_reason });
            }
        }
    }

    pub(super) fn get_open_question(&self) -> DialogueResult<Option<OpenQuestion>> {
        self.state.get_active_run().map_or(Ok(None), |run| run.get_open_question(&self.build_run_context()))
    }

    /// Applies `value` to the open question, or tells the customer why it is invalid. Returns whether it was accepted.
    pub(super) fn apply_answer(
        &mut self,
        question: &OpenQuestion,
        value: Value,
        method: AnswerMethod,
    ) -> DialogueResult<bool> {
        self.state.misunderstanding_count = 0;
        if let Some(validation_message) = question.validate_answer(&value, &self.build_run_context()) {
            self.record_repair(RepairKind::OutOfBounds);
            // Before the question has been sent, "it has to be at least 1" would have no context.
            if method != AnswerMethod::Volunteered || self.state.prompt_state.is_sent() {
                self.output.push_text(validation_message);
            }
            self.repeat_prompt();
            return Ok(false);
        }
        self.with_active_run(|run, run_context| run.apply_answer(question, value, method, run_context)).map(|()| true)
    }
}
