//! The runtime processes turns: it leases a conversation, performs the effects that the core requests, commits, and
//! sends the replies. The server, the terminal chat and the regression runner all use this runtime.

mod agent;
pub mod authoring;
mod codec;
mod collection;
mod conversation;
mod error;
#[cfg(test)]
mod golden_tests;
mod inbound;
mod lease;
mod metrics;
mod phrasing;
mod release;
mod runtime;
mod scheduler;
mod services;
pub mod skill;
mod skill_support;
mod stats;
mod worker;

pub use agent::{AgentCallResult, AgentClient, AgentConfig, CustomerPrompt};
pub use collection::TypedCollection;
pub use conversation::{
    ConversationEpisodes, ConversationExport, ConversationRepository, ConversationStatus, ConversationView,
    CustomerAddress, DeliveryFailure, ScanPage, SearchHit, StaffQueue, TurnResponse, UnmatchedRequest,
};
pub use error::{ErrorKind, NotFoundError, RejectionError, RuntimeError};
pub use inbound::{ExternalRequestReceipt, InboundSubmission, RawExternalRequest};
pub use phrasing::PhrasingService;
pub use release::{PublicationRecord, Release, ReleaseChange, ReleaseEntry, ReleaseRepository};
pub use runtime::{Runtime, RuntimeBuilder, open_store};
pub use skill_support::{ModelFactory, SkillGraphOrigin, SkillLearner};
pub use stats::{NO_PROCEDURE, ProcedureStats, RunStats, StatsRecorder, StepStats};

pub fn generate_seed() -> u128 {
    let mut bytes = [0; 16];
    match getrandom::fill(&mut bytes) {
        Ok(()) => u128::from_le_bytes(bytes),
        Err(_) => fastrand::u128(..),
    }
}

fn generate_request_id() -> String {
    format!("{:x}", generate_seed())
}
