//! Downloads the files that customers send, with one request for a file's URL and one for its contents.

use std::time::Duration;

use reqwest::{
    StatusCode,
    header::{AUTHORIZATION, USER_AGENT},
};
use serde_json::Value;
use tramline_ports::{
    Backoff, DownloadError, SendError,
    net::{self, BodyError},
};
use tramline_types::value::FileRef;
use url::Url;

use super::{MAX_RESPONSE_BYTES, PROFILE, REQUEST_TIMEOUT, WhatsAppClient, errors};

/// A download sends the access token, so it is allowed only from these domains or from the configured API.
const META_DOMAINS: [&str; 4] = ["fbsbx.com", "fbcdn.net", "facebook.com", "whatsapp.net"];
const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(60);
const DOWNLOAD_BACKOFF: Backoff = Backoff::from_delays(&[Duration::from_millis(200), Duration::from_millis(400)]);

/// The cause of a failed download attempt. The message contains no URL or token.
#[derive(Debug, thiserror::Error)]
enum MediaError {
    #[error("its id is not WhatsApp's")]
    InvalidId,
    #[error("there was no answer")]
    NoResponse { is_timeout: bool },
    #[error(transparent)]
    MetadataBody(BodyError),
    #[error("{api_error}; Meta keeps a file for 7 days")]
    MetadataStatus { status: StatusCode, api_error: SendError },
    #[error("the answer has no address for it")]
    MissingUrl,
    #[error("its address is not Meta's")]
    UntrustedUrl,
    #[error("it is larger than the limit of {max_bytes} bytes")]
    TooLarge { max_bytes: usize },
    #[error("the download answered {}", .0.as_u16())]
    DownloadStatus(StatusCode),
    #[error("the download was cut off")]
    Truncated,
}

impl MediaError {
    fn is_transient(&self) -> bool {
        match self {
            Self::NoResponse { is_timeout } => !is_timeout,
            Self::MetadataStatus { status, .. } => is_transient_status(*status),
            // A download URL is valid for five minutes, and a 404 means that a new one must be requested.
            Self::DownloadStatus(status) => *status == StatusCode::NOT_FOUND || is_transient_status(*status),
            Self::MetadataBody(_) | Self::Truncated => true,
            Self::InvalidId | Self::MissingUrl | Self::UntrustedUrl | Self::TooLarge { .. } => false,
        }
    }
}

impl WhatsAppClient {
    pub(super) async fn download_with_retry(&self, file: &FileRef, max_bytes: usize) -> Result<Vec<u8>, DownloadError> {
        let mut retry_delays = DOWNLOAD_BACKOFF.iter_delays();
        loop {
            let error = match self.attempt_download(file, max_bytes).await {
                Ok(contents) => return Ok(contents),
                Err(error) => error,
            };
            match retry_delays.next() {
                Some(delay) if error.is_transient() => tokio::time::sleep(delay).await,
                _ => return Err(DownloadError::Failed { channel_name: PROFILE.display_name, cause: error.into() }),
            }
        }
    }

    async fn attempt_download(&self, file: &FileRef, max_bytes: usize) -> Result<Vec<u8>, MediaError> {
        let url = self.fetch_download_url(file, max_bytes).await?;
        let response = self.send_get_request(url, DOWNLOAD_TIMEOUT).await?;
        if !response.status().is_success() {
            return Err(MediaError::DownloadStatus(response.status()));
        }
        net::read_bounded_body(response, max_bytes).await.map_err(|error| match error {
            BodyError::TooLarge(_) => MediaError::TooLarge { max_bytes },
            BodyError::Io(_) => MediaError::Truncated,
        })
    }

    async fn fetch_download_url(&self, file: &FileRef, max_bytes: usize) -> Result<Url, MediaError> {
        if file.id.is_empty() || !file.id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte)) {
            return Err(MediaError::InvalidId);
        }
        let metadata_url = self.messages_url.join(&format!("../{}", file.id)).map_err(|_| MediaError::InvalidId)?;
        let response = self.send_get_request(metadata_url, REQUEST_TIMEOUT).await?;
        let status = response.status();
        let body = net::read_bounded_body(response, MAX_RESPONSE_BYTES).await.map_err(MediaError::MetadataBody)?;
        if !status.is_success() {
            let api_error = errors::classify_error_response(status.as_u16(), &body);
            return Err(MediaError::MetadataStatus { status, api_error });
        }
        let metadata: Value = serde_json::from_slice(&body).unwrap_or_default();
        let size = metadata["file_size"].as_u64().or_else(|| metadata["file_size"].as_str()?.parse().ok());
        if size.is_some_and(|size| size > max_bytes as u64) {
            return Err(MediaError::TooLarge { max_bytes });
        }
        let url = metadata["url"].as_str().and_then(|url| Url::parse(url).ok()).ok_or(MediaError::MissingUrl)?;
        if !is_trusted_url(&url, &self.messages_url) {
            return Err(MediaError::UntrustedUrl);
        }
        Ok(url)
    }

    async fn send_get_request(&self, url: Url, timeout: Duration) -> Result<reqwest::Response, MediaError> {
        let request = self.http_client.get(url).header(AUTHORIZATION, self.authorization.clone());
        let result = request.header(USER_AGENT, "tramline").timeout(timeout).send().await;
        result.map_err(|error| MediaError::NoResponse { is_timeout: error.is_timeout() })
    }
}

fn is_transient_status(status: StatusCode) -> bool {
    status == StatusCode::TOO_MANY_REQUESTS || status.is_server_error()
}

fn is_trusted_url(url: &Url, api_url: &Url) -> bool {
    let is_in_domain = |host: &str, domain: &str| {
        host.strip_suffix(domain).is_some_and(|subdomain| subdomain.is_empty() || subdomain.ends_with('.'))
    };
    let is_meta_host = url.domain().is_some_and(|host| META_DOMAINS.iter().any(|domain| is_in_domain(host, domain)));
    url.origin() == api_url.origin() || (is_meta_host && url.scheme() == "https" && url.port().is_none())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn trusts_only_meta_hosts_and_configured_api() {
        let is_trusted =
            |url: &str| is_trusted_url(&url.parse().unwrap(), &"http://api.example:81/v1/7/messages".parse().unwrap());
        assert!(is_trusted("https://lookaside.fbsbx.com/whatsapp_business/attachments/?mid=1"));
        assert!(is_trusted("http://api.example:81/files/1"));
        let untrusted_urls = [
            "http://lookaside.fbsbx.com/1",
            "https://lookaside.fbsbx.com:8443/1",
            "https://fbsbx.com.shop.example/1",
            "https://lookaside.fbsbx.com@shop.example/1",
            "https://notfbsbx.com/1",
            "http://api.example:82/files/1",
        ];
        assert_eq!(untrusted_urls.map(is_trusted), [false; 6]);
    }
}
