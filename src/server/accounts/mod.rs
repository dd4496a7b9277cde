//! Access control for the console and the API: users, their rights and passwords, and the tokens that authenticate
//! them.

mod audit;
mod error;
#[cfg(test)]
mod golden_tests;
mod passwords;
mod rate_limit;
#[cfg(test)]
mod tests;
mod tokens;

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tramline_runtime::TypedCollection;
use tramline_store::Store;
use utoipa::ToSchema;

use super::error::InternalError;
pub use audit::AuditPage;
pub use error::AccountError;
pub use tokens::{ApiToken, SESSION_TTL};

const MAX_USERS: usize = 1000;
const MAX_NAME_CHARS: usize = 100;
/// All users are stored in one record, so that the first-user and last-manager checks are atomic.
const USERS_KEY: &str = "users";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Right {
    /// Write and try drafts
    Edit,
    /// Change what customers get
    Publish,
    /// Read and answer conversations
    Staff,
    /// Manage users and tokens, and read the audit log
    Manage,
}

pub type Rights = BTreeSet<Right>;

/// The authenticated user or API token behind a request.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Principal {
    /// A user's name, or `token:` followed by an API token's name.
    pub name: String,
    #[schema(value_type = Vec<Right>)]
    pub rights: Rights,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct User {
    pub name: String,
    pub rights: Vec<Right>,
    /// False until the user has redeemed their sign-in link.
    pub has_password: bool,
}

#[derive(Clone, Serialize, Deserialize)]
struct Account {
    name: String,
    rights: Rights,
    #[serde(rename = "password")]
    password_hash: Option<String>,
    /// Regenerated whenever the password changes. A session or link is valid only while its stamp matches.
    #[serde(rename = "stamp")]
    security_stamp: String,
}

/// Accounts keyed by lower-case name.
type AccountMap = BTreeMap<String, Account>;

pub struct AccountRepository<'s> {
    store: &'s Store,
    now: Timestamp,
}

impl Right {
    pub const ALL: [Self; 4] = [Self::Edit, Self::Publish, Self::Staff, Self::Manage];
}

impl std::fmt::Display for Right {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

impl<'s> AccountRepository<'s> {
    pub fn new(store: &'s Store, now: Timestamp) -> Self {
        Self { store, now }
    }

    fn open_account_collection(&self) -> TypedCollection<'s, AccountMap> {
        TypedCollection::new(self.store, "account")
    }

    async fn load_accounts(&self) -> Result<AccountMap, AccountError> {
        Ok(self.open_account_collection().get(USERS_KEY).await?.unwrap_or_default())
    }

    async fn find_account(&self, name: &str) -> Result<Option<Account>, AccountError> {
        Ok(self.load_accounts().await?.remove(&to_account_key(name)))
    }

    pub async fn list_users(&self) -> Result<Vec<User>, AccountError> {
        let to_user = |Account { name, rights, password_hash, .. }| User {
            name,
            rights: rights.into_iter().collect(),
            has_password: password_hash.is_some(),
        };
        Ok(self.load_accounts().await?.into_values().map(to_user).collect())
    }

    /// The user has no password until they redeem a sign-in link.
    pub async fn add_user(&self, name: &str, rights: &Rights) -> Result<(), AccountError> {
        let account = Account {
            name: validate_name(name)?,
            rights: rights.clone(),
            password_hash: None,
            security_stamp: generate_secret()?,
        };
        self.update_accounts(|accounts| match accounts.insert(to_account_key(name), account.clone()) {
            Some(existing) => Err(AccountError::UserExists { name: existing.name }),
            None if accounts.len() > MAX_USERS => Err(AccountError::TooManyUsers),
            None => Ok(()),
        })
        .await
    }

    pub async fn set_rights(&self, name: &str, rights: &Rights) -> Result<(), AccountError> {
        self.update_accounts(|accounts| {
            let account = accounts.get_mut(&to_account_key(name));
            account.ok_or_else(|| AccountError::UserNotFound { name: name.to_owned() })?.rights = rights.clone();
            Ok(())
        })
        .await
    }

    pub async fn remove_user(&self, name: &str) -> Result<(), AccountError> {
        self.update_accounts(|accounts| match accounts.remove(&to_account_key(name)) {
            Some(_) => Ok(()),
            None => Err(AccountError::UserNotFound { name: name.to_owned() }),
        })
        .await
    }

