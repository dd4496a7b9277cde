//! Opens a connection to one server, to the master that Sentinel reports, or to a cluster.

use std::{collections::HashMap, time::Duration};

use futures_util::future::join_all;
use redis::{
    AsyncConnectionConfig, Cmd, ErrorKind, RedisError, RedisResult, Value,
    aio::{ConnectionManager, ConnectionManagerConfig, MultiplexedConnection},
    cluster::ClusterClient,
    cluster_async::ClusterConnection,
    cmd,
};

use super::url::{HostPort, RedisTopology, RedisUrl, build_tcp_settings};

const CONNECT_TIMEOUT: Duration = Duration::from_millis(1_500);
const SENTINEL_TIMEOUT: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub enum RedisConnection {
    Node(MultiplexedConnection),
    Cluster(ClusterConnection),
}

impl RedisConnection {
    pub async fn send(&mut self, command: &Cmd) -> RedisResult<Value> {
        match self {
            Self::Node(node) => node.send_packed_command(command).await?.extract_error(),
            Self::Cluster(cluster) => command.query_async(cluster).await,
        }
    }
}

pub struct RedisConnector {
    pub url: RedisUrl,
    sentinels: Vec<ConnectionManager>,
}

impl RedisConnector {
    pub fn new(url: RedisUrl) -> RedisResult<Self> {
        let mut sentinels = Vec::new();
        if let RedisTopology::Sentinel { .. } = url.topology {
            for node in &url.nodes {
                let config = ConnectionManagerConfig::new().set_number_of_retries(0);
                let client = url.build_client(node, &url.sentinel_credentials)?;
                sentinels.push(ConnectionManager::new_lazy_with_config(client, config)?);
            }
        }
        Ok(Self { url, sentinels })
    }

    /// Opens a connection, and also returns the master's address if Sentinel selected it.
    pub async fn connect(&self) -> RedisResult<(RedisConnection, Option<HostPort>)> {
        match &self.url.topology {
            RedisTopology::Single => Ok((self.connect_node(&self.url.nodes[0]).await?, None)),
            RedisTopology::Cluster => Ok((self.connect_cluster().await?, None)),
            RedisTopology::Sentinel { master } => {
                let master = self.resolve_master(master).await?;
                Ok((self.connect_node(&master).await?, Some(master)))
            }
        }
    }

    async fn connect_node(&self, node: &HostPort) -> RedisResult<RedisConnection> {
        // `RedisConnectionManager` applies one timeout to the whole call.
        let config =
            AsyncConnectionConfig::new().set_connection_timeout(Some(CONNECT_TIMEOUT)).set_response_timeout(None);
        let client = self.url.build_client(node, &self.url.credentials)?;
        Ok(RedisConnection::Node(client.get_multiplexed_async_connection_with_config(&config).await?))
    }

    async fn connect_cluster(&self) -> RedisResult<RedisConnection> {
        let seeds = self.url.nodes.iter().map(|node| self.url.build_connection_info(node, &self.url.credentials));
        let mut builder = ClusterClient::builder(seeds.collect::<RedisResult<Vec<_>>>()?)
            .tcp_settings(build_tcp_settings())
            .connection_timeout(CONNECT_TIMEOUT)
            .response_timeout(CONNECT_TIMEOUT)
            .retries(8)
            .min_retry_wait(10)
            .max_retry_wait(200);
        if let Some(tls) = &self.url.tls {
            builder = builder.certs(tls.clone());
        }
        Ok(RedisConnection::Cluster(builder.build()?.get_async_connection().await?))
    }

    /// Uses the Sentinel with the highest configuration epoch, because a partitioned Sentinel still reports the old
    /// master.
    pub async fn resolve_master(&self, name: &str) -> RedisResult<HostPort> {
        let queries = self.sentinels.iter().cloned().map(|mut sentinel| async move {
            let mut pipeline = redis::pipe();
            pipeline.add_command(cmd("SENTINEL").arg("MASTER").arg(name).take());
            pipeline.add_command(cmd("SENTINEL").arg("GET-MASTER-ADDR-BY-NAME").arg(name).take());
            let response = tokio::time::timeout(SENTINEL_TIMEOUT, pipeline.query_async(&mut sentinel)).await;
            let (master_info, node): (HashMap<String, String>, HostPort) = response.map_err(std::io::Error::from)??;
            Ok((master_info.get("config-epoch").and_then(|epoch| epoch.parse::<u64>().ok()), node))
        });
        let responses: Vec<RedisResult<_>> = join_all(queries).await;
        let newest = responses.into_iter().max_by_key(|response| response.as_ref().ok().map(|(epoch, _)| *epoch));
        let (_, node) = newest.ok_or_else(|| RedisError::from((ErrorKind::EmptySentinelList, "no Sentinel")))??;
        Ok(node)
    }
}
