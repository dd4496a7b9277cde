//! Formats numbers, money, dates and times for one language and region.

use std::sync::Arc;

use icu_calendar::Gregorian;
use icu_datetime::{
    FixedCalendarDateTimeFormatter, NoCalendarFormatter, fieldsets,
    input::{Date, DateTime, Time},
    options::TimePrecision,
};
use icu_decimal::DecimalFormatter;
use jiff::civil;
use rust_decimal::Decimal;

use crate::{ConfigError, value::Money};

/// Languages that put the currency symbol after the amount, unless the region is in `SYMBOL_PREFIX_REGIONS`.
const SYMBOL_SUFFIX_LANGUAGES: &str = "bg ca cs da de el es et fi fr hr hu it lt lv nb pl pt ro ru sk sl sv uk vi";
const SYMBOL_PREFIX_REGIONS: &str = "419 AR AT BO BR CH CL CO CR CU DO EC GT HN MX NI PA PE PR PY SV US UY VE";

struct CurrencySymbol {
    code: &'static str,
    international: &'static str,
    local: &'static str,
    /// The regions that use `local`, separated by spaces.
    regions: &'static str,
}

const CURRENCY_SYMBOLS: &[CurrencySymbol] = &[
    CurrencySymbol { code: "ARS", international: "ARS", local: "$", regions: "AR" },
    CurrencySymbol { code: "AUD", international: "A$", local: "$", regions: "AU" },
    CurrencySymbol { code: "BRL", international: "R$", local: "R$", regions: "BR" },
    CurrencySymbol { code: "CAD", international: "CA$", local: "$", regions: "CA" },
    CurrencySymbol { code: "CLP", international: "CLP", local: "$", regions: "CL" },
    CurrencySymbol { code: "COP", international: "COP", local: "$", regions: "CO" },
    CurrencySymbol { code: "EUR", international: "€", local: "€", regions: "" },
    CurrencySymbol { code: "GBP", international: "£", local: "£", regions: "GB" },
    CurrencySymbol { code: "INR", international: "₹", local: "₹", regions: "IN" },
    CurrencySymbol { code: "JPY", international: "¥", local: "¥", regions: "JP" },
    CurrencySymbol { code: "MXN", international: "MX$", local: "$", regions: "MX" },
    CurrencySymbol { code: "NGN", international: "NGN", local: "₦", regions: "NG" },
    CurrencySymbol { code: "NZD", international: "NZ$", local: "$", regions: "NZ" },
    CurrencySymbol { code: "PEN", international: "PEN", local: "S/", regions: "PE" },
    CurrencySymbol { code: "USD", international: "US$", local: "$", regions: "US EC PR SV" },
    CurrencySymbol { code: "ZAR", international: "ZAR", local: "R", regions: "ZA" },
];

#[derive(Clone, Debug)]
pub struct Locale {
    tag: String,
    icu: icu_locale_core::Locale,
    decimal_formatter: Option<Arc<DecimalFormatter>>,
    is_day_first: bool,
    has_decimal_comma: bool,
}

impl Locale {
    pub fn new(tag: &str) -> Result<Self, ConfigError> {
        let icu = tag
            .trim()
            .replace('_', "-")
            .parse::<icu_locale_core::Locale>()
            .ok()
            .filter(|icu| !icu.id.language.is_unknown())
            .ok_or_else(|| ConfigError::InvalidLocale { tag: tag.to_owned() })?;
        let decimal_formatter = DecimalFormatter::try_new((&icu).into(), Default::default()).ok().map(Arc::new);
        let mut locale =
            Self { tag: icu.to_string(), icu, decimal_formatter, is_day_first: true, has_decimal_comma: false };
        locale.has_decimal_comma = locale.format_number(Decimal::new(15, 1)).contains(',');
        let sample = locale.format_date_fields(civil::date(2000, 11, 22), fieldsets::YMD::short()).unwrap_or_default();
        locale.is_day_first = sample.find("22") <= sample.find("11");
        Ok(locale)
    }

    pub fn tag(&self) -> &str {
        &self.tag
    }

    pub fn language(&self) -> &str {
        self.icu.id.language.as_str()
    }

    pub fn region(&self) -> Option<&str> {
        self.icu.id.region.as_ref().map(|region| region.as_str())
    }

    /// Returns whether 03/04 means the third of April.
    pub fn is_day_first(&self) -> bool {
        self.is_day_first
    }

    /// Returns whether the decimal separator is a comma, as in 1,5.
    pub fn has_decimal_comma(&self) -> bool {
        self.has_decimal_comma
    }

    pub(crate) fn format_number(&self, number: Decimal) -> String {
        self.format_decimal(number.normalize())
    }

    /// Formats with the currency's standard decimal places, or more if the amount has more.
    pub(crate) fn format_money(&self, money: &Money) -> String {
        let mut amount = money.amount.abs().normalize();
        amount.rescale(amount.scale().max(money.get_currency_scale()));
        let amount = self.format_decimal(amount);
        let symbol = self.get_currency_symbol(&money.currency);
        let minus = if money.amount < Decimal::ZERO { "-" } else { "" };
        let region = self.get_effective_region();
        if contains_word(SYMBOL_SUFFIX_LANGUAGES, self.language()) && !contains_word(SYMBOL_PREFIX_REGIONS, region) {
            format!("{minus}{amount} {symbol}")
        } else if self.has_decimal_comma || symbol.ends_with(char::is_alphabetic) {
            format!("{minus}{symbol} {amount}")
        } else {
            format!("{minus}{symbol}{amount}")
        }
    }

