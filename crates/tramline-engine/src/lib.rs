//! The pure engine: the graph interpreter, the dialogue manager above it, and the protocol for outside agents.

#![cfg_attr(not(test), deny(clippy::disallowed_macros, clippy::disallowed_methods, clippy::disallowed_types))]

pub mod agent;
pub mod dialogue;
pub mod interpreter;
