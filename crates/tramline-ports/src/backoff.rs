//! Retry and polling delays.

use std::time::Duration;

/// A sequence of delays, one before each retry.
#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    schedule: Schedule,
    max_retries: u32,
    jitter_ratio: f64,
}

#[derive(Clone, Copy, Debug)]
enum Schedule {
    Exponential { initial_delay: Duration, factor: f64, max_delay: Duration },
    Listed(&'static [Duration]),
}

impl Backoff {
    /// Multiplies `initial_delay` by `factor` after each retry, up to `max_delay`. The number of retries is unlimited.
    pub const fn new_exponential(initial_delay: Duration, factor: f64, max_delay: Duration) -> Self {
        Self::from_schedule(Schedule::Exponential { initial_delay, factor, max_delay })
    }

    /// Retries once for each of `delays`.
    pub const fn from_delays(delays: &'static [Duration]) -> Self {
        Self::from_schedule(Schedule::Listed(delays))
    }

    const fn from_schedule(schedule: Schedule) -> Self {
        Self { schedule, max_retries: u32::MAX, jitter_ratio: 0.0 }
    }

    pub const fn with_max_retries(self, max_retries: u32) -> Self {
        Self { max_retries, ..self }
    }

    /// Lengthens each delay by a random fraction below `jitter_ratio`, so that callers that failed together do not
    /// retry together.
    pub const fn with_jitter(self, jitter_ratio: f64) -> Self {
        Self { jitter_ratio, ..self }
    }

    /// Returns the delay after `failure_count` failed attempts, including the latest, or `None` to stop retrying.
    pub fn get_delay(&self, failure_count: u32) -> Option<Duration> {
        if failure_count > self.max_retries {
            return None;
        }
        let retry_index = failure_count.saturating_sub(1);
        let delay = match self.schedule {
            Schedule::Exponential { initial_delay, factor, max_delay } => {
                let nanoseconds = initial_delay.as_nanos() as f64 * factor.powf(retry_index.into());
                // The cast saturates, so a large exponent gives `max_delay`.
                Duration::from_nanos(nanoseconds as u64).min(max_delay)
            }
            Schedule::Listed(delays) => *delays.get(retry_index as usize)?,
        };
        Some(delay + delay.mul_f64(self.jitter_ratio * fastrand::f64()))
    }

    /// Yields the delay before each retry, in order.
    pub fn iter_delays(self) -> impl Iterator<Item = Duration> {
        (1..=u32::MAX).map_while(move |failure_count| self.get_delay(failure_count))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DOUBLING: Backoff = Backoff::new_exponential(Duration::from_millis(500), 2.0, Duration::from_secs(3));

    fn list_delays_ms(backoff: Backoff) -> Vec<u128> {
        backoff.iter_delays().map(|delay| delay.as_millis()).collect()
    }

    #[test]
    fn exponential_delays_are_capped_and_end_at_max_retries() {
        assert_eq!(list_delays_ms(DOUBLING.with_max_retries(5)), [500, 1000, 2000, 3000, 3000]);
        assert_eq!(DOUBLING.get_delay(u32::MAX), Some(Duration::from_secs(3)));
    }

    #[test]
    fn listed_delays_are_used_once_each() {
        const BACKOFF: Backoff = Backoff::from_delays(&[Duration::from_millis(100), Duration::from_millis(300)]);
        assert_eq!(list_delays_ms(BACKOFF), [100, 300]);
    }

    #[test]
    fn jitter_lengthens_capped_delay_within_ratio() {
        let delays = &list_delays_ms(DOUBLING.with_jitter(0.2).with_max_retries(100))[3..];
        assert!(delays.iter().all(|delay| (3000..=3600).contains(delay)), "{delays:?}");
        assert!(delays.iter().any(|delay| *delay != delays[0]));
    }
}
