//! Exercises every branch, refusal and action failure of a workspace with generated values. Needs no cases.
//!
//! For each open goal, the explorer reruns a conversation that came close to the goal, with a few random choices
//! mutated. A branch behind ten conditions therefore costs about ten times one condition, not their product.

mod goals;
mod walk;

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use tramline_compiler::{CompileOutput, CompiledProcedure, ConditionKind};
use tramline_types::{
    business::BusinessProfile,
    graph::{Expr, Graph, Op, SkillCall, SkillOp},
};

use super::{
    path::StepRef,
    simulator::{ChoiceLog, ConstantPool, RecordingRng, SimulatorGraphs, iter_ops},
};
use goals::{ExplorationGoal, GoalLocation, OpLocation};
use walk::{WalkContext, WalkResult};

/// Random walks per procedure regardless of coverage, since a bug can lie on a path that is already covered.
const RANDOM_WALK_COUNT: usize = 40;
const MAX_ATTEMPTS_PER_GOAL: usize = 1_500;
/// Turns for one procedure without reaching a new goal, after which its remaining goals are abandoned.
const MAX_TURNS_WITHOUT_PROGRESS: usize = 12_000;
/// The length of the transcript reported for a stuck run.
const MAX_STUCK_TRANSCRIPT_LINES: usize = 12;

#[derive(Debug, Default, PartialEq, Serialize)]
pub struct ExplorationReport {
    #[serde(rename = "conversations")]
    pub conversation_count: usize,
    #[serde(rename = "turns")]
    pub turn_count: usize,
    #[serde(rename = "goals")]
    pub goal_count: usize,
    #[serde(rename = "reached")]
    pub reached_count: usize,
    pub unreached: Vec<ExplorationDiagnostic>,
    /// Handoffs that were caused by neither a `/handoff` nor a failed action.
    pub handoffs: Vec<ExplorationDiagnostic>,
    /// Writes without their confirmation, and runs that got stuck.
    pub failures: Vec<ExplorationDiagnostic>,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct ExplorationDiagnostic {
    pub file: String,
    pub line: usize,
    pub message: String,
    /// The shortest conversation that reproduces the diagnostic.
    pub conversation: Vec<String>,
}

/// A walk that later walks mutate.
struct SeedWalk<'a> {
    entry_procedure: &'a str,
    choice_log: ChoiceLog,
}

struct Explorer<'a> {
    compiled: &'a CompileOutput,
    open_goals: BTreeMap<ExplorationGoal, GoalLocation>,
    /// The walks that reached a new goal, keyed by the goal's step.
    seeds: BTreeMap<StepRef, Vec<SeedWalk<'a>>>,
    /// For each question, the transcript of a walk that waited there and never ended. `None` once a walk through it has
    /// ended.
    stuck_questions: BTreeMap<OpLocation, Option<Vec<String>>>,
    rng: fastrand::Rng,
    report: ExplorationReport,
}

/// Explores `compiled` deterministically. No action or model is called.
pub fn explore_workspace(compiled: &CompileOutput, business: &BusinessProfile) -> ExplorationReport {
    let graphs = SimulatorGraphs::new(business, compiled.procedures.values());
    let iter_procedures = || compiled.procedures.values().filter(|procedure| !procedure.graph.is_knowledge());
    let open_goals: BTreeMap<_, _> = iter_procedures().flat_map(goals::collect_goals).collect();
    let report = ExplorationReport {
        goal_count: open_goals.values().filter(|location| location.description.is_some()).count(),
        ..Default::default()
    };
    let mut explorer = Explorer {
        compiled,
        open_goals,
        seeds: BTreeMap::new(),
        stuck_questions: BTreeMap::new(),
        rng: fastrand::Rng::with_seed(0),
        report,
    };
    let callees: BTreeSet<&String> =
        compiled.procedures.values().flat_map(|procedure| procedure.graph.calls.keys()).collect();
    for procedure in
        iter_procedures().filter(|procedure| procedure.graph.is_offered() || !callees.contains(&procedure.graph.name))
    {
        let reachable = collect_reachable_procedures(procedure, compiled);
        let constants = ConstantPool::from_graphs(reachable.values().map(|callee| &*callee.graph));
        let questions = reachable
            .values()
            .flat_map(|callee| iter_ops(&callee.graph))
            .filter(|op| matches!(op, Op::Ask(_) | Op::Write(_)));
        let skill_calls = reachable.values().flat_map(|callee| iter_skill_calls(&callee.graph)).collect();
        let context = WalkContext {
            graphs: &graphs,
            constants: &constants,
            procedure,
            question_count: questions.count(),
            skill_calls,
        };
        explorer.explore_procedure(&context, &procedure.graph.name, &reachable);
    }
    explorer.into_report()
}

