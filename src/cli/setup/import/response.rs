//! Imports an operation's responses: the result type, the field that wraps the result, and the errors.

use http::StatusCode;
use serde_json::Value as Json;
use tramline_types::graph::HttpErrorMatcher;

use super::{
    error::SkipReason,
    naming::to_snake_case,
    schemas::{ImportedType, SchemaConverter, SchemaDirection, SchemaProperty},
    spec::{OpenApiOperation, is_json, iter_entries},
};

/// Fields in which APIs commonly wrap a result.
const WRAPPER_FIELDS: [&str; 4] = ["data", "result", "results", "payload"];
/// Metadata fields that APIs commonly return alongside a result.
const METADATA_FIELDS: [&str; 18] = [
    "count",
    "cursor",
    "has_more",
    "limit",
    "links",
    "meta",
    "next",
    "next_cursor",
    "next_page_token",
    "offset",
    "ok",
    "page",
    "pagination",
    "per_page",
    "previous",
    "request_id",
    "success",
    "total_count",
];

pub struct ImportedResponse<'d> {
    pub value_type: ImportedType,
    pub wrapper_field: Option<&'d str>,
}

/// Fails unless every 2xx response has the same JSON schema.
pub fn import_response<'d>(
    converter: &mut SchemaConverter<'d>,
    operation: &OpenApiOperation<'d>,
    name: &str,
) -> Result<ImportedResponse<'d>, SkipReason> {
    let mut schemas = Vec::new();
    for (_, response) in iter_entries(&operation.definition["responses"]).filter(|(status, _)| status.starts_with('2'))
    {
        let response = converter.spec.resolve_ref(response)?;
        let content = iter_entries(&response["content"]).find(|(media_type, _)| is_json(media_type));
        schemas.push(content.map_or(response, |(_, content)| content).get("schema"));
    }
    schemas.dedup();
    let schema = match schemas[..] {
        [Some(schema)] => schema,
        [] | [None] => return Err(SkipReason::NoResponseSchema),
        _ => return Err(SkipReason::MultipleResponseSchemas),
    };
    let wrapper = find_wrapper(converter, schema);
    let result_schema = wrapper.as_ref().map_or(schema, |wrapper| wrapper.schema);
    let value_type = converter
        .convert_schema(result_schema, &format!("{name}_result"), SchemaDirection::Response)
        .map_err(|reason| SkipReason::UnsupportedResponse { reason: Box::new(reason) })?;
    Ok(ImportedResponse { value_type, wrapper_field: wrapper.map(|wrapper| wrapper.name) })
}

fn find_wrapper<'d>(converter: &SchemaConverter<'d>, schema: &'d Json) -> Option<SchemaProperty<'d>> {
    let mut fields = converter.collect_properties(schema, SchemaDirection::Response).ok()?;
    fields.retain(|field| !METADATA_FIELDS.contains(&to_snake_case(field.name).as_str()));
    let has_identity = fields.iter().any(|field| field.name == "id");
    let has_one_field = fields.len() == 1;
    let field =
        fields.into_iter().find(|field| has_one_field || (WRAPPER_FIELDS.contains(&field.name) && !has_identity))?;
    let is_list = converter.spec.resolve_ref(field.schema).ok()?["type"] == "array";
    (is_list || converter.collect_properties(field.schema, SchemaDirection::Response).is_ok()).then_some(field)
}

/// Returns the rejection statuses that a procedure could handle, named after their HTTP reason phrases.
pub fn list_errors(operation: &OpenApiOperation) -> Vec<(String, u16)> {
    let statuses =
        iter_entries(&operation.definition["responses"]).filter_map(|(status, _)| status.parse::<StatusCode>().ok());
    statuses
        .filter(|status| {
            HttpErrorMatcher::is_rejection_status(status.as_u16()) && !matches!(status.as_u16(), 401 | 429)
        })
        .filter_map(|status| Some((to_snake_case(status.canonical_reason()?), status.as_u16())))
        .collect()
}
