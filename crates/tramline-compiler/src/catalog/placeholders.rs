//! Parses text that contains `{placeholders}` and `${VARIABLES}`, and checks it against the names in scope.

use tramline_types::{
    graph::{RequestTemplate, RequestTemplatePart},
    value::{PathSegment, TextTemplate, TextTemplatePart, ValuePath, ValueType},
};

use super::{
    parser::{CatalogParser, is_identifier, suggest_choice},
    toml_tree::{Span, TomlEntry},
    types::TypeDeclarations,
};
use crate::Help;

/// The names that a placeholder can start with. A later name shadows an earlier one.
#[derive(Clone)]
pub struct PlaceholderScope<'d> {
    pub declarations: &'d TypeDeclarations,
    pub names: Vec<(String, ValueType)>,
    /// The word for the names in diagnostics: "input" or "field".
    pub noun: &'static str,
    /// Whether a name may be absent because of an already reported error.
    pub is_incomplete: bool,
}

/// The use of a text template that is displayed or stored.
#[derive(Clone, Copy, PartialEq)]
pub enum TemplateUsage {
    Label,
    Detail,
    /// A confirmation, a `once_per` or a message template, in which no value may be missing.
    Exact,
}

impl<'d> PlaceholderScope<'d> {
    /// Creates a scope with no names, for settings that must not contain input values.
    pub fn empty(declarations: &'d TypeDeclarations) -> Self {
        Self { declarations, names: Vec::new(), noun: "input", is_incomplete: false }
    }

    pub fn parse_request_template(&self, parser: &mut CatalogParser, entry: &TomlEntry) -> Option<RequestTemplate> {
        let mut remainder = parser.parse_text(entry)?;
        let mut template = Some(RequestTemplate::default());
        while !remainder.is_empty() {
            let (part, length) = match remainder.find(['{', '}', '$']).unwrap_or(remainder.len()) {
                0 if remainder.starts_with("{{") && self.starts_with_placeholder(&remainder[1..]) => {
                    let span = parser.find_span(entry, "{{");
                    parser.report_error(&span, "bad-hole", "a hole has one brace on each side", "Write it as {name}.");
                    return None;
                }
                0 if remainder.starts_with("{{") || remainder.starts_with("}}") => {
                    (Some(RequestTemplatePart::Text(remainder[..1].into())), 2)
                }
                0 if remainder.starts_with('{') || self.starts_with_env_variable(remainder) => {
                    self.parse_part(parser, entry, remainder)
                }
                0 => (Some(RequestTemplatePart::Text(remainder[..1].into())), 1),
                length => (Some(RequestTemplatePart::Text(remainder[..length].into())), length),
            };
            match (&mut template, part) {
                (Some(template), Some(part)) => template.push(part),
                _ => template = None,
            }
            remainder = &remainder[length..];
        }
        template
    }

    /// In `${total}`, where `total` is in scope and in lower case, the `$` is a currency sign.
    fn starts_with_env_variable(&self, text: &str) -> bool {
        if !text.starts_with("${") {
            return false;
        }
        let is_amount = self.starts_with_placeholder(&text[1..]) && text[2..].starts_with(char::is_lowercase);
        !is_amount
    }

    /// Whether `text` starts with `{` and a name in scope.
    pub fn starts_with_placeholder(&self, text: &str) -> bool {
        let name = text.strip_prefix('{').and_then(|remainder| remainder.split(['.', '[', '}', ' ']).next());
        name.is_some_and(|name| self.find_type(&name.to_lowercase()).is_some())
    }

    fn find_type(&self, name: &str) -> Option<&ValueType> {
        self.names.iter().rev().find(|(candidate, _)| candidate == name).map(|(_, value_type)| value_type)
    }

    /// Parses the placeholder or environment variable that `text` starts with, and returns it with its length.
    pub fn parse_part(
        &self,
        parser: &mut CatalogParser,
        entry: &TomlEntry,
        text: &str,
    ) -> (Option<RequestTemplatePart>, usize) {
        let Some(close_index) = text.find('}') else {
            let help = "Close it with }, or write {{ for a brace that is just text.";
            parser.report_error(&parser.find_span(entry, text), "bad-hole", "this { is never closed", help);
            return (None, text.len());
        };
        let part = match text[..close_index].strip_prefix("${") {
            Some(name) if is_identifier(name) && name.is_ascii() => Ok(RequestTemplatePart::Environment(name.into())),
            Some(name) => Err(Some(PlaceholderDiagnostic {
                code: "bad-hole",
                message: format!("`{name}` cannot be the name of an environment variable"),
                help: "Write it like ${SHOP_URL}.".into(),
            })),
            None => self.parse_placeholder_body(&text[1..close_index]),
        };
        let report_diagnostic =
            |diagnostic| PlaceholderDiagnostic::report(diagnostic, parser, entry, &text[..=close_index]);
        (part.map_err(report_diagnostic).ok(), close_index + 1)
    }

