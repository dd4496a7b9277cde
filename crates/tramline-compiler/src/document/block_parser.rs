//! Builds a step's statements from the indentation of its lines.

use super::{
    ArmSyntax, StatementSyntax, lexer,
    line_parser::{self, find_next_command},
    lines::{LineMarker, SourceLine},
    trim_span,
};
use crate::diagnostic_sink::{DiagnosticSink, Span};

pub const MAX_NESTING: usize = 20;

#[derive(Clone, Copy, PartialEq)]
pub enum BlockKeyword {
    If,
    OtherwiseIf,
    Otherwise,
    ForEach,
}

/// Returns the block keyword that `line` starts with, and its length.
pub fn parse_block_keyword(line: &str) -> Option<(BlockKeyword, usize)> {
    const KEYWORDS: [(&str, BlockKeyword); 7] = [
        ("if", BlockKeyword::If),
        ("otherwise if", BlockKeyword::OtherwiseIf),
        ("otherwise, if", BlockKeyword::OtherwiseIf),
        ("else if", BlockKeyword::OtherwiseIf),
        ("otherwise", BlockKeyword::Otherwise),
        ("else", BlockKeyword::Otherwise),
        ("for each", BlockKeyword::ForEach),
    ];
    KEYWORDS.into_iter().find_map(|(keyword_text, block_keyword)| {
        let (start, remainder) = line.split_at_checked(keyword_text.len())?;
        let is_whole_word = !remainder.starts_with(char::is_alphanumeric);
        (is_whole_word && start.eq_ignore_ascii_case(keyword_text)).then_some((block_keyword, keyword_text.len()))
    })
}

/// Finds the colon that ends a condition, ignoring colons in quotes, code, times, URLs and commands.
pub fn find_condition_colon(line: &str) -> Option<usize> {
    let mut open_delimiter = None;
    let colon_match = line.char_indices().find(|&(offset, c)| {
        if open_delimiter.is_none_or(|delimiter| delimiter == c) && matches!(c, '"' | '`') {
            open_delimiter = open_delimiter.xor(Some(c));
        }
        let suffix = &line[offset + c.len_utf8()..];
        c == ':'
            && open_delimiter.is_none()
            && !suffix.starts_with("//")
            && !suffix.starts_with(|c: char| c.is_ascii_digit())
    });
    colon_match.map(|(offset, _)| offset).filter(|&offset| find_next_command(&line[..offset], 0).is_none())
}

pub fn parse_statements(
    text: &str,
    lines: &[SourceLine],
    step: u32,
    diagnostics: &mut DiagnosticSink,
) -> Vec<StatementSyntax> {
    BlockParser { text, lines, line_index: 0, step, diagnostics }.parse_block(Vec::new(), 0, None, 0)
}

struct BlockParser<'d, 's> {
    text: &'d str,
    lines: &'d [SourceLine],
    line_index: usize,
    step: u32,
    diagnostics: &'d mut DiagnosticSink<'s>,
}

struct BlockHeader {
    keyword: BlockKeyword,
    head: Span,
    condition: Span,
    /// The text after the colon on the same line.
    inline_body: Span,
}

impl BlockParser<'_, '_> {
    /// Appends to `block` the statements of the lines indented at least `min_depth`.
    fn parse_block(
        &mut self,
        mut block: Vec<StatementSyntax>,
        min_depth: usize,
        branch: Option<&str>,
        nesting_level: usize,
    ) -> Vec<StatementSyntax> {
        while let Some(line) = self.lines.get(self.line_index).filter(|line| line.depth >= min_depth) {
            self.line_index += 1;
            let Some(header) = self.parse_block_header(line, &block) else {
                self.warn_if_unindented(line);
                line_parser::parse_line(
                    self.text,
                    line.span.clone(),
                    line.marker == LineMarker::None,
                    &mut block,
                    self.diagnostics,
                );
                continue;
            };
            if nesting_level == MAX_NESTING {
                let message = format!("branches are nested deeper than the limit of {MAX_NESTING} here");
                self.diagnostics.report_error(
                    &header.head,
                    "too-large",
                    message,
                    "Give the inner branches steps of their own.",
                );
                self.line_index = self.lines.len();
                break;
            }
            let arm = self.parse_arm(line, &header, nesting_level);
            if let Some(next_line) = self.lines.get(self.line_index) {
                self.diagnostics.enter_region(next_line.span.start, self.step, branch);
            }
            match (header.keyword, block.last_mut()) {
                (BlockKeyword::If, _) => block.push(StatementSyntax::Branch(vec![arm])),
                (BlockKeyword::ForEach, _) => block.push(StatementSyntax::ForEach(arm)),
                (_, Some(StatementSyntax::Branch(arms))) if arms.last().is_some_and(|arm| arm.condition.is_some()) => {
                    arms.push(arm);
                }
                _ => {
                    let help = if self.lines[0].span == line.span {
                        "Take away this step's number, and line `Otherwise` up under its `If` in the step above."
                    } else {
                        "Line it up under its `If`, and indent everything between the two further."
                    };
                    self.diagnostics.report_error(
                        &header.head,
                        "stray-otherwise",
                        "this `Otherwise` has no `If` to belong to",
                        help,
                    );
                    let condition = Some(header.head.end..header.head.end);
                    block.push(StatementSyntax::Branch(vec![ArmSyntax { condition, ..arm }]));
                }
            }
        }
        block
    }

