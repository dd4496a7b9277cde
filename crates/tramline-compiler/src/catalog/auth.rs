//! Request authentication. Every credential must come from the environment.

use std::collections::BTreeMap;

use tramline_types::graph::{AuthSpec, CredentialsLocation, OauthSpec, RequestTemplate, RequestTemplatePart};

use super::{
    action::CatalogDefaults,
    http,
    parser::{CatalogParser, suggest_choice},
    placeholders::PlaceholderScope,
    toml_tree::{TomlEntry, TomlValue},
    types::TypeDeclarations,
    url,
};

const OAUTH_KEYS: [&str; 6] = ["token_url", "client_id", "client_secret", "scope", "audience", "credentials_in"];

/// Suffixes of the header, parameter and field names that carry a credential, without dashes or underscores.
const CREDENTIAL_NAME_SUFFIXES: [&str; 9] =
    ["authorization", "cookie", "token", "secret", "password", "apikey", "accesskey", "secretkey", "subscriptionkey"];

/// Parses the `[auth.name]` sections.
pub fn parse_auth_sections(parser: &mut CatalogParser, root: &TomlEntry) -> BTreeMap<String, Option<AuthSpec>> {
    parser
        .list_named_entries(root.get("auth"))
        .into_iter()
        .map(|(name, entry)| (name, parse_auth(parser, entry)))
        .collect()
}

/// Parses an action's `auth`: either a section name or an inline table with the same keys.
pub fn parse_action_auth(
    parser: &mut CatalogParser,
    defaults: &CatalogDefaults,
    entry: &TomlEntry,
) -> Option<AuthSpec> {
    let TomlValue::Text(name) = &entry.value else { return parse_auth(parser, entry) };
    defaults.auth.get(&name.to_lowercase()).cloned().unwrap_or_else(|| {
        let help = suggest_choice(name, defaults.auth.keys().map(String::as_str));
        parser.report_error(&entry.span, "unknown-auth", "there is no [auth.…] section of this name", help);
        None
    })
}

fn parse_auth(parser: &mut CatalogParser, entry: &TomlEntry) -> Option<AuthSpec> {
    let initial_error_count = parser.error_count();
    let has_any_key = |keys: &[&str]| keys.iter().any(|key| entry.get(key).is_some());
    let auth = if has_any_key(&["bearer"]) {
        parser.validate_keys(entry, &["bearer"]);
        let mut value = parse_credential(parser, entry, "bearer")?;
        value.0.insert(0, RequestTemplatePart::Text("Bearer ".into()));
        AuthSpec::Header { name: "authorization".into(), value }
    } else if has_any_key(&["header", "value"]) {
        parser.validate_keys(entry, &["header", "value"]);
        let value = parse_credential(parser, entry, "value");
        let header = parser.require_entry(entry, "header", "\"X-Api-Key\"")?;
        let header_text = parser.parse_text(header)?;
        AuthSpec::Header { name: http::parse_header_name(parser, header_text, header)?, value: value? }
    } else if has_any_key(&["password"]) {
        parser.validate_keys(entry, &["username", "password"]);
        let username = parse_setting(parser, entry, "username");
        let password = parse_credential(parser, entry, "password");
        AuthSpec::Basic { username: username?, password: password? }
    } else if has_any_key(&["username"]) {
        // Some APIs take their key as a user name with no password.
        parser.validate_keys(entry, &["username", "password"]);
        AuthSpec::Basic { username: parse_credential(parser, entry, "username")?, password: RequestTemplate::default() }
    } else if has_any_key(&OAUTH_KEYS) {
        AuthSpec::Oauth(parse_oauth(parser, entry)?)
    } else {
        let help = "Give `bearer`; or `header` and `value`; or `username` and `password`; \
                    or `token_url`, `client_id` and `client_secret`.";
        parser.report_error(
            &entry.key_span,
            "missing-key",
            format!("`{}` does not say how to sign in", entry.key),
            help,
        );
        return None;
    };
    (parser.error_count() == initial_error_count).then_some(auth)
}

fn parse_oauth(parser: &mut CatalogParser, entry: &TomlEntry) -> Option<OauthSpec> {
    parser.validate_keys(entry, &OAUTH_KEYS);
    let token_url = parse_setting(parser, entry, "token_url");
    if let (Some(url), Some(url_entry)) = (&token_url, entry.get("token_url")) {
        url::validate_base_url(parser, url_entry, url);
    }
    let client_id = parse_setting(parser, entry, "client_id");
    let client_secret = parse_credential(parser, entry, "client_secret");
    let present_keys = ["scope", "audience"].into_iter().filter(|key| entry.get(key).is_some());
    let parameters = present_keys.filter_map(|key| Some((key.into(), parse_setting(parser, entry, key)?))).collect();
    let credentials_in = match entry.get("credentials_in") {
        None => CredentialsLocation::Header,
        Some(location_entry) => match parser.parse_text(location_entry)?.to_lowercase().as_str() {
            "header" => CredentialsLocation::Header,
            "body" => CredentialsLocation::Body,
            _ => return parser.report_expected(location_entry, "\"header\" or \"body\"", "\"body\""),
        },
    };
    Some(OauthSpec {
        token_url: token_url?,
        client_id: client_id?,
        client_secret: client_secret?,
        credentials_in,
        parameters,
    })
}

/// Parses the text under the required `key`. The text may reference environment variables but not inputs.
pub fn parse_setting(parser: &mut CatalogParser, entry: &TomlEntry, key: &str) -> Option<RequestTemplate> {
    let setting_entry = parser.require_entry(entry, key, "\"...\"")?;
    PlaceholderScope::empty(&TypeDeclarations::default()).parse_request_template(parser, setting_entry)
}

fn parse_credential(parser: &mut CatalogParser, entry: &TomlEntry, key: &str) -> Option<RequestTemplate> {
    let value = parse_setting(parser, entry, key)?;
    reject_literal(parser, entry.get(key)?, &value);
    Some(value)
}

pub fn reject_literal_credential(parser: &mut CatalogParser, entry: &TomlEntry, name: &str, value: &RequestTemplate) {
    let name = name.to_lowercase().replace(['-', '_'], "");
    if CREDENTIAL_NAME_SUFFIXES.iter().any(|suffix| name.ends_with(suffix)) {
        reject_literal(parser, entry, value);
    }
}

pub fn reject_literal(parser: &mut CatalogParser, entry: &TomlEntry, value: &RequestTemplate) {
    if value.as_literal().is_some_and(|text| !text.is_empty()) {
        let message = "a credential written here would be stored with every published version";
        let help = "Put it in an environment variable, and write ${SHOP_TOKEN} in its place.";
        parser.report_error(&entry.span, "literal-credential", message, help);
    }
}
