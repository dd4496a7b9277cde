//! One generated conversation, from the start of a procedure to its end.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
use tramline_compiler::CompiledProcedure;
use tramline_engine::{
    dialogue::{DialogueInput, Effect},
    interpreter::{HandoffCause, RunLocation, TurnOutput},
};
use tramline_types::{
    graph::{Expr, Graph, Node, Op, SkillCall, SkillOp, StepLabel, Version},
    language::SystemMessage,
    message::{Customer, MessageContent},
    trace::{self, ActionCallTrace, ActionOutcomeTrace, SchedulerEvent, TraceEvent, TurnEndState},
    value::{RecordTypes, Value, ValueType},
};

use super::goals::{ExplorationGoal, GoalKind, OpIndex, OpLocation, OutcomeKind};
use crate::path::StepRef;
use crate::simulator::{
    ChoiceLog, ConstantPool, INJECTED_FAILURE_REASON, InputGenerator, InvariantChecker, InvariantViolation,
    RecordingRng, Simulator, SimulatorGraphs, ValueSampler, build_tap,
};

/// A Wednesday morning. A fixed start time keeps the result independent of the current date.
const START_TIME: Timestamp = Timestamp::constant(1_907_488_800, 0);
/// A walk's turn limit is `BASE_MAX_TURNS`, plus `MAX_TURNS_PER_QUESTION` for each question.
const BASE_MAX_TURNS: usize = 40;
const MAX_TURNS_PER_QUESTION: usize = 3;

/// The data shared by all walks of one procedure.
pub(super) struct WalkContext<'a> {
    pub graphs: &'a SimulatorGraphs<'a>,
    pub constants: &'a ConstantPool,
    pub procedure: &'a CompiledProcedure,
    pub question_count: usize,
    /// Each skill call, with the graph that contains it.
    pub skill_calls: Vec<(&'a Graph, &'a SkillCall)>,
}

#[derive(Default)]
pub(super) struct WalkResult {
    /// The goals reached, in order, each with the random choices that led to it.
    pub reached_goals: Vec<(ExplorationGoal, ChoiceLog)>,
    /// The questions at which the walk waited.
    pub awaited_questions: Vec<OpLocation>,
    pub has_ended: bool,
    pub violation: Option<InvariantViolation>,
    /// The reason for a handoff caused by neither an author's `/handoff` nor a failure that the walk injected.
    pub unexpected_handoff_reason: Option<String>,
    /// The procedure and step last entered.
    pub last_step: StepRef,
    pub transcript: Vec<String>,
    pub turn_count: usize,
}

