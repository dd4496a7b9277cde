//! A document's syntax tree: its header, its steps and the blocks inside them. Types are not resolved here.

mod block_parser;
pub mod lexer;
mod line_parser;
mod lines;
pub mod markup;
mod unwrap_lines;

use unicode_normalization::{UnicodeNormalization, is_nfc};

use super::{
    Help, SourceFile,
    diagnostic_sink::{DiagnosticSink, Span},
    find_nearest_name,
};
pub use line_parser::{CommandKeyword, parse_command_keyword};
use lines::{LineMarker, SourceLine};

pub const MAX_DOCUMENT_BYTES: usize = 1 << 20;
pub const MAX_STEPS: usize = 5000;
const MAX_LINE_BYTES: usize = 16_000;

#[derive(Debug, Default)]
pub struct Document {
    /// The normalized text, without paste artifacts. Every `Span` indexes into it.
    pub text: String,
    pub title: Option<Span>,
    pub headers: Vec<HeaderLine>,
    pub steps: Vec<StepSyntax>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HeaderKey {
    When,
    Phrases,
    Needs,
    Returns,
    Remember,
    Attempts,
    Model,
    Rule,
    Refusal,
    Opposite,
    OppositeRefusal,
}

const HEADER_KEYS: [(&str, HeaderKey); 11] = [
    ("When", HeaderKey::When),
    ("Phrases", HeaderKey::Phrases),
    ("Needs", HeaderKey::Needs),
    ("Returns", HeaderKey::Returns),
    ("Remember", HeaderKey::Remember),
    ("Attempts", HeaderKey::Attempts),
    ("Model", HeaderKey::Model),
    ("Rule", HeaderKey::Rule),
    ("Refusal", HeaderKey::Refusal),
    ("Opposite", HeaderKey::Opposite),
    ("Opposite refusal", HeaderKey::OppositeRefusal),
];

#[derive(Debug)]
pub struct HeaderLine {
    pub key: HeaderKey,
    pub head: Span,
    pub value: Span,
}

#[derive(Debug)]
pub struct StepSyntax {
    pub number: u32,
    pub name: Option<String>,
    /// The span of the step number.
    pub head: Span,
    /// The offset at which the step's text ends.
    pub end: usize,
    pub body: Vec<StatementSyntax>,
}

#[derive(Debug)]
pub enum StatementSyntax {
    Text(TextSyntax),
    Command(CommandSyntax),
    Branch(Vec<ArmSyntax>),
    ForEach(ArmSyntax),
}

#[derive(Debug)]
pub struct TextSyntax {
    /// Excludes the quotation marks.
    pub text: Span,
    pub is_quoted: bool,
    /// The start offset of the line, shared by all statements on that line.
    pub line_start: usize,
}

#[derive(Debug)]
pub struct CommandSyntax {
    /// `None` for an unknown command, which is already reported.
    pub keyword: Option<CommandKeyword>,
    pub head: Span,
    pub arguments: Span,
    /// Whether `and` joins this command to the previous one.
    pub is_joined: bool,
}

/// A line that ends in a colon, with the block indented under it.
#[derive(Debug)]
pub struct ArmSyntax {
    /// The span up to the colon.
    pub head: Span,
    /// The span after the keyword. `None` for `Otherwise`.
    pub condition: Option<Span>,
    pub body: Vec<StatementSyntax>,
}

impl StatementSyntax {
    pub fn get_head_span(&self) -> Span {
        match self {
            Self::Text(text) => text.text.clone(),
            Self::Command(command) => command.head.clone(),
            Self::Branch(arms) => arms.first().map(|arm| arm.head.clone()).unwrap_or_default(),
            Self::ForEach(arm) => arm.head.clone(),
        }
    }

