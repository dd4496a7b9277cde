//! Property tests: invariants of every conversation on every document that compiles.

use std::{collections::BTreeMap, fmt::Write};

use tramline_engine::{
    dialogue::{ChannelCapabilities, Effect, InboundEnvelope, InboundEvent},
    interpreter::{HandoffCause, OpenQuestion, TurnOutput},
};
use tramline_regression::simulator::{
    ConstantPool, InputGenerator, InvariantChecker, InvariantViolation, RecordingRng, Simulator, SimulatorGraphs,
    ValueSampler,
};
use tramline_types::{
    business::{BusinessProfile, Limits},
    language::LanguageRegistry,
    message::{Customer, MessageContent},
    trace::{AnswerMethod, AwaitedInput, TraceEvent, TurnEndState},
    value::json,
};

use crate::{
    adversarial_inputs::{AdversarialGenerator, SECRET_PREFIX},
    document_generator::{self, has_warnings},
    get_seed_range,
};

const CONVERSATIONS_PER_SEED: u64 = 4;
const TURNS_PER_CONVERSATION: usize = 30;
/// The reason of the `/handoff` that `grammar.txt` puts in branches that must be unreachable.
const UNREACHABLE_BRANCH_REASON: &str = "NEVER OFFERED";

type PropertyStats = BTreeMap<String, usize>;

struct PropertyRun<'a> {
    graphs: &'a SimulatorGraphs<'a>,
    constants: &'a ConstantPool,
    /// Whether a `HandoffCause::MissingValue` is expected. The compiler warns wherever one can occur, except for an
    /// index past the end of a list.
    allows_missing_values: bool,
    seed: u64,
}

fn reload_state(simulator: &mut Simulator) {
    simulator.conversation = serde_json::from_str(&serde_json::to_string(&simulator.conversation).unwrap()).unwrap();
}

#[derive(Debug, thiserror::Error)]
enum PropertyViolation {
    #[error("{0}")]
    Invariant(InvariantViolation),
    #[error("a secret leaked into the output")]
    SecretLeaked,
    #[error("a used secret was not erased from the state")]
    SecretNotErased,
    #[error("unexpected handoff: {reason}")]
    UnexpectedHandoff { reason: String },
    #[error("a value was picked that was not offered")]
    PickNotOffered,
    #[error("reloading the state changed the conversation")]
    ReloadDiverged,
}

