//! `tramline doctor`: checks each dependency of `serve`, and explains how to fix any that fails.

use std::{
    collections::BTreeMap,
    fmt::Display,
    io::{self, Write},
    time::Instant,
};

use tracing::instrument::WithSubscriber;
use tramline_actions::ActionHealth;
use tramline_channels::whatsapp::WhatsAppClient;
use tramline_compiler::Diagnostic;
use tramline_model::{ErrorHint, ModelError};
use tramline_ports::RetryPolicy;
use tramline_store::StoreError;
use tramline_types::graph::ActionProtocol;
use tramline_workspace::Workspace;

use crate::{
    cli::{CliError, StoreArgs, format_count, iter_settings_errors, sql_diagnostics::check_sql},
    wiring,
};

#[derive(clap::Args)]
pub struct DoctorArgs {
    #[command(flatten)]
    store: StoreArgs,
}

enum HealthStatus {
    Ok(String),
    /// The component is optional and not configured.
    Disabled(&'static str),
    Failed {
        reason: String,
        help: String,
    },
}

fn build_failure(reason: impl Display, help: impl Display) -> HealthStatus {
    HealthStatus::Failed { reason: reason.to_string(), help: help.to_string() }
}

impl DoctorArgs {
    pub async fn run(&self, workspace: &Workspace) -> Result<(), CliError> {
        let mut failure_count = print_statuses("files", check_files(workspace))?;
        // Invalid settings are replaced by the defaults, and checking the defaults would be misleading.
        if iter_settings_errors(workspace).next().is_none() {
            failure_count += print_statuses("store", [self.check_store(workspace).await])?;
            failure_count += print_statuses("actions", check_actions(workspace).await)?;
            failure_count += print_statuses("model", [check_model(workspace).await])?;
            failure_count += print_statuses("WhatsApp", [check_whatsapp(workspace).await])?;
        }
        if failure_count > 0 { Err(CliError::HealthChecksFailed { failure_count }) } else { Ok(()) }
    }

