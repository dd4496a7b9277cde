//! Prints the latency of the console's most frequent requests on a large workspace and a full store.

use std::time::{Duration, Instant};

use serde_json::json;

use super::{expect_success, save_draft};
use crate::support::{redis::TestRedis, workspace::TestWorkspace};

/// A Lua script that copies one conversation under new ids, each one millisecond older than the previous.
const COPY_SCRIPT: &str = "
local id = ARGV[1]
local from = 'tl:{' .. id:sub(1, 1) .. '}:'
local score = redis.call('ZSCORE', from .. 'i:recent', id)
for n = 1, 100000 do
  local new = redis.sha1hex(n):sub(1, 32)
  local to = 'tl:{' .. new:sub(1, 1) .. '}:'
  for _, part in ipairs({'c:', 'l:'}) do redis.call('COPY', from .. part .. id, to .. part .. new) end
  redis.call('ZADD', to .. 'i:recent', score - n, new)
end
return string.format('%d', score - 99000)";

fn measure_latency(label: &str, iteration_count: usize, mut request: impl FnMut()) {
    let mut measure_once = |_| {
        let started_at = Instant::now();
        request();
        started_at.elapsed()
    };
    let mut durations: Vec<Duration> = (0..iteration_count).map(&mut measure_once).collect();
    durations.sort();
    println!("{label}: median {:.1?}, slowest {:.1?}", durations[iteration_count / 2], durations[iteration_count - 1]);
}

#[test]
#[ignore = "a benchmark"]
fn benchmark_1000_procedures_and_100000_conversations() {
    let redis = TestRedis::start(&["appendonly no"]);
    let workspace = TestWorkspace::new().with_store(&redis.get_url());
    let source = workspace.read_file("procedures/refund.md") + "5. /call contact -> @email\n";
    for n in 0..1000 {
        workspace.write_file(format!("procedures/p{n}.md"), &source.replace("\"refund\"", &format!("\"topic {n}\"")));
    }
    let server = workspace.start_server();
    for text in ["refund", "Boston fern", "yes", "gift", "ada@example.com", "no"] {
        server.send_chat("first", text);
    }
    let id = expect_success(server.get("/v1/search"))["results"][0]["conversation"]["id"].clone();
    let deep_cursor: String = redis.run_command(&["EVAL", COPY_SCRIPT, "0", id.as_str().unwrap()]);

    let get = |path: &str| drop(expect_success(server.get(path)));
    let check = || drop(expect_success(server.post("/v1/procedures/p1/check", json!({ "source": source, "line": 8 }))));
    measure_latency("the first check after a publish", 1, check);
    measure_latency("a check", 51, check);
    measure_latency("the list of procedures", 5, || get("/v1/procedures"));
    measure_latency("the first page of conversations", 11, || get("/v1/search"));
    measure_latency("a page 99,000 down", 11, || get(&format!("/v1/search?cursor={deep_cursor}-0")));
    measure_latency("a scan of 500 for a word", 5, || get("/v1/search?q=nowhere"));
    measure_latency("the inbox's revision", 11, || get("/v1/inbox"));
    let revision = save_draft(&server, "contact", "Which", "What");
    let publish =
        || drop(expect_success(server.post("/v1/procedures/contact/publish", json!({ "revision": revision }))));
    measure_latency("publishing what 1,000 procedures call", 1, publish);
}