impl PropertyRun<'_> {
    /// Runs the conversation with and without reloading its state, and checks that both runs produce the same `log`.
    fn check_conversation(&self, log: &mut String, stats: &mut PropertyStats) -> Result<(), PropertyViolation> {
        self.run_conversation(false, log, stats)?;
        let mut reloaded_log = String::new();
        self.run_conversation(true, &mut reloaded_log, &mut PropertyStats::new())?;
        if *log == reloaded_log { Ok(()) } else { Err(PropertyViolation::ReloadDiverged) }
    }

    /// Runs one conversation, writing its effects, events and replies to `log`.
    fn run_conversation(
        &self,
        should_reload: bool,
        log: &mut String,
        stats: &mut PropertyStats,
    ) -> Result<(), PropertyViolation> {
        let now = "2030-06-12T10:00:00Z".parse().unwrap();
        let sampler = ValueSampler::new(self.graphs.business, self.constants, RecordingRng::from_seed(self.seed), now);
        let mut generator = AdversarialGenerator::new(InputGenerator { sampler }, self.seed);
        let mut checker = InvariantChecker::default();
        let mut rng = fastrand::Rng::with_seed(!self.seed);
        let phone = (rng.u8(..30) > 0).then(|| "+447400100200".into());
        let mut simulator = Simulator::new(self.graphs, Customer { id: Some("c".into()), phone, name: None }, now);
        simulator.has_model = rng.u8(..4) > 0;
        simulator.channel = ChannelCapabilities {
            max_options: rng.choice([4, 10, usize::MAX]).unwrap(),
            can_share_phone: rng.bool(),
            has_service_window: false,
        };
        for _ in 0..TURNS_PER_CONVERSATION {
            let envelopes = generator.generate_envelopes(&mut simulator);
            let single_message = match &envelopes[..] {
                [InboundEnvelope { event: InboundEvent::Message(message), .. }] => Some(message.content.clone()),
                _ => None,
            };
            let question = simulator.get_open_question();
            let mut effect_log = String::new();
            let (output, result) = checker.run_turn(&mut simulator, envelopes, |simulator, effect| {
                if should_reload {
                    reload_state(simulator);
                }
                match effect {
                    Effect::Read(call) | Effect::Write { call, .. } => {
                        writeln!(effect_log, "  ! {} {:?}", call.action.name, call.inputs)
                    }
                    request => writeln!(effect_log, "  ? {request:?}"),
                }
                .unwrap();
                generator.respond_to_effect(simulator, effect)
            });
            if should_reload {
                reload_state(&mut simulator);
            }
            let turn_log_offset = log.len();
            writeln!(log, "{}\n{effect_log}  {}", simulator.now, serde_json::to_string(&output.events).unwrap())
                .unwrap();
            for line in &output.lines {
                writeln!(log, "  > {:?} {:?} {:?}", line.text, line.phrasing_input, line.control).unwrap();
            }
            result.map_err(PropertyViolation::Invariant)?;
            if log[turn_log_offset..].contains(SECRET_PREFIX) {
                return Err(PropertyViolation::SecretLeaked);
            }
            self.check_handoffs(&output)?;
            check_state(&simulator)?;
            if let Some(question) = question
                && let Some(content) = single_message
            {
                check_pick(&question, &content, &output, stats)?;
            }
            for event in &output.events {
                *stats.entry(classify_event(event)).or_default() += 1;
            }
        }
        writeln!(log, "{}", serde_json::to_string(&simulator.conversation).unwrap()).unwrap();
        Ok(())
    }

    fn check_handoffs(&self, output: &TurnOutput) -> Result<(), PropertyViolation> {
        for (cause, reason) in output.iter_handoffs() {
            let is_unexpected = cause == HandoffCause::MissingValue && !self.allows_missing_values;
            if is_unexpected || reason.contains(UNREACHABLE_BRANCH_REASON) {
                return Err(PropertyViolation::UnexpectedHandoff { reason: reason.to_owned() });
            }
        }
        Ok(())
    }
}

/// Checks that a secret named `once` is erased by the next question, and every secret by the end of the run.
fn check_state(simulator: &Simulator) -> Result<(), PropertyViolation> {
    let state = serde_json::to_string(&simulator.conversation).unwrap();
    let erased_secret = match simulator.get_end_state() {
        TurnEndState::Idle | TurnEndState::HandedOff if simulator.conversation.iter_pinned_versions().count() == 0 => {
            SECRET_PREFIX.to_owned()
        }
        // A suspended run may still hold its secret in a pending write.
        TurnEndState::Waiting { awaited: AwaitedInput::Answer(_), .. }
            if simulator.conversation.iter_pinned_versions().count() == 1 =>
        {
            format!("{SECRET_PREFIX}once")
        }
        _ => return Ok(()),
    };
    if state.contains(&erased_secret) { Err(PropertyViolation::SecretNotErased) } else { Ok(()) }
}

