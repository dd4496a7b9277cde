//! Tests SQL actions against real SQLite files.

use std::{fs, sync::Arc};

use futures_util::future::join_all;
use serde_json::json;
use tramline_types::graph::{ActionCall, ActionOutcome, ActionProtocol};

use super::{ActionFixture, format_outcome};
use crate::validate_actions;

const SEED: &str = "\u{feff}create table slots (id integer primary key, name text unique, tags text, price real);
insert into slots values (1, 'Ana', '[\"new\"]', 49.9), (2, null, '[]', 0.1), (3, null, '[]', 0.2);
create table log (line text);";

const CATALOG: &str = r#"
[database]
path = "data/clinic.db"
seed = "seed.sql"

[types.slot]
fields = { id = "text", name = "text?", tags = "list of text", price = "money" }

[read.slot]
inputs = { name = "text" }
returns = "slot"
sql = "select * from slots where name = {name}"
errors = { not_found = "no row" }

[read.total]
inputs = { ids = "list of number" }
returns = "money"
sql = "select sum(price) from slots where id in (select value from json_each({ids}))"

[read.log]
returns = "list of text"
sql = "select line from log"

[write.book]
inputs = { id = "number", name = "text" }
returns = "number"
sql = [
  "insert into log values ({name})",
  { sql = "select 1 from slots where id = {id}", error = "not_found" },
  "update slots set name = {name} where id = {id} and name is null returning id",
  { sql = "delete from log where line = 'nobody'", optional = true },
]
errors = { taken = "no row changed", twice = { constraint = "slots.name" } }
internal = true
idempotent = true
"#;

fn build_clinic_fixture(extra_catalog: &str) -> ActionFixture {
    let fixture = ActionFixture::new(&format!("{CATALOG}{extra_catalog}"), "");
    fs::write(fixture.directory.path().join("seed.sql"), SEED).unwrap();
    fixture
}

/// Adds an action with the table `header` and `sql` to the catalog, executes it and returns the outcome.
async fn execute_extra_action(header: &str, sql: &str) -> (ActionFixture, ActionOutcome) {
    let fixture = build_clinic_fixture(&format!("{header}\nreturns = 'number'\ntimeout = '1s'\nsql = \"{sql}\""));
    fixture.execute_action("log", json!({})).await;
    let outcome = fixture.client.execute(&fixture.build_call("x", json!({}))).await;
    (fixture, outcome)
}

#[tokio::test]
async fn values_are_bound_and_rows_fill_the_declared_type() {
    let fixture = build_clinic_fixture("");
    let expected = r#"{"id":"1","name":"Ana","price":49.9,"tags":["new"]}"#;
    assert_eq!(fixture.execute_action("slot", json!({ "name": "Ana" })).await, expected);
    assert_eq!(fixture.execute_action("slot", json!({ "name": "' or id = 1 --" })).await, "failed with not_found");
    assert_eq!(fixture.execute_action("total", json!({ "ids": [2, 3] })).await, "0.3");
}

#[tokio::test]
async fn failed_write_is_rolled_back_with_named_error() {
    let fixture = build_clinic_fixture("");
    for (id, name, error) in [(9, "Bo", "not_found"), (1, "Bo", "taken"), (2, "Ana", "twice")] {
        assert_eq!(
            fixture.execute_action("book", json!({ "id": id, "name": name })).await,
            format!("failed with {error}")
        );
    }
    assert_eq!(fixture.execute_action("log", json!({})).await, "[]");
}

#[tokio::test]
async fn write_fails_on_no_change_or_mistyped_result() {
    for remainder in
        ["delete from slots where id = 9; select 1", "select 'many'", "select id from slots", "select 1, 2"]
    {
        let (fixture, outcome) =
            execute_extra_action("[write.x]\ninternal = true", &format!("insert into log values (1); {remainder}"))
                .await;
        assert_eq!(
            (format_outcome(outcome), fixture.execute_action("log", json!({})).await),
            ("failed".into(), "[]".into()),
            "{remainder}"
        );
    }
}

