//! Checks inline code against the variables in scope.

use tramline_types::{
    graph::{
        InlineCode,
        sandbox::{self, CodeError, MAX_CODE_BYTES},
    },
    value::ValueType,
};

use super::{
    scope::{LowerError, LowerResult, SymbolTable, build_error},
    text::build_exposed_secret_error,
};
use crate::{
    diagnostic_sink::Span,
    document::lexer::CommandToken,
    flow::UseKind,
    type_rules::{contains_secret, describe_type, is_assignable, is_numeric, is_textual},
};

fn convert_code_error(error: CodeError, source: &str, span: &Span) -> LowerError {
    let (message, help) = match error {
        CodeError::TooLong => {
            (format!("this code is longer than the limit of {MAX_CODE_BYTES} bytes"), "Move it into an action.")
        }
        CodeError::Syntax(_) if source.contains('@') => {
            ("variables have no `@` inside code".to_owned(), "Write `people > 8`, not `@people > 8`.")
        }
        CodeError::Syntax(_) if source.contains(" and ") || source.contains(" or ") => {
            ("code has no `and` or `or`".to_owned(), "Write `&&` and `||`, or take away the backticks to make a rule.")
        }
        CodeError::Syntax(reason) => (
            format!("this code cannot be read: {reason}"),
            "Code looks like `total > 100 && status == \"placed\"`. A rule in words may do instead.",
        ),
        CodeError::Forbidden(word) => {
            (format!("code may not use `{word}`"), "Code only works out a value. Use an action for anything else.")
        }
        CodeError::UnknownFunction(name) => (
            format!("code has no function `{name}`"),
            "Check its spelling. For the date and time, use `today` and `now`.",
        ),
        CodeError::InfiniteLoop => {
            ("this code loops for ever".to_owned(), "Go through a list with `for item in items { }`.")
        }
    };
    build_error(span, "bad-code", message, help)
}

impl SymbolTable<'_, '_> {
    /// The result type is `declared_type`, or else the inferred type, or else `expected`.
    pub fn check_code(
        &mut self,
        token: &CommandToken,
        declared_type: Option<&ValueType>,
        expected: Option<&ValueType>,
        use_kind: &UseKind,
    ) -> LowerResult<InlineCode> {
        let source = token.get_inner_text().trim();
        let span = &token.span;
        let analysis = sandbox::analyze_code(source).map_err(|error| convert_code_error(error, source, span))?;
        let is_assignment =
            source.split_once(" = ").is_some_and(|(left, right)| !left.contains([' ', '"']) && !right.contains(';'));
        if is_assignment {
            return Err(build_error(span, "bad-code", "a single `=` sets a value in code", "To compare, write `==`."));
        }
        let handles_missing =
            ["== ()", "!= ()", "==()", "!=()", "??", "?."].iter().any(|operator| source.contains(operator));
        let use_kind = match use_kind {
            _ if handles_missing => UseKind::MayBeMissing,
            _ if self.is_in_rule => UseKind::Decision,
            UseKind::Decision => UseKind::Decision,
            _ => UseKind::Value,
        };
        let mut is_valid = true;
        let mut reads_secret = false;
        for path in &analysis.paths {
            let start =
                source.find(&path.root).map(|offset| span.end - 1 - token.get_inner_text().trim_start().len() + offset);
            let resolved = self.resolve_path(path, &start.map_or(span.clone(), |start| start..start + path.root.len()));
            let use_result =
                resolved.and_then(|resolved| self.record_use(&resolved, use_kind.clone()).map(|_| resolved.value_type));
            let value_type = self.report_if_error(use_result);
            is_valid &= value_type.is_some();
            reads_secret |= value_type.is_some_and(|value_type| contains_secret(&value_type, &self.catalog.types));
        }
        if !is_valid {
            return Err(LowerError::AlreadyReported);
        }
        let inferred_type =
            analysis.infer_type(&|path| self.try_resolve_path(path, span).ok().map(|resolved| resolved.value_type));
        if let (Some(inferred_type), Some(declared_type)) =
            (&inferred_type, declared_type.map(ValueType::strip_optional))
        {
            let converts_as_number =
                is_numeric(inferred_type) && (is_numeric(declared_type) || *declared_type == ValueType::Duration);
            let converts_as_text =
                is_textual(inferred_type) && !is_numeric(declared_type) && *declared_type != ValueType::YesNo;
            if !(is_assignable(inferred_type, declared_type)
                || converts_as_number
                || converts_as_text
                || matches!(inferred_type, ValueType::List(_)))
            {
                let message =
                    format!("this code gives {}, not {}", describe_type(inferred_type), describe_type(declared_type));
                let help =
                    "A test must give a yes or no, as `people > 8` does. After `as`, name the type that it gives.";
                return Err(build_error(span, "wrong-type", message, help));
            }
        }
        let returns = declared_type.cloned().or(inferred_type).or_else(|| expected.cloned()).ok_or_else(|| {
            let help = "Say so at the end: `-> @result as number`, or `as money`, `as text`, `as yes/no`, `as date`.";
            build_error(span, "unknown-type", "it is not clear what type of value this code gives", help)
        })?;
        if reads_secret && !matches!(returns.strip_optional(), ValueType::YesNo | ValueType::Secret) {
            return Err(build_exposed_secret_error(span, &format!("code that gives {}", describe_type(&returns))));
        }
        Ok(InlineCode { source: source.to_owned(), used_variables: analysis.used_variables, returns })
    }
}
