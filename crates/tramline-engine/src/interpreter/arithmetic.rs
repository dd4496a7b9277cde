//! Exact arithmetic on numbers and money, calendar arithmetic on dates, and adding to and removing from lists.

use jiff::Span;
use rust_decimal::Decimal;
use tramline_types::{
    graph::ArithmeticOp::{self, Divide, Minus, Plus, Times},
    value::{Money, Period, Value},
};

use super::{HandoffCause, RunContext, RunError, compare, evaluate::get_type_name};

/// Far above the size of a real basket, and low enough that a loop cannot fill the store.
const MAX_LIST_ITEMS: usize = 20_000;

pub(super) fn apply_operator(
    left: Value,
    op: ArithmeticOp,
    right: &Value,
    context: &RunContext,
) -> Result<Value, RunError> {
    use Value::*;
    let zone = &context.business.zone;
    let to_money = |amount: Option<Decimal>, operand: &self::Money| {
        amount.map(|amount| Money(self::Money::new(amount, &operand.currency).round_to_minor_unit()))
    };
    let to_signed_span = |period: &Period| period.to_span().map(|span: Span| if op == Minus { -span } else { span });
    let result = match (left, op, right) {
        (List(_), _, Absent(_)) => {
            return Err(RunError::with_generic_message("there is no value to add to or remove from a list", context)
                .with_cause(HandoffCause::MissingValue));
        }
        (Absent(_), ..) | (.., Absent(_)) => Some(Value::MISSING),
        (Number(lhs), _, Number(rhs)) => apply_decimal_operator(lhs, op, *rhs).map(Number),
        (Money(lhs), _, Money(rhs)) if lhs.currency != rhs.currency => {
            return Err(RunError::with_generic_message(
                format!("cannot combine {} with {}", lhs.currency, rhs.currency),
                context,
            ));
        }
        (Money(lhs), Divide, Money(rhs)) => apply_decimal_operator(lhs.amount, op, rhs.amount).map(Number),
        (Money(lhs), Plus | Minus, Money(rhs)) => to_money(apply_decimal_operator(lhs.amount, op, rhs.amount), &lhs),
        (Money(lhs), _, Number(rhs)) => to_money(apply_decimal_operator(lhs.amount, op, *rhs), &lhs),
        (Number(lhs), Plus | Minus | Times, Money(rhs)) => to_money(apply_decimal_operator(lhs, op, rhs.amount), rhs),
        (Date(date), Plus | Minus, Duration(offset)) => {
            to_signed_span(offset).and_then(|offset| date.checked_add(offset).ok()).map(Date)
        }
        (Time(time), Plus | Minus, Duration(offset)) => {
            to_signed_span(offset).map(|offset| Time(time.wrapping_add(offset)))
        }
        (Datetime(timestamp), Plus | Minus, Duration(offset)) => {
            let shifted = to_signed_span(offset)
                .and_then(|offset| timestamp.to_zoned_datetime(zone.clone()).checked_add(offset).ok());
            shifted.map(|shifted| Datetime(shifted.timestamp()))
        }
        (Date(lhs), Minus, Date(rhs)) => lhs.since(*rhs).ok().map(|span| Duration(Period::from_days(span.get_days()))),
        (Datetime(lhs), Minus, Date(_)) => {
            return apply_operator(Date(zone.to_datetime(lhs).date()), op, right, context);
        }
        (lhs @ Date(_), Minus, Datetime(rhs)) => {
            return apply_operator(lhs, op, &Date(zone.to_datetime(*rhs).date()), context);
        }
        (Duration(lhs), Divide, Duration(rhs)) => {
            apply_decimal_operator(lhs.to_duration().as_secs().into(), op, rhs.to_duration().as_secs().into())
                .map(Number)
        }
        (Duration(unit), Times, Number(count)) => {
            let scale_component =
                |component: i64| i32::try_from(count.checked_mul(component.into()).filter(Decimal::is_integer)?).ok();
            match (
                scale_component(unit.months.into()),
                scale_component(unit.days.into()),
                scale_component(unit.seconds),
            ) {
                (Some(months), Some(days), Some(seconds)) => Some(Period { months, days, seconds: i64::from(seconds) })
                    .filter(|period| period.to_span().is_some())
                    .map(Duration),
                _ => {
                    return Err(RunError::with_generic_message(
                        format!("{count} does not make a whole length of time"),
                        context,
                    ));
                }
            }
        }
        (Datetime(lhs), Minus, Datetime(rhs)) => {
            Some(Duration(Period::from_seconds(lhs.duration_since(*rhs).as_secs())))
        }
        (Duration(lhs), Plus | Minus, Duration(rhs)) => {
            let combine_durations =
                if op == Plus { jiff::SignedDuration::checked_add } else { jiff::SignedDuration::checked_sub };
            combine_durations(lhs.to_duration(), rhs.to_duration())
                .map(|duration| Duration(seconds_to_period(duration.as_secs())))
        }
        (List(items), Plus, _) if items.len() >= MAX_LIST_ITEMS => None,
        (List(mut items), Plus, item) => {
            items.push(item.clone());
            Some(List(items))
        }
        (List(mut items), Minus, item) => {
            if let Some(index) = compare::find_item_index(&items, item, context)? {
                items.remove(index);
            }
            Some(List(items))
        }
        (left, ..) => {
            return Err(RunError::Internal(format!(
                "{op:?} does not apply to {} and {}",
                get_type_name(&left),
                get_type_name(right)
            )));
        }
    };
    result.ok_or_else(|| RunError::with_generic_message("a calculation divided by zero or went out of range", context))
}

/// Keeps whole days as days, so that they are formatted as "3 days" rather than "72 hours".
fn seconds_to_period(seconds: i64) -> Period {
    match i32::try_from(seconds / 86_400) {
        Ok(days) if seconds % 86_400 == 0 => Period::from_days(days),
        _ => Period::from_seconds(seconds),
    }
}

fn apply_decimal_operator(lhs: Decimal, op: ArithmeticOp, rhs: Decimal) -> Option<Decimal> {
    match op {
        Plus => lhs.checked_add(rhs),
        Minus => lhs.checked_sub(rhs),
        Times => lhs.checked_mul(rhs),
        Divide => lhs.checked_div(rhs),
    }
    .map(|result| result.normalize())
}
