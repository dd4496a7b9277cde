//! `init`, and the tutorial that starts from it.

use std::fs;

use tempfile::TempDir;

use crate::support::{
    assert_contains,
    workspace::{TestWorkspace, get_repository_root},
};

fn init_workspace() -> TestWorkspace {
    let workspace = TestWorkspace::from_directory(TempDir::new().unwrap().path());
    workspace.run_cli_ok(&["init"]);
    workspace
}

#[test]
fn new_workspace_supports_check_test_chat_and_serve() {
    let workspace = init_workspace();
    assert_contains(workspace.run_cli_ok(&["check"]), "0 errors, 0 warnings");
    assert_contains(workspace.run_cli_ok(&["test", "--full-coverage"]), "4 passed");
    assert_contains(
        workspace.run_cli_with_stdin(&["chat"], "cancel my order\nlamp\nyes\n").stdout,
        "Done. $34.50 will be refunded.",
    );
    assert_contains(workspace.run_cli_ok(&["doctor"]), "2 whose SQL fits");
    assert_eq!(workspace.start_server().get("/healthz").status, 200);
    assert_contains(workspace.read_file(".gitignore"), ".tramline/");
}

#[test]
fn init_creates_directory_and_never_overwrites_files() {
    let workspace = init_workspace();
    workspace.write_file("tramline.toml", "# mine");
    assert_contains(workspace.run_cli(&["init", "."]).stderr, "tramline.toml exists already");
    assert_eq!(workspace.read_file("tramline.toml"), "# mine");
    workspace.write_file("a b/c/.gitignore", "mine");
    workspace.run_cli_ok(&["init", "a b/c"]);
    workspace.run_cli_ok(&["check", "--dir", "a b/c"]);
    assert_eq!(
        [workspace.read_file("a b/c/.gitignore"), workspace.read_file("a b/c/.tramline/.gitignore")],
        ["mine", "*\n"]
    );
}

#[test]
fn completions_include_commands() {
    assert_contains(TestWorkspace::new().run_cli_ok(&["completions", "bash"]), "doctor");
}

#[test]
fn tutorial_code_blocks_work() {
    let workspace = init_workspace();
    let tutorial = fs::read_to_string(get_repository_root().join("docs/tutorial.md")).unwrap();
    let extract_blocks = |language: &str| -> Vec<&str> {
        tutorial
            .split(&format!("```{language}\n"))
            .skip(1)
            .map(|remainder| remainder.split("```").next().unwrap())
            .collect()
    };
    let ([action], [procedure], [case]) =
        (&extract_blocks("toml")[..], &extract_blocks("procedure")[..], &extract_blocks("case")[..])
    else {
        panic!("the tutorial has a code block that this test does not cover");
    };
    workspace.append_to_file("procedures/actions.toml", action);
    workspace.write_file("procedures/delay.md", &procedure.replace("is shipped", "is shiped"));
    assert_contains(workspace.run_cli(&["check"]).stdout, extract_blocks("text")[0].lines().next().unwrap());
    workspace.write_file("procedures/delay.md", procedure);
    workspace.write_file("regression/delay.txt", case);
    assert_contains(workspace.run_cli_ok(&["check"]), "0 errors, 0 warnings");
    workspace.run_cli_ok(&["test", "--full-coverage"]);
    for chat in extract_blocks("chat") {
        drop(fs::remove_file(workspace.get_path(".tramline/shop.db")));
        let (input_lines, expected_lines): (Vec<&str>, Vec<&str>) =
            chat.lines().partition(|line| line.starts_with("> "));
        let stdout = workspace.run_cli_with_stdin(&["chat"], &input_lines.join("\n").replace("> ", "")).stdout;
        for line in &expected_lines {
            assert_contains(&stdout, line.split('…').next().unwrap());
        }
    }
}
