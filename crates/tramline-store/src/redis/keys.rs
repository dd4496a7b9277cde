//! Key names. A shard is a hash tag, so a conversation shares a cluster slot with the sorted sets that list it.

use sha2::{Digest, Sha256};

use crate::{ALIASES_COLLECTION, ConversationId, DedupeKey};

/// The key that holds the format version and the shard count.
pub const LAYOUT_KEY: &str = "tl:layout";
/// The offset of the id in a conversation's key. Scripts use it to extract the id.
pub const ID_OFFSET: usize = "tl:{0}:c:".len();

const HASH_TAGS: [&str; Shard::COUNT] =
    ["0", "1", "2", "3", "4", "5", "6", "7", "8", "9", "a", "b", "c", "d", "e", "f"];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Shard(usize);

impl Shard {
    pub const COUNT: usize = 16;

    pub fn iter_all() -> impl Iterator<Item = Self> {
        (0..Self::COUNT).map(Self)
    }

    pub fn from_id(id: &str) -> Self {
        Self(id.chars().next().and_then(|digit| digit.to_digit(16)).unwrap_or(0) as usize)
    }

    /// Aliases are sharded by key. Every other collection is in a single shard, where it can be updated atomically.
    pub fn from_record_key(collection: &str, key: &str) -> Self {
        let shard_key = if collection == ALIASES_COLLECTION { key } else { collection };
        Self(usize::from(Sha256::digest(shard_key)[0]) % Self::COUNT)
    }

    fn build_key(self, prefix: &str, name: &str) -> String {
        ["tl:{", HASH_TAGS[self.0], "}:", prefix, name].concat()
    }

    /// The sorted set of all conversations, scored by lease expiry or wake time, or infinity if there is neither.
    pub fn build_due_key(self) -> String {
        self.build_key("due", "")
    }

    /// The sorted set of conversations, scored by the expiry of their oldest log entry or response.
    pub fn build_prune_key(self) -> String {
        self.build_key("prune", "")
    }

    pub fn build_index_key(self, name: &str) -> String {
        self.build_key("i:", name)
    }

    pub fn build_records_key(self, collection: &str) -> String {
        self.build_key("r:", collection)
    }

    /// A unique key that records for a few seconds that one compare-and-exchange was applied.
    pub fn generate_receipt_key(self) -> String {
        self.build_key("x:", &format!("{:032x}", fastrand::u128(..)))
    }

    pub fn build_dedupe_key(self, dedupe_key: DedupeKey) -> String {
        self.build_key("m:", &hex::encode(dedupe_key.0))
    }
}

pub fn build_conversation_key(id: &ConversationId) -> String {
    Shard::from_id(&id.0).build_key("c:", &id.0)
}

pub fn build_log_key(id: &ConversationId) -> String {
    Shard::from_id(&id.0).build_key("l:", &id.0)
}

pub fn build_responses_key(id: &ConversationId) -> String {
    Shard::from_id(&id.0).build_key("a:", &id.0)
}

pub fn build_response_order_key(id: &ConversationId) -> String {
    Shard::from_id(&id.0).build_key("o:", &id.0)
}
