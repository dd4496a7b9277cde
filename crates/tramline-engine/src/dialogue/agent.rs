//! Handles an external agent's operations in a conversation. The agent's run is an ordinary task, so it shares the
//! customer's ledger and the rules for confirmations, secrets, handoffs and timeouts.

use tramline_types::{
    message::{Message, MessageContent},
    trace::{AnswerMethod, AwaitedInput, RunEndReason},
    value::{Secret, ValueType},
};

use super::{Conversation, DialogueResult, InboundEnvelope, TurnProcessor, build_run_context, option_id};
use crate::{
    agent::{
        AgentDirective, AgentGoal, AgentOperation, AgentRequest, AgentResponse, AgentStatus, CustomerPromptRef,
        ExpectedOperation, PromptInputKind,
    },
    interpreter::{Run, RunContext, RunEffect, RunError, TurnOutput},
};

impl Conversation {
    /// Builds the response for the agent from the current state.
    pub fn build_agent_response(&self, run_context: &RunContext) -> Result<AgentResponse, RunError> {
        let mut response =
            self.agent.build_response(&self.get_expected_operation(run_context)?, self.get_agent_run(), run_context)?;
        response.customer_prompt = self.get_customer_prompt(run_context);
        if self.handoff.is_some() {
            response.status = AgentStatus::HandedOff;
        }
        Ok(response)
    }

    fn get_agent_run(&self) -> Option<&Run> {
        self.iter_runs().find(|run| self.agent.owns_run(run))
    }

    /// Whether the active run belongs to the agent. A customer message can push another run on top of it.
    pub(super) fn is_agent_run(&self) -> bool {
        self.get_active_run().is_some_and(|run| self.agent.owns_run(run))
    }

    fn get_expected_operation(&self, run_context: &RunContext) -> Result<ExpectedOperation, RunError> {
        let is_suspended = self.get_agent_run().is_some() && !self.is_agent_run();
        if self.handoff.is_some() || is_suspended {
            Ok(ExpectedOperation::Wait)
        } else {
            self.agent.get_expected_operation(self.get_agent_run(), run_context)
        }
    }

    /// Returns the open prompt of the agent's run, if only the customer may answer it.
    fn get_customer_prompt(&self, run_context: &RunContext) -> Option<CustomerPromptRef> {
        let run = self.get_active_run()?;
        if !self.is_agent_run() || !matches!(self.get_expected_operation(run_context), Ok(ExpectedOperation::Wait)) {
            return None;
        }
        let awaited = run.get_pause_point(run_context)?.awaited;
        let value_type = run.get_open_question(run_context).ok()?.and_then(|question| question.value_type);
        let input_kind = match (awaited, value_type) {
            (_, Some(ValueType::Secret)) if !self.prompt_state.has_builtin_prompt() => PromptInputKind::Secret,
            (AwaitedInput::Confirmation, _) | (AwaitedInput::Answer(_), None | Some(ValueType::YesNo)) => {
                PromptInputKind::Choice
            }
            (AwaitedInput::Answer(_) | AwaitedInput::Detail, _) if self.prompt_state.has_builtin_prompt() => {
                PromptInputKind::Choice
            }
            (AwaitedInput::Answer(_) | AwaitedInput::Detail, _) => PromptInputKind::Text,
            _ => return None,
        };
        Some(CustomerPromptRef { question_id: option_id::build_question_id(run), input_kind })
    }

    /// Passes to the agent state the events and lines appended to `output` from `event_offset` and `line_offset`
    /// onward.
    pub(super) fn report_to_agent(&mut self, output: &TurnOutput, event_offset: usize, line_offset: usize) {
        if self.agent.has_run() {
            let events = output.events.get(event_offset..).unwrap_or_default();
            let lines = output.lines.get(line_offset..).unwrap_or_default();
            self.agent.record_output(events, lines, self.get_agent_run().is_some());
            if self.scheduler.parked.iter().any(|parked| self.agent.owns_run(&parked.task.run)) {
                self.agent.detach_run();
            }
        }
    }
}

