//! The worker pool: starts a worker for each conversation that has new inbox entries, a due timer or an expired lease.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use futures_util::future;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tramline_store::{ConversationId, ConversationSnapshot, Lease, RawInboxEntry};

use crate::{
    RuntimeError,
    lease::compute_lease_expiry,
    services::SharedServices,
    worker::{WaitingRequest, run_worker},
};

const SWEEP_INTERVAL: Duration = Duration::from_millis(400);
/// The interval after a sweep that started a worker, since more conversations may be due.
const BUSY_SWEEP_INTERVAL: Duration = Duration::from_millis(10);
const SWEEP_BATCH_SIZE: usize = 256;

pub(crate) struct Scheduler {
    services: Arc<SharedServices>,
    max_workers: usize,
    /// One permit for each running worker. When none is left, messages wait in the store.
    worker_permits: Arc<Semaphore>,
    is_draining: AtomicBool,
}

impl Scheduler {
    pub fn new(services: Arc<SharedServices>, max_workers: usize) -> Self {
        Self {
            services,
            max_workers,
            worker_permits: Arc::new(Semaphore::new(max_workers)),
            is_draining: AtomicBool::new(false),
        }
    }

    /// Stores and deduplicates `entries` and, if a worker is available, acquires the lease in the same store operation.
    /// Returns the number of entries that were new.
    pub async fn submit_entries(
        &self,
        id: &ConversationId,
        entries: &[RawInboxEntry],
        waiting_request: Option<WaitingRequest>,
    ) -> Result<usize, RuntimeError> {
        let metrics = &self.services.metrics;
        let permit = self.try_acquire_permit();
        let lease = self.create_lease();
        let requested_lease = permit.is_some().then_some(lease);
        let accept_result = self.services.store.accept(id, entries, requested_lease, lease.now).await;
        let accepted = accept_result.map_err(RuntimeError::from).inspect_err(|error| metrics.record_error(error))?;
        metrics.record_submission(entries.len(), accepted.new_count);
        if let Some(snapshot) = accepted.snapshot
            && let Some(permit) = permit
        {
            self.spawn_worker(id.clone(), lease, snapshot, waiting_request, permit);
        }
        Ok(accepted.new_count)
    }

    /// Starts a worker for conversation `id` unless it is leased. Returns whether one was started.
    pub async fn try_start_worker(&self, id: ConversationId) -> Result<bool, RuntimeError> {
        let permit = self.try_acquire_permit();
        let lease = self.create_lease();
        let Some(permit) = permit else { return Ok(false) };
        let Some(snapshot) = self.services.store.acquire(&id, lease).await? else { return Ok(false) };
        self.spawn_worker(id, lease, snapshot, None, permit);
        Ok(true)
    }

    /// Starts workers for the conversations whose timer is due or whose lease has expired. Returns the number started.
    pub async fn sweep(&self) -> Result<usize, RuntimeError> {
        let batch_size = self.worker_permits.available_permits().min(SWEEP_BATCH_SIZE);
        let due_ids = self.services.store.list_due((self.services.clock)(), batch_size).await?;
        let results = future::join_all(due_ids.into_iter().map(|id| self.try_start_worker(id))).await;
        results.into_iter().map(|result| result.map(usize::from)).sum()
    }

    pub async fn run_sweep_loop(&self) {
        while !self.is_draining() {
            let interval = match self.sweep().await {
                Ok(0) => SWEEP_INTERVAL,
                Ok(_) => BUSY_SWEEP_INTERVAL,
                Err(error) => {
                    self.services.metrics.record_error(&error);
                    tracing::warn!(%error, "could not poll for due work");
                    SWEEP_INTERVAL
                }
            };
            tokio::time::sleep(interval).await;
        }
    }

    pub fn count_active_workers(&self) -> usize {
        self.max_workers - self.worker_permits.available_permits()
    }

    pub async fn wait_until_idle(&self) {
        let permit_count = u32::try_from(self.max_workers).unwrap_or(u32::MAX);
        drop(self.worker_permits.acquire_many(permit_count).await);
    }

    pub async fn drain(&self) {
        self.is_draining.store(true, Ordering::Relaxed);
        self.wait_until_idle().await;
    }

    pub fn is_draining(&self) -> bool {
        self.is_draining.load(Ordering::Relaxed)
    }

    fn try_acquire_permit(&self) -> Option<OwnedSemaphorePermit> {
        // The flag is read after the permit is acquired, so that `drain` cannot miss a worker that is starting.
        let permit = self.worker_permits.clone().try_acquire_owned().ok()?;
        if self.is_draining() { None } else { Some(permit) }
    }

    fn create_lease(&self) -> Lease {
        let now = (self.services.clock)();
        Lease { token: fastrand::u64(1..1 << 53), now, expires_at: compute_lease_expiry(now) }
    }

    /// The worker is a separate task, so a caller that disconnects cannot cancel a turn.
    fn spawn_worker(
        &self,
        id: ConversationId,
        lease: Lease,
        snapshot: ConversationSnapshot,
        waiting_request: Option<WaitingRequest>,
        permit: OwnedSemaphorePermit,
    ) {
        let services = self.services.clone();
        tokio::spawn(async move {
            run_worker(&services, &id, lease, snapshot, waiting_request).await;
            drop(permit);
        });
    }
}
