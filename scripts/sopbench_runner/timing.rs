//! Measures compile times.

use std::{
    collections::HashSet,
    sync::Arc,
    time::{Duration, Instant},
};

use crate::{
    SopResult,
    data::SopSuite,
    program::{self, CompiledSopDomain, RuleEvaluationMode},
};

#[derive(Default)]
pub struct CompileTimings {
    import: Duration,
    rules: Duration,
    processes: Duration,
    /// The time for the same processes when each task's is compiled separately.
    unshared: Duration,
    distinct_process_count: usize,
}

impl CompileTimings {
    /// Measures one round. Nothing is cached from an earlier round.
    pub fn measure_round(suites: &[SopSuite], mode: RuleEvaluationMode) -> SopResult<Self> {
        let mut timings = Self::default();
        for suite in suites {
            let iter_requests = || suite.tasks.iter().map(|task| &task.request);
            let domain = accumulate_time(&mut timings.import, || program::import_domain(suite, mode))?;
            let rules = accumulate_time(&mut timings.rules, || CompiledSopDomain::compile(domain, mode))?;
            let processes = accumulate_time(&mut timings.processes, || rules.compile_processes(iter_requests()))?;
            accumulate_time(&mut timings.unshared, || {
                iter_requests().try_for_each(|request| rules.compile_request(request).map(drop))
            })?;
            timings.distinct_process_count += processes.iter().map(Arc::as_ptr).collect::<HashSet<_>>().len();
        }
        Ok(timings)
    }

    fn get_compile_time(&self) -> Duration {
        self.rules + self.processes
    }
}

fn accumulate_time<T>(total: &mut Duration, operation: impl FnOnce() -> T) -> T {
    let started_at = Instant::now();
    let output = operation();
    *total += started_at.elapsed();
    output
}

pub fn print_timings(rounds: &[CompileTimings]) {
    let Some(first) = rounds.first() else { return };
    let best = rounds.iter().min_by_key(|timings| timings.get_compile_time()).unwrap_or(first);
    let format_ms = |duration: Duration| format!("{:.1} ms", duration.as_secs_f64() * 1000.0);
    let rules = format_ms(best.rules);
    let processes = format_ms(best.processes);
    let distinct_process_count = best.distinct_process_count;
    println!(
        "| Compiling every program | {} ({} in the first round) |",
        format_ms(best.get_compile_time()),
        format_ms(first.get_compile_time())
    );
    println!(
        "| Of which | {rules} for catalogs and rules, {processes} for {distinct_process_count} distinct processes |"
    );
    println!("| The same, with no process shared | {} |", format_ms(best.rules + best.unshared));
    println!("| Reading the domains first | {} |", format_ms(best.import));
}