    /// Unindented prose after a step is usually a note for authors, but would be sent to the customer.
    fn warn_if_unindented(&mut self, line: &SourceLine) {
        let text = &self.text[line.span.clone()];
        let is_prose = !text.starts_with('"') && find_next_command(text, 0).is_none();
        if is_prose && line.is_after_blank && line.marker == LineMarker::None && line.depth < self.lines[0].depth {
            let message =
                format!("this line is not indented, but it is sent to the customer as part of step {}", self.step);
            let help = "Indent it if it is for the customer, or put `>` before it if it is a note.";
            self.diagnostics.report_warning(&line.span, "indentation", message, help);
        }
    }

    fn parse_block_header(&mut self, line: &SourceLine, block: &[StatementSyntax]) -> Option<BlockHeader> {
        let text = &self.text[line.span.clone()];
        let start = line.span.start;
        let (keyword, length) = parse_block_keyword(text).or_else(|| self.detect_misspelled_keyword(line))?;
        let remainder = text[length..].trim_start_matches([' ', ',']);
        let colon = find_condition_colon(text)
            .filter(|&offset| keyword != BlockKeyword::Otherwise || text[length..offset].trim().is_empty());
        let (end, body_start) = match colon {
            Some(offset) => (offset, offset + 1),
            None if keyword == BlockKeyword::Otherwise && remainder.is_empty() => (length, text.len()),
            None => {
                let continues_branch =
                    keyword != BlockKeyword::If && matches!(block.last(), Some(StatementSyntax::Branch(_)));
                let has_indented_body =
                    self.lines.get(self.line_index).is_some_and(|next_line| next_line.depth > line.text_depth + 2);
                let command = find_next_command(text, 0).map(|span| span.start);
                let has_unconditional_command = command.is_some_and(|offset| !text[..offset].trim_end().ends_with('?'));
                if !(continues_branch
                    || has_indented_body
                    || has_unconditional_command
                    || remainder.starts_with(['@', '`']))
                {
                    if keyword == BlockKeyword::If {
                        let message = "this line has no colon, so it is text for the customer and not a branch";
                        let help = "End a test with `:` and indent what follows, or put text in quotation marks.";
                        self.diagnostics.report_warning(&line.span, "missing-colon", message, help);
                    }
                    return None;
                }
                let end = if keyword == BlockKeyword::Otherwise { length } else { command.unwrap_or(text.len()) };
                let help = "Write `If @total is over 100:` or `Otherwise:`. If it is text, put it in quotation marks.";
                self.diagnostics.report_error(
                    &(start..start + end),
                    "missing-colon",
                    "this branch needs a colon",
                    help,
                );
                let head = start..start + end;
                let inline_body = start + end..line.span.end;
                return Some(BlockHeader { keyword, condition: head.end..head.end, head, inline_body });
            }
        };
        let condition = trim_span(self.text, start + length..start + end.max(length));
        if condition.is_empty() && keyword != BlockKeyword::Otherwise {
            let help = "Write it before the colon: `If @orders is empty:`, `For each @item in @items:`.";
            self.diagnostics.report_error(
                &(start..start + end),
                "bad-test",
                "something is missing before this colon",
                help,
            );
        }
        Some(BlockHeader {
            keyword,
            head: start..start + end,
            condition,
            inline_body: start + body_start..line.span.end,
        })
    }

