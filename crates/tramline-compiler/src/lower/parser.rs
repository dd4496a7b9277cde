//! A parser over the tokens of one command or condition.

use tramline_types::value::ValueType;

use super::scope::{LowerError, LowerResult, SymbolTable, build_error};
use crate::{
    Help,
    diagnostic_sink::{Span, SpannedDiagnostic},
    document::lexer::{CommandToken, CommandTokenKind, Lexer},
    flow::UseKind,
};

/// Bounds expression depth for all later recursive passes. Far above real use.
const MAX_OPERATIONS: usize = 32;

pub struct CommandParser<'r, 'd, 's> {
    pub scope: &'r mut SymbolTable<'d, 's>,
    pub tokens: &'r [CommandToken<'d>],
    pub index: usize,
    /// How the variables being parsed are used.
    pub use_kind: UseKind,
    /// The number of predicates that enclose the current position.
    pub predicate_depth: usize,
    /// The span to report if the tokens run out.
    fallback_span: Span,
    depth: usize,
}

/// A variable that is being assigned.
#[derive(Clone)]
pub struct BindingTarget {
    pub name: String,
    pub span: Span,
}

pub fn tokenize<'d>(text: &'d str, span: &Span) -> Vec<CommandToken<'d>> {
    Lexer::new(text, span.clone()).collect()
}

impl<'r, 'd, 's> CommandParser<'r, 'd, 's> {
    pub fn new(scope: &'r mut SymbolTable<'d, 's>, tokens: &'r [CommandToken<'d>], fallback_span: &Span) -> Self {
        Self {
            scope,
            tokens,
            index: 0,
            use_kind: UseKind::Value,
            predicate_depth: 0,
            fallback_span: fallback_span.clone(),
            depth: 0,
        }
    }

    pub fn peek(&self) -> Option<&'r CommandToken<'d>> {
        self.tokens.get(self.index)
    }

    pub fn take_token(&mut self, kind: CommandTokenKind) -> Option<&'r CommandToken<'d>> {
        let token = self.peek().filter(|token| token.kind == kind)?;
        self.index += 1;
        Some(token)
    }

    /// Whether the words of `phrase` come next.
    pub fn is_next(&self, phrase: &str) -> bool {
        let mut upcoming = self.tokens.iter().skip(self.index);
        phrase.split(' ').all(|word| upcoming.next().is_some_and(|token| token.is_word(word)))
    }

    pub fn eat(&mut self, phrase: &str) -> bool {
        let is_match = self.is_next(phrase);
        if is_match {
            self.index += phrase.split(' ').count();
        }
        is_match
    }

    pub fn eat_any(&mut self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.eat(phrase))
    }

    /// Consumes the first of `phrases` that comes next, and returns its associated value.
    pub fn eat_keyword<T: Clone>(&mut self, phrases: &[(&str, T)]) -> Option<T> {
        phrases.iter().find(|(phrase, _)| self.eat(phrase)).map(|(_, value)| value.clone())
    }

    /// Returns the span of the tokens consumed since the token at index `start`.
    pub fn get_span_from(&self, start: usize) -> Span {
        match self.tokens.get(start..self.index) {
            Some([first, .., last]) => first.span.start..last.span.end,
            Some([only]) => only.span.clone(),
            _ => self.fallback_span.clone(),
        }
    }

    pub fn get_raw_text(&self, span: &Span) -> &'d str {
        &self.scope.text[span.clone()]
    }

    pub fn build_expected_error(&self, expected: &str, help: impl Into<Help>) -> LowerError {
        let (span, message) = match self.peek() {
            Some(token) => (&token.span, format!("{expected} should come here, not `{}`", token.text)),
            None => (&self.fallback_span, format!("{expected} is missing from the end of this")),
        };
        LowerError::NotSyntax(Box::new(SpannedDiagnostic::new(span, "bad-command", message, help)))
    }

    pub fn expect(&mut self, phrase: &str, help: &str) -> LowerResult<()> {
        if self.eat(phrase) { Ok(()) } else { Err(self.build_expected_error(&format!("`{phrase}`"), help)) }
    }

    pub fn expect_end(&self, help: &str) -> LowerResult<()> {
        let (Some(first), Some(last)) = (self.peek(), self.tokens.last()) else { return Ok(()) };
        let span = first.span.start..last.span.end;
        let message = format!("`{}` is not understood here", self.get_raw_text(&span));
        Err(LowerError::NotSyntax(Box::new(SpannedDiagnostic::new(&span, "bad-command", message, help))))
    }

    pub fn parse_binding(&mut self, help: &str) -> LowerResult<BindingTarget> {
        let token = self
            .take_token(CommandTokenKind::Variable)
            .ok_or_else(|| self.build_expected_error("a name that starts with `@`", help))?;
        if token.text.contains(['.', '[']) {
            let help = "Give the value a name of its own, with no dot or brackets.";
            return Err(build_error(&token.span, "bad-command", "only a whole variable can be set", help));
        }
        Ok(BindingTarget { name: token.text[1..].to_lowercase(), span: token.span.clone() })
    }

    /// Parses a type name, up to a variable, a closing parenthesis, one of `terminators` or the end.
    pub fn parse_type_name(&mut self, terminators: &[&str]) -> LowerResult<ValueType> {
        let start = self.index;
        while self.peek().is_some_and(|token| token.kind != CommandTokenKind::Variable && !token.is_word(")"))
            && !terminators.iter().any(|word| self.is_next(word))
        {
            self.index += 1;
        }
        if self.index == start {
            return Err(
                self.build_expected_error("a type", "Name one such as `text`, `number`, `money`, `date` or `yes/no`.")
            );
        }
        let span = self.get_span_from(start);
        let help = "Types are text, number, money, yes/no, date, time, datetime, duration, email, phone, file, \
                    location, secret, those in actions.toml, and `list of` any of them.";
        let value_type = self.scope.catalog.parse_type(self.get_raw_text(&span));
        value_type
            .map(|value_type| crate::type_rules::to_visible_type(&value_type))
            .map_err(|error| build_error(&span, "unknown-type", error.to_string(), help))
    }

    /// Counts one more level of expression nesting, and fails beyond `MAX_OPERATIONS`.
    pub fn increase_depth(&mut self) -> LowerResult<()> {
        self.depth += 1;
        if self.depth <= MAX_OPERATIONS {
            return Ok(());
        }
        let message =
            format!("this has more than the limit of {MAX_OPERATIONS} brackets and operations in one another");
        Err(build_error(&self.fallback_span, "too-large", message, "Work out parts of it first, with `/set`."))
    }

    /// Runs `parse` one nesting level deeper.
    pub fn parse_nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> LowerResult<T>) -> LowerResult<T> {
        let depth = self.depth;
        let result = self.increase_depth().and_then(|()| parse(self));
        self.depth = depth;
        result
    }

    pub fn with_use_kind<T>(&mut self, use_kind: UseKind, parse: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.use_kind, use_kind);
        let result = parse(self);
        self.use_kind = outer;
        result
    }

    /// Runs `parse` with bare names resolving to the fields of an item of `item_type`.
    pub fn with_item_type<T>(&mut self, item_type: &ValueType, parse: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.scope.replace_item_type(Some(item_type.clone()));
        let result = parse(self);
        self.scope.replace_item_type(outer);
        result
    }
}
