//! Parses the name and arguments of an action or a called procedure.

use std::collections::BTreeMap;

use tramline_types::value::ValueType;

use super::{
    expr::TypedExpr,
    parser::CommandParser,
    scope::{LowerResult, build_error},
};
use crate::{
    diagnostic_sink::Span,
    document::{
        lexer::{CommandToken, CommandTokenKind},
        normalize_name,
    },
    suggest_name,
    type_rules::describe_type,
};

/// A name, and its type if known.
pub type Parameter = (String, Option<ValueType>);

/// The argument for each parameter, not yet type-checked.
pub type CallArguments = BTreeMap<String, (TypedExpr, Span)>;

/// Returns the token count and span of the target name at the start of a command's `tokens`.
pub fn find_target_name(tokens: &[CommandToken]) -> Option<(usize, Span)> {
    let is_name_token = |token: &&CommandToken| {
        matches!(token.kind, CommandTokenKind::Word | CommandTokenKind::Number)
            && !token.is_word("for")
            && !token.is_word("with")
    };
    let name = &tokens[..tokens.iter().take_while(is_name_token).count()];
    Some((name.len(), name.first()?.span.start..name.last()?.span.end))
}

impl CommandParser<'_, '_, '_> {
    /// Returns the normalized target name, with its span.
    pub fn parse_target(&mut self, expected: &str, help: &str) -> LowerResult<(String, Span)> {
        let (length, span) = find_target_name(self.tokens).ok_or_else(|| self.build_expected_error(expected, help))?;
        self.index = length;
        Ok((normalize_name(self.get_raw_text(&span)), span))
    }

    /// Parses `for a, b with name: c`, and reports every error in it.
    pub fn parse_arguments(&mut self, name: &str, head: &Span, parameters: &[Parameter]) -> CallArguments {
        let usage = if parameters.is_empty() {
            format!("`{name}` takes no inputs.")
        } else {
            let descriptions = parameters.iter().map(|(name, value_type)| match value_type {
                Some(value_type) => format!("{name} ({value_type})"),
                None => name.clone(),
            });
            format!(
                "`{name}` takes {}: give them after `for`, in that order.",
                descriptions.collect::<Vec<_>>().join(", ")
            )
        };
        let mut arguments = CallArguments::new();
        let mut position = 0;
        let mut is_valid = true;
        let mut has_more = self.eat_any(&["for", "with"]);
        while has_more {
            let argument_result = self.parse_next_argument(parameters, &mut position, &mut arguments, &usage);
            let result = argument_result.and_then(|()| {
                if [",", "and", "with"].iter().any(|word| self.is_next(word)) {
                    Ok(())
                } else {
                    self.expect_end("Put commas between inputs, and `->` before the name for the result.")
                }
            });
            if self.scope.report_if_error(result).is_none() {
                is_valid = false;
                while self.peek().is_some_and(|next| !next.is_word(",") && !next.is_word("with")) {
                    self.index += 1;
                }
            }
            has_more = self.eat_any(&[", and", ", with", ",", "and", "with"]);
        }
        let end_result = self.expect_end(&usage);
        is_valid &= self.scope.report_if_error(end_result).is_some();
        let required = parameters.iter().filter(|(_, value_type)| !matches!(value_type, Some(ValueType::Optional(_))));
        let missing: Vec<String> = (required.filter(|(name, _)| !arguments.contains_key(name)))
            .map(|(name, value_type)| {
                format!(
                    "`{name}`{}",
                    value_type
                        .as_ref()
                        .map(|value_type| format!(" ({})", describe_type(value_type)))
                        .unwrap_or_default()
                )
            })
            .collect();
        if is_valid && !missing.is_empty() {
            self.scope.diagnostics.report_error(
                head,
                "missing-input",
                format!("`{name}` also needs {}", missing.join(" and ")),
                usage,
            );
        }
        arguments
    }

    fn parse_next_argument(
        &mut self,
        parameters: &[Parameter],
        position: &mut usize,
        arguments: &mut CallArguments,
        usage: &str,
    ) -> LowerResult<()> {
        let has_label = self.tokens.get(self.index + 1).is_some_and(|next| next.is_word(":"));
        let label = if has_label { self.peek() } else { None };
        let parameter = match label {
            Some(label) => {
                self.index += 2;
                let label_name = normalize_name(label.text.trim_start_matches('@'));
                Some(parameters.iter().find(|(name, _)| normalize_name(name) == label_name).ok_or_else(|| {
                    let help = suggest_name(&label_name, "", parameters.iter().map(|(name, _)| name.as_str()), usage);
                    build_error(&label.span, "surplus-input", format!("there is no input called `{label_name}`"), help)
                })?)
            }
            None => {
                let parameter = parameters.get(*position);
                *position += 1;
                parameter
            }
        };
        let start = self.index;
        let value = match parameter {
            Some((_, Some(value_type))) => self.parse_argument(value_type)?,
            _ => self.parse_expr(None)?,
        };
        let span = self.get_span_from(start);
        let (name, _) =
            parameter.ok_or_else(|| build_error(&span, "surplus-input", "this is one input too many", usage))?;
        match arguments.insert(name.clone(), (value, span.clone())) {
            Some(_) => Err(build_error(&span, "surplus-input", format!("the input `{name}` is given twice"), usage)),
            None => Ok(()),
        }
    }
}
