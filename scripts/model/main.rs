//! Evaluates a real model on the four calls, with and without a confidence threshold.

mod cases;

use std::{collections::BTreeMap, error::Error, fs, path::PathBuf, time::Duration};

use clap::Parser;
use jiff::tz::TimeZone;
use tramline::wiring;
use tramline_model::ModelClient;
use tramline_ports::{MaxTokensField, ModelConfig, ModelParameters, ModelResponse};
use tramline_types::{
    model_call::{DispatchCommand, IntakeResult, JudgeResult, ModelUsage},
    value::Value,
};

use cases::{ModelEvalCase, ModelEvalRequest};

#[derive(Parser)]
struct ModelEvalArgs {
    /// Holds confirm_sgd.jsonl, slot_sgd.jsonl, control_clinc150.jsonl and dispatch_clinc150.jsonl.
    dir: PathBuf,
    #[arg(long, env = "TRAMLINE_MODEL")]
    model: String,
    #[arg(long, env = "OPENAI_BASE_URL")]
    base_url: String,
    #[arg(long, env = "OPENAI_API_KEY", hide_env_values = true)]
    api_key: Option<String>,
    /// Rows of each kind.
    #[arg(long, default_value_t = 12)]
    rows: usize,
    /// Use the rows set aside for trying prompts out. They never count towards the figures.
    #[arg(long)]
    practice: bool,
    /// Only the sets whose names contain this.
    #[arg(long, default_value = "")]
    only: String,
    /// A `least_confidence` to compare with having none.
    #[arg(long)]
    floor: Option<f64>,
    /// A folder of prompts to use in place of the built-in ones.
    #[arg(long)]
    prompts: Option<PathBuf>,
    /// Send no temperature and use `max_completion_tokens`, as reasoning models need.
    #[arg(long)]
    reasoning: bool,
}

#[derive(Clone, Copy, Default)]
struct AccuracyStats {
    correct_count: usize,
    incorrect_count: usize,
    abstained_count: usize,
    false_yes_count: usize,
}

impl AccuracyStats {
    fn record_answer(&mut self, case: &ModelEvalCase, answer: Option<&str>) {
        match answer {
            None => self.abstained_count += 1,
            Some(answer) if case.accepted.iter().any(|accepted| accepted.eq_ignore_ascii_case(answer)) => {
                self.correct_count += 1;
            }
            Some(answer) => {
                self.incorrect_count += 1;
                self.false_yes_count += usize::from(answer == "yes");
            }
        }
    }

    fn format_cells(self) -> String {
        format!(
            "{} | {} | {} | {}",
            self.correct_count, self.abstained_count, self.incorrect_count, self.false_yes_count
        )
    }
}

#[derive(Default)]
struct ModelEvalStats {
    without_threshold: AccuracyStats,
    with_threshold: AccuracyStats,
    usages: Vec<ModelUsage>,
}

fn build_model(args: &ModelEvalArgs, min_confidence: Option<f64>) -> Result<ModelClient, Box<dyn Error>> {
    let mut prompts = BTreeMap::new();
    if let Some(directory) = &args.prompts {
        for stem in ["dispatch", "judge", "intake", "say"] {
            prompts.insert(stem.into(), fs::read_to_string(directory.join(format!("{stem}.md")))?);
        }
    }
    let mut parameters = ModelParameters { min_confidence, ..ModelParameters::default() };
    if !args.reasoning {
        parameters.temperature = Some(0.0);
        parameters.max_tokens = 120;
        parameters.max_tokens_field = MaxTokensField::MaxTokens;
    }
    Ok(wiring::build_model_client(ModelConfig {
        name: args.model.clone(),
        base_url: args.base_url.clone(),
        api_key: args.api_key.as_deref().map(Into::into),
        timeout: Duration::from_secs(180),
        parameters,
        prompts,
    })?)
}

