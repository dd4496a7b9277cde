//! Lowers `/read`, `/write` and `/call`.

use std::collections::BTreeMap;

use tramline_types::{
    graph::{Action, ActionInvocation, Expr, HandledOutcomes, Op},
    value::{AbsenceReason, Value, ValueType},
};

use super::{
    InvocationLocation, ProcedureLowerer,
    block::NodeBuilder,
    command::CommandTokens,
    inputs::Parameter,
    parser::{BindingTarget, CommandParser},
    scope::{LowerError, LowerResult, VOID_TYPE, build_error},
    text::build_exposed_secret_error,
};
use crate::{
    Severity,
    diagnostic_sink::{Span, SpannedDiagnostic},
    document::{CommandKeyword, CommandSyntax},
    flow::{FlowEvent, VariableDefinition},
    type_rules::to_visible_type,
};

impl<'d> ProcedureLowerer<'_, 'd, '_> {
    pub fn lower_action(
        &mut self,
        command: &CommandSyntax,
        command_tokens: &CommandTokens<'_, 'd>,
        builder: &mut NodeBuilder,
    ) -> LowerResult<()> {
        let is_write = command.keyword == Some(CommandKeyword::Write);
        let mut parser = CommandParser::new(&mut self.scope, command_tokens.before_arrow, &command.head);
        let (name, span) =
            parser.parse_target("an action's name", "Write `/read orders for @customer.phone -> @orders`.")?;
        let action = self.resolver.resolve_action(&name, &span, is_write)?;
        if action.as_write().is_some() != is_write {
            let (description, keyword) =
                if is_write { ("only reads", "/read") } else { ("changes something", "/write") };
            let help = format!("Write `{keyword} {}`.", action.name);
            parser.scope.diagnostics.report_error(
                &command.head,
                "wrong-command",
                format!("`{}` {description}", action.name),
                help,
            );
        }
        let inputs = parse_action_inputs(&mut parser, &action, &span);
        let action = self.attach_policy(action, &span)?;
        if is_write {
            self.check_write_in_rule(Some(&action), &span);
        }
        let target = self.parse_bindings(command, command_tokens, 1)?.pop();
        let is_confirmed = action.as_write().is_some_and(|write| write.confirm.is_some());
        if is_write && action.as_write().is_some() && !is_confirmed {
            let message = format!("`{}` is an internal write, so the customer is not asked to confirm it", action.name);
            let help = "To have it confirmed, give it a `confirm` in actions.toml instead of `internal`.";
            self.scope
                .diagnostics
                .add(SpannedDiagnostic::new(&span, "internal-write", message, help).with_severity(Severity::Note));
        }
        builder.always_waits |= is_confirmed;
        builder.can_write |= is_write;

        let handled_outcomes = HandledOutcomes::default();
        let invocation = ActionInvocation {
            action: action.name.clone(),
            inputs,
            target: target.clone().map(|binding| binding.name),
            handled_outcomes,
        };
        let group_index = match builder.ops.last_mut() {
            Some(Op::Write(group)) if is_write && command.is_joined => {
                self.check_joined_write(group, &invocation, &action, command, &span);
                group.push(invocation);
                group.len() - 1
            }
            _ => {
                let op = if is_write { Op::Write(vec![invocation]) } else { Op::Read(invocation) };
                builder.push(op, self.scope.diagnostics.get_line_number(command.head.start));
                0
            }
        };
        if is_confirmed {
            self.confirmed_writes.entry((builder.node, builder.ops.len() - 1)).or_insert(span);
        }
        if let Some(target) = target {
            self.define_result(&target, &action, is_confirmed, builder, group_index);
        }
        self.actions.insert(action.name.clone(), action);
        Ok(())
    }

    /// Checks that `invocation` can share one confirmation with the earlier writes in `group`.
    fn check_joined_write(
        &mut self,
        group: &[ActionInvocation],
        invocation: &ActionInvocation,
        action: &Action,
        command: &CommandSyntax,
        name_span: &Span,
    ) {
        let mut names = Vec::new();
        for input in invocation.inputs.values() {
            input.visit_used_variables(&mut |name| names.push(name));
        }
        names.extend(invocation.target.as_deref());
        let is_group_result = |name: &&str| group.iter().any(|write| write.target.as_deref() == Some(*name));
        if let Some(name) = names.into_iter().find(is_group_result) {
            let message = format!("`@{name}` is the result of a write that is confirmed together with this one");
            let help = "Take away the `and`, so that each is confirmed and made by itself.";
            self.scope.diagnostics.report_error(&command.arguments, "write-group", message, help);
        }
        if action.policy.is_some() {
            let message = format!("`{}` has a policy, which the write before it could make untrue", action.name);
            let help = "Put it first, or take away the `and` so that each is confirmed and made by itself.";
            self.scope.diagnostics.report_error(name_span, "write-group", message, help);
        }
    }

