//! Editing, trying and publishing procedures from the console. All state is in the store, so any replica can serve any
//! request.

mod cases;
mod drafts;
mod publish;
mod source_cache;
mod source_set;
mod trial;

use crate::RuntimeError;
pub use crate::{
    phrasing::PhrasingRecord,
    release::{ConsoleEdit, ConsoleRevision, FileRevision, SourceHash, SourceOverrides, SyncMode, normalize_text},
};
pub use cases::{SavedCase, SavedCaseRepository};
pub use drafts::{Draft, DraftService, SaveResult, WorkingCopy, validate_name};
pub use publish::{PublishPlan, PublishResult, Publisher};
pub(crate) use source_cache::SourceCache;
pub use source_set::{SourceDocument, SourceOverlay, SourceSet};
pub(crate) use trial::TrialRuntimeFactory;
pub use trial::{ClockOffset, Trial, TrialInput, TrialService, TrialTurn, WriteStub};

/// Runs `task` on the blocking pool, so that it does not stall the thread that processes turns.
pub async fn run_blocking<T: Send + 'static>(task: impl FnOnce() -> T + Send + 'static) -> Result<T, RuntimeError> {
    tokio::task::spawn_blocking(task).await.map_err(|_| RuntimeError::CompilerPanic)
}
