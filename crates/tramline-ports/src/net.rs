//! Network helpers shared by the adapters: an HTTP client and size-limited body reads.

use std::time::Duration;

/// Builds a client that follows no redirects, so that credentials and payloads reach only the configured host.
pub fn build_http_client() -> Result<reqwest::Client, reqwest::Error> {
    reqwest::Client::builder()
        .redirect(reqwest::redirect::Policy::none())
        .retry(reqwest::retry::never())
        .connect_timeout(Duration::from_secs(5))
        .build()
}

/// Returns the delay in the `Retry-After` header, which is either seconds or a date.
pub fn parse_retry_after(response: &reqwest::Response) -> Option<Duration> {
    let header_value = response.headers().get(reqwest::header::RETRY_AFTER)?.to_str().ok()?;
    header_value.parse().map(Duration::from_secs).ok().or_else(|| {
        let retry_at = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(header_value).ok()?;
        retry_at.duration_since(jiff::Timestamp::now()).try_into().ok()
    })
}

#[derive(Debug, thiserror::Error)]
pub enum BodyError {
    #[error("the answer is larger than {0} bytes")]
    TooLarge(usize),
    #[error("the answer was cut off: {0}")]
    Io(reqwest::Error),
}

/// Reads a response's body, and fails as soon as it exceeds `max_bytes`.
pub async fn read_bounded_body(mut response: reqwest::Response, max_bytes: usize) -> Result<Vec<u8>, BodyError> {
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(|error| BodyError::Io(error.without_url()))? {
        if bytes.len() + chunk.len() > max_bytes {
            return Err(BodyError::TooLarge(max_bytes));
        }
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}
