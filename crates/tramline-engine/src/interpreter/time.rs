//! Waits, timeouts and schedules, and how the journal prevents them from being repeated or skipped.
//!
//! A completed wait is a journal entry, like an answer, so a replay passes through it. An event or a schedule is an
//! external change, like a write, so a replay never goes back past one.

use jiff::{Timestamp, civil};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use tramline_types::{
    graph::{
        ArithmeticOp, EventWaitSpec, Expr, Graph, MessageTemplate, MessageTemplateCall, Op, QuestionTimeouts, TimeSpec,
        TimerOp,
    },
    message::{FilledTemplate, ReplyControl, ReplyOption},
    trace::{AnswerMethod, SchedulerEvent, TraceEvent},
    value::{AbsenceReason, Fields, TextTemplate, TextTemplatePart, Value, ValuePath, ValueType, json},
};

use super::{
    OutputLine, PauseState, Run, RunContext, RunContextMut, RunEffect, RunError, add_period, arithmetic,
    compute_fingerprint, evaluate::Evaluator, read::get_read_ttl,
};

/// What a paused run is waiting for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WaitCondition {
    pub until: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub event: Option<EventTopic>,
}

/// Which events satisfy a wait.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EventTopic {
    pub name: String,
    #[serde(rename = "about")]
    pub correlation_values: Vec<String>,
}

/// A run that is scheduled to start later.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScheduledRun {
    pub procedure: String,
    pub inputs: Fields,
    pub at: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
}

impl EventTopic {
    /// Builds the topic of an event that carries the record `payload`.
    pub fn new(wait_spec: &EventWaitSpec, payload: &Value) -> Self {
        let get_field = |(name, _): &(String, Expr)| match payload {
            Value::Record(record) => record.fields.get(name).map(json::to_plain_text).unwrap_or_default(),
            _ => String::new(),
        };
        Self {
            name: wait_spec.event.clone(),
            correlation_values: wait_spec.correlation_fields.iter().map(get_field).collect(),
        }
    }
}

impl Run {
    pub(super) fn execute_timer_op(
        &mut self,
        op: &Op,
        timer_op: &TimerOp,
        graph: &Graph,
        context: &mut RunContextMut,
    ) -> Result<Option<RunEffect>, RunError> {
        let run_context = context.base;
        let evaluator = Evaluator::new(&self.frame.variables, graph, &context.base);
        let wait = match timer_op {
            TimerOp::Wait(time_spec) => {
                let until = evaluate_time_spec(time_spec, &evaluator, &run_context)?;
                let dependency_hash = self.hash_dependencies(op);
                if self.journal.take_cached_answer(self.hash_location(), dependency_hash).is_some()
                    || until <= run_context.now
                {
                    self.complete_wait(dependency_hash);
                    return Ok(None);
                }
                WaitCondition { until, event: None }
            }
            TimerOp::Await(wait_spec) => {
                let correlation_values = wait_spec
                    .correlation_fields
                    .iter()
                    .map(|(_, value)| Ok(json::to_plain_text(&evaluate_required(value, &evaluator, &run_context)?)));
                let topic = EventTopic {
                    name: wait_spec.event.clone(),
                    correlation_values: correlation_values.collect::<Result<_, RunError>>()?,
                };
                let dependency_hash = compute_fingerprint(&topic.correlation_values);
                if self.journal.take_cached_answer(self.hash_location(), dependency_hash).is_some() {
                    self.bind_event_timeout(wait_spec, dependency_hash);
                    return Ok(None);
                }
                WaitCondition { until: add_period(run_context.now, wait_spec.timeout), event: Some(topic) }
            }
            TimerOp::Schedule { procedure, parameters, inputs, at, key } => {
                let scheduled_run = ScheduledRun {
                    procedure: procedure.clone(),
                    inputs: evaluator
                        .evaluate_inputs(parameters.iter().map(|(name, value_type)| (name, value_type)), inputs)?,
                    at: evaluate_time_spec(at, &evaluator, &run_context)?,
                    key: Some(render_schedule_key(key, &evaluator, &run_context)?),
                };
                return self.checkpoint_with_effect(RunEffect::Schedule(scheduled_run), &run_context);
            }
            TimerOp::Unschedule { key } => {
                let key = render_schedule_key(key, &evaluator, &run_context)?;
                return self.checkpoint_with_effect(RunEffect::Unschedule(key), &run_context);
            }
        };
        self.check_stack_failures(&run_context)?;
        let event = wait.event.as_ref().map(|topic| topic.name.clone());
        context.output.record_event(TraceEvent::Scheduler(SchedulerEvent::WaitStarted { until: wait.until, event }));
        self.pause_for_wait(wait, &run_context).map(|()| None)
    }

