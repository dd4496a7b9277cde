//! `tramline actions import`, and execution of the imported actions.

use std::fs;

use serde_json::json;

use crate::support::{
    assert_contains, assert_not_contains,
    mock_server::MockResponse,
    workspace::{CommandOutput, TestWorkspace, get_repository_root},
};

const CATALOG_PATH: &str = "procedures/actions.toml";

fn read_spec(file: &str) -> String {
    fs::read_to_string(get_repository_root().join("tests/fixtures/openapi").join(file)).unwrap()
}

fn run_import(workspace: &TestWorkspace, file: &str, options: &[&str]) -> CommandOutput {
    workspace.write_file(file, &read_spec(file));
    let output = workspace.run_cli(&[&["actions", "import", file], options].concat());
    assert_eq!(output.exit_code, 0, "{output:?}");
    assert_contains(workspace.run_cli_ok(&["check"]), "0 errors, 0 warnings");
    output
}

fn stub_response(workspace: &TestWorkspace, path: &str, body: serde_json::Value) {
    workspace.mock_server.set_handler(path, move |_| MockResponse::Respond(200, body.clone()));
}

#[test]
fn imported_actions_authenticate_unwrap_results_and_send_confirmed_payload() {
    let workspace = TestWorkspace::new();
    let url = workspace.mock_server.url.clone();
    assert_contains(
        run_import(&workspace, "hire.yaml", &[]).stdout,
        "VAN_HIRE_URL, which the description gives as https://eu.hire",
    );
    let mut workspace =
        workspace.with_env("VAN_HIRE_URL", &url).with_env("VAN_HIRE_TOKEN_URL", &format!("{url}/token"));
    for name in ["CLIENT_ID", "CLIENT_SECRET", "KEY", "TOKEN"] {
        workspace = workspace.with_env(&format!("VAN_HIRE_{name}"), &name.to_lowercase());
    }
    let van = json!({ "id": "V 1", "name": "Tipper", "dayRate": 70, "type": "no", "servicedOn": null });
    stub_response(&workspace, "/token", json!({ "access_token": "fresh" }));
    stub_response(&workspace, "/vans", json!({ "data": [van], "total": 1 }));
    stub_response(&workspace, "/vans/V%201", van);
    stub_response(&workspace, "/bookings", json!({ "booking": { "id": "B-7" } }));
    workspace.write_file(
        "procedures/hire.md",
        "Phrases: \"hire\"\n\n1. /read list_vans for 2030-05-06 -> @vans\n2. \"Which?\" /ask pick @van from @vans\n\
         3. /read get_van for @van.id -> @same\n4. /set @driver to a book_van_driver_input with full_name: \"Ada\"\n\
         5. /write book_van for @van.id, @driver -> @booking\n6. \"Booked @booking.id at @same.day_rate.\"\n",
    );
    let output = workspace.run_cli_with_stdin(&["chat"], "hire\nTipper\nyes\n");
    assert_contains(format!("{output:?}"), "van id: V 1\\ndriver: Ada");
    assert_contains(output.stdout, "Booked B-7 at 70.");

    let get_first_request = |path| workspace.mock_server.list_requests(path).remove(0);
    assert_eq!(get_first_request("/token").get_header("authorization"), "Basic Y2xpZW50X2lkOmNsaWVudF9zZWNyZXQ=");
    assert_eq!(get_first_request("/vans").uri.query(), Some("fromDay=2030-05-06"));
    assert_eq!(get_first_request("/vans").get_header("authorization"), "Bearer fresh");
    assert_eq!(get_first_request("/vans/V%201").get_header("x-api-key"), "key");
    assert_eq!(get_first_request("/bookings").get_header("authorization"), "Bearer token");
    assert_eq!(get_first_request("/bookings").body, json!({ "vanId": "V 1", "driver": { "full-name": "Ada" } }));
}

#[test]
fn skipped_operations_and_fields_are_reported_with_reason() {
    let workspace = TestWorkspace::new();
    let stderr = run_import(&workspace, "hire.yaml", &[]).stderr;
    for skipped in [
        "scrap_van: it is deprecated",
        "get_vans_van_id_photo: no JSON answer",
        "put_photo: its body is neither JSON nor a plain form",
        "list_depots: common.yaml#/Depots is in another file",
        "search: a `get` sends no body",
    ] {
        assert_contains(&stderr, &format!("Skipped {skipped}"));
    }
    let catalog = workspace.read_file(CATALOG_PATH);
    for line in [
        "# Left out replaces: it contains itself.",
        "# Left out owner: it can be of several types.",
        "# Left out filter: it is an object outside a body.",
        "fields.type = \"one of on, no, tipper?\"",
        "# Left out note: it is optional.",
        "errors.conflict = 409",
        "scope = \"vans bookings\"",
    ] {
        assert_contains(&catalog, line);
    }
    for injected in ["${STAFF_TOKEN}", "\n[write.other]"] {
        assert_not_contains(&catalog, injected);
    }
}

