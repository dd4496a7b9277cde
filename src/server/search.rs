//! Routes for polling the inbox, searching conversations and listing unmatched requests.

use axum::extract::State;
use serde::{Deserialize, Serialize};
use tramline_runtime::{SearchHit, UnmatchedRequest};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::{
    ApiRouter, SharedAppState,
    auth::StaffAuth,
    error::RequestError,
    extract::{ApiResult, Json, Query, clamp_page_size},
};

const MAX_QUERY_CHARS: usize = 200;

pub fn build_routes() -> ApiRouter {
    ApiRouter::new()
        .routes(routes!(get_inbox_summary))
        .routes(routes!(search_conversations))
        .routes(routes!(list_unmatched_requests))
}

#[derive(Serialize, ToSchema)]
struct InboxSummary {
    /// Changes whenever a conversation enters a queue, leaves one, or has a turn while in one.
    revision: String,
    handed_off: usize,
    unsettled: usize,
    undelivered: usize,
}

/// Get the length of each queue. Poll this route, and reload the queues when `revision` changes.
#[utoipa::path(get, operation_id = "watch_inbox", path = "/v1/inbox", tag = "inbox",
    responses((status = OK, body = InboxSummary)))]
async fn get_inbox_summary(State(app): SharedAppState, _: StaffAuth) -> ApiResult<InboxSummary> {
    let ([handed_off, unsettled, undelivered], revision) =
        app.runtime.conversation_repository().get_queue_summary().await?;
    Ok(Json(InboxSummary { revision, handed_off, unsettled, undelivered }))
}

#[derive(Deserialize, IntoParams)]
struct SearchQuery {
    /// A phone number, an id, a name, or words from one recent message. If omitted, every conversation is listed.
    q: Option<String>,
    /// The `next` value of the previous page.
    cursor: Option<String>,
    limit: Option<usize>,
}

#[derive(Serialize, ToSchema)]
struct SearchPage {
    results: Vec<SearchHit>,
    /// The number of conversations that this request scanned, at most about 500.
    scanned: usize,
    /// The total number of conversations.
    total: usize,
    /// The cursor of the next page, or null on the last page. An empty page can still have a next page.
    next: Option<String>,
}

/// Search conversations, most recently active first.
#[utoipa::path(get, path = "/v1/search", tag = "conversations", params(SearchQuery),
    responses((status = OK, body = SearchPage)))]
async fn search_conversations(
    State(app): SharedAppState,
    _: StaffAuth,
    Query(query): Query<SearchQuery>,
) -> ApiResult<SearchPage> {
    let search_text = query.q.unwrap_or_default();
    let repository = app.runtime.conversation_repository();
    if search_text.chars().count() > MAX_QUERY_CHARS {
        return Err(RequestError::SearchQueryTooLong { max_chars: MAX_QUERY_CHARS }.into());
    }
    let business_number = app.runtime.channels().get_primary_push().get_number_id();
    let page =
        repository.search(&search_text, business_number, query.cursor.as_deref(), clamp_page_size(query.limit)).await?;
    Ok(Json(SearchPage {
        results: page.items,
        scanned: page.scanned_count,
        total: repository.count_recent().await?,
        next: page.next_cursor,
    }))
}

#[derive(Deserialize, IntoParams)]
struct UnmatchedQuery {
    /// The `next` value of the previous page.
    cursor: Option<String>,
    limit: Option<usize>,
}

#[derive(Serialize, ToSchema)]
struct UnmatchedPage {
    requests: Vec<UnmatchedRequest>,
    next: Option<String>,
}

/// List customer requests that matched no procedure, newest first. They contain customer text, so the `staff` right is
/// required.
#[utoipa::path(get, operation_id = "list_unmatched", path = "/v1/unmatched", tag = "insight", params(UnmatchedQuery),
    responses((status = OK, body = UnmatchedPage)))]
async fn list_unmatched_requests(
    State(app): SharedAppState,
    _: StaffAuth,
    Query(query): Query<UnmatchedQuery>,
) -> ApiResult<UnmatchedPage> {
    let repository = app.runtime.conversation_repository();
    let page = repository.list_unmatched(query.cursor.as_deref(), clamp_page_size(query.limit)).await?;
    Ok(Json(UnmatchedPage { requests: page.items, next: page.next_cursor }))
}
