//! Parses an expression: a variable, a literal, inline code or arithmetic.

use tramline_types::{
    graph::{ArithmeticOp, Expr, ITEM_VARIABLE},
    value::{Period, TextTemplatePart, Value, ValuePath, ValueType},
};

use super::{
    literal::{build_literal, build_unknown_word_error, coerce_text_literal},
    parser::CommandParser,
    scope::{LowerError, LowerResult, ResolvedPath, build_error},
    text::TextAudience,
};
use crate::{
    Help,
    diagnostic_sink::Span,
    document::lexer::CommandTokenKind,
    flow::UseKind,
    suggest_name,
    type_rules::{self, describe_type, is_assignable, is_numeric, is_ordered, is_temporal},
};

const VALUE_HELP: &str = "Give a variable such as `@order.total`, a number, or text in quotation marks.";

pub struct TypedExpr {
    pub expr: Expr,
    pub value_type: ValueType,
}

pub fn build_arithmetic(left: Expr, op: ArithmeticOp, right: Expr) -> Expr {
    Expr::Arithmetic { left: Box::new(left), op, right: Box::new(right) }
}

/// Returns the literal period in `3 days` or `@n days`.
pub fn find_literal_period(duration: &Expr) -> Option<Period> {
    match duration {
        Expr::Literal(Value::Duration(period)) => Some(*period),
        Expr::Arithmetic { left, op: ArithmeticOp::Times, .. } => find_literal_period(left),
        _ => None,
    }
}

