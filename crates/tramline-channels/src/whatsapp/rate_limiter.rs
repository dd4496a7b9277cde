//! A sliding-window rate limiter for one number's sends. It never exceeds the rate in any second, and adds no delay
//! below the rate.

use std::{collections::VecDeque, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;

const WINDOW: Duration = Duration::from_secs(1);

pub struct RateLimiter {
    max_per_second: usize,
    /// The time at which each recent send leaves the window, earliest first.
    expiries: Mutex<VecDeque<Instant>>,
}

impl RateLimiter {
    pub fn new(max_per_second: u32) -> Self {
        Self { max_per_second: max_per_second as usize, expiries: Mutex::default() }
    }

    /// Returns the time from `now` until the next free slot.
    pub fn get_delay(&self, now: Instant) -> Duration {
        let expiries = self.expiries.lock();
        match expiries.front() {
            Some(slot_time) if expiries.len() >= self.max_per_second => slot_time.saturating_duration_since(now),
            _ => Duration::ZERO,
        }
    }

    /// Reserves the next slot. Returns its time if the caller must wait for it.
    pub fn reserve_slot(&self, now: Instant) -> Option<Instant> {
        let mut expiries = self.expiries.lock();
        while expiries.pop_front_if(|expiry| *expiry <= now).is_some() {}
        let slot_time = if expiries.len() < self.max_per_second { None } else { expiries.pop_front() };
        expiries.push_back(slot_time.unwrap_or(now) + WINDOW);
        slot_time
    }
}
