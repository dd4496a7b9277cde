use axum::http::StatusCode;
use jiff::{SignedDuration, Timestamp};
use tramline_store::{RetentionOptions, Store};

use super::AccountRepository;

const PASSWORD: &str = "a long enough password";

fn open_accounts_at(store: &Store, elapsed_minutes: i64) -> AccountRepository<'_> {
    AccountRepository::new(
        store,
        Timestamp::from_second(1_800_000_000).unwrap() + SignedDuration::from_mins(elapsed_minutes),
    )
}

async fn create_store_with_link() -> (Store, String) {
    let store = Store::open(":memory:", RetentionOptions::default()).await.unwrap();
    let path = open_accounts_at(&store, 0).create_first_user_link().await.unwrap().unwrap();
    (store, path.rsplit('=').next().unwrap().to_owned())
}

#[tokio::test]
async fn links_and_sessions_expire_and_are_not_interchangeable() {
    let (store, link) = create_store_with_link().await;
    assert_eq!(
        open_accounts_at(&store, 24 * 60).get_link_owner(&link).await.unwrap_err().get_status(),
        StatusCode::GONE
    );
    let session = open_accounts_at(&store, 0).redeem_link(&link, Some("Ada"), PASSWORD.into()).await.unwrap();
    assert!(open_accounts_at(&store, 7 * 24 * 60 - 1).authenticate_session(&session).await.unwrap().is_some());
    assert!(open_accounts_at(&store, 7 * 24 * 60).authenticate_session(&session).await.unwrap().is_none());

    let accounts = open_accounts_at(&store, 0);
    let reset_link = open_accounts_at(&store, 0).create_sign_in_link("Ada").await.unwrap();
    assert!(accounts.authenticate_session(reset_link.rsplit('=').next().unwrap()).await.unwrap().is_none());
    assert!(accounts.get_link_owner(&session).await.is_err());
}

#[tokio::test]
async fn concurrent_link_redemption_creates_one_user() {
    let (store, link) = create_store_with_link().await;
    let accounts = open_accounts_at(&store, 0);
    let [first, second] = ["Ada", "Bo"].map(|name| accounts.redeem_link(&link, Some(name), PASSWORD.into()));
    let (first, second) = tokio::join!(first, second);
    assert_ne!(first.is_ok(), second.is_ok());
    assert_eq!(accounts.list_users().await.unwrap().len(), 1);
}

#[tokio::test]
async fn rate_limit_resets_after_15_minutes() {
    let (store, link) = create_store_with_link().await;
    open_accounts_at(&store, 0).redeem_link(&link, Some("Ada"), PASSWORD.into()).await.unwrap();
    for _ in 0..10 {
        open_accounts_at(&store, 0).record_attempt("ada", true).await.unwrap();
    }
    assert_eq!(
        open_accounts_at(&store, 14).sign_in("Ada", PASSWORD.into()).await.unwrap_err().get_status(),
        StatusCode::TOO_MANY_REQUESTS
    );
    open_accounts_at(&store, 15).sign_in("Ada", PASSWORD.into()).await.unwrap();
}
