//! Tests what each gate rejects and accepts, against the goodwill example's catalog.

use std::{collections::BTreeSet, sync::LazyLock};

use serde_json::{Value, json};
use tramline_skills::{Episode, GateResult, SkillGates};
use tramline_types::trace::skill::SkillDiagnosticCode::{self, *};
use tramline_workspace::Workspace;

use crate::support::workspace::get_repository_root;

static WORKSPACE: LazyLock<Workspace> =
    LazyLock::new(|| Workspace::load(&get_repository_root().join("examples/goodwill")).unwrap());

fn build_gates() -> SkillGates<'static> {
    SkillGates { catalog: &WORKSPACE.compiled.catalog, business: &WORKSPACE.settings.business }
}

fn load_example(file: &str) -> Value {
    tramline_skills::parse_json(&std::fs::read_to_string(WORKSPACE.directory.join(file)).unwrap()).unwrap()
}

fn load_episodes(names: &[&str]) -> Vec<Episode> {
    names.iter().flat_map(|name| Episode::parse_list(load_example(&format!("episodes/{name}.json"))).unwrap()).collect()
}

/// Returns the example's graph with `edits` applied. Each key is a path such as `nodes/ask/next`.
fn build_edited_graph(edits: Value) -> Value {
    let mut graph = load_example("goodwill.json");
    for (path, value) in edits.as_object().unwrap() {
        let mut target = &mut graph;
        for key in path.split('/') {
            target = match key.parse::<usize>() {
                Ok(index) => &mut target[index],
                Err(_) => &mut target[key],
            };
        }
        *target = value.clone();
    }
    graph
}

fn list_error_codes(result: &GateResult) -> Vec<SkillDiagnosticCode> {
    result.iter_errors().map(|diagnostic| diagnostic.code).collect()
}

#[test]
fn each_invalid_graph_is_rejected_with_its_code() {
    let build_lookup_node = |argument: &str| {
        json!({
            "kind": "action",
            "tool": "order",
            "args": { "number": argument },
            "bind": "order",
            "next": "refund",
        })
    };
    let build_text_guard =
        |next: &str| json!({ "kind": "guard", "question": "Why?", "type": "text", "bind": "said", "next": next });
    let cases: Vec<(Value, &[SkillDiagnosticCode])> = vec![
        (json!({}), &[]),
        (json!({ "max_model_calls": 0, "max_steps": 9, "description": "Ours" }), &[]),
        (json!({ "nodes/chase/next": "chase" }), &[Cycle]),
        (json!({ "nodes/refund/next": "find" }), &[Cycle]),
        (json!({ "nodes/island": { "kind": "guard", "question": "?", "next": "island" } }), &[Cycle]),
        (json!({ "entry": "nowhere" }), &[MissingEntry]),
        (json!({ "entry": null }), &[MissingEntry]),
        (json!({ "nodes/chase/next": "nowhere" }), &[MissingTarget]),
        (json!({ "nodes/agreed/arms/1/goto": null }), &[MissingTarget]),
        (json!({ "nodes/chase/tool": "wire_money" }), &[UnwiredTool]),
        (json!({ "nodes/done/kind": "llm" }), &[UnknownNode]),
        (json!({ "nodes/refund/args/reason": "late" }), &[BadArgument]),
        (json!({ "nodes/refund/args/reason": "x {{reason}}" }), &[BadArgument]),
        (json!({ "nodes/refund/args/reason": "{{reason}}{{number}}" }), &[BadArgument]),
        (json!({ "nodes/refund/args/reason": ["{{reason}}"] }), &[BadArgument]),
        (json!({ "nodes/refund/args/reason": "{{nothing}}" }), &[BadArgument]),
        (json!({ "nodes/refund/args/reason": "{{receipt.id}}" }), &[BadArgument]),
        (json!({ "nodes/refund/args": { "order": "{{order}}" } }), &[MissingArgument]),
        (json!({ "nodes/refund/args/order": "{{reason}}" }), &[WrongType]),
        (json!({ "inputs/pin": "secret" }), &[Secret]),
        (json!({ "counters": {} }), &[Budget]),
        (json!({ "nodes/find/counters": { "calls": 2 } }), &[Budget]),
        (json!({ "max_model_calls": 1 }), &[Budget]),
        (json!({ "generation": 2 }), &[Generation]),
        (json!({ "generation": "1" }), &[Generation]),
        (json!({ "nodes/ask/wen": { "op": "always" } }), &[Malformed]),
        (json!({ "nodes/agreed/arms/0/when/right": false }), &[WriteAfterNo]),
        (json!({ "nodes/arrived/arms/1/when/right": "{{reason}}" }), &[ReferenceOnRight]),
        (
            json!({
                "nodes/arrived/arms/1/when": { "op": "not", "of": { "op": "in", "left": "number", "right": ["{{reason}}"] } },
            }),
            &[ReferenceOnRight],
        ),
        (json!({ "nodes/arrived/arms/2/goto": "refund" }), &[UnguardedWrite]),
        (json!({ "nodes/ask/when": { "op": "gt", "left": "order.total", "right": 50 } }), &[UnguardedWrite]),
        (json!({ "nodes/refund/args/reason": "{{ok}}" }), &[TaintedArgument]),
        (
            json!({
                "nodes/agreed/arms/0/goto": "why",
                "nodes/why": build_text_guard("again"),
                "nodes/again": build_lookup_node("{{said}}"),
            }),
            &[TaintedArgument],
        ),
        (
            json!({
                "nodes/agreed/arms/0/goto": "why",
                "nodes/why": build_text_guard("again"),
                "nodes/again": build_lookup_node("{{number}}"),
            }),
            &[],
        ),
        (
            json!({
                "generation": 0,
                "counters": 1,
                "nodes/chase/next": "chase",
                "nodes/find/args/number": 7,
                "nodes/arrived/arms/2/goto": "refund",
            }),
            &[Budget, Generation, BadArgument, Cycle, UnguardedWrite],
        ),
    ];
    for (edits, expected) in cases {
        let result = build_gates().validate_all(&build_edited_graph(edits.clone()), &[]);
        assert_eq!(list_error_codes(&result), expected, "{edits}: {:?}", result.diagnostics);
    }
}

