//! Validation of the request fields that several routes share.

use tramline_types::message::{Customer, normalize_phone};

use super::error::RequestError;

pub const MAX_ID_BYTES: usize = 200;

/// Requires `text`, the value of `field`, to have 1 to `MAX_ID_BYTES` bytes.
pub fn validate_length(field: &'static str, text: &str) -> Result<(), RequestError> {
    if !(1..=MAX_ID_BYTES).contains(&text.len()) {
        return Err(RequestError::InvalidLength { field, max_bytes: MAX_ID_BYTES });
    }
    Ok(())
}

pub fn validate_optional_length(field: &'static str, text: Option<&str>) -> Result<(), RequestError> {
    text.map_or(Ok(()), |text| validate_length(field, text))
}

/// Validates a client-supplied `customer`, and normalizes the phone number to international format.
pub fn normalize_customer(customer: &mut Customer) -> Result<(), RequestError> {
    for field in [&mut customer.phone, &mut customer.name] {
        field.take_if(|text| text.trim().is_empty());
    }
    validate_optional_length("customer.id", customer.id.as_deref())?;
    validate_optional_length("customer.name", customer.name.as_deref())?;
    if let Some(phone) = &mut customer.phone {
        *phone = normalize_phone(phone).ok_or(RequestError::InvalidPhone { field: "customer.phone" })?;
    }
    Ok(())
}