/// Checks that each picked value was offered, and that a tap selects the tapped option.
fn check_pick(
    question: &OpenQuestion,
    content: &MessageContent,
    output: &TurnOutput,
    stats: &mut PropertyStats,
) -> Result<(), PropertyViolation> {
    let Some(TraceEvent::Answered { value, method, .. }) = output.events.get(1) else { return Ok(()) };
    if question.value_type.is_some() || value.is_null() {
        return Ok(());
    }
    *stats.entry("picked".into()).or_default() += 1;
    let tapped_title = match (content, method) {
        (MessageContent::Tap { title, .. }, AnswerMethod::Tap) if !question.is_multi_select => title.as_ref(),
        _ => None,
    };
    let options = question.options.iter().filter(|option| tapped_title.is_none_or(|title| *title == option.title));
    let offered_values: Vec<_> = options.map(|option| json::encode_masked(&option.value)).collect();
    let picked = if question.is_multi_select { &value.as_array().unwrap()[..] } else { std::slice::from_ref(value) };
    if picked.iter().all(|value| offered_values.contains(value)) {
        Ok(())
    } else {
        Err(PropertyViolation::PickNotOffered)
    }
}

fn classify_event(event: &TraceEvent) -> String {
    match event {
        TraceEvent::Repair(repair) => format!("{repair:?}"),
        TraceEvent::Confirmed { method }
        | TraceEvent::Answered { method: method @ (AnswerMethod::Model | AnswerMethod::Cached), .. } => {
            format!("by {method:?}")
        }
        TraceEvent::Answered { value, .. } if value == tramline_types::value::Secret::MASK => "secret".into(),
        other => format!("{other:?}").chars().take_while(char::is_ascii_alphabetic).collect(),
    }
}

#[test]
fn compiled_documents_preserve_invariants_across_reloads() {
    let business = BusinessProfile {
        hours: Default::default(),
        staff_template: None,
        name: "Shop".into(),
        voice: String::new(),
        zone: jiff::tz::TimeZone::fixed(jiff::tz::offset(-5)),
        currency: "GBP".into(),
        languages: LanguageRegistry::new("en-GB", None, &BTreeMap::new()).unwrap(),
        limits: Limits::default(),
    };
    let mut stats = PropertyStats::new();
    let mut failures = Vec::new();
    let mut accepted_count = 0;
    let mut rejected_count = 0;
    for seed in get_seed_range() {
        let generated = document_generator::generate_workspace(seed);
        accepted_count += generated.accepted_count;
        rejected_count += generated.rejected_count;
        let procedures = generated.compiled.procedures.values();
        let graphs = SimulatorGraphs::new(&business, procedures.clone());
        let constants = ConstantPool::from_graphs(procedures.map(|procedure| &*procedure.graph));
        for index in 0..CONVERSATIONS_PER_SEED {
            let property_run = PropertyRun {
                graphs: &graphs,
                constants: &constants,
                allows_missing_values: has_warnings(&generated.compiled)
                    || generated.documents.iter().any(|document| document.text.contains("[")),
                seed: seed * CONVERSATIONS_PER_SEED + index,
            };
            let mut log = String::new();
            let Err(violation) = property_run.check_conversation(&mut log, &mut stats) else { continue };
            let documents: String = generated
                .documents
                .iter()
                .map(|document| format!("--- {}\n{}", document.path, document.text))
                .collect();
            println!("=== seed {seed}: {violation}\n{documents}--- conversation\n{log}");
            failures.push(format!("seed {seed}: {violation}"));
            break;
        }
    }
    println!("{accepted_count} steps compiled and {rejected_count} did not. {stats:?}");
    assert!(failures.is_empty(), "{failures:#?}");
    if get_seed_range().count() >= 60 {
        assert!(
            accepted_count * 2 > rejected_count && rejected_count * 10 > accepted_count,
            "{accepted_count} steps compiled and {rejected_count} did not"
        );
        assert!(stats["Wrote"] >= get_seed_range().count(), "too few writes: {stats:?}");
        let expected_kinds = [
            "picked",
            "secret",
            "by Tap",
            "by Code",
            "by Model",
            "by Cached",
            "Declined",
            "Changed",
            "Resumed",
            "StaleOption",
            "Preempted",
            "UncountedYes",
        ];
        for kind in expected_kinds {
            assert!(stats.contains_key(kind), "no conversation had {kind}: {stats:?}");
        }
    }
}
