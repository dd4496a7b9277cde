//! Lease timing and renewal, for both conversation workers and skill workers.

use std::{pin::pin, time::Duration};

use jiff::{SignedDuration, Timestamp};

use crate::RuntimeError;

/// A dead replica's work is taken over within this duration plus one sweep interval.
pub(crate) const LEASE_TTL: SignedDuration = SignedDuration::from_secs(3);
pub(crate) const LEASE_RENEWAL_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) trait RenewLease {
    /// Returns how long to wait before the next renewal.
    fn get_renewal_delay(&self) -> Duration;

    fn renew_lease(&mut self) -> impl Future<Output = Result<(), RuntimeError>> + Send;
}

/// Awaits `future`, and renews the lease only if the future is slow. An error from a renewal cancels the future.
pub(crate) async fn await_with_renewal<T>(
    mut renewer: impl RenewLease,
    future: impl Future<Output = T>,
) -> Result<T, RuntimeError> {
    let mut future = pin!(future);
    loop {
        match tokio::time::timeout(renewer.get_renewal_delay(), &mut future).await {
            Ok(output) => return Ok(output),
            Err(_) => renewer.renew_lease().await?,
        }
    }
}

pub(crate) fn compute_lease_expiry(now: Timestamp) -> Timestamp {
    now.checked_add(LEASE_TTL).unwrap_or(now)
}
