//! Validates the ranges of the `[model]` settings.

use tramline_ports::ModelConfig;

use super::ModelConfigError;

pub fn validate_config(config: &ModelConfig) -> Result<(), ModelConfigError> {
    let parameters = &config.parameters;
    let build_range_error = |setting, expected| Err(ModelConfigError::OutOfRange { setting, expected });
    if config.name.trim().is_empty() {
        return Err(ModelConfigError::EmptyName);
    }
    if config.timeout.is_zero() || config.timeout.as_secs() > 3600 {
        return build_range_error("deadline", "above 0 and at most an hour");
    }
    if parameters.temperature.is_some_and(|temperature| !(0.0..=2.0).contains(&temperature)) {
        return build_range_error("temperature", "from 0 to 2");
    }
    if parameters.min_confidence.is_some_and(|confidence| !(0.0..=1.0).contains(&confidence)) {
        return build_range_error("least_confidence", "from 0 to 1");
    }
    if parameters.max_tokens == 0 {
        return build_range_error("token_cap", "at least 1");
    }
    if !(1..=1_000_000).contains(&parameters.max_concurrent_calls) {
        return build_range_error("most_in_flight", "from 1 to 1000000");
    }
    Ok(())
}