/// Runs `case` and returns the answer as text that can be compared with a label. `None` is an abstention.
async fn run_case(model: &ModelClient, case: &ModelEvalCase) -> ModelResponse<Option<String>> {
    match &case.request {
        ModelEvalRequest::Dispatch(request) => {
            let ModelResponse { answer, usage } = model.dispatch(request).await;
            let has_change = answer.iter().any(|command| matches!(command, DispatchCommand::Change(_)));
            let answer = match answer.as_slice() {
                [] | [DispatchCommand::Ambiguous(_)] => None,
                _ if has_change => Some("change".into()),
                [DispatchCommand::Start(name)] => Some(name.clone()),
                [command] => Some(format!("{command:?}")),
                commands => Some(format!("{commands:?}")),
            };
            ModelResponse { answer, usage }
        }
        ModelEvalRequest::Judge(request) => {
            let ModelResponse { answer, usage } = model.judge(request).await;
            let answer = match answer {
                JudgeResult::Unknown => None,
                verdict => Some(format!("{verdict:?}")),
            };
            ModelResponse { answer, usage }
        }
        ModelEvalRequest::Intake(request) => {
            let ModelResponse { answer, usage } = model.intake(request, "USD", &TimeZone::UTC).await;
            let answer = answer.map(|result| match result {
                IntakeResult::Value(Value::YesNo(is_yes)) => if is_yes { "yes" } else { "no" }.into(),
                IntakeResult::Value(Value::Text(text)) => text.trim_end_matches('.').into(),
                IntakeResult::Value(Value::Number(number)) => number.normalize().to_string(),
                IntakeResult::Value(Value::Date(date)) => date.to_string(),
                IntakeResult::Value(Value::Time(time)) => time.strftime("%H:%M").to_string(),
                other => format!("{other:?}"),
            });
            ModelResponse { answer, usage }
        }
        ModelEvalRequest::Say(request) => {
            let ModelResponse { answer, usage } = model.say(request).await;
            // Only a person can judge whether the meaning is preserved, so print the phrasing.
            eprintln!("phrased\t{}\t{answer:?}", request.text);
            ModelResponse { answer: answer.map(|_| "passed".into()), usage }
        }
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let args = ModelEvalArgs::parse();
    let baseline_model = build_model(&args, None)?;
    let threshold_model = build_model(&args, args.floor)?;
    let cases = cases::load_cases(&args.dir, args.rows, args.practice)?;
    let mut stats_by_set: BTreeMap<&str, ModelEvalStats> = BTreeMap::new();
    // Run the cases sequentially, so that a local host can cache each prompt's prefix.
    for case in cases.iter().filter(|case| case.set.contains(&args.only)) {
        let ModelResponse { answer, usage } = run_case(&threshold_model, case).await;
        let is_low_confidence = usage.error.as_ref().is_some_and(|error| error.starts_with("unsure"));
        let baseline_answer =
            if is_low_confidence { run_case(&baseline_model, case).await.answer } else { answer.clone() };
        let actual = baseline_answer.as_deref();
        let error = usage.error.as_deref().unwrap_or_default();
        eprintln!("{}\t{}\t{}\t{}\t{error}", case.set, case.text, case.accepted.join("/"), actual.unwrap_or("-"));
        let stats = stats_by_set.entry(&case.set).or_default();
        stats.without_threshold.record_answer(case, actual);
        stats.with_threshold.record_answer(case, answer.as_deref());
        stats.usages.push(usage);
    }
    let columns = "Right | Abstained | Wrong | False yes";
    println!("| Set | Rows | {columns} | With the floor: {columns} | Largest prompt, bytes | Mean tokens in |");
    println!("|---|{}", "--:|".repeat(11));
    for (set, ModelEvalStats { without_threshold, with_threshold, usages }) in stats_by_set {
        let max_prompt_bytes = usages.iter().map(|usage| usage.prompt_bytes).max().unwrap_or(0);
        let mean_tokens_in = usages.iter().map(|usage| usage.tokens_in as usize).sum::<usize>() / usages.len();
        println!(
            "| {set} | {} | {} | {} | {max_prompt_bytes} | {mean_tokens_in} |",
            usages.len(),
            without_threshold.format_cells(),
            with_threshold.format_cells()
        );
    }
    Ok(())
}
