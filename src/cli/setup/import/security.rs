//! Imports an operation's authentication. Every credential is read from an environment variable.

use serde_json::Value as Json;

use super::{
    error::SkipReason,
    naming::{escape_placeholders, format_inline_table, quote_string},
    spec::{OpenApiOperation, OpenApiSpec, get_items, get_string, iter_entries},
};

pub enum ImportedCredential<'d> {
    /// The value of an action's `auth`.
    Auth(String),
    Header {
        name: &'d str,
        value: String,
    },
    Query {
        name: &'d str,
        value: String,
    },
}

impl ImportedCredential<'_> {
    /// Whether the spec also declares this credential as `parameter`.
    pub fn matches_parameter(&self, parameter: &Json) -> bool {
        match self {
            Self::Header { name, .. } | Self::Query { name, .. } => {
                name.eq_ignore_ascii_case(get_string(&parameter["name"]))
            }
            Self::Auth(_) => false,
        }
    }
}

/// Returns the credentials of the first supported security requirement, preferring those that need no browser
/// interaction.
pub fn import_credentials<'d>(
    spec: &'d OpenApiSpec,
    operation: &OpenApiOperation<'d>,
    prefix: &str,
) -> Result<Vec<ImportedCredential<'d>>, SkipReason> {
    let mut requirements: Vec<&Json> = spec.get_inherited_list(operation, "security").iter().collect();
    requirements.sort_by_key(|requirement| {
        let mut schemes = iter_entries(requirement).filter_map(|(name, _)| spec.get_security_scheme(name).ok());
        (iter_entries(requirement).count() == 0, schemes.any(is_interactive))
    });
    let results = requirements.into_iter().map(|requirement| -> Result<Vec<_>, SkipReason> {
        let import_scheme =
            |(index, (name, scopes))| import_credential(spec.get_security_scheme(name)?, scopes, prefix, index);
        let credentials = iter_entries(requirement).enumerate().map(import_scheme).collect::<Result<Vec<_>, _>>()?;
        let auth_count =
            credentials.iter().filter(|credential| matches!(credential, ImportedCredential::Auth(_))).count();
        if auth_count > 1 { Err(SkipReason::MultipleAuthorizationHeaders) } else { Ok(credentials) }
    });
    results.reduce(Result::or).unwrap_or(Ok(Vec::new()))
}

fn get_token_url(scheme: &Json) -> Option<&str> {
    let flow = if scheme["flow"] == "application" { scheme } else { &scheme["flows"]["clientCredentials"] };
    flow["tokenUrl"].as_str()
}

fn is_interactive(scheme: &Json) -> bool {
    matches!(get_string(&scheme["type"]), "oauth2" | "openIdConnect") && get_token_url(scheme).is_none()
}

/// `index` distinguishes the variables of schemes that are used together.
fn import_credential<'d>(
    scheme: &'d Json,
    scopes: &Json,
    prefix: &str,
    index: usize,
) -> Result<ImportedCredential<'d>, SkipReason> {
    let suffix = if index == 0 { String::new() } else { format!("_{}", index + 1) };
    let format_variable = |name: &str| format!("${{{prefix}_{name}{suffix}}}");
    let build_setting = |key, name| (key, quote_string(&format_variable(name)));
    let name = get_string(&scheme["name"]);
    let method = get_string(&scheme["scheme"]).to_lowercase();
    let auth = match (get_string(&scheme["type"]), get_string(&scheme["in"]), get_token_url(scheme)) {
        ("apiKey", "header", _) => return Ok(ImportedCredential::Header { name, value: format_variable("KEY") }),
        ("apiKey", "query", _) => return Ok(ImportedCredential::Query { name, value: format_variable("KEY") }),
        ("apiKey", "cookie", _) => {
            let value = format!("{}={}", escape_placeholders(name), format_variable("KEY"));
            return Ok(ImportedCredential::Header { name: "Cookie", value });
        }
        ("oauth2", _, Some(url)) => {
            let url = if url.starts_with("http") { escape_placeholders(url) } else { format_variable("TOKEN_URL") };
            let mut settings = vec![
                ("token_url", quote_string(&url)),
                build_setting("client_id", "CLIENT_ID"),
                build_setting("client_secret", "CLIENT_SECRET"),
            ];
            let scope = get_items(scopes).iter().map(get_string).collect::<Vec<_>>().join(" ");
            if !scope.is_empty() {
                settings.push(("scope", quote_string(&escape_placeholders(&scope))));
            }
            settings
        }
        (scheme_type, ..) if scheme_type == "basic" || method == "basic" => {
            vec![build_setting("username", "USERNAME"), build_setting("password", "PASSWORD")]
        }
        _ if method == "bearer" || is_interactive(scheme) => vec![build_setting("bearer", "TOKEN")],
        (scheme_type, ..) => {
            return Err(SkipReason::UnsupportedSecurityScheme { scheme_type: scheme_type.to_owned(), method });
        }
    };
    Ok(ImportedCredential::Auth(format_inline_table(&auth)))
}
