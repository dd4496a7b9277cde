//! Assembles a lowered procedure's graph, with the definitions that it uses and its source map.

use std::{collections::BTreeSet, sync::Arc};

use tramline_types::graph::{self, Graph, Version};

use super::{CompilationUnit, Parameter, ProcedureLowerer, ProcedureSignature};
use crate::{CompiledProcedure, SourceMap, document::StepSyntax, flow::ControlFlowGraph, type_rules};

impl ProcedureLowerer<'_, '_, '_> {
    /// Returns `None` if the procedure or one of its callees has an error.
    pub fn assemble_procedure(
        self,
        unit: CompilationUnit,
        cfg: &ControlFlowGraph,
        signature: &ProcedureSignature,
    ) -> Option<CompiledProcedure> {
        let diagnostics = &*self.scope.diagnostics;
        let header = unit.header;
        if self.has_errors || diagnostics.error_count() > 0 {
            return None;
        }
        let get_version =
            |callee: &ProcedureSignature| callee.procedure.as_ref().map(|procedure| procedure.version.clone());
        let rules = self.rules.iter().map(|(name, rule)| Some((name.clone(), rule.version.clone())));
        let calls = self.calls.iter().map(|(name, callee)| Some((name.clone(), get_version(callee)?)));
        let calls = calls.chain(rules).collect::<Option<_>>()?;
        let require_types = |parameters: &[Parameter]| {
            parameters.iter().map(|(name, value_type)| Some((name.clone(), value_type.clone()?))).collect::<Option<_>>()
        };

        let record_types = &self.scope.catalog.types;
        let mut used_types = BTreeSet::new();
        let definitions = cfg.variables.iter().flat_map(|variable| &variable.definitions);
        let action_types = self
            .actions
            .values()
            .flat_map(|action| action.inputs.iter().map(|(_, value_type)| value_type).chain(&action.returns));
        let callee_types = self
            .calls
            .values()
            .flat_map(|callee| callee.parameters.iter().chain(&callee.returns).flat_map(|(_, value_type)| value_type));
        let rule_types =
            self.rules.values().flat_map(|rule| rule.graph.parameters.iter().map(|(_, value_type)| value_type));
        for value_type in definitions
            .flat_map(|definition| &definition.value_type)
            .chain(action_types)
            .chain(callee_types)
            .chain(rule_types)
        {
            type_rules::visit_nested_types(value_type, record_types, &mut used_types, |_| {});
        }
        let types = used_types
            .into_iter()
            .filter_map(|name| Some((name.to_owned(), record_types.get(name)?.clone())))
            .collect();

        let build_default_title = || {
            let mut characters = unit.name.chars().map(|c| if c == '_' { ' ' } else { c });
            characters.next().into_iter().flat_map(char::to_uppercase).chain(characters).collect()
        };
        let graph = Graph {
            format: graph::FORMAT_VERSION,
            compiler: graph::COMPILER_VERSION,
            name: unit.name.to_owned(),
            title: header.title.clone().filter(|title| !title.is_empty()).unwrap_or_else(build_default_title),
            when: header.when.clone(),
            phrases: header.phrases.clone(),
            parameters: require_types(&signature.parameters)?,
            returns: require_types(&signature.returns)?,
            is_model_free: header.is_model_free,
            result_ttl: header.remember,
            attempt_limit: header.attempts,
            rule: self.rule,
            nodes: self.nodes,
            calls,
            types: Arc::new(types),
            actions: self.actions,
        };
        let get_line_range = |step: &StepSyntax| {
            diagnostics.get_line_number(step.head.start)..diagnostics.get_line_number(step.end.saturating_sub(1)) + 1
        };
        let steps = unit.document.steps.iter().map(|step| (step.number, get_line_range(step))).collect();
        let source_map = SourceMap { file: unit.path.to_owned(), steps, nodes: self.lines };
        Some(CompiledProcedure {
            version: Version::from_canonical_json(&graph.to_canonical_json()),
            graph: Arc::new(graph),
            source_map,
        })
    }
}
