//! Scenarios that time a whole command, including startup. Each result is the median of five runs.

use std::{
    fs,
    os::unix::fs::symlink,
    path::Path,
    process::{Command, Stdio},
    time::Instant,
};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{BenchResult, server::BenchConfig, to_millis, workspace};

fn time_command(config: &BenchConfig, command: &str, directory: &Path, mut labels: Value) -> BenchResult {
    let mut durations = Vec::new();
    for _ in 0..5 {
        let store_directory = TempDir::new()?;
        let mut process = Command::new(&config.program);
        process
            .args([command, "--dir"])
            .arg(directory)
            .env("TRAMLINE_STORE", store_directory.path().join("store.db"))
            .stdout(Stdio::null());
        let started_at = Instant::now();
        if !process.status()?.success() {
            return Err(format!("`tramline {command}` failed").into());
        }
        durations.push(started_at.elapsed());
    }
    durations.sort();
    labels["ms"] = json!(to_millis(durations[2]));
    println!("{labels}");
    Ok(())
}

pub fn benchmark_check(config: &BenchConfig) -> BenchResult {
    for procedure_count in [100, 1000, 10_000] {
        time_command(
            config,
            "check",
            workspace::create_with_procedures(procedure_count)?.path(),
            json!({ "scenario": "check", "procedures": procedure_count }),
        )?;
    }
    for step_count in [500, 2000, 5000] {
        time_command(
            config,
            "check",
            workspace::create_with_steps(step_count)?.path(),
            json!({ "scenario": "check", "steps": step_count }),
        )?;
    }
    Ok(())
}

pub fn benchmark_publish(config: &BenchConfig) -> BenchResult {
    for procedure_count in [100, 1000] {
        time_command(
            config,
            "publish",
            workspace::create_with_procedures(procedure_count)?.path(),
            json!({ "scenario": "publish", "procedures": procedure_count }),
        )?;
    }
    Ok(())
}

/// Times `tramline test` on the example business's cases, and on ten copies of them.
pub fn benchmark_test(config: &BenchConfig) -> BenchResult {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    for copy_count in [1, 10] {
        let directory = TempDir::new()?;
        for name in ["tramline.toml", "procedures", "skills", "knowledge"] {
            if root.join(name).exists() {
                symlink(root.join(name), directory.path().join(name))?;
            }
        }
        fs::create_dir(directory.path().join("regression"))?;
        for copy_index in 0..copy_count {
            symlink(root.join("regression"), directory.path().join(format!("regression/{copy_index}")))?;
        }
        time_command(config, "test", directory.path(), json!({ "scenario": "test", "copies": copy_count }))?;
    }
    Ok(())
}
