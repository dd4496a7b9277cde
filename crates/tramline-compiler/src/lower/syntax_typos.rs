//! Detects text that was intended as a command or a variable, and would otherwise be sent to the customer.

use super::{
    ProcedureLowerer,
    parser::tokenize,
    scope::{LowerError, LowerResult, build_error},
};
use crate::{
    diagnostic_sink::Span,
    document::{
        TextSyntax,
        lexer::{CommandToken, CommandTokenKind},
        normalize_name, parse_command_keyword,
    },
};

impl ProcedureLowerer<'_, '_, '_> {
    pub fn check_text(&self, text: &TextSyntax) -> LowerResult<()> {
        let tokens = tokenize(self.scope.text, &text.text);
        let missing_slash_error = if text.is_quoted { None } else { self.detect_missing_slash(&tokens, &text.text) };
        missing_slash_error
            .or_else(|| self.detect_embedded_command(&tokens, text))
            .or_else(|| self.detect_braced_variable(&tokens))
            .map_or(Ok(()), Err)
    }

    /// Warns about text such as `Say "Hello"`, which is sent verbatim when there is no model.
    pub fn warn_about_instruction_prefix(&mut self, text: &TextSyntax) {
        if let [keyword, quotation] = &tokenize(self.scope.text, &text.text)[..]
            && !text.is_quoted
            && quotation.kind == CommandTokenKind::Quoted
            && ["say", "ask", "reply"].iter().any(|word| keyword.is_word(word))
        {
            let message = format!("`{}` is part of the text, so the customer may be sent it too", keyword.text);
            self.scope.diagnostics.report_warning(
                &keyword.span,
                "command-as-text",
                message,
                "Leave just the quotation.",
            );
        }
    }

    /// Detects `write refund for @order`, `Go to step 1.` and `\end`, but not `Write to us` or `Read our terms`.
    fn detect_missing_slash(&self, tokens: &[CommandToken], span: &Span) -> Option<LowerError> {
        let has_slash = tokens.first().is_some_and(|first| first.is_word("\\") || first.is_word("/"));
        let end = tokens.len() - usize::from(tokens.last()?.is_word("."));
        let (name, remainder) = match tokens.get(usize::from(has_slash)..end)? {
            [go, to, remainder @ ..]
                if (go.is_word("go") && to.is_word("to")) || (go.is_word("hand") && to.is_word("off")) =>
            {
                (format!("{}{}", go.text, to.text).to_lowercase(), remainder)
            }
            [first, remainder @ ..] => (first.text.to_lowercase(), remainder),
            [] => return None,
        };
        parse_command_keyword(&name)?;
        let is_new_variable =
            |token: &CommandToken| token.kind == CommandTokenKind::Variable && self.is_undefined(token);
        let is_command = match (name.as_str(), remainder) {
            _ if has_slash => true,
            (_, [.., arrow, result])
                if arrow.kind == CommandTokenKind::Arrow && result.kind == CommandTokenKind::Variable =>
            {
                true
            }
            ("end" | "handoff", []) => true,
            ("end", [only]) if only.is_word("if") => {
                let help = "Remove it. A branch ends where its indentation does.";
                return Some(build_error(span, "command-as-text", "this would be sent to the customer", help));
            }
            ("wait", [first, second]) => {
                first.kind == CommandTokenKind::Number
                    || (first.is_word("until") && second.kind == CommandTokenKind::Variable)
            }
            ("unschedule", [key]) => key.kind == CommandTokenKind::Quoted,
            ("send", [template, ..]) if template.text.contains('_') => {
                self.scope.catalog.templates.contains_key(&normalize_name(template.text))
            }
            ("goto", [step, number]) => step.is_word("step") && number.kind == CommandTokenKind::Number,
            ("read" | "write", [action, preposition, ..])
                if preposition.is_word("for") || preposition.is_word("with") =>
            {
                self.resolver.resolve_action(&normalize_name(action.text), span, name == "write").is_ok()
            }
            ("ask", [_, variable, ..]) | ("set", [variable, ..]) => is_new_variable(variable),
            _ => false,
        };
        let help = format!("Start it with `/{name}`. If it is text for the customer, put it in quotation marks.");
        let message = "this looks like a command, but it would be sent to the customer";
        is_command.then(|| build_error(span, "command-as-text", message, help))
    }

    pub fn is_undefined(&self, variable: &CommandToken) -> bool {
        self.scope.find_variable(&get_root_name(&variable.text[1..])).is_none()
    }

    /// Detects a command inside quotation marks, or with no space before it.
    fn detect_embedded_command(&self, tokens: &[CommandToken], text: &TextSyntax) -> Option<LowerError> {
        let index = (1..tokens.len()).find(|&index| {
            let slash = &tokens[index - 1];
            let name = &tokens[index];
            let remainder = &tokens[index + 1..];
            let is_separated = self.scope.text[..slash.span.start].ends_with([' ', '.', ',', '!', '?', '"']);
            // `/stop` alone is not matched, because a business may tell its customers to send it.
            let is_complete = (remainder.is_empty() && (name.is_word("end") || name.is_word("handoff")))
                || (name.is_word("goto") && !remainder.is_empty())
                || (parse_command_keyword(name.text).is_some()
                    && remainder.iter().take(4).any(|word| word.kind == CommandTokenKind::Variable));
            slash.is_word("/") && slash.span.end == name.span.start && is_separated && is_complete
        })?;
        let help = if text.is_quoted {
            "Close the quotation before the command. For a slash that is just text, write `\\/`."
        } else {
            "Leave a space before the slash."
        };
        let message = format!("this `/{}` is part of the text, so it would be sent and not done", tokens[index].text);
        Some(build_error(&(tokens[index - 1].span.start..tokens[index].span.end), "command-as-text", message, help))
    }

    /// Detects `{order.item}`, which is the catalog's placeholder syntax.
    fn detect_braced_variable(&self, tokens: &[CommandToken]) -> Option<LowerError> {
        tokens.windows(3).find_map(|window| {
            let [open, name, close] = window else { return None };
            if !open.is_word("{") || !close.is_word("}") {
                return None;
            }
            self.scope.find_variable(&get_root_name(name.text))?;
            let message = "braces are sent as they are";
            let help = format!("Write `@{}`.", name.text);
            Some(build_error(&(open.span.start..close.span.end), "unknown-variable", message, help))
        })
    }
}

/// Returns the lower-case name of the variable that a `path` such as `Order.items[1]` starts with.
pub fn get_root_name(path: &str) -> String {
    path.split(['.', '[']).next().unwrap_or_default().to_lowercase()
}
