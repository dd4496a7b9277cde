//! Lowers `/require`, and links each action to its policy.

use std::{collections::BTreeSet, sync::Arc};

use tramline_types::{
    graph::{Action, Graph, GroupOperator, HandledOutcomes, Op, Policy, RequireOp, Requirement, RuleInvocation},
    value::{AbsenceReason, ValueType},
};

use super::{
    InvocationLocation, ProcedureLowerer,
    block::NodeBuilder,
    command::CommandTokens,
    inputs::Parameter,
    invoke::build_missing_inputs,
    parser::{BindingTarget, CommandParser},
    requirement::{HELP, RequirementSyntax},
    scope::{LowerError, LowerResult, VOID_TYPE, build_error},
};
use crate::{
    diagnostic_sink::Span,
    document::{CommandSyntax, lexer::CommandToken},
    flow::VariableDefinition,
    policy::hoist,
};

/// The maximum number of rule invocations in one requirement, including hoisted gates.
const MAX_RULES: usize = 400;

impl<'d> ProcedureLowerer<'_, 'd, '_> {
    pub fn lower_require(
        &mut self,
        command: &CommandSyntax,
        command_tokens: &CommandTokens<'_, 'd>,
        builder: &mut NodeBuilder,
    ) -> LowerResult<()> {
        let mut parser = CommandParser::new(&mut self.scope, command_tokens.before_arrow, &command.head);
        let syntax = parser.parse_requirement(false)?;
        parser.expect_end(HELP)?;
        let mut remaining_rule_count = MAX_RULES;
        let mut requirement = hoist::remove_repeated_gates(self.lower_requirement(
            &syntax,
            command_tokens.before_arrow,
            &mut remaining_rule_count,
        )?);
        hoist::assign_group_frames(&mut requirement, &mut self.group_frame_count);
        let target = self.parse_bindings(command, command_tokens, 1)?.pop();
        if let Some(target) = &target {
            self.define_require_result(target, &syntax, &requirement, builder);
        }
        let require = RequireOp {
            requirement,
            target: target.map(|target| target.name),
            handled_outcomes: HandledOutcomes::default(),
        };
        builder.push(Op::Require(Box::new(require)), self.scope.diagnostics.get_line_number(command.head.start));
        Ok(())
    }

