//! Store errors. No variant contains a password or a payload.

use super::{FORMAT_VERSION, MAX_INBOX_ENTRIES};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StoreError {
    #[error("this conversation already has {MAX_INBOX_ENTRIES} messages waiting")]
    InboxFull,
    /// The URL or the server's settings must be changed; a retry will not succeed.
    #[error("the store cannot be used: {0}")]
    Misconfigured(String),
    #[error("the store is in format {0}, and this Tramline reads format {FORMAT_VERSION}; upgrade Tramline")]
    NewerFormat(u32),
    /// A connection error, a timeout or an I/O error.
    #[error("the store is unavailable: {0}")]
    Unavailable(String),
    #[error("the store is full; free some disk space, or raise Redis's maxmemory")]
    Full,
    /// The back end returned data that cannot be decoded.
    #[error("the store holds data that is damaged or was not written by Tramline")]
    Corrupt,
    #[error("the cursor is not one that this store gave out; start again without it")]
    BadCursor,
}

impl StoreError {
    /// Whether the back end cannot serve requests, as opposed to the request or the stored data being invalid.
    pub fn is_outage(&self) -> bool {
        match self {
            Self::Unavailable(_) | Self::Full | Self::Misconfigured(_) => true,
            Self::InboxFull | Self::BadCursor | Self::Corrupt | Self::NewerFormat(_) => false,
        }
    }
}
