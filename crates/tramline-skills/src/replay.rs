//! The replay gate: runs each episode through the graph on the real interpreter, which must make the same calls.
//!
//! An episode records calls, but not the inputs and answers that led to them. Those are inferred from the arguments
//! that the graph passes them to, and every yes/no guard is initially assumed to have been answered with a yes.

use std::{collections::BTreeSet, sync::Arc};

use jiff::Timestamp;
use serde_json::Value as Json;
use tramline_engine::interpreter::{
    GraphProvider, Ledger, Run, RunContext, RunContextMut, RunEffect, RunError, TurnOutput,
};
use tramline_types::{
    graph::{ActionCall, ActionOutcome, Graph, Version},
    message::Customer,
    review::{Review, ReviewDecision, SkillGrant},
    trace::{
        TraceEvent,
        skill::{ReviewSubject, SkillDiagnostic, SkillDiagnosticCode, SkillEndReason, SkillRunState},
    },
    value::{Fields, PathSegment, Value, ValuePath, ValueType},
};

use super::{
    Episode, GateResult, SkillError, SkillGates, ValidatedSkill,
    definition::SkillNodeKind,
    episode::{TypedEpisodeAction, check_episode_limits},
    lower::{decode_inputs, to_variables},
};

/// Maximum number of a run's yes/no guards that are each tried with a no.
const MAX_DENIED_GUARD_ATTEMPTS: usize = 16;

struct EpisodeReplayer<'r> {
    gates: &'r SkillGates<'r>,
    skill: &'r ValidatedSkill,
    graph_provider: &'r SingleGraphProvider,
    calls: Vec<TypedEpisodeAction>,
    episode_inputs: Fields,
}

/// How far a replay has advanced through its episode.
#[derive(Default)]
struct ReplayProgress {
    /// The number of the episode's calls that the graph has reproduced.
    matched_count: usize,
    /// The number of yes/no guards answered.
    guard_count: usize,
    /// The skill node that the run last paused at, or the node responsible for a divergence.
    node: Option<String>,
}

/// The point at which a replay diverged from its episode.
struct EpisodeDivergence {
    progress: ReplayProgress,
    reason: String,
}

struct SingleGraphProvider(Arc<Graph>);

impl GraphProvider for SingleGraphProvider {
    fn get_graph(&self, _: &Version) -> Option<Arc<Graph>> {
        Some(self.0.clone())
    }
}

impl SkillGates<'_> {
    /// Runs every gate. If `episodes` is not empty, the graph may use only their tools and must reproduce each episode.
    pub fn validate_all(&self, graph: &Json, episodes: &[Episode]) -> GateResult {
        if let Err(error) = check_episode_limits(episodes) {
            return GateResult::from_error(SkillDiagnostic::new(
                SkillDiagnosticCode::TooLarge,
                None,
                error.to_string(),
            ));
        }
        if episodes.is_empty() {
            return self.validate_static(graph, None);
        }
        let mut result = self.validate_static(graph, Some(&Episode::collect_tools(episodes)));
        let Some(skill) = &result.validated else { return result };
        let mut lowered_graph = skill.lower(self.catalog);
        // An episode contains no evidence for a policy. Policies are still enforced on every real run.
        for action in lowered_graph.actions.values_mut() {
            Arc::make_mut(action).policy = None;
        }
        let graph_provider = SingleGraphProvider(Arc::new(lowered_graph));
        let mut diagnostics = find_quoted_episode_data(skill, episodes);
        for (episode, number) in episodes.iter().zip(1..) {
            let divergence = match EpisodeReplayer::new(episode, self, skill, &graph_provider) {
                Ok(replayer) => match replayer.search_guard_answers() {
                    Ok(()) => continue,
                    Err(divergence) => divergence,
                },
                Err(error) => EpisodeDivergence { progress: ReplayProgress::default(), reason: error.to_string() },
            };
            diagnostics.push(SkillDiagnostic::new(
                SkillDiagnosticCode::NotReproduced,
                divergence.progress.node.as_deref(),
                format!("episode {number}: {}", divergence.reason),
            ));
        }
        if !diagnostics.is_empty() {
            result.validated = None;
        }
        result.diagnostics.splice(..0, diagnostics);
        result
    }
}

