//! Lowers text and commands to operations.

use tramline_types::{
    graph::{ArithmeticOp, AskOp, Expr, Op, RuleVerdict, SayOp},
    value::ValueType,
};

use super::{
    ProcedureLowerer,
    block::{JumpTarget, NodeBuilder},
    expr::build_arithmetic,
    parser::{BindingTarget, CommandParser, tokenize},
    scope::{ITEM_VARIABLE_ID, LowerError, LowerResult, build_error},
    syntax_typos::get_root_name,
    text::TextAudience,
};
use crate::{
    document::{
        CommandKeyword, CommandSyntax, TextSyntax,
        lexer::{CommandToken, CommandTokenKind},
        normalize_name,
    },
    flow::{FlowEdgeKind, FlowEvent, OptionalPathId, UseKind, VariableDefinition},
    suggest_name,
};

/// A command's tokens, split at its arrow.
pub struct CommandTokens<'w, 'd> {
    pub all: &'w [CommandToken<'d>],
    pub before_arrow: &'w [CommandToken<'d>],
    pub after_arrow: Option<&'w [CommandToken<'d>]>,
}

/// Where control goes after a command.
pub enum Continuation {
    Next,
    Jump(JumpTarget),
    /// The run ends, and does not return to a caller.
    Stop,
}

impl<'d> ProcedureLowerer<'_, 'd, '_> {
    pub fn lower_text(&mut self, text: &TextSyntax, builder: &mut NodeBuilder) {
        let check_result = self.check_text(text);
        if self.scope.report_if_error(check_result).is_none() {
            let tokens = tokenize(self.scope.text, &text.text);
            for token in tokens.iter().filter(|token| token.kind == CommandTokenKind::Variable) {
                if self.is_undefined(token) {
                    self.scope.define_variable(
                        &get_root_name(&token.text[1..]),
                        VariableDefinition::new(&token.span, None),
                        Vec::new(),
                    );
                }
            }
            builder.always_waits = true;
            builder.may_terminate = true;
            self.has_unresolved_jump = true;
            self.has_errors = true;
            return;
        }
        self.warn_about_instruction_prefix(text);
        if !text.is_quoted {
            self.require_model(
                &text.text,
                "text without quotation marks",
                "Put it in quotation marks, to be sent as written.",
            );
        }
        let template = self.scope.parse_template(&text.text, TextAudience::Customer, &UseKind::Value);
        let mut template = self.scope.report_if_error(template).map(|parsed| parsed.template).unwrap_or_default();
        let is_same_line = builder.text_line_starts.last() == Some(&text.line_start);
        match builder.ops.last_mut() {
            Some(Op::Say(previous)) if is_same_line && previous.is_quoted == text.is_quoted => {
                super::text::append_template(&mut previous.template, &mut template);
            }
            _ => {
                builder.push(
                    Op::Say(SayOp { template, is_quoted: text.is_quoted, template_call: None }),
                    self.scope.diagnostics.get_line_number(text.text.start),
                );
                builder.text_line_starts.push(text.line_start);
            }
        }
    }

