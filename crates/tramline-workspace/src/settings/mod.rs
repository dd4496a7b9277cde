//! `tramline.toml`: the business, its model, channels, store and limits.

mod file;
mod key_error;
#[cfg(test)]
mod tests;
mod validator;

use std::{collections::BTreeMap, env, sync::Arc};

use secrecy::SecretString;
use tramline_compiler::{CompileOutput, Diagnostic, SourceFile};
use tramline_ports::{ModelConfig, TranscriptionConfig, WhatsAppConfig};
use tramline_types::{business::BusinessProfile, value::Period};

use crate::WorkspaceError;
use file::{ModelTable, TranscriptionTable};
use validator::{DeferredDiagnostic, SettingsValidator};

const DEFAULT_MODEL_BASE_URL: &str = "https://api.openai.com/v1";
const DEFAULT_MODEL_TIMEOUT_SECONDS: i64 = 8;

pub struct Settings {
    pub business: Arc<BusinessProfile>,
    pub whatsapp: Option<WhatsAppConfig>,
    pub chat_token: Option<SecretString>,
    pub api_token: Option<SecretString>,
    pub handoff_webhook: Option<HandoffWebhook>,
    pub store_url: Option<String>,
    pub(super) prompts: BTreeMap<String, String>,
    model: ModelTable,
    transcription: Option<TranscriptionTable>,
    deferred_diagnostics: Vec<DeferredDiagnostic>,
}

/// The endpoint that is notified of each handoff. It does not implement `Debug`, because `url` can be a secret.
#[derive(Clone)]
pub struct HandoffWebhook {
    pub url: String,
    pub token: Option<SecretString>,
}

impl Settings {
    pub(super) fn parse(
        source: &SourceFile,
        compiled: &CompileOutput,
        diagnostics: &mut Vec<Diagnostic>,
    ) -> Result<Self, WorkspaceError> {
        let mut validator = SettingsValidator::new(source, diagnostics);
        let file = validator.parse_file().unwrap_or_default();
        let business = validator.build_business_profile(&file, compiled)?;
        validator.validate_model_keys(&file.model);
        validator.validate_tokens(&file);
        validator.validate_webhook_url(&file);
        Ok(Self {
            business: Arc::new(business),
            whatsapp: file.channels.whatsapp,
            chat_token: file.channels.http.map(|http| http.token.into_inner()),
            api_token: file.api.map(|api| api.token.into_inner()).or_else(|| read_env_secret("TRAMLINE_API_TOKEN")),
            handoff_webhook: file
                .handoff
                .map(|handoff| HandoffWebhook { url: handoff.webhook.into_inner(), token: handoff.token }),
            store_url: file.store.map(|store| store.url),
            prompts: BTreeMap::new(),
            model: file.model,
            transcription: file.transcription,
            deferred_diagnostics: validator.into_deferred_diagnostics(),
        })
    }

    /// Yields the diagnostics that must be fixed before `tables` can be used, such as an unset environment variable.
    pub fn iter_deferred_diagnostics<'s>(&'s self, tables: &'s [&str]) -> impl Iterator<Item = &'s Diagnostic> {
        self.deferred_diagnostics
            .iter()
            .filter(|deferred| tables.contains(&deferred.table.as_str()))
            .map(|deferred| &deferred.diagnostic)
    }

    /// Without its own `base_url`, transcription uses the model's host. The model's API key is never sent to another
    /// host.
    pub fn build_transcription_config(&self) -> Option<TranscriptionConfig> {
        let table = self.transcription.as_ref()?;
        let (base_url, api_key) = match &table.base_url {
            Some(base_url) => (base_url.clone(), table.api_key.clone()),
            None => (self.get_model_base_url(), table.api_key.clone().or_else(|| self.get_model_api_key())),
        };
        Some(TranscriptionConfig { name: table.name.clone(), base_url, api_key })
    }

    /// Returns `None` unless a model is named.
    pub fn build_model_config(&self) -> Option<ModelConfig> {
        let table = &self.model;
        let timeout = table.timeout.unwrap_or(Period::from_seconds(DEFAULT_MODEL_TIMEOUT_SECONDS));
        Some(ModelConfig {
            name: read_env_var("TRAMLINE_MODEL").or_else(|| table.name.clone())?,
            base_url: self.get_model_base_url(),
            api_key: self.get_model_api_key(),
            timeout: timeout.to_duration().unsigned_abs(),
            parameters: table.parameters.clone(),
            prompts: self.prompts.clone(),
        })
    }

    fn get_model_base_url(&self) -> String {
        let base_url = self.model.base_url.clone().or_else(|| read_env_var("OPENAI_BASE_URL"));
        base_url.unwrap_or_else(|| DEFAULT_MODEL_BASE_URL.into())
    }

    fn get_model_api_key(&self) -> Option<SecretString> {
        self.model.api_key.clone().or_else(|| read_env_secret("OPENAI_API_KEY"))
    }
}

/// Treats an empty variable as unset.
fn read_env_var(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

fn read_env_secret(name: &str) -> Option<SecretString> {
    read_env_var(name).map(SecretString::from)
}
