//! Exact amounts of one currency.

use rust_decimal::{Decimal, RoundingStrategy};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Money {
    pub amount: Decimal,
    /// An uppercase ISO 4217 code.
    pub currency: String,
}

impl Money {
    pub fn new(amount: Decimal, currency: &str) -> Self {
        Self { amount, currency: currency.to_ascii_uppercase() }
    }

    /// Creates an amount from a count of the currency's minor unit, such as cents or pence.
    pub(crate) fn from_minor_units(units: i64, currency: &str) -> Self {
        let mut money = Self::new(Decimal::ZERO, currency);
        money.amount = Decimal::new(units, money.get_currency_scale());
        money
    }

    /// Returns the number of decimal places that ISO 4217 defines for the currency.
    pub(crate) fn get_currency_scale(&self) -> u32 {
        match self.currency.as_str() {
            "BIF" | "CLP" | "DJF" | "GNF" | "ISK" | "JPY" | "KMF" | "KRW" | "PYG" | "RWF" | "UGX" | "VND" | "VUV"
            | "XAF" | "XOF" | "XPF" => 0,
            "BHD" | "IQD" | "JOD" | "KWD" | "LYD" | "OMR" | "TND" => 3,
            _ => 2,
        }
    }

    /// Returns the amount in minor units, or `None` if that is fractional or overflows.
    pub fn to_minor_units(&self) -> Option<i64> {
        let units = self.amount.checked_mul(Decimal::from(10_i64.pow(self.get_currency_scale())))?;
        if units.is_integer() { i64::try_from(units).ok() } else { None }
    }

    /// Rounds to the minor unit, with midpoints away from zero (commercial rounding).
    pub fn round_to_minor_unit(mut self) -> Self {
        self.amount =
            self.amount.round_dp_with_strategy(self.get_currency_scale(), RoundingStrategy::MidpointAwayFromZero);
        self
    }
}
