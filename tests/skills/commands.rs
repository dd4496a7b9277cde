//! Tests the skill CLI on the goodwill example, with no model and no server.

use serde_json::{Value, json};

use crate::support::{
    assert_contains, assert_not_contains,
    mock_server::{MODEL_PATH, MockResponse},
    workspace::{BINARY, TestWorkspace, get_repository_root},
};

const EPISODES: [&str; 3] = ["episodes/broken.json", "episodes/chipped.json", "episodes/late.json"];

fn copy_goodwill_example() -> TestWorkspace {
    let source_directory = get_repository_root().join("examples/goodwill");
    let workspace = TestWorkspace::from_directory(&source_directory);
    for file in EPISODES.into_iter().chain(["goodwill.json"]) {
        workspace.write_file(file, &std::fs::read_to_string(source_directory.join(file)).unwrap());
    }
    workspace
}

fn iter_code_blocks(fence: &'static str) -> impl Iterator<Item = &'static str> {
    include_str!("../../docs/skills.md").split(fence).skip(1).filter_map(|block| block.split("```").next())
}

#[test]
fn manual_walkthrough_ends_with_trusted_skill() {
    let workspace = copy_goodwill_example();
    let script = iter_code_blocks("```sh\n").next().unwrap().replace("cd examples/goodwill", "");
    let script = format!("set -e; tramline() {{ '{BINARY}' \"$@\"; }}\n{script}");
    let output = workspace.build_command("sh").args(["-c", &script]).output().unwrap();
    let stdout = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success(), "{stdout}{}", String::from_utf8_lossy(&output.stderr));
    assert_contains(&stdout, "If @order.status is \"delivered\", go to step 3.");
    assert_contains(&stdout, "goodwill: trusted, with 6 clean runs in a row");
    let database = rusqlite::Connection::open(workspace.get_path(".tramline/goodwill.db")).unwrap();
    assert_eq!(database.query_row("select count(*) from refunds", [], |row| row.get(0)), Ok(6));
}

#[test]
fn manual_procedure_compiles_without_diagnostics() {
    let workspace = copy_goodwill_example();
    assert_eq!(workspace.read_file("procedures/problem.md"), iter_code_blocks("```procedure\n").next().unwrap());
    assert_eq!(
        serde_json::from_str::<Value>(&workspace.run_cli_ok(&["check", "--json"])).unwrap()["diagnostics"],
        json!([])
    );
    assert_contains(workspace.read_file("procedures/actions.toml"), iter_code_blocks("```toml\n").next().unwrap());
}

#[test]
fn check_needs_no_store_or_env_and_lists_every_diagnostic() {
    let workspace = TestWorkspace::new();
    let run_check = |graph: &str| {
        workspace.write_file("graph.json", graph);
        let output =
            workspace.build_command(BINARY).env_clear().args(["skill", "check", "graph.json"]).output().unwrap();
        (output.status.code().unwrap(), String::from_utf8(output.stdout).unwrap())
    };
    let mut graph = crate::staff::build_goodwill_graph();
    assert_eq!(run_check(&graph.to_string()).0, 0);
    graph["entry"] = json!("c");
    graph["generation"] = json!(3);
    graph["nodes"]["c"]["next"] = json!("c");
    let (exit_code, diagnostics) = run_check(&graph.to_string());
    for expected in ["generation:", "cycle: node `c`", "unguarded-write: node `c`"] {
        assert_contains(&diagnostics, expected);
    }
    assert_eq!([exit_code, run_check("").0, run_check("[]").0, run_check("{}").0], [1; 4]);
    assert!(!workspace.get_path(".tramline").exists());
}

