use jiff::{civil, tz::TimeZone};
use tramline_types::{
    language::Locale,
    value::{Value, ValueType},
};

use super::{assert_cases, parse_cases};
use crate::{
    Extracted, ParseContext,
    ParseMode::{self, *},
};

/// Extracts a value from `text` as if it was sent late on Wednesday 10 March 2027 in New York, when it is already
/// Thursday in UTC.
fn extract_with_locale(
    text: &str,
    value_type: &ValueType,
    mode: ParseMode,
    locale_tag: &str,
) -> Option<Extracted<Value>> {
    let zone = TimeZone::posix("EST5EDT,M3.2.0,M11.1.0").unwrap();
    let sent_at = zone.to_ambiguous_zoned_datetime(civil::date(2027, 3, 10).at(22, 0, 0, 0)).compatible().unwrap();
    let phone = ["en", "en-IE"].contains(&locale_tag).then_some("447400123456");
    crate::extract_value(
        text,
        value_type,
        mode,
        &ParseContext { locale: &Locale::new(locale_tag).unwrap(), sent_at: &sent_at, currency: "EUR", phone },
    )
}

#[track_caller]
fn assert_extracts(value_type: ValueType, mode: ParseMode, locale_tag: &str, cases: &str) {
    assert_cases(parse_cases(cases), |text| {
        Some(match extract_with_locale(text, &value_type, mode, locale_tag)?.value {
            Value::Text(text) => text,
            Value::Number(number) => number.to_string(),
            Value::Money(money) => format!("{} {}", money.amount, money.currency),
            Value::Date(date) => date.to_string(),
            Value::Time(time) => time.strftime("%H:%M").to_string(),
            Value::Datetime(timestamp) => timestamp.to_string(),
            Value::Duration(period) => period.to_string(),
            other => format!("{other:?}"),
        })
    });
}

#[test]
fn parses_number_words_and_non_ascii_digits() {
    let cases =
        "3 => 3 | 0 => 0 | -2 => -2 | ٤٢ => 42 | ३ => 3 | 3️⃣ => 3 | twenty-one => 21 | two hundred and five => 205
        | treinta y dos => 32 | vinte e três => 23 | veintitres => 23 | dos => 2 | just one please => 1 | una persona => 1 | 2 dozen => 24
        | 1,234.5 => 1234.5 | 1.234,5 => 1234.5 | 1,234 => 1234 | 2,5 => 2.5 | 4 nights => 4 | no, 3 => 3
        | 2 seats on the 8th at 7pm => 2 | una mesa para 4 => 4";
    assert_extracts(ValueType::Number, Answer, "en", cases);
    assert_extracts(
        ValueType::Number,
        Answer,
        "pt-BR",
        "1.234 => 1234 | 1,234 => 1.234 | um => 1 | 2 mil => 2000 | dos",
    );
}

#[test]
fn rejects_ambiguous_number() {
    let cases = "2 or 3 | not 3 | 3? | 3 but maybe more | 2-3 | 2 adults 1 child | me and two friends | more than 5 | that one
        | two thirds | two and a half | 2½ | once | AB-12 | 1,2,3 | .5 | 2 weeks | one moment | the third | 3, no | 99999999999999999999999999999999";
    assert_extracts(ValueType::Number, Answer, "en", cases);
}

#[test]
fn volunteered_number_excludes_other_entities() {
    let cases =
        "for 4 tomorrow at 7 => 4 | can I come with 3 people? => 3 | for one => 1 | for 2, call 020 7946 0123 => 2
        | on March 5 | at 7 | order 12 | 10045 | a table | the blue one | one of the lamps | ana3@example.com | €20
        | 12 Baker Street | for 3 nights | una mesa";
    assert_extracts(ValueType::Number, Volunteered, "en", cases);
}

