//! Records that belong to no conversation, stored as hash fields.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::try_join_all;
use redis::cmd;

use super::{RedisBackend, keys::Shard, script::EXCHANGE};
use crate::{ALIASES_COLLECTION, StoreError};

impl RedisBackend {
    pub(crate) async fn get_many(&self, collection: &str, keys: &[String]) -> Result<Vec<Option<String>>, StoreError> {
        let reads = group_by_shard(collection, keys.iter()).into_iter().map(|(shard, indexes)| async move {
            let mut command = cmd("HMGET");
            command.arg(shard.build_records_key(collection));
            for index in &indexes {
                command.arg(&keys[*index]);
            }
            let values: Vec<Option<String>> = self.manager.query(&command).await?;
            Ok::<_, StoreError>(indexes.into_iter().zip(values))
        });
        let mut values = vec![None; keys.len()];
        for (index, value) in try_join_all(reads).await?.into_iter().flatten() {
            values[index] = value;
        }
        Ok(values)
    }

    pub(crate) async fn put_many(&self, collection: &str, records: &[(String, String)]) -> Result<(), StoreError> {
        let shards = group_by_shard(collection, records.iter().map(|(key, _)| key));
        let writes = shards.into_iter().map(|(shard, indexes)| async move {
            let mut command = cmd("HSET");
            command.arg(shard.build_records_key(collection));
            for index in indexes {
                command.arg(&records[index]);
            }
            self.manager.query::<()>(&command).await
        });
        try_join_all(writes).await.map(drop)
    }

    pub(crate) async fn delete(&self, collection: &str, key: &str) -> Result<(), StoreError> {
        self.manager
            .query(cmd("HDEL").arg(Shard::from_record_key(collection, key).build_records_key(collection)).arg(key))
            .await
    }

    /// Puts `value` if `key` holds `expected`, and returns the previous value.
    pub(crate) async fn compare_and_exchange(
        &self,
        collection: &str,
        key: &str,
        expected: Option<&str>,
        value: &str,
    ) -> Result<Option<String>, StoreError> {
        let shard = Shard::from_record_key(collection, key);
        let mut keys = vec![shard.build_records_key(collection)];
        // Callers that change an alias need only its current value, so a customer's turn skips the cost of a receipt.
        if collection != ALIASES_COLLECTION {
            keys.push(shard.generate_receipt_key());
        }
        let mut command = EXCHANGE.build_evalsha(&keys, value.len());
        self.manager.run_script(&EXCHANGE, command.arg(key).arg(value).arg(expected)).await
    }

    pub(crate) async fn list(&self, collection: &str) -> Result<Vec<(String, String)>, StoreError> {
        let shards: BTreeSet<_> = if collection == ALIASES_COLLECTION {
            Shard::iter_all().collect()
        } else {
            [Shard::from_record_key(collection, "")].into()
        };
        let mut records = BTreeMap::new();
        for shard in shards {
            let mut position = 0;
            loop {
                let mut command = cmd("HSCAN");
                command.arg(shard.build_records_key(collection)).arg(position).arg("COUNT").arg(1_000);
                let (next_position, page): (u64, Vec<(String, String)>) = self.manager.query(&command).await?;
                records.extend(page);
                position = next_position;
                if position == 0 {
                    break;
                }
            }
        }
        Ok(records.into_iter().collect())
    }
}

/// Groups the indexes of `keys` by shard.
fn group_by_shard<'a>(collection: &str, keys: impl Iterator<Item = &'a String>) -> BTreeMap<Shard, Vec<usize>> {
    let mut shards = BTreeMap::<_, Vec<_>>::new();
    for (index, key) in keys.enumerate() {
        shards.entry(Shard::from_record_key(collection, key)).or_default().push(index);
    }
    shards
}