    fn check_stack_failures(&self, context: &RunContext) -> Result<(), RunError> {
        self.iter_frames().try_for_each(|frame| frame.check_unhandled_failures(None, context))
    }

    fn checkpoint_with_effect(
        &mut self,
        effect: RunEffect,
        context: &RunContext,
    ) -> Result<Option<RunEffect>, RunError> {
        self.check_stack_failures(context)?;
        self.advance_op();
        self.checkpoint_journal();
        Ok(Some(effect))
    }

    fn complete_wait(&mut self, dependency_hash: u64) {
        self.record_answer(dependency_hash, Value::MISSING, None);
        self.advance_op();
        self.enforce_journal_limit();
    }

    fn bind_event_timeout(&mut self, wait_spec: &EventWaitSpec, dependency_hash: u64) {
        self.frame.bind_variable(&wait_spec.target, Value::Absent(AbsenceReason::TimedOut), 0);
        self.frame
            .unhandled_failures
            .insert(wait_spec.target.clone(), format!("{} did not come in time", wait_spec.event));
        self.complete_wait(dependency_hash);
    }

    /// Whether a write at this point would depend on reads that became stale during a wait.
    pub(super) fn is_stale_after_wait(&mut self, context: &RunContext) -> bool {
        let has_waited = !self.is_checking() && std::mem::take(&mut self.journal.has_waited);
        has_waited
            && self.journal.reads.iter().any(|journal_read| {
                let graph = context.get_graph(journal_read.version.as_ref().unwrap_or(&self.version));
                graph.is_ok_and(|graph| {
                    add_period(journal_read.at, get_read_ttl(&journal_read.action, &graph, context)) <= context.now
                })
            })
    }

    pub fn get_wait_condition(&self) -> Option<&WaitCondition> {
        if let PauseState::Waiting(wait) = self.pause() { Some(wait) } else { None }
    }

    /// Returns the open question's timeouts, if it declares any.
    pub(crate) fn get_question_timeouts(&self) -> Option<QuestionTimeouts> {
        if let PauseState::Question { timeouts, .. } = *self.pause() { timeouts } else { None }
    }

    /// Returns the time that the open question was reached, if it declares timeouts.
    pub(crate) fn get_timed_question_start(&self) -> Option<Timestamp> {
        if let PauseState::Question { since, timeouts: Some(_) } = *self.pause() { Some(since) } else { None }
    }

    /// Completes the run's wait with the awaited event.
    pub(crate) fn apply_event(&mut self, data: &Json, context: &mut RunContextMut) -> Result<(), RunError> {
        let graph = self.get_current_graph(&context.base)?;
        let business = context.base.business;
        let Op::Timed(timer_op) = self.frame.location.get_op(&graph)? else {
            return Err(self.frame.location.build_location_error(&graph));
        };
        let TimerOp::Await(wait_spec) = &**timer_op else {
            return Err(self.frame.location.build_location_error(&graph));
        };
        let decode_context =
            json::DecodeContext { types: &graph.types, currency: &business.currency, zone: &business.zone };
        let value = json::decode_value(data, &ValueType::Record(wait_spec.event.clone()), &decode_context).map_err(
            |error| {
                RunError::with_generic_message(
                    format!("{} does not fit this run: its {error}", wait_spec.event),
                    &context.base,
                )
            },
        )?;
        let dependency_hash = compute_fingerprint(&value);
        self.frame.bind_variable(&wait_spec.target, value, dependency_hash);
        self.evidence = Default::default();
        self.advance_op();
        self.checkpoint_journal();
        Ok(())
    }

    /// Applies the timeout of the current wait or question. Returns false if no branch handles the timeout.
    pub(crate) fn apply_timeout(&mut self, context: &mut RunContextMut) -> Result<bool, RunError> {
        let graph = self.get_current_graph(&context.base)?;
        let op = self.frame.location.get_op(&graph)?;
        if let Some(variable) = op.get_assigned_variables().first() {
            context
                .output
                .record_event(TraceEvent::Scheduler(SchedulerEvent::TimedOut { variable: (*variable).to_owned() }));
        }
        self.journal.has_waited = true;
        self.evidence.record_pause(context.base.now);
        match (op, self.pause()) {
            (Op::Timed(timer_op), PauseState::Waiting(wait)) => match (&**timer_op, &wait.event) {
                (TimerOp::Await(wait_spec), _) if !wait_spec.handles_timeout => return Ok(false),
                (TimerOp::Await(wait_spec), Some(topic)) => {
                    self.bind_event_timeout(wait_spec, compute_fingerprint(&topic.correlation_values))
                }
                _ => self.complete_wait(self.hash_dependencies(op)),
            },
            (Op::Ask(_), PauseState::Question { .. }) => {
                self.bind_answer(Value::Absent(AbsenceReason::TimedOut), AnswerMethod::Code, &graph, context)?;
            }
            _ => return Err(self.frame.location.build_location_error(&graph)),
        }
        Ok(true)
    }
}

