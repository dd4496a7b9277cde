//! Operations across all shards: due conversations, pruning, indexes, and the scan of all conversations.

use futures_util::future::{join_all, try_join_all};
use jiff::Timestamp;
use redis::cmd;

use super::{
    RedisBackend,
    keys::{self, Shard},
    script::PRUNE,
};
use crate::{ConversationId, PruneProgress, StoreError, clamp_to_i64};

/// Conversations pruned per shard in one batch, few enough not to delay turns.
const PRUNE_BATCH_SIZE: usize = 64;

impl RedisBackend {
    /// Fails only if every shard fails, so that one unavailable node does not stop the timers on the others.
    pub(crate) async fn list_due(&self, now: Timestamp, limit: usize) -> Result<Vec<ConversationId>, StoreError> {
        let shard_results =
            join_all(Shard::iter_all().map(|shard| self.list_scored_until(shard.build_due_key(), now, limit))).await;
        if shard_results.iter().all(Result::is_err)
            && let Some(Err(error)) = shard_results.first()
        {
            return Err(error.clone());
        }
        let mut due_entries: Vec<_> = shard_results.into_iter().flatten().flatten().collect();
        due_entries.sort_by(|(_, left), (_, right)| left.total_cmp(right));
        Ok(due_entries.into_iter().take(limit).map(|(id, _)| ConversationId(id)).collect())
    }

    async fn list_scored_until(
        &self,
        set_key: String,
        now: Timestamp,
        limit: usize,
    ) -> Result<Vec<(String, f64)>, StoreError> {
        let mut command = cmd("ZRANGEBYSCORE");
        command
            .arg(set_key)
            .arg("-inf")
            .arg(now.as_millisecond())
            .arg("WITHSCORES")
            .arg("LIMIT")
            .arg(0)
            .arg(clamp_to_i64(limit));
        self.manager.query(&command).await
    }

    pub(crate) async fn prune(&self, now: Timestamp) -> Result<PruneProgress, StoreError> {
        let shard_results = join_all(Shard::iter_all().map(|shard| self.prune_shard(shard, now))).await;
        let pruned_count = shard_results.into_iter().sum::<Result<usize, _>>()?;
        Ok(if pruned_count > 0 { PruneProgress::Incomplete } else { PruneProgress::Complete })
    }

    async fn prune_shard(&self, shard: Shard, now: Timestamp) -> Result<usize, StoreError> {
        let ttls_ms = [self.options.log_ttl, self.options.dedupe_ttl].map(|ttl| clamp_to_i64(ttl.as_millis()));
        let batch = self.list_scored_until(shard.build_prune_key(), now, PRUNE_BATCH_SIZE).await?.into_iter().map(
            |(id, _)| async move {
                let id = ConversationId(id);
                let keys = [
                    shard.build_prune_key(),
                    keys::build_log_key(&id),
                    keys::build_responses_key(&id),
                    keys::build_response_order_key(&id),
                ];
                self.manager
                    .run_script::<()>(
                        &PRUNE,
                        PRUNE.build_evalsha(&keys, 0).arg(&id.0).arg(now.as_millisecond()).arg(&ttls_ms),
                    )
                    .await
            },
        );
        Ok(try_join_all(batch).await?.len())
    }

    pub(crate) async fn list_index(
        &self,
        index: &str,
        until: i64,
        offset: usize,
        limit: usize,
    ) -> Result<Vec<(String, i64)>, StoreError> {
        let fetch_count = clamp_to_i64(offset) + clamp_to_i64(limit);
        let shard_results = Shard::iter_all().map(|shard| async move {
            let mut command = cmd("ZREVRANGEBYSCORE");
            command
                .arg(shard.build_index_key(index))
                .arg(until)
                .arg("-inf")
                .arg("WITHSCORES")
                .arg("LIMIT")
                .arg(0)
                .arg(fetch_count);
            self.manager.query::<Vec<(String, f64)>>(&command).await
        });
        let mut members: Vec<_> = try_join_all(shard_results)
            .await?
            .into_iter()
            .flatten()
            .map(|(id, added_at)| (added_at as i64, id))
            .collect();
        members.sort_unstable();
        Ok(members.into_iter().rev().skip(offset).take(limit).map(|(added_at, id)| (id, added_at)).collect())
    }

    pub(crate) async fn count_index(&self, index: &str) -> Result<usize, StoreError> {
        let shard_results = Shard::iter_all().map(|shard| async move {
            self.manager.query::<usize>(cmd("ZCARD").arg(shard.build_index_key(index))).await
        });
        Ok(try_join_all(shard_results).await?.into_iter().sum())
    }

    /// The cursor is a shard index and a position in the scan of that shard's due set.
    pub(crate) async fn list_conversations(
        &self,
        cursor: Option<String>,
        limit: usize,
    ) -> Result<(Vec<ConversationId>, Option<String>), StoreError> {
        let parse_cursor = |cursor: String| {
            let (shard, position) = cursor.split_once('-')?;
            Some((shard.parse().ok()?, position.parse().ok()?))
        };
        let (mut shard_index, mut position): (usize, u64) = match cursor {
            Some(cursor) => parse_cursor(cursor).ok_or(StoreError::BadCursor)?,
            None => (0, 0),
        };
        let mut ids = Vec::new();
        while let Some(shard) = Shard::iter_all().nth(shard_index) {
            if ids.len() >= limit {
                return Ok((ids, Some(format!("{shard_index}-{position}"))));
            }
            let mut command = cmd("ZSCAN");
            command.arg(shard.build_due_key()).arg(position).arg("COUNT").arg((limit - ids.len()).min(1_000));
            let (next_position, page): (u64, Vec<(String, ())>) = self.manager.query(&command).await?;
            ids.extend(page.into_iter().map(|(id, ())| ConversationId(id)));
            position = next_position;
            if next_position == 0 {
                shard_index += 1;
            }
        }
        Ok((ids, None))
    }
}
