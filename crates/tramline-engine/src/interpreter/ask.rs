//! Questions: their options, answer validation, and the effect of an answer on the run.

use std::collections::{HashMap, HashSet};

use tramline_types::{
    graph::{AnswerSpec, AskOp, Graph, Node, Op},
    language::{SystemMessage, ValueFormatter},
    trace::{AnswerMethod, TraceEvent},
    value::{AbsenceReason, Fields, TextTemplatePart, Value, ValueType, json},
};

use super::{
    HandoffCause, OutputLine, PauseState, Run, RunContext, RunContextMut, RunError, compare, compute_fingerprint,
    evaluate::Evaluator,
};

/// A question with its expressions evaluated.
pub struct OpenQuestion {
    pub variable: String,
    pub lines: Vec<OutputLine>,
    /// The type of a typed answer. `None` for a pick.
    pub value_type: Option<ValueType>,
    pub options: Vec<QuestionOption>,
    pub is_multi_select: bool,
    pub exits: Vec<AbsenceReason>,
    is_integer: bool,
    /// The minimum and the maximum.
    pub bounds: [Option<Value>; 2],
}

pub struct QuestionOption {
    pub value: Value,
    /// Distinct from every other title in the question.
    pub title: String,
    pub detail: Option<String>,
    /// The date or time value of the title, if the title consists only of that value.
    pub temporal_value: Option<Value>,
    /// The undeclared word that prevented the filter from evaluating this option. Selecting the option hands off.
    undeclared_word: Option<String>,
}

impl OpenQuestion {
    pub(super) fn new(ask: &AskOp, variables: &Fields, graph: &Graph, context: &RunContext) -> Result<Self, RunError> {
        let evaluator = Evaluator::new(variables, graph, context);
        let mut question = Self {
            variable: ask.target.clone(),
            lines: ask.question.iter().map(|text| evaluator.render_line(text)).collect::<Result<_, _>>()?,
            value_type: None,
            options: Vec::new(),
            is_multi_select: false,
            exits: ask.allowed_absences.clone(),
            is_integer: false,
            bounds: [None, None],
        };
        let formatter = context.build_formatter(&graph.types);
        match &ask.answer_spec {
            AnswerSpec::Value { value_type, is_integer, min, max } => {
                question.value_type = Some(value_type.clone());
                question.is_integer = *is_integer;
                for (bound, expr) in question.bounds.iter_mut().zip([min, max]) {
                    let value = expr.as_ref().map(|expr| evaluator.evaluate_expr(expr)).transpose()?;
                    *bound = value.map(|value| evaluator.coerce_value(value.into_owned(), value_type));
                }
                if question.bounds.iter().flatten().any(Value::is_absent) {
                    return Err(RunError::with_generic_message(
                        format!("a bound on @{} has no value", ask.target),
                        context,
                    )
                    .with_cause(HandoffCause::MissingValue));
                }
            }
            AnswerSpec::Pick { from: source, filter, is_multi_select } => {
                question.is_multi_select = *is_multi_select;
                let source = evaluator.evaluate_expr(source)?;
                let items = if let Value::List(items) = &*source { &items[..] } else { &[] };
                for item in items {
                    let undeclared_word = match filter
                        .as_ref()
                        .map_or(Ok(true), |filter| evaluator.with_item(item).evaluate_predicate(filter))
                    {
                        Ok(true) => None,
                        Ok(false) => continue,
                        Err(RunError::UndeclaredWord(word)) => Some(word),
                        Err(error) => return Err(error),
                    };
                    let title = format_option_title(item, &formatter);
                    question.options.push(QuestionOption {
                        value: item.clone(),
                        title,
                        detail: formatter.format_detail(item),
                        temporal_value: get_temporal_value(item, graph),
                        undeclared_word,
                    });
                }
                disambiguate_titles(&mut question.options, &formatter);
            }
        }
        Ok(question)
    }

    pub fn is_secret(&self) -> bool {
        self.value_type == Some(ValueType::Secret)
    }

