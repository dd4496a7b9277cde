//! End-to-end tests of actions, from catalog text to a loopback server or a SQLite file.

mod delivery;
mod mock_server;
mod requests;
mod sql;

use std::{sync::Arc, time::Duration};

use jiff::tz::TimeZone;
use serde_json::Value as Json;
use tempfile::TempDir;
use tramline_compiler::{SourceFile, catalog};
use tramline_types::{
    graph::{Action, ActionCall, ActionOutcome},
    value::json,
};

use super::{ActionClient, ActionConfig};

struct ActionFixture {
    directory: TempDir,
    catalog: catalog::Catalog,
    client: ActionClient,
}

impl ActionFixture {
    /// `url` is the value of `${URL}`.
    fn new(text: &str, url: &str) -> Self {
        let (catalog, diagnostics) =
            catalog::parse_catalog(&SourceFile { path: "actions.toml".into(), text: text.into() });
        assert!(!diagnostics.iter().any(|diagnostic| diagnostic.is_error()), "{diagnostics:#?}");
        let directory = TempDir::new().unwrap();
        Self { client: Self::build_client(&directory, url), directory, catalog }
    }

    fn build_client(directory: &TempDir, url: &str) -> ActionClient {
        let url = url.to_owned();
        let env_lookup = Arc::new(move |name: &str| match name {
            "URL" => Some(url.clone()),
            "TOKEN" => Some("s3cret+\n".into()),
            "EMPTY" => Some(String::new()),
            _ => None,
        });
        let config = ActionConfig {
            directory: directory.path().into(),
            currency: "EUR".into(),
            zone: TimeZone::UTC,
            timeout: Duration::from_secs(20),
            max_response_bytes: 4096,
            env_lookup,
        };
        ActionClient::new(config).unwrap()
    }

    fn build_call(&self, name: &str, inputs: Json) -> ActionCall {
        let action: Arc<Action> = self.catalog.actions[name].clone();
        let context = json::DecodeContext { types: &self.catalog.types, currency: "EUR", zone: &TimeZone::UTC };
        let inputs = action
            .inputs
            .iter()
            .map(|(name, value_type)| (name.clone(), json::decode_value(&inputs[name], value_type, &context).unwrap()));
        ActionCall {
            inputs: inputs.collect(),
            key: action.as_write().map(|_| "key-1".into()),
            types: Arc::new(self.catalog.types.clone()),
            action,
        }
    }

    async fn execute_action(&self, name: &str, inputs: Json) -> String {
        format_outcome(self.client.execute(&self.build_call(name, inputs)).await)
    }
}

/// Formats `outcome` as the result's JSON, `failed`, `failed with name` or `unknown`.
fn format_outcome(outcome: ActionOutcome) -> String {
    match outcome {
        ActionOutcome::Done(value) => json::encode_value(&value).to_string(),
        ActionOutcome::Failed { error: Some(name), .. } => format!("failed with {name}"),
        ActionOutcome::Failed { error: None, .. } => "failed".into(),
        ActionOutcome::Unknown { .. } => "unknown".into(),
    }
}
