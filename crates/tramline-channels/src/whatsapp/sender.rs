//! Sends messages and typing indicators through the Cloud API.

use std::time::Duration;

use futures_util::future::BoxFuture;
use reqwest::header::AUTHORIZATION;
use tokio::time::Instant;
use tramline_ports::{DownloadError, MessageSender, RetryPolicy, SendError, net};
use tramline_types::{
    message::{Customer, Reply},
    value::FileRef,
};

use super::{MAX_RESPONSE_BYTES, REQUEST_TIMEOUT, WhatsAppClient, attachment, errors, outbound};

/// Short, because the reply waits for the typing indicator request.
const TYPING_TIMEOUT: Duration = Duration::from_secs(2);

impl MessageSender for WhatsAppClient {
    fn send<'a>(
        &'a self,
        recipient: &'a Customer,
        reply: &'a Reply,
        tag: &'a str,
    ) -> BoxFuture<'a, Result<(), SendError>> {
        Box::pin(self.send_reply(recipient, reply, tag))
    }

    fn show_typing<'a>(&'a self, message_id: &'a str) -> BoxFuture<'a, ()> {
        Box::pin(self.post_typing_indicator(message_id))
    }

    fn download<'a>(&'a self, file: &'a FileRef, max_bytes: usize) -> BoxFuture<'a, Result<Vec<u8>, DownloadError>> {
        Box::pin(self.download_with_retry(file, max_bytes.min(self.max_file_bytes)))
    }

    fn get_number_id(&self) -> &str {
        &self.phone_number_id
    }

    fn get_send_delay(&self) -> Duration {
        self.rate_limiter.get_delay(Instant::now())
    }
}

impl WhatsAppClient {
    async fn send_reply(&self, recipient: &Customer, reply: &Reply, tag: &str) -> Result<(), SendError> {
        if let Some(template) = reply.get_template() {
            return self.post_message(recipient, tag, "template", outbound::build_template_payload(template)).await;
        }
        let build_interactive = || outbound::build_interactive_payload(reply).map(|content| ("interactive", content));
        if let Some((kind, content)) = attachment::build_attachment_payload(reply).or_else(build_interactive) {
            match self.post_message(recipient, tag, kind, content).await {
                Err(error) if error.retry_policy == RetryPolicy::Reformat => {
                    tracing::warn!(reason = error.reason, kind, "WhatsApp rejected a message; sending it as text");
                }
                outcome => return outcome,
            }
        }
        for text in outbound::build_text_payloads(reply) {
            self.post_message(recipient, tag, "text", text).await?;
        }
        Ok(())
    }

    /// Marks the message as read, and shows the typing indicator until the next reply or for 25 seconds.
    async fn post_typing_indicator(&self, message_id: &str) {
        let body = serde_json::json!({
            "messaging_product": "whatsapp",
            "status": "read",
            "message_id": message_id,
            "typing_indicator": { "type": "text" },
        });
        let request =
            self.http_client.post(self.messages_url.clone()).header(AUTHORIZATION, self.authorization.clone());
        if let Ok(response) = request.timeout(TYPING_TIMEOUT).json(&body).send().await {
            drop(net::read_bounded_body(response, MAX_RESPONSE_BYTES).await);
        }
    }

    async fn post_message(
        &self,
        recipient: &Customer,
        tag: &str,
        kind: &str,
        content: serde_json::Value,
    ) -> Result<(), SendError> {
        let body =
            outbound::build_request_body(recipient, tag, kind, content).ok_or_else(errors::build_no_address_error)?;
        if let Some(send_at) = self.rate_limiter.reserve_slot(Instant::now()) {
            tokio::time::sleep_until(send_at).await;
        }
        let request =
            self.http_client.post(self.messages_url.clone()).header(AUTHORIZATION, self.authorization.clone());
        let response =
            request.timeout(REQUEST_TIMEOUT).json(&body).send().await.map_err(errors::classify_transport_error)?;
        let status = response.status();
        // Read the body even on success, so that the connection can be reused.
        let response_body = net::read_bounded_body(response, MAX_RESPONSE_BYTES).await.unwrap_or_default();
        if status.is_success() {
            return Ok(());
        }
        let error = errors::classify_error_response(status.as_u16(), &response_body);
        if error.retry_policy == RetryPolicy::Account {
            tracing::error!(
                phone_number_id = self.phone_number_id,
                reason = error.reason,
                "WhatsApp rejects all messages until this account error is resolved"
            );
        }
        Err(error)
    }
}
