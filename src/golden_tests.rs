//! Pins stored format 1 for the root package's records. See `tests/fixtures/format-1/README.md`.

use serde::{Serialize, de::DeserializeOwned};

use crate::capability::CapabilityReport;

const FIXTURE_DIRECTORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1");

/// Decodes each line of `{name}.jsonl` as `T` and requires that it encodes to the same bytes.
pub fn assert_round_trip<T: Serialize + DeserializeOwned>(name: &str) {
    let fixture = std::fs::read_to_string(format!("{FIXTURE_DIRECTORY}/{name}.jsonl")).unwrap();
    assert!(!fixture.is_empty(), "{name}.jsonl is empty");
    for (line_number, expected) in (1..).zip(fixture.lines()) {
        let decoded: T = serde_json::from_str(expected)
            .unwrap_or_else(|error| panic!("{name}.jsonl:{line_number} cannot be decoded: {error}"));
        assert_eq!(serde_json::to_string(&decoded).unwrap(), expected, "{name}.jsonl:{line_number}");
    }
}

#[test]
fn capability_report_round_trips() {
    assert_round_trip::<CapabilityReport>("capability_report");
}