    pub fn to_text(&self) -> String {
        self.lines.iter().map(|line| line.text.as_str()).collect::<Vec<_>>().join("\n")
    }

    /// Returns the value that results from selecting the options at `indexes`.
    pub fn get_selected_value(&self, indexes: &[usize]) -> Option<Value> {
        let mut seen = HashSet::new();
        let distinct_indexes = indexes.iter().filter(|index| seen.insert(**index));
        let mut values: Vec<Value> =
            distinct_indexes.map(|index| Some(self.options.get(*index)?.value.clone())).collect::<Option<_>>()?;
        match (self.is_multi_select, values.len()) {
            (true, 1..) => Some(Value::List(values)),
            (false, 1) => values.pop(),
            _ => None,
        }
    }

    /// Returns a message in the customer's language if the typed `value` is invalid.
    pub fn validate_answer(&self, value: &Value, context: &RunContext) -> Option<String> {
        let get_message = |message| Some(context.language.get_message(message).to_owned());
        let (too_low_message, too_high_message) = match value {
            Value::Absent(_) => return None,
            Value::Number(number) if self.is_integer && !number.is_integer() => {
                return get_message(SystemMessage::WholeNumber);
            }
            Value::Money(money) if money.to_minor_units().is_none() => return get_message(SystemMessage::TooPrecise),
            Value::Date(_) | Value::Time(_) | Value::Datetime(_) => (SystemMessage::TooEarly, SystemMessage::TooLate),
            _ => (SystemMessage::TooLow, SystemMessage::TooHigh),
        };
        let bound_checks =
            [(too_low_message, std::cmp::Ordering::Less), (too_high_message, std::cmp::Ordering::Greater)];
        self.bounds.iter().zip(bound_checks).find_map(|(bound, (message, invalid_ordering))| {
            let bound = bound.as_ref().filter(|bound| {
                compare::compare_values(value, bound, context).ok().is_none_or(|ordering| ordering == invalid_ordering)
            })?;
            let formatted = context.build_formatter(&Default::default()).format_value(bound)?;
            Some(context.language.format_message(message, &[("bound", &formatted)]))
        })
    }

    /// Returns the indexes of the current options that correspond to the earlier answer `value`.
    fn find_option_indexes(&self, value: &Value) -> Option<Vec<usize>> {
        let items = match value {
            Value::List(items) if self.is_multi_select => &items[..],
            _ => std::slice::from_ref(value),
        };
        let mut indexes_by_identity: HashMap<&Value, Vec<usize>> = HashMap::new();
        for (index, option) in self.options.iter().enumerate().rev() {
            indexes_by_identity.entry(option.value.get_identity()).or_default().push(index);
        }
        items.iter().map(|item| indexes_by_identity.get_mut(item.get_identity())?.pop()).collect()
    }

    /// Returns the current form of an earlier answer, if it is still valid.
    fn revalidate_answer(&self, value: Value, context: &RunContext) -> Option<Value> {
        match (&value, &self.value_type) {
            (Value::Absent(_), _) => Some(value),
            (_, Some(_)) => self.validate_answer(&value, context).is_none().then_some(value),
            (_, None) => self.get_selected_value(&self.find_option_indexes(&value)?),
        }
    }
}

fn format_option_title(item: &Value, formatter: &ValueFormatter) -> String {
    let title =
        formatter.format_value(item).or_else(|| formatter.format_value(item.get_identity())).unwrap_or_default();
    let title = title.split_whitespace().collect::<Vec<_>>().join(" ");
    if title.is_empty() { "–".into() } else { title }
}

fn get_temporal_value(item: &Value, graph: &Graph) -> Option<Value> {
    let title_value = match item {
        Value::Record(record) => match &graph.types.get(&record.type_name)?.label.as_ref()?.0[..] {
            [TextTemplatePart::Placeholder(path)] => path.get(&record.fields),
            _ => return None,
        },
        _ => std::borrow::Cow::Borrowed(item),
    };
    matches!(*title_value, Value::Date(_) | Value::Time(_) | Value::Datetime(_)).then(|| title_value.into_owned())
}

