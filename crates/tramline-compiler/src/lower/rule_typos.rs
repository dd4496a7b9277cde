//! Detects conditions that were intended as rules. As sentences, they would be decided by a model.

use tramline_types::{
    graph::ComparisonOp,
    value::{AbsenceReason, ValueType},
};

use super::{
    scope::{LowerError, SymbolTable, build_error},
    syntax_typos::get_root_name,
};
use crate::{
    diagnostic_sink::Span,
    document::{
        lexer::{CommandToken, CommandTokenKind},
        normalize_name,
    },
    type_rules::{self, is_ordered},
};

/// Words that give a model nothing to judge.
const TRIVIAL_WORDS: &str = "a an the is are was were has have had been be do does did doesn't didn't don't isn't \
    hasn't there no not none any nothing yet still already either neither nor or and , yes true false empty \
    items exists found ok okay fails fail failed error succeeds succeeded successful worked works declined";

/// Words that introduce a comparison with the number that follows.
const COMPARISON_WORDS: [&str; 12] =
    ["than", "over", "under", "above", "below", "exceeds", "least", "most", "within", "between", ">", "<"];

impl SymbolTable<'_, '_> {
    /// `variable_types` holds the type of each variable in the sentence.
    pub fn detect_rule_typo(
        &self,
        tokens: &[CommandToken],
        variable_types: &[ValueType],
        span: &Span,
    ) -> Option<LowerError> {
        self.detect_missing_at_sign(tokens)
            .or_else(|| self.detect_trivial_sentence(tokens, variable_types, span))
            .or_else(|| self.detect_numeric_comparison(tokens, variable_types, span))
            .or_else(|| detect_time_condition(tokens, span))
    }

    /// Detects `order.total is over 100` and `orders is empty`.
    fn detect_missing_at_sign(&self, tokens: &[CommandToken]) -> Option<LowerError> {
        let is_variable = |token: &CommandToken| {
            token.kind == CommandTokenKind::Word && self.find_variable(&get_root_name(token.text)).is_some()
        };
        let bare_name = match tokens {
            [first, remainder @ ..] if is_variable(first) && remainder.iter().all(is_trivial_word) => first,
            _ => tokens.iter().find(|token| token.text.contains('.') && is_variable(token))?,
        };
        let message = format!("`{}` has no `@`, so a model would be left to guess this test", bare_name.text);
        Some(build_error(&bare_name.span, "bad-test", message, format!("Write `@{}`.", bare_name.text)))
    }

    /// Detects `there are no @orders`, `@refund succeeded`, `@order is delivered` and a bare `yes`.
    fn detect_trivial_sentence(
        &self,
        tokens: &[CommandToken],
        variable_types: &[ValueType],
        span: &Span,
    ) -> Option<LowerError> {
        let iter_significant_tokens =
            || tokens.iter().filter(|token| token.kind != CommandTokenKind::Variable && !is_trivial_word(token));
        let variable =
            tokens.iter().find(|token| token.kind == CommandTokenKind::Variable).map_or("@answer", |token| token.text);
        let covers_tokens = |value_type: &ValueType| match value_type.strip_optional() {
            ValueType::Enum(members) => iter_significant_tokens()
                .all(|token| members.iter().any(|member| normalize_name(&member.word) == normalize_name(token.text))),
            _ => false,
        };
        let can_fail = self.can_have_outcome(&get_root_name(&variable[1..]), &AbsenceReason::Failed(None));
        let suggested_rules = match (variable_types, iter_significant_tokens().next()) {
            ([], None) | ([ValueType::YesNo], _) => format!("`{variable} is yes` or `{variable} is no`"),
            ([value_type @ ValueType::Enum(members)], _) if covers_tokens(value_type) => {
                let examples: Vec<&str> = members.iter().take(2).map(|member| member.word.as_str()).collect();
                format!("`{variable} is {0}` or `{variable} is not {0}`", examples.join(" or "))
            }
            ([ValueType::List(_)], None) if can_fail => format!("`{variable} is empty` or `{variable} failed`"),
            ([ValueType::List(_)], None) => format!("`{variable} is empty` or `{variable} is not empty`"),
            ([_], None) if can_fail => format!("`{variable} failed` or `{variable} did not fail`"),
            ([value_type @ ValueType::Record(_)], Some(token)) => {
                let (field, _) = type_rules::list_members(value_type, &self.catalog.types)
                    .into_iter()
                    .find(|(_, field_type)| covers_tokens(field_type))?;
                format!("`{variable}.{field} is {}`", token.text)
            }
            _ => return None,
        };
        let message = "this is nearly a rule, but as it is written a model would be left to guess it";
        Some(build_error(span, "bad-test", message, format!("Write a rule, such as {suggested_rules}.")))
    }

