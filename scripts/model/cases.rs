//! Converts labeled rows to model requests: public utterances for `dispatch` and `intake`, and the project's own for
//! `judge` and `say`.

use std::{collections::BTreeSet, error::Error, fs, path::Path};

use jiff::civil;
use serde_json::Value as Json;
use tramline_types::{
    model_call::{DispatchRequest, IntakeRequest, IntakeTarget, JudgeRequest, SayRequest},
    value::ValueType,
};

pub enum ModelEvalRequest {
    Dispatch(DispatchRequest),
    Judge(JudgeRequest),
    Intake(IntakeRequest),
    Say(SayRequest),
}

pub struct ModelEvalCase {
    pub set: String,
    pub text: String,
    pub request: ModelEvalRequest,
    /// The correct answers. If empty, only an abstention is correct.
    pub accepted: Vec<String>,
}

/// Returns every fifth row if `is_practice` is true, and otherwise the remaining rows, which are for measurement.
fn parse_rows(lines: &str, is_practice: bool) -> Result<Vec<Json>, Box<dyn Error>> {
    let selected_lines = lines.lines().enumerate().filter(|(index, _)| (index % 5 == 0) == is_practice);
    Ok(selected_lines.map(|(_, line)| serde_json::from_str(line)).collect::<Result<_, _>>()?)
}

fn to_text(json: &Json) -> String {
    match json {
        Json::String(text) => text.clone(),
        other => other.to_string(),
    }
}

fn to_text_list(json: &Json) -> Vec<String> {
    json.as_array().into_iter().flatten().map(to_text).collect()
}

fn filter_rows<'a>(
    rows: &'a [Json],
    field: &'a str,
    value: &'a str,
    max_rows: usize,
) -> impl Iterator<Item = &'a Json> {
    rows.iter().filter(move |row| row[field] == value).take(max_rows)
}

fn build_case(set: &str, row: &Json, request: ModelEvalRequest, accepted: &[&str]) -> ModelEvalCase {
    let accepted = accepted.iter().map(|answer| answer.to_string()).collect();
    ModelEvalCase { set: set.into(), text: to_text(&row["reply"]), request, accepted }
}

fn build_intake_request(row: &Json, expected: IntakeTarget) -> ModelEvalRequest {
    let question = row["question"].as_str().unwrap_or("Shall I go ahead?").into();
    let sent_at = civil::date(2019, 3, 1).at(9, 0, 0, 0);
    ModelEvalRequest::Intake(IntakeRequest {
        question,
        reply: to_text(&row["reply"]),
        expected,
        is_volunteered: false,
        sent_at,
    })
}

pub fn load_cases(directory: &Path, max_rows: usize, is_practice: bool) -> Result<Vec<ModelEvalCase>, Box<dyn Error>> {
    let read_rows = |name: &str| {
        let path = directory.join(format!("{name}.jsonl"));
        parse_rows(&fs::read_to_string(&path).map_err(|error| format!("{}: {error}", path.display()))?, is_practice)
    };
    let confirmations = read_rows("confirm_sgd")?;
    let controls = read_rows("control_clinc150")?;
    let mut cases = build_yes_no_cases(&confirmations, &controls, max_rows);
    cases.extend(build_slot_cases(&read_rows("slot_sgd")?, max_rows));
    cases.extend(build_change_cases(&confirmations, max_rows));
    cases.extend(build_request_cases(&read_rows("dispatch_clinc150")?, max_rows));
    cases.extend(parse_rows(include_str!("judge.jsonl"), is_practice)?.iter().map(build_judge_case));
    cases.extend(parse_rows(include_str!("say.jsonl"), is_practice)?.iter().map(build_say_case));
    Ok(cases)
}

fn build_yes_no_cases(confirmations: &[Json], controls: &[Json], max_rows: usize) -> Vec<ModelEvalCase> {
    let kinds: [(_, _, _, &[&str]); 5] = [
        (confirmations, "affirm", "a yes", &["yes"]),
        (confirmations, "offer_accept", "a yes", &["yes"]),
        (confirmations, "negate_with_correction", "not a yes", &["no"]),
        (confirmations, "offer_decline", "not a yes", &["no"]),
        (controls, "maybe", "not a yes", &[]),
    ];
    let mut cases = Vec::new();
    for (rows, kind, set, accepted) in kinds {
        for row in filter_rows(rows, "kind", kind, max_rows) {
            let request = build_intake_request(row, IntakeTarget::Value(ValueType::YesNo));
            cases.push(build_case(&format!("intake, yes/no: {set}"), row, request, accepted));
        }
    }
    cases
}

