//! Tests the embedded store with `kill -9`, a file that cannot grow, a second process and a file that is not a store.

use std::{
    io::{BufRead, BufReader, Lines},
    os::unix::fs::PermissionsExt,
    process::{Child, ChildStdout, Command, Stdio},
};

use futures_util::future::join_all;
use tempfile::TempDir;
use tramline_store::{CommitRequest, LeaseAction, RetentionOptions, Store, StoreError};

use crate::fixtures::*;

fn create_temp_path() -> (TempDir, String) {
    let directory = TempDir::new().unwrap();
    let path = format!("{}/data/store.db", directory.path().display());
    (directory, path)
}

fn make_text(number: usize) -> String {
    format!("<{number}>").repeat(200)
}

#[tokio::test]
#[ignore = "the second process of other tests"]
async fn run_turns_until_killed() {
    let Ok(path) = std::env::var("TEST_STORE_PATH") else { return };
    let store = &open_store(&path).await;
    store.put("probe", "key", "value").await.unwrap();
    let first_number: usize = std::env::var("TEST_FIRST_NUMBER").unwrap().parse().unwrap();
    join_all((0..8).map(async |task_index| {
        for number in (first_number + task_index..first_number + 100_000).step_by(8) {
            match run_turn(store, number, &make_text(number), 0).await {
                Ok(()) => println!("\nsaved {number}"),
                Err(error) => println!("\nrejected {} {error}", store.get("probe", "key").await.unwrap().unwrap()),
            }
        }
    }))
    .await;
}

/// Another process that runs turns on the same file.
struct ConcurrentProcess {
    process: Child,
    lines: Lines<BufReader<ChildStdout>>,
    saved_numbers: Vec<usize>,
}

impl ConcurrentProcess {
    fn start(path: &str, first_number: usize) -> Self {
        // With the signal ignored, a write past the file size limit fails as one to a full disk does.
        let mut process = Command::new("sh")
            .args(["-c", "trap '' XFSZ; exec \"$0\" run_turns_until_killed --ignored --nocapture"])
            .arg(std::env::current_exe().unwrap())
            .envs([("TEST_STORE_PATH", path), ("TEST_FIRST_NUMBER", &first_number.to_string())])
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        Self { lines: BufReader::new(process.stdout.take().unwrap()).lines(), process, saved_numbers: Vec::new() }
    }

    fn wait_for_lines(&mut self, prefix: &str, mut remaining_count: usize) {
        while remaining_count > 0 {
            let line = self.lines.next().expect("the other process runs").unwrap();
            if let Some(number) = line.strip_prefix("saved ") {
                self.saved_numbers.push(number.parse().unwrap());
            }
            if line.starts_with(prefix) {
                remaining_count -= 1;
            }
        }
    }

    async fn kill_and_verify(mut self, path: &str) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
        let remaining_lines = self.lines.by_ref().map(Result::unwrap);
        self.saved_numbers
            .extend(remaining_lines.filter_map(|line| line.strip_prefix("saved ")?.parse::<usize>().ok()));
        let store = open_store(path).await;
        for number in &self.saved_numbers {
            assert_eq!(load_state(&store, *number).await, Some(make_text(*number)));
        }
        for id in store.list_conversations(None, usize::MAX).await.unwrap().0 {
            let snapshot = store.load_snapshot(&id).await.unwrap().unwrap();
            let log = store.read_log(&id, 9).await.unwrap();
            assert_eq!(
                (snapshot.inbox.len() + log.len(), snapshot.state.as_ref()),
                (1, log.first()),
                "a commit was partially applied"
            );
        }
        let db = rusqlite::Connection::open(path).unwrap();
        assert_eq!(db.query_row("PRAGMA integrity_check", [], |row| row.get::<_, String>(0)).unwrap(), "ok");
    }
}

impl Drop for ConcurrentProcess {
    fn drop(&mut self) {
        drop(self.process.kill());
        drop(self.process.wait());
    }
}

