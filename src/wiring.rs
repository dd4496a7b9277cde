//! Builds the real adapters and the runtime from a workspace's settings.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use tramline_actions::{ActionClient, ActionConfig, ActionError, FetchFileFn};
use tramline_channels::ChannelError;
use tramline_model::{ModelClient, ModelConfigError, TranscriptionClient};
use tramline_ports::{
    ChannelRegistry, HandoffNotifier, LanguageModel, MessageSender, ModelConfig, NotifyError, SpeechToText,
    TranscriptionError, WebhookNotifier,
};
use tramline_runtime::{Runtime, RuntimeBuilder, SkillLearner};
use tramline_store::Store;
use tramline_types::value::FileRef;
use tramline_workspace::Workspace;

pub use tramline_channels::build_unconfigured_registry;

/// The built-in prompts by file stem. A workspace's file of the same stem overrides one.
const DEFAULT_PROMPTS: [(&str, &str); 4] = [
    ("dispatch", include_str!("../prompts/dispatch.md")),
    ("judge", include_str!("../prompts/judge.md")),
    ("intake", include_str!("../prompts/intake.md")),
    ("say", include_str!("../prompts/say.md")),
];
const DEFAULT_LEARN_PROMPT: &str = include_str!("../prompts/learn.md");

#[derive(Debug, thiserror::Error)]
pub enum WiringError {
    #[error("procedures/actions.toml needs environment variables that are not set: {}", names.join(", "))]
    UnsetVariables { names: Vec<String> },
    #[error("the hand-off webhook is not a web address: {0}")]
    InvalidHandoffUrl(url::ParseError),
    #[error(transparent)]
    Action(#[from] ActionError),
    #[error(transparent)]
    Channel(#[from] ChannelError),
    #[error(transparent)]
    Model(#[from] ModelConfigError),
    #[error(transparent)]
    Notifier(#[from] NotifyError),
}

/// Builds a runtime with every configured adapter and with skills enabled. It sends messages through `channels`.
pub fn build_runtime(
    workspace: &Workspace,
    store: Store,
    channels: ChannelRegistry,
) -> Result<Arc<Runtime>, WiringError> {
    let handoff_notifier = build_handoff_notifier(workspace)?;
    let runtime =
        configure_runtime(workspace)?.with_channels(channels).with_handoff_notifier(handoff_notifier).build(store);
    runtime.enable_skills_with(&workspace.compiled, build_skill_learner(workspace));
    Ok(runtime)
}

/// Returns a builder with the workspace's actions, model and transcription. It has no channel sender and no hand-off
/// notifier, so its runtime contacts neither customers nor staff.
pub fn configure_runtime(workspace: &Workspace) -> Result<RuntimeBuilder, WiringError> {
    let transcriber = workspace.settings.build_transcription_config().map(TranscriptionClient::new).transpose()?;
    let mut action_client = build_action_client(workspace)?;
    let mut speech_to_text: Option<Arc<dyn SpeechToText>> = None;
    // Channel settings that `serve` would reject must not fail a command that does not use them.
    if let Ok(channels) = build_channel_registry(workspace)
        && let Some(sender) = &channels.get_primary_push().sender
    {
        action_client = action_client.with_files(build_file_fetcher(sender.clone()));
        if let Some(transcriber) = transcriber {
            speech_to_text = Some(Arc::new(VoiceNoteTranscriber { sender: sender.clone(), transcriber }));
        }
    }
    let business = workspace.settings.business.clone();
    Ok(RuntimeBuilder::new(business, Arc::new(action_client), build_unconfigured_registry())
        .with_model(build_model(workspace)?)
        .with_speech_to_text(speech_to_text))
}

/// Returns every channel, with a sender and a webhook parser for each that the workspace configures.
pub fn build_channel_registry(workspace: &Workspace) -> Result<ChannelRegistry, WiringError> {
    Ok(tramline_channels::build_registry(workspace.settings.whatsapp.clone())?)
}

/// Returns the id of the business's number, or an empty string. Unlike a sender, this needs no valid credentials.
pub fn get_business_number(workspace: &Workspace) -> &str {
    workspace.settings.whatsapp.as_ref().map_or("", |config| &config.phone_number_id)
}

/// Fails if the catalog reads an environment variable that is not set.
pub fn build_action_client(workspace: &Workspace) -> Result<ActionClient, WiringError> {
    let business = &workspace.settings.business;
    let action_client = ActionClient::new(ActionConfig {
        directory: workspace.directory.clone(),
        currency: business.currency.clone(),
        zone: business.zone.clone(),
        timeout: business.limits.action_timeout.to_duration().unsigned_abs(),
        max_response_bytes: business.limits.max_response_bytes,
        env_lookup: Arc::new(|name| std::env::var(name).ok()),
    })?;
    let unset_variables =
        action_client.list_unset_variables(workspace.compiled.catalog.actions.values().map(|action| &**action));
    if !unset_variables.is_empty() {
        return Err(WiringError::UnsetVariables { names: unset_variables.iter().map(ToString::to_string).collect() });
    }
    Ok(action_client)
}

pub fn build_model(workspace: &Workspace) -> Result<Option<Arc<dyn LanguageModel>>, WiringError> {
    let Some(config) = workspace.settings.build_model_config() else { return Ok(None) };
    Ok(Some(Arc::new(build_model_client(config)?)))
}

fn build_handoff_notifier(workspace: &Workspace) -> Result<Option<Arc<dyn HandoffNotifier>>, WiringError> {
    let Some(webhook) = &workspace.settings.handoff_webhook else { return Ok(None) };
    let url = webhook.url.parse().map_err(WiringError::InvalidHandoffUrl)?;
    Ok(Some(Arc::new(WebhookNotifier::new(url, webhook.token.clone())?)))
}

fn build_file_fetcher(sender: Arc<dyn MessageSender>) -> FetchFileFn {
    Arc::new(move |file| {
        let sender = sender.clone();
        Box::pin(async move { sender.download(&file, usize::MAX).await })
    })
}

/// Builds a model client, with the built-in prompt for each call that `config` has no prompt for.
pub fn build_model_client(mut config: ModelConfig) -> Result<ModelClient, WiringError> {
    for (stem, text) in DEFAULT_PROMPTS {
        config.prompts.entry(stem.into()).or_insert_with(|| text.into());
    }
    Ok(ModelClient::new(config)?)
}

pub fn build_skill_learner(workspace: &Workspace) -> SkillLearner {
    let Some(config) = workspace.settings.build_model_config() else { return SkillLearner::default() };
    let prompt = config.prompts.get("learn").map_or(DEFAULT_LEARN_PROMPT, String::as_str).to_owned();
    SkillLearner { model_factory: Some(Box::new(move || Ok(Arc::new(build_model_client(config.clone())?)))), prompt }
}

/// Downloads a voice note from its channel and transcribes it.
struct VoiceNoteTranscriber {
    sender: Arc<dyn MessageSender>,
    transcriber: TranscriptionClient,
}

impl SpeechToText for VoiceNoteTranscriber {
    fn transcribe<'a>(&'a self, recording: &'a FileRef) -> BoxFuture<'a, Result<String, TranscriptionError>> {
        Box::pin(async move {
            let contents = self.sender.download(recording, TranscriptionClient::MAX_RECORDING_BYTES).await?;
            self.transcriber.transcribe(recording, contents).await
        })
    }
}
