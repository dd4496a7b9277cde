//! Parses a predicate: comparisons and state checks, joined by `and` or `or`.

use tramline_types::{
    graph::{
        ComparisonOp::{self, *},
        Expr, ITEM_VARIABLE, Predicate,
    },
    value::{AbsenceReason, Value, ValueType},
};

use super::{
    comparison::LeftOperand,
    logic::{build_comparison, negate_predicate},
    parser::CommandParser,
    scope::{LowerError, LowerResult, ResolvedPath, build_error},
};
use crate::{
    Help,
    document::{lexer::CommandTokenKind, normalize_name},
    flow::UseKind,
    suggest_name,
};

pub(super) const CONDITION_HELP: &str =
    "A rule looks like `status is pending`, `price is over 20` or `@orders is empty`.";

const MAX_CLAUSES: usize = 100;

const COMPARISON_SYMBOLS: [(&str, ComparisonOp); 6] =
    [(">", Over), ("<", Under), (">=", AtLeast), ("≥", AtLeast), ("<=", AtMost), ("≤", AtMost)];

/// The spellings of `is`, and whether each negates what follows.
const EQUALITY_OPERATORS: [(&str, bool); 14] = [
    ("is not", true),
    ("isn't", true),
    ("are not", true),
    ("aren't", true),
    ("was not", true),
    ("wasn't", true),
    ("!=", true),
    ("≠", true),
    ("is", false),
    ("are", false),
    ("was", false),
    ("equals", false),
    ("==", false),
    ("=", false),
];

