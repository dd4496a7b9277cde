//! Parses `name: value, name: value`, `[lists]`, `{records}` and `"quoted text"`. JSON is also accepted.

use super::{CaseLiteral, LiteralError};
use crate::case::LiteralFields;

pub(super) const MAX_DEPTH: usize = 16;

/// Determines which commas terminate a bare value.
#[derive(Clone, Copy, PartialEq)]
enum DelimiterContext {
    TopLevel,
    Items,
    /// Only a comma followed by a field name, so that a postal address needs no quotes.
    Fields,
}

struct LiteralParser<'t> {
    remainder: &'t str,
    depth: usize,
}

pub fn parse_value(text: &str) -> Result<CaseLiteral, LiteralError> {
    parse_complete(text, |parser| parser.parse_value(DelimiterContext::TopLevel, None))
}

pub fn parse_items(text: &str) -> Result<Vec<CaseLiteral>, LiteralError> {
    parse_complete(text, |parser| parser.parse_items(None))
}

pub fn parse_fields(text: &str) -> Result<LiteralFields, LiteralError> {
    parse_complete(text, |parser| parser.parse_fields(None))
}

fn parse_complete<T>(
    text: &str,
    parse: impl FnOnce(&mut LiteralParser) -> Result<T, LiteralError>,
) -> Result<T, LiteralError> {
    let mut parser = LiteralParser { remainder: text.trim(), depth: 0 };
    let parsed = parse(&mut parser)?;
    if parser.remainder.is_empty() {
        Ok(parsed)
    } else {
        Err(LiteralError::MissingComma { remainder: parser.remainder.to_owned() })
    }
}

/// Splits `text` into its leading field name and the text after the colon.
fn split_field_name(text: &str) -> Option<(&str, &str)> {
    let text = text.trim_start().trim_start_matches(['@', '"']);
    let (name, remainder) =
        text.split_at(text.find(|character: char| !character.is_alphanumeric() && !"_.[]".contains(character))?);
    let remainder = remainder.trim_start_matches(['"', ' ']).strip_prefix(':')?;
    (name.starts_with(|character: char| character.is_alphabetic() || character == '_') && !remainder.starts_with("//"))
        .then_some((name, remainder))
}

impl LiteralParser<'_> {
    fn consume_char(&mut self, expected: char) -> bool {
        let Some(remainder) = self.remainder.strip_prefix(expected) else { return false };
        self.remainder = remainder.trim_start();
        true
    }

    fn parse_value(
        &mut self,
        context: DelimiterContext,
        closing_delimiter: Option<char>,
    ) -> Result<CaseLiteral, LiteralError> {
        if self.consume_char('[') {
            return self.parse_delimited(']', Self::parse_items).map(CaseLiteral::List);
        }
        if self.consume_char('{') {
            return self.parse_delimited('}', Self::parse_fields).map(CaseLiteral::Record);
        }
        if self.remainder.starts_with('"') {
            let mut strings = serde_json::Deserializer::from_str(self.remainder).into_iter::<String>();
            let text = strings.next().and_then(Result::ok).ok_or(LiteralError::InvalidString)?;
            self.remainder = self.remainder[strings.byte_offset()..].trim_start();
            return Ok(CaseLiteral::Quoted(text));
        }
        let is_terminator = |(index, character): &(usize, char)| match (character, context) {
            (',', DelimiterContext::Items) => true,
            (',', DelimiterContext::Fields) => split_field_name(&self.remainder[index + 1..]).is_some(),
            _ => Some(*character) == closing_delimiter,
        };
        let (bare, remainder) = self.remainder.split_at(
            self.remainder.char_indices().find(is_terminator).map_or(self.remainder.len(), |(index, _)| index),
        );
        self.remainder = remainder;
        let is_nothing = ["", "nothing", "null"].iter().any(|word| word.eq_ignore_ascii_case(bare.trim()));
        Ok(if is_nothing { CaseLiteral::Nothing } else { CaseLiteral::Bare(bare.trim().to_owned()) })
    }

    fn parse_delimited<T>(
        &mut self,
        closing_delimiter: char,
        parse_contents: fn(&mut Self, Option<char>) -> Result<T, LiteralError>,
    ) -> Result<T, LiteralError> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(LiteralError::TooDeep);
        }
        let parsed = parse_contents(self, Some(closing_delimiter))?;
        self.depth -= 1;
        if self.consume_char(closing_delimiter) {
            Ok(parsed)
        } else {
            Err(LiteralError::MissingDelimiter { delimiter: closing_delimiter })
        }
    }

    fn parse_comma_separated<T>(
        &mut self,
        closing_delimiter: Option<char>,
        parse_item: impl Fn(&mut Self) -> Result<T, LiteralError>,
    ) -> Result<Vec<T>, LiteralError> {
        let mut items = Vec::new();
        while self.remainder.chars().next().is_some_and(|character| Some(character) != closing_delimiter) {
            items.push(parse_item(self)?);
            if !self.consume_char(',') {
                break;
            }
        }
        Ok(items)
    }

    fn parse_items(&mut self, closing_delimiter: Option<char>) -> Result<Vec<CaseLiteral>, LiteralError> {
        self.parse_comma_separated(closing_delimiter, |parser| {
            parser.parse_value(DelimiterContext::Items, closing_delimiter)
        })
    }

    fn parse_fields(&mut self, closing_delimiter: Option<char>) -> Result<LiteralFields, LiteralError> {
        self.parse_comma_separated(closing_delimiter, |parser| {
            let (name, remainder) = split_field_name(parser.remainder)
                .ok_or_else(|| LiteralError::InvalidField { text: parser.remainder.to_owned() })?;
            parser.remainder = remainder.trim_start();
            Ok((name.to_owned(), parser.parse_value(DelimiterContext::Fields, closing_delimiter)?))
        })
    }
}
