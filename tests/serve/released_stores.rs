//! The current binary continues the SQLite and Redis stores that commit 9aa393f wrote.
//!
//! `tests/fixtures/released/README.md` lists their contents.

use std::fs;

use serde_json::{Value, json};

use crate::support::{
    assert_contains,
    mock_server::{MODEL_PATH, MockResponse},
    redis::TestRedis,
    server::{TestServer, expect_success},
    wait_until,
    workspace::{TestWorkspace, get_repository_root},
};

const FIXTURE_DIRECTORY: &str = "tests/fixtures/released";
const SQLITE_API_TOKEN: &str = "tramline_032a218bb148f0706b8a174a5671e7a532a00601e59a9dbc8af9b62493003ba8";
const REDIS_API_TOKEN: &str = "tramline_0c19891fcbcbba1d6ac098ca050d70e7fbca53d17354a1de59802ae23ee300c4";

const OPTED_OUT_BY_MESSAGE: &str = "447700900001";
const OPTED_OUT_BY_PREFERENCE: &str = "447700900002";
const WITH_DUE_RUN: &str = "447700900003";
const WITH_FUTURE_RUN: &str = "447700900004";
const WAITING_FOR_EVENT: &str = "447700900005";
const WITH_BUFFERED_EVENT: &str = "447700900006";
const WITH_TWO_FAILED_ATTEMPTS: &str = "447700900007";
const WITH_REMEMBERED_RESULT: &str = "447700900008";
const ALREADY_REFUNDED: &str = "447700900009";
const AT_CONFIRMATION: &str = "447700900010";
const NEW_CUSTOMER: &str = "447700900099";

struct Fixture {
    workspace: TestWorkspace,
    /// The secret of the stored API token `helpdesk`.
    api_token: &'static str,
}

fn read_fixture_file(path: &str) -> String {
    fs::read_to_string(get_repository_root().join(FIXTURE_DIRECTORY).join(path)).unwrap()
}

/// Copies the frozen workspace and mocks the actions in its catalog.
fn create_workspace() -> TestWorkspace {
    let workspace = TestWorkspace::from_directory(&get_repository_root().join(FIXTURE_DIRECTORY).join("workspace"));
    workspace.write_file("prompts/say.md", &read_fixture_file("workspace/prompts/say.md"));
    let orders =
        json!([{ "id": "A1", "item": "Boston fern", "total": 18.5 }, { "id": "A2", "item": "Clay pot", "total": 7 }]);
    for (path, body) in [
        ("/orders", orders),
        ("/stock", json!(4217)),
        ("/refunds", json!({ "id": "R-2" })),
        ("/credits", json!({ "id": "C-2" })),
        ("/notes", json!({})),
    ] {
        workspace.mock_server.set_handler(path, move |_| MockResponse::Respond(200, body.clone()));
    }
    let mock_url = workspace.mock_server.url.clone();
    workspace.with_env("MOCK_URL", &mock_url)
}

fn restore_sqlite() -> Fixture {
    let workspace = create_workspace();
    let path = workspace.get_path("store.db");
    let sql = format!("BEGIN; {} COMMIT;", read_fixture_file("sqlite.sql"));
    rusqlite::Connection::open(&path).unwrap().execute_batch(&sql).unwrap();
    Fixture { workspace: workspace.with_store(path.to_str().unwrap()), api_token: SQLITE_API_TOKEN }
}

fn restore_redis(redis_server: &TestRedis) -> Fixture {
    let mut pipeline = redis::pipe();
    for line in read_fixture_file("redis.jsonl").lines() {
        let mut command = redis::Cmd::new();
        for argument in serde_json::from_str::<Vec<String>>(line).unwrap() {
            // Each code point is one byte, because some values are binary.
            command.arg(argument.chars().map(|code_point| u8::try_from(code_point).unwrap()).collect::<Vec<u8>>());
        }
        pipeline.add_command(command);
    }
    pipeline.exec(&mut redis::Client::open(redis_server.get_url()).unwrap().get_connection().unwrap()).unwrap();
    Fixture { workspace: create_workspace().with_store(&redis_server.get_url()), api_token: REDIS_API_TOKEN }
}

/// Declares each function as two tests: `sqlite_store::NAME` and `redis_store::NAME`.
macro_rules! test_on_both_stores {
    ($($name:ident),+ $(,)?) => {
        mod sqlite_store {
            $(#[test]
            fn $name() {
                super::$name(super::restore_sqlite());
            })+
        }

        mod redis_store {
            $(#[test]
            fn $name() {
                let redis_server = super::TestRedis::start(&[]);
                super::$name(super::restore_redis(&redis_server));
            })+
        }
    };
}