fn build_slot_cases(rows: &[Json], max_rows: usize) -> Vec<ModelEvalCase> {
    let mut cases = Vec::new();
    for value_type in [ValueType::Date, ValueType::Time, ValueType::Number, ValueType::Text] {
        for row in filter_rows(rows, "type", &value_type.to_string(), max_rows) {
            let request = build_intake_request(row, IntakeTarget::Value(value_type.clone()));
            cases.push(build_case(&format!("intake, {value_type}"), row, request, &[&to_text(&row["expected"])]));
        }
    }
    for row in filter_rows(rows, "type", "enum", max_rows) {
        let titles = to_text_list(&row["options"]);
        let indexes = Vec::from_iter(titles.iter().position(|title| row["expected"] == *title));
        let request = build_intake_request(row, IntakeTarget::Pick { titles, is_multi_select: false });
        cases.push(build_case("intake, pick", row, request, &[&format!("Picks({indexes:?})")]));
    }
    cases
}

/// A correction to a value that is not among the earlier answers can only be classified as an answer, meaning a no.
fn build_change_cases(rows: &[Json], max_rows: usize) -> Vec<ModelEvalCase> {
    let build_change_case = |row: &Json| {
        let proposed = row["proposed"].as_object().into_iter().flatten();
        let answers: Vec<_> = proposed.map(|(name, value)| (name.clone(), to_text(value))).collect();
        let is_corrected = answers.iter().any(|(name, _)| !row["expected"]["corrections"][name].is_null());
        let (set, accepted): (_, &[&str]) = match row["kind"].as_str() {
            Some("affirm") => ("a yes", &["answer"]),
            _ if is_corrected => ("a correction", &["change"]),
            _ => ("a correction", &["change", "answer"]),
        };
        let message = to_text(&row["reply"]);
        let question = Some(to_text(&row["question"]));
        let request = ModelEvalRequest::Dispatch(DispatchRequest { message, question, answers, procedures: vec![] });
        build_case(&format!("dispatch, confirmation: {set}"), row, request, accepted)
    };
    ["affirm", "negate_with_correction"]
        .into_iter()
        .flat_map(|kind| filter_rows(rows, "kind", kind, max_rows))
        .map(build_change_case)
        .collect()
}

/// The shortlist is ten intents of one domain, each described only by its name.
fn build_request_cases(rows: &[Json], max_rows: usize) -> Vec<ModelEvalCase> {
    let mut cases = Vec::new();
    let mut out_of_scope_rows = rows.iter().filter(|row| row["expected"].is_null());
    for domain in ["banking", "travel", "credit_cards"] {
        let names: BTreeSet<_> =
            filter_rows(rows, "kind", domain, rows.len()).map(|row| to_text(&row["expected"])).collect();
        let procedures: Vec<_> = names.iter().take(10).map(|name| (name.clone(), name.replace('_', " "))).collect();
        let build_request = |row: &Json| {
            ModelEvalRequest::Dispatch(DispatchRequest {
                message: to_text(&row["reply"]),
                procedures: procedures.clone(),
                ..DispatchRequest::default()
            })
        };
        let listed_rows = rows.iter().filter(|row| procedures.iter().any(|(name, _)| row["expected"] == *name));
        for row in listed_rows.take(max_rows) {
            cases.push(build_case("dispatch, request: listed", row, build_request(row), &[&to_text(&row["expected"])]));
        }
        for row in out_of_scope_rows.by_ref().take(max_rows.div_ceil(3)) {
            cases.push(build_case(
                "dispatch, request: out of scope",
                row,
                build_request(row),
                &["OutOfScope", "Chitchat"],
            ));
        }
    }
    cases
}

fn build_judge_case(row: &Json) -> ModelEvalCase {
    let request = JudgeRequest {
        sentences: to_text_list(&row["sentences"]),
        facts: vec![("reason".into(), to_text(&row["reply"]))],
        messages: vec![],
    };
    let (set, accepted) = match &row["expected"] {
        Json::Number(index) => ("judge: one holds", vec![format!("Holds({index})")]),
        label if label == "none" => ("judge: none holds", vec!["NoneHolds".into()]),
        _ => ("judge: too little to tell", vec![]),
    };
    ModelEvalCase { accepted, ..build_case(set, row, ModelEvalRequest::Judge(request), &[]) }
}

fn build_say_case(row: &Json) -> ModelEvalCase {
    let variables = row["variables"].as_object().into_iter().flatten();
    let request = SayRequest {
        text: to_text(&row["text"]),
        variables: variables.map(|(name, type_name)| (name.clone(), to_text(type_name))).collect(),
        voice: "Warm, plain and brief.".into(),
        language: to_text(&row["language"]),
    };
    ModelEvalCase {
        set: "say".into(),
        text: request.text.clone(),
        request: ModelEvalRequest::Say(request),
        accepted: vec!["passed".into()],
    }
}
