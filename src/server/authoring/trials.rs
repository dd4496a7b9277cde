//! Routes for trials: chatting with a draft.

use axum::extract::State;
use serde::{Deserialize, Serialize};
use tramline_engine::interpreter::add_period;
use tramline_ports::MessagePreview;
use tramline_regression::simulator::sample_default_value;
use tramline_runtime::{
    ConversationStatus,
    authoring::{Trial, TrialInput, TrialTurn},
};
use tramline_types::{
    graph::{ActionCall, ActionOutcome},
    message::{Customer, MessageContent, normalize_phone},
    trace::{TraceEvent, TurnTrace, describe_content},
    value::{Period, Value},
};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{build_test_target, load_source_overrides};
use crate::server::{
    ApiRouter, AppState, SharedAppState,
    auth::ReviewAuth,
    error::RequestError,
    extract::{ApiResult, Json, Path},
};

/// A message of 4,096 characters in UTF-8, plus space for the enclosing JSON.
const MAX_MESSAGE_BYTES: usize = 5 * 4096;
const MAX_NAME_CHARS: usize = 200;
const DEFAULT_PHONE: &str = "+15555550100";

pub fn build_routes() -> ApiRouter {
    ApiRouter::new().routes(routes!(start_trial)).routes(routes!(get_trial)).routes(routes!(send_trial_message))
}

#[derive(Deserialize, ToSchema)]
struct StartTrialRequest {
    /// Defaults to the saved text.
    source: Option<String>,
    /// Other procedures whose drafts are used in place of their published texts.
    #[serde(rename = "with")]
    included_drafts: Option<Vec<String>>,
    /// The value of `@customer.phone`. Reads are real, so this determines whose orders are found.
    phone: Option<String>,
    name: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct TrialView {
    id: String,
    procedure: String,
    customer: Customer,
    /// Messages that start the procedure or one of its callers.
    #[serde(rename = "openings")]
    opening_messages: Vec<String>,
    status: ConversationStatus,
    turns: Vec<TrialTurnView>,
}

#[derive(Serialize, ToSchema)]
struct TrialTurnView {
    /// The customer's message, with any secret masked.
    #[serde(rename = "heard")]
    customer_message: Option<String>,
    /// The replies as the primary push channel displays them.
    messages: Vec<MessagePreview>,
    /// The `rest` field has the active step, and each `model` event describes one model call.
    trace: TurnTrace,
    /// The variables of the runs that are still active after the turn.
    variables: serde_json::Map<String, serde_json::Value>,
}

impl TrialView {
    fn new(trial: Trial, app: &AppState) -> Self {
        let Trial { id, procedure, customer, opening_messages, status, turns, .. } = trial;
        let profile = app.runtime.channels().get_primary_push().profile;
        let to_turn_view = |TrialTurn { trace, messages, variables }| TrialTurnView {
            customer_message: trace.events.iter().find_map(|event| {
                if let TraceEvent::MessageReceived(content) = event { Some(describe_content(content)) } else { None }
            }),
            messages: messages.iter().flat_map(|reply| profile.build_previews(reply)).collect(),
            trace,
            variables,
        };
        Self { id, procedure, customer, opening_messages, status, turns: turns.into_iter().map(to_turn_view).collect() }
    }
}

/// Start a trial conversation on a draft. The trial is private to you, and expires an hour after its last message.
#[utoipa::path(post, path = "/v1/procedures/{name}/trials", tag = "try", responses((status = OK, body = TrialView)))]
async fn start_trial(
    State(app): SharedAppState,
    ReviewAuth(principal): ReviewAuth,
    Path(name): Path<String>,
    Json(request): Json<StartTrialRequest>,
) -> ApiResult<TrialView> {
    let overrides =
        load_source_overrides(&app, &name, request.source, &request.included_drafts.unwrap_or_default()).await?;
    let filter_non_blank = |text: Option<String>| text.filter(|text| !text.trim().is_empty());
    let phone = normalize_phone(filter_non_blank(request.phone).as_deref().unwrap_or(DEFAULT_PHONE));
    let phone = phone.ok_or(RequestError::InvalidPhone { field: "phone" })?;
    let customer_name = filter_non_blank(request.name).map(|name| name.chars().take(MAX_NAME_CHARS).collect());
    let customer = Customer { id: Some("trial".into()), phone: Some(phone), name: customer_name };
    let trial = app.runtime.trials().start_trial(&name, overrides, customer, &principal.name).await?;
    app.record_audit_entry(&principal, "tried a draft", &name).await;
    Ok(Json(TrialView::new(trial, &app)))
}

#[utoipa::path(get, operation_id = "read_trial", path = "/v1/trials/{id}", tag = "try",
    responses((status = OK, body = TrialView)))]