impl CommandParser<'_, '_, '_> {
    /// Parses a `where` and its predicate, if one comes next.
    pub fn parse_filter(&mut self, item_type: &ValueType) -> LowerResult<Option<Predicate>> {
        if !self.eat("where") {
            return Ok(None);
        }
        let outer_facts = std::mem::take(&mut self.scope.known_facts);
        self.scope.known_facts = outer_facts.iter().filter(|fact| !self.scope.is_item_fact(fact)).cloned().collect();
        let filter = self.with_item_type(item_type, Self::parse_predicate);
        self.scope.known_facts = outer_facts;
        // No model call is made per item, so a filter that is not a valid predicate cannot be a sentence either.
        filter.map(Some).map_err(|error| {
            if let LowerError::NotSyntax(diagnostic) = error { LowerError::Invalid(diagnostic) } else { error }
        })
    }

    pub fn parse_predicate(&mut self) -> LowerResult<Predicate> {
        let fact_count = self.scope.known_facts.len();
        self.predicate_depth += 1;
        let predicate = self.with_use_kind(UseKind::Decision, |parser| parser.parse_nested(Self::parse_clauses));
        self.predicate_depth -= 1;
        self.scope.known_facts.truncate(fact_count);
        predicate
    }

    fn parse_clauses(&mut self) -> LowerResult<Predicate> {
        let start = self.index;
        let mut clauses = Vec::new();
        let mut connectives = Vec::new();
        loop {
            let clause = self.parse_nested(Self::parse_clause)?;
            let Some(is_and) = self.parse_connective() else {
                if clauses.is_empty() {
                    return Ok(clause);
                }
                clauses.push(clause);
                break;
            };
            let facts = self.scope.derive_facts(&clause, is_and);
            self.scope.known_facts.extend(facts);
            clauses.push(clause);
            connectives.push(is_and);
            if clauses.len() > MAX_CLAUSES {
                let message = format!("this rule has more than the limit of {MAX_CLAUSES} parts");
                return Err(build_error(
                    &self.get_span_from(start),
                    "too-large",
                    message,
                    "Use `is one of`, or several branches.",
                ));
            }
        }
        if connectives.contains(&true) && connectives.contains(&false) {
            let help = "Show which you mean with brackets: `(A and B) or C`, or `A and (B or C)`.";
            return Err(build_error(
                &self.get_span_from(start),
                "mixed-and-or",
                "`and` with `or` can be read in two ways",
                help,
            ));
        }
        Ok(if connectives.contains(&true) { Predicate::All(clauses) } else { Predicate::Any(clauses) })
    }

    /// Consumes an `and` (true) or an `or` (false) that continues this predicate.
    fn parse_connective(&mut self) -> Option<bool> {
        let start = self.index;
        let is_and = self.eat_keyword(&[("and", true), (", and", true), ("or", false), (", or", false)])?;
        // A `where` inside a condition ends at the first clause that starts with a variable.
        let belongs_to_outer = self.predicate_depth > 1
            && self.scope.get_item_type().is_some()
            && (self.is_next("count of")
                || self.is_next("sum of")
                || self.peek().is_some_and(|next| next.kind == CommandTokenKind::Variable));
        let count_open_parentheses = || {
            self.tokens[..start]
                .iter()
                .rev()
                .take_while(|token| !token.is_word("where"))
                .fold(0, |depth, token| depth + i32::from(token.is_word("(")) - i32::from(token.is_word(")")))
        };
        if (belongs_to_outer && count_open_parentheses() == 0)
            || self.tokens.get(self.index + 1).is_some_and(|next| next.is_word(":"))
        {
            self.index = start;
            return None;
        }
        Some(is_and)
    }

    pub(super) fn is_at_clause_end(&self) -> bool {
        self.peek().is_none_or(|next| ["and", "or", ")", ","].iter().any(|word| next.is_word(word)))
    }

    fn parse_clause(&mut self) -> LowerResult<Predicate> {
        let start = self.index;
        let event_count = self.scope.events.len();
        if self.eat("not") {
            return self.parse_nested(Self::parse_clause).map(negate_predicate);
        }
        if self.eat("(") {
            match self.parse_predicate() {
                Ok(predicate) if self.eat(")") => return Ok(predicate),
                Err(error @ (LowerError::Invalid(_) | LowerError::AlreadyReported)) => return Err(error),
                _ => {}
            }
        } else if let Some(code) = self.take_token(CommandTokenKind::Code)
            && self.is_at_clause_end()
        {
            return self.scope.check_code(code, Some(&ValueType::YesNo), None, &UseKind::Decision).map(Predicate::Code);
        }
        self.scope.events.truncate(event_count);
        self.index = start;
        if let Some(resolved) = self.try_parse_path()
            && let Some(predicate) = self.parse_state_predicate(resolved?)?
        {
            return Ok(predicate);
        }
        self.index = start;
        let operand = LeftOperand { value: self.parse_expr(None)?, start_index: start };
        if let Some(op) = self.eat_keyword(&COMPARISON_SYMBOLS) {
            return self.parse_ordering(operand, op);
        }
        let contains_operators =
            [("contains", false), ("includes", false), ("does not contain", true), ("doesn't contain", true)];
        let (predicate, is_negated) = if let Some(is_negated) = self.eat_keyword(&contains_operators) {
            (self.parse_contains(operand)?, is_negated)
        } else if let Some(is_negated) = self.eat_keyword(&EQUALITY_OPERATORS) {
            (self.parse_is_clause(operand)?, is_negated)
        } else if operand.value.value_type == ValueType::YesNo && !matches!(operand.value.expr, Expr::Literal(_)) {
            (build_comparison(operand.value.expr, Is, Expr::Literal(Value::YesNo(true))), false)
        } else {
            return Err(self
                .detect_keyword_typo(&["failed", "contains"])
                .unwrap_or_else(|| self.build_expected_error("`is`", CONDITION_HELP)));
        };
        Ok(if is_negated { negate_predicate(predicate) } else { predicate })
    }

    /// Reports a final word that is one edit away from one of `keywords`, so that a typo does not turn a rule into a
    /// sentence.
    pub(super) fn detect_keyword_typo(&self, keywords: &[&str]) -> Option<LowerError> {
        let [token] = self.tokens.get(self.index..)? else { return None };
        let suggestion =
            keywords.iter().find(|word| strsim::damerau_levenshtein(word, &token.text.to_lowercase()) == 1)?;
        let message = format!("`{}` is not part of any rule", token.text);
        Some(build_error(&token.span, "bad-test", message, Help::suggest(*suggestion)))
    }

    /// Parses a predicate on whether `resolved` has a value, or on the reason for its absence.
    fn parse_state_predicate(&mut self, resolved: ResolvedPath) -> LowerResult<Option<Predicate>> {
        let root = resolved.path.root.clone();
        if let Some(exists) = self.eat_keyword(&[("exists", true), ("does not exist", false)]) {
            self.scope.record_use(&resolved, UseKind::Presence)?;
            let predicate = Predicate::Exists(Expr::Path(resolved.path));
            return Ok(Some(if exists { predicate } else { negate_predicate(predicate) }));
        }
        let failed = self.eat_keyword(&[
            ("failed", false),
            ("has failed", false),
            ("did not fail", true),
            ("didn't fail", true),
        ]);
        let timeout_phrases =
            [("timed out", false), ("has timed out", false), ("times out", false), ("did not time out", true)];
        let (reason, is_negated) = match failed {
            None if let Some(is_negated) = self.eat_keyword(&timeout_phrases) => (AbsenceReason::TimedOut, is_negated),
            Some(is_negated) => (AbsenceReason::Failed(self.parse_error_name(&root)?), is_negated),
            None => {
                let Some(is_negated) = self.eat_keyword(&EQUALITY_OPERATORS) else { return Ok(None) };
                let start = self.index;
                if matches!(&resolved.value_type, ValueType::Enum(members) if self.parse_enum_member(members).is_some())
                {
                    return Ok(None);
                }
                self.index = start;
                if self.eat("declined") {
                    (AbsenceReason::Declined, is_negated)
                } else if self.eat("none of these") {
                    (AbsenceReason::NoneOfThese, is_negated)
                } else if is_negated
                    && self.scope.can_have_outcome(&root, &AbsenceReason::NotKnown)
                    && resolved.path.segments.is_empty()
                    && self.eat("known")
                {
                    (AbsenceReason::NotKnown, false)
                } else {
                    return self.parse_presence(resolved, is_negated);
                }
            }
        };
        if !self.is_at_clause_end() {
            return Ok(None);
        }
        if !resolved.path.segments.is_empty() || root == ITEM_VARIABLE {
            let message = "only a whole result can be tested for this";
            let help = format!("Test `@{root}` itself.");
            return Err(build_error(&resolved.span, "impossible-test", message, help));
        }
        self.scope.record_use(&resolved, UseKind::Outcome(reason.clone()))?;
        let predicate = Predicate::Absent { variable: root, reason };
        Ok(Some(if is_negated { negate_predicate(predicate) } else { predicate }))
    }

    fn parse_presence(&mut self, resolved: ResolvedPath, is_negated: bool) -> LowerResult<Option<Predicate>> {
        let expr = Expr::Path(resolved.path.clone());
        let predicate =
            match self.eat_keyword(&[("known", true), ("set", true), ("missing", false), ("unknown", false)]) {
                Some(true) => Predicate::Exists(expr),
                Some(false) => negate_predicate(Predicate::Exists(expr)),
                None if self.eat("empty") => Predicate::Empty(expr),
                None => return Ok(None),
            };
        if !self.is_at_clause_end() {
            return Ok(None);
        }
        self.scope.record_use(&resolved, UseKind::Presence)?;
        Ok(Some(if is_negated { negate_predicate(predicate) } else { predicate }))
    }

    /// Parses the error name after `failed`, as in `with taken`.
    fn parse_error_name(&mut self, variable: &str) -> LowerResult<Option<String>> {
        if !self.eat("with") {
            return Ok(None);
        }
        let start = self.index;
        while !self.is_at_clause_end() {
            self.index += 1;
        }
        let span = self.get_span_from(start);
        let error_name = normalize_name(&self.get_raw_text(&span).replace('"', ""));
        let errors = self.scope.iter_outcomes(variable).filter_map(|outcome| match outcome {
            AbsenceReason::Failed(name) => name.as_deref(),
            _ => None,
        });
        let declared_name = errors.clone().find(|name| normalize_name(name) == error_name).map(str::to_owned);
        declared_name.map(Some).ok_or_else(|| {
            let help = suggest_name(&error_name, "", errors, "Name it under the action's `errors` in actions.toml.");
            build_error(&span, "unknown-error", format!("`@{variable}` cannot fail with `{error_name}`"), help)
        })
    }
}
