//! The port to a business's systems.

use futures_util::future::BoxFuture;
use tramline_types::graph::{ActionCall, ActionOutcome};

/// Executes catalog actions.
pub trait ActionExecutor: Send + Sync {
    fn execute<'a>(&'a self, call: &'a ActionCall) -> BoxFuture<'a, ActionOutcome>;

    /// Retries an idempotent write that may have been sent before a crash.
    fn resume<'a>(&'a self, call: &'a ActionCall) -> BoxFuture<'a, ActionOutcome> {
        self.execute(call)
    }
}
