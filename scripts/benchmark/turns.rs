//! Scenarios that run conversation turns against a running server.

use std::time::{Duration, Instant};

use futures_util::{
    StreamExt, TryStreamExt,
    future::{join, try_join_all},
    stream,
};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tramline_store::{CommitRequest, ConversationId, Lease, LeaseAction, RawInboxEntry, RetentionOptions, Store};

use crate::{
    BenchResult,
    server::{BenchConfig, BenchInput, BenchReply, BenchServer, WorkloadSpec, generate_id},
    to_millis, workspace,
};

const CUSTOMER_COUNT: usize = 64;
const MEASUREMENT_DURATION: Duration = Duration::from_secs(4);

fn build_text_input(text: impl Into<String>) -> BenchInput {
    BenchInput::Text(text.into())
}

/// Records the duration of each turn passed to `time_turn`.
#[derive(Default)]
struct TurnTimer {
    durations: Vec<Duration>,
}

impl TurnTimer {
    async fn time_turn(
        &mut self,
        turn: impl Future<Output = BenchResult<BenchReply>>,
        expected: &str,
    ) -> BenchResult<BenchReply> {
        let started_at = Instant::now();
        let reply = turn.await?;
        self.durations.push(started_at.elapsed());
        reply.expect_text(expected)
    }

    async fn run_refund(&mut self, run_turn: impl AsyncFn(u64, &BenchInput) -> BenchResult<BenchReply>) -> BenchResult {
        let phone = generate_id();
        let mut input = build_text_input("refund");
        for expected in ["Which order", "Why", "Refund", "Refunded"] {
            input = BenchInput::Tap(self.time_turn(run_turn(phone, &input), expected).await?.first_option);
        }
        Ok(())
    }
}

/// Runs `run_conversation` repeatedly in `customer_count` concurrent loops for `duration`, and prints `labels` followed
/// by the results.
async fn measure_throughput(
    server: &BenchServer,
    mut labels: Value,
    customer_count: usize,
    duration: Duration,
    run_conversation: impl AsyncFn(&mut TurnTimer) -> BenchResult,
) -> BenchResult {
    let started_at = Instant::now();
    let initial_cpu_time = server.get_cpu_time()?;
    let run_customer = async || {
        let mut timer = TurnTimer::default();
        while timer.durations.is_empty() || started_at.elapsed() < duration {
            run_conversation(&mut timer).await?;
        }
        BenchResult::Ok(timer.durations)
    };
    let mut durations = try_join_all((0..customer_count).map(|_| run_customer())).await?.concat();
    durations.sort();
    labels["turns_per_s"] = json!((durations.len() as f64 / started_at.elapsed().as_secs_f64()).round());
    labels["cpu_us_per_turn"] =
        json!((server.get_cpu_time()? - initial_cpu_time).as_micros() / durations.len() as u128);
    labels["p50_ms"] = json!(to_millis(durations[durations.len() / 2]));
    labels["p99_ms"] = json!(to_millis(durations[durations.len() * 99 / 100]));
    labels["peak_mib"] = json!(server.get_peak_memory_mib()?);
    println!("{labels}");
    Ok(())
}

async fn measure_refunds(server: &BenchServer, labels: Value, customer_count: usize) -> BenchResult {
    measure_throughput(server, labels, customer_count, MEASUREMENT_DURATION, async |timer| {
        timer.run_refund(async |phone, input| server.run_whatsapp_turn(phone, input).await).await
    })
    .await
}

pub async fn benchmark_refund(config: &BenchConfig) -> BenchResult {
    for customer_count in [1, CUSTOMER_COUNT, 10 * CUSTOMER_COUNT] {
        measure_refunds(
            &BenchServer::start(config, WorkloadSpec::default())?,
            json!({ "scenario": "refund", "customers": customer_count }),
            customer_count,
        )
        .await?;
    }
    Ok(())
}

pub async fn benchmark_chat(config: &BenchConfig) -> BenchResult {
    for customer_count in [CUSTOMER_COUNT, 10 * CUSTOMER_COUNT] {
        let server = BenchServer::start(config, WorkloadSpec::default())?;
        let labels = json!({ "scenario": "chat", "customers": customer_count });
        measure_throughput(&server, labels, customer_count, MEASUREMENT_DURATION, async |timer| {
            timer.run_refund(async |phone, input| server.run_chat_turn(phone, input).await).await
        })
        .await?;
    }
    Ok(())
}

