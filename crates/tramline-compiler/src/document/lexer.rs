//! The lexer for commands and conditions.

use crate::diagnostic_sink::Span;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CommandTokenKind {
    Word,
    Variable,
    /// Anything that starts with a digit, dates and times included.
    Number,
    Quoted,
    Code,
    Arrow,
    Symbol,
}

#[derive(Clone, Debug)]
pub struct CommandToken<'d> {
    pub kind: CommandTokenKind,
    /// Includes the `@`, quotation marks or backticks.
    pub text: &'d str,
    pub span: Span,
}

impl<'d> CommandToken<'d> {
    pub fn is_word(&self, word: &str) -> bool {
        self.text.eq_ignore_ascii_case(word)
    }

    /// Returns the text between the delimiters of a quotation or of code.
    pub fn get_inner_text(&self) -> &'d str {
        &self.text[1..self.text.len() - 1]
    }

    /// Returns the span of `get_inner_text`.
    pub fn get_inner_span(&self) -> Span {
        self.span.start + 1..self.span.end - 1
    }
}

pub struct Lexer<'d> {
    text: &'d str,
    remainder: Span,
}

impl<'d> Lexer<'d> {
    pub fn new(text: &'d str, span: Span) -> Self {
        Self { text, remainder: span }
    }
}

impl<'d> Iterator for Lexer<'d> {
    type Item = CommandToken<'d>;

    fn next(&mut self) -> Option<CommandToken<'d>> {
        let mut remainder = self.text[self.remainder.clone()].trim_start();
        while let Some(stripped) = remainder.strip_prefix("**") {
            remainder = stripped.trim_start();
        }
        let first = remainder.chars().next()?;
        let measure_enclosed = || {
            let mut end_offsets = remainder[1..].match_indices(first).map(|(offset, _)| offset + 2);
            let is_apostrophe = |end: usize| first == '\'' && remainder[end..].starts_with(char::is_alphabetic);
            end_offsets.find(|&end| !remainder[..end - 1].ends_with('\\') && !is_apostrophe(end))
        };
        let (kind, length) = match first {
            '"' | '\'' => {
                measure_enclosed().map_or((CommandTokenKind::Symbol, 1), |length| (CommandTokenKind::Quoted, length))
            }
            '`' => measure_enclosed().map_or((CommandTokenKind::Symbol, 1), |length| (CommandTokenKind::Code, length)),
            '@' if remainder[1..].starts_with(char::is_alphabetic) => {
                (CommandTokenKind::Variable, 1 + measure_path(&remainder[1..]))
            }
            '0'..='9' => (CommandTokenKind::Number, measure_number(remainder)),
            _ if first.is_alphabetic() => (CommandTokenKind::Word, measure_word(remainder)),
            _ => match measure_arrow(remainder) {
                Some(length) => (CommandTokenKind::Arrow, length),
                None if ["<=", ">=", "!=", "==", "<>"].iter().any(|pair| remainder.starts_with(pair)) => {
                    (CommandTokenKind::Symbol, 2)
                }
                None => (CommandTokenKind::Symbol, first.len_utf8()),
            },
        };
        let start = self.remainder.end - remainder.len();
        self.remainder.start = start + length;
        Some(CommandToken { kind, text: &remainder[..length], span: start..start + length })
    }
}

/// Returns the length of the arrow that `text` starts with, in any form that a word processor produces.
pub fn measure_arrow(text: &str) -> Option<usize> {
    let after_dashes = text.trim_start_matches(['-', '–', '—', '−', '=']);
    let suffix = if after_dashes.len() < text.len() {
        after_dashes.strip_prefix(' ').unwrap_or(after_dashes).strip_prefix('>')?
    } else {
        text.strip_prefix(|c| "→⟶➔➜➝➞➡⇒⇨⮕🡒🡪\u{f0e0}\u{f0e8}".contains(c))?
    };
    Some(text.len() - suffix.trim_start_matches('\u{fe0f}').len())
}

fn measure_name(text: &str) -> usize {
    let name = text.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or_default();
    if name.starts_with(char::is_alphabetic) { name.trim_end_matches('_').len() } else { 0 }
}

/// Returns the length of the path, such as `order.items[1].name`, that `text` starts with.
pub fn measure_path(text: &str) -> usize {
    let mut length = measure_name(text);
    while length > 0 {
        let remainder = &text[length..];
        let field_length = remainder
            .strip_prefix('.')
            .map(measure_name)
            .filter(|&name_length| name_length > 0)
            .map(|name_length| name_length + 1);
        let index_length = remainder.strip_prefix('[').and_then(|inner_text| {
            let digit_count = inner_text.find(|c: char| !c.is_ascii_digit()).filter(|&digit_count| digit_count > 0)?;
            inner_text[digit_count..].starts_with(']').then_some(digit_count + 2)
        });
        let Some(extra_length) = field_length.or(index_length) else { break };
        length += extra_length;
    }
    length
}

/// Returns the length of a path, or of a word such as `don't`, `yes/no` or `out-of-stock`.
fn measure_word(text: &str) -> usize {
    let mut length = measure_path(text);
    while let Some(extra_length) =
        text[length..].strip_prefix(['\'', '/', '-']).map(measure_name).filter(|&extra_length| extra_length > 0)
    {
        length += extra_length + 1;
    }
    length
}

fn measure_number(text: &str) -> usize {
    let count_digits_after = |offset: usize| text[offset + 1..].bytes().take(4).take_while(u8::is_ascii_digit).count();
    let end = text.char_indices().find(|&(offset, c)| match c {
        '.' | ':' | '-' => count_digits_after(offset) == 0,
        ',' => count_digits_after(offset) != 3,
        _ => !c.is_alphanumeric() && c != '_',
    });
    end.map_or(text.len(), |(offset, _)| offset)
}

/// Builds a condition's label for traces: lower case, except for quoted text and code.
pub fn build_label(text: &str, span: Span) -> String {
    let mut label = String::with_capacity(span.len());
    let mut end = span.start;
    for token in Lexer::new(text, span) {
        if !label.is_empty() && text[end..token.span.start].contains(' ') {
            label.push(' ');
        }
        match token.kind {
            CommandTokenKind::Quoted | CommandTokenKind::Code => label.push_str(token.text),
            _ => label.extend(token.text.chars().flat_map(char::to_lowercase)),
        }
        end = token.span.end;
    }
    label
}
