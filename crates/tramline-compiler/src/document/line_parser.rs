//! Splits one line into text and commands.

use super::{
    CommandSyntax, StatementSyntax, TextSyntax,
    lexer::{CommandTokenKind, Lexer},
    trim_span,
};
use crate::{
    diagnostic_sink::{DiagnosticSink, Span},
    suggest_name,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CommandKeyword {
    Read,
    Write,
    Ask,
    Call,
    Skill,
    Run,
    Set,
    Add,
    Remove,
    Attach,
    Goto,
    Handoff,
    Stop,
    End,
    Require,
    Verify,
    Holds,
    Fails,
    Unknown,
    Wait,
    Schedule,
    Unschedule,
    Send,
}

const COMMAND_KEYWORDS: &[(&str, CommandKeyword)] = &[
    ("read", CommandKeyword::Read),
    ("write", CommandKeyword::Write),
    ("ask", CommandKeyword::Ask),
    ("call", CommandKeyword::Call),
    ("run", CommandKeyword::Run),
    ("set", CommandKeyword::Set),
    ("add", CommandKeyword::Add),
    ("remove", CommandKeyword::Remove),
    ("attach", CommandKeyword::Attach),
    ("goto", CommandKeyword::Goto),
    ("handoff", CommandKeyword::Handoff),
    ("stop", CommandKeyword::Stop),
    ("end", CommandKeyword::End),
    ("require", CommandKeyword::Require),
    ("verify", CommandKeyword::Verify),
    ("holds", CommandKeyword::Holds),
    ("fails", CommandKeyword::Fails),
    ("unknown", CommandKeyword::Unknown),
    ("skill", CommandKeyword::Skill),
    ("wait", CommandKeyword::Wait),
    ("schedule", CommandKeyword::Schedule),
    ("unschedule", CommandKeyword::Unschedule),
    ("send", CommandKeyword::Send),
];

impl CommandKeyword {
    /// Whether the command ends at its keyword.
    pub fn takes_no_arguments(self) -> bool {
        matches!(self, Self::End | Self::Stop | Self::Holds | Self::Fails | Self::Unknown)
    }
}

pub fn parse_command_keyword(head: &str) -> Option<CommandKeyword> {
    let iter_normalized_bytes = || head.bytes().filter(|c| !b"/ -".contains(c)).map(|c| c.to_ascii_lowercase());
    COMMAND_KEYWORDS.iter().find(|(name, _)| name.bytes().eq(iter_normalized_bytes())).map(|(_, keyword)| *keyword)
}

/// Returns the length of the `/word` at `offset`, unless the slash is part of `and/or`, a path or a URL.
fn measure_command(line: &str, offset: usize) -> Option<usize> {
    let word = line[offset..].strip_prefix('/')?;
    if !(offset == 0 || line[..offset].ends_with([' ', '"', '?', '!'])) {
        return None;
    }
    let two_word_keyword = ["go to", "hand off", "hand-off"].into_iter().find(|two_word_keyword| {
        word.get(..two_word_keyword.len()).is_some_and(|start| start.eq_ignore_ascii_case(two_word_keyword))
    });
    let length = two_word_keyword.map_or(word.find(|c: char| !c.is_ascii_alphabetic()).unwrap_or(word.len()), str::len);
    let suffix = word[length..].trim_start_matches(['.', ',', ':', ';']);
    (length > 0 && (suffix.is_empty() || suffix.starts_with([' ', '"', '`', '@']))).then_some(length + 1)
}

/// Finds the first command at or after `start_offset` that is not inside quotation marks or code.
pub fn find_next_command(line: &str, start_offset: usize) -> Option<Span> {
    let mut offset = start_offset;
    while let Some(relative_offset) = line[offset..].find(['/', '"', '`']) {
        offset += relative_offset;
        if let Some(length) = measure_command(line, offset) {
            return Some(offset..offset + length);
        }
        offset = match line.as_bytes()[offset] {
            b'"' if is_opening_quote(line, offset) => find_closing_quote(line, offset).unwrap_or(offset),
            b'`' => line[offset + 1..].find('`').map_or(offset, |length| offset + 1 + length),
            _ => offset,
        } + 1;
    }
    None
}

/// Finds the last command of `line`, and returns its keyword and arguments.
pub fn find_last_command(line: &str) -> Option<(Option<CommandKeyword>, &str)> {
    let head = std::iter::successors(find_next_command(line, 0), |head| find_next_command(line, head.end)).last()?;
    Some((parse_command_keyword(&line[head.clone()]), line[head.end..].trim()))
}

fn is_opening_quote(line: &str, offset: usize) -> bool {
    offset == 0 || line[..offset].ends_with([' ', '(', '[', ',', ':'])
}

/// Finds the quotation mark that closes the one at `open_offset`, skipping nested quotations and inch marks.
fn find_closing_quote(line: &str, open_offset: usize) -> Option<usize> {
    let quote_offsets = line[open_offset + 1..].match_indices('"').map(|(offset, _)| open_offset + 1 + offset);
    let mut quote_offsets = quote_offsets.filter(|&offset| !line[..offset].ends_with('\\')).peekable();
    let opens_nested_quote = |offset: usize| {
        line[..offset].ends_with([' ', '(', '[']) && line[offset + 1..].starts_with(|c: char| !" ,/".contains(c))
    };
    let mut nesting_depth = 0;
    while let Some(offset) = quote_offsets.next() {
        let is_inch_mark = line[..offset].ends_with(|c: char| c.is_ascii_digit())
            && quote_offsets.peek().is_some_and(|&next_offset| {
                !is_opening_quote(line, next_offset) && !line[offset..next_offset].contains(" /")
            });
        match (opens_nested_quote(offset), nesting_depth) {
            (true, _) => nesting_depth += 1,
            (false, 0) if is_inch_mark => {}
            (false, 0) => return Some(offset),
            (false, _) => nesting_depth -= 1,
        }
    }
    None
}

/// Appends the statements of a line to `block`. If `can_continue_text`, its unquoted text continues that of the
/// previous line.
pub fn parse_line(
    text: &str,
    span: Span,
    can_continue_text: bool,
    block: &mut Vec<StatementSyntax>,
    diagnostics: &mut DiagnosticSink,
) {
    let line = &text[span.clone()];
    let line_start = span.start;
    let mut offset = 0;
    let mut next_head = find_next_command(line, 0);
    loop {
        let text_span = trim_span(line, offset..next_head.as_ref().map_or(line.len(), |head| head.start));
        let filler = line[text_span.clone()].trim_matches([' ', ',', '.', ';']).to_lowercase();
        if !(next_head.is_some() && ["and", "then", "and then"].contains(&filler.as_str())) {
            parse_text(
                text,
                line_start + text_span.start..line_start + text_span.end,
                line_start,
                can_continue_text && offset == 0,
                block,
                diagnostics,
            );
        }
        let Some(head) = next_head else { return };
        let keyword = parse_command_keyword(&line[head.clone()]);
        next_head = find_next_command(line, head.end);
        let limit = next_head.as_ref().map_or(line.len(), |next_head| next_head.start);
        let end = find_command_end(line, head.end..limit, keyword);
        let arguments = trim_span(text, line_start + head.end..line_start + end);
        let head = line_start + head.start..line_start + head.end;
        if keyword.is_none() {
            let command_name = &text[head.start + 1..head.end];
            let help = suggest_name(command_name, "/", COMMAND_KEYWORDS.iter().map(|(name, _)| *name), "");
            diagnostics.report_error(&head, "unknown-command", format!("`/{command_name}` is not a command"), help);
        }
        let previous_word = text[..head.start].trim_end().rsplit(' ').next().unwrap_or_default();
        block.push(StatementSyntax::Command(CommandSyntax {
            keyword,
            head,
            arguments,
            is_joined: previous_word.eq_ignore_ascii_case("and"),
        }));
        offset = end;
        if next_head.is_none() && line[offset..].trim_matches([' ', ',', '.', ';']).eq_ignore_ascii_case("and") {
            return;
        }
    }
}

/// Returns the offset at which a command ends: before any following text, and before a trailing `and`, `then` or full
/// stop.
fn find_command_end(line: &str, arguments: Span, keyword: Option<CommandKeyword>) -> usize {
    let mut end = arguments.start;
    let mut has_arrow = false;
    let mut previous_kind = CommandTokenKind::Symbol;
    let takes_no_arguments = keyword.is_some_and(CommandKeyword::takes_no_arguments);
    for token in Lexer::new(line, arguments) {
        let starts_sentence =
            token.text.starts_with(char::is_uppercase) && !token.is_word("as") && !token.is_word("and");
        let is_text_start = previous_kind == CommandTokenKind::Variable
            && (token.kind == CommandTokenKind::Quoted || (has_arrow && starts_sentence));
        if takes_no_arguments || (is_text_start && keyword != Some(CommandKeyword::Handoff)) {
            break;
        }
        if !["and", "then", ".", ",", ";"].iter().any(|filler| token.is_word(filler)) {
            end = token.span.end;
        }
        has_arrow |= token.kind == CommandTokenKind::Arrow;
        previous_kind = token.kind;
    }
    end
}

fn parse_text(
    text: &str,
    mut span: Span,
    line_start: usize,
    mut can_continue_text: bool,
    block: &mut Vec<StatementSyntax>,
    diagnostics: &mut DiagnosticSink,
) {
    while !text[span.clone()].trim_matches([' ', ',', '.', ';']).is_empty() {
        let remaining_text = &text[span.clone()];
        if remaining_text.starts_with('"') {
            let close = find_closing_quote(remaining_text, 0);
            if close.is_none() {
                let help = "End the text with `\"`. For a quotation mark inside it, write `\\\"`.";
                diagnostics.report_error(&span, "unclosed-quote", "this quotation is never closed", help);
            }
            let end = close.map_or(span.end, |close| span.start + close);
            let inner_span = trim_span(text, span.start + 1..end);
            if !inner_span.is_empty() {
                block.push(StatementSyntax::Text(TextSyntax { text: inner_span, is_quoted: true, line_start }));
            }
            span = trim_span(text, span.end.min(end + 1)..span.end);
        } else {
            // A quotation inside a sentence is part of that sentence. A quotation after a sentence is a separate
            // statement.
            let mut quote_offsets = remaining_text.match_indices(" \"").map(|(offset, _)| offset);
            let end = quote_offsets
                .find(|&offset| remaining_text[..offset].ends_with(['.', '!', '?']))
                .map_or(span.end, |offset| span.start + offset);
            let is_lone_variable =
                |span: &Span| text[span.clone()].starts_with('@') && !text[span.clone()].contains(' ');
            match block.last_mut() {
                Some(StatementSyntax::Text(previous_text @ TextSyntax { is_quoted: false, .. }))
                    if can_continue_text
                        && previous_text.text.end + 1 == span.start
                        && !is_lone_variable(&previous_text.text)
                        && !(is_lone_variable(&span) && text[previous_text.text.clone()].ends_with(':')) =>
                {
                    previous_text.text.end = end;
                    previous_text.line_start = line_start;
                }
                _ => block.push(StatementSyntax::Text(TextSyntax {
                    text: span.start..end,
                    is_quoted: false,
                    line_start,
                })),
            }
            span = trim_span(text, end..span.end);
        }
        can_continue_text = false;
    }
}
