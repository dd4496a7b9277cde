//! Generates customer answers to open questions, and every possible action outcome and `judge` result.

use tramline_engine::{
    dialogue::{DialogueInput, Effect, ExternalRequest, InboundEnvelope, InboundEvent, SkillEffect},
    interpreter::{OpenQuestion, SkillDenial, add_period},
};
use tramline_types::{
    graph::{ActionCall, ActionOutcome, Node, Version},
    message::{MessageContent, ReplyOption},
    model_call::JudgeResult,
    review::SkillGrant,
    value::{RecordTypes, Value, ValueType, json},
};

use super::{Simulator, ValueSampler};

/// The number of values sampled to find one within a question's bounds, before a bound itself is used.
const MAX_SAMPLE_ATTEMPTS: usize = 4;

/// The reason of every generated action failure. The engine quotes it in handoff reasons.
pub const INJECTED_FAILURE_REASON: &str = "a rehearsed failure";

pub struct InputGenerator<'a> {
    pub sampler: ValueSampler<'a>,
}

pub fn build_tap(option: &ReplyOption) -> MessageContent {
    MessageContent::Tap { id: option.id.clone(), title: Some(option.title.clone()) }
}

impl InputGenerator<'_> {
    /// Generates the result of `effect`. `dispatch` and `intake` calls always return an empty result.
    pub fn respond_to_effect(&mut self, simulator: &Simulator, effect: &Effect) -> DialogueInput {
        self.begin_decision(simulator);
        match effect {
            Effect::Read(call) | Effect::Write { call, .. } => {
                DialogueInput::ActionOutcome(self.generate_outcome(call, simulator))
            }
            Effect::Judge(judge) => {
                let ordinal = self.sampler.rng.draw_below(judge.sentences.len() + 1);
                let is_unknown = self.sampler.rng.draw_one_in(8);
                DialogueInput::JudgeResult(match ordinal {
                    _ if is_unknown => JudgeResult::Unknown,
                    0 => JudgeResult::NoneHolds,
                    _ => JudgeResult::Holds(ordinal - 1),
                })
            }
            Effect::Skill(SkillEffect::Grant(skill)) => DialogueInput::SkillGrant(Ok(SkillGrant {
                skill: skill.clone(),
                incarnation_id: String::new(),
                version: Version(skill.clone()),
                budget: Default::default(),
            })),
            Effect::Skill(SkillEffect::Graph(_)) => {
                DialogueInput::SkillGrant(Err(SkillDenial { reason: "a rehearsal has no staff".into() }))
            }
            Effect::CallModel { .. } => DialogueInput::ModelResult { commands: Vec::new(), intake_result: None },
        }
    }

    /// Generates an answer to the open prompt.
    pub fn generate_reply(&mut self, simulator: &Simulator) -> MessageContent {
        self.begin_decision(simulator);
        let options = &simulator.options[..];
        let rng = &mut self.sampler.rng;
        let candidates = match simulator.get_open_question() {
            Some(question) => {
                let exits_index = options.len().saturating_sub(question.exits.len());
                let (answers, exits) = options.split_at(exits_index);
                match &question.value_type {
                    _ if !exits.is_empty() && rng.draw_one_in(5) => exits,
                    // The Done option follows the other options once one has been selected.
                    None if question.is_multi_select
                        && answers.len() > question.options.len()
                        && !rng.draw_one_in(2) =>
                    {
                        &answers[question.options.len()..]
                    }
                    None | Some(ValueType::YesNo) => answers,
                    Some(value_type) => return self.generate_typed_answer(&question, value_type, simulator),
                }
            }
            // Yes and No are the first two options of a confirmation.
            None if options.len() >= 2 => {
                if rng.draw_one_in(4) {
                    &options[1..2]
                } else {
                    &options[..1]
                }
            }
            None => options,
        };
        match rng.choose_item(candidates) {
            Some(option) => build_tap(option),
            None => MessageContent::Text("there is more to it".into()),
        }
    }

    /// Generates an external event or a timeout instead of a reply. Returns `None` if the customer should reply.
    pub fn generate_timeout_or_event(&mut self, simulator: &mut Simulator) -> Option<Vec<InboundEnvelope>> {
        let conversation = &simulator.conversation;
        let timeout = conversation
            .get_question_timeouts()
            .filter(|timeouts| timeouts.handles_timeout)
            .and_then(|timeouts| timeouts.timeout);
        let run = if simulator.get_current_location().is_none() { conversation.get_waiting_run() } else { None };
        if timeout.is_none() && run.is_none() {
            return None;
        }
        self.begin_decision(simulator);
        let should_time_out = self.sampler.rng.draw_one_in(3);
        let Some(run) = run else {
            if !should_time_out {
                return None;
            }
            simulator.now = add_period(simulator.now, timeout?);
            return Some(Vec::new());
        };
        let wait = run.get_wait_condition()?.clone();
        let graph = run.get_location(&simulator.build_context())?.graph;
        let topic = match wait.event {
            Some(topic) if !should_time_out => topic,
            _ => {
                simulator.now = wait.until;
                return Some(Vec::new());
            }
        };
        let value_type = ValueType::Record(topic.name.clone());
        let data = json::encode_masked_typed(
            &self.sampler.sample_value(&topic.name, &value_type, &graph.types),
            &value_type,
            &graph.types,
        );
        let event = InboundEvent::ExternalRequest {
            recipient: simulator.customer.clone(),
            request: ExternalRequest::Event { topic, data },
        };
        Some(vec![InboundEnvelope { received_at: simulator.now, is_after_replies: true, event }])
    }

    fn begin_decision(&mut self, simulator: &Simulator) {
        self.sampler.rng.begin_decision();
        self.sampler.now = simulator.now;
    }

    fn generate_outcome(&mut self, call: &ActionCall, simulator: &Simulator) -> ActionOutcome {
        let action = &call.action;
        let rng = &mut self.sampler.rng;
        let should_fail = rng.draw_one_in(6);
        let failure_index = rng.draw_below(action.errors.len() + 1 + usize::from(action.as_write().is_some()));
        // The indexes after the declared errors select an outage and, for a write, an unknown outcome.
        let reason = INJECTED_FAILURE_REASON.to_owned();
        if should_fail && failure_index > action.errors.len() {
            return ActionOutcome::Unknown { reason };
        } else if should_fail {
            return ActionOutcome::Failed { error: action.errors.iter().nth(failure_index).cloned(), reason };
        }
        for input in call.inputs.values() {
            self.sampler.record_value(input);
        }
        let location = simulator.get_current_location();
        let op = location.as_ref().and_then(|location| match location.graph.nodes.get(location.node)? {
            Node::Instruction { ops, .. } => ops.get(location.op_index),
            _ => None,
        });
        let name = op.and_then(|op| op.get_assigned_variables().first().copied()).unwrap_or(&action.name);
        ActionOutcome::Done(
            action
                .returns
                .as_ref()
                .map_or(Value::MISSING, |value_type| self.sampler.sample_value(name, value_type, &call.types)),
        )
    }

    fn generate_typed_answer(
        &mut self,
        question: &OpenQuestion,
        value_type: &ValueType,
        simulator: &Simulator,
    ) -> MessageContent {
        let context = simulator.build_context();
        let types = RecordTypes::new();
        let bounds: Vec<Value> = question.bounds.iter().flatten().cloned().collect();
        for bound in &bounds {
            self.sampler.record_value(bound);
        }
        let bound = self.sampler.rng.choose_item(&bounds).cloned();
        let is_allowed =
            |value: &Value| question.validate_answer(value, &context).is_none() && value.as_str() != Some("");
        let samples = std::iter::repeat_with(|| self.sampler.sample_value(&question.variable, value_type, &types));
        match samples.take(MAX_SAMPLE_ATTEMPTS).find(is_allowed).or(bound).unwrap_or(Value::Number(1.into())) {
            Value::File(file) => MessageContent::File { file, caption: None },
            Value::Location(location) => MessageContent::Location(location),
            Value::Secret(secret) => MessageContent::Text(secret.expose_secret().into()),
            Value::Date(date) => MessageContent::Text(date.to_string()),
            Value::Time(time) => MessageContent::Text(time.strftime("%H:%M").to_string()),
            Value::Datetime(timestamp) => MessageContent::Text(
                context.business.zone.to_datetime(timestamp).strftime("%Y-%m-%d %H:%M").to_string(),
            ),
            value => MessageContent::Text(context.build_formatter(&types).format_value(&value).unwrap_or_default()),
        }
    }
}
