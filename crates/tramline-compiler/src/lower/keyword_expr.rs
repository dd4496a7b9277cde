//! Parses the expressions that start with keywords: `count of`, `sum of`, `days between`, projections, empty lists and
//! records.

use std::collections::BTreeMap;

use tramline_types::{
    graph::{ArithmeticOp, Expr},
    value::{Period, Value, ValueType},
};

use super::{
    expr::{TypedExpr, build_arithmetic},
    literal::build_literal,
    parser::CommandParser,
    scope::{LowerResult, build_error},
};
use crate::{
    document::{lexer::CommandTokenKind, normalize_name},
    suggest_name,
    type_rules::is_numeric,
};

fn build_list_type(item_type: ValueType) -> ValueType {
    ValueType::List(Box::new(item_type))
}

impl CommandParser<'_, '_, '_> {
    /// Returns `None`, and consumes nothing, if no such expression is next.
    pub fn parse_keyword_expr(&mut self) -> Option<LowerResult<TypedExpr>> {
        let start = self.index;
        self.eat("the");
        if self.eat_any(&["count of", "number of"]) {
            return Some(
                self.parse_list()
                    .map(|(list, _)| TypedExpr { expr: Expr::Count(Box::new(list)), value_type: ValueType::Number }),
            );
        }
        if self.eat("days between") {
            return Some(self.parse_days_between());
        }
        if self.eat("sum of") {
            return Some(self.parse_sum());
        }
        if self.tokens.get(self.index + 1).is_some_and(|next| next.is_word("of"))
            && self.tokens.get(self.index + 2).is_some_and(|next| next.is_word("each"))
        {
            return Some(self.parse_projection(self.index + 1, "of each in"));
        }
        if self.eat_any(&["an empty list of", "empty list of"]) {
            return Some(
                self.parse_type_name(&[","])
                    .map(|item_type| build_literal(Value::List(Vec::new()), build_list_type(item_type))),
            );
        }
        if self.eat_any(&["a", "an"]) && self.tokens.get(self.index + 1).is_some_and(|next| next.is_word("with")) {
            return Some(self.parse_record());
        }
        self.index = start;
        None
    }

    fn parse_days_between(&mut self) -> LowerResult<TypedExpr> {
        let first = self.parse_typed_expr(&ValueType::Date, "the first day")?;
        self.expect("and", "Write `days between @arrival and @departure`.")?;
        let start = self.index;
        let last = self.parse_nested(|parser| parser.parse_operand(Some(&ValueType::Date)))?;
        self.check_assignable(&last.value_type, &ValueType::Date, &self.get_span_from(start), "the last day")?;
        let duration = build_arithmetic(last.expr, ArithmeticOp::Minus, first);
        let day = Value::Duration(Period::from_days(1));
        Ok(TypedExpr {
            expr: build_arithmetic(duration, ArithmeticOp::Divide, Expr::Literal(day)),
            value_type: ValueType::Number,
        })
    }

    fn parse_sum(&mut self) -> LowerResult<TypedExpr> {
        let start = self.index;
        let is_field_sum = self.peek().is_some_and(|token| token.kind != CommandTokenKind::Variable);
        let list = match self.tokens[start..].iter().position(|token| token.is_word("in")) {
            Some(length) if is_field_sum => self.parse_projection(start + length, "in")?,
            _ => {
                self.parse_list().map(|(expr, item_type)| TypedExpr { expr, value_type: build_list_type(item_type) })?
            }
        };
        match list.value_type {
            ValueType::List(value_type) if is_numeric(&value_type) => Ok(TypedExpr {
                expr: Expr::Sum { list: Box::new(list.expr), is_money: *value_type == ValueType::Money },
                value_type: *value_type,
            }),
            _ => {
                let help = "Name what to add up: `sum of price in @items`.";
                Err(build_error(&self.get_span_from(start), "wrong-type", "only numbers and money can be summed", help))
            }
        }
    }

    /// Parses the tokens up to `end` as an expression evaluated for each item of the list that follows `separator`.
    fn parse_projection(&mut self, end: usize, separator: &str) -> LowerResult<TypedExpr> {
        const HELP: &str = "Write `sum of price in @items` or `price of each in @items`.";
        let start = self.index;
        self.index = end;
        let all_tokens = self.tokens;
        self.expect(separator, HELP)?;
        let (list, item_type) = self.parse_list()?;
        let resume_index = std::mem::replace(&mut self.index, start);
        self.tokens = &all_tokens[..end];
        let value = self.with_item_type(&item_type, |parser| {
            parser.parse_expr(None).and_then(|value| parser.expect_end(HELP).map(|()| value))
        });
        self.tokens = all_tokens;
        self.index = resume_index;
        let TypedExpr { expr, value_type } = value?;
        Ok(TypedExpr {
            expr: Expr::Each { list: Box::new(list), value: Box::new(expr) },
            value_type: build_list_type(value_type),
        })
    }

    /// `line with dish: @dish, quantity: 2`
    fn parse_record(&mut self) -> LowerResult<TypedExpr> {
        const HELP: &str = "Write `a line with dish: @dish, quantity: @quantity`.";
        let start = self.index;
        let catalog = self.scope.catalog;
        let normalized_name = self.peek().map(|token| normalize_name(token.text));
        let Some((type_name, record)) =
            catalog.types.iter().find(|(name, _)| Some(normalize_name(name)) == normalized_name)
        else {
            let names = catalog.types.keys().map(String::as_str);
            let help = suggest_name(&normalized_name.unwrap_or_default(), "", names, "Declare it in actions.toml.");
            return Err(self.build_expected_error("a type from actions.toml", help));
        };
        self.index += 2;
        let mut fields = BTreeMap::new();
        loop {
            let token = self
                .take_token(CommandTokenKind::Word)
                .ok_or_else(|| self.build_expected_error("a field's name", HELP))?;
            let Some((name, expected)) =
                record.fields.iter().find(|(name, _)| normalize_name(name) == normalize_name(token.text))
            else {
                let help = suggest_name(token.text, "", record.fields.keys().map(String::as_str), HELP);
                return Err(build_error(
                    &token.span,
                    "unknown-field",
                    format!("`{type_name}` has no `{}`", token.text),
                    help,
                ));
            };
            self.expect(":", HELP)?;
            if fields.insert(name.clone(), self.parse_typed_expr(expected, &format!("`{name}`"))?).is_some() {
                return Err(build_error(
                    &token.span,
                    "surplus-input",
                    format!("`{name}` is given twice"),
                    "Remove one.",
                ));
            }
            let has_more = self.tokens.get(self.index + 2).is_some_and(|colon| colon.is_word(":"));
            if !(has_more && fields.len() < record.fields.len() && self.eat_any(&[",", "and"])) {
                break;
            }
        }
        let mut missing_fields = record.fields.iter().filter(|(name, _)| !fields.contains_key(*name));
        if let Some((name, _)) = missing_fields.find(|(_, value_type)| !matches!(value_type, ValueType::Optional(_))) {
            let message = format!("this {type_name} lacks its `{name}`");
            let help = format!("Add `, {name}: ...`.");
            return Err(build_error(&self.get_span_from(start), "missing-input", message, help));
        }
        Ok(TypedExpr {
            expr: Expr::Record { type_name: type_name.clone(), fields },
            value_type: ValueType::Record(type_name.clone()),
        })
    }
}
