//! Parses the header lines above the first step.

use tramline_types::{
    graph::AttemptLimit,
    value::{Period, ValueType},
};

use super::{
    parser::{BindingTarget, CommandParser, tokenize},
    scope::{LowerResult, SymbolTable, build_error},
};
use crate::{
    document::{
        Document, HeaderKey, HeaderLine,
        lexer::{CommandToken, CommandTokenKind},
        markup,
    },
    type_rules::to_visible_type,
};

#[derive(Default)]
pub struct ProcedureHeader {
    pub title: Option<String>,
    pub when: Option<String>,
    pub phrases: Vec<String>,
    /// A parameter with no type infers it from the first call.
    pub parameters: Vec<(BindingTarget, Option<ValueType>)>,
    pub returns: Vec<(BindingTarget, Option<ValueType>)>,
    pub is_model_free: bool,
    /// The text of the `Rule:` line.
    pub rule_description: Option<String>,
    pub remember: Option<Period>,
    pub attempts: Option<AttemptLimit>,
    /// Whether a `Needs:` or `Returns:` line is invalid, so that calls to this procedure cannot be checked.
    pub has_errors: bool,
}

impl ProcedureHeader {
    pub fn parse(document: &Document, scope: &mut SymbolTable) -> Self {
        let title = document.title.clone().map(|span| strip_emphasis(&document.text[span]));
        let mut header = Self { title, ..Self::default() };
        for header_line in &document.headers {
            let result = header.parse_line(header_line, scope);
            header.has_errors |= scope.report_if_error(result).is_none()
                && matches!(header_line.key, HeaderKey::Needs | HeaderKey::Returns);
        }
        let is_offered = header.when.is_some() || !header.phrases.is_empty();
        if is_offered && let Some((parameter, _)) = header.parameters.first() {
            let message =
                format!("a customer can start this procedure, and then nothing gives it `@{}`", parameter.name);
            let help = "Ask for it in a step, or take away `When:` and `Phrases:` so that only `/call` starts this.";
            scope.diagnostics.report_error(&parameter.span, "bad-header", message, help);
        }
        header
    }

    fn parse_line(&mut self, header_line: &HeaderLine, scope: &mut SymbolTable) -> LowerResult<()> {
        let text = scope.text[header_line.value.clone()].trim();
        let tokens = tokenize(scope.text, &header_line.value);
        let build_header_error = |example: &str| {
            let span = header_line.head.start..header_line.value.end;
            build_error(&span, "bad-header", "this header line cannot be read", format!("Write it like {example}."))
        };
        let mut parser = CommandParser::new(scope, &tokens, &header_line.head);
        match header_line.key {
            HeaderKey::When if text.is_empty() => {
                return Err(build_header_error("`When: the customer wants a refund.`"));
            }
            HeaderKey::When => self.when = Some(text.to_owned()),
            HeaderKey::Phrases => {
                let is_quoted = tokens.iter().any(|token| token.kind == CommandTokenKind::Quoted);
                let phrases: Vec<&str> = if is_quoted {
                    tokens
                        .iter()
                        .filter(|token| token.kind == CommandTokenKind::Quoted)
                        .map(|token| token.get_inner_text())
                        .collect()
                } else {
                    text.split([',', ';']).collect()
                };
                let phrases =
                    phrases.iter().map(|phrase| phrase.trim_matches([' ', ','])).filter(|phrase| !phrase.is_empty());
                self.phrases = phrases.map(str::to_owned).collect();
                if self.phrases.is_empty() || (text.contains('"') && tokens.iter().any(is_unexpected_token)) {
                    return Err(build_header_error("`Phrases: \"refund\", \"money back\"`"));
                }
            }
            HeaderKey::Needs => {
                let result = parse_variable_list(&mut parser, &mut self.parameters);
                for (parameter, value_type) in self.parameters.iter_mut().filter(|(_, value_type)| value_type.is_none())
                {
                    *value_type = scope.catalog.parse_type(&parameter.name).ok().as_ref().map(to_visible_type);
                }
                result?;
            }
            HeaderKey::Returns => parse_variable_list(&mut parser, &mut self.returns)?,
            HeaderKey::Remember => {
                parser.eat("for");
                self.remember =
                    Some(parse_duration(&mut parser).ok_or_else(|| build_header_error("`Remember: 30 minutes`"))?);
            }
            HeaderKey::Attempts => {
                let max_count = parser
                    .take_token(CommandTokenKind::Number)
                    .and_then(|token| token.text.parse().ok())
                    .filter(|&max_count| max_count > 0);
                parser.eat_any(&["per", "in", "every"]);
                let attempt_limit = max_count
                    .zip(parse_duration(&mut parser))
                    .map(|(max_count, period)| AttemptLimit { max_count, period });
                self.attempts = Some(
                    attempt_limit
                        .ok_or_else(|| build_header_error("`Attempts: 3 per day` or `Attempts: 3 in 15 minutes`"))?,
                );
            }
            HeaderKey::Rule => {
                self.rule_description = Some(text.to_owned());
                if text.is_empty() {
                    return Err(build_header_error("`Rule: the account has enough in it.`"));
                }
            }
            HeaderKey::Refusal | HeaderKey::Opposite | HeaderKey::OppositeRefusal => {}
            HeaderKey::Model if text.trim_end_matches('.').eq_ignore_ascii_case("none") => self.is_model_free = true,
            HeaderKey::Model => {
                return Err(build_header_error("`Model: none`, or leave it out. The model is named in tramline.toml"));
            }
        }
        Ok(())
    }
}

