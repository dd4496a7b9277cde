//! Tests of valid catalogs and of common authoring errors.

use tramline_types::graph::{ActionProtocol, SqlStatement};

use super::*;

const SHOP_CATALOG: &str = r#"
[types.order]
label = "{item}"
fields = { id = "text", item = "text", total = "money", status = ["placed", "shipped"], deliveredAt = "date?" }

[read.orders]
inputs = { phone = "phone" }
returns = "list of order"
get = "${SHOP_URL}/orders?phone={phone}"

[write.refund]
inputs = { order = "order", reason = "text" }
post = "${SHOP_URL}/refunds"
body = { order_id = "{order.id}", amount = "{order.total}", reason = "{reason}" }
confirm = "Refund {order.total} for {order.item}?"
idempotent = true
once_per = "{order.id}"
"#;

fn parse_text(text: &str) -> (Catalog, Vec<Diagnostic>) {
    parse_catalog(&SourceFile { path: "procedures/actions.toml".into(), text: text.into() })
}

fn parse_valid(text: &str) -> Catalog {
    let (catalog, diagnostics) = parse_text(text);
    assert_eq!(diagnostics, [], "in {text}");
    catalog
}

fn list_diagnostic_codes(text: &str) -> Vec<&'static str> {
    parse_text(text).1.iter().map(|diagnostic| diagnostic.code).collect()
}

fn build_sql_catalog(section: &str, sql: &str) -> String {
    format!("[database]\npath = 'a.db'\n[{section}\ninputs = {{ id = 'text' }}\nreturns = 'text'\nsql = \"{sql}\"")
}

