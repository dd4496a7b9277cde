//! Parses the right side of a comparison: `over 20`, `one of …`, `within the last 90 days`.

use tramline_types::{
    graph::{
        ArithmeticOp,
        ComparisonOp::{self, *},
        Expr, Predicate,
    },
    value::{Value, ValuePath, ValueType},
};

use super::{
    expr::{TypedExpr, build_arithmetic, find_literal_period},
    literal::build_unknown_word_error,
    logic::build_comparison,
    parser::CommandParser,
    predicate::CONDITION_HELP,
    scope::{LowerError, LowerResult, build_error},
};
use crate::{
    document::{lexer::CommandTokenKind, normalize_name},
    find_nearest_name,
    type_rules::{describe_type, is_comparable, is_ordered, is_temporal, is_textual},
};

const ORDERINGS: [(&str, ComparisonOp); 22] = [
    ("greater than or equal to", AtLeast),
    ("less than or equal to", AtMost),
    ("no less than", AtLeast),
    ("over", Over),
    ("above", Over),
    ("more than", Over),
    ("greater than", Over),
    ("after", Over),
    ("later than", Over),
    (">", Over),
    ("under", Under),
    ("below", Under),
    ("less than", Under),
    ("fewer than", Under),
    ("before", Under),
    ("earlier than", Under),
    ("<", Under),
    ("at least", AtLeast),
    ("on or after", AtLeast),
    ("at most", AtMost),
    ("no more than", AtMost),
    ("on or before", AtMost),
];

/// Suffixes that can follow a value, as in `is 3 or more`.
const OPEN_RANGE_SUFFIXES: [(&str, ComparisonOp); 7] = [
    ("or more", AtLeast),
    ("or over", AtLeast),
    ("or later", AtLeast),
    ("or less", AtMost),
    ("or fewer", AtMost),
    ("or under", AtMost),
    ("or earlier", AtMost),
];

/// The already parsed side of a comparison.
pub(super) struct LeftOperand {
    pub value: TypedExpr,
    pub start_index: usize,
}

