//! Tests of learned skills: the gates and trust stages in isolation, and runs through the real binary.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "a broken fixture fails its test")]

#[path = "../support/mod.rs"]
mod support;

mod commands;
mod gates;
mod lifecycle;
mod policies;
mod procedures;
mod runs;
mod staff;
mod trust;