impl CommandParser<'_, '_, '_> {
    /// A literal is coerced to the `expected` type if possible. Other expressions are not checked against it.
    pub fn parse_expr(&mut self, expected: Option<&ValueType>) -> LowerResult<TypedExpr> {
        const ADDITIVE_OPERATORS: [(&str, ArithmeticOp); 4] = [
            ("plus", ArithmeticOp::Plus),
            ("+", ArithmeticOp::Plus),
            ("minus", ArithmeticOp::Minus),
            ("-", ArithmeticOp::Minus),
        ];
        const MULTIPLICATIVE_OPERATORS: [(&str, ArithmeticOp); 5] = [
            ("times", ArithmeticOp::Times),
            ("*", ArithmeticOp::Times),
            ("×", ArithmeticOp::Times),
            ("divided by", ArithmeticOp::Divide),
            ("/", ArithmeticOp::Divide),
        ];
        let parse_product = |parser: &mut Self, expected: Option<&ValueType>| {
            parser.parse_binary_chain(expected, &MULTIPLICATIVE_OPERATORS, &Self::parse_operand)
        };
        self.parse_nested(|parser| {
            parser.parse_binary_chain(expected.map(ValueType::strip_optional), &ADDITIVE_OPERATORS, &parse_product)
        })
    }

    /// Parses an expression that must be assignable to `expected`. `role` names it in diagnostics, as in "the input
    /// `day`".
    pub fn parse_typed_expr(&mut self, expected: &ValueType, role: &str) -> LowerResult<Expr> {
        let start = self.index;
        let value = self.parse_argument(expected)?;
        self.check_assignable(&value.value_type, expected, &self.get_span_from(start), role)?;
        Ok(value.expr)
    }

    /// Parses an argument of type `expected`. The argument may be missing if `expected` is optional.
    pub fn parse_argument(&mut self, expected: &ValueType) -> LowerResult<TypedExpr> {
        let use_kind =
            if let ValueType::Optional(_) = expected { UseKind::MayBeMissing } else { self.use_kind.clone() };
        self.with_use_kind(use_kind, |parser| parser.parse_expr(Some(expected)))
    }

    pub fn check_assignable(
        &self,
        actual: &ValueType,
        expected: &ValueType,
        span: &Span,
        role: &str,
    ) -> LowerResult<()> {
        if is_assignable(actual, expected) {
            return Ok(());
        }
        let raw_text = self.get_raw_text(span);
        let message =
            format!("{role} must be {}, but `{raw_text}` is {}", describe_type(expected), describe_type(actual));
        let members = type_rules::list_members(actual, &self.scope.catalog.types);
        let help = match (
            actual,
            expected.strip_optional(),
            members.iter().find(|(_, member_type)| is_assignable(member_type, expected)),
        ) {
            (ValueType::Enum(_), ValueType::Enum(members), _) if !members.is_empty() => {
                format!("Give each option the word that is wanted: `\"What customers see\" as {}`.", members[0].word)
                    .into()
            }
            (ValueType::List(item_type), ..) if is_assignable(item_type, expected) => {
                format!("Pick one first: `/ask pick @one from {raw_text}`.").into()
            }
            (.., Some((name, _))) => Help::suggest(format!("{raw_text}.{name}")),
            _ => format!("Give {} here.", describe_type(expected)).into(),
        };
        Err(build_error(span, "wrong-type", message, help))
    }

    fn parse_binary_chain(
        &mut self,
        expected: Option<&ValueType>,
        operators: &[(&str, ArithmeticOp)],
        parse_operand: &dyn Fn(&mut Self, Option<&ValueType>) -> LowerResult<TypedExpr>,
    ) -> LowerResult<TypedExpr> {
        let start = self.index;
        let mut left = parse_operand(self, expected)?;
        while let Some(op) = self.eat_keyword(operators) {
            self.increase_depth()?;
            let right = parse_operand(self, None)?;
            let is_additive = matches!(op, ArithmeticOp::Plus | ArithmeticOp::Minus);
            let is_whole_days = find_literal_period(&right.expr).is_none_or(|unit| unit.seconds == 0);
            let value_type = match (&left.value_type, op, &right.value_type) {
                (ValueType::Money, ArithmeticOp::Divide, ValueType::Money) => Some(ValueType::Number),
                (ValueType::Money, ArithmeticOp::Times, ValueType::Money)
                | (ValueType::Number, ArithmeticOp::Divide, ValueType::Money) => None,
                (left_type, _, right_type) if is_numeric(left_type) && is_numeric(right_type) => {
                    type_rules::find_common_type(left_type, right_type)
                }
                (ValueType::Date, _, ValueType::Duration) if !is_whole_days => None,
                (temporal_type, _, ValueType::Duration)
                    if is_additive && is_ordered(temporal_type) && !is_numeric(temporal_type) =>
                {
                    Some(temporal_type.clone())
                }
                (left_type, ArithmeticOp::Minus, right_type) if is_temporal(left_type) && is_temporal(right_type) => {
                    Some(ValueType::Duration)
                }
                (ValueType::Duration, ArithmeticOp::Divide, ValueType::Duration) => Some(ValueType::Number),
                _ => None,
            };
            let value_type = value_type.ok_or_else(|| {
                let message = format!(
                    "this cannot be worked out from {} and {}",
                    describe_type(&left.value_type),
                    describe_type(&right.value_type)
                );
                let help =
                    "Work with numbers and money, or with dates as in `@day plus 3 days` and `@day minus @today`.";
                build_error(&self.get_span_from(start), "wrong-type", message, help)
            })?;
            left = TypedExpr { expr: build_arithmetic(left.expr, op, right.expr), value_type };
        }
        Ok(left)
    }

    pub fn parse_operand(&mut self, expected: Option<&ValueType>) -> LowerResult<TypedExpr> {
        let start = self.index;
        let value = self.parse_primary(expected)?;
        if value.value_type == ValueType::Number && self.eat_any(&["% of", "percent of", "per cent of"]) {
            let base = self.parse_nested(|parser| parser.parse_operand(None))?;
            self.check_assignable(
                &base.value_type,
                &ValueType::Money,
                &self.get_span_from(start),
                "what a percentage is taken of",
            )?;
            // Money is multiplied only once, so that it is rounded only once.
            let fraction = build_arithmetic(value.expr, ArithmeticOp::Divide, Expr::Literal(Value::Number(100.into())));
            return Ok(TypedExpr {
                expr: build_arithmetic(base.expr, ArithmeticOp::Times, fraction),
                value_type: base.value_type,
            });
        }
        if matches!((&value.expr, &value.value_type), (Expr::Path(_), ValueType::Number))
            && let Some(unit) = self.parse_period_unit("1")
        {
            let duration = build_arithmetic(Expr::Literal(Value::Duration(unit)), ArithmeticOp::Times, value.expr);
            return Ok(TypedExpr { expr: duration, value_type: ValueType::Duration });
        }
        let ValueType::List(item_type) = &value.value_type else { return Ok(value) };
        Ok(match self.parse_filter(item_type)? {
            Some(filter) => {
                TypedExpr { expr: Expr::Filter { list: Box::new(value.expr), predicate: Box::new(filter) }, ..value }
            }
            None => value,
        })
    }

    /// Parses an expression that must be a list, and returns it with its item type.
    pub fn parse_list(&mut self) -> LowerResult<(Expr, ValueType)> {
        let start = self.index;
        match self.parse_nested(|parser| parser.parse_operand(None))? {
            TypedExpr { expr, value_type: ValueType::List(item_type) } => Ok((expr, *item_type)),
            TypedExpr { value_type, .. } => {
                let span = self.get_span_from(start);
                let message = format!("`{}` is {}, not a list", self.get_raw_text(&span), describe_type(&value_type));
                Err(build_error(&span, "wrong-type", message, "Give a list here, such as the result of a `/read`."))
            }
        }
    }

    /// Parses a variable or, inside `where`, a field of the item.
    pub fn try_parse_path(&mut self) -> Option<LowerResult<ResolvedPath>> {
        if let Some(token) = self.take_token(CommandTokenKind::Variable) {
            return Some(self.scope.parse_path(&token.text[1..], &token.span));
        }
        let token = self.peek().filter(|token| token.kind == CommandTokenKind::Word)?;
        let field = token.text.split(['.', '[']).next().unwrap_or_default();
        let path_text = match type_rules::resolve_member(
            self.scope.get_item_type()?.strip_optional(),
            field,
            &self.scope.catalog.types,
        ) {
            Some(_) if !self.is_next("count of") => format!("{ITEM_VARIABLE}.{}", token.text),
            None if token.is_word("it") => ITEM_VARIABLE.to_owned(),
            _ => return None,
        };
        self.index += 1;
        Some(self.scope.parse_path(&path_text, &token.span))
    }

    fn parse_primary(&mut self, expected: Option<&ValueType>) -> LowerResult<TypedExpr> {
        if let Some(value_type @ ValueType::Enum(members)) = expected
            && let Some(word) = self.parse_enum_member(members)
        {
            return Ok(build_literal(word, value_type.clone()));
        }
        if let Some(value) = self.parse_numeric_literal(expected) {
            return value;
        }
        if let Some(resolved) = self.try_parse_path() {
            let resolved = resolved?;
            self.scope.record_use(&resolved, self.use_kind.clone())?;
            return Ok(TypedExpr { expr: Expr::Path(resolved.path), value_type: resolved.value_type });
        }
        if let Some(token) = self.take_token(CommandTokenKind::Quoted) {
            let template =
                self.scope.parse_template(&token.get_inner_span(), TextAudience::System, &self.use_kind)?.template;
            return match template.0.as_slice() {
                [] | [TextTemplatePart::Text(_)] => coerce_text_literal(template.to_string(), expected, &token.span),
                _ => Ok(TypedExpr { expr: Expr::Text(template), value_type: ValueType::Text }),
            };
        }
        if let Some(token) = self.take_token(CommandTokenKind::Code) {
            let declared_type = if self.eat("as") { Some(self.parse_type_name(&[",", "with"])?) } else { None };
            let code = self.scope.check_code(token, declared_type.as_ref(), expected, &self.use_kind)?;
            return Ok(TypedExpr { value_type: code.returns.clone(), expr: Expr::Code(code) });
        }
        if self.eat("(") {
            let inner = self.parse_expr(expected)?;
            return self.expect(")", "Close the bracket.").map(|()| inner);
        }
        if let Some(is_yes) = self.eat_keyword(&[("yes", true), ("true", true), ("no", false), ("false", false)]) {
            return Ok(build_literal(Value::YesNo(is_yes), ValueType::YesNo));
        }
        if let Some((name, value_type)) =
            self.eat_keyword(&[("today", ("today", ValueType::Date)), ("now", ("now", ValueType::Datetime))])
        {
            return Ok(TypedExpr { expr: Expr::Path(ValuePath::from_variable(name)), value_type });
        }
        if let Some(op) = self.eat_keyword(&[("tomorrow", ArithmeticOp::Plus), ("yesterday", ArithmeticOp::Minus)]) {
            let today = Expr::Path(ValuePath::from_variable("today"));
            let day = Expr::Literal(Value::Duration(Period::from_days(1)));
            return Ok(TypedExpr { expr: build_arithmetic(today, op, day), value_type: ValueType::Date });
        }
        self.parse_keyword_expr().unwrap_or_else(|| Err(self.build_value_error(expected)))
    }

    fn build_value_error(&self, expected: Option<&ValueType>) -> LowerError {
        match (self.peek().filter(|token| token.kind == CommandTokenKind::Word), expected, self.scope.get_item_type()) {
            (Some(token), Some(ValueType::Enum(members)), _) => {
                build_unknown_word_error(members, token.text, &token.span)
            }
            (Some(token), None, Some(item_type)) => {
                let members = type_rules::list_members(item_type.strip_optional(), &self.scope.catalog.types);
                let help = suggest_name(
                    token.text,
                    "",
                    members.iter().map(|(name, _)| *name),
                    "Write `it` for the item itself.",
                );
                build_error(
                    &token.span,
                    "unknown-field",
                    format!("{} has no `{}`", describe_type(item_type), token.text),
                    help,
                )
            }
            (Some(token), ..) if self.scope.find_variable(&token.text.to_lowercase()).is_some() => {
                self.build_expected_error("a value", Help::suggest(format!("@{}", token.text)))
            }
            _ => self.build_expected_error("a value", VALUE_HELP),
        }
    }
}
