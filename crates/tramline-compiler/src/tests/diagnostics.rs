//! Each error is reported once, with no cascading diagnostics.

use super::{compile_documents, render_diagnostics};

/// Each case in `errors.txt` starts with `### ` and the expected diagnostic codes, in order.
#[test]
fn each_error_is_reported_once_with_help() {
    let mut snapshot = String::new();
    let mut mismatches = Vec::new();
    for (expected_codes, text) in include_str!("errors.txt").split("### ").filter_map(|case| case.split_once('\n')) {
        let actual: Vec<&str> =
            compile_documents(text).0.diagnostics.iter().map(|diagnostic| diagnostic.code).collect();
        if actual.join(" ") != expected_codes {
            mismatches.push(format!("expected {expected_codes}, got {actual:?} for\n{text}"));
        }
        snapshot += &format!("{}\n", render_diagnostics(text));
    }
    assert!(mismatches.is_empty(), "{}", mismatches.join("\n"));
    insta::assert_snapshot!("errors", snapshot);
}

#[test]
fn diagnostic_position_refers_to_unnormalized_source() {
    let (output, _) = compile_documents("\u{feff}1) “Hi”\r\n2) **If** 1 is 1:\r\n\t• “é\u{200b} @nobody”\r\n");
    let [diagnostic] = &output.diagnostics[..] else { panic!("{:?}", output.diagnostics) };
    assert_eq!((diagnostic.line, diagnostic.column, diagnostic.width), (3, 8, 7));
    assert_eq!((diagnostic.step, diagnostic.branch.as_deref()), (Some(2), Some("1 is 1")));
}