fn iter_skill_calls(graph: &Graph) -> impl Iterator<Item = (&Graph, &SkillCall)> {
    iter_ops(graph).filter_map(move |op| {
        let Op::Skill(op) = op else { return None };
        if let SkillOp::Start(call) = &**op { Some((graph, call)) } else { None }
    })
}

/// Returns `procedure` and its transitive callees.
fn collect_reachable_procedures<'c>(
    procedure: &'c CompiledProcedure,
    compiled: &'c CompileOutput,
) -> BTreeMap<&'c str, &'c CompiledProcedure> {
    let mut reachable = BTreeMap::new();
    let mut pending = vec![procedure];
    while let Some(callee) = pending.pop() {
        if reachable.insert(callee.graph.name.as_str(), callee).is_none() {
            pending.extend(callee.graph.calls.keys().filter_map(|name| compiled.procedures.get(name)));
        }
    }
    reachable
}

impl<'a> Explorer<'a> {
    fn explore_procedure(
        &mut self,
        context: &WalkContext,
        entry_procedure: &'a str,
        reachable: &BTreeMap<&str, &CompiledProcedure>,
    ) {
        self.run_walk(context, entry_procedure, RecordingRng::default());
        for _ in 0..RANDOM_WALK_COUNT {
            let rng = RecordingRng::from_seed(self.rng.u64(..));
            self.run_walk(context, entry_procedure, rng);
        }
        let mut attempt_counts = BTreeMap::<ExplorationGoal, usize>::new();
        let mut last_progress_turn = self.report.turn_count;
        while self.report.turn_count - last_progress_turn < MAX_TURNS_WITHOUT_PROGRESS {
            let get_attempt_count = |goal: &ExplorationGoal| attempt_counts.get(goal).copied().unwrap_or(0);
            let next_goal = self
                .open_goals
                .iter()
                .filter(|(goal, _)| reachable.contains_key(&*goal.procedure))
                .filter_map(|(goal, location)| Some((goal, self.find_seeds(goal, location.step, entry_procedure)?)))
                .min_by_key(|(goal, _)| get_attempt_count(goal));
            let Some((goal, seeds)) = next_goal else { break };
            if get_attempt_count(goal) >= MAX_ATTEMPTS_PER_GOAL {
                break;
            }
            *attempt_counts.entry(goal.clone()).or_default() += 1;
            let seeds: Vec<ChoiceLog> = seeds.into_iter().cloned().collect();
            let choice_log = self.rng.choice(seeds).unwrap_or_default().into_mutated(&mut self.rng);
            let rng = RecordingRng::from_log(choice_log, self.rng.u64(..));
            let open_goal_count = self.open_goals.len();
            self.run_walk(context, entry_procedure, rng);
            if self.open_goals.len() < open_goal_count {
                last_progress_turn = self.report.turn_count;
            }
        }
    }

    /// Returns the choice logs of the walks from `entry_procedure` that reached `step`, or else the nearest earlier
    /// step.
    fn find_seeds(&self, goal: &ExplorationGoal, step: u32, entry_procedure: &str) -> Option<Vec<&ChoiceLog>> {
        let steps = self.seeds.range(StepRef::new(&goal.procedure, 0)..=StepRef::new(&goal.procedure, step));
        steps.rev().find_map(|(_, seeds)| {
            let seed_logs: Vec<&ChoiceLog> = seeds
                .iter()
                .filter(|seed| seed.entry_procedure == entry_procedure)
                .map(|seed| &seed.choice_log)
                .collect();
            (!seed_logs.is_empty()).then_some(seed_logs)
        })
    }

