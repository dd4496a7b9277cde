//! Lets staff download the photos, documents and voice notes that a customer sent.

use axum::{
    extract::State,
    http::header,
    response::{IntoResponse, Response},
};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use tramline_store::ConversationId;
use tramline_types::{message::MessageContent, trace::TraceEvent};
use utoipa_axum::routes;

use super::{ApiError, ApiRouter, SharedAppState, auth::StaffAuth, extract::Path};

/// Media types in which a browser executes no code. Any other file is served as an attachment.
const INLINE_MEDIA_TYPES: [&str; 5] = ["image/jpeg", "image/png", "image/webp", "audio/ogg", "video/mp4"];

pub fn build_routes() -> ApiRouter {
    ApiRouter::new().routes(routes!(download_file))
}

/// Download a file that the customer sent in this conversation. The file is fetched from the channel, which retains it
/// for a limited time.
#[utoipa::path(get, operation_id = "read_file", path = "/v1/conversations/{id}/files/{file}", tag = "conversations",
    responses((status = OK, content_type = "application/octet-stream", body = String)))]
async fn download_file(
    State(app): SharedAppState,
    StaffAuth(principal): StaffAuth,
    Path((id, file_id)): Path<(String, String)>,
) -> Result<Response, ApiError> {
    let id = ConversationId(id);
    let max_turns = app.runtime.business().limits.max_history_turns;
    let turns = app.runtime.conversation_repository().export(&id, max_turns).await?.turns;
    let file = turns.into_iter().flat_map(|turn| turn.events).find_map(|event| match event {
        TraceEvent::MessageReceived(MessageContent::File { file, .. }) if file.id == file_id => Some(file),
        _ => None,
    });
    let channel = app.runtime.channels().get_primary_push();
    let (Some(file), Some(sender)) = (file, &channel.sender) else {
        return Err(ApiError::CustomerFileNotFound { channel_name: channel.profile.display_name });
    };
    let contents = sender.download(&file, usize::MAX).await?;
    app.record_audit_entry(&principal, "opened a customer's file", &id.0).await;

    let inline_media_type =
        INLINE_MEDIA_TYPES.into_iter().find(|media_type| file.mime_type.split(';').next() == Some(media_type));
    let media_type = inline_media_type.unwrap_or("application/octet-stream");
    let disposition_type = if inline_media_type.is_some() { "inline" } else { "attachment" };
    let disposition =
        format!("{disposition_type}; filename*=UTF-8''{}", utf8_percent_encode(&file.to_safe_name(), NON_ALPHANUMERIC));
    Ok(([(header::CONTENT_TYPE, media_type.to_owned()), (header::CONTENT_DISPOSITION, disposition)], contents)
        .into_response())
}
