//! Wire-level tests of files, locations, attachments, voice notes, the typing indicator and knowledge.

use serde_json::{Value, json};

use crate::support::{
    assert_contains, assert_not_contains,
    customer::TestCustomer,
    mock_server::{META_PATH, MockResponse, MockServer, RecordedRequest, TYPING_PATH},
    server::TestServer,
    workspace::TestWorkspace,
};

const CLAIMS_PATH: &str = "/shop/claims";
const MEDIA_METADATA_PATH: &str = "/meta/77";
const DOWNLOAD_PATH: &str = "/files/77";
const TRANSCRIPTION_PATH: &str = "/model/audio/transcriptions";
const MULTIPART_BODY: &str = r#"multipart = { photo = "{photo}", latitude = "{place.latitude}" }"#;

/// Stubs Meta's media API to serve file 77 with the contents `"pixels"`.
fn stub_media_file(workspace: TestWorkspace) -> TestWorkspace {
    let metadata = json!({ "url": format!("{}{DOWNLOAD_PATH}", workspace.mock_server.url), "file_size": 8 });
    workspace.mock_server.set_handler(MEDIA_METADATA_PATH, move |_| MockResponse::Respond(200, metadata.clone()));
    workspace.mock_server.set_handler(DOWNLOAD_PATH, |_| MockResponse::Respond(200, json!("pixels")));
    workspace
}

fn create_claim_workspace(body: &str) -> TestWorkspace {
    let workspace = stub_media_file(TestWorkspace::new());
    let action =
        "[write.claim]\ninputs = { photo = \"file\", place = \"location\" }\npost = \"${OUTSIDE}/shop/claims\"";
    workspace.append_to_file("procedures/actions.toml", &format!("{action}\n{body}\nconfirm = \"Send the claim?\""));
    let steps = "1. \"A photo?\" /ask file @photo\n2. \"Where?\" /ask location @place\n\
                 3. /write claim for @photo, @place\n4. \"Claimed.\"";
    workspace.write_file("procedures/claim.md", &format!("Phrases: \"claim\"\n\n{steps}\n"));
    workspace.mock_server.set_handler(CLAIMS_PATH, |_| MockResponse::Respond(200, json!({})));
    workspace
}

fn send_message(customer: &mut TestCustomer, message_type: &str, content: Value) {
    assert_eq!(customer.post_message(&customer.build_message(message_type, content)), 200);
}

fn submit_claim(server: &TestServer) -> TestCustomer {
    let mut customer = server.create_customer("447700900001");
    customer.send_text("claim").expect_reply("A photo?");
    send_message(
        &mut customer,
        "document",
        json!({ "id": "77", "mime_type": "image/png", "filename": "../dent\r\n.png" }),
    );
    assert_eq!(customer.expect_reply("Where?").body["interactive"]["type"], "location_request_message");
    send_message(&mut customer, "location", json!({ "latitude": 53.8, "longitude": -1.55 }));
    customer.expect_reply("Send the claim?");
    customer.tap_option("Yes");
    customer
}

fn send_voice_note(customer: &mut TestCustomer) -> &mut TestCustomer {
    send_message(customer, "audio", json!({ "id": "77", "mime_type": "audio/ogg; codecs=opus", "voice": true }));
    customer
}

fn get_body_text(request: &RecordedRequest) -> String {
    String::from_utf8_lossy(&request.bytes).into_owned()
}

#[test]
fn file_is_downloaded_with_token_and_uploaded_without_it() {
    let workspace = create_claim_workspace(MULTIPART_BODY);
    let mut responses =
        [MockResponse::Respond(404, json!({})), MockResponse::Respond(200, json!("pixels"))].into_iter();
    workspace.mock_server.set_handler(DOWNLOAD_PATH, move |_| responses.next().unwrap());
    submit_claim(&workspace.start_server()).expect_reply("Claimed.");

    assert_eq!(
        workspace.mock_server.list_requests(MEDIA_METADATA_PATH).len(),
        2,
        "an expired download URL is requested again"
    );
    assert_eq!(
        workspace.mock_server.list_requests(DOWNLOAD_PATH)[1].get_header("authorization"),
        "Bearer access-token-31d4"
    );
    let upload = &workspace.mock_server.list_requests(CLAIMS_PATH)[0];
    assert!(!upload.headers.contains_key("authorization"));
    assert_contains(upload.get_header("content-type"), "multipart/form-data; boundary=");
    assert_contains(
        get_body_text(upload),
        "name=\"photo\"; filename=\"dent.png\"\r\nContent-Type: image/png\r\n\r\n\"pixels\"\r\n",
    );
    assert_contains(get_body_text(upload), "name=\"latitude\"\r\n\r\n53.8\r\n");
}

