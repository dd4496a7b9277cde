//! The stored schedule of a skill that runs unattended.

use jiff::{Timestamp, tz::TimeZone};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};
use tramline_engine::interpreter::add_period;
use tramline_types::value::Period;

use super::FORMAT_VERSION;

pub(super) const SCHEDULES_COLLECTION: &str = "skill_schedule";

#[derive(Clone, Debug, Serialize, Deserialize, utoipa::ToSchema)]
#[schema(as = SkillSchedule)]
pub struct SkillSchedule {
    format: u32,
    #[schema(value_type = String)]
    #[serde(rename = "every")]
    pub interval: Period,
    #[serde(rename = "next")]
    pub next_run_at: Timestamp,
    #[schema(value_type = Object)]
    pub inputs: Map<String, Json>,
    /// The id of the last run started. No other run starts while that run is open.
    pub last_run: Option<String>,
}

impl SkillSchedule {
    pub(super) fn new(interval: Period, next_run_at: Timestamp, inputs: Map<String, Json>) -> Self {
        Self { format: FORMAT_VERSION, interval, next_run_at, inputs, last_run: None }
    }

    /// Missed runs are skipped. Intervals in days or months follow the wall clock in `zone`.
    pub(super) fn compute_next_run_time(&self, now: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
        if self.interval.months == 0 && self.interval.days == 0 {
            let missed_count = now.duration_since(self.next_run_at).as_secs().checked_div(self.interval.seconds)?;
            return Some(add_period(
                self.next_run_at,
                Period::from_seconds(self.interval.seconds.checked_mul(missed_count + 1)?),
            ));
        }
        let add_interval =
            |at: &Timestamp| zone.to_timestamp(zone.to_datetime(*at).checked_add(self.interval.to_span()?).ok()?).ok();
        std::iter::successors(add_interval(&self.next_run_at), add_interval).find(|at| *at > now)
    }
}