#[tokio::test]
async fn acknowledged_commits_survive_sigkill() {
    let (_directory, path) = create_temp_path();
    for round in 0..4 {
        let mut other_process = ConcurrentProcess::start(&path, round * 100_000);
        other_process.wait_for_lines("saved", 20 + round * 7);
        other_process.kill_and_verify(&path).await;
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn file_size_limit_rejects_writes_serves_reads_and_recovers() {
    let (_directory, path) = create_temp_path();
    let mut other_process = ConcurrentProcess::start(&path, 0);
    let pid = other_process.process.id().to_string();
    let set_limit = |size| assert!(Command::new("prlimit").args(["--pid", &pid, size]).status().unwrap().success());
    other_process.wait_for_lines("saved", 10);
    set_limit("--fsize=100000:");
    other_process.wait_for_lines("rejected value", 20);
    set_limit("--fsize=unlimited:");
    other_process.wait_for_lines("saved", 20);
    other_process.kill_and_verify(&path).await;
}

#[tokio::test]
async fn two_processes_create_and_share_one_file() {
    let (_directory, path) = create_temp_path();
    let mut other_process = ConcurrentProcess::start(&path, 1_000);
    let store = open_store(&path).await;
    for number in 0..20 {
        other_process.wait_for_lines("saved", 1);
        run_turn(&store, number, &make_text(number), 0).await.unwrap();
        assert!(load_state(&store, other_process.saved_numbers[number]).await.is_some());
    }
    store.erase(&make_id(3), &[]).await.unwrap();
    other_process.kill_and_verify(&path).await;
}

#[tokio::test]
async fn erased_text_is_purged_and_files_are_private() {
    let (directory, path) = create_temp_path();
    let store = &open_store(&path).await;
    let mut rng = fastrand::Rng::with_seed(1);
    for round in 0..6 {
        let texts: Vec<_> = (0..60).map(|number| format!("<{number}>{round}").repeat(rng.usize(1..900))).collect();
        join_all(texts.iter().enumerate().map(async |(number, text)| run_turn(store, number, text, 0).await.unwrap()))
            .await;
    }
    let list_files = || std::fs::read_dir(directory.path().join("data")).unwrap().map(|file| file.unwrap().path());
    let read_contents = || list_files().map(|file| String::from_utf8_lossy(&std::fs::read(file).unwrap()).into_owned());
    for number in (0..60).step_by(12) {
        store.erase(&make_id(number), &[]).await.unwrap();
        assert!(read_contents().all(|bytes| !bytes.contains(&format!("<{number}>"))));
    }
    assert!(read_contents().any(|bytes| bytes.contains("<1>")));
    assert!(list_files().all(|file| file.metadata().unwrap().permissions().mode() & 0o077 == 0));
}

#[tokio::test]
async fn deleted_conversation_leaves_no_rows_after_log_expiry() {
    let (_directory, path) = create_temp_path();
    let store = open_store(&path).await;
    accept_entries(&store, 1, &["a"], 1, 0).await;
    let log = to_strings(&["x"]);
    let responses = [("a".into(), "y".into())];
    let lease_action = LeaseAction::Delete { or_renew_until: make_timestamp(5) };
    apply_commit(
        &store,
        1,
        CommitRequest {
            state: Some("s"),
            consumed_count: 1,
            log: &log,
            responses: &responses,
            lease_action,
            ..make_renew_request(1, 0)
        },
    )
    .await;
    list_due(&store, 90 * DAY_SECONDS).await;
    let db = rusqlite::Connection::open(&path).unwrap();
    for table in ["conversations", "states", "inbox", "marks", "answers", "log"] {
        assert_eq!(db.query_row(&format!("SELECT count(*) FROM {table}"), [], |row| row.get(0)), Ok(0), "{table}");
    }
}

#[tokio::test]
async fn rejects_newer_format_foreign_file_and_directory_without_changes() {
    let get_open_error = async |path: &str| Store::open(path, RetentionOptions::default()).await.unwrap_err();
    let (directory, path) = create_temp_path();
    open_store(&path).await;
    rusqlite::Connection::open(&path).unwrap().pragma_update(None, "user_version", 2).unwrap();
    assert_eq!(get_open_error(&path).await, StoreError::NewerFormat(2));

    let [foreign_database, text_file] = ["shop.db", "notes.txt"].map(|name| directory.path().join(name));
    rusqlite::Connection::open(&foreign_database).unwrap().execute_batch("CREATE TABLE orders (id)").unwrap();
    std::fs::write(&text_file, "not a database\n".repeat(50)).unwrap();
    for file in [foreign_database, text_file] {
        let original_bytes = std::fs::read(&file).unwrap();
        assert!(get_open_error(file.to_str().unwrap()).await.to_string().contains("not a Tramline store"));
        assert_eq!(std::fs::read(&file).unwrap(), original_bytes);
    }
    assert!(get_open_error(directory.path().to_str().unwrap()).await.to_string().contains("folder"));
}

#[tokio::test]
async fn column_that_is_not_utf8_is_corruption() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("store.db");
    let store = open_store(path.to_str().unwrap()).await;
    run_turn(&store, 1, "hello", 0).await.unwrap();
    let connection = rusqlite::Connection::open(&path).unwrap();
    connection.execute("UPDATE states SET state = CAST(x'ff' AS TEXT)", []).unwrap();
    assert_eq!(run_turn(&store, 1, "again", 1).await, Err(StoreError::Corrupt));
}

#[tokio::test]
async fn mistyped_address_creates_no_file() {
    let directory = tempfile::tempdir().unwrap();
    let addresses =
        ["cache:6379", "cache:6379/0", ":s3cret@cache", "redis//cache:6379", "redis:/cache", "a:1,b:2", ":memory:"];
    for address in addresses {
        let path = directory.path().join(address);
        let error = Store::open(path.to_str().unwrap(), Default::default()).await.unwrap_err().to_string();
        assert!(error.contains("redis://HOST") && !error.contains("s3cret"), "{address}: {error}");
    }
    assert_eq!(std::fs::read_dir(directory.path()).unwrap().count(), 0);
}

#[cfg(unix)]
#[tokio::test]
async fn existing_file_named_like_an_address_still_opens() {
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("cache:6379"), "").unwrap();
    for name in ["cache:6379", "backup-10:30.db"] {
        let store = open_store(directory.path().join(name).to_str().unwrap()).await;
        run_turn(&store, 1, "hello", 0).await.unwrap();
    }
}
