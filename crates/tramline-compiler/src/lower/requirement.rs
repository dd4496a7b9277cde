//! Parses the tokens after `/require` into a tree, before any rule is resolved.

use std::ops::Range;

use tramline_types::graph::GroupOperator;

use super::{
    parser::CommandParser,
    scope::{LowerResult, build_error},
};
use crate::document::lexer::{CommandToken, CommandTokenKind};

pub const HELP: &str = "Write `/require logged_in for @user and (in_credit for @user or not frozen for @user)`.";

/// Longer phrases come first, because the first match is used.
const GROUP_OPERATORS: [(&str, GroupOperator); 9] = [
    (", and then", GroupOperator::AllInOrder),
    (", or else", GroupOperator::AnyInOrder),
    (", then", GroupOperator::AllInOrder),
    (", and", GroupOperator::All),
    (", or", GroupOperator::Any),
    ("and then", GroupOperator::AllInOrder),
    ("or else", GroupOperator::AnyInOrder),
    ("and", GroupOperator::All),
    ("or", GroupOperator::Any),
];

/// A requirement's syntax tree, with each `not` pushed down to the rules.
pub enum RequirementSyntax {
    /// `token_range` covers the rule's name and arguments.
    Rule {
        token_range: Range<usize>,
        is_negated: bool,
    },
    Group(GroupOperator, Vec<RequirementSyntax>),
}

impl CommandParser<'_, '_, '_> {
    pub fn parse_requirement(&mut self, is_negated: bool) -> LowerResult<RequirementSyntax> {
        let start = self.index;
        let mut parts = vec![self.parse_requirement_part(is_negated)?];
        let mut operator = None;
        while let Some(next_operator) = self.parse_group_operator() {
            if operator.replace(next_operator).is_some_and(|previous| previous != next_operator) {
                let help = "Put brackets round the rules that belong together: `a and (b or c)`.";
                return Err(build_error(
                    &self.get_span_from(start),
                    "bad-command",
                    "this joins rules in two different ways",
                    help,
                ));
            }
            parts.push(self.parse_requirement_part(is_negated)?);
        }
        let checks_each = self.eat_any(&[", checking each", "checking each"]);
        let operator = match (operator, checks_each, is_negated) {
            (Some(GroupOperator::Any), true, false) => GroupOperator::AnyCheckingEach,
            (_, true, _) => {
                let message =
                    "`checking each` goes only after rules that are joined by `or`, with no `not` before them";
                return Err(build_error(
                    &self.get_span_from(start),
                    "bad-command",
                    message,
                    "Write `(a or b, checking each)`.",
                ));
            }
            (None, ..) => return Ok(parts.remove(0)),
            (Some(operator), _, false) => operator,
            (Some(GroupOperator::All), ..) => GroupOperator::Any,
            (Some(GroupOperator::AllInOrder), ..) => GroupOperator::AnyInOrder,
            (Some(GroupOperator::AnyInOrder), ..) => GroupOperator::AllInOrder,
            (Some(_), ..) => GroupOperator::All,
        };
        Ok(RequirementSyntax::Group(operator, parts))
    }

    fn parse_group_operator(&mut self) -> Option<GroupOperator> {
        self.peek().filter(|next| next.is_word(",") || next.is_word("and") || next.is_word("or"))?;
        self.eat_keyword(&GROUP_OPERATORS)
    }

    fn parse_requirement_part(&mut self, is_negated: bool) -> LowerResult<RequirementSyntax> {
        if self.eat("not") {
            return self.parse_nested(|parser| parser.parse_requirement_part(!is_negated));
        }
        if self.eat("(") {
            let inner = self.parse_nested(|parser| parser.parse_requirement(is_negated))?;
            return self.expect(")", HELP).map(|()| inner);
        }
        if self.peek().is_none_or(|next| next.kind != CommandTokenKind::Word) {
            return Err(self.build_expected_error("a rule's name", HELP));
        }
        let start = self.index;
        let mut parenthesis_depth = 0_usize;
        while let Some(next) = self.peek()
            && (parenthesis_depth > 0 || !self.is_at_rule_end())
        {
            if next.is_word("(") {
                parenthesis_depth += 1;
            } else if next.is_word(")") {
                parenthesis_depth = parenthesis_depth.saturating_sub(1);
            }
            self.index += 1;
        }
        if self.index == start {
            return Err(self.build_expected_error("a rule's name", HELP));
        }
        Ok(RequirementSyntax::Rule { token_range: start..self.index, is_negated })
    }

    fn is_at_rule_end(&self) -> bool {
        let is_comma = self.peek().is_some_and(|next| next.is_word(","));
        let mut lookahead = self.tokens.iter().skip(self.index + usize::from(is_comma));
        lookahead.next().is_some_and(|next| {
            [")", "and", "or"].iter().any(|word| next.is_word(word))
                || (is_comma && next.is_word("then"))
                || (next.is_word("checking") && lookahead.next().is_some_and(|next| next.is_word("each")))
        })
    }
}

/// Yields the span of each possible rule name, for ordering documents before they are lowered.
pub fn find_rule_names<'t>(tokens: &'t [CommandToken]) -> impl Iterator<Item = Range<usize>> + 't {
    let is_separator = |token: &CommandToken| {
        ["(", ")", ",", "and", "or", "not", "then", "else"].iter().any(|word| token.is_word(word))
    };
    tokens.split(is_separator).filter_map(|part| super::find_target_name(part).map(|(_, span)| span))
}
