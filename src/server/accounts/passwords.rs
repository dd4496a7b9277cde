//! Argon2id password hashing, run off the thread that processes turns.

use std::time::Duration;

use argon2::{
    Argon2,
    password_hash::{PasswordHasher, PasswordVerifier, phc::PasswordHash},
};

use tokio::sync::Semaphore;
use unicode_normalization::UnicodeNormalization;

use super::{AccountError, InternalError};

pub(super) const MIN_PASSWORD_CHARS: usize = 10;
pub(super) const MAX_PASSWORD_CHARS: usize = 1000;
const PERMIT_TIMEOUT: Duration = Duration::from_secs(5);
/// Each hash uses 19 MiB and one core, so a single permit limits a burst of sign-ins to one core.
static HASH_PERMITS: Semaphore = Semaphore::const_new(1);

pub async fn hash_password(password: String) -> Result<String, AccountError> {
    if !(MIN_PASSWORD_CHARS..=MAX_PASSWORD_CHARS).contains(&password.chars().count()) {
        return Err(AccountError::InvalidPasswordLength);
    }
    let compute_hash = |password: &[u8]| Argon2::default().hash_password(password).map(|hash| hash.to_string());
    Ok(run_blocking(password, compute_hash).await?.map_err(InternalError::from)?)
}

/// Takes the same time whether or not `hash` is present, so timing does not reveal which user names exist.
pub async fn verify_password(password: String, hash: Option<String>) -> Result<bool, AccountError> {
    run_blocking(password, move |password| match hash.and_then(|hash| PasswordHash::new(&hash).ok()) {
        Some(hash) => Argon2::default().verify_password(password, &hash).is_ok(),
        None => {
            let _unused = std::hint::black_box(Argon2::default().hash_password(password));
            false
        }
    })
    .await
}

async fn run_blocking<T: Send + 'static>(
    password: String,
    operation: impl FnOnce(&[u8]) -> T + Send + 'static,
) -> Result<T, AccountError> {
    let permit =
        tokio::time::timeout(PERMIT_TIMEOUT, HASH_PERMITS.acquire()).await.map_err(|_| AccountError::HasherBusy)?;
    // The permit moves into the blocking task, which keeps running if the client disconnects.
    let task = tokio::task::spawn_blocking(move || {
        let _permit = permit;
        operation(password.nfkc().collect::<String>().as_bytes())
    });
    Ok(task.await.map_err(InternalError::from)?)
}