    fn collect_commands<'d>(&'d self, commands: &mut Vec<&'d CommandSyntax>) {
        let arms = match self {
            Self::Text(_) => return,
            Self::Command(command) => return commands.push(command),
            Self::Branch(arms) => arms.as_slice(),
            Self::ForEach(arm) => std::slice::from_ref(arm),
        };
        for statement in arms.iter().flat_map(|arm| &arm.body) {
            statement.collect_commands(commands);
        }
    }
}

impl Document {
    pub fn parse(source: &SourceFile, diagnostics: &mut DiagnosticSink) -> Self {
        if source.text.len() > MAX_DOCUMENT_BYTES {
            let message = format!("this document is larger than the limit of {} MB", MAX_DOCUMENT_BYTES >> 20);
            diagnostics.report_error(
                &(0..0),
                "too-large",
                message,
                "Split it into procedures, and join them with `/call`.",
            );
            return Self::default();
        }
        let (text, lines) = lines::normalize_source(&source.text, &mut diagnostics.source_offsets);
        let lines = unwrap_lines::join_wrapped_lines(&text, lines);
        if let Some(line) = lines.iter().find(|line| line.span.len() > MAX_LINE_BYTES) {
            let message = format!("this line is longer than the limit of {MAX_LINE_BYTES} bytes");
            diagnostics.report_error(
                &(line.span.start..line.span.start),
                "too-large",
                message,
                "Break it into several lines.",
            );
            return Self::default();
        }
        let first_step = lines.iter().position(SourceLine::is_numbered).unwrap_or(lines.len());
        let mut document = Self { text, ..Self::default() };
        if first_step == lines.len() {
            let help = "Number each step, as in `1. \"Hello!\"`.";
            let span = lines.last().map(|line| line.span.clone()).unwrap_or_default();
            diagnostics.report_error(&span, "no-steps", "this procedure has no numbered steps", help);
            return document;
        }
        document.parse_header(&lines[..first_step], diagnostics);
        document.parse_steps(&lines[first_step..], diagnostics);
        document
    }

    pub fn find_header(&self, key: HeaderKey) -> Option<&HeaderLine> {
        self.headers.iter().find(|header| header.key == key)
    }

    pub fn list_commands(&self) -> Vec<&CommandSyntax> {
        let mut commands = Vec::new();
        for statement in self.steps.iter().flat_map(|step| &step.body) {
            statement.collect_commands(&mut commands);
        }
        commands
    }

    fn parse_header(&mut self, lines: &[SourceLine], diagnostics: &mut DiagnosticSink) {
        for (index, line) in lines.iter().enumerate() {
            let text = &self.text[line.span.clone()];
            let label = text.split_once(':').map(|(label, _)| label).filter(|label| label.len() < 20);
            let head = line.span.start..line.span.start + label.map_or(0, str::len);
            let names = HEADER_KEYS.iter().map(|(name, _)| *name);
            let continued_header = self.headers.last_mut().filter(|header| {
                let is_unfinished = header.value.is_empty() || self.text[header.value.clone()].ends_with(',');
                header.value.end + 1 == line.span.start && (is_unfinished || !line.is_after_blank)
            });
            if let Some(key) = label.and_then(parse_header_key) {
                if self.find_header(key).is_some() {
                    diagnostics.report_error(
                        &head,
                        "bad-header",
                        "this header line is written twice",
                        "Join the two into one.",
                    );
                    continue;
                }
                self.headers.push(HeaderLine { key, value: head.end + 1..line.span.end, head });
            } else if line.marker == LineMarker::Heading {
                self.title.get_or_insert(line.span.clone());
            } else if let Some(label) = label
                && let Some(nearest_name) = find_nearest_name(label, names)
            {
                let help = Help::suggest(nearest_name);
                diagnostics.report_error(&head, "bad-header", format!("`{label}:` is not a header line"), help);
            } else if line_parser::find_next_command(text, 0).is_some() {
                let help = "Put a number before it, as in `1.`";
                diagnostics.report_error(&line.span, "outside-steps", "this line is not part of any step", help);
            } else if let Some(header) = continued_header
                && label.is_none_or(|label| label.contains(' '))
            {
                header.value.end = line.span.end;
            } else if index == 0 && !text.starts_with('"') {
                // A title that is pasted from a word processor has no `#`.
                self.title = Some(line.span.clone());
            } else {
                let help = "Put `>` before a note for authors, or a number before a step.";
                diagnostics.report_warning(
                    &line.span,
                    "outside-steps",
                    "this line is not part of any step, so it does nothing",
                    help,
                );
            }
        }
    }