/// A question that quotes an id, a number or an address from an episode would leak it into every run and export.
fn find_quoted_episode_data(skill: &ValidatedSkill, episodes: &[Episode]) -> Vec<SkillDiagnostic> {
    let actions = episodes.iter().flat_map(|episode| &episode.actions);
    let mut pending: Vec<&Json> = actions.flat_map(|action| action.args.values().chain([&action.result])).collect();
    let mut episode_values = BTreeSet::new();
    while let Some(json) = pending.pop() {
        match json {
            Json::Array(items) => pending.extend(items),
            Json::Object(fields) => pending.extend(fields.values()),
            Json::String(text) if text.len() >= 4 && text.contains(|c: char| c == '@' || c.is_numeric()) => {
                episode_values.insert(text.as_str());
            }
            _ => {}
        }
    }
    let mut diagnostics = Vec::new();
    for (id, node) in &skill.definition.nodes {
        let SkillNodeKind::Guard { question, .. } = &node.kind else { continue };
        let mut words = question.split_whitespace().map(|word| word.trim_matches(|c| ".,;:!?()'\"".contains(c)));
        if words.any(|word| episode_values.contains(word)) {
            let message = "its question quotes a value from an episode; use a {{binding}} instead";
            diagnostics.push(SkillDiagnostic::new(SkillDiagnosticCode::EpisodeData, Some(id), message));
        }
    }
    diagnostics
}

impl<'r> EpisodeReplayer<'r> {
    fn new(
        episode: &Episode,
        gates: &'r SkillGates,
        skill: &'r ValidatedSkill,
        graph_provider: &'r SingleGraphProvider,
    ) -> Result<Self, SkillError> {
        // The model chooses the binding names, so an episode input that the graph lacks is not an error.
        let mut inputs = episode.inputs.clone();
        inputs.retain(|name, _| skill.bindings.contains_key(name));
        let supplied_bindings = skill.bindings.iter().filter(|(name, _)| inputs.contains_key(*name));
        let parameters: Vec<_> =
            supplied_bindings.map(|(name, value_type)| (name.clone(), value_type.clone())).collect();
        let episode_inputs = decode_inputs(&parameters, &inputs, &gates.build_decode_context())?;
        Ok(Self { gates, skill, graph_provider, calls: episode.decode_actions(gates)?, episode_inputs })
    }

    fn search_guard_answers(&self) -> Result<(), EpisodeDivergence> {
        let Err(all_yes_divergence) = self.replay_with_inference(None) else { return Ok(()) };
        let matches_with_denial = (0..all_yes_divergence.progress.guard_count.min(MAX_DENIED_GUARD_ATTEMPTS))
            .any(|denied_guard| self.replay_with_inference(Some(denied_guard)).is_ok());
        if matches_with_denial { Ok(()) } else { Err(all_yes_divergence) }
    }

    /// If several nodes call the same tool, the initial inference can be wrong, so it is corrected after each
    /// divergence.
    fn replay_with_inference(&self, denied_guard: Option<usize>) -> Result<(), EpisodeDivergence> {
        let mut inferred_values = Fields::new();
        for id in self.skill.topological_order.iter().rev() {
            let SkillNodeKind::Action { tool, .. } = &self.skill.definition.nodes[id].kind else { continue };
            if let Some(call) = self.calls.iter().find(|call| call.tool == *tool) {
                self.infer_bindings(id, call, &mut inferred_values);
            }
        }
        let mut max_matched_count = None;
        loop {
            let Err(divergence) = self.replay_once(&inferred_values, denied_guard) else { return Ok(()) };
            let matched_count = divergence.progress.matched_count;
            match (&divergence.progress.node, self.calls.get(matched_count)) {
                (Some(node), Some(call)) if max_matched_count < Some(matched_count) => {
                    self.infer_bindings(node, call, &mut inferred_values)
                }
                _ => return Err(divergence),
            }
            max_matched_count = Some(matched_count);
        }
    }

