//! The HTTP chat channel: a request carries one message, and the response carries the turn's replies.

use axum::{Json, body::Bytes, extract::State};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tramline_engine::dialogue::InboundEvent;
use tramline_runtime::{ConversationStatus, CustomerAddress, TurnResponse};
use tramline_types::{
    message::{Attachment, Customer, Message, MessageContent, ReplyOption},
    value::{FileRef, Location},
};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{
    ApiRouter, AppState, SharedAppState,
    auth::ChatAuth,
    error::{ApiError, RequestError},
    extract::parse_json_body,
    validate::{MAX_ID_BYTES, normalize_customer, validate_length},
};

const MAX_LISTED_CUSTOMERS: usize = 200;
/// Limits `text` in characters, and `file` and `location` in bytes of JSON.
const MAX_TEXT_LENGTH: usize = 16_384;

pub fn build_routes() -> ApiRouter {
    ApiRouter::new()
        .routes(routes!(send_chat_message))
        .routes(routes!(collect_replies))
        .routes(routes!(list_pending_customers))
}

#[derive(Deserialize, ToSchema)]
struct ChatRequest {
    id: String,
    customer: Customer,
    text: Option<String>,
    option: Option<String>,
    /// A file stored by the client, identified by the client's own id. `text` is then the caption.
    file: Option<FileRef>,
    location: Option<Location>,
    /// A timestamp such as 2027-01-31T09:30:00Z. Unix seconds are also accepted.
    #[schema(value_type = Option<Timestamp>)]
    sent_at: Option<RawTimestamp>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "`sent_at` must be Unix seconds or a time such as 2027-01-31T09:30:00Z")]
enum RawTimestamp {
    Text(Timestamp),
    Unix(#[serde(with = "jiff::fmt::serde::timestamp::second::required")] Timestamp),
}

#[derive(Serialize, ToSchema)]
struct ChatResponse {
    status: ConversationStatus,
    replies: Vec<ChatReply>,
}

#[derive(Serialize, ToSchema)]
struct ChatReply {
    text: String,
    options: Vec<ReplyOption>,
    #[serde(skip_serializing_if = "Option::is_none")]
    attachment: Option<Attachment>,
}

#[derive(Serialize, ToSchema)]
struct PendingRepliesResponse {
    customers: Vec<Customer>,
}

/// Send a customer's message, and get the replies when the turn ends.
#[utoipa::path(post, operation_id = "talk", path = "/v1/chat", tag = "chat", security(("chat_token" = [])),
    request_body = ChatRequest, responses((status = OK, body = ChatResponse)))]
async fn send_chat_message(
    State(app): SharedAppState,
    _: ChatAuth,
    body: Bytes,
) -> Result<Json<ChatResponse>, ApiError> {
    let mut request = ChatRequest::parse(&body)?;
    let content = request.take_content()?;
    let sent_at =
        request.sent_at.take().map(|(RawTimestamp::Text(timestamp) | RawTimestamp::Unix(timestamp))| timestamp);
    let message = Message { from: request.customer.clone(), sent_at, content };
    request.submit_and_respond(&app, Some(InboundEvent::Message(message))).await
}

/// Fetch pending replies that were produced outside a request, without sending a message.
#[utoipa::path(post, operation_id = "collect", path = "/v1/chat/collect", tag = "chat", security(("chat_token" = [])),
    request_body = ChatRequest, responses((status = OK, body = ChatResponse)))]
async fn collect_replies(State(app): SharedAppState, _: ChatAuth, body: Bytes) -> Result<Json<ChatResponse>, ApiError> {
    ChatRequest::parse(&body)?.submit_and_respond(&app, None).await
}

/// List up to 200 customers with pending replies, most recent first.
#[utoipa::path(get, operation_id = "uncollected", path = "/v1/chat/waiting", tag = "chat",
    security(("chat_token" = [])), responses((status = OK, body = PendingRepliesResponse)))]
async fn list_pending_customers(
    State(app): SharedAppState,
    _: ChatAuth,
) -> Result<Json<PendingRepliesResponse>, ApiError> {
    let repository = app.runtime.conversation_repository();
    let customers = repository.list_customers_with_pending_replies(MAX_LISTED_CUSTOMERS).await?;
    Ok(Json(PendingRepliesResponse { customers }))
}

impl ChatRequest {
    fn parse(body: &[u8]) -> Result<Self, RequestError> {
        let mut request: Self = parse_json_body(body)?;
        validate_length("id", &request.id)?;
        validate_length("customer.id", request.customer.id.as_deref().unwrap_or_default())?;
        normalize_customer(&mut request.customer)?;
        Ok(request)
    }

    fn take_content(&mut self) -> Result<MessageContent, RequestError> {
        let file = self.file.take();
        let location = self.location.take();
        if serde_json::json!((&file, &location)).to_string().len() > MAX_TEXT_LENGTH {
            return Err(RequestError::AttachmentTooLarge);
        }
        let has_valid_coordinates =
            |location: &Location| location.latitude.abs() <= 90.into() && location.longitude.abs() <= 180.into();
        Ok(match (self.text.take(), self.option.take(), file, location) {
            (Some(text), ..) if text.trim().is_empty() => return Err(RequestError::EmptyText),
            (Some(text), ..) if text.chars().count() > MAX_TEXT_LENGTH => {
                return Err(RequestError::TextTooLong { max_chars: MAX_TEXT_LENGTH });
            }
            (Some(text), None, None, None) => MessageContent::Text(text),
            (None, Some(id), None, None) if (1..=MAX_ID_BYTES).contains(&id.len()) => {
                MessageContent::Tap { id, title: None }
            }
            (caption, None, Some(file), None) if !file.id.is_empty() => MessageContent::File { file, caption },
            (None, None, None, Some(location)) if has_valid_coordinates(&location) => {
                MessageContent::Location(location)
            }
            _ => return Err(RequestError::InvalidContent),
        })
    }

    async fn submit_and_respond(
        self,
        app: &AppState,
        event: Option<InboundEvent>,
    ) -> Result<Json<ChatResponse>, ApiError> {
        let channel = app.runtime.channels().get_request_response().id();
        let address = CustomerAddress { channel, number: String::new(), customer: self.customer };
        let conversation_id = app.runtime.resolve_conversation(&address, None).await?;
        let TurnResponse { status, replies } = app.runtime.submit_and_wait(&conversation_id, &self.id, event).await?;
        let replies = replies.into_iter().map(|reply| ChatReply {
            options: reply.get_options().to_vec(),
            attachment: reply.get_attachment().cloned(),
            text: reply.text,
        });
        Ok(Json(ChatResponse { status, replies: replies.collect() }))
    }
}