    /// Reports the errors in every part, not only in the first.
    fn lower_requirement(
        &mut self,
        syntax: &RequirementSyntax,
        tokens: &[CommandToken<'d>],
        remaining_rule_count: &mut usize,
    ) -> LowerResult<Requirement> {
        let (operator, part_syntaxes) = match syntax {
            RequirementSyntax::Rule { token_range, is_negated } => {
                return self.lower_rule_invocation(&tokens[token_range.clone()], *is_negated, remaining_rule_count);
            }
            RequirementSyntax::Group(operator, parts) => (*operator, parts),
        };
        let mut parts = Vec::with_capacity(part_syntaxes.len());
        for part in part_syntaxes {
            let part = self.lower_requirement(part, tokens, remaining_rule_count);
            parts.extend(self.scope.report_if_error(part));
        }
        if operator == GroupOperator::Any {
            parts.sort_by_cached_key(|part| self.may_ask(part));
        }
        if parts.len() == part_syntaxes.len() {
            Ok(Requirement::new_group(operator, parts))
        } else {
            Err(LowerError::AlreadyReported)
        }
    }

    fn may_ask(&self, requirement: &Requirement) -> bool {
        let mut can_ask = false;
        requirement.visit_rules(&mut |invocation| {
            let rule = self.rules.get(&invocation.rule).and_then(|linked| linked.graph.rule.as_ref());
            can_ask |= rule.is_some_and(|rule| rule.may_ask);
        });
        can_ask
    }

    fn lower_rule_invocation(
        &mut self,
        tokens: &[CommandToken<'d>],
        is_negated: bool,
        remaining_rule_count: &mut usize,
    ) -> LowerResult<Requirement> {
        if *remaining_rule_count == 0 {
            return Err(LowerError::AlreadyReported);
        }
        let (first, last) = tokens.first().zip(tokens.last()).ok_or(LowerError::AlreadyReported)?;
        let full_span = first.span.start..last.span.end;
        let (name, span) =
            CommandParser::new(&mut self.scope, tokens, &full_span).parse_target("a rule's name", HELP)?;
        let graph = self.link_rule(&name, &span)?;
        let rule = graph.rule.as_ref().ok_or(LowerError::AlreadyReported)?;
        if is_negated && rule.opposite_refusal.is_none() {
            let message = format!("`{name}` has no words for a customer who is refused because it holds");
            self.scope.diagnostics.report_warning(
                &span,
                "no-refusal",
                message,
                "Give that rule an `Opposite refusal:` line.",
            );
        }

        let parameters: Vec<Parameter> =
            graph.parameters.iter().map(|(name, value_type)| (name.clone(), Some(value_type.clone()))).collect();
        let mut parser = CommandParser::new(&mut self.scope, tokens, &full_span);
        parser.index = super::find_target_name(tokens).map_or(0, |(length, _)| length);
        let mut arguments = parser.parse_arguments(&name, &span, &parameters);
        let mut inputs = build_missing_inputs(
            graph.parameters.iter().map(|(name, _)| name).filter(|name| !arguments.contains_key(*name)),
        );
        for (parameter, expected) in &graph.parameters {
            let Some((parameter, (value, span))) = arguments.remove_entry(parameter) else { continue };
            if value.value_type != *expected {
                let result =
                    parser.check_assignable(&value.value_type, expected, &span, &format!("the input `{parameter}`"));
                parser.scope.report_if_error(result);
            }
            inputs.insert(parameter, value.expr);
        }

        let invocation = RuleInvocation { rule: name, inputs, is_negated };
        let mut parts = hoist::instantiate_gates(&rule.gates, &invocation);
        let mut hoisted = Vec::new();
        for gate in &parts {
            gate.visit_rules(&mut |invocation| hoisted.push(invocation.rule.as_str()));
        }
        *remaining_rule_count = remaining_rule_count.saturating_sub(hoisted.len() + 1);
        if *remaining_rule_count == 0 {
            let message =
                format!("with the gates of its reads, this comes to more than the limit of {MAX_RULES} rules");
            return Err(build_error(&span, "too-large", message, "Move a group of them into a rule of its own."));
        }
        for gate in hoisted {
            self.link_rule(gate, &span)?;
        }
        if parts.is_empty() {
            return Ok(Requirement::Rule(invocation));
        }
        parts.push(Requirement::Rule(invocation));
        Ok(Requirement::new_group(GroupOperator::Gated, parts))
    }

    /// Resolves the rule `name`, and includes it in this procedure's version.
    fn link_rule(&mut self, name: &str, span: &Span) -> LowerResult<Arc<Graph>> {
        if let Some(linked) = self.rules.get(name) {
            return Ok(linked.graph.clone());
        }
        let linked = self.resolver.resolve_rule(name, span, self.name)?;
        let graph = linked.graph.clone();
        if graph.rule.as_ref().is_some_and(|rule| rule.needs_model) {
            let subject = format!("`{name}` has unquoted text or a sentence test, which");
            self.require_model(span, &subject, "Give its rules `Model: none` too, to see where.");
        }
        self.rules.insert(name.to_owned(), linked);
        Ok(graph)
    }

    /// Returns `action` linked to the compiled version of its policy.
    pub fn attach_policy(&mut self, action: Arc<Action>, span: &Span) -> LowerResult<Arc<Action>> {
        if action.policy.is_none() {
            return Ok(action);
        }
        let name = Policy::build_graph_name(&action.name);
        self.link_rule(&name, span)?;
        Ok(self.rules.get(&name).map_or(action.clone(), |policy| action.with_policy_version(&policy.version)))
    }

    /// Defines `target`, which fails with the name of the unmet rule. For a single rule, its value is what that rule
    /// returns.
    fn define_require_result(
        &mut self,
        target: &BindingTarget,
        syntax: &RequirementSyntax,
        requirement: &Requirement,
        builder: &NodeBuilder,
    ) {
        let mut errors = BTreeSet::from([RequireOp::UNKNOWN_ERROR]);
        let mut last_rule = None;
        requirement.visit_rules(&mut |invocation| {
            errors.insert(&invocation.rule);
            last_rule = self.rules.get(&invocation.rule);
        });
        let is_single_rule = matches!(syntax, RequirementSyntax::Rule { is_negated: false, .. });
        let value_type = match last_rule.and_then(|linked| linked.graph.returns.first()) {
            Some((_, value_type)) if is_single_rule => value_type.clone(),
            _ => ValueType::Record(VOID_TYPE.into()),
        };
        let outcomes =
            errors.into_iter().map(|name| Some(name.to_owned())).chain([None]).map(AbsenceReason::Failed).collect();
        let new_definition = VariableDefinition { outcomes, ..VariableDefinition::new(&target.span, Some(value_type)) };
        let definition = self.scope.define_variable(&target.name, new_definition, Vec::new());
        self.invocations.push(InvocationLocation {
            node: builder.node,
            op_index: builder.ops.len(),
            group_index: 0,
            definition,
        });
    }
}