impl WalkContext<'_> {
    /// Runs one walk, recording only the goals for which `is_open_goal` returns true.
    pub fn run_walk(&self, rng: RecordingRng, is_open_goal: &dyn Fn(&ExplorationGoal) -> bool) -> WalkResult {
        let mut sampler = ValueSampler::new(self.graphs.business, self.constants, rng, START_TIME);
        let customer = sample_customer(&mut sampler);
        let now = match sampler.sample_value("now", &ValueType::Datetime, &RecordTypes::new()) {
            Value::Datetime(now) => now,
            _ => START_TIME,
        };
        sampler.now = now;
        let (entry_version, entry_graph) = self.build_entry_graph(&mut sampler);
        let graphs = self.graphs.with_entry_graph(entry_version, entry_graph, self.build_skill_stubs(&mut sampler));
        let mut simulator = Simulator::new(&graphs, customer, now);
        let mut checker = InvariantChecker::default();
        let mut generator = InputGenerator { sampler };
        let mut walk = WalkResult::default();
        // Open the menu, whose first option is the only procedure.
        let _ = simulator.run_turn(vec![simulator.build_envelope(MessageContent::Opened)], |_, _, _| Err(()));
        let mut content = simulator.options.first().map_or(MessageContent::Opened, build_tap);
        let max_turns = BASE_MAX_TURNS + MAX_TURNS_PER_QUESTION * self.question_count;
        while !walk.has_ended && walk.turn_count < max_turns {
            walk.turn_count += 1;
            let timer_events = generator.generate_timeout_or_event(&mut simulator);
            let mut goals = Vec::new();
            if timer_events.is_none()
                && let Some(question) = get_current_op(&simulator)
            {
                goals.extend(find_refusal_goal(&question, &content, &simulator));
                walk.awaited_questions.push(question);
            }
            let envelopes = timer_events.unwrap_or_else(|| vec![simulator.build_envelope(content)]);
            let (output, check_result) = checker.run_turn(&mut simulator, envelopes, |simulator, effect| {
                let input = generator.respond_to_effect(simulator, effect);
                if let Effect::Read(call) | Effect::Write { call, .. } = effect
                    && let DialogueInput::ActionOutcome(outcome) = &input
                    && let Some(OpLocation { procedure, index }) = get_current_op(simulator)
                {
                    let kind = GoalKind::Outcome(index, call.action.name.clone(), OutcomeKind::from_outcome(outcome));
                    goals.push(ExplorationGoal { procedure, kind });
                }
                input
            });
            goals.extend(output.events.iter().filter_map(|event| walk.record_event(event)));
            walk.transcript.extend(output.lines.iter().map(|line| format!("engine: {}", line.text.replace('\n', " "))));
            walk.reached_goals.extend(
                goals.into_iter().filter(is_open_goal).map(|goal| (goal, generator.sampler.rng.snapshot_log())),
            );
            walk.unexpected_handoff_reason = find_unexpected_handoff_reason(&simulator, &output);
            walk.violation = check_result.err();
            walk.has_ended =
                walk.violation.is_some() || !matches!(simulator.get_end_state(), TurnEndState::Waiting { .. });
            content = generator.generate_reply(&simulator);
        }
        walk
    }

    /// Builds a stub graph for each skill that only returns sampled results, any of which may be missing.
    fn build_skill_stubs(&self, sampler: &mut ValueSampler) -> BTreeMap<Version, Arc<Graph>> {
        let mut build_stub = |&(caller, call): &(&Graph, &SkillCall)| {
            let calls = self.skill_calls.iter().filter(|(_, other)| other.skill == call.skill);
            let returns: Vec<_> = calls.flat_map(|(_, call)| &call.results).map(|result| result.from.clone()).collect();
            let build_set_op = |(name, value_type): &(String, ValueType)| {
                let value = sampler.sample_value(
                    name,
                    &ValueType::Optional(Box::new(value_type.strip_optional().clone())),
                    &caller.types,
                );
                Op::Set { target: name.clone(), value: Expr::Literal(value) }
            };
            let ops = returns.iter().map(build_set_op).chain([Op::Skill(Box::new(SkillOp::Finish))]).collect();
            let graph = Graph { parameters: call.parameters.clone(), returns, ..build_single_step_graph(ops, caller) };
            (Version(call.skill.clone()), Arc::new(graph))
        };
        self.skill_calls.iter().map(&mut build_stub).collect()
    }

    /// Returns the procedure itself if a customer can start it, otherwise a caller that passes it sampled arguments.
    fn build_entry_graph(&self, sampler: &mut ValueSampler) -> (Version, Arc<Graph>) {
        let CompiledProcedure { graph, version, .. } = self.procedure;
        if graph.is_offered() {
            return (version.clone(), graph.clone());
        }
        let inputs = graph.parameters.iter().map(|(name, value_type)| {
            (name.clone(), Expr::Literal(sampler.sample_value(name, value_type, &graph.types)))
        });
        let call = Op::Call { procedure: graph.name.clone(), inputs: inputs.collect(), targets: Vec::new() };
        let caller = Graph {
            when: Some(String::new()),
            calls: BTreeMap::from([(graph.name.clone(), version.clone())]),
            ..build_single_step_graph(vec![call], graph)
        };
        (Version(String::new()), Arc::new(caller))
    }
}

