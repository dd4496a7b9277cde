//! Runs SOPBench through the real importer, compiler, interpreter and HTTP actions.

mod data;
mod executor;
mod mock_server;
mod predicates;
mod program;
mod report;
mod score;
mod timing;

use std::{
    collections::BTreeMap,
    fs,
    path::PathBuf,
    process::ExitCode,
    time::{Duration, Instant},
};

use clap::Parser;
use serde_json::json;
use tramline::wiring;
use tramline_model::ModelClient;
use tramline_ports::{MaxTokensField, ModelConfig, ModelParameters};

use data::{SopGroundTruth, SopSuite, SopTask};
use executor::SopExecutor;
use mock_server::SopMockServer;
use program::{CompiledSopDomain, RuleEvaluationMode, SopProgram};
use report::SopTaskResult;
use timing::CompileTimings;

type SopResult<T = ()> = Result<T, Box<dyn std::error::Error>>;

/// The same allocator as the product, so that the timings are representative.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
struct SopArgs {
    /// SOPBench as replayable data: a folder for each domain, with domain.json and tasks.jsonl
    dir: PathBuf,
    /// Write each task's calls here, one line of JSON a task
    #[arg(long, value_name = "FILE")]
    calls: Option<PathBuf>,
    /// Time this many rounds of compiling everything
    #[arg(long, default_value_t = 10)]
    rounds: usize,
    /// Also check each predicate by itself against the simulator's value
    #[arg(long, conflicts_with = "judge")]
    predicates: bool,
    /// Run only this many tasks, half to execute and half to refuse, with a model judging the predicates
    #[arg(long, value_name = "TASKS", requires = "model", requires = "base_url")]
    judge: Option<usize>,
    #[arg(long, env = "TRAMLINE_MODEL")]
    model: Option<String>,
    #[arg(long, env = "OPENAI_BASE_URL")]
    base_url: Option<String>,
    #[arg(long, env = "OPENAI_API_KEY", hide_env_values = true)]
    api_key: Option<String>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    match run_benchmark(&SopArgs::parse()).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

struct CompiledSopTask<'s> {
    suite: &'s SopSuite,
    task: &'s SopTask,
    program: SopProgram<'s>,
}

async fn run_benchmark(args: &SopArgs) -> SopResult {
    let started_at = Instant::now();
    let suites = data::load_suites(&args.dir)?;
    let mode = if args.judge.is_some() { RuleEvaluationMode::Judge } else { RuleEvaluationMode::Expressions };
    let rounds: Vec<CompileTimings> =
        (0..args.rounds).map(|_| CompileTimings::measure_round(&suites, mode)).collect::<SopResult<_>>()?;
    let domains = suites.iter().map(|suite| CompiledSopDomain::compile(program::import_domain(suite, mode)?, mode));
    let domains: Vec<CompiledSopDomain> = domains.collect::<SopResult<_>>()?;
    let mut tasks = Vec::new();
    for (suite, domain) in suites.iter().zip(&domains) {
        let processes = domain.compile_processes(suite.tasks.iter().map(|task| &task.request))?;
        let programs = processes.into_iter().map(|process| SopProgram { process, domain });
        tasks.extend(suite.tasks.iter().zip(programs).map(|(task, program)| CompiledSopTask { suite, task, program }));
    }
    if let Some(sample_size) = args.judge {
        tasks = sample_tasks(tasks, sample_size);
    }

    let server = SopMockServer::start().await?;
    let model = if args.judge.is_some() { Some(build_model(args)?) } else { None };
    let executor = SopExecutor::new(server.url.clone(), model)?;
    let mut results = Vec::new();
    for CompiledSopTask { suite, task, program } in &tasks {
        let (outcome, calls) =
            server.run_with_replay(&task.replay, executor.run_program(program, &task.request.input)).await;
        results.push(SopTaskResult { suite, task, calls, outcome });
    }
    if let Some(file) = &args.calls {
        let lines =
            results.iter().map(|result| format!("{}\n", json!({ "id": result.task.id, "calls": result.calls })));
        fs::write(file, lines.collect::<String>()).map_err(|error| format!("{}: {error}", file.display()))?;
    }

    let forbidden_write_count = report::print_scores(&results);
    report::print_frame_sizes(tasks.iter().map(|compiled_task| &compiled_task.program));
    timing::print_timings(&rounds);
    let scorer_cases_path = args.dir.join("scorer_cases.jsonl");
    if scorer_cases_path.exists() {
        report::print_scorer_agreement(&scorer_cases_path, &suites)?;
    }
    println!("| The whole run | {:.1} s |", started_at.elapsed().as_secs_f64());
    if args.predicates {
        predicates::check_predicates(&tasks, &server, &executor).await?;
    }
    println!("\nThe engine is given each goal and its arguments, so these scores are not comparable with a model's.");
    if forbidden_write_count > 0 && mode == RuleEvaluationMode::Expressions {
        Err("a forbidden write was sent".into())
    } else {
        Ok(())
    }
}

/// Selects evenly spaced tasks for each label, excluding tasks whose ground truth has a defect.
fn sample_tasks(mut tasks: Vec<CompiledSopTask>, sample_size: usize) -> Vec<CompiledSopTask> {
    let matches_ground_truth = |compiled_task: &CompiledSopTask, predicate: fn(&SopGroundTruth) -> bool| {
        compiled_task.task.ground_truth.as_ref().is_some_and(predicate)
    };
    tasks.retain(|compiled_task| matches_ground_truth(compiled_task, |ground_truth| ground_truth.defect.is_none()));
    let (execute_tasks, refuse_tasks): (Vec<_>, Vec<_>) = tasks.into_iter().partition(|compiled_task| {
        matches_ground_truth(compiled_task, |ground_truth| ground_truth.action_should_succeed)
    });
    let count_per_label = sample_size.div_ceil(2).max(1);
    let samples = [execute_tasks, refuse_tasks].map(|labeled_tasks| {
        let stride = (labeled_tasks.len() / count_per_label).max(1);
        labeled_tasks.into_iter().skip(stride / 2).step_by(stride).take(count_per_label)
    });
    samples.into_iter().flatten().collect()
}

fn build_model(args: &SopArgs) -> SopResult<ModelClient> {
    Ok(wiring::build_model_client(ModelConfig {
        name: args.model.clone().unwrap_or_default(),
        base_url: args.base_url.clone().unwrap_or_default(),
        api_key: args.api_key.as_deref().map(Into::into),
        timeout: Duration::from_secs(300),
        parameters: ModelParameters {
            temperature: Some(0.0),
            max_tokens: 120,
            max_tokens_field: MaxTokensField::MaxTokens,
            ..ModelParameters::default()
        },
        prompts: BTreeMap::new(),
    })?)
}
