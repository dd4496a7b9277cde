//! The port for requests to a push channel's API.

use std::{error::Error, time::Duration};

use futures_util::future::BoxFuture;
use tramline_types::{
    message::{Customer, Reply},
    value::FileRef,
};

use crate::Backoff;

const JITTER_RATIO: f64 = 0.2;

pub trait MessageSender: Send + Sync {
    /// Makes one attempt to send a message yielded by `ChannelProfile::split_reply`. If delivery fails later, the
    /// `Undelivered` event includes `tag`.
    fn send<'a>(
        &'a self,
        recipient: &'a Customer,
        reply: &'a Reply,
        tag: &'a str,
    ) -> BoxFuture<'a, Result<(), SendError>>;

    /// Shows the typing indicator until the next reply. Nothing depends on the indicator, so errors are not reported.
    fn show_typing<'a>(&'a self, _message_id: &'a str) -> BoxFuture<'a, ()> {
        Box::pin(async {})
    }

    /// Downloads a file that a customer sent, unless its size exceeds `max_bytes` or the channel's configured limit.
    fn download<'a>(&'a self, _file: &'a FileRef, _max_bytes: usize) -> BoxFuture<'a, Result<Vec<u8>, DownloadError>> {
        Box::pin(async { Err(DownloadError::Unsupported) })
    }

    /// Returns the id of the business number.
    fn get_number_id(&self) -> &str {
        ""
    }

    /// Returns how long a send started now would wait for the number's rate limit.
    fn get_send_delay(&self) -> Duration {
        Duration::ZERO
    }
}

/// A failed download. The message contains no URL or token.
#[derive(Debug, thiserror::Error)]
pub enum DownloadError {
    #[error("the channel does not support file downloads")]
    Unsupported,
    /// `cause` is the adapter's own error type.
    #[error("a file could not be fetched from {channel_name}: {cause}")]
    Failed { channel_name: &'static str, cause: Box<dyn Error + Send + Sync> },
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{reason}")]
pub struct SendError {
    /// The adapter's own text, because it is logged and the provider's text can quote a phone number or the message.
    pub reason: String,
    pub retry_policy: RetryPolicy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RetryPolicy {
    /// A throughput limit or an outage, which clears without intervention.
    Transient,
    /// Too many messages to one customer.
    RecipientRateLimit,
    /// The cause is unknown, and the message may have been sent.
    Limited,
    /// A token or account error: no message can be sent until someone resolves it.
    Account,
    /// The message's parameters were rejected, so it can only succeed in another format.
    Reformat,
    Never,
}

impl RetryPolicy {
    /// Returns the delay after `failure_count` failed attempts, including the latest, or `None` to stop retrying.
    pub fn get_retry_delay(self, failure_count: u32) -> Option<Duration> {
        let backoff =
            match self {
                Self::Transient => Backoff::new_exponential(Duration::from_millis(200), 2.0, Duration::from_secs(30))
                    .with_max_retries(129),
                Self::RecipientRateLimit => {
                    Backoff::new_exponential(Duration::from_secs(1), 4.0, Duration::from_secs(256)).with_max_retries(9)
                }
                Self::Limited => Backoff::new_exponential(Duration::from_millis(200), 2.0, Duration::from_secs(30))
                    .with_max_retries(4),
                // Retries for about a day, after which the customer's service window has closed anyway.
                Self::Account => Backoff::new_exponential(Duration::from_secs(1), 2.0, Duration::from_secs(120))
                    .with_max_retries(725),
                Self::Reformat | Self::Never => return None,
            };
        backoff.with_jitter(JITTER_RATIO).get_delay(failure_count)
    }
}
