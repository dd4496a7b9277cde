//! Tests of the cause that a run's error carries.

use super::*;
use crate::interpreter::{HandoffCause, execute::MAX_FUEL};

#[test]
fn error_carries_its_handoff_cause() {
    for (main_source, fuel_used, expected_cause) in [
        ("1. \"Hello.\"", MAX_FUEL, HandoffCause::FuelExhausted),
        ("1. \"Hello @customer.name.\"", 0, HandoffCause::MissingValue),
        ("1. /handoff internal error", 0, HandoffCause::Other),
    ] {
        let mut fixture = PolicyFixture::new(main_source);
        fixture.run.fuel_used = fuel_used;
        let error = fixture.with_context(Run::advance).unwrap_err();
        assert_eq!(error.get_cause(), expected_cause, "{error}");
    }
}
