//! Unattended work: starts scheduled runs, and recovers the runs of a process that died.

use futures_util::future::{join, join_all};
use jiff::Timestamp;
use serde_json::{Map, Value as Json};
use tramline_engine::interpreter::add_period;
use tramline_types::value::Period;

use super::{RUN_MARKERS_COLLECTION, SkillService};
use crate::{
    RejectionError, RuntimeError,
    codec::{decode_versioned, to_json},
    skill::{FORMAT_VERSION, SkillSchedule, SkillTrigger, repository::require_valid, schedule::SCHEDULES_COLLECTION},
};

impl SkillService {
    /// The first run is at `first_run_at` or, by default, one `interval` from now.
    pub async fn set_schedule(
        &self,
        name: &str,
        interval: Period,
        first_run_at: Option<Timestamp>,
        inputs: Map<String, Json>,
    ) -> Result<SkillSchedule, RuntimeError> {
        if !interval.to_duration().is_positive() || interval.months < 0 || interval.days < 0 || interval.seconds < 0 {
            return Err(RejectionError::IntervalTooShort.into());
        }
        if first_run_at
            .is_some_and(|first_run_at| add_period(first_run_at, Period::from_days(366)) < self.library.now())
        {
            return Err(RejectionError::FirstRunTooEarly.into());
        }
        let stored_skill = self.skill_repository().get_live(name).await?;
        self.skill_repository().require_second_nature(&stored_skill).await?;
        let validated = require_valid(self.skill_repository().validate_stored(&stored_skill))
            .map_err(|diagnostic| RejectionError::InvalidSkill(Box::new(diagnostic)))?;
        tramline_skills::decode_inputs(
            &validated.list_inputs(self.library.catalog().definitions()),
            &inputs,
            &self.build_gates().build_decode_context(),
        )
        .map_err(RejectionError::InvalidInputs)?;
        let next_run_at = first_run_at.unwrap_or_else(|| add_period(self.library.now(), interval));
        let schedule = SkillSchedule::new(interval, next_run_at, inputs);
        self.library.store().put(SCHEDULES_COLLECTION, &stored_skill.name, &to_json(&schedule)).await?;
        Ok(schedule)
    }

    /// Starts the due scheduled runs and recovers abandoned ones. Safe to call from any number of processes
    /// concurrently.
    pub async fn sweep(&self) -> Result<(), RuntimeError> {
        let markers = self.library.store().list(RUN_MARKERS_COLLECTION).await?;
        let schedules = self.library.store().list(SCHEDULES_COLLECTION).await?;
        let recoveries =
            join_all(markers.iter().map(|(marker_key, expires_at)| self.recover_run(marker_key, expires_at)));
        let starts = join_all(schedules.iter().map(|(name, text)| self.start_if_due(name, text)));
        let (recoveries, starts) = join(recoveries, starts).await;
        recoveries.into_iter().chain(starts).filter(|result| !matches!(result, Err(RuntimeError::LeaseLost))).collect()
    }

    async fn recover_run(&self, marker_key: &str, expires_at: &str) -> Result<(), RuntimeError> {
        let now = self.library.now();
        if expires_at.parse::<Timestamp>().is_ok_and(|expires_at| expires_at > now) {
            return Ok(());
        }
        let run_id = marker_key.split(' ').next().unwrap_or_default();
        if let Some(loaded_run) = self.run_repository().find(run_id).await? {
            match loaded_run.record.lease_expires_at {
                Some(expires_at) if expires_at > now => return Ok(()),
                Some(_) => {
                    self.resume_run(loaded_run, None).await?;
                }
                None => {
                    self.run_repository().append_to_history(loaded_run.record).await?;
                }
            }
        }
        Ok(self.library.store().delete(RUN_MARKERS_COLLECTION, marker_key).await?)
    }

    /// The run's id is derived from its due time, so racing replicas start only one run.
    async fn start_if_due(&self, name: &str, text: &str) -> Result<(), RuntimeError> {
        let mut schedule: SkillSchedule = decode_versioned("schedule", text, FORMAT_VERSION)?;
        if schedule.next_run_at > self.library.now() {
            return Ok(());
        }
        let last_run = if let Some(id) = &schedule.last_run { self.run_repository().find(id).await? } else { None };
        if last_run.is_none_or(|last_run| last_run.record.ended_at.is_some()) {
            let request_id = format!("schedule {}", schedule.next_run_at);
            match self.start_run(name, &schedule.inputs, SkillTrigger::Schedule, None, Some(&request_id)).await {
                Ok(run) => schedule.last_run = Some(run.id),
                Err(error @ (RuntimeError::Rejected(_) | RuntimeError::NotFound(_))) => {
                    tracing::warn!(skill = name, reason = error.to_string(), "a scheduled run was skipped");
                }
                Err(error) => return Err(error),
            }
        }
        schedule.next_run_at =
            schedule.compute_next_run_time(self.library.now(), &self.library.business().zone).unwrap_or(Timestamp::MAX);
        self.library.store().compare_and_swap(SCHEDULES_COLLECTION, name, Some(text), &to_json(&schedule)).await?;
        Ok(())
    }
}
