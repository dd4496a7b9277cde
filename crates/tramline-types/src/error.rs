//! The errors for invalid configuration values.

use crate::business::MAX_COUNT_LIMIT;

/// An invalid locale, period, opening interval, limit or system message override.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ConfigError {
    #[error(r#""{tag}" is not a locale such as "en-GB", "es-MX" or "pt-BR""#)]
    InvalidLocale { tag: String },
    #[error(r#""{text}" is not a length of time such as "30 minutes" or "2 days""#)]
    InvalidPeriod { text: String },
    #[error(r#""{text}" is not hours such as "9:00-13:00, 14:00-17:30""#)]
    InvalidOpeningHours { text: String },
    #[error(r#""{text}" closes before it opens; write five in the afternoon as 17:00"#)]
    ClosesBeforeOpening { text: String },
    #[error("this is not a date such as 2030-12-25")]
    InvalidHoliday,
    #[error("`{key}` must be at least a second")]
    LimitTooShort { key: &'static str },
    #[error("`{key}` must be from 1 to {MAX_COUNT_LIMIT}")]
    LimitOutOfRange { key: &'static str },
    #[error("this sentence is empty")]
    EmptyMessage,
    #[error("{{{placeholder}}} means nothing here; the built-in sentence is {builtin_text:?}")]
    UnknownPlaceholder { placeholder: String, builtin_text: String },
}