#[test]
fn any_value_at_any_path_produces_gate_result() {
    fn collect_pointers(json: &Value, pointer: String, pointers: &mut Vec<String>) {
        match json {
            Value::Object(fields) => {
                for (key, child) in fields {
                    collect_pointers(child, format!("{pointer}/{key}"), pointers);
                }
            }
            Value::Array(items) => {
                for (index, child) in items.iter().enumerate() {
                    collect_pointers(child, format!("{pointer}/{index}"), pointers);
                }
            }
            _ => {}
        }
        pointers.push(pointer);
    }
    let graph = load_example("goodwill.json");
    let episodes = load_episodes(&["broken", "chipped", "late"]);
    let mut pointers = Vec::new();
    collect_pointers(&graph, String::new(), &mut pointers);
    let replacements =
        json!([null, true, -1, 1e300, "", "{{", "{{é[99999999999999999999]}}", "find", [], [[]], {}, { "op": 1 }]);
    for pointer in &pointers {
        for replacement in replacements.as_array().unwrap() {
            let mut graph = graph.clone();
            *graph.pointer_mut(pointer).unwrap() = replacement.clone();
            let result = build_gates().validate_all(&graph, &episodes);
            assert!(result.validated.is_some() || !result.has_passed_all_gates(), "{pointer} = {replacement}");
        }
    }
}

