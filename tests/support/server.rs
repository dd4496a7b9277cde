//! A running `tramline serve`, and requests to it.

use std::{
    io::{BufRead, BufReader},
    ops::Deref,
    process::{Child, Command, Stdio},
    sync::{Arc, LazyLock},
};

use hmac::{Hmac, KeyInit, Mac};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{
    ASYNC_RUNTIME, WAIT_TIMEOUT,
    customer::TestCustomer,
    mock_server::MockServer,
    wait_until,
    workspace::{APP_SECRET, CHAT_TOKEN, STAFF_TOKEN, TestWorkspace},
};

static HTTP_CLIENT: LazyLock<reqwest::Client> = LazyLock::new(|| {
    let builder = reqwest::Client::builder().no_proxy().pool_max_idle_per_host(0).timeout(WAIT_TIMEOUT);
    builder.redirect(reqwest::redirect::Policy::none()).build().unwrap()
});

/// The process is killed when this is dropped.
pub struct TestServer {
    client: ApiClient,
    process: Child,
    log: Arc<Mutex<String>>,
    mock_server: Arc<MockServer>,
}

/// An HTTP client for one server.
#[derive(Clone)]
pub struct ApiClient {
    pub url: String,
}

/// `status` is 0 if there was no response, and `json` is null if `text` is not JSON.
#[derive(Debug, Default)]
pub struct TestResponse {
    pub status: u16,
    pub headers: http::HeaderMap,
    pub text: String,
    pub json: Value,
}

impl TestServer {
    /// `command` is the binary, or something that runs it with the arguments that follow.
    pub fn start(workspace: &TestWorkspace, mut command: Command) -> Self {
        command.args(["serve", "--listen", "127.0.0.1:0"]).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut process = command.spawn().unwrap();
        let stdout = process.stdout.take().unwrap();
        let stderr = process.stderr.take().unwrap();
        let log = Arc::<Mutex<String>>::default();
        let log_buffer = log.clone();
        let log_thread = std::thread::spawn(move || {
            for line in BufReader::new(stderr).lines().map_while(Result::ok) {
                log_buffer.lock().push_str(&(line + "\n"));
            }
        });
        let mut stdout = BufReader::new(stdout).lines().map_while(Result::ok);
        let url = stdout.find_map(|line| Some(line.strip_prefix("Listening on ")?.to_owned()));
        // Drain stdout, so that the server never blocks on a full pipe.
        std::thread::spawn(move || stdout.count());
        let client = ApiClient { url: url.clone().unwrap_or_default() };
        let server = Self { client, process, log, mock_server: workspace.mock_server.clone() };
        if url.is_none() {
            drop(log_thread.join());
            panic!("the server did not start");
        }
        server
    }

    /// Creates a WhatsApp customer. `phone` has no leading `+`.
    pub fn create_customer(&self, phone: &str) -> TestCustomer {
        TestCustomer::new(self.client.clone(), self.mock_server.clone(), phone)
    }

    /// Returns everything that the server has written to standard error.
    pub fn read_log(&self) -> String {
        self.log.lock().clone()
    }

    #[track_caller]
    pub fn wait_for_log(&self, substring: &str) {
        wait_until(&format!("{substring:?} in the log"), || self.read_log().contains(substring).then_some(()));
    }

    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    /// Sends a signal by name, such as `STOP`, `CONT` or `TERM`.
    pub fn send_signal(&self, name: &str) {
        assert!(Command::new("sh").args(["-c", &format!("kill -{name} {}", self.pid())]).status().unwrap().success());
    }

    /// Kills the process, as a crash would.
    pub fn kill(&mut self) {
        // The process may have exited already.
        drop(self.process.kill());
        drop(self.process.wait());
    }

    #[track_caller]
    pub fn wait_for_exit(&mut self) -> Option<i32> {
        wait_until("the server to exit", || self.process.try_wait().unwrap()).code()
    }

    /// Shuts the server down gracefully, so that all its effects can be counted.
    #[track_caller]
    pub fn stop(&mut self) {
        self.send_signal("TERM");
        assert_eq!(self.wait_for_exit(), Some(0));
    }
}

impl Deref for TestServer {
    type Target = ApiClient;

    fn deref(&self) -> &ApiClient {
        &self.client
    }
}

impl Drop for TestServer {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            eprintln!("The server's log:\n{}", self.read_log());
        }
    }
}

