//! The loops that a server runs until the runtime drains.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;

use super::Runtime;

const SKILL_SWEEP_INTERVAL: Duration = Duration::from_secs(1);
const SKILL_SWEEPS_PER_PRUNE: u64 = 3600;
const MAINTENANCE_INTERVAL: Duration = Duration::from_secs(5);
/// Expired trials are swept once in this many maintenance ticks.
const TICKS_PER_TRIAL_SWEEP: u64 = 60;

impl Runtime {
    /// Periodically starts workers for the conversations whose timer is due or whose lease has expired.
    pub async fn run_sweep_loop(self: Arc<Self>) {
        self.scheduler.run_sweep_loop().await;
    }

    /// Periodically sweeps skills. Each sweep is a separate task, so that a slow run delays no schedule.
    pub async fn run_skill_sweep_loop(self: Arc<Self>) {
        let Ok(skill_service) = self.build_skill_service() else { return };
        let history_ttl = self.business().limits.history_ttl.to_duration();
        let mut sweep_count = 0;
        while !self.scheduler.is_draining() {
            let skill_service = skill_service.clone();
            let should_prune = sweep_count % SKILL_SWEEPS_PER_PRUNE == 0;
            let prune_before = self.now().checked_sub(history_ttl).unwrap_or(Timestamp::UNIX_EPOCH);
            tokio::spawn(async move {
                let prune_result =
                    if should_prune { skill_service.run_repository().prune(prune_before).await } else { Ok(()) };
                if let Err(error) = skill_service.sweep().await.and(prune_result) {
                    tracing::warn!(%error, "could not poll for due skill work");
                }
            });
            tokio::time::sleep(SKILL_SWEEP_INTERVAL).await;
            sweep_count += 1;
        }
    }

    /// Periodically flushes this replica's stats and removes expired trials.
    pub async fn run_maintenance_loop(self: Arc<Self>) {
        let mut tick_count = 0;
        while !self.scheduler.is_draining() {
            tokio::time::sleep(MAINTENANCE_INTERVAL).await;
            tick_count += 1;
            self.stats().flush().await;
            if tick_count % TICKS_PER_TRIAL_SWEEP == 0
                && let Err(error) = self.trials().sweep_trials(None).await
            {
                tracing::warn!(%error, "could not remove expired trials");
            }
        }
    }
}