/// A free-text request, then a typed pick. The request counts as matched whether its procedure starts or is offered.
pub async fn benchmark_typed(config: &BenchConfig) -> BenchResult {
    for procedure_count in [500, 5000] {
        let server = BenchServer::start(config, WorkloadSpec { procedure_count, ..WorkloadSpec::default() })?;
        measure_throughput(
            &server,
            json!({ "scenario": "typed", "procedures": procedure_count }),
            CUSTOMER_COUNT,
            MEASUREMENT_DURATION,
            async |timer| {
                let phone = generate_id();
                let request = build_text_input(format!(
                    "hello, I would like to {} if possible",
                    workspace::generate_topic(phone as usize % procedure_count)
                ));
                timer.time_turn(server.run_whatsapp_turn(phone, &request), "Which").await?;
                timer
                    .time_turn(server.run_whatsapp_turn(phone, &build_text_input("the second one please")), "Wh")
                    .await?;
                Ok(())
            },
        )
        .await?;
    }
    Ok(())
}

pub async fn benchmark_pick(config: &BenchConfig) -> BenchResult {
    for order_count in [1000, 10_000] {
        let server = BenchServer::start(config, WorkloadSpec { order_count, ..WorkloadSpec::default() })?;
        measure_throughput(
            &server,
            json!({ "scenario": "pick", "items": order_count }),
            1,
            MEASUREMENT_DURATION,
            async |timer| {
                let phone = generate_id();
                let script = [
                    ("refund", "Which order"),
                    ("more", "Which order"),
                    ("lamp model 731", "Why"),
                    ("damaged", "Refund"),
                    ("yes", "Refunded"),
                ];
                for (input, expected) in script {
                    timer.time_turn(server.run_whatsapp_turn(phone, &build_text_input(input)), expected).await?;
                }
                Ok(())
            },
        )
        .await?;
    }
    Ok(())
}

/// Measures one customer's first thousand turns and tenth thousand turns.
pub async fn benchmark_long(config: &BenchConfig) -> BenchResult {
    let server = BenchServer::start(config, WorkloadSpec::default())?;
    let phone = generate_id();
    let run_thousand_turns = async |timer: &mut TurnTimer| {
        for (input, expected) in
            [("refund", "Which order"), ("1", "Why"), ("damaged", "Refund"), ("no", "won't")].repeat(250)
        {
            timer.time_turn(server.run_whatsapp_turn(phone, &build_text_input(input)), expected).await?;
        }
        Ok(())
    };
    measure_throughput(
        &server,
        json!({ "scenario": "long", "up_to_turn": 1000 }),
        1,
        Duration::ZERO,
        run_thousand_turns,
    )
    .await?;
    for _ in 0..8 {
        run_thousand_turns(&mut TurnTimer::default()).await?;
    }
    measure_throughput(
        &server,
        json!({ "scenario": "long", "up_to_turn": 10_000 }),
        1,
        Duration::ZERO,
        run_thousand_turns,
    )
    .await
}

pub async fn benchmark_batch(config: &BenchConfig) -> BenchResult {
    for update_count in [100, 1000, 10_000] {
        let server = BenchServer::start(config, WorkloadSpec::default())?;
        let phones: Vec<u64> = (0..update_count).map(|_| generate_id()).collect();
        let replies: Vec<_> = phones.iter().map(|phone| server.mock_server.expect_next_message(*phone)).collect();
        let started_at = Instant::now();
        server.post_webhook(&phones, &build_text_input("refund")).await?;
        let acknowledged_ms = to_millis(started_at.elapsed());
        tokio::time::timeout(Duration::from_secs(60), try_join_all(replies)).await??;
        let answered_ms = to_millis(started_at.elapsed());
        let peak_mib = server.get_peak_memory_mib()?;
        println!(
            "{}",
            json!({
                "scenario": "batch",
                "updates": update_count,
                "acknowledged_ms": acknowledged_ms,
                "all_answered_ms": answered_ms,
                "peak_mib": peak_mib,
            })
        );
    }
    Ok(())
}

