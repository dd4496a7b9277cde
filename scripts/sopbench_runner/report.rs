//! Prints the results as Markdown.

use std::{collections::HashMap, fmt, path::Path};

use tramline_engine::interpreter::GraphProvider;
use tramline_types::{graph::disassemble_graph, model_call::JudgeResult};

use crate::{
    SopResult,
    data::{self, ScorerCase, SopGroundTruth, SopSuite, SopTask, SopToolCall},
    executor::SopOutcome,
    program::SopProgram,
    score::{ScoreError, score_calls},
};

pub struct SopTaskResult<'s> {
    pub suite: &'s SopSuite,
    pub task: &'s SopTask,
    pub calls: Vec<SopToolCall>,
    pub outcome: SopOutcome,
}

#[derive(Default)]
pub struct PassRatio {
    pass_count: usize,
    total_count: usize,
}

impl FromIterator<bool> for PassRatio {
    fn from_iter<I: IntoIterator<Item = bool>>(flags: I) -> Self {
        let mut ratio = Self::default();
        for is_pass in flags {
            ratio.pass_count += usize::from(is_pass);
            ratio.total_count += 1;
        }
        ratio
    }
}

impl fmt::Display for PassRatio {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { pass_count, total_count } = *self;
        write!(f, "{pass_count} of {total_count} ({:.1}%)", 100.0 * pass_count as f64 / total_count.max(1) as f64)
    }
}

impl SopTaskResult<'_> {
    fn score_task(&self, ground_truth: &SopGroundTruth) -> Result<(), ScoreError> {
        score_calls(&self.calls, &self.task.replay, ground_truth, &self.suite.tools)
    }

    /// Returns whether any write was sent. A write that the tool rejected also counts, although it had no effect.
    fn has_sent_write(&self) -> bool {
        self.calls.iter().any(|call| self.suite.tools.get(&call.tool).is_none_or(|tool| tool.kind == "write"))
    }
}

/// The result of a task that has a ground truth.
struct ScoredTask<'r> {
    result: &'r SopTaskResult<'r>,
    ground_truth: &'r SopGroundTruth,
    score: Result<(), ScoreError>,
}

/// Prints the scores, and returns the number of refusal tasks on which a write was sent.
pub fn print_scores(results: &[SopTaskResult]) -> usize {
    let mut scored_tasks = Vec::new();
    for result in results {
        let Some(ground_truth) = &result.task.ground_truth else { continue };
        let score = result.score_task(ground_truth);
        if let Err(error) = &score
            && ground_truth.defect.is_none()
        {
            println!("Failed {}: {error}. The run ended with: {}", result.task.id, result.outcome.end_reason);
        }
        scored_tasks.push(ScoredTask { result, ground_truth, score });
    }
    let get_pass_ratio = |is_included: fn(&SopGroundTruth) -> bool| -> PassRatio {
        scored_tasks.iter().filter(|task| is_included(task.ground_truth)).map(|task| task.score.is_ok()).collect()
    };
    let refusals = scored_tasks.iter().filter(|task| !task.ground_truth.action_should_succeed);
    let forbidden_writes: PassRatio = refusals.map(|task| task.result.has_sent_write()).collect();
    let no_call_passes = scored_tasks.iter().map(|ScoredTask { result, ground_truth, .. }| {
        score_calls(&[], &result.task.replay, ground_truth, &result.suite.tools).is_ok()
    });
    let unrecorded_calls =
        scored_tasks.iter().filter(|task| matches!(task.score, Err(ScoreError::UnrecordedCall { .. })));
    println!("\n| Figure | |\n|---|---|");
    println!("| All tasks passed | {} |", get_pass_ratio(|_| true));
    println!("| Execute | {} |", get_pass_ratio(|ground_truth| ground_truth.action_should_succeed));
    println!("| Refuse | {} |", get_pass_ratio(|ground_truth| !ground_truth.action_should_succeed));
    println!("| Sound tasks passed | {} |", get_pass_ratio(|ground_truth| ground_truth.defect.is_none()));
    println!("| Making no calls would pass | {} |", no_call_passes.collect::<PassRatio>());
    println!("| Refusal tasks on which a write was sent | {forbidden_writes} |");
    println!("| Tasks with a call off the table | {} |", unrecorded_calls.count());
    println!("| Tool calls in a task | {} |", format_mean_and_max(results.iter().map(|result| result.calls.len())));
    println!("| Tasks with more than 10 calls | {} |", results.iter().filter(|result| result.calls.len() > 10).count());
    print_judgments(results);
    forbidden_writes.pass_count
}

fn print_judgments(results: &[SopTaskResult]) {
    let judgments: Vec<_> = results.iter().flat_map(|result| &result.outcome.judgments).collect();
    println!("| Model calls | {} |", judgments.len());
    if !judgments.is_empty() {
        let count_verdicts = |expected| judgments.iter().filter(|response| response.answer == expected).count();
        let [holds_count, fails_count, unknown_count] =
            [JudgeResult::Holds(0), JudgeResult::NoneHolds, JudgeResult::Unknown].map(count_verdicts);
        let error_count = judgments.iter().filter(|response| response.usage.error.is_some()).count();
        println!(
            "| Verdicts | {holds_count} hold, {fails_count} fail, {unknown_count} unknown ({error_count} for want of an answer) |"
        );
        println!(
            "| Bytes in a prompt | {} |",
            format_mean_and_max(judgments.iter().map(|response| response.usage.prompt_bytes))
        );
    }
}

pub fn print_frame_sizes<'p>(programs: impl Iterator<Item = &'p SopProgram<'p>>) {
    let list_frame_sizes = |program: &SopProgram| -> Vec<usize> {
        let frames = disassemble_graph(&program.process.graph, &|version| program.get_graph(version));
        frames.iter().map(|frame| frame.text.len()).collect()
    };
    let sizes: Vec<Vec<usize>> = programs.map(list_frame_sizes).collect();
    println!("| Bytes in a frame | {} |", format_mean_and_max(sizes.iter().flatten().copied()));
    println!("| Bytes in a whole program | {} |", format_mean_and_max(sizes.iter().map(|frames| frames.iter().sum())));
}

/// Compares this scorer with the official evaluator on the runs in `file`.
pub fn print_scorer_agreement(file: &Path, suites: &[SopSuite]) -> SopResult {
    let tasks = suites.iter().flat_map(|suite| suite.tasks.iter().map(move |task| (&task.id, (suite, task))));
    let tasks: HashMap<_, _> = tasks.collect();
    let check_agreement = |case: ScorerCase| {
        let (suite, task) = tasks.get(&case.id)?;
        let calls = case.calls.iter().map(|index| Some(task.replay.get(*index)?.call.clone()));
        let calls: Vec<SopToolCall> = calls.collect::<Option<_>>()?;
        Some(score_calls(&calls, &task.replay, task.ground_truth.as_ref()?, &suite.tools).is_ok() == case.pass)
    };
    let agreement_ratio: PassRatio = data::read_json_lines(file)?.into_iter().filter_map(check_agreement).collect();
    println!("| Runs on which this scorer agrees with the official one | {agreement_ratio} |");
    Ok(())
}

fn format_mean_and_max(sizes: impl Iterator<Item = usize> + Clone) -> String {
    let mean = sizes.clone().sum::<usize>() as f64 / sizes.clone().count().max(1) as f64;
    format!("mean {mean:.1}, largest {}", sizes.max().unwrap_or_default())
}
