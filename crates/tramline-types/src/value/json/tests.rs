//! Tests encoding and decoding with the JSON conventions of real systems.

use jiff::tz::{TimeZone, offset};
use rust_decimal::Decimal;
use serde_json::json;

use super::*;
use crate::value::{EnumMember, Money, PathSegment, RecordType, RecordTypes, Secret, Value, ValuePath, ValueType};

fn build_record_types() -> RecordTypes {
    let status = ValueType::Enum(vec![EnumMember { word: "shipped".into(), title: Some("On its way".into()) }]);
    let fields = [
        ("id", ValueType::Text),
        ("total", ValueType::MinorUnits),
        ("currency", ValueType::Optional(Box::new(ValueType::Text))),
        ("status", status),
        ("city", ValueType::Optional(Box::new(ValueType::Text))),
    ];
    let order = RecordType {
        fields: fields.map(|(name, value_type)| (name.into(), value_type)).into(),
        wire_names: [("city".into(), "shipTo.city".into())].into(),
        ..RecordType::default()
    };
    [("order".into(), order)].into()
}

fn build_order_list_type() -> ValueType {
    ValueType::List(Box::new(ValueType::Record("order".into())))
}

fn decode_as(json: Json, value_type: &ValueType) -> Result<Value, DecodeError> {
    decode_value(
        &json,
        value_type,
        &DecodeContext { types: &build_record_types(), currency: "EUR", zone: &TimeZone::fixed(offset(2)) },
    )
}

fn build_money(amount: &str, currency: &str) -> Value {
    Value::Money(Money::new(amount.parse().unwrap(), currency))
}

#[test]
fn accepts_unambiguous_encodings() {
    for (json, value_type, expected) in [
        (json!(1001), ValueType::Text, "1001"),
        (json!("49.90"), ValueType::Money, "49.9"),
        (json!(0.1 + 0.2), ValueType::Money, "0.3"),
        (json!(0.0), ValueType::Money, "0"),
        (json!(4990), ValueType::MinorUnits, "49.9"),
        (json!(0), ValueType::YesNo, "false"),
        (json!("2026-12-18T23:30:00Z"), ValueType::Date, "2026-12-19"),
        (json!("2026-12-18 23:30:00"), ValueType::Date, "2026-12-18"),
        (json!("2026-12-18 09:30"), ValueType::Datetime, "2026-12-18T07:30:00Z"),
        (json!(1_800_000_000), ValueType::Datetime, "2027-01-15T08:00:00Z"),
        (json!(1_800_000_000_000_i64), ValueType::Date, "2027-01-15"),
        (json!("09:30"), ValueType::Time, "09:30:00"),
        (json!(""), ValueType::Optional(Box::new(ValueType::Date)), ""),
    ] {
        assert_eq!(to_plain_text(&decode_as(json, &value_type).unwrap()), expected);
    }
}

#[test]
fn rejects_ambiguous_encodings() {
    for (json, value_type) in [
        (json!("1,200"), ValueType::Money),
        (json!(49.9), ValueType::MinorUnits),
        (json!(1.234_567_890_123_456_7e22), ValueType::Text),
        (json!(2), ValueType::YesNo),
        (json!(20_261_218), ValueType::Date),
        (json!("01/02/2026"), ValueType::Date),
        (json!("2026-12-18"), ValueType::Datetime),
        (json!(null), ValueType::Text),
        (json!({}), build_order_list_type()),
    ] {
        assert!(decode_as(json.clone(), &value_type).is_err(), "{json} as {value_type}");
    }
}

#[test]
fn decode_error_names_path_but_not_value() {
    let json = json!([{ "id": 1, "total": 1, "status": "x" }, { "id": 2, "total": "hunter2", "status": "x" }]);
    let expected = "result[2].total should be money in whole cents, but is text that does not fit";
    let error = decode_as(json, &build_order_list_type()).unwrap_err();
    assert_eq!(error.to_string(), expected);
    assert_eq!(error.path, [PathSegment::Index(2), PathSegment::Field("total".into())]);
    assert!(error.format_with_root("orders").starts_with("orders[2].total should be money"));
}