#[test]
fn money_requires_business_currency_and_whole_minor_units() {
    let cases = "€49.90 => 49.90 EUR | 49,90 € => 49.90 EUR | twenty euros => 20 EUR | 15 => 15 EUR | 2 lamps, EUR 30 => 30 EUR
        | $20 | 20 baht | ₩20 | 1.234 | -5 | -€5 | €-5 | 20 euros 50 | 50 cents | 10% | up to 20 euros | €10 or €20 | €10-20";
    assert_extracts(ValueType::Money, Answer, "en", cases);
    assert_extracts(ValueType::Money, Volunteered, "es", "envía 1.200 € a Ana => 1200 EUR | envía 50");
}

#[test]
fn dates_are_relative_to_sent_at_in_business_time_zone() {
    let cases = "today => 2027-03-10 | the day after tomorrow => 2027-03-12 | Friday => 2027-03-12 | next Monday => 2027-03-15
        | Friday next week => 2027-03-19 | last Friday => 2027-03-05 | in 2 weeks => 2027-03-24 | 3 days ago => 2027-03-07
        | the 5th => 2027-04-05 | Jan 5 => 2028-01-05 | twenty-first of May, 2029 => 2029-05-21 | 2027-12-01 => 2027-12-01
        | Friday the 12th => 2027-03-12 | I bought it on March 2 => 2027-03-02 | 25/12 => 2027-12-25 | 4/25/85 => 1985-04-25
        | mañana por la mañana => 2027-03-11 | el 3 de abril => 2027-04-03 | el lunes que viene => 2027-03-15
        | no sábado => 2027-03-13 | sexta-feira => 2027-03-12 | depois de amanhã => 2027-03-12 | dia 20 => 2027-03-20";
    assert_extracts(ValueType::Date, Answer, "en", cases);
}

#[test]
fn rejects_ambiguous_date() {
    let cases = "03/04 | Wednesday | next Friday | March 2 | Friday the 13th | 30 February | 2027-02-30 | not tomorrow | 15
        | Monday or Tuesday | 5 to 7 April | before Friday | a week from Friday | first Monday of April | 2 may be enough
        | tomorrow? | por la mañana | mañana no | every Monday | I bought tickets for Friday | next week";
    assert_extracts(ValueType::Date, Answer, "en", cases);
    assert_extracts(ValueType::Date, Answer, "en-GB", "03/04 => 2027-04-03");
    assert_extracts(ValueType::Date, Answer, "en-US", "03/04/2028 => 2028-03-04");
    assert_extracts(
        ValueType::Date,
        Volunteered,
        "en",
        "for 4 tomorrow => 2027-03-11 | the 2nd lamp | a segunda | the sun hat",
    );
}

#[test]
fn time_requires_unambiguous_meridiem() {
    let cases = "19:30 => 19:30 | 07:30 => 07:30 | 10:30 => 10:30 | 7.30 p.m. => 19:30 | 12am => 00:00 | noon => 12:00
        | quarter to one in the afternoon => 12:45 | seven thirty pm => 19:30 | tonight at 8 => 20:00 | 15h30 => 15:30
        | a las ocho y media de la tarde => 20:30 | às 8h => 08:00 | meio-dia e meia => 12:30 | 1 night, 10:30 => 10:30
        | good morning, 7pm => 19:00 | 7:30 | at 7 | 25:00 | 10:75 | after 5pm | 5 to 6 pm | 5-6pm | 3pm or 4pm | 3pm EST";
    assert_extracts(ValueType::Time, Answer, "en", cases);
}

#[test]
fn datetime_requires_unambiguous_instant() {
    let cases = "tomorrow at 7pm => 2027-03-12T00:00:00Z | 2027-07-01T10:00 => 2027-07-01T14:00:00Z
        | in half an hour => 2027-03-11T03:30:00Z | tomorrow | 7pm | March 14 at 2:30am | Friday at midnight";
    assert_extracts(ValueType::Datetime, Answer, "en", cases);
}