    pub fn lower_command(&mut self, command: &CommandSyntax, builder: &mut NodeBuilder) -> Continuation {
        let tokens = tokenize(self.scope.text, &command.arguments);
        let arrow_index = tokens.iter().position(|token| token.kind == CommandTokenKind::Arrow);
        let command_tokens = CommandTokens {
            all: &tokens,
            before_arrow: &tokens[..arrow_index.unwrap_or(tokens.len())],
            after_arrow: arrow_index.map(|index| &tokens[index + 1..]),
        };
        let line = self.scope.diagnostics.get_line_number(command.head.start);
        let initial_error_count = self.scope.diagnostics.error_count();
        let result = match command.keyword {
            Some(CommandKeyword::End) => {
                return Continuation::Jump(JumpTarget { node: self.end, edge_kind: FlowEdgeKind::Fallthrough });
            }
            Some(CommandKeyword::Goto) => return self.lower_goto(command, &tokens),
            Some(CommandKeyword::Stop) => {
                builder.push(Op::Stop, line);
                return Continuation::Stop;
            }
            Some(CommandKeyword::Handoff) => {
                let span = match tokens.as_slice() {
                    [only] if only.kind == CommandTokenKind::Quoted => only.get_inner_span(),
                    _ => command.arguments.clone(),
                };
                let reason = self.scope.parse_template(&span, TextAudience::System, &UseKind::Value);
                builder.push(
                    Op::Handoff { reason: self.scope.report_if_error(reason).unwrap_or_default().template },
                    line,
                );
                return Continuation::Stop;
            }
            Some(CommandKeyword::Read | CommandKeyword::Write) => self.lower_action(command, &command_tokens, builder),
            Some(CommandKeyword::Holds) => return self.lower_verdict(RuleVerdict::Holds, command, builder),
            Some(CommandKeyword::Fails) => return self.lower_verdict(RuleVerdict::Fails, command, builder),
            Some(CommandKeyword::Unknown | CommandKeyword::Verify) => {
                return self.lower_verdict(RuleVerdict::Unknown, command, builder);
            }
            Some(CommandKeyword::Require) => self.lower_require(command, &command_tokens, builder),
            Some(CommandKeyword::Call) => self.lower_call(command, &command_tokens, builder),
            Some(CommandKeyword::Skill) => self.lower_skill(command, &command_tokens, builder),
            Some(CommandKeyword::Wait) => self.lower_wait(command, &command_tokens, builder),
            Some(CommandKeyword::Schedule) => self.lower_schedule(command, &command_tokens, builder),
            Some(CommandKeyword::Unschedule) => self.lower_unschedule(command, &command_tokens, builder),
            Some(CommandKeyword::Send) => self.lower_send(command, &command_tokens, builder),
            Some(CommandKeyword::Ask) => self.lower_ask(command, &tokens, builder).map(|op| builder.push(op, line)),
            Some(CommandKeyword::Run) => self.lower_run(command, &command_tokens).map(|op| builder.push(op, line)),
            Some(CommandKeyword::Attach) => self.lower_attach(command, &tokens).map(|op| builder.push(op, line)),
            Some(CommandKeyword::Set) => self.lower_set(command, &tokens).map(|op| builder.push(op, line)),
            Some(CommandKeyword::Add) => {
                self.lower_add_or_remove(command, &tokens, ArithmeticOp::Plus).map(|op| builder.push(op, line))
            }
            Some(CommandKeyword::Remove) => {
                self.lower_add_or_remove(command, &tokens, ArithmeticOp::Minus).map(|op| builder.push(op, line))
            }
            None => Err(LowerError::AlreadyReported),
        };
        let is_arrow_missing = command_tokens.after_arrow.is_none()
            && matches!(
                command.keyword,
                Some(CommandKeyword::Read | CommandKeyword::Write | CommandKeyword::Call | CommandKeyword::Skill)
            );
        if self.scope.report_if_error(result).is_none()
            || (is_arrow_missing && self.scope.diagnostics.error_count() > initial_error_count)
        {
            self.recover_from_invalid_command(command, &command_tokens, builder);
        }
        Continuation::Next
    }

