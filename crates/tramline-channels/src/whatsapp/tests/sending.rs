use std::sync::Arc;

use axum::{
    Json, Router,
    http::{HeaderMap, StatusCode},
    routing::post,
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::Instant;
use tramline_ports::{MessageSender, RetryPolicy};

use super::*;

type RecordedPayloads = Arc<Mutex<Vec<Value>>>;

/// Starts a mock Cloud API that returns each `(status, error code)` of `error_responses` in order, and then accepts
/// every request.
async fn start_mock_api(error_responses: &[(u16, Option<u32>)]) -> (WhatsAppConfig, RecordedPayloads) {
    let payloads = RecordedPayloads::default();
    let error_responses = error_responses.to_vec();
    let recorded_payloads = payloads.clone();
    let handler = move |headers: HeaderMap, Json(body): Json<Value>| async move {
        assert_eq!(headers["authorization"], "Bearer token-1");
        let mut recorded_payloads = recorded_payloads.lock();
        let (status, code) = error_responses.get(recorded_payloads.len()).copied().unwrap_or((200, None));
        recorded_payloads.push(body);
        (StatusCode::from_u16(status).unwrap(), Json(json!({ "error": { "code": code, "message": "to 351900" } })))
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let api_url = format!("http://{}/v1/", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, Router::new().route("/v1/42/messages", post(handler))).into_future());
    (WhatsAppConfig { api_url, ..build_config() }, payloads)
}

fn build_customer() -> Customer {
    Customer { id: Some("PT.A".into()), phone: Some("+351900".into()), name: None }
}

#[tokio::test]
async fn reply_is_addressed_to_phone_or_else_user_id() {
    let (config, payloads) = start_mock_api(&[]).await;
    let client = WhatsAppClient::new(config).unwrap();
    client.send(&build_customer(), &Reply::from_text("Hi"), "t1").await.unwrap();
    let phone_request = Reply { text: "Number?".into(), control: Some(ReplyControl::SharePhone) };
    client.send(&Customer { phone: None, ..build_customer() }, &phone_request, "t2").await.unwrap();
    let payloads = payloads.lock();
    let expected = json!({
        "messaging_product": "whatsapp", "recipient_type": "individual", "to": "+351900",
        "type": "text", "text": { "body": "Hi" }, "biz_opaque_callback_data": "t1",
    });
    assert_eq!(payloads[0], expected);
    assert_eq!((payloads[1].get("to"), &payloads[1]["recipient"]), (None, &json!("PT.A")));
    assert_eq!(payloads[1]["interactive"]["action"]["name"], "request_contact_info");
}

#[tokio::test]
async fn rejected_options_are_resent_once_as_numbered_text() {
    let (config, payloads) =
        start_mock_api(&[(400, Some(131009)), (200, None), (400, Some(100)), (400, Some(100))]).await;
    let client = WhatsAppClient::new(config).unwrap();
    let reply = build_options_reply("Which?", &["Lamp", "Rug"]);
    client.send(&build_customer(), &reply, "t").await.unwrap();
    assert_eq!(payloads.lock()[1]["text"]["body"], "Which?\n\n1. Lamp\n2. Rug");
    assert_eq!(client.send(&build_customer(), &reply, "t").await.unwrap_err().retry_policy.get_retry_delay(1), None);
    assert_eq!(payloads.lock().len(), 4);
}

#[tokio::test]
async fn error_code_takes_precedence_over_http_status() {
    let cases = [
        ((400, Some(130429)), RetryPolicy::Transient),
        ((400, Some(131056)), RetryPolicy::RecipientRateLimit),
        ((500, Some(131000)), RetryPolicy::Limited),
        ((500, Some(131047)), RetryPolicy::Never),
        ((400, Some(190)), RetryPolicy::Account),
        ((400, Some(131037)), RetryPolicy::Account),
        ((503, None), RetryPolicy::Transient),
        ((401, None), RetryPolicy::Account),
        ((400, Some(987654)), RetryPolicy::Limited),
    ];
    let (config, payloads) = start_mock_api(&cases.map(|(error_response, _)| error_response)).await;
    let client = WhatsAppClient::new(config).unwrap();
    for (error_response, retry_policy) in cases {
        let error = client.send(&build_customer(), &build_options_reply("Sure?", &["Yes"]), "t").await.unwrap_err();
        assert_eq!(error.retry_policy, retry_policy, "{error_response:?}");
        assert!(!error.reason.contains("351900"));
    }
    assert_eq!(payloads.lock().len(), cases.len());
}

#[tokio::test]
async fn dropped_connection_has_limited_retries_and_closed_port_is_transient() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let api_url = format!("http://{}", listener.local_addr().unwrap());
    let client = WhatsAppClient::new(WhatsAppConfig { api_url, ..build_config() }).unwrap();
    let recipient = build_customer();
    let reply = Reply::from_text("Hi");
    let (send_result, ()) =
        tokio::join!(client.send(&recipient, &reply, "t"), async move { drop(listener.accept().await) });
    assert_eq!(send_result.unwrap_err().retry_policy, RetryPolicy::Limited);
    assert_eq!(client.send(&recipient, &reply, "t").await.unwrap_err().retry_policy, RetryPolicy::Transient);
}

#[test]
fn retry_delays_back_off_and_terminate() {
    let list_delays = |retry_policy: RetryPolicy| {
        (1..).map_while(|failure_count| retry_policy.get_retry_delay(failure_count)).collect::<Vec<_>>()
    };
    let get_total_hours = |retry_policy| list_delays(retry_policy).iter().sum::<Duration>().as_secs() / 3600;
    assert!(list_delays(RetryPolicy::Transient)[..3].iter().all(|delay| delay.as_secs() == 0));
    assert!(
        list_delays(RetryPolicy::RecipientRateLimit)
            .iter()
            .zip([1, 4, 16, 64])
            .all(|(delay, seconds)| (seconds..=seconds * 6 / 5).contains(&delay.as_secs()))
    );
    assert_eq!(
        (
            list_delays(RetryPolicy::Limited).len(),
            list_delays(RetryPolicy::Never).len(),
            get_total_hours(RetryPolicy::Transient)
        ),
        (4, 0, 1)
    );
    assert!((24..29).contains(&get_total_hours(RetryPolicy::Account)));
}

#[test]
fn rate_limit_holds_in_every_second() {
    let rate_limiter = RateLimiter::new(3);
    let start = Instant::now();
    let reserve_at = |offset_ms| {
        let now = start + Duration::from_millis(offset_ms);
        (rate_limiter.reserve_slot(now).unwrap_or(now) - start).as_millis()
    };
    assert_eq!([0, 0, 900, 900, 900, 900, 900, 5000].map(reserve_at), [0, 0, 900, 1000, 1000, 1900, 2000, 5000]);
}