test_on_both_stores!(
    opted_out_customers_are_not_messaged,
    due_scheduled_run_starts,
    future_scheduled_run_is_listed_and_cancelled_by_key,
    event_resumes_waiting_run,
    buffered_event_satisfies_later_wait,
    failed_attempts_still_count,
    remembered_result_is_reused,
    once_per_write_is_not_repeated,
    pending_confirmation_is_accepted,
    skills_keep_stage_and_history,
    skill_run_resumes_from_guard,
    skill_run_resumes_from_proposal,
    skill_run_in_procedure_resumes_conversation,
    skill_once_per_write_is_not_repeated,
    due_skill_schedule_starts_run,
    passwords_sign_in_with_stored_rights,
    api_token_authorizes_stored_rights,
    audit_log_is_readable,
    drafts_can_be_read_and_published,
    console_edit_stays_live,
    phrasing_is_used_without_model_call,
);

/// Posts `body` to the outreach route `path` for the WhatsApp customer `phone`.
#[track_caller]
fn post_outreach(server: &TestServer, path: &str, phone: &str, mut body: Value) -> Value {
    body["id"] = json!(fastrand::u64(..).to_string());
    body["customer"] = json!({ "phone": format!("+{phone}") });
    expect_success(server.post(path, body))
}

/// Waits for the first message to `phone`, and returns its template's parameters.
#[track_caller]
fn wait_for_template_parameters(server: &TestServer, phone: &str) -> Vec<Value> {
    let message = wait_until("a template message", || server.create_customer(phone).list_replies().into_iter().next());
    let parameters = message.body["template"]["components"][0]["parameters"].as_array();
    let parameters = parameters.unwrap_or_else(|| panic!("expected a template, got {message:?}"));
    parameters.iter().map(|parameter| parameter["text"].clone()).collect()
}

/// Waits for the open skill run whose `number` input is `order_number`, once that run needs staff.
#[track_caller]
fn wait_for_skill_run(server: &TestServer, order_number: &str) -> Value {
    wait_until(&format!("a waiting skill run for {order_number}"), || {
        let runs = expect_success(server.get("/v1/skill-runs"));
        let is_match = |run: &&Value| run["values"]["number"] == order_number && run["status"] == "waiting";
        runs.as_array()?.iter().find(is_match).cloned()
    })
}

/// Answers yes to the guard at which `run` waits, and returns the updated run.
#[track_caller]
fn answer_guard(server: &TestServer, run: &Value) -> Value {
    let path = format!("/v1/skill-runs/{}/answer", run["id"].as_str().unwrap());
    expect_success(server.post(&path, json!({ "number": run["waiting"]["number"], "value": true })))
}

fn get_request_bodies(workspace: &TestWorkspace, path: &str) -> Vec<Value> {
    workspace.mock_server.list_requests(path).into_iter().map(|request| request.body).collect()
}

fn opted_out_customers_are_not_messaged(Fixture { workspace, .. }: Fixture) {
    let mut server = workspace.start_server();
    // Three stored runs are due. Each writes a note after its `/send`, whether or not that was suppressed.
    workspace.mock_server.wait_for_requests("/notes", 3);
    let phones = [OPTED_OUT_BY_MESSAGE, OPTED_OUT_BY_PREFERENCE];
    for phone in phones {
        let run = json!({ "procedure": "remind", "inputs": { "topic": "a sale" } });
        assert_eq!(post_outreach(&server, "/v1/runs", phone, run)["opted_out"], true, "{phone}");
    }
    workspace.mock_server.wait_for_requests("/notes", 5);
    server.stop();
    assert_eq!(server.create_customer(WITH_DUE_RUN).list_replies().len(), 1);
    for phone in phones {
        assert_eq!(server.create_customer(phone).list_reply_texts(), [""; 0], "{phone}");
    }
}

fn due_scheduled_run_starts(Fixture { workspace, .. }: Fixture) {
    assert_eq!(wait_for_template_parameters(&workspace.start_server(), WITH_DUE_RUN), ["repotting"]);
}

fn future_scheduled_run_is_listed_and_cancelled_by_key(Fixture { workspace, .. }: Fixture) {
    let server = workspace.start_server();
    let response = post_outreach(&server, "/v1/runs/cancel", WITH_FUTURE_RUN, json!({ "key": "unused" }));
    let path = format!("/v1/conversations/{}", response["conversation"].as_str().unwrap());
    let get_scheduled_runs = || expect_success(server.get(&path))["conversation"]["scheduled"].clone();
    let expected = json!([{ "procedure": "remind", "key": "renewal", "at": "2200-01-01T09:00:00Z" }]);
    assert_eq!(get_scheduled_runs(), expected);

    post_outreach(&server, "/v1/runs/cancel", WITH_FUTURE_RUN, json!({ "key": "renewal" }));
    wait_until("the run to be cancelled", || (get_scheduled_runs() == json!([])).then_some(()));
}

