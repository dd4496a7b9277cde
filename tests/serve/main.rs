//! Black-box tests of the real binary: its channels, its commands and its behavior under failures.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "a broken fixture fails its test")]

#[path = "../support/mod.rs"]
mod support;

mod chat;
mod commands;
mod console;
mod doctor;
mod error_statuses;
mod harness;
mod import;
mod init;
mod media;
mod model;
mod operations;
mod outages;
mod released_interfaces;
mod released_stores;
mod replicas;
mod retention;
mod sending;
mod simulation;
mod staff;
mod store_compatibility;
mod time;
mod whatsapp;