/// Whether `token`, in a list of quoted phrases, is neither a phrase nor a separator.
fn is_unexpected_token(token: &CommandToken) -> bool {
    token.kind != CommandTokenKind::Quoted && ![",", ";", ".", "or", "and"].iter().any(|word| token.is_word(word))
}

/// `@order (order), @reason`
fn parse_variable_list(
    parser: &mut CommandParser,
    variables: &mut Vec<(BindingTarget, Option<ValueType>)>,
) -> LowerResult<()> {
    const HELP: &str = "List variables with their types, like `@order (order), @amount (money)`.";
    loop {
        let variable = parser.parse_binding(HELP)?;
        if variables.iter().any(|(existing, _)| existing.name == variable.name) {
            return Err(build_error(&variable.span, "bad-header", "this variable is listed twice", "Remove one."));
        }
        let value_type = parse_type_annotation(parser, HELP);
        // A variable with an invalid type is still declared, so that its uses report no further errors.
        variables.push((variable, value_type.as_ref().ok().cloned().flatten()));
        value_type?;
        if !parser.eat_any(&[", and", ",", "and"]) {
            parser.eat(".");
            return parser.expect_end(HELP);
        }
    }
}

/// Parses a type in parentheses, if one is next.
fn parse_type_annotation(parser: &mut CommandParser, help: &str) -> LowerResult<Option<ValueType>> {
    if !parser.eat("(") {
        return Ok(None);
    }
    let value_type = parser.parse_type_name(&[])?;
    parser.expect(")", help)?;
    Ok(Some(value_type))
}

/// Parses `30 minutes`, `a day` or `day`, up to the end of the line.
fn parse_duration(parser: &mut CommandParser) -> Option<Period> {
    parser.eat_any(&["a", "an"]);
    let remainder = parser.tokens.get(parser.index..)?;
    let text = parser.get_raw_text(&(remainder.first()?.span.start..remainder.last()?.span.end)).trim_end_matches('.');
    let period: Period = text.parse().or_else(|_| format!("1 {text}").parse()).ok()?;
    period.to_duration().is_positive().then_some(period)
}

fn strip_emphasis(title: &str) -> String {
    let delimiters: Vec<_> = markup::find_emphasis(title).into_iter().flat_map(|(open, close)| [open, close]).collect();
    let characters =
        title.char_indices().filter(|(offset, _)| !delimiters.iter().any(|delimiter| delimiter.contains(offset)));
    characters.map(|(_, c)| c).collect::<String>().trim_end_matches([' ', '#']).to_owned()
}