fn event_resumes_waiting_run(Fixture { workspace, .. }: Fixture) {
    let server = workspace.start_server();
    for (order, amount) in [("B9", 1), ("A1", 12)] {
        let event = json!({ "event": "paid", "data": { "order": order, "amount": amount } });
        post_outreach(&server, "/v1/events", WAITING_FOR_EVENT, event);
    }
    assert_eq!(wait_for_template_parameters(&server, WAITING_FOR_EVENT), ["A1", "£12.00"]);
}

fn buffered_event_satisfies_later_wait(Fixture { workspace, .. }: Fixture) {
    let server = workspace.start_server();
    let mut customer = server.create_customer(WITH_BUFFERED_EVENT);
    customer.send_text("A2");
    wait_until("the stored event's amount", || {
        customer.list_replies().iter().any(|message| message.body.to_string().contains("£7.00")).then_some(())
    });
}

fn failed_attempts_still_count(Fixture { workspace, .. }: Fixture) {
    let server = workspace.start_server();
    server.create_customer(WITH_TWO_FAILED_ATTEMPTS).send_text("3333").expect_reply("too many attempts");
}

fn remembered_result_is_reused(Fixture { workspace, .. }: Fixture) {
    let server = workspace.start_server();
    server.create_customer(NEW_CUSTOMER).send_text("account").expect_reply("What is your PIN?");
    server.create_customer(WITH_REMEMBERED_RESULT).send_text("account").expect_reply("Your account is open.");
}

fn once_per_write_is_not_repeated(Fixture { workspace, .. }: Fixture) {
    let server = workspace.start_server();
    let mut customer = server.create_customer(ALREADY_REFUNDED);
    customer.send_text("refund").expect_reply("Which order?");
    customer.tap_option("Clay pot").expect_reply("already been done");
    assert!(workspace.mock_server.list_requests("/refunds").is_empty());
}

/// The stored read is stale, so it is repeated. If its fingerprint differed, the customer would be asked again.
fn pending_confirmation_is_accepted(Fixture { workspace, .. }: Fixture) {
    let server = workspace.start_server();
    server.create_customer(AT_CONFIRMATION).send_text("yes").expect_reply("Refunded as R-2.");
    assert_eq!(workspace.mock_server.list_requests("/orders").len(), 1);
    assert_eq!(get_request_bodies(&workspace, "/refunds"), [json!({ "order": "A1", "amount": 18.5 })]);
}

fn skills_keep_stage_and_history(Fixture { workspace, .. }: Fixture) {
    let server = workspace.start_server();
    for (name, stage, streak) in [("goodwill", "second_nature", 10), ("voucher", "learning", 0)] {
        let skill = expect_success(server.get(&format!("/v1/skills/{name}")));
        assert_eq!(skill["stage"], stage);
        assert_eq!(skill["streak"], streak);
        assert_eq!(skill["by"], "Ada");
        assert_eq!(skill["passes_every_gate"], true);
    }
    let history = expect_success(server.get("/v1/skills/goodwill/history"));
    let runs = history["runs"].as_array().unwrap();
    assert_eq!(runs.len(), 10);
    assert_eq!(runs[0]["end"]["kind"], "completed");
    assert_eq!(runs[0]["values"]["number"], "K-10");
}

fn skill_run_resumes_from_guard(Fixture { workspace, .. }: Fixture) {
    let server = workspace.start_server();
    let run = wait_for_skill_run(&server, "K-11");
    assert_eq!(run["waiting"]["question"], "Credit K-11 with 4,217 in stock?");
    assert_eq!(answer_guard(&server, &run)["end"]["kind"], "completed");
    assert_eq!(get_request_bodies(&workspace, "/credits"), [json!({ "number": "K-11" })]);
}

fn skill_run_resumes_from_proposal(Fixture { workspace, .. }: Fixture) {
    let server = workspace.start_server();
    let run = wait_for_skill_run(&server, "K-12");
    assert_eq!(run["waiting"]["summary"], "Credit order K-12?");
    let path = format!("/v1/skill-runs/{}/approve", run["id"].as_str().unwrap());
    let approved = expect_success(server.post(&path, json!({ "number": run["waiting"]["number"] })));
    assert_eq!(approved["end"]["kind"], "completed");
    assert_eq!(get_request_bodies(&workspace, "/credits"), [json!({ "number": "K-12" })]);
    assert_eq!(expect_success(server.get("/v1/skills/voucher"))["streak"], 1);
}

