//! Converts one OpenAPI operation to a catalog entry.

use serde_json::Value as Json;
use tramline_types::graph::IDEMPOTENCY_KEY;

use super::{
    error::SkipReason,
    naming::{escape_placeholders, format_key, make_unique_name, quote_string, to_single_line, to_snake_case},
    response,
    schemas::{ImportedType, SchemaConverter, SchemaDirection},
    security::{self, ImportedCredential},
    spec::{OpenApiOperation, get_string, is_json, iter_entries},
};

const FORM_MEDIA_TYPE: &str = "application/x-www-form-urlencoded";
/// OpenAPI specifies that header parameters with these names are ignored.
const IGNORED_HEADERS: [&str; 3] = ["accept", "content-type", "authorization"];

pub struct ImportedAction {
    pub name: String,
    pub text: String,
    /// The record types used by the action's inputs and result.
    pub used_types: Vec<String>,
}

struct ImportedInput {
    name: String,
    value_type: ImportedType,
    is_required: bool,
}

struct ImportedRequest<'s, 'd> {
    converter: &'s mut SchemaConverter<'d>,
    name: &'s str,
    is_write: bool,
    inputs: Vec<ImportedInput>,
    query: Vec<String>,
    /// The lines that follow the URL.
    lines: Vec<String>,
    notes: Vec<String>,
    has_idempotency_key: bool,
}

/// `prefix` is the prefix of the API's environment variable names.
pub fn import_operation<'d>(
    converter: &mut SchemaConverter<'d>,
    operation: &OpenApiOperation<'d>,
    name: &str,
    prefix: &str,
) -> Result<ImportedAction, SkipReason> {
    if matches!(operation.method, "head" | "options" | "trace") {
        return Err(SkipReason::UnsupportedMethod);
    }
    let is_write = operation.method != "get";
    let mut request = ImportedRequest {
        converter,
        name,
        is_write,
        inputs: Vec::new(),
        query: Vec::new(),
        lines: Vec::new(),
        notes: Vec::new(),
        has_idempotency_key: false,
    };
    let url = request.import_request(operation, prefix)?;
    let response = response::import_response(request.converter, operation, name);
    let response = if is_write { response.ok() } else { Some(response?) };

    let summary = escape_placeholders(get_string(&operation.definition["summary"]));
    let mut lines = Vec::new();
    if !summary.is_empty() {
        lines.push(format!("# {summary}"));
    }
    lines.push(format!("[{}.{}]", if is_write { "write" } else { "read" }, format_key(name)));
    // Positional inputs are bound in order, so optional inputs go last.
    request.inputs.sort_by_key(|input| !input.is_required);
    for ImportedInput { name, value_type, is_required } in &request.inputs {
        lines.push(format!("inputs.{} = {}", format_key(name), value_type.to_toml(*is_required)));
    }
    if let Some(response) = &response {
        lines.push(format!("returns = {}", response.value_type.to_toml(true)));
    }
    lines.push(format!("{} = {}", operation.method, quote_string(&url)));
    lines.append(&mut request.lines);
    if let Some(response) = &response
        && let Some(wrapper_field) = response.wrapper_field
    {
        lines.push(format!("result = {}", quote_string(wrapper_field)));
    }
    lines.extend(response::list_errors(operation).iter().map(|(name, status)| format!("errors.{name} = {status}")));
    if is_write {
        lines.push(format!("confirm = {}", quote_string(&request.build_confirmation(&summary))));
        if request.has_idempotency_key {
            lines.push("idempotent = true".to_owned());
        }
    }
    lines.extend(request.notes.iter().map(|note| to_single_line(&format!("# {note}"))));
    let value_types =
        request.inputs.into_iter().map(|input| input.value_type).chain(response.map(|response| response.value_type));
    Ok(ImportedAction {
        name: name.to_owned(),
        text: lines.join("\n"),
        used_types: value_types.filter_map(|value_type| value_type.record).collect(),
    })
}

