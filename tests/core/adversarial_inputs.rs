//! Generates adversarial customer messages, action results and model answers.

use std::{collections::HashMap, sync::Arc};

use fastrand::Rng;
use jiff::SignedDuration;
use tramline_engine::dialogue::{DialogueInput, Effect, InboundEnvelope, InboundEvent};
use tramline_regression::simulator::{InputGenerator, Simulator, build_tap};
use tramline_types::{
    graph::ActionOutcome,
    message::{MessageContent, ReplyOption},
    model_call::{DispatchCommand, DispatchRequest, IntakeResult, IntakeTarget, JudgeResult},
    trace::{AwaitedInput, StaffCommand, TurnEndState},
    value::{RecordTypes, Secret, Value, ValueType},
};

/// The prefix of every generated secret, so that leaks can be detected.
pub const SECRET_PREFIX: &str = "hush9";

const SAMPLE_MESSAGES: &str = "yes|Yes please|no|ok|yes?|yes but make it 3|back|back|change|actually 4|make it tomorrow|stop|\
    cancel|wait|help|repeat|more|done|none of these|I don't know|thanks|hello|sí|1|2|1 and 2|Too big||👍|first thing|\
    second thing|second thing|first thing for 3 people tomorrow|3 and also second thing|first thing and second thing|\
    what does that cost?|it came broken in pieces|the purple one would suit me|I would rather not say|\
    99999999999999999999999999|-1|0|9999-12-31|$5|talk to a person";

pub struct AdversarialGenerator<'a> {
    pub generator: InputGenerator<'a>,
    rng: Rng,
    /// One message in this many, on average, is not a direct answer.
    off_script_interval: u32,
    old_options: Vec<ReplyOption>,
    /// A read usually returns its previous result. Otherwise no write would pass the recheck of its reads.
    cached_reads: HashMap<String, ActionOutcome>,
}

