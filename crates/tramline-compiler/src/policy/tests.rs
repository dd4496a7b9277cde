//! Tests of rules and policies through the compiler's entry point.

use crate::{CompileOutput, SourceFile, compile};

const CATALOG: &str = include_str!("../../../tramline-engine/src/interpreter/policy/tests/actions.toml");
const RULES: &str = include_str!("../../../tramline-engine/src/interpreter/policy/tests/rules.txt");

/// Compiles `main.md`, then each further document that follows a line such as `=== adult`.
fn compile_with_rules(extra_actions: &str, main: &str) -> CompileOutput {
    let catalog = SourceFile { path: "actions.toml".into(), text: format!("{extra_actions}\n{CATALOG}") };
    let documents: Vec<SourceFile> = (format!("main\n{main}{RULES}").split("\n=== "))
        .filter_map(|part| part.split_once('\n'))
        .map(|(name, text)| SourceFile { path: format!("{name}.md"), text: text.into() })
        .collect();
    compile(Some(&catalog), &documents)
}

fn build_read_with_policy(name: &str, policy: &str) -> String {
    format!(
        "[read.{name}]\npolicy = \"{policy}\"\ninputs = {{ user = \"text\" }}\nreturns = \"yes/no\"\n\
         get = \"https://bank.example/{{user}}\"\n"
    )
}

fn build_rule(name: &str, steps: &str) -> String {
    format!("\n=== {name}\nRule: So.\nRefusal: \"No.\"\nNeeds: @user (text)\n{steps}")
}

fn format_main_frames(output: &CompileOutput) -> String {
    assert_eq!(output.diagnostics, []);
    let frames = output.procedures["main"].graph.format_frames();
    frames.iter().flat_map(|frame| frame.text.lines().map(str::trim)).collect::<Vec<_>>().join("; ")
}

#[test]
fn manual_examples_compile_without_diagnostics() {
    let manual = include_str!("../../../../docs/policies.md");
    let find_blocks = |fence: &'static str| manual.split(fence).skip(1).filter_map(|block| block.split("```").next());
    let catalog = SourceFile { path: "actions.toml".into(), text: find_blocks("```toml\n").collect() };
    let documents: Vec<SourceFile> = (find_blocks("```procedure ").filter_map(|block| block.split_once('\n')))
        .map(|(name, text)| SourceFile { path: format!("{name}.md"), text: text.into() })
        .collect();
    let output = compile(Some(&catalog), &documents);
    assert_eq!(output.diagnostics, []);
    assert_eq!(output.procedures.len(), 6);
}

#[test]
fn gates_are_hoisted_transitively_and_checked_once() {
    let rich_rule = build_rule("rich", "1. /read vault for @user -> @full\n2. /verify @full");
    let main = format!("Needs: @who (text)\n1. /require rich for @who and enough for @who, 5{rich_rule}");
    assert_eq!(
        format_main_frames(&compile_with_rules(&build_read_with_policy("vault", "enough for @user, 1000"), &main)),
        "Main; Needs: @who (text); 1.  require:; all of:; the last, once the others hold:; \
         the last, once the others hold:; logged_in with user: @who; enough with amount: 1000, user: @who; \
         rich with user: @who; enough with amount: 5, user: @who; end"
    );
}

#[test]
fn gate_is_checked_in_each_alternative() {
    let text = format_main_frames(&compile_with_rules("", "1. /require enough for \"a\", 1 or enough for \"a\", 2"));
    assert_eq!(text.matches("logged_in").count(), 2, "{text}");
}

#[test]
fn conditional_read_is_not_hoisted() {
    let steps = "1. If @user is \"guest\":\n     /holds\n2. /read balance for @user -> @b\n   /verify @b is over 0";
    let text = format_main_frames(&compile_with_rules(
        "",
        &format!("1. /require maybe for \"a\"{}", build_rule("maybe", steps)),
    ));
    assert!(!text.contains("logged_in"), "{text}");
}

#[test]
fn large_group_gets_its_own_frame() {
    let build_group = |count: usize| (0..count).map(|n| format!("on for \"{n}\"")).collect::<Vec<_>>().join(" or ");
    let output = compile_with_rules("", &format!("1. /require ({}) and ({})", build_group(6), build_group(7)));
    let frames = output.procedures["main"].graph.format_frames();
    let counts: Vec<_> =
        frames.iter().map(|frame| (frame.name.as_str(), frame.text.matches("on with").count())).collect();
    assert_eq!(counts, [("main", 6), ("main.group1", 7)]);
}

