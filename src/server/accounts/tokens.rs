//! Sessions, sign-in links and API tokens. Each is a random secret, of which only a hash is stored.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tramline_runtime::TypedCollection;
use utoipa::ToSchema;

use super::{
    Account, AccountError, AccountRepository, InternalError, Principal, Right, Rights, generate_secret, validate_name,
};

pub const SESSION_TTL: SignedDuration = SignedDuration::from_hours(7 * 24);
const LINK_TTL: SignedDuration = SignedDuration::from_hours(24);
pub(super) const MAX_API_TOKENS: usize = 200;
const SESSION_COLLECTION: &str = "session";
const LINK_COLLECTION: &str = "link";

#[derive(Serialize, Deserialize)]
pub(super) struct AuthToken {
    /// `None` for the link that creates the first user.
    #[serde(rename = "holder")]
    owner: Option<TokenOwner>,
    expires_at: Timestamp,
}

/// A user's name and security stamp, stored as a two-element array.
type TokenOwner = (String, String);

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct ApiToken {
    pub name: String,
    #[schema(value_type = Vec<Right>)]
    pub rights: Rights,
    pub created_by: String,
    pub created_at: Timestamp,
}

impl<'s> AccountRepository<'s> {
    async fn issue_token(
        &self,
        collection_name: &'static str,
        owner: Option<&Account>,
        ttl: SignedDuration,
    ) -> Result<String, AccountError> {
        let collection = TypedCollection::<AuthToken>::new(self.store, collection_name);
        for (key, _) in collection.list().await?.into_iter().filter(|(_, token)| token.expires_at <= self.now) {
            collection.delete(&key).await?;
        }
        let secret = generate_secret()?;
        let owner = owner.map(|account| (account.name.clone(), account.security_stamp.clone()));
        let expires_at = self.now.checked_add(ttl).map_err(InternalError::TokenExpiryOverflow)?;
        collection.put(&hash_secret(&secret), &AuthToken { owner, expires_at }).await?;
        Ok(secret)
    }

    async fn find_valid_token(
        &self,
        collection_name: &'static str,
        secret: &str,
    ) -> Result<Option<AuthToken>, AccountError> {
        let token = TypedCollection::<AuthToken>::new(self.store, collection_name).get(&hash_secret(secret)).await?;
        Ok(token.filter(|token| token.expires_at > self.now))
    }

    async fn find_token_owner(&self, token: Option<AuthToken>) -> Result<Option<Account>, AccountError> {
        let Some((name, security_stamp)) = token.and_then(|token| token.owner) else { return Ok(None) };
        Ok(self.find_account(&name).await?.filter(|account| account.security_stamp == security_stamp))
    }

    pub(super) async fn open_session(&self, account: &Account) -> Result<String, AccountError> {
        self.issue_token(SESSION_COLLECTION, Some(account), SESSION_TTL).await
    }

    pub async fn authenticate_session(&self, secret: &str) -> Result<Option<Principal>, AccountError> {
        let account = self.find_token_owner(self.find_valid_token(SESSION_COLLECTION, secret).await?).await?;
        Ok(account.map(|Account { name, rights, .. }| Principal { name, rights }))
    }

    pub async fn sign_out(&self, secret: &str) -> Result<(), AccountError> {
        Ok(TypedCollection::<AuthToken>::new(self.store, SESSION_COLLECTION).delete(&hash_secret(secret)).await?)
    }

    /// Returns the path of a link that creates the first user, or `None` if a user exists.
    pub async fn create_first_user_link(&self) -> Result<Option<String>, AccountError> {
        if !self.list_users().await?.is_empty() {
            return Ok(None);
        }
        Ok(Some(build_link_path(&self.issue_token(LINK_COLLECTION, None, LINK_TTL).await?)))
    }

    /// Returns the path of a link with which the user `name` sets a password.
    pub async fn create_sign_in_link(&self, name: &str) -> Result<String, AccountError> {
        let account =
            self.find_account(name).await?.ok_or_else(|| AccountError::UserNotFound { name: name.to_owned() })?;
        Ok(build_link_path(&self.issue_token(LINK_COLLECTION, Some(&account), LINK_TTL).await?))
    }

    /// Returns the name of the link's user, or `None` if the link creates the first user.
    pub async fn get_link_owner(&self, secret: &str) -> Result<Option<String>, AccountError> {
        Ok(self.resolve_link(secret).await?.map(|account| account.name))
    }

    pub(super) async fn resolve_link(&self, secret: &str) -> Result<Option<Account>, AccountError> {
        let token = self.find_valid_token(LINK_COLLECTION, secret).await?;
        if token.as_ref().is_some_and(|token| token.owner.is_none()) && self.list_users().await?.is_empty() {
            return Ok(None);
        }
        self.find_token_owner(token).await?.map(Some).ok_or(AccountError::LinkExpired)
    }

    fn open_token_collection(&self) -> TypedCollection<'s, ApiToken> {
        TypedCollection::new(self.store, "token")
    }

    pub async fn list_tokens(&self) -> Result<Vec<ApiToken>, AccountError> {
        let mut tokens: Vec<_> =
            self.open_token_collection().list().await?.into_iter().map(|(_, token)| token).collect();
        tokens.sort_by_key(|token| token.created_at);
        Ok(tokens)
    }

    /// Returns the token's secret, which cannot be retrieved later.
    pub async fn add_token(&self, name: &str, rights: &Rights, created_by: &str) -> Result<String, AccountError> {
        let name = validate_name(name)?;
        let tokens = self.list_tokens().await?;
        if tokens.iter().any(|token| token.name == name) {
            return Err(AccountError::TokenExists { name });
        }
        if tokens.len() >= MAX_API_TOKENS {
            return Err(AccountError::TooManyTokens);
        }
        let secret = format!("tramline_{}", generate_secret()?);
        let token = ApiToken { name, rights: rights.clone(), created_by: created_by.to_owned(), created_at: self.now };
        self.open_token_collection().put(&hash_secret(&secret), &token).await?;
        Ok(secret)
    }

    pub async fn revoke_token(&self, name: &str) -> Result<(), AccountError> {
        let collection = self.open_token_collection();
        let mut tokens = collection.list().await?;
        tokens.retain(|(_, token)| token.name == name);
        if tokens.is_empty() {
            return Err(AccountError::TokenNotFound { name: name.to_owned() });
        }
        for (key, _) in tokens {
            collection.delete(&key).await?;
        }
        Ok(())
    }

    pub async fn authenticate_api_token(&self, secret: &str) -> Result<Option<Principal>, AccountError> {
        let token = self.open_token_collection().get(&hash_secret(secret)).await?;
        Ok(token.map(|token| Principal { name: format!("token:{}", token.name), rights: token.rights }))
    }
}

fn hash_secret(secret: &str) -> String {
    hex::encode(Sha256::digest(secret))
}

/// The secret is in the URL fragment, so no proxy or server logs it.
fn build_link_path(secret: &str) -> String {
    format!("/console/#/welcome?token={secret}")
}
