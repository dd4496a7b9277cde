//! Starts the real binary on a temporary workspace, with loopback mocks for every service that it calls.
//!
//! Tests are plain blocking code. They wait on conditions, and fail after `WAIT_TIMEOUT`.

#![allow(dead_code, reason = "each test binary uses a part of this")]
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "a broken fixture fails its test")]

pub mod customer;
pub mod mock_server;
#[path = "../../crates/tramline-store/tests/store/redis.rs"]
pub mod redis;
pub mod server;
pub mod sqlite;
pub mod workspace;

use std::{
    sync::LazyLock,
    time::{Duration, Instant},
};

use tokio::runtime::{Builder, Runtime};

const WAIT_TIMEOUT: Duration = Duration::from_secs(45);

/// Runs the mock servers and the tests' own requests.
static ASYNC_RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Builder::new_multi_thread().enable_all().build().unwrap());

/// Polls until `condition` returns `Some`.
#[track_caller]
pub fn wait_until<T>(description: &str, condition: impl FnMut() -> Option<T>) -> T {
    poll_until(condition).unwrap_or_else(|| panic!("timed out waiting for {description}"))
}

fn poll_until<T>(mut condition: impl FnMut() -> Option<T>) -> Option<T> {
    let started_at = Instant::now();
    let mut poll_interval = Duration::from_millis(1);
    while started_at.elapsed() < WAIT_TIMEOUT {
        if let Some(value) = condition() {
            return Some(value);
        }
        std::thread::sleep(poll_interval);
        poll_interval = (poll_interval * 2).min(Duration::from_millis(25));
    }
    None
}

/// Asserts that `actual`, which is text or JSON, contains `substring` when formatted.
#[track_caller]
pub fn assert_contains(actual: impl std::fmt::Display, substring: &str) {
    assert!(actual.to_string().contains(substring), "{substring:?} is not in: {actual}");
}

#[track_caller]
pub fn assert_not_contains(actual: impl std::fmt::Display, substring: &str) {
    assert!(!actual.to_string().contains(substring), "{substring:?} is in: {actual}");
}
