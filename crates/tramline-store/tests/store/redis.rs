//! Private redis-server processes on free loopback ports. Each process is killed on drop.

#![allow(dead_code, reason = "each test binary uses a part of this")]
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "a broken fixture fails its test")]

use std::net::TcpListener;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use redis::{FromRedisValue, RedisResult};
use tempfile::TempDir;

pub const PASSWORD: &str = "pa/ss@w0rd";
pub const PASSWORD_IN_URL: &str = "pa%2Fss%40w0rd";

/// Polls until `condition` is true, and fails the test after 30 seconds.
pub fn wait_until(description: &str, mut condition: impl FnMut() -> bool) {
    let started_at = Instant::now();
    while !condition() {
        assert!(started_at.elapsed() < Duration::from_secs(30), "timed out waiting until {description}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// Returns a port below the ephemeral range whose cluster bus port is also free.
fn find_free_port() -> u16 {
    static ALLOCATED_PORTS: Mutex<Vec<u16>> = Mutex::new(Vec::new());
    let mut allocated_ports = ALLOCATED_PORTS.lock().unwrap();
    let is_free = |port| TcpListener::bind(("127.0.0.1", port)).is_ok();
    let mut candidates = std::iter::repeat_with(|| fastrand::u16(11_000..21_000));
    let port =
        candidates.find(|port| !allocated_ports.contains(port) && is_free(*port) && is_free(port + 10_000)).unwrap();
    allocated_ports.push(port);
    port
}

/// How clients authenticate. `Tls` uses a private certificate authority, a client certificate and the password.
#[derive(Clone)]
enum RedisAuthMode {
    Open,
    Password,
    Tls(Arc<TempDir>),
}

impl RedisAuthMode {
    fn with_tls() -> Self {
        let directory = TempDir::new().unwrap();
        generate_certificates(directory.path());
        Self::Tls(Arc::new(directory))
    }

    fn format_config(&self, tls_port: u16) -> String {
        let auth_config = format!("requirepass {PASSWORD}");
        match self {
            Self::Open => String::new(),
            Self::Password => auth_config,
            Self::Tls(directory) => format!(
                "{auth_config}\ntls-port {tls_port}\ntls-replication yes\ntls-cluster yes\n\
                 tls-cert-file {0}/cert.pem\ntls-key-file {0}/key.pem\ntls-ca-cert-file {0}/ca.pem",
                directory.path().display()
            ),
        }
    }

    fn format_url(&self, scheme_suffix: &str, address: &str) -> String {
        match self {
            Self::Open => format!("redis{scheme_suffix}://{address}"),
            Self::Password => format!("redis{scheme_suffix}://:{PASSWORD_IN_URL}@{address}"),
            Self::Tls(directory) => format!(
                "rediss{scheme_suffix}://:{PASSWORD_IN_URL}@{address}?ca={0}/ca.pem&cert={0}/cert.pem&key={0}/key.pem",
                directory.path().display()
            ),
        }
    }
}

pub struct TestRedis {
    /// The port in the server's URL.
    pub port: u16,
    /// The non-TLS port that `run_command` uses.
    plain_port: u16,
    auth_mode: RedisAuthMode,
    flags: &'static [&'static str],
    process: Child,
    directory: TempDir,
}

impl TestRedis {
    /// Starts a standalone server with an append-only file. `settings` are extra lines of redis.conf.
    pub fn start(settings: &[&str]) -> Self {
        Self::with_auth_mode(&settings.join("\n"), &RedisAuthMode::Open)
    }

    pub fn with_tls() -> Self {
        Self::with_auth_mode("", &RedisAuthMode::with_tls())
    }

    fn with_auth_mode(settings: &str, auth_mode: &RedisAuthMode) -> Self {
        Self::launch(&format!("appendonly yes\nrepl-diskless-sync-delay 0\n{settings}"), auth_mode, &[])
    }

    fn launch(settings: &str, auth_mode: &RedisAuthMode, flags: &'static [&'static str]) -> Self {
        let directory = TempDir::new().unwrap();
        let plain_port = find_free_port();
        let port = if let RedisAuthMode::Tls(_) = auth_mode { find_free_port() } else { plain_port };
        let config = format!(
            "bind 127.0.0.1\nport {plain_port}\nlogfile redis.log\n{}\n{settings}\n",
            auth_mode.format_config(port)
        );
        std::fs::write(directory.path().join("redis.conf"), config).unwrap();
        let process = spawn_server(directory.path(), flags);
        let mut server = Self { port, plain_port, auth_mode: auth_mode.clone(), flags, process, directory };
        server.wait_for_start();
        server
    }

    fn wait_for_start(&mut self) {
        wait_until("redis-server starts", || {
            let log_path = self.directory.path().join("redis.log");
            assert!(
                self.process.try_wait().unwrap().is_none(),
                "redis-server exited: {:?}",
                std::fs::read_to_string(log_path)
            );
            let is_own_process = |info: String| info.contains(&format!("process_id:{}\r", self.process.id()));
            self.try_run_command(&["INFO", "server"]).is_ok_and(is_own_process)
                && self.try_run_command::<()>(&["PING"]).is_ok()
        });
    }

    pub fn get_url(&self) -> String {
        self.auth_mode.format_url("", &self.get_address())
    }

    fn get_address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    pub fn wait_for_sync(&self) {
        wait_until("the replica has synced", || {
            self.run_command::<String>(&["INFO", "replication"]).contains("master_link_status:up")
        });
    }

    pub fn run_command<T: FromRedisValue>(&self, arguments: &[&str]) -> T {
        self.try_run_command(arguments).unwrap()
    }

    pub fn try_run_command<T: FromRedisValue>(&self, arguments: &[&str]) -> RedisResult<T> {
        let mut connection = redis::Client::open(("127.0.0.1", self.plain_port))?.get_connection()?;
        connection.set_read_timeout(Some(Duration::from_secs(10)))?;
        if !matches!(self.auth_mode, RedisAuthMode::Open) {
            redis::cmd("AUTH").arg(PASSWORD).exec(&mut connection)?;
        }
        redis::Cmd::new().arg(arguments).query(&mut connection)
    }

    /// Kills the process, as a crash would.
    pub fn kill(&mut self) {
        // The process may have exited already.
        drop(self.process.kill());
        drop(self.process.wait());
    }

    /// Kills the process and starts another on the same port and files.
    pub fn restart(&mut self) {
        self.kill();
        self.process = spawn_server(self.directory.path(), self.flags);
        self.wait_for_start();
    }

    /// Sends a signal by name, such as `STOP` or `CONT`.
    pub fn send_signal(&self, name: &str) {
        let kill_command = format!("kill -{name} {}", self.process.id());
        assert!(Command::new("sh").args(["-c", &kill_command]).status().unwrap().success());
    }
}

impl Drop for TestRedis {
    fn drop(&mut self) {
        self.kill();
    }
}

fn spawn_server(directory: &Path, flags: &[&str]) -> Child {
    let mut command = Command::new("redis-server");
    command.arg("./redis.conf").args(flags).current_dir(directory).stdout(Stdio::null());
    command.spawn().expect("redis-server is installed")
}

/// Writes ca.pem, and the cert.pem and key.pem that it signed for the loopback address.
fn generate_certificates(directory: &Path) {
    let extensions = "subjectAltName=IP:127.0.0.1\nbasicConstraints=CA:FALSE\n";
    std::fs::write(directory.join("extensions"), extensions).unwrap();
    for arguments in [
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout ca.key -out ca.pem -subj /CN=authority",
        "req -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out request.pem -subj /CN=redis",
        "x509 -req -in request.pem -CA ca.pem -CAkey ca.key -CAcreateserial -extfile extensions -out cert.pem",
    ] {
        let output = Command::new("openssl").args(arguments.split(' ')).current_dir(directory).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }
}

/// A master, its replica and one Sentinel, all password-protected.
pub struct TestSentinel {
    pub master: TestRedis,
    pub replica: TestRedis,
    pub sentinel: TestRedis,
}

impl TestSentinel {
    pub fn start() -> Self {
        Self::with_auth_mode(&RedisAuthMode::Password)
    }

    pub fn with_tls() -> Self {
        Self::with_auth_mode(&RedisAuthMode::with_tls())
    }

    fn with_auth_mode(auth_mode: &RedisAuthMode) -> Self {
        let auth_config = format!("masterauth {PASSWORD}");
        let master = TestRedis::with_auth_mode(&auth_config, auth_mode);
        let replica =
            TestRedis::with_auth_mode(&format!("{auth_config}\nreplicaof 127.0.0.1 {}", master.port), auth_mode);
        replica.wait_for_sync();
        let settings = format!(
            "sentinel monitor main 127.0.0.1 {} 1\nsentinel auth-pass main {PASSWORD}\n\
             sentinel down-after-milliseconds main 2000\nsentinel failover-timeout main 3000",
            master.port
        );
        Self { sentinel: TestRedis::launch(&settings, auth_mode, &["--sentinel"]), master, replica }
    }

    pub fn get_url(&self) -> String {
        let url = self.sentinel.auth_mode.format_url("+sentinel", &format!("{}/main", self.sentinel.get_address()));
        format!("{url}{}sentinel_password={PASSWORD_IN_URL}", if url.contains('?') { '&' } else { '?' })
    }

    /// Returns once the replica has every write so far, and Sentinel knows that it could be promoted.
    pub fn wait_for_replica(&self) {
        let marker = fastrand::u64(..).to_string();
        self.master.run_command::<()>(&["SET", "replication-marker", &marker]);
        wait_until("the replica has caught up", || {
            let replica_infos: Vec<Vec<String>> = self.sentinel.run_command(&["SENTINEL", "REPLICAS", "main"]);
            replica_infos.concat().windows(2).any(|pair| pair == ["master-link-status", "ok"])
                && self.replica.run_command::<Option<String>>(&["GET", "replication-marker"]).as_ref() == Some(&marker)
        });
    }
}

/// Three masters that share the slots.
pub struct TestCluster {
    pub nodes: [TestRedis; 3],
}

impl TestCluster {
    pub fn start() -> Self {
        Self::with_auth_mode(&RedisAuthMode::Open)
    }

    pub fn with_tls() -> Self {
        Self::with_auth_mode(&RedisAuthMode::with_tls())
    }

    fn with_auth_mode(auth_mode: &RedisAuthMode) -> Self {
        let nodes = [(); 3].map(|()| TestRedis::with_auth_mode("cluster-enabled yes", auth_mode));
        for (index, node) in nodes.iter().enumerate() {
            let slots: Vec<String> =
                (index * 16_384 / 3..(index + 1) * 16_384 / 3).map(|slot| slot.to_string()).collect();
            let arguments: Vec<&str> =
                ["CLUSTER", "ADDSLOTS"].into_iter().chain(slots.iter().map(String::as_str)).collect();
            node.run_command::<()>(&arguments);
            node.run_command::<()>(&["CLUSTER", "SET-CONFIG-EPOCH", &(index + 1).to_string()]);
            for peer in &nodes[..index] {
                node.run_command::<()>(&["CLUSTER", "MEET", "127.0.0.1", &peer.port.to_string()]);
            }
        }
        let is_ready = |node: &TestRedis| node.run_command::<String>(&["CLUSTER", "INFO"]).contains("cluster_state:ok");
        wait_until("the cluster forms", || nodes.iter().all(is_ready));
        Self { nodes }
    }

    pub fn get_url(&self) -> String {
        self.nodes[0].auth_mode.format_url("+cluster", &self.nodes.each_ref().map(TestRedis::get_address).join(","))
    }

    /// Starts a replica of the node at `node_index`, and waits until it has synced.
    pub fn add_replica(&self, node_index: usize) -> TestRedis {
        let replica = TestRedis::start(&["cluster-enabled yes"]);
        for node in &self.nodes {
            replica.run_command::<()>(&["CLUSTER", "MEET", "127.0.0.1", &node.port.to_string()]);
        }
        let master: String = self.nodes[node_index].run_command(&["CLUSTER", "MYID"]);
        wait_until("the replica knows every slot's owner", || {
            replica.run_command::<String>(&["CLUSTER", "INFO"]).contains("cluster_slots_assigned:16384")
        });
        replica.run_command::<()>(&["CLUSTER", "REPLICATE", &master]);
        replica.wait_for_sync();
        replica
    }
}
