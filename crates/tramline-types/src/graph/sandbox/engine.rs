//! The Rhai engine: the functions available to inline code, and its resource limits.

use std::{cmp::Ordering, sync::LazyLock};

use jiff::{Span, Timestamp, civil::Date};
use rhai::{Array, Dynamic, Engine, EvalAltResult, OptimizationLevel, Token, packages, packages::Package};
use rust_decimal::{Decimal, RoundingStrategy};

use super::convert::{UndeclaredWord, number_to_dynamic, to_decimal};

/// Names that would escape the sandbox, or hide from the compiler which functions the code calls.
pub const FORBIDDEN_NAMES: [&str; 9] =
    ["eval", "print", "debug", "sleep", "timestamp", "import", "export", "fn", "call"];

pub static ENGINE: LazyLock<Engine> = LazyLock::new(|| {
    let mut engine = Engine::new_raw();
    packages::ArithmeticPackage::new().register_into_engine(&mut engine);
    packages::LogicPackage::new().register_into_engine(&mut engine);
    packages::BasicMathPackage::new().register_into_engine(&mut engine);
    packages::BasicStringPackage::new().register_into_engine(&mut engine);
    packages::MoreStringPackage::new().register_into_engine(&mut engine);
    packages::BasicIteratorPackage::new().register_into_engine(&mut engine);
    packages::BasicArrayPackage::new().register_into_engine(&mut engine);
    packages::BasicMapPackage::new().register_into_engine(&mut engine);
    engine
        .set_optimization_level(OptimizationLevel::None)
        .set_strict_variables(true)
        // The fast operators would use integer division for integer operands.
        .set_fast_operators(false)
        .set_max_operations(100_000)
        .set_max_call_levels(8)
        .set_max_expr_depths(48, 32)
        .set_max_variables(256)
        .set_max_string_size(1 << 20)
        .set_max_array_size(20_000)
        .set_max_map_size(200_000);
    for symbol in ["eval", "print", "debug", "fn", "Fn", "/="] {
        engine.disable_symbol(symbol);
    }
    #[expect(deprecated, reason = "rhai marks this hook as volatile by deprecating it")]
    engine.on_parse_token(|token, _, _| match token {
        Token::Identifier(name) => Token::Identifier(Box::new(name.to_lowercase().into())),
        other => other,
    });
    register_number_functions(&mut engine);
    register_date_functions(&mut engine);
    // Without a name, Rhai's errors would show the Rust type's path.
    engine.register_type_with_name::<UndeclaredWord>("undeclared word");
    for comparison in ["==", "!="] {
        let reject_comparison = || EvalResult::<bool>::Err("it tests a word that the catalog does not declare".into());
        engine.register_fn(comparison, move |_: UndeclaredWord, _: &str| reject_comparison());
        engine.register_fn(comparison, move |_: &str, _: UndeclaredWord| reject_comparison());
    }
    engine.register_fn("to_string", |word: &mut UndeclaredWord| word.0.clone());
    engine
});

type EvalResult<T> = Result<T, Box<EvalAltResult>>;

fn register_number_functions(engine: &mut Engine) {
    let round = |value: Decimal, scale: i64| {
        let scale = u32::try_from(scale).unwrap_or_default();
        number_to_dynamic(value.round_dp_with_strategy(scale, RoundingStrategy::MidpointAwayFromZero))
    };
    engine
        .register_fn("/", |left: i64, right: i64| -> EvalResult<Dynamic> {
            Ok(number_to_dynamic(Decimal::from(left).checked_div(right.into()).ok_or("it divides by zero")?))
        })
        .register_fn("round", round)
        .register_fn("round", move |value: Decimal| round(value, 0))
        .register_fn("round", |value: i64, _: i64| value)
        .register_fn("sum", |items: Array| -> EvalResult<Dynamic> {
            let total = items.iter().try_fold(Decimal::ZERO, |total, item| total.checked_add(to_decimal(item)?));
            Ok(number_to_dynamic(total.ok_or("it sums something that is not a number")?))
        })
        .register_get("count", |items: &mut Array| i64::try_from(items.len()).unwrap_or(i64::MAX))
        .register_get("amount", |amount: &mut Decimal| *amount);
    for name in ["round", "floor", "ceiling"] {
        engine.register_fn(name, |value: i64| value);
    }
}

fn register_date_functions(engine: &mut Engine) {
    fn parse_date(text: &str) -> EvalResult<Date> {
        text.parse().map_err(|_| "it treats as a date something that is not one".into())
    }
    fn parse_unix_seconds(text: &str) -> EvalResult<i64> {
        text.parse().map(Timestamp::as_second).map_err(|_| "it treats as a datetime something that is not one".into())
    }
    // Datetimes with different UTC offsets, as at the end of daylight saving time, do not sort lexicographically.
    fn compare_strings(left: &str, right: &str) -> Ordering {
        let parse_timestamp = |text: &str| text.parse::<Timestamp>().ok();
        match (parse_timestamp(left), parse_timestamp(right)) {
            (Some(left_timestamp), Some(right_timestamp)) => left_timestamp.cmp(&right_timestamp),
            _ => left.cmp(right),
        }
    }
    engine
        .register_fn("<", |left: &str, right: &str| compare_strings(left, right).is_lt())
        .register_fn("<=", |left: &str, right: &str| compare_strings(left, right).is_le())
        .register_fn(">", |left: &str, right: &str| compare_strings(left, right).is_gt())
        .register_fn(">=", |left: &str, right: &str| compare_strings(left, right).is_ge())
        .register_fn("year", |day: &str| parse_date(day).map(|day| i64::from(day.year())))
        .register_fn("month", |day: &str| parse_date(day).map(|day| i64::from(day.month())))
        .register_fn("day", |day: &str| parse_date(day).map(|day| i64::from(day.day())))
        .register_fn("weekday", |day: &str| parse_date(day).map(|day| i64::from(day.weekday().to_monday_one_offset())))
        .register_fn("days_between", |from: &str, to: &str| -> EvalResult<i64> {
            Ok(parse_date(to)?.duration_since(parse_date(from)?).as_hours() / 24)
        })
        .register_fn("hours_between", |from: &str, to: &str| -> EvalResult<Dynamic> {
            Ok(number_to_dynamic(
                Decimal::from(parse_unix_seconds(to)? - parse_unix_seconds(from)?) / Decimal::from(3600),
            ))
        })
        .register_fn("add_days", |day: &str, days: i64| -> EvalResult<String> {
            let day = parse_date(day)?;
            let shifted_date = Span::new().try_days(days).and_then(|days| day.checked_add(days));
            Ok(shifted_date.map_err(|_| "it makes a date beyond the calendar")?.to_string())
        });
}