#[test]
fn export_omits_data_and_import_resets_to_learning() {
    let workspace = copy_goodwill_example();
    let learn_args =
        [&["skill", "learn", "--graph", "goodwill.json", "--by", "teacher", "--episodes"], &EPISODES[..]].concat();
    workspace.run_cli_ok(&learn_args);
    assert_contains(workspace.run_cli(&learn_args).stderr, "there is a skill called goodwill already");
    let run_output = workspace.run_cli_ok(&["skill", "run", "goodwill", "number=K-10", "reason=late"]);
    for _ in 0..2 {
        workspace.run_cli_ok(&["skill", "approve", &run_output[..16]]);
    }
    let pending_run_output = workspace.run_cli_ok(&["skill", "run", "goodwill", "number=K-1", "reason=late"]);
    assert_contains(workspace.run_cli_ok(&["skill", "list"]), "with 1 clean run");

    let exported = workspace.run_cli_ok(&["skill", "export", "goodwill"]);
    let package: Value = serde_json::from_str(&exported).unwrap();
    assert_eq!(Vec::from_iter(package.as_object().unwrap().keys()), ["graph", "hash", "tools", "description"]);
    for data in ["K-", "Teapot", "spout", "teacher"] {
        assert_not_contains(&exported, data);
    }

    workspace.write_file("changed.json", &exported.replace("Refund {{", "Pay {{"));
    let rejected_output = workspace.run_cli(&["skill", "import", "changed.json"]);
    assert_eq!(rejected_output.exit_code, 1);
    assert!(rejected_output.stdout.starts_with("wrong-hash"));
    workspace.write_file("exported.json", &exported);
    workspace.run_cli_ok(&["skill", "check", "exported.json"]);
    workspace.run_cli_ok(&["skill", "import", "exported.json"]);
    assert_contains(
        workspace.run_cli_ok(&["skill", "list", "--store", ".tramline/store.db"]),
        "learning, with 0 clean runs",
    );
    assert_contains(workspace.run_cli_ok(&["skill", "approve", &pending_run_output[..16]]), "the skill was retired");

    workspace.replace_in_file("procedures/actions.toml", "destructive = false", "");
    assert_contains(workspace.run_cli(&["skill", "export", "goodwill"]).stderr, "unguarded-write: node `chase`");
    assert_eq!(workspace.run_cli(&["skill", "import", "exported.json"]).exit_code, 1);
}

#[test]
fn rejected_model_graph_is_printed_and_not_repaired() {
    let workspace = copy_goodwill_example().with_model();
    let node =
        json!({ "id": "a", "kind": "action", "tool": "order", "args": { "number": "K-31" }, "bind": "b", "next": "a" });
    workspace.mock_server.set_handler(MODEL_PATH, move |_| {
        MockResponse::from_model_answer(json!({ "inputs": [], "entry": "a", "nodes": [node] }))
    });
    let output = workspace.run_cli(&[&["skill", "learn", "goodwill", "--episodes"], &EPISODES[..]].concat());
    for part in ["bad-argument", "cycle", "The model proposed this"] {
        assert_contains(&output.stdout, part);
    }
    assert_eq!(output.exit_code, 1);
    assert_eq!(workspace.mock_server.list_requests(MODEL_PATH).len(), 1);
    assert_contains(workspace.run_cli_ok(&["skill", "list"]), "There are no skills");
}

#[test]
fn cli_actions_become_learnable_episode() {
    let workspace = TestWorkspace::new();
    workspace.start_server().request_handoff("ada");
    let listing = workspace.run_cli_ok(&["act"]);
    let order = format!("order={}", crate::staff::build_order(1));
    let conversation = &listing[..32];
    assert_contains(workspace.run_cli_ok(&["act", conversation, "refund", &order]), "R-1");
    assert_contains(workspace.run_cli(&["act", conversation, "refund", &order]).stderr, "has been made already");
    assert_eq!(workspace.run_cli_ok(&["skill", "episodes"]), format!("{conversation}  refund\n"));
    workspace.write_file("graph.json", &crate::staff::build_goodwill_graph().to_string());
    assert_contains(
        workspace.run_cli_ok(&["skill", "learn", "--graph", "graph.json", "--conversations", conversation]),
        "Kept.",
    );
}