    fn parse_steps(&mut self, lines: &[SourceLine], diagnostics: &mut DiagnosticSink) {
        // Right-aligned step numbers differ by one space. Numbers indented further form a list inside a step.
        let margin = lines.first().map_or(0, |line| line.depth + 3);
        let lines: Vec<&SourceLine> = lines.iter().filter(|line| line.marker != LineMarker::Heading).collect();
        let steps: Vec<&[&SourceLine]> = lines.chunk_by(|_, line| !line.is_numbered() || line.depth > margin).collect();
        let get_number = |lines: &[&SourceLine]| match &lines[0].marker {
            LineMarker::Number(number, head) => (*number, head.clone()),
            _ => Default::default(),
        };
        if let Some(excess_step) = steps.get(MAX_STEPS) {
            let message = format!("this procedure has more than the limit of {MAX_STEPS} steps");
            let help = "Split it into procedures, and join them with `/call`.";
            return diagnostics.report_error(&get_number(excess_step).1, "too-large", message, help);
        }
        let is_auto_numbered = steps.iter().all(|lines| get_number(lines).0 == 1);
        for (position, lines) in (1..).zip(steps) {
            let (number, head) = get_number(lines);
            let number = if is_auto_numbered { position } else { number };
            if let Some(previous_number) =
                self.steps.last().map(|step| step.number).filter(|&previous_number| previous_number >= number)
            {
                let message =
                    format!("step {number} comes after step {previous_number}, so a `/goto` could not tell them apart");
                let help = format!("Number it {}, and those after it in order.", previous_number + 1);
                diagnostics.report_error(&head, "step-numbers", message, help);
            }
            diagnostics.enter_region(head.start, number, None);
            let mut lines: Vec<SourceLine> = lines.iter().map(|&line| line.clone()).collect();
            let name = take_step_name(&self.text, &mut lines[0].span);
            let end = lines.last().map_or(head.end, |line| line.span.end);
            let body = block_parser::parse_statements(&self.text, &lines, number, diagnostics);
            self.steps.push(StepSyntax { number, name, head, end, body });
        }
    }
}

fn parse_header_key(label: &str) -> Option<HeaderKey> {
    HEADER_KEYS.iter().find(|(name, _)| name.eq_ignore_ascii_case(label.trim())).map(|(_, key)| *key)
}

/// Removes a name such as `(choose order)` from the start of `line`, and returns it.
fn take_step_name(text: &str, line: &mut Span) -> Option<String> {
    let (name, remainder) = text[line.clone()].strip_prefix('(')?.split_once(')')?;
    let has_name_characters = name.chars().all(|c| c.is_alphanumeric() || " _-'".contains(c));
    if !has_name_characters || !name.contains(char::is_alphabetic) {
        return None;
    }
    line.start = line.end - remainder.trim_start().len();
    Some(normalize_name(name).replace('_', " "))
}

/// Normalizes `name` for comparison: case is ignored, and spaces, hyphens and underscores are equivalent.
pub fn normalize_name(name: &str) -> String {
    let words: Vec<&str> = name.split([' ', '-', '_']).filter(|word| !word.is_empty()).collect();
    let name = words.join("_").to_lowercase();
    if is_nfc(&name) { name } else { name.nfc().collect() }
}

/// Returns `span` without leading and trailing whitespace.
pub fn trim_span(text: &str, span: Span) -> Span {
    let start = span.end - text[span.clone()].trim_start().len();
    start..start + text[start..span.end].trim_end().len()
}