impl TurnProcessor<'_> {
    /// Advances the active run until it blocks. An agent's run also blocks before the agent's next operation.
    pub(super) fn advance_run(&mut self) -> DialogueResult<RunEffect> {
        if !self.state.is_agent_run() {
            return self.with_active_run(|run, run_context| run.advance(run_context));
        }
        let mut agent = std::mem::take(&mut self.state.agent);
        let effect = self.with_active_run(|run, run_context| agent.advance_run(run, run_context));
        self.state.agent = agent;
        effect
    }

    pub(super) fn handle_agent_request(
        &mut self,
        AgentRequest { customer, mut operation }: AgentRequest,
        envelope: &InboundEnvelope,
    ) -> DialogueResult {
        self.update_customer(&customer);
        if self.state.agent.is_show_request(&operation, self.state.get_agent_run()) {
            self.state.agent.clear_deviation();
            self.resend_agent_prompt();
            return Ok(());
        }
        self.state.active_at = envelope.received_at;
        match &mut operation {
            AgentOperation::Reply { question_id, content } => {
                return self.handle_customer_reply(question_id, content.take(), envelope);
            }
            // The agent may have asked the customer for the secret, so `reason` may contain it.
            AgentOperation::Fail { reason, .. }
                if self.state.get_agent_run().is_some_and(|run| run.is_awaiting_secret(&self.build_run_context())) =>
            {
                *reason = Secret::MASK.into();
            }
            _ => {}
        }
        let expected = self.state.get_expected_operation(&self.build_run_context())?;
        let run_context = build_run_context(&self.state.customer, self.get_language(), &self.context);
        let Some(directive) = self.state.agent.apply_operation(operation, expected, &run_context, self.output) else {
            return Ok(());
        };
        match directive {
            AgentDirective::Stop { run_id, handoff } => return self.stop_goal(run_id, handoff),
            AgentDirective::Start { goal, should_release_action } => self.start_goal(goal, should_release_action)?,
            AgentDirective::Answer(question, value) => {
                self.apply_answer(&question, value, AnswerMethod::Model)?;
            }
            AgentDirective::Branch(judge_result) => {
                self.with_active_run(|run, run_context| run.apply_judge_result(judge_result, run_context))?
            }
            AgentDirective::Continue => {}
        }
        self.resend_agent_prompt();
        Ok(())
    }

    fn resend_agent_prompt(&mut self) {
        if self.state.is_agent_run() {
            self.state.prompt_state.close_builtin_prompt();
            self.mark_prompt_for_resend();
        }
    }

    /// A reply to a prompt that is no longer open is discarded without being parsed, since it may be a secret.
    fn handle_customer_reply(
        &mut self,
        question_id: &str,
        content: Option<MessageContent>,
        envelope: &InboundEnvelope,
    ) -> DialogueResult {
        let is_open = self
            .state
            .get_customer_prompt(&self.build_run_context())
            .is_some_and(|customer_prompt| customer_prompt.question_id == question_id);
        self.state.agent.clear_messages();
        match content {
            Some(content) if is_open => {
                self.handle_message(&Message { from: self.state.customer.clone(), sent_at: None, content }, envelope)
            }
            None if is_open && self.is_confirming() => {
                self.resend_agent_prompt();
                self.handle_no()
            }
            _ => {
                self.resend_agent_prompt();
                Ok(())
            }
        }
    }

    fn start_goal(&mut self, goal: AgentGoal, should_release_action: bool) -> DialogueResult {
        let graph = self.build_run_context().get_graph(&goal.version)?;
        let run = Run::new(self.generate_run_id(), &graph, goal.version, goal.inputs);
        self.state.agent.begin_run(&run, should_release_action);
        self.push_run(run);
        Ok(())
    }

    fn stop_goal(&mut self, run_id: Option<String>, handoff: Option<String>) -> DialogueResult {
        if let Some(reason) = handoff
            && self.state.handoff.is_none()
        {
            return Err(RunError::without_message(reason));
        }
        self.drop_tasks(RunEndReason::Stopped, |_, task| Some(task.run.id()) == run_id.as_deref());
        Ok(())
    }
}
