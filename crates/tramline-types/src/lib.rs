//! The data types that every other crate shares: values, graphs, messages, model calls and traces. No I/O.

#![cfg_attr(not(test), deny(clippy::disallowed_macros, clippy::disallowed_methods, clippy::disallowed_types))]

pub mod business;
mod error;
pub mod graph;
pub mod language;
pub mod message;
pub mod model_call;
pub mod review;
pub mod trace;
pub mod value;

pub use error::ConfigError;
