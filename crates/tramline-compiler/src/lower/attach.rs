//! Lowers `/attach`, which sends a picture, a document or a link button.

use tramline_types::{
    graph::{AttachOp, Op},
    message::{AttachmentKind, is_http_url},
    value::{TextTemplate, TextTemplatePart, ValueType},
};

use super::{
    ProcedureLowerer,
    parser::CommandParser,
    scope::{LowerResult, build_error},
    text::{ParsedTemplate, TextAudience},
};
use crate::{
    diagnostic_sink::Span,
    document::{
        CommandSyntax,
        lexer::{CommandToken, CommandTokenKind},
    },
    flow::UseKind,
    type_rules,
};

const HELP: &str = "Write `/attach image \"https://…\"`, `/attach document @label.url as \"Label.pdf\"` \
    or `/attach link \"https://…\" as \"Pay now\"`.";
const KINDS: [(&str, AttachmentKind); 5] = [
    ("image", AttachmentKind::Image),
    ("photo", AttachmentKind::Image),
    ("picture", AttachmentKind::Image),
    ("document", AttachmentKind::Document),
    ("link", AttachmentKind::Link),
];

impl<'d> ProcedureLowerer<'_, 'd, '_> {
    pub fn lower_attach(&mut self, command: &CommandSyntax, tokens: &[CommandToken<'d>]) -> LowerResult<Op> {
        let mut parser = CommandParser::new(&mut self.scope, tokens, &command.head);
        let kind = parser
            .eat_keyword(&KINDS)
            .ok_or_else(|| parser.build_expected_error("`image`, `document` or `link`", HELP))?;
        let url = parse_text_span(&mut parser, "a web address in quotation marks, or a variable")?;
        let is_named = kind != AttachmentKind::Image && parser.eat("as");
        let name = if is_named { Some(parse_text_span(&mut parser, "a name in quotation marks")?) } else { None };
        if kind == AttachmentKind::Link && !is_named {
            return Err(parser.build_expected_error("`as` and the words on its button", HELP));
        }
        parser.expect_end(HELP)?;
        let url = self.parse_url(&url)?;
        let name =
            name.map(|span| self.scope.parse_template(&span, TextAudience::System, &UseKind::Value)).transpose()?;
        Ok(Op::Attach(Box::new(AttachOp { kind, url, name: name.map(|name| name.template) })))
    }

    /// Accepts a single placeholder that is the entire URL, or a URL whose host no placeholder can change.
    fn parse_url(&mut self, span: &Span) -> LowerResult<TextTemplate> {
        let ParsedTemplate { template: url, placeholder_types } =
            self.scope.parse_template(span, TextAudience::System, &UseKind::Value)?;
        let has_host =
            |prefix: &str| prefix.split_once("://").is_some_and(|(_, remainder)| remainder.contains(['/', '?']));
        let is_valid = match url.0.as_slice() {
            [TextTemplatePart::Placeholder(_)] => {
                placeholder_types.iter().all(|value_type| *value_type.strip_optional() == ValueType::Text)
            }
            [TextTemplatePart::Text(text)] => is_http_url(text),
            [TextTemplatePart::Text(prefix), ..] => is_http_url(prefix) && has_host(prefix),
            _ => false,
        };
        if let Some(value_type) = placeholder_types
            .iter()
            .find(|value_type| matches!(value_type.strip_optional(), ValueType::List(_) | ValueType::File))
        {
            let message = format!("{} cannot be part of a web address", type_rules::describe_type(value_type));
            return Err(build_error(span, "wrong-type", message, HELP));
        }
        let help = "Start it with https:// and the whole host, as in \"https://shop.example/labels/@order.id\".";
        if is_valid { Ok(url) } else { Err(build_error(span, "bad-address", "this is not a web address", help)) }
    }
}

/// Returns the span of the next quotation's content, or of the next variable.
fn parse_text_span(parser: &mut CommandParser, expected: &str) -> LowerResult<Span> {
    let quoted_span = parser.take_token(CommandTokenKind::Quoted).map(|token| token.get_inner_span());
    quoted_span
        .or_else(|| parser.take_token(CommandTokenKind::Variable).map(|token| token.span.clone()))
        .ok_or_else(|| parser.build_expected_error(expected, HELP))
}
