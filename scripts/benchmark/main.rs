//! Benchmarks a real `tramline` process over HTTP and the command line. Each result is one line of JSON.

mod commands;
mod mock_server;
mod server;
mod turns;
mod workspace;

use std::path::PathBuf;

use clap::{Parser, ValueEnum};

type BenchResult<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

#[derive(Parser)]
struct BenchArgs {
    /// The scenarios to run [default: all but `waiting`, which takes minutes and 4 GB]
    scenarios: Vec<Scenario>,
    /// Use the embedded store in place of Redis
    #[arg(long)]
    embedded: bool,
    /// The program to time [default: the release build]
    #[arg(long)]
    engine: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Scenario {
    Refund,
    Chat,
    Typed,
    Pick,
    Long,
    Batch,
    Model,
    Check,
    Publish,
    Test,
    Waiting,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> BenchResult {
    let args = BenchArgs::parse();
    let program = match args.engine {
        Some(program) => program,
        None => std::env::current_exe()?.with_file_name("../tramline"),
    };
    let config = server::BenchConfig { program, is_embedded: args.embedded };
    let mut scenarios = args.scenarios;
    if scenarios.is_empty() {
        scenarios.extend(Scenario::value_variants().iter().filter(|scenario| **scenario != Scenario::Waiting));
    }
    for scenario in scenarios {
        match scenario {
            Scenario::Refund => turns::benchmark_refund(&config).await,
            Scenario::Chat => turns::benchmark_chat(&config).await,
            Scenario::Typed => turns::benchmark_typed(&config).await,
            Scenario::Pick => turns::benchmark_pick(&config).await,
            Scenario::Long => turns::benchmark_long(&config).await,
            Scenario::Batch => turns::benchmark_batch(&config).await,
            Scenario::Model => turns::benchmark_model(&config).await,
            Scenario::Waiting => turns::benchmark_waiting(&config).await,
            Scenario::Check => commands::benchmark_check(&config),
            Scenario::Publish => commands::benchmark_publish(&config),
            Scenario::Test => commands::benchmark_test(&config),
        }?;
    }
    Ok(())
}

fn to_millis(duration: std::time::Duration) -> f64 {
    (duration.as_secs_f64() * 100_000.0).round() / 100.0
}