impl CommandParser<'_, '_, '_> {
    /// Parses what follows `is`.
    pub(super) fn parse_is_clause(&mut self, operand: LeftOperand) -> LowerResult<Predicate> {
        let start = self.index;
        let is_enum_member =
            matches!(&operand.value.value_type, ValueType::Enum(members) if self.parse_enum_member(members).is_some());
        self.index = start;
        if is_enum_member {
            return self.parse_alternatives(operand, &["or"]);
        }
        if self.eat("empty") {
            return Ok(Predicate::Empty(operand.value.expr));
        }
        if let Some(op) = self.eat_keyword(&ORDERINGS) {
            return self.parse_ordering(operand, op);
        }
        if self.eat("between") {
            let min = self.parse_right_operand(&operand, Some(AtLeast))?;
            self.expect("and", "Write `is between 1 and 20`.")?;
            let max = self.parse_right_operand(&operand, Some(AtMost))?;
            let value = operand.value.expr;
            return Ok(Predicate::All(vec![
                build_comparison(value.clone(), AtLeast, min),
                build_comparison(value, AtMost, max),
            ]));
        }
        if is_temporal(&operand.value.value_type) {
            if let Some(predicate) = self.parse_weekdays(&operand.value.expr) {
                return Ok(predicate);
            }
            let past_phrases = ["within the last", "within the past", "in the last"];
            if self.eat_any(&past_phrases) {
                return self.parse_time_window(operand, ArithmeticOp::Minus);
            }
            if self.eat_any(&["within the next", "in the next"]) {
                return self.parse_time_window(operand, ArithmeticOp::Plus);
            }
            if let Some(op) = self.eat_keyword(&[("in the past", Under), ("in the future", Over)]) {
                let current_time = build_current_time_expr(&operand.value.value_type, &Expr::Literal(Value::MISSING));
                return Ok(build_comparison(operand.value.expr, op, current_time));
            }
        }
        if self.eat("one of") {
            return self.parse_alternatives(operand, &[", or", ",", "or"]);
        }
        if self.tokens.get(self.index + 1).is_some_and(|next| next.kind == CommandTokenKind::Variable) && self.eat("in")
        {
            let (list, item_type) = self.parse_list()?;
            self.check_comparable(&operand, &item_type)?;
            return Ok(build_comparison(list, Contains, operand.value.expr));
        }
        if let Some(error) = self.detect_keyword_typo(&["empty", "missing", "known", "declined"]) {
            return Err(error);
        }
        self.eat_any(&["equal to", "exactly"]);
        let has_order = is_ordered(&operand.value.value_type);
        Ok(match self.parse_alternatives(operand, &["or"])? {
            Predicate::Compare { left, right, .. } if has_order => {
                build_comparison(left, self.eat_keyword(&OPEN_RANGE_SUFFIXES).unwrap_or(Is), right)
            }
            predicate => predicate,
        })
    }

    /// `on a Saturday or Sunday`
    fn parse_weekdays(&mut self, operand: &Expr) -> Option<Predicate> {
        let mut end_index = self.index;
        let mut days = Vec::new();
        while days.is_empty() || self.eat_any(&[", or", ",", "or"]) {
            self.eat_any(&["on a", "on", "a"]);
            let Some(day) = self.eat_keyword(&ComparisonOp::WEEKDAYS.map(|day| (day, day))) else { break };
            days.push(build_comparison(operand.clone(), Is, Expr::Literal(Value::from_text(day))));
            end_index = self.index;
        }
        self.index = end_index;
        (!days.is_empty()).then_some(Predicate::Any(days))
    }

    /// Parses one value, or several joined by `separators`.
    fn parse_alternatives(&mut self, operand: LeftOperand, separators: &[&str]) -> LowerResult<Predicate> {
        let mut values = vec![self.parse_right_operand(&operand, None)?];
        loop {
            let start = self.index;
            let event_count = self.scope.events.len();
            let is_comma_separated = self.is_next(",");
            let starts_clause = |parser: &Self| {
                parser.peek().is_some_and(|next| next.kind == CommandTokenKind::Variable || next.is_word("("))
            };
            if !self.eat_any(separators) || (starts_clause(self) && !is_comma_separated) {
                self.index = start;
                break;
            }
            let is_single_token = self
                .tokens
                .get(self.index + 1)
                .is_none_or(|next| next.is_word("or") || next.is_word("and") || next.is_word(")"));
            match self.parse_right_operand(&operand, None) {
                Ok(value) if self.is_at_clause_end() => values.push(value),
                Err(error @ LowerError::Invalid(_))
                    if is_comma_separated || (is_single_token && self.scope.get_item_type().is_none()) =>
                {
                    return Err(error);
                }
                _ => {
                    self.scope.events.truncate(event_count);
                    self.index = start;
                    break;
                }
            }
        }
        let mut predicates: Vec<Predicate> =
            values.into_iter().map(|value| build_comparison(operand.value.expr.clone(), Is, value)).collect();
        Ok(if predicates.len() == 1 { predicates.remove(0) } else { Predicate::Any(predicates) })
    }

    /// Parses the value that `operand` is compared with, by `ordering` or else for equality.
    fn parse_right_operand(&mut self, operand: &LeftOperand, ordering: Option<ComparisonOp>) -> LowerResult<Expr> {
        let value_type = &operand.value.value_type;
        let start = self.index;
        if let ValueType::Enum(members) = value_type
            && self.peek().is_some_and(|next| next.kind == CommandTokenKind::Word)
        {
            if let Some(word) = self.parse_enum_member(members) {
                return Ok(Expr::Literal(word.as_str().map_or(Value::MISSING, Value::from_text)));
            }
            while !self.is_at_clause_end() {
                self.index += 1;
            }
            let span = self.get_span_from(start);
            let raw_text = self.get_raw_text(&span);
            let is_typo =
                find_nearest_name(&normalize_name(raw_text), members.iter().map(|member| member.word.as_str()))
                    .is_some();
            return Err(match build_unknown_word_error(members, raw_text, &span) {
                LowerError::Invalid(diagnostic) if self.index > start + 1 && !is_typo => {
                    LowerError::NotSyntax(diagnostic)
                }
                error => error,
            });
        }
        let right = self.parse_expr(Some(value_type))?;
        self.check_comparable(operand, &right.value_type)?;
        if ordering.is_some() && !is_ordered(value_type) {
            let help = match value_type {
                ValueType::List(_) => "Compare its `.count`.",
                _ => "Only numbers, money, dates and times can be over, under, before or after.",
            };
            return Err(self.build_mismatch_error(
                operand,
                format!("{} has no order", describe_type(value_type)),
                help,
            ));
        }
        Ok(right.expr)
    }

    fn check_comparable(&self, operand: &LeftOperand, right_type: &ValueType) -> LowerResult<()> {
        let value_type = &operand.value.value_type;
        if is_comparable(value_type, right_type) {
            return Ok(());
        }
        let help = match (value_type, right_type) {
            (ValueType::List(_), ValueType::Number) => "To compare how many there are, add `.count`.",
            (ValueType::Date | ValueType::Datetime, ValueType::Duration) => {
                "Add `ago` or `away`: `is more than 3 days ago`."
            }
            (ValueType::Date | ValueType::Datetime, ValueType::Number) => {
                "Write a date with its year first: 2030-12-31."
            }
            (ValueType::Duration, ValueType::Number) => "Give the number a unit: `3 days`, `2 hours`.",
            (ValueType::YesNo, ValueType::Text) => "Write `is yes` or `is no`, with no quotation marks.",
            (ValueType::Record(_), _) => "Compare one of its fields, as in `@order.total`.",
            _ => "Both sides must be of the same type.",
        };
        Err(self.build_mismatch_error(
            operand,
            format!("{} cannot be compared with {}", describe_type(value_type), describe_type(right_type)),
            help,
        ))
    }

    /// A type mismatch is an error in a complete clause. If more tokens follow, the condition may still be a sentence.
    fn build_mismatch_error(&self, operand: &LeftOperand, message: String, help: &str) -> LowerError {
        match build_error(&self.get_span_from(operand.start_index), "wrong-type", message, help) {
            LowerError::Invalid(diagnostic) if !self.is_at_clause_end() => LowerError::NotSyntax(diagnostic),
            error => error,
        }
    }

    pub(super) fn parse_contains(&mut self, operand: LeftOperand) -> LowerResult<Predicate> {
        let value_type = match &operand.value.value_type {
            ValueType::List(item_type) => item_type.strip_optional().clone(),
            value_type if is_textual(value_type) => ValueType::Text,
            _ => return Err(self.build_expected_error("a list or text before `contains`", CONDITION_HELP)),
        };
        let element = LeftOperand { value: TypedExpr { value_type, ..operand.value }, ..operand };
        let element_expr = self.parse_right_operand(&element, None)?;
        Ok(build_comparison(element.value.expr, Contains, element_expr))
    }

    /// Also parses `more than 24 hours away` and `less than 3 days ago`.
    pub(super) fn parse_ordering(&mut self, operand: LeftOperand, op: ComparisonOp) -> LowerResult<Predicate> {
        let start = self.index;
        let event_count = self.scope.events.len();
        let is_calendar_order =
            self.tokens[..start].last().is_some_and(|word| word.is_word("before") || word.is_word("after"));
        let directions = [
            ("ago", ArithmeticOp::Minus),
            ("old", ArithmeticOp::Minus),
            ("away", ArithmeticOp::Plus),
            ("from now", ArithmeticOp::Plus),
        ];
        if is_temporal(&operand.value.value_type)
            && let Ok(TypedExpr { expr: duration, value_type: ValueType::Duration }) = self.parse_expr(None)
            && let Some(direction) = self.eat_keyword(&directions)
        {
            let op = if direction == ArithmeticOp::Minus && !is_calendar_order {
                super::logic::mirror_comparison(op)
            } else {
                op
            };
            let current_time = build_current_time_expr(&operand.value.value_type, &duration);
            return Ok(build_comparison(operand.value.expr, op, build_arithmetic(current_time, direction, duration)));
        }
        self.scope.events.truncate(event_count);
        self.index = start;
        let right = self.parse_right_operand(&operand, Some(op))?;
        Ok(build_comparison(operand.value.expr, op, right))
    }

    /// Parses a range from now to a duration before or after now, inclusive at both ends.
    fn parse_time_window(&mut self, operand: LeftOperand, direction: ArithmeticOp) -> LowerResult<Predicate> {
        let duration = match self.parse_period_unit("1") {
            Some(period) => Expr::Literal(Value::Duration(period)),
            None => self.parse_typed_expr(&ValueType::Duration, "this")?,
        };
        let current_time = build_current_time_expr(&operand.value.value_type, &duration);
        let value = operand.value.expr;
        let boundary = build_arithmetic(current_time.clone(), direction, duration);
        let (first, last) =
            if direction == ArithmeticOp::Minus { (boundary, current_time) } else { (current_time, boundary) };
        Ok(Predicate::All(vec![build_comparison(value.clone(), AtLeast, first), build_comparison(value, AtMost, last)]))
    }
}

/// Returns `@today` if only whole days matter, or else `@now`.
fn build_current_time_expr(value_type: &ValueType, duration: &Expr) -> Expr {
    let is_whole_days = matches!(duration, Expr::Literal(Value::Absent(_)))
        || find_literal_period(duration).is_some_and(|unit| unit.seconds == 0);
    Expr::Path(ValuePath::from_variable(if *value_type == ValueType::Date && is_whole_days { "today" } else { "now" }))
}
