//! A keep-alive mock HTTP server on loopback that returns scripted responses and records each raw request.

use std::{collections::VecDeque, sync::Arc};

use parking_lot::Mutex;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
};

#[derive(Clone, Copy, Debug)]
pub enum MockActionResponse {
    Status(u16, &'static str),
    Raw(&'static str),
    TooLarge,
    Drop,
    Hang,
}

#[derive(Clone, Default)]
pub struct MockActionServer {
    pub url: String,
    /// The last response is repeated indefinitely.
    responses: Arc<Mutex<VecDeque<MockActionResponse>>>,
    requests: Arc<Mutex<Vec<String>>>,
}

impl MockActionServer {
    pub async fn start(responses: &[MockActionResponse]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let server = Self { url: format!("http://{}/api/", listener.local_addr().unwrap()), ..Self::default() };
        server.responses.lock().extend(responses);
        let listener_state = server.clone();
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                tokio::spawn(listener_state.clone().serve_connection(BufReader::new(socket)));
            }
        });
        server
    }

    pub fn list_requests(&self) -> Vec<String> {
        self.requests.lock().clone()
    }

    fn take_next_response(&self) -> MockActionResponse {
        let mut responses = self.responses.lock();
        if responses.len() > 1 { responses.pop_front().unwrap() } else { responses[0] }
    }

    async fn serve_connection(self, mut socket: BufReader<TcpStream>) -> std::io::Result<()> {
        loop {
            let mut head = String::new();
            while !head.ends_with("\r\n\r\n") {
                if socket.read_line(&mut head).await? == 0 {
                    return Ok(());
                }
            }
            let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
            let mut body = vec![0; length.unwrap_or(0)];
            socket.read_exact(&mut body).await?;
            self.requests.lock().push(head + str::from_utf8(&body).unwrap());
            let (status, body) = match self.take_next_response() {
                MockActionResponse::Status(status, body) => (status, body.to_owned()),
                MockActionResponse::TooLarge => (200, format!("\"{}\"", "x".repeat(5000))),
                MockActionResponse::Raw(text) => return socket.write_all(text.as_bytes()).await,
                MockActionResponse::Drop => return Ok(()),
                MockActionResponse::Hang => return std::future::pending().await,
            };
            let response =
                format!("HTTP/1.1 {status} X\r\nlocation: /moved\r\ncontent-length: {}\r\n\r\n{body}", body.len());
            socket.write_all(response.as_bytes()).await?;
        }
    }
}
