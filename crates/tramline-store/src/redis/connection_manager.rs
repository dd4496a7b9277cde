//! The connection that all calls share. Applies one timeout to each call, and replaces the connection when it breaks or
//! becomes stale.

use std::{
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use parking_lot::RwLock;
use redis::{Cmd, ErrorKind, FromRedisValue, RedisError, RedisResult, ServerErrorKind, Value};
use tokio::time::timeout;

use super::{
    connector::{RedisConnection, RedisConnector},
    script::LuaScript,
    url::{HostPort, RedisTopology, RedisUrl},
};
use crate::StoreError;

const COMMAND_TIMEOUT: Duration = Duration::from_secs(2);
/// Connecting to a cluster that has an unresponsive node takes longer than `COMMAND_TIMEOUT`.
const OPEN_TIMEOUT: Duration = Duration::from_secs(5);
const HEALTH_CHECK_INTERVAL: Duration = Duration::from_millis(250);

pub struct RedisConnectionManager {
    connector: RedisConnector,
    active_connection: RwLock<Arc<ActiveConnection>>,
    reconnect_lock: tokio::sync::Mutex<()>,
}

struct ActiveConnection {
    connection: RedisConnection,
    master: Option<HostPort>,
    is_broken: AtomicBool,
}

impl ActiveConnection {
    async fn connect(connector: &RedisConnector) -> RedisResult<Arc<Self>> {
        let result = timeout(OPEN_TIMEOUT, Box::pin(connector.connect())).await;
        let (connection, master) = result.map_err(std::io::Error::from)??;
        Ok(Arc::new(Self { connection, master, is_broken: AtomicBool::new(false) }))
    }

    fn is_broken(&self) -> bool {
        self.is_broken.load(Ordering::Relaxed)
    }

    fn mark_broken(&self) {
        self.is_broken.store(true, Ordering::Relaxed);
    }
}

impl RedisConnectionManager {
    pub async fn open(url: RedisUrl) -> Result<Arc<Self>, StoreError> {
        let connector = RedisConnector::new(url).map_err(|error| StoreError::Misconfigured(error.to_string()))?;
        let active_connection =
            ActiveConnection::connect(&connector).await.map_err(|error| to_store_error(&connector.url, &error))?;
        let manager = Arc::new(Self {
            connector,
            active_connection: RwLock::new(active_connection),
            reconnect_lock: tokio::sync::Mutex::default(),
        });
        if manager.connector.url.topology != RedisTopology::Single {
            tokio::spawn(run_health_checks(Arc::downgrade(&manager)));
        }
        Ok(manager)
    }

    pub async fn query<T: FromRedisValue>(&self, command: &Cmd) -> Result<T, StoreError> {
        self.send_with_timeout(command, None).await
    }

    pub async fn run_script<T: FromRedisValue>(&self, script: &LuaScript, command: &Cmd) -> Result<T, StoreError> {
        self.send_with_timeout(command, Some(script)).await
    }

    async fn send_with_timeout<T: FromRedisValue>(
        &self,
        command: &Cmd,
        script: Option<&LuaScript>,
    ) -> Result<T, StoreError> {
        let mut active_connection = self.get_active_connection();
        match timeout(COMMAND_TIMEOUT, self.send_with_retry(&mut active_connection, command, script)).await {
            Ok(Ok(value)) => parse_reply(value),
            Ok(Err(error)) => Err(to_store_error(&self.connector.url, &error)),
            Err(_) => {
                active_connection.mark_broken();
                Err(StoreError::Unavailable(self.connector.url.describe_error("no answer within 2 seconds")))
            }
        }
    }

    /// A connection that died while idle fails only when used, so a command is retried once on a new connection.
    async fn send_with_retry(
        &self,
        active_connection: &mut Arc<ActiveConnection>,
        command: &Cmd,
        script: Option<&LuaScript>,
    ) -> RedisResult<Value> {
        // A cluster's healthy nodes stay in use while `run_health_checks` replaces the connection.
        let should_reconnect = self.connector.url.topology != RedisTopology::Cluster;
        let mut can_retry = should_reconnect;
        loop {
            if should_reconnect && active_connection.is_broken() {
                *active_connection = self.reconnect().await?;
            }
            let mut connection = active_connection.connection.clone();
            let mut result = connection.send(command).await;
            if let Some(script) = script
                && let Err(error) = &result
                && error.kind() == ErrorKind::Server(ServerErrorKind::NoScript)
            {
                result = connection.send(&script.build_eval(command)).await;
            }
            if !result.as_ref().is_err_and(is_connection_unusable) {
                return result;
            }
            active_connection.mark_broken();
            if !can_retry {
                return result;
            }
            can_retry = false;
        }
    }

    fn get_active_connection(&self) -> Arc<ActiveConnection> {
        self.active_connection.read().clone()
    }

    async fn reconnect(&self) -> RedisResult<Arc<ActiveConnection>> {
        let _reconnect_guard = self.reconnect_lock.lock().await;
        if self.get_active_connection().is_broken() {
            let active_connection = ActiveConnection::connect(&self.connector).await?;
            *self.active_connection.write() = active_connection;
        }
        Ok(self.get_active_connection())
    }
}

/// Detects a failover that calls cannot: a demoted master accepts writes for several seconds, and they are then
/// discarded.
async fn run_health_checks(manager: Weak<RedisConnectionManager>) {
    loop {
        tokio::time::sleep(HEALTH_CHECK_INTERVAL).await;
        let Some(manager) = manager.upgrade() else { return };
        let active_connection = manager.get_active_connection();
        if let RedisTopology::Sentinel { master } = &manager.connector.url.topology {
            if manager
                .connector
                .resolve_master(master)
                .await
                .is_ok_and(|master| Some(master) != active_connection.master)
            {
                active_connection.mark_broken();
            }
        } else if active_connection.is_broken() {
            // Calls report the outage, and the next iteration retries.
            drop(manager.reconnect().await);
        }
    }
}

fn is_connection_unusable(error: &RedisError) -> bool {
    error.is_io_error()
        || error.is_unrecoverable_error()
        || matches!(error.kind(), ErrorKind::Server(ServerErrorKind::ReadOnly | ServerErrorKind::MasterDown))
        || error.detail().is_some_and(|detail| detail.contains("READONLY"))
}

/// Discards the `redis` crate's error, whose message quotes the reply and may contain customer text.
pub fn parse_reply<T: FromRedisValue>(value: Value) -> Result<T, StoreError> {
    T::from_redis_value(value).map_err(|_| StoreError::Corrupt)
}

fn to_store_error(url: &RedisUrl, error: &RedisError) -> StoreError {
    // Before version 7, Redis wraps a script's errors in a general one.
    if error.code() == Some("OOM") || error.detail().is_some_and(|detail| detail.contains("OOM command")) {
        StoreError::Full
    } else if error.code() == Some("WRONGTYPE") || error.detail().is_some_and(|detail| detail.contains("WRONGTYPE")) {
        StoreError::Corrupt
    } else if error.kind() == ErrorKind::AuthenticationFailed || error.code() == Some("NOAUTH") {
        StoreError::Misconfigured(url.describe_error("the user name or password is missing or wrong"))
    } else {
        StoreError::Unavailable(url.describe_error(&error.to_string()))
    }
}
