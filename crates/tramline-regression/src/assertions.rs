//! Checks a turn's trace against the case's expectations.

use serde_json::Value as Json;
use tramline_compiler::CompileOutput;
use tramline_types::{
    model_call::ModelCallKind,
    trace::{ActionCallTrace, AnswerMethod, AwaitedInput, SchedulerEvent, TraceEvent, TurnEndState, TurnTrace},
};

use super::{
    case::{CaseTurn, Expectation, ExpectedCall, ExpectedEnding, ExpectedSchedule, ExpectedWait, LiteralFields},
    literal::{CaseLiteral, DateContext, find_field, format_fields, normalize_text},
    path::{self, StepRef, StepVisit},
    report::{AssertionFailure, format_variant},
    stubs::UNQUOTED_MARKER,
};

pub struct TurnAsserter<'a> {
    pub turn: &'a TurnTrace,
    pub compiled: &'a CompileOutput,
    pub date_context: &'a DateContext,
}

/// A failed expectation, in case-file syntax.
struct Mismatch {
    keyword: &'static str,
    expected: String,
    actual: String,
}

/// Collects an expression over the bindings of `pattern` for each trace event that matches it.
macro_rules! collect_events {
    ($asserter:expr, $pattern:pat $(if $guard:expr)? => $output:expr) => {
        ($asserter.turn.events.iter())
            .filter_map(|event| match event {
                $pattern $(if $guard)? => Some($output),
                _ => None,
            })
            .collect::<Vec<_>>()
    };
}

