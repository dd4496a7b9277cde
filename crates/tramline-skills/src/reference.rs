//! References to bindings, such as `{{order.items[1].name}}`, and the types that they resolve to.

use std::collections::BTreeMap;

use tramline_compiler::type_rules;
use tramline_types::{
    graph::SkillOp,
    value::{PathSegment, RecordTypes, TextTemplate, TextTemplatePart, ValuePath, ValueType},
};

pub(super) fn is_identifier(name: &str) -> bool {
    (1..=64).contains(&name.len())
        && name.chars().all(|character| character.is_alphanumeric() || "_-".contains(character))
}

/// Parses text that consists of exactly one `{{path}}`.
pub(super) fn parse_reference(text: &str) -> Option<ValuePath> {
    parse_path(text.strip_prefix("{{")?.strip_suffix("}}")?)
}

/// `[1]` is a list's first item, as in procedures. `.0` is also the first item, as in the catalog's JSON paths.
pub(super) fn parse_path(text: &str) -> Option<ValuePath> {
    let mut path: Option<ValuePath> = None;
    for part in text.trim().split('.') {
        let mut chunks = part.split('[');
        let name = chunks.next().filter(|name| is_identifier(name))?;
        match (&mut path, name.parse::<usize>()) {
            (None, _) => path = Some(ValuePath::from_variable(name)),
            (Some(path), Ok(index)) => path.segments.push(PathSegment::Index(index.checked_add(1)?)),
            (Some(path), Err(_)) => path.segments.push(PathSegment::Field(name.to_owned())),
        }
        for index in chunks {
            path.as_mut()?.segments.push(PathSegment::Index(index.strip_suffix(']')?.parse().ok()?));
        }
    }
    path
}

/// The type of each binding.
#[derive(Clone, Copy)]
pub(super) struct TypeEnvironment<'t> {
    pub bindings: &'t BTreeMap<String, ValueType>,
    pub types: &'t RecordTypes,
}

/// A path as the interpreter evaluates it, and the type of its value.
pub(super) struct TypedPath {
    pub path: ValuePath,
    pub value_type: ValueType,
}

impl TypeEnvironment<'_> {
    /// Returns `None` if `source_path` can never have a value.
    pub fn resolve_path(&self, source_path: &ValuePath) -> Option<TypedPath> {
        let mut value_type = self.bindings.get(&source_path.root)?.strip_optional().clone();
        let mut path = ValuePath::from_variable(SkillOp::get_variable_name(&source_path.root));
        for segment in &source_path.segments {
            let (segment, member_type) = match (segment, &value_type) {
                (PathSegment::Index(index @ 1..), ValueType::List(item)) => {
                    (PathSegment::Index(*index), (**item).clone())
                }
                (PathSegment::Field(name), _) => type_rules::resolve_member(&value_type, name, self.types)?,
                _ => return None,
            };
            path.segments.push(segment);
            value_type = member_type.strip_optional().clone();
        }
        Some(TypedPath { path, value_type })
    }

    /// Parses a guard's question. A reference that does not resolve is kept as literal text.
    pub fn parse_template(&self, text: &str) -> TextTemplate {
        let mut chunks = text.split("{{");
        let mut parts = vec![TextTemplatePart::Text(chunks.next().unwrap_or_default().to_owned())];
        for chunk in chunks {
            if let Some((path_text, remainder)) = chunk.split_once("}}")
                && let Some(source_path) = parse_path(path_text)
                && let Some(resolved) = self.resolve_path(&source_path)
            {
                parts.push(TextTemplatePart::Placeholder(resolved.path));
                parts.push(TextTemplatePart::Text(remainder.to_owned()));
            } else {
                parts.push(TextTemplatePart::Text(["{{", chunk].concat()));
            }
        }
        TextTemplate(parts)
    }
}
