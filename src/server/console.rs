//! Serves the console's static files, which `build.rs` bundles. They contain no data, so they require no
//! authentication.

use axum::{
    extract::Path,
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Redirect, Response},
    routing::get,
};

use super::{ApiError, ApiRouter};

const INDEX_PAGE: &str = "index.html";
const CONSOLE_MISSING_MESSAGE: &str = "This copy of Tramline was built without the console. To get it, install \
    Node.js 26 or later with npm, and build Tramline again with TRAMLINE_CONSOLE=require.";

// Declares `ConsoleFiles`.
include!(concat!(env!("OUT_DIR"), "/console.rs"));

pub fn build_routes() -> ApiRouter {
    ApiRouter::new()
        .route("/", get(async || Redirect::temporary("/console/")))
        .route("/console", get(async || Redirect::temporary("/console/")))
        .route("/console/", get(async |headers: HeaderMap| serve_file(INDEX_PAGE, &headers)))
        .route("/console/{name}", get(async |Path(name): Path<String>, headers: HeaderMap| serve_file(&name, &headers)))
}

fn serve_file(name: &str, request_headers: &HeaderMap) -> Response {
    let Some(file) = ConsoleFiles::get(name) else {
        return match name {
            INDEX_PAGE => (StatusCode::NOT_FOUND, CONSOLE_MISSING_MESSAGE).into_response(),
            _ => ApiError::ConsoleFileNotFound.into_response(),
        };
    };
    let etag = format!("\"{}\"", hex::encode(file.metadata.sha256_hash()));
    let is_cached = request_headers.get(header::IF_NONE_MATCH).is_some_and(|client_etag| client_etag == etag.as_str());
    // `no-cache` makes the browser revalidate every request, so an upgrade appears on the next load.
    let cache_headers = [(header::ETAG, etag), (header::CACHE_CONTROL, "no-cache".into())];
    if is_cached {
        return (StatusCode::NOT_MODIFIED, cache_headers).into_response();
    }
    (cache_headers, [(header::CONTENT_TYPE, format!("{}; charset=utf-8", file.metadata.mimetype()))], file.data)
        .into_response()
}