impl TurnAsserter<'_> {
    pub fn check_turn(&self, case_turn: &CaseTurn) -> Vec<AssertionFailure> {
        let mut failures: Vec<AssertionFailure> = case_turn
            .expectations
            .iter()
            .filter_map(|expectation| self.check_expectation(expectation.line, &expectation.value))
            .collect();
        // Writes and delivery errors fail a turn that does not list them.
        if !case_turn.has_expectation(|expectation| matches!(expectation, Expectation::Writes(_)))
            && let Some(failure) = self.check_expectation(case_turn.line, &Expectation::Writes(Vec::new()))
        {
            failures.push(AssertionFailure { message: "this turn lists no write".into(), ..failure });
        }
        if !case_turn.should_drop_replies
            && !case_turn.has_expectation(|expectation| matches!(expectation, Expectation::Undelivered(_)))
        {
            failures.extend(self.check_expectation(case_turn.line, &Expectation::Undelivered(None)));
        }
        failures
    }

    fn check_expectation(&self, line: usize, expectation: &Expectation) -> Option<AssertionFailure> {
        let Mismatch { keyword, expected, actual } = self.find_mismatch(expectation)?;
        let mut failure = AssertionFailure::new(line, format!("`{keyword}:` does not hold"));
        match expectation {
            Expectation::Path(visits) => {
                let actual_visits = path::collect_visits(&self.turn.events, self.compiled);
                failure.set_paths(
                    &path::list_path_points(visits, self.compiled),
                    &path::list_path_points(&actual_visits, self.compiled),
                );
            }
            Expectation::Says(expected_text) if contains_normalized(&actual, expected_text) => {
                failure.message = "a model may reword unquoted text: check only its values, or quote it".into();
            }
            _ => {}
        }
        Some(AssertionFailure { expected: Some(expected), actual: Some(actual), ..failure })
    }

    fn find_mismatch(&self, expectation: &Expectation) -> Option<Mismatch> {
        match expectation {
            Expectation::Path(visits) => self.check_path(visits),
            Expectation::Starts(names) => compare_normalized(
                "starts",
                format_list(names),
                format_list(collect_events!(self, TraceEvent::Started { procedure, .. } => procedure)),
            ),
            Expectation::Answers(answers) => self.check_answers(answers),
            Expectation::Reads(calls) => {
                self.check_calls("reads", calls, &collect_events!(self, TraceEvent::Read(call) => call))
            }
            Expectation::Writes(calls) => {
                self.check_calls("writes", calls, &collect_events!(self, TraceEvent::Wrote(call) => call))
            }
            Expectation::Repairs(repairs) => {
                let actual_repairs = collect_events!(self, TraceEvent::Repair(repair) => format_variant(repair));
                compare_normalized(
                    "repairs",
                    format_list(repairs.iter().map(format_variant)),
                    format_list(actual_repairs),
                )
            }
            Expectation::Options(titles) => {
                let actual_titles =
                    self.turn.replies.iter().flat_map(|reply| reply.get_options()).map(|option| &option.title);
                compare_normalized("options", format_list(titles), format_list(actual_titles))
            }
            Expectation::Says(expected_text) => {
                if contains_normalized(&self.join_replies(), expected_text) {
                    return None;
                }
                Some(Mismatch { keyword: "says", expected: expected_text.clone(), actual: self.format_replies() })
            }
            Expectation::NeverSays(forbidden_text) => {
                if !contains_normalized(&self.join_replies().replace(UNQUOTED_MARKER, ""), forbidden_text) {
                    return None;
                }
                let expected = format!("anything but {forbidden_text}");
                Some(Mismatch { keyword: "never says", expected, actual: self.format_replies() })
            }
            Expectation::Replies(count) => {
                compare_normalized("replies", count.to_string(), self.turn.replies.len().to_string())
            }
            Expectation::Calls(count) => {
                let actual_calls = collect_events!(
                    self,
                    TraceEvent::Model { call, .. } if *call != ModelCallKind::Say => format_variant(call)
                );
                if actual_calls.len() == *count {
                    return None;
                }
                Some(Mismatch { keyword: "calls", expected: count.to_string(), actual: format_list(actual_calls) })
            }
            Expectation::HandsOff(expected_text) => {
                let reasons = collect_events!(self, TraceEvent::HandedOff { reason } => reason);
                if reasons.iter().any(|reason| contains_normalized(reason, expected_text)) {
                    return None;
                }
                Some(Mismatch { keyword: "hands off", expected: expected_text.clone(), actual: format_list(reasons) })
            }
            Expectation::Ends(endings) => self.check_endings(endings),
            Expectation::Templates(names) => {
                let actual_names = self.turn.replies.iter().filter_map(|reply| Some(&reply.get_template()?.name));
                compare_normalized("templates", format_list(names), format_list(actual_names))
            }
            Expectation::Schedules(scheduled_runs) => self.check_schedules(scheduled_runs),
            Expectation::Unschedules(keys) => compare_normalized(
                "unschedules",
                format_list(keys),
                format_list(collect_events!(self, TraceEvent::Scheduler(SchedulerEvent::Unscheduled { key }) => key)),
            ),
            Expectation::Undelivered(expected_text) => {
                let reasons = collect_events!(self, TraceEvent::Undelivered { reason } => reason);
                let is_match = match expected_text {
                    Some(text) => reasons.iter().any(|reason| contains_normalized(reason, text)),
                    None => reasons.is_empty(),
                };
                if is_match {
                    return None;
                }
                Some(Mismatch {
                    keyword: "undelivered",
                    expected: format_list(expected_text),
                    actual: format_list(reasons),
                })
            }
            Expectation::Waits(wait) => check_wait(wait, self.turn.end_state.as_ref().unwrap_or(&TurnEndState::Idle)),
        }
    }

    fn join_replies(&self) -> String {
        self.turn.replies.iter().map(|reply| reply.to_plain_text()).collect::<Vec<_>>().join("\n")
    }

    fn format_replies(&self) -> String {
        let text = self.join_replies().replace(UNQUOTED_MARKER, "");
        if text.is_empty() { "nothing".into() } else { text }
    }

    fn check_path(&self, expected: &[StepVisit]) -> Option<Mismatch> {
        let actual = path::collect_visits(&self.turn.events, self.compiled);
        if expected == actual {
            return None;
        }
        Some(Mismatch {
            keyword: "path",
            expected: path::format_path(expected, self.compiled),
            actual: path::format_path(&actual, self.compiled),
        })
    }

    fn check_endings(&self, expected: &[ExpectedEnding]) -> Option<Mismatch> {
        let actual = collect_events!(self, TraceEvent::Ended { procedure, end_reason } => (procedure, end_reason));
        let is_match = is_pairwise_match(expected, &actual, |ending, &(procedure, reason)| {
            ending.reason == *reason && ending.procedure.as_ref().is_none_or(|name| name == procedure)
        });
        if is_match {
            return None;
        }
        let format_ending = |name: &str, reason| format!("{name} {}", format_variant(reason)).trim_start().to_owned();
        let expected = expected
            .iter()
            .map(|ending| format_ending(ending.procedure.as_deref().unwrap_or_default(), &ending.reason));
        let actual = actual.iter().map(|(procedure, reason)| format_ending(procedure, reason));
        Some(Mismatch { keyword: "ends", expected: format_list(expected), actual: format_list(actual) })
    }

    fn check_schedules(&self, expected: &[ExpectedSchedule]) -> Option<Mismatch> {
        let actual = collect_events!(
            self,
            TraceEvent::Scheduler(SchedulerEvent::Scheduled { procedure, key: Some(key), at }) => (procedure, *at, key)
        );
        let is_match = is_pairwise_match(expected, &actual, |schedule, &(procedure, at, key)| {
            let is_time_match =
                CaseLiteral::Bare(schedule.time.clone()).matches(&at.to_string().into(), self.date_context);
            schedule.procedure == *procedure && schedule.key == *key && is_time_match
        });
        if is_match {
            return None;
        }
        let expected =
            expected.iter().map(|ExpectedSchedule { procedure, time, key }| format!("{procedure} at {time} as {key}"));
        let actual = actual.iter().map(|(procedure, at, key)| {
            format!("{procedure} at {} as {key}", self.date_context.zone.to_datetime(*at).strftime("%Y-%m-%d %H:%M:%S"))
        });
        Some(Mismatch { keyword: "schedules", expected: format_list(expected), actual: format_list(actual) })
    }

    /// Ignores cached answers, which are reused when the run is replayed and are not new.
    fn check_answers(&self, expected: &LiteralFields) -> Option<Mismatch> {
        let actual = collect_events!(
            self,
            TraceEvent::Answered { variable, value, method } if *method != AnswerMethod::Cached => (variable, value)
        );
        let is_match = is_pairwise_match(expected, &actual, |(name, value), (actual_name, actual_value)| {
            name == *actual_name && value.matches(actual_value, self.date_context)
        });
        if is_match {
            return None;
        }
        let format_answers =
            |fields: &LiteralFields| format_list(fields.iter().map(|(name, value)| format!("@{name}: {value}")));
        let actual = format_answers(&to_literal_fields(actual));
        Some(Mismatch { keyword: "answers", expected: format_answers(expected), actual })
    }

    /// The expected payload must be complete for a write, and may be partial for a read.
    fn check_calls(
        &self,
        keyword: &'static str,
        expected: &[ExpectedCall],
        actual: &[&ActionCallTrace],
    ) -> Option<Mismatch> {
        let is_match = is_pairwise_match(expected, actual, |call, actual_call| {
            let is_field_match = |(name, value): &(String, CaseLiteral)| {
                find_field(&actual_call.payload, name)
                    .is_some_and(|actual_value| value.matches(actual_value, self.date_context))
            };
            let is_complete = || {
                actual_call.payload.keys().all(|actual_name| call.payload.iter().any(|(name, _)| name == actual_name))
            };
            call.action == actual_call.action
                && call.payload.iter().all(is_field_match)
                && (actual_call.key.is_none() || is_complete())
        });
        if is_match {
            return None;
        }
        let format_call = |action: &str, payload: &LiteralFields| {
            if payload.is_empty() { action.to_owned() } else { format!("{action} with {}", format_fields(payload)) }
        };
        let expected = format_list(expected.iter().map(|call| format_call(&call.action, &call.payload)));
        let actual =
            format_list(actual.iter().map(|call| format_call(&call.action, &to_literal_fields(&call.payload))));
        Some(Mismatch { keyword, expected, actual })
    }
}

