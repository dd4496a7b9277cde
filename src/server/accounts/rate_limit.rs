//! Rate limiting of sign-in attempts. An attempt is counted in the store before the password is verified, so the limit
//! holds across replicas and for concurrent attempts.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tramline_runtime::TypedCollection;

use super::{AccountError, AccountRepository};

const MAX_ATTEMPTS: u32 = 10;
const ATTEMPT_WINDOW: SignedDuration = SignedDuration::from_mins(15);

#[derive(Default, Serialize, Deserialize)]
pub(super) struct SignInAttempts {
    #[serde(rename = "since")]
    window_start: Timestamp,
    count: u32,
}

impl<'s> AccountRepository<'s> {
    fn open_attempt_collection(&self) -> TypedCollection<'s, SignInAttempts> {
        TypedCollection::new(self.store, "attempts")
    }

    /// Unknown names are limited like known ones, but share 4,096 counters so that they cannot fill the store.
    pub(super) async fn record_attempt(&self, name: &str, is_known_user: bool) -> Result<(), AccountError> {
        let key = if is_known_user { name.to_owned() } else { format!(":{}", &hex::encode(Sha256::digest(name))[..3]) };
        let increment = |attempts: &mut SignInAttempts| {
            let remaining = ATTEMPT_WINDOW - self.now.duration_since(attempts.window_start);
            if !remaining.is_positive() {
                *attempts = SignInAttempts { window_start: self.now, count: 0 };
            }
            attempts.count += 1;
            if attempts.count <= MAX_ATTEMPTS {
                return Ok(());
            }
            Err(AccountError::RateLimited { retry_after_minutes: remaining.as_mins() + 1 })
        };
        self.open_attempt_collection().update(&key, increment).await
    }

    pub(super) async fn reset_attempts(&self, name: &str) -> Result<(), AccountError> {
        Ok(self.open_attempt_collection().delete(name).await?)
    }
}
