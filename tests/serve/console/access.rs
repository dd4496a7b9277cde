//! Authentication, rights, sessions and the audit log.

use std::{
    collections::BTreeSet,
    io::{BufRead, BufReader},
    process::Stdio,
};

use serde_json::{Value, json};

use super::{expect_success, pluck_field, send_as_staff, send_with_token};
use crate::support::{
    assert_contains, assert_not_contains,
    server::{ApiClient, TestResponse},
    workspace::{BINARY, CHAT_TOKEN, TestWorkspace},
};

const PASSWORD: &str = "a long enough password";

fn send_from_browser(client: &ApiClient, cookie: &str, method: &str, path: &str, body: Value) -> TestResponse {
    client.send_request(method, path, &[("cookie", cookie), ("x-requested-with", "test")], &body.to_string())
}

fn redeem_link(client: &ApiClient, link: &str, name: &str, password: &str) -> TestResponse {
    let token = link.trim().split_once("/console/#/welcome?token=").unwrap().1;
    send_from_browser(client, "", "POST", "/v1/welcome", json!({ "token": token, "name": name, "password": password }))
}

fn sign_in(client: &ApiClient, name: &str, password: &str) -> TestResponse {
    send_from_browser(client, "", "POST", "/v1/sign-in", json!({ "name": name, "password": password }))
}

#[track_caller]
fn get_session_cookie(response: &TestResponse) -> String {
    assert_eq!(response.status, 200, "{response:?}");
    response.headers["set-cookie"].to_str().unwrap().split(';').next().unwrap().to_owned()
}

struct ApiOperation {
    method: String,
    /// The path, with each parameter replaced by its name.
    path: String,
    definition: Value,
}

fn list_operations(client: &ApiClient) -> Vec<ApiOperation> {
    let document = expect_success(client.send_request("GET", "/openapi.json", &[], ""));
    let mut operations = Vec::new();
    for (path, methods) in document["paths"].as_object().unwrap() {
        for (method, definition) in methods.as_object().unwrap() {
            operations.push(ApiOperation {
                method: method.to_uppercase(),
                path: path.replace(['{', '}'], ""),
                definition: definition.clone(),
            });
        }
    }
    operations
}

#[test]
fn routes_require_authentication_and_chat_token_is_limited_to_chat() {
    let workspace = TestWorkspace::new();
    let server = workspace.start_server();
    let mut public_paths = BTreeSet::new();
    let operations = list_operations(&server);
    assert!(operations.len() > 40);
    for ApiOperation { method, path, .. } in operations {
        let anonymous_status = server.send_request(&method, &path, &[("x-requested-with", "test")], "{}").status;
        if anonymous_status != 401 {
            public_paths.insert(path);
            continue;
        }
        assert_eq!(
            send_from_browser(&server, "tramline_session=none", &method, &path, json!({})).status,
            401,
            "{method} {path}"
        );
        let chat_token_status = send_with_token(&server, CHAT_TOKEN, &method, &path, json!({})).status;
        assert_eq!(chat_token_status != 401, path.starts_with("/v1/chat"), "{method} {path}");
    }
    assert_eq!(Vec::from_iter(public_paths), ["/v1/sign-in", "/v1/welcome", "/v1/welcome/inspect"]);
}