    async fn check_store(&self, workspace: &Workspace) -> HealthStatus {
        if self.store.url.is_none()
            && let Some(settings_failure) = check_settings(workspace, &["store"])
        {
            return settings_failure;
        }
        let probe = async {
            let store = self.store.open_store(workspace).await?;
            store.put("doctor", "probe", "").await?;
            store.delete("doctor", "probe").await?;
            Ok::<_, CliError>(())
        };
        // The store logs warnings about settings that can lose messages.
        let subscriber = tracing_subscriber::fmt().without_time().with_target(false).with_ansi(false);
        let Err(error) = probe.with_subscriber(subscriber.with_env_filter("tramline=warn").finish()).await else {
            return HealthStatus::Ok("it opens, and takes a write".into());
        };
        let help = match error {
            CliError::Store(StoreError::Unavailable(_)) => {
                "Start it, and check its address and password in --store, TRAMLINE_STORE or [store]."
            }
            CliError::Store(StoreError::Corrupt) => {
                "Give Tramline a file or a Redis database of its own, or restore a backup."
            }
            _ => "Mend that, or name another store in --store, TRAMLINE_STORE or [store].",
        };
        build_failure(error, help)
    }
}

/// Prints the `statuses` of `component`, and returns the number of failures.
fn print_statuses(component: &str, statuses: impl IntoIterator<Item = HealthStatus>) -> io::Result<usize> {
    let mut output = io::stdout();
    let mut failure_count = 0;
    for status in statuses {
        match status {
            HealthStatus::Ok(detail) => {
                writeln!(output, "   ok {component}: {}", detail.replace(char::is_control, " "))?
            }
            HealthStatus::Disabled(detail) => writeln!(output, "  off {component}: {detail}")?,
            HealthStatus::Failed { reason, help } => {
                failure_count += 1;
                writeln!(output, " FAIL {component}: {reason}\n      {help}")?;
            }
        }
    }
    Ok(failure_count)
}

fn check_settings(workspace: &Workspace, tables: &[&str]) -> Option<HealthStatus> {
    let diagnostics: Vec<&Diagnostic> = workspace.settings.iter_deferred_diagnostics(tables).collect();
    let help = diagnostics.first()?.help.as_deref().unwrap_or_default();
    let messages: Vec<&str> = diagnostics.iter().map(|diagnostic| diagnostic.message.as_str()).collect();
    Some(build_failure(messages.join("; "), help))
}

fn check_files(workspace: &Workspace) -> Vec<HealthStatus> {
    let mut errors = workspace.diagnostics.iter().filter(|diagnostic| diagnostic.is_error());
    let compile_status = match errors.next() {
        Some(first) => build_failure(
            format!("{}:{}: {}", first.file, first.line, first.message),
            format!("Run `tramline check`, which explains {}.", format_count(errors.count() + 1, "error")),
        ),
        None => HealthStatus::Ok(format!("{}, with no errors", format_count(workspace.documents.len(), "procedure"))),
    };
    [compile_status].into_iter().chain(check_settings(workspace, &["business", "api", "handoff"])).collect()
}

async fn check_actions(workspace: &Workspace) -> Vec<HealthStatus> {
    let client = match wiring::build_action_client(workspace) {
        Ok(client) => client,
        Err(error) => return vec![build_failure(error, "Set each before starting, as in: export NAME=...")],
    };
    let actions = &workspace.compiled.catalog.actions;
    let mut auth_failures = BTreeMap::<_, Vec<&str>>::new();
    let mut authenticated_count = 0;
    for (name, action) in actions {
        match client.check_health(action).await {
            Ok(ActionHealth::Authenticated) => authenticated_count += 1,
            Ok(ActionHealth::Validated | ActionHealth::Unchecked) => {}
            Err(error) => auth_failures.entry(error.to_string()).or_default().push(name),
        }
    }
    let sql_diagnostics = check_sql(workspace).into_iter();
    let mut failures: Vec<_> = sql_diagnostics
        .map(|diagnostic| build_failure(diagnostic.message, diagnostic.help.unwrap_or_default()))
        .collect();
    for (reason, names) in auth_failures {
        failures.push(build_failure(
            format!("{}: {reason}", names.join(", ")),
            "Check `token_url`, and the client's id and secret.",
        ));
    }
    if !failures.is_empty() {
        return failures;
    }
    let sql_action_count =
        actions.values().filter(|action| matches!(action.transport.protocol, ActionProtocol::Sql(_))).count();
    let counts = [
        (sql_action_count, "whose SQL fits the database"),
        (authenticated_count, "with an OAuth token"),
        (actions.len() - sql_action_count - authenticated_count, "not tried, as that would mean calling them"),
    ];
    let parts: Vec<_> =
        counts.iter().filter(|(count, _)| *count > 0).map(|(count, detail)| format!("{count} {detail}")).collect();
    if parts.is_empty() {
        return vec![HealthStatus::Disabled("the catalog has none")];
    }
    vec![HealthStatus::Ok(parts.join("; "))]
}

async fn check_model(workspace: &Workspace) -> HealthStatus {
    let Some(config) = workspace.settings.build_model_config() else {
        return HealthStatus::Disabled(
            "menus, taps and plain answers work without one. To add one, set TRAMLINE_MODEL.",
        );
    };
    if let Some(settings_failure) = check_settings(workspace, &["model"]) {
        return settings_failure;
    }
    let name = config.name.clone();

    let started_at = Instant::now();
    let model = match wiring::build_model_client(config) {
        Ok(model) => model,
        Err(error) => return build_failure(error, "Mend [model] in tramline.toml, or its environment variables."),
    };
    match model.check_health().await {
        Ok(()) => HealthStatus::Ok(format!("{name} answered in {} ms", started_at.elapsed().as_millis())),
        Err(error) => build_failure(format!("{name}: {error}"), get_model_help(&error)),
    }
}

fn get_model_help(error: &ModelError) -> &'static str {
    match error {
        ModelError::Status { hint: Some(ErrorHint::InsufficientQuota), .. } => {
            "Add credit to the account that the key belongs to."
        }
        ModelError::Status { hint: Some(ErrorHint::Temperature), .. } => "Remove `temperature` from [model].",
        ModelError::Status { hint: Some(ErrorHint::ReasoningEffort), .. } => "Remove `reasoning_effort` from [model].",
        ModelError::Status { hint: Some(ErrorHint::MaxCompletionTokens), .. } => {
            "Under [model], set token_cap_field = \"max_tokens\"."
        }
        ModelError::Status { hint: Some(ErrorHint::MaxTokens), .. } => {
            "Remove `token_cap_field` from [model], or lower `token_cap`."
        }
        ModelError::Status { status: 401, .. } => "Set OPENAI_API_KEY to a key that this host accepts.",
        ModelError::Status { status: 403, .. } => "Use a key that may use this model.",
        ModelError::Status { status: 404, .. } => {
            "Check the model's name, and that OPENAI_BASE_URL ends as the host says, usually in /v1."
        }
        ModelError::Status { status: 429, .. } => "The host is limiting this key. Wait, or raise its limits.",
        ModelError::TimedOut => "Use a quicker model, or raise `deadline` under [model].",
        ModelError::Unreachable => "Check OPENAI_BASE_URL, and that this machine can reach it.",
        ModelError::Truncated => "Raise `token_cap` under [model].",
        _ => "Use a model and host that support `json_schema` responses.",
    }
}

async fn check_whatsapp(workspace: &Workspace) -> HealthStatus {
    if let Some(settings_failure) = check_settings(workspace, &["channels"]) {
        return settings_failure;
    }
    let whatsapp = match workspace.settings.whatsapp.clone().map(WhatsAppClient::new) {
        None => return HealthStatus::Disabled("to connect a number, add [channels.whatsapp] to tramline.toml."),
        Some(Err(error)) => return build_failure(error, "Mend [channels.whatsapp] in tramline.toml."),
        Some(Ok(whatsapp)) => whatsapp,
    };
    let identity = match whatsapp.fetch_identity().await {
        Ok(identity) => identity,
        Err(error) => {
            let help = match error.retry_policy {
                RetryPolicy::Account => {
                    "Copy `phone_number_id` from the app's API Setup page. Use a system user's token for that number's \
                     account, with whatsapp_business_messaging and whatsapp_business_management."
                }
                RetryPolicy::Reformat => {
                    "Copy `phone_number_id` from the app's API Setup page. It is not the account's id."
                }
                _ => "Check `api_url`, and that this machine can reach it.",
            };
            return build_failure(error, help);
        }
    };
    match whatsapp.verify_app_secret().await {
        Ok(()) => HealthStatus::Ok(format!("Meta accepts the token and the app secret for {}", identity.trim())),
        Err(error) if error.retry_policy == RetryPolicy::Transient => build_failure(error, "Try again in a moment."),
        Err(_) => build_failure(
            "Meta accepts the token, but `app_secret` is not the secret of the token's app",
            "Copy it from App settings, Basic. With a wrong one, every webhook is refused.",
        ),
    }
}