#[test]
fn duration_sums_components() {
    let cases =
        "90 minutes => PT5400S | 1h30 => PT5400S | an hour and a half => PT5400S | 2 hours and 15 min => PT8100S
        | two weeks => P14D | media hora => PT1800S | 3 meses => P3M | 5 | 2 or 3 days | 2 to 3 days";
    assert_extracts(ValueType::Duration, Answer, "en", cases);
}

#[test]
fn extracts_email_from_sentence() {
    let cases =
        "It's <Ana.B+x@Example.COM>. => Ana.B+x@example.com | email:a@b.co => a@b.co | a@b | a..b@c.com | a@b@c.com
        | a@b.com, c@d.com | not a@b.com | https://a@b.com";
    assert_extracts(ValueType::Email, Answer, "en", cases);
}

#[test]
fn national_phone_number_uses_customer_country() {
    let cases = "020 7946 0123 => +442079460123 | call +34 612 34 56 78 => +34612345678 | 0034612345678 => +34612345678
        | +1 (555) 010-0123 => +15550100123 | 12345 | +44 123 4567 | 2027-03-10";
    assert_extracts(ValueType::Phone, Answer, "en", cases);
    assert_extracts(ValueType::Phone, Answer, "pt-BR", "(11) 98765-4321 => +5511987654321");
    assert_extracts(
        ValueType::Phone,
        Answer,
        "en-IE",
        "020 7946 0123 => +442079460123 | 087 123 4567 => +353871234567",
    );
    assert_extracts(ValueType::Phone, Answer, "es", "612 34 56 78");
}

#[test]
fn remainder_keeps_other_values_and_drops_filler() {
    let get_remainder = |text, value_type| extract_with_locale(text, &value_type, Answer, "en").unwrap().remainder;
    assert_eq!(get_remainder("for 4 people tomorrow at 7pm", ValueType::Date), "for 4 people at 7pm");
    assert_eq!(get_remainder("4 people would be great, thanks", ValueType::Number), "");
}

#[test]
fn parsers_do_not_panic_on_random_input() {
    let fragments: Vec<&str> = "the one and a half to next no yes but at in of el dia de March Friday pm h T st years ago hour \
        billion mil zero 0 1 12 31 2027 99999999999999999999999999 1,5 3/4 10:30 € $ + - . , ? ¿ ' @ a@b.co é İ ß ½ ٣ 👍 \u{301} \n \
        instead actually all last option lamp"
        .split(' ')
        .collect();
    let value_types = [
        ValueType::Number,
        ValueType::Money,
        ValueType::Datetime,
        ValueType::Time,
        ValueType::Duration,
        ValueType::Email,
        ValueType::Phone,
        ValueType::YesNo,
    ];
    let phrases = ["the lamp".to_owned(), "?".to_owned()];
    let matcher = crate::IntentMatcher::new(&[crate::IntentDefinition { title: "", when: None, phrases: &phrases }]);
    let mut rng = fastrand::Rng::with_seed(7);
    for _ in 0..500 {
        let words =
            (0..rng.usize(..7)).flat_map(|_| [fragments[rng.usize(..fragments.len())], [" ", " ", ""][rng.usize(..3)]]);
        let text = String::from_iter(words);
        let mode = [Answer, Volunteered][rng.usize(..2)];
        let remainders = value_types
            .iter()
            .filter_map(|value_type| Some(extract_with_locale(&text, value_type, mode, "en-GB")?.remainder));
        assert!(
            remainders.chain([matcher.find_matches(&text).remainder]).all(|remainder| remainder.len() <= text.len()),
            "{text:?}"
        );
        let picked = crate::match_options(&text, &["Lamp", "", "1"], 1..9, mode);
        assert!(picked.is_none_or(|extracted| extracted.value.iter().all(|index| *index < 3)), "{text:?}");
        assert!(crate::split_clauses(&text).iter().all(|clause| text.contains(clause)));
        assert!(crate::parse_confirmation(&text, &text) != Some(true) || !crate::is_question(&text));
        assert!(crate::extract_correction(&text).is_none_or(|words| text.contains(&words)));
    }
}
