use futures_util::future::join_all;

use super::*;

async fn expect_judge_error(model: &ModelClient) -> String {
    let ModelResponse { answer, usage } = model.judge(&build_judge_request()).await;
    assert_eq!(answer, JudgeResult::Unknown);
    usage.error.unwrap()
}

#[tokio::test]
async fn invalid_response_is_unknown_with_error_that_quotes_no_content() {
    let none_verdict = r#"{"verdict":"none"}"#;
    let cases = [
        (build_choice_response(json!({ "message": { "content": null, "refusal": "cracked" } })), "refused"),
        (
            build_choice_response(json!({ "message": { "content": none_verdict }, "finish_reason": "content_filter" })),
            "refused",
        ),
        (
            build_choice_response(json!({ "message": { "content": none_verdict }, "finish_reason": "length" })),
            "cut off",
        ),
        (
            build_choice_response(json!({ "message": { "content": &none_verdict[..14] } })),
            "malformed: not a JSON object",
        ),
        (
            build_choice_response(json!({ "message": { "content": "[".repeat(100_000) } })),
            "malformed: not a JSON object",
        ),
        (MockModelResponse::Body(r#"{"choices":[]}"#.into()), "malformed: not a JSON object"),
        (MockModelResponse::Body("<html>cracked".into()), "malformed: not a chat completion"),
        (build_answer_response(json!({ "verdict": "x".repeat(2 << 20) })), "too large"),
        (MockModelResponse::Status(429, "Fri, 01 Jan 2100 00:00:00 GMT", ""), "HTTP 429"),
        (build_answer_response(json!({ "verdict": "3. cracked" })), "rejected: it was not offered"),
        (build_answer_response(json!({ "cracked": "none" })), "rejected: it lacks a field"),
        (MockModelResponse::Status(400, "", "cracked: 'temperature' is not supported"), "HTTP 400 (temperature)"),
        (
            MockModelResponse::Status(429, "", r#"{"error":{"code":"insufficient_quota"}}"#),
            "HTTP 429 (insufficient_quota)",
        ),
        (MockModelResponse::Status(429, "86400", "slow down"), "HTTP 429"),
    ];
    let server = MockModelServer::start(cases.iter().map(|(response, _)| response.clone()).collect()).await;
    let model = server.build_client();
    for (_, expected) in &cases {
        assert_eq!(expect_judge_error(&model).await, *expected);
    }
    assert_eq!(server.count_requests(), cases.len());
}

#[tokio::test]
async fn labels_match_case_insensitively() {
    let server = MockModelServer::start(vec![build_answer_response(json!({ "verdict": "None" }))]).await;
    assert_eq!(server.build_client().judge(&build_judge_request()).await.answer, JudgeResult::NoneHolds);
}

#[tokio::test]
async fn transient_error_is_retried_twice() {
    let rate_limited = MockModelResponse::Status(429, "0", "");
    let unavailable = MockModelResponse::Status(503, "", "");
    let server = MockModelServer::start(vec![
        rate_limited,
        unavailable.clone(),
        build_answer_response(json!({ "verdict": "none" })),
        unavailable,
    ])
    .await;
    let model = server.build_client();
    assert_eq!(model.judge(&build_judge_request()).await.answer, JudgeResult::NoneHolds);
    assert_eq!((expect_judge_error(&model).await, server.count_requests()), ("HTTP 503".into(), 6));
}

#[tokio::test]
async fn circuit_opens_after_three_timeouts() {
    let mut server = MockModelServer::start(vec![MockModelResponse::Hang]).await;
    server.config.timeout = Duration::from_millis(50);
    let model = server.build_client();
    for _ in 0..3 {
        assert_eq!(expect_judge_error(&model).await, "timed out");
    }
    let usage = model.judge(&build_judge_request()).await.usage;
    assert!(!usage.is_sent && usage.error.unwrap().starts_with("held off"));
}

#[tokio::test]
async fn bad_requests_do_not_open_circuit() {
    let server = MockModelServer::start(vec![MockModelResponse::Status(400, "", "")]).await;
    let model = server.build_client();
    for _ in 0..5 {
        assert_eq!(expect_judge_error(&model).await, "HTTP 400");
    }
}

#[test]
fn open_circuit_allows_one_probe_and_closes_on_success() {
    let circuit_breaker = circuit_breaker::CircuitBreaker::new(9);
    let start = Instant::now();
    let timeout = Duration::from_secs(5);
    let can_acquire = |now| circuit_breaker.acquire_permit(now, timeout).is_ok();
    for _ in 0..3 {
        circuit_breaker.record_result(start, true);
    }
    let probe_time = start + circuit_breaker::OPEN_DURATION;
    assert_eq!([start, probe_time, probe_time, probe_time + timeout].map(can_acquire), [false, true, false, true]);
    circuit_breaker.record_result(probe_time + timeout, true);
    assert!(!can_acquire(probe_time + circuit_breaker::OPEN_DURATION));
    circuit_breaker.record_result(probe_time + timeout, false);
    assert_eq!([probe_time + timeout; 2].map(can_acquire), [true, true]);
}

#[tokio::test]
async fn calls_above_concurrency_limit_are_rejected() {
    let mut server =
        MockModelServer::start(vec![MockModelResponse::Barrier(Arc::new(tokio::sync::Barrier::new(100)))]).await;
    server.config.parameters.max_concurrent_calls = 100;
    let model = server.build_client();
    let request = build_judge_request();
    let responses = join_all((0..103).map(|_| model.judge(&request))).await;
    assert_eq!(responses.iter().filter(|response| response.answer == JudgeResult::NoneHolds).count(), 100);
    assert_eq!(responses.iter().filter(|response| !response.usage.is_sent).count(), 3);
}

#[tokio::test]
async fn answer_below_min_confidence_is_unknown() {
    let build_response = |logprob: f64| {
        let tokens =
            [("{\"", -3.0), ("verdict", -9.0), ("\":\"", -5.0), ("none", logprob), ("\",\"", -4.0), ("next", -9.0)];
        let tokens = tokens.map(|(token, logprob)| json!({ "token": token, "logprob": logprob }));
        build_choice_response(
            json!({ "message": { "content": r#"{"verdict":"none"}"# }, "logprobs": { "content": tokens } }),
        )
    };
    let mut server = MockModelServer::start(vec![
        build_response(-0.1),
        build_response(-0.7),
        build_answer_response(json!({ "verdict": "none" })),
    ])
    .await;
    server.config.parameters.min_confidence = Some(0.6);
    let model = server.build_client();
    assert_eq!(model.judge(&build_judge_request()).await.answer, JudgeResult::NoneHolds);
    assert_eq!(server.get_last_request()["logprobs"], true);
    assert_eq!(expect_judge_error(&model).await, "unsure: confidence 0.50");
    assert!(expect_judge_error(&model).await.contains("no logprobs"));
}

#[tokio::test]
async fn health_check_returns_typed_error() {
    let server = MockModelServer::start(vec![
        build_answer_response(json!({ "ready": true })),
        build_answer_response(json!({ "ready": "yes" })),
        MockModelResponse::Status(400, "", "max_tokens is not supported; use max_completion_tokens"),
    ])
    .await;
    let model = server.build_client();
    model.check_health().await.unwrap();
    assert!(matches!(model.check_health().await, Err(ModelError::SchemaIgnored)));
    let error = model.check_health().await.unwrap_err();
    assert!(matches!(error, ModelError::Status { status: 400, hint: Some(ErrorHint::MaxTokens), .. }), "{error}");
}