    /// Infers that each binding that `node` passes as an argument held the corresponding argument of `call`.
    fn infer_bindings(&self, node: &str, call: &TypedEpisodeAction, inferred_values: &mut Fields) {
        let Some(SkillNodeKind::Action { args, .. }) = self.skill.definition.nodes.get(node).map(|node| &node.kind)
        else {
            return;
        };
        for (path, value) in args.iter().filter_map(|(name, path)| path.as_ref().zip(call.args.get(name))) {
            let ValuePath { root, segments } = path;
            match (&segments[..], self.skill.bindings.get(root).map(ValueType::strip_optional)) {
                ([], _) => {
                    inferred_values.insert(root.clone(), value.clone());
                }
                ([PathSegment::Field(field)], Some(ValueType::Record(type_name))) => {
                    let build_empty_record = || Value::new_record(type_name, Fields::new());
                    if let Value::Record(record) =
                        inferred_values.entry(root.clone()).or_insert_with(build_empty_record)
                    {
                        Arc::make_mut(&mut record.fields).insert(field.clone(), value.clone());
                    }
                }
                _ => {}
            }
        }
    }

    /// Returns the value of `binding` that the episode states, or else the inferred one.
    fn get_known_value(&self, binding: &str, inferred_values: &Fields) -> Option<Value> {
        self.episode_inputs.get(binding).or(inferred_values.get(binding)).cloned()
    }

    /// Starts a supervised run, so that each action is proposed before it is called.
    fn start_run(&self, inferred_values: &Fields) -> Run {
        let inputs = self
            .skill
            .definition
            .inputs
            .iter()
            .map(|(name, _)| (name.clone(), self.get_known_value(name, inferred_values).unwrap_or(Value::MISSING)));
        let grant = SkillGrant {
            skill: self.skill.get_normalized_name(),
            incarnation_id: String::new(),
            version: self.skill.hash.clone(),
            budget: self.skill.budget.clone(),
        };
        let skill_state = SkillRunState { is_supervised: true, ..SkillRunState::new(String::new(), grant) };
        let variables = to_variables(inputs.collect());
        Run::from_skill(String::new(), &self.graph_provider.0, self.skill.hash.clone(), variables, skill_state)
    }

    /// `denied_guard` is the index, among the yes/no guards that the run reaches, of the one to answer with a no.
    fn replay_once(&self, inferred_values: &Fields, denied_guard: Option<usize>) -> Result<(), EpisodeDivergence> {
        let mut run = self.start_run(inferred_values);
        let run_context = RunContext {
            business: self.gates.business,
            language: self.gates.business.languages.get(None),
            graphs: self.graph_provider,
            customer: &Customer::default(),
            now: Timestamp::UNIX_EPOCH,
        };
        let mut context =
            RunContextMut { base: run_context, ledger: &mut Ledger::default(), output: &mut TurnOutput::default() };
        let mut progress = ReplayProgress::default();
        let run_error = loop {
            let step_result = match run.advance_for_staff(&mut context) {
                Ok(RunEffect::Read(call) | RunEffect::Write(call)) => {
                    let result = self.find_recorded_result(&call, progress.matched_count);
                    run.apply_outcome(ActionOutcome::Done(result), &mut context)
                }
                Ok(RunEffect::AwaitCustomer) => {
                    let skill_state = run.get_skill_state();
                    progress.node = skill_state.and_then(|state| state.node.as_ref()).map(|(id, _)| id.clone());
                    let pending_review = skill_state.and_then(|state| state.pending_review.as_ref());
                    let decision = match pending_review.map(|review| &review.subject) {
                        Some(ReviewSubject::Proposal { tool, args, .. }) => {
                            if let Some(reason) = self.describe_mismatch(progress.matched_count, tool, args) {
                                return Err(EpisodeDivergence { progress, reason });
                            }
                            progress.matched_count += 1;
                            ReviewDecision::Approve(Fields::new())
                        }
                        Some(ReviewSubject::Guard { answer_type, .. }) if answer_type == "yes/no" => {
                            let assumed_answer = Value::YesNo(denied_guard != Some(progress.guard_count));
                            progress.guard_count += 1;
                            let known_answer = self.find_known_answer(&progress, inferred_values);
                            ReviewDecision::Answer(known_answer.unwrap_or(assumed_answer))
                        }
                        _ => {
                            let known_answer = self.find_known_answer(&progress, inferred_values);
                            ReviewDecision::Answer(known_answer.unwrap_or(Value::MISSING))
                        }
                    };
                    let review =
                        Review { run: String::new(), question_number: 0, performed_by: String::new(), decision };
                    run.apply_review(review, &mut context)
                }
                Ok(_) => break None,
                Err(error) => Err(error),
            };
            if let Err(error) = step_result {
                break Some(error);
            }
        };
        let last_report = context.output.events.iter().rev().find_map(TraceEvent::as_skill_report);
        self.check_run_end(last_report.and_then(|report| report.end_reason.clone()), run_error, progress)
    }