#[test]
fn swagger_import_preserves_existing_entries_with_same_names() {
    let workspace = TestWorkspace::new();
    let original_catalog = workspace.read_file(CATALOG_PATH);
    let url = workspace.mock_server.url.clone();
    let output = run_import(&workspace, "parcels.json", &["--prefix", "post"]);
    assert_contains(output.stderr, "Skipped orders: the catalog already has");
    assert_contains(output.stdout, "POST_URL, which the description gives as https://parcels.example/api");
    assert_contains(
        workspace.read_file(CATALOG_PATH).strip_prefix(&original_catalog).unwrap(),
        "form.stars = \"{stars}\"",
    );

    let workspace = workspace.with_env("POST_URL", &url).with_env("POST_USERNAME", "a").with_env("POST_PASSWORD", "b");
    stub_response(&workspace, "/orders/7", json!({ "depot": "Leeds" }));
    workspace.write_file(
        "procedures/move.md",
        "Phrases: \"move\"\n\n1. /write redirect for 7, \"Mill Lane\" -> @moved\n2. \"At @moved.depot.\"",
    );
    let stdout = workspace.run_cli_with_stdin(&["chat"], "move\nyes\n").stdout;
    for expected in ["Redirect the parcel?\nid: 7\nstreet: Mill Lane", "At Leeds."] {
        assert_contains(&stdout, expected);
    }
    let request = workspace.mock_server.list_requests("/orders/7").remove(0);
    assert_eq!(request.get_header("authorization"), "Basic YTpi");
    assert_eq!(request.body, json!({ "street": "Mill Lane" }));
}

#[test]
fn reimport_keeps_edits_and_reuses_types() {
    let workspace = TestWorkspace::new();
    run_import(&workspace, "hire.yaml", &["--only", "Fleet"]);
    workspace.replace_in_file(CATALOG_PATH, "type = \"number\"", "type = \"money\"");
    let edited = format!("\u{feff}{}", workspace.read_file(CATALOG_PATH).trim_end().replace('\n', "\r\n"));
    workspace.write_file(CATALOG_PATH, &edited);
    assert_contains(run_import(&workspace, "hire.yaml", &["--only", "getVan", "--print"]).stdout, "returns = \"van\"");
    assert_contains(run_import(&workspace, "hire.yaml", &["--only", "list_vans"]).stderr, "Nothing was added.");
    assert_eq!(workspace.read_file(CATALOG_PATH), edited);
    run_import(&workspace, "hire.yaml", &["--only", "/vans,scrapVan"]);
    let added = workspace.read_file(CATALOG_PATH).strip_prefix(&edited).unwrap().to_owned();
    assert_contains(&added, "[write.scrap_van]\r\n");
    assert_not_contains(added, "[types.");
}

#[test]
fn invalid_spec_or_filter_leaves_catalog_unchanged() {
    let workspace = TestWorkspace::new();
    let original_catalog = workspace.read_file(CATALOG_PATH);
    let cases = [
        ("a.json", "{ \"openapi\": ".to_owned(), "not valid JSON"),
        ("a.json", "[".repeat(100_000), "not valid JSON"),
        ("a.yaml", "openapi: [".into(), "not valid YAML"),
        ("a.yaml", "name: shop".into(), "not an API description"),
        (
            "a.yaml",
            format!("\u{feff}{}", read_spec("hire.yaml").replace('\n', "\r\n")),
            "no operation has the id, tag or path lorries",
        ),
    ];
    for (file, text, message) in cases {
        workspace.write_file(file, &text);
        let output = workspace.run_cli(&["actions", "import", file, "--only", "fleet,lorries"]);
        assert_eq!(output.exit_code, 1, "{output:?}");
        assert_contains(output.stderr, message);
    }
    assert_contains(
        workspace.run_cli(&["actions", "import", "none.yaml"]).stderr,
        "none.yaml: this file cannot be read",
    );
    assert_eq!(workspace.read_file(CATALOG_PATH), original_catalog);
}