async fn get_trial(
    State(app): SharedAppState,
    ReviewAuth(principal): ReviewAuth,
    Path(id): Path<String>,
) -> ApiResult<TrialView> {
    let trial = app.runtime.trials().get_trial(&id, &principal.name).await?;
    Ok(Json(TrialView::new(trial, &app)))
}

#[derive(Deserialize, ToSchema)]
struct TrialMessageRequest {
    /// Such as `{"text": "hello"}`, or `{"tap": {"id": "..."}}` with an option's id.
    content: MessageContent,
    /// The simulated outcome of every write in this turn. Defaults to `succeeds`.
    #[serde(rename = "writes")]
    write_outcome: Option<SimulatedWriteOutcome>,
    /// With `fails`, one of the action's named errors.
    error: Option<String>,
}

#[derive(Clone, Copy, Default, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum SimulatedWriteOutcome {
    #[default]
    Succeeds,
    Fails,
    Unknown,
}

/// Send a message as the customer. Writes are simulated and never executed.
///
/// The texts `/later 2 hours`, `/event NAME with field: value` and `/start NAME with input: value` instead advance the
/// clock or simulate an external request, and add a turn for each resulting event.
#[utoipa::path(post, operation_id = "try_message", path = "/v1/trials/{id}/messages", tag = "try",
    responses((status = OK, body = TrialView)))]
async fn send_trial_message(
    State(app): SharedAppState,
    ReviewAuth(principal): ReviewAuth,
    Path(id): Path<String>,
    Json(TrialMessageRequest { content, write_outcome, error }): Json<TrialMessageRequest>,
) -> ApiResult<TrialView> {
    if describe_content(&content).trim().is_empty() || serde_json::json!(content).to_string().len() > MAX_MESSAGE_BYTES
    {
        return Err(RequestError::InvalidTrialMessageLength.into());
    }
    let business = app.runtime.business().clone();
    let trial = app.runtime.trials().get_trial(&id, &principal.name).await?;
    let now = add_period(app.runtime.now(), Period::from_seconds(trial.clock_offset_seconds));
    let trimmed_text = if let MessageContent::Text(text) = &content { text.trim() } else { "" };
    let input = match trimmed_text.split_once(' ').unwrap_or((trimmed_text, "")) {
        ("/later", period) => TrialInput::AdvanceClock(period.trim().parse().map_err(RequestError::InvalidPeriod)?),
        (command @ ("/event" | "/start"), arguments) => {
            let compiled = app.runtime.publisher().plan_publish(&trial.texts).await?.compiled;
            let target = build_test_target(&app, &compiled);
            let request = tramline_regression::parse_external_request(
                target,
                command == "/event",
                arguments,
                business.zone.to_datetime(now),
            );
            TrialInput::ExternalRequest(request.map_err(RequestError::InvalidTrialCommand)?)
        }
        _ => TrialInput::Message(content),
    };
    let write_stub = move |call: &ActionCall| match write_outcome.unwrap_or_default() {
        SimulatedWriteOutcome::Succeeds => {
            let sample_result =
                |value_type| sample_default_value(&call.action.name, value_type, &call.types, &business, now);
            ActionOutcome::Done(call.action.returns.as_ref().map_or(Value::MISSING, sample_result))
        }
        SimulatedWriteOutcome::Fails => {
            let error = error.clone().filter(|error| call.action.errors.contains(error));
            ActionOutcome::Failed { error, reason: "it was made to fail for this trial".into() }
        }
        SimulatedWriteOutcome::Unknown => {
            ActionOutcome::Unknown { reason: "it was left unanswered for this trial".into() }
        }
    };
    let trial = app.runtime.trials().advance_trial(trial, input, Box::new(write_stub)).await?;
    Ok(Json(TrialView::new(trial, &app)))
}
