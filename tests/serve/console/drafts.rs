//! Saving and checking drafts, and editing phrasings.

use serde_json::{Value, json};

use super::{expect_success, get_last_replies, pluck_field, save_draft, send_as_staff};
use crate::support::{
    assert_contains,
    mock_server::{MODEL_PATH, MockResponse},
    workspace::TestWorkspace,
};

#[test]
fn stale_revision_is_rejected_with_conflict() {
    let workspace = TestWorkspace::new();
    let server = workspace.start_server();
    let replica = workspace.start_server();
    let original = expect_success(replica.get("/v1/procedures/refund"));
    let revision = save_draft(&server, "refund", "Which order?", "Which one?");

    let stale_request = json!({ "source": "1. \"Mine.\"", "revision": original["revision"] });
    let conflict = send_as_staff(&replica, "PUT", "/v1/procedures/refund/draft", stale_request);
    assert_eq!(conflict.status, 409);
    assert_eq!(conflict.json["current"]["revision"], revision);
    assert_contains(&conflict.json["current"]["source"], "Which one?");
    let discard_draft = |revision: &Value| {
        send_as_staff(
            &replica,
            "DELETE",
            &format!("/v1/procedures/refund/draft?revision={}", revision.as_str().unwrap()),
            Value::Null,
        )
        .status
    };
    assert_eq!(discard_draft(&original["revision"]), 409);
    assert_eq!(server.post("/v1/procedures/refund/publish", json!({ "revision": original["revision"] })).status, 409);
    assert_contains(get_last_replies(&server, &["refund"]), "Which order?");
    assert_eq!(discard_draft(&revision), 204);
    assert_eq!(expect_success(server.get("/v1/procedures/refund")), original);
}

#[test]
fn draft_behind_file_change_requires_replace_flag() {
    let workspace = TestWorkspace::new();
    let revision = save_draft(&workspace.start_server(), "refund", "Which order?", "Which one?");
    workspace.replace_in_file("procedures/refund.md", "Refunded as", "Paid back as");
    let server = workspace.start_server();
    let conflict = server.post("/v1/procedures/refund/publish", json!({ "revision": revision }));
    assert_eq!(conflict.status, 409);
    assert_eq!(conflict.json["current"]["is_behind"], true);
    expect_success(server.post("/v1/procedures/refund/publish", json!({ "revision": revision, "replace": true })));
    assert_contains(get_last_replies(&server, &["refund"]), "Which one?");
}

#[test]
fn new_procedure_requires_valid_file_name() {
    let workspace = TestWorkspace::new();
    let server = workspace.start_server();
    for name in ["", "../up", "a/b", ".hidden", "a.md", "nul", "COM1", "Refund", &"n".repeat(61)] {
        assert_eq!(server.post("/v1/procedures", json!({ "name": name })).status, 400, "{name}");
    }
    assert_eq!(
        expect_success(server.post("/v1/procedures", json!({ "name": "Change address" })))["name"],
        "change_address"
    );
    assert_eq!(server.post("/v1/procedures", json!({ "name": "change-address" })).status, 400);
    assert_eq!(expect_success(server.post("/v1/procedures/change_address/check", json!({})))["problems"], json!([]));
    let procedures = expect_success(server.get("/v1/procedures"));
    let created_procedure =
        procedures.as_array().unwrap().iter().find(|procedure| procedure["name"] == "change_address").unwrap();
    assert_eq!(created_procedure["title"], "Change address");
    assert_eq!(created_procedure["live"], Value::Null);
    assert!(created_procedure["draft"].is_object());
}

#[test]
fn check_returns_utf16_fix_offsets_and_variables_in_scope() {
    let workspace = TestWorkspace::new();
    let server = workspace.start_server();
    let source =
        "1. /read orders for @customer.phone -> @orders\n2. \"🌿🌿 @ordrs.count\"\n3. /call contcat -> @email\n";
    let check_result = expect_success(server.post("/v1/procedures/gift/check", json!({ "source": source, "line": 2 })));
    assert_eq!(pluck_field(&check_result["variables"], "name"), json!(["customer", "today", "now", "orders"]));
    assert_contains(&check_result["variables"][3]["fields"], r#"{"path":"[1].total","type":"money"}"#);

    let mut utf16_units: Vec<u16> = source.encode_utf16().collect();
    for fix in pluck_field(&check_result["problems"], "fix").as_array().unwrap().iter().rev() {
        let [from, to] = ["from", "to"].map(|field| fix[field].as_u64().unwrap() as usize);
        utf16_units.splice(from..to, fix["insert"].as_str().unwrap().encode_utf16());
    }
    let fixed_result = expect_success(
        server.post("/v1/procedures/gift/check", json!({ "source": String::from_utf16(&utf16_units).unwrap() })),
    );
    assert_eq!(fixed_result["problems"], json!([]));
    assert_eq!(pluck_field(&fixed_result["outline"]["steps"], "model_calls"), json!([[], [], ["dispatch", "intake"]]));

    let palette = pluck_field(&expect_success(server.get("/v1/palette")), "snippet");
    assert_contains(&palette, "/write refund for @${order} -> @${refund}");
    assert_contains(&palette, "/call contact -> @${email}");
}

#[test]
fn replacement_phrasing_must_preserve_invariants() {
    let workspace = TestWorkspace::new().with_model();
    workspace.write_file("procedures/hours.md", "Phrases: \"hours\"\n\n1. Tell them that we open at 9.\n");
    workspace
        .mock_server
        .set_handler(MODEL_PATH, |_| MockResponse::from_model_answer(json!({ "text": "We open at 9." })));
    let server = workspace.start_server();
    assert_contains(get_last_replies(&server, &["hours"]), "We open at 9.");
    assert_eq!(expect_success(server.get("/v1/phrasings?procedure=refund")), json!([]));
    let phrasings = expect_success(server.get("/v1/phrasings?procedure=hours"));
    let path = format!("/v1/phrasings/{}", phrasings[0]["key"].as_str().unwrap());
    assert_contains(send_as_staff(&server, "PUT", &path, json!({ "phrasing": "We open at 10." })).text, "figures");
    expect_success(send_as_staff(&server, "PUT", &path, json!({ "phrasing": "Doors open at 9." })));
    assert_contains(get_last_replies(&server, &["hours"]), "Doors open at 9.");
    assert_eq!(workspace.mock_server.list_model_calls("say").len(), 1);
}
