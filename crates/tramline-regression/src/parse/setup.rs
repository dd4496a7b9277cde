//! Parses setup lines: the customer, the clock, the model and action stubs.

use tramline_types::{
    graph::Action,
    value::{ValueType, json},
};

use super::{
    CaseParseError, CaseParseResult, CaseScope,
    names::{is_none, resolve_name, split_first_word, split_on_words},
};
use crate::{
    case::{ActionStub, CaseSetup, LiteralFields, StubBehavior},
    literal::{self, CaseLiteral, DateContext, normalize_text},
};

const STUB_VERBS: [&str; 5] = ["returns", "succeeds", "fails", "is down", "goes unanswered"];

pub fn parse_phone(setup: &mut CaseSetup, text: &str) -> CaseParseResult<()> {
    setup.phone = if is_none(text) { None } else { Some(parse_phone_number(text)?) };
    Ok(())
}

pub fn parse_phone_number(text: &str) -> CaseParseResult<String> {
    let number = text.replace([' ', '-', '(', ')', '.'], "");
    let is_valid = number.strip_prefix('+').is_some_and(|digits| digits.parse::<u64>().is_ok());
    if !is_valid {
        return Err(CaseParseError::new("this is not a phone number", "Write it as in `+15555550100`."));
    }
    Ok(number)
}

pub fn parse_name(setup: &mut CaseSetup, text: &str) -> CaseParseResult<()> {
    setup.name = if is_none(text) { None } else { Some(text.to_owned()) };
    Ok(())
}

pub fn parse_clock(setup: &mut CaseSetup, text: &str) -> CaseParseResult<()> {
    let datetime = text.parse().ok().filter(|datetime: &jiff::civil::DateTime| (1971..9000).contains(&datetime.year()));
    setup.clock = datetime
        .ok_or_else(|| CaseParseError::new("this is not a date and time", "Write it as in `2026-03-02 10:00`."))?;
    Ok(())
}

pub fn parse_model(setup: &mut CaseSetup, text: &str) -> CaseParseResult<()> {
    setup.has_model = resolve_name(text, "model setting", ["none", "scripted"].into_iter())? == "scripted";
    Ok(())
}

pub fn parse_stub(scope: &CaseScope, text: &str, rows: &[String]) -> CaseParseResult<ActionStub> {
    let (name, remainder) = split_first_word(text);
    let action = scope.resolve_action(&name)?;
    let splits = STUB_VERBS.iter().filter_map(|verb| Some((split_on_words(remainder, verb)?, *verb)));
    let help = format!("After the action's name, write one of: {}.", STUB_VERBS.join(", "));
    let missing_verb_error = || CaseParseError::new(format!("this line does not say what {name} does"), help.as_str());
    let ((condition, value), verb) =
        splits.min_by_key(|((before, _), _)| before.len()).ok_or_else(missing_verb_error)?;
    let input_filter = match split_on_words(condition, "for") {
        Some(("", inputs)) => parse_input_filter(scope, action, inputs)?,
        _ if condition.is_empty() => Vec::new(),
        _ => {
            return Err(CaseParseError::new(
                format!("`{condition}` is out of place"),
                "To tell calls apart, write `for name: value`.",
            ));
        }
    };
    let behavior = match (verb, value, rows) {
        ("returns", "", []) => {
            return Err(CaseParseError::new("the result is missing", "Write it, or `nothing`, or a table below."));
        }
        ("returns", "", [header, rows @ ..]) => build_returns_behavior(scope, action, parse_table(header, rows)?)?,
        ("returns", _, []) => build_returns_behavior(scope, action, literal::parse_value(value)?)?,
        ("succeeds", "", []) if action.returns.is_none() => StubBehavior::Returns(CaseLiteral::Nothing),
        ("succeeds", "", []) => {
            return Err(CaseParseError::new(format!("{name} has a result"), "Write `returns` and the result."));
        }
        ("fails" | "is down", "", []) => StubBehavior::Fails(None),
        ("fails", _, []) => {
            let error = split_on_words(value, "with").map_or(value, |(_, error)| error);
            let candidates = action.errors.iter().map(String::as_str);
            StubBehavior::Fails(Some(resolve_name(error, &format!("error of {name} named"), candidates)?.to_owned()))
        }
        ("goes unanswered", "", []) if action.as_write().is_some() => StubBehavior::Timeout,
        ("goes unanswered", "", []) => StubBehavior::Fails(None),
        _ => {
            return Err(CaseParseError::new(
                format!("there is more after `{verb}` than it can take"),
                "Remove what follows it.",
            ));
        }
    };
    Ok(ActionStub { action: action.name.clone(), input_filter, behavior })
}

/// Parses values for an action's inputs or their fields, such as `order.id: A-101`.
fn parse_input_filter(scope: &CaseScope, action: &Action, text: &str) -> CaseParseResult<LiteralFields> {
    let mut candidates = Vec::new();
    for (input, value_type) in &action.inputs {
        candidates.push(input.clone());
        if let ValueType::Record(name) = value_type.strip_optional()
            && let Some(record_type) = scope.target.compiled.catalog.types.get(name)
        {
            candidates.extend(record_type.fields.keys().map(|field| format!("{input}.{field}")));
        }
    }
    let description = format!("input of {} named", action.name);
    let resolve_field = |(name, value): (String, _)| {
        Ok((resolve_name(&name, &description, candidates.iter().map(|name| &**name))?.into(), value))
    };
    literal::parse_fields(text)?.into_iter().map(resolve_field).collect()
}

fn build_returns_behavior(scope: &CaseScope, action: &Action, result: CaseLiteral) -> CaseParseResult<StubBehavior> {
    let business = scope.target.business;
    let context = json::DecodeContext {
        types: &scope.target.compiled.catalog.types,
        currency: &business.currency,
        zone: &business.zone,
    };
    let date_context = DateContext { start: CaseSetup::default().clock, zone: business.zone.clone() };
    match &action.returns {
        Some(value_type) => {
            result.to_value(value_type, &context, &date_context)?;
        }
        None if result == CaseLiteral::Nothing => {}
        None => return Err(CaseParseError::new(format!("{} returns nothing", action.name), "Write `succeeds`.")),
    }
    Ok(StubBehavior::Returns(result))
}

/// Parses a table into one record per row, with field names taken from `header`.
fn parse_table(header: &str, rows: &[String]) -> CaseParseResult<CaseLiteral> {
    fn split_cells(row: &str) -> Vec<&str> {
        let row = row.trim().strip_prefix('|').unwrap_or(row);
        row.strip_suffix('|').unwrap_or(row).split('|').map(str::trim).collect()
    }
    let names: Vec<String> =
        split_cells(header).into_iter().map(|name| normalize_text(name).replace(' ', "_")).collect();
    let parse_row = |row: &String| {
        if split_cells(row).len() != names.len() {
            let help = format!("Give it {}, like the first row. A cell may be empty.", names.len());
            return Err(CaseParseError::new(
                format!("the row `{}` has {} cells", row.trim(), split_cells(row).len()),
                help,
            ));
        }
        let fields =
            names.iter().zip(split_cells(row)).map(|(name, cell)| Ok((name.clone(), literal::parse_value(cell)?)));
        fields.collect::<CaseParseResult<_>>().map(CaseLiteral::Record)
    };
    let is_separator_row =
        |row: &&String| row.contains("--") && row.chars().all(|character| "|-: ".contains(character));
    rows.iter()
        .filter(|row| !is_separator_row(row))
        .map(parse_row)
        .collect::<CaseParseResult<_>>()
        .map(CaseLiteral::List)
}
