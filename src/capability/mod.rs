//! The capability check: probes a model on the four calls and on following a frame, and stores the report.

mod calls;
mod frames;

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tramline_model::ModelClient;
use tramline_runtime::{RuntimeError, TypedCollection};
use tramline_store::Store;
use tramline_types::{business::BusinessProfile, model_call::ModelUsage};

const MODEL_CHECKS_COLLECTION: &str = "model_check";

#[derive(Debug, thiserror::Error)]
pub enum CapabilityError {
    #[error("the model's host gave no answer ({reason}), so nothing was stored")]
    NoResponse { reason: String },
    #[error("the probes' own program refused {operation}: {response}")]
    OperationRejected { operation: String, response: serde_json::Value },
    #[error(transparent)]
    Runtime(#[from] RuntimeError),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct CapabilityReport {
    pub model: String,
    pub at: Timestamp,
    #[serde(rename = "passed")]
    pub has_passed: bool,
    #[serde(rename = "parts")]
    pub groups: Vec<ProbeGroupResult>,
}

/// The result of the probes of one model call, or of the frame probes.
#[derive(Debug, Serialize, Deserialize)]
pub struct ProbeGroupResult {
    pub name: String,
    #[serde(rename = "asked")]
    pub probe_count: usize,
    #[serde(rename = "may_miss")]
    pub max_failures: usize,
    #[serde(rename = "misses")]
    pub failures: Vec<ProbeFailure>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ProbeFailure {
    pub probe: String,
    #[serde(rename = "wanted")]
    pub expected: String,
    #[serde(rename = "given")]
    pub actual: String,
}

impl CapabilityReport {
    /// Returns an error if the model's host fails, because that says nothing about the model. `on_probe` is called
    /// before each probe.
    pub async fn run_probes(
        model: &ModelClient,
        business: &Arc<BusinessProfile>,
        on_probe: &dyn Fn(&str),
    ) -> Result<Self, CapabilityError> {
        let mut groups = calls::run_probes(model, on_probe).await?;
        groups.push(frames::run_probes(model, business, on_probe).await?);
        let has_passed = groups.iter().all(ProbeGroupResult::has_passed);
        Ok(Self { model: model.name().to_owned(), at: Timestamp::now(), has_passed, groups })
    }

    pub async fn save(&self, store: &Store) -> Result<(), RuntimeError> {
        TypedCollection::new(store, MODEL_CHECKS_COLLECTION).put(&self.model, self).await
    }

    pub async fn load(store: &Store, model: &str) -> Result<Option<Self>, RuntimeError> {
        TypedCollection::new(store, MODEL_CHECKS_COLLECTION).get(model).await
    }
}

impl ProbeGroupResult {
    fn new(name: &str, max_failures: usize) -> Self {
        Self { name: name.to_owned(), probe_count: 0, max_failures, failures: Vec::new() }
    }

    pub fn has_passed(&self) -> bool {
        self.failures.len() <= self.max_failures
    }

    fn record_probe(
        &mut self,
        probe: &str,
        expected: &str,
        actual: String,
        usage: ModelUsage,
    ) -> Result<(), CapabilityError> {
        if usage.is_unanswered {
            return Err(CapabilityError::NoResponse { reason: usage.error.unwrap_or_default() });
        }
        self.probe_count += 1;
        if actual != expected {
            let actual = usage.error.unwrap_or(actual);
            self.failures.push(ProbeFailure { probe: probe.to_owned(), expected: expected.to_owned(), actual });
        }
        Ok(())
    }
}
