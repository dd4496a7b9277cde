//! The business settings that the core needs: identity, locale and limits.

mod hours;

use std::sync::Arc;

use jiff::tz::TimeZone;
use serde::Deserialize;

pub use hours::OpeningHours;

use crate::{ConfigError, graph::MessageTemplate, language::LanguageRegistry, value::Period};

/// The maximum value of a limit that is a count.
pub(crate) const MAX_COUNT_LIMIT: usize = 1 << 30;

pub struct BusinessProfile {
    pub name: String,
    pub voice: String,
    pub zone: TimeZone,
    pub currency: String,
    pub languages: LanguageRegistry,
    pub limits: Limits,
    pub hours: OpeningHours,
    /// The template that carries staff replies once the service window has closed.
    pub staff_template: Option<Arc<MessageTemplate>>,
}

/// The `[limits]` table of `tramline.toml`.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    #[serde(rename = "confirmation_expires")]
    pub confirmation_ttl: Period,
    #[serde(rename = "reads_fresh_for")]
    pub read_ttl: Period,
    #[serde(rename = "abandoned_after")]
    pub run_idle_timeout: Period,
    #[serde(rename = "handoff_expires")]
    pub handoff_idle_timeout: Period,
    /// The number of consecutive misunderstandings that triggers a handoff.
    #[serde(rename = "misunderstandings")]
    pub max_misunderstandings: u32,
    pub model_calls_per_customer_per_day: u32,
    pub action_timeout: Period,
    #[serde(rename = "response_bytes")]
    pub max_response_bytes: usize,
    #[serde(rename = "keep_history_for")]
    pub history_ttl: Period,
    #[serde(rename = "keep_history_turns")]
    pub max_history_turns: usize,
    #[serde(rename = "turns_at_once")]
    pub max_concurrent_turns: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            confirmation_ttl: Period::from_seconds(30 * 60),
            read_ttl: Period::from_seconds(2 * 60),
            run_idle_timeout: Period::from_days(1),
            handoff_idle_timeout: Period::from_days(1),
            max_misunderstandings: 3,
            model_calls_per_customer_per_day: 100,
            action_timeout: Period::from_seconds(10),
            max_response_bytes: 4 << 20,
            history_ttl: Period::from_days(90),
            max_history_turns: 1000,
            max_concurrent_turns: 10_000,
        }
    }
}

impl Limits {
    /// Returns an error for the first limit that is out of range.
    pub fn validate(&self) -> Result<(), ConfigError> {
        let periods = [
            ("confirmation_expires", self.confirmation_ttl),
            ("abandoned_after", self.run_idle_timeout),
            ("handoff_expires", self.handoff_idle_timeout),
            ("action_timeout", self.action_timeout),
            ("keep_history_for", self.history_ttl),
        ];
        let counts = [
            ("misunderstandings", self.max_misunderstandings as usize),
            ("response_bytes", self.max_response_bytes),
            ("keep_history_turns", self.max_history_turns),
            ("turns_at_once", self.max_concurrent_turns),
        ];
        if let Some(&(key, _)) = periods.iter().find(|(_, period)| !period.to_duration().is_positive()) {
            return Err(ConfigError::LimitTooShort { key });
        }
        if let Some(&(key, _)) = counts.iter().find(|(_, count)| !(1..=MAX_COUNT_LIMIT).contains(count)) {
            return Err(ConfigError::LimitOutOfRange { key });
        }
        Ok(())
    }
}
