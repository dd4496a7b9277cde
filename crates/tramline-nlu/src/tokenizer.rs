//! Splits text into word, number and symbol tokens, normalizing case, accents and non-ASCII digits.

use std::ops::Range;

use unicode_normalization::char::{decompose_canonical, is_combining_mark};

/// The code point of zero for each script in Unicode's Basic Multilingual Plane. The digits 1 to 9 follow it.
const UNICODE_ZERO_DIGITS: [u32; 36] = [
    0x660, 0x6f0, 0x7c0, 0x966, 0x9e6, 0xa66, 0xae6, 0xb66, 0xbe6, 0xc66, 0xce6, 0xd66, 0xde6, 0xe50, 0xed0, 0xf20,
    0x1040, 0x1090, 0x17e0, 0x1810, 0x1946, 0x19d0, 0x1a80, 0x1a90, 0x1b50, 0x1bb0, 0x1c40, 0x1c50, 0xa620, 0xa8d0,
    0xa900, 0xa9d0, 0xa9f0, 0xaa50, 0xabf0, 0xff10,
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TextTokenKind {
    Word,
    /// Digits, with any `.,:/-` between them.
    Number,
    /// An emoji or a meaningful sign, as opposed to punctuation.
    Symbol,
    /// An email address or a link.
    Address,
}

#[derive(Clone, Debug)]
pub struct TextToken {
    pub kind: TextTokenKind,
    pub span: Range<usize>,
    pub normalized_span: Range<usize>,
    /// Whether a comma or the end of a sentence precedes the token.
    pub is_after_pause: bool,
    /// Whether neither whitespace nor a pause precedes the token.
    pub is_joined: bool,
}

/// Returns the normalized text, with single spaces between tokens, and the tokens with their source spans.
pub fn tokenize(source: &str) -> (String, Vec<TextToken>) {
    let mut tokenizer = Tokenizer { source, normalized: String::with_capacity(source.len() + 4), tokens: Vec::new() };
    let mut start = 0;
    for chunk in source.split_inclusive(char::is_whitespace) {
        if is_address(chunk) {
            let prefix_length =
                chunk.len() - chunk.trim_start_matches(|c: char| !c.is_alphanumeric() && c != '_').len();
            let address = chunk[prefix_length..].trim_end_matches(|c: char| !c.is_alphanumeric());
            tokenizer.start_token(TextTokenKind::Address, start + prefix_length);
            tokenizer.normalized.push_str(&address.to_lowercase());
            tokenizer.extend_token(start + prefix_length + address.len());
        } else {
            tokenizer.tokenize_chunk(start, chunk);
        }
        start += chunk.len();
    }
    (tokenizer.normalized, tokenizer.tokens)
}

fn is_address(chunk: &str) -> bool {
    let inner = chunk.trim_matches(|c: char| !c.is_alphanumeric());
    inner.split_once('@').is_some_and(|(_, domain)| domain.contains('.')) || inner.contains("://")
}

struct Tokenizer<'a> {
    source: &'a str,
    normalized: String,
    tokens: Vec<TextToken>,
}

impl Tokenizer<'_> {
    fn tokenize_chunk(&mut self, start: usize, chunk: &str) {
        let mut current_kind = None;
        let mut chars = chunk.char_indices().map(|(offset, c)| (start + offset, c, normalize_digit(c))).peekable();
        while let Some((offset, raw_char, c)) = chars.next() {
            let end = offset + raw_char.len_utf8();
            if is_decoration(c)
                || (current_kind == Some(TextTokenKind::Word) && matches!(c, '\'' | '’' | '‘' | '`' | '´'))
            {
                if current_kind.is_some() {
                    self.extend_token(end);
                }
                continue;
            }
            let is_next_digit = chars.peek().is_some_and(|(.., next)| next.is_ascii_digit());
            let kind = match c {
                '0'..='9' => TextTokenKind::Number,
                '.' | ',' | ':' | '/' | '-' if current_kind == Some(TextTokenKind::Number) && is_next_digit => {
                    TextTokenKind::Number
                }
                _ if c.is_alphabetic() || (!c.is_ascii() && is_combining_mark(c)) => TextTokenKind::Word,
                _ if is_punctuation(c) => {
                    current_kind = None;
                    continue;
                }
                _ => TextTokenKind::Symbol,
            };
            if current_kind != Some(kind) || kind == TextTokenKind::Symbol {
                self.start_token(kind, offset);
            }
            current_kind = Some(kind);
            if c.is_ascii() {
                self.normalized.push(c.to_ascii_lowercase());
            } else {
                decompose_canonical(c, |part| {
                    self.normalized.extend(part.to_lowercase().filter(|c| !is_decoration(*c)))
                });
            }
            self.extend_token(end);
        }
    }

    fn start_token(&mut self, kind: TextTokenKind, offset: usize) {
        let mut is_after_pause = false;
        let mut is_joined = false;
        if let Some(last) = self.tokens.last() {
            let gap = &self.source[last.span.end..offset];
            // The period inside "p.m." or "1.º" is not a pause.
            let is_inner_period = gap == "." && (last.span.len() == 1 || last.kind == TextTokenKind::Number);
            is_after_pause =
                !is_inner_period && (gap.contains([',', '.', ';', '!', '?', '¿', '¡', '\n', '…', '—']) || gap == " - ");
            is_joined = !is_after_pause && !gap.contains(char::is_whitespace);
            self.normalized.push(' ');
        }
        let normalized_offset = self.normalized.len();
        self.tokens.push(TextToken {
            kind,
            span: offset..offset,
            normalized_span: normalized_offset..normalized_offset,
            is_after_pause,
            is_joined,
        });
    }

    fn extend_token(&mut self, end: usize) {
        if let Some(token) = self.tokens.last_mut() {
            token.span.end = end;
            token.normalized_span.end = self.normalized.len();
        }
    }
}

/// Returns the ASCII form of another script's digit or separator.
fn normalize_digit(c: char) -> char {
    match c {
        _ if c.is_ascii() => c,
        '٫' => '.',
        '٬' => ',',
        '–' | '‑' | '−' => '-',
        _ => UNICODE_ZERO_DIGITS
            .iter()
            .find_map(|zero| char::from_digit(u32::from(c).checked_sub(*zero)?, 10))
            .unwrap_or(c),
    }
}

/// Accents, skin tones, keycaps and invisible marks.
fn is_decoration(c: char) -> bool {
    matches!(c, '\u{300}'..='\u{36f}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{2069}')
        || matches!(c, '\u{20e3}' | '\u{fe0e}' | '\u{fe0f}' | '\u{feff}' | '\u{1f3fb}'..='\u{1f3ff}')
}

/// A tilde is not punctuation, since WhatsApp renders text between two tildes as strikethrough.
fn is_punctuation(c: char) -> bool {
    c.is_whitespace()
        || (c.is_ascii_punctuation() && !matches!(c, '$' | '%' | '#' | '+' | '&' | '<' | '>' | '~'))
        || matches!(c, '¿' | '¡' | '«' | '»' | '·' | '´' | '\u{2010}'..='\u{2027}' | '。' | '，' | '！' | '،')
}
