//! Runs and stores learned skills. Nothing in this module can reach a language model: it is given only the store, the
//! catalog's actions and a port to conversations. `tests/skill_isolation.rs` checks this.

mod catalog;
mod library;
mod repository;
mod runs;
mod schedule;
mod service;
mod view;

pub(crate) use library::SkillLibrary;
pub use repository::{SkillRepository, SkillSource};
pub use runs::{SkillRunRepository, SkillTrigger};
pub use schedule::SkillSchedule;
pub(crate) use service::ConversationPort;
pub use service::{ReviewInput, SkillService};
pub use view::{GateResultView, SkillHistory, SkillInput, SkillRunStatus, SkillRunView, SkillView};
#[cfg(test)]
pub(crate) use {
    repository::StoredSkill,
    runs::{SkillRunRecord, StoredSkillHistory},
    service::derive_run_id,
};

/// The format version of every record that this module stores.
const FORMAT_VERSION: u32 = 1;

fn generate_id() -> String {
    format!("{:016x}", crate::generate_seed() >> 64)
}