#[test]
fn policy_rule_change_changes_dependent_procedure_version() {
    let compile_version = |user: &str| {
        let main =
            format!("1. /read vault for \"a\"{}", build_rule("known", &format!("1. /verify @user is \"{user}\"")));
        compile_with_rules(&build_read_with_policy("vault", "known for @user"), &main).procedures["main"]
            .version
            .clone()
    };
    assert_ne!(compile_version("a"), compile_version("b"));
}

#[test]
fn standalone_compilation_matches_workspace_compilation() {
    let text = "1. /require adult or enough for \"a\", 1\n2. /write pay for \"a\", 1";
    let output = compile_with_rules("", text);
    let standalone = output.compile_standalone(&SourceFile { path: "main.md".into(), text: text.into() }).unwrap();
    assert_eq!(standalone.version, output.procedures["main"].version);
}

#[test]
fn circular_policy_is_reported_and_dependents_do_not_compile() {
    let main =
        format!("1. /read vault for \"a\"{}", build_rule("rich", "1. /read vault for @user -> @x\n2. /verify @x"));
    let output = compile_with_rules(&build_read_with_policy("vault", "rich for @user"), &main);
    let first = &output.diagnostics[0];
    assert_eq!((first.code, first.file.as_str(), first.line, first.column), ("circular-policy", "actions.toml", 2, 11));
    assert!(first.message.ends_with("vault.policy -> rich -> vault.policy"), "{}", first.message);
    assert!(!output.procedures.contains_key("main"));
}

#[test]
fn policy_error_is_located_in_the_catalog() {
    for (policy, code, column) in [
        ("logged_in for @user and adlt", "unknown-rule", 35),
        (r#"on for \"x\" and logged_in for @usr"#, "unknown-variable", 42),
        ("enough for {user}", "missing-input", 11),
        ("adult or", "bad-command", 11),
        ("", "bad-command", 10),
    ] {
        let output = compile_with_rules(&build_read_with_policy("vault", policy), "1. /read vault for \"a\"");
        let actual: Vec<_> =
            output.diagnostics.iter().map(|diagnostic| (diagnostic.code, diagnostic.line, diagnostic.column)).collect();
        assert_eq!(actual, [(code, 2, column)], "{policy}");
        assert!(!output.procedures.contains_key("main"));
    }
}

#[test]
fn each_rule_misuse_produces_one_diagnostic() {
    let header = "Rule: So.\nRefusal: \"No.\"\nNeeds: @user (text), @day (date?)\n";
    let chain: String = (0..25)
        .map(|n| build_rule(&format!("r{n}"), &format!("1. /require r{} for @user\n2. /holds", n + 1)))
        .collect();
    for (text, code) in [
        ("1. /require adult and adult or adult".into(), "bad-command"),
        ("1. /require adult and adult, checking each".into(), "bad-command"),
        ("1. /require (adult".into(), "bad-command"),
        ("1. /require not adult".into(), "no-refusal"),
        ("1. /require enough for \"a\", \"b\"".into(), "wrong-type"),
        ("1. /require other\n=== other\n1. /end".into(), "wrong-command"),
        ("1. /call adult".into(), "wrong-command"),
        ("1. /verify 1 is 1".into(), "not-a-rule"),
        ("Model: none\n1. /require genuine for \"a\"".into(), "needs-model"),
        ("Refusal: \"No.\"\n1. /end".into(), "bad-header"),
        ("1. /write pay for \"a\", 1\n   and /write pay for \"a\", 2".into(), "write-group"),
        (format!("1. /require {}", ["adult"; 401].join(" and ")), "too-large"),
        (format!("1. /end{chain}{}", build_rule("r25", "1. /holds")), "nested-too-deep"),
        (format!("{header}When: asked\n1. /holds").replace("Needs", "> Needs"), "bad-header"),
        (format!("{header}1. If @user is \"a\":\n     /holds"), "no-verdict"),
        (format!("{header}1. /end"), "no-verdict"),
        (format!("{header}1. /set @user to \"b\"\n2. /holds"), "changed-input"),
        (format!("{header}1. /write pay for @user, 1\n2. /holds"), "write-in-rule"),
        (format!("{header}1. If @day is before @today:\n     /fails\n2. /holds"), "unchecked-optional"),
        ("Rule: So.\nRefusal: \"You have @b.\"\n1. /read balance for \"a\" -> @b\n2. /fails".into(), "leaks-evidence"),
        (format!("{header}1. /set @late to `day < today`\n2. /verify @late"), "unchecked-optional"),
        ("Rule: So.\n1. /fails".into(), "no-refusal"),
    ] {
        let output = compile_with_rules("", &text);
        let mut codes: Vec<&str> = output.diagnostics.iter().map(|diagnostic| diagnostic.code).collect();
        codes.dedup();
        assert_eq!(codes, [code], "{text}");
    }
}
