//! How an action calls the external system: an HTTP request or SQL statements, parsed and ready to render.

use serde::{Deserialize, Serialize};

use crate::value::{Period, ValuePath, ValueType};

/// The placeholder that a write can use when an API expects the key somewhere other than the `Idempotency-Key` header.
pub const IDEMPOTENCY_KEY: &str = "idempotency_key";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ActionTransport {
    #[serde(rename = "route")]
    pub protocol: ActionProtocol,
    /// The timeout for one attempt. It overrides the workspace's limit.
    pub timeout: Option<Period>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ActionProtocol {
    Http(Box<HttpSpec>),
    Sql(SqlSpec),
}

/// Text from the catalog, with placeholders for environment variables and values.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RequestTemplate(pub Vec<RequestTemplatePart>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RequestTemplatePart {
    Text(String),
    /// `${NAME}`. The variable is read on each call, so that no credential enters a graph.
    Environment(String),
    /// A value, and the type that it is sent as. A file that is sent as text is encoded as its contents in Base64.
    #[serde(rename = "hole")]
    Placeholder(ValuePath, ValueType),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HttpSpec {
    /// The uppercase HTTP method.
    pub method: String,
    pub url: UrlTemplate,
    pub headers: Vec<(String, RequestTemplate)>,
    pub auth: Option<AuthSpec>,
    pub body: Option<BodySpec>,
    /// The path of the result in a wrapped response, such as `data.orders`.
    pub result: Option<String>,
    /// The first matching entry names the error.
    pub errors: Vec<HttpErrorMatcher>,
}

/// A URL split into components, so that a value cannot escape the component that it appears in.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct UrlTemplate {
    /// The scheme and host, and any path that an environment variable adds to them. It has no value placeholders.
    pub base: RequestTemplate,
    pub segments: Vec<RequestTemplate>,
    pub query: Vec<(String, Option<RequestTemplate>)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AuthSpec {
    Header { name: String, value: RequestTemplate },
    Basic { username: RequestTemplate, password: RequestTemplate },
    Oauth(OauthSpec),
}

/// OAuth 2's client credentials grant.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OauthSpec {
    pub token_url: RequestTemplate,
    pub client_id: RequestTemplate,
    pub client_secret: RequestTemplate,
    pub credentials_in: CredentialsLocation,
    /// `scope` and `audience`.
    pub parameters: Vec<(String, RequestTemplate)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CredentialsLocation {
    Header,
    Body,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BodySpec {
    Json(BodyTemplate),
    Form(BodyTemplate),
    /// Multipart form data, whose fields can be files.
    Multipart(BodyTemplate),
}

impl BodySpec {
    pub fn get_template(&self) -> &BodyTemplate {
        let (Self::Json(template) | Self::Form(template) | Self::Multipart(template)) = self;
        template
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BodyTemplate {
    /// A number or a boolean.
    #[serde(rename = "fixed")]
    Constant(serde_json::Value),
    /// Renders as text, unless the template is exactly one placeholder.
    #[serde(rename = "pattern")]
    Template(RequestTemplate),
    List(Vec<BodyTemplate>),
    Object(Vec<(String, BodyTemplate)>),
    /// Renders `item_template` once for each element of `list`, bound to the variable `item`.
    Each {
        item: String,
        list: ValuePath,
        #[serde(rename = "send")]
        item_template: Box<BodyTemplate>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HttpErrorMatcher {
    pub name: String,
    /// If empty, matches any 2xx or 4xx status, so that an outage never matches an expected error.
    pub statuses: Vec<u16>,
    /// A path in the response body, and the text that it must have.
    pub field: Option<(String, String)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SqlSpec {
    pub database: DatabaseSpec,
    /// Executed in one transaction. The result comes from the last statement that returns columns.
    pub statements: Vec<SqlStatement>,
    /// The first matching entry names the error.
    pub errors: Vec<(String, SqlErrorMatcher)>,
}

/// A SQLite file. A relative path is resolved against the workspace directory.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DatabaseSpec {
    pub path: RequestTemplate,
    /// The SQL file from which the database is created if it is missing.
    pub seed: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SqlStatement {
    /// The SQL text, with a `?` for each parameter.
    pub text: String,
    pub parameters: Vec<RequestTemplate>,
    pub if_no_row: NoRowBehavior,
}

/// The behavior when a statement returns or changes no row.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NoRowBehavior {
    /// The action fails if the statement modifies data.
    #[serde(rename = "usual")]
    Default,
    #[serde(rename = "go_on")]
    Continue,
    /// The action fails with this error.
    Fail(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SqlErrorMatcher {
    NoRow,
    NoRowChanged,
    /// Any constraint violation whose message contains this text.
    Constraint(String),
}

impl RequestTemplate {
    /// Returns the placeholder if the template consists of exactly one.
    pub fn as_single_placeholder(&self) -> Option<(&ValuePath, &ValueType)> {
        match self.0.as_slice() {
            [RequestTemplatePart::Placeholder(path, value_type)] => Some((path, value_type)),
            _ => None,
        }
    }

    /// Returns the text if the template has no placeholder and no environment variable.
    pub fn as_literal(&self) -> Option<&str> {
        match self.0.as_slice() {
            [] => Some(""),
            [RequestTemplatePart::Text(text)] => Some(text),
            _ => None,
        }
    }

    pub fn push(&mut self, part: RequestTemplatePart) {
        match (self.0.last_mut(), part) {
            (_, RequestTemplatePart::Text(text)) if text.is_empty() => {}
            (Some(RequestTemplatePart::Text(last)), RequestTemplatePart::Text(text)) => last.push_str(&text),
            (_, part) => self.0.push(part),
        }
    }
}

impl HttpErrorMatcher {
    /// Returns whether `status` guarantees that the request had no effect. Gateways send 408 and 499 on a timeout, so
    /// those do not.
    pub fn is_rejection_status(status: u16) -> bool {
        (400..500).contains(&status) && !matches!(status, 408 | 499)
    }
}

impl ActionTransport {
    /// Iterates over the names of the environment variables that a call reads.
    pub fn iter_env_variables(&self) -> impl Iterator<Item = &str> {
        self.list_templates().into_iter().flat_map(|template| &template.0).filter_map(|part| match part {
            RequestTemplatePart::Environment(name) => Some(name.as_str()),
            RequestTemplatePart::Text(_) | RequestTemplatePart::Placeholder(..) => None,
        })
    }

    pub fn list_templates(&self) -> Vec<&RequestTemplate> {
        let mut templates = Vec::new();
        match &self.protocol {
            ActionProtocol::Http(http) => http.collect_templates(&mut templates),
            ActionProtocol::Sql(sql) => {
                templates.push(&sql.database.path);
                templates.extend(sql.statements.iter().flat_map(|statement| &statement.parameters));
            }
        }
        templates
    }
}

impl HttpSpec {
    fn collect_templates<'h>(&'h self, templates: &mut Vec<&'h RequestTemplate>) {
        templates.push(&self.url.base);
        templates.extend(&self.url.segments);
        templates.extend(self.url.query.iter().filter_map(|(_, value)| value.as_ref()));
        templates.extend(self.headers.iter().map(|(_, value)| value));
        match &self.auth {
            Some(AuthSpec::Header { value, .. }) => templates.push(value),
            Some(AuthSpec::Basic { username, password }) => templates.extend([username, password]),
            Some(AuthSpec::Oauth(oauth)) => {
                templates.extend([&oauth.token_url, &oauth.client_id, &oauth.client_secret]);
                templates.extend(oauth.parameters.iter().map(|(_, value)| value));
            }
            None => {}
        }
        if let Some(body) = &self.body {
            body.get_template().collect_templates(templates);
        }
    }
}

impl BodyTemplate {
    pub(super) fn collect_templates<'s>(&'s self, templates: &mut Vec<&'s RequestTemplate>) {
        match self {
            Self::Constant(_) => {}
            Self::Template(template) => templates.push(template),
            Self::List(items) => {
                for item in items {
                    item.collect_templates(templates);
                }
            }
            Self::Object(fields) => {
                for (_, field) in fields {
                    field.collect_templates(templates);
                }
            }
            Self::Each { item_template, .. } => item_template.collect_templates(templates),
        }
    }
}