    fn parse_placeholder_body(&self, inner_text: &str) -> Result<RequestTemplatePart, Option<PlaceholderDiagnostic>> {
        let inner_text = inner_text.to_lowercase();
        let mut words = inner_text.split_whitespace();
        let (path, value_type) = self.resolve_placeholder_path(words.next().unwrap_or_default())?;
        let wire_type = match (words.collect::<Vec<_>>().join(" ").as_str(), value_type.strip_optional()) {
            ("", _) => return Ok(RequestTemplatePart::Placeholder(path, value_type)),
            ("in cents" | "in minor units", ValueType::Money | ValueType::MinorUnits) => ValueType::MinorUnits,
            ("as text", ValueType::Money | ValueType::MinorUnits | ValueType::Number | ValueType::YesNo) => {
                ValueType::Text
            }
            ("as base64", ValueType::File) => ValueType::Text,
            ("as number", ValueType::Text | ValueType::Enum(_)) => ValueType::Number,
            (encoding, _) => {
                let help = "Money can be sent `in cents`; money, a number or a yes/no `as text`; text `as number`; and a file `as base64`.";
                let message = format!("`{path}` is {value_type}, which cannot be sent `{encoding}`");
                return Err(Some(PlaceholderDiagnostic { code: "bad-hole", message, help: help.into() }));
            }
        };
        Ok(RequestTemplatePart::Placeholder(
            path,
            make_optional_if(matches!(value_type, ValueType::Optional(_)), wire_type),
        ))
    }

    /// Parses a path in the text of `entry`, such as `order.items[1].name`, and returns it with its type.
    pub fn parse_placeholder_path(
        &self,
        parser: &mut CatalogParser,
        entry: &TomlEntry,
        path_text: &str,
    ) -> Option<(ValuePath, ValueType)> {
        self.resolve_placeholder_path(&path_text.to_lowercase())
            .map_err(|diagnostic| PlaceholderDiagnostic::report(diagnostic, parser, entry, path_text))
            .ok()
    }

    /// Returns `Err(None)` if the error is a consequence of one that is already reported.
    fn resolve_placeholder_path(
        &self,
        path_text: &str,
    ) -> Result<(ValuePath, ValueType), Option<PlaceholderDiagnostic>> {
        let mut segments = path_text.trim_start_matches('@').split(['.', '[']);
        let mut path = ValuePath::from_variable(segments.next().unwrap_or_default());
        let mut value_type = self.find_type(&path.root).cloned().ok_or_else(|| {
            let help = if is_identifier(&path.root) {
                suggest_choice(&path.root, self.names.iter().map(|(name, _)| name.as_str()))
            } else {
                "Write {{ and }} for braces that are just text.".into()
            };
            let message = format!("there is no {} called `{}`", self.noun, path.root);
            (!self.is_incomplete).then_some(PlaceholderDiagnostic { code: "unknown-hole", message, help })
        })?;
        for segment_text in segments {
            let members = self.list_members(value_type.strip_optional());
            let index = segment_text.strip_suffix(']').and_then(|index| index.parse().ok()).filter(|index| *index > 0);
            let (segment, inner_type) = match (value_type.strip_optional(), index) {
                (ValueType::List(item_type), Some(index)) => (PathSegment::Index(index), (**item_type).clone()),
                (ValueType::List(_), None) if segment_text == "count" => (PathSegment::Count, ValueType::Number),
                _ => match members.iter().find(|(name, _)| *name == segment_text) {
                    Some((_, inner_type)) => (PathSegment::Field(segment_text.into()), inner_type.clone()),
                    None if self.declarations.is_invalid(&value_type) => return Err(None),
                    None => {
                        let help = match value_type.strip_optional() {
                            ValueType::List(_) => format!("A list has {path}.count, and items from {path}[1].").into(),
                            _ if members.is_empty() => format!("Write just {{{path}}}.").into(),
                            _ => suggest_choice(segment_text, members.iter().map(|(name, _)| *name)),
                        };
                        let message =
                            format!("`{path}` is {value_type}, which has no `{}`", segment_text.trim_end_matches(']'));
                        return Err(Some(PlaceholderDiagnostic { code: "unknown-field", message, help }));
                    }
                },
            };
            path.segments.push(segment);
            value_type = make_optional_if(matches!(value_type, ValueType::Optional(_)), inner_type);
        }
        Ok((path, value_type))
    }

    fn list_members(&self, value_type: &ValueType) -> Vec<(&'d str, ValueType)> {
        let optional_text = || make_optional_if(true, ValueType::Text);
        match value_type {
            ValueType::Record(name) => (self.declarations.types.get(name).into_iter())
                .flat_map(|record| record.fields.iter().map(|(name, value_type)| (name.as_str(), value_type.clone())))
                .collect(),
            ValueType::Money | ValueType::MinorUnits => {
                vec![("amount", ValueType::Number), ("currency", ValueType::Text)]
            }
            ValueType::File => vec![("id", ValueType::Text), ("mime_type", ValueType::Text), ("name", optional_text())],
            ValueType::Location => vec![
                ("latitude", ValueType::Number),
                ("longitude", ValueType::Number),
                ("name", optional_text()),
                ("address", optional_text()),
            ],
            _ => Vec::new(),
        }
    }

