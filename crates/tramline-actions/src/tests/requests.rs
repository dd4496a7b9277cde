//! Tests the HTTP requests that actions send.

use futures_util::future::join_all;
use serde_json::json;

use super::{
    ActionFixture,
    mock_server::{MockActionResponse::Status, MockActionServer},
};
use crate::ActionHealth;

const FIND_CATALOG: &str = r#"
[read.find]
inputs = { id = "text", q = "text?", note = "text?" }
returns = "list of number"
get = "${URL}/things/{id}/parts?q={q}&all"
headers = { X-Note = "{note}" }
result = "data.parts"
"#;
const FIND_RESPONSE: &str = r#"{"data": {"parts": [1, "2"]}}"#;

#[tokio::test]
async fn values_are_encoded_and_not_expanded_as_env_variables() {
    let server = MockActionServer::start(&[Status(200, FIND_RESPONSE)]).await;
    let fixture = ActionFixture::new(FIND_CATALOG, &server.url);
    assert_eq!(fixture.execute_action("find", json!({ "id": "a/b?c#é", "q": "+1 &x=${TOKEN}" })).await, "[1,2]");
    fixture.execute_action("find", json!({ "id": "v1.2", "note": "hi" })).await;
    let requests = server.list_requests();
    let expected_request_line = "GET /api/things/a%2Fb%3Fc%23%C3%A9/parts?q=%2B1%20%26x%3D%24%7BTOKEN%7D&all HTTP";
    assert!(requests[0].starts_with(expected_request_line) && !requests[0].contains("x-note"), "{}", requests[0]);
    assert!(requests[1].starts_with("GET /api/things/v1.2/parts?all HTTP") && requests[1].contains("x-note: hi\r\n"));
}

#[tokio::test]
async fn rejects_path_traversal_and_header_injection() {
    let server = MockActionServer::start(&[Status(200, FIND_RESPONSE)]).await;
    let fixture = ActionFixture::new(FIND_CATALOG, &server.url);
    for id in ["", " ", ".", "..", "%2e%2E", "%252e", "a/../b", "..\\b", "..;x", "/", "a/"] {
        assert_eq!(fixture.execute_action("find", json!({ "id": id })).await, "failed", "{id}");
    }
    assert_eq!(fixture.execute_action("find", json!({ "id": "a", "note": "a\r\nx-admin: 1" })).await, "failed");
    assert_eq!(server.list_requests(), [""; 0]);
}

#[tokio::test]
async fn rejects_base_url_without_host() {
    let server = MockActionServer::start(&[Status(200, "1")]).await;
    let port = server.url.split([':', '/']).nth(4).unwrap();
    let catalog = format!("[read.a]\ninputs = {{ id = 'text' }}\nreturns = 'text'\nget = '${{URL}}/{{id}}:{port}/'");
    for base in ["http://", "http:", "http:///"] {
        assert_eq!(
            ActionFixture::new(&catalog, base).execute_action("a", json!({ "id": "127.0.0.1" })).await,
            "failed"
        );
    }
    assert_eq!(server.list_requests(), [""; 0]);
}

