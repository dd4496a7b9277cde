//! Compiler support for rules and policies besides lowering: hoisting gates, converting a catalog's `policy` to a
//! document, and importing dependency trees.

pub mod hoist;
pub mod import;
mod inline_policy;
mod standalone;
#[cfg(test)]
mod tests;
mod verify;

pub use inline_policy::InlinePolicy;
pub use verify::desugar_verify;
