//! A loopback mock of the external services: WhatsApp's send endpoint, a shop API, and a model with one second of
//! latency.

use std::{collections::HashMap, sync::Arc, time::Duration};

use axum::{
    Json, Router,
    extract::State,
    routing::{get, post},
    serve::ListenerExt,
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::{net::TcpSocket, sync::oneshot};

use crate::BenchResult;

type ReplyWaiters = Arc<Mutex<HashMap<String, oneshot::Sender<Value>>>>;

pub struct BenchMockServer {
    pub url: String,
    waiters: ReplyWaiters,
}

impl BenchMockServer {
    pub fn start(order_count: usize) -> BenchResult<Self> {
        let build_order = |n: usize| {
            json!({
                "id": format!("A-{n}"),
                "item": format!("Lamp model {n}"),
                "total": 49.9,
                "status": "delivered",
            })
        };
        let orders_body = axum::body::Bytes::from(Value::from_iter((0..order_count).map(build_order)).to_string());
        let waiters = ReplyWaiters::default();
        let router = Router::new()
            .route("/1/messages", post(handle_message))
            .route("/orders", get(async move || orders_body))
            .route("/refunds", post(async || "\"R-1\""))
            .route("/chat/completions", post(handle_completion))
            .with_state(waiters.clone());
        let socket = TcpSocket::new_v4()?;
        socket.bind(([127, 0, 0, 1], 0).into())?;
        let listener = socket.listen(4096)?;
        let url = format!("http://{}", listener.local_addr()?);
        tokio::spawn(axum::serve(listener.tap_io(|stream| drop(stream.set_nodelay(true))), router).into_future());
        Ok(Self { url, waiters })
    }

    /// Returns a receiver for the next message sent to `phone`.
    pub fn expect_next_message(&self, phone: u64) -> oneshot::Receiver<Value> {
        let (sender, receiver) = oneshot::channel();
        self.waiters.lock().insert(format!("+{phone}"), sender);
        receiver
    }
}

async fn handle_message(State(waiters): State<ReplyWaiters>, Json(payload): Json<Value>) -> &'static str {
    let waiter = waiters.lock().remove(payload["to"].as_str().unwrap_or_default());
    if let Some(waiter) = waiter {
        drop(waiter.send(payload));
    }
    r#"{"messages":[{"id":"wamid.1"}]}"#
}

async fn handle_completion() -> Json<Value> {
    tokio::time::sleep(Duration::from_secs(1)).await;
    Json(json!({ "choices": [{ "finish_reason": "stop", "message": { "content": "{\"commands\":[]}" } }] }))
}
