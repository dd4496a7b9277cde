use super::{assert_cases, parse_cases};
use crate::{OptionText, ParseMode, match_option, match_options};

const ITEMS: &[&str] = &["Blue lamp", "Wool rug", "Salt and pepper set", "Lamp shade"];

fn assert_picks(cases: &str, titles: &[&str], mode: ParseMode) {
    assert_cases(parse_cases(cases), |text| {
        match_option(text, titles, 0..titles.len(), mode).map(|extracted| extracted.value.to_string())
    });
}

#[test]
fn matches_option_by_label_position_or_distinctive_word() {
    let cases =
        "BLUE LAMP. => 0 | 2 => 1 | ２ => 1 | option two please => 1 | the 3rd one => 2 | the last one => 3 | one => 0
        | la segunda => 1 | o primeiro => 0 | I'd like the rugs => 1 | the blue one => 0 | no, the rug => 1";
    assert_picks(cases, ITEMS, ParseMode::Answer);
    let cases =
        "checkup please => 0 | delivery => 1 | collection => 2 | not delivery | delivery? | teak | collectables";
    assert_picks(cases, &["Check-up", "Deliver", "Collect", "Tea"], ParseMode::Answer);
}

#[test]
fn ambiguous_pick_matches_nothing() {
    let cases = "lamp | 5 | 0 | not the rug | rug or shade | the rug and the shade | the rug? | the silk rug | that one
        | the rug but not yet | 1 and 2 | | 2 chairs | I have one | wait a second | -1";
    assert_picks(cases, ITEMS, ParseMode::Answer);
    assert_picks("lamp | 2 => 1", &["Lamp", "Lamp"], ParseMode::Answer);
    assert_picks("sugar please | no sugar please => 0", &["No sugar", "Honey"], ParseMode::Answer);
}

#[test]
fn label_takes_precedence_and_ambiguous_number_is_rejected() {
    assert_picks("2 => 0 | second => 1", &["2", "4", "6"], ParseMode::Answer);
    assert_picks("2 | 4 => 1 | option 2 => 1 | 2 people => 0", &["2 people", "4 people"], ParseMode::Answer);
    assert_picks("1002 => 1 | order 1002 => 1 | order 1003 | 1 => 0", &["Order 1001", "Order 1002"], ParseMode::Answer);
    assert_picks(
        "no thanks => 1 | yes => 0 | c++ => 3 | c => 2",
        &["✅ Yes", "No thanks", "C", "C++"],
        ParseMode::Answer,
    );
}

#[test]
fn positions_are_page_relative_and_labels_match_any_page() {
    let parse = |text| match_option(text, ITEMS, 2..4, ParseMode::Answer).map(|extracted| extracted.value.to_string());
    assert_cases(parse_cases("1 => 2 | last => 3 | 3 | rug => 1"), parse);
}

#[test]
fn volunteered_pick_ignores_positions_and_returns_remainder() {
    assert_picks(
        "2 | the first | the rug, it doesn't fit => 1 | I don't want the rug | the rug, no wait",
        ITEMS,
        ParseMode::Volunteered,
    );
    assert_eq!(
        match_option("the rug, it came torn", ITEMS, 0..4, ParseMode::Volunteered).unwrap().remainder,
        "the, it came torn"
    );
}

#[test]
fn multi_select_requires_every_item_to_match() {
    let cases =
        "1 and 3 => [0, 2] | 3,1 => [2, 0] | 1 2 => [0, 1] | 2-4 => [1, 2, 3] | shade, rug => [3, 1] | rug => [1]
        | all of them please => [0, 1, 2, 3] | salt and pepper set => [2] | the rug and 1 => [1, 0]
        | both | all but the rug | rug and sofa | 1 and 9 | not all | 1 to 3 | rug or shade | thanks";
    assert_cases(parse_cases(cases), |text| {
        match_options(text, ITEMS, 0..4, ParseMode::Answer).map(|extracted| format!("{:?}", extracted.value))
    });
    assert_eq!(match_options("los dos", &ITEMS[..2], 0..2, ParseMode::Answer).unwrap().value, [0, 1]);
    assert_eq!(match_options("los dos", ITEMS, 0..4, ParseMode::Answer), None);
    assert_eq!(match_options("all", ITEMS, 0..2, ParseMode::Answer), None);
}

