//! Compiles one additional procedure against already compiled rules and actions.

use std::{rc::Rc, sync::Arc};

use tramline_types::graph::{Action, Policy};

use crate::{
    CompileOutput, CompiledProcedure, Diagnostic, SourceFile,
    diagnostic_sink::Span,
    link::{LinkEntry, build_unknown_rule_error},
    lower::{
        self, CompilationUnit, InputTypeHints, LinkedRule, LowerResult, Parameter, ProcedureSignature, SymbolResolver,
        build_error,
    },
    suggest_name,
};

impl CompileOutput {
    /// Returns the rule that checks the policy of `action`. Its parameters are the action's inputs that the policy
    /// references.
    pub fn get_policy(&self, action: &str) -> Option<&CompiledProcedure> {
        self.procedures.get(&Policy::build_graph_name(action))
    }

    /// Compiles a procedure that may require these rules and use these actions, but cannot call procedures. No rule is
    /// recompiled.
    pub fn compile_standalone(&self, source: &SourceFile) -> Result<CompiledProcedure, Vec<Diagnostic>> {
        let (LinkEntry { name, document, header, .. }, mut diagnostics) = LinkEntry::parse(source, &self.catalog);
        let unit = CompilationUnit { name: &name, path: &source.path, document: &document, header: &header };
        if document.steps.is_empty() {
            return Err(diagnostics.finish());
        }
        let mut resolver = StandaloneResolver(self);
        let signature =
            lower::lower_procedure(unit, &self.catalog, &InputTypeHints::new(), &mut resolver, &mut diagnostics);
        signature.procedure.ok_or_else(|| diagnostics.finish())
    }
}

struct StandaloneResolver<'c>(&'c CompileOutput);

impl SymbolResolver for StandaloneResolver<'_> {
    fn resolve_action(&self, name: &str, span: &Span, _: bool) -> LowerResult<Arc<Action>> {
        let actions = &self.0.catalog.actions;
        actions.get(name).cloned().ok_or_else(|| {
            let help = suggest_name(name, "", actions.keys().map(String::as_str), "Add it to actions.toml.");
            build_error(span, "unknown-action", format!("there is no action called `{name}`"), help)
        })
    }

    fn resolve_parameters(&self, name: &str, span: &Span, _: &str) -> LowerResult<Vec<Parameter>> {
        let message = format!("`{name}` cannot be called from a procedure that is compiled alone");
        Err(build_error(span, "unknown-procedure", message, "Put this file with the workspace's other procedures."))
    }

    fn resolve_signature(&mut self, _: &str, _: &InputTypeHints) -> Option<Rc<ProcedureSignature>> {
        None
    }

    fn resolve_rule(&mut self, name: &str, span: &Span, _: &str) -> LowerResult<LinkedRule> {
        let is_rule = |procedure: &CompiledProcedure| procedure.graph.rule.is_some();
        let rule = self.0.procedures.get(name).filter(|procedure| is_rule(procedure)).ok_or_else(|| {
            let rules = self.0.procedures.iter().filter(|(_, procedure)| is_rule(procedure));
            build_unknown_rule_error(name, span, rules.map(|(name, _)| name.as_str()))
        })?;
        Ok(LinkedRule::from(rule))
    }
}
