//! Lowers `/wait`, `/schedule`, `/unschedule` and `/send`, and parses `remind after` and `give up after`.

use std::collections::BTreeMap;

use tramline_types::{
    graph::{EventWaitSpec, Expr, MessageTemplateCall, Op, QuestionTimeouts, SayOp, TimeSpec, TimerOp},
    value::{AbsenceReason, Period, TextTemplate, TextTemplatePart, Value, ValueType},
};

use super::{
    InvocationLocation, ProcedureLowerer,
    block::NodeBuilder,
    command::CommandTokens,
    inputs::{CallArguments, Parameter},
    invoke::build_missing_inputs,
    parser::{BindingTarget, CommandParser},
    scope::{LowerError, LowerResult, build_error},
    text::{TextAudience, build_exposed_secret_error},
};
use crate::{
    diagnostic_sink::Span,
    document::{
        CommandSyntax,
        lexer::{CommandToken, CommandTokenKind},
        normalize_name,
    },
    flow::{UseKind, VariableDefinition},
    suggest_name,
    type_rules::{contains_secret, is_temporal, to_visible_type},
};

const WAIT_HELP: &str = "Write `/wait 2 hours`, `/wait until @day at 9:00` or \
                    `/wait for payment about @order.id -> @payment, give up after 1 day`.";
const SCHEDULE_HELP: &str =
    "Write `/schedule reminder for @slot at @slot.starts minus 1 day as \"reminder @slot.id\"`.";
const TIMEOUTS_HELP: &str = "End the line with `, remind after 1 hour, give up after 1 day`.";
/// The variable for an event that the author did not name. Authors cannot type a `#`.
const UNNAMED_EVENT_VARIABLE: &str = "#event";

struct ParsedEventWait {
    event: String,
    /// The fields that identify the event's subject, each with its value.
    correlation_fields: Vec<(String, Expr)>,
    target: BindingTarget,
}

