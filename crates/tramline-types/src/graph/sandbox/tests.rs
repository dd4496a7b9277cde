use super::*;
use crate::value::{Fields, Money, Secret, ValueType};

fn build_euros(amount: &str) -> Value {
    Value::Money(Money::new(amount.parse().unwrap(), "EUR"))
}

fn build_line_item(price: &str) -> Value {
    Value::new_record("line", [("unitPrice".into(), build_euros(price))].into())
}

fn evaluate_code(source: &str, returns: ValueType) -> Result<Value, SandboxError> {
    let variables: Fields = [
        ("people".into(), Value::Number(7.into())),
        ("lines".into(), Value::List(vec![build_line_item("1.10"), build_line_item("9.20")])),
        ("pin".into(), Value::Secret(Secret::new("s3cret"))),
        ("status".into(), Value::Undeclared("lost".into())),
        ("now".into(), Value::Datetime("2027-01-03T02:30:00Z".parse().unwrap())),
        ("today".into(), Value::Date("2027-01-02".parse().unwrap())),
    ]
    .into();
    let code =
        InlineCode { source: source.into(), used_variables: analyze_code(source).unwrap().used_variables, returns };
    run_code(&code, &|name| variables.get(name).map(Cow::Borrowed), "USD", &TimeZone::fixed(jiff::tz::offset(-5)))
}

#[test]
fn numbers_are_exact() {
    assert_eq!(evaluate_code("People / 2", ValueType::Number), Ok(Value::Number("3.5".parse().unwrap())));
    assert_eq!(evaluate_code("0.1 + 0.2 == 0.3 && round(2.5) == 3", ValueType::YesNo), Ok(Value::YesNo(true)));
    assert!(evaluate_code("people / 0", ValueType::Number).is_err());
}

#[test]
fn results_preserve_currency_and_records() {
    assert_eq!(evaluate_code("lines.map(|l| l.unitPrice).sum() / 3", ValueType::Money), Ok(build_euros("3.43")));
    assert_eq!(
        evaluate_code("lines.find(|l| l.unitPrice > people)", ValueType::Record("line".into())),
        Ok(build_line_item("9.20"))
    );
    assert!(evaluate_code("#{unitprice: 0}", ValueType::Record("line".into())).is_err());
}

#[test]
fn date_arithmetic_works_and_missing_values_compare_false() {
    let source = "weekday(today) == 6 && days_between(today, add_days(today, 40)) == 40 && !(nothing > 1)";
    assert_eq!(evaluate_code(source, ValueType::YesNo), Ok(Value::YesNo(true)));
}

#[test]
fn datetime_uses_business_time_zone() {
    let source = "days_between(today, now) == 0 && weekday(now) == 6 && now > \"2027-01-03T02:00:00Z\"";
    assert_eq!(evaluate_code(source, ValueType::YesNo), Ok(Value::YesNo(true)));
    assert_eq!(evaluate_code("now", ValueType::Datetime), evaluate_code("today + \"T21:30\"", ValueType::Datetime));
}

#[test]
fn rejects_mistyped_result_and_undeclared_word_comparison() {
    assert!(evaluate_code("people", ValueType::YesNo).is_err());
    assert!(evaluate_code("status != \"delivered\"", ValueType::YesNo).is_err());
}

#[test]
fn errors_never_contain_secrets() {
    for source in ["throw pin", "parse_int(pin)", "pin"] {
        assert!(!evaluate_code(source, ValueType::YesNo).unwrap_err().to_string().contains("s3cret"));
    }
}

#[test]
fn time_and_memory_are_bounded() {
    assert_eq!(
        evaluate_code("while people > 0 {}", ValueType::Number).unwrap_err().to_string(),
        "the code ran for too long"
    );
    let doubling_source = "let s = \"x\"; for i in 0..60 { s += s; } s";
    assert_eq!(
        evaluate_code(doubling_source, ValueType::Text).unwrap_err().to_string(),
        "the code made a value that is too large"
    );
}

#[test]
fn rejects_forbidden_calls_and_infinite_loops() {
    for (source, word) in
        [("eval(\"1\")", "eval"), ("sleep(9)", "sleep"), ("print(1)", "print"), ("import \"x\"", "import")]
    {
        assert_eq!(analyze_code(source).unwrap_err(), CodeError::Forbidden(word.into()));
    }
    assert_eq!(analyze_code("[1].map(|x| rand())").unwrap_err(), CodeError::UnknownFunction("rand".into()));
    assert_eq!(analyze_code("loop {}").unwrap_err(), CodeError::InfiniteLoop);
    assert!(matches!(analyze_code("1 +"), Err(CodeError::Syntax(_))));
}

#[test]
fn analysis_reports_used_paths_and_inferred_type() {
    let analysis = analyze_code("let n = 2; order.lines[0].price * order.lines.len + 1").unwrap();
    assert_eq!(analysis.used_variables, ["order"]);
    let paths: Vec<String> = analysis.paths.iter().map(ToString::to_string).collect();
    assert_eq!(paths, ["order.lines[1].price", "order.lines"]);
    assert_eq!(analysis.infer_type(&|_| Some(ValueType::Money)), Some(ValueType::Money));
}
