//! Parses model stubs.

use tramline_compiler::suggest_name;
use tramline_types::model_call::DispatchCommand;

use super::{
    CaseParseError, CaseParseResult, CaseScope,
    inputs::unquote_text,
    names::{is_none, parse_list, parse_variant, split_first_word},
};
use crate::{
    case::{JudgeStub, ModelStub},
    literal::{self, CaseLiteral, normalize_text},
    replay::recording::list_sentences,
};

pub fn parse_dispatch(scope: &CaseScope, text: &str) -> CaseParseResult<ModelStub> {
    let resolve_procedure_name =
        |name: &str| scope.resolve_procedure(name).map(|procedure| procedure.graph.name.clone());
    let parse_command = |text: &str| match split_first_word(text) {
        (word, name) if word == "start" => resolve_procedure_name(name).map(DispatchCommand::Start),
        (word, names) if word == "either" => normalize_text(names)
            .split(" or ")
            .map(resolve_procedure_name)
            .collect::<CaseParseResult<_>>()
            .map(DispatchCommand::Ambiguous),
        (word, name) if word == "change" => scope.resolve_question_variable(name).map(DispatchCommand::Change),
        _ => parse_variant(text, "command"),
    };
    let commands = if normalize_text(text) == "unknown" { Vec::new() } else { parse_list(text, parse_command)? };
    Ok(ModelStub::Dispatch(commands))
}

pub fn parse_intake(_: &CaseScope, text: &str) -> CaseParseResult<ModelStub> {
    let is_empty = is_none(text) || normalize_text(text) == "unknown";
    Ok(ModelStub::Intake(if is_empty { CaseLiteral::Nothing } else { literal::parse_value(text)? }))
}

pub fn parse_judge(scope: &CaseScope, text: &str) -> CaseParseResult<ModelStub> {
    Ok(ModelStub::Judge(match &*normalize_text(&unquote_text(text)) {
        "yes" => JudgeStub::Holds(String::new()),
        "no" | "none" => JudgeStub::NoneHolds,
        "unknown" => JudgeStub::Unknown,
        query => {
            let sentences: Vec<String> = scope.iter_nodes().flat_map(list_sentences).collect();
            if !sentences.iter().any(|sentence| normalize_text(sentence).contains(query)) {
                let candidates = ["yes", "no", "unknown"].into_iter().chain(sentences.iter().map(String::as_str));
                return Err(CaseParseError::new(
                    format!("no judged test has the words `{query}`"),
                    suggest_name(query, "", candidates, ""),
                ));
            }
            JudgeStub::Holds(query.to_owned())
        }
    }))
}
