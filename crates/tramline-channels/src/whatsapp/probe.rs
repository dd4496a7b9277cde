//! Checks the credentials by querying Meta for the business number. No message is sent.

use hmac::Mac;
use reqwest::header::AUTHORIZATION;
use serde_json::Value as Json;
use tramline_ports::{SendError, net};

use super::{MAX_RESPONSE_BYTES, REQUEST_TIMEOUT, WhatsAppClient, errors};

impl WhatsAppClient {
    /// Returns the business's display phone number and verified name.
    pub async fn fetch_identity(&self) -> Result<String, SendError> {
        self.fetch_number_info("").await
    }

    /// Checks the app secret. Meta rejects a request whose `appsecret_proof` is not the access token signed with its
    /// app's secret.
    pub async fn verify_app_secret(&self) -> Result<(), SendError> {
        let token = self.authorization.as_bytes().strip_prefix(b"Bearer ").unwrap_or_default();
        let proof = hex::encode(self.signer.clone().chain_update(token).finalize().into_bytes());
        self.fetch_number_info(&format!("&appsecret_proof={proof}")).await.map(drop)
    }

    async fn fetch_number_info(&self, extra_query: &str) -> Result<String, SendError> {
        let number_url = self.messages_url.as_str().trim_end_matches("/messages");
        let request =
            self.http_client.get(format!("{number_url}?fields=display_phone_number,verified_name{extra_query}"));
        let request = request.header(AUTHORIZATION, self.authorization.clone()).timeout(REQUEST_TIMEOUT);
        let response = request.send().await.map_err(errors::classify_transport_error)?;
        let status = response.status();
        let body = net::read_bounded_body(response, MAX_RESPONSE_BYTES).await.unwrap_or_default();
        let number_info: Json = serde_json::from_slice(&body).unwrap_or_default();
        match number_info["display_phone_number"].as_str().filter(|_| status.is_success()) {
            Some(display_number) => {
                Ok(format!("{display_number} {}", number_info["verified_name"].as_str().unwrap_or_default()))
            }
            None => Err(errors::classify_error_response(status.as_u16(), &body)),
        }
    }
}
