//! Joins lines that an editor hard-wrapped.

use super::{
    CommandKeyword, MAX_LINE_BYTES,
    block_parser::{find_condition_colon, parse_block_keyword},
    line_parser::{find_last_command, find_next_command},
    lines::{LineMarker, SourceLine},
    parse_header_key,
};

/// The maximum number of lines that are joined to one line.
const MAX_CONTINUATION_LINES: usize = 40;

/// Words that cannot end a command.
const CONNECTIVES: [&str; 22] = [
    "for", "with", "from", "where", "to", "and", "or", "pick", "several", "as", "is", "not", "of", "in", "plus",
    "minus", "times", "by", "over", "under", "than", "step",
];

pub fn join_wrapped_lines(text: &str, lines: Vec<SourceLine>) -> Vec<SourceLine> {
    let mut joined: Vec<SourceLine> = Vec::with_capacity(lines.len());
    let mut index = 0;
    let mut is_in_steps = false;
    while let Some(mut line) = lines.get(index).cloned() {
        index += 1;
        is_in_steps |= line.is_numbered();
        let unmarked_lines = lines[index..]
            .iter()
            .take(MAX_CONTINUATION_LINES)
            .take_while(|next_line| next_line.marker == LineMarker::None && is_in_steps);
        let following = &lines[index..index + unmarked_lines.count()];
        let mut consumed_count = if line.marker == LineMarker::Heading { following.len() } else { 0 };
        while let Some(continuation_count) = count_continuation_lines(text, &line, &following[consumed_count..]) {
            consumed_count += continuation_count;
            line.span.end = following[consumed_count - 1].span.end;
            index += continuation_count;
        }
        joined.push(line);
    }
    joined
}

/// Returns how many of the `following` lines certainly continue `line`, if any do.
fn count_continuation_lines(text: &str, line: &SourceLine, following: &[SourceLine]) -> Option<usize> {
    let next_line = following.first().filter(|next_line| next_line.span.end - line.span.start <= MAX_LINE_BYTES)?;
    let current_text = &text[line.span.clone()];
    let next_text = &text[next_line.span.clone()];
    let has_odd_count = |text: &str, delimiter: char| {
        (text.matches(delimiter).count() - text.matches(&format!("\\{delimiter}")).count()) % 2 == 1
    };
    for delimiter in ['"', '`'] {
        if current_text.contains(delimiter) && has_odd_count(current_text, delimiter) {
            let closing_index = following.iter().position(|line| text[line.span.clone()].contains(delimiter))?;
            return has_odd_count(&text[following[closing_index].span.clone()], delimiter).then_some(closing_index + 1);
        }
    }
    if parse_block_keyword(current_text).is_some() && find_condition_colon(current_text).is_none() {
        return count_condition_lines(text, current_text, following);
    }
    let first_word = next_text.split(' ').next().unwrap_or_default();
    let is_structure = parse_block_keyword(next_text).is_some()
        && (find_condition_colon(next_text).is_some() || next_text.contains(['@', '`']));
    if is_structure || next_text.starts_with('/') || first_word.strip_suffix(':').and_then(parse_header_key).is_some() {
        return None;
    }
    let starts_lower_case = next_text.starts_with(char::is_lowercase) && !next_line.is_after_blank;
    let is_wrapped = match find_last_command(current_text) {
        None => {
            starts_lower_case && !current_text.is_empty() && !current_text.ends_with(['.', '!', '?', '"', ':', ')'])
        }
        Some((None, _)) => false,
        Some((Some(keyword), _)) if keyword.takes_no_arguments() => false,
        Some((Some(CommandKeyword::Require), _)) if next_text.starts_with(['(', ')']) => true,
        Some((Some(keyword), arguments)) => {
            let last_word = arguments.rsplit(' ').next().unwrap_or_default().to_lowercase();
            let starts_with_connective = CONNECTIVES.contains(&first_word.to_lowercase().as_str());
            let has_arrow = arguments.contains(['>', '→']);
            let is_unfinished = arguments.ends_with([',', ':', '>', '→'])
                || CONNECTIVES.contains(&last_word.as_str())
                || (arguments.is_empty() && keyword != CommandKeyword::Handoff)
                || (keyword == CommandKeyword::Ask && !arguments.contains('@'));
            (is_unfinished && (keyword != CommandKeyword::Handoff || starts_lower_case))
                || super::lexer::measure_arrow(next_text).is_some()
                || (keyword == CommandKeyword::Handoff && !arguments.is_empty() && next_text.starts_with('@'))
                || (starts_lower_case && (starts_with_connective || !has_arrow))
        }
    };
    is_wrapped.then_some(1)
}

/// Counts the lines up to the colon of a condition that was wrapped before its colon.
fn count_condition_lines(text: &str, current_text: &str, following: &[SourceLine]) -> Option<usize> {
    let mut previous_text = current_text;
    for (index, line) in following.iter().enumerate() {
        let next_text = &text[line.span.clone()];
        if previous_text.ends_with(['.', '!', '?'])
            || find_next_command(previous_text, 0).is_some()
            || line.is_after_blank
        {
            return None;
        }
        if parse_block_keyword(next_text).is_some() && !previous_text.eq_ignore_ascii_case("otherwise") {
            return None;
        }
        if find_condition_colon(next_text).is_some() {
            return Some(index + 1);
        }
        previous_text = next_text;
    }
    None
}