    /// Formats with the month name, so that the month cannot be confused with the day.
    pub fn format_date(&self, date: civil::Date) -> String {
        self.format_date_fields(date, fieldsets::YMD::long()).unwrap_or_else(|| date.to_string())
    }

    pub(crate) fn format_time(&self, time: civil::Time) -> String {
        let format_localized = || {
            let fields = fieldsets::T::short().with_time_precision(get_time_precision(time));
            let formatter = NoCalendarFormatter::try_new((&self.icu).into(), fields).ok()?;
            Some(normalize_spaces(formatter.format(&to_icu_time(time)?)))
        };
        format_localized().unwrap_or_else(|| time.to_string())
    }

    pub fn format_datetime(&self, datetime: civil::DateTime) -> String {
        let format_localized = || {
            let fields = fieldsets::YMDT::long().with_time_precision(get_time_precision(datetime.time()));
            let formatter = FixedCalendarDateTimeFormatter::try_new((&self.icu).into(), fields).ok()?;
            Some(normalize_spaces(
                formatter
                    .format(&DateTime { date: to_icu_date(datetime.date())?, time: to_icu_time(datetime.time())? }),
            ))
        };
        format_localized().unwrap_or_else(|| datetime.to_string())
    }

    fn format_date_fields(&self, date: civil::Date, fields: fieldsets::YMD) -> Option<String> {
        let formatter = FixedCalendarDateTimeFormatter::try_new((&self.icu).into(), fields).ok()?;
        Some(normalize_spaces(formatter.format(&to_icu_date(date)?)))
    }

    fn format_decimal(&self, number: Decimal) -> String {
        let unformatted = number.to_string();
        match (&self.decimal_formatter, unformatted.parse()) {
            (Some(formatter), Ok(number)) => formatter.format(&number).to_string(),
            _ => unformatted,
        }
    }

    /// Returns the locale's region, or CLDR's default region for its language.
    fn get_effective_region(&self) -> &str {
        self.region().unwrap_or(match self.language() {
            "en" => "US",
            "pt" => "BR",
            _ => "ZZ",
        })
    }

    fn get_currency_symbol<'a>(&self, currency: &'a str) -> &'a str {
        match CURRENCY_SYMBOLS.iter().find(|symbol| symbol.code == currency) {
            Some(symbol) if contains_word(symbol.regions, self.get_effective_region()) => symbol.local,
            Some(symbol) => symbol.international,
            None => currency,
        }
    }
}

fn contains_word(list: &str, item: &str) -> bool {
    list.split(' ').any(|word| word == item)
}

fn get_time_precision(time: civil::Time) -> TimePrecision {
    if time.second() == 0 { TimePrecision::Minute } else { TimePrecision::Second }
}

fn to_icu_date(date: civil::Date) -> Option<Date<Gregorian>> {
    Date::try_new_gregorian(date.year().into(), date.month().unsigned_abs(), date.day().unsigned_abs()).ok()
}

fn to_icu_time(time: civil::Time) -> Option<Time> {
    Time::try_new(time.hour().unsigned_abs(), time.minute().unsigned_abs(), time.second().unsigned_abs(), 0).ok()
}

/// Replaces no-break spaces with ASCII spaces. CLDR puts a narrow one before "PM", but authors type expected replies
/// with ASCII spaces.
fn normalize_spaces(formatted: impl ToString) -> String {
    formatted.to_string().replace(['\u{202f}', '\u{a0}'], " ")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_locale(tag: &str) -> Locale {
        Locale::new(tag).unwrap()
    }

    #[test]
    fn formats_money_by_region_without_rounding() {
        for (tag, amount, currency, expected) in [
            ("en", "49.9", "EUR", "€49.90"),
            ("en", "-1234.5", "USD", "-$1,234.50"),
            ("en-CA", "5", "USD", "US$5.00"),
            ("en-GB", "0.125", "GBP", "£0.125"),
            ("en", "1200.00", "JPY", "¥1,200"),
            ("en", "7", "CHF", "CHF 7.00"),
            ("es", "49.9", "EUR", "49,90 €"),
            ("es-MX", "49.9", "MXN", "$49.90"),
            ("pt-BR", "1234.5", "BRL", "R$ 1.234,50"),
            ("pt-PT", "49.9", "EUR", "49,90 €"),
        ] {
            assert_eq!(parse_locale(tag).format_money(&Money::new(amount.parse().unwrap(), currency)), expected);
        }
    }

    #[test]
    fn formats_dates_with_month_names_and_times_by_region() {
        let datetime = civil::date(2027, 4, 3).at(19, 30, 0, 0);
        assert_eq!(parse_locale("en-US").format_date(datetime.date()), "April 3, 2027");
        assert_eq!(parse_locale("pt-BR").format_date(datetime.date()), "3 de abril de 2027");
        assert_eq!(parse_locale("en-US").format_time(datetime.time()), "7:30 PM");
        assert_eq!(parse_locale("en-GB").format_datetime(datetime), "3 April 2027 at 19:30");
    }

    #[test]
    fn day_first_order_depends_on_region() {
        assert_eq!(
            ["en-US", "en-GB", "es", "ja"].map(|tag| parse_locale(tag).is_day_first()),
            [false, true, true, false]
        );
    }

    #[test]
    fn normalizes_tag_and_rejects_invalid_tag() {
        assert_eq!(parse_locale("PT_br").tag(), "pt-BR");
        assert!(Locale::new("Brazilian Portuguese").unwrap_err().to_string().contains("such as \"en-GB\""));
    }
}
