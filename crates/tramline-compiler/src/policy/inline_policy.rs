//! Converts a catalog action's `policy` to the equivalent rule: `/require` the policy, then `/holds`.

use std::{collections::BTreeMap, sync::Arc};

use tramline_types::graph::{Action, Policy};

use crate::{
    CompiledProcedure, SourceFile,
    catalog::Catalog,
    diagnostic_sink::{DiagnosticSink, Span},
    document::{
        CommandKeyword, CommandSyntax, Document, StatementSyntax, StepSyntax,
        lexer::{CommandTokenKind, Lexer, measure_path},
    },
    lower::{BindingTarget, ProcedureHeader},
    type_rules::to_visible_type,
};

#[derive(Clone, Debug)]
pub struct InlinePolicy {
    pub catalog: Arc<SourceFile>,
    pub action: Arc<Action>,
    /// The span of the policy text in the catalog.
    pub span: Span,
}

impl Catalog {
    /// Links each action to its compiled policy, so that every user of an action from this catalog also gets its
    /// policy.
    pub(crate) fn link_policies(&mut self, procedures: &BTreeMap<String, CompiledProcedure>) {
        for (name, action) in self.actions.iter_mut().filter(|(_, action)| action.policy.is_some()) {
            if let Some(policy) = procedures.get(&Policy::build_graph_name(name)) {
                *action = action.with_policy_version(&policy.version);
            }
        }
    }
}

impl InlinePolicy {
    /// The returned sink locates its diagnostics in the catalog file.
    pub fn build_document(&self) -> (Document, ProcedureHeader, DiagnosticSink<'_>) {
        let policy_text = self.action.policy.as_ref().map_or("", |policy| &policy.text);
        let mut diagnostics = DiagnosticSink::new(&self.catalog);
        diagnostics.source_offsets = self.compute_source_offsets(policy_text);
        let text = convert_placeholders_to_variables(policy_text);

        let mut parameters: Vec<(BindingTarget, _)> = Vec::new();
        for token in Lexer::new(&text, 0..text.len()).filter(|token| token.kind == CommandTokenKind::Variable) {
            let root = token.text[1..].split(['.', '[']).next().unwrap_or_default().to_lowercase();
            let input = self.action.inputs.iter().find(|(name, _)| *name == root);
            if let Some((_, value_type)) = input
                && parameters.iter().all(|(parameter, _)| parameter.name != root)
            {
                parameters.push((BindingTarget { name: root, span: token.span }, Some(to_visible_type(value_type))));
            }
        }
        let full_span = 0..text.len();
        let build_command = |keyword, arguments| {
            StatementSyntax::Command(CommandSyntax {
                keyword: Some(keyword),
                head: full_span.clone(),
                arguments,
                is_joined: false,
            })
        };
        let body =
            vec![build_command(CommandKeyword::Require, full_span.clone()), build_command(CommandKeyword::Holds, 0..0)];
        let steps = vec![StepSyntax { number: 1, name: None, head: full_span.clone(), end: full_span.end, body }];
        let header = ProcedureHeader {
            title: Some(format!("Policy of {}", self.action.name)),
            rule_description: Some(text.split_whitespace().collect::<Vec<_>>().join(" ")),
            parameters,
            ..ProcedureHeader::default()
        };
        (Document { text, steps, ..Document::default() }, header, diagnostics)
    }

    /// Returns the catalog offset of each byte of `text`, skipping quotation marks and escapes.
    fn compute_source_offsets(&self, text: &str) -> Vec<usize> {
        let source = self.catalog.text.as_bytes();
        let mut offset = self.span.start + 1;
        let mut source_offsets = vec![self.span.start; text.len() + 1];
        for (source_offset, byte) in source_offsets.iter_mut().zip(text.bytes()) {
            let remainder = source.get(offset..self.span.end).unwrap_or_default();
            let position = remainder.iter().take(8).position(|source_byte| *source_byte == byte);
            *source_offset = (offset + position.unwrap_or_default()).min(self.span.end);
            offset += position.map_or(0, |skipped_count| skipped_count + 1);
        }
        source_offsets
    }
}

/// Rewrites `{order.id}`, the input syntax of the rest of the catalog, to `@order.id`. Preserves byte offsets.
fn convert_placeholders_to_variables(policy_text: &str) -> String {
    let mut text = policy_text.replace(['\r', '\n', '\t'], " ");
    let braces = Lexer::new(policy_text, 0..policy_text.len()).filter(|token| token.is_word("{"));
    for open_offset in braces.map(|token| token.span.start) {
        let close_offset = open_offset + 1 + measure_path(&policy_text[open_offset + 1..]);
        if policy_text[close_offset..].starts_with('}') {
            text.replace_range(open_offset..=open_offset, "@");
            text.replace_range(close_offset..=close_offset, " ");
        }
    }
    text
}