fn skill_run_in_procedure_resumes_conversation(Fixture { workspace, .. }: Fixture) {
    let server = workspace.start_server();
    answer_guard(&server, &wait_for_skill_run(&server, "K-13"));
    let customer = json!({ "id": "web-1" });
    let collected = server.post_chat("/v1/chat/collect", json!({ "id": "collect", "customer": customer }));
    assert_contains(expect_success(collected), "Credit order K-13?");
    let answered = server.post_chat("/v1/chat", json!({ "id": "confirm", "customer": customer, "text": "yes" }));
    assert_contains(expect_success(answered), "Credited as C-2.");
    assert_eq!(get_request_bodies(&workspace, "/credits"), [json!({ "number": "K-13" })]);
}

fn skill_once_per_write_is_not_repeated(Fixture { workspace, .. }: Fixture) {
    let server = workspace.start_server();
    let run = expect_success(server.post("/v1/skills/goodwill/runs", json!({ "inputs": { "number": "K-1" } })));
    assert_eq!(answer_guard(&server, &run)["end"]["kind"], "already_done");
    assert!(workspace.mock_server.list_requests("/credits").is_empty());
}

fn due_skill_schedule_starts_run(Fixture { workspace, .. }: Fixture) {
    let server = workspace.start_server();
    assert_eq!(wait_for_skill_run(&server, "K-14")["start"]["kind"], "schedule");
    assert_eq!(expect_success(server.get("/v1/skills/goodwill"))["schedule"]["every"], "P7D");
}

fn passwords_sign_in_with_stored_rights(Fixture { workspace, .. }: Fixture) {
    let server = workspace.start_server();
    let sign_in = |name: &str, password: &str| {
        let headers = [("content-type", "application/json"), ("x-requested-with", "test")];
        server.send_request("POST", "/v1/sign-in", &headers, &json!({ "name": name, "password": password }).to_string())
    };
    for (name, password, rights) in [
        ("Ada", "correct horse battery", json!(["edit", "publish", "staff", "manage"])),
        ("Ben", "another long password", json!(["edit", "staff"])),
    ] {
        assert_eq!(expect_success(sign_in(name, password)), json!({ "name": name, "rights": rights }));
    }
    assert_eq!(sign_in("Ada", "another long password").status, 401);
}

fn api_token_authorizes_stored_rights(Fixture { workspace, api_token }: Fixture) {
    let server = workspace.start_server();
    let authorization = format!("Bearer {api_token}");
    let get_with_token = |path| server.send_request("GET", path, &[("authorization", &authorization)], "");
    assert_eq!(expect_success(get_with_token("/v1/me"))["name"], "token:helpdesk");
    assert_eq!(get_with_token("/v1/conversations").status, 200);
    assert_eq!(get_with_token("/v1/users").status, 403);
}

fn audit_log_is_readable(Fixture { workspace, .. }: Fixture) {
    assert_contains(expect_success(workspace.start_server().get("/v1/audit?limit=100")), "created a procedure");
}

fn drafts_can_be_read_and_published(Fixture { workspace, .. }: Fixture) {
    let server = workspace.start_server();
    for (name, reply) in [("hours", "We open at eleven."), ("delivery", "We deliver on Fridays.")] {
        let path = format!("/v1/procedures/{name}");
        let procedure = expect_success(server.get(&path));
        assert_contains(&procedure["source"], reply);
        assert_eq!(procedure["draft"]["saved_by"], "token:tramline.toml");
        assert_eq!(procedure["is_behind"], false);
        expect_success(server.post(&format!("{path}/publish"), json!({ "revision": procedure["revision"] })));
        assert_contains(server.send_chat(name, name), reply);
    }
}

/// The workspace's file says nine and the draft says eleven.
fn console_edit_stays_live(Fixture { workspace, .. }: Fixture) {
    assert_contains(workspace.start_server().send_chat("web-2", "hours"), "We open at ten.");
}

fn phrasing_is_used_without_model_call(Fixture { workspace, .. }: Fixture) {
    // The model name is part of the phrasing's key.
    let workspace = workspace.with_env("TRAMLINE_MODEL", "mock-model");
    assert_contains(workspace.start_server().send_chat("web-2", "stock"), "Good news: 4,217 ferns remain.");
    assert!(workspace.mock_server.list_requests(MODEL_PATH).is_empty());
}