#[test]
fn file_is_downloaded_only_when_contents_are_sent_and_is_not_traced() {
    let run_claim = |body: &str| {
        let workspace = create_claim_workspace(body);
        let server = workspace.start_server();
        submit_claim(&server).expect_reply("Claimed.");
        let id = server.get("/v1/search").json["results"][0]["conversation"]["id"].clone();
        assert_not_contains(server.get(&format!("/v1/conversations/{}", id.as_str().unwrap())).text, "InBpeGVscyI");
        (
            workspace.mock_server.list_requests(CLAIMS_PATH).remove(0).body,
            workspace.mock_server.list_requests(DOWNLOAD_PATH).len(),
        )
    };
    assert_eq!(run_claim(r#"body = { data = "{photo as base64}" }"#), (json!({ "data": "InBpeGVscyI=" }), 1));
    assert_eq!(run_claim(r#"body = { id = "{photo.id}" }"#), (json!({ "id": "77" }), 0));
}

#[test]
fn oversized_or_non_meta_file_fails_write_before_sending() {
    let other_server = MockServer::start();
    let cases = [
        (None, 9000, "larger than the limit of 4"),
        (None, 1, "larger than the limit of 4"),
        (Some(&other_server.url), 1, "not Meta's"),
    ];
    for (host, stated_size, expected_reason) in cases {
        let workspace = create_claim_workspace(MULTIPART_BODY).with_settings("largest_file_bytes = 4");
        let metadata = json!({
            "url": format!("{}{DOWNLOAD_PATH}", host.unwrap_or(&workspace.mock_server.url)),
            "file_size": stated_size,
        });
        workspace.mock_server.set_handler(MEDIA_METADATA_PATH, move |_| MockResponse::Respond(200, metadata.clone()));
        let server = workspace.start_server();
        submit_claim(&server).expect_reply("passing you to a person");
        let conversation = server.wait_for_queued("handed_off");
        assert_contains(&conversation["handoff"]["reason"], expected_reason);
        assert_eq!(conversation["unsettled"], json!([]));
        assert_eq!(workspace.mock_server.list_requests(CLAIMS_PATH).len(), 0);
    }
    assert!(other_server.list_requests(DOWNLOAD_PATH).is_empty());
}

#[test]
fn staff_download_is_scoped_to_conversation_and_never_serves_html() {
    let workspace = stub_media_file(TestWorkspace::new());
    let server = workspace.start_server();
    let mut customer = server.create_customer("447700900001");
    send_message(&mut customer, "document", json!({ "id": "77", "mime_type": "text/html", "filename": "a.html" }));
    customer.send_text("talk to a person");
    let files_path =
        format!("/v1/conversations/{}/files", server.wait_for_queued("handed_off")["id"].as_str().unwrap());
    let file = server.get(&format!("{files_path}/77"));
    assert_eq!(file.text, "\"pixels\"");
    assert_eq!(file.headers["content-type"].to_str().unwrap(), "application/octet-stream");
    assert_eq!(server.get(&format!("{files_path}/78")).status, 404);
}

#[test]
fn chat_channel_accepts_files_and_locations() {
    let workspace = create_claim_workspace(r#"body = { photo = "{photo.id}", at = "{place.longitude}" }"#);
    let server = workspace.start_server();
    server.send_chat("web", "claim");
    let post = |id: &str, field: &str, value: Value| {
        server.post_chat("/v1/chat", json!({ "id": id, "customer": { "id": "web" }, field: value }))
    };
    assert_contains(post("1", "file", json!({ "id": "upload-5", "mime_type": "image/png" })).text, "Where?");
    assert_eq!(post("2", "location", json!({ "latitude": 153.8, "longitude": 0 })).status, 400);
    assert_contains(post("3", "location", json!({ "latitude": 53.8, "longitude": -1.55 })).text, "Send the claim?");
    server.send_chat("web", "yes");
    assert_eq!(workspace.mock_server.list_requests(CLAIMS_PATH)[0].body, json!({ "photo": "upload-5", "at": -1.55 }));
}

#[test]
fn attachments_include_preceding_text_and_encode_url_values() {
    let workspace = TestWorkspace::new();
    let steps = r#"1. "Your name?" /ask text @name
2. "Your map." /attach image "https://shop.example/maps/@name"
3. /attach document "https://shop.example/terms.pdf"
4. "Nearly there." /attach link "https://shop.example/pay?for=@name" as "Pay now"
5. /attach image @name"#;
    workspace.write_file("procedures/kit.md", &format!("Phrases: \"kit\"\n\n{steps}\n"));
    let server = workspace.start_server();
    let mut customer = server.create_customer("447700900001");
    customer.send_text("kit").expect_reply("Your name?");
    customer.send_text("a/b&c d").expect_reply("passing you to a person");
    let payloads: Vec<Value> = customer.list_replies().into_iter().map(|message| message.body).collect();
    assert_eq!(
        payloads[1]["image"],
        json!({ "link": "https://shop.example/maps/a%2Fb%26c%20d", "caption": "Your map." })
    );
    assert_eq!(payloads[2]["document"], json!({ "link": "https://shop.example/terms.pdf", "filename": "terms.pdf" }));
    let button = json!({ "display_text": "Pay now", "url": "https://shop.example/pay?for=a%2Fb%26c%20d" });
    assert_eq!(payloads[3]["interactive"]["type"], "cta_url");
    assert_eq!(payloads[3]["interactive"]["action"]["parameters"], button);
    assert_contains(&server.wait_for_queued("handed_off")["handoff"]["reason"], "@name is not a web address");

    server.send_chat("web", "kit");
    assert_eq!(server.send_chat("web", "Ada")["replies"][0]["attachment"]["url"], "https://shop.example/maps/Ada");
}

#[test]
fn rejected_image_falls_back_to_url() {
    let workspace = TestWorkspace::new();
    workspace.write_file("knowledge/visit.md", "# Parking\n\nPark here.\n\n![A map](https://shop.example/map.svg)\n");
    workspace.mock_server.queue_responses(META_PATH, [MockResponse::from_meta_error(131053)]);
    workspace
        .start_server()
        .create_customer("447700900001")
        .send_text("parking")
        .expect_reply("Park here.\nhttps://shop.example/map.svg");
}

#[test]
fn documented_procedure_compiles() {
    let documentation = include_str!("../../docs/media.md");
    let workspace = TestWorkspace::new();
    workspace.write_file(
        "procedures/manual.md",
        documentation.split("```procedure\n").nth(1).unwrap().split("```").next().unwrap(),
    );
    workspace.run_cli_ok(&["check"]);
}

#[test]
fn rejects_attachment_url_with_variable_host() {
    let workspace = TestWorkspace::new();
    for url in ["\"https://shop.@name/a.png\"", "\"https://@name/a.png\"", "\"map.png\"", "@today"] {
        workspace.write_file("procedures/kit.md", &format!("1. \"Name?\" /ask text @name\n2. /attach image {url}\n"));
        let stdout = workspace.run_cli(&["check", "--json"]).stdout;
        assert_contains(stdout, "bad-address");
    }
}

#[test]
fn voice_note_is_transcribed_but_cannot_confirm_write_or_supply_secret() {
    let workspace = stub_media_file(TestWorkspace::new().with_settings("[transcription]\nname = \"ears\""));
    let stub_transcript = |transcript: &str| {
        workspace
            .mock_server
            .queue_responses(TRANSCRIPTION_PATH, [MockResponse::Respond(200, json!({ "text": transcript }))])
    };
    let mut server = workspace.start_server();
    let mut customer = server.create_customer("447700900001");
    stub_transcript("Refund.");
    send_voice_note(&mut customer).expect_reply("Which order?");
    let request = &workspace.mock_server.list_requests(TRANSCRIPTION_PATH)[0];
    assert_eq!(request.get_header("authorization"), "Bearer model-key-b209");
    for part in ["name=\"model\"\r\n\r\nears", "filename=\"file.ogg\"", "\"pixels\""] {
        assert_contains(get_body_text(request), part);
    }
    send_voice_note(&mut customer).expect_reply("Could you type it instead?");
    customer.tap_option("Boston fern").expect_reply("Refund £18.50");
    stub_transcript("Yes.");
    send_voice_note(&mut customer).expect_reply("please choose Yes");

    customer.send_text("stop").expect_reply("OK");
    customer.send_text("account").expect_reply("PIN");
    send_voice_note(&mut customer).expect_reply("Could you type it instead?");
    server.stop();
    assert_eq!(
        [TRANSCRIPTION_PATH, "/shop/refunds"].map(|path| workspace.mock_server.list_requests(path).len()),
        [3, 0]
    );
}

#[test]
fn voice_note_without_transcription_is_declined_and_not_treated_as_file() {
    let workspace = create_claim_workspace(MULTIPART_BODY);
    let server = workspace.start_server();
    let mut customer = server.create_customer("447700900001");
    customer.send_text("claim").expect_reply("A photo?");
    assert_contains(send_voice_note(&mut customer).expect_reply("Could you type it instead?").text, "A photo?");
    assert!(workspace.mock_server.list_requests(MEDIA_METADATA_PATH).is_empty());
}

#[test]
fn slow_turn_sends_one_typing_indicator() {
    let workspace = TestWorkspace::new();
    let server = workspace.start_server();
    let mut customer = server.create_customer("447700900001");
    let latch = workspace.mock_server.block_next_request("/shop/orders");
    let message = customer.build_text_message("refund");
    customer.post_message(&message);
    let indicator = workspace.mock_server.wait_for_requests(TYPING_PATH, 1).remove(0).body;
    assert_eq!(indicator["message_id"], message["id"]);
    assert_eq!(indicator["typing_indicator"], json!({ "type": "text" }));
    latch.open();
    customer.expect_reply("Which order?");
    assert_eq!(workspace.mock_server.list_requests(TYPING_PATH).len(), 1);

    // Any turn can be slow on a loaded machine, so only turns measured as fast are checked.
    let mut fast_turn_count = 0;
    for _ in 0..50 {
        let message = customer.build_text_message("repeat");
        let started_at = std::time::Instant::now();
        customer.post_message(&message);
        customer.expect_reply("Which order?");
        if started_at.elapsed().as_millis() < 900 {
            let indicators = workspace.mock_server.list_requests(TYPING_PATH);
            assert!(indicators.iter().all(|request| request.body["message_id"] != message["id"]));
            fast_turn_count += 1;
        }
        if fast_turn_count == 3 {
            break;
        }
    }
    assert_eq!(fast_turn_count, 3);
}

#[test]
fn knowledge_updates_on_publish_and_is_available_in_trials_and_draft_tests() {
    let workspace = TestWorkspace::new();
    workspace.write_file("knowledge/visit.md", "# Opening hours\n\nNine to five.\n");
    workspace.write_file("regression/hours.txt", "Case: Hours\nCustomer: opening hours\n  says: Nine to\n");
    let server = workspace.start_server();
    workspace.replace_in_file("knowledge/visit.md", "five", "six");
    assert_contains(server.send_chat("web", "what are your opening hours?"), "Nine to five.");
    workspace.run_cli_ok(&["publish"]);
    assert_contains(server.send_chat("web", "what are your opening hours?"), "Nine to six.");

    let trial = server.post("/v1/procedures/gift/trials", json!({})).json;
    let send_text = |text| {
        server.post(
            &format!("/v1/trials/{}/messages", trial["id"].as_str().unwrap()),
            json!({ "content": { "text": text } }),
        )
    };
    send_text("gift");
    let reply = send_text("opening hours?").json["turns"][1]["messages"][0]["text"].to_string();
    assert!(reply.starts_with("\"Nine to six.") && reply.ends_with("Which email address?\""), "{reply}");
    assert_eq!(server.post("/v1/procedures/gift/test", json!({})).json["cases"][0]["status"], "passed");
    assert_not_contains(server.get("/v1/procedures").text, "knowledge");

    std::fs::remove_file(workspace.get_path("knowledge/visit.md")).unwrap();
    assert_not_contains(workspace.start_server().send_chat("web", "opening hours"), "Nine");
}