    /// Defines `target` as the result of the last operation of `builder`.
    fn define_result(
        &mut self,
        target: &BindingTarget,
        action: &Action,
        is_confirmed: bool,
        builder: &NodeBuilder,
        group_index: usize,
    ) {
        let node = builder.node;
        let op_index = builder.ops.len() - 1;
        let failures = action.errors.iter().cloned().map(Some).chain([None]).map(AbsenceReason::Failed);
        let outcomes = failures.chain(is_confirmed.then_some(AbsenceReason::Declined)).collect();
        let group = self.invocations.iter().rev().take_while(|other| (other.node, other.op_index) == (node, op_index));
        let siblings: Vec<_> = group.map(|other| other.definition).collect();
        let value_type =
            Some(action.returns.as_ref().map_or_else(|| ValueType::Record(VOID_TYPE.into()), to_visible_type));
        let new_definition =
            VariableDefinition { span: target.span.clone(), value_type, outcomes, siblings: siblings.clone() };
        let definition = self.scope.define_variable(&target.name, new_definition, Vec::new());
        for sibling in siblings {
            self.scope.variables[sibling.variable].definitions[sibling.index].siblings.push(definition);
        }
        self.invocations.push(InvocationLocation { node, op_index, group_index, definition });
    }

    pub fn lower_call(
        &mut self,
        command: &CommandSyntax,
        command_tokens: &CommandTokens<'_, 'd>,
        builder: &mut NodeBuilder,
    ) -> LowerResult<()> {
        let mut parser = CommandParser::new(&mut self.scope, command_tokens.before_arrow, &command.head);
        let (name, span) = parser.parse_target("a procedure's name", "Write `/call contact -> @email`.")?;
        let arguments =
            parser.parse_arguments(&name, &span, &self.resolver.resolve_parameters(&name, &span, self.name)?);
        let hints = arguments.iter().map(|(name, (value, _))| (name.clone(), value.value_type.clone())).collect();
        let callee = self.resolver.resolve_signature(&name, &hints).ok_or(LowerError::AlreadyReported)?;
        let mut inputs = build_missing_inputs(callee.parameters.iter().map(|(name, _)| name));
        for (input, (value, span)) in arguments {
            if let Some((_, Some(expected))) = callee.parameters.iter().find(|(name, _)| *name == input) {
                let result =
                    parser.check_assignable(&value.value_type, expected, &span, &format!("the input `{input}`"));
                parser.scope.report_if_error(result);
            }
            inputs.insert(input, value.expr);
        }
        let targets = self.parse_bindings(command, command_tokens, usize::MAX)?;
        if !targets.is_empty() && targets.len() != callee.returns.len() {
            let names: Vec<String> = callee.returns.iter().map(|(name, _)| format!("@{name}")).collect();
            let help = if names.is_empty() {
                "Take away the `->`, or give that procedure a `Returns:` line.".to_owned()
            } else {
                format!("Write `-> {}`.", names.join(", "))
            };
            let message = format!("`{name}` returns {} value(s), not {}", names.len(), targets.len());
            return Err(build_error(&targets[0].span, "wrong-results", message, help));
        }
        if callee.requires_model {
            self.require_model(
                &span,
                &format!("`{name}` has unquoted text or a sentence test, which"),
                "Give it `Model: none` too, to see where.",
            );
        }
        if let Some(value) = callee.unchecked_optional.clone() {
            self.scope.events.push(FlowEvent::UncheckedCall { span, value });
        }
        for (variable, (_, value_type)) in targets.iter().zip(&callee.returns) {
            self.scope.define_variable(
                &variable.name,
                VariableDefinition::new(&variable.span, value_type.clone()),
                Vec::new(),
            );
            if callee.is_remembered {
                self.scope.remembered.insert(variable.name.clone());
            }
        }
        builder.always_waits |= callee.always_waits;
        builder.can_write |= callee.can_write;
        if callee.can_write {
            self.check_write_in_rule(None, &command.head);
        }
        self.calls.insert(name.clone(), callee);
        let targets = targets.into_iter().map(|variable| variable.name).collect();
        builder.push(
            Op::Call { procedure: name, inputs, targets },
            self.scope.diagnostics.get_line_number(command.head.start),
        );
        Ok(())
    }
}

fn parse_action_inputs(parser: &mut CommandParser, action: &Action, head: &Span) -> BTreeMap<String, Expr> {
    let parameters: Vec<Parameter> =
        action.inputs.iter().map(|(name, value_type)| (name.clone(), Some(to_visible_type(value_type)))).collect();
    let mut arguments = parser.parse_arguments(&action.name, head, &parameters);
    let mut inputs = build_missing_inputs(action.inputs.iter().map(|(name, _)| name));
    for (name, expected) in &action.inputs {
        let Some((value, span)) = arguments.remove(name) else { continue };
        let templates = action.as_write().into_iter().flat_map(|write| write.confirm.iter().chain(&write.once_per));
        let is_displayed =
            || templates.flat_map(|template| template.iter_placeholders()).any(|placeholder| placeholder.root == *name);
        let result = match (&value.value_type, expected.strip_optional()) {
            (ValueType::Secret, ValueType::Text) if is_displayed() => {
                Err(build_exposed_secret_error(&span, "the confirmation of this write"))
            }
            (ValueType::Secret, ValueType::Text) => Ok(()),
            (actual, _) => parser.check_assignable(actual, expected, &span, &format!("the input `{name}`")),
        };
        parser.scope.report_if_error(result);
        inputs.insert(name.clone(), value.expr);
    }
    inputs
}

/// Maps each of `names` to a missing value. A graph lists every input, including optional ones that the author omitted.
pub fn build_missing_inputs<'n>(names: impl Iterator<Item = &'n String>) -> BTreeMap<String, Expr> {
    names.map(|name| (name.clone(), Expr::Literal(Value::MISSING))).collect()
}
