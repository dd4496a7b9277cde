//! The settings that every back end shares.

use std::{path::PathBuf, sync::Arc, time::Duration};

use jiff::tz::TimeZone;

/// Looks up an environment variable.
pub type EnvLookup = Arc<dyn Fn(&str) -> Option<String> + Send + Sync>;

pub struct ActionConfig {
    /// The workspace directory, against which a relative database path is resolved.
    pub directory: PathBuf,
    pub currency: String,
    pub zone: TimeZone,
    /// The timeout for one attempt, unless the action sets its own.
    pub timeout: Duration,
    pub max_response_bytes: usize,
    pub env_lookup: EnvLookup,
}

impl ActionConfig {
    /// Reads variable `name` without trailing line breaks, which a value from a file can have. An empty value counts as
    /// unset.
    pub(crate) fn get_env_variable(&self, name: &str) -> Option<String> {
        let mut value = (self.env_lookup)(name)?;
        value.truncate(value.trim_end_matches(['\r', '\n']).len());
        (!value.is_empty()).then_some(value)
    }
}