const ORDERS: [OptionText; 2] = [
    OptionText { title: "Wool blanket", detail: Some("A-2, $89.00") },
    OptionText { title: "Desk lamp", detail: Some("A-1, $34.50") },
];

#[test]
fn identifier_takes_precedence_over_position() {
    let cases = "A-2 => 0 | a2 => 0 | a 2 => 0 | #A-1. => 1 | order A-1 please => 1 | the blanket, A-2 => 0
        | option 2 => 1 | the second => 1 | 2 | A-3 | A-21 | B-2 | not A-2 | A-2? | A-1 or A-2 | the lamp A-2 | 8900
        | the A-2 one => 0 | #2 | number 2 | keep A-2 | the other one, A-2 is fine | A-2 and A-3";
    assert_cases(parse_cases(cases), |text| {
        match_option(text, &ORDERS, 0..2, ParseMode::Answer).map(|extracted| extracted.value.to_string())
    });
    assert_cases(parse_cases("A-1 and A-2 => [1, 0] | a 2 => [0] | A-1 and A-3 | A-1 A-9"), |text| {
        match_options(text, &ORDERS, 0..2, ParseMode::Answer).map(|extracted| format!("{:?}", extracted.value))
    });
    assert_cases(parse_cases("order A-1 => 1 | keep A-1 | I want a 2 seater"), |text| {
        match_option(text, &ORDERS, 0..2, ParseMode::Volunteered).map(|extracted| extracted.value.to_string())
    });
    assert_picks("A-2 => 0 | A-1 => 1", &["Order A-2", "Order A-1"], ParseMode::Answer);
    let options = [OptionText::from("Model 1002"), OptionText { title: "Desk lamp", detail: Some("1002") }];
    assert_eq!(match_option("1002", &options, 0..2, ParseMode::Answer), None);
    assert_picks("A-2 | 2 => 1", ITEMS, ParseMode::Answer);
}

#[test]
fn ordinal_in_a_title_is_not_a_position() {
    let weekdays = ["Segunda-feira", "Terça-feira", "Quarta-feira", "Quinta-feira", "Sexta-feira"];
    assert_picks(
        "segunda => 0 | quarta => 2 | na quinta => 3 | a segunda opção => 1 | 2 => 1",
        &weekdays,
        ParseMode::Answer,
    );
    let cases = "first => 1 | the second => 0 | 1st | third => 2 | option 1 => 0 | first option => 0
        | the first one";
    assert_picks(cases, &["Second class", "First class", "Courier"], ParseMode::Answer);
    assert_picks("second | 2nd => 0", &["2nd floor", "Lobby"], ParseMode::Answer);
    assert_picks("last => 0", &["Last week", "This week"], ParseMode::Answer);
}

#[test]
fn bare_number_is_not_a_position_in_a_numeric_series() {
    let cases = "5 | five | number 5 | número 5 | #5 | 1 | 7 => 1 | option 5 => 4 | the first => 0";
    assert_picks(cases, &["6", "7", "8", "9", "10"], ParseMode::Answer);
    assert_picks("4 | 2 | 6 => 1", &["Grade 5", "Grade 6", "Grade 7", "Grade 8"], ParseMode::Answer);
    assert_picks("1 | 2", &["6.5", "7.5", "Other"], ParseMode::Answer);
    assert_picks("2 | 4 | the 4th | 9th => 3", &["May 2nd", "May 3rd", "May 5th", "May 9th"], ParseMode::Answer);
    assert_picks("2 => 1", &["Room 1", "Room 2"], ParseMode::Answer);
}

#[test]
fn identifier_does_not_override_contradicting_words() {
    assert_picks("10am => 1 | tue at 10am => 1 | friday at 10am", &["Mon 9am", "Tue 10am"], ParseMode::Answer);
    assert_picks("2XL => 0 | green shirt 2XL", &["Red shirt 2XL", "Blue shirt 3XL"], ParseMode::Answer);
    let options = [
        OptionText { title: "Desk lamp", detail: Some("10432, 12 Mar 2026, 200 GB") },
        OptionText { title: "Wool rug", detail: Some("10433, 2 Jan 2027, 500 GB") },
    ];
    assert_cases(parse_cases("10432 => 0 | rug 2026 => 1 | under 200 | the toaster from 2026"), |text| {
        match_option(text, &options, 0..2, ParseMode::Answer).map(|extracted| extracted.value.to_string())
    });
}
