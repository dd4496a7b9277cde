use super::{assert_cases, split_texts};
use crate::{IntentDefinition, IntentMatcher};

fn build_matcher() -> IntentMatcher {
    let procedures = [
        ("Refund", "refund|I want my money back|it doesn't work|problem with my order"),
        ("Order status", "where is my order|track my parcel|problem with my order"),
        ("Booking", "book a table|reservar una mesa"),
    ]
    .map(|(title, phrases)| (title, phrases.split('|').map(str::to_owned).collect::<Vec<_>>()));
    IntentMatcher::new(&procedures.each_ref().map(|(title, phrases)| IntentDefinition { title, when: None, phrases }))
}

#[test]
fn unambiguous_request_is_confident_match() {
    let matcher = build_matcher();
    let cases = [
        (
            "REFUND! | I'd like a refund please | can I get a refund? | refund the lamp, it doesn't turn on | refnud",
            Some(0),
        ),
        ("Hi, I ordered a lamp last week and it came broken, so I would like a refund", Some(0)),
        ("order status | hi, where's my order? | track parcel 1001", Some(1)),
        ("I'd like to book a table for 4 tomorrow | quiero reservar mesa", Some(2)),
    ];
    assert_cases(cases.into_iter().flat_map(|(texts, expected)| split_texts(texts, expected)), |text| {
        matcher.find_matches(text).confident
    });
}

#[test]
fn ambiguous_request_has_no_confident_match() {
    let matcher = build_matcher();
    let texts = "hello | yes | 2 | | I don't want a refund | do not refund me | I want a pizza | cancel my booking
        | what is your refund policy? | refund the lamp and book a table | it does work | where is my refund?";
    assert_cases(split_texts(texts, None), |text| matcher.find_matches(text).confident);
    assert_cases(split_texts("hello | yes | 2 | I want a pizza | I don't want a refund", vec![]), |text| {
        matcher.find_matches(text).candidates
    });
}

#[test]
fn shared_phrase_returns_both_candidates() {
    for text in ["Problem with my order", "I have a big problem with my order"] {
        let mut matches = build_matcher().find_matches(text);
        matches.candidates.sort_unstable();
        assert_eq!((matches.confident, matches.candidates), (None, vec![0, 1]), "{text}");
    }
}

#[test]
fn remainder_excludes_matched_phrase() {
    let matcher = build_matcher();
    let cases = [("Refund the Lamp", "the Lamp"), ("book a table for 4", "for 4"), ("I'd like a refund", "")];
    assert_cases(cases.map(|(text, remainder)| (text, remainder.to_owned())), |text| {
        matcher.find_matches(text).remainder
    });
    assert!(matcher.find_matches("refund, please").is_exact && !matcher.find_matches("refund the lamp").is_exact);
}
