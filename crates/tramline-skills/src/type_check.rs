//! The gates that check a graph against the catalog: its tools, their arguments, and the type of each binding.

use std::collections::{BTreeMap, BTreeSet};

use tramline_compiler::{
    catalog::{Catalog, TypeNameError},
    format_quoted_name_hint, type_rules,
};
use tramline_types::{
    graph::Action,
    trace::skill::SkillDiagnosticCode,
    value::{ValuePath, ValueType},
};

use super::{
    definition::{SkillDefinition, SkillNodeKind},
    diagnostics::SkillDiagnosticSink,
    reference::{TypeEnvironment, TypedPath},
};

/// Longer tool names get no "did you mean" hint, which bounds the cost of computing edit distances.
const MAX_HINTED_NAME_BYTES: usize = 64;

pub(super) fn parse_declared_type(text: &str, catalog: &Catalog) -> Result<ValueType, TypeNameError> {
    catalog.parse_type(text).map(|value_type| type_rules::to_visible_type(&value_type))
}

/// The type of each binding, and the names whose type is unresolved because of an error that is already reported.
#[derive(Default)]
pub(super) struct BindingTypes {
    pub types: BTreeMap<String, ValueType>,
    unresolved: BTreeSet<String>,
    /// Names that different nodes bind to incompatible types. This is an error only if the name is read.
    conflicting: BTreeSet<String>,
}

impl BindingTypes {
    pub fn from_definition(skill: &SkillDefinition, catalog: &Catalog, diagnostics: &mut SkillDiagnosticSink) -> Self {
        let parse_type = |text: &str, diagnostics: &mut SkillDiagnosticSink| {
            let value_type = match parse_declared_type(text, catalog) {
                Ok(value_type) => value_type,
                Err(error) => {
                    diagnostics.report(SkillDiagnosticCode::WrongType, error.to_string());
                    return None;
                }
            };
            if type_rules::contains_secret(&value_type, &catalog.types) {
                diagnostics.report(
                    SkillDiagnosticCode::Secret,
                    "a skill's values are stored and shown to staff, so none may be a secret",
                );
            }
            Some(value_type)
        };
        let mut bindings = Self::default();
        diagnostics.node = None;
        for (name, text) in &skill.inputs {
            bindings.add_binding(name, parse_type(text, diagnostics));
        }
        for (id, node) in &skill.nodes {
            let value_type = match &node.kind {
                SkillNodeKind::Guard { answer_type, .. } => parse_type(answer_type, diagnostics.set_node(id)),
                SkillNodeKind::Action { tool, .. } => match catalog.actions.get(tool) {
                    Some(action) => {
                        let Some(return_type) = &action.returns else { continue };
                        Some(type_rules::to_visible_type(return_type))
                    }
                    None => None,
                },
                SkillNodeKind::Branch(_) | SkillNodeKind::Terminal | SkillNodeKind::Unknown => None,
            };
            if let Some(name) = &node.bind {
                bindings.add_binding(name, value_type);
            }
        }
        bindings.types.retain(|name, _| !bindings.conflicting.contains(name));
        bindings
    }

    fn add_binding(&mut self, name: &str, value_type: Option<ValueType>) {
        let Some(value_type) = value_type else {
            self.unresolved.insert(name.to_owned());
            return;
        };
        let existing_type = self.types.entry(name.to_owned()).or_insert_with(|| value_type.clone());
        match (existing_type.strip_optional(), value_type.strip_optional()) {
            (left, right) if left == right => {}
            (left, right) if type_rules::is_textual(left) && type_rules::is_textual(right) => {
                *existing_type = ValueType::Text
            }
            _ => {
                self.conflicting.insert(name.to_owned());
            }
        }
    }

    pub fn report_type_conflict(&self, path: &ValuePath, diagnostics: &mut SkillDiagnosticSink) {
        if self.conflicting.contains(&path.root) {
            diagnostics.report(
                SkillDiagnosticCode::WrongType,
                format!("`{}` is bound to values of different types; use two names", path.root),
            );
        }
    }

