//! Tests of the core as a whole, including properties of every document that compiles.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "a test fails by panicking")]

mod adversarial_inputs;
mod conversations;
mod document_generator;
mod explore;
mod fuzzing;
mod properties;
mod recordings;
mod workspaces;

/// Returns the seeds to test, `0..60` by default. `TRAMLINE_SEEDS=0..2000` tests more, and `TRAMLINE_SEEDS=7..8`
/// reproduces one.
fn get_seed_range() -> std::ops::Range<u64> {
    let Ok(range) = std::env::var("TRAMLINE_SEEDS") else { return 0..60 };
    let (start, end) = range.split_once("..").expect("TRAMLINE_SEEDS is a range such as 0..2000");
    start.parse().unwrap()..end.parse().unwrap()
}
