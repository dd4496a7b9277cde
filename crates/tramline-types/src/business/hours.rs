//! Staff opening hours: the `[hours]` table of `tramline.toml`.

use jiff::{
    Timestamp,
    civil::{Date, Time},
    tz::TimeZone,
};
use serde::Deserialize;

use crate::ConfigError;

/// The number of days to search for the next opening.
const MAX_SEARCH_DAYS: usize = 400;

/// A day without an entry is closed, unless `weekdays` covers it.
#[derive(Clone, Debug, Default, Deserialize)]
// `expecting` pins the type name that diagnostics for `tramline.toml` show.
#[serde(default, deny_unknown_fields, expecting = "struct Hours")]
pub struct OpeningHours {
    weekdays: Option<OpeningIntervals>,
    monday: Option<OpeningIntervals>,
    tuesday: Option<OpeningIntervals>,
    wednesday: Option<OpeningIntervals>,
    thursday: Option<OpeningIntervals>,
    friday: Option<OpeningIntervals>,
    saturday: Option<OpeningIntervals>,
    sunday: Option<OpeningIntervals>,
    closed_on: Vec<Holiday>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
struct OpeningIntervals(Vec<OpeningInterval>);

/// If `closes_at` is at or before `opens_at`, the interval ends on the next day.
#[derive(Clone, Debug)]
struct OpeningInterval {
    opens_at: Time,
    closes_at: Time,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "toml::Value")]
struct Holiday(Date);

impl TryFrom<String> for OpeningIntervals {
    type Error = ConfigError;

    fn try_from(text: String) -> Result<Self, ConfigError> {
        let normalized = text.to_lowercase().replace(['–', '—'], "-").replace(" to ", "-").replace(' ', "");
        if normalized == "closed" {
            return Ok(Self(Vec::new()));
        }
        let Some(intervals) = normalized.split(',').map(OpeningInterval::parse).collect::<Option<Vec<_>>>() else {
            return Err(ConfigError::InvalidOpeningHours { text });
        };
        if intervals.iter().any(OpeningInterval::is_ambiguous) {
            return Err(ConfigError::ClosesBeforeOpening { text });
        }
        Ok(Self(intervals))
    }
}

impl OpeningInterval {
    fn parse(text: &str) -> Option<Self> {
        let (opening, closing) = text.split_once('-')?;
        Some(Self { opens_at: parse_time(opening)?, closes_at: parse_time(closing)? })
    }

    /// "9:00-5:00" is much more likely to mean 9:00-17:00 than a 20-hour overnight interval.
    fn is_ambiguous(&self) -> bool {
        self.closes_at < self.opens_at && self.closes_at != Time::MIN && self.opens_at.hour() < 12
    }

    /// Returns when the interval opens on `day`, or `None` if it has closed by `now`.
    fn find_opening(&self, day: Date, now: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
        let closing_day = if self.closes_at <= self.opens_at { day.tomorrow().ok()? } else { day };
        if zone.to_timestamp(closing_day.to_datetime(self.closes_at)).ok()? <= now {
            return None;
        }
        zone.to_timestamp(day.to_datetime(self.opens_at)).ok()
    }
}

fn parse_time(text: &str) -> Option<Time> {
    if text == "24:00" {
        return Some(Time::MIN);
    }
    ["%H:%M", "%I%p", "%I:%M%p"].into_iter().find_map(|format| Time::strptime(format, text).ok())
}

impl TryFrom<toml::Value> for Holiday {
    type Error = ConfigError;

    fn try_from(value: toml::Value) -> Result<Self, ConfigError> {
        let text = value.as_str().map(str::to_owned).or_else(|| value.as_datetime().map(ToString::to_string));
        text.and_then(|text| text.parse().ok()).map(Self).ok_or(ConfigError::InvalidHoliday)
    }
}

impl OpeningHours {
    /// Returns the next opening time, or `None` if the business is open at `now`. With no hours configured, it is
    /// always open.
    pub fn find_next_opening(&self, now: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
        let yesterday = zone.to_datetime(now).date().yesterday().ok()?;
        let mut days = std::iter::successors(Some(yesterday), |day| day.tomorrow().ok()).take(MAX_SEARCH_DAYS);
        let opening = days.find_map(|day| {
            self.get_intervals(day).iter().filter_map(|interval| interval.find_opening(day, now, zone)).min()
        });
        opening.filter(|opens_at| *opens_at > now)
    }

    fn get_intervals(&self, day: Date) -> &[OpeningInterval] {
        if self.closed_on.contains(&Holiday(day)) {
            return &[];
        }
        let week =
            [&self.monday, &self.tuesday, &self.wednesday, &self.thursday, &self.friday, &self.saturday, &self.sunday];
        let weekday_index = day.weekday().to_monday_zero_offset() as usize;
        match (week[weekday_index], &self.weekdays) {
            (Some(intervals), _) => &intervals.0,
            (None, Some(intervals)) if weekday_index < 5 => &intervals.0,
            (None, _) => &[],
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn format_next_opening(hours: &str, now: &str) -> Option<String> {
        let hours = toml::from_str::<OpeningHours>(hours).unwrap();
        let zone = TimeZone::get("Europe/Lisbon").unwrap();
        let opening = hours.find_next_opening(zone.to_timestamp(now.parse().unwrap()).unwrap(), &zone);
        opening.map(|timestamp| zone.to_datetime(timestamp).strftime("%a %d %H:%M").to_string())
    }

    #[test]
    fn next_opening_handles_breaks_weekends_holidays_and_dst() {
        let hours = "weekdays = '14:00–17:30, 9am to 1pm'\nwednesday = 'Closed'\nsaturday = '22:00-2:00'\n\
                     closed_on = [2026-03-05, '2026-03-06']";
        for (now, expected) in [
            ("2026-03-02 08:59", Some("Mon 02 09:00")),
            ("2026-03-02 09:00", None),
            ("2026-03-02 13:00", Some("Mon 02 14:00")),
            ("2026-03-03 17:30", Some("Sat 07 22:00")),
            ("2026-03-08 01:59", None),
            ("2026-03-29 03:00", Some("Mon 30 09:00")),
        ] {
            assert_eq!(format_next_opening(hours, now).as_deref(), expected, "{now}");
        }
        assert_eq!(format_next_opening("", "2026-03-02 03:00"), None);
    }

    #[test]
    fn rejects_ambiguous_hours() {
        for hours in ["9-5", "9:00-5:00", "9:00", "all day"] {
            assert!(toml::from_str::<OpeningHours>(&format!("monday = '{hours}'")).is_err(), "{hours}");
        }
    }
}
