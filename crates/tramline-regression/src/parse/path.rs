//! Parses `path: refund 1-4, 5 (otherwise if), identify 1`.

use tramline_compiler::CompiledProcedure;
use tramline_types::graph::Node;

use super::{
    CaseParseError, CaseParseResult, CaseScope,
    names::{is_none, resolve_name, split_first_word},
};
use crate::{
    case::Expectation,
    literal::normalize_text,
    path::{self, StepVisit},
};

pub fn parse_path(scope: &mut CaseScope, text: &str) -> CaseParseResult<Expectation> {
    let mut visits: Vec<StepVisit> = Vec::new();
    let items = if is_none(text) { Vec::new() } else { split_items(text)? };
    for PathItem { steps, arms } in items {
        let (procedure, numbers) = parse_steps(scope, &steps)?;
        let last = numbers.last().copied().unwrap_or_default();
        let arms =
            arms.iter().map(|arm_text| resolve_arm(procedure, last, arm_text)).collect::<CaseParseResult<Vec<_>>>()?;
        let build_visit = |step| {
            let arms = if step == last { arms.clone() } else { Vec::new() };
            StepVisit { procedure: procedure.graph.name.clone(), step, arm_indexes: arms }
        };
        visits.extend(numbers.into_iter().map(build_visit));
    }
    Ok(Expectation::Path(visits))
}

/// One comma-separated item of a path.
#[derive(Default)]
struct PathItem {
    /// The text before any parentheses.
    steps: String,
    /// The text inside each pair of parentheses.
    arms: Vec<String>,
}

/// Splits `text` on top-level commas.
fn split_items(text: &str) -> CaseParseResult<Vec<PathItem>> {
    let mut items = Vec::new();
    let mut item = PathItem::default();
    let mut depth = 0_usize;
    for character in text.chars().chain([',']) {
        match (character, depth) {
            (',', 0) => items.push(std::mem::take(&mut item)),
            ('(', 0) => item.arms.push(String::new()),
            (')', 1) | (' ', 0) if !item.arms.is_empty() => {}
            (_, 0) if !item.arms.is_empty() => {
                return Err(CaseParseError::new("a comma is missing after `)`", "Write `2 (if), 3`."));
            }
            (_, 0) => item.steps.push(character),
            _ => {
                if let Some(arm_text) = item.arms.last_mut() {
                    arm_text.push(character);
                }
            }
        }
        match character {
            '(' => depth += 1,
            ')' => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    items.retain(|item| !item.steps.trim().is_empty() || !item.arms.is_empty());
    if depth == 0 { Ok(items) } else { Err(CaseParseError::new("a `)` is missing", "Write an arm as in `2 (if)`.")) }
}

/// Parses a step number, range or step name, prefixed by its procedure unless that is `scope.current_procedure`.
pub fn parse_steps<'a>(scope: &mut CaseScope<'a>, text: &str) -> CaseParseResult<(&'a CompiledProcedure, Vec<u32>)> {
    let text = normalize_text(text);
    let current_procedure = scope.current_procedure.as_deref().and_then(|name| scope.resolve_procedure(name).ok());
    let current_match = current_procedure.map(|procedure| Ok((procedure, parse_step_numbers(procedure, &text)?)));
    let (word, remainder) = split_first_word(&text);
    let is_bare = word == "step" || !word.starts_with(char::is_alphabetic);
    let is_numbered = remainder.ends_with(|character: char| character.is_ascii_digit());
    match (current_match, scope.resolve_procedure(&word)) {
        (Some(Ok(steps)), _) => Ok(steps),
        (_, Ok(procedure)) => {
            scope.current_procedure = Some(procedure.graph.name.clone());
            Ok((procedure, parse_step_numbers(procedure, remainder)?))
        }
        (Some(Err(error)), _) if is_bare || !is_numbered => Err(error),
        (None, _) if is_bare => {
            Err(CaseParseError::new("this step is of no procedure", "Name it first, as in `refund 1, 2`."))
        }
        (_, Err(error)) => Err(error),
    }
}

fn parse_step_numbers(procedure: &CompiledProcedure, text: &str) -> CaseParseResult<Vec<u32>> {
    let name = &procedure.graph.name;
    let declared_steps = &procedure.source_map.steps;
    let text = text.strip_prefix("step ").unwrap_or(text);
    let (first, last) = text.split_once(['-', '–']).unwrap_or((text, text));
    let (Ok(first), Ok(last)) = (first.trim().parse::<u32>(), last.trim().parse::<u32>()) else {
        let named_steps = procedure.graph.nodes.iter().filter_map(|node| match node {
            Node::Instruction { step, .. } | Node::Condition { step, .. } => Some((step.name.as_deref()?, step.number)),
            Node::End => None,
        });
        let named_steps: std::collections::BTreeMap<&str, u32> = named_steps.collect();
        let step_name = resolve_name(text, &format!("step of {name} named"), named_steps.keys().copied());
        return step_name.map(|step_name| vec![named_steps[step_name]]).map_err(|error| {
            CaseParseError::new(
                error.message,
                format!("{} A step can be given by its number, as in `{name} 1`.", error.help),
            )
        });
    };
    if let Some(missing) = [first, last].into_iter().find(|number| !declared_steps.contains_key(number)) {
        let max_step = declared_steps.keys().last().copied().unwrap_or_default();
        return Err(CaseParseError::new(
            format!("{name} has no step {missing}"),
            format!("Its last step is {max_step}."),
        ));
    }
    if first > last {
        return Err(CaseParseError::new(format!("`{text}` runs backwards"), format!("Write `{first}, {last}`.")));
    }
    Ok(declared_steps.range(first..=last).map(|(number, _)| *number).collect())
}

fn resolve_arm(procedure: &CompiledProcedure, step: u32, arm_text: &str) -> CaseParseResult<usize> {
    let arms = path::list_arms(procedure, step);
    let location = format!("step {step} of {}", procedure.graph.name);
    let choices: Vec<String> = arms.iter().map(|arm| format!("`({})`", arm.format_text())).collect();
    let help = format!("Write one of {}, or its place from the top, as in `(arm 1)`.", choices.join(", "));
    match path::find_matching_arms(arm_text, &arms)[..] {
        [index] => Ok(index),
        [] if arms.is_empty() => Err(CaseParseError::new(format!("{location} has no arms"), "Leave the brackets out.")),
        [] => Err(CaseParseError::new(format!("{location} has no arm `{arm_text}`"), help)),
        _ => Err(CaseParseError::new(format!("{location} has several arms that fit `{arm_text}`"), help)),
    }
}
