//! Encodes a case literal as the JSON that an external system would send for a declared type.

use serde_json::{Map, Value as Json};
use tramline_compiler::suggest_name;
use tramline_types::value::{Money, Value, ValueType, json};

use super::{
    CaseLiteral, DateContext, LiteralError, UndeclaredName, parse_decimal, parse_fields, parse_items, parse_time,
};

impl CaseLiteral {
    pub(crate) fn to_value(
        &self,
        value_type: &ValueType,
        context: &json::DecodeContext,
        date_context: &DateContext,
    ) -> Result<Value, LiteralError> {
        Ok(json::decode_value(&self.to_json(value_type, context, date_context)?, value_type, context)?)
    }

    /// A literal that does not match `value_type` is passed through, so that `decode_value` rejects it.
    pub(crate) fn to_json(
        &self,
        value_type: &ValueType,
        context: &json::DecodeContext,
        date_context: &DateContext,
    ) -> Result<Json, LiteralError> {
        let convert = |literal: &Self, value_type: &ValueType| literal.to_json(value_type, context, date_context);
        Ok(match (self, value_type.strip_optional()) {
            (Self::Nothing, _) if matches!(value_type, ValueType::List(_)) => Json::Array(Vec::new()),
            (Self::Nothing, _) => Json::Null,
            (Self::List(items), ValueType::List(value_type)) => {
                items.iter().map(|item| convert(item, value_type)).collect::<Result<_, _>>()?
            }
            (Self::Bare(text), ValueType::List(item)) if !matches!(item.strip_optional(), ValueType::Record(_)) => {
                convert(&Self::List(parse_items(text)?), value_type)?
            }
            (_, ValueType::List(item)) => Json::Array(vec![convert(self, item)?]),
            // A table with one row.
            (Self::List(rows), ValueType::Record(_)) if rows.len() == 1 => convert(&rows[0], value_type)?,
            (Self::Bare(text), ValueType::Record(_) | ValueType::File | ValueType::Location) => {
                convert(&Self::Record(parse_fields(text)?), value_type)?
            }
            (Self::Record(fields), ValueType::Record(name)) => {
                encode_record(fields, name, context, date_context)?.into()
            }
            (Self::Record(fields), _) => {
                let encode_field =
                    |(name, literal): &(String, Self)| Ok((name.to_lowercase(), convert(literal, &ValueType::Text)?));
                fields.iter().map(encode_field).collect::<Result<Map<_, _>, LiteralError>>()?.into()
            }
            (Self::List(_), _) => Json::Array(Vec::new()),
            (Self::Quoted(text), _) => text.as_str().into(),
            (Self::Bare(text), value_type) => encode_scalar(text, value_type, context.currency, date_context)?.into(),
        })
    }
}

fn encode_record(
    fields: &[(String, CaseLiteral)],
    name: &str,
    context: &json::DecodeContext,
    date_context: &DateContext,
) -> Result<Map<String, Json>, LiteralError> {
    let record_type = context.types.get(name).ok_or_else(|| LiteralError::UnknownType { name: name.to_owned() })?;
    let currency = fields
        .iter()
        .filter(|(field, _)| field.eq_ignore_ascii_case("currency"))
        .find_map(|(_, literal)| literal.as_text());
    let context = json::DecodeContext { currency: currency.unwrap_or(context.currency), ..*context };
    let convert = |(field, literal): &(String, CaseLiteral)| {
        let declared_field =
            record_type.fields.iter().find(|(declared_name, _)| declared_name.eq_ignore_ascii_case(field));
        let (field, value_type) = declared_field.ok_or_else(|| LiteralError::Undeclared {
            name: UndeclaredName::Field { record: name.to_owned(), field: field.clone() },
            help: suggest_name(field, "", record_type.fields.keys().map(|name| &**name), ""),
        })?;
        Ok((record_type.get_wire_name(field).to_owned(), literal.to_json(value_type, &context, date_context)?))
    };
    fields.iter().map(convert).collect()
}

fn encode_scalar(
    text: &str,
    value_type: &ValueType,
    currency: &str,
    date_context: &DateContext,
) -> Result<String, LiteralError> {
    let encoded = match value_type {
        ValueType::Date => date_context.resolve_relative_date(text).map(|datetime| datetime.date().to_string()),
        ValueType::Datetime => date_context.resolve_relative_date(text).map(|datetime| datetime.to_string()),
        ValueType::Time => parse_time(text).map(|time| time.to_string()),
        ValueType::Money => parse_decimal(text).map(|amount| amount.to_string()),
        ValueType::MinorUnits => parse_decimal(text)
            .and_then(|amount| Money::new(amount, currency).to_minor_units())
            .map(|units| units.to_string()),
        ValueType::Enum(members) if !members.iter().any(|member| member.word.to_lowercase() == text.to_lowercase()) => {
            let suggestion = suggest_name(text, "", members.iter().map(|member| &*member.word), "");
            return Err(LiteralError::Undeclared {
                name: UndeclaredName::EnumMember { word: text.to_owned() },
                help: format!("{suggestion} To try an undeclared word, quote it.").into(),
            });
        }
        _ => None,
    };
    Ok(encoded.unwrap_or_else(|| text.to_owned()))
}
