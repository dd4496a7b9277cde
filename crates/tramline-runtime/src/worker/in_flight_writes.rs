//! This replica's writes whose outcomes are not stored yet. A worker that resumes a conversation on this replica after
//! a store outage gets the real outcome instead of an unknown one.

use std::sync::Arc;

use futures_util::future::{BoxFuture, FutureExt, Shared};
use quick_cache::sync::Cache;
use tramline_ports::ActionExecutor;
use tramline_types::graph::{ActionCall, ActionOutcome};

type WriteFuture = Shared<BoxFuture<'static, ActionOutcome>>;

/// Keyed by idempotency key.
pub(crate) struct InFlightWrites(Cache<String, WriteFuture>);

impl InFlightWrites {
    pub fn new(capacity: usize) -> Self {
        Self(Cache::new(capacity))
    }

    /// Registers `call` under `key`. The call is made when the returned future is first polled.
    pub(super) fn register(&self, key: String, executor: Arc<dyn ActionExecutor>, call: ActionCall) -> WriteFuture {
        let write_future = async move { executor.execute(&call).await }.boxed().shared();
        self.0.insert(key, write_future.clone());
        write_future
    }

    pub(super) fn get(&self, key: &str) -> Option<WriteFuture> {
        self.0.get(key)
    }

    pub(super) fn remove(&self, key: &str) {
        self.0.remove(key);
    }
}
