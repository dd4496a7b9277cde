//! Literals: numbers, dates, durations and enum members.

use rust_decimal::Decimal;
use tramline_types::{
    graph::Expr,
    value::{EnumMember, Money, Period, Value, ValueType},
};

use super::{
    expr::TypedExpr,
    parser::CommandParser,
    scope::{LowerResult, build_error},
};
use crate::{
    diagnostic_sink::Span,
    document::{lexer::CommandTokenKind, normalize_name},
    suggest_name,
};

const UNITS: [&str; 7] = ["second", "minute", "hour", "day", "week", "month", "year"];
/// A sign that many currencies share denotes the business's default currency.
const CURRENCY_SIGNS: [(&str, Option<&str>); 6] =
    [("€", Some("EUR")), ("£", Some("GBP")), ("₹", Some("INR")), ("₦", Some("NGN")), ("$", None), ("¥", None)];

pub fn build_literal(value: Value, value_type: ValueType) -> TypedExpr {
    TypedExpr { expr: Expr::Literal(value), value_type }
}

fn find_enum_member<'w>(members: &'w [EnumMember], raw_text: &str) -> Option<&'w EnumMember> {
    let name = normalize_name(raw_text);
    let matches_title =
        |member: &&EnumMember| member.title.as_deref().is_some_and(|title| normalize_name(title) == name);
    let exact_match = members.iter().find(|member| member.word == raw_text);
    exact_match
        .or_else(|| members.iter().find(|member| normalize_name(&member.word) == name))
        .or_else(|| members.iter().find(matches_title))
}

pub fn build_unknown_word_error(members: &[EnumMember], raw_text: &str, span: &Span) -> super::scope::LowerError {
    let help = suggest_name(&normalize_name(raw_text), "", members.iter().map(|member| member.word.as_str()), "");
    build_error(span, "unknown-word", format!("`{raw_text}` is not one of the words that this can be"), help)
}

/// Converts quoted `text` with no variables to a value of the `expected` type if possible, or else to text.
pub fn coerce_text_literal(text: String, expected: Option<&ValueType>, span: &Span) -> LowerResult<TypedExpr> {
    let is_phone = || text.strip_prefix('+').is_some_and(|digits| digits.bytes().all(|c| c.is_ascii_digit()));
    let value = match expected {
        Some(ValueType::Enum(members)) => {
            let member =
                find_enum_member(members, &text).ok_or_else(|| build_unknown_word_error(members, &text, span))?;
            Some(member.to_value())
        }
        Some(ValueType::Email) if text.contains('@') => Some(Value::from_text(&text)),
        Some(ValueType::Phone) if is_phone() => Some(Value::from_text(&text)),
        Some(ValueType::Date) => text.parse().ok().map(Value::Date),
        Some(ValueType::Time) => parse_clock_time(&text).map(Value::Time),
        Some(ValueType::Datetime) => text.parse().ok().map(Value::Datetime),
        _ => None,
    };
    Ok(match value.zip(expected) {
        Some((value, value_type)) => build_literal(value, value_type.clone()),
        None => build_literal(Value::Text(text), ValueType::Text),
    })
}

/// `9:30`, `17:00`, `5pm` or `5:30pm`.
fn parse_clock_time(text: &str) -> Option<jiff::civil::Time> {
    let formats = ["%H:%M", "%H:%M:%S", "%I%p", "%I:%M%p"];
    formats.into_iter().find_map(|format| jiff::civil::Time::strptime(format, text).ok())
}

