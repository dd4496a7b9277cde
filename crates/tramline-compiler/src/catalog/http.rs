//! Parses an action's HTTP request.

use tramline_types::graph::{HttpSpec, RequestTemplate};

use super::{
    action::{ActionSectionKind, CatalogDefaults},
    auth, body, errors,
    parser::CatalogParser,
    placeholders::PlaceholderScope,
    toml_tree::TomlEntry,
    url,
};

pub const METHODS: [&str; 5] = ["get", "post", "put", "patch", "delete"];
pub const KEYS: [&str; 6] = ["headers", "auth", "body", "form", "multipart", "result"];

/// Headers that control a request's destination, framing and idempotency.
const RESERVED_HEADERS: [&str; 5] = ["host", "content-length", "transfer-encoding", "connection", "idempotency-key"];

/// `method_entry` gives the method and the URL.
pub fn parse_http(
    parser: &mut CatalogParser,
    defaults: &CatalogDefaults,
    scope: &PlaceholderScope,
    kind: ActionSectionKind,
    action_entry: &TomlEntry,
    method_entry: &TomlEntry,
) -> Option<HttpSpec> {
    let method = method_entry.key.to_uppercase();
    if kind == ActionSectionKind::Read && !matches!(method.as_str(), "GET" | "POST") {
        let message =
            format!("`{}` changes something, and a read is made without asking the customer", method_entry.key);
        parser.report_error(
            &method_entry.key_span,
            "read-writes",
            message,
            format!("Declare it as [write.{}].", action_entry.key),
        );
    }
    if method == "GET"
        && let Some((_, body)) = body::iter_body_entries(action_entry).next()
    {
        let help = "Use `post`, or put the values in the URL: ?name={name}";
        parser.report_error(&body.key_span, "conflicting-keys", "a `get` sends no body", help);
    }
    let url = url::parse_url(parser, scope, method_entry);
    let entries = action_entry.get("headers").map(|headers| parser.parse_table(headers)).unwrap_or_default();
    let headers: Vec<_> = entries.iter().map(|entry| parse_header(parser, scope, entry)).collect();
    let auth = action_entry.get("auth").map(|auth| auth::parse_action_auth(parser, defaults, auth));
    let body = body::parse_body(parser, scope, action_entry);
    let result = action_entry.get("result").and_then(|path_entry| parser.parse_text(path_entry)).map(String::from);
    let errors = errors::parse_http_errors(parser, kind, action_entry.get("errors"));
    let auth = match auth {
        Some(auth) => Some(auth?),
        None => None,
    };
    Some(HttpSpec {
        method,
        url: url?,
        headers: headers.into_iter().collect::<Option<_>>()?,
        auth,
        body,
        result,
        errors,
    })
}

fn parse_header(
    parser: &mut CatalogParser,
    scope: &PlaceholderScope,
    entry: &TomlEntry,
) -> Option<(String, RequestTemplate)> {
    let name = parse_header_name(parser, &entry.key, entry);
    let value = scope.parse_request_value(parser, entry)?;
    auth::reject_literal_credential(parser, entry, &entry.key, &value);
    Some((name?, value))
}

pub fn parse_header_name(parser: &mut CatalogParser, raw_name: &str, entry: &TomlEntry) -> Option<String> {
    let name = raw_name.to_ascii_lowercase();
    let help = if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte)) {
        "A header's name has only letters, digits and dashes."
    } else if RESERVED_HEADERS.contains(&name.as_str()) {
        "Tramline sets this header itself. Remove it."
    } else {
        return Some(name);
    };
    parser.report_error(&entry.key_span, "bad-header", format!("the header `{raw_name}` cannot be set"), help);
    None
}
