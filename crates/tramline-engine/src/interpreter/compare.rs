//! Comparisons between values. A comparison with a missing operand is false, and an undecidable comparison hands off.

use std::cmp::Ordering;

use tramline_types::{graph::ComparisonOp, value::Value};
use unicode_normalization::UnicodeNormalization;

use super::{RunContext, RunError, evaluate::get_type_name};

pub(super) fn evaluate_comparison(
    left: &Value,
    op: ComparisonOp,
    right: &Value,
    context: &RunContext,
) -> Result<bool, RunError> {
    if left.is_absent() || right.is_absent() {
        return Ok(false);
    }
    Ok(match op {
        ComparisonOp::Is => are_equal(left, right, context)?,
        ComparisonOp::IsNot => !are_equal(left, right, context)?,
        ComparisonOp::Under => compare_values(left, right, context)?.is_lt(),
        ComparisonOp::AtMost => compare_values(left, right, context)?.is_le(),
        ComparisonOp::Over => compare_values(left, right, context)?.is_gt(),
        ComparisonOp::AtLeast => compare_values(left, right, context)?.is_ge(),
        ComparisonOp::Contains => evaluate_contains(left, right, context)?,
        ComparisonOp::Lacks => !evaluate_contains(left, right, context)?,
    })
}

pub(super) fn are_equal(left: &Value, right: &Value, context: &RunContext) -> Result<bool, RunError> {
    use Value::*;
    Ok(match (left, right) {
        (Absent(_), _) | (_, Absent(_)) => false,
        (Undeclared(word), _) | (_, Undeclared(word)) => return Err(RunError::UndeclaredWord(word.clone())),
        (Secret(lhs), Secret(rhs)) => lhs == rhs,
        (Secret(secret), Text(text)) | (Text(text), Secret(secret)) => secret.expose_secret() == text,
        (Text(lhs) | Titled { word: lhs, .. }, Text(rhs) | Titled { word: rhs, .. }) => {
            lhs == rhs || normalize_text(lhs) == normalize_text(rhs)
        }
        (Date(date), Text(weekday)) => {
            ComparisonOp::WEEKDAYS.get(date.weekday().to_monday_zero_offset() as usize) == Some(&&**weekday)
        }
        (Datetime(timestamp), Text(_)) => {
            are_equal(&Date(context.business.zone.to_datetime(*timestamp).date()), right, context)?
        }
        (Record(_), Record(_)) => left.get_identity() == right.get_identity(),
        (YesNo(_), YesNo(_)) | (File(_), File(_)) | (Location(_), Location(_)) | (List(_), List(_)) => left == right,
        (Money(lhs), Money(rhs)) => lhs == rhs,
        _ => compare_values(left, right, context)?.is_eq(),
    })
}

pub(super) fn compare_values(left: &Value, right: &Value, context: &RunContext) -> Result<Ordering, RunError> {
    use Value::*;
    let to_date = |timestamp| context.business.zone.to_datetime(timestamp).date();
    Ok(match (left, right) {
        (Number(lhs), Number(rhs)) => lhs.cmp(rhs),
        (Money(lhs), Number(rhs)) => lhs.amount.cmp(rhs),
        (Number(lhs), Money(rhs)) => lhs.cmp(&rhs.amount),
        (Money(lhs), Money(rhs)) if lhs.currency == rhs.currency => lhs.amount.cmp(&rhs.amount),
        (Money(lhs), Money(rhs)) => {
            return Err(RunError::with_generic_message(
                format!("cannot compare {} with {}", lhs.currency, rhs.currency),
                context,
            ));
        }
        (Date(lhs), Date(rhs)) => lhs.cmp(rhs),
        (Date(lhs), Datetime(rhs)) => lhs.cmp(&to_date(*rhs)),
        (Datetime(lhs), Date(rhs)) => to_date(*lhs).cmp(rhs),
        (Datetime(lhs), Datetime(rhs)) => lhs.cmp(rhs),
        (Time(lhs), Time(rhs)) => lhs.cmp(rhs),
        (Datetime(lhs), Time(rhs)) => context.business.zone.to_datetime(*lhs).time().cmp(rhs),
        (Time(lhs), Datetime(rhs)) => lhs.cmp(&context.business.zone.to_datetime(*rhs).time()),
        (Duration(lhs), Duration(rhs)) => lhs.to_duration().cmp(&rhs.to_duration()),
        _ => {
            return Err(RunError::Internal(format!(
                "cannot compare {} with {}",
                get_type_name(left),
                get_type_name(right)
            )));
        }
    })
}

fn evaluate_contains(container: &Value, part: &Value, context: &RunContext) -> Result<bool, RunError> {
    match (container, container.as_str(), part.as_str()) {
        (Value::List(items), ..) => Ok(find_item_index(items, part, context)?.is_some()),
        (_, Some(container), Some(part)) => Ok(normalize_text(container).contains(&normalize_text(part))),
        _ => Err(RunError::Internal(format!("{} cannot contain {}", get_type_name(container), get_type_name(part)))),
    }
}

pub(super) fn find_item_index(
    items: &[Value],
    target: &Value,
    context: &RunContext,
) -> Result<Option<usize>, RunError> {
    for (index, item) in items.iter().enumerate() {
        if are_equal(item, target, context)? {
            return Ok(Some(index));
        }
    }
    Ok(None)
}

fn normalize_text(text: &str) -> String {
    let text = text.trim().to_lowercase();
    if text.is_ascii() { text } else { text.nfc().collect() }
}
