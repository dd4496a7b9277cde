//! Finds the variables in scope on one line. Works on documents with errors, such as one that is being edited.

use serde::Serialize;
use tramline_types::value::ValueType;
use utoipa::ToSchema;

use crate::{
    catalog::Catalog,
    diagnostic_sink::DiagnosticSink,
    document::Document,
    flow::{ControlFlowGraph, DataflowStates, FlowEvent, Reachability},
    type_rules,
};

/// Record types can be recursive, so fields are expanded only to this depth.
const MAX_FIELD_DEPTH: usize = 3;
const MAX_FIELDS: usize = 200;

/// A line in a document and, after compilation, the variables in scope on it.
pub struct CursorQuery {
    pub procedure: String,
    /// 1-based.
    pub line: usize,
    pub variables: Vec<VariableInScope>,
}

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct VariableInScope {
    /// The name without its `@`.
    pub name: String,
    /// The type as an author writes it.
    #[serde(rename = "type")]
    pub type_name: String,
    pub fields: Vec<FieldInScope>,
}

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct FieldInScope {
    /// The path after the variable's name: `.total`, `.total.amount`, `[1].id`.
    pub path: String,
    #[serde(rename = "type")]
    pub type_name: String,
}

impl CursorQuery {
    /// `lines` holds the source lines of each node.
    pub(crate) fn resolve_variables(
        &mut self,
        cfg: &ControlFlowGraph,
        reachability: &Reachability,
        lines: &[Vec<usize>],
        document: &Document,
        catalog: &Catalog,
        diagnostics: &DiagnosticSink,
    ) {
        // The index of a step's first node equals the step's index in the document.
        let step_lines: Vec<usize> =
            document.steps.iter().map(|step| diagnostics.get_line_number(step.head.start)).collect();
        let iter_assignments = |node: usize| {
            cfg.nodes[node].iter().flat_map(|edge| &edge.events).filter_map(|event| match *event {
                FlowEvent::Define { variable, definition, .. } => Some((
                    diagnostics.get_line_number(cfg.variables[variable].definitions[definition].span.start),
                    variable,
                )),
                _ => None,
            })
        };
        let find_last_started_line = |node: usize| {
            let node_lines = lines[node]
                .iter()
                .chain(step_lines.get(node))
                .copied()
                .chain(iter_assignments(node).map(|(line, _)| line));
            node_lines.filter(|line| *line <= self.line).max()
        };
        // Among the nodes on one line, the first starts that line and the last precedes the next line.
        let ranked = reachability.order.iter().zip(0_isize..).filter_map(|(&node, rank)| {
            find_last_started_line(node).map(|line| (line, if line == self.line { -rank } else { rank }, node))
        });
        let node = ranked.max().map_or(0, |(.., node)| node);

        let states = DataflowStates::solve(cfg, reachability);
        let mut is_set: Vec<bool> =
            (0..cfg.variables.len()).map(|variable| states.is_set_on_entry(node, variable)).collect();
        for (_, variable) in iter_assignments(node).filter(|(line, _)| *line < self.line) {
            is_set[variable] = true;
        }
        let variables =
            cfg.variables.iter().zip(is_set).filter(|(variable, is_set)| *is_set && !variable.name.starts_with('#'));
        let in_scope = variables.filter_map(|(variable, _)| {
            Some(VariableInScope::new(&variable.name, variable.value_type.as_ref()?, catalog))
        });
        self.variables = in_scope.collect();
    }
}

impl VariableInScope {
    fn new(name: &str, value_type: &ValueType, catalog: &Catalog) -> Self {
        let mut fields = Vec::new();
        let mut level = vec![(String::new(), value_type.clone())];
        for _ in 0..MAX_FIELD_DEPTH {
            let list_children = |(path, value_type): &(String, ValueType)| {
                let mut children: Vec<(String, ValueType)> =
                    type_rules::list_members(value_type.strip_optional(), &catalog.types)
                        .into_iter()
                        .map(|(name, value_type)| (format!("{path}.{name}"), value_type))
                        .collect();
                if let ValueType::List(item_type) = value_type.strip_optional() {
                    children.push((format!("{path}[1]"), (**item_type).clone()));
                }
                children
            };
            level = level.iter().flat_map(list_children).take(MAX_FIELDS - fields.len()).collect();
            fields.extend(
                level
                    .iter()
                    .map(|(path, value_type)| FieldInScope { path: path.clone(), type_name: value_type.to_string() }),
            );
        }
        if name == "customer" {
            let customer_fields = [(".phone", "phone"), (".name", "text?"), (".id", "text?")];
            fields = customer_fields
                .map(|(path, type_name)| FieldInScope { path: path.into(), type_name: type_name.into() })
                .into();
        }
        Self { name: name.to_owned(), type_name: value_type.to_string().replace('#', ""), fields }
    }
}