#[test]
fn inputs_keep_source_order_and_names_are_lower_case() {
    let catalog = parse_valid(
        &SHOP_CATALOG.replace(r#"order = "order", reason = "text""#, r#"Reason = "text", order = "Order""#),
    );
    let names: Vec<&str> = catalog.actions["refund"].inputs.iter().map(|(name, _)| name.as_str()).collect();
    assert_eq!(names, ["reason", "order"]);
    assert_eq!(catalog.types["order"].get_wire_name("deliveredat"), "deliveredAt");
}

#[test]
fn word_processor_formatting_is_normalized() {
    let mut is_opening = false;
    let to_curly_quote = |c| {
        is_opening ^= c == '"';
        if c == '"' { ['”', '“'][usize::from(is_opening)] } else { c }
    };
    let curly: String = SHOP_CATALOG.chars().map(to_curly_quote).collect();
    let saved = format!("\u{feff}{}", curly.replace(" = ", "\u{a0}= ").replace('\n', "\r\n"));
    let pasted = parse_valid(&saved.replace("confirm", "Confirm").replace("[read", "[Read"));
    let original = parse_valid(SHOP_CATALOG);
    assert_eq!((pasted.actions, pasted.types), (original.actions, original.types));
}

#[test]
fn curly_quotes_and_doubled_braces_in_text_are_literal() {
    let catalog =
        parse_valid(&SHOP_CATALOG.replace("for {order.item}?", "for “{order.item}” {{ it’s ${order.total.amount} }}"));
    let confirm = catalog.actions["refund"].as_write().unwrap().confirm.as_ref().unwrap().to_string();
    assert_eq!(confirm, "Refund @order.total for “@order.item” { it’s $@order.total.amount }");
}

#[test]
fn reports_all_diagnostics_with_location_and_help() {
    let text = SHOP_CATALOG.replace("idempotent", "idempotant").replace("{order.item}", "{order.itme}");
    let (catalog, diagnostics) = parse_text(&text.replace("list of order", "list of ordr"));
    let actual: Vec<_> = diagnostics
        .iter()
        .map(|diagnostic| (diagnostic.line, diagnostic.column, diagnostic.help.as_deref().unwrap()))
        .collect();
    let expected =
        [(8, 11, "Did you mean `order`?"), (15, 37, "Did you mean `item`?"), (16, 1, "Did you mean `idempotent`?")];
    assert_eq!(actual, expected);
    assert!(catalog.actions.is_empty());
    assert_eq!(catalog.invalid, ["orders".into(), "refund".into()].into());
}

#[test]
fn each_error_produces_exactly_one_diagnostic() {
    let confirm = "confirm = \"Refund {order.total} for {order.item}?\"";
    let url = "${SHOP_URL}/refunds";
    for (from, to, code) in [
        (confirm, "", "missing-confirm"),
        ("idempotent = true", "internal = true", "conflicting-keys"),
        ("idempotent = true", "idempotent = 'yes'", "wrong-value"),
        ("idempotent = true", "timeout = 5", "wrong-value"),
        ("idempotent = true", "timeout = '3 hours'", "wrong-value"),
        ("idempotent = true", "put = 'https://a.example'", "conflicting-keys"),
        ("idempotent = true", "headers = { Authorization = 'Bearer abc' }", "literal-credential"),
        ("idempotent = true", "headers = { X-Api-Key = 'abc' }", "literal-credential"),
        ("idempotent = true", "headers = { Host = '{reason}' }", "bad-header"),
        ("idempotent = true", "auth = { bearer = 'abc' }", "literal-credential"),
        ("idempotent = true", "auth = 'shop'", "unknown-auth"),
        ("idempotent = true", "errors = { a = 404, b = [409, 404] }", "duplicate-error"),
        ("idempotent = true", "errors = { busy = 503 }", "unsure-error"),
        ("idempotent = true", "errors = { fine = 200 }", "wrong-value"),
        ("reason = \"text\"", "reason = 'text', day = 'date'", "unconfirmed-input"),
        ("reason = \"text\"", "reason = 'txt'", "unknown-type"),
        ("total = \"money\"", "total = 'mony'", "unknown-type"),
        ("total = \"money\"", "total = 'money', parts = 'list of order'", "recursive-type"),
        ("total = \"money\"", "total = 'money', first-name = 'text'", "bad-name"),
        ("total = \"money\"", "total = 'money', Total = 'money'", "duplicate-name"),
        ("id = \"text\"", "id = 'secret'", "secret-shown"),
        ("{order.item}", "${TOKEN}", "secret-shown"),
        ("{order.item}", "{order.deliveredAt}", "optional-hole"),
        ("{order.item}", "@order.item", "bad-hole"),
        ("{order.item}", "{{order.item}}", "bad-hole"),
        ("{order.item}", "{order.item", "bad-hole"),
        ("\"{item}\"", "'{name}'", "unknown-hole"),
        ("\"{item}\"", "'{deliveredAt}'", "optional-hole"),
        ("\"{reason}\"", "'{reason in cents}'", "bad-hole"),
        ("\"{reason}\"", "'on {order.deliveredAt}'", "optional-hole"),
        ("\"{reason}\"", "{ for_each = 'x in order', send = '{x}' }", "wrong-value"),
        (url, "${SHOP_URL}/{order.deliveredAt}", "optional-hole"),
        (url, "${SHOP_URL}{reason}/refunds", "hole-in-host"),
        (url, "https://{reason}.example/refunds", "hole-in-host"),
        (url, "https://shop.example:{reason}/refunds", "hole-in-host"),
        (url, "{reason}://shop.example/refunds", "hole-in-host"),
        (url, "shop.example/refunds", "bad-url"),
        (url, "https:///{reason}", "bad-url"),
        (url, "https://shop.example/?{reason}=1", "bad-url"),
        (url, "https://me:pass@shop.example/", "literal-credential"),
        (url, "https://shop.example/?api_key=abc", "literal-credential"),
        ("get = ", "delete = ", "read-writes"),
        ("[write.refund]", "[write.Orders]", "duplicate-name"),
        ("idempotent = true", "idempotent = \"true", "catalog-syntax"),
    ] {
        assert_eq!(list_diagnostic_codes(&SHOP_CATALOG.replacen(from, to, 1)), [code], "{to}");
    }
}

#[test]
fn rejects_secret_in_label_or_confirmation() {
    assert_eq!(
        list_diagnostic_codes(&SHOP_CATALOG.replace("item = \"text\"", "item = 'secret'")),
        ["secret-shown", "secret-shown"]
    );
}

#[test]
fn syntax_error_marks_actions_invalid() {
    let (catalog, _) = parse_text(&SHOP_CATALOG.replace("returns = ", "returns "));
    assert!(catalog.actions.is_empty() && catalog.invalid.contains("orders") && catalog.invalid.contains("refund"));
}

#[test]
fn duplicate_key_has_its_own_help() {
    for (text, is_duplicate) in [
        ("a = 1\na = 2", true),
        ("[a]\n[a]", true),
        ("a = { b = 1, b = 2 }", true),
        ("a = 1\n[[a]]", true),
        ("a = ", false),
    ] {
        let help = parse_text(text).1.remove(0).help.unwrap();
        assert_eq!(help.starts_with("Each name is given once."), is_duplicate, "{text}");
    }
}

#[test]
fn sql_placeholders_become_parameters_outside_quotes_and_comments() {
    let catalog =
        parse_valid(&build_sql_catalog("read.a]", "/* it's {x}; */ select '{};:?' || {id}; -- why?\\n select {id};"));
    let ActionProtocol::Sql(sql) = &catalog.actions["a"].transport.protocol else { panic!("not SQL") };
    let statements: Vec<_> =
        sql.statements.iter().map(|SqlStatement { text, parameters, .. }| (&**text, parameters.len())).collect();
    assert_eq!(statements, [("select '{};:?' ||  ?", 1), ("select  ?", 1)]);
}

#[test]
fn rejects_misleading_or_unsafe_sql() {
    for (sql, code) in [
        ("select 1 where a like '%{id}%'", "bad-sql"),
        ("select 1 where a = :id", "bad-sql"),
        ("select 1; attach 'other.db' as other", "bad-sql"),
        ("commit", "bad-sql"),
        ("delete from orders", "read-writes"),
        (" ; ", "wrong-value"),
    ] {
        assert_eq!(list_diagnostic_codes(&build_sql_catalog("read.a]", sql)), [code], "{sql}");
    }
}

#[test]
fn types_round_trip_through_display() {
    let catalog = parse_valid(&format!("[words]\nsize = {{ s = 'Small' }}\n{SHOP_CATALOG}"));
    for text in ["yes/no", "date?", "list of order", "list of list of text?", "one of small, Large"] {
        assert_eq!(parse_type(text, &catalog.types).unwrap().to_string(), text);
    }
    assert_eq!(catalog.parse_type(" List  of Sizes").unwrap().to_string(), "list of one of s");
    assert_eq!(
        parse_type("string", &catalog.types).unwrap_err().to_string(),
        "`string` is not a type. Did you mean `text`?"
    );
    assert!(parse_type(&format!("{}text", "list of ".repeat(10_000)), &catalog.types).is_err());
}

#[test]
fn corrupt_catalog_never_panics_or_drops_actions_silently() {
    let base = format!("{SHOP_CATALOG}\n{}", build_sql_catalog("read.a]", "select 'é' || {id} -- é"));
    let special_characters: Vec<char> = "{}[]\"'“”’$?&=/.,;#\\\n é".chars().collect();
    let mut rng = fastrand::Rng::with_seed(7);
    for _ in 0..2000 {
        let mut text: Vec<char> = base.chars().collect();
        for _ in 0..rng.usize(1..3) {
            text.insert(rng.usize(..text.len()), special_characters[rng.usize(..special_characters.len())]);
        }
        let (catalog, diagnostics) = parse_text(&text.iter().collect::<String>());
        assert!(catalog.invalid.is_empty() || diagnostics.iter().any(Diagnostic::is_error));
    }
}

#[test]
fn every_catalog_in_the_manual_is_valid() {
    let manual = include_str!("../../../../docs/actions.md");
    let catalogs: Vec<&str> =
        manual.split("```toml").skip(1).filter_map(|remainder| remainder.split("```").next()).collect();
    assert!(catalogs.len() >= 5);
    for catalog in catalogs {
        parse_valid(catalog);
    }
}

#[test]
fn body_at_max_depth_round_trips_through_json() {
    let build_nested_catalog =
        |depth| SHOP_CATALOG.replace("\"{reason}\"", &format!("{}1.5{}", "{ a = ".repeat(depth), " }".repeat(depth)));
    let refund = parse_valid(&build_nested_catalog(15)).actions["refund"].clone();
    assert_eq!(serde_json::from_str::<Action>(&serde_json::to_string(&refund).unwrap()).unwrap(), *refund);
    assert_eq!(list_diagnostic_codes(&build_nested_catalog(16)), ["too-large"]);
    assert_eq!(list_diagnostic_codes(&build_nested_catalog(50_000)), ["catalog-syntax"]);
}

#[test]
fn database_url_is_rejected() {
    assert_eq!(list_diagnostic_codes("[database]\npath = 'postgres://db.example/shop'"), ["wrong-value"]);
}
