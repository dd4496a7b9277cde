//! Conversion between JSON and SQLite: values to parameters, and rows to the structure of a declared result.

use rusqlite::{
    Row,
    types::{Value as Parameter, ValueRef},
};
use serde_json::{Map, Value as Json};
use tramline_types::value::{RecordTypes, ValueType};

use crate::error::AttemptError;

pub type JsonRow = Map<String, Json>;

/// Lists and records are bound as JSON text, for use with `json_each`.
pub fn to_sql_parameter(json: Json) -> Parameter {
    match json {
        Json::Null => Parameter::Null,
        Json::Bool(flag) => flag.into(),
        Json::Number(number) => match number.as_i64() {
            Some(integer) => integer.into(),
            None => number.as_f64().into(),
        },
        Json::String(text) => text.into(),
        structured => structured.to_string().into(),
    }
}

/// Returns the row keyed by column name, and its approximate size in bytes as JSON.
pub fn convert_row(row: &Row) -> rusqlite::Result<(JsonRow, usize)> {
    let mut columns = JsonRow::new();
    let mut byte_count = 0;
    for (index, name) in row.as_ref().column_names().enumerate() {
        let json = match row.get_ref(index)? {
            ValueRef::Null => Json::Null,
            ValueRef::Integer(integer) => integer.into(),
            ValueRef::Real(real) => real.into(),
            ValueRef::Text(text) => String::from_utf8_lossy(text).into(),
            // No type accepts a blob. An empty object prevents it from being decoded as an absent value.
            ValueRef::Blob(_) => Map::new().into(),
        };
        byte_count += name.len() + 6 + json.as_str().map_or(8, str::len);
        // If a join returns two columns with one name, such as `id`, the first takes precedence.
        columns.entry(name).or_insert(json);
    }
    Ok((columns, byte_count))
}

/// Converts all rows if `value_type` is a list, and otherwise expects at most one row.
pub fn convert_rows(mut rows: Vec<JsonRow>, value_type: &ValueType, types: &RecordTypes) -> Result<Json, AttemptError> {
    match value_type.strip_optional() {
        ValueType::List(item_type) => rows.into_iter().map(|row| convert_single_row(row, item_type, types)).collect(),
        _ if rows.len() > 1 => Err(AttemptError::new_rejected("it found several rows where the result is one")),
        _ => rows.pop().map_or(Ok(Json::Null), |row| convert_single_row(row, value_type, types)),
    }
}

fn convert_single_row(mut row: JsonRow, value_type: &ValueType, types: &RecordTypes) -> Result<Json, AttemptError> {
    match value_type.strip_optional() {
        ValueType::Record(name) => {
            let record_type =
                types.get(name).ok_or_else(|| AttemptError::new_rejected("the result is of an unknown type"))?;
            for (field, field_type) in &record_type.fields {
                let path = record_type.get_wire_name(field);
                let json_column = match path.split_once('.') {
                    Some((column, _)) => column,
                    None if is_structured(field_type) => path,
                    None => continue,
                };
                if let Some((_, json)) = row.iter_mut().find(|(name, _)| json_column.eq_ignore_ascii_case(name)) {
                    parse_json_column(json);
                }
            }
            Ok(row.into())
        }
        ValueType::File | ValueType::Location if row.len() > 1 => Ok(row.into()),
        _ if row.len() > 1 => Err(AttemptError::new_rejected("it gives several columns where the result is one value")),
        _ => {
            let mut json = row.into_values().next().unwrap_or_default();
            if is_structured(value_type) {
                parse_json_column(&mut json);
            }
            Ok(json)
        }
    }
}

fn is_structured(value_type: &ValueType) -> bool {
    matches!(
        value_type.strip_optional(),
        ValueType::List(_) | ValueType::Record(_) | ValueType::File | ValueType::Location
    )
}

/// Parses a text column as JSON in place. Invalid JSON is left as text, for the type check to report.
fn parse_json_column(column: &mut Json) {
    if let Some(json) = column.as_str().and_then(|text| serde_json::from_str(text).ok()) {
        *column = json;
    }
}
