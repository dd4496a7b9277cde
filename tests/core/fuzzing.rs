//! Fuzz tests: mutated documents, catalogs, cases and webhooks never cause a panic, and their diagnostics point into
//! the input.

use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;
use serde_json::{Value as Json, json};
use tramline_channels::whatsapp::WhatsAppClient;
use tramline_compiler::{Diagnostic, SourceFile, compile};
use tramline_ports::WebhookParser;
use tramline_regression::CaseSuite;
use tramline_workspace::Workspace;

use crate::{
    get_seed_range,
    workspaces::{build_test_target, list_bundled_workspaces},
};

/// The fragments that a mutation inserts, separated by `¦`.
const FRAGMENTS: &str = "\n¦\r¦\r\n¦\t¦   ¦\u{a0}¦\u{feff}¦\u{2028}¦\u{200b}¦\0¦é¦İ¦ß¦e\u{301}¦👩‍👧¦٣¦½¦“¦”¦’¦→¦•¦\"¦'¦`¦```¦\\¦*¦**¦_¦~~¦#¦>¦\
    <b>¦<!--¦&amp;¦&#10;¦[¦]¦](¦![¦(¦)¦{¦}¦${¦|¦:¦,¦.¦-¦=¦%¦€¦$¦@¦@a.¦/¦->¦0¦-1¦1.¦1)¦4294967296.¦99999999999999999999999999999¦\
    1e999¦9999-12-31¦24:00¦ 99999999 years¦If ¦Otherwise¦For each ¦ and ¦ or ¦ not ¦ is ¦ where ¦\n---\n¦\n===\n¦[a]: b";
const INPUTS_PER_SEED: usize = 3;

/// Applies a few random edits to `text`, some of which insert substrings of `donor`.
fn mutate_text(text: &str, donor: &str, rng: &mut Rng) -> String {
    fn choose_range(text: &str, rng: &mut Rng) -> std::ops::Range<usize> {
        let start = rng.usize(..=text.len());
        let max_length = [0, 1, 4, 20, 200][rng.usize(..5)];
        text.floor_char_boundary(start)..text.floor_char_boundary(start + rng.usize(..=max_length))
    }
    let mut text = text.to_owned();
    let fragments = Vec::from_iter(FRAGMENTS.split('¦'));
    for _ in 0..rng.usize(1..=4) {
        let range = choose_range(&text, rng);
        let replacement = match rng.u8(..12) {
            0 => String::new(),
            1 => text[range.clone()].repeat(rng.usize(2..40)),
            2 => text[range.clone()].to_uppercase(),
            3 => fragments[rng.usize(..fragments.len())].repeat(rng.usize(2..300)),
            4..=6 => donor[choose_range(donor, rng)].to_owned(),
            _ => fragments[rng.usize(..fragments.len())].to_owned(),
        };
        text.replace_range(range, &replacement);
    }
    text
}

fn mutate_source(sources: &[SourceFile], rng: &mut Rng) -> SourceFile {
    let source = &sources[rng.usize(..sources.len())];
    let donor = &sources[rng.usize(..sources.len())];
    SourceFile { path: source.path.clone(), text: mutate_text(&source.text, &donor.text, rng) }
}

/// Runs `check_input` on the inputs generated from each seed, and fails with every seed that caused a panic.
fn run_fuzzer(mut generate_input: impl FnMut(&mut Rng) -> SourceFile, check_input: impl Fn(&SourceFile)) {
    let mut failing_seeds = Vec::new();
    for seed in get_seed_range() {
        let mut rng = Rng::with_seed(seed);
        for _ in 0..INPUTS_PER_SEED {
            let input = generate_input(&mut rng);
            if catch_unwind(AssertUnwindSafe(|| check_input(&input))).is_err() {
                println!("seed {seed}, {}: {:?}", input.path, input.text);
                failing_seeds.push(seed);
            }
        }
    }
    assert!(failing_seeds.is_empty(), "these seeds caused a panic: {failing_seeds:?}");
}

fn assert_valid_locations<'d>(diagnostics: impl IntoIterator<Item = &'d Diagnostic>, source: &SourceFile) {
    let line_count = source.text.split(['\n', '\r', '\u{2028}']).count();
    for diagnostic in diagnostics.into_iter().filter(|diagnostic| diagnostic.file == source.path) {
        assert!((1..=line_count).contains(&diagnostic.line) && diagnostic.column > 0, "{diagnostic:?}");
        assert!(!diagnostic.message.is_empty() && diagnostic.render(&source.text, false).contains(diagnostic.code));
    }
}

fn load_workspaces() -> Vec<Workspace> {
    list_bundled_workspaces().iter().map(|directory| Workspace::load(directory).unwrap()).collect()
}

#[test]
fn mutated_document_compiles_or_has_valid_diagnostics() {
    for workspace in load_workspaces() {
        run_fuzzer(
            |rng| mutate_source(&workspace.documents, rng),
            |document| {
                let is_called = |other: &&SourceFile| {
                    let name = other.path.trim_start_matches("procedures/").trim_end_matches(".md");
                    other.path != document.path && document.text.contains(&format!("/call {name}"))
                };
                let documents: Vec<_> =
                    workspace.documents.iter().filter(is_called).chain([document]).cloned().collect();
                let compiled = compile(workspace.catalog.as_ref(), &documents);
                assert!(compiled.has_errors() || compiled.procedures.len() == documents.len());
                assert_valid_locations(&compiled.diagnostics, document);
            },
        );
    }
}

