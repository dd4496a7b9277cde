//! Parses the arguments of `/ask`.

use tramline_types::{
    graph::{AnswerSpec, Expr},
    value::{AbsenceReason, EnumMember, Value, ValueType},
};

use super::{
    parser::{BindingTarget, CommandParser},
    scope::{LowerResult, build_error},
    text::{ParsedTemplate, TextAudience, build_exposed_secret_error},
};
use crate::{
    document::{
        lexer::{CommandToken, CommandTokenKind},
        normalize_name,
    },
    flow::UseKind,
    type_rules::{describe_type, displays_secret, is_ordered, is_temporal},
};

const HELP: &str = "Write `/ask date @day`, `/ask whole number @n from 1 to 20` or `/ask pick @order from @orders`.";

const EXITS: [(&str, AbsenceReason); 4] = [
    ("or none of these", AbsenceReason::NoneOfThese),
    ("or i don't know", AbsenceReason::NotKnown),
    ("or i do not know", AbsenceReason::NotKnown),
    ("or don't know", AbsenceReason::NotKnown),
];

pub struct ParsedAsk {
    pub target: BindingTarget,
    pub value_type: ValueType,
    pub answer_spec: AnswerSpec,
    pub exits: Vec<AbsenceReason>,
}

impl CommandParser<'_, '_, '_> {
    pub fn parse_ask(&mut self) -> LowerResult<ParsedAsk> {
        let exits = self.strip_exits();
        let ask = if self.eat("pick") { self.parse_pick(exits)? } else { self.parse_typed_answer(exits)? };
        self.expect_end(HELP)?;
        Ok(ask)
    }

    /// Removes the trailing exits first, so that their `or` is not parsed as part of a predicate.
    fn strip_exits(&mut self) -> Vec<AbsenceReason> {
        let mut exits = Vec::new();
        while let Some(start) = self.tokens.iter().rposition(|token| token.is_word("or")) {
            self.index = start;
            let Some(exit) = self.eat_keyword(&EXITS) else { break };
            if self.peek().is_some() {
                break;
            }
            let has_comma = self.tokens[..start].last().is_some_and(|token| token.is_word(","));
            self.tokens = &self.tokens[..start - usize::from(has_comma)];
            exits.push(exit);
        }
        self.index = 0;
        [AbsenceReason::NoneOfThese, AbsenceReason::NotKnown].into_iter().filter(|exit| exits.contains(exit)).collect()
    }

    fn parse_typed_answer(&mut self, exits: Vec<AbsenceReason>) -> LowerResult<ParsedAsk> {
        let is_integer = self.eat("whole number");
        let value_type = if is_integer {
            ValueType::Number
        } else if self.eat("yes or no") {
            ValueType::YesNo
        } else {
            self.parse_type_name(&["->", "→"])?
        };
        let type_span = self.get_span_from(0);
        self.take_token(CommandTokenKind::Arrow);
        let target = self.parse_binding(HELP)?;
        match &value_type {
            ValueType::Enum(members) => {
                let answer_spec = build_enum_pick(members, false);
                return Ok(ParsedAsk { target, value_type, answer_spec, exits });
            }
            ValueType::Record(_) | ValueType::List(_) | ValueType::Optional(_) => {
                let help =
                    "Offer a choice with `/ask pick @one from @list`. To let them skip it, add `or I don't know`.";
                return Err(build_error(
                    &type_span,
                    "wrong-type",
                    format!("a customer cannot type in `{value_type}`"),
                    help,
                ));
            }
            _ => {}
        }
        let min = self.parse_bound(&["from", "between"], &value_type)?;
        let max = self.parse_bound(
            if min.is_some() { &["to", "up to", "until", "and"] } else { &["to", "up to", "until"] },
            &value_type,
        )?;
        if let (Some(Expr::Literal(min)), Some(Expr::Literal(max))) = (&min, &max) {
            let is_reversed = match (min, max) {
                (Value::Number(min), Value::Number(max)) => min > max,
                (Value::Date(min), Value::Date(max)) => min > max,
                (Value::Time(min), Value::Time(max)) => min > max,
                _ => false,
            };
            if is_reversed {
                let message = "no answer can lie between these bounds";
                return Err(build_error(&self.get_span_from(0), "bad-command", message, "Put the lower one first."));
            }
        }
        let answer_spec = AnswerSpec::Value { value_type: value_type.clone(), is_integer, min, max };
        Ok(ParsedAsk { target, value_type, answer_spec, exits })
    }

    fn parse_bound(&mut self, keywords: &[&str], value_type: &ValueType) -> LowerResult<Option<Expr>> {
        let start = self.index;
        if !self.eat_any(keywords) {
            return Ok(None);
        }
        if !is_ordered(value_type) {
            let help = "Only numbers, money, dates and times have bounds. For a choice, use `/ask pick`.";
            return Err(build_error(
                &self.get_span_from(start),
                "wrong-type",
                format!("{} has no bounds", describe_type(value_type)),
                help,
            ));
        }
        let start = self.index;
        let bound = self.with_use_kind(UseKind::Decision, |parser| parser.parse_expr(Some(value_type)))?;
        if !(is_temporal(value_type) && is_temporal(&bound.value_type)) {
            self.check_assignable(&bound.value_type, value_type, &self.get_span_from(start), "this bound")?;
        }
        Ok(Some(bound.expr))
    }

    fn parse_pick(&mut self, exits: Vec<AbsenceReason>) -> LowerResult<ParsedAsk> {
        let is_multi_select = self.eat("several");
        let target = self.parse_binding(HELP)?;
        self.expect("from", HELP)?;
        let start = self.index;
        let is_bare = |next: &CommandToken| {
            next.kind == CommandTokenKind::Word && self.scope.find_variable(&next.text.to_lowercase()).is_none()
        };
        let is_literal_list = self.peek().is_some_and(is_bare)
            && self.tokens[start..].iter().all(|token| token.kind != CommandTokenKind::Variable);
        let (item_type, answer_spec) =
            if is_literal_list || self.peek().is_some_and(|next| next.kind == CommandTokenKind::Quoted) {
                let members = self.parse_options()?;
                let answer_spec = build_enum_pick(&members, is_multi_select);
                (ValueType::Enum(members), answer_spec)
            } else {
                let (list, item_type) = self.parse_list()?;
                let (from, filter) = match list {
                    Expr::Filter { list, predicate: filter } => (*list, Some(*filter)),
                    list => (list, None),
                };
                (item_type, AnswerSpec::Pick { from, filter, is_multi_select })
            };
        if displays_secret(&item_type, &self.scope.catalog.types) {
            return Err(build_exposed_secret_error(&self.get_span_from(start), "showing these as options"));
        }
        let value_type = if is_multi_select { ValueType::List(Box::new(item_type)) } else { item_type };
        Ok(ParsedAsk { target, value_type, answer_spec, exits })
    }

    /// `"Damaged", "No longer needed" as no_longer_needed`
    fn parse_options(&mut self) -> LowerResult<Vec<EnumMember>> {
        const HELP: &str = "List the options in quotation marks: `from \"Small\", \"Extra large\" as xl`.";
        let mut members = Vec::new();
        let mut seen = rustc_hash::FxHashSet::default();
        loop {
            let token = self
                .take_token(CommandTokenKind::Quoted)
                .ok_or_else(|| self.build_expected_error("an option", HELP))?;
            let ParsedTemplate { template, placeholder_types } =
                self.scope.parse_template(&token.get_inner_span(), TextAudience::System, &UseKind::Value)?;
            let title = template.to_string().trim_matches([' ', ',']).to_owned();
            if title.is_empty() || !placeholder_types.is_empty() {
                let help = "Write out the option's words. To offer values, pick from a list.";
                return Err(build_error(&token.span, "bad-command", "an option must be fixed text", help));
            }
            let member = if self.eat("as") {
                let explicit_word = self.take_token(CommandTokenKind::Quoted).map(|word| word.get_inner_text());
                let explicit_word = explicit_word.or_else(|| {
                    self.take_token(CommandTokenKind::Word)
                        .or_else(|| self.take_token(CommandTokenKind::Number))
                        .map(|token| token.text)
                });
                EnumMember {
                    word: explicit_word.ok_or_else(|| self.build_expected_error("a word", HELP))?.to_owned(),
                    title: Some(title),
                }
            } else {
                EnumMember { word: title, title: None }
            };
            if !seen.insert(normalize_name(&member.word)) {
                return Err(build_error(&token.span, "bad-command", "this option is listed twice", "Remove one."));
            }
            members.push(member);
            if !self.eat_any(&[", or", ",", "or"])
                && self.peek().is_none_or(|next| next.kind != CommandTokenKind::Quoted)
            {
                return Ok(members);
            }
        }
    }
}

fn build_enum_pick(members: &[EnumMember], is_multi_select: bool) -> AnswerSpec {
    AnswerSpec::Pick {
        from: Expr::Literal(Value::List(members.iter().map(EnumMember::to_value).collect())),
        filter: None,
        is_multi_select,
    }
}