fn evaluate_required(expr: &Expr, evaluator: &Evaluator, context: &RunContext) -> Result<Value, RunError> {
    let value = Some(evaluator.evaluate_expr(expr)?.into_owned()).filter(|value| !value.is_absent());
    value.ok_or_else(|| RunError::with_generic_message("a wait or a schedule was given a missing value", context))
}

/// A key must be the same in every language, so its values are not formatted for the customer's locale.
fn render_schedule_key(key: &TextTemplate, evaluator: &Evaluator, context: &RunContext) -> Result<String, RunError> {
    let render_part = |part: &TextTemplatePart| match part {
        TextTemplatePart::Text(text) => Ok(text.clone()),
        TextTemplatePart::Placeholder(path) => {
            evaluate_required(&Expr::Path(path.clone()), evaluator, context).map(|value| json::to_plain_text(&value))
        }
    };
    key.0.iter().map(render_part).collect()
}

fn evaluate_time_spec(
    time_spec: &TimeSpec,
    evaluator: &Evaluator,
    context: &RunContext,
) -> Result<Timestamp, RunError> {
    let zone = &context.business.zone;
    let evaluate_expr = |expr| evaluate_required(expr, evaluator, context);
    let combine_date_time = |day: civil::Date, time| zone.to_timestamp(day.to_datetime(time)).ok();
    let as_timestamp = |value| if let Value::Datetime(at) = value { Some(at) } else { None };
    let timestamp = match time_spec {
        TimeSpec::After(duration) => as_timestamp(arithmetic::apply_operator(
            Value::Datetime(context.now),
            ArithmeticOp::Plus,
            &evaluate_expr(duration)?,
            context,
        )?),
        TimeSpec::At(at) => as_timestamp(evaluate_expr(at)?),
        TimeSpec::On { day, time } => match (day.as_ref().map(evaluate_expr).transpose()?, evaluate_expr(time)?) {
            (Some(Value::Date(day)), Value::Time(time)) => combine_date_time(day, time),
            (Some(Value::Datetime(day)), Value::Time(time)) => combine_date_time(zone.to_datetime(day).date(), time),
            (None, Value::Time(time)) => {
                let today = zone.to_datetime(context.now).date();
                combine_date_time(today, time)
                    .filter(|at| *at > context.now)
                    .or_else(|| combine_date_time(today.tomorrow().ok()?, time))
            }
            _ => None,
        },
    };
    timestamp.ok_or_else(|| {
        RunError::with_generic_message("a wait or a schedule was given a time that no calendar has", context)
    })
}

pub(super) fn render_template_call(
    call: &MessageTemplateCall,
    evaluator: &Evaluator,
    graph: &Graph,
    context: &RunContext,
) -> Result<OutputLine, RunError> {
    let inputs = evaluator
        .evaluate_inputs(call.template.inputs.iter().map(|(name, value_type)| (name, value_type)), &call.inputs)?;
    let input_evaluator = Evaluator::from_inputs(&inputs, graph, context);
    fill_message_template(&call.template, |path| {
        input_evaluator.render_template(&TextTemplate(vec![TextTemplatePart::Placeholder(path.clone())]))
    })
}

/// WhatsApp numbers a template's values by first occurrence, and rejects a value that is blank or contains line breaks.
pub fn fill_message_template<E>(
    definition: &MessageTemplate,
    mut format_path: impl FnMut(&ValuePath) -> Result<String, E>,
) -> Result<OutputLine, E> {
    let mut text = String::new();
    let mut values: Vec<(&ValuePath, String)> = Vec::new();
    for part in &definition.text.0 {
        match part {
            TextTemplatePart::Text(literal) => text += literal,
            TextTemplatePart::Placeholder(path) => {
                let formatted = format_path(path)?.split_whitespace().collect::<Vec<_>>().join(" ");
                let formatted = if formatted.is_empty() { "–".to_owned() } else { formatted };
                text += &formatted;
                if values.iter().all(|(seen_path, _)| *seen_path != path) {
                    values.push((path, formatted));
                }
            }
        }
    }
    let to_button = |title: &String| ReplyOption { id: title.clone(), title: title.clone(), detail: None };
    let template = FilledTemplate {
        name: definition.name.clone(),
        language: definition.language.clone(),
        values: values.into_iter().map(|(_, formatted)| formatted).collect(),
        buttons: definition.buttons.iter().map(to_button).collect(),
    };
    Ok(OutputLine { text, control: Some(ReplyControl::Template(template)), ..OutputLine::default() })
}