#[test]
fn list_keeps_currencies_and_undeclared_words_through_masked_round_trip() {
    let json = json!([
        { "id": 1, "total": 500, "currency": "jpy", "status": "SHIPPED", "shipTo": { "city": "Kobe" }, "card": "4242" },
        { "id": 2, "total": 500, "status": "lost" },
    ]);
    let list = decode_as(json, &build_order_list_type()).unwrap();
    let get_field = |index, field: &str| {
        let segments = vec![PathSegment::Index(index), PathSegment::Field(field.into())];
        ValuePath { root: String::new(), segments }.resolve_value(&list).into_owned()
    };
    assert_eq!((get_field(1, "total"), get_field(2, "total")), (build_money("500", "JPY"), build_money("5", "EUR")));
    assert_eq!(get_field(1, "status"), Value::Titled { word: "shipped".into(), title: "On its way".into() });
    assert_eq!((get_field(2, "status"), get_field(1, "card")), (Value::Undeclared("lost".into()), Value::MISSING));
    assert_eq!(
        encode_typed(&list, &build_order_list_type(), &build_record_types()).unwrap()[0]["shipTo"],
        json!({ "city": "Kobe" })
    );
    assert_eq!(
        decode_as(
            encode_masked_typed(&list, &build_order_list_type(), &build_record_types()),
            &build_order_list_type()
        )
        .unwrap(),
        list
    );
}

#[test]
fn amounts_round_trip_through_json_text() {
    assert_eq!(
        encode_value(&Value::List(vec![build_money("49.90", "EUR"), build_money("120.00", "EUR")])).to_string(),
        "[49.9,120]"
    );
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..20_000 {
        let amount = Value::Number(Decimal::new(rng.i64(..) >> rng.u32(0..63), rng.u32(0..12)));
        let text = encode_value(&amount).to_string();
        assert_eq!(decode_as(serde_json::from_str(&text).unwrap(), &ValueType::Number), Ok(amount), "{text}");
    }
}

#[test]
fn fractional_minor_units_are_not_rounded() {
    assert!(encode_typed(&build_money("0.005", "EUR"), &ValueType::MinorUnits, &build_record_types()).is_err());
    assert_eq!(encode_typed(&build_money("49.9", "EUR"), &ValueType::Text, &build_record_types()), Ok(json!("49.90")));
}

#[test]
fn secret_is_exposed_only_to_external_system() {
    let pins = Value::List(vec![Value::Secret(Secret::new("4821"))]);
    assert_eq!(encode_value(&pins), json!(["4821"]));
    assert_eq!(encode_masked(&pins), json!([Secret::MASK]));
    assert_eq!(
        encode_masked_typed(&pins, &ValueType::List(Box::new(ValueType::Secret)), &build_record_types()),
        json!([Secret::MASK])
    );
}

#[test]
fn midnight_utc_keeps_its_date_west_of_utc() {
    let context = DecodeContext { types: &build_record_types(), currency: "USD", zone: &TimeZone::fixed(offset(-5)) };
    let decode_date = |text: &str| to_plain_text(&decode_value(&json!(text), &ValueType::Date, &context).unwrap());
    assert_eq!(
        [decode_date("2026-12-18T00:00:00.000Z"), decode_date("2026-12-18T01:00:00Z")],
        ["2026-12-18", "2026-12-17"]
    );
}

#[test]
fn object_decodes_as_list_only_for_keyed_records() {
    let stock = RecordType {
        fields: [("sku".into(), ValueType::Text), ("count".into(), ValueType::Number)].into(),
        wire_names: [("sku".into(), "$key".into()), ("count".into(), "$value".into())].into(),
        ..RecordType::default()
    };
    let types = [("stock".into(), stock)].into();
    let value_type = ValueType::List(Box::new(ValueType::Record("stock".into())));
    let context = DecodeContext { types: &types, currency: "EUR", zone: &TimeZone::UTC };
    let value = decode_value(&json!({ "B-2": 5, "A-1": 0 }), &value_type, &context).unwrap();
    assert_eq!(encode_value(&value), json!([{ "count": 5, "sku": "B-2" }, { "count": 0, "sku": "A-1" }]));
    assert_eq!(decode_value(&encode_masked_typed(&value, &value_type, &types), &value_type, &context), Ok(value));
    assert!(decode_as(json!({}), &build_order_list_type()).is_err());
}
