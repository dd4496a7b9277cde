//! Conversations with the example workspaces, against their real databases.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    path::{Path, PathBuf},
    process::{Child, ChildStdout, Command, Stdio},
};

use rusqlite::Connection;
use tempfile::TempDir;

const TRAMLINE: &str = env!("CARGO_BIN_EXE_tramline");

fn get_example_path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("examples").join(name)
}

/// A `tramline chat` process in a temporary copy of an example.
struct ChatProcess {
    child: Child,
    replies: BufReader<ChildStdout>,
    database_path: PathBuf,
    _directory: TempDir,
}

impl ChatProcess {
    fn start(name: &str) -> Self {
        let source_directory = get_example_path(name);
        let directory = TempDir::new().unwrap();
        fs::create_dir(directory.path().join("procedures")).unwrap();
        let procedures = fs::read_dir(source_directory.join("procedures")).unwrap().map(|entry| entry.unwrap().path());
        for file in procedures.chain([source_directory.join("tramline.toml")]) {
            fs::copy(&file, directory.path().join(file.strip_prefix(&source_directory).unwrap())).unwrap();
        }
        let mut command = Command::new(TRAMLINE);
        command.args(["chat", "--dir"]).arg(directory.path()).env_remove("TRAMLINE_MODEL");
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let replies = BufReader::new(child.stdout.take().unwrap());
        Self {
            child,
            replies,
            database_path: directory.path().join(format!(".tramline/{name}.db")),
            _directory: directory,
        }
    }

    /// Sends each of `lines` in order, and asserts that the reply to the last contains `expected`.
    #[track_caller]
    fn send_and_expect(&mut self, lines: &[&str], expected: &str) {
        let mut transcript = String::new();
        let mut reply = String::new();
        for line in lines {
            writeln!(self.child.stdin.as_ref().unwrap(), "{line}").unwrap();
            reply.clear();
            while self.replies.read_line(&mut reply).unwrap() > 1 {}
            transcript += &format!("> {line}\n{reply}");
        }
        assert!(reply.contains(expected), "expected {expected:?} at the end of\n{transcript}");
    }

    fn update_row(&self, sql: &str) {
        assert_eq!(Connection::open(&self.database_path).unwrap().execute(sql, []).unwrap(), 1);
    }

    fn query_text(&self, sql: &str) -> String {
        Connection::open(&self.database_path).unwrap().query_row(sql, [], |row| row.get(0)).unwrap()
    }
}

impl Drop for ChatProcess {
    fn drop(&mut self) {
        drop(self.child.wait());
    }
}

#[test]
fn retail_adjusts_payments_on_pending_orders() {
    let mut chat = ChatProcess::start("retail");
    chat.send_and_expect(
        &["cancel my order", "shopper@mail.example", "W102", "by mistake", "yes"],
        "$15.00 is already back",
    );
    chat.send_and_expect(&["gift card balance"], "has $40.00 on it");
    chat.send_and_expect(&["use a different card", "W101", "PayPal", "yes"], "$90.00 will be back on your Visa");
    chat.send_and_expect(&["redirect my order", "W101", "9 Pier Road 04102", "yes"], "will go to 9 Pier Road");
    chat.send_and_expect(&["change an item", "W101", "kettle", "steel", "no", "gift card", "yes"], "is updated");
    chat.send_and_expect(&["gift card balance"], "has $5.00 on it");
    chat.send_and_expect(&["cancel my order", "W101"], "its items were changed");
    let order_query =
        "select total || ' ' || (paid_with ->> 'id') || ' ' || address from order_details where id = 'W101'";
    assert_eq!(chat.query_text(order_query), "12500 M-3 9 Pier Road 04102");
}

#[test]
fn retail_accepts_one_return_or_exchange_per_order() {
    let settlement_query = "select status || ' ' || to_settle || ' ' || settle_with from orders where id = 'W104'";
    let mut chat = ChatProcess::start("retail");
    chat.send_and_expect(
        &["exchange", "I don't know", "sample", "shopper", "04101", "W104", "t-shirt", "red", "no"],
        "$5.00 back",
    );
    chat.send_and_expect(&["Visa", "yes"], "exchange is requested");
    assert_eq!(chat.query_text(settlement_query), "exchange_requested -500 M-1");
    assert_eq!(chat.query_text("select group_concat(replacement) from items where coming_back"), "V-13");
    chat.send_and_expect(&["return", "W104"], "is being exchanged");

    let mut chat = ChatProcess::start("retail");
    chat.send_and_expect(
        &["return", "shopper@mail.example", "W104", "kettle and t-shirt", "PayPal", "yes"],
        "return is requested",
    );
    assert_eq!(chat.query_text(settlement_query), "return_requested -6000 M-3");
    chat.send_and_expect(&["I have moved", "9 Pier Road", "04102", "yes", "my account"], "Address: 9 Pier Road 04102");
    chat.send_and_expect(&["what is in stock", "desk lamp"], "white: out of stock");
}

#[test]
fn clinic_keeps_appointment_if_slot_is_taken_before_confirmation() {
    let mut chat = ChatProcess::start("clinic");
    chat.send_and_expect(&["reschedule", "2468"], "Which day");
    // The seeded appointment is at 9:00, so 15:00 is free on every weekday.
    let day = chat.query_text("select min(date(starts)) from slots where starts > date('now', '+3 days')");
    let build_slot_query = |time: &str| format!("(select id from slots where starts = '{day} {time}')");
    chat.send_and_expect(&[&day, "15:00"], "Cancel Check-up");
    chat.update_row(&format!("insert into appointments (patient, slot) values ('P-2', {})", build_slot_query("15:00")));
    chat.send_and_expect(&["yes"], "someone has just taken that time");
    let appointments_query = "select group_concat(reference || ' ' || time(starts)) from diary where patient = 'P-1'";
    assert_eq!(chat.query_text(appointments_query), "A-1 09:00:00");
    chat.send_and_expect(&[&day, "11:30", "yes"], "Moved");
    assert_eq!(chat.query_text(appointments_query), "A-3 11:30:00");
}

#[test]
fn restaurant_basket_survives_change_and_sold_out_dish() {
    let mut chat = ChatProcess::start("restaurant");
    chat.send_and_expect(&["order food", "2 fish pies", "3 lemonades", "1 apple crumble", "no", "collect"], "€45.50");
    chat.send_and_expect(&["change", "1", "beef stew"], "€46.50");
    chat.update_row("update dishes set sold_out = 1 where name = 'Lemonade'");
    chat.send_and_expect(&["yes"], "Lemonade has just sold out");
    chat.send_and_expect(&["check out", "collect", "yes"], "K-1");
    let lines_query = "select group_concat(quantity || ' ' || name) from lines join dishes on dishes.id = dish";
    assert_eq!(chat.query_text(lines_query), "2 Beef stew,1 Apple crumble");
}
