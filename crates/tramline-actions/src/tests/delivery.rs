//! Tests when a call's outcome is done, failed or unknown, and how many requests are sent.

use futures_util::future::join_all;
use serde_json::json;
use tokio::net::TcpSocket;

use super::{
    ActionFixture, format_outcome,
    mock_server::{
        MockActionResponse::{self, *},
        MockActionServer,
    },
};

const OK_RESPONSE: MockActionResponse = Status(200, "\"R-1\"");
const DONE_OUTCOME: &str = "\"R-1\"";

fn build_catalog() -> String {
    let common = "returns = 'text'\ntimeout = '1 second'\npost = '${URL}'\n\
        errors = { taken = 409, down = 503, declined = { field = 'error.code', is = 'declined' } }";
    format!(
        "[read.read]\n{common}\n[write.once]\ninternal = true\n{common}\n\
         [write.again]\ninternal = true\nidempotent = true\n{common}\n\
         [write.bare]\ninternal = true\ndelete = '${{URL}}'"
    )
}

/// Each case is `(mock responses, expected outcome, expected request count)`.
async fn assert_outcomes(action: &str, cases: &[(&[MockActionResponse], &str, usize)]) {
    let mut prepared = Vec::new();
    for case in cases {
        let server = MockActionServer::start(case.0).await;
        prepared.push((case, ActionFixture::new(&build_catalog(), &server.url), server));
    }
    join_all(prepared.iter().map(
        |((responses, expected_outcome, expected_request_count), fixture, server)| async move {
            let actual_outcome = fixture.execute_action(action, json!({})).await;
            let requests = server.list_requests();
            assert_eq!(
                (actual_outcome.as_str(), requests.len()),
                (*expected_outcome, *expected_request_count),
                "{responses:?}"
            );
            assert!(
                requests.iter().all(|request| request.contains("idempotency-key: key-1\r\n") == (action != "read"))
            );
        },
    ))
    .await;
}

#[tokio::test]
async fn read_is_retried_only_on_transient_errors() {
    let declined = r#"{"error": {"code": "DECLINED"}}"#;
    assert_outcomes(
        "read",
        &[
            (&[Status(500, ""), Drop, OK_RESPONSE], DONE_OUTCOME, 3),
            (&[Status(500, declined)], "failed", 3),
            (&[Status(200, declined)], "failed with declined", 1),
            (&[Status(409, declined)], "failed with declined", 1),
            (&[Status(409, "<html>")], "failed with taken", 1),
            (&[Status(200, "{}"), OK_RESPONSE], "failed", 1),
            (&[Status(302, ""), OK_RESPONSE], "failed", 1),
            (&[TooLarge], "failed", 1),
            (&[Raw("HTTP/1.1 429 X\r\nretry-after: 60\r\ncontent-length: 0\r\n\r\n"), OK_RESPONSE], "failed", 1),
            (
                &[
                    Raw("HTTP/1.1 429 X\r\nretry-after: Fri, 01 Jan 2100 00:00:00 GMT\r\ncontent-length: 0\r\n\r\n"),
                    OK_RESPONSE,
                ],
                "failed",
                1,
            ),
        ],
    )
    .await;
}

#[tokio::test]
async fn non_idempotent_write_is_sent_once_and_fails_only_if_rejected() {
    assert_outcomes(
        "once",
        &[
            (&[OK_RESPONSE], DONE_OUTCOME, 1),
            (&[Status(409, ""), OK_RESPONSE], "failed with taken", 1),
            (&[Status(429, ""), OK_RESPONSE], "failed", 1),
            (&[Status(408, ""), OK_RESPONSE], "unknown", 1),
            (&[Status(503, ""), OK_RESPONSE], "unknown", 1),
            (&[Status(307, ""), OK_RESPONSE], "unknown", 1),
            (&[Status(200, "{}"), OK_RESPONSE], "unknown", 1),
            (&[Status(200, r#"{"error": {"code": "declined"}}"#), OK_RESPONSE], "unknown", 1),
            (&[Raw("HTTP/1.1 200 X\r\ncontent-length: 9\r\n\r\n\"R"), OK_RESPONSE], "unknown", 1),
            (&[TooLarge, OK_RESPONSE], "unknown", 1),
            (&[Drop, OK_RESPONSE], "unknown", 1),
            (&[Hang, OK_RESPONSE], "unknown", 1),
        ],
    )
    .await;
    assert_outcomes("bare", &[(&[Status(204, "")], "null", 1), (&[Status(200, "Deleted.")], "null", 1)]).await;
}

#[tokio::test]
async fn idempotent_write_is_retried_and_stays_unknown_after_later_rejection() {
    assert_outcomes(
        "again",
        &[
            (&[Drop, OK_RESPONSE], DONE_OUTCOME, 2),
            (&[Hang, OK_RESPONSE], DONE_OUTCOME, 2),
            (&[Status(200, "<html>"), OK_RESPONSE], DONE_OUTCOME, 2),
            (&[Status(429, ""), OK_RESPONSE], DONE_OUTCOME, 2),
            (&[Drop, Status(409, ""), OK_RESPONSE], DONE_OUTCOME, 3),
            (&[Status(409, ""), OK_RESPONSE], "failed with taken", 1),
            (&[Status(500, ""), Status(422, ""), OK_RESPONSE], "unknown", 2),
        ],
    )
    .await;
}

#[tokio::test]
async fn write_lost_on_reused_connection_is_not_resent() {
    let server = MockActionServer::start(&[OK_RESPONSE, Drop, OK_RESPONSE]).await;
    let fixture = ActionFixture::new(&build_catalog(), &server.url);
    assert_eq!(fixture.execute_action("read", json!({})).await, DONE_OUTCOME);
    assert_eq!(fixture.execute_action("bare", json!({})).await, "unknown");
    assert_eq!(server.list_requests().len(), 2);
}

#[tokio::test]
async fn connect_error_fails_write_unless_resumed() {
    // The socket is bound but not listening, so the port is reserved and refuses connections.
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let fixture = ActionFixture::new(&build_catalog(), &format!("http://{}", socket.local_addr().unwrap()));
    let call = fixture.build_call("again", json!({}));
    let (initial_outcome, resumed) =
        tokio::join!(fixture.execute_action("once", json!({})), fixture.client.resume(&call));
    assert_eq!((initial_outcome.as_str(), format_outcome(resumed).as_str()), ("failed", "unknown"));
}

#[tokio::test]
async fn resume_sends_only_idempotent_writes() {
    let server = MockActionServer::start(&[Status(422, ""), OK_RESPONSE]).await;
    let fixture = ActionFixture::new(&build_catalog(), &server.url);
    for (action, expected_outcome, expected_request_count) in
        [("once", "unknown", 0), ("again", "unknown", 1), ("again", DONE_OUTCOME, 2)]
    {
        let actual_outcome = format_outcome(fixture.client.resume(&fixture.build_call(action, json!({}))).await);
        assert_eq!((actual_outcome.as_str(), server.list_requests().len()), (expected_outcome, expected_request_count));
    }
}
