//! Evaluates expressions, predicates and text templates against a frame's variables.

use std::borrow::Cow;

use tramline_types::{
    graph::{ArithmeticOp, Expr, Graph, ITEM_VARIABLE, InlineCode, Predicate, SayOp, sandbox},
    value::{AbsenceReason, Fields, Money, PathSegment, TextTemplate, Value, ValuePath, ValueType, json},
};

use super::{
    HandoffCause, OutputLine, PhrasingInput, RunContext, RunError, arithmetic, compare, output::PhrasingPlaceholder,
};

#[derive(Clone, Copy)]
pub(super) struct Evaluator<'a> {
    variables: &'a Fields,
    graph: &'a Graph,
    context: RunContext<'a>,
    item: Option<&'a Value>,
    /// False for an action's inputs, where `customer` or `today` is an ordinary input name.
    has_built_ins: bool,
}

impl<'a> Evaluator<'a> {
    pub fn new(variables: &'a Fields, graph: &'a Graph, context: &RunContext<'a>) -> Self {
        Self { variables, graph, context: *context, item: None, has_built_ins: true }
    }

    pub fn from_inputs(inputs: &'a Fields, graph: &'a Graph, context: &RunContext<'a>) -> Self {
        Self { has_built_ins: false, ..Self::new(inputs, graph, context) }
    }