    async fn update_accounts(
        &self,
        update: impl Fn(&mut AccountMap) -> Result<(), AccountError>,
    ) -> Result<(), AccountError> {
        let has_manager =
            |accounts: &AccountMap| accounts.values().any(|account| account.rights.contains(&Right::Manage));
        let checked_update = |accounts: &mut AccountMap| {
            let had_manager = has_manager(accounts);
            update(accounts)?;
            if had_manager && !has_manager(accounts) {
                return Err(AccountError::LastManager);
            }
            Ok(())
        };
        self.open_account_collection().update(USERS_KEY, checked_update).await
    }

    /// Returns a new session's secret.
    pub async fn sign_in(&self, name: &str, password: String) -> Result<String, AccountError> {
        let account = self.authenticate(name, password).await?;
        self.open_session(&account).await
    }

    async fn authenticate(&self, name: &str, password: String) -> Result<Account, AccountError> {
        let account = self.find_account(name).await?;
        self.record_attempt(&to_account_key(name), account.is_some()).await?;
        let password_hash = account.as_ref().and_then(|account| account.password_hash.clone());
        let is_password_valid = passwords::verify_password(password, password_hash).await?;
        let account = match account {
            Some(account) if is_password_valid => account,
            _ => return Err(AccountError::WrongCredentials),
        };
        self.reset_attempts(&to_account_key(name)).await?;
        Ok(account)
    }

    /// Invalidates the user's sessions, and returns the secret of a new session.
    pub async fn change_password(
        &self,
        name: &str,
        current_password: String,
        new_password: String,
    ) -> Result<String, AccountError> {
        let account = self.authenticate(name, current_password).await.map_err(|error| match error {
            AccountError::WrongCredentials => AccountError::WrongCurrentPassword,
            _ => error,
        })?;
        let security_stamp = account.security_stamp.clone();
        self.set_password(account, Some(security_stamp), new_password).await
    }

    /// Sets a password with a sign-in link, and returns a session secret. `name` is required only for the first user.
    pub async fn redeem_link(
        &self,
        link_secret: &str,
        name: Option<&str>,
        password: String,
    ) -> Result<String, AccountError> {
        let Some(account) = self.resolve_link(link_secret).await? else {
            let first_user = Account {
                name: validate_name(name.unwrap_or_default())?,
                rights: Right::ALL.into(),
                password_hash: None,
                security_stamp: generate_secret()?,
            };
            return self.set_password(first_user, None, password).await;
        };
        self.reset_attempts(&to_account_key(&account.name)).await?;
        let security_stamp = account.security_stamp.clone();
        self.set_password(account, Some(security_stamp), password).await
    }

    /// Succeeds only if the stored account still has `expected_stamp` or, when that is `None`, if there are no users.
    /// This makes a link single-use.
    async fn set_password(
        &self,
        mut account: Account,
        expected_stamp: Option<String>,
        new_password: String,
    ) -> Result<String, AccountError> {
        account.password_hash = Some(passwords::hash_password(new_password).await?);
        account.security_stamp = generate_secret()?;
        self.update_accounts(|accounts| {
            let is_first_user = accounts.is_empty() && expected_stamp.is_none();
            match accounts.get_mut(&to_account_key(&account.name)) {
                Some(stored_account) if Some(&stored_account.security_stamp) == expected_stamp.as_ref() => {
                    stored_account.password_hash = account.password_hash.clone();
                    stored_account.security_stamp = account.security_stamp.clone();
                }
                None if is_first_user => {
                    accounts.insert(to_account_key(&account.name), account.clone());
                }
                _ => return Err(AccountError::LinkExpired),
            }
            Ok(())
        })
        .await?;
        self.open_session(&account).await
    }
}

fn to_account_key(name: &str) -> String {
    name.trim().to_lowercase()
}

/// Colons are not allowed, so that a user cannot impersonate an API token in the audit log.
fn validate_name(name: &str) -> Result<String, AccountError> {
    let name = name.trim();
    let has_valid_characters =
        name.chars().all(|character| character.is_alphanumeric() || " ._-@+'’".contains(character));
    if has_valid_characters && name.starts_with(char::is_alphanumeric) && name.chars().count() <= MAX_NAME_CHARS {
        return Ok(name.to_owned());
    }
    Err(AccountError::InvalidName)
}

/// Returns 256 bits from the operating system's random source, hex-encoded.
fn generate_secret() -> Result<String, InternalError> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes)?;
    Ok(hex::encode(bytes))
}