#[tokio::test]
async fn body_supports_types_list_mapping_and_minor_units() {
    let catalog = r#"
        [types.line]
        fields = { skuCode = "text", price = "money in cents" }
        [write.order]
        inputs = { lines = "list of line", total = "money", note = "text?" }
        put = "${URL}/orders"
        internal = true
        [write.order.body]
        pay = { amount = "{total}", cents = "{total in cents}", text = "{total as text}", says = "{total} due" }
        items = { for_each = "line in lines", send = { id = "{line.skuCode as number}", of = "{lines.count}" } }
        first = "{lines[1]}"
        note = "{note}"
        key = ["{idempotency_key}", true]
    "#;
    let json = r#"{"pay":{"amount":49.9,"cents":4990,"text":"49.90","says":"49.9 due"},"items":[{"id":7,"of":1}],"#;
    let json = format!(r#"{json}"first":{{"price":150,"skuCode":"7"}},"key":["key-1",true]}}"#);
    let form = "pay[amount]=49.9&pay[cents]=4990&pay[text]=49.90&pay[says]=49.9+due&items[0][id]=7&items[0][of]=1\
                &first[price]=150&first[skuCode]=7&key[0]=key-1&key[1]=true";
    let form = form.replace('[', "%5B").replace(']', "%5D");
    for (key, content_subtype, expected) in [("body", "json", json), ("form", "x-www-form-urlencoded", form)] {
        let server = MockActionServer::start(&[Status(200, "")]).await;
        let fixture = ActionFixture::new(&catalog.replace("body", key), &server.url);
        let build_inputs = |total| json!({ "lines": [{ "skuCode": "7", "price": 150 }], "total": total });
        assert_eq!(fixture.execute_action("order", build_inputs("49.90")).await, "null");
        assert_eq!(fixture.execute_action("order", build_inputs("0.001")).await, "failed");
        let [request] = &server.list_requests()[..] else { panic!("expected exactly one request") };
        assert!(
            request.starts_with("PUT /api/orders ")
                && request.contains(&format!("content-type: application/{content_subtype}"))
        );
        assert_eq!(request.split("\r\n\r\n").nth(1).unwrap(), expected);
    }
}

fn build_catalog_with_auth(auth: &str) -> String {
    format!("[read.me]\nreturns = 'number'\nget = '${{URL}}/me'\nauth = {{ {auth} }}")
}

#[tokio::test]
async fn credentials_come_from_the_environment() {
    for (auth, header) in [
        ("bearer = '${TOKEN}'", "authorization: Bearer s3cret+\r\n"),
        ("header = 'X-Key', value = '${TOKEN}'", "x-key: s3cret+\r\n"),
        ("username = 'me', password = '${TOKEN}'", "authorization: Basic bWU6czNjcmV0Kw==\r\n"),
    ] {
        let server = MockActionServer::start(&[Status(200, "1")]).await;
        ActionFixture::new(&build_catalog_with_auth(auth), &server.url).execute_action("me", json!({})).await;
        assert!(server.list_requests()[0].contains(header), "{auth}");
    }
}

#[tokio::test]
async fn unset_variables_are_listed_and_fail_the_call() {
    let server = MockActionServer::start(&[Status(200, "1")]).await;
    let fixture = ActionFixture::new(
        &build_catalog_with_auth("username = '${EMPTY}', password = '${TOKEN}${ABSENT}'"),
        &server.url,
    );
    assert_eq!(
        fixture.client.list_unset_variables(fixture.catalog.actions.values().map(|action| &**action)),
        ["ABSENT", "EMPTY"]
    );
    assert_eq!((fixture.execute_action("me", json!({})).await.as_str(), server.list_requests().len()), ("failed", 0));
}

#[tokio::test]
async fn oauth_token_is_reused_until_rejected_or_expired() {
    let ok_response = Status(200, "1");
    let long_lived_token = Status(200, r#"{"access_token": "first", "expires_in": 3600}"#);
    let expired_token = Status(200, r#"{"access_token": "brief", "expires_in": "0"}"#);
    let server = MockActionServer::start(&[
        long_lived_token,
        ok_response,
        ok_response,
        ok_response,
        Status(401, ""),
        expired_token,
        ok_response,
        long_lived_token,
        ok_response,
    ])
    .await;
    let auth = "token_url = '${URL}token', client_id = 'me', client_secret = '${TOKEN}', scope = 'a b'";
    let fixture = ActionFixture::new(&build_catalog_with_auth(auth), &server.url);
    assert_eq!(join_all([0; 3].map(|_| fixture.execute_action("me", json!({})))).await, ["1"; 3]);
    for _ in 0..2 {
        assert_eq!(fixture.execute_action("me", json!({})).await, "1");
    }
    let requests = server.list_requests();
    assert!(requests[0].ends_with("grant_type=client_credentials&scope=a+b"));
    let authorization_headers: Vec<_> = requests
        .iter()
        .filter_map(|request| request.lines().find_map(|line| line.strip_prefix("authorization: ")))
        .collect();
    let basic_header = "Basic bWU6czNjcmV0JTJC";
    let bearer_header = "Bearer first";
    assert_eq!(
        authorization_headers,
        [
            basic_header,
            bearer_header,
            bearer_header,
            bearer_header,
            bearer_header,
            basic_header,
            "Bearer brief",
            basic_header,
            bearer_header
        ]
    );
}

#[tokio::test]
async fn health_check_requests_only_oauth_token() {
    let server = MockActionServer::start(&[Status(401, ""), Status(200, r#"{"access_token": "first"}"#)]).await;
    let check_health = async |auth: &str| {
        let fixture = ActionFixture::new(&build_catalog_with_auth(auth), &server.url);
        fixture.client.check_health(&fixture.catalog.actions["me"]).await
    };
    let oauth = "token_url = '${URL}token', client_id = 'me', client_secret = '${TOKEN}'";
    assert_eq!(check_health("bearer = '${TOKEN}'").await.unwrap(), ActionHealth::Unchecked);
    assert_eq!(check_health(oauth).await.unwrap_err().to_string(), "no OAuth token: the server answered 401");
    assert_eq!(check_health(oauth).await.unwrap(), ActionHealth::Authenticated);
    assert!(server.list_requests().iter().all(|request| request.starts_with("POST /api/token ")));
}