#[test]
fn mutated_catalog_parses_or_has_valid_diagnostics() {
    let catalogs: Vec<_> = load_workspaces().into_iter().filter_map(|workspace| workspace.catalog).collect();
    run_fuzzer(
        |rng| mutate_source(&catalogs, rng),
        |catalog| assert_valid_locations(&compile(Some(catalog), &[]).diagnostics, catalog),
    );
}

#[test]
fn mutated_case_parses_or_has_valid_diagnostics() {
    for workspace in load_workspaces() {
        let files = CaseSuite::load(&workspace.directory, build_test_target(&workspace)).sources;
        run_fuzzer(
            |rng| mutate_source(&files, rng),
            |file| {
                let suite = CaseSuite::parse(vec![file.clone()], build_test_target(&workspace));
                assert_valid_locations(
                    suite.cases.iter().flat_map(|case| &case.diagnostics).chain(&suite.diagnostics),
                    file,
                );
            },
        );
    }
}

fn build_varied_updates() -> Json {
    let contents = json!({
        "text": { "body": "olá" },
        "interactive": { "type": "list_reply", "list_reply": { "id": "a", "title": "Sim" } },
        "button": { "payload": "c", "text": "Sim" },
        "document": { "id": "9", "mime_type": "application/pdf", "filename": "a.pdf", "caption": "bill" },
        "location": { "latitude": 41.1, "longitude": "-8.61", "name": "Porto" },
        "contacts": [{ "origin": "contact_request", "phones": [{ "wa_id": "351900" }] }],
        "system": { "type": "user_changed_number", "wa_id": "351901" },
        "edit": { "message": { "text": { "body": "two" } } },
    });
    let build_item = |(kind, content): (&String, &Json)| {
        json!({
            "id": kind,
            "from": "351900",
            "to": "351900",
            "timestamp": "1900000000",
            "type": kind,
            kind: content,
        })
    };
    let items: Vec<Json> = contents.as_object().unwrap().iter().map(build_item).collect();
    json!({
        "contacts": [{ "wa_id": "351900", "user_id": "PT.A", "profile": { "name": "A" } }],
        "messages": items,
        "message_echoes": items[..2],
        "statuses": [{ "id": "s", "status": "failed", "recipient_id": "351900", "errors": [{ "code": 131_047, "title": "Late" }] }],
    })
}

/// Mutates one nested value, leaving the JSON well formed.
fn mutate_json(json: &mut Json, rng: &mut Rng) {
    let should_descend = rng.u8(..10) > 0;
    let children: Vec<&mut Json> = match json {
        Json::Array(items) if should_descend && !items.is_empty() => items.iter_mut().collect(),
        Json::Object(fields) if should_descend && !fields.is_empty() => fields.values_mut().collect(),
        Json::String(text) if rng.bool() => {
            *text = mutate_text(text, FRAGMENTS, rng);
            return;
        }
        _ => {
            let replacements = json!([null, true, -1, 1e308, u64::MAX, i64::MIN, "", [], {}, [json.clone()], { "body": json.clone() }]);
            *json = rng.choice(replacements.as_array().unwrap()).unwrap().clone();
            return;
        }
    };
    mutate_json(rng.choice(children).unwrap(), rng);
}

fn build_webhook_body(mut updates: Json) -> String {
    let metadata = json!({ "phone_number_id": "42" });
    updates["metadata"] = metadata.clone();
    let valid_update = json!({
        "metadata": metadata,
        "messages": [{ "id": "valid", "from": "351999", "type": "text", "text": { "body": "hi" } }],
    });
    let changes = [updates, valid_update].map(|value| json!({ "field": "messages", "value": value }));
    json!({ "entry": [{ "changes": changes }] }).to_string()
}

#[test]
fn mutated_webhook_does_not_panic_or_drop_valid_items() {
    let config = "phone_number_id = '42'\naccess_token = 'a'\napp_secret = 'b'\nverify_token = 'c'";
    let channel = WhatsAppClient::new(toml::from_str(config).unwrap()).unwrap();
    let valid_body = build_webhook_body(build_varied_updates());
    let build_source = |text| SourceFile { path: "webhook".into(), text };
    assert_eq!(channel.parse_events(valid_body.as_bytes()).unwrap().len(), 12);
    run_fuzzer(
        |rng| build_source(mutate_text(&valid_body, &valid_body, rng)),
        |body| {
            for event in channel.parse_events(body.text.as_bytes()).unwrap_or_default() {
                assert!(!event.id.is_empty() && event.customer.id.or(event.customer.phone).is_some());
            }
        },
    );
    run_fuzzer(
        |rng| {
            let mut updates = build_varied_updates();
            for list in updates.as_object_mut().unwrap().values_mut() {
                mutate_json(list, rng);
            }
            build_source(build_webhook_body(updates))
        },
        |body| assert!(channel.parse_events(body.text.as_bytes()).unwrap().iter().any(|event| event.id == "valid")),
    );
}