    /// Returns the result of the latest matched call of the same tool, preferring one that also has the same arguments.
    fn find_recorded_result(&self, call: &ActionCall, matched_count: usize) -> Value {
        let matched_calls = self.calls[..matched_count].iter().rev();
        let mut tool_calls = matched_calls.filter(|recorded| recorded.tool == call.action.name);
        let identical_call = tool_calls.clone().find(|recorded| recorded.args == call.inputs);
        identical_call.or_else(|| tool_calls.next()).map_or(Value::MISSING, |recorded| recorded.result.clone())
    }

    /// Returns the known value of the binding of the guard that the run is paused at.
    fn find_known_answer(&self, progress: &ReplayProgress, inferred_values: &Fields) -> Option<Value> {
        let guard = self.skill.definition.nodes.get(progress.node.as_ref()?)?;
        self.get_known_value(guard.bind.as_ref()?, inferred_values)
    }

    /// Checks that the run ended normally, and only after it had reproduced every call.
    fn check_run_end(
        &self,
        end_reason: Option<SkillEndReason>,
        run_error: Option<RunError>,
        mut progress: ReplayProgress,
    ) -> Result<(), EpisodeDivergence> {
        let reason = match end_reason {
            Some(SkillEndReason::Completed | SkillEndReason::Vetoed) => {
                let Some(call) = self.calls.get(progress.matched_count) else { return Ok(()) };
                progress.node = None;
                format!("the graph ends without its action {}, `{}`", progress.matched_count + 1, call.tool)
            }
            Some(SkillEndReason::Error(diagnostic)) => {
                progress.node = diagnostic.node;
                diagnostic.message
            }
            Some(end_reason) => format!("the graph is {end_reason}"),
            None => match run_error {
                Some(error) => error.to_string(),
                None => "the graph repeats a write".into(),
            },
        };
        Err(EpisodeDivergence { progress, reason })
    }

    fn describe_mismatch(&self, index: usize, tool: &str, args: &serde_json::Map<String, Json>) -> Option<String> {
        let Some(call) = self.calls.get(index) else {
            return Some(format!("the graph goes on to call `{tool}`, and the person had finished"));
        };
        let action = match self.graph_provider.0.actions.get(tool) {
            Some(action) if call.tool == tool => action,
            _ => return Some(format!("its action {} is `{}`, and the graph calls `{tool}`", index + 1, call.tool)),
        };
        let proposed = decode_inputs(&action.inputs, args, &self.gates.build_decode_context()).unwrap_or_default();
        let (name, _) = call.args.iter().find(|(name, value)| proposed.get(*name) != Some(value))?;
        Some(format!("the graph gives its action {}, `{tool}`, a different `{name}`", index + 1))
    }
}
