//! `GET /metrics`, for Prometheus.

use axum::{extract::State, http::header::CONTENT_TYPE, response::IntoResponse};

use super::{SharedAppState, auth::StaffAuth};

pub async fn get_metrics(State(app): SharedAppState, _: StaffAuth) -> impl IntoResponse {
    ([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], app.runtime.render_metrics())
}
