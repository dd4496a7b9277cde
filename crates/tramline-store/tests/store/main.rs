//! Tests the store against real SQLite files and real Redis processes.

#![cfg(test)]

mod benchmark;
mod conformance;
mod differential;
mod fixtures;
mod leases;
mod persistence;
mod redis;
mod redis_failures;
mod sqlite_failures;