impl<'d> ProcedureLowerer<'_, 'd, '_> {
    /// Parses `, remind after ...` and `, give up after ...` from the end of a command, and returns the tokens before
    /// them.
    pub fn parse_timeouts<'t>(
        &mut self,
        tokens: &'t [CommandToken<'d>],
        head: &Span,
    ) -> LowerResult<(&'t [CommandToken<'d>], Option<QuestionTimeouts>)> {
        let mut parser = CommandParser::new(&mut self.scope, tokens, head);
        while parser.peek().is_some()
            && !["remind after", "remind them", "give up"].iter().any(|phrase| parser.is_next(phrase))
        {
            parser.index += 1;
        }
        let start = parser.index;
        let mut timeouts = QuestionTimeouts::default();
        if start == tokens.len() {
            return Ok((tokens, None));
        }
        while let Some(is_reminder) = parser.eat_keyword(&[("remind them", true), ("remind", true), ("give up", false)])
        {
            parser.expect("after", TIMEOUTS_HELP)?;
            let slot = if is_reminder { &mut timeouts.reminder_delay } else { &mut timeouts.timeout };
            if slot.replace(parser.parse_duration()?).is_some() {
                return Err(build_error(
                    &parser.get_span_from(start),
                    "bad-command",
                    "this is said twice",
                    "Keep one.",
                ));
            }
            parser.eat_any(&[", and", ", then", ",", "and", "then"]);
        }
        parser.expect_end(TIMEOUTS_HELP)?;
        if timeouts
            .reminder_delay
            .zip(timeouts.timeout)
            .is_some_and(|(reminder_delay, timeout)| reminder_delay.to_duration() >= timeout.to_duration())
        {
            let help = "Both count from the question, so make the reminder the shorter.";
            return Err(build_error(
                &parser.get_span_from(start),
                "bad-command",
                "it gives up before it reminds",
                help,
            ));
        }
        let end = tokens[..start]
            .iter()
            .rposition(|token| !token.is_word(",") && !token.is_word("and"))
            .map_or(0, |index| index + 1);
        Ok((&tokens[..end], Some(timeouts)))
    }

    /// Defines `target` as the result of the next operation to be pushed, which may time out.
    pub fn define_with_timeout(
        &mut self,
        target: &BindingTarget,
        value_type: ValueType,
        mut outcomes: Vec<AbsenceReason>,
        builder: &NodeBuilder,
    ) {
        outcomes.push(AbsenceReason::TimedOut);
        let new_definition = VariableDefinition { outcomes, ..VariableDefinition::new(&target.span, Some(value_type)) };
        let definition = self.scope.define_variable(&target.name, new_definition, Vec::new());
        self.invocations.push(InvocationLocation {
            node: builder.node,
            op_index: builder.ops.len(),
            group_index: 0,
            definition,
        });
    }

    fn push_timer_op(&mut self, timer_op: TimerOp, command: &CommandSyntax, builder: &mut NodeBuilder) {
        if self.rule.is_some() {
            let message = "a rule only checks things";
            let help = "Put this in the procedure, after its `/require`.";
            self.scope.diagnostics.report_error(&command.head, "write-in-rule", message, help);
        }
        // A wait until a point in time does not pause once that time has passed, so it does not count as a wait in a
        // loop.
        builder.always_waits |= timer_op.get_max_pause().is_some_and(|pause| pause.to_duration().is_positive());
        builder.can_write |= timer_op.has_external_effect();
        self.has_timer_op = true;
        builder.push(Op::Timed(Box::new(timer_op)), self.scope.diagnostics.get_line_number(command.head.start));
    }

    pub fn lower_wait(
        &mut self,
        command: &CommandSyntax,
        command_tokens: &CommandTokens<'_, 'd>,
        builder: &mut NodeBuilder,
    ) -> LowerResult<()> {
        let (tokens, timeouts) = self.parse_timeouts(command_tokens.all, &command.head)?;
        let mut parser = CommandParser::new(&mut self.scope, tokens, &command.head);
        let is_until = parser.eat_any(&["until", "till"]);
        let is_for = !is_until && parser.eat("for");
        let is_event_wait = is_for
            && parser.peek().is_some_and(|token| {
                token.kind == CommandTokenKind::Word && !token.is_word("a") && !token.is_word("an")
            });
        let timer_op = if is_event_wait {
            let ParsedEventWait { event, correlation_fields, target } = parser.parse_event_wait()?;
            let Some(QuestionTimeouts { reminder_delay: None, timeout: Some(timeout), .. }) = timeouts else {
                let help = "End it with `, give up after 1 day`. To remind the customer, do so once it has timed out.";
                return Err(build_error(
                    &command.head,
                    "bad-command",
                    "this needs a time to give up, and no reminder",
                    help,
                ));
            };
            self.define_with_timeout(&target, ValueType::Record(event.clone()), Vec::new(), builder);
            TimerOp::Await(EventWaitSpec {
                event,
                correlation_fields,
                target: target.name,
                timeout,
                handles_timeout: false,
            })
        } else if timeouts.is_some() {
            return Err(build_error(&command.arguments, "bad-command", "a wait for a time ends by itself", WAIT_HELP));
        } else {
            let time_spec = if is_until { parser.parse_time_spec()? } else { parser.parse_delay()? };
            parser.expect_end(WAIT_HELP)?;
            TimerOp::Wait(time_spec)
        };
        self.push_timer_op(timer_op, command, builder);
        Ok(())
    }

    pub fn lower_schedule(
        &mut self,
        command: &CommandSyntax,
        command_tokens: &CommandTokens<'_, 'd>,
        builder: &mut NodeBuilder,
    ) -> LowerResult<()> {
        let tokens = command_tokens.all;
        let build_missing_error = |missing_part: &str| {
            build_error(&command.head, "bad-command", format!("this does not say {missing_part}"), SCHEDULE_HELP)
        };
        let key_index = tokens
            .iter()
            .rposition(|token| token.is_word("as"))
            .ok_or_else(|| build_missing_error("what its key is, after `as`"))?;
        // These keywords also occur in predicates and arithmetic, which an argument can contain.
        let is_in_predicate = |index: usize| ["is", "not", "or"].iter().any(|word| tokens[index - 1].is_word(word));
        let starts_time = |&index: &usize| {
            ["at", "on", "after"].iter().any(|word| tokens[index].is_word(word)) && !is_in_predicate(index)
        };
        let time_index =
            (1..key_index).find(starts_time).or_else(|| (1..key_index).rfind(|&index| tokens[index].is_word("in")));
        let time_index = time_index.ok_or_else(|| build_missing_error("when"))?;
        let mut parser = CommandParser::new(&mut self.scope, &tokens[..time_index], &command.head);
        let (procedure, span) = parser.parse_target("a procedure's name", SCHEDULE_HELP)?;
        let parameters = self.resolver.resolve_parameters(&procedure, &span, self.name)?;
        let arguments = parser.parse_arguments(&procedure, &span, &parameters);
        let typed_parameters = parameters.into_iter().map(|(name, value_type)| {
            let message = format!("`{procedure}` does not say what type `@{name}` has");
            let help = format!("In its `Needs:` line, give the type in brackets: `@{name} (text)`.");
            Ok((name, value_type.ok_or_else(|| build_error(&span, "unknown-type", message, help))?))
        });
        let typed_parameters: Vec<(String, ValueType)> = typed_parameters.collect::<LowerResult<_>>()?;
        let inputs = parser.check_stored_inputs(&typed_parameters, arguments, "keeping this until then");

        let mut parser = CommandParser::new(&mut self.scope, &tokens[time_index..key_index], &command.head);
        let is_delay = parser.eat_any(&["in", "after"]);
        parser.eat_any(&["at", "on"]);
        let time_spec = if is_delay { parser.parse_delay()? } else { parser.parse_time_spec()? };
        parser.expect_end(SCHEDULE_HELP)?;
        let key = self.parse_schedule_key(&tokens[key_index + 1..], command)?;
        self.push_timer_op(
            TimerOp::Schedule { procedure, parameters: typed_parameters, inputs, at: time_spec, key },
            command,
            builder,
        );
        Ok(())
    }

    pub fn lower_unschedule(
        &mut self,
        command: &CommandSyntax,
        command_tokens: &CommandTokens<'_, 'd>,
        builder: &mut NodeBuilder,
    ) -> LowerResult<()> {
        let key = self.parse_schedule_key(command_tokens.all, command)?;
        self.push_timer_op(TimerOp::Unschedule { key }, command, builder);
        Ok(())
    }

    fn parse_schedule_key(
        &mut self,
        tokens: &[CommandToken<'d>],
        command: &CommandSyntax,
    ) -> LowerResult<TextTemplate> {
        let span = match tokens {
            [only] if only.kind == CommandTokenKind::Quoted => only.get_inner_span(),
            [only] => only.span.clone(),
            _ => {
                let help = "Write it in quotation marks, with what it is about: `\"reminder @booking.id\"`.";
                return Err(build_error(&command.head, "bad-command", "this needs one key", help));
            }
        };
        Ok(self.scope.parse_template(&span, TextAudience::System, &UseKind::Value)?.template)
    }

    pub fn lower_send(
        &mut self,
        command: &CommandSyntax,
        command_tokens: &CommandTokens<'_, 'd>,
        builder: &mut NodeBuilder,
    ) -> LowerResult<()> {
        let catalog = self.scope.catalog;
        let mut parser = CommandParser::new(&mut self.scope, command_tokens.all, &command.head);
        let (name, span) = parser.parse_target("a template's name", "Write `/send reminder for @slot.starts`.")?;
        let template = parser.find_declared(&catalog.templates, "template", &name, &span)?.1.clone();
        let typed_parameters: Vec<_> =
            template.inputs.iter().map(|(name, value_type)| (name.clone(), to_visible_type(value_type))).collect();
        let parameters: Vec<Parameter> =
            typed_parameters.iter().cloned().map(|(name, value_type)| (name, Some(value_type))).collect();
        let arguments = parser.parse_arguments(&name, &span, &parameters);
        let inputs = parser.check_stored_inputs(&typed_parameters, arguments, "sending this");
        let display_template = TextTemplate(vec![TextTemplatePart::Text(template.text.to_string())]);
        let text = SayOp {
            template: display_template,
            is_quoted: true,
            template_call: Some(Box::new(MessageTemplateCall { template, inputs })),
        };
        builder.push(Op::Say(text), self.scope.diagnostics.get_line_number(command.head.start));
        // Use a distinct line start, so that the template alone is the question of a following `/ask`.
        builder.text_line_starts.push(command.head.end);
        Ok(())
    }
}