    /// `granted_tools` is the set of tools used in the episodes, if there are episodes.
    pub fn check_call(
        &self,
        tool: &str,
        args: &BTreeMap<String, Option<ValuePath>>,
        catalog: &Catalog,
        granted_tools: Option<&BTreeSet<String>>,
        diagnostics: &mut SkillDiagnosticSink,
    ) {
        if granted_tools.is_some_and(|granted_tools| !granted_tools.contains(tool)) {
            diagnostics.report(
                SkillDiagnosticCode::UngrantedTool,
                format!("the tool `{tool}` was not seen in the episodes, so is not granted"),
            );
        }
        let Some(action) = catalog.actions.get(tool) else {
            let hint = if catalog.invalid.contains(tool) {
                "; `tramline check` shows the mistake in its entry".into()
            } else if tool.len() <= MAX_HINTED_NAME_BYTES {
                format_quoted_name_hint(tool, catalog.actions.keys().map(String::as_str))
            } else {
                String::new()
            };
            diagnostics.report(SkillDiagnosticCode::UnwiredTool, format!("the catalog has no tool `{tool}`{hint}"));
            return;
        };
        let mut signature_types = action.inputs.iter().map(|(_, value_type)| value_type).chain(&action.returns);
        if signature_types.any(|value_type| type_rules::contains_secret(value_type, &catalog.types)) {
            diagnostics
                .report(SkillDiagnosticCode::Secret, format!("`{tool}` handles a secret, which a skill may not"));
        }
        for (name, value_type) in &action.inputs {
            if !args.contains_key(name) && !matches!(value_type, ValueType::Optional(_)) {
                diagnostics.report(
                    SkillDiagnosticCode::MissingArgument,
                    format!("`{tool}` also needs the argument `{name}` ({value_type})"),
                );
            }
        }
        for (name, path) in args {
            self.check_argument(action, name, path.as_ref(), catalog, diagnostics);
        }
    }

    fn check_argument(
        &self,
        action: &Action,
        name: &str,
        path: Option<&ValuePath>,
        catalog: &Catalog,
        diagnostics: &mut SkillDiagnosticSink,
    ) {
        let Some((_, expected)) = action.inputs.iter().find(|(input, _)| input == name) else {
            diagnostics
                .report(SkillDiagnosticCode::BadArgument, format!("`{}` takes no argument `{name}`", action.name));
            return;
        };
        let Some(path) = path.filter(|path| !self.unresolved.contains(&path.root)) else { return };
        let type_environment = TypeEnvironment { bindings: &self.types, types: &catalog.types };
        match type_environment.resolve_path(path) {
            None if self.conflicting.contains(&path.root) => self.report_type_conflict(path, diagnostics),
            None => diagnostics.report(
                SkillDiagnosticCode::BadArgument,
                format!("the argument `{name}` is `{path}`, which nothing binds"),
            ),
            Some(TypedPath { value_type: actual, .. })
                if !is_compatible_argument(&actual, expected.strip_optional()) =>
            {
                let actual = type_rules::describe_type(&actual);
                let expected = type_rules::describe_type(expected);
                diagnostics.report(
                    SkillDiagnosticCode::WrongType,
                    format!("the argument `{name}` must be {expected}, and `{path}` is {actual}"),
                );
            }
            Some(_) => {}
        }
    }
}

/// Less strict than assignability in procedures, since staff supply these values: any textual type is accepted for
/// another, any scalar for text, and money for a number.
fn is_compatible_argument(actual: &ValueType, expected: &ValueType) -> bool {
    let is_scalar = type_rules::is_ordered(actual) || *actual == ValueType::YesNo;
    type_rules::is_assignable(actual, expected)
        || (type_rules::is_textual(actual) && type_rules::is_textual(expected))
        || (is_scalar && *expected == ValueType::Text)
        || (type_rules::is_numeric(actual) && type_rules::is_numeric(expected))
}
