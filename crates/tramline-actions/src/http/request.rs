//! Builds an HTTP request in which no value can escape the URL component, header or field that the catalog puts it in.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use reqwest::{
    Client, Method, RequestBuilder, Url,
    header::{ACCEPT, CONTENT_LENGTH, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, USER_AGENT},
    multipart::{Form, Part},
};
use serde_json::Value as Json;
use tramline_types::graph::{AuthSpec, BodySpec, HttpSpec, RequestTemplate, RequestTemplatePart, UrlTemplate};
use url::form_urlencoded;

use crate::{error::AttemptError, files, render::RequestRenderer};

pub const JSON_CONTENT_TYPE: HeaderValue = HeaderValue::from_static("application/json");
pub const FORM_CONTENT_TYPE: HeaderValue = HeaderValue::from_static("application/x-www-form-urlencoded");

/// Everything but RFC 3986's unreserved characters.
const PERCENT_ENCODE_SET: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// Builds the complete request except for an OAuth token, which has to be fetched.
pub fn build_request(
    client: &Client,
    renderer: &RequestRenderer,
    http: &HttpSpec,
    idempotency_key: Option<&str>,
) -> Result<RequestBuilder, AttemptError> {
    let method =
        Method::from_bytes(http.method.as_bytes()).map_err(|_| AttemptError::new_not_sent("the method is unknown"))?;
    let mut headers = HeaderMap::new();
    headers.insert(ACCEPT, JSON_CONTENT_TYPE);
    headers.insert(USER_AGENT, HeaderValue::from_static("tramline"));
    let body = match &http.body {
        Some(BodySpec::Json(body_template)) => {
            Some((JSON_CONTENT_TYPE, renderer.render_body(body_template)?.to_string()))
        }
        Some(BodySpec::Form(body_template)) => {
            Some((FORM_CONTENT_TYPE, encode_form(&renderer.render_body(body_template)?)))
        }
        Some(BodySpec::Multipart(_)) | None => None,
    };
    let multipart = http.body.as_ref().filter(|body| matches!(body, BodySpec::Multipart(_)));
    if let Some((content_type, _)) = &body {
        headers.insert(CONTENT_TYPE, content_type.clone());
    } else if method != Method::GET && multipart.is_none() {
        headers.insert(CONTENT_LENGTH, 0.into());
    }
    for (name, value) in http.headers.iter().filter(|(_, value)| !renderer.should_omit(value)) {
        set_header(&mut headers, name, &renderer.render_text(value)?)?;
    }
    if let Some(AuthSpec::Header { name, value }) = &http.auth {
        set_header(&mut headers, name, &renderer.render_text(value)?)?;
    }
    if let Some(key) = idempotency_key {
        set_header(&mut headers, "idempotency-key", key)?;
    }
    let mut request = client.request(method, render_url(renderer, &http.url)?).headers(headers);
    if let Some(AuthSpec::Basic { username, password }) = &http.auth {
        request = request.basic_auth(renderer.render_text(username)?, Some(renderer.render_text(password)?));
    }
    Ok(match (body, multipart) {
        (Some((_, body)), _) => request.body(body),
        (None, Some(multipart_body)) => request.multipart(build_multipart_form(renderer, multipart_body)?),
        (None, None) => request,
    })
}

fn set_header(headers: &mut HeaderMap, name: &str, value: &str) -> Result<(), AttemptError> {
    let build_invalid_header_error =
        || AttemptError::new_not_sent(format!("the header {name} would hold a line break or a control character"));
    let mut value = HeaderValue::from_str(value).map_err(|_| build_invalid_header_error())?;
    value.set_sensitive(true);
    headers.insert(HeaderName::try_from(name).map_err(|_| build_invalid_header_error())?, value);
    Ok(())
}