#[derive(Default)]
struct TitleCount {
    total: usize,
    visited: usize,
}

/// Appends the id to each duplicate title, or a number if the ids do not distinguish them.
fn disambiguate_titles(options: &mut [QuestionOption], formatter: &ValueFormatter) {
    for use_number in [false, true] {
        let mut title_counts: HashMap<String, TitleCount> = HashMap::new();
        for option in options.iter() {
            title_counts.entry(option.title.to_lowercase()).or_default().total += 1;
        }
        if title_counts.len() == options.len() {
            return;
        }
        for option in options.iter_mut() {
            let Some(TitleCount { total: 2.., visited: occurrence }) =
                title_counts.get_mut(&option.title.to_lowercase())
            else {
                continue;
            };
            *occurrence += 1;
            let id = Some(option.value.get_identity()).filter(|id| !std::ptr::eq(*id, &option.value));
            if let Some(suffix) =
                if use_number { Some(occurrence.to_string()) } else { id.and_then(|id| formatter.format_value(id)) }
            {
                option.title = format!("{} ({suffix})", option.title);
            }
        }
    }
}

pub(super) fn format_answer(value: &Value, graph: &Graph, context: &RunContext) -> String {
    match value {
        Value::Absent(AbsenceReason::NoneOfThese) => {
            context.language.get_message(SystemMessage::NoneOfThese).to_owned()
        }
        Value::Absent(_) => context.language.get_message(SystemMessage::DontKnow).to_owned(),
        _ => context.build_formatter(&graph.types).format_value(value).unwrap_or_default().replace('\n', ", "),
    }
}

impl Run {
    pub(super) fn execute_ask(
        &mut self,
        op: &Op,
        ask: &AskOp,
        graph: &Graph,
        context: &mut RunContextMut,
    ) -> Result<(), RunError> {
        let question = OpenQuestion::new(ask, &self.frame.variables, graph, &context.base)?;
        if question.value_type.is_none() && question.options.is_empty() {
            if ask.allowed_absences.contains(&AbsenceReason::NoneOfThese) {
                return self.bind_answer(Value::Absent(AbsenceReason::NoneOfThese), AnswerMethod::Code, graph, context);
            }
            return Err(RunError::with_generic_message(
                format!("there is nothing to offer for @{} in {}", ask.target, graph.name),
                &context.base,
            ));
        }
        let cached_answer = self.journal.take_cached_answer(self.hash_location(), self.hash_dependencies(op));
        if let Some(value) = cached_answer.and_then(|value| question.revalidate_answer(value, &context.base)) {
            return self.accept_answer(&question, value, AnswerMethod::Cached, graph, context);
        }
        if let Some(limit) = graph.attempt_limit
            && is_attempt_limited(ask, graph)
            && context.ledger.count_attempts(&graph.name, context.base.now) >= limit.max_count as usize
        {
            let reason = format!("too many attempts at {}", graph.name);
            return Err(RunError::with_message(reason, SystemMessage::TooManyAttempts, &context.base));
        }
        self.pause_for_question(ask.timeouts, &context.base)
    }

    /// Returns the open question, if the run is paused on one.
    pub fn get_open_question(&self, context: &RunContext) -> Result<Option<OpenQuestion>, RunError> {
        let PauseState::Question { since, .. } = *self.pause() else { return Ok(None) };
        let graph = self.get_current_graph(context)?;
        let Op::Ask(ask) = self.frame.location.get_op(&graph)? else {
            return Err(self.frame.location.build_location_error(&graph));
        };
        OpenQuestion::new(ask, &self.frame.variables, &graph, &RunContext { now: since, ..*context }).map(Some)
    }

    pub(crate) fn is_awaiting_secret(&self, context: &RunContext) -> bool {
        let is_secret_op =
            |graph: &Graph| matches!(self.frame.location.get_op(graph), Ok(Op::Ask(ask)) if is_secret_question(ask));
        matches!(self.pause(), PauseState::Question { .. })
            && self.get_current_graph(context).is_ok_and(|graph| is_secret_op(&graph))
    }

