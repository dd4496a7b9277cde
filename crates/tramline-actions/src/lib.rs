//! Executes catalog actions, and determines whether a write was applied, was not applied, or has an unknown outcome.

mod backend;
mod client;
mod config;
mod error;
mod files;
mod http;
mod render;
mod sql;
#[cfg(test)]
mod tests;

pub use backend::{ActionHealth, InvalidAction};
pub use client::{ActionClient, validate_actions};
pub use config::{ActionConfig, EnvLookup};
pub use error::{ActionError, SeedError};
pub use files::FetchFileFn;
