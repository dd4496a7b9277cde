//! Parses email addresses and phone numbers.

use phonenumber::{PhoneNumber, country, metadata::DATABASE};
use tramline_types::value::ValueType;

use super::{
    ParseContext,
    entity::{EntityMatch, EntityScanner, EntityValue},
    tokenizer::TextTokenKind,
};

/// E.164 allows fifteen digits, and a trunk or exit prefix may come before them.
const PHONE_DIGITS: std::ops::RangeInclusive<usize> = 7..=18;

impl EntityScanner<'_> {
    /// Scans a digit sequence that is formatted like a phone number, whether or not it is valid.
    pub fn scan_phone(&self, start: usize) -> EntityMatch {
        let text = self.text;
        let first = start + usize::from(text.get_word(start) == "+");
        let is_digit_group = |index: &usize| {
            text.is_kind(*index, TextTokenKind::Number)
                && !text.get_word(*index).contains([',', ':', '/'])
                && (*index == start || text.get_preceding_separator(*index).chars().all(|c| "-()\u{a0} ".contains(c)))
        };
        let end = (first..).take(*PHONE_DIGITS.end()).take_while(is_digit_group).last()? + 1;
        let digit_count =
            (first..end).flat_map(|index| text.get_word(index).bytes()).filter(u8::is_ascii_digit).count();
        let has_phone_format =
            *self.expected_type == ValueType::Phone || end > start + 1 || text.get_word(start).contains('-');
        (has_phone_format && PHONE_DIGITS.contains(&digit_count)).then_some((EntityValue::Phone, end))
    }
}

/// Parses `raw_text` into E.164 form. A number with no country code is assigned to the customer's country if it is
/// valid there, otherwise to the locale's.
pub fn parse_phone(raw_text: &str, context: &ParseContext) -> Option<String> {
    let digits: String = raw_text.chars().filter(char::is_ascii_digit).collect();
    let parse_international =
        |digits: &str| phonenumber::parse(None, format!("+{}", digits.trim_start_matches('+'))).ok();
    let international_digits =
        if raw_text.starts_with('+') { Some(digits.as_str()) } else { digits.strip_prefix("00") };
    let number = match international_digits {
        // Number ranges are allocated faster than the library is updated, so an international number only needs a valid
        // length.
        Some(digits) => parse_international(digits).filter(|number| has_mobile_length(number) || number.is_valid())?,
        None => {
            let customer_country = context.phone.and_then(parse_international).and_then(|number| get_region(&number));
            let mut regions =
                customer_country.into_iter().chain(context.locale.region().and_then(|region| region.parse().ok()));
            regions.find_map(|region| phonenumber::parse(Some(region), &digits).ok().filter(PhoneNumber::is_valid))?
        }
    };
    Some(number.format().mode(phonenumber::Mode::E164).to_string())
}

fn get_region(number: &PhoneNumber) -> Option<country::Id> {
    number.country().id().or_else(|| DATABASE.region(&number.country().code())?.first()?.parse().ok())
}

fn has_mobile_length(number: &PhoneNumber) -> bool {
    let length = number.national().to_string().len();
    let countries = DATABASE.by_code(&number.country().code()).unwrap_or_default();
    let mut mobiles = countries.iter().filter_map(|country| country.descriptors().mobile());
    mobiles.any(|mobile| mobile.possible_length().iter().any(|possible_length| usize::from(*possible_length) == length))
}

/// Parses an email address and lowercases its domain. The local part is preserved, since only the receiving server
/// interprets it.
pub fn parse_email(raw_text: &str) -> Option<String> {
    if raw_text.contains("://") {
        return None;
    }
    let (local_part, domain) = raw_text.rsplit(':').next()?.split_once('@')?;
    let consists_of = |part: &str, symbols: &str| {
        !part.is_empty() && part.chars().all(|c| c.is_alphanumeric() || symbols.contains(c))
    };
    let (_, top_level_domain) = domain.rsplit_once('.')?;
    let is_valid = raw_text.len() <= 254
        && local_part.split('.').all(|part| consists_of(part, "_-+'%"))
        && domain.split('.').all(|label| consists_of(label, "-") && label.trim_matches('-') == label)
        && top_level_domain.len() > 1
        && top_level_domain.starts_with(char::is_alphabetic);
    is_valid.then(|| format!("{local_part}@{}", domain.to_lowercase()))
}