#[test]
fn each_right_authorizes_only_its_routes() {
    let workspace = TestWorkspace::new();
    let server = workspace.start_server();
    let create_token = |name: &str, rights: Value| {
        expect_success(server.post("/v1/tokens", json!({ "name": name, "rights": rights })))["token"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    let token_without_rights = create_token("nobody", json!([]));
    let mut allowed = Vec::new();
    for ApiOperation { method, path, definition } in list_operations(&server) {
        let is_protected = definition.get("security").is_none();
        if is_protected && send_with_token(&server, &token_without_rights, &method, &path, json!({})).status != 403 {
            allowed.push(format!("{method} {path}"));
        }
    }
    let expected_allowed = [
        "GET /v1/insight",
        "GET /v1/insight/name",
        "GET /v1/me",
        "PUT /v1/me/password",
        "GET /v1/procedures",
        "POST /v1/sign-out",
        "POST /v1/skill-checks",
        "GET /v1/skills",
        "GET /v1/skills/name",
        "GET /v1/skills/name/export",
        "GET /v1/tools",
    ];
    assert_eq!(allowed, expected_allowed);

    let routes = [
        ("edit", "PUT", "/v1/procedures/none/draft"),
        ("publish", "POST", "/v1/procedures/none/publish"),
        ("staff", "GET", "/v1/search"),
        ("manage", "GET", "/v1/users"),
    ];
    for (granted_right, ..) in routes {
        let secret = create_token(granted_right, json!([granted_right]));
        for (required_right, method, path) in routes {
            assert_eq!(
                send_with_token(&server, &secret, method, path, json!({})).status != 403,
                granted_right == required_right,
                "{granted_right} {path}"
            );
        }
    }
    expect_success(send_as_staff(&server, "DELETE", "/v1/tokens/nobody", Value::Null));
    assert_eq!(send_with_token(&server, &token_without_rights, "GET", "/v1/me", Value::Null).status, 401);
}

#[test]
fn openapi_operation_ids_are_unique_and_references_resolve() {
    let workspace = TestWorkspace::new();
    let server = workspace.start_server();
    let ids: Vec<String> =
        list_operations(&server).iter().map(|operation| operation.definition["operationId"].to_string()).collect();
    assert_eq!(BTreeSet::from_iter(&ids).len(), ids.len());
    let document = server.get("/openapi.json");
    for reference in document.text.split("#/components/schemas/").skip(1) {
        let name = reference.split('"').next().unwrap();
        assert!(document.json["components"]["schemas"].get(name).is_some(), "{name}");
    }
}

#[test]
fn startup_prints_single_use_first_user_link() {
    let workspace = TestWorkspace::new();
    let read_startup_line = || {
        let mut command = workspace.build_command(BINARY);
        let mut process = command
            .args(["serve", "--listen", "127.0.0.1:0"])
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let line = BufReader::new(process.stdout.take().unwrap()).lines().nth(1).unwrap().unwrap();
        process.kill().unwrap();
        process.wait().unwrap();
        line
    };
    let first_link = read_startup_line();
    let second_link = read_startup_line();
    assert_contains(&first_link, "http://127.0.0.1:");
    let server = workspace.start_server();
    assert_contains(redeem_link(&server, &first_link, "Ada", "short").text, "from 10 to");
    let response = redeem_link(&server, &first_link, "Ada", PASSWORD);
    assert_contains(response.headers["set-cookie"].to_str().unwrap(), "HttpOnly; SameSite=Strict");
    let current_user = send_from_browser(&server, &get_session_cookie(&response), "GET", "/v1/me", Value::Null);
    assert_eq!(current_user.json["rights"], json!(["edit", "publish", "staff", "manage"]));
    assert_contains(current_user.headers["content-security-policy"].to_str().unwrap(), "frame-ancestors 'none'");

    assert_eq!(
        [&first_link, &second_link].map(|link| redeem_link(&server, link, "Other", PASSWORD).status),
        [410, 410]
    );
    assert_not_contains(read_startup_line(), "token=");
    assert_eq!(send_as_staff(&server, "DELETE", "/v1/users/ada", Value::Null).status, 409);
}

#[test]
fn session_requires_csrf_header_and_ends_on_password_change() {
    let workspace = TestWorkspace::new();
    let server = workspace.start_server();
    let replica = workspace.start_server();
    let link = workspace.run_cli_ok(&["user", "add", "Ada", "--rights", "edit,staff"]);
    let session = get_session_cookie(&redeem_link(&server, &link, "", PASSWORD));
    assert_eq!(redeem_link(&server, &link, "", PASSWORD).status, 410);
    let body = json!({ "name": "returns" });
    assert_eq!(replica.send_request("POST", "/v1/procedures", &[("cookie", &session)], &body.to_string()).status, 403);
    expect_success(send_from_browser(&replica, &session, "POST", "/v1/procedures", body));

    let new_session = get_session_cookie(&redeem_link(
        &server,
        &workspace.run_cli_ok(&["user", "link", "ada"]),
        "",
        "another long password",
    ));
    assert_eq!(send_from_browser(&replica, &session, "GET", "/v1/me", Value::Null).status, 401);
    assert_eq!(sign_in(&replica, "Ada", PASSWORD).status, 401);
    expect_success(send_from_browser(&replica, &new_session, "POST", "/v1/sign-out", json!({})));
    assert_eq!(send_from_browser(&server, &new_session, "GET", "/v1/me", Value::Null).status, 401);
}

#[test]
fn sign_in_is_rate_limited_across_replicas_until_link_is_redeemed() {
    let workspace = TestWorkspace::new();
    let replicas = [workspace.start_server(), workspace.start_server()];
    get_session_cookie(&redeem_link(&replicas[0], &workspace.run_cli_ok(&["user", "link"]), "Ada", PASSWORD));
    for name in ["Ada", "Nobody"] {
        for attempt in 0..10 {
            assert_eq!(sign_in(&replicas[attempt % 2], name, "mistyped").status, 401);
        }
        assert_eq!(sign_in(&replicas[0], name, PASSWORD).status, 429);
    }
    get_session_cookie(&redeem_link(&replicas[0], &workspace.run_cli_ok(&["user", "link", "Ada"]), "", PASSWORD));
    get_session_cookie(&sign_in(&replicas[1], " ada ", PASSWORD));
}

#[test]
fn staff_commands_are_attributed_to_principal_and_no_secret_is_stored() {
    let workspace = TestWorkspace::new();
    let mut server = workspace.start_server();
    let link = workspace.run_cli_ok(&["user", "link"]);
    let session = get_session_cookie(&redeem_link(&server, &link, "Ada", PASSWORD));
    let token = workspace.run_cli_ok(&["token", "add", "helpdesk", "--rights", "staff"]);
    request_handoff(&server);
    let path = format!("/v1/conversations/{}", server.wait_for_queued("handed_off")["id"].as_str().unwrap());
    expect_success(send_from_browser(
        &server,
        &session,
        "POST",
        &format!("{path}/claim"),
        json!({ "by": "someone else" }),
    ));
    assert_eq!(server.wait_for_queued("handed_off")["handoff"]["claimed_by"], "Ada");
    expect_success(send_with_token(&server, token.trim(), "POST", &format!("{path}/release"), Value::Null));

    let first_page = expect_success(server.get("/v1/audit?limit=2"));
    assert_eq!(pluck_field(&first_page["entries"], "by"), json!(["token:helpdesk", "Ada"]));
    let second_page = expect_success(server.get(&format!("/v1/audit?before={}", first_page["next"])));
    assert_eq!(pluck_field(&second_page["entries"], "number"), json!([3, 2, 1]));
    assert_eq!(second_page["next"], Value::Null);

    server.stop();
    let files = std::fs::read_dir(workspace.get_path(".tramline")).unwrap();
    let stored: Vec<u8> = files.flat_map(|file| std::fs::read(file.unwrap().path()).unwrap()).collect();
    let stored = format!("{}{}", String::from_utf8_lossy(&stored), server.read_log());
    assert!(stored.contains("$argon2id$"));
    for secret in [PASSWORD, &token, &session, &link] {
        assert!(!stored.contains(secret.trim().rsplit('=').next().unwrap()));
    }
}

fn request_handoff(client: &ApiClient) {
    assert_eq!(client.send_chat("customer", "talk to a person")["status"], "handed_off");
}