    /// Detects `@order is more than 30 days old` and `the total is over 100`, but not a comparison with a number in the
    /// customer's text.
    fn detect_numeric_comparison(
        &self,
        tokens: &[CommandToken],
        variable_types: &[ValueType],
        span: &Span,
    ) -> Option<LowerError> {
        let has_comparison = tokens.iter().enumerate().any(|(index, token)| {
            let is_number_next = tokens[index + 1..].iter().take(3).any(|next| next.kind == CommandTokenKind::Number);
            is_number_next && COMPARISON_WORDS.iter().any(|comparison_word| token.is_word(comparison_word))
        });
        if !has_comparison
            || variable_types
                .iter()
                .any(|value_type| type_rules::is_textual(value_type) && !matches!(value_type, ValueType::Enum(_)))
        {
            return None;
        }
        let is_named =
            |name: &str| tokens.iter().any(|token| get_root_name(token.text.trim_start_matches('@')) == name);
        let mut ordered_paths = Vec::new();
        for variable in self.variables.iter().filter(|variable| variable.name != "customer") {
            let Some(value_type) = &variable.value_type else { continue };
            let name = &variable.name;
            let is_mentioned = is_named(&variable.name);
            if is_mentioned && is_ordered(value_type) && !["today", "now"].contains(&&**name) {
                ordered_paths.push(name.clone());
            }
            let members = type_rules::list_members(value_type, &self.catalog.types).into_iter();
            let members = members.filter(|(member, value_type)| {
                is_ordered(value_type.strip_optional()) && (is_mentioned || is_named(member))
            });
            ordered_paths.extend(members.map(|(member, _)| format!("{name}.{member}")));
        }
        if ordered_paths.is_empty() {
            return None;
        }
        let ordered_paths: Vec<String> = ordered_paths.iter().take(4).map(|path| format!("`@{path}`")).collect();
        let help = format!(
            "Write a rule about {}, with `is over 100` or `is more than 30 days ago`.",
            ordered_paths.join(" or ")
        );
        let message = "this test compares dates, numbers or money, which are never left to a model";
        Some(build_error(span, "arithmetic-sentence", message, help))
    }
}

/// Detects `it is after 6pm` and `today is Sunday`. The model is not given the current time.
fn detect_time_condition(tokens: &[CommandToken], span: &Span) -> Option<LowerError> {
    let text = tokens.iter().map(|token| token.text.to_lowercase()).collect::<Vec<_>>().join(" ");
    let remainder =
        ["it is ", "it's ", "today is ", "the time is "].iter().find_map(|subject| text.strip_prefix(subject))?;
    let next = remainder.split(' ').find(|word| !["not", "on", "a", "the"].contains(word))?;
    let has_number = tokens.iter().any(|token| token.kind == CommandTokenKind::Number);
    let is_about_now = ComparisonOp::WEEKDAYS.contains(&next)
        || ["weekend", "weekday"].contains(&next)
        || (has_number && ["before", "after", "past", "between", "later", "earlier"].contains(&next));
    let help = "Write a rule, such as `@now is after 18:00` or `@today is on a Saturday or Sunday`.";
    is_about_now.then(|| build_error(span, "arithmetic-sentence", "a model is never asked the day or the time", help))
}

fn is_trivial_word(token: &CommandToken) -> bool {
    TRIVIAL_WORDS.split_whitespace().any(|trivial_word| token.is_word(trivial_word))
}
