//! A catalog action as pinned in a graph, and a single call to it.

use std::{collections::BTreeSet, sync::Arc};

use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use super::{ActionTransport, Policy, Version};
use crate::value::{Fields, Period, RecordTypes, TextTemplate, Value, ValueType, json};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Action {
    pub name: String,
    /// In the positional order used by `for`.
    pub inputs: Vec<(String, ValueType)>,
    pub returns: Option<ValueType>,
    /// The names of the errors that a branch can test for.
    pub errors: BTreeSet<String>,
    pub access: ActionAccess,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub policy: Option<Policy>,
    #[serde(rename = "via")]
    pub transport: ActionTransport,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ActionAccess {
    /// `ttl` is how long a write may rely on the result. It overrides the workspace's limit.
    Read {
        #[serde(rename = "fresh_for")]
        ttl: Option<Period>,
    },
    Write(WriteOptions),
}

/// The options of a write action. Placeholders in the templates name the action's inputs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WriteOptions {
    /// `None` only for a write that the catalog marks as internal.
    pub confirm: Option<TextTemplate>,
    /// Whether resending the write with the same idempotency key is safe.
    #[serde(rename = "idempotent")]
    pub is_idempotent: bool,
    pub once_per: Option<TextTemplate>,
    /// Set by `destructive = false`, which exempts the write from the blast-radius gate for skills.
    #[serde(rename = "harmless", default, skip_serializing_if = "std::ops::Not::not")]
    pub is_non_destructive: bool,
}

/// An action with the values to call it with.
#[derive(Clone, Debug)]
pub struct ActionCall {
    pub action: Arc<Action>,
    pub types: Arc<RecordTypes>,
    pub inputs: Fields,
    /// A write's idempotency key.
    pub key: Option<String>,
}

/// The outcome of an action call. `reason` is for staff and traces, and contains no secret, URL or response body.
#[derive(Clone, Debug, PartialEq)]
pub enum ActionOutcome {
    Done(Value),
    /// The action had no effect. `error` is the catalog's name for the error.
    Failed {
        error: Option<String>,
        reason: String,
    },
    /// A write that may or may not have been applied.
    Unknown {
        reason: String,
    },
}

impl Action {
    /// Returns a copy of the action whose policy is linked to the compiled graph `version`.
    pub fn with_policy_version(&self, version: &Version) -> Arc<Self> {
        let policy = self.policy.clone().map(|policy| Policy { version: Some(version.clone()), ..policy });
        Arc::new(Self { policy, ..self.clone() })
    }

    pub fn as_write(&self) -> Option<&WriteOptions> {
        match &self.access {
            ActionAccess::Write(write) => Some(write),
            ActionAccess::Read { .. } => None,
        }
    }
}

impl ActionCall {
    /// Decodes the unwrapped result `json` into an outcome. A write whose result fails to decode may still have been
    /// applied, so its outcome is `Unknown`.
    pub fn decode_outcome(&self, json: &serde_json::Value, currency: &str, zone: &TimeZone) -> ActionOutcome {
        let Some(return_type) = &self.action.returns else { return ActionOutcome::Done(Value::MISSING) };
        match json::decode_value(json, return_type, &json::DecodeContext { types: &self.types, currency, zone }) {
            Ok(value) => ActionOutcome::Done(value),
            Err(error) if self.action.as_write().is_some() => ActionOutcome::Unknown { reason: error.to_string() },
            Err(error) => ActionOutcome::Failed { error: None, reason: error.to_string() },
        }
    }
}