#[tokio::test]
async fn ledger_resolves_outcome_of_resumed_write() {
    let fixture = build_clinic_fixture("");
    let call = fixture.build_call("book", json!({ "id": 2, "name": "Bo" }));
    assert_eq!(format_outcome(fixture.client.execute(&call).await), "2");
    let restarted_client = ActionFixture::build_client(&fixture.directory, "");
    assert_eq!(format_outcome(restarted_client.resume(&call).await), "2");
    assert_eq!(
        format_outcome(restarted_client.resume(&ActionCall { key: Some("other".into()), ..call }).await),
        "failed with taken"
    );
    assert_eq!(fixture.execute_action("log", json!({})).await, r#"["Bo"]"#);
}

#[tokio::test]
async fn concurrent_replicas_seed_once_and_book_once() {
    let fixture = build_clinic_fixture("");
    let tasks = (0..8).map(|index| {
        let call = fixture.build_call("book", json!({ "id": 2, "name": format!("n{index}") }));
        let call = ActionCall { key: Some(index.to_string()), ..call };
        let client = ActionFixture::build_client(&fixture.directory, "");
        tokio::spawn(async move { format_outcome(client.execute(&call).await) })
    });
    let mut outcomes: Vec<String> = join_all(tasks).await.into_iter().map(Result::unwrap).collect();
    outcomes.sort();
    assert_eq!(outcomes[0], "2");
    assert_eq!(outcomes[1..], ["failed with taken"; 7]);
    assert_eq!(fs::read_dir(fixture.directory.path().join("data")).unwrap().count(), 1);
}

#[tokio::test]
async fn deleted_database_is_reseeded_and_invalid_seed_leaves_no_file() {
    let fixture = build_clinic_fixture("");
    let data_directory = fixture.directory.path().join("data");
    let seed = fixture.directory.path().join("seed.sql");
    fixture.execute_action("book", json!({ "id": 2, "name": "Bo" })).await;
    fs::remove_dir_all(&data_directory).unwrap();
    fs::write(&seed, format!("{SEED}\ninsert intoo log;")).unwrap();
    let outcome = fixture.client.execute(&fixture.build_call("log", json!({}))).await;
    assert!(
        matches!(&outcome, ActionOutcome::Failed { reason, .. } if reason.contains("seed.sql: line 4: near")),
        "{outcome:?}"
    );
    assert_eq!(fs::read_dir(&data_directory).unwrap().count(), 0);
    fs::write(&seed, SEED).unwrap();
    assert_eq!(fixture.execute_action("log", json!({})).await, "[]");
}

#[tokio::test]
async fn reads_are_read_only_bounded_and_leak_no_values() {
    let infinite_query = "with recursive n(i) as (select 1 union all select i + 1 from n)";
    for (sql, expected) in [
        ("with x as (select 1) delete from slots returning 1", "a read cannot change the database"),
        (&format!("{infinite_query} select max(i) from n"), "the SQL did not finish in time"),
        (&format!("{infinite_query} select i from n"), "the result is larger than 4096 bytes"),
        ("select nmae from slots", "the SQL is wrong: no such column: nmae"),
        ("select json_extract(tags, name) from slots", "the database failed"),
    ] {
        let (fixture, outcome) = execute_extra_action("[read.x]", sql).await;
        let is_expected_reason = |reason: &str| reason.starts_with(expected) && !reason.contains("Ana");
        assert!(matches!(&outcome, ActionOutcome::Failed { reason, .. } if is_expected_reason(reason)), "{outcome:?}");
        assert_eq!(fixture.execute_action("total", json!({ "ids": [1] })).await, "49.9");
    }
}

#[tokio::test]
async fn attach_is_rejected_at_run_time() {
    let fixture = build_clinic_fixture("[read.x]\nreturns = 'text?'\nsql = 'select 1'");
    let mut call = fixture.build_call("x", json!({}));
    let ActionProtocol::Sql(sql) = &mut Arc::make_mut(&mut call.action).transport.protocol else { panic!("not SQL") };
    sql.statements[0].text = format!("attach '{}' as other", fixture.directory.path().join("data/clinic.db").display());
    assert_eq!(format_outcome(fixture.client.execute(&call).await), "failed");
}

#[tokio::test]
async fn write_prunes_expired_ledger_keys() {
    let fixture = build_clinic_fixture(
        "[read.keys]\nreturns = 'list of text'\nsql = 'select key from tramline_writes order by key'",
    );
    fixture.execute_action("book", json!({ "id": 2, "name": "Bo" })).await;
    let backdate_sql = "update tramline_writes set made_at = datetime('now', '-91 days');
        insert into tramline_writes values ('recent', 'book', '1', datetime('now', '-89 days'))";
    rusqlite::Connection::open(fixture.directory.path().join("data/clinic.db"))
        .unwrap()
        .execute_batch(backdate_sql)
        .unwrap();
    let call = ActionCall { key: Some("new".into()), ..fixture.build_call("book", json!({ "id": 3, "name": "Cy" })) };
    assert_eq!(format_outcome(fixture.client.execute(&call).await), "3");
    assert_eq!(fixture.execute_action("keys", json!({})).await, r#"["new","recent"]"#);
}

#[tokio::test]
async fn validation_uses_database_or_seed_and_creates_no_file() {
    let extra_catalog = "[read.x]\nreturns = 'text'\nsql = '''\nselect names, name\nfrom slots'''\n\
        [read.y]\nreturns = 'text'\nsql = 'with x as (select 1) delete from log returning 1'";
    let fixture = build_clinic_fixture(extra_catalog);
    let validate =
        || match validate_actions(fixture.catalog.actions.values().map(|action| &**action), fixture.directory.path()) {
            Ok(errors) => errors.iter().map(|error| format!("{}: {}", error.action_name, error.reason)).collect(),
            Err(error) => vec![error.to_string()],
        };
    let expected = ["x: no such column: names", "y: a read cannot change the database"];
    assert_eq!(validate(), expected);
    assert!(!fixture.directory.path().join("data").exists());

    fixture.execute_action("log", json!({})).await;
    fs::write(fixture.directory.path().join("seed.sql"), "create tabel slots").unwrap();
    assert_eq!(validate(), expected);
    fs::remove_dir_all(fixture.directory.path().join("data")).unwrap();
    assert!(matches!(&validate()[..], [message] if message.contains("made from seed.sql: line 1")), "{:?}", validate());
}

#[tokio::test]
async fn database_url_from_the_environment_creates_no_file() {
    let catalog = "[database]\npath = '${URL}'\nseed = 'seed.sql'\n[read.one]\nreturns = 'number'\nsql = 'select 1'";
    let fixture = ActionFixture::new(catalog, "postgres://ana:s3cret@db.example/shop");
    fs::write(fixture.directory.path().join("seed.sql"), SEED).unwrap();
    let outcome = fixture.client.execute(&fixture.build_call("one", json!({}))).await;
    let ActionOutcome::Failed { reason, .. } = outcome else { panic!("expected a failure, got {outcome:?}") };
    assert!(reason.contains("is a URL") && !reason.contains("s3cret"), "{reason}");
    assert_eq!(fs::read_dir(fixture.directory.path()).unwrap().count(), 1);
}
