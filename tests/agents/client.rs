//! An MCP host built on the official SDK. The test acts as the agent, and `ElicitationStub` as the customer.

use std::{
    collections::VecDeque,
    sync::{Arc, LazyLock},
};

use parking_lot::Mutex;
use rmcp::{
    ClientHandler, ErrorData, RoleClient,
    model::{CallToolRequestParams, ClientConfig, ElicitRequestParams, ElicitResult, ProtocolVersion, Tool},
    service::{ClientLifecycleMode, ClientServiceExt, RequestContext, RunningService},
    transport::TokioChildProcess,
};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::support::workspace::{BINARY, TestWorkspace};

pub const CUSTOMER_ID: &str = "c-17";
pub const CONTROL_TOOL: &str = "tramline-guide";

static TOKIO_RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

#[derive(Clone, Copy, PartialEq)]
pub enum McpHostKind {
    /// The 2026 protocol, in which a prompt is returned as a result and the call is repeated with the answer.
    Current,
    /// The 2025 protocol, in which the server sends its own elicitation request.
    Legacy,
    WithoutElicitation,
}

#[derive(Clone)]
struct ElicitationStub {
    host: McpHostKind,
    answers: Arc<Mutex<VecDeque<Value>>>,
    prompts: Arc<Mutex<Vec<Value>>>,
    answer_lock: Arc<tokio::sync::Mutex<()>>,
}

pub struct TestAgent {
    client: Option<RunningService<RoleClient, ElicitationStub>>,
    customer: ElicitationStub,
    pid: u32,
}

impl ClientHandler for ElicitationStub {
    fn get_info(&self) -> ClientConfig {
        let mut config = ClientConfig::default();
        config.protocol_version = ProtocolVersion::V_2025_11_25;
        if self.host != McpHostKind::WithoutElicitation {
            config.capabilities.elicitation = serde_json::from_value(json!({ "form": {}, "url": {} })).unwrap();
        }
        config
    }

    /// Uses the next queued answer: a string is typed or selected, and an object is the complete response. If the queue
    /// is empty, the prompt is cancelled.
    async fn create_elicitation(
        &self,
        request: ElicitRequestParams,
        _: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        let request = json!(request);
        self.prompts.lock().push(request.clone());
        drop(self.answer_lock.lock().await);
        let answer = self.answers.lock().pop_front();
        let response = match (answer, request["url"].as_str()) {
            (Some(Value::String(secret)), Some(url)) => {
                let browser = reqwest::Client::builder().no_proxy().build().unwrap();
                let page = browser.get(url).send().await.unwrap().text().await.unwrap();
                assert!(page.contains("type=\"password\""), "{page}");
                browser.post(url).body(format!("secret={secret}")).send().await.unwrap();
                json!({ "action": "accept" })
            }
            (Some(Value::String(text)), None) => json!({ "action": "accept", "content": { "answer": text } }),
            (response, _) => response.unwrap_or(json!({ "action": "cancel" })),
        };
        Ok(serde_json::from_value(response).unwrap())
    }
}

impl TestAgent {
    pub fn new(workspace: &TestWorkspace) -> Self {
        Self::with_options(workspace, McpHostKind::Current, &[])
    }

    pub fn with_options(workspace: &TestWorkspace, host: McpHostKind, options: &[&str]) -> Self {
        let mut command = workspace.build_command(BINARY);
        command.args(["mcp", "--customer", CUSTOMER_ID, "--phone", "+44 7700 900123"]).args(options);
        command.env("TRAMLINE_LOG", "error");
        let customer =
            ElicitationStub { host, answers: Arc::default(), prompts: Arc::default(), answer_lock: Arc::default() };
        let lifecycle = match host {
            McpHostKind::Current => {
                ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::V_2026_07_28] }
            }
            _ => ClientLifecycleMode::Initialize,
        };
        TOKIO_RUNTIME.block_on(async {
            let process = TokioChildProcess::new(tokio::process::Command::from(command)).unwrap();
            let pid = process.id().unwrap();
            let client = customer.clone().serve_with_lifecycle(process, lifecycle).await.unwrap();
            Self { client: Some(client), customer, pid }
        })
    }

    pub fn list_tools(&self) -> Vec<Tool> {
        TOKIO_RUNTIME.block_on(self.client.as_ref().unwrap().list_all_tools()).unwrap()
    }

    /// Returns the reply with MCP's error flag added as `is_error`, or `None` if the server has exited.
    pub fn try_call_tool(&self, tool: &str, arguments: Value) -> Option<Value> {
        let call = CallToolRequestParams::new(tool.to_owned()).with_arguments(arguments.as_object().unwrap().clone());
        let result = TOKIO_RUNTIME.block_on(self.client.as_ref().unwrap().call_tool(call)).ok()?;
        let mut reply = result.structured_content.unwrap();
        reply["is_error"] = json!(result.is_error);
        Some(reply)
    }

    #[track_caller]
    pub fn call_tool(&self, tool: &str, arguments: Value) -> Value {
        self.try_call_tool(tool, arguments).unwrap()
    }

    #[track_caller]
    pub fn send_operation(&self, op: &str) -> Value {
        self.call_tool(CONTROL_TOOL, json!({ "op": op }))
    }

    #[track_caller]
    pub fn start_goal(&self, goal: &str) -> Value {
        self.call_tool(CONTROL_TOOL, json!({ "op": "start", "goal": goal }))
    }

    #[track_caller]
    pub fn emit_artifact(&self, value: impl Into<Value>) -> Value {
        self.call_tool(CONTROL_TOOL, json!({ "op": "emit_artifact", "value": value.into() }))
    }

    /// Makes exactly the call that the `next` field of `reply` specifies.
    #[track_caller]
    pub fn call_next(&self, reply: &Value) -> Value {
        let next_operation = &reply["next"];
        self.call_tool(
            next_operation["tool"].as_str().unwrap(),
            next_operation.get("arguments").unwrap_or(next_operation).clone(),
        )
    }

    pub fn queue_answers(&self, answers: impl IntoIterator<Item = impl Into<Value>>) {
        self.customer.answers.lock().extend(answers.into_iter().map(Into::into));
    }

    /// The customer answers no prompt until the returned guard is dropped.
    pub fn block_answers(&self) -> impl Drop {
        self.customer.answer_lock.clone().blocking_lock_owned()
    }

    /// Returns the prompts that the customer has received.
    pub fn list_prompts(&self) -> Vec<Value> {
        self.customer.prompts.lock().clone()
    }

    /// Kills the server with SIGKILL, to simulate a crash.
    pub fn kill_server(&self) {
        let kill_status = std::process::Command::new("sh").args(["-c", &format!("kill -KILL {}", self.pid)]).status();
        assert!(kill_status.unwrap().success());
    }
}

impl Drop for TestAgent {
    fn drop(&mut self) {
        if let Some(client) = self.client.take() {
            drop(TOKIO_RUNTIME.block_on(client.cancel()));
        }
    }
}
