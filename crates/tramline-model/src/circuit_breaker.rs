//! A circuit breaker and concurrency limit for model calls. When the model is down or overloaded, customers get menus
//! immediately instead of after a timeout.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::Instant,
};

use super::ModelError;

const FAILURE_THRESHOLD: u32 = 3;
pub const OPEN_DURATION: Duration = Duration::from_secs(15);

pub struct CircuitBreaker {
    permits: Semaphore,
    state: Mutex<CircuitState>,
}

#[derive(Default)]
struct CircuitState {
    consecutive_failures: u32,
    open_until: Option<Instant>,
}

impl CircuitBreaker {
    pub fn new(max_concurrent_calls: usize) -> Self {
        Self { permits: Semaphore::new(max_concurrent_calls), state: Mutex::default() }
    }

    pub fn acquire_permit(&self, now: Instant, timeout: Duration) -> Result<SemaphorePermit<'_>, ModelError> {
        let permit = self.permits.try_acquire().map_err(|_| ModelError::Busy)?;
        match &mut self.state.lock().open_until {
            Some(open_until) if now < *open_until => return Err(ModelError::CircuitOpen),
            // This call is the probe. The circuit stays open only for `timeout`, in case the probe is dropped before it
            // finishes.
            Some(open_until) => *open_until = now + timeout,
            None => {}
        }
        Ok(permit)
    }

    pub fn record_result(&self, now: Instant, is_outage: bool) {
        let mut state = self.state.lock();
        state.consecutive_failures = if is_outage { state.consecutive_failures.saturating_add(1) } else { 0 };
        state.open_until = (state.consecutive_failures >= FAILURE_THRESHOLD).then(|| now + OPEN_DURATION);
    }
}