    pub fn parse_text_template(
        &self,
        parser: &mut CatalogParser,
        entry: &TomlEntry,
        usage: TemplateUsage,
    ) -> Option<TextTemplate> {
        let mut parts = Vec::new();
        for part in self.parse_request_template(parser, entry)?.0 {
            match part {
                RequestTemplatePart::Text(text) => {
                    self.warn_about_at_signs(parser, entry, &text);
                    parts.push(TextTemplatePart::Text(text));
                }
                RequestTemplatePart::Environment(name) => {
                    let message = format!("`{}` cannot read the environment", entry.key);
                    parser.report_error(
                        &parser.find_span(entry, &name),
                        "secret-shown",
                        message,
                        "Write the text itself.",
                    );
                }
                RequestTemplatePart::Placeholder(path, value_type) => {
                    let span = find_placeholder_span(parser, entry, &path);
                    if self.declarations.contains_matching(&value_type, |value_type| *value_type == ValueType::Secret) {
                        let message = format!("`{path}` holds a secret, which `{}` would show or store", entry.key);
                        parser.report_error(
                            &span,
                            "secret-shown",
                            message,
                            "Leave it out, or name a field that is no secret.",
                        );
                    } else if usage == TemplateUsage::Exact {
                        reject_optional(parser, entry, &path, &value_type, &format!("`{}`", entry.key));
                    } else if usage == TemplateUsage::Label && matches!(value_type, ValueType::Optional(_)) {
                        let message = format!("`{path}` may be missing, which would leave a gap in the label");
                        parser.report_warning(&span, "optional-hole", message, "Use a field that every record has.");
                    }
                    parts.push(TextTemplatePart::Placeholder(path));
                }
            }
        }
        if parts.iter().all(|part| matches!(part, TextTemplatePart::Text(text) if text.trim().is_empty())) {
            return parser.report_expected(entry, "some text", "\"... {name} ...\"");
        }
        Some(TextTemplate(parts))
    }

    fn warn_about_at_signs(&self, parser: &mut CatalogParser, entry: &TomlEntry, text: &str) {
        let names = text.split_whitespace().filter_map(|word| word.strip_prefix('@'));
        for name in names.filter_map(|word| word.split(|c: char| !c.is_alphanumeric() && c != '_').next()) {
            if self.find_type(&name.to_lowercase()).is_some() {
                let span = parser.find_span(entry, &format!("@{name}"));
                let help = format!("The catalog marks a value with braces: {{{name}}}.");
                parser.report_warning(
                    &span,
                    "bad-hole",
                    format!("`@{name}` would be shown just as it is written"),
                    help,
                );
            }
        }
    }

    /// Parses text to send in a request. An optional placeholder is allowed only as the entire text.
    pub fn parse_request_value(&self, parser: &mut CatalogParser, entry: &TomlEntry) -> Option<RequestTemplate> {
        self.parse_request_template(parser, entry)
            .inspect(|template| reject_embedded_optionals(parser, entry, template))
    }
}

struct PlaceholderDiagnostic {
    code: &'static str,
    message: String,
    help: Help,
}

impl PlaceholderDiagnostic {
    fn report(diagnostic: Option<Self>, parser: &mut CatalogParser, entry: &TomlEntry, source_text: &str) {
        if let Some(Self { code, message, help }) = diagnostic {
            parser.report_error(&parser.find_span(entry, source_text), code, message, help);
        }
    }
}

fn make_optional_if(is_optional: bool, value_type: ValueType) -> ValueType {
    if is_optional { ValueType::Optional(Box::new(value_type.strip_optional().clone())) } else { value_type }
}

pub fn find_placeholder_span(parser: &CatalogParser, entry: &TomlEntry, path: &ValuePath) -> Span {
    parser.find_span(entry, &format!("{{{path}}}"))
}

pub fn reject_optional(
    parser: &mut CatalogParser,
    entry: &TomlEntry,
    path: &ValuePath,
    value_type: &ValueType,
    context_description: &str,
) {
    if matches!(value_type, ValueType::Optional(_)) {
        let message = format!("`{path}` may be missing, which would leave a gap in {context_description}");
        let help = "Take it as an input of its own whose type has no `?`, and test for it in the procedure.";
        parser.report_error(&find_placeholder_span(parser, entry, path), "optional-hole", message, help);
    }
}

pub fn reject_embedded_optionals(parser: &mut CatalogParser, entry: &TomlEntry, template: &RequestTemplate) {
    if template.as_single_placeholder().is_some() {
        return;
    }
    for part in &template.0 {
        if let RequestTemplatePart::Placeholder(path, value_type) = part {
            reject_optional(parser, entry, path, value_type, "the text around it");
        }
    }
}
