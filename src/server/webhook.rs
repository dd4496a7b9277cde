//! The webhook of each push channel, at `/webhooks/{channel id}`.

use std::{collections::HashMap, sync::Arc};

use axum::{
    Router,
    body::Bytes,
    extract::{DefaultBodyLimit, Query, State},
    http::HeaderMap,
    routing::get,
};
use tramline_ports::{Channel, WebhookParser};
use tramline_runtime::Runtime;

use super::ApiError;

/// Providers batch events, in bodies of up to 3 MB.
const MAX_WEBHOOK_BYTES: usize = 4 << 20;

#[derive(Clone)]
struct WebhookState {
    runtime: Arc<Runtime>,
    channel: Channel,
}

impl WebhookState {
    fn require_parser(&self) -> Result<&dyn WebhookParser, ApiError> {
        let settings_table = self.channel.profile.settings_table;
        self.channel.webhook_parser.as_deref().ok_or(ApiError::WebhookNotConfigured { settings_table })
    }
}

/// An unconfigured channel has a route too, so that its 404 response names the missing settings table.
pub fn build_router(runtime: &Arc<Runtime>) -> Router {
    let mut router = Router::new();
    for channel in runtime.channels().iter().filter(|channel| channel.profile.is_push()) {
        let state = WebhookState { runtime: runtime.clone(), channel: channel.clone() };
        let handlers = get(verify_subscription).post(receive_webhook).layer(DefaultBodyLimit::max(MAX_WEBHOOK_BYTES));
        router = router.route(&format!("/webhooks/{}", channel.id()), handlers.with_state(state));
    }
    router
}

async fn verify_subscription(
    State(state): State<WebhookState>,
    Query(query): Query<HashMap<String, String>>,
) -> Result<String, ApiError> {
    Ok(state.require_parser()?.verify_subscription(&query)?)
}

/// Responds with 200 only after every event in `body` is stored. On any other status the provider resends the whole
/// body, and the events already stored are deduplicated.
async fn receive_webhook(State(state): State<WebhookState>, headers: HeaderMap, body: Bytes) -> Result<(), ApiError> {
    let parser = state.require_parser()?;
    parser.verify_signature(&headers, &body)?;
    let events = parser.parse_events(&body)?;
    Ok(state.runtime.receive_channel_events(state.channel.id(), events).await?)
}