fn render_url(renderer: &RequestRenderer, url_template: &UrlTemplate) -> Result<Url, AttemptError> {
    let mut url = renderer.render_text(&url_template.base)?.trim().to_owned();
    // If the base had no host, a URL parser would treat the first value in the path as the host.
    let has_host = url.split_once("://").is_some_and(|(scheme, remainder)| {
        (scheme.eq_ignore_ascii_case("http") || scheme.eq_ignore_ascii_case("https"))
            && remainder.starts_with(|character: char| character.is_alphanumeric() || character == '[')
    });
    let build_invalid_url_error =
        || AttemptError::new_not_sent("its URL does not start with a web address such as https://shop.example");
    if !has_host || url.contains('#') || (url.contains('?') && !url_template.segments.is_empty()) {
        return Err(build_invalid_url_error());
    }
    if !url_template.segments.is_empty() {
        url.truncate(url.trim_end_matches('/').len());
    }
    for segment in &url_template.segments {
        url.push('/');
        append_url_component(&mut url, renderer, segment, UrlComponent::Path)?;
    }
    let mut separator = if url.contains('?') { '&' } else { '?' };
    for (name, value) in &url_template.query {
        if value.as_ref().is_some_and(|value| renderer.should_omit(value)) {
            continue;
        }
        url.push(separator);
        separator = '&';
        url.push_str(name);
        if let Some(value) = value {
            url.push('=');
            append_url_component(&mut url, renderer, value, UrlComponent::Query)?;
        }
    }
    Url::parse(&url).map_err(|_| build_invalid_url_error())
}

#[derive(Clone, Copy, PartialEq)]
enum UrlComponent {
    Path,
    Query,
}

fn append_url_component(
    url: &mut String,
    renderer: &RequestRenderer,
    template: &RequestTemplate,
    component: UrlComponent,
) -> Result<(), AttemptError> {
    for part in &template.0 {
        let text = renderer.render_part(part)?;
        match (part, component) {
            (RequestTemplatePart::Text(_), _) | (RequestTemplatePart::Environment(_), UrlComponent::Path) => {
                url.push_str(&text)
            }
            (RequestTemplatePart::Placeholder(path, _), UrlComponent::Path) if is_path_traversal(&text) => {
                return Err(AttemptError::new_not_sent(format!(
                    "{path} is blank or would lead out of its place in the URL"
                )));
            }
            _ => url.extend(utf8_percent_encode(&text, PERCENT_ENCODE_SET)),
        }
    }
    Ok(())
}

/// Returns whether `value` has a blank or dot-only path segment. Percent-encoding does not neutralize a dot, and
/// proxies decode a path again before they resolve it.
fn is_path_traversal(value: &str) -> bool {
    let decoded_once = percent_decode_str(value).decode_utf8_lossy();
    let decoded_twice = percent_decode_str(&decoded_once).decode_utf8_lossy();
    let is_blank_or_dots = |part: &str| part.chars().take_while(|c| *c != ';').all(|c| c == '.' || c.is_whitespace());
    decoded_twice.split(['/', '\\']).any(is_blank_or_dots)
}

/// Form-encodes `fields`. Nested fields use bracket notation, as in `items[0][id]`.
fn encode_form(fields: &Json) -> String {
    fn append_field(form: &mut form_urlencoded::Serializer<String>, name: &str, json: &Json) {
        let build_nested_name = |key: &str| if name.is_empty() { key.to_owned() } else { format!("{name}[{key}]") };
        match json {
            Json::Null => {}
            Json::Object(fields) => {
                for (key, field) in fields {
                    append_field(form, &build_nested_name(key), field);
                }
            }
            Json::Array(items) => {
                for (index, item) in items.iter().enumerate() {
                    append_field(form, &build_nested_name(&index.to_string()), item);
                }
            }
            Json::String(text) => {
                form.append_pair(name, text);
            }
            other => {
                form.append_pair(name, &other.to_string());
            }
        }
    }
    let mut form = form_urlencoded::Serializer::new(String::new());
    append_field(&mut form, "", fields);
    form.finish()
}

/// Builds the multipart form. A field that is a file or a list of files is sent as file contents, and a nested field as
/// JSON.
fn build_multipart_form(renderer: &RequestRenderer, body: &BodySpec) -> Result<Form, AttemptError> {
    let mut form = Form::new();
    for (name, body_template) in files::get_multipart_fields(body) {
        let Some(field_files) = renderer.resolve_as_files(body_template) else {
            form = match renderer.render_body(body_template)? {
                Json::Null => form,
                Json::String(text) => form.text(name.clone(), text),
                other => form.text(name.clone(), other.to_string()),
            };
            continue;
        };
        for file in field_files {
            let part = Part::bytes(renderer.files.get_contents(&file)?.to_vec()).file_name(file.to_safe_name());
            let part = part
                .mime_str(&file.mime_type)
                .map_err(|_| AttemptError::new_not_sent("a file's type cannot be read"))?;
            form = form.part(name.clone(), part);
        }
    }
    Ok(form)
}
