//! Tests of the parsers through their public functions.

mod picks;
mod replies;
mod requests;
mod values;

use std::fmt::Debug;

/// Asserts each case, reporting all failures rather than only the first.
#[track_caller]
fn assert_cases<'a, T: PartialEq + Debug>(cases: impl IntoIterator<Item = (&'a str, T)>, parse: impl Fn(&'a str) -> T) {
    let mut failures = Vec::new();
    for (text, expected) in cases {
        let actual = parse(text);
        if actual != expected {
            failures.push(format!("{text:?}: expected {expected:?}, actual {actual:?}"));
        }
    }
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
}

/// Splits `texts` on `|` into cases that all have the result `expected`.
fn split_texts<T: Clone>(texts: &str, expected: T) -> impl Iterator<Item = (&str, T)> {
    texts.split('|').map(move |text| (text.trim(), expected.clone()))
}

/// Parses cases of the form `text => expected`, separated by `|`. A case with no arrow expects `None`.
fn parse_cases(cases: &str) -> impl Iterator<Item = (&str, Option<String>)> {
    cases.split('|').map(|case| match case.split_once("=>") {
        Some((text, expected)) => (text.trim(), Some(expected.trim().to_owned())),
        None => (case.trim(), None),
    })
}