fn check_wait(expected: &ExpectedWait, end_state: &TurnEndState) -> Option<Mismatch> {
    let actual = match end_state {
        TurnEndState::Idle => ExpectedWait::Nothing,
        TurnEndState::HandedOff => ExpectedWait::Person,
        TurnEndState::Waiting { procedure, step, awaited } => {
            ExpectedWait::Customer { awaited: awaited.clone(), location: Some(StepRef::new(procedure, *step)) }
        }
    };
    let format_wait = |wait: &ExpectedWait| match wait {
        ExpectedWait::Nothing => "nothing".to_owned(),
        ExpectedWait::Person => "person".to_owned(),
        ExpectedWait::Customer { awaited, location } => {
            let awaited = match awaited {
                AwaitedInput::Answer(name) => format!("@{name}"),
                AwaitedInput::Event(name) => name.clone(),
                awaited => format_variant(awaited),
            };
            match location {
                Some(StepRef { procedure, step }) => format!("{awaited} at {procedure} {step}"),
                None => awaited,
            }
        }
    };
    match (expected, &actual) {
        (ExpectedWait::Customer { awaited, location: None }, ExpectedWait::Customer { awaited: actual_input, .. })
            if awaited == actual_input =>
        {
            None
        }
        _ => compare_normalized("waits", format_wait(expected), format_wait(&actual)),
    }
}

fn to_literal_fields<'j>(fields: impl IntoIterator<Item = (&'j String, &'j Json)>) -> LiteralFields {
    fields.into_iter().map(|(name, value)| (name.clone(), value.into())).collect()
}

fn is_pairwise_match<A, B>(expected: &[A], actual: &[B], predicate: impl Fn(&A, &B) -> bool) -> bool {
    expected.len() == actual.len()
        && expected.iter().zip(actual).all(|(expected_item, actual_item)| predicate(expected_item, actual_item))
}

fn compare_normalized(keyword: &'static str, expected: String, actual: String) -> Option<Mismatch> {
    (normalize_text(&expected) != normalize_text(&actual)).then_some(Mismatch { keyword, expected, actual })
}

fn contains_normalized(text: &str, substring: &str) -> bool {
    normalize_text(text).contains(&normalize_text(substring))
}

fn format_list(items: impl IntoIterator<Item = impl ToString>) -> String {
    let items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    if items.is_empty() { "none".into() } else { items.join(", ") }
}