impl<'a> AdversarialGenerator<'a> {
    pub fn new(generator: InputGenerator<'a>, seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        Self {
            generator,
            off_script_interval: rng.u32(2..7),
            rng,
            old_options: Vec::new(),
            cached_reads: HashMap::new(),
        }
    }

    /// Advances the clock and generates the inbound events of one turn.
    pub fn generate_envelopes(&mut self, simulator: &mut Simulator) -> Vec<InboundEnvelope> {
        self.old_options.extend(simulator.options.iter().cloned());
        let delays_seconds = [180, 180, 2_000, 100_000];
        simulator.now += SignedDuration::from_secs(*delays_seconds.get(self.rng.usize(..40)).unwrap_or(&5));
        let build_staff_event = |command| {
            let event = InboundEvent::Staff { performed_by: "staff".into(), command };
            vec![InboundEnvelope { event, ..simulator.build_envelope(MessageContent::Opened) }]
        };
        match (simulator.get_end_state(), simulator.conversation.ledger().unsettled().first()) {
            (TurnEndState::HandedOff, Some(write)) => {
                build_staff_event(StaffCommand::Settle { key: write.key.clone(), is_applied: self.rng.bool() })
            }
            (TurnEndState::HandedOff, _) if self.rng.u8(..8) > 0 => build_staff_event(StaffCommand::Release),
            _ if self.rng.u8(..60) == 0 => Vec::new(),
            _ => {
                let item_count = if self.rng.u8(..8) == 0 { self.rng.usize(2..=3) } else { 1 };
                (0..item_count).map(|index| self.generate_envelope(simulator, index == 0)).collect()
            }
        }
    }

    fn generate_envelope(&mut self, simulator: &Simulator, is_first: bool) -> InboundEnvelope {
        let content = self.generate_content(simulator, is_first);
        InboundEnvelope { is_after_replies: self.rng.u8(..20) > 0, ..simulator.build_envelope(content) }
    }

    fn generate_content(&mut self, simulator: &Simulator, is_first: bool) -> MessageContent {
        let messages: Vec<&str> = SAMPLE_MESSAGES.split('|').collect();
        let message = self.rng.choice(messages).unwrap().to_owned();
        let is_secret = simulator.get_open_question().is_some_and(|question| question.is_secret());
        if self.rng.u32(..self.off_script_interval) > 0 {
            return match simulator.get_end_state() {
                TurnEndState::Waiting { awaited: AwaitedInput::Answer(variable), .. } if is_secret => {
                    MessageContent::Text(if is_first { format!("{SECRET_PREFIX}{variable}") } else { message })
                }
                TurnEndState::Waiting { awaited: AwaitedInput::Confirmation, .. } if self.rng.bool() => {
                    MessageContent::Text("yes".into())
                }
                TurnEndState::Waiting { .. } => self.generator.generate_reply(simulator),
                _ => MessageContent::Text("first thing".into()),
            };
        }
        let option = self.rng.choice(&simulator.options);
        let old_option = self.rng.choice(&self.old_options);
        match (self.rng.u8(..16), option, old_option) {
            (0 | 1, Some(option), _) => build_tap(option),
            (2, Some(option), _) => MessageContent::Text(option.title.clone()),
            (3 | 4, _, Some(old_option)) => build_tap(old_option),
            (5, ..) => MessageContent::Edit(message),
            (6, ..) => {
                let unknown_tap = MessageContent::Tap { id: "template".into(), title: Some(message) };
                let unusual_contents = [
                    MessageContent::Opened,
                    MessageContent::Revoked,
                    MessageContent::Other("sticker".into()),
                    unknown_tap,
                ];
                self.rng.choice(unusual_contents).unwrap()
            }
            (7, ..) if self.rng.bool() => MessageContent::Notice("reaction".into()),
            _ => MessageContent::Text(message),
        }
    }

    pub fn respond_to_effect(&mut self, simulator: &Simulator, effect: &Effect) -> DialogueInput {
        match effect {
            Effect::Write { is_guarded: true, .. } if self.rng.u8(..10) == 0 => {
                DialogueInput::Preempted(vec![self.generate_envelope(simulator, false)])
            }
            Effect::Read(call) => {
                let cache_key = format!("{} {:?}", call.action.name, call.inputs);
                if !self.cached_reads.contains_key(&cache_key) || self.rng.u8(..4) == 0 {
                    let DialogueInput::ActionOutcome(mut outcome) = self.generator.respond_to_effect(simulator, effect)
                    else {
                        unreachable!()
                    };
                    if let ActionOutcome::Done(value) = &mut outcome {
                        self.mutate_result(value);
                    }
                    self.cached_reads.insert(cache_key.clone(), outcome);
                }
                DialogueInput::ActionOutcome(self.cached_reads[&cache_key].clone())
            }
            Effect::Judge(_) if self.rng.u8(..10) == 0 => {
                DialogueInput::JudgeResult(JudgeResult::Holds(self.rng.usize(..5)))
            }
            Effect::CallModel { dispatch, intake } => {
                let item_count = self.rng.usize(..3);
                let commands = match dispatch {
                    Some(request) => (0..item_count).map(|_| self.generate_command(request)).collect(),
                    None => Vec::new(),
                };
                DialogueInput::ModelResult {
                    commands,
                    intake_result: intake.as_ref().and_then(|request| self.generate_intake_result(&request.expected)),
                }
            }
            _ => self.generator.respond_to_effect(simulator, effect),
        }
    }

    /// Gives secrets `SECRET_PREFIX` so that leaks can be detected, and occasionally substitutes a word that the
    /// catalog does not declare.
    fn mutate_result(&mut self, value: &mut Value) {
        match value {
            Value::Secret(secret) => *secret = Secret::new(format!("{SECRET_PREFIX}held")),
            Value::Text(word) if word == "shipped" && self.rng.u8(..20) == 0 => {
                *value = Value::Undeclared("lost".into())
            }
            Value::Record(record) => {
                for field in Arc::make_mut(&mut record.fields).values_mut() {
                    self.mutate_result(field);
                }
            }
            Value::List(items) => {
                for item in items {
                    self.mutate_result(item);
                }
            }
            _ => {}
        }
    }

    fn generate_command(&mut self, request: &DispatchRequest) -> DispatchCommand {
        use DispatchCommand::*;
        let mut choose_name = || self.rng.choice(["first", "other", "helper", "nothing"]).unwrap().to_owned();
        let start = Start(choose_name());
        let ambiguous = Ambiguous(vec![choose_name(), choose_name()]);
        let change = Change(self.rng.choice(&request.answers).map_or("nothing".into(), |(name, _)| name.clone()));
        let simple_commands =
            [Answer, Answer, Answer, Stop, Back, Repeat, Wait, Options, Refuse, Chitchat, OutOfScope, Handoff];
        self.rng.choice([&simple_commands[..], &[start, ambiguous, change.clone(), change]].concat()).unwrap()
    }

    fn generate_intake_result(&mut self, target: &IntakeTarget) -> Option<IntakeResult> {
        let value_type = match (target, self.rng.u8(..6)) {
            (_, 0) => return None,
            (_, 1) => self.rng.choice([ValueType::YesNo, ValueType::Number, ValueType::Text, ValueType::Date])?,
            (IntakeTarget::Value(value_type), _) => value_type.clone(),
            (IntakeTarget::Pick { titles, .. }, _) => {
                let item_count = self.rng.usize(..3);
                return Some(IntakeResult::Picks((0..item_count).map(|_| self.rng.usize(..=titles.len())).collect()));
            }
        };
        Some(IntakeResult::Value(self.generator.sampler.sample_value("", &value_type, &RecordTypes::new())))
    }
}
