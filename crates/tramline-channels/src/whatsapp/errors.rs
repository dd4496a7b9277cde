//! Descriptions and retry policies for Meta's error codes.

use serde::Deserialize;
use tramline_ports::{RetryPolicy, SendError};

/// An error object in an API response or a failed delivery status.
#[derive(Deserialize)]
pub struct WireError {
    code: u32,
    error_subcode: Option<u32>,
}

impl WireError {
    fn classify_code(&self) -> Option<(RetryPolicy, &'static str)> {
        Some(match self.code {
            130429 | 4 | 80007 => (RetryPolicy::Transient, "the number or app is sending too fast"),
            2 | 131016 | 133004 | 131057 => (RetryPolicy::Transient, "the service is unavailable"),
            131056 => (RetryPolicy::RecipientRateLimit, "too many messages to this customer"),
            1 | 131000 => (RetryPolicy::Limited, "an unknown error"),
            0 | 190 => (RetryPolicy::Account, "the access token is wrong or has expired"),
            100 if self.error_subcode == Some(33) => (RetryPolicy::Account, "the token knows no such phone_number_id"),
            3 | 10 | 200..=299 | 131005 => (RetryPolicy::Account, "the access token lacks a permission"),
            368 | 131031 => (RetryPolicy::Account, "the account is locked"),
            131042 => (RetryPolicy::Account, "the account's payment method has a problem"),
            131048 => (RetryPolicy::Account, "the number is restricted for spam"),
            133010 => (RetryPolicy::Account, "the business number is not registered"),
            131037 => (RetryPolicy::Account, "the number's display name is not approved"),
            100 | 131008 | 131009 | 131051 | 135000 => (RetryPolicy::Reformat, "the message's parameters were refused"),
            131047 => (RetryPolicy::Never, "more than 24 hours have passed since the customer last wrote"),
            131026 => (RetryPolicy::Never, "the customer cannot receive this message"),
            131049 | 131050 | 130472 => (RetryPolicy::Never, "marketing messages to this customer are held back"),
            130497 => (RetryPolicy::Never, "the account may not write to this country"),
            131021 => (RetryPolicy::Never, "the recipient is the business number itself"),
            131030 => (RetryPolicy::Never, "the recipient is not on the test number's list"),
            131062 => (RetryPolicy::Never, "this message needs the customer's phone number"),
            131053 => (RetryPolicy::Reformat, "the media could not be used"),
            132000..=132016 => (RetryPolicy::Never, "the template could not be used"),
            _ => return None,
        })
    }

    pub fn get_retry_policy(&self) -> RetryPolicy {
        self.classify_code().map_or(RetryPolicy::Never, |(retry_policy, _)| retry_policy)
    }

    pub fn format_reason(&self) -> String {
        match self.classify_code() {
            Some((_, description)) => format!("WhatsApp error {}: {description}", self.code),
            None => format!("WhatsApp error {}", self.code),
        }
    }
}

pub(super) fn build_no_address_error() -> SendError {
    SendError {
        reason: "the customer has neither a phone number nor a user id".into(),
        retry_policy: RetryPolicy::Never,
    }
}

pub(super) fn classify_transport_error(error: reqwest::Error) -> SendError {
    let (retry_policy, reason) = if error.is_connect() {
        (RetryPolicy::Transient, "WhatsApp could not be reached")
    } else if error.is_timeout() {
        (RetryPolicy::Limited, "WhatsApp did not answer in time")
    } else {
        (RetryPolicy::Limited, "the connection to WhatsApp broke")
    };
    SendError { reason: reason.into(), retry_policy }
}

pub(super) fn classify_error_response(status: u16, body: &[u8]) -> SendError {
    #[derive(Deserialize)]
    struct WireErrorResponse {
        error: WireError,
    }
    let wire_error = serde_json::from_slice::<WireErrorResponse>(body).ok().map(|response| response.error);
    let retry_policy = match (wire_error.as_ref().and_then(WireError::classify_code), status) {
        (Some((retry_policy, _)), _) => retry_policy,
        (None, 408 | 429 | 500..) => RetryPolicy::Transient,
        (None, 401 | 403) => RetryPolicy::Account,
        (None, _) => RetryPolicy::Limited,
    };
    let reason = match wire_error {
        Some(wire_error) => wire_error.format_reason(),
        None => format!("WhatsApp answered HTTP {status}"),
    };
    SendError { reason, retry_policy }
}
