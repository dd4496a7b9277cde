//! The Redis back end: standalone, Sentinel or Cluster, with one Lua script for each atomic step.

mod connection_manager;
mod connector;
mod conversation;
mod keys;
mod records;
mod scan;
mod script;
mod url;
mod validate;

use std::sync::Arc;

pub(super) use self::url::is_redis_scheme;
use self::{
    connection_manager::RedisConnectionManager,
    url::{RedisTopology, RedisUrl},
};
use super::{RetentionOptions, StoreError};

pub(super) struct RedisBackend {
    manager: Arc<RedisConnectionManager>,
    options: RetentionOptions,
}

impl RedisBackend {
    pub async fn open(url: &str, options: RetentionOptions) -> Result<Self, StoreError> {
        let redis_url = RedisUrl::parse(url)?;
        let is_standalone_url = redis_url.topology == RedisTopology::Single;
        let mut manager = RedisConnectionManager::open(redis_url).await?;
        let mut server_infos = validate::fetch_server_infos(&manager).await?;
        if is_standalone_url && server_infos.iter().any(|server| server.get("cluster_enabled") == Some(1)) {
            manager =
                RedisConnectionManager::open(RedisUrl { topology: RedisTopology::Cluster, ..RedisUrl::parse(url)? })
                    .await?;
            server_infos = validate::fetch_server_infos(&manager).await?;
        }
        validate::validate_settings(&manager, &server_infos).await?;
        validate::validate_layout(&manager).await?;
        Ok(Self { manager, options })
    }

    pub async fn ping(&self) -> Result<(), StoreError> {
        self.manager.query(&redis::cmd("PING")).await
    }
}