#[test]
fn rejects_ambiguous_json() {
    assert!(tramline_skills::parse_json("\u{feff}{\"a\": 1}\r\n").is_ok());
    assert!(
        tramline_skills::parse_json(r#"{"nodes": {"a": 1, "a": 2}}"#)
            .unwrap_err()
            .message
            .contains("duplicate key `a`")
    );
    assert!(tramline_skills::parse_json("{“a”: 1}").unwrap_err().message.contains("straight quotation marks"));
    assert_eq!(tramline_skills::parse_json(&"[".repeat(100_000)).unwrap_err().code, Malformed);
}

#[test]
fn valid_graph_gets_budget_and_order_independent_hash() {
    let validated = build_gates().validate_all(&load_example("goodwill.json"), &[]).validated.unwrap();
    let budget_limits =
        ["max_steps", "max_duration_seconds", "max_model_calls"].map(|key| validated.graph[key].clone());
    assert_eq!(budget_limits, [6, 90, 0]);
    let mut sorted = validated.graph.clone();
    sorted.sort_all_objects();
    assert_eq!(validated.hash, tramline_types::graph::Version::from_canonical_json(&sorted.to_string()));
    assert_eq!(build_gates().validate_all(&sorted, &[]).validated.unwrap().hash, validated.hash);
}

#[test]
fn graph_must_reproduce_episodes_using_only_their_tools() {
    let all_episodes = load_episodes(&["broken", "chipped", "late"]);
    let validate_edits = |edits, episodes: &[Episode]| {
        list_error_codes(&build_gates().validate_all(&build_edited_graph(edits), episodes))
    };
    assert_eq!(validate_edits(json!({}), &all_episodes), []);
    assert_eq!(validate_edits(json!({}), &all_episodes[..2]), [UngrantedTool]);
    assert_eq!(validate_edits(json!({ "nodes/arrived/arms/1/goto": "done" }), &all_episodes), [NotReproduced]);
    assert_eq!(validate_edits(json!({ "nodes/refund/next": "chase" }), &all_episodes), [NotReproduced; 2]);
    assert_eq!(
        validate_edits(json!({ "nodes/refund/args/reason": "{{order.item}}" }), &all_episodes),
        [NotReproduced; 2]
    );
    assert_eq!(validate_edits(json!({ "nodes/ask/question": "Refund K-31?" }), &all_episodes), [EpisodeData]);
}

#[test]
fn conditions_are_total() {
    let always = json!({ "op": "always" });
    let build_condition = |op: &str, left: &str, right: Value| json!({ "op": op, "left": left, "right": right });
    let cases = [
        (build_condition("eq", "order.item", json!("Teapot")), true),
        (build_condition("ne", "order.status", json!("delivered")), true),
        (build_condition("lt", "order.total", json!(32.5)), false),
        (build_condition("lte", "order.total", json!(32.5)), true),
        (build_condition("gt", "order.total", json!(32)), true),
        (build_condition("gte", "order.total", json!(33)), false),
        (build_condition("in", "order.status", json!(["lost", "shipped"])), true),
        (build_condition("in", "order.total", json!(7)), false),
        (build_condition("contains", "order.item", json!("pot")), true),
        (build_condition("gt", "order.item", json!(3)), false),
        (build_condition("ne", "order.colour", json!("red")), false),
        (build_condition("ne", "unbound", json!(1)), false),
        (build_condition("ne", "later.id", json!("R-1")), false),
        (build_condition("matches", "order.item", json!("Teapot")), false),
        (json!({ "op": "exists", "left": "order.id" }), true),
        (json!({ "op": "exists", "left": "later" }), false),
        (json!({ "op": "all", "operands": [] }), true),
        (json!({ "op": "any", "operands": [] }), false),
        (json!({ "op": "any", "operands": [{ "op": "maybe" }, always] }), true),
        (json!({ "op": "not", "operands": [build_condition("eq", "unbound", json!(1))] }), true),
        (json!({ "op": "not", "operands": [] }), false),
        (json!({ "op": "not", "operands": [{ "op": "maybe" }, { "op": "maybe" }] }), false),
    ];
    // The late order's episode calls `chase`, so it is reproduced exactly when the arm that leads to `chase` holds.
    for (condition, is_true) in cases {
        let graph = build_edited_graph(json!({
            "nodes/arrived/arms": [{ "when": condition, "goto": "chase" }, { "when": always, "goto": "done" }],
            "nodes/refund": { "kind": "guard", "question": "?", "type": "receipt", "bind": "later", "next": "done" },
        }));
        let expected: &[SkillDiagnosticCode] = if is_true { &[] } else { &[NotReproduced] };
        assert_eq!(
            list_error_codes(&build_gates().validate_all(&graph, &load_episodes(&["late"]))),
            expected,
            "{condition}"
        );
    }
}

#[test]
fn blast_radius_gate_matches_exhaustive_path_walk() {
    /// Adds to `violations` the violations on every path from `node_id`.
    fn walk_paths(
        nodes: &Value,
        node_id: &Value,
        mut tainted: BTreeSet<String>,
        mut is_guarded: bool,
        violations: &mut BTreeSet<String>,
    ) {
        let id = node_id.as_str().unwrap();
        let node = &nodes[node_id.as_str().unwrap()];
        let is_tainted = |arg: &Value| tainted.contains(&arg.as_str().unwrap()[2..4]);
        let has_tainted_argument = node["args"].as_object().is_some_and(|args| args.values().any(is_tainted));
        if node["tool"] == "refund" {
            if has_tainted_argument {
                violations.insert(format!("{id} TaintedArgument"));
            }
            if !is_guarded {
                violations.insert(format!("{id} UnguardedWrite"));
            }
        }
        is_guarded |= node["kind"] == "guard" && node["when"].is_null();
        if let Some(binding) = node["bind"].as_str() {
            if has_tainted_argument || node["kind"] == "guard" {
                tainted.insert(binding.to_owned());
            } else {
                tainted.remove(binding);
            }
        }
        let arms = node["arms"].as_array().into_iter().flatten().map(|arm| &arm["goto"]);
        for next in arms.chain(node.get("next")) {
            walk_paths(nodes, next, tainted.clone(), is_guarded, violations);
        }
    }
    let mut rng = fastrand::Rng::with_seed(7);
    let mut pass_count = 0;
    for _ in 0..500 {
        let mut nodes = json!({ "n9": { "kind": "terminal" } });
        for index in 0..9 {
            let [next, branch_target] =
                [1, 9].map(|max_distance| format!("n{}", rng.usize(index + 1..=9.min(index + max_distance))));
            let [text, order] = ["t", "o"].map(|kind| format!("{kind}{}", rng.u8(0..2)));
            let exists_condition = json!({ "op": "exists", "left": "t0" });
            let format_reference = |name: &str| format!("{{{{{name}}}}}");
            let guard = json!({
                "kind": "guard",
                "when": rng.bool().then_some(&exists_condition),
                "question": "?",
                "type": "text",
                "bind": text,
                "next": next,
            });
            nodes[format!("n{index}")] = match rng.u8(0..5) {
                0 | 1 => guard,
                2 => {
                    json!({
                        "kind": "action",
                        "tool": "order",
                        "args": { "number": format_reference(&text) },
                        "bind": order,
                        "next": next,
                    })
                }
                3 => {
                    json!({
                        "kind": "branch",
                        "arms": [{ "when": exists_condition, "goto": branch_target }, { "goto": next }],
                    })
                }
                _ => {
                    json!({
                        "kind": "action",
                        "tool": "refund",
                        "args": { "order": format_reference(&order), "reason": "{{t2}}" },
                        "next": "n9",
                    })
                }
            };
        }
        let mut expected = BTreeSet::new();
        walk_paths(&nodes, &json!("n0"), BTreeSet::new(), false, &mut expected);
        let inputs = json!({ "t0": "text", "t1": "text", "t2": "text", "o0": "order", "o1": "order" });
        let result = build_gates().validate_all(
            &json!({ "generation": 1, "name": "x", "inputs": inputs, "entry": "n0", "nodes": nodes }),
            &[],
        );
        let actual: BTreeSet<_> = result
            .iter_errors()
            .map(|diagnostic| format!("{} {:?}", diagnostic.node.as_ref().unwrap(), diagnostic.code))
            .collect();
        assert_eq!(actual, expected, "{nodes}");
        pass_count += usize::from(actual.is_empty());
    }
    assert!(
        (50..450).contains(&pass_count),
        "{pass_count} of 500 passed, so passing or failing graphs are undersampled"
    );
}
