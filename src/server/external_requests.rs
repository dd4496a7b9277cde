//! Routes for external systems: starting or cancelling a customer's run, and posting events that runs wait for.

use axum::{extract::State, http::StatusCode};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Map;
use tramline_ports::{Channel, ChannelId};
use tramline_runtime::{CustomerAddress, ExternalRequestReceipt, RawExternalRequest};
use tramline_types::message::Customer;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{
    ApiError, ApiRouter, AppState, SharedAppState,
    auth::StaffAuth,
    channel_id::RegisteredChannelId,
    error::RequestError,
    extract::Json,
    validate::{normalize_customer, validate_length, validate_optional_length},
};

type AcceptedResponse = Result<(StatusCode, Json<ExternalRequestReceipt>), ApiError>;

pub fn build_routes() -> ApiRouter {
    ApiRouter::new().routes(routes!(start_run)).routes(routes!(cancel_run)).routes(routes!(post_event))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct StartRunRequest {
    /// Idempotency key: makes the request safe to retry.
    id: String,
    /// Defaults to the primary push channel if that is configured, and otherwise to chat.
    #[schema(value_type = Option<ChannelId>)]
    channel: Option<RegisteredChannelId>,
    customer: Customer,
    procedure: String,
    /// A value for each name in the procedure's `Needs:` line.
    #[serde(default)]
    #[schema(value_type = Object)]
    inputs: Map<String, serde_json::Value>,
    /// The start time. Defaults to now.
    at: Option<Timestamp>,
    /// Replaces the customer's existing run with this key, and identifies the new run for cancellation.
    key: Option<String>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct CancelRunRequest {
    /// Idempotency key: makes the request safe to retry.
    id: String,
    #[schema(value_type = Option<ChannelId>)]
    channel: Option<RegisteredChannelId>,
    customer: Customer,
    key: String,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct EventRequest {
    /// Idempotency key: makes the request safe to retry.
    id: String,
    #[schema(value_type = Option<ChannelId>)]
    channel: Option<RegisteredChannelId>,
    customer: Customer,
    event: String,
    /// The fields that the catalog declares for the event. Others are dropped.
    #[serde(default)]
    #[schema(value_type = Object)]
    data: Map<String, serde_json::Value>,
}

/// Start a procedure for a customer, now or later.
#[utoipa::path(post, path = "/v1/runs", tag = "outreach",
    responses((status = ACCEPTED, body = ExternalRequestReceipt)))]
async fn start_run(State(app): SharedAppState, _: StaffAuth, Json(request): Json<StartRunRequest>) -> AcceptedResponse {
    let StartRunRequest { id, channel, customer, procedure, inputs, at, key } = request;
    validate_optional_length("key", key.as_deref())?;
    let start = RawExternalRequest::Start { procedure, inputs: inputs.into(), at, key };
    submit_external_request(&app, channel, customer, &id, start).await
}

/// Cancel the customer's run with this key, whether or not it has started.
#[utoipa::path(post, path = "/v1/runs/cancel", tag = "outreach",
    responses((status = ACCEPTED, body = ExternalRequestReceipt)))]
async fn cancel_run(
    State(app): SharedAppState,
    _: StaffAuth,
    Json(request): Json<CancelRunRequest>,
) -> AcceptedResponse {
    validate_length("key", &request.key)?;
    let cancel = RawExternalRequest::Cancel { key: request.key };
    submit_external_request(&app, request.channel, request.customer, &request.id, cancel).await
}

/// Post an event that a customer's run may be waiting for.
#[utoipa::path(post, path = "/v1/events", tag = "outreach",
    responses((status = ACCEPTED, body = ExternalRequestReceipt)))]
async fn post_event(State(app): SharedAppState, _: StaffAuth, Json(request): Json<EventRequest>) -> AcceptedResponse {
    let event = RawExternalRequest::Event { name: request.event, data: request.data.into() };
    submit_external_request(&app, request.channel, request.customer, &request.id, event).await
}

async fn submit_external_request(
    app: &AppState,
    channel_id: Option<RegisteredChannelId>,
    mut customer: Customer,
    id: &str,
    request: RawExternalRequest,
) -> AcceptedResponse {
    validate_length("id", id)?;
    normalize_customer(&mut customer)?;
    let channel = select_channel(app, channel_id)?;
    validate_customer_identity(&customer, channel)?;
    let address = CustomerAddress { channel: channel.id(), number: channel.get_number_id().to_owned(), customer };
    let receipt = app.runtime.submit_external_request(&address, id, request).await?;
    Ok((StatusCode::ACCEPTED, Json(receipt)))
}

/// Without a `channel_id`, selects the primary push channel if it is configured, and otherwise the
/// request/response channel.
fn select_channel(app: &AppState, channel_id: Option<RegisteredChannelId>) -> Result<&Channel, RequestError> {
    let channels = app.runtime.channels();
    let channel = match channel_id.and_then(|RegisteredChannelId(id)| channels.get(id)) {
        Some(channel) => channel,
        None if channels.get_primary_push().sender.is_some() => channels.get_primary_push(),
        None => channels.get_request_response(),
    };
    let is_configured = if channel.profile.is_push() { channel.sender.is_some() } else { app.chat_token.is_some() };
    if !is_configured {
        return Err(RequestError::ChannelNotConfigured { settings_table: channel.profile.settings_table });
    }
    Ok(channel)
}

fn validate_customer_identity(customer: &Customer, channel: &Channel) -> Result<(), RequestError> {
    let channel_name = channel.profile.display_name;
    if channel.profile.has_aliases() {
        // Accepting both would alias two identifiers that only the channel can verify as belonging to one person.
        if customer.id.is_some() == customer.phone.is_some() {
            return Err(RequestError::AmbiguousCustomer { channel_name });
        }
    } else if customer.id.is_none() {
        return Err(RequestError::MissingCustomerId { channel_name });
    }
    Ok(())
}
