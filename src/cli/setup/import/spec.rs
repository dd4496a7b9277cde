//! An OpenAPI 3 or Swagger 2 spec. Resolves references and abstracts over the differences between the two versions.

use serde_json::Value as Json;

use super::error::{ImportError, SkipReason, SkippedItem};

const METHODS: [&str; 8] = ["get", "post", "put", "patch", "delete", "head", "options", "trace"];
const MAX_REF_CHAIN_LENGTH: usize = 16;

pub struct OpenApiSpec(Json);

pub struct OpenApiOperation<'d> {
    pub method: &'d str,
    pub path: &'d str,
    pub definition: &'d Json,
    /// The path item, which holds the settings shared by all operations on `path`.
    pub path_item: &'d Json,
}

/// Iterates over an object's entries. Empty if `json` is not an object.
pub fn iter_entries(json: &Json) -> impl Iterator<Item = (&str, &Json)> {
    json.as_object().into_iter().flatten().map(|(key, value)| (key.as_str(), value))
}

/// Returns an array's items. Empty if `json` is not an array.
pub fn get_items(json: &Json) -> &[Json] {
    json.as_array().map_or(&[], Vec::as_slice)
}

pub fn get_string(json: &Json) -> &str {
    json.as_str().unwrap_or_default()
}

impl OpenApiSpec {
    pub fn parse(file: &str, text: &str) -> Result<Self, ImportError> {
        let text = text.trim_start_matches('\u{feff}');
        let root: Json = if file.to_lowercase().ends_with(".json") {
            serde_json::from_str(text).map_err(|source| ImportError::InvalidJson { file: file.to_owned(), source })?
        } else {
            // Otherwise the enum members `no` and `on` would be parsed as false and true.
            let options = serde_saphyr::options! { strict_booleans: true };
            serde_saphyr::from_str_with_options(text, options)
                .map_err(|source| ImportError::InvalidYaml { file: file.to_owned(), source: Box::new(source) })?
        };
        let has_major_version =
            |key: &str, major: char| root[key].to_string().trim_start_matches('"').starts_with(major);
        if !has_major_version("openapi", '3') && !has_major_version("swagger", '2') {
            return Err(ImportError::NotOpenApi { file: file.to_owned() });
        }
        Ok(Self(root))
    }

    pub fn get_title(&self) -> &str {
        get_string(&self.0["info"]["title"])
    }

    /// Returns the first server's URL, which may be only a path.
    pub fn get_server_url(&self) -> String {
        let root = &self.0;
        let Some(host) = root["host"].as_str() else {
            return expand_server_url(&root["servers"][0]) + get_string(&root["basePath"]);
        };
        let scheme = if get_items(&root["schemes"]) == ["http"] { "http" } else { "https" };
        format!("{scheme}://{host}{}", get_string(&root["basePath"]))
    }

    /// Returns each operation, and an error for each path item that cannot be resolved.
    pub fn list_operations(&self) -> Vec<Result<OpenApiOperation<'_>, SkippedItem>> {
        let mut operations = Vec::new();
        for (path, path_item) in iter_entries(&self.0["paths"]).filter(|(path, _)| path.starts_with('/')) {
            match self.resolve_ref(path_item) {
                Ok(path_item) => operations.extend(
                    iter_entries(path_item)
                        .filter(|(method, _)| METHODS.contains(method))
                        .map(|(method, definition)| Ok(OpenApiOperation { method, path, definition, path_item })),
                ),
                Err(reason) => operations.push(Err(SkippedItem { name: path.to_owned(), reason })),
            }
        }
        operations
    }

    /// Resolves a `$ref` within this spec. No other file or URL is ever opened.
    pub fn resolve_ref<'d>(&'d self, mut json: &'d Json) -> Result<&'d Json, SkipReason> {
        for _ in 0..MAX_REF_CHAIN_LENGTH {
            let Some(reference) = json["$ref"].as_str() else { return Ok(json) };
            let pointer = reference
                .strip_prefix('#')
                .ok_or_else(|| SkipReason::ExternalReference { reference: reference.to_owned() })?;
            let pointer = percent_encoding::percent_decode_str(pointer).decode_utf8_lossy();
            json = self
                .0
                .pointer(&pointer)
                .ok_or_else(|| SkipReason::UnresolvedReference { reference: reference.to_owned() })?;
        }
        Err(SkipReason::CircularReference)
    }

    /// Returns the path item's parameters that the operation does not override, followed by the operation's own.
    pub fn list_parameters<'d>(&'d self, operation: &OpenApiOperation<'d>) -> Result<Vec<&'d Json>, SkipReason> {
        let mut parameters: Vec<&Json> = Vec::new();
        for parameter in
            get_items(&operation.path_item["parameters"]).iter().chain(get_items(&operation.definition["parameters"]))
        {
            let parameter = self.resolve_ref(parameter)?;
            parameters.retain(|other| other["name"] != parameter["name"] || other["in"] != parameter["in"]);
            parameters.push(parameter);
        }
        Ok(parameters)
    }

    /// Returns a top-level list that an operation can override, such as `security`.
    pub fn get_inherited_list<'d>(&'d self, operation: &OpenApiOperation<'d>, key: &str) -> &'d [Json] {
        get_items(operation.definition.get(key).unwrap_or(&self.0[key]))
    }

    pub fn get_security_scheme(&self, name: &str) -> Result<&Json, SkipReason> {
        let scheme = self.0["components"]["securitySchemes"].get(name).or(self.0["securityDefinitions"].get(name));
        self.resolve_ref(scheme.ok_or_else(|| SkipReason::UnknownSecurityScheme { name: name.to_owned() })?)
    }
}

impl OpenApiOperation<'_> {
    /// Returns the server URL that this operation uses instead of the API's, if any.
    pub fn get_server_override(&self) -> Option<String> {
        self.definition["servers"].get(0).or(self.path_item["servers"].get(0)).map(expand_server_url)
    }
}

fn expand_server_url(server: &Json) -> String {
    let mut url = get_string(&server["url"]).to_owned();
    for (name, variable) in iter_entries(&server["variables"]) {
        url = url.replace(&format!("{{{name}}}"), get_string(&variable["default"]));
    }
    url
}

pub fn is_json(media_type: &str) -> bool {
    let essence = media_type.split(';').next().unwrap_or_default().trim();
    essence.ends_with("/json") || essence.ends_with("+json") || essence == "*/*"
}
