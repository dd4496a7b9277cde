//! Splits a URL into components, and rejects placeholders in those that determine the destination server.

use tramline_types::graph::{RequestTemplate, RequestTemplatePart, UrlTemplate};

use super::{
    auth,
    parser::CatalogParser,
    placeholders::{PlaceholderScope, find_placeholder_span, reject_embedded_optionals, reject_optional},
    toml_tree::TomlEntry,
};

const URL_HELP: &str = "Write it like \"https://shop.example/orders/{id}\" or \"${SHOP_URL}/orders/{id}\".";

pub fn parse_url(parser: &mut CatalogParser, scope: &PlaceholderScope, entry: &TomlEntry) -> Option<UrlTemplate> {
    let template = scope.parse_request_template(parser, entry)?;
    if template.0.iter().any(|part| matches!(part, RequestTemplatePart::Text(text) if text.contains(['#', '\\', '\n'])))
    {
        parser.report_error(&entry.span, "bad-url", "a URL cannot have a #, a \\ or a line break in it", URL_HELP);
    }
    let (location, query) = split_template_once(template, '?');
    let mut segments = split_template(location, '/');
    let has_scheme = segments.len() > 2
        && segments[1].0.is_empty()
        && matches!(segments[0].0.last(), Some(RequestTemplatePart::Text(text)) if text.ends_with(':'));
    let mut base = RequestTemplate::default();
    for (index, segment) in segments.drain(..if has_scheme { 3 } else { 1 }).enumerate() {
        base.push(RequestTemplatePart::Text(if index > 0 { "/" } else { "" }.into()));
        for part in segment.0 {
            base.push(part);
        }
    }
    validate_base_url(parser, entry, &base);
    for part in segments.iter().flat_map(|segment| &segment.0) {
        if let RequestTemplatePart::Placeholder(path, value_type) = part {
            reject_optional(parser, entry, path, value_type, "the URL's path");
        }
    }
    let parameters = query.map(|query| split_template(query, '&')).unwrap_or_default().into_iter();
    let query = parameters
        .filter(|raw_parameter| !raw_parameter.0.is_empty())
        .filter_map(|raw_parameter| parse_query_parameter(parser, entry, raw_parameter))
        .collect();
    Some(UrlTemplate { base, segments, query })
}

/// Validates the scheme and authority of a URL, which only the catalog and the environment may determine.
pub fn validate_base_url(parser: &mut CatalogParser, entry: &TomlEntry, base: &RequestTemplate) {
    if let Some(RequestTemplatePart::Placeholder(path, _)) =
        base.0.iter().find(|part| matches!(part, RequestTemplatePart::Placeholder(..)))
    {
        let message = format!("`{path}` would decide which server is called");
        let help = "A value can go in the path, after a /, or in the query, after a ?.";
        return parser.report_error(&find_placeholder_span(parser, entry, path), "hole-in-host", message, help);
    }
    let sample_url: String = base
        .0
        .iter()
        .enumerate()
        .map(|(index, part)| match part {
            RequestTemplatePart::Text(text) => text.as_str(),
            _ if index == 0 => "https://",
            _ => "1",
        })
        .collect();
    let url = url::Url::parse(&sample_url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    match base.0.first() {
        Some(RequestTemplatePart::Environment(_)) => {}
        _ if base.as_literal().is_some() && url.as_ref().is_some_and(|url| url.password().is_some()) => {
            auth::reject_literal(parser, entry, base);
        }
        _ if url.is_some() || (base.as_literal().is_none() && sample_url.starts_with("http")) => {}
        _ => parser.report_error(&entry.span, "bad-url", "this is not a web address", URL_HELP),
    }
}

fn parse_query_parameter(
    parser: &mut CatalogParser,
    entry: &TomlEntry,
    raw_parameter: RequestTemplate,
) -> Option<(String, Option<RequestTemplate>)> {
    let (name, value) = split_template_once(raw_parameter, '=');
    let Some(name) = name.as_literal() else {
        let message = "the name of a query parameter must be written out";
        parser.report_error(&entry.span, "bad-url", message, "Write it like ?phone={phone}.");
        return None;
    };
    if let Some(value) = &value {
        reject_embedded_optionals(parser, entry, value);
        auth::reject_literal_credential(parser, entry, name, value);
    }
    Some((name.into(), value))
}

/// Splits `template` at each `separator` in its literal text. Returns at least one segment.
fn split_template(template: RequestTemplate, separator: char) -> Vec<RequestTemplate> {
    let mut segments = Vec::new();
    let mut current = RequestTemplate::default();
    for part in template.0 {
        let RequestTemplatePart::Text(text) = part else {
            current.push(part);
            continue;
        };
        for (index, text) in text.split(separator).enumerate() {
            if index > 0 {
                segments.push(std::mem::take(&mut current));
            }
            current.push(RequestTemplatePart::Text(text.into()));
        }
    }
    segments.push(current);
    segments
}

fn split_template_once(template: RequestTemplate, separator: char) -> (RequestTemplate, Option<RequestTemplate>) {
    let mut segments = split_template(template, separator).into_iter();
    let first = segments.next().unwrap_or_default();
    let remainder = segments.reduce(|mut remainder, segment| {
        remainder.push(RequestTemplatePart::Text(separator.into()));
        for part in segment.0 {
            remainder.push(part);
        }
        remainder
    });
    (first, remainder)
}
