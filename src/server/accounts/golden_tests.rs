//! Pins stored format 1 for account records. See `tests/fixtures/format-1/README.md`.

use super::{AccountMap, ApiToken, audit::AuditEntry, rate_limit::SignInAttempts, tokens::AuthToken};
use crate::golden_tests::assert_round_trip;

#[test]
fn stored_records_round_trip() {
    assert_round_trip::<AccountMap>("accounts");
    assert_round_trip::<AuthToken>("session");
    assert_round_trip::<ApiToken>("api_token");
    assert_round_trip::<SignInAttempts>("sign_in_attempts");
    assert_round_trip::<AuditEntry>("audit_entry");
}