    /// Treats an invalid command as having assigned its intended variables and having waited, to prevent cascading
    /// errors.
    fn recover_from_invalid_command(
        &mut self,
        command: &CommandSyntax,
        command_tokens: &CommandTokens,
        builder: &mut NodeBuilder,
    ) {
        let collect_variables = |tokens: &'_ [CommandToken]| -> Vec<BindingTarget> {
            let variable_tokens = tokens.iter().filter(|token| token.kind == CommandTokenKind::Variable);
            variable_tokens
                .map(|token| BindingTarget { name: get_root_name(&token.text[1..]), span: token.span.clone() })
                .collect()
        };
        let mut targets = collect_variables(command_tokens.after_arrow.unwrap_or(command_tokens.all));
        match command.keyword {
            _ if command_tokens.after_arrow.is_some() => {}
            Some(CommandKeyword::Ask | CommandKeyword::Set) => targets.truncate(1),
            Some(
                CommandKeyword::Add
                | CommandKeyword::Remove
                | CommandKeyword::Attach
                | CommandKeyword::Require
                | CommandKeyword::Schedule
                | CommandKeyword::Unschedule
                | CommandKeyword::Send,
            ) => targets.clear(),
            _ => {
                let last = targets.pop().filter(|variable| self.scope.find_variable(&variable.name).is_none());
                targets = Vec::from_iter(last);
            }
        }
        for variable in targets {
            self.scope.define_variable(&variable.name, VariableDefinition::new(&variable.span, None), Vec::new());
        }
        builder.always_waits = true;
        // An unknown command with no variables is most likely a misspelt `/end`, `/goto` or `/handoff`.
        builder.may_terminate |= command.keyword.is_none()
            && command_tokens.all.iter().all(|token| token.kind != CommandTokenKind::Variable);
        self.has_unresolved_jump |= builder.may_terminate;
        self.has_errors = true;
    }

    /// Parses up to `max_count` variable names after the arrow.
    pub fn parse_bindings(
        &mut self,
        command: &CommandSyntax,
        command_tokens: &CommandTokens<'_, 'd>,
        max_count: usize,
    ) -> LowerResult<Vec<BindingTarget>> {
        const HELP: &str = "End the command with `-> @name`. Put text that follows it in quotation marks.";
        let Some(after_arrow) = command_tokens.after_arrow else { return Ok(Vec::new()) };
        let mut parser = CommandParser::new(&mut self.scope, after_arrow, &command.arguments);
        let mut bindings = vec![parser.parse_binding(HELP)?];
        while bindings.len() < max_count && parser.eat_any(&[",", "and"]) {
            bindings.push(parser.parse_binding(HELP)?);
        }
        parser.expect_end(HELP).map(|()| bindings)
    }

    fn lower_goto(&mut self, command: &CommandSyntax, tokens: &[CommandToken]) -> Continuation {
        let raw_text = &self.scope.text[command.arguments.clone()];
        let name = normalize_name(raw_text.trim_matches(['(', ')', '"', '*']));
        let label = name.strip_prefix("step").map_or(name.as_str(), |label| label.trim_start_matches('_'));
        let label = label.trim_start_matches(['(', '"']);
        let steps = &self.document.steps;
        let node_by_number =
            label.parse().ok().and_then(|number| steps.binary_search_by_key(&number, |step| step.number).ok());
        let find_by_name = || [name.as_str(), label].into_iter().find_map(|name| self.step_names.get(name).copied());
        if let Some(node) = node_by_number.or_else(find_by_name) {
            self.reached_steps.push(node);
            return Continuation::Jump(JumpTarget { node, edge_kind: FlowEdgeKind::Goto });
        }
        let last_number = steps.last().map_or(1, |step| step.number);
        let default_help =
            format!("Write `/goto step` and a number up to {last_number}, or name a step: `3. (choose order) ...`.");
        let names = steps.iter().filter_map(|step| step.name.as_deref());
        let help = match label {
            "end" | "the_end" => "To finish, write `/end`.".into(),
            _ if label.parse::<u32>().is_ok() => default_help.into(),
            _ => suggest_name(raw_text, "", names, &default_help),
        };
        let (span, message) = if tokens.is_empty() {
            (&command.head, "this does not say which step to go to".to_owned())
        } else {
            (&command.arguments, format!("there is no `{raw_text}` to go to"))
        };
        self.scope.diagnostics.report_error(span, "unknown-step", message, help);
        self.has_unresolved_jump = true;
        Continuation::Stop
    }

    fn lower_ask(
        &mut self,
        command: &CommandSyntax,
        tokens: &[CommandToken<'d>],
        builder: &mut NodeBuilder,
    ) -> LowerResult<Op> {
        let (tokens, timeouts) = self.parse_timeouts(tokens, &command.head)?;
        let parsed = CommandParser::new(&mut self.scope, tokens, &command.head).parse_ask()?;
        let question = builder.take_question();
        if question.is_empty() {
            let help = "Put the question just before it: `\"Which day suits you?\" /ask date @day`.";
            self.scope.diagnostics.report_warning(
                &command.head,
                "no-question",
                "this asks for an answer without a question",
                help,
            );
        }
        self.has_question = true;
        builder.always_waits = true;
        let outcomes = parsed.exits.clone();
        if timeouts.is_some_and(|timeouts| timeouts.timeout.is_some()) {
            self.define_with_timeout(&parsed.target, parsed.value_type, outcomes, builder);
        } else {
            let definition = VariableDefinition {
                outcomes,
                ..VariableDefinition::new(&parsed.target.span, Some(parsed.value_type))
            };
            self.scope.define_variable(&parsed.target.name, definition, Vec::new());
        }
        Ok(Op::Ask(Box::new(AskOp {
            target: parsed.target.name,
            question,
            answer_spec: parsed.answer_spec,
            allowed_absences: parsed.exits,
            timeouts,
        })))
    }

    fn lower_run(&mut self, command: &CommandSyntax, command_tokens: &CommandTokens<'_, 'd>) -> LowerResult<Op> {
        const HELP: &str = "Write /run `price * 2` -> @total as money.";
        let mut parser = CommandParser::new(&mut self.scope, command_tokens.all, &command.head);
        let token = parser
            .take_token(CommandTokenKind::Code)
            .ok_or_else(|| parser.build_expected_error("code in backticks", HELP))?;
        parser
            .take_token(CommandTokenKind::Arrow)
            .ok_or_else(|| parser.build_expected_error("`->` and a name for the result", HELP))?;
        let target = parser.parse_binding(HELP)?;
        let declared_type = if parser.eat_any(&["as", "("]) { Some(parser.parse_type_name(&[])?) } else { None };
        parser.eat(")");
        parser.expect_end(HELP)?;
        let previous_type = parser.scope.get_variable_type(&target.name);
        let code = parser.scope.check_code(token, declared_type.as_ref(), previous_type.as_ref(), &UseKind::Value)?;
        self.scope.define_variable(
            &target.name,
            VariableDefinition::new(&target.span, Some(code.returns.clone())),
            Vec::new(),
        );
        Ok(Op::Set { target: target.name, value: Expr::Code(code) })
    }

    fn lower_set(&mut self, command: &CommandSyntax, tokens: &[CommandToken<'d>]) -> LowerResult<Op> {
        const HELP: &str = "Write `/set @total to @price times 2`.";
        let event_count = self.scope.events.len();
        let mut parser = CommandParser::new(&mut self.scope, tokens, &command.head);
        let target = parser.parse_binding(HELP)?;
        if !parser.eat("=") {
            parser.expect("to", HELP)?;
        }
        let previous_type = parser.scope.get_variable_type(&target.name);
        let is_bare =
            parser.peek().is_some_and(|next| matches!(next.kind, CommandTokenKind::Word | CommandTokenKind::Code));
        // A copy of an optional value is optional, and is checked where it is used.
        let is_copy = matches!(&tokens[parser.index..], [only] if only.kind == CommandTokenKind::Variable);
        let use_kind = if is_copy { UseKind::MayBeMissing } else { UseKind::Value };
        let expected = if is_bare { previous_type.as_ref() } else { None };
        let value = parser.with_use_kind(use_kind, |parser| parser.parse_expr(expected))?;
        parser.expect_end(HELP)?;
        let uses = self.scope.events[event_count..].iter().filter_map(|event| match event {
            FlowEvent::Use(variable_use)
                if variable_use.variable != ITEM_VARIABLE_ID
                    && matches!(value.expr, Expr::Path(_) | Expr::Arithmetic { .. }) =>
            {
                Some(variable_use)
            }
            _ => None,
        });
        let optional_dependencies = uses
            .flat_map(|variable_use| {
                variable_use
                    .optional_path_indexes
                    .iter()
                    .map(|&index| OptionalPathId { variable: variable_use.variable, index })
            })
            .collect();
        self.scope.define_variable(
            &target.name,
            VariableDefinition::new(&target.span, Some(value.value_type)),
            optional_dependencies,
        );
        Ok(Op::Set { target: target.name, value: value.expr })
    }

    /// Lowers `/add` and `/remove`, which also increment and decrement a number or an amount.
    fn lower_add_or_remove(
        &mut self,
        command: &CommandSyntax,
        tokens: &[CommandToken<'d>],
        op: ArithmeticOp,
    ) -> LowerResult<Op> {
        const HELP: &str = "Write `/add @item to @basket` or `/remove @item from @basket`.";
        let preposition = if op == ArithmeticOp::Plus { "to" } else { "from" };
        let mut parser = CommandParser::new(&mut self.scope, tokens, &command.head);
        let end = tokens.iter().rposition(|token| token.is_word(preposition)).unwrap_or(tokens.len());
        parser.index = end;
        parser.expect(preposition, HELP)?;
        let target = parser.parse_binding(HELP)?;
        parser.expect_end(HELP)?;
        let resolved = parser.scope.parse_path(&target.name, &target.span)?;
        parser.scope.record_use(&resolved, UseKind::Value)?;
        let item_type = match &resolved.value_type {
            ValueType::List(item_type) => item_type,
            number @ (ValueType::Number | ValueType::Money) => number,
            _ => {
                let help = format!("Start it with `/set @{} to an empty list of ...`.", target.name);
                return Err(build_error(&target.span, "wrong-type", format!("`@{}` is not a list", target.name), help));
            }
        };
        let mut parser = CommandParser::new(&mut self.scope, &tokens[..end], &command.head);
        let value = parser.parse_argument(item_type)?;
        parser.expect_end(HELP)?;
        let widened_type = (resolved.value_type == ValueType::Number && value.value_type == ValueType::Money)
            .then_some(ValueType::Money);
        parser.check_assignable(
            &value.value_type,
            widened_type.as_ref().unwrap_or(item_type),
            &parser.get_span_from(0),
            "this",
        )?;
        self.scope.define_variable(
            &target.name,
            VariableDefinition::new(&target.span, widened_type.or(Some(resolved.value_type))),
            Vec::new(),
        );
        Ok(Op::Set { target: target.name, value: build_arithmetic(Expr::Path(resolved.path), op, value.expr) })
    }
}
