//! Splits a document into lines, and normalizes artifacts of word processors and pasting.

use std::ops::Range;

use pulldown_cmark::{Event, Parser, Tag};

use super::{block_parser::parse_block_keyword, markup, parse_header_key};
use crate::diagnostic_sink::Span;

const TAB_STOP: usize = 4;

#[derive(Clone, Debug, PartialEq)]
pub enum LineMarker {
    None,
    Bullet,
    Number(u32, Span),
    Heading,
}

#[derive(Clone, Debug)]
pub struct SourceLine {
    /// The line's text, after any marker. One space separates it from the next line's text, so that a span can cover
    /// both.
    pub span: Span,
    pub marker: LineMarker,
    /// The indentation in half columns. A marker adds one half, because a list is nested under the preceding line.
    pub depth: usize,
    /// The indentation of the text after the marker, in half columns.
    pub text_depth: usize,
    pub is_after_blank: bool,
}

impl SourceLine {
    pub fn is_numbered(&self) -> bool {
        matches!(self.marker, LineMarker::Number(..))
    }
}

/// Returns the normalized text and its lines. `source_offsets` receives the offset in `source` of each byte of the
/// text.
pub fn normalize_source(source: &str, source_offsets: &mut Vec<usize>) -> (String, Vec<SourceLine>) {
    let mut text = String::with_capacity(source.len());
    let mut lines = Vec::new();
    source_offsets.reserve(source.len());
    let mut start = 0;
    let mut is_after_blank = false;
    let mut is_in_comment = false;
    let mut buffer = LineBuffer::default();
    for raw in source.split_inclusive(['\n', '\r', '\u{b}', '\u{2028}', '\u{2029}']) {
        let is_crlf_tail = raw == "\n" && source[..start].ends_with('\r');
        buffer.load_line(raw, start, &mut is_in_comment);
        start += raw.len();
        if buffer.is_ignored() {
            is_after_blank |= !is_crlf_tail;
            continue;
        }
        buffer.strip_emphasis(0);
        let (marker, length) = buffer.parse_marker(text.len());
        let content_offset = buffer.text.len() - buffer.text[length..].trim_start().len();
        buffer.strip_emphasis(content_offset);
        let get_depth = |offset: usize| {
            2 * buffer.locations.get(offset).or(buffer.locations.last()).map_or(0, |location| location.column)
        };
        let depth = get_depth(0) + usize::from(length > 0);
        let text_depth = get_depth(content_offset);
        // A step's number stays in the text, so that a diagnostic can point at it.
        let copy_start = if matches!(marker, LineMarker::Number(..)) { 0 } else { content_offset };
        let content_start = text.len() + content_offset - copy_start;
        text.push_str(&buffer.text[copy_start..]);
        source_offsets.extend(buffer.locations[copy_start..].iter().map(|location| location.source_offset));
        lines.push(SourceLine {
            span: content_start.min(text.len())..text.len(),
            marker,
            depth,
            text_depth,
            is_after_blank,
        });
        text.push(' ');
        source_offsets.push(source_offsets.last().copied().unwrap_or_default());
        is_after_blank = false;
    }
    (text, lines)
}

#[derive(Clone, Copy)]
struct SourceLocation {
    source_offset: usize,
    column: usize,
}

/// One line during normalization, with the source location of each byte.
#[derive(Default)]
struct LineBuffer {
    text: String,
    locations: Vec<SourceLocation>,
}

impl LineBuffer {
    fn load_line(&mut self, raw: &str, start: usize, is_in_comment: &mut bool) {
        self.text.clear();
        self.locations.clear();
        let mut column = 0;
        let mut is_in_code = false;
        let mut resume_offset = 0;
        for (offset, character) in raw.char_indices() {
            // Fast path for the most common characters.
            if character.is_ascii_alphanumeric() && !*is_in_comment {
                self.text.push(character);
                self.locations.push(SourceLocation { source_offset: start + offset, column });
                column += 1;
                continue;
            }
            let remainder = &raw[offset..];
            if *is_in_comment || (character == '<' && remainder.starts_with("<!--")) {
                *is_in_comment = !remainder.starts_with("-->");
                if !*is_in_comment {
                    resume_offset = offset + "-->".len();
                }
                continue;
            }
            let normalized = match character {
                _ if offset < resume_offset => continue,
                '\u{feff}' | '\u{200b}' | '\u{2060}' | '\u{ad}' | '\u{200e}' | '\u{200f}' => continue,
                // Markdown exporters escape these characters even where no escape is needed.
                '\\' if !is_in_code && remainder[1..].starts_with(|c| "_-><[].!#()+=`".contains(c)) => continue,
                '“' | '”' | '„' | '‟' | '″' => '"',
                '‘' | '’' | '‚' | '‛' => '\'',
                '\u{2010}' | '\u{2011}' => '-',
                space if space.is_whitespace() || space.is_control() => ' ',
                other => other,
            };
            is_in_code ^= normalized == '`';
            if normalized != ' ' || !(self.text.is_empty() || (self.text.ends_with(' ') && !is_in_code)) {
                self.text.push(normalized);
                self.locations.resize(self.text.len(), SourceLocation { source_offset: start + offset, column });
            }
            column = if character == '\t' { (column / TAB_STOP + 1) * TAB_STOP } else { column + 1 };
        }
        self.text.truncate(self.text.trim_end().len());
        self.locations.truncate(self.text.len());
    }