/// Asserts that the status is 2xx, and returns the JSON body.
#[track_caller]
pub fn expect_success(response: TestResponse) -> Value {
    assert!((200..300).contains(&response.status), "{response:?}");
    response.json
}

pub fn compute_signature(body: &str, secret: &str) -> String {
    let signer = Hmac::<sha2::Sha256>::new_from_slice(secret.as_bytes()).unwrap();
    format!("sha256={}", hex::encode(signer.chain_update(body).finalize().into_bytes()))
}

impl ApiClient {
    pub fn send_request(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &str) -> TestResponse {
        let mut request =
            HTTP_CLIENT.request(method.parse().unwrap(), format!("{}{path}", self.url)).body(body.to_owned());
        for (name, value) in headers {
            request = request.header(*name, *value);
        }
        ASYNC_RUNTIME.block_on(async {
            let Ok(response) = request.send().await else { return TestResponse::default() };
            let status = response.status().as_u16();
            let headers = response.headers().clone();
            let text = response.text().await.unwrap_or_default();
            TestResponse { status, headers, json: serde_json::from_str(&text).unwrap_or_default(), text }
        })
    }

    fn send_with_token(&self, token: &str, method: &str, path: &str, body: &str) -> TestResponse {
        let headers = [("authorization", &*format!("Bearer {token}")), ("content-type", "application/json")];
        self.send_request(method, path, &headers, body)
    }

    /// Sends a GET with the staff token.
    pub fn get(&self, path: &str) -> TestResponse {
        self.send_with_token(STAFF_TOKEN, "GET", path, "")
    }

    /// Sends a POST with the staff token.
    pub fn post(&self, path: &str, body: Value) -> TestResponse {
        self.send_with_token(STAFF_TOKEN, "POST", path, &body.to_string())
    }

    /// Sends a POST with the chat channel's token.
    pub fn post_chat(&self, path: &str, body: impl ToString) -> TestResponse {
        self.send_with_token(CHAT_TOKEN, "POST", path, &body.to_string())
    }

    /// Sends `text` to `/v1/chat` as a customer with a phone number, and returns the response body.
    #[track_caller]
    pub fn send_chat(&self, customer: &str, text: &str) -> Value {
        let customer = json!({ "id": customer, "phone": "+447700900000" });
        let id = fastrand::u64(..).to_string();
        let response = self.post_chat("/v1/chat", json!({ "id": id, "customer": customer, "text": text }));
        assert_eq!(response.status, 200, "{response:?}");
        response.json
    }

    /// Posts one signed change for the business number, such as `{"messages": [...]}`, and returns the HTTP status.
    pub fn post_webhook(&self, mut value: Value) -> u16 {
        value["metadata"] = json!({ "phone_number_id": "1000" });
        let body = json!({ "entry": [{ "changes": [{ "field": "messages", "value": value }] }] }).to_string();
        self.send_request(
            "POST",
            "/webhooks/whatsapp",
            &[("x-hub-signature-256", &compute_signature(&body, APP_SECRET))],
            &body,
        )
        .status
    }

    /// Waits until no turn is in flight.
    #[track_caller]
    pub fn wait_until_idle(&self) {
        wait_until("the turn to end", || (self.get_metric("tramline_in_flight") == 0.0).then_some(()));
    }

    /// Waits until the staff queue `queue` has a conversation, and returns the newest.
    #[track_caller]
    pub fn wait_for_queued(&self, queue: &str) -> Value {
        wait_until(&format!("a conversation in {queue}"), || {
            self.get(&format!("/v1/conversations?queue={queue}")).json["conversations"].get(0).cloned()
        })
    }

    /// Sends a staff command, such as `reply` or `release`, for a conversation from `wait_for_queued`.
    pub fn send_staff_command(&self, conversation: &Value, command: &str, body: Value) -> TestResponse {
        self.post(&format!("/v1/conversations/{}/{command}", conversation["id"].as_str().unwrap()), body)
    }

    /// Returns the value of one series, such as `tramline_sends_total{result="accepted"}`.
    #[track_caller]
    pub fn get_metric(&self, series: &str) -> f64 {
        let text = self.get("/metrics").text;
        let value = text.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok());
        value.unwrap_or_else(|| panic!("{series} is not in: {text}"))
    }
}
