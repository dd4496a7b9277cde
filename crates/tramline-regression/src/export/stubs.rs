//! Writes the action and model stubs that reproduce a recorded turn.

use std::collections::BTreeMap;

use serde_json::Value as Json;
use tramline_types::{
    model_call::{JudgeResult, ModelCallKind},
    trace::{ActionCallTrace, ActionOutcomeTrace, TraceEvent, TurnTrace},
};

use super::CaseWriter;
use crate::{
    literal::{CaseLiteral, format_fields},
    stubs::format_commands,
};

impl CaseWriter<'_> {
    pub(super) fn write_stubs(&mut self, turn: &TurnTrace) {
        let mut calls: BTreeMap<&str, Vec<&ActionCallTrace>> = BTreeMap::new();
        for event in &turn.events {
            if let TraceEvent::Read(call) | TraceEvent::Wrote(call) = event {
                calls.entry(&call.action).or_default().push(call);
            }
        }
        for (action, calls) in calls {
            let has_same_outcome = calls.iter().all(|call| call.outcome == calls[0].outcome);
            let mut lines: Vec<String> = calls.iter().map(|call| self.format_stub(call, has_same_outcome)).collect();
            lines.dedup();
            if self.last_stubs.insert(action.to_owned(), lines.clone()).as_ref() != Some(&lines) {
                self.lines.extend(lines);
            }
        }
    }

    fn format_stub(&mut self, call: &ActionCallTrace, matches_any_input: bool) -> String {
        let anonymize_input = |(name, json): (&String, &Json)| {
            let text = if json.is_number() { json.to_string() } else { json.as_str()?.to_owned() };
            Some((name.clone(), CaseLiteral::from(&Json::from(self.anonymizer.anonymize_message(&text)))))
        };
        let inputs: Vec<_> =
            if matches_any_input { Vec::new() } else { call.payload.iter().filter_map(anonymize_input).collect() };
        let inputs = if inputs.is_empty() { String::new() } else { format!(" for {}", format_fields(&inputs)) };
        let behavior = match (&call.outcome, self.decode_result(call)) {
            (_, Some((value, value_type))) => match self.anonymize_to_literal(&call.action, &value, &value_type) {
                CaseLiteral::List(rows) if matches!(rows.first(), Some(CaseLiteral::Record(_))) => {
                    format!("returns{}", format_table(&rows))
                }
                result => format!("returns {result}"),
            },
            (ActionOutcomeTrace::Done(Json::Null), _) => "succeeds".into(),
            // The catalog has changed, so the personal values in the result cannot be identified.
            (ActionOutcomeTrace::Done(_), _) => "returns".into(),
            (ActionOutcomeTrace::Failed { error: Some(error), .. }, _) => format!("fails with {error}"),
            (ActionOutcomeTrace::Failed { .. }, _) => "is down".into(),
            (ActionOutcomeTrace::Unknown { .. }, _) => "goes unanswered".into(),
        };
        format!("Given: {}{inputs} {behavior}", call.action)
    }

    pub(super) fn format_model_stub(&mut self, turn: &TurnTrace, index: usize) -> Option<String> {
        let TraceEvent::Model { call, answer, .. } = turn.events.get(index)? else { return None };
        let next_event = turn.events.iter().skip(index).find(|event| !matches!(event, TraceEvent::Model { .. }));
        Some(match (call, next_event) {
            (ModelCallKind::Say, _) => return None,
            (ModelCallKind::Dispatch, _) => {
                format!("  dispatch: {}", format_commands(&serde_json::from_value::<Vec<_>>(answer.clone()).ok()?))
            }
            (ModelCallKind::Intake, Some(TraceEvent::Answered { variable, value, .. })) if !answer.is_null() => {
                format!("  intake: {}", self.anonymize_answer(variable, value).unwrap_or(CaseLiteral::Nothing))
            }
            (ModelCallKind::Intake, _) => "  intake: none".into(),
            (ModelCallKind::Judge, _) => match (serde_json::from_value(answer.clone()).ok()?, next_event) {
                (JudgeResult::Holds(_), Some(TraceEvent::Arm { label: Some(label), .. })) => {
                    format!("  judge: {label}")
                }
                (JudgeResult::NoneHolds, _) => "  judge: no".into(),
                _ => "  judge: unknown".into(),
            },
        })
    }
}

fn format_table(records: &[CaseLiteral]) -> String {
    let format_row = |record: &CaseLiteral, format_cell: fn(&(String, CaseLiteral)) -> String| match record {
        CaseLiteral::Record(fields) => {
            format!("\n  | {} |", fields.iter().map(format_cell).collect::<Vec<_>>().join(" | "))
        }
        _ => String::new(),
    };
    let header = records.iter().take(1).map(|first| format_row(first, |(name, _)| name.clone()));
    header.chain(records.iter().map(|record| format_row(record, |(_, value)| value.to_string()))).collect()
}