    /// Reports a branch that starts with an unsupported keyword. It would otherwise be sent as text, and its body would
    /// always run.
    fn detect_misspelled_keyword(&mut self, line: &SourceLine) -> Option<(BlockKeyword, usize)> {
        const MISUSED_KEYWORDS: [(&str, BlockKeyword, &str); 7] = [
            ("when ", BlockKeyword::If, "`If`"),
            ("in case ", BlockKeyword::If, "`If`"),
            ("unless ", BlockKeyword::If, "`If`, and put `not` in the test"),
            ("while ", BlockKeyword::If, "`If`, and go round with `/goto`"),
            ("elif ", BlockKeyword::OtherwiseIf, "`Otherwise if`"),
            ("for every ", BlockKeyword::ForEach, "`For each`"),
            ("for @", BlockKeyword::ForEach, "`For each`"),
        ];
        let text = &self.text[line.span.clone()];
        let (head, inline_body) = text.split_at(find_condition_colon(text)?);
        // "When it is ready: we call" is prose.
        if inline_body[1..].trim_start().starts_with(char::is_alphabetic) {
            return None;
        }
        let first_word = head.split(' ').next()?;
        let head = head.to_lowercase();
        let looks_like_condition =
            head.contains('@') && [" is ", " failed", " in @", "`"].iter().any(|word| head.contains(word));
        let (length, keyword, suggestion) =
            match MISUSED_KEYWORDS.into_iter().find(|(word, ..)| looks_like_condition && head.starts_with(word)) {
                Some((word, keyword, suggestion)) => (word.trim_end_matches([' ', '@']).len(), keyword, suggestion),
                None if strsim::damerau_levenshtein(&head, "otherwise") <= 2 => {
                    (first_word.len(), BlockKeyword::Otherwise, "`Otherwise`")
                }
                None => return None,
            };
        let word = text.get(..length)?;
        let span = line.span.start..line.span.start + length;
        let help = format!("Write {suggestion}. If it is text for the customer, put it in quotation marks.");
        self.diagnostics.report_error(&span, "bad-branch", format!("`{word}` does not start a branch"), help);
        Some((keyword, length))
    }

    fn parse_arm(&mut self, line: &SourceLine, header: &BlockHeader, nesting_level: usize) -> ArmSyntax {
        let label = match header.keyword {
            BlockKeyword::Otherwise => "otherwise".to_owned(),
            BlockKeyword::ForEach => lexer::build_label(self.text, header.head.clone()),
            _ => lexer::build_label(self.text, header.condition.clone()),
        };
        self.diagnostics.enter_region(header.head.start, self.step, Some(&label));
        let mut body = Vec::new();
        let inline_body = trim_span(self.text, header.inline_body.clone());
        if parse_block_keyword(&self.text[inline_body.clone()]).is_some()
            && find_condition_colon(&self.text[inline_body.clone()]).is_some()
        {
            let help = "Move it to the next line, and indent it.";
            self.diagnostics.report_error(&inline_body, "indentation", "a branch must start its own line", help);
        } else if self.text[inline_body.clone()].ends_with(':') && header.keyword != BlockKeyword::Otherwise {
            let help = "Leave just the colon that ends the test, and put any text on the next line.";
            self.diagnostics.report_error(
                &inline_body,
                "bad-test",
                "with two colons, it is not clear where this test ends",
                help,
            );
        }
        line_parser::parse_line(self.text, inline_body, false, &mut body, self.diagnostics);

        // A step's first line has its number instead of indentation, so the lines under it may have any indentation.
        let is_first_line = self.lines[0].span == line.span;
        let header_depth = if is_first_line { line.text_depth } else { line.depth };
        let is_otherwise = |line: &SourceLine| {
            matches!(
                parse_block_keyword(&self.text[line.span.clone()]),
                Some((BlockKeyword::Otherwise | BlockKeyword::OtherwiseIf, _))
            )
        };
        let first_line = self.lines.get(self.line_index).filter(|next_line| match (is_first_line, body.is_empty()) {
            _ if is_otherwise(next_line) => false,
            (true, true) => true,
            (true, false) => next_line.depth > header_depth + 2,
            (false, _) => next_line.depth > header_depth,
        });
        if let Some(first_line) = first_line {
            // Rounding down drops the half column of a marker, so that unmarked lines in the same column belong too.
            let min_depth =
                if first_line.depth > header_depth + 1 { first_line.depth / 2 * 2 } else { first_line.depth };
            body = self.parse_block(body, min_depth, Some(&label), nesting_level + 1);
            let misaligned_line = self
                .lines
                .get(self.line_index)
                .filter(|next_line| next_line.depth > header_depth + 1 && !is_otherwise(next_line));
            if let Some(next_line) = misaligned_line {
                let body_distance = first_line.depth - next_line.depth;
                let header_distance = next_line.depth - header_depth;
                let is_ambiguous = if is_first_line { body_distance < 4 } else { body_distance <= header_distance };
                if is_ambiguous {
                    let message = "this line is not lined up with the branch above it, nor with what is inside it";
                    let help = "Line it up with the line above to put it inside the branch, or with the `If` if not.";
                    self.diagnostics.report_error(&next_line.span, "indentation", message, help);
                }
            }
        } else if body.is_empty() && !(header.condition.is_empty() && header.keyword != BlockKeyword::Otherwise) {
            let help = "Indent the lines that belong to it further than this one.";
            self.diagnostics.report_error(&header.head, "empty-branch", "there is nothing inside this branch", help);
        }
        let condition = (header.keyword != BlockKeyword::Otherwise).then(|| header.condition.clone());
        ArmSyntax { head: header.head.clone(), condition, body }
    }
}