/// Measures turns that each wait one second for a model, and another customer's taps at the same time.
pub async fn benchmark_model(config: &BenchConfig) -> BenchResult {
    let server = BenchServer::start(config, WorkloadSpec { has_model: true, ..WorkloadSpec::default() })?;
    let measure_taps = async |phase: &str| {
        let labels = json!({ "scenario": "model", "taps": phase });
        let run_refund = async |timer: &mut TurnTimer| {
            timer.run_refund(async |phone, input| server.run_whatsapp_turn(phone, input).await).await
        };
        measure_throughput(&server, labels, 1, Duration::from_millis(400), run_refund).await
    };
    measure_taps("alone").await?;
    let phones: Vec<u64> = (0..2000).map(|_| generate_id()).collect();
    let replies: Vec<_> = phones.iter().map(|phone| server.mock_server.expect_next_message(*phone)).collect();
    let started_at = Instant::now();
    server.post_webhook(&phones, &build_text_input("my neighbour's cat has taken my parcel")).await?;
    let answered_ms = async { try_join_all(replies).await.map(|_| to_millis(started_at.elapsed())) };
    let concurrent_taps = async {
        tokio::time::sleep_until((started_at + Duration::from_millis(500)).into()).await;
        measure_taps("while 2000 wait").await
    };
    let (answered_ms, taps_result) = join(answered_ms, concurrent_taps).await;
    println!(
        "{}",
        json!({
            "scenario": "model",
            "turns": phones.len(),
            "all_answered_ms": answered_ms?,
            "peak_mib": server.get_peak_memory_mib()?,
        })
    );
    taps_result
}

/// Measures the refund load on an empty store, and again with a million copies of a conversation that is waiting at a
/// confirmation.
pub async fn benchmark_waiting(config: &BenchConfig) -> BenchResult {
    const WAITING_COUNT: u64 = 1_000_000;
    let server = BenchServer::start(config, WorkloadSpec::default())?;
    let phone = generate_id();
    let mut input = build_text_input("refund");
    for _ in 0..3 {
        input = BenchInput::Tap(server.run_whatsapp_turn(phone, &input).await?.first_option);
    }
    tokio::time::sleep(Duration::from_millis(200)).await;
    let store = Store::open(&server.store_url, RetentionOptions::default()).await?;
    let original_id = store.list_conversations(None, 1000).await?.0.pop().ok_or("nothing was stored")?;
    let snapshot = store.load_snapshot(&original_id).await?.ok_or("nothing was stored")?;
    let copy_conversation = async |number: u64| {
        let id = ConversationId(format!(
            "{:032x}",
            u128::from(number).wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835)
        ));
        let now = Timestamp::now();
        let expires_at = now + SignedDuration::from_secs(60);
        store
            .accept(
                &id,
                &[RawInboxEntry { id: "1".into(), body: String::new() }],
                Some(Lease { token: 1, now, expires_at }),
                now,
            )
            .await?;
        let lease_action =
            LeaseAction::Release { wake_at: Some(now + SignedDuration::from_hours(24)), or_renew_until: expires_at };

        store
            .commit(
                &id,
                CommitRequest {
                    token: 1,
                    now,
                    state: snapshot.state.as_deref(),
                    progress: snapshot.progress.as_deref(),
                    consumed_count: 1,
                    add_indexes: &["v:copies".to_owned()],
                    lease_action,
                    ..CommitRequest::default()
                },
            )
            .await
    };
    for waiting_count in [0, WAITING_COUNT] {
        stream::iter(0..waiting_count)
            .map(&copy_conversation)
            .buffer_unordered(512)
            .try_for_each(async |_| Ok(()))
            .await?;
        if waiting_count > 0 {
            // Redis keeps rewriting its append-only file for a while after this many writes.
            tokio::time::sleep(Duration::from_secs(20)).await;
        }
        let cpu_before_idle = server.get_cpu_time()?;
        tokio::time::sleep(Duration::from_secs(5)).await;
        let idle_cpu_percent = (server.get_cpu_time()? - cpu_before_idle).as_millis() as f64 / 50.0;
        for _ in 0..3 {
            let state_bytes = snapshot.state.as_ref().map(String::len);
            measure_refunds(
                &server,
                json!({
                    "scenario": "waiting",
                    "waiting": waiting_count,
                    "state_bytes": state_bytes,
                    "idle_cpu_percent": idle_cpu_percent,
                }),
                CUSTOMER_COUNT,
            )
            .await?;
        }
    }
    Ok(())
}