    /// Answers the open `question` with one of its options, one of its exits, or a value that passes `validate_answer`.
    pub fn apply_answer(
        &mut self,
        question: &OpenQuestion,
        value: Value,
        method: AnswerMethod,
        context: &mut RunContextMut,
    ) -> Result<(), RunError> {
        let graph = self.get_current_graph(&context.base)?;
        if let (Some(limit), Op::Ask(ask)) = (graph.attempt_limit, self.frame.location.get_op(&graph)?)
            && is_attempt_limited(ask, &graph)
        {
            // Another run may have exhausted the attempts while this question was open.
            if context.ledger.count_attempts(&graph.name, context.base.now) >= limit.max_count as usize {
                return self.execute_ask(self.frame.location.get_op(&graph)?, ask, &graph, context);
            }
            context.ledger.record_attempt(&graph.name, super::add_period(context.base.now, limit.period));
        }
        self.accept_answer(question, value, method, &graph, context)
    }

    fn accept_answer(
        &mut self,
        question: &OpenQuestion,
        value: Value,
        method: AnswerMethod,
        graph: &Graph,
        context: &mut RunContextMut,
    ) -> Result<(), RunError> {
        if question.options.iter().any(|option| option.undeclared_word.is_some()) {
            let selected_indexes = question.find_option_indexes(&value).unwrap_or_default();
            if let Some(word) =
                selected_indexes.into_iter().find_map(|index| question.options.get(index)?.undeclared_word.clone())
            {
                return Err(RunError::UndeclaredWord(word));
            }
        }
        self.bind_answer(value, method, graph, context)
    }

    pub(super) fn bind_answer(
        &mut self,
        value: Value,
        method: AnswerMethod,
        graph: &Graph,
        context: &mut RunContextMut,
    ) -> Result<(), RunError> {
        let op = self.frame.location.get_op(graph)?;
        let Op::Ask(ask) = op else { return Err(self.frame.location.build_location_error(graph)) };
        let is_answer = value != Value::Absent(AbsenceReason::TimedOut);
        if is_answer {
            context.output.record_event(TraceEvent::Answered {
                variable: ask.target.clone(),
                value: json::encode_masked(&value),
                method,
            });
        } else {
            self.frame
                .unhandled_failures
                .insert(ask.target.clone(), format!("the question for @{} timed out", ask.target));
        }
        let dependency_hash = match &value {
            // The fingerprint of a short secret could be reversed by brute force.
            Value::Secret(_) => 0,
            Value::List(items) => compute_fingerprint(items.iter().map(Value::get_identity).collect::<Vec<_>>()),
            _ => compute_fingerprint(value.get_identity()),
        };
        if !matches!(value, Value::Secret(_)) {
            self.record_answer(
                self.hash_dependencies(op),
                value.clone(),
                is_answer.then(|| self.frame.location.clone()),
            );
        }
        self.frame.bind_variable(&ask.target, value, dependency_hash);
        self.advance_op();
        self.enforce_journal_limit();
        Ok(())
    }
}

pub(super) fn iter_ask_ops(graph: &Graph) -> impl Iterator<Item = &AskOp> {
    let ops = graph.nodes.iter().flat_map(|node| if let Node::Instruction { ops, .. } = node { &ops[..] } else { &[] });
    ops.filter_map(|op| if let Op::Ask(ask) = op { Some(&**ask) } else { None })
}

pub(super) fn is_secret_question(ask: &AskOp) -> bool {
    matches!(ask.answer_spec, AnswerSpec::Value { value_type: ValueType::Secret, .. })
}

/// Attempts are the answers to a procedure's secret questions or, if it has none, to its first question.
fn is_attempt_limited(ask: &AskOp, graph: &Graph) -> bool {
    is_secret_question(ask)
        || (!iter_ask_ops(graph).any(is_secret_question)
            && iter_ask_ops(graph).next().is_some_and(|first| std::ptr::eq(first, ask)))
}
