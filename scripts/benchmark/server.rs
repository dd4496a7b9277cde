//! Starts the server and its store as processes, sends them requests, and reads their resource usage.

use std::{
    fs,
    io::{BufRead, BufReader},
    path::PathBuf,
    process::{Child, Command, Stdio},
    sync::atomic::{AtomicU64, Ordering},
    time::Duration,
};

use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{BenchResult, mock_server::BenchMockServer, workspace};

#[path = "../../crates/tramline-store/tests/store/redis.rs"]
mod redis;

pub struct BenchConfig {
    pub program: PathBuf,
    pub is_embedded: bool,
}

#[derive(Default)]
pub struct WorkloadSpec {
    pub procedure_count: usize,
    pub order_count: usize,
    pub has_model: bool,
}

pub struct BenchServer {
    pub mock_server: BenchMockServer,
    pub store_url: String,
    url: String,
    client: reqwest::Client,
    process: Child,
    redis: Option<RedisProcess>,
    _directory: TempDir,
}

struct RedisProcess {
    server: redis::TestRedis,
    pid: u32,
}

impl RedisProcess {
    fn start() -> Self {
        let server = redis::TestRedis::start(&["save \"\""]);
        let info: String = server.run_command(&["INFO", "server"]);
        let pid = info.lines().find_map(|line| line.strip_prefix("process_id:")?.parse().ok()).unwrap_or_default();
        Self { server, pid }
    }
}

/// Returns a unique number, for use as a message id or a customer's phone number.
pub fn generate_id() -> u64 {
    static NEXT_ID: AtomicU64 = AtomicU64::new(351_910_000_000);
    NEXT_ID.fetch_add(1, Ordering::Relaxed)
}

impl BenchServer {
    pub fn start(config: &BenchConfig, workload: WorkloadSpec) -> BenchResult<Self> {
        let mock_server = BenchMockServer::start(workload.order_count.max(3))?;
        let directory = workspace::create_with_procedures(workload.procedure_count)?;
        let redis = if config.is_embedded { None } else { Some(RedisProcess::start()) };
        let store_url = match &redis {
            Some(redis) => redis.server.get_url(),
            None => directory.path().join("store.db").display().to_string(),
        };
        let mut process = Command::new(&config.program)
            .args(["serve", "--listen", "127.0.0.1:0", "--store", &store_url, "--dir"])
            .arg(directory.path())
            .envs([("MOCK_URL", &*mock_server.url), ("OPENAI_BASE_URL", &*mock_server.url), ("TRAMLINE_LOG", "error")])
            .env("TRAMLINE_MODEL", if workload.has_model { "slow" } else { "" })
            .stdout(Stdio::piped())
            .spawn()?;
        let mut lines =
            BufReader::new(process.stdout.as_mut().ok_or("the server has no stdout")?).lines().map_while(Result::ok);
        let url = lines
            .find_map(|line| Some(line.strip_prefix("Listening on ")?.to_owned()))
            .ok_or("the server did not start")?;
        Ok(Self { mock_server, store_url, url, client: reqwest::Client::new(), process, redis, _directory: directory })
    }

    /// Returns the combined CPU time used so far by the server and its store.
    pub fn get_cpu_time(&self) -> BenchResult<Duration> {
        let mut tick_count = 0;
        for pid in [self.process.id()].into_iter().chain(self.redis.as_ref().map(|redis| redis.pid)) {
            let stat = fs::read_to_string(format!("/proc/{pid}/stat"))?;
            let times = stat.rsplit(") ").next().unwrap_or_default().split(' ').skip(11).take(2);
            tick_count += times.map(str::parse::<u64>).sum::<Result<u64, _>>()?;
        }
        Ok(Duration::from_millis(tick_count * 10))
    }

    pub fn get_peak_memory_mib(&self) -> BenchResult<u64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process.id()))?;
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).ok_or("no VmHWM")?;
        Ok(peak.trim().trim_end_matches(" kB").parse::<u64>()? / 1024)
    }

    /// Posts one signed webhook with a message from each of `phones`.
    pub async fn post_webhook(&self, phones: &[u64], input: &BenchInput) -> BenchResult {
        let now = jiff::Timestamp::now().as_second().to_string();
        let build_message = |phone: &u64| {
            let (kind, content) = match input {
                BenchInput::Text(text) => ("text", json!({ "body": text })),
                BenchInput::Tap(option) => ("interactive", json!({ "type": "button_reply", "button_reply": option })),
            };
            json!({
                "from": phone.to_string(),
                "id": format!("wamid.{}", generate_id()),
                "timestamp": now,
                "type": kind,
                kind: content,
            })
        };
        let value = json!({
            "metadata": { "phone_number_id": "1" },
            "messages": Value::from_iter(phones.iter().map(build_message)),
        });
        let body = json!({
            "object": "whatsapp_business_account",
            "entry": [{ "changes": [{ "field": "messages", "value": value }] }],
        })
        .to_string();
        let signature = Hmac::<sha2::Sha256>::new_from_slice(b"secret")?.chain_update(&body).finalize().into_bytes();
        let request = self
            .client
            .post(format!("{}/webhooks/whatsapp", self.url))
            .header("x-hub-signature-256", format!("sha256={}", hex::encode(signature)));
        request.body(body).send().await?.error_for_status()?.bytes().await?;
        Ok(())
    }

    /// Runs one turn over WhatsApp.
    pub async fn run_whatsapp_turn(&self, phone: u64, input: &BenchInput) -> BenchResult<BenchReply> {
        let reply = self.mock_server.expect_next_message(phone);
        self.post_webhook(&[phone], input).await?;
        let reply = tokio::time::timeout(Duration::from_secs(30), reply).await??;
        let text = reply["text"]["body"].as_str().or(reply["interactive"]["body"]["text"].as_str());
        let action = &reply["interactive"]["action"];
        let first_option = action.pointer("/buttons/0/reply").or(action.pointer("/sections/0/rows/0"));
        Ok(BenchReply {
            text: text.unwrap_or_default().into(),
            first_option: first_option.cloned().unwrap_or_default(),
        })
    }

    /// Runs one turn over `/v1/chat`.
    pub async fn run_chat_turn(&self, phone: u64, input: &BenchInput) -> BenchResult<BenchReply> {
        let (key, value) = match input {
            BenchInput::Text(text) => ("text", json!(text)),
            BenchInput::Tap(option) => ("option", option["id"].clone()),
        };
        let body = json!({
            "id": generate_id().to_string(),
            "customer": { "id": phone.to_string(), "phone": phone.to_string() },
            key: value,
        });
        let request = self.client.post(format!("{}/v1/chat", self.url)).bearer_auth("token").json(&body);
        let mut response: Value = request.send().await?.error_for_status()?.json().await?;
        let reply = response["replies"][0].take();
        Ok(BenchReply {
            text: reply["text"].as_str().unwrap_or_default().into(),
            first_option: reply["options"][0].clone(),
        })
    }
}

impl Drop for BenchServer {
    fn drop(&mut self) {
        drop(self.process.kill().and_then(|()| self.process.wait()));
    }
}

pub enum BenchInput {
    Text(String),
    Tap(Value),
}

pub struct BenchReply {
    pub text: String,
    pub first_option: Value,
}

impl BenchReply {
    /// Fails unless the text contains `expected`, so that the benchmark cannot measure the wrong conversation.
    pub fn expect_text(self, expected: &str) -> BenchResult<Self> {
        if self.text.contains(expected) {
            Ok(self)
        } else {
            Err(format!("expected {expected:?} but received {:?}", self.text).into())
        }
    }
}
