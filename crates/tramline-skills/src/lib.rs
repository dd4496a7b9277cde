//! Learned skills: routines demonstrated by staff, stored as small graphs that run without a model.
//!
//! JSON that passes `SkillGates` becomes a `ValidatedSkill`, the only type that can be lowered for the interpreter.

#![cfg_attr(not(test), deny(clippy::disallowed_macros, clippy::disallowed_methods, clippy::disallowed_types))]

mod condition;
mod definition;
mod describe;
mod diagnostics;
mod episode;
mod error;
mod gates;
mod json;
mod learning_prompt;
mod lower;
mod package;
mod reference;
mod replay;
mod structure;
mod taint;
mod trust;
mod type_check;

pub use episode::{Episode, EpisodeAction, MAX_EPISODES};
pub use error::{InputError, SkillError};
pub use gates::{GateResult, SkillGates, ValidatedSkill, hash_graph};
pub use json::parse_json;
pub use learning_prompt::{LearnedGraph, LearningPrompt};
pub use lower::{build_single_action_graph, decode_inputs, to_variables};
pub use package::SkillPackage;
pub use trust::{SkillHistoryEntry, SkillRunGrade, TrustStage, TrustState, build_trusted_history, prune_history};