    pub fn with_item<'i>(&self, item: &'i Value) -> Evaluator<'i>
    where
        'a: 'i,
    {
        Evaluator { item: Some(item), ..*self }
    }

    fn get_variable(&self, name: &str) -> Option<Cow<'a, Value>> {
        let built_in = match name {
            _ if !self.has_built_ins => return self.variables.get(name).map(Cow::Borrowed),
            ITEM_VARIABLE => return self.item.map(Cow::Borrowed),
            "now" => Value::Datetime(self.context.now),
            "today" => Value::Date(self.context.business.zone.to_datetime(self.context.now).date()),
            "customer" => {
                let customer = self.context.customer;
                let customer_fields = [("id", &customer.id), ("name", &customer.name), ("phone", &customer.phone)];
                let to_field = |(name, text): (&str, &Option<String>)| {
                    (name.to_owned(), text.clone().map_or(Value::MISSING, Value::Text))
                };
                Value::new_record("customer", customer_fields.into_iter().map(to_field).collect())
            }
            _ => return self.variables.get(name).map(Cow::Borrowed),
        };
        Some(Cow::Owned(built_in))
    }

    fn resolve_path(&self, path: &ValuePath) -> Result<Cow<'a, Value>, RunError> {
        if self.has_built_ins
            && path.root == "customer"
            && matches!(&path.segments[..], [PathSegment::Field(field)] if field == "phone")
        {
            return self
                .context
                .customer
                .phone
                .as_ref()
                .map(|phone| Cow::Owned(Value::from_text(phone)))
                .ok_or(RunError::NoPhone);
        }
        match self.get_variable(&path.root) {
            Some(Cow::Borrowed(root)) => Some(path.resolve_value(root))
                .filter(|value| !is_erased(value))
                .ok_or_else(|| self.build_erased_secret_error()),
            Some(Cow::Owned(root)) => Ok(Cow::Owned(path.resolve_value(&root).into_owned())),
            None => Err(RunError::Internal(format!("@{} is not set in {}", path.root, self.graph.name))),
        }
    }

    pub fn evaluate_expr(&self, expr: &'a Expr) -> Result<Cow<'a, Value>, RunError> {
        Ok(Cow::Owned(match expr {
            Expr::Literal(value) => return Ok(Cow::Borrowed(value)),
            Expr::Path(path) => return self.resolve_path(path),
            Expr::Text(template) => Value::Text(self.render_template(template)?),
            Expr::List(items) => Value::List(
                items.iter().map(|item| Ok(self.evaluate_expr(item)?.into_owned())).collect::<Result<_, _>>()?,
            ),
            Expr::Record { type_name, fields } => {
                let parameters =
                    self.graph.types.get(type_name).map(|record_type| &record_type.fields).into_iter().flatten();
                Value::new_record(type_name, self.evaluate_inputs(parameters, fields)?)
            }
            Expr::Filter { list, predicate: filter } => self.apply_to_list(list, |items| {
                let matching_items =
                    items.iter().map(|item| Ok(self.with_item(item).evaluate_predicate(filter)?.then(|| item.clone())));
                matching_items.filter_map(Result::transpose).collect::<Result<_, _>>().map(Value::List)
            })?,
            Expr::Each { list, value } => self.apply_to_list(list, |items| {
                let values = items.iter().map(|item| Ok(self.with_item(item).evaluate_expr(value)?.into_owned()));
                values.collect::<Result<_, _>>().map(Value::List)
            })?,
            Expr::Count(list) => self.apply_to_list(list, |items| Ok(Value::Number(items.len().into())))?,
            Expr::Sum { list, is_money } => self.apply_to_list(list, |items| {
                let add_item = |sum, item| arithmetic::apply_operator(sum, ArithmeticOp::Plus, item, &self.context);
                let sum = items.iter().try_fold(Value::Number(0.into()), add_item)?;
                Ok(self.coerce_value(sum, if *is_money { &ValueType::Money } else { &ValueType::Number }))
            })?,
            Expr::Arithmetic { left, op, right } => arithmetic::apply_operator(
                self.evaluate_expr(left)?.into_owned(),
                *op,
                &*self.evaluate_expr(right)?,
                &self.context,
            )?,
            Expr::Code(code) => self.evaluate_code(code)?,
        }))
    }

    /// Applies `operation` to the items of `list`. The result is missing if the list is missing.
    fn apply_to_list(
        &self,
        list: &'a Expr,
        operation: impl FnOnce(&[Value]) -> Result<Value, RunError>,
    ) -> Result<Value, RunError> {
        match &*self.evaluate_expr(list)? {
            Value::List(items) => operation(items),
            Value::Absent(_) => Ok(Value::MISSING),
            other => Err(RunError::Internal(format!("{} is not a list", get_type_name(other)))),
        }
    }

    /// Evaluates the inputs of an action or procedure, or the fields of a record.
    pub fn evaluate_inputs<'d>(
        &self,
        parameters: impl IntoIterator<Item = (&'d String, &'d ValueType)>,
        arguments: &'a std::collections::BTreeMap<String, Expr>,
    ) -> Result<Fields, RunError> {
        let evaluate_input = |(name, value_type): (&String, &ValueType)| {
            let value =
                arguments.get(name).map_or(Ok(Value::MISSING), |expr| self.evaluate_expr(expr).map(Cow::into_owned))?;
            match (value.is_absent(), value_type) {
                (true, ValueType::Optional(_)) => Ok((name.clone(), Value::MISSING)),
                (true, _) => Err(RunError::with_generic_message(
                    format!("there is no value for {name} in {}", self.graph.name),
                    &self.context,
                )
                .with_cause(HandoffCause::MissingValue)),
                (false, _) => Ok((name.clone(), self.coerce_value(value, value_type))),
            }
        };
        parameters.into_iter().map(evaluate_input).collect()
    }

    /// Converts a plain number to money in the business's currency, and gives an enum member its declared title.
    pub fn coerce_value(&self, value: Value, value_type: &ValueType) -> Value {
        match (value, value_type.strip_optional()) {
            (Value::Number(amount), ValueType::Money | ValueType::MinorUnits) => {
                Value::Money(Money::new(amount, &self.context.business.currency))
            }
            (Value::Text(text), ValueType::Enum(members)) => {
                let member = members.iter().find(|member| member.word.eq_ignore_ascii_case(&text));
                member.map_or(Value::Text(text), |member| member.to_value())
            }
            (Value::Text(text), ValueType::Secret) => Value::Secret(tramline_types::value::Secret::new(text)),
            (Value::List(items), ValueType::List(item_type)) => {
                Value::List(items.into_iter().map(|item| self.coerce_value(item, item_type)).collect())
            }
            (value, _) => value,
        }
    }

    fn build_erased_secret_error(&self) -> RunError {
        RunError::with_generic_message(
            format!("{} needs a secret that has been erased", self.graph.name),
            &self.context,
        )
        .with_cause(HandoffCause::MissingValue)
    }

    fn evaluate_code(&self, code: &InlineCode) -> Result<Value, RunError> {
        if code
            .used_variables
            .iter()
            .filter_map(|name| self.variables.get(name))
            .any(|value| value.contains_matching(is_erased))
        {
            return Err(self.build_erased_secret_error());
        }
        sandbox::run_code(
            code,
            &|name| self.get_variable(name),
            &self.context.business.currency,
            &self.context.business.zone,
        )
        .map_err(|error| {
            RunError::with_generic_message(format!("code in {} failed: {error}", self.graph.name), &self.context)
        })
    }

    pub fn evaluate_predicate(&self, predicate: &'a Predicate) -> Result<bool, RunError> {
        // Testing whether the phone number is known must not prompt the customer for it.
        let evaluate_or_missing = |expr| match self.evaluate_expr(expr) {
            Err(RunError::NoPhone) => Ok(Cow::Owned(Value::MISSING)),
            other => other,
        };
        Ok(match predicate {
            Predicate::All(predicates) => !self.has_predicate_result(false, predicates)?,
            Predicate::Any(predicates) => self.has_predicate_result(true, predicates)?,
            Predicate::Not(predicate) => !self.evaluate_predicate(predicate)?,
            Predicate::Compare { left, op, right } => compare::evaluate_comparison(
                &*self.evaluate_expr(left)?,
                *op,
                &*self.evaluate_expr(right)?,
                &self.context,
            )?,
            Predicate::Exists(expr) => !evaluate_or_missing(expr)?.is_absent(),
            Predicate::Empty(expr) => match &*evaluate_or_missing(expr)? {
                Value::List(items) => items.is_empty(),
                value => value.is_absent() || value.as_str().is_some_and(|text| text.trim().is_empty()),
            },
            Predicate::Absent { variable, reason: expected_absence } => {
                match (&*self.resolve_path(&ValuePath::from_variable(variable))?, expected_absence) {
                    (Value::Absent(AbsenceReason::Failed(_)), AbsenceReason::Failed(None)) => true,
                    (Value::Absent(absence), expected_absence) => absence == expected_absence,
                    _ => false,
                }
            }
            Predicate::Code(code) => self.evaluate_code(code)? == Value::YesNo(true),
        })
    }

    fn has_predicate_result(&self, expected: bool, predicates: &'a [Predicate]) -> Result<bool, RunError> {
        for predicate in predicates {
            if self.evaluate_predicate(predicate)? == expected {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn format_path(&self, path: &ValuePath) -> Result<String, RunError> {
        let formatted = self.context.build_formatter(&self.graph.types).format_value(&*self.resolve_path(path)?);
        formatted.ok_or_else(|| {
            RunError::with_generic_message(
                format!("@{path} has no value to show in {}", self.graph.name),
                &self.context,
            )
            .with_cause(HandoffCause::MissingValue)
        })
    }

    pub fn render_template(&self, template: &TextTemplate) -> Result<String, RunError> {
        self.context.build_formatter(&self.graph.types).format_template(template, |path| self.format_path(path))
    }

    pub fn render_line(&self, say: &SayOp) -> Result<OutputLine, RunError> {
        if let Some(template_call) = &say.template_call {
            return super::time::render_template_call(template_call, self, self.graph, &self.context);
        }
        let to_placeholder = |path| {
            Ok(PhrasingPlaceholder {
                name: format!("{path}"),
                type_name: get_type_name(&*self.resolve_path(path)?),
                formatted: self.format_path(path)?,
            })
        };
        let phrasing_input = if say.is_quoted {
            None
        } else {
            let placeholders = say.template.iter_placeholders().map(to_placeholder).collect::<Result<_, RunError>>()?;
            Some(PhrasingInput { template: say.template.to_string(), placeholders })
        };
        Ok(OutputLine { text: self.render_template(&say.template)?, phrasing_input, control: None })
    }

    /// Formats a value for `judge`: in full, with secrets masked.
    pub fn format_fact(&self, path: &ValuePath) -> Result<String, RunError> {
        let value = self.resolve_path(path)?;
        Ok(match &*value {
            Value::Absent(_) => "(not known)".into(),
            Value::Record(_) | Value::List(_) => json::encode_masked(&value).to_string(),
            _ => self.format_path(path)?,
        })
    }
}

fn is_erased(value: &Value) -> bool {
    matches!(value, Value::Absent(AbsenceReason::Erased))
}

pub(super) fn get_type_name(value: &Value) -> &'static str {
    match value {
        Value::Text(_) | Value::Titled { .. } | Value::Undeclared(_) | Value::Record(_) => "text",
        Value::Number(_) => "number",
        Value::Money(_) => "money",
        Value::YesNo(_) => "yes/no",
        Value::Date(_) => "date",
        Value::Time(_) => "time",
        Value::Datetime(_) => "datetime",
        Value::Duration(_) => "duration",
        Value::Secret(_) => "secret",
        Value::File(_) => "file",
        Value::Location(_) => "location",
        Value::List(_) => "list",
        Value::Absent(_) => "nothing",
    }
}