impl CommandParser<'_, '_, '_> {
    /// Parses the longest token sequence that names one of `members`.
    pub fn parse_enum_member(&mut self, members: &[EnumMember]) -> Option<Value> {
        let bare_tokens = self.tokens[self.index..].iter().take(8).take_while(|token| {
            matches!(token.kind, CommandTokenKind::Word | CommandTokenKind::Number) || ["-", "&"].contains(&token.text)
        });
        let start = self.peek()?.span.start;
        let candidates = bare_tokens.enumerate().filter_map(|(last_index, token)| {
            Some((last_index, find_enum_member(members, self.get_raw_text(&(start..token.span.end)))?))
        });
        let (last_index, member) = candidates.last()?;
        self.index += last_index + 1;
        Some(member.to_value())
    }

    /// Parses a time unit, if one is next, and returns a period of `count` such units.
    pub fn parse_period_unit(&mut self, count: &str) -> Option<Period> {
        let unit = self.peek()?.text.to_lowercase();
        let unit = UNITS.into_iter().find(|&candidate| unit.strip_suffix('s').unwrap_or(&unit) == candidate)?;
        let period = format!("{count} {unit}s").parse::<Period>().ok().filter(|period| period.to_span().is_some())?;
        self.index += 1;
        Some(period)
    }

    /// Parses a number, an amount of money, a date, a time or a duration.
    pub fn parse_numeric_literal(&mut self, expected: Option<&ValueType>) -> Option<LowerResult<TypedExpr>> {
        let start = self.index;
        let is_negative = self.eat("-");
        let sign = self.eat_keyword(&CURRENCY_SIGNS);
        let Some(token) = self.take_token(CommandTokenKind::Number) else {
            self.index = start;
            return None;
        };
        let meridiem = self.peek().filter(|meridiem| meridiem.is_word("am") || meridiem.is_word("pm"));
        if let Some(time) = meridiem.and_then(|meridiem| parse_clock_time(&[token.text, meridiem.text].concat())) {
            self.index += 1;
            return Some(Ok(build_literal(Value::Time(time), ValueType::Time)));
        }
        let digits = format!("{}{}", if is_negative { "-" } else { "" }, token.text.replace(',', ""));
        let is_decimal = digits.bytes().all(|c| c.is_ascii_digit() || b"-.".contains(&c));
        let number = if is_decimal { Decimal::from_str_exact(&digits).ok() } else { None };
        let Some(number) = number else {
            let date = if token.text.len() == "YYYY-MM-DD".len() { token.text.parse().ok() } else { None };
            let value = date.map(|date| build_literal(Value::Date(date), ValueType::Date));
            let value = value
                .or_else(|| parse_clock_time(token.text).map(|time| build_literal(Value::Time(time), ValueType::Time)));
            if value.is_none() {
                self.index = start;
            }
            let help = "Write numbers as 1200.50, dates as 2030-12-31 and times as 17:30. Put text in quotation marks.";
            return Some(value.ok_or_else(|| self.build_expected_error("a number, a date or a time", help)));
        };
        if let Some(period) = self.parse_period_unit(&digits) {
            return Some(Ok(build_literal(Value::Duration(period), ValueType::Duration)));
        }
        let is_currency = |code: &str| {
            code.len() == 3 && code.bytes().all(|c| c.is_ascii_uppercase()) && !["AND", "FOR", "AGO"].contains(&code)
        };
        let number = number.normalize();
        let sign = sign.or_else(|| self.eat_keyword(&CURRENCY_SIGNS));
        Some(Ok(match (self.peek().filter(|code| is_currency(code.text)), sign, expected) {
            (Some(code), ..) => {
                self.index += 1;
                build_literal(Value::Money(Money::new(number, code.text)), ValueType::Money)
            }
            (_, Some(Some(currency)), _) => build_literal(Value::Money(Money::new(number, currency)), ValueType::Money),
            // The business's currency is known only at run time, when it is applied to a sum of plain numbers.
            (_, Some(None), _) => {
                let list = Box::new(Expr::Literal(Value::List(vec![Value::Number(number)])));
                TypedExpr { expr: Expr::Sum { list, is_money: true }, value_type: ValueType::Money }
            }
            (.., Some(ValueType::Text | ValueType::Secret)) => {
                build_literal(Value::from_text(token.text), ValueType::Text)
            }
            _ => build_literal(Value::Number(number), ValueType::Number),
        }))
    }
}