    fn run_walk(&mut self, context: &WalkContext, entry_procedure: &'a str, rng: RecordingRng) {
        let mut walk = context.run_walk(rng, &|goal| self.open_goals.contains_key(goal));
        self.report.conversation_count += 1;
        self.report.turn_count += walk.turn_count;
        for (goal, choice_log) in std::mem::take(&mut walk.reached_goals) {
            if let Some(location) = self.open_goals.remove(&goal) {
                let step = StepRef { procedure: goal.procedure, step: location.step };
                self.seeds.entry(step).or_default().push(SeedWalk { entry_procedure, choice_log });
            }
        }
        if walk.has_ended {
            self.stuck_questions.extend(walk.awaited_questions.drain(..).map(|question| (question, None)));
        } else if let Some(question) = walk.awaited_questions.pop() {
            self.stuck_questions
                .entry(question)
                .or_insert_with(|| Some(walk.transcript.iter().take(MAX_STUCK_TRANSCRIPT_LINES).cloned().collect()));
        }
        self.record_diagnostic(walk);
    }

    fn record_diagnostic(&mut self, walk: WalkResult) {
        let Some(procedure) = self.compiled.procedures.get(&walk.last_step.procedure) else { return };
        let (diagnostics, message) = match (&walk.violation, &walk.unexpected_handoff_reason) {
            (Some(violation), _) => (&mut self.report.failures, violation.to_string()),
            (None, Some(reason)) => (&mut self.report.handoffs, format!("a person takes over because {reason}")),
            _ => return,
        };
        let diagnostic =
            build_diagnostic(procedure, procedure.get_step_line(walk.last_step.step), message, walk.transcript);
        match diagnostics
            .iter_mut()
            .find(|existing| existing.file == diagnostic.file && existing.line == diagnostic.line)
        {
            Some(existing) if existing.conversation.len() > diagnostic.conversation.len() => *existing = diagnostic,
            Some(_) => {}
            None => diagnostics.push(diagnostic),
        }
    }

    fn into_report(mut self) -> ExplorationReport {
        let procedures = &self.compiled.procedures;
        for (goal, GoalLocation { line, description, .. }) in self.open_goals {
            if let Some(procedure) = procedures.get(&goal.procedure)
                && let Some(description) = description
            {
                self.report.unreached.push(build_diagnostic(procedure, line, description, Vec::new()));
            }
        }
        self.report.reached_count = self.report.goal_count - self.report.unreached.len();
        for (OpLocation { procedure: name, index }, conversation) in self.stuck_questions {
            let Some((procedure, conversation)) = procedures.get(&name).zip(conversation) else { continue };
            // Inline code can require an answer, such as a checksum, that the generator would never produce.
            let has_code = iter_ops(&procedure.graph).any(|op| matches!(op, Op::Set { value: Expr::Code(_), .. }))
                || procedure.list_conditions().iter().any(|condition| condition.kind == ConditionKind::Code);
            let (diagnostics, message) = if has_code {
                (&mut self.report.unreached, "an end after this question")
            } else {
                (&mut self.report.failures, "the run got stuck: no answer to this question led to an end")
            };
            let line = procedure.get_line(index.node, index.op);
            diagnostics.push(build_diagnostic(procedure, line, message.into(), conversation));
        }
        for diagnostics in [&mut self.report.unreached, &mut self.report.handoffs, &mut self.report.failures] {
            diagnostics.sort_by(|left, right| (&left.file, left.line).cmp(&(&right.file, right.line)));
        }
        self.report
    }
}

fn build_diagnostic(
    procedure: &CompiledProcedure,
    line: usize,
    message: String,
    conversation: Vec<String>,
) -> ExplorationDiagnostic {
    ExplorationDiagnostic { file: procedure.source_map.file.clone(), line, message, conversation }
}