impl WalkResult {
    /// Adds `event` to the transcript, and returns the goal that it reaches, if any.
    fn record_event(&mut self, event: &TraceEvent) -> Option<ExplorationGoal> {
        match event {
            TraceEvent::Step { procedure, step } if !procedure.is_empty() => {
                self.last_step = StepRef::new(procedure, *step);
                return Some(ExplorationGoal { procedure: procedure.clone(), kind: GoalKind::Step(*step) });
            }
            TraceEvent::Arm { procedure, step, node, arm, .. } => {
                self.last_step = StepRef::new(procedure, *step);
                return Some(ExplorationGoal { procedure: procedure.clone(), kind: GoalKind::Arm(*node, *arm) });
            }
            TraceEvent::Scheduler(SchedulerEvent::TimedOut { variable }) => {
                self.transcript.push(format!("@{variable} times out"))
            }
            TraceEvent::Scheduler(SchedulerEvent::Received { event, data }) => {
                self.transcript.push(format!("{event}: {data}"))
            }
            TraceEvent::MessageReceived(content) => {
                self.transcript.push(format!("customer: {}", trace::describe_content(content)))
            }
            TraceEvent::Read(ActionCallTrace { action, outcome, .. })
            | TraceEvent::Wrote(ActionCallTrace { action, outcome, .. }) => {
                self.transcript.push(match outcome {
                    ActionOutcomeTrace::Done(result) => format!("{action}: {result}"),
                    ActionOutcomeTrace::Failed { error, .. } => {
                        format!("{action}: fails with {}", error.as_deref().unwrap_or("an outage"))
                    }
                    ActionOutcomeTrace::Unknown { .. } => format!("{action}: unknown outcome"),
                });
            }
            _ => {}
        }
        None
    }
}

fn find_unexpected_handoff_reason(simulator: &Simulator, output: &TurnOutput) -> Option<String> {
    let handoff = simulator.conversation.handoff()?;
    let error_messages = [SystemMessage::InternalError, SystemMessage::NotUnderstood]
        .map(|message| simulator.build_context().language.get_message(message));
    let has_error_message = output.lines.iter().any(|line| error_messages.contains(&line.text.as_str()));
    // The engine has no cause for a failed action, since the failure reaches the handoff through stored strings.
    let is_injected = handoff.reason.contains(INJECTED_FAILURE_REASON)
        || output.iter_handoffs().any(|(cause, reason)| {
            reason == handoff.reason && matches!(cause, HandoffCause::UndecidedBranch | HandoffCause::NoPhone)
        });
    (has_error_message && !is_injected).then(|| handoff.reason.clone())
}

/// Builds an unnamed graph that has the types of `template`.
fn build_single_step_graph(ops: Vec<Op>, template: &Graph) -> Graph {
    let nodes = vec![Node::Instruction { step: StepLabel { number: 1, name: None }, ops, next: 1 }, Node::End];
    Graph { name: String::new(), nodes, ..template.clone() }
}

fn sample_customer(sampler: &mut ValueSampler) -> Customer {
    let mut sample_field = |name, value_type| {
        let value = sampler.sample_value(name, &value_type, &RecordTypes::new());
        let text = value.as_str()?;
        if sampler.rng.draw_one_in(12) { None } else { Some(text.to_owned()) }
    };
    Customer {
        id: sample_field("id", ValueType::Text),
        phone: sample_field("phone", ValueType::Phone),
        name: sample_field("name", ValueType::Text),
    }
}

fn get_current_op(simulator: &Simulator) -> Option<OpLocation> {
    let RunLocation { graph, node, op_index } = simulator.get_current_location()?;
    Some(OpLocation { procedure: graph.name.clone(), index: OpIndex { node, op: op_index } })
}

/// Returns the goal reached if `content` declines the open question. The caller discards goals that do not apply to
/// this operation.
fn find_refusal_goal(
    question: &OpLocation,
    content: &MessageContent,
    simulator: &Simulator,
) -> Option<ExplorationGoal> {
    let MessageContent::Tap { title: Some(title), .. } = content else { return None };
    let candidates = [
        (SystemMessage::No, GoalKind::Declined(question.index)),
        (SystemMessage::NoneOfThese, GoalKind::NoneOfThese(question.index)),
        (SystemMessage::DontKnow, GoalKind::NotKnown(question.index)),
    ];
    let (_, kind) = candidates
        .into_iter()
        .find(|(message, _)| simulator.build_context().language.get_message(*message) == title)?;
    Some(ExplorationGoal { procedure: question.procedure.clone(), kind })
}
