//! Checks made when the store is opened: that the servers will retain data, and that the stored layout is compatible.

use std::collections::{BTreeSet, HashMap};

use redis::{InfoDict, Value, cmd};

use super::{
    connection_manager::{RedisConnectionManager, parse_reply},
    keys::{LAYOUT_KEY, Shard},
};
use crate::{FORMAT_VERSION, StoreError};

/// `INFO` from the server, or from each master of a cluster. Hosted Redis often blocks `CONFIG`.
pub async fn fetch_server_infos(manager: &RedisConnectionManager) -> Result<Vec<InfoDict>, StoreError> {
    match manager.query(&cmd("INFO")).await? {
        Value::Map(nodes) => nodes.into_iter().map(|(_, info)| parse_reply(info)).collect(),
        info => Ok(vec![parse_reply(info)?]),
    }
}

pub async fn validate_settings(manager: &RedisConnectionManager, servers: &[InfoDict]) -> Result<(), StoreError> {
    if let Some(message) = servers.iter().find_map(find_config_error) {
        return Err(StoreError::Misconfigured(message));
    }
    let config: HashMap<String, String> =
        manager.query(cmd("CONFIG").arg("GET").arg("appendfsync")).await.unwrap_or_default();
    let appendfsync = config.get("appendfsync").map(String::as_str);
    for risk in servers.iter().filter_map(|server| find_durability_risk(server, appendfsync)).collect::<BTreeSet<_>>() {
        tracing::warn!("Redis can lose acknowledged messages: {risk}");
    }
    Ok(())
}

fn find_config_error(server: &InfoDict) -> Option<String> {
    let get_field = |name| server.get::<String>(name).unwrap_or_default();
    let version: Vec<u32> = get_field("redis_version").split('.').map_while(|part| part.parse().ok()).collect();
    let policy = get_field("maxmemory_policy");
    // Some hosts enforce a limit without reporting it.
    let has_memory_limit = server.get::<u64>("maxmemory") != Some(0);
    if !version.is_empty() && version < vec![6, 2] {
        Some(format!("Redis {} is too old; use 6.2 or later", get_field("redis_version")))
    } else if get_field("redis_mode") == "sentinel" {
        Some("this is a Sentinel; write its URL as redis+sentinel://host:port/MASTER".into())
    } else if has_memory_limit && !policy.is_empty() && policy != "noeviction" {
        Some(format!(
            "Redis's maxmemory-policy is {policy}, which drops data when memory is short; set it to noeviction"
        ))
    } else {
        None
    }
}

fn find_durability_risk(server: &InfoDict, appendfsync: Option<&str>) -> Option<&'static str> {
    match (server.get::<u8>("aof_enabled"), appendfsync) {
        (Some(1), Some("always")) => None,
        (Some(1), Some("everysec")) => Some("a power cut loses up to 2 seconds; `appendfsync always` loses nothing"),
        (Some(1), Some(_)) => Some("a power cut loses about 30 seconds; `appendfsync always` loses nothing"),
        (Some(1), None) => Some("appendfsync could not be read, and only `always` survives a power cut whole"),
        _ => Some("a crash loses everything since the last snapshot; set `appendonly yes`"),
    }
}

pub async fn validate_layout(manager: &RedisConnectionManager) -> Result<(), StoreError> {
    let expected_layout = format!("{FORMAT_VERSION} {}", Shard::COUNT);
    let mut stored_layout: Option<String> = manager.query(cmd("GET").arg(LAYOUT_KEY)).await?;
    if stored_layout.is_none() {
        manager.query::<()>(cmd("SET").arg(LAYOUT_KEY).arg(&expected_layout).arg("NX")).await?;
        stored_layout = manager.query(cmd("GET").arg(LAYOUT_KEY)).await?;
    }
    let numbers: Vec<u32> =
        stored_layout.iter().flat_map(|text| text.split(' ')).map_while(|part| part.parse().ok()).collect();
    match numbers[..] {
        _ if stored_layout == Some(expected_layout) => Ok(()),
        [format, ..] if format > FORMAT_VERSION => Err(StoreError::NewerFormat(format)),
        [FORMAT_VERSION, shard_count] => Err(StoreError::Misconfigured(format!(
            "it has {shard_count} shards, and this Tramline uses {}",
            Shard::COUNT
        ))),
        _ => Err(StoreError::Corrupt),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn warns_unless_aof_is_synced_on_every_write() {
        let aof_enabled = InfoDict::new("aof_enabled:1");
        let aof_disabled = InfoDict::new("aof_enabled:0");
        assert_eq!(find_durability_risk(&aof_enabled, Some("always")), None);
        assert!(find_durability_risk(&aof_enabled, Some("everysec")).unwrap().contains("2 seconds"));
        assert!(find_durability_risk(&aof_enabled, None).unwrap().contains("could not be read"));
        assert!(find_durability_risk(&aof_disabled, Some("always")).unwrap().contains("appendonly yes"));
    }

    #[test]
    fn rejects_unsupported_redis_version() {
        assert!(find_config_error(&InfoDict::new("redis_version:6.0.16")).unwrap().contains("6.2 or later"));
        assert_eq!(find_config_error(&InfoDict::new("redis_version:10.0.0")), None);
    }
}
