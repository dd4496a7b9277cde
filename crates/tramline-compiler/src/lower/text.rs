//! Parses text that contains variables.

use tramline_types::value::{TextTemplate, TextTemplatePart, ValueType};

use super::scope::{LowerError, LowerResult, SymbolTable, build_error};
use crate::{
    diagnostic_sink::Span,
    document::{lexer::measure_path, markup},
    flow::UseKind,
    type_rules::{contains_secret, displays_secret},
};

#[derive(Clone, Copy, PartialEq)]
pub enum TextAudience {
    /// The text is shown in a chat, so Markdown becomes chat markup and records are displayed as their labels.
    Customer,
    /// The text is passed unchanged to a model, to staff or to an action.
    System,
}

#[derive(Default)]
pub struct ParsedTemplate {
    pub template: TextTemplate,
    pub placeholder_types: Vec<ValueType>,
}

pub fn build_exposed_secret_error(span: &Span, subject: &str) -> LowerError {
    let help = "A secret can only be compared in a rule, tested in code, or given to an action.";
    build_error(span, "exposed-secret", format!("{subject} would give away a secret"), help)
}

impl SymbolTable<'_, '_> {
    /// Parses `span` as a template, and reports every invalid placeholder.
    pub fn parse_template(
        &mut self,
        span: &Span,
        audience: TextAudience,
        use_kind: &UseKind,
    ) -> LowerResult<ParsedTemplate> {
        let text = &self.text[span.clone()];
        let edits = if audience == TextAudience::Customer { markup::collect_edits(text) } else { Vec::new() };
        let mut edits = edits.into_iter().peekable();
        let mut parts = Vec::new();
        let mut placeholder_types = Vec::new();
        let mut literal_text = String::new();
        let mut is_valid = true;
        let mut offset = 0;
        while let Some(c) = text[offset..].chars().next() {
            if let Some((range, replacement)) = edits.next_if(|(range, _)| range.start <= offset) {
                literal_text.push_str(replacement);
                offset = offset.max(range.end);
                continue;
            }
            let remainder = &text[offset + c.len_utf8()..];
            let length = if c == '@' { self.measure_placeholder(text, offset) } else { 0 };
            if length > 0 {
                if !literal_text.is_empty() {
                    parts.push(TextTemplatePart::Text(std::mem::take(&mut literal_text)));
                }
                let placeholder = self.parse_placeholder(
                    &remainder[..length],
                    &(span.start + offset..span.start + offset + 1 + length),
                    audience,
                    use_kind,
                );
                match self.report_if_error(placeholder) {
                    Some((part, value_type)) => {
                        parts.push(part);
                        placeholder_types.push(value_type);
                    }
                    None => is_valid = false,
                }
                offset += 1 + length;
            } else if c == '\\' && remainder.starts_with(['@', '"', '*', '~', '/', '\'']) {
                literal_text.push_str(&remainder[..1]);
                offset += 2;
            } else {
                literal_text.push(c);
                offset += c.len_utf8();
            }
        }
        if !literal_text.is_empty() {
            parts.push(TextTemplatePart::Text(literal_text));
        }
        if is_valid {
            Ok(ParsedTemplate { template: TextTemplate(parts), placeholder_types })
        } else {
            Err(LowerError::AlreadyReported)
        }
    }

    /// Returns the length of the path after the `@` at `offset`, or 0 if the `@` is part of an email address or URL.
    fn measure_placeholder(&self, text: &str, offset: usize) -> usize {
        let path = &text[offset + 1..][..measure_path(&text[offset + 1..])];
        let root = path.split(['.', '[']).next().unwrap_or_default();
        let is_in_email =
            text[..offset].trim_end_matches(['_', '-', '+']).ends_with(|c: char| c.is_ascii_alphanumeric());
        let is_ambiguous = is_in_email || markup::is_in_url(text, offset);
        let follows_alphanumeric = text[..offset].ends_with(|c: char| c.is_ascii_alphanumeric());
        if follows_alphanumeric || (is_ambiguous && self.find_variable(&root.to_lowercase()).is_none()) {
            0
        } else {
            path.len()
        }
    }

    fn parse_placeholder(
        &mut self,
        path_text: &str,
        span: &Span,
        audience: TextAudience,
        use_kind: &UseKind,
    ) -> LowerResult<(TextTemplatePart, ValueType)> {
        let resolved = self.parse_path(path_text, span)?;
        let leaks_secret = if audience == TextAudience::Customer { displays_secret } else { contains_secret };
        if leaks_secret(&resolved.value_type, &self.catalog.types) {
            return Err(build_exposed_secret_error(span, &format!("putting `@{path_text}` in text")));
        }
        // No text may be rendered with a missing value, whatever its audience.
        self.record_use(&resolved, if *use_kind == UseKind::Decision { UseKind::Decision } else { UseKind::Value })?;
        Ok((TextTemplatePart::Placeholder(resolved.path), resolved.value_type))
    }
}

/// Moves the parts of `suffix` to the end of `template`, after a space.
pub fn append_template(template: &mut TextTemplate, suffix: &mut TextTemplate) {
    for part in std::iter::once(TextTemplatePart::Text(" ".into())).chain(suffix.0.drain(..)) {
        match (template.0.last_mut(), part) {
            (Some(TextTemplatePart::Text(previous)), TextTemplatePart::Text(text)) => previous.push_str(&text),
            (_, part) => template.0.push(part),
        }
    }
}
