//! Classifies a branch's condition as a rule or as a sentence for the model, and rejects arithmetic in sentences.

use tramline_types::{
    graph::{ArmCondition, ComparisonOp, Predicate},
    value::{TextTemplate, ValueType},
};

use super::{
    parser::{CommandParser, tokenize},
    scope::{LowerError, LowerResult, SymbolTable, build_error},
    text::{ParsedTemplate, TextAudience},
};
use crate::{
    diagnostic_sink::Span,
    document::lexer::{CommandToken, CommandTokenKind},
    flow::{FlowFact, UseKind},
    type_rules::{is_ordered, is_temporal},
};

impl<'d> SymbolTable<'d, '_> {
    pub fn parse_condition(&mut self, span: &Span) -> LowerResult<ArmCondition> {
        let mut tokens = tokenize(self.text, span);
        for filler in ["then", ","] {
            tokens.pop_if(|last| last.is_word(filler));
        }
        if tokens.is_empty() {
            return Err(LowerError::AlreadyReported);
        }
        match self.parse_complete_predicate(&tokens, span) {
            Err(LowerError::NotSyntax(_)) => self.parse_sentence(&tokens, span).map(ArmCondition::Sentence),
            predicate => predicate.map(ArmCondition::Rule),
        }
    }

    fn parse_complete_predicate(&mut self, tokens: &[CommandToken<'d>], span: &Span) -> LowerResult<Predicate> {
        let event_count = self.events.len();
        let mut parser = CommandParser::new(self, tokens, span);
        let predicate = parser.parse_predicate().and_then(|predicate| parser.expect_end("").map(|()| predicate));
        if predicate.is_err() {
            self.events.truncate(event_count);
        }
        predicate
    }

    fn parse_sentence(&mut self, tokens: &[CommandToken<'d>], span: &Span) -> LowerResult<TextTemplate> {
        let ParsedTemplate { template, placeholder_types } =
            self.parse_template(span, TextAudience::System, &UseKind::Decision)?;
        if placeholder_types.iter().all(is_ordered)
            && let Some(value_type) = placeholder_types.first()
            && let Some(path) = template.iter_placeholders().next()
        {
            let examples = match value_type {
                value_type if is_temporal(value_type) => {
                    ["is within the last 30 days", "is more than 24 hours away", "is on a Sunday"]
                }
                ValueType::Time => ["is before 17:00", "is after 9:30", "is between 9:00 and 17:00"],
                ValueType::Duration => ["is over 2 hours", "is at most 3 days", "is under 30 minutes"],
                _ => ["is over 100", "is at most 5", "is between 1 and 20"],
            };
            let help = format!(
                "Write a rule, such as {}.",
                examples.map(|example| format!("`@{path} {example}`")).join(" or ")
            );
            let message = "this test is only about dates, numbers or money, which are never left to a model";
            return Err(build_error(span, "arithmetic-sentence", message, help));
        }
        let event_count = self.events.len();
        let parts = tokens.split(|token| token.is_word("and") || token.is_word("or"));
        let mut candidates = parts.filter(|part| !part.is_empty() && part.len() < tokens.len());
        let exact_clause = candidates.find(|part| {
            self.parse_complete_predicate(part, span).is_ok_and(|predicate| requires_exact_evaluation(&predicate))
        });
        self.events.truncate(event_count);
        if let Some([first, .., last] | [first @ last]) = exact_clause {
            let span = first.span.start..last.span.end;
            let message = "this rule is part of a sentence, so a model would be left to work it out";
            let help = format!("Give it its own `If {}:`, and put the rest in another `If`.", &self.text[span.clone()]);
            return Err(build_error(&span, "arithmetic-sentence", message, help));
        }
        self.detect_rule_typo(tokens, &placeholder_types, span).map_or(Ok(template), Err)
    }

    /// For an invalid condition: reports its other invalid variables, and returns facts that exempt its variables from
    /// further checks.
    pub fn suppress_cascading_errors(&mut self, span: &Span) -> Vec<FlowFact> {
        let mut facts = Vec::new();
        for token in tokenize(self.text, span).iter().filter(|token| token.kind == CommandTokenKind::Variable) {
            let resolved = self.parse_path(&token.text[1..], &token.span);
            if let Some(resolved) = self.report_if_error(resolved)
                && let Some(variable) = self.find_variable(&resolved.path.root)
            {
                facts.push(FlowFact::ErrorSuppressed(variable));
            }
        }
        facts
    }
}

/// A model may be asked whether two non-numeric values are equal, but nothing else that a predicate can express.
fn requires_exact_evaluation(predicate: &Predicate) -> bool {
    use tramline_types::{graph::Expr::Literal, value::Value};
    match predicate {
        Predicate::Compare { op: ComparisonOp::Is | ComparisonOp::IsNot, right, .. } => {
            matches!(right, Literal(Value::Number(_) | Value::Money(_) | Value::Date(_) | Value::Time(_)))
        }
        _ => true,
    }
}
