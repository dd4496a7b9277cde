//! The HTTP server: the channels' webhooks and the API that the console uses.

mod accounts;
mod auth;
mod authoring;
mod channel_id;
mod chat;
mod console;
mod error;
mod external_requests;
mod extract;
mod files;
mod metrics;
mod openapi;
mod search;
mod sign_in;
mod skills;
mod staff;
mod stats;
mod users;
mod validate;
mod webhook;

use std::{path::PathBuf, sync::Arc};

use axum::{
    Router,
    extract::{DefaultBodyLimit, State},
    http::{HeaderValue, header},
    middleware::{from_extractor_with_state, from_fn, map_response},
    response::Response,
    routing::get,
};
use secrecy::SecretString;
use tramline_runtime::{Runtime, RuntimeError};
use utoipa_axum::router::OpenApiRouter;

use accounts::Principal;
pub use accounts::{AccountError, AccountRepository, Right, Rights};
use error::ApiError;
pub use users::format_rights;

const MAX_REQUEST_BYTES: usize = 256 << 10;
/// Fits a document of the maximum size after JSON escaping.
const MAX_ADMIN_REQUEST_BYTES: usize = 4 << 20;
/// `style-src` allows inline styles because CodeMirror injects its own style sheets.
const CONTENT_SECURITY_POLICY: &str = "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; \
    object-src 'none'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'";

pub struct AppState {
    pub runtime: Arc<Runtime>,
    /// The workspace directory, from which regression cases are read.
    pub workspace_directory: PathBuf,

    pub chat_token: Option<SecretString>,
    pub api_token: Option<SecretString>,
}

type SharedAppState = State<Arc<AppState>>;
/// A router together with the OpenAPI descriptions of its routes.
type ApiRouter = OpenApiRouter<Arc<AppState>>;

/// Every route here requires authentication, in addition to any right that its handler requires.
fn build_admin_routes() -> ApiRouter {
    ApiRouter::new()
        .merge(sign_in::build_routes())
        .merge(users::build_routes())
        .merge(staff::build_routes())
        .merge(search::build_routes())
        .merge(stats::build_routes())
        .merge(files::build_routes())
        .merge(authoring::build_routes())
        .merge(skills::build_routes())
        .merge(external_requests::build_routes())
}

pub fn build_router(app: AppState) -> Router {
    let app = Arc::new(app);
    let admin_routes = build_admin_routes()
        .route_layer(from_extractor_with_state::<Principal, _>(app.clone()))
        .layer(DefaultBodyLimit::max(MAX_ADMIN_REQUEST_BYTES));
    let public_routes = sign_in::build_public_routes().layer(DefaultBodyLimit::max(MAX_REQUEST_BYTES));
    let browser_routes =
        admin_routes.merge(public_routes).merge(console::build_routes()).layer(map_response(add_security_headers));
    let (api, route_docs) =
        browser_routes.merge(chat::build_routes().layer(DefaultBodyLimit::max(MAX_REQUEST_BYTES))).split_for_parts();
    let document = openapi::build_document(route_docs, app.runtime.channels());
    // Stored as serialized JSON, which takes far less memory than the document tree.
    let document = Arc::new(serde_json::value::to_raw_value(&document).unwrap_or_default());
    let webhook_routes = webhook::build_router(&app.runtime);
    api.route("/openapi.json", get(async move || extract::Json(document)))
        .route("/healthz", get(check_health))
        .route("/metrics", get(metrics::get_metrics))
        .with_state(app)
        .merge(webhook_routes)
        .layer(from_fn(error::catch_panic))
}

impl AppState {
    fn accounts(&self) -> AccountRepository<'_> {
        AccountRepository::new(self.runtime.store(), self.runtime.now())
    }

    /// Appends an entry to the audit log.
    async fn record_audit_entry(&self, principal: &Principal, action: &str, target: &str) {
        self.accounts().record_audit_entry(&principal.name, action, target).await;
    }
}

/// Adds the browser security headers to `response`, except those that the handler has already set.
async fn add_security_headers(mut response: Response) -> Response {
    let headers = [
        (header::CONTENT_SECURITY_POLICY, CONTENT_SECURITY_POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::X_FRAME_OPTIONS, "DENY"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    for (name, value) in headers {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

async fn check_health(State(app): SharedAppState) -> Result<&'static str, ApiError> {
    app.runtime.store().ping().await.map_err(RuntimeError::from)?;
    Ok("ok")
}
