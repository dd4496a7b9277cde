//! Lengths of time. Months and days are stored separately from seconds because their length depends on the calendar.

use std::{fmt, str::FromStr};

use jiff::{SignedDuration, Span};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

use crate::ConfigError;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Period {
    pub months: i32,
    pub days: i32,
    pub seconds: i64,
}

impl Period {
    pub const fn from_seconds(seconds: i64) -> Self {
        Self { months: 0, days: 0, seconds }
    }

    pub const fn from_days(days: i32) -> Self {
        Self { months: 0, days, seconds: 0 }
    }

    /// Converts to a `Span` for calendar arithmetic. Returns `None` if a component is out of range.
    pub fn to_span(self) -> Option<Span> {
        Span::new().try_months(self.months).ok()?.try_days(self.days).ok()?.try_seconds(self.seconds).ok()
    }

    /// Converts using 24-hour days and 30-day months, for timeouts and for comparing two periods.
    pub fn to_duration(self) -> SignedDuration {
        let days = i64::from(self.months) * 30 + i64::from(self.days);
        SignedDuration::from_secs(self.seconds.saturating_add(days * 86_400))
    }
}

/// Parses "30 minutes", "2h 30m", "1 month" and ISO 8601's "PT30M".
impl FromStr for Period {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        let span: Span =
            text.trim().to_lowercase().parse().map_err(|_| ConfigError::InvalidPeriod { text: text.to_owned() })?;
        Ok(Self {
            months: i32::from(span.get_years()) * 12 + span.get_months(),
            days: span.get_weeks() * 7 + span.get_days(),
            seconds: i64::from(span.get_hours()) * 3600 + span.get_minutes() * 60 + span.get_seconds(),
        })
    }
}

/// Formats as an ISO 8601 duration.
impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_span().unwrap_or_default().fmt(f)
    }
}

impl Serialize for Period {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Period {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(D::Error::custom)
    }
}