impl CommandParser<'_, '_, '_> {
    /// Parses a literal duration such as `2 hours` or `a day`.
    fn parse_duration(&mut self) -> LowerResult<Period> {
        let start = self.index;
        let count = if self.eat_any(&["a", "an"]) {
            Some("1")
        } else {
            self.take_token(CommandTokenKind::Number).map(|token| token.text)
        };
        let period =
            count.and_then(|count| self.parse_period_unit(count)).filter(|period| period.to_duration().is_positive());
        period.ok_or_else(|| {
            self.index = start;
            self.build_expected_error("a length of time", "Write it out, as in `30 minutes`, `2 hours` or `1 day`.")
        })
    }

    fn parse_delay(&mut self) -> LowerResult<TimeSpec> {
        let is_literal = self
            .peek()
            .is_none_or(|next| next.kind == CommandTokenKind::Number || next.is_word("a") || next.is_word("an"));
        Ok(TimeSpec::After(if is_literal {
            Expr::Literal(Value::Duration(self.parse_duration()?))
        } else {
            self.parse_typed_expr(&ValueType::Duration, "how long to wait")?
        }))
    }

    /// Parses a datetime, a day `at` a time, or a time alone.
    fn parse_time_spec(&mut self) -> LowerResult<TimeSpec> {
        let start = self.index;
        let first = self.parse_expr(None)?;
        if is_temporal(&first.value_type) && self.eat("at") {
            return Ok(TimeSpec::On {
                day: Some(first.expr),
                time: self.parse_typed_expr(&ValueType::Time, "the time of day")?,
            });
        }
        match first.value_type {
            ValueType::Time => Ok(TimeSpec::On { day: None, time: first.expr }),
            ValueType::Date => {
                let help = format!("Add one: `{} at 9:00`.", self.get_raw_text(&self.get_span_from(start)));
                Err(build_error(&self.get_span_from(start), "wrong-type", "this is a day with no time", help))
            }
            value_type => self
                .check_assignable(&value_type, &ValueType::Datetime, &self.get_span_from(start), "this")
                .map(|()| TimeSpec::At(first.expr)),
        }
    }

    /// `payment about @order.id -> @payment`
    fn parse_event_wait(&mut self) -> LowerResult<ParsedEventWait> {
        let start = self.index;
        let catalog = self.scope.catalog;
        while self.peek().is_some_and(|next| {
            next.kind == CommandTokenKind::Word && !["about", "for", "with"].iter().any(|keyword| next.is_word(keyword))
        }) {
            self.index += 1;
        }
        let span = self.get_span_from(start);
        let (event, fields) =
            self.find_declared(&catalog.events, "event", &normalize_name(self.get_raw_text(&span)), &span)?;
        let mut correlation_fields = Vec::new();
        for field in fields {
            if !self.eat_any(if correlation_fields.is_empty() { &["about", "for"] } else { &[",", "and"] }) {
                let message = format!("this does not say which `{field}` the event must be about");
                let help = format!("Write `/wait for {event} about` and then a value for {}.", fields.join(", "));
                return Err(build_error(&span, "missing-input", message, help));
            }
            let value_type = catalog
                .types
                .get(event)
                .and_then(|record| record.fields.get(field))
                .ok_or(LowerError::AlreadyReported)?;
            correlation_fields.push((
                field.clone(),
                self.parse_typed_expr(&to_visible_type(value_type), &format!("the event's `{field}`"))?,
            ));
        }
        let target = match self.take_token(CommandTokenKind::Arrow) {
            Some(_) => self.parse_binding(WAIT_HELP)?,
            None => BindingTarget { name: UNNAMED_EVENT_VARIABLE.into(), span },
        };
        self.expect_end(WAIT_HELP)?;
        Ok(ParsedEventWait { event: event.clone(), correlation_fields, target })
    }

    fn find_declared<'c, T>(
        &self,
        section: &'c BTreeMap<String, T>,
        section_name: &str,
        name: &str,
        span: &Span,
    ) -> LowerResult<(&'c String, &'c T)> {
        section.iter().find(|(candidate, _)| normalize_name(candidate) == name).ok_or_else(|| {
            if self.scope.catalog.invalid.iter().any(|invalid_name| normalize_name(invalid_name) == name) {
                return LowerError::AlreadyReported;
            }
            let help = suggest_name(
                name,
                "",
                section.keys().map(|key| &**key),
                &format!("Add `[{section_name}.{name}]` to actions.toml."),
            );
            let code = if section_name == "event" { "unknown-event" } else { "unknown-template" };
            build_error(span, code, format!("there is no {section_name} called `{name}`"), help)
        })
    }

    /// Type-checks inputs that are stored or displayed, and therefore must not contain a secret.
    fn check_stored_inputs(
        &mut self,
        typed_parameters: &[(String, ValueType)],
        mut arguments: CallArguments,
        subject: &str,
    ) -> BTreeMap<String, Expr> {
        let mut inputs = build_missing_inputs(typed_parameters.iter().map(|(name, _)| name));
        for (name, expected) in typed_parameters {
            let Some((value, span)) = arguments.remove(name) else { continue };
            let result = if [&value.value_type, expected]
                .iter()
                .any(|value_type| contains_secret(value_type, &self.scope.catalog.types))
            {
                Err(build_exposed_secret_error(&span, subject))
            } else {
                self.check_assignable(&value.value_type, expected, &span, &format!("the input `{name}`"))
            };
            self.scope.report_if_error(result);
            inputs.insert(name.clone(), value.expr);
        }
        inputs
    }
}