    /// Whether the line is blank, a note, a horizontal rule or a code fence.
    fn is_ignored(&self) -> bool {
        let text = self.text.as_str();
        if !text.starts_with(['>', '-', '*', '_', '`']) {
            return text.chars().all(|c| c == '=');
        }
        matches!(Parser::new(text).next(), Some(Event::Rule | Event::Start(Tag::BlockQuote(_) | Tag::CodeBlock(_))))
    }

    /// Returns the marker and its length, for a line that will begin at offset `start` of the normalized text.
    fn parse_marker(&self, start: usize) -> (LineMarker, usize) {
        let text = self.text.as_str();
        let first_word = text.split(' ').next().unwrap_or_default();
        if text.starts_with('#') && matches!(Parser::new(text).next(), Some(Event::Start(Tag::Heading { .. }))) {
            return (LineMarker::Heading, first_word.len());
        }
        let digit_count = text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len());
        let suffix = text[digit_count..].strip_prefix(['.', ')']);
        if let Ok(number @ ..1_000_000) = text[..digit_count].parse()
            && suffix.is_some_and(|suffix| !suffix.starts_with(|c: char| c.is_ascii_digit()))
        {
            return (LineMarker::Number(number, start..start + digit_count + 1), digit_count + 1);
        }
        if let Some(bullet) = text.chars().next().filter(|&c| "•◦▪▫●○■□·‣⁃\u{f0b7}\u{f0a7}".contains(c))
        {
            return (LineMarker::Bullet, bullet.len_utf8());
        }
        let Some((_, remainder)) = text.split_once(' ') else { return (LineMarker::None, 0) };
        let is_alphabetic_marker = first_word.strip_suffix(['.', ')']).is_some_and(|label| {
            let is_roman_numeral = (2..5).contains(&label.len()) && label.chars().all(|c| "ivx".contains(c));
            is_roman_numeral || (label.len() == 1 && label.chars().all(|c| c.is_ascii_lowercase()))
        });
        // Microsoft Word's second-level bullet is the letter o, which is also a word.
        let is_o_bullet =
            first_word == "o" && (remainder.starts_with(['"', '/']) || remainder.starts_with(char::is_uppercase));
        if is_alphabetic_marker || is_o_bullet || ["-", "*", "+", "–", "—"].contains(&first_word) {
            (LineMarker::Bullet, first_word.len())
        } else {
            (LineMarker::None, 0)
        }
    }

    /// Removes emphasis from a command, and from a keyword, header or number at `start`.
    fn strip_emphasis(&mut self, start: usize) {
        let mut delimiters: Vec<Range<usize>> = Vec::new();
        for (open, close) in markup::find_emphasis(&self.text) {
            let inner_text = self.text[open.end..close.start].trim_start_matches(['*', '_']);
            let is_leading = open.start >= start && self.text[start..open.start].chars().all(|c| "*_".contains(c));
            let is_keyword = || {
                let after_digits = inner_text.trim_start_matches(|c: char| c.is_ascii_digit());
                parse_block_keyword(inner_text).is_some()
                    || inner_text.split(':').next().and_then(parse_header_key).is_some()
                    || (after_digits.len() < inner_text.len() && after_digits.starts_with(['.', ')']) && start == 0)
                    || (inner_text.starts_with('(') && start > 0)
            };
            if inner_text.starts_with('/') || (is_leading && is_keyword()) {
                delimiters.extend([open, close]);
            }
        }
        if delimiters.is_empty() {
            return;
        }
        let column = self.locations[start].column;
        let mut is_retained = vec![true; self.text.len()];
        for delimiter in delimiters {
            is_retained[delimiter].fill(false);
        }
        self.text = self.text.char_indices().filter(|(offset, _)| is_retained[*offset]).map(|(_, c)| c).collect();
        self.locations = self
            .locations
            .iter()
            .zip(is_retained)
            .filter_map(|(location, is_retained)| is_retained.then_some(*location))
            .collect();
        if let Some(location) = self.locations.get_mut(start) {
            location.column = column;
        }
    }
}