impl<'d> ImportedRequest<'_, 'd> {
    /// Imports the operation's parameters, body and credentials, and returns the URL template.
    fn import_request(&mut self, operation: &OpenApiOperation<'d>, prefix: &str) -> Result<String, SkipReason> {
        let spec = self.converter.spec;
        let parameters = spec.list_parameters(operation)?;
        let server_override = operation.get_server_override().filter(|url| url.starts_with("http"));
        let mut url = match server_override {
            Some(url) => escape_placeholders(url.trim_end_matches('/')),
            None => format!("${{{prefix}_URL}}"),
        };
        url += &self.import_path(operation.path, &parameters)?;
        let credentials = security::import_credentials(spec, operation, prefix)?;
        let is_form_optional =
            parameters.iter().all(|parameter| parameter["in"] != "formData" || parameter["required"] != true);
        for parameter in &parameters {
            if !credentials.iter().any(|credential| credential.matches_parameter(parameter)) {
                self.import_parameter(operation, parameter, is_form_optional)?;
            }
        }
        if let Some(body) = operation.definition.get("requestBody") {
            let content = &spec.resolve_ref(body)?["content"];
            let json_content = iter_entries(content).find(|(media_type, _)| is_json(media_type));
            let supported_content = json_content
                .or_else(|| iter_entries(content).find(|(media_type, _)| media_type.starts_with(FORM_MEDIA_TYPE)));
            let (media_type, content) = supported_content.ok_or(SkipReason::UnsupportedBody)?;
            self.import_body(&content["schema"], if json_content.is_some() { "body" } else { "form" })?;
            if media_type.contains("+json") {
                self.push_setting("headers", "Content-Type", &escape_placeholders(media_type));
            }
        }
        for credential in credentials {
            match credential {
                ImportedCredential::Auth(auth) => self.lines.push(format!("auth = {auth}")),
                ImportedCredential::Header { name, value } => self.push_setting("headers", name, &value),
                ImportedCredential::Query { name, value } => {
                    self.query.push(format!("{}={value}", escape_placeholders(name)))
                }
            }
        }
        Ok(if self.query.is_empty() { url } else { format!("{url}?{}", self.query.join("&")) })
    }

    fn push_setting(&mut self, section: &str, key: &str, value: &str) {
        self.lines.push(format!("{section}.{} = {}", format_key(key), quote_string(value)));
    }

    fn import_path(&mut self, path_template: &str, parameters: &[&'d Json]) -> Result<String, SkipReason> {
        let mut parts = path_template.split('{');
        let mut path = parts.next().unwrap_or_default().replace('$', "%24");
        for part in parts {
            let (name, suffix) = part.split_once('}').ok_or(SkipReason::UnclosedPathParameter)?;
            let parameter = parameters.iter().find(|parameter| parameter["in"] == "path" && parameter["name"] == name);
            let value_type = match parameter {
                Some(parameter) => self.convert_parameter_type(parameter),
                None => Ok(ImportedType::from_name("text")),
            };
            path += &self.declare_input(name, value_type, true)?.unwrap_or_default();
            path += &suffix.replace('$', "%24");
        }
        Ok(path)
    }

    fn import_parameter(
        &mut self,
        operation: &OpenApiOperation<'d>,
        parameter: &'d Json,
        is_form_optional: bool,
    ) -> Result<(), SkipReason> {
        let name = get_string(&parameter["name"]);
        let location = get_string(&parameter["in"]);
        let value_type = match location {
            "path" => return Ok(()),
            "header" if IGNORED_HEADERS.contains(&name.to_lowercase().as_str()) => return Ok(()),
            "body" | "formData" if !self.can_send(operation, location) => {
                return Err(SkipReason::UnsupportedBody);
            }
            "body" => return self.import_body(&parameter["schema"], "body"),
            "query" if name.contains(['{', '}', '&', '=', '#']) => Err(SkipReason::InvalidQueryName),
            "query" | "header" | "formData" => self.convert_parameter_type(parameter),
            _ => Err(SkipReason::UnsupportedLocation { location: location.to_owned() }),
        };
        let is_required =
            parameter["required"] == true || (location == "formData" && is_form_optional && value_type.is_ok());
        match (self.declare_input(name, value_type, is_required)?, location) {
            (Some(placeholder), "query") => self.query.push(format!("{name}={placeholder}")),
            (Some(placeholder), "formData") => self.push_setting("form", name, &placeholder),
            (Some(placeholder), _) if !name.eq_ignore_ascii_case("idempotency-key") => {
                self.push_setting("headers", name, &placeholder)
            }
            _ => {}
        }
        Ok(())
    }

    /// Swagger 2 declares a body's encoding separately, in `consumes`.
    fn can_send(&self, operation: &OpenApiOperation<'d>, location: &str) -> bool {
        let consumes = self.converter.spec.get_inherited_list(operation, "consumes");
        let mut media_types = consumes.iter().map(get_string);
        match location {
            "body" => consumes.is_empty() || media_types.any(is_json),
            _ => {
                !consumes.iter().any(|media_type| media_type == "multipart/form-data")
                    || media_types.any(|media_type| media_type == FORM_MEDIA_TYPE)
            }
        }
    }

    /// Lists are sent comma-separated, so a parameter that the API expects to be repeated is imported as a single item.
    fn convert_parameter_type(&mut self, parameter: &'d Json) -> Result<ImportedType, SkipReason> {
        let schema = parameter.get("schema").unwrap_or(parameter);
        let value_type = self.converter.convert_schema(schema, self.name, SchemaDirection::Request)?;
        let is_joined = match parameter.get("schema") {
            Some(_) if parameter["in"] != "query" => true,
            Some(_) => parameter["explode"] == false && parameter.get("style").is_none_or(|style| style == "form"),
            None => {
                parameter["in"] != "formData"
                    && parameter.get("collectionFormat").is_none_or(|collection_format| collection_format == "csv")
            }
        };
        if value_type.record.is_some() {
            return Err(SkipReason::ObjectParameter);
        }
        match value_type.name.strip_prefix("list of ") {
            Some(item) if !is_joined => Ok(ImportedType::from_name(item)),
            _ => Ok(value_type),
        }
    }

    fn import_body(&mut self, schema: &'d Json, section: &str) -> Result<(), SkipReason> {
        let Ok(properties) = self.converter.collect_properties(schema, SchemaDirection::Request) else {
            let value_type = self.converter.convert_schema(schema, self.name, SchemaDirection::Request);
            let placeholder = self.declare_input("body", value_type, true)?.unwrap_or_default();
            self.lines.push(format!("{section} = {}", quote_string(&placeholder)));
            return Ok(());
        };
        let is_all_optional = properties.iter().all(|property| !property.is_required);
        for property in properties {
            let name_hint = format!("{}_{}", self.name, to_snake_case(property.name));
            let value_type = self.converter.convert_schema(property.schema, &name_hint, SchemaDirection::Request);
            let is_required = property.is_required || (is_all_optional && value_type.is_ok());
            if let Some(placeholder) = self.declare_input(property.name, value_type, is_required)? {
                self.push_setting(section, property.name, &placeholder);
            }
        }
        Ok(())
    }

    /// Declares an input and returns its placeholder, or `None` if an optional input is omitted. A write omits every
    /// optional input: a confirmation cannot show one, and a write must send nothing that the customer has not seen.
    fn declare_input(
        &mut self,
        original_name: &str,
        value_type: Result<ImportedType, SkipReason>,
        is_required: bool,
    ) -> Result<Option<String>, SkipReason> {
        let name = to_snake_case(original_name);
        if self.is_write && name.trim_start_matches("x_") == IDEMPOTENCY_KEY {
            self.has_idempotency_key = true;
            return Ok(Some(format!("{{{IDEMPOTENCY_KEY}}}")));
        }
        let value_type = match value_type {
            Ok(_) if self.is_write && !is_required => Err(SkipReason::Optional),
            result => result,
        };
        match value_type {
            Ok(value_type) => {
                let name = make_unique_name(name, |name| self.inputs.iter().any(|input| input.name == name));
                let placeholder = format!("{{{name}}}");
                self.inputs.push(ImportedInput { name, value_type, is_required });
                Ok(Some(placeholder))
            }
            Err(reason) if is_required => {
                Err(SkipReason::RequiredInput { name: original_name.to_owned(), reason: Box::new(reason) })
            }
            Err(reason) => {
                self.notes.push(format!("Left out {original_name}: {reason}."));
                Ok(None)
            }
        }
    }

    fn build_confirmation(&self, summary: &str) -> String {
        let question = if summary.is_empty() { self.name.replace('_', " ") } else { summary.to_owned() };
        let mut lines = vec![format!("{}?", question.trim_end_matches(['.', '?']))];
        for ImportedInput { name, .. } in self.inputs.iter().filter(|input| !input.value_type.contains_secret) {
            lines.push(format!("{}: {{{name}}}", name.replace('_', " ")));
        }
        lines.join("\n")
    }
}
